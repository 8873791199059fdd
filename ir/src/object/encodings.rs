//! The instructions that measure from the program counter, as "Microcode Formats" in AMD's ISA manuals encodes them.

use super::header::{Elf, number, stated_processor};
use super::layout::Place;
use std::ops::RangeInclusive;

/// How many words behind `s_getpc` the addition to its result may stand.
const REACH: usize = 2 * crate::PC_REACH;

/// The encodings of `s_getpc_b64` and `s_call_b64` without their operands.
pub(super) struct Encodings {
    majors: RangeInclusive<u8>,
    getpc: u32,
    pub call: Option<u32>,
}

const ENCODINGS: [Encodings; 5] = [
    Encodings { majors: 6..=7, getpc: 0xbe80_1f00, call: None },
    Encodings { majors: 8..=8, getpc: 0xbe80_1c00, call: None },
    Encodings { majors: 9..=9, getpc: 0xbe80_1c00, call: Some(0xba80_0000) },
    Encodings { majors: 10..=10, getpc: 0xbe80_1f00, call: Some(0xbb00_0000) },
    Encodings { majors: 11..=u8::MAX, getpc: 0xbe80_4700, call: Some(0xba00_0000) },
];

impl Encodings {
    pub fn of(file: &Elf) -> impl Iterator<Item = &'static Encodings> + Clone + use<> {
        let major = stated_processor(file).map(|it| it.major);
        ENCODINGS.iter().filter(move |it| major.is_none_or(|major| it.majors.contains(&major)))
    }

    pub fn is_getpc(&self, word: u32) -> bool {
        word & 0xff80_ff00 == self.getpc
    }
}

/// How far a place lies behind the result of the last `s_getpc` before it.
pub(super) fn distance_from_pc(file: &Elf, place: Place) -> Option<i64> {
    let encodings = Encodings::of(file);
    (0..REACH as i64).map(|words| 4 * words).find(|distance| {
        let word = place.plus(-distance - 4).bytes(file, 4).map(|bytes| number(bytes) as u32);
        word.is_some_and(|word| encodings.clone().any(|it| it.is_getpc(word)))
    })
}

/// The constant of the first scalar operation on the register that the `s_getpc` at the start of `words` writes.
pub(super) fn addend(words: &[[u8; 4]]) -> Option<i64> {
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
