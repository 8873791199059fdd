//! Standard output, standard error, and files that are written whole or not at all.

use crate::context::{Context, Format, Status};
use anyhow::Context as _;
use serde::Serialize;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Writes to standard output, without colours unless it is a terminal.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = anstream::stdout().lock();
    Ok(out.write_all(text.as_ref()).and_then(|()| out.flush())?)
}

/// A value as one line of JSON.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results have string keys") + "\n"
}

pub fn complain(message: impl Display) {
    // If standard error is gone too, the exit status is all that can tell.
    _ = writeln!(anstream::stderr(), "error: {message}");
}

pub fn warn(message: impl Display) {
    _ = writeln!(anstream::stderr(), "warning: {message}");
}

/// Where a command says what it has done: on standard output, unless its code goes there.
#[derive(Clone, Copy)]
pub struct Report {
    pub is_displaced: bool,
}

impl Report {
    pub fn beside(code: Option<&Path>) -> Report {
        Report { is_displaced: code.is_some_and(is_standard) }
    }

    pub fn print(self, text: String) -> anyhow::Result<()> {
        if self.is_displaced { Ok(anstream::stderr().write_all(text.as_bytes())?) } else { print(text) }
    }

    /// Gives an input its JSON object even where the command has failed.
    pub fn or_unreadable(
        self,
        context: &Context,
        file: &Path,
        result: anyhow::Result<Status>,
    ) -> anyhow::Result<Status> {
        if let (Err(error), Format::Json) = (&result, context.format) {
            let (file, errors) = (file.display().to_string(), [format!("{error:#}")]);
            _ = self.print(json(&serde_json::json!({ "file": file, "verdict": Status::Unreadable, "errors": errors })));
        }
        result
    }
}

fn is_standard(path: &Path) -> bool {
    ["-", "/dev/stdout"].map(Path::new).contains(&path)
}

/// Refuses a page that would take the place of the report, or of a file that a command reads or writes.
pub fn keep_apart<'p>(page: Option<&Path>, others: impl IntoIterator<Item = &'p PathBuf>) -> anyhow::Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let Some(page) = page else { return Ok(()) };
    let is_taken = is_standard(page) || others.into_iter().any(|other| real(other) == real(page));
    anyhow::ensure!(!is_taken, "--html would overwrite what is in {}; give the page a name of its own", page.display());
    Ok(())
}

/// Replaces a file in one step, so that a kill or a full disk leaves the old one. `-` is standard output.
pub fn write_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

fn write(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if is_standard(path) {
        return std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush());
    }
    // A device, a pipe or an open descriptor cannot be replaced.
    let is_descriptor = ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    if is_descriptor || path.try_exists()? && !path.is_file() {
        return std::fs::File::options().append(true).open(path)?.write_all(bytes);
    }
    // A link should keep pointing at the result.
    if let Ok(target) = path.read_link() {
        return write(&path.with_file_name("").join(target), bytes);
    }
    let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
    file.write_all(bytes)?;
    file.commit()
}
