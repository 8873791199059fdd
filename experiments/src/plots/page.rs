//! Writes `docs/measurements.md` from recorded results.
//!
//! The prose is a Jinja template that lies with the results. In it, `result("NAME")` is the content of
//! `current/NAME.json`, or of `NAME.json` if the experiment has not been recorded since the last full run.

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};
use std::path::Path;

const TEMPLATE: &str = "measurements.md.jinja";

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("{}: {cause}", path.display()))
}

fn read(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(|cause| failure(path, cause))
}

/// The newest results of an experiment, with `is_current` set if they come from `current/`.
fn result(directory: &Path, name: &str) -> Result<Value, Error> {
    let file = format!("{name}.json");
    let current = directory.join("current").join(&file);
    let is_current = current.exists();
    let path = if is_current { current } else { directory.join(file) };
    let mut fields: serde_json::Map<_, _> =
        serde_json::from_str(&read(&path)?).map_err(|cause| failure(&path, cause))?;
    fields.insert("is_current".to_owned(), is_current.into());
    Ok(Value::from_serialize(fields))
}

/// A count with commas between its thousands.
fn commas(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", commas(count / 1000), count % 1000) }
}

/// Fills in the template of a directory of results. A file or a field that is missing is an error.
pub fn render(directory: &Path) -> Result<String, Error> {
    let template = read(&directory.join(TEMPLATE))?;
    let source = read(&directory.join("source.txt"))?;
    let commit = source.lines().find_map(|line| line.strip_prefix("commit ")).map_or(Value::UNDEFINED, Value::from);

    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_keep_trailing_newline(true);
    environment.add_filter("commas", commas);
    environment.add_filter("fixed", |value: f64, digits: usize| format!("{value:.digits$}"));
    let directory = directory.to_owned();
    environment.add_function("result", move |name: &str| result(&directory, name));
    environment.render_named_str(TEMPLATE, &template, context! { commit })
}
