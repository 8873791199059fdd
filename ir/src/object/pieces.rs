//! Cuts a large code object into runs of whole functions, as reading takes a hundred times the size of the code.

use itertools::Itertools;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::ops::Range;

/// Some of a code object's functions.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub addresses: Range<u64>,
    /// Whether no function states that it ends with the piece, so that code could run on into the next one.
    pub is_open: bool,
}

/// Pieces that each end at the first function beyond `size` bytes; none if the code is one piece or several sections.
pub(super) fn cut(file: &ElfFile64<Endianness>, size: u64) -> Option<Vec<Piece>> {
    let section = super::only_code_section(file)?;
    let code = section.address()..section.address().checked_add(section.size())?;
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.section_index() == Some(section.index()));
    let sizes: BTreeMap<u64, u64> = functions.map(|it| (it.address(), it.size())).collect();
    let (mut pieces, mut start) = (Vec::new(), code.start);
    for ((&last, &length), (&next, _)) in sizes.range(code.clone()).tuple_windows() {
        if next - start >= size {
            pieces.push(Piece { addresses: start..next, is_open: length != next - last });
            start = next;
        }
    }
    pieces.push(Piece { addresses: start..code.end, is_open: false });
    (pieces.len() > 1).then_some(pieces)
}
