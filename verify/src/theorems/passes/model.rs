//! What all models of passes have in common.

use super::program::{Choices, Size};
use crate::theorems::proof::Proof;
use crate::theorems::terms::Truth;
use waitless_ir::Result;

/// A mistake that a release of LLVM has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// An LDS access does not wait for a copy into LDS (D124626).
    LdsDmaWait,
    /// A wait is added beside one that already does its work (D42854).
    RedundantWait,
    /// A GS-register operation has no memory operand, and so is fenced (D146031).
    GsRegFence,
    /// Two instructions that write one register may swap (D61313).
    MergeSccWaw,
    /// Inline assembly counts as a wait state (D37205).
    InlineasmWaitState,
    /// The backward search enters each block only once.
    DiamondShortPath,
    /// A soft wait is deleted at the first visit of its block (llvm-project 220357).
    LoopFenceDropped,
}

impl Fault {
    /// The names of all faults.
    pub const NAMES: &[&str] = <Fault as strum::VariantNames>::VARIANTS;
}

/// A model's input and output, as MIR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    /// The input.
    pub before: String,
    /// The output.
    pub after: String,
}

/// The command that can see what a model has done wrong.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Judge {
    Check,
    Validate,
    Needless,
}

pub(super) trait Model {
    /// Proves the induction. For each step that fails, names the command that should notice.
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>>;
    /// The sizes of program in which to look for a counterexample, smallest first.
    fn sizes(&self) -> &'static [Size];
    /// Draws a program, and says when the model does to it what `judge` objects to.
    fn goes_wrong(&self, size: Size, choices: &mut Choices, faults: &[Fault], judge: Judge) -> Result<Truth>;
    /// Draws the same program from known choices, and runs the model on it.
    fn example(&self, size: Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example>;
}
