//! What a code object holds besides instructions, in a form that stays the same when only its code changes.

use super::descriptor::{self, CODE_OFFSET, Descriptor};
use super::header::{Elf, elf, flags, notes};
use super::layout::{self, Functions, Place, Section};
use super::relocations::{self, Relocation};
use crate::Datum;
use indexmap::IndexMap;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, elf as abi};
use std::collections::{BTreeMap, BTreeSet};

/// The types of the sections that are the linker's tables, or notes, which are taken one by one.
#[rustfmt::skip]
const TABLES: [u32; 12] = [
    abi::SHT_DYNAMIC, abi::SHT_DYNSYM, abi::SHT_STRTAB, abi::SHT_HASH, abi::SHT_GNU_HASH, abi::SHT_REL, abi::SHT_RELA,
    abi::SHT_RELR, abi::SHT_GNU_VERSYM, abi::SHT_GNU_VERDEF, abi::SHT_GNU_VERNEED, abi::SHT_NOTE,
];
/// The sections that only follow from the size of the code, and that no kernel reads.
const DERIVED: [&str; 3] = [".relro_padding", ".eh_frame", ".eh_frame_hdr"];

/// What the address of a kernel's entry must be a multiple of.
pub(super) const ENTRY_ALIGNMENT: u64 = 256;

#[derive(Default)]
struct Data(IndexMap<String, Vec<u8>>);

/// By name: the header, the sections of data, the symbols, the descriptors without their distance to the code, the
/// notes, and the relocations in their order. There is nothing for a file that is no code object.
pub(crate) fn data(bytes: &[u8]) -> Vec<Datum> {
    let Ok(file) = elf(bytes) else { return Vec::new() };
    let functions = Functions::of(&file);
    let relocations = relocations::all(&file, &functions);
    let descriptors = descriptor::all(&file, &relocations).unwrap_or_default();
    let (mut data, ident) = (Data::default(), file.elf_header().e_ident);
    let header = format!("{:?}, ABI {}.{}, flags {:#x}", file.kind(), ident.os_abi, ident.abi_version, flags(&file));
    data.add("the ELF header".into(), header);
    file.sections().filter(is_data).for_each(|section| data.add_section(&section, &descriptors));
    data.add_symbols(&file);
    descriptors.iter().for_each(|it| data.add_descriptor(it, &functions));
    for note in notes(&file).filter(|note| note.name() != abi::ELF_NOTE_GNU) {
        data.add(format!("note {} {}", String::from_utf8_lossy(note.name()), note.n_type(file.endian())), note.desc());
    }
    let code_offsets: BTreeSet<Place> = descriptors.iter().map(|it| it.place.plus(CODE_OFFSET.start as i64)).collect();
    relocations.iter().filter(|it| !code_offsets.contains(&it.place)).for_each(|it| data.add_relocation(&file, it));
    data.0.into_iter().map(|(name, content)| Datum { name, content, line: 1 }).collect()
}

fn name(section: &Section) -> String {
    String::from_utf8_lossy(section.name_bytes().unwrap_or_default()).into_owned()
}

pub(super) fn is_data(section: &Section) -> bool {
    layout::has_flag(section, abi::SHF_ALLOC)
        && !layout::has_flag(section, abi::SHF_EXECINSTR)
        && !TABLES.contains(&section.elf_section_header().sh_type(object::Endianness::Little))
        && !DERIVED.contains(&name(section).as_str())
}

impl Data {
    fn add(&mut self, name: String, bytes: impl AsRef<[u8]>) {
        self.0.entry(name).or_default().extend(bytes.as_ref());
    }

    fn add_section(&mut self, section: &Section, descriptors: &[Descriptor]) {
        let mut bytes = section.data().unwrap_or_default().to_vec();
        for own in descriptors.iter().filter(|it| it.place.section == section.index().0) {
            bytes[(own.place.address - section.address()) as usize..][..own.bytes.len()].fill(0);
        }
        let (name, is_writable) = (name(section), layout::has_flag(section, abi::SHF_WRITE));
        let shape = format!("{} bytes, aligned to {}, writable: {is_writable}\n", section.size(), section.align());
        self.add(format!("the shape of section {name}"), shape);
        self.add(format!("section {name}"), bytes);
    }

    /// Takes the symbols that the loader or the linker can look up, and the data that stands among the code.
    fn add_symbols(&mut self, file: &Elf) {
        let is_data = |symbol: &layout::Symbol| symbol.kind() == SymbolKind::Data;
        let symbols = layout::symbols(file).filter(|it| !it.is_local() || is_data(it));
        for (name, symbol) in symbols.map(|it| (layout::name(&it), it)).collect::<BTreeMap<_, _>>() {
            let (place, entry) = (Place::of(&symbol), symbol.elf_symbol());
            self.add(format!("symbol {name}"), [entry.st_info, entry.st_other]);
            let value = match place.filter(|it| it.is_code(file)) {
                Some(place) if is_data(&symbol) => place.bytes(file, symbol.size()).unwrap_or_default().to_vec(),
                Some(_) => continue,
                None => {
                    let section = place.and_then(|it| it.section(file));
                    let offset = symbol.address().wrapping_sub(section.as_ref().map_or(0, |it| it.address()));
                    let section = section.map(|it| self::name(&it)).unwrap_or_default();
                    format!("{section}+{offset}, {} bytes", symbol.size()).into()
                }
            };
            self.add(format!("symbol {name}"), value);
        }
    }

    fn add_descriptor(&mut self, descriptor: &Descriptor, functions: &Functions) {
        let Descriptor { kernel, entry, .. } = descriptor;
        self.add(format!("the descriptor of {kernel}"), descriptor.without_offset());
        let offset = entry.map(|it| it.address % ENTRY_ALIGNMENT).unwrap_or_default();
        self.add(format!("the alignment of {kernel}"), offset.to_string());
        let entry = entry.and_then(|it| functions.around(it)).map(|(function, offset)| format!("{function}+{offset}"));
        self.add(format!("the entry of {kernel}"), entry.unwrap_or_default());
    }

    fn add_relocation(&mut self, file: &Elf, relocation: &Relocation) {
        let Relocation { place, kind, symbol, addend, .. } = relocation;
        let Some(section) = place.section(file).filter(|it| place.is_code(file) || is_data(it)) else { return };
        let offset = place.address.wrapping_sub(section.address());
        let offset = if place.is_code(file) { String::new() } else { format!(" at {offset}") };
        let entry = format!("{symbol}{addend:+}, type {}{offset}\n", kind.number);
        self.add(format!("the relocations of {}", name(&section)), entry);
    }
}
