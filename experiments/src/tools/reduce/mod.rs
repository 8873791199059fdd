//! Shrinks a file that shows a fault until no line can go, and makes a lit test of what is left.
//!
//! Lines are dropped in runs that halve in length. A candidate counts only if it shows the *same* fault, which is what
//! the mark of a [`Sighting`] tells.

mod checks;
mod probe;
mod test;

pub use checks::faulty_code;
pub use probe::{Breach, Fault, Probe, Seen, Sighting, Taken, Untaken, is_mir};
pub use test::{ANALYSIS, FOUND_BY};

use crate::llvm::llc::temporary;
use itertools::Itertools;
use std::process::Command;
use waitless_ir::{Error, Module, Result, Trait};

/// A minimal test.
pub struct Reduced {
    /// Its text, with RUN lines.
    pub test: String,
    /// How many instructions it holds.
    pub instructions: usize,
    /// The fault in it.
    pub sighting: Sighting,
    /// The program whose lines the fault names: the test, or the compiler's output for it.
    pub module: Module,
}

/// Whether a text is LLVM IR.
pub fn is_ir(text: &str) -> bool {
    !is_mir(text) && text.lines().any(|line| line.starts_with("define "))
}

/// How many instructions the functions of a text of IR hold.
pub(crate) fn ir_instructions(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with(' ') && !line.trim().is_empty()).count()
}

/// A line without the comment in which lit or FileCheck would find a directive.
fn without_lit_words(line: &str) -> &str {
    let words = [
        "RUN:",
        "XFAIL:",
        "REQUIRES:",
        "UNSUPPORTED:",
        "ALLOW_RETRIES:",
        "DEFINE:",
        "END.",
        "CHECK",
        checks::WRONG,
        ANALYSIS,
        FOUND_BY,
    ];
    let first = words.iter().filter_map(|word| line.find(word)).min();
    let comment = first.and_then(|at| line[..at].find([';', '#']).or(line[..at].find("//")));
    &line[..comment.unwrap_or(line.len())]
}

/// A text without those comments.
pub(crate) fn without_directives(text: &str) -> String {
    text.lines().map(without_lit_words).join("\n") + "\n"
}

