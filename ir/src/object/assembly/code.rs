//! Writes the sections of code.

use super::headers::Headers;
use super::lines::Files;
use super::references::References;
use super::symbols::{Named, Symbols, spelled};
use crate::asm::assembler::Assembler;
use crate::asm::lex::{split_name, words};
use crate::asm::number::integer;
use crate::object::code::FILLERS;
use crate::object::data::ENTRY_ALIGNMENT;
use crate::object::header::number;
use crate::object::layout::{self, Place, Section};
use crate::object::listing::Line;
use crate::object::outline::Outline;
use crate::text::offset_in;
use crate::{Location, Result, SourceLines};
use itertools::Itertools;
use object::ObjectSection;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::Write;

const NOP: u32 = FILLERS[1];

pub(super) struct Writer<'w> {
    pub outline: &'w Outline<'w>,
    pub symbols: &'w Symbols,
    pub references: &'w References,
    pub headers: &'w Headers,
    pub source_lines: &'w SourceLines,
}

/// An instruction of the listing.
struct Listed<'l> {
    place: Place,
    bytes: &'l [u8],
    /// Its text, with names for places; none if the assembler would make other bytes of that.
    text: Option<String>,
    locations: &'l [Location],
}

impl Listed<'_> {
    fn filler(&self) -> Option<u32> {
        Some(number(self.bytes.get(..4)?) as u32).filter(|word| self.bytes.len() == 4 && FILLERS.contains(word))
    }
}

/// The directive for some bytes.
pub(super) fn raw(bytes: &[u8]) -> String {
    match bytes.as_chunks() {
        (words, []) => {
            format!(".long {}", words.iter().map(|it| format!("{:#010x}", u32::from_le_bytes(*it))).join(", "))
        }
        _ => format!(".byte {}", bytes.iter().map(|it| format!("{it:#04x}")).join(", ")),
    }
}

/// The directives for the fillers that lead up to a place which must stay a multiple of `alignment`.
fn padding(fillers: &[Listed], alignment: u64) -> String {
    let mut runs = fillers.iter().filter_map(Listed::filler).dedup_with_count().collect_vec();
    let last = runs.last().map_or(NOP, |&(_, word)| word);
    runs.last_mut().into_iter().for_each(|(count, _)| *count -= (*count).min(alignment.saturating_sub(1) as usize / 4));
    let fills =
        runs.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("\t.fill {count}, 4, {word:#x}\n"));
    fills.collect::<String>() + &aligned(alignment, last)
}

/// The directive that aligns code with this word.
fn aligned(alignment: u64, filler: u32) -> String {
    match (alignment.max(1).ilog2(), filler) {
        (..=2, _) => String::new(),
        (power, NOP) => format!("\t.p2align {power}\n"),
        (power, word) => format!("\t.p2alignl {power}, {word:#x}\n"),
    }
}

impl<'w> Writer<'w> {
    /// The text of a line with a name in the place of its distance or its literal, if it has such a thing.
    fn named(&self, line: &Line, place: Place) -> Option<String> {
        let code = line.code();
        let operands = words(split_name(code).1);
        let (old, new) = match self.references.branches.get(&place) {
            Some(label) => (*operands.last()?, label),
            None => {
                let (_, (expression, shown)) = self.references.fields.range(place..place.plus(line.size)).next()?;
                let value = |word: &str| {
                    integer(word.trim_start_matches("lit64(").trim_start_matches("lit(").trim_end_matches(')'))
                };
                (*operands.iter().rfind(|it| value(it).is_some_and(|it| it as u32 == *shown as u32))?, expression)
            }
        };
        let start = offset_in(code, old);
        Some(format!("{}{new}{}", &code[..start], &code[start + old.len()..]))
    }

