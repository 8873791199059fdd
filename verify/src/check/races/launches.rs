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
const PLAIN: Inputs = Inputs { size: [1; 3], argument: 256, arguments_fall: false, has_zeros: false };
/// The inputs that are tried in turn, each with every shape.
const TRIALS: [Inputs; 4] = [
    PLAIN,
    Inputs { argument: 2304, has_zeros: true, ..PLAIN },
    Inputs { arguments_fall: true, ..PLAIN },
    Inputs { argument: 1, ..PLAIN },
];
/// How many of those have arguments that are large enough for any kernel.
pub const GENERAL_TRIALS: usize = 2;

pub struct Launches<'l> {
    simulator: Simulator<'l>,
    /// The shapes that may be meant, each with its run in each trial.
    shapes: Vec<([u32; 3], [OnceCell<Run>; TRIALS.len()])>,
    /// The bytes of LDS within which a shape has to stay to be likely. The first one does.
    room: Option<u64>,
}

/// Whether one instruction stores to one byte in two waves, as it does where ids wrap round.
fn has_aliases(run: &Run) -> bool {
    run.races.iter().any(|it| {
        it.touches[0].inst == it.touches[1].inst && !it.touches[0].origin.has(Origin::DATA | Origin::ARGUMENTS)
    })
}

impl<'l> Launches<'l> {
    /// There are none if nothing shows that several waves run the function.
    pub fn new(machine: &Machine<'l>, facts: &[Fact], layout: Option<&Layout>) -> Option<Self> {
        let (function, workgroup) = (machine.function, Workgroup::new(machine.function, facts, Ids::Example));
        let (bound, lds) =
            (workgroup.most.filter(|&it| it < LARGEST_WORKGROUP), function.launch.lds_bytes.filter(|&it| it > 0));
        let has_barrier = || machine.meanings().any(|it| it.is(Class::BarrierArrive));
        let is_evident =
            workgroup.most.is_some() || function.entry == Entry::Kernel && (lds.is_some() || has_barrier());
        (workgroup.is_kernel && is_evident).then_some(())?;
        let simulator = Simulator::new(function, machine.rules, facts);
        let has_rows = layout.map_or(workgroup.dimensions > 1, |it| it.workgroup.ids == Ids::Whole);
        let shapes = |count: u32| match workgroup.size {
            Some(size) => vec![size],
            None if has_rows => ROWS
                .iter()
                .filter(|&&it| count.is_multiple_of(it) && count > it)
                .map(|&it| [it, count / it, 1])
                .collect(),
            None => vec![[count, 1, 1]],
        };
        let largest = if workgroup.size.is_some() { workgroup.most } else { bound }.unwrap_or(USUAL_WORKGROUP);
        let counts = std::iter::successors(Some(largest), |it| Some(it / 2).filter(|_| workgroup.size.is_none()));
        let room = lds.filter(|_| workgroup.size.is_none()).map(u64::from);
        let (mut chosen, mut overreaching) = (None, None);
        for count in counts.take_while(|&it| it > workgroup.lanes) {
            let mut runs = shapes(count).into_iter().map(|size| simulator.run(Inputs { size, ..TRIALS[0] }));
            let Some(first) = runs.next() else { continue };
            let fitting = if fits(&first, room) {
                Some(first)
            } else {
                overreaching.get_or_insert(first);
                runs.find(|it| fits(it, room))
            };
            let Some(fitting) = fitting else { continue };
            // A compiler states the very size for which its stores repeat a value.
            let is_settled = !has_aliases(&fitting) || bound.is_some() && function.is_compiled;
            if is_settled || chosen.is_none() || bound.is_none() {
                chosen = Some(fitting);
            }
            if is_settled {
                break;
            }
        }
        // What no size fits into is LDS that the launch adds.
        let (room, first) = (room.filter(|_| chosen.is_some()), chosen.or(overreaching.filter(|_| bound.is_some()))?);
        let size = first.inputs.size;
        let shapes = shapes(size.iter().product()).into_iter().skip_while(|&it| it != size);
        let shapes = shapes.map(|size| (size, <[OnceCell<Run>; TRIALS.len()]>::default())).collect_vec();
        shapes[0].1[0].get_or_init(|| first);
        Some(Launches { simulator, shapes, room })
    }

    fn run(&self, shape: usize, trial: usize) -> &Run {
        let (size, runs) = &self.shapes[shape];
        runs[trial].get_or_init(|| self.simulator.run(Inputs { size: *size, ..TRIALS[trial] }))
    }

    /// The run of each likely shape in one trial. There is at least one, and each is made only when it is asked for.
    pub fn trial(&self, number: usize) -> impl Iterator<Item = &Run> {
        (0..self.shapes.len())
            .filter(|&shape| fits(self.run(shape, 0), self.room))
            .map(move |shape| self.run(shape, number))
    }

    /// The number of each trial, with the run of its first shape.
    pub fn trials(&self) -> impl Iterator<Item = (usize, &Run)> {
        (0..TRIALS.len()).map(|number| (number, self.run(0, number)))
    }
}

fn fits(run: &Run, room: Option<u64>) -> bool {
    room.is_none_or(|room| run.lds_reach <= room)
}

/// A launch in words.
pub fn describe(Inputs { size, argument, arguments_fall, .. }: Inputs) -> String {
    let used = size.iter().rposition(|&it| it > 1).unwrap_or(0) + 1;
    let arguments = if arguments_fall { "that fall to" } else { "near" };
    format!("a workgroup of {}, with arguments {arguments} {argument}", size[..used].iter().join(" by "))
}
