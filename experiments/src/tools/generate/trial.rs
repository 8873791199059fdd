//! Runs generated tests on a compiler, and tells how each of them fares.

use super::case::Test;
use super::program;
use crate::llvm::lit::comment;
use crate::llvm::llc::{Llc, temporary};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use waitless_ir::{Error, Result, Tools};

/// How one function fares.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The compiler prints this body for it, which meets its patterns.
    Passes(String),
    Fails,
    /// The compiler gives no output, for this reason.
    Refused(String),
}

/// The functions of a file, after the IR that they need.
pub fn body(tests: &[&Test]) -> String {
    let functions =
        tests.iter().map(|test| format!("\n{}{}", comment("#", &test.about.join(" ")), test.function)).join("");
    // Once there is an IR section, every function needs its definition there.
    let has_module = tests.iter().any(|test| test.definition.is_some()) || program::mixes_scopes(&functions);
    let definition = |test: &&Test| {
        test.definition.clone().unwrap_or_else(|| format!("  define void @{}() {{ ret void }}\n", test.name))
    };
    program::module(tests.iter().filter(|_| has_module).map(definition), &functions) + &functions
}

/// The names of the functions whose checks an output does not meet.
fn failing(input: &Path, text: &str, output: &Path, tools: &Tools) -> Result<BTreeSet<String>> {
    let mut check = Command::new(tools.find("FileCheck")?);
    let checked = tools.run(check.arg("--dump-input=never").arg("--input-file").arg(output).arg(input))?;
    let checked = checked.ok_or_else(|| Error::new("FileCheck does not end"))?;
    let names: BTreeMap<usize, &str> =
        (1..).zip(text.lines()).filter_map(|(at, line)| Some((at, line.strip_prefix("name: ")?))).collect();
    let place = format!("{}:", input.display());
    let lines =
        checked.stderr.lines().filter_map(|line| line.strip_prefix(&place)?.split(':').next()?.parse::<usize>().ok());
    let owners = lines.filter_map(|line| names.range(..line).next_back());
    let failed: BTreeSet<_> = owners.map(|(_, name)| name.to_string()).collect();
    match failed.is_empty() == checked.status.success() && !checked.stderr.contains("CHECK-LABEL: expected") {
        true => Ok(failed),
        false => Err(Error::new(format!(
            "FileCheck cannot use the compiler's output: {}",
            checked.stderr.lines().next().unwrap_or_default()
        ))),
    }
}

/// The outcomes of tests in one file. If the compiler refuses it, halves of it are tried.
fn of_file(tests: &[Test], compiler: &Llc, tools: &Tools) -> Result<Vec<Outcome>> {
    let (directory, text) = (tempfile::tempdir().map_err(temporary)?, body(&tests.iter().collect_vec()));
    let [input, output] = ["test.mir", "output"].map(|name| directory.path().join(name));
    std::fs::write(&input, &text).map_err(temporary)?;
    let printed = match (compiler.run(&input, &[], &mut Duration::default())?, tests) {
        (Ok(printed), _) => printed.code,
        (Err(failure), [_]) => {
            return Ok(vec![Outcome::Refused(failure.to_string().replace(&*input.to_string_lossy(), "test"))]);
        }
        (Err(_), _) => {
            let (first, second) = tests.split_at(tests.len() / 2);
            return Ok([of_file(first, compiler, tools)?, of_file(second, compiler, tools)?].concat());
        }
    };
    std::fs::write(&output, &printed).map_err(temporary)?;
    let (failed, printed) = (failing(&input, &text, &output, tools)?, String::from_utf8_lossy(&printed));
    let mut bodies = printed.split("\nbody:").skip(1).filter_map(|it| it.split_once('\n')?.1.split("\n...").next());
    let outcome = |test: &Test| match bodies.next().filter(|_| !failed.contains(&test.name)) {
        Some(body) => Outcome::Passes(body.to_owned()),
        None => Outcome::Fails,
    };
    Ok(tests.iter().map(outcome).collect())
}

/// The outcomes for groups of tests, each with llc's flags. Starting it takes longer than most tests do, so all groups
/// with the same flags share one run.
pub fn outcomes(groups: &[(&[String], &[Test])], llc: &Path, tools: &Tools) -> Result<Vec<Vec<Outcome>>> {
    let renamed = |index: usize, test: &Test| {
        let name = format!("g{index}_{}", test.name);
        let rename =
            |text: &String, mark: &str| text.replace(&format!("{mark}{}", test.name), &format!("{mark}{name}"));
        let (function, definition) =
            (rename(&test.function, "name: "), test.definition.as_ref().map(|it| rename(it, "@")));
        Test { name, function, definition, ..test.clone() }
    };
    let batches = (0..groups.len()).into_group_map_by(|&index| groups[index].0).into_iter().collect_vec();
    let run = |(flags, members): &(&[String], Vec<usize>)| {
        let tests = members.iter().flat_map(|&index| groups[index].1.iter().map(move |it| renamed(index, it)));
        let compiler = Llc { program: llc.to_owned(), flags: flags.to_vec(), limit: tools.limit };
        let mut all = of_file(&tests.collect_vec(), &compiler, tools)?.into_iter();
        Ok(members.iter().map(|&index| (index, all.by_ref().take(groups[index].1.len()).collect())).collect_vec())
    };
    let by_group = batches.par_iter().map(run).collect::<Result<Vec<_>>>()?;
    Ok(BTreeMap::from_iter(by_group.into_iter().flatten()).into_values().collect())
}
