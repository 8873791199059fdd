//! What MIR says beside its instructions that can matter when they run.

use super::entities::{Entity, items, tokens};
use super::words::{self, Lines, Parts};
use crate::Datum;
use itertools::Itertools;
use std::collections::BTreeMap;

/// A function's attributes and metadata, each with its value.
pub(super) type Attributes<'t> = BTreeMap<&'t str, String>;

/// The keys of a machine function under which its frame, its modes, its arguments and its constants stand.
const KEPT: [&str; 6] = ["frameInfo", "fixedStack", "stack", "constants", "jumpTable", "machineFunctionInfo"];
/// Keys below those that only record what a pass has worked out.
const DERIVED: [&str; 6] =
    ["occupancy", "memoryBound", "waveLimiter", "maxCallFrameSize", "maxAlignment", "hasInitWholeWave"];
/// Words of the IR that no pass on machine code reads, and that LLVM's releases spell in different ways.
#[rustfmt::skip]
const IDLE: [&str; 14] = [
    "dbg", "dso_local", "external", "default", "nocapture", "captures", "none", "memory", "readnone", "readonly",
    "writeonly", "argmemonly", "inaccessiblememonly", "inaccessiblemem_or_argmemonly",
];

fn datum(name: String, content: &str, line: u32) -> Datum {
    Datum { name, content: spelled(content), line }
}

fn spelled(content: &str) -> Vec<u8> {
    content.split_whitespace().join(" ").into_bytes()
}

/// The words of a type with its attributes. LLVM prints the attributes in an order of its own.
fn described(tokens: &[&str]) -> String {
    let is_named_type = |at: usize| at == 0 || tokens[at - 1] == "(";
    let is_kept = |&(at, token): &(usize, &&str)| {
        !IDLE.contains(token) && !["(", ")"].contains(token) && (!token.starts_with('%') || is_named_type(at))
    };
    let words = tokens.iter().enumerate().filter(is_kept).map(|(_, word)| *word).collect_vec();
    let is_argument = |token: &str| token.starts_with(|it: char| it.is_ascii_digit());
    words.chunk_by(|_, next| is_argument(next)).map(|it| it.join(" ")).sorted().join(" ")
}

/// A parameter as LLVM prints it from release 15 on, where a pointer has no type.
fn with_opaque_pointer<'t>(parameter: &[&'t str]) -> Vec<&'t str> {
    let Some(star) = parameter.iter().rposition(|it| *it == "*") else { return parameter.to_vec() };
    let space =
        if let [.., "addrspace", "(", space, ")"] = parameter[..star] { vec!["addrspace", space] } else { vec![] };
    [&["ptr"], &space[..], &parameter[star + 1..]].concat()
}

/// What a function's definition says: `front` stands before its name.
pub(super) fn of_definition(
    function: &str,
    line: u32,
    front: &[&str],
    parameters: &[&str],
    attributes: &Attributes,
) -> Vec<Datum> {
    let parameters = items(parameters).map(|it| described(&with_opaque_pointer(it)));
    let signature = std::iter::once(described(front)).chain(parameters).join(", ");
    let stated = attributes.iter().filter(|(key, _)| !key.starts_with("target-") && !IDLE.contains(key));
    let attribute = |(key, value): (_, &String)| datum(format!("{function}: attribute {key}"), value, line);
    stated.map(attribute).chain([datum(format!("{function}: signature"), &signature, line)]).collect()
}

/// The global variables, the types, the triple, the assembly and the flags of the module's IR. `node` spells out metadata.
pub(super) fn of_module(
    entities: &[Entity],
    flags: &BTreeMap<String, i64>,
    node: impl Fn(&str) -> Option<String>,
) -> Vec<Datum> {
    let (mut found, mut assembly) = (Vec::new(), Vec::new());
    for Entity { line, tokens } in entities {
        let mut add = |name: &str, content: String| {
            found.push(Datum { name: name.to_owned(), content: content.into_bytes(), line: *line });
        };
        match &tokens[..] {
            [name, "=", rest @ ..] if name.starts_with('@') || rest.first() == Some(&"type") => {
                let stated = items(rest).filter(|item| item[0] != "!dbg").flatten();
                add(name, stated.map(|it| node(it).unwrap_or_else(|| (*it).to_owned())).join(" "));
            }
            ["target", "triple", "=", triple] => {
                let parts = triple.trim_matches('"').split('-').map(|it| if it == "unknown" { "" } else { it });
                add("the triple", parts.collect_vec().join("-").trim_end_matches('-').to_owned());
            }
            ["module", "asm", text] => assembly.push(*text),
            _ => {}
        }
    }
    if let Some(first) = entities.first() {
        found.push(datum("the module's assembly".into(), &assembly.join(" "), first.line));
    }
    found.extend(flags.iter().map(|(name, value)| datum(format!("the module's flag {name}"), &value.to_string(), 0)));
    found
}

/// The texts of a function's inline assembly with their flags, constraints and clobbers, but without their values.
pub(super) fn inline_assembly(function: &str, line: u32, body: Lines) -> Datum {
    let constraints = |operand: &str| {
        let is_clobber = operand.contains("implicit-def");
        let is_kept = |word: &&str| {
            word.starts_with('"')
                || word.parse::<i64>().is_ok()
                || ["early-clobber", "tied-def"].contains(word)
                || is_clobber && word.starts_with('$')
        };
        tokens(operand.trim_start_matches('&')).filter(is_kept).join(" ")
    };
    let statements =
        body.iter().filter(|(_, text)| text.contains("INLINEASM")).map(|(_, text)| Parts::new(words::code(text)));
    let statements = statements.filter(|it| it.name.starts_with("INLINEASM"));
    let described =
        statements.map(|it| words::split(it.operands, b',').map(constraints).filter(|it| !it.is_empty()).join(", "));
    datum(format!("{function}: the inline assembly"), &described.sorted().join("; "), line)
}

/// The symbols that name the start or the end of an instruction.
pub(super) fn symbols(function: &str, body: Lines) -> Vec<Datum> {
    let of_line = |&(line, text): &(u32, &str)| {
        let parts = Parts::new(words::code(text));
        let named = words::split(parts.operands, b',').filter_map(|it| it.split_once("-instr-symbol "));
        let place = |side: &str| format!("{side} {} {}", parts.results.replace("renamable ", ""), parts.name);
        named.map(|(side, name)| datum(format!("{function}: {name}"), &place(side), line)).collect_vec()
    };
    body.iter().filter(|(_, text)| text.contains("-instr-symbol ")).flat_map(of_line).collect()
}

/// The values among the keys of a function, each named by its path.
pub(super) fn of_function(function: &str, keys: &[(u32, &str)]) -> Vec<Datum> {
    let (mut found, line) = (Vec::new(), keys.first().map_or(0, |&(line, _)| line));
    let indent = |text: &str| text.len() - text.trim_start().len();
    for section in keys.chunk_by(|_, (_, next)| indent(next) > 0 || next.starts_with('-')) {
        let (first_line, heading) = section[0];
        let Some(key) = KEPT.iter().find(|key| words::value_of(heading, key).is_some()) else { continue };
        let text = section.iter().map(|(_, text)| text).join("\n");
        match serde_norway::from_str(&text) {
            Ok(value) => flatten(&value, format!("{function}:"), first_line, &mut found),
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
