//! One pass over a function that mends each hazard as it meets it, and goes on from the mended state.

use super::changes::Reason;
use super::edits::{Edits, lower};
use crate::check::advice::LaxWait;
use crate::check::counters::{self, Counters};
use crate::check::hazard::{Cause, Hazard, Options};
use crate::check::machine::{Effect, Machine};
use crate::check::readings::Reading;
use crate::check::sequences::{self, Encounter, Sequences};
use itertools::Itertools;
use waitless_ir::spec::{Counts, FOREVER, Repair, RuleId, SequenceId};
use waitless_ir::{Field, Inst, Reg, Rules, Value};

/// Visits the blocks in order, each with what its predecessors have left, and `looped` at the head of a loop.
fn sweep<T: Clone>(
    machine: &Machine,
    entry: Vec<T>,
    looped: Option<Vec<Option<Vec<T>>>>,
    join: fn(&mut Vec<T>, &[T]) -> bool,
    mut step: impl FnMut(&mut Vec<T>, usize),
) {
    let graph = &machine.graph;
    let mut before: Vec<Vec<T>> = vec![Vec::new(); graph.rank.len()];
    before[0] = entry;
    for &block in &graph.order {
        let mut state = std::mem::take(&mut before[block]);
        let is_header = graph.predecessors[block].iter().any(|&from| graph.is_back_edge(from, block));
        if let Some(looped) = looped.as_ref().filter(|_| is_header) {
            join(&mut state, looped[block].as_deref().unwrap_or_default());
        }
        machine.function.blocks[block].insts.clone().for_each(|index| step(&mut state, index));
        graph.successors[block].iter().for_each(|&next| _ = join(&mut before[next], &state));
    }
}

/// Waits for the pending operations that break a rule that is due.
pub(super) fn counters(edits: &mut Edits, options: &Options, with_loops: bool, is_due: impl Fn(RuleId) -> bool) {
    let (machine, rules) = (edits.machine, edits.machine.rules);
    let analysis = Counters::new(machine, options);
    let looped = with_loops.then(|| analysis.invariants(machine));
    sweep(machine, analysis.entry(machine), looped, counters::join, |tokens, index| {
        let (meaning, effect, mut waits) = (machine.meaning(index), &machine.effects[index], Counts::new());
        edits.reason = Reason::Warning;
        for token in tokens.iter().filter(|it| it.track.is_pending_at(effect, rules)) {
            if let Some(conflict) =
                analysis.conflict(token.subject, token.track.own.event, meaning).filter(|it| is_due(it.rule))
            {
                edits.reason = edits.reason.min(Reason::of(conflict.rule, rules));
                lower(&mut waits, token.track.own.weakest_wait(rules));
            }
        }
        if !waits.is_empty() {
            edits.wait(index, &waits);
            let wait = Effect { waits, ..Effect::default() };
            tokens.retain(|token| token.track.survives(&wait, rules));
        }
        analysis.step(tokens, index, meaning, effect, |_, _| true);
    });
}

/// Lowers each of the author's waits that is one too high for one of these hazards.
pub(super) fn lax_waits<'h>(edits: &mut Edits, hazards: impl Iterator<Item = &'h Hazard>) {
    let machine = edits.machine;
    for (hazard, LaxWait { index, counter, counts: [old, new] }) in
        hazards.filter_map(|it| Some((it, LaxWait::of(machine, it)?)))
    {
        if old == new + 1 {
            edits.reason = Reason::of(hazard.rule, machine.rules);
            edits.wait(index + 1, &[(counter, new)]);
        }
    }
}

/// Waits for each producer among these hazards, before the first of its consumers.
pub(super) fn listed<'h>(edits: &mut Edits, hazards: impl Iterator<Item = &'h Hazard>) {
    let nearest_first = hazards.sorted_by_key(|it| it.consumer.wrapping_sub(it.producer.map_or(0, |it| it + 1)));
    for hazard in nearest_first.unique_by(|it| it.producer) {
        if let Some(track) = hazard.cause.track() {
            edits.reason = Reason::of(hazard.rule, edits.machine.rules);
            edits.wait(hazard.consumer, &[track.own.weakest_wait(edits.machine.rules)]);
        }
    }
}

/// Breaks the sequences of the rules that are due.
pub(super) fn sequences(edits: &mut Edits, options: &Options, with_loops: bool, is_due: impl Fn(RuleId) -> bool) {
    let (machine, rules) = (edits.machine, edits.machine.rules);
    let analysis = Sequences::new(machine, options);
    let looped = with_loops.then(|| analysis.invariants(machine));
    sweep(machine, analysis.entry(machine), looped, sequences::join, |matches, index| {
        let mut tried = Vec::new();
        loop {
            let mut strikes = Vec::new();
            analysis.step(&mut matches.clone(), index, machine.meaning(index), |partial, outcome| {
                let at = partial.stage.sequence;
                if let Encounter::Strikes(missing, ..) = outcome
                    && is_due(rules.sequences[at].rule)
                    && !tried.contains(&at)
                {
                    strikes.push((at, missing, partial.origin));
                }
                true
            });
            // Nops go last, as whatever else is inserted shortens them.
            let is_nops = |at: SequenceId| matches!(rules.sequences[at].repair, Repair::Nops);
            let first = strikes.into_iter().min_by_key(|&(at, missing, _)| (is_nops(at), u8::MAX - missing));
            let Some((at, missing, origin)) = first else { break };
            tried.push(at);
            edits.reason = Reason::of(rules.sequences[at].rule, rules);
            let repair = &rules.sequences[at].repair;
            for inst in mend(edits, repair, index, missing, origin.map(|it| it as usize)) {
                analysis.advance(matches, rules.meaning(&inst), &mut |_, _| true);
            }
            if matches!(repair, Repair::Insert { after_producer: true, .. }) {
                matches.retain(|partial| partial.stage.sequence != at);
            }
        }
        analysis.step(matches, index, machine.meaning(index), |_, _| true);
    });
}

