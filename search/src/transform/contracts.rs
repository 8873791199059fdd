//! The forms that a function takes under the rewrites that change what its blocks owe each other.

use crate::analysis::context::Context;
use crate::analysis::hints;
use crate::analysis::pending::Needs;
use crate::cost::Cost;
use crate::outcome::Use;
use crate::rewrite::Rewrite;
use crate::transform::boundaries::{self, Hoist};
use crate::transform::forms::{Form, Forms, LEAST_GAIN};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Block, Class, Function, Mark};
use waitless_verify::edit::needless;

/// About how many instructions `drop-needless` may analyse, as it tries every wait. A longer function goes without.
const NEEDLESS_BUDGET: usize = 2_000_000;

/// Runs the rewrites. At most `hoists` hoists are tried.
pub(crate) fn forms(function: &Function, cost: &Cost, context: &Context, hoists: usize) -> Forms<Form> {
    let input = Form::input(function, cost);
    let (mut forms, mut from) = (Forms::new(input.clone(), cost.cycles), (0, input));
    if let Some(form) = without_needless(function, context).filter(|it| it.cost.cycles <= cost.cycles) {
        // Fewer waits win a tie, as they hold less of the motion that follows in place.
        from = (forms.rewrite(Rewrite::DropNeedless, 0, form.clone(), form.cost.cycles - 2.0 * LEAST_GAIN), form);
    }
    if context.settings.allows(Rewrite::DeferWait) {
        let hoists = if context.settings.allows(Rewrite::HoistWait) { hoists } else { 0 };
        move_boundaries(&mut forms, from, context, hoists);
    }
    forms
}

fn without_needless(old: &Function, context: &Context) -> Option<Form> {
    let (settings, waits) = (
        context.settings,
        old.insts.iter().filter(|it| waitless_verify::validate::keep::is_filler(it, context.rules)).count(),
    );
    if !settings.allows(Rewrite::DropNeedless) || waits * old.insts.len() > NEEDLESS_BUDGET * settings.effort as usize {
        return None;
    }
    let machine = waitless_verify::Machine::new(old, context.rules);
    let is_free = |at: usize| {
        let is_cache_control = machine.meaning(at).is(Class::CacheControl);
        !old.insts[at].marked(Mark::Kept)
            && (settings.move_pinned || !old.insts[at].marked(Mark::InlineAsm))
            && (!is_cache_control || needless::is_repeated_cache_control(&machine, at))
    };
    let changes = needless::needless_among(old, context.rules, context.options, is_free);
    let uses = changes.iter().map(|it| Use { rewrite: Rewrite::DropNeedless, line: old.insts[it.index].line });
    let (uses, new) = (Some(uses.collect_vec()).filter(|it| !it.is_empty())?, needless::apply(old, &changes));
    let aim = |(new_block, old_block): (&Block, &Block)| {
        hints::aimed(new.insts[new_block.insts.clone()].to_vec(), &old.insts[old_block.insts.clone()], context)
    };
    let (function, cost) = context.finished(new.with_blocks(new.blocks.iter().zip(&old.blocks).map(aim)))?;
    Some(Form { function, cost, uses })
}

/// Defers every wait, and then applies each hoist to the fastest form so far, the likeliest blocks first.
fn move_boundaries(forms: &mut Forms<Form>, (mut number, from): (usize, Form), context: &Context, most: usize) {
    let (old, assumed) = (&from.function, context.assumed(&from.function));
    let needs = Needs::new(old, assumed.as_ref(), context);
    let written = needs.as_written();
    let deferred = boundaries::defer(&needs, &written, &[]);
    let runs = |hoist: &Hoist| from.cost.blocks[hoist.target].runs;
    let hoists = boundaries::hoists(&needs, &deferred).into_iter().sorted_by(|a, b| runs(b).total_cmp(&runs(a)));
    let form = |function: Function, chosen: &[Hoist]| {
        let (function, cost) = context.finished(function)?;
        let left: FxHashSet<_> = function.insts.iter().map(|inst| inst.origin).collect();
        let gone = old.insts.iter().filter(|inst| !left.contains(&inst.origin));
        let deferred = gone.map(|inst| Use { rewrite: Rewrite::DeferWait, line: inst.line });
        let heads = chosen.iter().filter_map(|hoist| old.insts.get(old.blocks[hoist.target].insts.start));
        let hoisted = heads.map(|inst| Use { rewrite: Rewrite::HoistWait, line: inst.line }).dedup();
        Some(Form { uses: from.uses.iter().copied().chain(deferred).chain(hoisted).collect(), function, cost })
    };
    let (mut least, mut chosen) = (f64::INFINITY, Vec::new());
    if let Some(form) = form(deferred.function, &[]) {
        least = form.cost.cycles;
        number = forms.rewrite(Rewrite::DeferWait, number, form, least);
    }
    for hoist in hoists.take(most).take_while(|_| !context.settings.is_late()) {
        chosen.push(hoist);
        match form(boundaries::defer(&needs, &written, &chosen).function, &chosen) {
            Some(form) if form.cost.cycles < least - LEAST_GAIN => {
                least = form.cost.cycles;
                number = forms.rewrite(Rewrite::HoistWait, number, form, least);
            }
            _ => _ = chosen.pop(),
        }
    }
}
