//! How much is known of the races in one function.

use serde::{Deserialize, Serialize};
use waitless_ir::Source;

/// What is known of the races on a function's LDS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LdsState {
    /// The rule was not checked, the function could not be read, or it is checked as part of its callers.
    #[default]
    NotChecked,
    /// It has no access to LDS.
    Unused,
    /// It is proved free of races.
    Free,
    /// No race was found, but some pairs of accesses are not proved apart.
    Undecided,
    /// It has a race.
    Racy,
}

/// Two instructions that may race.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenPair {
    /// Their lines.
    pub lines: [u32; 2],
    /// Why that is not decided.
    pub reason: String,
}

/// How much is known of the races on a function's LDS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Races {
    /// The outcome.
    pub lds: LdsState,
    /// The first pairs that are not decided.
    pub undecided: Vec<OpenPair>,
    /// How many more there are.
    pub omitted: usize,
    /// What `--fact` could state to decide them. A capital letter stands for a number that only the user knows.
    pub facts: Vec<String>,
    /// Whether LDS has been proved free of races with those facts.
    pub facts_suffice: bool,
}

/// How many pairs of one function are listed.
const MOST_PAIRS: usize = 20;

impl Races {
    /// The same on the lines of the user's own file.
    #[doc(hidden)]
    pub fn as_written(&self, source: &Source) -> Races {
        let written = |it: &OpenPair| OpenPair {
            lines: it.lines.map(|it| source.written_line(it)),
            reason: source.reworded(&it.reason),
        };
        Races { undecided: self.undecided.iter().map(written).collect(), ..self.clone() }
    }

    pub(crate) fn leave_open(&mut self, lines: [u32; 2], reason: String) {
        self.lds = self.lds.max(LdsState::Undecided);
        let pair = OpenPair { lines, reason };
        if self.undecided.len() == MOST_PAIRS {
            self.omitted += 1;
        } else if !self.undecided.contains(&pair) {
            self.undecided.push(pair);
        }
    }
}
