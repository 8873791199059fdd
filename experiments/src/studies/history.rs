//! Which release of LLVM has which fault: runs each reproducer with every `llc-N` that is installed.
//!
//! A reproducer is a test as `reduce` writes it, and the shell runs its commands of analysis, as its FileCheck
//! lines fit one release only. A test without them has such commands as its RUN lines. A release has the fault if the
//! last of them fails for the stated rule. If an earlier one fails, the release cannot take the test. MIR changes from
//! release to release, so files whose names agree up to the first dot are one fault in several dialects.

use crate::llvm::lit::quoted;
use crate::studies::kernels::{FORMAT, at, file_name, files};
use crate::studies::share::Share;
use crate::tools::reduce::{ANALYSIS, FOUND_BY, is_ir};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use waitless_ir::{Error, Result, Tools};

/// The releases that are looked for.
const RELEASES: std::ops::RangeInclusive<u32> = 4..=40;

/// A small input on which a pass may go wrong.
struct Reproducer {
    name: String,
    text: String,
    rule: String,
    commands: Vec<String>,
}

/// One fault on one release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// The name of the fault.
    pub fault: String,
    /// The command of waitless that finds it.
    pub command: String,
    /// The rule by which it does.
    pub found_by: String,
    /// The major version of llc.
    pub release: u32,
    /// The file that this release takes, if any.
    pub test: Option<String>,
    /// None if the release lacks the processor, or reads no dialect of the reproducer.
    pub is_faulty: Option<bool>,
}

/// The rows of all faults.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub rows: Vec<Row>,
}

impl Reproducer {
    fn read(path: &Path) -> Result<Reproducer> {
        let (name, text) = (file_name(path), at(path, std::fs::read_to_string(path))?);
        let stated = |key: &str| {
            let heading = text.lines().filter_map(|line| line.strip_prefix(['#', ';']));
            heading.filter_map(|line| Some(line.trim().strip_prefix(key)?.trim().to_owned())).collect_vec()
        };
        match (
            stated(FOUND_BY).pop(),
            Some(stated(ANALYSIS)).filter(|it| !it.is_empty()).unwrap_or_else(|| stated("RUN:")),
        ) {
            (Some(rule), commands) if commands.len() > 1 => Ok(Reproducer { name, rule, commands, text }),
            _ => Err(Error::new(format!("it lacks the RUN lines and `{FOUND_BY}` that `reduce --llc` writes"))
                .in_file(&name)),
        }
    }

    /// The words of its command of waitless that say what kind of question it asks.
    fn command(&self) -> String {
        let line = self.commands.iter().rfind(|it| it.starts_with("waitless ")).map_or("", String::as_str);
        line.split(' ')
            .enumerate()
            .filter(|&(at, word)| at == 1 || word == "--needless")
            .map(|(_, word)| word)
            .join(" ")
    }

    fn is_faulty(&self, release: u32, programs: [&Path; 2], tools: &Tools) -> Result<Option<bool>> {
        let directory = at(Path::new("a temporary directory"), tempfile::tempdir())?;
        let (name, text) = match is_ir(&self.text) {
            true => ("test.ll", crate::llvm::older_ir::for_release(&self.text, release)),
            false => ("test.mir", self.text.clone()),
        };
        at(directory.path(), std::fs::write(directory.path().join(name), text))?;
        let [llc, own] = programs.map(|it| quoted(&it.display().to_string()));
        for (index, line) in self.commands.iter().enumerate() {
            let line = line.replace("%s", name).replace("%t", "output");
            let script = format!("llc() {{ {llc} \"$@\"; }}; waitless() {{ {own} \"$@\"; }}; {line}");
            let Some(output) = tools.run(Command::new("sh").args(["-c", &script]).current_dir(&directory))? else {
                break;
            };
            // llc only warns of a processor that it does not know.
            let succeeds = output.status.success() && output.stderr.is_empty();
            if index + 1 == self.commands.len() || !succeeds {
                let is_named =
                    !line.starts_with("waitless ") || String::from_utf8_lossy(&output.stdout).contains(&self.rule);
                let is_faulty = output.status.code() == Some(1) && is_named;
                return Ok((index + 1 == self.commands.len() && (succeeds || is_faulty)).then_some(is_faulty));
            }
        }
        Ok(None)
    }
}

/// Runs the reproducers of a directory. `program` is waitless.
///
/// # Errors
/// If a file is no reproducer, or there is no compiler.
pub fn run(directory: &Path, program: &Path, tools: &Tools, share: &Share) -> Result<Results> {
    let installed: Vec<(u32, PathBuf)> =
        RELEASES.filter_map(|release| Some((release, tools.find(&format!("llc-{release}")).ok()?))).collect();
    if installed.is_empty() {
        return Err(Error::new("there is no llc with its release in its name, such as llc-22"));
    }
    let paths = [".mir", ".ll"].iter().filter_map(|extension| files(directory, extension).ok()).flatten().sorted();
    let reproducers: Vec<_> = paths.map(|path| Reproducer::read(&path)).try_collect()?;
    if reproducers.is_empty() {
        return Err(Error::new(format!("{} holds no .mir or .ll file", directory.display())));
    }
    let fault = |it: &Reproducer| it.name.split('.').next().unwrap_or_default().to_owned();
    let pairs =
        reproducers.chunk_by(|this, next| fault(this) == fault(next)).cartesian_product(&installed).collect_vec();
    let rows = share.map(&pairs, |(dialects, (release, llc))| {
        let verdict = |it| Ok(Reproducer::is_faulty(it, *release, [llc, program], tools)?.map(|verdict| (it, verdict)));
        let (taken, is_faulty) = dialects.iter().map(verdict).find_map(Result::transpose).transpose()?.unzip();
        let used = taken.unwrap_or(&dialects[0]);
        Ok(Row {
            fault: fault(used),
            command: used.command(),
            found_by: used.rule.clone(),
            release: *release,
            test: taken.map(|it| it.name.clone()),
            is_faulty,
        })
    })?;
    Ok(Results { format: FORMAT, rows })
}
