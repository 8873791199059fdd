//! Races between the waves of a workgroup.
//!
//! The proof takes the addresses that `lds` works out, cuts the code into the intervals between barriers (`intervals`),
//! and compares the accesses of each (`proof`, `values`). What it leaves is a violation only if a run of all waves shows
//! it (`launches`, `witnesses`). The same runs show barriers that pair wrongly (`divergence`), and global memory that is
//! handed over too early (`handover`).

mod divergence;
mod glance;
mod handover;
mod intervals;
mod launches;
mod needless;
mod proof;
mod report;
#[cfg(test)]
mod tests;
mod values;
mod witnesses;

pub(crate) use handover::Cure;
pub use needless::{NeedlessBarrier, needless_barriers};
pub use report::{LdsState, OpenPair, Races};

use super::certified::Trusted;
use super::flat::{fetches_lds_window, with_flat_assumption};
use super::hazard::{Found, MOST_LISTED, Options};
use super::lds::layout::Layout;
use super::lds::study::{Excerpt, Probed, Study};
use super::lds::{self, cache};
use super::machine::Machine;
use super::readings;
use super::report::{Finding, Report};
use crate::reach;
use handover::Demands;
use intervals::Intervals;
use itertools::Itertools;
use launches::Launches;
use proof::{Obstacle, Prover, Suspects};
use std::collections::BTreeSet;
use waitless_ir::semantics::{Fact, Ids, Workgroup};
use waitless_ir::spec::{Builtin, RuleFamily};
use waitless_ir::{Class, Entry, Function, Mark, Remark, Rules};

/// For each instruction, whether one of some kind can run before it, or else behind it.
fn beside<'m>(machine: &'m Machine, is_before: bool, is_wanted: impl Fn(usize) -> bool) -> impl Fn(usize) -> bool + 'm {
    let (function, graph) = (machine.function, &machine.graph);
    let edges = if is_before { &graph.successors } else { &graph.predecessors };
    let own = machine.reachable().filter(|&at| is_wanted(at)).into_group_map_by(|&at| function.block_of(at));
    let whole = reach::blocks(edges, &own.keys().flat_map(|&it| edges[it].clone()).collect_vec(), None);
    move |at| {
        let block = function.block_of(at);
        whole.contains(&block)
            || own.get(&block).is_some_and(|all| if is_before { all[0] < at } else { all[all.len() - 1] > at })
    }
}

/// Whether a generic pointer may lead into LDS.
fn may_know_window(machine: &Machine) -> bool {
    let seems_global = machine.function.insts.iter().any(|it| it.marked(Mark::AssumedGlobal));
    machine.is_callable()
        || seems_global && fetches_lds_window(machine.function, machine.rules)
        || machine
            .meanings()
            .any(|it| it.is(Class::AsksForLdsWindow) || it.is(Class::GenericFlat) && it.is(Class::OnlyLds))
}

fn uses_lds(machine: &Machine) -> bool {
    let (generic, own): (Vec<_>, Vec<_>) =
        machine.meanings().filter(|it| it.lds_access().is_some()).partition(|it| it.is(Class::GenericFlat));
    let has_lds = machine.function.launch.lds_bytes.is_some_and(|it| it > 0);
    // gfx7 and gfx8 have no other way to global memory.
    let is_telling = |it: &waitless_ir::Meaning| it.is(Class::FlatToLds) && (has_lds || !it.is(Class::FlatMayBeGlobal));
    !own.is_empty()
        || generic.iter().any(is_telling) && may_know_window(machine)
        || has_lds && machine.meanings().any(|it| it.inst.is(waitless_ir::Trait::Call))
}

/// What the proof leaves of a function.
enum Proof {
    Leaves(Suspects),
    /// It cannot be started, for this reason.
    Fails(String),
}

impl Proof {
    fn holds(&self) -> bool {
        matches!(self, Proof::Leaves(suspects) if suspects.is_empty())
    }

    fn may_be_refuted(&self) -> bool {
        !matches!(self, Proof::Leaves(suspects) if !suspects.values().any(|it| it.may_be_shown()))
    }
}

fn prove(machine: &Machine, facts: &[Fact], study: &Study, layout: Option<&mut Layout>, indices: &[usize]) -> Proof {
    let Some(layout) = layout else {
        return Proof::Fails("the function has too many states to follow its addresses".into());
    };
    if let Some(fact) = &layout.unfolding.impossible {
        return Proof::Fails(format!("the fact `{fact}` cannot hold"));
    } else if let Some(at) = intervals::unpaired_half(machine) {
        let line = machine.function.insts[at].line;
        return Proof::Fails(format!("the two halves of a barrier may come out of turn on line {line}"));
    }
    let suspects = |study, layout: &mut Layout| {
        let together = Intervals::together(layout);
        Prover::new(machine, study, layout, indices).suspects(&together)
    };
    let first = suspects(study, layout);
    // To follow values costs more, so it is done only where it may finish the proof.
    if !first.is_empty() && first.values().all(|&it| it == Obstacle::Values) {
        let study = &Study::new(machine, &Excerpt::of(machine), facts, Probed::Values);
        let second = Layout::new(study, machine.rules, &BTreeSet::new()).map(|mut it| {
            let together = Intervals::together(&it);
            Prover::new(machine, study, &mut it, indices).suspects(&together)
        });
        return Proof::Leaves(second.filter(|it| it.len() < first.len()).unwrap_or(first));
    }
    Proof::Leaves(first)
}

