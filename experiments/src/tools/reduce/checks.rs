//! The FileCheck lines that fail on a faulty output, and pass on a right one.
//!
//! Where a wait is missing outright, they ask for one between the producer and the consumer, whatever the registers are.
//! A compiler can mend any other fault in too many ways to list, so there the lines are the faulty code, which must
//! not match.

use super::{Probe, Sighting};
use itertools::Itertools;
use regex::Regex;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use waitless_ir::{Format, Function, Inst, Mark, Module};
use waitless_verify::Proved;

/// The prefix of lines that must not match.
pub const WRONG: &str = "WRONG";

/// What a test holds a compiler's output against.
pub enum Checks {
    /// Patterns that must match, in this order.
    Required(Vec<String>),
    /// Lines that must not all be there, one right after the other.
    Forbidden(Vec<String>),
}

/// A text as a pattern that matches only itself, and in which neither lit nor FileCheck finds a directive.
fn literal(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{+|\[\[+|[A-Z][:.]").expect("a valid pattern"));
    let escaped = SPECIAL.replace_all(text, |found: &regex::Captures| match &found[0] {
        brackets if brackets.starts_with(['{', '[']) => {
            format!("{{{{{}}}}}", brackets.chars().map(|it| format!("\\{it}")).join(""))
        }
        word => format!("{}{{{{[{}]}}}}", &word[..1], &word[1..]),
    });
    escaped.split_whitespace().join(" ")
}

/// Whether each pattern matches a line behind that of the one before, as FileCheck has it.
fn matches(patterns: &[String], module: &Module, lines: RangeInclusive<u32>) -> bool {
    let mut lines = lines.map(|line| module.source.line(line));
    patterns.iter().all(|pattern| {
        let parts = pattern.split("{{").flat_map(|it| it.split("}}")).enumerate();
        let regex =
            parts.map(|(at, part)| if at % 2 == 0 { regex::escape(part) } else { format!("({part})") }).join("");
        Regex::new(&regex).is_ok_and(|regex| lines.any(|line| regex.is_match(&line)))
    })
}

/// The mnemonic of an instruction, or in MIR its opcode.
fn name(module: &Module, line: u32) -> Option<String> {
    let text = module.source.line(line);
    let is_name = |word: &&str| module.source.format != Format::Mir || word.starts_with(char::is_uppercase);
    let name = text.split_whitespace().find(is_name)?;
    name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_').then(|| name.to_owned())
}

/// Patterns for a wait or a nop, which stronger ones match too.
fn cures(module: &Module, inst: &Inst) -> Vec<String> {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+cnt)\((\d+)\)").expect("a valid pattern"));
    let (Some(name), text) = (name(module, inst.line), module.source.line(inst.line)) else { return Vec::new() };
    let count = |found: regex::Captures| {
        let counts = (0..=found[2].parse::<u8>().ok()?).join("|");
        Some(format!("{name} {{{{.*}}}}{}({{{{{counts}}}}})", &found[1]))
    };
    let counts = COUNT.captures_iter(&text).filter_map(count).collect_vec();
    match name.strip_prefix("s_wait_") {
        Some(counters) => counters.split('_').map(|it| format!("s_wait_{{{{.*}}}}{it}")).collect(),
        None if counts.is_empty() => vec![name],
        None => counts,
    }
}

fn whole(function: &Function) -> RangeInclusive<u32> {
    let lines = function.insts.iter().map(|it| it.line).minmax().into_option();
    lines.map_or(function.line..=function.line, |(first, last)| first..=last)
}

/// The lines from a hazard's producer to its consumer, if control goes straight from one to the other.
fn straight(function: &Function, sighting: &Sighting) -> Option<RangeInclusive<u32>> {
    let finding = &sighting.breach.as_ref()?.finding;
    let block = |line: u32| Some(function.block_of(function.insts.iter().position(|it| it.line == line)?));
    let producer = finding.producer.filter(|it| *it < finding.line)?;
    let stays = finding.steps.iter().all(|it| (producer..=finding.line).contains(&it.line));
    (stays && block(producer)? == block(finding.line)?).then_some(producer..=finding.line)
}

/// The lines of a compiler's output that are enough to show a fault.
pub fn faulty_code(module: &Module, sighting: &Sighting) -> Vec<String> {
    let function = module.functions.iter().find(|it| it.name == sighting.function);
    let lines = function.map(|it| straight(it, sighting).unwrap_or_else(|| whole(it)));
    lines.into_iter().flatten().map(|line| module.source.line(line).trim().to_owned()).collect()
}

impl Probe<'_> {
    fn required(&self, module: &Module, sighting: &Sighting) -> Option<Vec<String>> {
        let lines = straight(module.functions.iter().exactly_one().ok()?, sighting)?;
        let (producer, consumer) = (name(module, *lines.start())?, name(module, *lines.end())?);
        let repaired = Proved::repaired(&self.reader, module, &self.options).ok()?;
        let (repaired, function) = (repaired.module(), repaired.module().functions.first()?);
        let known = lines.clone().map(|line| module.source.line(line).trim().to_owned()).collect_vec();
        let is_new = |inst: &&Inst| {
            inst.marked(Mark::ForViolation) || !known.iter().any(|it| it == repaired.source.line(inst.line).trim())
        };
        let rules = self.reader.spec.rules(&function.target).ok()?;
        let added =
            function.insts.iter().filter(is_new).filter(|it| waitless_verify::validate::keep::is_filler(it, &rules));
        let mut candidates =
            added.flat_map(|it| cures(repaired, it)).map(|it| vec![producer.clone(), it, consumer.clone()]);
        let all = |module: &Module| 1..=module.source.bytes().split(|it| *it == b'\n').count() as u32;
        candidates.find(|it| matches(it, repaired, whole(function)) && !matches(it, module, all(module)))
    }

    /// The checks for a fault in a compiler's output.
    pub(super) fn checks(&self, module: &Module, sighting: &Sighting) -> Checks {
        self.required(module, sighting)
            .map_or_else(|| Checks::Forbidden(faulty_code(module, sighting)), Checks::Required)
    }
}

impl Checks {
    /// The commands that follow one which writes the output to `%t`.
    pub fn commands(&self) -> Vec<String> {
        match self {
            Checks::Required(_) => vec!["FileCheck %s < %t".into()],
            Checks::Forbidden(_) => vec![format!("not FileCheck --match-full-lines --check-prefix={WRONG} %s < %t")],
        }
    }

    /// Their lines, without the sign for a comment.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Checks::Required(patterns) => patterns.iter().map(|it| format!("CHECK: {it}")).collect(),
            Checks::Forbidden(lines) => {
                let line = |(at, text): (usize, &String)| match (at, text.is_empty()) {
                    (0, _) => format!("{WRONG}: {}", literal(text)),
                    (_, true) => format!("{WRONG}-NEXT: {{{{ *}}}}"),
                    _ => format!("{WRONG}-NEXT: {}", literal(text)),
                };
                lines.iter().enumerate().map(line).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_of_a_program_becomes_a_directive_or_a_pattern() {
        assert_eq!(literal("\tcall @\"RUN: x\" [[a]] {{b}}"), r#"call @"RUN{{[:]}} x" {{\[\[}}a]] {{\{\{}}b}}"#);
    }
}
