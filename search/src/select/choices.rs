//! Extraction as a problem by itself, and what users may bring to it.

use waitless_ir::Inst;

/// The ways to write a function.
///
/// A *goal* is something that code can provide: the results of an instruction of the input, a value that the input does
/// not have, or a merged access. Each of its *choices* is some instructions, and the goals that they need. The code is
/// what the roots need under one choice for each goal, and each goal in it is paid for once. No goal needs itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Choices {
    /// The goals. To take the first choice of each gives the input.
    pub goals: Vec<Goal>,
    /// The goals that are needed in any case.
    pub roots: Vec<usize>,
}

/// Something that code can provide.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Goal {
    /// The ways to provide it. A goal that no choice needs may have none.
    pub choices: Vec<Choice>,
    /// Whether it is a merged access. Of the goals that have a choice which needs it, all take that or none does.
    pub is_whole: bool,
}

/// One way to provide a goal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// What its own instructions cost, over all their runs.
    pub cost: f64,
    /// The goals that they need, but for roots.
    pub needs: Vec<usize>,
}

impl Choices {
    /// For each goal, whether the code has it, given the number of a choice for each. None if that is no valid answer.
    pub fn needed(&self, picks: &[usize]) -> Option<Vec<bool>> {
        let (mut is_needed, mut work) = (vec![false; self.goals.len()], self.roots.clone());
        while let Some(goal) = work.pop() {
            if !std::mem::replace(&mut is_needed[goal], true) {
                work.extend(&self.goals[goal].choices.get(*picks.get(goal)?)?.needs);
            }
        }
        let is_left_out = |(at, goal): (usize, &Goal)| {
            let takes_whole = |choice: &Choice| choice.needs.iter().any(|&it| self.goals[it].is_whole && is_needed[it]);
            goal.choices.iter().enumerate().any(|(own, choice)| takes_whole(choice) && picks.get(at) != Some(&own))
        };
        (!self.goals.iter().enumerate().any(is_left_out)).then_some(is_needed)
    }

    /// The cost of the code that some picks give; none if they are no valid answer.
    pub fn cost(&self, picks: &[usize]) -> Option<f64> {
        let needed = self.needed(picks)?.into_iter().enumerate().filter(|&(_, is_needed)| is_needed);
        Some(needed.map(|(goal, _)| self.goals[goal].choices[picks[goal]].cost).sum())
    }
}

/// Picks code from the e-graph. What it picks is proved like any other result, so it need not be trusted.
pub trait Extractor: Send + Sync {
    /// The number of a choice for each goal.
    fn extract(&self, choices: &Choices) -> Vec<usize>;
}

/// An instruction, as a cost function sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// LLVM's name for its opcode, such as `V_ADD3_U32_e64`.
    pub opcode: &'static str,
    /// How often it is expected to run.
    pub runs: f64,
    /// The modelled cycles for which one run of it uses the units of a SIMD, summed over the units.
    pub cycles: f64,
}

impl Instruction {
    pub(crate) fn new(inst: &Inst, runs: f64, cycles: f64) -> Instruction {
        Instruction { opcode: inst.opcode.name, runs, cycles }
    }
}

/// Says what extraction should make least, as a sum over instructions.
pub trait CostFunction: Send + Sync {
    /// The cost of an instruction over all its runs. What is negative or no number counts as 0.
    fn cost(&self, instruction: Instruction) -> f64;
}

impl<F: Fn(Instruction) -> f64 + Send + Sync> CostFunction for F {
    fn cost(&self, instruction: Instruction) -> f64 {
        self(instruction)
    }
}
