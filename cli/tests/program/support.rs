//! A directory to work in, and the program's results.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// A load whose result is used after a wait for this count: safe only with 0.
pub fn load_and_use(count: u8) -> String {
    format!(
        "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\nsum:\n\tglobal_load_dword v1, v[4:5], off\n\
         \tglobal_load_dword v2, v[6:7], off\n\ts_waitcnt vmcnt({count})\n\tv_add_u32 v3, v1, v2\n\ts_endpgm\n"
    )
}

/// Assembly for a processor, with one function `kernel`. In `code`, `|` starts a new line.
pub fn kernel(processor: &str, code: &str) -> String {
    let lines: String = code.split('|').map(|line| format!("{}\n", line.trim())).collect();
    format!(".amdgcn_target \"amdgcn-amd-amdhsa--{processor}\"\nkernel:\n{lines}")
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Whether a program is installed.
pub fn has(program: &str) -> bool {
    let is_there = waitless_ir::Tools::locate(program.as_ref()).is_ok();
    if !is_there {
        eprintln!("skipped: {program} is not installed");
    }
    is_there
}

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Run {
    /// Asserts that each of these is printed, in this order.
    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Run {
        let all = format!("{}{}", self.out, self.err);
        let after = |rest: &str, part: &str| rest.find(part).map(|at| at + part.len());
        parts
            .iter()
            .fold(0, |from, part| from + after(&all[from..], part).unwrap_or_else(|| panic!("{part} in\n{all}")));
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

pub fn waitless(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_waitless"));
    command.current_dir(directory).args(arguments.split_whitespace());
    command
}

pub fn run_in(directory: &Path, arguments: &str) -> Run {
    waitless(directory, arguments).output().unwrap().into()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Writes a program of the shell. A child does it, as a file that a thread of ours has open cannot be run.
    pub fn script(&self, name: &str, lines: &str) {
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#, name, lines];
        assert!(Command::new("sh").args(write).current_dir(&self.0).status().unwrap().success());
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs one of LLVM's programs here, and gives what it prints.
    pub fn tool(&self, command: &str) -> String {
        let mut words = command.split_whitespace();
        let mut program = Command::new(words.next().unwrap());
        let run = Run::from(program.args(words).current_dir(&self.0).output().unwrap());
        assert_eq!(run.code, 0, "{command}: {}", run.err);
        run.out
    }

    /// Runs waitless, which must end with this status.
    #[track_caller]
    pub fn expect(&self, code: i32, arguments: &str) -> Run {
        let run = self.run(arguments);
        assert_eq!(run.code, code, "{arguments}:\n{}{}", run.out, run.err);
        run
    }

    pub fn run(&self, arguments: &str) -> Run {
        run_in(self.0.path(), arguments)
    }
}
