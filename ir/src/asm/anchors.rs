//! Finds the places in code that mean something to others, so that no instruction may move past them.

use super::code::Code;
use super::lex::{names, unqualified};
use crate::{Field, Mark, Role, Trait};
use rustc_hash::FxHashSet;

/// The names that a file exports, stores as data, or computes with.
#[derive(Default)]
pub(super) struct Anchors<'t>(FxHashSet<&'t str>);

impl<'t> Anchors<'t> {
    pub fn add(&mut self, text: &'t str) {
        self.0.extend(unqualified(text).filter(|name| !name.starts_with(|first: char| first.is_ascii_digit())));
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Takes in the operands of a section, but for those that only say where it branches to, as all do on the lines `followed`.
    pub fn add_operands(&mut self, code: &Code<'t>, followed: &FxHashSet<u32>) {
        for (at, line) in code.lines.iter().enumerate().filter(|(_, it)| !followed.contains(&it.inst.line)) {
            let Some(symbol) = line.symbol.filter(|_| !line.inst.is(Trait::Branch)) else { continue };
            let branch = code.lines[at..].iter().take(crate::PC_REACH).find(|it| it.inst.is(Trait::Branch));
            let is_far_branch = branch.is_some_and(|it| !it.inst.opcode.has(Field::Simm16))
                && code.lines[..at].iter().rev().take(crate::PC_REACH).any(|it| it.inst.plays(Role::GetPc));
            if !is_far_branch {
                self.add(symbol);
            }
        }
    }

    /// Marks the instruction behind each label that has one of the names, and each one that names its own place.
    pub fn mark(&self, code: &mut Code) {
        let labelled = code.labels.iter().filter(|label| self.0.contains(label.name)).map(|label| label.at);
        let names_place = |at: &usize| code.lines[*at].symbol.is_some_and(|text| names(text).any(|name| name == "."));
        // The first instruction of a function loses its mark, so the next one gets one too.
        let own = (0..code.lines.len()).filter(names_place).flat_map(|at| [at, at + 1]);
        for at in labelled.chain(own).collect::<Vec<_>>() {
            code.lines.get_mut(at).into_iter().for_each(|line| line.inst.mark(Mark::Anchored));
        }
    }
}
