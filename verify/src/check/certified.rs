//! How much of a verdict the certifier has confirmed.

use crate::certify::Explained;
use serde::{Deserialize, Serialize};

/// A part of a proof that the certifier does not check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trusted {
    /// The rules on copies into LDS and on LDS across barriers, which need addresses.
    Lds,
    /// That some paths cannot run, or that an index stays within a range.
    RuledOutPaths,
}

/// How much of a verdict the certifier has confirmed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Certified {
    /// Whether z3 has proved every obligation on counters, wait states and ordering.
    pub invariants: bool,
    /// What the proof rests on besides.
    pub trusted: std::collections::BTreeSet<Trusted>,
    /// The obligations, if they were asked for.
    #[doc(hidden)]
    #[serde(skip)]
    pub obligations: Vec<Explained>,
}

impl Certified {
    /// Adds a proof that must hold as well.
    pub(crate) fn and(&mut self, other: Certified) {
        self.invariants &= other.invariants;
        self.trusted.extend(other.trusted);
        self.obligations.extend(other.obligations);
    }
}
