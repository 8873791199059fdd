//! Reads the runs of llc from the RUN lines of a lit test.

use crate::tools::audit::Extent;
use itertools::Itertools;

/// Flags that only say what llc prints or where, each as the start of its name.
const OUTPUT_FLAGS: [&str; 11] = [
    "filetype",
    "show-mc-",
    "debug",
    "print-",
    "pass-remarks",
    "stats",
    "time-passes",
    "simplify-mir",
    "asm-verbose",
    "asm-show-",
    "filter-print",
];
/// Flags that tell llc to leave out what the spec asks for, or to follow another calling convention.
const WAIVERS: [&str; 3] =
    ["-amdgcn-skip-cache-invalidations", "-amdgpu-sgpr-hazard-boundary-cull=1", "-amdgpu-sgpr-hazard-wait=0"];
/// Flags that may have their value as the next word.
const VALUE_FLAGS: [&str; 14] = [
    "o",
    "x",
    "mtriple",
    "march",
    "mcpu",
    "mattr",
    "run-pass",
    "passes",
    "start-before",
    "start-after",
    "stop-before",
    "stop-after",
    "filetype",
    "debug-only",
];

/// How a RUN line starts llc.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// Its flags, but for those on its output and its extent.
    pub flags: Vec<String>,
    /// How much of the pipeline runs.
    pub extent: Extent,
}

/// A RUN line that starts llc.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Its line in the test, from 1.
    pub line: usize,
    /// What it does, or why it cannot be audited.
    pub invocation: Result<Invocation, String>,
}

/// The runs of llc in a test. Lines that start only other programs are left out.
pub fn runs(test: &str) -> Vec<Run> {
    let mut commands: Vec<(usize, String)> = Vec::new();
    let lines = test.lines().take_while(|it| it.trim_start_matches([';', '#', ' ']).trim_end() != "END.");
    for (at, line) in lines.enumerate() {
        let Some((_, text)) = line.split_once("RUN:") else { continue };
        match commands.last_mut().filter(|(_, command)| command.ends_with('\\')) {
            Some((_, command)) => *command = format!("{} {}", command.trim_end_matches('\\'), text.trim()),
            None => commands.push((at + 1, text.trim().to_owned())),
        }
    }
    let run = |(line, command): (usize, String)| {
        let invocation = match shlex::split(&command) {
            Some(words) => invocation(&words)?,
            None => command.contains("llc").then(|| Err("its quotes do not close".to_owned()))?,
        };
        Some(Run { line, invocation })
    };
    commands.into_iter().filter_map(run).collect()
}

fn invocation(words: &[String]) -> Option<Result<Invocation, String>> {
    let is_llc = |word: &String| word == "llc" || word.starts_with("%llc");
    let mut commands = words.split(|it| ["|", "||", "&&", ";"].contains(&it.as_str()));
    let command = commands.find(|it| it.iter().any(is_llc))?;
    Some(match command.split_first()? {
        (first, arguments) if first == "llc" => read_arguments(arguments),
        (first, _) if first == "not" => Err("it expects llc to fail".into()),
        _ => Err("it starts llc through lit's substitutions or another program".into()),
    })
}

fn read_arguments(arguments: &[String]) -> Result<Invocation, String> {
    let (mut invocation, mut reads_test) = (Invocation::default(), false);
    let mut words = arguments.iter().map(|it| it.trim_end_matches('<'));
    while let Some(word) = words.next() {
        match word {
            "" | "-" => {}
            "%s" | "<%s" => reads_test = true,
            ">" | ">>" | "2>" | "2>>" | "&>" => _ = words.next(),
            _ if word.trim_start_matches(['1', '2', '&']).starts_with('>') => {}
            _ if !word.starts_with('-') && word.contains('%') => return Err("it compiles another file".into()),
            _ if !word.starts_with('-') => invocation.flags.push(word.to_owned()),
            _ => {
                let flag = word.trim_start_matches('-');
                let (name, value) = match flag.split_once('=') {
                    Some((name, value)) => (name, Some(value)),
                    None => (flag, VALUE_FLAGS.contains(&flag).then(|| words.next()).flatten()),
                };
                invocation.add(name, value)?;
            }
        }
    }
    reads_test.then_some(invocation).ok_or_else(|| "another command makes its input".into())
}

impl Invocation {
    fn add(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let flag = format!("-{}", std::iter::once(name).chain(value).join("="));
        match (name, value) {
            ("mtriple" | "march", Some(target)) if !target.starts_with("amdg") => {
                return Err(format!("it is for {target}"));
            }
            ("run-pass" | "passes", Some(list)) => {
                if list.contains(['<', '(']) {
                    return Err("it gives a pipeline of the new pass manager".into());
                }
                let earlier = if let Extent::Passes(earlier) = &self.extent { earlier.clone() } else { Vec::new() };
                self.extent = Extent::Passes(earlier.into_iter().chain(list.split(',').map(str::to_owned)).collect());
            }
            ("stop-before" | "stop-after", _) => self.extent = Extent::Until(flag),
            // Both pass managers run the same passes, and only the old one lists them.
            ("o" | "enable-new-pm", _) => {}
            _ if OUTPUT_FLAGS.iter().any(|it| name.starts_with(it)) => {}
            _ if WAIVERS.contains(&flag.as_str()) => return Err(format!("{flag} waives a rule")),
            _ if flag.contains('%') => return Err(format!("{flag} needs lit's substitutions")),
            _ => self.flags.push(flag),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_as_a_shell_and_llc_would() {
        let test = "; RUN: opt -S %s | FileCheck %s\r\n\
            # RUN: llc --mtriple amdgcn '-mattr=+a,-b' -run-pass x \\\r\n\
            # RUN:   -run-pass=y,z -filetype=obj -o %t < %s 2>&1 | FileCheck -x %s\n\
            ; RUN: llc -global-isel -stop-after greedy %s > %t\n";
        let passes = Extent::Passes(["x", "y", "z"].map(String::from).into());
        let first = Invocation { flags: vec!["-mtriple=amdgcn".into(), "-mattr=+a,-b".into()], extent: passes };
        let second =
            Invocation { flags: vec!["-global-isel".into()], extent: Extent::Until("-stop-after=greedy".into()) };
        assert_eq!(runs(test), [Run { line: 2, invocation: Ok(first) }, Run { line: 4, invocation: Ok(second) }]);
    }

    #[test]
    fn a_run_that_cannot_be_repeated_says_why() {
        let cases = [
            ("not llc %s", "to fail"),
            ("sed s/a/b/ %s | llc -o -", "makes its input"),
            ("llc %t.ll", "another file"),
            ("llc -mtriple=r600 < %s", "r600"),
            ("llc -profile=%S/x < %s", "substitutions"),
            ("llc ' %s", "quotes"),
        ];
        for (command, cause) in cases {
            let read = runs(&format!("; RUN: {command}")).remove(0).invocation;
            assert!(read.as_ref().is_err_and(|it| it.contains(cause)), "{command}: {read:?}");
        }
    }
}
