//! The races that runs of the workgroup show, as far as they do not hang on the choice of inputs.

use super::launches::{GENERAL_TRIALS, Launches, describe};
use super::proof::{Obstacle, Suspects};
use crate::check::machine::Machine;
use crate::check::report::Finding;
use crate::simulate::workgroup::{Meeting, Origin, Run, Touch};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use waitless_ir::spec::RuleId;
use waitless_ir::{Class, Remark};

/// How many instructions may lie between a look at a word and the atomic operation that it guards.
const PEEK_DISTANCE: usize = 32;

fn pair(meeting: &Meeting) -> [u32; 2] {
    let [first, second] = meeting.touches.map(|it| it.inst);
    [first.min(second), first.max(second)]
}

/// How often the busiest wave has run each instruction.
fn counts(run: &Run) -> FxHashMap<u32, usize> {
    let all = run.waves.iter().flat_map(|it| it.trace.iter().copied().counts());
    all.into_grouping_map().max().into_iter().collect()
}

/// The meetings of one trial that are certain in every likely shape, and that no other inputs avoid.
///
/// One whose addresses depend on inputs must occur in each general trial that runs both instructions. Where both depend on
/// data, the data may well be such that it never does.
pub fn robust<'r>(
    launches: &'r Launches,
    (trial, run): (usize, &'r Run),
    of: fn(&Run) -> &[Meeting],
) -> Vec<&'r Meeting> {
    let certain = |run: &Run| of(run).iter().filter(|it| it.is_certain).map(pair).collect::<FxHashSet<_>>();
    let (others, general) = (OnceCell::new(), OnceCell::new());
    let is_robust = |meeting: &&Meeting| {
        let [first, second] = meeting.touches.map(|it| it.origin);
        let recurs = || {
            let all = general.get_or_init(|| {
                (0..GENERAL_TRIALS).flat_map(|it| launches.trial(it)).map(|it| (certain(it), counts(it))).collect_vec()
            });
            let mut reaching =
                all.iter().filter(|(_, counts)| pair(meeting).iter().all(|it| counts.contains_key(it))).peekable();
            reaching.peek().is_some() && reaching.all(|(found, _)| found.contains(&pair(meeting)))
        };
        meeting.is_certain
            && !(first.has(Origin::DATA) && second.has(Origin::DATA))
            && others
                .get_or_init(|| launches.trial(trial).skip(1).map(certain).collect_vec())
                .iter()
                .all(|it| it.contains(&pair(meeting)))
            && (!(first | second).has(Origin::ARGUMENTS | Origin::DATA) || recurs())
    };
    of(run).iter().filter(is_robust).collect()
}

/// What one lane does, in words.
pub fn deed(touch: Touch, byte: u64) -> String {
    format!(
        "lane {} of wave {} {} byte {byte:#x}",
        touch.lane,
        touch.wave,
        if touch.writes { "writes" } else { "reads" }
    )
}

/// The two accesses of a race in the order of the code.
fn in_order(machine: &Machine, meeting: &Meeting) -> [Touch; 2] {
    let mut touches = meeting.touches;
    touches.sort_by_key(|it| (it.laps, machine.graph.rank[machine.function.block_of(it.inst as usize)], it.inst));
    touches
}

/// Whether a read looks at a word shortly before an atomic operation on it, as in a test before an atomic maximum. In
/// assembly, an atomic load looks like any other.
fn is_peek(machine: &Machine, meeting: &Meeting) -> bool {
    let (function, mut touches) = (machine.function, meeting.touches);
    touches.sort_by_key(|it| it.writes);
    let [read, write] = touches.map(|it| it.inst as usize);
    let is_near = (read..read + PEEK_DISTANCE).contains(&write);
    let is_apart = || (read..write).any(|at| machine.meaning(at).is(Class::Barrier));
    function.insts[read].memory.is_none() && !touches[0].writes && touches[1].is_atomic && is_near && !is_apart()
}

/// The findings of the first trial that shows any race among the suspects.
pub fn races(machine: &Machine, rule: RuleId, launches: &Launches, suspects: &Suspects) -> Vec<Finding> {
    // A kernel whose addresses are data stays undecided anyway, so it gets one trial.
    let is_hopeless = suspects.values().any(|&it| it == Obstacle::DataOnBothSides);
    for (trial, run) in launches.trials().take(if is_hopeless { 1 } else { usize::MAX }) {
        let mut found = robust(launches, (trial, run), |it| &it.races);
        found.retain(|it| !is_peek(machine, it));
        if !found.is_empty() {
            return findings(machine, rule, run, &found);
        }
        // Other inputs only help to reach more code, or to make more trips.
        let (counts, graph) = (counts(run), &machine.graph);
        let in_loops: FxHashSet<usize> = graph.loops().into_iter().flat_map(|it| it.nodes).collect();
        let is_covered = |&at: &usize| {
            counts
                .get(&(at as u32))
                .is_some_and(|&it| it > usize::from(in_loops.contains(&machine.function.block_of(at))))
        };
        // A store of zeros over zeros shows nothing.
        if !run.inputs.has_zeros
            && suspects.iter().filter(|(_, it)| it.may_be_shown()).flat_map(|(insts, _)| insts).all(is_covered)
        {
            break;
        }
    }
    Vec::new()
}

/// One finding for each instruction that comes second in a race, with the nearest access before it.
fn findings(machine: &Machine, rule: RuleId, run: &Run, found: &[&Meeting]) -> Vec<Finding> {
    let line = |touch: Touch| machine.function.insts[touch.inst as usize].line;
    let races = found.iter().map(|it| (in_order(machine, it), it.byte));
    let nearest = races.sorted_by_key(|([first, second], _)| {
        (second.inst, first.inst == second.inst, second.inst.wrapping_sub(first.inst))
    });
    // The accesses before which a barrier has been advised. One that lies between the two of a later race parts that too.
    let mut places: Vec<Touch> = Vec::new();
    let finding = |([first, second], byte): ([Touch; 2], u64)| {
        let is_between =
            |place: &&Touch| place.inst <= second.inst && (first.inst < place.inst || first.laps < second.laps);
        let known = places.last().filter(is_between).copied();
        places.extend((known.is_none() && first.inst != second.inst).then_some(second));
        let repair = match known.unwrap_or(second) {
            _ if first.inst == second.inst && first.laps == second.laps => {
                "no barrier can part these: let one wave store, or use an atomic operation".to_owned()
            }
            place => format!(
                "put a barrier before line {}, where all waves pass, with a wait for LDS before it",
                line(place)
            ),
        };
        let later = if first.laps < second.laps { ", a trip later" } else { "" };
        let steps = vec![
            Remark::new(line(first), deed(first, byte)),
            Remark::new(line(second), format!("{}{later}, with no barrier between", deed(second, byte))),
        ];
        Finding::of_run(machine, rule, [first, second].map(|it| it.inst as usize), steps, repair, describe(run.inputs))
    };
    nearest.unique_by(|([_, second], _)| second.inst).map(finding).collect()
}
