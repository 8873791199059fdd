//! The symbols whose values change along a text, so that two uses of one name may mean two values.

use super::lex::Item;
use super::number::Symbols;
use super::operand::{names, unqualified};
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
}

impl<'t> Changing<'t> {
    pub fn of(items: &[(u32, Item<'t>)]) -> Self {
        let definitions = || items.iter().filter_map(|it| it.1.assignment());
        let users = definitions().flat_map(|(name, text)| names(text).map(move |used| (used, name))).into_group_map();
        let (mut counts, mut work) = (FxHashSet::default(), Vec::from(COUNTS));
        while let Some(name) = work.pop() {
            if counts.insert(name) {
                work.extend(users.get(name).into_iter().flatten());
            }
        }
        Changing { counts, redefined: definitions().map(|it| it.0).duplicates().collect() }
    }

    /// Why the values of an instruction cannot be told from its text, where `known` are the symbols with values.
    pub fn doubt(&self, text: &str, has_symbol: bool, known: &Symbols) -> Option<&'static str> {
        let may_count = self.counts.len() > COUNTS.len() || text.contains('.');
        if may_count && names(text).any(|name| self.counts.contains(name)) {
            return Some("this names a count of registers, which the assembler raises as it goes");
        }
        let is_open = |name: &str| self.redefined.contains(name) && !known.contains_key(name);
        (has_symbol && unqualified(text).any(is_open))
            .then_some("this names a symbol that is defined more than once, and whose value is not known here")
    }
}
