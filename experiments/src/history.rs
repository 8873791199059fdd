//! Which release of LLVM has which fault: runs each reproducer through every llc that is installed.
//!
//! A reproducer is MIR whose heading gives llc's flags after `# llc:`, the first of them `-mcpu`, and after
//! `# breaks:` the rule that a faulty release's output breaks.

use crate::kernels::{FORMAT, at, file_name, files};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;
use waitless_ir::{Error, Module, Reader, Result, Spec, TargetHint, Tools};
use waitless_verify::{Options, check};

/// The releases that are looked for.
const RELEASES: std::ops::RangeInclusive<u32> = 13..=30;

/// A small input on which a pass may go wrong.
pub struct Reproducer {
    /// Its file's name.
    pub name: String,
    /// The rule that a faulty pass leaves broken.
    pub rule: String,
    flags: Vec<String>,
    path: std::path::PathBuf,
}

/// One reproducer on one release.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub fault: String,
    pub found_by: String,
    pub release: u32,
    /// None if the release lacks the processor, or cannot read the reproducer.
    pub is_faulty: Option<bool>,
}

/// The rows of all reproducers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub rows: Vec<Row>,
}

impl Reproducer {
    /// The reproducers of a directory.
    pub fn all(directory: &Path) -> Result<Vec<Reproducer>> {
        let read = |path: std::path::PathBuf| {
            let (name, text) = (file_name(&path), at(&path, std::fs::read_to_string(&path))?);
            let stated = |key: &str| {
                text.lines()
                    .find_map(|line| line.strip_prefix(key))
                    .ok_or_else(|| Error::new(format!("no line starts with `{key}`")).in_file(&name))
            };
            let (rule, flags) =
                (stated("# breaks:")?.trim().into(), stated("# llc:")?.split_whitespace().map(Into::into).collect());
            Ok(Reproducer { name, rule, flags, path })
        };
        files(directory, ".mir")?.into_iter().map(read).collect()
    }

    /// A reader for its processor.
    pub fn reader<'s>(&self, spec: &'s Spec) -> Result<Reader<'s>> {
        Ok(Reader::new(spec, TargetHint::new(self.flags.first().and_then(|flag| flag.strip_prefix("-mcpu=")), None)?))
    }

    /// What an llc makes of it; none if that has anything to complain about.
    pub fn output(&self, llc: &Path, spec: &Spec, tools: &Tools) -> Result<Option<Module>> {
        let output = tools
            .run(Command::new(llc).args(["-mtriple=amdgcn-amd-amdhsa", "-o=-"]).args(&self.flags).arg(&self.path))?;
        output
            .filter(|it| it.status.success() && it.stderr.is_empty())
            .map(|it| self.reader(spec)?.text(&self.name, it.stdout))
            .transpose()
    }

    /// Whether an output breaks its rule.
    pub fn is_broken_by(&self, output: &Module, spec: &Spec) -> Result<bool> {
        let reports = output.functions.iter().map(|it| Ok(check(it, &*spec.rules(&it.target)?, &Options::default())));
        reports.process_results(|reports| reports.flat_map(|it| it.findings).any(|it| it.rule == self.rule))
    }
}

/// Runs the reproducers of a directory.
pub fn run(directory: &Path, spec: &Spec, tools: &Tools) -> Result<Results> {
    let installed =
        RELEASES.filter_map(|release| Some((release, tools.find(&format!("llc-{release}")).ok()?))).collect_vec();
    let row = |(reproducer, (release, llc)): (&Reproducer, &(u32, std::path::PathBuf))| {
        let is_faulty =
            reproducer.output(llc, spec, tools)?.map(|output| reproducer.is_broken_by(&output, spec)).transpose()?;
        Ok(Row {
            fault: reproducer.name.replace(".mir", ""),
            found_by: reproducer.rule.clone(),
            release: *release,
            is_faulty,
        })
    };
    Ok(Results {
        format: FORMAT,
        rows: Reproducer::all(directory)?.iter().cartesian_product(&installed).map(row).collect::<Result<_>>()?,
    })
}