    fn listed(&self, lines: &[Line], assembler: &Assembler) -> Result<Vec<Listed<'w>>> {
        let texts =
            lines.iter().map(Line::code).filter(|it| !it.is_empty() && !it.starts_with('.')).unique().collect_vec();
        let encoded: FxHashMap<&str, _> = texts.iter().copied().zip(assembler.encode(&texts)?).collect();
        let listed = |(number, line): (u32, &Line)| {
            let place = line.place.filter(|_| line.size > 0)?;
            let bytes = place.bytes(&self.outline.file, line.size as u64)?;
            let is_faithful = encoded.get(line.code()).is_some_and(|it| it.as_deref() == Some(bytes));
            let text = self.named(line, place).or_else(|| is_faithful.then(|| line.code().to_owned()));
            Some(Listed { place, bytes, text, locations: self.source_lines.at(number) })
        };
        Ok((1..).zip(lines).filter_map(listed).collect())
    }

    /// The alignment that each start of a function has to keep, and each second entry of a kernel.
    fn alignments(&self) -> BTreeMap<Place, u64> {
        let mut all: BTreeMap<_, _> = self.outline.functions.0.keys().map(|&it| (it, 0)).collect();
        for descriptor in &self.outline.descriptors {
            let preloads = self.outline.declared.functions.get(&descriptor.kernel).is_some_and(|it| it.preloads);
            let second = descriptor.entry.filter(|_| preloads).map(|it| it.plus(ENTRY_ALIGNMENT as i64));
            let entries = descriptor.entry.into_iter().chain(second);
            all.extend(entries.filter(|it| it.address % ENTRY_ALIGNMENT == 0).map(|it| (it, ENTRY_ALIGNMENT)));
        }
        all
    }

    pub fn sections(&self, lines: &[Line], assembler: &Assembler) -> Result<String> {
        let (listed, alignments) = (self.listed(lines, assembler)?, self.alignments());
        let files = Files::of(listed.iter().flat_map(|it| it.locations));
        let mut text = files.directives();
        // Each place that has a symbol or is the end of one, with the symbols that end there.
        let mut ends: BTreeMap<Place, Vec<&Named>> = BTreeMap::new();
        for (place, named) in self.symbols.at.iter().flat_map(|(place, all)| all.iter().map(move |it| (place, it))) {
            ends.entry(*place).or_default();
            ends.entry(place.plus(named.size as i64)).or_default().extend((named.size > 0).then_some(named));
        }
        for section in layout::code_sections(&self.outline.file) {
            let own = listed.chunk_by(|this, next| this.place.section == next.place.section);
            let own = own.into_iter().find(|it| it[0].place.section == section.index().0).unwrap_or_default();
            self.section(&mut text, &section, own, &alignments, &ends, &files);
        }
        let filled = layout::code_sections(&self.outline.file).filter(|it| it.size() > 0);
        Ok(text + &files.unit(filled.map(|it| it.index().0)))
    }

    fn section(
        &self,
        text: &mut String,
        section: &Section,
        listed: &[Listed],
        alignments: &BTreeMap<Place, u64>,
        ends: &BTreeMap<Place, Vec<&Named>>,
        files: &Files,
    ) {
        *text += &match section.name().unwrap_or_default() {
            ".text" => "\t.text\n".to_owned(),
            name => format!("\t.section {},\"ax\",@progbits\n", spelled(name)),
        };
        let [opening, closing] = files.bounds(section.index().0);
        *text += &opening;
        let (end, mut located) = (Place::start_of(section).plus(section.size() as i64), &[][..]);
        let (mut fillers, mut alignment) = (&[][..], section.align());
        for run in listed.chunk_by(|_, next| !ends.contains_key(&next.place) && !alignments.contains_key(&next.place)) {
            let start = run[0].place;
            // A function that is no kernel keeps as much alignment as the gap before it shows.
            let shown =
                (4 * fillers.len() as u64 + 1).next_power_of_two().min(1 << start.address.trailing_zeros().min(8));
            alignment = alignment.max(alignments.get(&start).map_or(0, |&own| own.max(shown)));
            if fillers.is_empty() {
                *text += &sizes(ends, start);
            }
            *text += &(padding(fillers, std::mem::take(&mut alignment))
                + &if fillers.is_empty() { String::new() } else { sizes(ends, start) });
            *text += &self.labels(start);
            let behind = run[run.len() - 1].place.plus(run[run.len() - 1].bytes.len() as i64);
            let is_gap = behind == end || alignments.contains_key(&behind);
            let count = run.iter().rev().take_while(|it| is_gap && it.filler().is_some()).count();
            let (code, rest) = run.split_at(run.len() - count);
            for Listed { bytes, text: own, locations, .. } in code {
                if std::mem::replace(&mut located, locations) != *locations {
                    *text += &files.locate(locations);
                }
                _ = writeln!(text, "\t{}", own.clone().unwrap_or_else(|| raw(bytes)));
            }
            fillers = rest;
        }
        *text += &(padding(fillers, 0) + &sizes(ends, end) + &self.labels(end) + &closing);
        let step = super::data::alignment(&self.outline.file);
        if !self.references.linked.is_empty() && section.size().is_multiple_of(step) {
            *text += &aligned(step, fillers.last().and_then(Listed::filler).unwrap_or(NOP));
        }
    }

    /// The symbols that stand at a place.
    fn labels(&self, place: Place) -> String {
        let all = self.symbols.at.get(&place).into_iter().flatten();
        let define = |named: &Named| {
            // The assembler gives a descriptor the visibility of its kernel, and then makes that kernel protected.
            let kernel = Some(named.name.trim_matches('"')).filter(|it| self.headers.descriptors.contains_key(*it));
            let descriptor = kernel.and_then(|it| self.symbols.place_of(&format!("{it}.kd")));
            let own = descriptor.and_then(|it| self.symbols.at.get(&it)?.first());
            let is_visible = own.is_none_or(|it| it.visibility != object::elf::STV_DEFAULT);
            format!("{}{}{}:\n", if named.is_function() { "\n" } else { "" }, named.declaration(is_visible), named.name)
        };
        all.map(define).collect()
    }
}

/// The directives for the symbols that end at a place.
fn sizes(ends: &BTreeMap<Place, Vec<&Named>>, place: Place) -> String {
    ends.get(&place).into_iter().flatten().map(|Named { name, .. }| format!("\t.size {name}, .-{name}\n")).collect()
}
