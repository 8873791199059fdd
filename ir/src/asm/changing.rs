//! The symbols whose values change along a text, or whose names have another meaning too.

use super::lex::{Item, names, unqualified};
use super::number::Symbols;
use super::operand::register;
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// The symbols in which the assembler counts the registers named so far.
const COUNTS: [&str; 5] = [
    ".amdgcn.next_free_vgpr",
    ".amdgcn.next_free_sgpr",
    ".kernel.vgpr_count",
    ".kernel.sgpr_count",
    ".kernel.agpr_count",
];

pub(super) struct Changing<'t> {
    /// The counts, and the symbols that are defined by them.
    counts: FxHashSet<&'t str>,
    /// The symbols that are defined more than once.
    redefined: FxHashSet<&'t str>,
    /// The symbols that differ from a register only in letter case, which is all that the assembler asks.
    lookalikes: FxHashSet<&'t str>,
}

impl<'t> Changing<'t> {
    pub fn of(items: &[(u32, Item<'t>)]) -> Self {
        let definitions = || items.iter().filter_map(|(_, item)| item.assignment());
        let users = definitions().flat_map(|(name, text)| names(text).map(move |used| (used, name))).into_group_map();
        let (mut counts, mut work) = (FxHashSet::default(), Vec::from(COUNTS));
        while let Some(name) = work.pop() {
            if counts.insert(name) {
                work.extend(users.get(name).into_iter().flatten());
            }
        }
        let labels = items.iter().filter_map(|&(_, it)| if let Item::Label(name) = it { Some(name) } else { None });
        let is_lookalike = |name: &&str| {
            name.contains(|it: char| it.is_ascii_uppercase())
                && (register(name).is_some() || name.eq_ignore_ascii_case("off"))
        };
        let lookalikes = definitions().map(|(name, _)| name).chain(labels).filter(is_lookalike).collect();
        Changing { counts, redefined: definitions().map(|(name, _)| name).duplicates().collect(), lookalikes }
    }

    /// Why the values of an instruction cannot be told from its text, where `known` are the symbols with values.
    pub fn doubt(&self, text: &str, has_symbol: bool, known: &Symbols) -> Option<&'static str> {
        let may_count = self.counts.len() > COUNTS.len() || text.contains('.');
        if may_count && names(text).any(|name| self.counts.contains(name)) {
            return Some("this names a count of registers, which the assembler raises as it goes");
        }
        if !self.lookalikes.is_empty() && names(text).any(|name| self.lookalikes.contains(name)) {
            return Some("this names a symbol that reads like a register; give it another name");
        }
        let is_open = |name: &str| self.redefined.contains(name) && !known.contains_key(name);
        (has_symbol && unqualified(text).any(is_open))
            .then_some("this names a symbol that is defined more than once, and whose value is not known here")
    }
}
