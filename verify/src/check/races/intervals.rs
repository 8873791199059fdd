//! The accesses that a wave makes from one barrier to the next.
//!
//! An interval starts where a wave arrives at a barrier, and ends where it leaves the one after that. So an access between
//! the two halves of a split barrier lies in two intervals. Two accesses are unordered just if their waves make them in
//! the same interval.

use crate::check::lds::layout::{AccessId, Layout, Trail};
use crate::check::lds::meeting::Stop;
use crate::check::lds::study::Study;
use crate::check::lds::walk::Walk;
use crate::check::machine::Machine;
use crate::reach::reach;
use itertools::Itertools;
use std::collections::BTreeSet;
use waitless_ir::{Class, Rules};

/// Some waves, and the barrier at which they start an interval; none for the start of the function.
pub type Start = (u32, Option<Stop>);

#[derive(Default)]
pub struct Interval {
    /// Each access, with the back edges that lead to it.
    pub accesses: Vec<(AccessId, Trail)>,
    /// The instructions of the study at which a wave arrives at the next barrier.
    pub ends: BTreeSet<usize>,
}

/// How far a wave has come.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    /// It has yet to leave the barrier that starts the interval.
    Opening,
    Within,
    /// It has arrived at a barrier that is taken to be absent.
    Passing,
}

/// The two halves of each barrier, block by block.
pub struct Intervals {
    /// The instruction, whether it arrives, and whether it leaves.
    barriers: Vec<Vec<(usize, bool, bool)>>,
    /// The arrivals at the barriers that are taken to be absent.
    pub absent: BTreeSet<usize>,
}

/// A half of a split barrier that some path reaches out of turn. Intervals mean nothing then.
pub fn unpaired_half(machine: &Machine) -> Option<usize> {
    let mut found = None;
    let is_named = machine.meanings().any(|it| it.is(Class::NamedBarrier));
    reach([(0, false)].into_iter().filter(|_| !is_named), |(block, mut has_arrived)| {
        for at in machine.function.blocks[block].insts.clone() {
            let [arrives, leaves] = [Class::BarrierArrive, Class::BarrierLeave].map(|it| machine.meaning(at).is(it));
            if arrives && has_arrived || leaves && !arrives && !has_arrived {
                found.get_or_insert(at);
            }
            has_arrived = (has_arrived || arrives) && !leaves;
        }
        machine.graph.successors[block].iter().map(move |&next| (next, has_arrived))
    });
    found
}

impl Intervals {
    pub fn new(study: &Study, rules: &Rules) -> Intervals {
        let function = &study.program.function;
        let barrier = |at: usize| {
            let [arrives, leaves] =
                [Class::BarrierArrive, Class::BarrierLeave].map(|it| rules.meaning(&function.insts[at]).is(it));
            (arrives || leaves).then_some((at, arrives, leaves))
        };
        let barriers = function.blocks.iter().map(|it| it.insts.clone().filter_map(barrier).collect()).collect();
        Intervals { barriers, absent: BTreeSet::new() }
    }

    /// The starts of each two intervals that waves go through together.
    pub fn together(layout: &Layout) -> Vec<[Start; 2]> {
        let classes = layout
            .classes
            .iter()
            .enumerate()
            .flat_map(|(at, &own)| layout.classes[at..].iter().map(move |&it| [own, it]));
        let first =
            classes.filter(|[own, other]| (own | other).count_ones() > 1).map(|it| it.map(|class| (class, None)));
        let later = layout.meetings.all().into_iter().filter(|_| !layout.meetings.is_open);
        first.chain(later.map(|it| it.map(|(class, stop)| (class, Some(stop))))).collect()
    }

    /// Where it is not known which barriers meet, the first interval has all accesses.
    pub fn from(&self, layout: &Layout, (class, stop): Start, follows_trails: bool) -> Interval {
        let (place, from, stage) = stop.map_or((0, 0, Stage::Within), |it| (it.place, it.inst, Stage::Opening));
        let (mut walk, mut found) = (Walk::new(class, place, from, stage, follows_trails), Interval::default());
        for visit in 0.. {
            let Some(here) = walk.visits.get(visit) else { break };
            let (mut stage, mut end) = (here.state, None);
            let own = &self.barriers[layout.unfolding.places[here.place].block];
            let later = &own[own.partition_point(|&(at, ..)| at < here.from)..];
            for &(at, arrives, leaves) in later.iter().filter(|_| !layout.meetings.is_open) {
                if arrives && stage != Stage::Opening {
                    stage = if self.absent.contains(&at) { Stage::Passing } else { stage };
                    found.ends.extend((stage != Stage::Passing).then_some(at));
                }
                if leaves && std::mem::replace(&mut stage, Stage::Within) == Stage::Within {
                    end = Some(at);
                    break;
                }
            }
            let all = &layout.accesses[here.place];
            let [first, last] = [here.from, end.unwrap_or(usize::MAX)].map(|at| all.partition_point(|it| it.inst < at));
            found
                .accesses
                .extend((first..last).map(|number| (AccessId { place: here.place, number }, here.trail.clone())));
            if end.is_none() {
                walk.go_on(layout, visit, stage);
            }
        }
        let key = |(access, trail): &(AccessId, Trail)| {
            (
                layout.access(*access).inst,
                layout.access(*access).touch,
                layout.access(*access).stored.clone(),
                trail.clone(),
            )
        };
        found.accesses = found.accesses.into_iter().unique_by(key).collect();
        found
    }
}