/// Calls `work` with the layout of a function, if it has one.
fn with_layout<T: Send + Sync>(
    machine: &Machine,
    facts: &[Fact],
    work: impl FnOnce(&Study, Option<&mut Layout>, &[usize]) -> T + Send + Sync,
) -> T {
    crate::smt::afresh(|| {
        cache::with_study(machine, facts, |study, layouts, indices| {
            work(study, layouts.get(study, machine.rules, &BTreeSet::new()), indices)
        })
    })
}

/// The facts that would decide some suspects, and whether they are seen to.
fn deciding_facts(machine: &Machine, facts: &[Fact], suspects: &Suspects) -> (Vec<String>, bool) {
    let Some((&insts, &obstacle)) = suspects.iter().min_by_key(|(_, it)| **it) else { return Default::default() };
    let suffices = |text: &String| {
        let facts = facts.iter().cloned().chain(Fact::parse(text)).collect_vec();
        let workgroup = Workgroup::new(machine.function, &facts, Ids::Whole);
        workgroup.waves() > 1
            && with_layout(machine, &facts, |study, layout, indices| {
                prove(machine, &facts, study, layout, indices).holds()
            })
    };
    let is_open = Workgroup::new(machine.function, facts, Ids::Whole).size.is_none();
    let is_unbounded = is_open && machine.function.launch.max_size.is_none_or(|it| it > 512);
    let mut sizes = lds::smaller_workgroups(machine.function).filter(|_| is_unbounded && obstacle > Obstacle::Shape);
    let reads_size = machine.function.launch.size_argument.is_some()
        || machine.function.launch.user_sgpr(waitless_ir::UserSgpr::DispatchPtr).is_some();
    let texts = match (sizes.find(suffices), obstacle) {
        (Some(size), _) => return (vec![size], true),
        (_, Obstacle::Call | Obstacle::Values) => Vec::new(),
        (_, Obstacle::Shape) => vec!["workgroup_size_x == X".into(), "workgroup_size_y == Y".into()],
        (_, Obstacle::Arguments) if is_open && reads_size => vec!["workgroup_size_x == X".into()],
        _ if insts[0] == insts[1] => vec![format!("{} >> N == wave", lds::address_fact(machine, insts[0]))],
        _ => insts
            .iter()
            .zip(["< N", ">= N"])
            .map(|(&at, bound)| format!("{} {bound}", lds::address_fact(machine, at)))
            .collect(),
    };
    (texts, false)
}

