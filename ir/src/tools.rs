//! Finds LLVM's programs, and runs them under a time limit.

use crate::asm::lex::split_name;
use crate::asm::number;
use crate::{Error, Result, Watchdog};
use itertools::Itertools;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

/// The release of LLVM whose tables waitless has, and so the one that it looks for first.
const RELEASE: u32 = 22;

/// Where LLVM's programs are, and how long one may run.
#[derive(Clone, Debug)]
pub struct Tools {
    /// The directory that holds them. Without one, they are looked for on `PATH`.
    pub directory: Option<PathBuf>,
    /// The time after which a program is ended.
    pub limit: Duration,
    /// What assembly is built with.
    pub preset: Preset,
}

/// What a build gives the assembler and the C preprocessor on their command lines.
#[derive(Clone, Debug, Default)]
pub struct Preset {
    /// Where included files are looked for, as with `-I`.
    pub folders: Vec<PathBuf>,
    /// Symbols with their values, as with `--defsym`.
    pub symbols: Vec<(String, i64)>,
    /// Macros of the preprocessor, as with `-D`: `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
}

impl Preset {
    /// Reads `NAME=VALUE`, where the value is an expression of the assembler over numbers.
    pub fn symbol(text: &str) -> Result<(String, i64)> {
        let (name, rest) = split_name(text.trim());
        let value = rest.trim_start().strip_prefix('=').and_then(|it| number::evaluate(it, &|_| None));
        let is_name = text.trim_start().starts_with(|it: char| it.is_ascii_alphabetic() || "_.$".contains(it));
        value
            .filter(|_| is_name)
            .map(|it| (name.to_owned(), it))
            .ok_or_else(|| Error::new("a symbol is given as NAME=NUMBER"))
    }

    pub(crate) fn folder_of(&self, file: &str) -> PathBuf {
        Path::new(".").join(file).with_file_name("")
    }

    /// Where the files that a file includes are looked for: where the assembler looks, and then beside it.
    pub(crate) fn search_path(&self, file: &str) -> Vec<PathBuf> {
        itertools::chain!([".".into()], self.folders.iter().cloned(), [self.folder_of(file)]).collect()
    }
}

/// What a program that ran to its end left behind.
#[derive(Clone, Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: String,
}

impl Default for Tools {
    fn default() -> Tools {
        Tools { directory: None, limit: Duration::from_secs(600), preset: Preset::default() }
    }
}

impl Tools {
    /// The path of a program such as `llvm-objdump`, with a version in its name or without.
    pub fn find(&self, name: &str) -> Result<PathBuf> {
        let versioned = |release: u32| format!("{name}-{release}");
        let newer = (RELEASE..RELEASE + 10).map(versioned);
        let mut names = newer.chain([name.to_owned()]).chain((13..RELEASE).rev().map(versioned));
        let found = names.find_map(|name| match &self.directory {
            Some(directory) => which::which(directory.join(name)).ok(),
            None => which::which(name).ok(),
        });
        found.ok_or_else(|| {
            let place = self.directory.as_ref().map_or("on PATH".into(), |it| format!("in {}", it.display()));
            let package =
                name.rsplit('.').next().and_then(|it| it.split('-').next()).filter(|it| ["lld", "clang"].contains(it));
            let package = package.unwrap_or("llvm");
            Error::new(format!("{name} is not {place}; install the package {package}-{RELEASE}, or give --llvm-dir"))
        })
    }

    /// The full path of a program that the user names by its path, or by a name on `PATH`.
    pub fn locate(program: &Path) -> Result<PathBuf> {
        which::which(program).map_err(|_| Error::new(format!("{} is not a program that can be run", program.display())))
    }

    /// Runs a command. There is no output if it had to be ended at the time limit, with all that it has started.
    pub fn run(&self, command: &mut Command) -> Result<Option<Output>> {
        let program = Path::new(command.get_program()).display().to_string();
        self.run_to_files(command).map_err(|error| Error::new(format!("cannot run {program}: {error}")))
    }

    /// Files take the output, as a pipe that nobody reads would stop the program.
    fn run_to_files(&self, command: &mut Command) -> std::io::Result<Option<Output>> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let watchdog = Watchdog::over(command)?;
        let mut child = command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        let Some(status) = child.wait_timeout(self.limit)? else {
            drop(watchdog);
            child.kill()?;
            return child.wait().map(|_| None);
        };
        watchdog.dismiss();
        let read = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
        };
        Ok(Some(Output { status, stdout: read(stdout)?, stderr: String::from_utf8_lossy(&read(stderr)?).into() }))
    }

    /// What one of LLVM's programs leaves for a file with these bytes. Its messages do not name that file.
    pub(crate) fn output(&self, name: &str, arguments: &[String], input: &[u8]) -> Result<Output> {
        let cannot = |error: std::io::Error| Error::new(format!("cannot write a temporary file: {error}"));
        let file = tempfile::NamedTempFile::new().map_err(cannot)?;
        std::fs::write(&file, input).map_err(cannot)?;
        let output = self.run(Command::new(self.find(name)?).args(arguments).arg(file.path()))?;
        let output =
            output.ok_or_else(|| Error::new(format!("{name} did not end within {} s", self.limit.as_secs())))?;
        Ok(Output { stderr: output.stderr.replace(&file.path().display().to_string(), ""), ..output })
    }

    /// What one of LLVM's programs prints for a file with these bytes.
    pub fn filter(&self, name: &str, arguments: &[String], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(name, arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = output.stderr.lines().find_or_first(|line| line.contains("error")).unwrap_or_default();
        let line = message.strip_prefix(':').and_then(|rest| rest.split(':').next()?.parse().ok());
        let reason = message.rsplit("error: ").next().unwrap_or_default().trim();
        let cause = format!("{name} fails ({}): {reason}", output.status);
        Err(line.map_or_else(|| Error::new(&cause), |line| Error::at(line, &cause)))
    }
}
