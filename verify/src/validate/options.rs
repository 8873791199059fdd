//! The options of a validation.

use waitless_ir::spec::Pass;

/// What to prove beyond refinement, and what may be taken for granted. The default adds and grants nothing.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The options for the checks that a validation runs.
    pub check: crate::Options,
    /// The pass whose own obligation is added.
    pub pass: Option<Pass>,
    /// Whether a hazard that only AFTER has counts against it, unless it is MIR that later passes have yet to mend.
    pub new_hazards: bool,
    /// Whether lanes may be assumed not to pass data to each other through global memory without a wait.
    pub lanes_apart: bool,
    /// Whether the first difference in values ends the search for more.
    pub stops_early: bool,
}
