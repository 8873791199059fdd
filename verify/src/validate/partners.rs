//! Gives each effect of AFTER its partner in the same region of BEFORE.
//!
//! Fingerprints choose the partner, and the goals that this leaves behind justify the choice. Partners return the same
//! values: that holds because [`super::order`] proves that nothing which could tell them apart has changed places.

use super::alias::{Aliasing, Conflict, only_moves_lanes};
use super::compare::{Goal, Subject};
use super::depth::Depth;
use super::effect::{Effect, Kind};
use super::term::{Arena, fingerprint_of};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use waitless_ir::semantics::Term;
use waitless_ir::{Class, Field, Inst, Rules, Trait, is_invariant};

/// How many effects before a load are looked at, to find the access whose value it takes.
const LOOK_BACK: usize = 4096;

/// An effect of BEFORE.
pub struct Expected {
    pub effect: Effect,
    /// The number of the values that it returns.
    pub number: u32,
    /// The effect of AFTER that is its partner.
    pub partner: Option<Effect>,
    /// Whether AFTER may have effects like it that BEFORE lacks.
    pub only_orders: bool,
    /// Whether it may stand anywhere in its region.
    pub is_free: bool,
    /// Whether it is a load whose value is known without it, so that AFTER may lack it.
    pub is_needless: bool,
    /// The effect that has stored that value, if one has.
    pub store: Option<usize>,
}

/// How to choose where an effect has two possible partners. One choice that works is a proof.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    First,
    /// Of two equal cache operations in AFTER, the last is the one that BEFORE has.
    LastCacheOperation,
    /// A FLAT access may have been a global one, though BEFORE has the same FLAT access later.
    AnySegment,
    /// A load repeats an earlier one's value, though nothing says that it is not atomic. This one proves nothing.
    PlainRepeats,
    /// A copy into a virtual VGPR fills only the active lanes, as it does if it becomes a move. This one must work too.
    MaskedCopies,
    /// A difference in the arguments of an operation that has a formula refutes nothing.
    DoubtedNames,
}

/// The effects of one region.
#[derive(Default)]
pub struct Partners {
    pub expected: Vec<Expected>,
    /// The effects of AFTER that have no partner.
    pub extra: Vec<Effect>,
    /// The effects by their fingerprints: with data, cache policy and segment, and without.
    by_fingerprint: [FxHashMap<u32, VecDeque<usize>>; 2],
    /// The first effect that a later one may be a repetition of.
    pub repeats_from: usize,
    /// Whether a global access and a FLAT one to the same bytes are told apart only by their order.
    pub mixes_segments: bool,
    /// Whether a load that only looks plain is taken to repeat an earlier one's value.
    pub takes_loads_as_plain: bool,
    /// Whether an effect whose fingerprint matches none takes the first open partner, and not the nearest.
    pub keeps_order: bool,
    /// No effect before this one is still waiting for a partner that it must have in order.
    settled: usize,
}

fn terms(effect: &Effect) -> impl Iterator<Item = Term> + Clone {
    let data = effect.data.iter().map(|(term, _)| term);
    effect.address.iter().chain(&effect.frame).chain(&effect.context).chain(data).copied()
}

fn fingerprints(effect: &Effect, inst: &Inst, mixes_segments: bool, arena: &Arena) -> [u32; 2] {
    let all = terms(effect).map(|it| arena[it].fingerprint).collect_vec();
    let policy = (inst.imm(Field::Cpol).unwrap_or(0), inst.is(Trait::Global) && !mixes_segments);
    [fingerprint_of((effect.kind, &all, policy)), fingerprint_of((effect.kind, &all[..all.len() - effect.data.len()]))]
}

fn shape(effect: &Effect) -> (Kind, [usize; 4]) {
    (effect.kind, [effect.address.len(), effect.frame.len(), effect.context.len(), effect.data.len()])
}

pub fn is_identical(this: &Effect, that: &Effect) -> bool {
    shape(this) == shape(that)
        && terms(this).eq(terms(that))
        && this.flat_scratch.iter().zip(&that.flat_scratch).all(|(this, that)| this == that)
}

/// Whether two accesses with one address also come to it in the same way. Some take the aperture or the bounds from
/// their base alone, and each summand of a scalar one loses its low bits by itself.
fn is_same_way(this: &Effect, that: &Effect, aliasing: &Aliasing) -> bool {
    let meanings = [this, that].map(|it| aliasing.rules.meaning(&aliasing.function.insts[it.inst]));
    let low_bits = |effect: &Effect| (effect.offset & 3, effect.scalar_offset);
    (this.offset == that.offset || !meanings.iter().any(|it| it.is(Class::ChecksBaseAlone)))
        && (low_bits(this) == low_bits(that) || !meanings[0].inst.is(Trait::Smem))
}

