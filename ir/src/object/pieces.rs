//! Cuts a large code object into runs of whole functions, as reading takes a hundred times the size of the code.
//!
//! Hazards are followed only through the calls within one piece, so no cut parts a function from one that it calls.

use super::header::elf;
use super::layout::{self, Functions};
use super::{calls, relocations};
use crate::Result;
use itertools::Itertools;
use object::{ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::ops::Range;

/// Some of a code object's functions.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub addresses: Range<u64>,
    /// Whether no function states that it ends with the piece, so that code could run on into the next one.
    pub is_open: bool,
}

/// Pieces that each end at the first function beyond `size` bytes that no call leads across; none if the code is one
/// piece or several sections.
pub(super) fn cut(bytes: &[u8], size: u64) -> Result<Option<Vec<Piece>>> {
    let file = elf(bytes)?;
    let Some(section) = layout::only_code_section(&file).filter(|it| it.size() > size) else { return Ok(None) };
    let code = section.address()..section.address().saturating_add(section.size());
    let functions = Functions::of(&file);
    let relocations = relocations::all(&file, &functions);
    let calls = calls::all(&elf(&relocations::applied(&file, &relocations))?, &functions, &relocations, None);
    let spans = calls.iter().map(|it| it.from.address.min(it.to.address)..=it.from.address.max(it.to.address));
    let mut spans = spans.sorted_by_key(|it| *it.start()).peekable();
    let symbols = layout::symbols(&file);
    let own = symbols.filter(|it| it.kind() == SymbolKind::Text && it.section_index() == Some(section.index()));
    let sizes: BTreeMap<u64, u64> = own.map(|it| (it.address(), it.size())).collect();
    let (mut pieces, mut start, mut furthest_call) = (Vec::new(), code.start, 0);
    for ((&last, &length), (&next, _)) in sizes.range(code.clone()).tuple_windows() {
        furthest_call =
            spans.peeking_take_while(|it| *it.start() < next).map(|it| *it.end()).fold(furthest_call, u64::max);
        if next - start >= size && furthest_call < next {
            pieces.push(Piece { addresses: start..next, is_open: length != next - last });
            start = next;
        }
    }
    pieces.push(Piece { addresses: start..code.end, is_open: false });
    Ok((pieces.len() > 1).then_some(pieces))
}
