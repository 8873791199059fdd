//! The `rows` of an experiment's results as CSV.

use itertools::Itertools;
use serde_json::Value;
use waitless_ir::{Error, Result};

/// A value's cells by their columns. The keys of an inner table become `outer.inner`.
fn cells(column: String, value: &Value) -> Vec<(String, String)> {
    let text = match value {
        Value::Object(table) => {
            let inner = |(key, value): (&String, &Value)| {
                cells(if column.is_empty() { key.clone() } else { format!("{column}.{key}") }, value)
            };
            return table.iter().flat_map(inner).collect();
        }
        Value::Null => String::new(),
        // A spreadsheet would run such a name as a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    vec![(column, text)]
}

/// The table of some results, with their format's version in each row; none if they have no rows.
pub fn csv(results: &Value) -> Result<Option<Vec<u8>>> {
    let Some(rows) = results["rows"].as_array().filter(|rows| !rows.is_empty()) else { return Ok(None) };
    let rows = rows
        .iter()
        .map(|row| [cells("format".into(), &results["format"]), cells(String::new(), row)].concat())
        .collect_vec();
    let columns = rows.iter().flatten().map(|cell| &cell.0).unique().collect_vec();
    let write = || -> std::result::Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&columns)?;
        for row in &rows {
            writer.write_record(
                columns.iter().map(|&column| row.iter().find(|cell| cell.0 == *column).map_or("", |cell| &cell.1)),
            )?;
        }
        Ok(writer.into_inner()?)
    };
    write().map(Some).map_err(|error| Error::new(format!("cannot write the table: {error}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn inner_tables_become_columns_and_names_stay_text() {
        let results = serde_json::json!({ "format": 1, "rows": [{ "kernel": "=a,b", "ratios": { "all": -0.5 } }] });
        assert_eq!(super::csv(&results).unwrap().unwrap(), b"format,kernel,ratios.all\n1,\"'=a,b\",-0.5\n");
    }
}
