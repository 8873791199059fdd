//! Adds what a function lacks: waits, nops, cache operations and scope bits.
//!
//! Repair goes in rounds, each for the first kind of hazard that is left: the ordering rules, whose cache operations
//! have to be waited for; then pending operations; then LDS; and last wait states, towards which every wait counts.
//! A round only strengthens the code. At the end, what was added is weakened as far as the proof allows.

mod changes;
mod edits;
mod facts;
mod shared;
mod sweep;

pub(crate) use changes::changes;
pub use changes::{Change, Reason};
pub use facts::Facts;
pub(crate) use shared::unify;

use crate::check::hazard::{Cause, Found, Hazard, Options};
use crate::check::machine::Machine;
use crate::check::races::{self, Cure};
use crate::check::readings;
use crate::check::{analyse::analyse, analyse::hazards, left_pending};
use crate::edit::needless::{apply, weaken};
use crate::symbolic::Effort;
use edits::Edits;
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::spec::{Builtin, Level, RuleFamily, RuleId};
use waitless_ir::{Block, Class, Field, Format, Function, Inst, Opcode, Rules};

/// More rounds than any repair that gets somewhere takes.
const MOST_ROUNDS: usize = 1000;
/// How often the other readings of a function are turned to.
const MOST_READINGS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Ordering,
    Pending,
    Lds,
    WaitStates,
}

fn phase(hazard: &Hazard, rules: &Rules) -> Phase {
    let rule = &rules.rules[hazard.rule];
    match (hazard.cause, rule.builtin) {
        (Cause::Sequence(..), _) if rule.family == RuleFamily::Ordering => Phase::Ordering,
        (Cause::Sequence(..), _) => Phase::WaitStates,
        (_, Some(Builtin::LdsCopy | Builtin::LdsHandover | Builtin::LdsReuse)) => Phase::Lds,
        _ => Phase::Pending,
    }
}

/// The hard wait that a soft one stands for.
fn hardened(inst: &Inst) -> Option<&'static Opcode> {
    Opcode::named(inst.opcode.name.strip_suffix("_soft")?)
}

/// Whether each rule is to be mended.
type Mends = IndexVec<RuleId, bool>;

/// Strengthens a function until the rules that `mends` marks hold, or nothing more can be done.
fn strengthen(mut function: Function, rules: &Rules, format: Format, options: &Options, mends: &Mends) -> Function {
    let mut last = None;
    for _ in 0..MOST_ROUNDS {
        let machine = Machine::new(&function, rules);
        let due = |found: Found| found.hazards.into_iter().filter(|it| mends[it.rule]).collect_vec();
        // LDS addresses take long to work out, and the waits for fences and registers leave few to ask about.
        let quick = Some(due(analyse(&machine, options, false)));
        let quick = quick.filter(|quick| quick.iter().any(|it| phase(it, rules) < Phase::Lds));
        let left = quick.unwrap_or_else(|| due(hazards(&machine, options)));
        let mut edits = Edits::new(&machine, format);
        let phases = left.iter().map(|it| phase(it, rules)).sorted().dedup();
        for current in phases {
            // A first sweep leaves loops aside, so that it does not pad against what it is about to mend.
            let with_loops = last.replace(current) == Some(current);
            let is_due = |rule: RuleId| mends[rule];
            let is_ordering = |rule: RuleId| mends[rule] && rules.rules[rule].family == RuleFamily::Ordering;
            let sweep = |edits: &mut Edits, with_loops| match current {
                Phase::Ordering => sweep::sequences(edits, options, with_loops, is_ordering),
                Phase::Pending => sweep::counters(edits, options, with_loops, is_due),
                Phase::Lds => sweep::listed(edits, left.iter().filter(|it| phase(it, rules) == current)),
                Phase::WaitStates => sweep::sequences(edits, options, with_loops, is_due),
            };
            sweep(&mut edits, with_loops);
            if edits.is_empty() && !with_loops {
                sweep(&mut edits, true);
            }
            if !edits.is_empty() {
                break;
            }
        }
        if edits.is_empty() {
            break;
        }
        function = edits.apply();
    }
    function
}

/// Which of a target's rules are mended.
fn mended_rules(rules: &Rules, options: &Options) -> Mends {
    rules.rules.iter().map(|rule| rule.level == Level::Error || !options.keep_warnings).collect()
}

