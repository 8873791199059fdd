//! Merges accesses to neighbouring bytes, before register allocation or, where the registers allow, after it.
//!
//! Accesses that differ only in their offset form a group. Every set of them that one instruction could replace is a
//! candidate (`families`), and an e-graph picks among the candidates that compete (`egraph::merges`). A merged
//! load stands where the first of its parts stood, and a merged store where the last did.

use crate::analysis::context::Context;
use crate::analysis::facts::Facts;
use crate::analysis::families::{Access, Merged};
use crate::analysis::units::{registers, units};
use crate::analysis::{dependence::are_told_apart, hints};
use crate::egraph::merges::{Step, cheapest};
use crate::form::{BlockForm, block_insts};
use crate::transform::writer::Writer;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Class, Function, Inst, Mark, Trait};

/// How many accesses one group holds at most, and with how many of its neighbours one may be paired.
pub(super) const GROUP: usize = 64;
const NEIGHBOURS: usize = 3;
/// What one word weighs that is held in a register for one more instruction, against an instruction's 1.
const PRESSURE: f64 = 1e-3;
/// For how many instructions a word is held for nothing: llc's scheduler moves it that far anyway.
const NEAR: usize = 32;
/// What a new base address weighs. Pairs share them, and llc moves them out of loops.
const REBASE: f64 = 0.5;

struct Candidate {
    /// Its parts, by their places in the group, in the order of their words in the merged access.
    parts: Vec<usize>,
    merged: Merged,
}

/// One block, with the merges that have been settled.
struct Block<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    insts: &'a [Inst],
    facts: Vec<Facts>,
    accesses: Vec<Option<Access<'a>>>,
    /// Where each instruction has come to stand.
    places: Vec<usize>,
}

fn is_free(inst: &Inst) -> bool {
    inst.memory.as_deref().is_some_and(|it| it.invariant) && !inst.is(Trait::Stores)
}

impl Block<'_> {
    /// Whether no access may be moved across an instruction, unless its memory never changes.
    fn orders(&self, at: usize) -> bool {
        let (facts, meaning) = (&self.facts[at], self.context.rules.meaning(&self.insts[at]));
        let orders = || meaning.is(Class::OrdersAccesses);
        facts.fixed || facts.ordered || facts.is_access && orders() || meaning.inst.marked(Mark::InlineAsm)
    }

    /// Whether an access and another instruction may change places.
    fn commutes(&self, moved: usize, other: usize) -> bool {
        let (this, that, facts) = (&self.insts[moved], &self.insts[other], [moved, other].map(|at| &self.facts[at]));
        let clobbers = |this: &Inst, that: &Inst| {
            registers(this).any(|(reg, written)| written && registers(that).any(|(other, _)| reg.overlaps(other)))
        };
        let waits = !self.context.rules.meaning(that).waits().is_empty();
        if waits || that.is(Trait::Call) || that.marked(Mark::Kept) || clobbers(this, that) || clobbers(that, this) {
            return false;
        }
        if is_free(this) || is_free(that) && !facts[1].synchronises {
            return true;
        }
        let is_beside = self.accesses[moved].as_ref().zip(self.accesses[other].as_ref()).is_some_and(|(a, b)| {
            self.function.has_virtual_registers && a.base == b.base && (a.end() <= b.offset || b.end() <= a.offset)
        });
        !self.orders(other) && (!facts[0].may_collide(facts[1]) || are_told_apart(this, that) || is_beside)
    }

    /// Where a merge of these instructions would stand, if all can get there.
    fn meeting(&self, parts: &[usize]) -> Option<usize> {
        let (first, last) = parts.iter().copied().minmax().into_option()?;
        let place = if self.insts[first].is(Trait::Stores) { last } else { first };
        let crosses = |part: usize, other: usize| (other < part) != (self.places[other] < place);
        let is_clear = |&part: &usize| {
            (0..self.places.len())
                .all(|other| !crosses(part, other) || parts.contains(&other) || self.commutes(part, other))
        };
        let is_parted = (first + 1..=last).any(|at| self.insts[at].marked(Mark::Pinned));
        (!is_parted && parts.iter().all(is_clear)).then_some(place)
    }

    /// The accesses that share all but their offsets, with nothing between them that orders memory.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups = indexmap::IndexMap::<_, Vec<usize>>::new();
        let mut stretch = 0;
        for at in 0..self.accesses.len() {
            match &self.accesses[at] {
                Some(access) => {
                    let stretch = if is_free(&self.insts[at]) { 0 } else { stretch + 1 };
                    groups.entry((stretch, &access.kind, &access.base)).or_default().push(at);
                }
                None => stretch += usize::from(self.orders(at)),
            }
        }
        let by_offset = |group: Vec<usize>| {
            let sorted =
                group.into_iter().sorted_by_key(|&at| self.accesses[at].as_ref().map(|it| it.offset)).collect_vec();
            sorted.chunks(GROUP).map(<[usize]>::to_vec).collect_vec()
        };
        groups.into_values().filter(|group| group.len() > 1).flat_map(by_offset).collect()
    }

    /// The merges that are possible in a group, whose accesses are these.
    fn candidates(&self, group: &[usize], accesses: &[&Access], rebases: bool) -> Vec<Candidate> {
        let (families, mut found) = (&self.context.families, Vec::new());
        let can_meet = |parts: &[usize]| self.meeting(&parts.iter().map(|&at| group[at]).collect_vec()).is_some();
        let follows = |parts: &[usize], next: usize| {
            accesses[parts[parts.len() - 1]].is_before(accesses[next]) && can_meet(&[parts, &[next]].concat())
        };
        for first in 0..group.len() {
            let mut parts = vec![first];
            while let Some(next) = (parts[parts.len() - 1] + 1..group.len()).find(|&next| follows(&parts, next)) {
                parts.push(next);
                let all = parts.iter().map(|&at| accesses[at]).collect_vec();
                if all.iter().map(|it| it.words).sum::<u16>() > all[0].widest() {
                    break;
                }
                found.extend(families.widened(&all).map(|merged| Candidate { parts: parts.clone(), merged }));
            }
            let pair = |second: usize| {
                let merged =
                    families.paired([accesses[first], accesses[second]]).filter(|it| rebases || it.rebase == 0)?;
                can_meet(&[first, second]).then_some(Candidate { parts: vec![first, second], merged })
            };
            found.extend((first + 1..group.len()).take(2 * NEIGHBOURS).filter_map(pair).take(NEIGHBOURS));
        }
        found
    }

    /// The merges of the block, each with its place and with its parts as instructions of the block.
    fn settle(&mut self, rebases: bool) -> FxHashMap<usize, Candidate> {
        let mut settled = FxHashMap::default();
        for group in self.groups() {
            let accesses = group.iter().filter_map(|&at| self.accesses[at].as_ref()).collect_vec();
            let candidates = self.candidates(&group, &accesses, rebases);
            let weigh = |Candidate { parts, merged }: &Candidate| {
                let (first, last) = parts.iter().map(|&at| group[at]).minmax().into_option().unwrap_or_default();
                let place = if merged.inst.is(Trait::Stores) { last } else { first };
                let held =
                    |&at: &usize| group[at].abs_diff(place).saturating_sub(NEAR) as f64 * f64::from(accesses[at].words);
                let rebase = if merged.rebase == 0 { 0.0 } else { REBASE };
                let weight = 1.0 + rebase + PRESSURE * parts.iter().map(held).sum::<f64>();
                Step { mask: parts.iter().fold(0, |mask, at| mask | 1 << at), weight }
            };
            let chosen = cheapest(group.len(), candidates.iter().map(weigh).collect());
            for (_, candidate) in candidates.into_iter().enumerate().filter(|(at, _)| chosen.contains(at)) {
                let parts = candidate.parts.iter().map(|&at| group[at]).collect_vec();
                // Merges that are settled have moved their parts, which this one may now have to cross.
                if let Some(place) = self.meeting(&parts) {
                    parts.iter().for_each(|&part| self.places[part] = place);
                    settled.insert(place, Candidate { parts, ..candidate });
                }
            }
        }
        settled
    }
}

