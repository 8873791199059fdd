//! The verdicts on a directory of code, with the rules that are broken and the causes of `unknown`.

use crate::studies::kernels::{FORMAT, at, file_name, files};
use crate::studies::share::Share;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use waitless_ir::{Error, Reader, Result, Spec, TargetHint};
use waitless_verify::{Options, Report, Verdict, check_workgroup};

const SUFFIXES: [&str; 4] = [".s", ".final.mir", ".co", ".hsaco"];

/// One function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub file: String,
    pub function: String,
    pub verdict: Verdict,
    /// The rules that it breaks.
    pub broken: Vec<String>,
    /// Why places in it are undecided, with `N` for each number. A violation elsewhere outranks these.
    pub undecided: Vec<String>,
}

/// The rows, and how many functions have each verdict, break each rule, and are undecided somewhere for each cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub verdicts: BTreeMap<String, usize>,
    pub broken: BTreeMap<String, usize>,
    pub undecided: BTreeMap<String, usize>,
    pub rows: Vec<Row>,
}

fn row(path: &Path, report: Report) -> Row {
    let cause = |reason: &str| reason.split(|it: char| it.is_ascii_digit()).filter(|it| !it.is_empty()).join("N");
    Row {
        file: file_name(path),
        verdict: report.verdict,
        broken: report.findings.into_iter().map(|it| it.rule).sorted().dedup().collect(),
        undecided: report.unknowns.iter().map(|it| cause(&it.reason)).sorted().dedup().collect(),
        function: report.name,
    }
}

/// Checks the assembly, final MIR and code objects of a directory, without z3's check of the invariants.
pub fn run(directory: &Path, spec: &Spec, hint: &TargetHint, share: &Share) -> Result<Results> {
    let paths: Vec<PathBuf> = SUFFIXES.iter().flat_map(|suffix| files(directory, suffix)).flatten().collect();
    if paths.is_empty() {
        let cause = format!("no file here ends in {}", SUFFIXES.join(" or "));
        return Err(Error::new(cause).in_file(&directory.display().to_string()));
    }
    let mut options = Options::default();
    options.certify = false;
    let survey = |path: &PathBuf| {
        let (reader, bytes, mut rows) = (Reader::new(spec, hint.clone()), at(path, std::fs::read(path))?, Vec::new());
        for part in reader.open(&file_name(path), &bytes)? {
            for function in reader.load(&part)?.functions {
                rows.push(row(path, check_workgroup(&function, &*spec.rules(&function.target)?, &options)));
            }
        }
        Ok(rows)
    };
    let rows = share.map(&paths, survey)?.concat();
    let tally = |keys: fn(&Row) -> Vec<String>| rows.iter().flat_map(keys).counts().into_iter().collect();
    Ok(Results {
        format: FORMAT,
        verdicts: tally(|row| vec![row.verdict.to_string()]),
        broken: tally(|row| row.broken.clone()),
        undecided: tally(|row| row.undecided.clone()),
        rows,
    })
}
