//! The names that the assembly gives to places: the object's own symbols, and labels where it has none.

use crate::asm::lex::is_name_byte;
use crate::object::header::Elf;
use crate::object::layout::{self, Place, Symbol};
use itertools::Itertools;
use object::{Object, ObjectSymbol, SymbolKind, SymbolSection, elf};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// A symbol or a label.
pub(super) struct Named {
    /// As assembly spells it.
    pub name: String,
    pub binding: u8,
    pub visibility: u8,
    kind: u8,
    pub size: u64,
}

/// A name, in quotes if the assembler needs them.
pub(super) fn spelled(name: &str) -> String {
    let is_plain = name.bytes().all(|it| is_name_byte(it) && it.is_ascii() && !b"@?".contains(&it))
        && name.starts_with(|it: char| !it.is_ascii_digit());
    if is_plain { name.to_owned() } else { quoted(name) }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " "))
}

impl Named {
    fn of(symbol: &Symbol, name: &str) -> Named {
        let entry = symbol.elf_symbol();
        Named {
            name: spelled(name),
            binding: entry.st_bind(),
            visibility: entry.st_visibility(),
            kind: entry.st_type(),
            size: symbol.size(),
        }
    }

    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC
    }

    /// Whether another object may define it in its place. The linker then takes no distance to it.
    fn may_be_replaced(&self) -> bool {
        self.binding != elf::STB_LOCAL && self.visibility == elf::STV_DEFAULT
    }

    /// The directives that say what it is. The visibility is left out unless it `is_visible`.
    pub fn declaration(&self, is_visible: bool) -> String {
        let binding =
            [(elf::STB_GLOBAL, ".globl"), (elf::STB_WEAK, ".weak")].map(|(it, word)| (it == self.binding, word, ""));
        let visibility =
            [(elf::STV_PROTECTED, ".protected"), (elf::STV_HIDDEN, ".hidden"), (elf::STV_INTERNAL, ".internal")];
        let visibility = visibility.map(|(it, word)| (it == self.visibility && is_visible, word, ""));
        let kind = [(elf::STT_FUNC, ",@function"), (elf::STT_OBJECT, ",@object")]
            .map(|(it, end)| (it == self.kind, ".type", end));
        let said = itertools::chain!(binding, visibility, kind).filter(|&(holds, ..)| holds);
        said.map(|(_, directive, end)| format!("\t{directive} {}{end}\n", self.name)).join("")
    }
}

pub(super) struct Symbols {
    pub at: BTreeMap<Place, Vec<Named>>,
    /// The place of the first symbol or section with each name.
    places: BTreeMap<String, Place>,
    taken: FxHashSet<String>,
}

impl Symbols {
    pub fn of(file: &Elf) -> Symbols {
        let mut all = Symbols { at: BTreeMap::new(), places: BTreeMap::new(), taken: FxHashSet::default() };
        let own = layout::symbols(file).filter(|it| it.kind() != SymbolKind::Section && !layout::name(it).is_empty());
        let placed = own.filter_map(|it| Some((Place::of(&it)?, layout::name(&it), it)));
        // Local symbols may share a name, as each file that was linked has its own.
        let placed = placed
            .unique_by(|(place, name, _)| (*place, name.clone()))
            .sorted_by_key(|(.., it)| (it.is_local(), !layout::is_function(it)));
        for (place, name, symbol) in placed {
            all.places.entry(name.to_string()).or_insert(place);
            let name = all.fresh(&name);
            all.at.entry(place).or_default().push(Named::of(&symbol, &name));
        }
        for section in file.sections() {
            let name = object::ObjectSection::name(&section).unwrap_or_default();
            all.places.entry(name.to_owned()).or_insert(Place::start_of(&section));
        }
        all
    }

    fn fresh(&mut self, wanted: &str) -> String {
        let name =
            if self.taken.contains(wanted) { format!("{wanted}.{}", self.taken.len()) } else { wanted.to_owned() };
        if self.taken.insert(name.clone()) { name } else { self.fresh(&name) }
    }

    pub fn place_of(&self, name: &str) -> Option<Place> {
        self.places.get(name).copied()
    }

    /// A name for a place from which the linker takes a distance. A label is made if there is none.
    pub fn label(&mut self, place: Place, takes_exported: bool) -> String {
        let fits = |it: &&Named| !it.may_be_replaced() && (takes_exported || it.binding == elf::STB_LOCAL);
        if let Some(known) = self.at.get(&place).and_then(|all| all.iter().find(fits)) {
            return known.name.clone();
        }
        let name = self.fresh(&format!(".L{:x}", place.address));
        let label = Named {
            name: name.clone(),
            binding: elf::STB_LOCAL,
            visibility: elf::STV_DEFAULT,
            kind: elf::STT_NOTYPE,
            size: 0,
        };
        self.at.entry(place).or_default().push(label);
        name
    }

    /// A name for a place, and the distance from that name. Code has to be named exactly, as it may change. An address
    /// of data may lie within a field or outside its section, so it is measured from the symbol before it.
    pub fn near(&mut self, file: &Elf, place: Place) -> (String, i64) {
        let Some(section) = place.section(file).filter(|_| !place.is_code(file)) else {
            return (self.label(place, true), 0);
        };
        let start = Place::start_of(&section);
        let is_inside = place.address.wrapping_sub(start.address) <= object::ObjectSection::size(&section);
        let before = is_inside.then(|| self.at.range(start..=place).next_back()).flatten();
        let base = before.map_or(start, |(&base, _)| base);
        (self.label(base, true), place.address.wrapping_sub(base.address).cast_signed())
    }

    /// The directives for the symbols that others can name, and that are in no section.
    pub fn undefined(&self, file: &Elf) -> String {
        let all = file.symbols().chain(file.dynamic_symbols()).filter(|it| !it.is_local());
        let declare = |symbol: Symbol| {
            let named = Named::of(&symbol, &layout::name(&symbol));
            match symbol.section() {
                SymbolSection::Undefined => named.declaration(true),
                SymbolSection::Absolute => {
                    format!("{}\t.set {}, {:#x}\n", named.declaration(true), named.name, symbol.address())
                }
                _ => String::new(),
            }
        };
        all.map(declare).unique().join("")
    }
}
