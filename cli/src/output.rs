//! Standard output, standard error, and files that are written whole or not at all.

use anyhow::Context as _;
use serde::Serialize;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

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

/// Refuses a page that would take the place of one of the files that a command reads or writes.
pub fn keep_apart<'p>(page: Option<&Path>, others: impl IntoIterator<Item = &'p Path>) -> anyhow::Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let Some(page) = page.filter(|&it| it != Path::new("-")) else { return Ok(()) };
    let is_taken = others.into_iter().any(|other| real(other) == real(page));
    anyhow::ensure!(
        !is_taken,
        "--html would overwrite the code in {}; give the page a name of its own",
        page.display()
    );
    Ok(())
}

/// Replaces a file in one step, so that a kill or a full disk leaves the old one. `-` is standard output.
pub fn write_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        if path == Path::new("-") {
            return std::io::stdout().write_all(bytes);
        }
        // A device or a pipe cannot be replaced, and a link should keep pointing at the result.
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return std::fs::write(path, bytes);
        }
        let mut file = atomic_write_file::AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