/// Mends the hazards of a reading that holds callees. What a callee lacks goes before the call.
pub(super) fn across_calls(edits: &mut Edits, reading: &Reading, hazards: impl Iterator<Item = Hazard>) {
    let rules = edits.machine.rules;
    let missing = |hazard: &Hazard| if let Cause::Sequence(_, missing) = hazard.cause { missing } else { FOREVER };
    let worst_first = hazards.sorted_by_key(|it| std::cmp::Reverse(missing(it)));
    for hazard in worst_first.unique_by(|it| reading.home(it.consumer).index) {
        let home = reading.home(hazard.consumer);
        edits.reason = Reason::of(hazard.rule, rules);
        match hazard.cause {
            Cause::Pending(track) | Cause::Owed(_, track) => {
                let (counter, count) = track.own.weakest_wait(rules);
                edits.wait(home.index, &[(counter, if home.is_in_callee { 0 } else { count })]);
            }
            Cause::Sequence(at, missing) => {
                let repair = &rules.sequences[at].repair;
                let changes_consumer = matches!(repair, Repair::Lower(_) | Repair::Cpol(_) | Repair::Swap(_));
                if !(home.is_in_callee && changes_consumer) {
                    mend(edits, repair, home.index, missing, hazard.producer.map(|it| reading.home(it).index));
                }
            }
        }
    }
}

/// Applies a repair, and returns what now runs directly before the consumer and did not before.
fn mend(edits: &mut Edits, repair: &Repair, consumer: usize, missing: u8, producer: Option<usize>) -> Vec<Inst> {
    let (rules, mut own) = (edits.machine.rules, edits.inst(consumer).clone());
    let parse = |text: &str| Inst::parse(text, rules).ok();
    let added: Vec<Inst> = match repair {
        Repair::Nops if missing == FOREVER => Vec::new(),
        Repair::Nops => return edits.pad(consumer, missing),
        Repair::Wait(counts) => {
            edits.wait(consumer, counts);
            return rules.wait_insts(counts);
        }
        Repair::Pad(text) => {
            parse(text).map_or(Vec::new(), |inst| vec![inst; if missing == FOREVER { 1 } else { missing.into() }])
        }
        Repair::Insert { lines, borrow, after_producer } => {
            let borrowed = borrow.and_then(|field| own.reg(field));
            let borrowed = borrowed.map_or("v0".into(), |reg| Reg::words(reg.first_word(), 1).to_string());
            let insts = lines.iter().filter_map(|line| parse(&line.replace("v0", &borrowed))).collect();
            match producer.filter(|_| *after_producer) {
                Some(producer) => {
                    edits.insert_after(producer, insts);
                    Vec::new()
                }
                None => insts,
            }
        }
        Repair::Lower(field) => {
            own.set_imm(*field, (own.imm(*field).unwrap_or(0) - i64::from(missing)).max(0));
            Vec::new()
        }
        Repair::Cpol(bits) => {
            own.set_imm(Field::Cpol, rules.meaning(&own).value(*bits));
            Vec::new()
        }
        Repair::Swap(field) => {
            let (before, after) = use_another_register(&mut own, *field, rules).unwrap_or_default();
            after.into_iter().for_each(|inst| edits.insert_after(consumer, vec![inst]));
            Vec::from_iter(before)
        }
    };
    edits.replace(consumer, own);
    edits.insert_before(consumer, added.iter().cloned());
    added
}

/// Moves a source to another VGPR: into the result if that is free, or else by a swap that is undone afterwards.
fn use_another_register(inst: &mut Inst, field: Field, rules: &Rules) -> Option<(Option<Inst>, Option<Inst>)> {
    let (old, result) = (inst.reg(field)?, inst.reg(Field::Vdst)?.slice(0, 1)?);
    let is_used = |reg: Reg, by: &Inst| {
        by.operands.iter().any(|it| it.field != field && it.reg().is_some_and(|it| it.overlaps(reg)))
    };
    let (new, before, after) = if inst.reads().any(|read| read.overlaps(result)) {
        let mut lowest = (0..7).filter_map(|number| Reg::VGPRS.slice(number, 1));
        let new = lowest.find(|&reg| !is_used(reg, inst) && !is_used(old, inst))?;
        let swap = Inst::parse(&format!("v_swap_b32 {new}, {old}"), rules).ok();
        (new, swap.clone(), swap)
    } else {
        (result, Inst::parse(&format!("v_mov_b32_e32 {result}, {old}"), rules).ok(), None)
    };
    inst.operands.iter_mut().find(|it| it.field == field)?.value = Value::Reg(new);
    Some((before, after))
}