/// The lines that are left when none, and no short run of them, can be dropped with `keeps` still true.
fn shrink<'l>(mut lines: Vec<&'l str>, mut keeps: impl FnMut(&[&'l str]) -> Result<bool>) -> Result<Vec<&'l str>> {
    let halves =
        std::iter::successors(Some(lines.len() / 2), |length| Some(length / 2)).take_while(|&length| length > 4);
    let mut lengths = halves.chain([1, 2, 3, 4]).collect_vec();
    loop {
        let before = lines.len();
        for &length in &lengths {
            let mut end = lines.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                let candidate = [&lines[..start], &lines[end..]].concat();
                // Short runs are tried at every place, as brackets can only go in pairs.
                end = if keeps(&candidate)? {
                    lines = candidate;
                    start
                } else if length > 4 {
                    start
                } else {
                    end - 1
                };
            }
        }
        if lines.len() == before {
            return Ok(lines);
        }
        lengths = vec![1];
    }
}

impl Probe<'_> {
    /// Whether a text still has the fault with this mark.
    ///
    /// # Errors
    /// As [`Probe::look`].
    pub fn shows(&self, text: &str, mark: &str) -> Result<bool> {
        Ok(self.look(text)?.is_ok_and(|seen| seen.sightings.iter().any(|it| it.mark == mark)))
    }

    /// Reduces the first fault of assembly or MIR, or with a compiler also of IR. That goes through `llvm-reduce`,
    /// which starts `judge` with the name of a file, and takes exit status 0 to say that the fault is still there.
    ///
    /// # Errors
    /// If the text shows no such fault.
    pub fn reduce(&self, text: &str, judge: impl FnOnce(&Sighting) -> Vec<String>) -> Result<Reduced> {
        let (text, first) = self.first_fault(text)?;
        let text = &*text;
        let smaller = if is_ir(text) { self.reduce_ir(text, &judge(&first))? } else { String::new() };
        // llvm-reduce writes the IR of its own release, which an older compiler may not read.
        let text = if !smaller.is_empty() && self.shows(&smaller, &first.mark)? { &smaller } else { text };
        let is_idle = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with([';', '#']);
        let mut lines = text.lines().filter(|line| !is_idle(line)).collect_vec();
        let keeps = |lines: &[&str]| self.shows(&(lines.join("\n") + "\n"), &first.mark);
        if !keeps(&lines)? {
            lines = text.lines().collect();
        }
        self.written(&(shrink(lines, keeps)?.join("\n") + "\n"), &first)
    }

    /// The test for a text's first fault, with all of the text.
    ///
    /// # Errors
    /// If the text shows no such fault.
    pub fn unreduced(&self, text: &str) -> Result<Reduced> {
        let (text, first) = self.first_fault(text)?;
        self.written(&text, &first)
    }

    /// The text without what lit and FileCheck would read in it, and its first fault.
    fn first_fault(&self, text: &str) -> Result<(String, Sighting)> {
        let text = without_directives(text);
        let absent = |why: &str| Error::new(format!("there is nothing to reduce: {why}"));
        let place = if self.llc.is_some() { "the compiler's output" } else { "it" };
        let first = self.look(&text)?.map_err(|why| absent(&why.reason))?.sightings.into_iter().next();
        Ok((text, first.ok_or_else(|| absent(&format!("{place} shows no such fault")))?))
    }

    fn written(&self, text: &str, first: &Sighting) -> Result<Reduced> {
        // The lines of the witness are to be those of the test, with its heading.
        let test = self.test(text, &self.find(text, &first.mark)?.0)?;
        let (sighting, module) = self.find(&test, &first.mark)?;
        let own = self.reader.text("the test", test.clone().into()).ok();
        let insts = own.as_ref().unwrap_or(&module).functions.iter().flat_map(|it| &it.insts);
        let instructions =
            if is_ir(text) { ir_instructions(text) } else { insts.filter(|it| !it.is(Trait::Meta)).count() };
        Ok(Reduced { test, instructions, sighting, module })
    }

    /// What `llvm-reduce` has reached when it ends or its time is up; nothing if it has not got anywhere.
    fn reduce_ir(&self, text: &str, judge: &[String]) -> Result<String> {
        let directory = tempfile::tempdir().map_err(temporary)?;
        let [input, output] = ["input.ll", "output.ll"].map(|name| directory.path().join(name));
        std::fs::write(&input, text).map_err(temporary)?;
        let mut command = Command::new(self.reader.tools.find("llvm-reduce")?);
        let words = judge.iter().enumerate();
        command.args(words.map(|(at, word)| format!("--test{}={word}", if at == 0 { "" } else { "-arg" })));
        self.reader.tools.run(command.arg("-o").arg(&output).arg(&input))?;
        Ok(std::fs::read_to_string(&output).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use waitless_ir::{Reader, Spec, TargetHint};
    use waitless_verify::Options;

    #[test]
    fn a_wait_that_is_too_weak_stays_with_the_two_instructions_that_it_fails() {
        let text = "k:\ns_mov_b32 s0, 0\nglobal_load_dword v0, v[2:3], off\nv_mov_b32 v9, 0\nglobal_load_dword v1, v[2:3], off\n\
            s_waitcnt vmcnt(2)\nv_mov_b32 v8, 0\nv_mov_b32 v4, v0\ns_endpgm\n";
        let spec = Spec::default();
        let reader = Reader::new(&spec, TargetHint::new(Some("gfx900"), None).unwrap());
        let probe = Probe::new(reader, Options::default());
        let reduced = probe.reduce(text, |_| Vec::new()).unwrap();
        let left = "global_load_dword v0, v[2:3], off\nglobal_load_dword v1, v[2:3], off\ns_waitcnt vmcnt(2)\nv_mov_b32 v4, v0\n";
        assert_eq!(reduced.test.split_once("\n\n").unwrap().1, left);
        assert_eq!(
            reduced.module.source.line(reduced.sighting.breach.unwrap().finding.line).trim(),
            "v_mov_b32 v4, v0"
        );
        assert!(probe.reduce(&text.replace("vmcnt(2)", "vmcnt(1)"), |_| Vec::new()).is_err());
    }
}
