//! The values of a block, and the groups of them that can only change registers together.
//!
//! A *value* is one stretch in which a variable is live. The variables that one operand names lie side by side, so their
//! values form a *web*, which moves as a whole. Places are those of the block's units.

use crate::analysis::draft::VariableId;
use crate::analysis::ranges::Ranges;
use crate::analysis::variables::Variables;
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(super) struct Value {
    pub word: u16,
    /// The units that write it and that read it last.
    pub first: usize,
    pub last: usize,
}

#[derive(Default)]
pub(super) struct Web {
    pub values: Vec<usize>,
    /// The operands that name it, each by its instruction and its place there.
    pub operands: Vec<(usize, usize)>,
    /// Whether it is live outside the block, or pinned.
    pub is_pinned: bool,
    /// It may move by multiples of this many words.
    pub step: u16,
    /// It must stay within an aligned block of this many registers.
    pub reach: u16,
}

pub(super) struct Webs {
    pub values: Vec<Value>,
    /// In the order of their first writes.
    pub webs: Vec<Web>,
}

impl Webs {
    pub fn new(variables: &Variables, ranges: &Ranges, block: usize) -> Webs {
        let (needs, (start, end)) = (variables.needs, ranges.block(block));
        let (units, insts) = (&needs.units[block], needs.function.blocks[block].insts.clone());
        let unit = |moment: u32| match moment == end {
            true => units.len(),
            false => units
                .partition_point(|it| it.insts.end <= insts.start + (moment - start).saturating_sub(1) as usize / 2),
        };
        let (mut values, mut webs) = (Vec::new(), Vec::<Web>::new());
        let (mut places, mut members) = (FxHashMap::<VariableId, usize>::default(), Vec::<Vec<VariableId>>::new());
        for &(id, (first, last)) in &ranges.in_blocks[block] {
            let (variable, all) = (&variables.all[id], &ranges.of[id]);
            let Some(word) = variable.word() else { continue };
            let at = *places.entry(id).or_insert_with(|| {
                let is_local = all[0].0 > start && all[all.len() - 1].1 < end;
                webs.push(Web {
                    is_pinned: variable.is_pinned || !is_local,
                    step: 1,
                    reach: u16::MAX,
                    ..Web::default()
                });
                members.push(vec![id]);
                webs.len() - 1
            });
            webs[at].values.push(values.len());
            values.push(Value { word, first: unit(first), last: unit(last) });
        }
        for (index, draft) in insts.clone().zip(&variables.drafts[insts.clone()]) {
            for (place, (operand, words)) in draft.inst.operands.iter().zip(&draft.words).enumerate() {
                let Some((reg, first)) = operand.reg().zip(words.first()) else { continue };
                let (at, (step, reach)) = (places[first], needs.context.freedom(&draft.inst, reg));
                let own = Web { operands: vec![(index, place)], step, reach, ..Web::default() };
                let others = words.iter().map(|it| places[it]).filter(|&other| other != at).unique().collect_vec();
                for part in others.iter().map(|&other| std::mem::take(&mut webs[other])).chain([own]).collect_vec() {
                    webs[at].add(part);
                }
                let moved = others.into_iter().flat_map(|other| std::mem::take(&mut members[other])).collect_vec();
                places.extend(moved.iter().map(|&it| (it, at)));
                members[at].extend(moved);
            }
        }
        webs.retain(|web| !web.values.is_empty());
        webs.sort_by_cached_key(|web| web.values.iter().map(|&value| values[value].first).min());
        Webs { values, webs }
    }
}

impl Web {
    fn add(&mut self, part: Web) {
        self.values.extend(part.values);
        self.operands.extend(part.operands);
        self.is_pinned |= part.is_pinned;
        (self.step, self.reach) = (self.step.max(part.step), self.reach.min(part.reach));
    }
}
