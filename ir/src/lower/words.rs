//! Instructions that are written as data, such as `.long 0xbf8c0000`.
//!
//! Only data that control reaches is decoded. People write data where the assembler has no syntax for the bits that they
//! want, so such an instruction is written back as data.

use super::Lowering;
use crate::asm::assembler::Assembler;
use crate::asm::layout::{Layout, Placed};
use crate::asm::lex::{self, Item};
use crate::print::lines::{Edit, Edits};
use crate::{Result, Source};
use itertools::Itertools;
use std::collections::BTreeMap;

/// The directives whose bytes may be instructions.
const DATA: [&str; 12] =
    [".long", ".int", ".4byte", ".quad", ".8byte", ".short", ".2byte", ".byte", ".octa", ".fill", ".dc.l", ".value"];

/// An instruction that was written as data.
#[derive(Clone, Debug)]
struct Decoded {
    text: String,
    /// The lines that hold its bytes.
    lines: Vec<u32>,
    /// A directive for just its bytes.
    words: String,
    placed: Placed,
}

#[derive(Debug)]
enum Origin {
    Line(u32),
    Data(Decoded),
}

/// What each line of a decoded text has come from.
#[derive(Debug)]
pub(super) struct Decoding(Vec<Origin>);

impl Decoding {
    fn decoded(&self, line: u32) -> Option<&Decoded> {
        if let Origin::Data(decoded) = self.0.get(line.checked_sub(1)? as usize)? { Some(decoded) } else { None }
    }

    pub fn first_line(&self, line: u32) -> u32 {
        match self.0.get((line as usize).wrapping_sub(1)) {
            Some(Origin::Line(line)) => *line,
            Some(Origin::Data(decoded)) => decoded.lines[0],
            None => line,
        }
    }

    pub fn words_of(&self, line: u32) -> Option<&str> {
        self.decoded(line).map(|it| &*it.words)
    }

    /// The same edits on the lines of the text that was decoded.
    pub fn edits(&self, mut edits: Edits) -> Edits {
        let shares_line = |line: u32| {
            self.decoded(line)
                .zip(self.decoded(line + 1))
                .is_some_and(|(own, next)| own.lines.last() == next.lines.first())
        };
        let mut found = Edits::new();
        while let Some((&line, _)) = edits.first_key_value() {
            let first = line - (1..line).rev().take_while(|&it| shares_line(it)).count() as u32;
            let last = (line..).find(|&it| !shares_line(it)).unwrap_or(line);
            let mut own = (first..=last).map(|it| edits.remove(&it).unwrap_or_default()).collect_vec();
            let lines = (first..=last).filter_map(|it| self.decoded(it)).flat_map(|it| &it.lines).dedup().collect_vec();
            let (Some(&&top), Some(&&bottom)) = (lines.first(), lines.last()) else {
                found.insert(self.first_line(line), own.swap_remove(0));
                continue;
            };
            found.entry(top).or_default().before = std::mem::take(&mut own[0].before);
            found.entry(bottom).or_default().after = std::mem::take(&mut own[(last - first) as usize].after);
            if own.iter().any(|it| *it != Edit::default()) {
                lines.iter().for_each(|&&it| found.entry(it).or_default().replacement = Some(String::new()));
                let texts = (first..=last).zip(own).flat_map(|(line, Edit { before, replacement, after, .. })| {
                    let own = replacement.or(self.words_of(line).map(String::from)).filter(|it| !it.is_empty());
                    itertools::chain!(before, own, after)
                });
                found.entry(top).or_default().before.extend(texts);
            }
        }
        found.retain(|_, edit| *edit != Edit::default());
        found
    }
}

/// Decodes more and more of a text's data, as control is found to reach it.
pub(crate) struct Decoder<'d> {
    from: &'d Source,
    layout: &'d Layout,
    /// The lines of data that follow each other with no label between them, by the first of each run.
    runs: BTreeMap<u32, Vec<u32>>,
    /// The instructions that start on each line that has been decoded.
    decoded: BTreeMap<u32, Vec<Decoded>>,
}

