//! Reads the table in which `rocprofv3 --att` sums up a thread trace.

use serde::Deserialize;
use waitless_ir::{Error, Result};

/// An instruction, with its figures over all waves.
#[derive(Deserialize)]
pub(super) struct Row {
    #[serde(skip)]
    pub line: u32,
    #[serde(rename = "vaddr")]
    pub address: u64,
    pub instruction: String,
    #[serde(rename = "hitcount")]
    pub hits: u64,
    /// The cycles in which it stalled or issued.
    pub latency: u64,
    /// The cycles before it in which the wave had no instruction to issue.
    #[serde(default)]
    pub idle: u64,
}

/// The rows of one function. The table leaves out most of the code that has not run.
pub(super) struct Section {
    pub name: String,
    pub line: u32,
    pub rows: Vec<Row>,
}

impl Section {
    /// The first row that has run.
    pub fn first_run(&self) -> usize {
        self.rows.iter().position(|row| row.hits > 0).unwrap_or(0)
    }
}

fn line_of(position: Option<&csv::Position>) -> u32 {
    position.map_or(1, |it| it.line() as u32)
}

pub(super) fn read(text: &[u8]) -> Result<Vec<Section>> {
    let fault = |line: u32, cause: &dyn std::fmt::Display| {
        Error::at(line, format!("this is no summary of a thread trace, as `rocprofv3 --att` writes it: {cause}"))
    };
    let mut table = csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_reader(text);
    let (mut heading, mut sections) = (None::<csv::StringRecord>, Vec::<Section>::new());
    let first = table.headers().cloned();
    for record in std::iter::once(first).chain(table.records()) {
        let record = record.map_err(|error| fault(line_of(error.position()), &error))?;
        let line = line_of(record.position());
        let Some(heading) = &heading else {
            let names: csv::StringRecord = record.iter().map(str::to_lowercase).collect();
            heading = names.iter().any(|name| name == "hitcount").then_some(names);
            continue;
        };
        if record.iter().all(str::is_empty) {
            continue;
        }
        let row = Row { line, ..record.deserialize(Some(heading)).map_err(|error| fault(line, &error))? };
        match (row.instruction.strip_prefix(';'), sections.last_mut()) {
            (Some(name), _) => sections.push(Section { name: name.trim().to_owned(), line, rows: Vec::new() }),
            (None, Some(section)) => section.rows.push(row),
            (None, None) => sections.push(Section { name: String::new(), line, rows: vec![row] }),
        }
    }
    sections.retain(|section| section.rows.iter().any(|row| row.hits > 0));
    match heading {
        None => Err(fault(1, &"it has no column Hitcount, or no commas between its columns")),
        Some(_) if sections.is_empty() => Err(fault(1, &"no instruction in it has run")),
        Some(_) => Ok(sections),
    }
}
