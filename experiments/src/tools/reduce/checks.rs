//! The FileCheck lines that fail on a faulty output, and pass on a right one.
//!
//! Where a wait or padding is missing, they ask for enough of it between the producer and the consumer, whatever the
//! registers are. A compiler can mend any other fault in too many ways to list, so there the lines are the faulty code,
//! which must not match.

use super::probe::whole;
use super::{Probe, Sighting};
use crate::tools::generate::pattern;
use itertools::Itertools;
use regex::Regex;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use waitless_ir::spec::{CounterId, Repair};
use waitless_ir::{Class, Format, Function, Inst, Module, Role, Rules};
use waitless_verify::Proved;
use waitless_verify::validate::keep::is_filler;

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

/// Whether each pattern matches behind the one before, as FileCheck has it.
fn matches(patterns: &[String], text: &str) -> bool {
    let rest = patterns.iter().try_fold(text, |text, pattern| {
        let parts = pattern.split("{{").flat_map(|it| it.split("}}")).enumerate();
        let regex =
            parts.map(|(at, part)| if at % 2 == 0 { regex::escape(part) } else { format!("({part})") }).join("");
        Some(&text[Regex::new(&format!("(?m){regex}")).ok()?.find(text)?.end()..])
    });
    rest.is_some()
}

/// The mnemonic of an instruction, or in MIR its opcode.
fn name(module: &Module, line: u32) -> Option<String> {
    let text = module.source.line(line);
    let is_name = |word: &&str| module.source.format != Format::Mir || word.starts_with(char::is_uppercase);
    let name = text.split_whitespace().find(is_name)?;
    name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_').then(|| name.to_owned())
}

/// Patterns for a wait, one for each counter in assembly, which stronger waits match too.
fn waits(module: &Module, inst: &Inst, rules: &Rules) -> Vec<String> {
    if module.source.format == Format::Mir {
        return vec![pattern::wait(inst, None, rules)];
    }
    let name = name(module, inst.line).unwrap_or_default();
    let has_list = module.source.line(inst.line).contains('(');
    let count = |&(counter, count): &(CounterId, u8)| {
        let (counter, counts) = (&rules.counters[counter].name, (0..=count).join("|"));
        match has_list {
            true => format!("{name} {{{{.*}}}}{counter}({{{{{counts}}}}})"),
            false if count == 0 => format!("{{{{s_wait.*{counter}.* (0x)?0$}}}}"),
            false => format!("{{{{s_wait.*{counter}}}}}"),
        }
    };
    rules.meaning(inst).waits().iter().map(count).collect()
}

/// A pattern for as many wait states as the nops of `needed` give, where those of `standing` are too few.
fn nops(module: &Module, [standing, needed]: [&[&Inst]; 2], rules: &Rules) -> Option<String> {
    let [standing, needed] = [standing, needed].map(|all| {
        let nops = all.iter().filter(|it| it.plays(Role::Nop));
        nops.map(|it| rules.meaning(it).value(Class::WaitStates) as u8).collect_vec()
    });
    let missing = needed.iter().sum::<u8>().checked_sub(standing.iter().sum()).filter(|&it| it > 0)?;
    let pattern = pattern::nops(&standing, missing);
    Some(if module.source.format == Format::Mir { pattern } else { pattern.to_lowercase() })
}

/// The instructions of a kind that stand right before the one with this index.
fn run_before(function: &Function, index: usize, is_of_kind: impl Fn(&Inst) -> bool) -> Vec<&Inst> {
    let length = function.insts[..index].iter().rev().take_while(|it| is_of_kind(it)).count();
    function.insts[index - length..index].iter().collect()
}

