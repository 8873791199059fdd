//! What the functions of one file show about each other, in whichever sections they stand.

use super::flow::{Line, Unsettled};
use super::lex::Item;
use super::operand::unqualified;
use crate::{Exit, Function, Trait};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// The symbols whose addresses code takes, in a file that makes calls.
pub(super) fn named_callees<'l, 't: 'l>(lines: impl Iterator<Item = &'l Line<'t>> + Clone) -> FxHashSet<&'t str> {
    let has_calls = lines.clone().any(|it| it.inst.is(Trait::Call));
    let symbols = lines.take_while(|_| has_calls).filter(|it| !it.inst.is(Trait::Branch)).filter_map(|it| it.symbol);
    symbols.filter_map(|it| unqualified(it).next()).collect()
}

/// Whether every way through a function stops the wave.
fn never_returns(function: &Function) -> bool {
    let stops = |at: usize| ["S_ENDPGM", "S_TRAP"].contains(&function.insts[at].opcode.name);
    let mut ends = function.blocks.iter().filter(|it| it.successors.is_empty());
    function.gaps.is_empty() && ends.all(|it| it.insts.clone().last().is_some_and(stops))
}

/// Takes away the edge behind each call to a function that never returns. LLVM lays any other block there.
pub(super) fn end_at_final_calls(all: &mut [Unsettled], items: &[(u32, Item)]) {
    if all.iter().all(|it| it.last_calls.is_empty()) {
        return;
    }
    let mut may_return: FxHashSet<String> =
        all.iter().map(|it| &it.function).filter(|it| !never_returns(it)).map(|it| it.name.clone()).collect();
    for (_, item) in items {
        // The linker may put another function in the place of a weak one.
        if let Item::Directive(".weak", names) = item {
            may_return.extend(unqualified(names).map(str::to_owned));
        }
    }
    let defined: FxHashSet<String> = all.iter().map(|it| it.function.name.clone()).collect();
    for Unsettled { function, last_calls, .. } in all {
        let finals = last_calls.iter().filter(|it| defined.contains(it.1) && !may_return.contains(it.1)).collect_vec();
        for &&(block, _) in &finals {
            function.blocks[block].successors.clear();
            function.blocks[block].exit = Exit::End;
        }
        function.assumptions.extend(finals.iter().map(|it| format!("calls to {} do not return", it.1)).unique());
    }
}
