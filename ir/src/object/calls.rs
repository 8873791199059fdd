//! Finds the direct calls of a code object before it is decoded.
//!
//! Any word is taken for the start of an instruction, so a few calls may be found that are not there.
//! The encodings are from "Microcode Formats" in AMD's ISA manuals.

use super::Elf;
use super::layout::{self, Functions, Place};
use super::relocations::Relocation;
use crate::Processor;
use object::ObjectSection;
use std::ops::{Range, RangeInclusive};

/// How many words behind `s_getpc` the addition to its result may stand.
const REACH: usize = 2 * crate::PC_REACH;

/// The encodings of `s_getpc_b64` and `s_call_b64` without their operands.
struct Encodings {
    majors: RangeInclusive<u8>,
    getpc: u32,
    call: Option<u32>,
}

const ENCODINGS: [Encodings; 5] = [
    Encodings { majors: 6..=7, getpc: 0xbe80_1f00, call: None },
    Encodings { majors: 8..=8, getpc: 0xbe80_1c00, call: None },
    Encodings { majors: 9..=9, getpc: 0xbe80_1c00, call: Some(0xba80_0000) },
    Encodings { majors: 10..=10, getpc: 0xbe80_1f00, call: Some(0xbb00_0000) },
    Encodings { majors: 11..=u8::MAX, getpc: 0xbe80_4700, call: Some(0xba00_0000) },
];

impl Encodings {
    fn of(file: &Elf) -> impl Iterator<Item = &'static Encodings> + Clone + use<> {
        let major = super::code::stated_processor(file).map(|it: &Processor| it.major);
        ENCODINGS.iter().filter(move |it| major.is_none_or(|major| it.majors.contains(&major)))
    }

    fn is_getpc(&self, word: u32) -> bool {
        word & 0xff80_ff00 == self.getpc
    }
}

/// Code that makes the address of other code.
pub(super) struct Call {
    pub from: Place,
    pub to: Place,
}

/// How far a place lies behind the result of the last `s_getpc` before it.
pub(super) fn distance_from_pc(file: &Elf, place: Place) -> Option<i64> {
    let encodings = Encodings::of(file);
    (0..REACH as i64).map(|words| 4 * words).find(|distance| {
        let word = place.plus(-distance - 4).bytes(file, 4).map(|bytes| super::number(bytes) as u32);
        word.is_some_and(|word| encodings.clone().any(|it| it.is_getpc(word)))
    })
}

/// The constant of the first scalar operation on the register that the `s_getpc` at the start of `words` writes.
fn addend(words: &[[u8; 4]]) -> Option<i64> {
    let word = |at: usize| words.get(at).copied().map(u32::from_le_bytes);
    let register = word(0)? >> 16 & 0x7f;
    (1..REACH).find_map(|at| {
        let sop2 = word(at).filter(|it| it >> 30 == 2 && it >> 28 != 0xb)?;
        let sources = [sop2 & 0xff, sop2 >> 8 & 0xff];
        match i64::from(sources[1 - sources.iter().position(|&it| it == register)?]) {
            small @ 128..=192 => Some(small - 128),
            negative @ 193..=208 => Some(192 - negative),
            254 | 255 => Some(word(at + 1)?.cast_signed().into()),
            _ => None,
        }
    })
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
