//! What the symbols in operands and data say about code: which function they name, or that they point into one.

use super::code::{Code, Label};
use super::lex::{names, unqualified};
use super::number::integer;
use super::sections::Sections;
use crate::size::is_short;
use crate::{Destination, Inst, Mark, PC_REACH, Role, Trait, relative};
use rustc_hash::FxHashMap;

/// How many definitions are followed from a name to its label.
const MOST_ALIASES: usize = 16;
const WORD_BYTES: i64 = 4;

/// What a label stands before.
#[derive(Clone, Copy)]
struct Place {
    /// The number of its line.
    number: u32,
    is_code: bool,
}

/// How many instructions stand between a line and the last `s_getpc`, if that is near and no alignment parts them.
fn since_counter(code: &Code, at: usize) -> Option<usize> {
    let between = code.lines[..at].iter().rev().take(2 * PC_REACH).position(|it| it.inst.plays(Role::GetPc))?;
    let padding = code.paddings.get(code.paddings.partition_point(|&it| it < at - between));
    padding.is_none_or(|&it| it > at).then_some(between)
}

/// The addend with which a relative symbol on a line gives exactly the symbol's address.
fn exact_addend(code: &Code, at: usize) -> Option<i64> {
    let is_one_word =
        |inst: &Inst| inst.is(Trait::Sopp) || inst.is(Trait::Salu) && inst.operands.iter().all(|it| is_short(it.value));
    let between = since_counter(code, at)?;
    code.lines[at - between..at].iter().all(|it| is_one_word(&it.inst)).then_some(WORD_BYTES * (between as i64 + 1))
}

/// Whether an expression is a label less the place behind an `s_getpc`, which stays right when code between them grows.
/// LLVM masks or shifts such a difference for each of its words.
fn measures_from_counter(code: &Code, at: usize, text: &str, places: &FxHashMap<String, Place>) -> bool {
    let difference = text.split(['&', '>']).next().unwrap_or_default().trim_matches(['(', ')', ' ']);
    let terms = difference.split_once('-').filter(|(label, _)| unqualified(label).count() == 1);
    let base = terms.and_then(|(_, base)| places.get(base.trim()));
    let mut earlier = (1..=at).rev().take(2 * PC_REACH);
    let behind = earlier.find(|&it| code.lines[it - 1].inst.plays(Role::GetPc));
    let is_branch = code.lines[at].inst.is(Trait::Branch);
    let expected = if is_branch { Some(at + 1) } else { behind };
    base.zip(expected).is_some_and(|(base, expected)| {
        code.lines.get(expected).is_some_and(|it| it.number == base.number)
            && code.paddings.binary_search(&expected).is_err()
    })
}

/// Whether an expression has a number beside its names.
fn has_offset(text: &str) -> bool {
    text.contains(['+', '-']) && unqualified(text).any(|word| integer(word).is_some_and(|number| number != 0))
}

impl Sections<'_> {
    fn places(&self) -> FxHashMap<String, Place> {
        let place = |code: &Code, label: &Label| match code.lines.get(label.at) {
            Some(line) => Place { number: line.number, is_code: !line.is_data },
            None => Place { number: u32::MAX - 1, is_code: false },
        };
        let labels =
            self.code.values().flat_map(|code| code.labels.iter().map(move |it| (it.name.into(), place(code, it))));
        let mut places: FxHashMap<String, Place> = labels.collect();
        for (&name, &value) in &self.aliases {
            let mut chain = std::iter::successors(Some(value), |it| self.aliases.get(it).copied()).take(MOST_ALIASES);
            let place = chain.find_map(|it| places.get(it.trim_matches('"')).copied());
            places.extend(place.map(|place| (name.into(), place)));
        }
        places
    }

    /// Gives each instruction that the linker fills in with a symbol's address the code that has this name.
    ///
    /// Returns the lines that take an address at some number of bytes from a label of code.
    pub fn look_up_symbols(&mut self) -> Vec<u32> {
        let places = self.places();
        let names_code = |text: &str| unqualified(text).any(|name| places.get(name).is_some_and(|it| it.is_code));
        // A difference of two places counts the bytes between them.
        let counts_bytes = |text: &str| {
            let named = unqualified(text).filter(|name| *name == "." || places.contains_key(*name)).count();
            names_code(text) && (named > 1 || has_offset(text))
        };
        let mut counted: Vec<u32> =
            self.expressions.iter().filter(|(_, text)| counts_bytes(text)).map(|&(line, _)| line).collect();
        for code in self.code.values_mut() {
            for at in 0..code.lines.len() {
                let Some(text) = code.lines[at].symbol else { continue };
                let (is_relative, lower) = (relative::RELATIVE.is_match(text), text.to_ascii_lowercase());
                let (is_branch, adds) = (code.lines[at].inst.is(Trait::Branch), code.lines[at].inst.adds());
                if is_relative && !is_branch && !(adds && since_counter(code, at).is_some()) {
                    code.lines[at].unsupported =
                        Some("this symbol depends on where it stands, and no s_getpc makes up for that".into());
                }
                // Only a plain number can be raised when code comes between the two.
                if is_relative && relative::addend(text).is_none() {
                    counted.push(code.lines[at].inst.line);
                }
                code.lines[at].inst.mark_if(Mark::Relative, is_relative || names(text).any(|name| name == "."));
                if lower.contains("@hi") {
                    continue;
                }
                let name = unqualified(text).next().unwrap_or_default();
                let (inside, inst) = (places.get(name), &code.lines[at].inst);
                let is_jump = inst.jumps();
                let is_exact = match relative::addend(text) {
                    // This instruction measures from its own end, and its literal has two words.
                    Some(addend) if is_jump => addend == -2 * WORD_BYTES,
                    Some(addend) => Some(addend) == exact_addend(code, at),
                    None => !has_offset(text),
                };
                let is_far_address = measures_from_counter(code, at, text, &places);
                // A name that is defined further on may be a number of bytes.
                let is_number = adds && since_counter(code, at).is_some() && !is_far_address;
                let line = &mut code.lines[at];
                let is_computed = inside.is_none() && self.aliases.get(name).is_some_and(|it| names_code(it));
                if text.contains('@') && (is_computed || !is_exact && inside.is_some_and(|it| it.is_code)) {
                    line.unsupported =
                        Some("this address may lie within some code, and not at the label that it names".into());
                } else if text.contains('@') || inside.is_some() && !is_jump && unqualified(text).count() == 1 {
                    line.inst.destination =
                        Some(inside.map_or(Destination::Outside, |it| Destination::Inside(it.number)));
                } else if is_number || !is_far_address && (counts_bytes(text) || unqualified(text).any(|it| it == "."))
                {
                    counted.push(line.inst.line);
                }
                line.inst.mark_if(Mark::OffsetTable, lower.contains("@gotpcrel"));
            }
        }
        counted
    }
}