/// A block with its accesses merged, and the lines of the parts; none if nothing merges.
/// New virtual registers are numbered from `next_register` on.
pub(crate) fn merged(
    function: &Function,
    block: usize,
    context: &Context,
    rebases: bool,
    next_register: &mut u32,
) -> Option<BlockForm> {
    let (own, insts) = (&function.blocks[block], block_insts(function, block));
    let facts = insts.iter().map(|inst| context.classifier.facts(inst)).collect_vec();
    let mut accesses = vec![None; insts.len()];
    // Before allocation, a merge between two scheduling barriers is one that the author expects of llc.
    let move_pinned = context.settings.move_pinned || function.has_virtual_registers;
    let units = units(function, own, &facts, context.rules, move_pinned);
    for unit in units.iter().filter(|it| it.insts.len() == 1 && !it.is_fixed) {
        let at = unit.insts.start - own.insts.start;
        // Without a memory operand, an access that looks plain may be atomic.
        let is_plain = context.options.plain_accesses || insts[at].memory.as_deref().is_some_and(|it| it.spaces != 0);
        let may_merge = is_plain && waitless_verify::validate::may_share_bounds_check(function, &insts[at]);
        accesses[at] = (facts[at].is_access && may_merge).then(|| context.families.access(&insts[at])).flatten();
        // A store's data is put together by a `REG_SEQUENCE`, which no pass lowers once SSA form has been left.
        accesses[at].take_if(|it| function.has_left_ssa && !it.data.written && it.data.reg().is_none());
    }
    let mut state = Block { function, context, insts, facts, accesses, places: (0..insts.len()).collect() };
    let mut settled = state.settle(rebases);
    let (mut writer, mut lines) = (Writer::new(context, next_register), Vec::new());
    for (at, inst) in insts.iter().enumerate().filter(|&(at, _)| state.places[at] == at) {
        let Some(Candidate { parts, merged }) = settled.remove(&at) else {
            writer.keep(inst);
            continue;
        };
        lines.extend(parts.iter().map(|&part| insts[part].line));
        writer.merged(merged, &parts.iter().filter_map(|&part| state.accesses[part].as_ref()).collect_vec());
    }
    (!lines.is_empty()).then(|| BlockForm { block, insts: hints::aimed(writer.insts, insts, context), lines })
}
