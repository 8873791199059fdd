//! The *forms* of a function or a block: what the rewrites make of it that no region can apply alone.
//!
//! What a form costs is no sum over its parts, so each is timed as a whole, and the one of the least [`rank`] is taken.

use crate::cost::Cost;
use crate::outcome::Use;
use crate::rewrite::Rewrite;
use waitless_ir::{Function, Inst};

/// Less of a gain than this is rounding.
pub(crate) const LEAST_GAIN: f64 = 1e-6;

/// Cycles without their rounding errors. Of forms that rank alike the earlier wins, which is nearer to the input.
pub(crate) fn rank(cycles: f64) -> u64 {
    (cycles / LEAST_GAIN).round() as u64
}

/// A function, and the rewrites that have made it.
#[derive(Clone)]
pub(crate) struct Form {
    pub function: Function,
    pub cost: Cost,
    pub uses: Vec<Use>,
}

impl Form {
    /// Notes that a rewrite has changed these lines.
    pub fn by(mut self, rewrite: Rewrite, lines: impl IntoIterator<Item = u32>) -> Form {
        self.uses.extend(lines.into_iter().map(|line| Use { rewrite, line }));
        self
    }
}

/// New instructions for a block, and the lines that have changed.
pub(crate) struct BlockForm {
    pub block: usize,
    pub insts: Vec<Inst>,
    pub lines: Vec<u32>,
}

pub(crate) fn block_insts(function: &Function, block: usize) -> &[Inst] {
    &function.insts[function.blocks[block].insts.clone()]
}

/// A copy of each block's instructions.
pub(crate) fn contents(function: &Function) -> Vec<Vec<Inst>> {
    (0..function.blocks.len()).map(|block| block_insts(function, block).to_vec()).collect()
}

/// The function with some of its blocks in other forms.
pub(crate) fn with_forms<'f>(function: &Function, forms: impl IntoIterator<Item = &'f BlockForm>) -> Function {
    let mut blocks = contents(function);
    forms.into_iter().for_each(|form| blocks[form.block].clone_from(&form.insts));
    function.with_blocks(blocks)
}
