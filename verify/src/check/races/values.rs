//! Stores of one value, which are no race.

use crate::check::lds::layout::{Access, Layout};
use crate::symbolic::{BY_LANE, BY_WAVE, Program};
use itertools::iproduct;
use rustc_hash::FxHashMap;
use waitless_ir::semantics::Term;

/// What a lane stores into one byte.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Number(u8),
    /// This byte of what a term is in this lane, in whichever wave.
    Part(Term, usize, u64),
    Unknown,
}

/// Calls `note` with each byte that a store writes in some waves, its wave and its value.
fn each_byte(
    layout: &Layout,
    program: &Program,
    access: &Access,
    among: u32,
    mut note: impl FnMut(u64, usize, Stored),
) -> Option<()> {
    let (terms, touch) = (&layout.overlaps.terms, layout.overlaps.touch(access.touch));
    let (bytes, waves) = (terms.table(touch.bytes)?.at(0, 0), (0..terms.waves).filter(|it| among >> it & 1 == 1));
    let is_shared =
        |term: Term| !terms.is(term, BY_WAVE) && terms.vars(term).all(|it| program.loops_around(it).is_empty());
    for (wave, lane) in
        iproduct!(waves, 0..terms.lanes).filter(|&(wave, lane)| layout.overlaps.may_be_active(access.touch, wave, lane))
    {
        for ((piece, &address), offset) in iproduct!(touch.addresses.iter().enumerate(), 0..bytes) {
            let (word, part) =
                (*access.stored.get((piece as u64 * bytes.div_ceil(4) + offset / 4) as usize)?, offset % 4);
            let value = match terms.table(word) {
                Some(table) => Stored::Number((table.at(wave, lane) >> (8 * part)) as u8),
                None if is_shared(word) => Stored::Part(word, if terms.is(word, BY_LANE) { lane } else { 0 }, part),
                None => Stored::Unknown,
            };
            note(terms.table(address)?.at(wave, lane) + offset, wave, value);
        }
    }
    Some(())
}

/// Whether different waves of two classes store the same into every byte that two stores share.
pub fn are_alike(layout: &Layout, program: &Program, [first, second]: [&Access; 2], classes: [u32; 2]) -> bool {
    let (mut written, mut are_alike) = (FxHashMap::<u64, Vec<(usize, Stored)>>::default(), true);
    let listed = each_byte(layout, program, first, classes[0], |byte, wave, value| {
        let known = written.entry(byte).or_default();
        known.extend((!known.contains(&(wave, value))).then_some((wave, value)));
    });
    let compared = each_byte(layout, program, second, classes[1], |byte, wave, value| {
        let mut others = written.get(&byte).into_iter().flatten().filter(|&&(other, _)| other != wave);
        are_alike &= others.all(|&(_, other)| other == value && value != Stored::Unknown);
    });
    listed.and(compared).is_some() && are_alike
}