/// Adds what is known of the races of a kernel, with its callees laid into it.
fn examine(function: &Function, rules: &Rules, options: &Options, report: &mut Report) {
    let machine = &Machine::new(function, rules);
    let facts = &lds::facts(machine, options, &mut Found::default());
    let [race, divergent] = [Builtin::LdsRace, Builtin::DivergentBarrier]
        .map(|it| rules.builtin(it).filter(|&it| options.checks(it, rules)));
    let is_alone = Workgroup::new(function, facts, Ids::Whole).waves() == 1;
    let writes = || machine.meanings().any(|it| lds::study::Kind::of(it).is_some_and(|it| it.writes));
    let uses_lds = uses_lds(machine);
    let proves = race.filter(|_| uses_lds && !is_alone && writes());
    let divergent =
        divergent.filter(|_| !is_alone && machine.meanings().filter(|it| it.is(Class::BarrierArrive)).count() > 1);
    let demands = Demands::new(machine, options).filter(|_| !is_alone);
    if race.is_some() {
        report.races.lds = report.races.lds.max(if uses_lds { LdsState::Free } else { LdsState::Unused });
    }
    if proves.is_none() && divergent.is_none() && demands.is_none() {
        return;
    }
    let (mut findings, mut open) = (Vec::<Finding>::new(), Vec::new());
    let mut seek_witnesses = |layout: Option<&Layout>, proof: Option<Proof>| {
        let is_open = proof.as_ref().is_some_and(|it| !it.holds());
        let may_be_shown = proof.as_ref().is_some_and(Proof::may_be_refuted);
        let may_mismatch =
            layout.is_none_or(|it| it.meetings.may_mismatch) && (divergent.is_some() || proves.is_some());
        let launches = (may_be_shown || may_mismatch || demands.is_some())
            .then(|| Launches::new(machine, facts, layout))
            .flatten();
        if let Some(layout) = layout.filter(|_| proves.is_some() && !is_open) {
            report.assumptions.extend(lds::assumptions(layout, true).map(String::from));
            report.certified.trusted.insert(Trusted::Lds);
        }
        let Some(launches) = &launches else { return proof };
        if let Some(rule) = proves.filter(|_| may_be_shown || may_mismatch) {
            let suspects = if let Some(Proof::Leaves(it)) = &proof { it } else { &Suspects::new() };
            findings.extend(witnesses::races(machine, rule, launches, suspects));
        }
        for (trial, run) in launches.trials().take(if may_mismatch { usize::MAX } else { 0 }) {
            let (all, has_wrong) =
                (divergence::mismatches(run), |run| divergence::mismatches(run).iter().any(|it| it.is_wrong()));
            let wrong = all.iter().find(|it| it.is_wrong()).filter(|_| launches.trial(trial).all(has_wrong));
            open.extend(all.iter().map(|it| it.lines(machine)));
            if let Some((mismatch, rule)) = wrong.zip(divergent) {
                findings.push(mismatch.finding(machine, rule, run));
                break;
            }
        }
        findings.extend(demands.iter().flat_map(|it| it.faults(launches, options)).map(|(finding, _)| finding));
        proof
    };
    let proof = match proves.filter(|_| facts.is_empty()).and_then(|_| glance::glance(machine)) {
        Some((layout, suspects)) => seek_witnesses(Some(&layout), Some(Proof::Leaves(suspects))),
        None => with_layout(machine, facts, |study, mut layout, indices| {
            let proof = proves.map(|_| prove(machine, facts, study, layout.as_deref_mut(), indices));
            seek_witnesses(layout.as_deref(), proof)
        }),
    };
    let is_race = |it: &Finding| race.is_some_and(|rule| it.rule == rules.rules[rule].name);
    match proof {
        Some(_) if findings.iter().any(is_race) => report.races.lds = LdsState::Racy,
        Some(Proof::Fails(reason)) => report.races.leave_open([function.line; 2], reason),
        Some(Proof::Leaves(suspects)) => {
            for (insts, obstacle) in suspects.iter().sorted_by_key(|(_, it)| **it) {
                report.races.leave_open(insts.map(|at| function.insts[at].line), obstacle.to_string());
            }
            let reason = "waves pass different numbers of barriers, and these two meet";
            open.into_iter().take(1).for_each(|lines| report.races.leave_open(lines, reason.into()));
            (report.races.facts, report.races.facts_suffice) = deciding_facts(machine, facts, &suspects);
        }
        None => {}
    }
    report.omitted += findings.len().saturating_sub(MOST_LISTED);
    for finding in findings.into_iter().take(MOST_LISTED) {
        let is_error = rules.rules.position(|it| it.name == finding.rule).is_some_and(|it| rules.is_error(it));
        let list = if is_error { &mut report.findings } else { &mut report.warnings };
        list.extend((!list.iter().any(|it| (&it.rule, it.line) == (&finding.rule, finding.line))).then_some(finding));
    }
}

/// Checks one wave's hazards as [`super::check`] does, and then what the waves of a workgroup do to each other.
pub fn check_workgroup(function: &Function, rules: &Rules, options: &Options) -> Report {
    let mut report = super::check(function, rules, options);
    if !options.families.contains(&RuleFamily::Races) {
        return report;
    }
    let is_readable = function.unsupported.is_empty() && !function.has_virtual_registers;
    if is_readable && function.entry != Entry::Callable {
        let function = &*with_flat_assumption(function, rules, options);
        let others = readings::others(function, rules).unwrap_or_default();
        let all = [(function, rules)].into_iter().chain(others.iter().map(|it| (&it.function, it.rules(rules))));
        // Of the readings with one size of a wave, the last has the callees.
        let by_size = all.map(|it| (it.0.target.wave_size(), it)).collect::<std::collections::BTreeMap<_, _>>();
        by_size.into_values().for_each(|(function, rules)| examine(function, rules, options, &mut report));
    } else if options.demands_races && !function.is_private && uses_lds(&Machine::new(function, rules)) {
        let reason = "races are decided only in kernels whose registers are allocated, and in what those call";
        report.unknowns.push(Remark::new(function.line, reason));
    }
    let is_handed_over = |it: &Finding| {
        [Builtin::LdsHandover, Builtin::LdsReuse]
            .iter()
            .any(|&own| rules.builtin(own).is_some_and(|own| rules.rules[own].name == it.rule))
    };
    if report.findings.iter().any(is_handed_over) {
        report.races.lds = LdsState::Racy;
    }
    let open = report.races.undecided.iter().filter(|_| options.demands_races);
    let remark = |OpenPair { lines: [other, line], reason }: &OpenPair| {
        Remark::new(*line, format!("this may race with line {other}: {reason}"))
    };
    report.unknowns.extend(open.map(remark));
    report.assumptions = report.assumptions.into_iter().unique().collect();
    report.conclude()
}

/// What would mend the hand-overs of global memory that fall short.
pub(crate) fn cures(machine: &Machine, options: &Options) -> Vec<Cure> {
    let Some(demands) = Demands::new(machine, options).filter(|_| machine.function.unsupported.is_empty()) else {
        return Vec::new();
    };
    let facts = &lds::facts(machine, options, &mut Found::default());
    with_layout(machine, facts, |_, layout, _| {
        let launches = Launches::new(machine, facts, layout.as_deref());
        launches.iter().flat_map(|it| demands.faults(it, options)).map(|(_, cure)| cure).collect()
    })
}
