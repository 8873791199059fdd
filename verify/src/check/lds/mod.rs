//! LDS accesses that may overlap an operation in flight.
//!
//! There are three rules. A copy between memory and LDS must be over before its own wave touches the same bytes. A
//! write must be over when its wave arrives at a barrier after which another wave touches them. So must a read be,
//! if another wave then writes them.
//!
//! Most code has nothing in flight at those places, which one pass shows. Otherwise the function is unfolded so that
//! addresses are known (`layout`), each operation is followed while it may be pending (`flight`), the barriers of
//! different waves are paired (`meeting`), and the bytes are compared (`overlap`). What is left is a violation only
//! if z3 finds a run that has it (`witness`). Where z3 refutes the run instead, the branches that it needed for that
//! are remembered in the next unfolding.

pub(super) mod cache;
pub(super) mod flight;
pub(super) mod layout;
pub(super) mod meeting;
pub(super) mod overlap;
mod spills;
pub(super) mod study;
#[cfg(test)]
mod tests;
pub(super) mod walk;
mod witness;

use crate::certify::{Goal, certify};
use crate::check::certified::Trusted;
use crate::check::hazard::{Cause, Doubt, Found, Hazard, Options, SATURATION};
use crate::check::invariants::lds_certificate;
use crate::check::machine::Machine;
use crate::symbolic::Effort;
use flight::{Conflict, Flights, Steps};
use itertools::Itertools;
use layout::Layout;
use std::collections::BTreeSet;
pub(crate) use study::LDS_MEMORY;
use waitless_ir::semantics::{Fact, Ids};
use waitless_ir::{Class, Field, Function, Remark};
use witness::{Judgement, Witnesses};

/// How often the function is unfolded anew, with more branches remembered.
const MOST_ROUNDS: usize = 6;

const SCOPES: &str = "accesses that its alias scopes keep apart do not overlap";
const WHOLE_WAVES: &str = "its workgroups are made of whole waves";
const LINEAR: &str = "its workgroups have one dimension and are made of whole waves";
const SAME_START: &str = "all waves start with the same scalar registers, but for their ids";
const SAME_LOADS: &str = "waves that make the same plain load from LDS or global memory get the same value";
const IN_STEP: &str =
    "waves pass equally many barriers, and go the same way at the same test unless it depends on their ids";

/// Reads the user's facts, and lists those that are about this function.
pub(crate) fn facts(machine: &Machine, options: &Options, found: &mut Found) -> Vec<Fact> {
    let function = machine.function;
    let is_on = |line: u32| machine.meanings().any(|it| function.written_line(it.inst) == line && !it.is(Class::Inert));
    let mut facts = Vec::new();
    for text in &options.facts {
        match Fact::parse(text) {
            Ok(fact) if fact.line().is_some_and(|line| !is_on(line)) => {
                let line = fact.line().unwrap_or_default();
                let lines = function
                    .insts
                    .iter()
                    .map(|inst| function.written_line(inst))
                    .filter(|&it| it > 0)
                    .minmax()
                    .into_option();
                let reason =
                    format!("the fact `{text}` must name the line of an instruction other than a wait or a nop");
                let is_inside = lines.is_some_and(|(first, last)| (first..=last).contains(&line));
                let own = function
                    .insts
                    .iter()
                    .find(|it| function.written_line(it) >= line)
                    .filter(|_| !function.written_lines.is_empty());
                found.unknowns.extend(is_inside.then_some(Remark { line: own.map_or(line, |it| it.line), reason }));
            }
            Ok(fact) => {
                found.assume(&format!("the user states: {}", fact.text));
                facts.push(fact);
            }
            Err(reason) => found.unknowns.push(Remark { line: function.line, reason }),
        }
    }
    facts
}

/// Adds the LDS hazards of a function.
pub(crate) fn hazards(machine: &Machine, options: &Options, facts: &[Fact], found: &mut Found) {
    if !options.lds || !Steps::may_be_needed(machine) {
        return;
    }
    found.certified.trusted.insert(Trusted::Lds);
    if found.certified.invariants {
        let Machine { function, rules, .. } = machine;
        let goal = Goal { function, rules, is_checked: &|_| false, explains: options.keeps_obligations };
        found.confirm(certify(&goal, &lds_certificate(machine)), true);
    }
    let Some(steps) = Steps::new(machine, options) else { return };
    if options.effort == Effort::None {
        return steps.give_up(machine, "their addresses have not been compared", found);
    }
    let is_settled = found.hazards.iter().any(|it| it.is_certain(machine.rules));
    let effort = if is_settled && options.effort == Effort::Full { Effort::Reduced } else { options.effort };
    crate::smt::afresh(|| follow(machine, &steps, facts, effort, found));
}

