//! What MIR says beside its instructions that can matter when they run.

use super::Lines;
use crate::Datum;
use itertools::Itertools;
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// The keys of a machine function under which its frame, its modes, its arguments and its constants stand.
const KEPT: [&str; 6] = ["frameInfo", "fixedStack", "stack", "constants", "jumpTable", "machineFunctionInfo"];
/// Keys below those that only record what a pass has worked out.
const DERIVED: [&str; 6] =
    ["occupancy", "memoryBound", "waveLimiter", "maxCallFrameSize", "maxAlignment", "hasInitWholeWave"];

fn datum(name: String, content: &str, line: u32) -> Datum {
    Datum { name, content: spelled(content), line }
}

fn spelled(content: &str) -> Vec<u8> {
    content.split_whitespace().join(" ").into_bytes()
}

/// The calling convention and the types of the parameters in a function's definition, and its attributes.
pub(super) fn of_definition(function: &str, (line, definition): (u32, &str), attributes: &[&str]) -> Vec<Datum> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"\b(amdgpu_\w+|inreg|byref|i\d+|half|bfloat|float|double|addrspace\(\d+\)|\d+ x)\b|%[\w.]+";
        Regex::new(word).expect("a valid pattern")
    });
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""([\w-]+)"(?:="([^"]*)")?"#).expect("a valid pattern"));
    let head = definition.split(" {").next().unwrap_or_default();
    let signature = WORD.captures_iter(head).filter_map(|it| it.get(1)).map(|it| it.as_str()).join(" ");
    let found =
        attributes.iter().flat_map(|list| ATTRIBUTE.captures_iter(list)).filter(|it| !it[1].starts_with("target-"));
    let attribute =
        |it: Captures| datum(format!("{function}: attribute {}", &it[1]), it.get(2).map_or("", |it| it.as_str()), line);
    found.map(attribute).chain([datum(format!("{function}: signature"), &signature, line)]).collect()
}

/// The global variables and the types of the module's IR.
pub(super) fn globals(lines: Lines) -> impl Iterator<Item = Datum> {
    let global = |&(line, text): &(u32, &str)| {
        let (name, definition) =
            text.trim_start().split_once(" = ").filter(|it| it.0.starts_with('@') || it.1.starts_with("type "))?;
        // Metadata is attached behind all strings.
        let strings = definition.rfind('"').unwrap_or(0);
        let end = definition[strings..].find(", !").map_or(definition.len(), |at| strings + at);
        Some(Datum {
            name: name.to_owned(),
            content: if strings > 0 { definition[..end].into() } else { spelled(&definition[..end]) },
            line,
        })
    };
    lines.iter().filter_map(global)
}

/// The values among the keys of a function, each named by its path.
pub(super) fn of_function(function: &str, keys: &[(u32, &str)]) -> Vec<Datum> {
    let (mut found, line) = (Vec::new(), keys.first().map_or(0, |it| it.0));
    let indent = |text: &str| text.len() - text.trim_start().len();
    for section in keys.chunk_by(|_, next| indent(next.1) > 0 || next.1.starts_with('-')) {
        let Some(key) = KEPT.iter().find(|key| super::value_of(section[0].1, key).is_some()) else { continue };
        let text = section.iter().map(|it| it.1).join("\n");
        match serde_norway::from_str(&text) {
            Ok(value) => flatten(&value, format!("{function}:"), section[0].0, &mut found),
            Err(_) => found.push(datum(format!("{function}: {key}"), &text, line)),
        }
    }
    found
}

fn flatten(value: &serde_norway::Value, path: String, line: u32, found: &mut Vec<Datum>) {
    use serde_norway::Value;
    match value {
        Value::Mapping(entries) => {
            for (key, value) in entries.iter().filter_map(|(key, value)| Some((key.as_str()?, value))) {
                if !DERIVED.contains(&key) {
                    flatten(value, format!("{path} {key}"), line, found);
                }
            }
        }
        Value::Sequence(items) => {
            items.iter().enumerate().for_each(|(at, item)| flatten(item, format!("{path} {at}"), line, found));
        }
        other => found.push(datum(path, &serde_norway::to_string(other).unwrap_or_default(), line)),
    }
}
