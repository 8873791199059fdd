//! What may be wrong with a safe function all the same: its warnings, and what only the assumption about FLAT accesses
//! excuses. A change must add none of that.

use crate::check::flat::is_open;
use crate::{Machine, Options, faults_elsewhere, hazards};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Function, Mark, Reg, Rules, Trait};

/// A rule, the block and the opcode of the producer, and the register.
type Doubt = (String, Option<(usize, u16)>, Option<Reg>);

struct Doubts {
    /// Each with whether it is an error whose producer is a FLAT access that may be global.
    all: FxHashSet<(Doubt, bool)>,
    /// The blocks with such accesses whose loads are all taken to be global.
    global_blocks: FxHashSet<usize>,
}

/// Nothing is assumed of FLAT accesses here, so no wait can go on the strength of that assumption.
fn doubts(function: &Function, rules: &Rules, options: &Options) -> Doubts {
    let mut function = function.with_ends_closed().unwrap_or_else(|| function.clone());
    // What a compiler has said of an access of assembly is not in the text of the result.
    function.insts.iter_mut().filter(|it| it.marked(Mark::Plain)).for_each(|it| it.memory = None);
    let producer = |at: Option<usize>| at.map(|at| (function.block_of(at), function.insts[at].opcode.id));
    let (mut all, mut excused) = (FxHashSet::default(), FxHashSet::default());
    for hazard in hazards(&Machine::new(&function, rules), options).hazards {
        let flat = hazard.producer.filter(|&at| hazard.is_error(rules) && is_open(&function.insts[at], rules));
        all.insert((
            (rules.rules[hazard.rule].name.clone(), producer(hazard.producer), hazard.register),
            flat.is_some(),
        ));
        excused.extend(flat);
    }
    all.extend(
        faults_elsewhere(&function, rules, options)
            .into_iter()
            .map(|it| ((it.rule, producer(it.producer), None), false)),
    );
    let is_awaited = |at: usize| {
        function.insts[at].is(Trait::Loads) && is_open(&function.insts[at], rules) && !excused.contains(&at)
    };
    let blocks = excused.iter().map(|&at| function.block_of(at)).unique();
    Doubts {
        all,
        global_blocks: blocks.filter(|&block| !function.blocks[block].insts.clone().any(is_awaited)).collect(),
    }
}

/// A rule that `after` may break where `before` does not.
///
/// Registers may have been renamed. So a warning is known if the input has as many of its rule and kind of producer in
/// its block, and a FLAT access needs no more than the assumption if no load of its block in the input does without it.
pub(super) fn new_doubt(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Option<String> {
    let found = Some(doubts(after, rules, options).all).filter(|it| !it.is_empty())?;
    let known = doubts(before, rules, options);
    let counts =
        |all: &FxHashSet<(Doubt, bool)>| all.iter().map(|((rule, producer, _), _)| (rule.clone(), *producer)).counts();
    let (new_counts, old_counts) = (counts(&found), counts(&known.all));
    let is_new = |((rule, producer, _), is_flat): &&(Doubt, bool)| match (is_flat, (rule.clone(), *producer)) {
        (true, _) => producer.is_none_or(|(block, _)| !known.global_blocks.contains(&block)),
        (false, key) => new_counts.get(&key) > old_counts.get(&key),
    };
    found.difference(&known.all).filter(is_new).map(|((rule, ..), _)| rule.clone()).min()
}