/// Whether an effect does not change what a later load sees.
fn leaves_alone(effect: &Effect, load: &Effect, aliasing: &Aliasing) -> bool {
    let [other, own] = [effect, load].map(|it| aliasing.rules.meaning(&aliasing.function.insts[it.inst]));
    // Only the wave's own accesses to its scratch change that.
    let misses_scratch = || other.inst.is(Trait::Global) || other.inst.is(Trait::Ds) || other.is(Class::Barrier);
    aliasing.arena.depth > Depth::Names
        && own.is(Class::OnlyPrivate)
        && !own.is(Class::OrdersAccesses)
        && misses_scratch()
        || matches!(aliasing.overlap(effect, load), Conflict::None(_))
}

impl Partners {
    /// Adds an effect of BEFORE, and returns the number of its values: `fresh`, unless it repeats an earlier load.
    pub fn expect(&mut self, effect: Effect, fresh: u32, aliasing: &Aliasing) -> u32 {
        let (inst, rules) = (&aliasing.function.insts[effect.inst], aliasing.rules);
        let fingerprints = fingerprints(&effect, inst, self.mixes_segments, aliasing.arena);
        let earlier = self.by_fingerprint[1].get(&fingerprints[1]).and_then(|it| it.back().copied());
        // A load that only looks plain may be atomic, and see another wave's store.
        let is_deep = aliasing.arena.depth > Depth::Names;
        let is_own = is_deep && (rules.meaning(inst).is(Class::OnlyPrivate) || is_invariant(inst, rules));
        let is_plain = self.takes_loads_as_plain
            || is_own
            || aliasing.options.check.plain_accesses
            || inst.memory.is_some()
            || inst.is(Trait::Smem);
        let repeated = earlier.filter(|_| is_plain).filter(|&at| {
            let other = |it: &Expected| &aliasing.function.insts[it.effect.inst];
            // A load between the two that may be atomic may acquire what another wave has written.
            let may_acquire = |it: &Inst| {
                it.is(Trait::Loads)
                    && !it.is(Trait::Smem)
                    && it.memory.is_none()
                    && !aliasing.options.check.plain_accesses
            };
            let is_apart = |it: &Expected| {
                leaves_alone(&it.effect, &effect, aliasing)
                    && (is_own || self.takes_loads_as_plain || !may_acquire(other(it)))
            };
            let policy = |inst: &Inst| inst.imm(Field::Cpol).unwrap_or(0);
            (at >= self.repeats_from || is_own)
                && is_identical(&self.expected[at].effect, &effect)
                && is_same_way(&self.expected[at].effect, &effect, aliasing)
                && (!is_deep || policy(inst) == policy(other(&self.expected[at])))
                && self.expected[at..].iter().all(is_apart)
        });
        let number = repeated.map_or(fresh, |at| self.expected[at].number);
        for (index, fingerprint) in self.by_fingerprint.iter_mut().zip(fingerprints) {
            index.entry(fingerprint).or_default().push_back(self.expected.len());
        }
        let only_orders = rules.meaning(inst).is(Class::OnlyOrders);
        let is_free = is_invariant(inst, rules)
            || rules.meaning(inst).is(Class::FreesRegisters)
            || aliasing.is_mir() && only_moves_lanes(inst, rules);
        let is_needless = is_deep && repeated.is_some() && matches!(effect.kind, Kind::Piece { stores: false, .. });
        self.expected.push(Expected { effect, number, partner: None, only_orders, is_free, is_needless, store: None });
        number
    }

