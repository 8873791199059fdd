//! The rewrites that only make room for motion: other blocks for instructions, other registers for values, and an
//! earlier trip for loads.
//!
//! A form is judged by what a quick search of its regions comes to, since it gains nothing as it stands.

use crate::analysis::pending::Needs;
use crate::analysis::ranges::Ranges;
use crate::analysis::variables::Variables;
use crate::form::{rank, with_forms};
use crate::improve::improver::Improver;
use crate::outcome::Use;
use crate::rewrite::Rewrite;
use crate::schedule;
use crate::schedule::region::{Region, Span, Surroundings};
use crate::transform::across::Crosser;
use crate::transform::ahead::rotated;
use crate::transform::rename::{Aim, Renamer};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use waitless_ir::Function;

/// What one changed line counts for, in cycles: a gain that is too small to trust is not worth a longer patch.
const LINE_WEIGHT: f64 = 0.1;
/// A crossing is tried for every so many changes that can be, as it takes a search of two blocks.
const CROSSING_COST: usize = 8;
/// The share of a function's cycles that loads a trip ahead must save, as they add instructions and registers.
const AHEAD_GAIN: f64 = 0.005;

impl Improver<'_> {
    /// For each of some blocks of a function, the time that a quick search of its regions comes to.
    fn estimates(&self, function: &Function, blocks: &[usize]) -> Vec<f64> {
        let assumed = self.context.assumed(function);
        let needs = Needs::new(function, assumed.as_ref(), self.context);
        let around = Surroundings::new(&needs, &self.cost);
        let estimate = |&block: &usize| {
            let spans = Span::all(block, needs.units[block].len()).filter(|span| !span.is_seam);
            spans.map(|span| f64::from(schedule::estimate(&Region::new(&around, &span)))).sum()
        };
        blocks.iter().map(estimate).collect()
    }

    /// Gives each block the registers with which it promises to be fastest. Says whether any has changed.
    pub fn rename_registers(&mut self) -> bool {
        let (context, old) = (self.context, self.current.clone());
        let needs = Needs::new(&old, None, context);
        let Some(renamer) = Renamer::new(&needs) else { return false };
        let order = needs.machine.graph.order.iter().copied().filter(|&block| self.cost.blocks[block].runs > 0.0);
        let [narrow, mut wide] =
            [Aim::Loads, Aim::All].map(|aim| order.clone().filter_map(|it| renamer.renamed(it, aim)).collect_vec());
        wide.retain(|it| narrow.iter().all(|other| other.lines != it.lines));
        let blocks = narrow.iter().chain(&wide).map(|it| it.block).unique().collect_vec();
        let unrenamed = self.estimates(&old, &blocks).into_iter().map(|cycles| (rank(cycles), None));
        let mut best: BTreeMap<_, _> = blocks.into_iter().zip(unrenamed).collect();
        for forms in [&narrow, &wide].into_iter().filter(|it| !it.is_empty()) {
            let estimates = self.estimates(&with_forms(&old, forms), &forms.iter().map(|it| it.block).collect_vec());
            for (form, cycles) in forms.iter().zip(estimates) {
                let (own, (least, _)) = (rank(cycles + LINE_WEIGHT * form.lines.len() as f64), best[&form.block]);
                best.extend((own < least).then_some((form.block, (own, Some(form)))));
            }
        }
        let wanted = best.into_values().filter_map(|(_, form)| form).collect_vec();
        let (mut taken, trials) = (Vec::new(), self.trials());
        // All at once, or else one block after another.
        for more in std::iter::once(&wanted[..]).chain(wanted.chunks(1).take(trials)) {
            let Some(first) = more.first().filter(|_| taken.len() < wanted.len()) else { break };
            let tried = [&taken[..], more].concat();
            let candidate = context.finished(with_forms(&old, tried.iter().copied()));
            if self.take(candidate, f64::NEG_INFINITY, first.lines[0]).is_ok() {
                taken = tried;
            }
        }
        let lines = taken.iter().flat_map(|it| &it.lines);
        self.outcome.rewrites.extend(lines.map(|&line| Use { rewrite: Rewrite::RenameRegister, line }));
        !taken.is_empty()
    }

    /// Issues loads a trip ahead in each loop where that promises a gain. Says whether any has changed.
    pub fn load_ahead(&mut self) -> bool {
        let (context, mut has_changed, mut known) = (self.context, false, None);
        let loops =
            context.timer.nest.loops.iter().filter(|it| it.nodes.len() == 1 && !context.is_mir()).map(|it| it.header);
        let hottest =
            loops.sorted_by_key(|&it| Reverse(rank(self.cost.blocks[it].cycles))).take(self.trials() / CROSSING_COST);
        for block in hottest.take_while(|_| !context.settings.is_late()) {
            let old = self.form();
            let needs = Needs::new(&old.function, None, context);
            let form = Variables::new(&needs).and_then(|it| rotated(&it, &Ranges::as_written(&it), block));
            let Some((cycles, form)) = form.map(|it| (self.scheduled(&it).cycles, it)) else { continue };
            if cycles < *known.get_or_insert_with(|| self.scheduled(&old).cycles) * (1.0 - AHEAD_GAIN)
                && self.adopt(form, f64::NEG_INFINITY)
            {
                (has_changed, known) = (true, Some(cycles));
            }
        }
        has_changed
    }

    /// Lets instructions cross between each block and its dominator where that promises a gain. Says whether any has.
    pub fn cross_blocks(&mut self) -> bool {
        let (context, mut has_crossed, mut trials) = (self.context, false, self.trials() / CROSSING_COST);
        let mut blocks = self.current.graph().order.into_iter();
        // The analyses hold until a crossing is taken.
        while blocks.len() > 0 && trials > 0 {
            let (old, cost) = (self.current.clone(), self.cost.clone());
            let needs = Needs::new(&old, None, context);
            let Some(crosser) = Crosser::new(&needs, &cost) else { break };
            while let Some(block) = blocks.next().filter(|_| trials > 0 && !context.settings.is_late()) {
                let crossings = crosser.crossings(block);
                let Some(pair) = crossings.first().map(|it| [it.from, it.to]) else { continue };
                let weighed = |function: &Function| {
                    let each = self.estimates(function, &pair).into_iter().zip(pair);
                    each.map(|(cycles, block)| cycles * cost.blocks[block].runs).sum::<f64>()
                };
                let (unmoved, forms) = (rank(weighed(&old)), crossings.iter().filter_map(|it| crosser.crossed(it)));
                let ranked = forms.map(|it| (rank(weighed(&it.function) + LINE_WEIGHT * it.uses.len() as f64), it));
                let best = ranked.min_by_key(|&(own, _)| own);
                trials -= 1;
                if best.is_some_and(|(own, form)| own < unmoved && self.adopt(form, f64::NEG_INFINITY)) {
                    has_crossed = true;
                    break;
                }
            }
        }
        has_crossed
    }
}