impl<'d> Decoder<'d> {
    pub fn new(from: &'d Source, items: &[(u32, Item)], layout: &'d Layout) -> Self {
        let is_data = |item: &Item| matches!(item, Item::Directive(name, _) if DATA.iter().any(|it| it.eq_ignore_ascii_case(name)));
        let said = items.iter().filter(|(_, it)| {
            !matches!(it, Item::Comment(_) | Item::Directive(".loc", _)) && it.assignment().is_none()
        });
        let runs = said.chunk_by(|(_, item)| is_data(item));
        let runs =
            runs.into_iter().filter(|(is_data, _)| *is_data).map(|(_, run)| run.map(|&(line, _)| line).collect_vec());
        Decoder { from, layout, runs: runs.map(|run| (run[0], run)).collect(), decoded: BTreeMap::new() }
    }

    /// Decodes the runs that hold these lines of `seen`, which is the text or what [`Decoder::text`] has made of it.
    /// Says whether there were any.
    pub fn decode(&mut self, seen: &Source, lines: impl Iterator<Item = u32>, assembler: &Assembler) -> Result<bool> {
        let own = |line: u32| match seen.lowered.as_deref().map(|it| &it.how) {
            Some(Lowering::Words(decoding)) => decoding.first_line(line),
            _ => line,
        };
        let mut take = |line: u32| {
            let first = self.runs.range(..=line).next_back().filter(|(_, run)| run.contains(&line)).map(|(&it, _)| it);
            self.runs.remove(&first?)
        };
        let runs = lines.map(own).filter_map(&mut take).collect_vec();
        // What the linker has yet to fill in has no bytes.
        let known = |run: &[u32]| {
            run.iter().map_while(|&line| Some((line, self.layout.of(line).filter(|it| it.is_final)?))).collect_vec()
        };
        let runs = runs.iter().map(|run| known(run)).filter(|run| !run.is_empty()).collect_vec();
        if runs.is_empty() {
            return Ok(false);
        }
        let bytes =
            runs.iter().map(|run| run.iter().flat_map(|(_, it)| &it.bytes).copied().collect_vec()).collect_vec();
        for ((run, bytes), texts) in runs.iter().zip(&bytes).zip(assembler.decode(&bytes)?) {
            let owners = run.iter().flat_map(|(line, it)| std::iter::repeat_n(*line, it.bytes.len())).collect_vec();
            let (mut start, mut pending) = (0, Vec::new());
            for (text, size) in texts.into_iter().take_while(|(text, _)| !text.starts_with('.')) {
                let Some(own) = bytes.get(start..start + size) else { break };
                let words = own.as_chunks().0.iter().map(|it| format!("{:#010x}", u32::from_le_bytes(*it))).join(", ");
                let placed = Placed {
                    address: run[0].1.address + start as u64,
                    bytes: own.to_vec(),
                    is_final: true,
                    is_decoded: true,
                };
                let lines = owners[start..start + size].iter().copied().dedup().collect();
                pending.push(Decoded { text, lines, words: format!(".long {words}"), placed });
                start += size;
                // A line is decoded only as a whole.
                if owners.get(start) != owners.get(start - 1) {
                    for decoded in pending.drain(..) {
                        decoded.lines.iter().for_each(|&line| _ = self.decoded.entry(line).or_default());
                        self.decoded.entry(decoded.lines[0]).or_default().push(decoded);
                    }
                }
            }
        }
        Ok(true)
    }

    /// The text with what has been decoded so far, and its layout.
    pub fn text(&self) -> (Source, Layout) {
        let (mut text, mut origins, mut places) = (String::new(), Vec::new(), Vec::new());
        let whole = self.from.text();
        let blanked = lex::without_block_comments(&whole).unwrap_or(whole.as_ref().into());
        for (line, blanked) in (1..).zip(lex::lines(&blanked)) {
            let Some(decoded) = self.decoded.get(&line) else {
                text.extend([blanked, "\n"]);
                origins.push(Origin::Line(line));
                places.push(self.layout.of(line).cloned());
                continue;
            };
            text += &super::expander::Statement::of(blanked).labels;
            for decoded in decoded {
                text.extend(["\t", &decoded.text, "\n"]);
                origins.push(Origin::Data(decoded.clone()));
                places.push(Some(decoded.placed.clone()));
            }
        }
        (self.from.clone().lowered_to(text, Lowering::Words(Decoding(origins))), Layout::new(places))
    }
}
