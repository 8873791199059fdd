//! Runs llc, and tells its failures apart.

use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use waitless_ir::{Error, Result, TargetHint, Tools};

/// How a file of bitcode starts.
pub(crate) const BITCODE: &[u8] = b"BC\xc0\xde";

/// The processor that the first function of some IR or MIR names.
pub fn stated_processor(text: &str) -> Option<&str> {
    text.split_once("\"target-cpu\"=\"")?.1.split('"').next()
}

/// One llc, with the flags that each of its runs gets.
#[derive(Clone, Debug)]
pub struct Llc {
    /// The program.
    pub program: PathBuf,
    /// The flags.
    pub flags: Vec<String>,
    /// The time after which a run counts as a hang.
    pub limit: Duration,
}

/// How a run of llc can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    /// It says that its input or its flags are wrong.
    Refusal,
    /// It ends on a signal, a failed assertion or an internal error.
    Crash,
    /// It does not end in time.
    Hang,
}

/// A run of llc that gave no output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    /// How it failed.
    pub kind: FailureKind,
    /// What llc said, or how it ended.
    pub message: String,
    /// The pass that was running, if llc names one.
    pub pass: Option<String>,
    /// The flags of the run.
    pub flags: Vec<String>,
}

/// What a run of llc printed.
pub struct Printed {
    /// The assembly or MIR.
    pub code: Vec<u8>,
    /// Its standard error.
    pub log: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let verb = match self.kind {
            FailureKind::Refusal => "refuses its input",
            FailureKind::Crash => "crashes",
            FailureKind::Hang => "hangs",
        };
        let pass = self.pass.as_ref().map_or(String::new(), |pass| format!(" in '{pass}'"));
        write!(f, "llc {verb}{pass}: {}", self.message)
    }
}

impl Llc {
    /// The value of a flag such as `mcpu`, in any of the ways in which llc takes it.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().enumerate().rev().find_map(|(at, flag)| {
            match flag.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => self.flags.get(at + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        })
    }

    /// Makes the flags say what `hint` does, and returns all that they then say about the target.
    ///
    /// # Errors
    /// If the flags name an unknown processor, or another than `hint`.
    pub fn aim(&mut self, hint: &TargetHint) -> Result<TargetHint> {
        let own = TargetHint::new(self.flag("mcpu"), self.flag("mattr"))
            .or_else(|_| TargetHint::new(self.flag("mcpu"), None))?;
        match (hint.processor(), own.processor()) {
            (Some(wanted), None) => self.flags.push(format!("-mcpu={}", wanted.name)),
            (Some(wanted), Some(given)) if wanted != given => {
                return Err(Error::new(format!("--mcpu says {}, but llc's flags say {}", wanted.name, given.name)));
            }
            _ => {}
        }
        self.flags.extend(Some(hint.stated_mattr()).filter(|it| !it.is_empty()).map(|it| format!("-mattr={it}")));
        Ok(hint.over(&own))
    }

    /// Adds the triple where neither the flags nor the content of a file have one.
    ///
    /// # Errors
    /// If the flags say where llc stops or what it writes, which is for its caller to say.
    pub(crate) fn prepare(&mut self, content: &[u8]) -> Result<()> {
        let own = ["stop-before", "stop-after", "run-pass", "filetype", "o"];
        if let Some(flag) = own.into_iter().find(|it| self.flag(it).is_some()) {
            return Err(Error::new(format!("this command sets llc's -{flag} itself")));
        }
        let has_triple = content.starts_with(BITCODE) || String::from_utf8_lossy(content).contains("target triple");
        if !has_triple && self.flag("mtriple").or(self.flag("march")).is_none() {
            self.flags.push("-mtriple=amdgcn-amd-amdhsa".into());
        }
        Ok(())
    }

    /// How it hangs, if it does not even get through an empty module.
    ///
    /// # Errors
    /// If the program cannot be started.
    pub fn stuck(&self) -> Result<Option<Failure>> {
        let empty = tempfile::NamedTempFile::new().map_err(|error| Error::new(error.to_string()))?;
        let printed = self.run(empty.path(), &["-mtriple=amdgcn".into()], &mut Duration::default())?;
        Ok(printed.err().filter(|it| it.kind == FailureKind::Hang))
    }

    /// Compiles a file with more flags. The time is added to `spent`.
    ///
    /// # Errors
    /// If the program cannot be started.
    pub fn run(
        &self,
        input: &Path,
        more: &[String],
        spent: &mut Duration,
    ) -> Result<std::result::Result<Printed, Failure>> {
        let flags: Vec<String> = self.flags.iter().chain(more).cloned().collect();
        let input = std::path::absolute(input).map_err(|error| Error::new(error.to_string()))?;
        let (start, mut command) = (Instant::now(), Command::new(&self.program));
        command.args(&flags).arg(input).args(["-o", "-"]).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let output = Tools { limit: self.limit, ..Tools::default() }.run(&mut command)?;
        *spent += start.elapsed();
        let Some(output) = output else {
            let message = format!("it has not ended after {} s", self.limit.as_secs_f32());
            return Ok(Err(Failure { kind: FailureKind::Hang, message, pass: None, flags }));
        };
        if output.status.success() {
            return Ok(Ok(Printed { code: output.stdout, log: output.stderr }));
        }
        let find = |words: &[&str]| output.stderr.lines().find(|line| words.iter().any(|word| line.contains(word)));
        let internal = find(&["Bad machine code", "LLVM ERROR", "Assertion", "UNREACHABLE"]);
        let refusal = find(&["error:", "Unknown command line", "for the -"])
            .filter(|_| output.status.code() == Some(1) && internal.is_none());
        let said = refusal.or(internal).map(|line| line.rsplit("error: ").next().unwrap_or(line).trim());
        let running = output.stderr.rsplit_once("Running pass '");
        let pass = running.and_then(|(_, rest)| rest.split('\'').next()).map(str::to_owned);
        let kind = if refusal.is_some() { FailureKind::Refusal } else { FailureKind::Crash };
        Ok(Err(Failure { kind, message: said.map_or_else(|| output.status.to_string(), str::to_owned), pass, flags }))
    }
}

pub(crate) fn temporary(error: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {error}"))
}

/// The passes that `-debug-pass=Arguments` lists, each as `-stop-after` takes it.
pub fn pipeline(log: &str) -> Vec<String> {
    let lists = log.lines().filter_map(|line| line.strip_prefix("Pass Arguments:"));
    let longest = lists.max_by_key(|list| list.len()).unwrap_or_default();
    let names: Vec<&str> = longest.split_whitespace().map(|word| word.trim_start_matches('-')).collect();
    let instance = |(at, name): (usize, &&str)| match names[..at].iter().filter(|it| *it == name).count() {
        0 => (*name).to_owned(),
        earlier => format!("{name},{earlier}"),
    };
    names.iter().enumerate().map(instance).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_that_runs_again_gets_its_number() {
        let log = "Pass Arguments:  -domtree\nPass Arguments:  -first -second -first\n";
        assert_eq!(pipeline(log), ["first", "second", "first,1"]);
    }

    #[test]
    fn flags_are_found_in_each_spelling() {
        let flags = ["--mcpu", "gfx900", "-mattr=+xnack", "-mtriple-x=1"].map(str::to_owned).into();
        let llc = Llc { program: "llc".into(), flags, limit: Duration::ZERO };
        assert_eq!(["mcpu", "mattr", "mtriple"].map(|it| llc.flag(it)), [Some("gfx900"), Some("+xnack"), None]);
    }
}