/// The function with what it lacks, and with its fences and soft waits lowered. One that needs nothing is unchanged.
///
/// The result is not proved, and is not safe where no repair is known or there is no place for one.
pub fn repair(function: &Function, rules: &Rules, format: Format, options: &Options) -> Function {
    let mut current = repair_alone(function, rules, format, options);
    for _ in 0..MOST_READINGS {
        let assumed = crate::with_flat_assumption(&current, rules, options);
        let closed = close_ends(&assumed, rules, format, options);
        let mended = closed.or_else(|| mend_a_reading(&assumed, rules, format, options));
        let Some(mended) = mended.or_else(|| complete_handovers(&assumed, rules, format, options)) else { break };
        current = strengthen(mended, rules, format, options, &mended_rules(rules, options));
    }
    current
}

/// Completes what may be pending where control runs off the end, if anything may.
fn close_ends(function: &Function, rules: &Rules, format: Format, options: &Options) -> Option<Function> {
    let machine = Machine::new(function, rules);
    let mut edits = Edits::new(&machine, format);
    for (block, tokens) in left_pending(&machine, options).into_iter().into_group_map() {
        let counts = tokens.iter().map(|it| it.track.own.weakest_wait(rules)).collect_vec();
        match function.blocks[block].insts.clone().last() {
            Some(last) => edits.insert_after(last, rules.wait_insts(&counts)),
            // A branch leads to the end itself, so the wait has to stand before that branch.
            None => {
                let lasts =
                    machine.graph.predecessors[block].iter().filter_map(|&it| function.blocks[it].insts.clone().last());
                lasts.for_each(|last| edits.wait(last, &counts));
            }
        }
    }
    (!edits.is_empty()).then(|| edits.apply())
}

/// Adds what the hand-overs of global memory lack, if any lacks something.
fn complete_handovers(function: &Function, rules: &Rules, format: Format, options: &Options) -> Option<Function> {
    let machine = Machine::new(function, rules);
    let mut edits = Edits::new(&machine, format);
    for cure in races::cures(&machine, options) {
        match cure {
            Cure::Wait(barrier, count) => edits.wait(barrier, &[count]),
            Cure::Invalidate(barrier, lines) => {
                edits.insert_after(barrier, lines.iter().flat_map(|it| Inst::parse(it, rules)).collect())
            }
        }
    }
    (!edits.is_empty()).then(|| edits.apply())
}

/// Mends the first of the function's other readings that lacks something.
fn mend_a_reading(function: &Function, rules: &Rules, format: Format, options: &Options) -> Option<Function> {
    let readings = readings::others(function, rules).ok().filter(|it| !it.is_empty())?;
    let is_lacking = |reading: &readings::Reading| {
        let found = reading.hazards(rules, &Options { lds: false, ..options.clone() });
        found.iter().any(|it| is_evident(it, &reading.function, reading.rules(rules)))
    };
    if !readings.iter().any(is_lacking) && is_fine(&crate::check(function, rules, &options.uncertified()), options) {
        return None;
    }
    readings.iter().find_map(|reading| {
        let (own, mends) = (reading.rules(rules), mended_rules(reading.rules(rules), options));
        let due = reading.hazards(rules, options).into_iter().filter(|it| mends[it.rule]).collect_vec();
        let read = due.first().map(|_| function.retargeted(&reading.function.target))?;
        let mended = if reading.homes.is_some() {
            let machine = Machine::new(&read, own);
            let mut edits = Edits::new(&machine, format);
            sweep::across_calls(&mut edits, reading, due.into_iter());
            edits.apply()
        } else {
            strengthen(read.clone(), own, format, options, &mends)
        };
        let is_same = mended.insts.len() == read.insts.len()
            && mended.insts.iter().zip(&read.insts).all(|(new, old)| new.same_as(old));
        (!is_same).then(|| mended.retargeted(&function.target))
    })
}

/// Whether a hazard is an error that no choice of path avoids, so that z3 need not be asked whether its path can run.
fn is_evident(hazard: &Hazard, function: &Function, rules: &Rules) -> bool {
    let is_straight =
        hazard.is_straight(function) || hazard.producer.is_none() && function.block_of(hazard.consumer) == 0;
    is_straight && hazard.is_certain(rules) && !readings::is_left_to_callers(hazard, function)
}

/// Whether a report leaves nothing to mend.
fn is_fine(report: &crate::Report, options: &Options) -> bool {
    report.verdict == crate::Verdict::Safe && (options.keep_warnings || report.warnings.is_empty())
}

