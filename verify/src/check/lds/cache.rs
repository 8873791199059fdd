//! Repairs and searches check many variants of one function that differ in waits and nops alone. So each thread keeps
//! its last few studies, with their layouts.

use super::layout::Layout;
use super::study::{Excerpt, Probed, Study};
use crate::check::machine::Machine;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;
use waitless_ir::Rules;
use waitless_ir::semantics::Fact;

const MOST_KEPT: usize = 3;

#[derive(Default)]
pub struct Layouts(FxHashMap<BTreeSet<usize>, Option<Layout>>);

impl Layouts {
    /// The layout in which the branches of some blocks are remembered, unless it is too large.
    pub fn get(&mut self, study: &Study, rules: &Rules, remembered: &BTreeSet<usize>) -> Option<&mut Layout> {
        self.0.entry(remembered.clone()).or_insert_with(|| Layout::new(study, rules, remembered)).as_mut()
    }
}

thread_local!(static KEPT: RefCell<Vec<(Study, Layouts)>> = RefCell::default());

/// Calls `work` with the study of a function, and the index in the function of each instruction of the study.
pub fn with_study<T>(machine: &Machine, facts: &[Fact], work: impl FnOnce(&Study, &mut Layouts, &[usize]) -> T) -> T {
    let excerpt = Excerpt::of(machine);
    KEPT.with_borrow_mut(|kept| {
        let found = kept.iter().position(|(study, _)| study.is_of(machine, &excerpt, facts)).map(|at| kept.remove(at));
        kept.truncate(MOST_KEPT - 1);
        kept.insert(
            0,
            found.unwrap_or_else(|| (Study::new(machine, &excerpt, facts, Probed::Addresses), Layouts::default())),
        );
        let (study, layouts) = &mut kept[0];
        work(study, layouts, &excerpt.indices)
    })
}