/// The ways to ask for the cure of a rule, each as patterns. `runs` stand before the consumer without and with it.
fn cures(repaired: &Module, rule: &str, runs: [&[&Inst]; 2], rules: &Rules) -> Vec<Vec<String>> {
    let copies = |text: &str| {
        let stem = Inst::parse(text, rules).map_or("", |it| it.opcode.stem);
        runs[1].iter().filter(|it| it.opcode.stem == stem).filter_map(|it| name(repaired, it.line)).collect()
    };
    let waits = || {
        let all = runs[1].iter().filter(|it| rules.wait_form(it).is_some());
        all.flat_map(|it| waits(repaired, it, rules)).map(|it| vec![it]).collect_vec()
    };
    let sequences = rules.sequences.iter().filter(|it| rules.rules[it.rule].name == rule).collect_vec();
    let cure = |repair: &Repair| match repair {
        Repair::Nops => vec![Vec::from_iter(nops(repaired, runs, rules))],
        Repair::Pad(text) => vec![copies(text)],
        Repair::Insert { lines, .. } if lines.iter().all_equal() => lines.iter().take(1).map(|it| copies(it)).collect(),
        Repair::Wait(_) => waits(),
        _ => Vec::new(),
    };
    if sequences.is_empty() { waits() } else { sequences.iter().flat_map(|it| cure(&it.repair)).collect() }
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
    let lines = function.map(|it| straight(it, sighting).or(sighting.changed.clone()).unwrap_or_else(|| whole(it)));
    let lines = lines.into_iter().flatten().map(|line| module.source.line(line).trim().to_owned());
    lines.skip_while(String::is_empty).collect()
}

impl Probe<'_> {
    fn required(&self, module: &Module, sighting: &Sighting) -> Option<Vec<String>> {
        let (function, finding) = (module.functions.iter().exactly_one().ok()?, &sighting.breach.as_ref()?.finding);
        let proved = Proved::repaired(&self.reader, module, &self.options).ok()?;
        let (repaired, rules) = (proved.module(), self.reader.spec.rules(&function.target).ok()?);
        let mended = repaired.functions.first()?;
        let text = |module: &Module, inst: &Inst| module.source.line(inst.line).trim().to_owned();
        let known = function.insts.iter().map(|it| text(module, it)).collect_vec();
        let old = function.insts.iter().position(|it| it.line == finding.line)?;
        let earlier = known[..old].iter().filter(|it| **it == known[old]).count();
        let new = mended.insts.iter().positions(|it| text(repaired, it) == known[old]).nth(earlier)?;
        let standing = run_before(function, old, |it| is_filler(it, &rules));
        let needed = run_before(mended, new, |it| is_filler(it, &rules) || !known.contains(&text(repaired, it)));
        let producer = finding.producer.filter(|&it| it < finding.line).and_then(|it| name(module, it));
        let consumer = name(module, finding.line)?;
        let [wrong, right] = [module, repaired].map(|it| String::from_utf8_lossy(it.source.bytes()));
        cures(repaired, &finding.rule, [&standing, &needed], &rules)
            .into_iter()
            .map(|cure| producer.iter().cloned().chain(cure).chain([consumer.clone()]).collect_vec())
            .find(|it| matches(it, &right) && !matches(it, &wrong))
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
                // `-NEXT` cannot match a blank line, so the lines around one share a directive.
                let text = lines.iter().map(|it| literal(it)).join("\n");
                let text = text.split("\n\n").map(str::trim).filter(|it| !it.is_empty()).join("{{[[:space:]]+}}");
                let line = |(at, text)| format!("{WRONG}{}: {text}", if at == 0 { "" } else { "-NEXT" });
                text.lines().enumerate().map(line).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_around_a_blank_one_are_one_pattern() {
        let checks = Checks::Forbidden(["S_BRANCH %bb.1", "", "bb.1:", "S_NOP 0"].map(str::to_owned).into());
        assert_eq!(checks.lines(), ["WRONG: S_BRANCH %bb.1{{[[:space:]]+}}bb.1:", "WRONG-NEXT: S_NOP 0"]);
    }

    #[test]
    fn no_text_of_a_program_becomes_a_directive_or_a_pattern() {
        assert_eq!(literal("\tcall @\"RUN: x\" [[a]] {{b}}"), r#"call @"RUN{{[:]}} x" {{\[\[}}a]] {{\{\{}}b}}"#);
    }
}
