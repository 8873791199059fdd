//! The lines of source that a code object's debug information gives its instructions.
//!
//! They only adorn a report, so information that is damaged counts as none.

use super::header::Elf;
use super::layout::{Place, Section};
use super::listing;
use crate::source_lines::tidy;
use crate::{Location, SourceLines};
use addr2line::gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget};
use std::borrow::Cow;
use std::path::Path;

/// The most that a compressed section may unpack to.
const LARGEST_SECTION: u64 = 1 << 30;

/// An address that tells the sections of code apart, which all start at 0 until they are linked.
fn address(file: &Elf, place: Place) -> u64 {
    let is_apart = file.kind() == ObjectKind::Relocatable && place.is_code(file);
    place.address.wrapping_add(if is_apart { (place.section as u64) << 32 } else { 0 })
}

/// The content of a section, with the addresses and offsets that the linker would fill in.
fn relocated<'b>(file: &Elf<'b>, section: &Section<'b, '_>) -> Option<Cow<'b, [u8]>> {
    let mut bytes =
        section.compressed_data().ok().filter(|it| it.uncompressed_size <= LARGEST_SECTION)?.decompress().ok()?;
    for (offset, relocation) in section.relocations().filter(|_| file.kind() == ObjectKind::Relocatable) {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(index).ok()?;
        let base = Place::of(&symbol).map_or(symbol.address(), |it| address(file, it));
        let size = super::relocations::field_bytes(&relocation);
        let field = bytes.to_mut().get_mut(usize::try_from(offset).ok()?..)?.get_mut(..size)?;
        let addend = if relocation.has_implicit_addend() {
            super::header::number(field).cast_signed()
        } else {
            relocation.addend()
        };
        field.copy_from_slice(&base.wrapping_add_signed(addend).to_le_bytes()[..size]);
    }
    Some(bytes)
}

pub(super) fn has_lines(file: &Elf) -> bool {
    file.section_by_name(SectionId::DebugLine.name()).is_some()
}

/// Where each line of a listing was compiled from.
pub(super) fn source_lines(file: &Elf, listing: &[u8]) -> SourceLines {
    let mut found = SourceLines::default();
    if !has_lines(file) {
        return found;
    }
    let load = |id: SectionId| {
        Ok::<_, std::convert::Infallible>(
            file.section_by_name(id.name()).and_then(|it| relocated(file, &it)).unwrap_or_default(),
        )
    };
    let Ok(sections) = DwarfSections::load(load);
    let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let Ok(context) = addr2line::Context::from_dwarf(dwarf) else { return found };
    let mut last = Vec::new();
    for (number, line) in (1..).zip(listing::lines(file, &String::from_utf8_lossy(listing))) {
        let Some(place) = line.place.filter(|_| !line.is_label()) else { continue };
        let mut frames = context.find_frames(address(file, place)).skip_all_loads().ok();
        let places = std::iter::from_fn(|| frames.as_mut()?.next().ok()?).filter_map(|it| it.location);
        let chain: Vec<_> =
            places.filter_map(|it| Some((it.file?, it.line.filter(|&it| it > 0)?, it.column.unwrap_or(0)))).collect();
        if chain != last {
            let location =
                |&(file, line, column): &(&str, u32, u32)| Location { file: tidy(Path::new(file)), line, column };
            found.0.push((number, chain.iter().map(location).collect()));
            last = chain;
        }
    }
    found
}
