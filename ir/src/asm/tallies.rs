//! The symbols in which the assembler counts the registers named so far, and those that are defined by them.

use super::lex::Item;
use super::operand::names;
use itertools::Itertools;
use rustc_hash::FxHashSet;

const BUILT_IN: [&str; 5] = [
    ".amdgcn.next_free_vgpr",
    ".amdgcn.next_free_sgpr",
    ".kernel.vgpr_count",
    ".kernel.sgpr_count",
    ".kernel.agpr_count",
];

/// The symbols whose values depend on the instructions before their use.
pub(super) struct Tallies<'t>(FxHashSet<&'t str>);

impl<'t> Tallies<'t> {
    pub fn of(items: &[(u32, Item<'t>)]) -> Self {
        let definitions = items.iter().filter_map(|it| it.1.assignment());
        let users = definitions.flat_map(|(name, text)| names(text).map(move |used| (used, name))).into_group_map();
        let (mut found, mut work) = (FxHashSet::default(), Vec::from(BUILT_IN));
        while let Some(name) = work.pop() {
            if found.insert(name) {
                work.extend(users.get(name).into_iter().flatten());
            }
        }
        Tallies(found)
    }

    pub fn are_named_in(&self, text: &str) -> bool {
        (self.0.len() > BUILT_IN.len() || text.contains('.')) && names(text).any(|name| self.0.contains(name))
    }
}
