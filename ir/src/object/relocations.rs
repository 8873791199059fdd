//! What the linker or the loader has yet to fill in. The types are from "Relocation Records" in LLVM's "AMDGPUUsage".
//!
//! The bytes of such a field mean nothing, so they must not be read as a constant or a distance. A distance within one
//! section is worked out as the linker would. Any other operand gets a mark, which the listing then has replaced by
//! the symbol, as assembly would write it.

use super::header::{Elf, number};
use super::layout::{self, Functions, Place};
use super::{encodings, listing};
use crate::asm::lex::{comment_start, is_name_byte};
use itertools::Itertools;
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SymbolKind,
};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Each half of it is a literal that no disassembler shortens or writes as a float.
pub(super) const MARK: u64 = 0x7e57_ab1e_7e57_ab1e;

const RELATIVE64: u32 = 13;

#[derive(Clone, Copy, PartialEq)]
enum Formula {
    /// The distance from the field, shifted right by so many bits.
    Distance(u8),
    /// The distance of a branch, in words.
    Branch,
    /// An address, or a distance from one that only the linker knows.
    Other,
}

/// A type of relocation.
#[derive(Clone, Copy)]
pub(super) struct Type {
    pub number: u32,
    pub bytes: usize,
    formula: Formula,
    /// What assembly writes behind the symbol.
    pub suffix: &'static str,
}

impl Type {
    fn numbered(number: u32) -> Type {
        let (bytes, formula, suffix) = match number {
            1 => (4, Formula::Other, "@abs32@lo"),
            2 => (4, Formula::Other, "@abs32@hi"),
            3 | RELATIVE64 => (8, Formula::Other, "@abs64"),
            4 => (4, Formula::Distance(0), "@rel32"),
            5 => (8, Formula::Distance(0), "@rel64"),
            7 => (4, Formula::Other, "@gotpcrel"),
            8 => (4, Formula::Other, "@gotpcrel32@lo"),
            9 => (4, Formula::Other, "@gotpcrel32@hi"),
            10 => (4, Formula::Distance(0), "@rel32@lo"),
            11 => (4, Formula::Distance(32), "@rel32@hi"),
            14 => (2, Formula::Branch, ""),
            _ => (4, Formula::Other, ""),
        };
        Type { number, bytes, formula, suffix }
    }

    fn value(self, distance: i64) -> Option<i64> {
        match self.formula {
            Formula::Distance(shift) => Some(distance >> shift),
            Formula::Branch => i16::try_from(distance / 4 - 1).ok().filter(|_| distance % 4 == 0).map(i64::from),
            Formula::Other => None,
        }
    }
}

/// The size of the field that a relocation fills in.
pub(super) fn field_bytes(entry: &object::Relocation) -> usize {
    if let RelocationFlags::Elf { r_type: r_type @ 1.. } = entry.flags() { Type::numbered(r_type).bytes } else { 0 }
}

pub(super) struct Relocation {
    pub place: Place,
    pub kind: Type,
    /// For a place in code, the function that it is in, whichever symbol the object measures from.
    pub symbol: String,
    pub addend: i64,
    /// The place that it makes an address of, if the object has it.
    pub aim: Option<Place>,
    /// Whether that is in code but not the start of a function.
    is_inner: bool,
    /// Whether the linker may take another definition.
    is_weak: bool,
    /// What the field will hold, where no choice of the linker's can change that.
    pub value: Option<i64>,
}

/// The relocations of all that is loaded, in the order of their places.
pub(super) fn all(file: &Elf, functions: &Functions) -> Vec<Relocation> {
    let mut found = Vec::new();
    if file.kind() == ObjectKind::Relocatable {
        let is_loaded = |it: &_| layout::has_flag(it, object::elf::SHF_ALLOC | object::elf::SHF_EXECINSTR);
        for section in file.sections().filter(is_loaded) {
            let start = Place::start_of(&section);
            found.extend(section.relocations().map(|(offset, it)| (start.plus(offset.cast_signed()), it)));
        }
    } else {
        let dynamic = file.dynamic_relocations().into_iter().flatten();
        found.extend(dynamic.filter_map(|(address, it)| Some((Place::loaded_at(file, address)?, it))));
    }
    let read = found.iter().filter_map(|(place, entry)| Relocation::read(file, functions, *place, entry));
    read.sorted_by_key(|it| it.place).collect()
}

