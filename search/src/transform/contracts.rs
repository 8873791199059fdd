//! The forms that a function takes under the rewrites that change what its blocks owe each other.

use crate::analysis::context::Context;
use crate::analysis::hints;
use crate::analysis::pending::Needs;
use crate::cost::Cost;
use crate::form::{Form, LEAST_GAIN, block_insts, rank};
use crate::rewrite::Rewrite;
use crate::transform::boundaries::{self, Hoist};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Class, Function, Mark};
use waitless_verify::{Machine, edit::needless, validate::keep::is_filler};

/// About how many instructions `drop-needless` may analyse, as it tries every wait. A longer function goes without.
const NEEDLESS_BUDGET: usize = 2_000_000;

/// The forms that are faster than a function, the fastest first. At most `hoists` hoists are tried.
pub(crate) fn forms(function: &Function, cost: &Cost, context: &Context, hoists: usize) -> Vec<Form> {
    let pruned = without_needless(function, context).filter(|it| it.cost.cycles <= cost.cycles);
    // Fewer waits win a tie, as they hold less of the motion that follows in place.
    let mut ranked = pruned.iter().map(|form| (rank(form.cost.cycles - 2.0 * LEAST_GAIN), form.clone())).collect_vec();
    if context.settings.allows(Rewrite::DeferWait) {
        let from = pruned.unwrap_or_else(|| Form { function: function.clone(), cost: cost.clone(), uses: Vec::new() });
        let hoists = if context.settings.allows(Rewrite::HoistWait) { hoists } else { 0 };
        ranked.extend(move_boundaries(&from, context, hoists).into_iter().map(|form| (rank(form.cost.cycles), form)));
    }
    ranked.sort_by_key(|&(own, _)| own);
    ranked.into_iter().take_while(|&(own, _)| own < rank(cost.cycles)).map(|(_, form)| form).collect()
}

fn without_needless(old: &Function, context: &Context) -> Option<Form> {
    let (settings, waits) = (context.settings, old.insts.iter().filter(|it| is_filler(it, context.rules)).count());
    if !settings.allows(Rewrite::DropNeedless) || waits * old.insts.len() > NEEDLESS_BUDGET * settings.effort as usize {
        return None;
    }
    let machine = Machine::new(old, context.rules);
    let is_free = |at: usize| {
        let is_cache_control = machine.meaning(at).is(Class::CacheControl);
        !old.insts[at].marked(Mark::Kept)
            && (settings.move_pinned || !old.insts[at].marked(Mark::InlineAsm))
            && (!is_cache_control || needless::is_repeated_cache_control(&machine, at))
    };
    let changes = needless::needless_among(old, context.rules, context.options, is_free);
    let new = (!changes.is_empty()).then(|| needless::apply(old, &changes))?;
    let aimed = |block: usize| hints::aimed(block_insts(&new, block).to_vec(), block_insts(old, block), context);
    let form = context.finished(new.with_blocks((0..old.blocks.len()).map(aimed)))?;
    Some(form.by(Rewrite::DropNeedless, changes.iter().map(|it| old.insts[it.index].line)))
}

/// Defers every wait, and then applies each hoist to the fastest form so far, the likeliest blocks first.
fn move_boundaries(from: &Form, context: &Context, most: usize) -> Vec<Form> {
    let (old, assumed) = (&from.function, context.assumed(&from.function));
    let needs = Needs::new(old, assumed.as_ref(), context);
    let written = needs.as_written();
    let deferred = boundaries::defer(&needs, &written, &[]);
    let runs = |hoist: &Hoist| from.cost.blocks[hoist.target].runs;
    let hoists = boundaries::hoists(&needs, &deferred).into_iter().sorted_by(|a, b| runs(b).total_cmp(&runs(a)));
    let form = |function: Function, chosen: &[Hoist]| {
        let form = Form { uses: from.uses.clone(), ..context.finished(function)? };
        let left: FxHashSet<_> = form.function.insts.iter().map(|inst| inst.origin).collect();
        let gone = old.insts.iter().filter(|inst| !left.contains(&inst.origin)).map(|inst| inst.line);
        let heads = chosen.iter().filter_map(|hoist| old.insts.get(old.blocks[hoist.target].insts.start));
        Some(form.by(Rewrite::DeferWait, gone).by(Rewrite::HoistWait, heads.map(|inst| inst.line).dedup()))
    };
    let (mut forms, mut chosen) = (Vec::from_iter(form(deferred.function, &[])), Vec::new());
    for hoist in hoists.take(most).take_while(|_| !context.settings.is_late()) {
        let least = forms.last().map_or(f64::INFINITY, |it| it.cost.cycles);
        chosen.push(hoist);
        match form(boundaries::defer(&needs, &written, &chosen).function, &chosen) {
            Some(form) if form.cost.cycles < least - LEAST_GAIN => forms.push(form),
            _ => _ = chosen.pop(),
        }
    }
    forms
}
