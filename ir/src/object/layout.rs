//! Where the code and the functions of a code object are.

use super::header::Elf;
use itertools::Itertools;
use object::read::elf::{ElfSection64, ElfSymbol64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind, elf};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The type of a kernel's symbol where its code starts with a header, as before version 3 of the format.
const STT_AMDGPU_HSA_KERNEL: u8 = 10;

pub(super) type Section<'b, 'f> = ElfSection64<'b, 'f, Endianness>;
pub(super) type Symbol<'b, 'f> = ElfSymbol64<'b, 'f, Endianness>;

/// An address with its section, as all sections start at 0 until they are linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub section: usize,
    pub address: u64,
}

impl Place {
    pub fn of(symbol: &Symbol) -> Option<Place> {
        Some(Place { section: symbol.section_index()?.0, address: symbol.address() })
    }

    pub fn start_of(section: &Section) -> Place {
        Place { section: section.index().0, address: section.address() }
    }

    /// The place that is loaded at an address of a linked object.
    pub fn loaded_at(file: &Elf, address: u64) -> Option<Place> {
        let holds = |it: &Section| has_flag(it, elf::SHF_ALLOC) && address.wrapping_sub(it.address()) < it.size();
        file.sections().find(holds).map(|it| Place { section: it.index().0, address })
    }

    pub fn plus(self, distance: i64) -> Place {
        Place { address: self.address.wrapping_add_signed(distance), ..self }
    }

    pub fn section<'b, 'f>(self, file: &'f Elf<'b>) -> Option<Section<'b, 'f>> {
        file.section_by_index(SectionIndex(self.section)).ok()
    }

    pub fn is_code(self, file: &Elf) -> bool {
        self.section(file).is_some_and(|it| has_flag(&it, elf::SHF_EXECINSTR))
    }

    pub fn bytes<'b>(self, file: &Elf<'b>, size: u64) -> Option<&'b [u8]> {
        self.section(file)?.data_range(self.address, size).ok()?
    }
}

pub(super) fn has_flag(section: &Section, flag: u32) -> bool {
    section.elf_section_header().sh_flags(Endianness::Little) & u64::from(flag) != 0
}

pub(super) fn code_sections<'b, 'f>(file: &'f Elf<'b>) -> impl Iterator<Item = Section<'b, 'f>> {
    file.sections().filter(|it| has_flag(it, elf::SHF_EXECINSTR) && it.size() > 0)
}

/// The section of code, if there is just one.
pub(super) fn only_code_section<'b, 'f>(file: &'f Elf<'b>) -> Option<Section<'b, 'f>> {
    code_sections(file).exactly_one().ok()
}

/// The defined symbols of both tables.
pub(super) fn symbols<'b, 'f>(file: &'f Elf<'b>) -> impl Iterator<Item = Symbol<'b, 'f>> {
    file.symbols().chain(file.dynamic_symbols()).filter(|it| !it.is_undefined())
}

pub(super) fn name<'b>(symbol: &Symbol<'b, '_>) -> Cow<'b, str> {
    String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default())
}

pub(super) fn has_header(symbol: &Symbol) -> bool {
    symbol.elf_symbol().st_type() == STT_AMDGPU_HSA_KERNEL
}

pub(super) fn is_function(symbol: &Symbol) -> bool {
    symbol.kind() == SymbolKind::Text || has_header(symbol)
}

/// The names of the functions that start at each place.
pub(super) struct Functions<'b>(pub BTreeMap<Place, Vec<Cow<'b, str>>>);

impl<'b> Functions<'b> {
    pub fn of(file: &Elf<'b>) -> Self {
        let mut starts: BTreeMap<Place, Vec<_>> = BTreeMap::new();
        for symbol in symbols(file).filter(is_function) {
            Place::of(&symbol).into_iter().for_each(|place| starts.entry(place).or_default().push(name(&symbol)));
        }
        Functions(starts)
    }

    pub fn names_at(&self, place: Place) -> &[Cow<'b, str>] {
        self.0.get(&place).map_or(&[], Vec::as_slice)
    }

    /// The last function of its section that starts at or before a place, and how far before.
    pub fn around(&self, place: Place) -> Option<(&str, u64)> {
        let (start, names) = self.0.range(Place { address: 0, ..place }..=place).next_back()?;
        Some((names.iter().max()?, place.address - start.address))
    }
}
