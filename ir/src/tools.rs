//! Finds LLVM's programs, and runs them under a time limit.

use crate::{Error, Result, Watchdog};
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
        Tools { directory: None, limit: Duration::from_secs(600) }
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
            Error::new(format!("{name} is not {place}; install the package llvm-{RELEASE}, or give --llvm-dir"))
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

    /// What one of LLVM's programs prints for a file with these bytes.
    pub fn filter(&self, name: &str, arguments: &[String], input: &[u8]) -> Result<Vec<u8>> {
        let cannot = |error: std::io::Error| Error::new(format!("cannot write a temporary file: {error}"));
        let file = tempfile::NamedTempFile::new().map_err(cannot)?;
        std::fs::write(&file, input).map_err(cannot)?;
        let output = self.run(Command::new(self.find(name)?).args(arguments).arg(file.path()))?;
        let output =
            output.ok_or_else(|| Error::new(format!("{name} did not end within {} s", self.limit.as_secs())))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = output.stderr.lines().find(|line| line.contains("error")).unwrap_or(&output.stderr);
        let message = message.replace(&file.path().display().to_string(), "");
        let line = message.strip_prefix(':').and_then(|rest| rest.split(':').next()?.parse().ok());
        let reason = message.rsplit("error: ").next().unwrap_or_default().trim();
        let cause = format!("{name} fails ({}): {reason}", output.status);
        Err(line.map_or_else(|| Error::new(&cause), |line| Error::at(line, &cause)))
    }
}