fn follow(machine: &Machine, steps: &Steps, facts: &[Fact], effort: Effort, found: &mut Found) {
    cache::with_study(machine, facts, |study, layouts, indices| {
        let (mut remembered, mut witnesses) = (BTreeSet::new(), Witnesses::new(effort));
        for round in 1.. {
            let Some(layout) = layouts.get(study, machine.rules, &remembered) else {
                return steps.give_up(machine, "the function has too many states to follow its addresses", found);
            };
            if let Some(fact) = &layout.unfolding.impossible {
                let reason = format!("the fact `{fact}` cannot hold");
                return found.unknowns.push(Remark { line: machine.function.line, reason });
            }
            let mut flights = Flights::follow(machine, steps, &study.program, layout, indices, effort);
            let judgements = match effort {
                Effort::Brief => vec![Judgement::Untried; flights.conflicts.len()],
                _ => witnesses.judge_all(machine.rules, study, layout, &mut flights.conflicts),
            };
            let errors = flights.conflicts.iter().zip(&judgements).filter(|(it, _)| machine.rules.is_error(it.rule));
            // Once one conflict is real, ruling out the others would not change the verdict.
            let is_settled = errors.clone().any(|(_, judgement)| matches!(judgement, Judgement::Real(_)));
            let before = remembered.len();
            remembered.extend(errors.flat_map(|(_, judgement)| judgement.refuting_branches()));
            // A larger unfolding would use up z3's budget again.
            if is_settled || remembered.len() == before || round == MOST_ROUNDS || layout.overlaps.is_spent(effort) {
                return report(machine, layout, indices, &flights, judgements, found);
            }
        }
    });
}

/// Whether two LDS accesses of one wave may touch the same byte, whenever each of them runs.
pub fn may_overlap(machine: &Machine, options: &Options, first: usize, second: usize) -> bool {
    let facts = facts(machine, options, &mut Found::default());
    cache::with_study(machine, &facts, |study, layouts, indices| {
        let site = |at| indices.binary_search(&at).ok().filter(|it| study.accesses.contains_key(it));
        let known = layouts.get(study, machine.rules, &BTreeSet::new()).zip(site(first).zip(site(second)));
        known.is_none_or(|(layout, (first, second))| layout.may_ever_overlap(&study.program, first, second))
    })
}

fn report(
    machine: &Machine,
    layout: &Layout,
    indices: &[usize],
    flights: &Flights,
    judgements: Vec<Judgement>,
    found: &mut Found,
) {
    let (function, rules) = (machine.function, machine.rules);
    let signals = function.insts.iter().any(|inst| rules.meaning(inst).is(Class::LdsBarrier));
    let mut trusts_scopes = flights.trusts_scopes;
    for (conflict, judgement) in flights.conflicts.iter().zip(judgements) {
        let &Conflict { rule, producer, consumer, track, .. } = conflict;
        let mut hazard = Hazard::new(rule, Some(producer), consumer, Cause::Pending(track));
        let access = indices[layout.access(conflict.overlap.second).inst];
        let line = function.insts[access].line;
        let doubt = match judgement {
            Judgement::Real(_) if signals && conflict.is_copy => Some("barriers in LDS are not followed".into()),
            Judgement::Real(note) => {
                hazard.path = conflict.instructions(function, layout);
                hazard.notes.push((access, note));
                None
            }
            _ if conflict.overlap.is_scoped => {
                trusts_scopes = true;
                continue;
            }
            Judgement::Doubtful(why, _) => Some(format!("it may overlap line {line}, {why}")),
            Judgement::Untried => Some(format!("it may overlap line {line}; other overlaps were examined first")),
        };
        hazard.notes.extend(doubt.as_ref().map(|_| (access, "this may touch the same bytes".into())));
        found.hazards.push(Hazard { doubt: doubt.map(Doubt::Other), ..hazard });
    }
    let own = flights.saturates.then_some(SATURATION).into_iter().chain(trusts_scopes.then_some(SCOPES));
    own.chain(assumptions(layout, flights.meets)).for_each(|text| found.assume(text));
}

/// What a layout rests on, for a proof about one wave or about several.
pub(super) fn assumptions(layout: &Layout, is_about_several: bool) -> impl Iterator<Item = &'static str> + use<> {
    let workgroup = &layout.workgroup;
    let all = [
        (
            workgroup.is_kernel && workgroup.size.is_none(),
            if workgroup.ids == Ids::Linear { LINEAR } else { WHOLE_WAVES },
        ),
        (is_about_several && workgroup.is_kernel, SAME_START),
        (is_about_several, SAME_LOADS),
        (is_about_several, IN_STEP),
    ];
    all.into_iter().filter_map(|(is_made, text)| is_made.then_some(text))
}

/// The start of a fact about the address of an access.
pub(crate) fn address_fact(machine: &Machine, index: usize) -> String {
    let inst = &machine.function.insts[index];
    let is_copy = machine.meaning(index).lds_access().is_some_and(|it| it.copy);
    let own = inst.reg(Field::Addr).or(inst.reg(Field::Vaddr)).filter(|_| !is_copy).and_then(|it| it.slice(0, 1));
    format!("{}: {}", machine.function.written_line(inst), own.map_or("m0".into(), |it| it.to_string()))
}

/// The facts that would bound a function's workgroups further than it does itself, the weakest first.
pub(crate) fn smaller_workgroups(function: &Function) -> impl Iterator<Item = String> {
    let is_open =
        |size: &u32| function.launch.size.is_none() && function.launch.max_size.is_none_or(|most| most > *size);
    [512, 256, 128, 64].into_iter().filter(is_open).map(|size| format!("workgroup_size <= {size}"))
}
