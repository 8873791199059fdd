//! Proves that no hazard of wait states reaches further into code outside the input than it did.

use crate::check::machine::Machine;
use crate::check::sequences::Sequences;
use rustc_hash::FxHashMap;
use waitless_ir::spec::{FOREVER, SequenceId};
use waitless_ir::{Class, Destination, Exit};

/// By LLVM's convention, a function starts with a wait and its caller does not count on any distance. So much is free.
const FREE_DISTANCE: u8 = 1;

/// For each block and sequence, the most distance that is missing where control leaves the input, and where that is.
fn missing(machine: &Machine) -> FxHashMap<(usize, usize, SequenceId), (u8, usize)> {
    let (function, rules) = (machine.function, machine.rules);
    let leaves = |index: usize| {
        machine.meaning(index).is(Class::Leaves)
            && !matches!(function.insts[index].destination, Some(Destination::Inside(_)))
    };
    let mut found = FxHashMap::default();
    if !(0..function.insts.len()).any(leaves) && function.blocks.iter().all(|it| it.exit != Exit::Open) {
        return found;
    }
    let sequences = Sequences::all(rules);
    for (number, (block, matches)) in function.blocks.iter().zip(sequences.invariants(machine)).enumerate() {
        let Some(mut matches) = matches else { continue };
        let mut exits = 0;
        for index in block.insts.clone() {
            sequences.step(&mut matches, index, machine.meaning(index), |_, _| true);
            let runs_off = index + 1 == block.insts.end && block.exit == Exit::Open;
            if leaves(index) || runs_off {
                exits += 1;
                let free = if runs_off { 0 } else { FREE_DISTANCE };
                for partial in matches.iter().filter(|it| it.needs != FOREVER && it.missing() > free) {
                    let (most, _) = found.entry((number, exits, partial.stage.sequence)).or_insert((0, index));
                    *most = partial.missing().max(*most);
                }
            }
        }
    }
    found
}

/// An instruction of `after` behind which more distance is missing than in `before`, and the rule that asks for it.
/// The two have the same blocks.
pub(crate) fn exposed<'r>(before: &Machine, after: &Machine<'r>) -> Option<(usize, &'r str)> {
    let (rules, known) = (after.rules, missing(before));
    let grown = missing(after).into_iter().filter(|(key, (new, _))| known.get(key).is_none_or(|(old, _)| old < new));
    let (index, sequence) = grown.map(|((.., sequence), (_, index))| (index, sequence)).min()?;
    Some((index, &rules.rules[rules.sequences[sequence].rule].name))
}
