//! Picks the launches that are tried for a witness.
//!
//! Code seldom states all that its launch must keep to, and a race in a launch that its author never makes is a false
//! alarm. So the workgroup is the largest that the code seems to be written for, and the inputs are unremarkable ones.

use crate::check::lds::layout::Layout;
use crate::check::machine::Machine;
use crate::simulate::workgroup::{Inputs, Origin, Run, Simulator};
use itertools::Itertools;
use std::cell::OnceCell;
use waitless_ir::semantics::{Fact, Ids, LARGEST_WORKGROUP, Workgroup};
use waitless_ir::{Class, Entry};

/// The largest workgroup that is tried where no bound is stated.
const USUAL_WORKGROUP: u32 = 256;
/// The lengths of a row that are tried where the code reads a second id.
const ROWS: [u32; 3] = [16, 32, 64];
/// The value of the arguments in each trial, and whether memory holds zeros.
const TRIALS: [(u32, bool); 3] = [(256, false), (2304, true), (1, false)];
/// How many of those have arguments that are large enough for any kernel.
pub const GENERAL_TRIALS: usize = 2;

pub struct Launches<'l> {
    simulator: Simulator<'l>,
    /// The shapes that are equally likely, each with its run in each trial.
    shapes: Vec<([u32; 3], [OnceCell<Run>; 3])>,
}

/// Whether one instruction stores to one byte in two waves, as it does where ids wrap round.
fn has_aliases(run: &Run) -> bool {
    run.races.iter().any(|it| it.touches[0].inst == it.touches[1].inst && !it.touches[0].origin.has(Origin::DATA | Origin::ARGUMENTS))
}

impl<'l> Launches<'l> {
    /// There are none if nothing shows that several waves run the function.
    pub fn new(machine: &Machine<'l>, facts: &[Fact], layout: Option<&Layout>) -> Option<Self> {
        let (function, workgroup) = (machine.function, Workgroup::new(machine.function, facts, Ids::Example));
        let (bound, lds) = (workgroup.most.filter(|&it| it < LARGEST_WORKGROUP), function.launch.lds_bytes.filter(|&it| it > 0));
        let has_barrier = || machine.meanings().any(|it| it.is(Class::BarrierArrive));
        let is_evident = workgroup.most.is_some() || function.entry == Entry::Kernel && (lds.is_some() || has_barrier());
        (workgroup.is_kernel && is_evident).then_some(())?;
        let simulator = Simulator::new(function, machine.rules, facts);
        let has_rows = layout.map_or(workgroup.dimensions > 1, |it| it.workgroup.ids == Ids::Whole);
        let shapes = |count: u32| match workgroup.size {
            Some(size) => vec![size],
            None if has_rows => ROWS.iter().filter(|&&it| count.is_multiple_of(it) && count > it).map(|&it| [it, count / it, 1]).collect(),
            None => vec![[count, 1, 1]],
        };
        let largest = if workgroup.size.is_some() { workgroup.most } else { bound }.unwrap_or(USUAL_WORKGROUP);
        let counts = std::iter::successors(Some(largest), |it| Some(it / 2).filter(|_| workgroup.size.is_none()));
        let (mut chosen, mut overreaching) = (Vec::<Run>::new(), None);
        for count in counts.take_while(|&it| it > workgroup.lanes) {
            let runs = shapes(count).into_iter().map(|size| simulator.run(inputs(size, 0)));
            let (fitting, others): (Vec<Run>, _) = runs.partition(|it| workgroup.size.is_some() || lds.is_none_or(|own| it.lds_reach <= own.into()));
            overreaching.get_or_insert(others);
            // A compiler states the very size for which its stores repeat a value.
            let is_settled = !fitting.is_empty() && (!fitting.iter().any(has_aliases) || bound.is_some() && function.is_compiled);
            if is_settled || chosen.is_empty() || bound.is_none() && !fitting.is_empty() {
                chosen = fitting;
            }
            if is_settled {
                break;
            }
        }
        // What no size fits into is LDS that the launch adds.
        let chosen = if chosen.is_empty() && bound.is_some() { overreaching? } else { chosen };
        let shapes = chosen.into_iter().map(|run| (run.inputs.size, [run.into(), OnceCell::new(), OnceCell::new()])).collect_vec();
        (!shapes.is_empty()).then_some(Launches { simulator, shapes })
    }

    /// The run of each likely shape in one trial.
    pub fn trial(&self, number: usize) -> Vec<&Run> {
        self.shapes.iter().map(|(size, runs)| runs[number].get_or_init(|| self.simulator.run(inputs(*size, number)))).collect()
    }

    pub fn trials(&self) -> impl Iterator<Item = Vec<&Run>> {
        (0..TRIALS.len()).map(|number| self.trial(number))
    }
}

fn inputs(size: [u32; 3], trial: usize) -> Inputs {
    let (argument, has_zeros) = TRIALS[trial];
    Inputs { size, argument, has_zeros }
}

/// A launch in words.
pub fn describe(Inputs { size, argument, .. }: Inputs) -> String {
    let used = size.iter().rposition(|&it| it > 1).unwrap_or(0) + 1;
    format!("a workgroup of {}, with arguments near {argument}", size[..used].iter().join(" by "))
}
