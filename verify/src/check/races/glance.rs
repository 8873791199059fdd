//! A cheap first attempt at the proof, without z3. It settles most kernels that only fill a table and then read it, and
//! gives up early on those whose addresses are data.

use super::beside;
use super::intervals::{Intervals, unpaired_half};
use super::proof::{Obstacle, Prover, Suspects};
use crate::check::lds::layout::Layout;
use crate::check::lds::study::{Excerpt, Kind, Probed, Study};
use crate::check::machine::Machine;
use crate::reach::reach;
use waitless_ir::Class;

/// For each instruction, whether a wave may run it before it has left any barrier.
fn before_first_barrier<'m>(machine: &'m Machine) -> impl Fn(usize) -> bool + 'm {
    let function = machine.function;
    let leaves = |mut insts: std::ops::Range<usize>| insts.any(|at| machine.meaning(at).is(Class::BarrierLeave));
    let next = |block: usize| {
        let is_open = !leaves(function.blocks[block].insts.clone());
        machine.graph.successors[block].iter().copied().filter(move |_| is_open)
    };
    let blocks = reach([0], next);
    move |at| blocks.contains(&function.block_of(at)) && !leaves(function.blocks[function.block_of(at)].insts.start..at)
}

/// The layout and its suspects, unless a closer look might clear those.
pub fn glance(machine: &Machine) -> Option<(Layout, Suspects)> {
    unpaired_half(machine).is_none().then_some(())?;
    let writes = |&at: &usize| Kind::of(machine.meaning(at)).is_some_and(|it| it.writes);
    let follows_arrival = beside(machine, true, |at| machine.meaning(at).is(Class::BarrierArrive));
    let has_named_barrier = machine.meanings().any(|it| it.is(Class::NamedBarrier));
    // If every write comes before the first barrier, no read behind that can race.
    let only_fills = !has_named_barrier && !machine.reachable().filter(writes).any(follows_arrival);
    let is_early = before_first_barrier(machine);
    let (excerpt, may_race) = (Excerpt::of(machine), |at: usize| !only_fills || writes(&at) || is_early(at));
    let study = Study::new(machine, &excerpt, &[], Probed::Some(&may_race));
    let mut layout = Layout::brief(&study, machine.rules)?;
    let (together, mut prover) =
        (Intervals::together(&layout), Prover::new(machine, &study, &mut layout, &excerpt.indices));
    prover.has_solver = false;
    let suspects = prover.suspects(&together);
    let is_hopeless = suspects.values().any(|&it| it == Obstacle::DataOnBothSides);
    (is_hopeless || suspects.is_empty() && !layout.meetings.may_mismatch).then_some((layout, suspects))
}