impl Relocation {
    fn read(file: &Elf, functions: &Functions, place: Place, entry: &object::Relocation) -> Option<Relocation> {
        let RelocationFlags::Elf { r_type: r_type @ 1.. } = entry.flags() else { return None };
        let kind = Type::numbered(r_type);
        let addend = match place.bytes(file, kind.bytes as u64).filter(|_| entry.has_implicit_addend()) {
            Some(field) if kind.bytes == 4 => (number(field) as i32).into(),
            Some(field) if kind.bytes == 8 => number(field).cast_signed(),
            _ => entry.addend(),
        };
        let symbol = match (entry.target(), file.kind()) {
            (RelocationTarget::Symbol(index), ObjectKind::Relocatable) => file.symbol_by_index(index).ok(),
            (RelocationTarget::Symbol(index), _) => {
                file.dynamic_symbol_table().and_then(|it| it.symbol_by_index(index).ok())
            }
            _ => None,
        };
        let target = match &symbol {
            Some(symbol) => Place::of(symbol).map(|it| it.plus(addend)),
            None => Place::loaded_at(file, addend.cast_unsigned()),
        };
        let is_weak = symbol.as_ref().is_some_and(|it| it.is_weak());
        let distance = target.filter(|it| it.section == place.section && !is_weak);
        let value = distance.and_then(|it| kind.value(it.address.wrapping_sub(place.address).cast_signed()));
        // The addend of an operand also makes up for the operand's distance from the program counter.
        let is_from_pc = place.is_code(file) && (kind.suffix.contains("rel") || kind.suffix.contains("got"));
        let bias = is_from_pc.then(|| encodings::distance_from_pc(file, place)).flatten().unwrap_or(0);
        let aim = target.map(|it| it.plus(-bias));
        let named = symbol.filter(|it| it.kind() != SymbolKind::Section).map(|it| layout::name(&it).into_owned());
        let is_exact = named.is_some() && addend == bias;
        let is_inner = aim.is_some_and(|it| it.is_code(file) && !is_exact && !functions.0.contains_key(&it));
        let function = aim.filter(|_| !is_exact).and_then(|it| functions.around(it));
        let (symbol, addend) = match (function, named, target.and_then(|it| Some((it, it.section(file)?)))) {
            (Some((function, offset)), ..) => (function.to_owned(), bias.wrapping_add_unsigned(offset)),
            (None, None, Some((target, section))) => {
                let offset = target.address.wrapping_sub(section.address());
                (section.name().unwrap_or_default().to_owned(), offset.cast_signed())
            }
            (None, name, _) => (name.unwrap_or_default(), addend),
        };
        Some(Relocation { place, kind, symbol, addend, aim, is_inner, is_weak, value })
    }

    /// Whether the linker has found its place already, so that the loader adds only the object's own address.
    pub fn is_resolved(&self) -> bool {
        self.kind.number == RELATIVE64
    }

    pub fn is_branch(&self) -> bool {
        self.kind.formula == Formula::Branch
    }

    /// Whether it is of a branch whose target is not known.
    pub fn is_open_branch(&self) -> bool {
        self.is_branch() && self.value.is_none()
    }

    fn name(&self) -> String {
        let plain =
            |byte: u8| if is_name_byte(byte) && byte.is_ascii() && byte != b'@' { char::from(byte) } else { '_' };
        let name: String = self.symbol.bytes().map(plain).collect();
        if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
    }

    /// A line of a listing with this in the place of its mark; as data if the mark is no operand of its instruction.
    fn named_in(&self, line: &str) -> String {
        let (code, comment) = line.split_at(comment_start(line));
        let comment = comment.replace(&format!("{:08X}", MARK as u32), "00000000");
        let mark = format!("{:#x}", MARK >> (64 - 8 * self.kind.bytes));
        let spellings = [format!("lit({mark})"), format!("lit64({mark})"), mark];
        // The reader takes a qualified symbol for its function, whatever the addend.
        let operand = match self.is_inner {
            true => format!("{}.inner{:+}", self.name(), self.addend),
            false => format!("{}{}{:+}", self.name(), self.kind.suffix, self.addend),
        };
        match spellings.iter().find(|it| code.contains(*it)) {
            Some(spelling) => code.replace(spelling, &operand) + &comment,
            None => format!("\t.long {operand} {comment}"),
        }
    }
}

/// A code object with a value or a mark in each relocated field of its code. An open branch leads to itself.
pub(super) fn applied<'b>(file: &Elf<'b>, relocations: &[Relocation]) -> Cow<'b, [u8]> {
    let mut bytes = Cow::Borrowed(file.data());
    for Relocation { place, kind, value, .. } in relocations.iter().filter(|it| it.place.is_code(file)) {
        let open = if kind.formula == Formula::Branch { -1 } else { MARK.cast_signed() };
        let section = place.section(file).filter(|_| place.bytes(file, kind.bytes as u64).is_some());
        if let Some(offset) =
            section.and_then(|it| it.file_range().map(|(start, _)| start + (place.address - it.address())))
        {
            let field = &mut bytes.to_mut()[offset as usize..][..kind.bytes];
            field.copy_from_slice(&value.unwrap_or(open).to_le_bytes()[..kind.bytes]);
        }
    }
    bytes
}

/// The listing of what [`applied`] gives, with symbols in the place of the marks.
pub(super) fn named(file: &Elf, relocations: &[Relocation], listing: Vec<u8>) -> Vec<u8> {
    let marked = relocations.iter().filter(|it| it.place.is_code(file) && it.value.is_none() && !it.is_open_branch());
    let marked: BTreeMap<Place, &Relocation> = marked.map(|it| (it.place, it)).collect();
    if marked.is_empty() {
        return listing;
    }
    let mut named = String::with_capacity(listing.len());
    for line in listing::lines(file, &String::from_utf8_lossy(&listing)) {
        let from = |start: Place| marked.range(start..).take_while(move |(at, _)| **at < start.plus(line.size));
        let within = line.place.into_iter().flat_map(from);
        named += &within.fold(line.text.into(), |text: Cow<str>, (_, it)| it.named_in(&text).into());
    }
    named.extend(marked.values().filter(|it| it.is_weak).map(|it| format!("\t.weak {}\n", it.name())).unique());
    named.into_bytes()
}