/// Repairs a function by itself, for its own target.
fn repair_alone(function: &Function, rules: &Rules, format: Format, options: &Options) -> Function {
    let is_request = |inst: &Inst| rules.meaning(inst).is(Class::Lowered);
    // Code that has no waits yet shows no intent, so nothing is assumed of its FLAT accesses.
    let has_waits = function.insts.iter().any(|inst| rules.wait_form(inst).is_some());
    let assumed = has_waits.then(|| crate::with_flat_assumption(function, rules, options).into_owned());
    let mut current = assumed.filter(|it| it.unsupported == function.unsupported).unwrap_or_else(|| function.clone());
    let is_unfinished = function.insts.iter().any(|inst| is_request(inst) || hardened(inst).is_some());
    // Requests order nothing yet, so what is in flight in LDS before they are lowered says little.
    let (machine, thorough) = (Machine::new(&current, rules), options);
    let options = &Options { effort: Effort::Brief, ..options.clone() };
    let hasty = &Options { effort: Effort::None, ..options.clone() };
    let before = if is_unfinished { analyse(&machine, options, false) } else { hazards(&machine, hasty) };
    let mut mends = mended_rules(rules, options);
    // A hazard may lie only on paths that cannot run. LDS addresses are the slowest to tell, and so are asked last.
    let is_safe = |lds: bool| {
        let quick = Options { lds: lds && thorough.lds, ..thorough.uncertified() };
        is_fine(&crate::check(function, rules, &quick), options)
    };
    let lacks = || before.hazards.iter().any(|it| is_evident(it, &current, rules)) || !is_safe(false) || !is_safe(true);
    let has_work = is_unfinished || before.hazards.iter().any(|it| mends[it.rule]) && lacks();
    if !has_work {
        return function.clone();
    }
    // A count that is one too high is taken for a slip, and is mended where it stands.
    let mut edits = Edits::new(&machine, format);
    let is_slip = |it: &&Hazard| !is_unfinished && it.is_certain(rules) && phase(it, rules) == Phase::Pending;
    sweep::lax_waits(&mut edits, before.hazards.iter().filter(is_slip));
    // In finished code, a wait that only a brief search asks for may undo its author's pipeline. LDS is left to the last pass.
    let [options, hasty] = &[options, hasty].map(|it| Options { lds: it.lds && is_unfinished, ..it.clone() });
    current = strengthen(edits.apply(), rules, format, options, &mends);
    current = trim(&current, function, rules, hasty);
    let lower = |inst: &Inst| {
        let mut inst = inst.clone();
        inst.opcode = hardened(&inst).unwrap_or(inst.opcode);
        inst
    };
    let lowered =
        |block: &Block| current.insts[block.insts.clone()].iter().filter(|it| !is_request(it)).map(lower).collect();
    current = current.with_blocks(current.blocks.iter().map(lowered));
    // What has been added may have brought a warning with it, and what has gone may have been a wait state.
    let tally = |found: &Found| found.hazards.iter().counts_by(|it| it.rule);
    let known = tally(&before);
    for (rule, count) in tally(&hazards(&Machine::new(&current, rules), hasty)) {
        mends[rule] |= count > known.get(&rule).copied().unwrap_or(0);
    }
    current = strengthen(current, rules, format, options, &mends);
    // Only a witness can show that alias scopes are wrong, and a brief search seeks none.
    strengthen(current, rules, format, thorough, &mends)
}

/// Weakens the added and the soft waits and the added nops, and keeps the orders that the input's own waits give.
fn trim(current: &Function, input: &Function, rules: &Rules, options: &Options) -> Function {
    let stated: FxHashMap<u32, i64> =
        input.insts.iter().filter_map(|it| it.origin.zip(it.imm(Field::Simm16))).collect();
    let mut ordered = current.clone();
    for inst in ordered.insts.iter_mut().filter(|inst| rules.wait_form(inst).is_some()) {
        inst.set_imm(Field::Simm16, inst.origin.and_then(|origin| stated.get(&origin).copied()).unwrap_or(-1));
    }
    let is_free = |index: usize| {
        let inst = &current.insts[index];
        crate::validate::keep::is_filler(inst, rules) && (inst.origin.is_none() || hardened(inst).is_some())
    };
    apply(current, &weaken(&Machine::new(current, rules), Some(&Machine::new(&ordered, rules)), options, is_free))
}
