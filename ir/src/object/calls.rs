//! Finds the direct calls of a code object before it is decoded.
//!
//! Any word is taken for the start of an instruction, so a few calls may be found that are not there.

use super::encodings::{Encodings, addend};
use super::header::Elf;
use super::layout::{self, Functions, Place};
use super::relocations::Relocation;
use object::ObjectSection;
use std::ops::Range;

/// Code that makes the address of other code.
pub(super) struct Call {
    pub from: Place,
    pub to: Place,
}

/// The calls that the code at some addresses makes, or all of it. `file` has its relocations applied.
pub(super) fn all(
    file: &Elf,
    functions: &Functions,
    relocations: &[Relocation],
    addresses: Option<&Range<u64>>,
) -> Vec<Call> {
    let relocated = relocations.iter().filter_map(|it| Some(Call { from: it.place, to: it.aim? }));
    let mut calls: Vec<Call> = relocated.filter(|it| it.from.is_code(file) && it.to.is_code(file)).collect();
    for section in layout::code_sections(file) {
        let (start, words) = (Place::start_of(&section), section.data().unwrap_or_default().as_chunks().0);
        let index = |address: u64| (address.saturating_sub(start.address) as usize / 4).min(words.len());
        let range = addresses.map_or(0..words.len(), |it| index(it.start)..index(it.end));
        for (encodings, at) in Encodings::of(file).flat_map(|it| range.clone().map(move |at| (it, at))) {
            let (word, from) = (u32::from_le_bytes(words[at]), start.plus(4 * at as i64));
            let to = if encodings.is_getpc(word) {
                addend(&words[at..]).map(|distance| from.plus(4 + distance))
            } else if Some(word & 0xff80_0000) == encodings.call {
                Some(from.plus(4 + 4 * i64::from(word as i16))).filter(|to| functions.0.contains_key(to))
            } else {
                None
            };
            calls.extend(to.filter(|to| to.bytes(file, 4).is_some()).map(|to| Call { from, to }));
        }
    }
    calls
}
