//! How much of a verdict the certifier has confirmed.

use crate::certify::Query;
use serde::{Deserialize, Serialize};

/// A part of a proof that the certifier does not check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trusted {
    /// Which accesses to LDS overlap, for the rules on copies and on barriers.
    Lds,
}

/// How much of a verdict the certifier has confirmed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Certified {
    /// Whether z3 has proved every obligation on counters, wait states, ordering and paths that cannot run.
    pub invariants: bool,
    /// What the proof rests on besides.
    pub trusted: std::collections::BTreeSet<Trusted>,
    /// The obligations, if they were asked for.
    #[doc(hidden)]
    #[serde(skip)]
    pub obligations: Vec<Query>,
}

impl Certified {
    /// Adds a proof that must hold as well.
    pub(crate) fn and(&mut self, other: Certified) {
        self.invariants &= other.invariants;
        self.trusted.extend(other.trusted);
        self.obligations.extend(other.obligations);
    }
}