    /// The earlier effect that has stored the word which the last one loads, and that word.
    ///
    /// A store outside the bounds of LDS or of a buffer is dropped, so only scratch and global memory count. In global
    /// memory, two lanes must not store different words at one address.
    pub fn stored_before(&self, aliasing: &Aliasing) -> Option<(usize, Term)> {
        let (load, earlier) = self.expected.split_last().filter(|_| aliasing.arena.depth > Depth::Names)?;
        let (load, function) = (&load.effect, aliasing.function);
        let Kind::Piece { stores: false, addressing, form } = load.kind else { return None };
        let is_exact = |effect: &Effect| {
            let inst = &function.insts[effect.inst];
            let is_plain =
                aliasing.options.check.plain_accesses || function.has_virtual_registers && inst.memory.is_some();
            let meaning = aliasing.rules.meaning(inst);
            !meaning.is(Class::OrdersAccesses)
                && !inst.is(Trait::Mtbuf)
                && (meaning.is(Class::OnlyPrivate) || inst.is(Trait::Global) && is_plain)
        };
        let mut earlier =
            earlier.iter().map(|it| &it.effect).enumerate().rev().take(if is_exact(load) { LOOK_BACK } else { 0 });
        let (at, store) = earlier.find(|(_, it)| !leaves_alone(it, load, aliasing)).filter(|(_, it)| is_exact(it))?;
        let as_load = Effect { kind: load.kind, data: Vec::new(), ..store.clone() };
        let is_same = store.kind == Kind::Piece { stores: true, addressing, form } && is_identical(&as_load, load);
        let is_uniform = |term: Term| aliasing.arena[term].uniform;
        let is_shared = function.insts[load.inst].is(Trait::Global) && load.address.iter().all(|&it| is_uniform(it));
        let word = store.data.first().map(|&(word, _)| word).filter(|&word| !is_shared || is_uniform(word));
        word.filter(|_| is_same && is_same_way(store, load, aliasing)).map(|word| (at, word))
    }

    /// The partner for an effect of AFTER. Failing a true one, it is the nearest, whose goals will show the difference.
    pub fn find(&mut self, effect: &Effect, inst: &Inst, rules: &Rules, arena: &Arena) -> Option<usize> {
        let expected = &self.expected;
        let is_open = |at: &usize| expected[*at].partner.is_none() && shape(&expected[*at].effect) == shape(effect);
        if rules.meaning(inst).is(Class::OnlyOrders) {
            // It may be a new one, which must not take the place of one that is yet to come.
            let is_done = |it: &Expected| it.partner.is_some() || it.only_orders || it.is_free;
            self.settled += expected[self.settled..].iter().take_while(|it| is_done(it)).count();
            let passed = expected[..self.settled].iter().rposition(|it| it.partner.is_some() && !it.is_free);
            let mut due = (passed.map_or(0, |at| at + 1)..self.settled).filter(is_open);
            return due.find(|&at| is_identical(&expected[at].effect, effect));
        }
        let fingerprints = fingerprints(effect, inst, self.mixes_segments, arena);
        for (index, fingerprint) in self.by_fingerprint.iter_mut().zip(fingerprints) {
            let Some(bucket) = index.get_mut(&fingerprint) else { continue };
            bucket.drain(..bucket.iter().take_while(|&&at| expected[at].partner.is_some()).count());
            let mut open = bucket.iter().copied().filter(is_open);
            let found = open.clone().find(|&at| is_identical(&expected[at].effect, effect)).or_else(|| open.next());
            if found.is_some() {
                return found;
            }
        }
        if self.keeps_order {
            return (0..expected.len()).find(is_open);
        }
        let is_far = |&(this, that): &(Term, Term)| {
            arena[this].fingerprint != arena[that].fingerprint && arena.sum(this).base != arena.sum(that).base
        };
        let distance = |&at: &usize| terms(&expected[at].effect).zip(terms(effect)).filter(is_far).count();
        (0..expected.len()).filter(is_open).min_by_key(distance)
    }
}

/// What must be equal for two effects to be the same.
pub fn goals(this: &Effect, that: &Effect, lines: [u32; 2]) -> impl Iterator<Item = Goal> {
    let parts = [(&this.address, Subject::Address), (&this.frame, Subject::Operand), (&this.context, Subject::Context)];
    let subjects = parts.into_iter().flat_map(|(terms, subject)| std::iter::repeat_n(subject, terms.len()));
    let subjects = subjects.chain(this.data.iter().map(|(_, place)| place.map_or(Subject::Operand, Subject::Register)));
    let goal = move |(terms, subject): ((_, _), _)| Goal { terms: terms.into(), lines, subject, is_doubtful: false };
    let scratch = this.flat_scratch.iter().zip(&that.flat_scratch);
    let scratch = scratch.map(|(&(this, place), &(that, _))| ((this, that), Subject::Register(place)));
    let summands = this.scalar_offset.zip(that.scalar_offset).map(|terms| goal((terms, Subject::Address)));
    let summands = summands.map(|goal| Goal { is_doubtful: true, ..goal });
    terms(this).zip(terms(that)).zip(subjects).chain(scratch).map(goal).chain(summands)
}
