//! Audits the runs of llc in a directory of LLVM's regression tests.

mod runs;

pub use runs::{Invocation, Run, runs};

use super::audit::{Audit, Change, Extent, Scope, audit_within, compare};
use super::reduce::is_mir;
use crate::llvm::llc::{Failure, FailureKind, Llc};
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::time::Duration;
use waitless_ir::spec::{Pass, RuleFamily};
use waitless_ir::{Error, Reader, Result};
use waitless_verify::Options;

/// The runs of every `.ll` and `.mir` file under a path, in the order of their names.
///
/// # Errors
/// If a directory or a file cannot be read.
pub fn runs_under(path: &Path) -> Result<Vec<(PathBuf, Run)>> {
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let file = entry.map_err(|error| Error::new(error.to_string()))?.into_path();
        if file.is_file() && file.extension().is_some_and(|it| it == "ll" || it == "mir") {
            all.extend(runs(&text_of(&file)?).into_iter().map(|run| (file.clone(), run)));
        }
    }
    Ok(all)
}

fn text_of(file: &Path) -> Result<String> {
    let bytes =
        std::fs::read(file).map_err(|error| Error::new(error.to_string()).in_file(&file.display().to_string()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What has come of a run.
pub enum Outcome<T> {
    /// It is audited.
    Audited(T),
    /// llc refuses it, as it does a test that is written for another release.
    Refused(String),
    /// llc accepts it, but there is nothing to audit, for this reason.
    Skipped(String),
}

/// What all runs are audited with.
pub struct Suite<'a> {
    /// The reader, whose target each run replaces.
    pub reader: &'a Reader<'a>,
    /// The options of the checks.
    pub options: &'a Options,
    /// The passes to validate beside the usual ones.
    pub more_passes: &'a [Pass],
}

impl Invocation {
    /// A compiler with this run's flags, and with the processor that it would choose by itself.
    fn applied(&self, llc: &Llc, test: &str) -> std::result::Result<Llc, String> {
        if !test.starts_with("BC") && !test.contains("define ") && !is_mir(test) {
            return Err("it defines no function".into());
        }
        let mut llc = Llc { flags: [&self.flags[..], &llc.flags].concat(), ..llc.clone() };
        let stated = |key: &str| test.split(key).skip(1).filter_map(|it| it.split('"').next()).collect_vec();
        let triple = llc.flag("mtriple").or(llc.flag("march")).or(stated("target triple = \"").first().copied());
        let default = match triple {
            Some(triple) if triple.starts_with("amdg") && triple.contains("amdhsa") => "generic-hsa",
            Some(triple) if triple.starts_with("amdg") => "generic",
            None if llc.flag("mcpu").is_some() => "generic",
            other => return Err(format!("it is for {}", other.unwrap_or("the host"))),
        };
        let processors = stated("\"target-cpu\"=\"").into_iter().chain(llc.flag("mcpu")).unique().collect_vec();
        let processor = match processors[..] {
            [] => default.to_owned(),
            [only] => only.to_owned(),
            _ => return Err("its functions are for several processors, which their assembly does not show".into()),
        };
        llc.flags.extend(llc.flag("mcpu").is_none().then(|| format!("-mcpu={processor}")));
        Ok(llc)
    }

    fn compile(&self, file: &Path, llc: &Llc) -> Result<std::result::Result<Vec<u8>, Failure>> {
        Ok(llc.run(file, self.extent.flag().as_slice(), &mut Duration::default())?.map(|it| it.code))
    }
}

impl Suite<'_> {
    fn audit_part(&self, file: &Path, llc: &Llc, extent: Extent) -> Result<Audit> {
        let scope = Scope { extent, more_passes: self.more_passes.to_vec(), only_compiler: true };
        let mut options = self.options.clone();
        options.families.retain(|it| *it != RuleFamily::Races);
        audit_within(file, llc, self.reader, &options, &scope)
    }

    /// Audits a run that llc has accepted. One that stops before any audited pass is compiled on to the end.
    fn audit_accepted(&self, file: &Path, llc: &Llc, extent: &Extent) -> Result<Outcome<Audit>> {
        let audit = self.audit_part(file, llc, extent.clone())?;
        if !audit.is_partial || !audit.passes.is_empty() || audit.failure.is_some() {
            return Ok(Outcome::Audited(audit));
        }
        let mut onward = llc.clone();
        if let Extent::Passes(passes) = extent {
            onward.flags.extend(passes.first().map(|it| format!("-start-before={it}")));
            let has_generic_opcodes = text_of(file)?.contains(" G_");
            onward.flags.extend(has_generic_opcodes.then(|| "-global-isel".to_owned()));
        }
        let whole = self.audit_part(file, &onward, Extent::Whole).ok();
        Ok(match whole.filter(|it| it.failure.is_none() && !it.passes.is_empty()) {
            Some(whole) => Outcome::Audited(whole),
            None => Outcome::Skipped("it runs no audited pass, and llc does not compile it on from there".into()),
        })
    }

    /// Audits one run of a test.
    ///
    /// # Errors
    /// If llc cannot be started, or prints what cannot be read.
    pub fn audit(&self, file: &Path, run: &Invocation, llc: &Llc) -> Result<Outcome<Audit>> {
        let llc = match run.applied(llc, &text_of(file)?) {
            Ok(llc) => llc,
            Err(reason) => return Ok(Outcome::Skipped(reason)),
        };
        match run.compile(file, &llc)? {
            Ok(_) => self.audit_accepted(file, &llc, &run.extent),
            Err(failure) if failure.kind == FailureKind::Refusal => Ok(Outcome::Refused(failure.to_string())),
            Err(failure) => Ok(Outcome::Audited(Audit { failure: Some(failure), ..Audit::default() })),
        }
    }

    /// What a patch changes in one run. Where both compilers print the same, nothing is audited.
    ///
    /// # Errors
    /// As for [`Suite::audit`].
    pub fn compare(&self, file: &Path, run: &Invocation, old: &Llc, new: &Llc) -> Result<Outcome<Change>> {
        let test = text_of(file)?;
        let printed = |llc: &Llc| match run.applied(llc, &test) {
            Ok(llc) => Ok(Ok(run.compile(file, &llc)?.map_err(|it| (it.kind, it.message)))),
            Err(reason) => Ok::<_, Error>(Err(reason)),
        };
        match (printed(old)?, printed(new)?) {
            (Err(reason), _) | (_, Err(reason)) => return Ok(Outcome::Skipped(reason)),
            (Ok(Err((FailureKind::Refusal, _))), Ok(Err((FailureKind::Refusal, message)))) => {
                return Ok(Outcome::Refused(message));
            }
            (Ok(Ok(old)), Ok(Ok(new))) if old == new => return Ok(Outcome::Audited(Change::default())),
            (Ok(Err((old, _))), Ok(Err((new, message)))) if old == new => {
                let undecided = vec![format!("both compilers fail: {message}")];
                return Ok(Outcome::Audited(Change { undecided, ..Change::default() }));
            }
            _ => {}
        }
        let new = match self.audit(file, run, new)? {
            Outcome::Audited(audit) => audit,
            Outcome::Refused(message) => {
                let failure = Failure { kind: FailureKind::Refusal, message, pass: None, flags: Vec::new() };
                Audit { failure: Some(failure), ..Audit::default() }
            }
            Outcome::Skipped(reason) => {
                return Ok(Outcome::Audited(Change { undecided: vec![reason], ..Change::default() }));
            }
        };
        let old = if let Outcome::Audited(old) = self.audit(file, run, old)? { old } else { Audit::default() };
        Ok(Outcome::Audited(compare(&old, &new, self.reader.spec)))
    }
}
