//! When FLAT accesses of gfx7 and gfx8 are taken to miss LDS.
//!
//! These processors have no `global_*` instructions, so code uses FLAT for global memory and waits on vmcnt alone.
//! One such wait may as well be a fault. The assumption therefore needs evidence besides the finding that it removes.

use crate::certify::Hold;
use crate::check::analyse::hazards;
use crate::check::counters::{Counters, Token};
use crate::check::hazard::{Found, Options};
use crate::check::machine::Machine;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use waitless_ir::{Class, Field, Function, Inst, Mark, Reg, Remark, Rules, Trait, UserSgpr};

const UNEXPLAINED: &str =
    "it waits for its FLAT accesses on vmcnt alone, and nothing shows that they miss the LDS that it has";

/// Whether it is open if an access may reach LDS.
pub(crate) fn is_open(inst: &Inst, rules: &Rules) -> bool {
    rules.meaning(inst).is(Class::FlatMayBeGlobal)
}

/// Whether a kernel fetches what it needs to make a generic pointer into LDS, from its queue or its hidden arguments.
pub(crate) fn fetches_lds_window(function: &Function, rules: &Rules) -> bool {
    let fetches = |inst: &Inst| {
        let meaning = rules.meaning(inst);
        let start = inst.imm(Field::Offset).unwrap_or(0) * meaning.value(Class::OffsetUnit);
        let bytes = start..start + meaning.value(Class::WholeBytes);
        function.launch.window_arguments().any(|it| bytes.contains(&it.into()))
    };
    function.launch.user_sgpr(UserSgpr::QueuePtr).is_some()
        || function.insts.iter().filter(|it| it.is(Trait::Smem)).any(fetches)
}

/// The open loads for which the code waits on LDS's counter, where nothing else is on that counter.
fn waited_for_as_lds(machine: &Machine, counters: &Counters) -> FxHashSet<usize> {
    let (function, rules) = (machine.function, machine.rules);
    let spared = function.insts.iter().find(|inst| is_open(inst, rules)).and_then(|access| {
        let mut global = access.clone();
        global.mark(Mark::AssumedGlobal);
        rules.meaning(access).raises().without(rules.meaning(&global).raises()).iter().next()
    });
    let Some(counter) = spared.map(|event| rules.events[event].counter) else { return FxHashSet::default() };
    let is_counted = |it: &&Token| matches!(it.subject, Hold::Result(_)) && it.track.own.counter(rules) == counter;
    let mut found = FxHashSet::default();
    for (block, tokens) in function.blocks.iter().zip(counters.invariants(machine)) {
        let (mut tokens, mut has_others) = (tokens.unwrap_or_default(), false);
        for index in block.insts.clone() {
            let (inst, effect) = (&function.insts[index], &machine.effects[index]);
            if effect.waits.iter().any(|&(waited, _)| waited == counter) {
                let origins = tokens.iter().filter(is_counted).map(|it| it.origin.map(|at| at as usize)).collect_vec();
                let is_theirs =
                    !has_others && origins.iter().all(|it| it.is_some_and(|at| is_open(&function.insts[at], rules)));
                let is_used = |token: &&Token| {
                    let next = function.insts[index..block.insts.end].iter().find(|it| rules.wait_form(it).is_none());
                    matches!(token.subject, Hold::Result(reg) if next.is_some_and(|it| it.reads().any(|it| it.overlaps(reg))))
                };
                let used = tokens.iter().filter(is_counted).filter(is_used).filter_map(|it| it.origin);
                found.extend(used.filter(|_| is_theirs).map(|at| at as usize));
                has_others = false;
            }
            has_others |= inst.is(Trait::Ds);
            counters.pass(&mut tokens, machine, index);
        }
    }
    found
}

/// Whether two accesses of one block take their addresses from the same registers, with no write to those between them.
fn share_pointer(function: &Function, this: usize, that: usize) -> bool {
    let (first, last) = (this.min(that), this.max(that));
    let pointer = function.insts[first].reg(Field::Vaddr).unwrap_or(Reg::NONE);
    function.insts[last].reg(Field::Vaddr) == Some(pointer)
        && function.insts[first..last].iter().flat_map(Inst::writes).all(|it| !it.overlaps(pointer))
}

/// Why the accesses may be taken to miss LDS, if anything shows it.
fn evidence(function: &Function, rules: &Rules, has_lds_waits: bool) -> Option<&'static str> {
    // On these processors M0 bounds every access to LDS, so code that has any sets it.
    let touches_lds = |inst: &Inst| inst.is(Trait::Ds) || inst.writes().any(|it| it.overlaps(Reg::M0));
    let is_launched = function.entry != waitless_ir::Entry::Callable;
    let calls = function.insts.iter().any(|it| rules.meaning(it).is(Class::Leaves) && it.is(Trait::Call));
    if function.is_compiled {
        return Some("a compiler, which knew their address spaces, waits for them on vmcnt alone");
    }
    let has_lds =
        has_lds_waits || function.launch.lds_bytes.unwrap_or(0) != 0 || function.insts.iter().any(touches_lds);
    (is_launched && !calls && !has_lds).then_some("it declares and uses no LDS")
}

/// The function with the assumption that its FLAT accesses are global, where that explains its waits and has evidence.
pub fn with_flat_assumption<'f>(function: &'f Function, rules: &Rules, options: &Options) -> Cow<'f, Function> {
    if !function.insts.iter().any(|inst| is_open(inst, rules)) {
        return Cow::Borrowed(function);
    }
    let errors = |function, asks_lds: bool| {
        let machine = Machine::new(function, rules);
        let mut found = if asks_lds { hazards(&machine, options) } else { Found::default() };
        if !asks_lds {
            Counters::new(&machine, options).solve(&machine, &mut found);
        }
        found.hazards.into_iter().filter(|it| it.is_error(rules)).map(|it| it.producer).collect_vec()
    };
    // Addresses take long to work out, so they are asked only if nothing else tells.
    let mut tries = [false, true].into_iter().map(|asks_lds| (asks_lds, errors(function, asks_lds)));
    let Some((asks_lds, strict)) = tries.find(|(_, errors)| !errors.is_empty()) else {
        return Cow::Borrowed(function);
    };
    let machine = Machine::new(function, rules);
    let generic = waited_for_as_lds(&machine, &Counters::new(&machine, &Options::default()));
    let alone = strict.iter().flatten().unique().filter(|&&at| is_open(&function.insts[at], rules)).count();
    let reason = evidence(function, rules, !generic.is_empty());
    if reason.is_none() && (alone < 2 || !generic.is_empty()) {
        return Cow::Borrowed(function);
    }
    let mut assumed = function.clone();
    for (at, inst) in assumed.insts.iter_mut().enumerate().filter(|(_, inst)| is_open(inst, rules)) {
        if !generic.iter().any(|&other| share_pointer(function, at, other)) {
            inst.mark(Mark::AssumedGlobal);
        }
    }
    match reason {
        Some(reason) => assumed.assumptions.push(format!("its FLAT accesses are not to LDS, as {reason}")),
        // That looks like a compiler's work, and so is no certain fault either.
        None => assumed.unsupported.push(Remark { line: function.line, reason: UNEXPLAINED.into() }),
    }
    if errors(&assumed, asks_lds).len() < strict.len() { Cow::Owned(assumed) } else { Cow::Borrowed(function) }
}
