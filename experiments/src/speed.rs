//! Times the `waitless` program against LLVM's own tools, in one run, on one thread.

use crate::kernels::{FORMAT, at, files};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use wait4::Wait4;
use waitless_ir::{Error, Result, Tools};

/// Each command runs this often, and its fastest run counts.
const RUNS: usize = 3;

/// What one command took.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub command: String,
    /// The size of a generated input; 0 for given files.
    pub instructions: usize,
    pub seconds: f64,
    /// The processor time of it and its children.
    pub cpu_seconds: f64,
    pub megabytes: f64,
}

/// The rows of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub rows: Vec<Row>,
}

fn time<A: AsRef<OsStr>>(
    name: &str,
    instructions: usize,
    program: &Path,
    arguments: &[&str],
    inputs: &[A],
) -> Result<Row> {
    let mut fastest: Option<Row> = None;
    for _ in 0..RUNS {
        let (start, mut command) = (Instant::now(), Command::new(program));
        let usage = at(
            program,
            command.args(arguments).args(inputs).stdout(Stdio::null()).spawn().and_then(|mut child| child.wait4()),
        )?;
        if !usage.status.success() {
            return Err(Error::new(format!("{name} ends with {}", usage.status)));
        }
        let (seconds, cpu_seconds) =
            (start.elapsed().as_secs_f64(), (usage.rusage.utime + usage.rusage.stime).as_secs_f64());
        let row = Row {
            command: name.into(),
            instructions,
            seconds,
            cpu_seconds,
            megabytes: usage.rusage.maxrss as f64 / 1e6,
        };
        fastest = fastest.filter(|it| it.seconds < seconds).or(Some(row));
    }
    fastest.ok_or_else(|| Error::new("nothing has run"))
}

/// Times `check` against `llvm-objdump -d` on the code objects of a directory, which must be safe.
pub fn objects(directory: &Path, waitless: &Path, tools: &Tools) -> Result<Results> {
    let objects = files(directory, ".co")?;
    let rows = vec![
        time("llvm-objdump -d", 0, &tools.find("llvm-objdump")?, &["-d"], &objects)?,
        time("check --no-certify", 0, waitless, &["check", "--jobs=1", "--no-certify"], &objects)?,
        time("check", 0, waitless, &["check", "--jobs=1"], &objects)?,
    ];
    Ok(Results { format: FORMAT, rows })
}

/// One safe function of about this many instructions: loops, within one large loop, that load, compute and store.
fn large_function(instructions: usize) -> String {
    let mut text = "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx900:xnack-\"\nlarge:\n.Louter:\n".to_owned();
    for piece in 0..instructions / 25 {
        let v = 8 + piece % 24 * 8;
        _ = writeln!(text, ".L{piece}:\n\ts_load_dword s8, s[0:1], {}\n\tds_read_b32 v{}, v2", piece % 64 * 4, v + 4);
        (0..4).for_each(|at| _ = writeln!(text, "\tglobal_load_dword v{}, v[0:1], off offset:{}", v + at, 4 * at));
        text += "\ts_waitcnt lgkmcnt(0)\n";
        for at in 0..4 {
            _ = writeln!(
                text,
                "\ts_waitcnt vmcnt({})\n\tv_add_f32_e32 v{sum}, v{}, v{sum}\n\tv_mul_f32_e32 v{sum}, s8, v{sum}",
                3 - at,
                v + at,
                sum = v + 4
            );
        }
        _ = writeln!(
            text,
            "\tv_readfirstlane_b32 s9, v{}\n\tglobal_store_dword v[4:5], v{0}, off\n\ts_add_u32 s10, s10, s9",
            v + 4
        );
        _ = writeln!(text, "\tv_add_u32_e32 v0, 16, v0\n\ts_cmp_lt_u32 s10, s11\n\ts_cbranch_scc1 .L{piece}");
    }
    text + "\ts_cmp_lt_u32 s10, s12\n\ts_cbranch_scc1 .Louter\n\ts_endpgm\n"
}

/// Times `check` on one function of each size, and `llvm-mc` beside it.
pub fn scaling(sizes: &[usize], waitless: &Path, tools: &Tools) -> Result<Results> {
    let directory = at(&std::env::temp_dir(), tempfile::tempdir())?;
    let (path, mut rows) = (directory.path().join("large.s"), Vec::new());
    for &size in sizes {
        at(&path, std::fs::write(&path, large_function(size)))?;
        rows.push(time("check", size, waitless, &["check", "--jobs=1"], &[&path])?);
        rows.push(time(
            "llvm-mc",
            size,
            &tools.find("llvm-mc")?,
            &["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-mattr=-xnack"],
            &[&path],
        )?);
    }
    Ok(Results { format: FORMAT, rows })
}
