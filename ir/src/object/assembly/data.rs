//! Writes the sections of data.

use super::code::raw;
use super::headers::{Headers, raw_descriptor};
use super::references::References;
use super::symbols::{Symbols, spelled};
use crate::object::descriptor::{self, Descriptor};
use crate::object::header::Elf;
use crate::object::layout::{self, Place, Section};
use crate::object::outline::Outline;
use crate::text::line_at;
use itertools::Itertools;
use object::read::elf::SectionHeader;
use object::{Endianness, Object, ObjectKind, ObjectSection, elf};
use std::collections::BTreeMap;
use std::fmt::Write;

const BYTES_PER_LINE: usize = 32;
/// Sections that lie further apart are in different segments.
const NEIGHBOURING: u64 = 4096;

/// Whether a section is data that the linker does not make by itself.
pub(super) fn is_written(section: &Section) -> bool {
    crate::object::data::is_data(section) && section.name() != Ok(".got")
}

fn heading(section: &Section) -> String {
    let kind = match section.elf_section_header().sh_type(Endianness::Little) {
        elf::SHT_NOBITS => "nobits",
        elf::SHT_INIT_ARRAY => "init_array",
        elf::SHT_FINI_ARRAY => "fini_array",
        _ => "progbits",
    };
    let entry = section.elf_section_header().sh_entsize(Endianness::Little);
    // The assembler knows the flags of such sections by their names, and refuses others.
    let is_merged = layout::has_flag(section, elf::SHF_MERGE) && entry > 0;
    let flags = [
        (true, 'a'),
        (layout::has_flag(section, elf::SHF_WRITE), 'w'),
        (is_merged, 'M'),
        (is_merged && layout::has_flag(section, elf::SHF_STRINGS), 'S'),
    ];
    let flags: String = flags.into_iter().filter_map(|(holds, letter)| holds.then_some(letter)).collect();
    let (name, entry) =
        (spelled(section.name().unwrap_or_default()), if is_merged { format!(",{entry}") } else { String::new() });
    format!("\n\t.section {name},\"{flags}\",@{kind}{entry}\n\t.p2align {}\n", section.align().max(1).ilog2())
}

/// The gaps between the sections of data that lie side by side. Code may address one of them from within its neighbour, as
/// a compiler does for `table[index - 3]`, and once it is linked nothing tells which is meant.
pub(super) fn gaps(file: &Elf) -> Vec<u64> {
    let sections = file.sections().filter(|it| is_written(it) && it.size() > 0).sorted_by_key(|it| it.address());
    let extents = sections.map(|it| (it.address(), it.address().wrapping_add(it.size())));
    extents
        .tuple_windows()
        .map(|((_, end), (next, _))| next.wrapping_sub(end))
        .filter(|&it| it < NEIGHBOURING)
        .collect()
}

/// The alignment of the data behind the code. Its gaps stay as they are while the code grows by multiples of that.
pub(super) fn alignment(file: &Elf) -> u64 {
    let variables = file.sections().filter(|it| is_written(it) && layout::has_flag(it, elf::SHF_WRITE));
    variables.map(|it| it.align()).max().unwrap_or(0)
}

/// Whether some word of plain data is the distance to a function: from itself, from the start of that data, or in
/// hand-written code from another function. The assembler or the linker works that out and leaves no trace of it.
fn may_hold_distance(outline: &Outline, start: Place, bytes: &[u8], calls_pointer: bool) -> bool {
    let (functions, is_linked) = (&outline.functions.0, outline.file.kind() != ObjectKind::Relocatable);
    let is_function = |place: Place| {
        is_linked && Place::loaded_at(&outline.file, place.address).is_some_and(|it| functions.contains_key(&it))
    };
    let bases = functions.keys().filter(|_| calls_pointer && !outline.declared.is_compiled).collect_vec();
    let is_distance = |(offset, word): (i64, i64)| {
        [0, offset].into_iter().any(|it| is_function(start.plus(it + word)))
            || bases.iter().any(|it| functions.contains_key(&it.plus(word)))
    };
    let words =
        (0..).step_by(4).zip(bytes.as_chunks().0).map(|(offset, word)| (offset, i64::from(i32::from_le_bytes(*word))));
    // The high word of a distance says nothing. A long table of other numbers may have one distance by chance.
    let telling = words.filter(|(_, word)| !(-1..=0).contains(word)).map(is_distance).collect_vec();
    telling.iter().dedup_with_count().any(|(count, &holds)| holds && (count > 1 || telling.len() <= 16))
}

/// Appends the data. Returns a line with a number that may be a distance to code.
pub(super) fn write(
    text: &mut String,
    outline: &Outline,
    symbols: &Symbols,
    references: &References,
    headers: &Headers,
) -> Option<u32> {
    let descriptors: BTreeMap<Place, &Descriptor> = outline.descriptors.iter().map(|it| (it.place, it)).collect();
    let sizes: BTreeMap<Place, usize> = outline.relocations.iter().map(|it| (it.place, it.kind.bytes)).collect();
    let mut fixed_distance = None;
    for section in outline.file.sections().filter(is_written) {
        *text += &heading(&section);
        let (mut place, end) = (Place::start_of(&section), Place::start_of(&section).plus(section.size() as i64));
        loop {
            let descriptor = descriptors.get(&place);
            let spelled_out = descriptor.and_then(|it| headers.descriptors.get(&it.kernel));
            let own = descriptor.map(|it| spelled(&format!("{}.kd", it.kernel)));
            for named in symbols
                .at
                .get(&place)
                .into_iter()
                .flatten()
                .filter(|it| spelled_out.is_none() || Some(&it.name) != own.as_ref())
            {
                *text += &named.declaration(true);
                text.extend((named.size > 0).then(|| format!("\t.size {}, {}\n", named.name, named.size)));
                text.extend((Some(&named.name) != own.as_ref()).then(|| format!("{}:\n", named.name)));
            }
            if place >= end {
                break;
            }
            let size = if let Some((descriptor, name)) = descriptor.zip(own) {
                *text += &spelled_out.cloned().unwrap_or_else(|| raw_descriptor(descriptor, &name));
                descriptor::SIZE
            } else if let Some(((expression, _), &size)) = references.fields.get(&place).zip(sizes.get(&place)) {
                _ = writeln!(text, "\t{} {expression}", if size == 8 { ".quad" } else { ".long" });
                size as u64
            } else {
                let later = place.plus(1)..=end;
                let next = [
                    symbols.at.range(later.clone()).next().map(|it| it.0),
                    references.fields.range(later).next().map(|it| it.0),
                ];
                let size = next.into_iter().flatten().min().unwrap_or(&end).address - place.address;
                match place.bytes(&outline.file, size).filter(|bytes| bytes.iter().any(|&it| it != 0)) {
                    Some(bytes) => {
                        fixed_distance = fixed_distance.or_else(|| {
                            may_hold_distance(outline, place, bytes, references.calls_pointer)
                                .then(|| line_at(text, text.len()))
                        });
                        bytes.chunks(BYTES_PER_LINE).for_each(|it| _ = writeln!(text, "\t{}", raw(it)))
                    }
                    None => _ = writeln!(text, "\t.zero {size}"),
                }
                size
            };
            place = place.plus(size as i64);
        }
    }
    fixed_distance
}
