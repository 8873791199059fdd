//! Makes the listing of one code object, or of a piece of it.

use super::header::{elf, number};
use super::layout;
use super::listing::Decoder;
use super::outline::Outline;
use super::pieces::Piece;
use super::waves::Unstated;
use super::{calls, dwarf, relocations};
use crate::asm::Declared;
use crate::{Result, SourceLines, Tools};
use object::ObjectSection;
use std::ops::Range;

/// The words that fill the room between functions: zero, `s_nop 0` and `s_code_end`.
pub(super) const FILLERS: [u32; 3] = [0, 0xbf80_0000, 0xbf9f_0000];

/// What `llvm-objdump` prints for a code object or a piece of it, and what the object declares.
pub(crate) struct Disassembly {
    pub listing: Vec<u8>,
    pub declared: Declared,
    pub unstated: Unstated,
    pub source_lines: SourceLines,
}

/// The listing of the code at some addresses or of all, with a mark in each field that the linker has yet to fill in.
pub(super) fn decode(outline: &Outline, addresses: Option<&Range<u64>>, tools: &Tools) -> Result<Disassembly> {
    let (mut declared, Outline { functions, relocations, .. }) = (outline.declared.clone(), outline);
    let decoder = Decoder { outline, file: &elf(&outline.linked)?, addresses, tools };
    let (listing, unstated) = match outline.waves.clone() {
        Some(mut waves) => {
            if !waves.is_complete() {
                waves.follow(&calls::all(decoder.file, functions, relocations, addresses));
            }
            waves.decode(&decoder, functions, &mut declared)?
        }
        None => {
            let is_wide = outline.user.stated("wavefrontsize64").filter(|_| outline.processor.has_both_wave_sizes());
            (decoder.decode(is_wide.map(|is_wide| if is_wide { 64 } else { 32 }))?, Unstated::default())
        }
    };
    let source_lines = dwarf::source_lines(&outline.file, &listing);
    Ok(Disassembly { listing, declared, unstated, source_lines })
}

pub(crate) fn disassemble(outline: &Outline, piece: Option<&Piece>, tools: &Tools) -> Result<Disassembly> {
    let mut found = decode(outline, piece.map(|it| &it.addresses), tools)?;
    found.declared.starts.extend(piece.iter().flat_map(|_| outline.functions.0.keys().map(|it| it.address)));
    found.listing = relocations::named(&outline.file, &outline.relocations, found.listing);
    if piece.is_some_and(|it| it.is_open) {
        // Control that runs off the end then meets data, which leaves its function undecided.
        found.listing.extend(b"\t.long 0\n");
    }
    Ok(found)
}

/// Whether it may hold instructions. That of a source without kernels has none, or only padding.
pub(crate) fn has_code(bytes: &[u8]) -> bool {
    let is_padding = |code: &[u8]| code.chunks(4).all(|word| FILLERS.contains(&(number(word) as u32)));
    elf(bytes).map_or(true, |file| {
        layout::symbols(&file).any(|it| layout::is_function(&it) || layout::name(&it).ends_with(".kd"))
            || layout::code_sections(&file).any(|it| !it.data().is_ok_and(is_padding))
    })
}
