//! What the user asks of the search.

use crate::rewrite::{Family, Rewrite};
use crate::select::choices::{CostFunction, Extractor};
use std::sync::Arc;
use std::time::Instant;
use waitless_ir::rewrite::RewriteRule;

/// Which rewrites the search uses, and how long it goes on.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The rewrites that may be used. Those without a family always are, unless no other is.
    pub rewrites: Vec<Rewrite>,
    /// A factor on how many partial schedules the search keeps.
    pub effort: u32,
    /// When to stop searching and prove what has been found. Without one, the output depends only on the input.
    pub deadline: Option<Instant>,
    /// Whether to reorder inline assembly, and blocks that hold a scheduling barrier.
    pub move_pinned: bool,
    /// Whether each region gets one pass of a list scheduler in place of the search. That is a baseline for measurements.
    pub is_greedy: bool,
    /// Whether the rules are saturated. If not, each round applies them once and takes what gains at once: another baseline.
    pub saturates: bool,
    /// More rules for the e-graph. They are proved before they are used.
    pub rules: Vec<RewriteRule>,
    /// The names of the rules to leave out.
    pub without_rules: Vec<String>,
    /// What extraction makes least in place of modelled work. Its result is then taken even if it is slower.
    pub cost_function: Option<Arc<dyn CostFunction>>,
    /// What picks code from the e-graph in place of the built-in search.
    pub extractor: Option<Arc<dyn Extractor>>,
    /// Whether the outcome lists the rules behind each change.
    pub explains: bool,
    /// Whether it has the e-graphs.
    pub keeps_egraphs: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            rewrites: Rewrite::all().collect(),
            effort: 2,
            deadline: None,
            move_pinned: false,
            is_greedy: false,
            saturates: true,
            rules: Vec::new(),
            without_rules: Vec::new(),
            cost_function: None,
            extractor: None,
            explains: false,
            keeps_egraphs: false,
        }
    }
}

impl Settings {
    /// Keeps only the rewrites of these families.
    pub fn only(mut self, families: &[Family]) -> Settings {
        self.rewrites.retain(|rewrite| rewrite.family().is_none_or(|family| families.contains(&family)));
        self
    }

    /// Switches a rewrite off.
    pub fn without(mut self, rewrite: Rewrite) -> Settings {
        self.rewrites.retain(|&kept| kept != rewrite);
        self
    }

    pub(crate) fn allows(&self, rewrite: Rewrite) -> bool {
        rewrite.family().is_none() || self.rewrites.contains(&rewrite)
    }

    pub(crate) fn has(&self, family: Family) -> bool {
        self.rewrites.iter().any(|rewrite| rewrite.family() == Some(family))
    }

    pub(crate) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
