//! What must hold of a region's effects once they have partners: their order, their cache policy, and their grouping.

use super::alias::{ACROSS_LANES, Aliasing, Conflict, LANES};
use super::claims::new_claim;
use super::effect::{Addressing, Effect, Kind};
use super::findings::{Findings, Stretch};
use super::partners::Partners;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::spec::Pass;
use waitless_ir::{Class, Field, Function, Inst, Memory, Role, Rules, Trait};

/// How many changes of order one region reports.
const MOST_LISTED: usize = 20;

const FLAT_REACHES_GLOBAL: &str = "a global address means the same bytes to a FLAT access";
const TYPED_BOUNDS: &str = "a merged typed buffer access is aligned for its format, and its module's flag lets it \
count as wholly outside its buffer if a part is";

/// The flags of a module that say how exactly accesses out of a buffer's bounds behave, and two of their values.
const TYPED_BOUNDS_FLAG: &str = "amdgpu.tbuffer.oob.mode";
const UNTYPED_BOUNDS_FLAG: &str = "amdgpu.buffer.oob.mode";
const RELAXED: i64 = 1;
const STRICT: i64 = 2;

/// Whether an access may become one with others, though the whole may be out of bounds where only a part had.
pub fn may_share_bounds_check(function: &Function, inst: &Inst) -> bool {
    let flag = |name: &str| function.module_flags.get(name).copied();
    match inst.is(Trait::Mtbuf) {
        true => flag(TYPED_BOUNDS_FLAG) == Some(RELAXED),
        false => !inst.is(Trait::Mubuf) || flag(UNTYPED_BOUNDS_FLAG) != Some(STRICT),
    }
}

/// An effect of BEFORE, and its partner in AFTER.
#[derive(Clone, Copy)]
struct Pair<'e> {
    old: &'e Effect,
    new: &'e Effect,
}

/// One region, after both programs have run through it.
pub struct Review<'r> {
    pub aliasing: Aliasing<'r>,
    pub before: &'r Function,
    pub rules: &'r Rules,
    pub after: &'r Function,
    /// The instructions of each side.
    pub insts: &'r [Vec<usize>; 2],
    /// The region's last block in AFTER.
    pub last: usize,
    pub partners: &'r Partners,
    pub outcome: &'r mut Findings,
}

impl<'r> Review<'r> {
    fn pairs(&self) -> impl Iterator<Item = Pair<'r>> + use<'r> {
        self.partners.expected.iter().filter_map(|it| Some(Pair { old: &it.effect, new: it.partner.as_ref()? }))
    }

    fn differ(&mut self, rule: &str, message: impl Into<String>, effects: &[Pair]) {
        let before = effects.iter().map(|it| self.before.insts[it.old.inst].line).dedup().collect_vec();
        let after = effects.iter().map(|it| self.after.insts[it.new.inst].line).dedup().collect_vec();
        self.outcome.differ(rule, message, &before, &after);
    }

    pub fn run(mut self) {
        let places: FxHashMap<usize, usize> = self.insts[1].iter().enumerate().map(|(at, &inst)| (inst, at)).collect();
        self.check_order(&places);
        self.find_stretches(&places);
        let groups = self.pairs().into_group_map_by(|it| it.new.inst);
        let halves = self.pairs().map(|it| (it.old.inst, it.new.inst)).unique().counts_by(|(old, _)| old);
        for (_, group) in groups.into_iter().sorted_by_key(|&(inst, _)| inst) {
            let parts = group.iter().copied().unique_by(|it| it.old.inst).collect_vec();
            for &pair in &parts {
                self.outcome.pairs.push((pair.old.inst, pair.new.inst));
                self.check_policy(pair);
            }
            let (old, new) = (&self.before.insts[parts[0].old.inst], &self.after.insts[parts[0].new.inst]);
            let is_split = halves[&parts[0].old.inst] > 1;
            let olds = parts.iter().map(|it| &self.before.insts[it.old.inst]).collect_vec();
            let piece = is_split.then(|| group.iter().map(|it| it.new.bytes).sum());
            let is_mir = self.after.blocks[0].label.is_some();
            if is_mir && let Some(claim) = new_claim(&olds, new, self.rules.meaning(new).is(Class::GenericFlat), piece)
            {
                self.outcome.undecided(new.line, format!("the access {claim}, which later passes go by"));
            }
            let is_regrouped = parts.len() > 1 || is_split;
            if is_regrouped {
                self.check_regrouping(&group);
            }
            let is_plain = |old: usize| {
                let memory = self.before.insts[old].memory.as_deref();
                memory.map_or(self.aliasing.options.check.plain_accesses, |it| !it.unordered)
            };
            if parts.iter().any(|it| halves[&it.old.inst] > 1 && !is_plain(it.old.inst)) {
                self.outcome.undecided(new.line, "this is part of an access that may be atomic");
            }
            let [had, needs] = [old, new].map(|it| self.rules.meaning(it).value(Class::NeededAlignment));
            if is_regrouped || had < needs {
                self.check_alignment(&group);
            }
        }
    }

    /// Sorts the effects by insertion into AFTER's order, which meets each pair that has changed places once.
    fn check_order(&mut self, places: &FxHashMap<usize, usize>) {
        let (mut sorted, mut listed) = (Vec::<Pair>::new(), 0);
        for pair in self.pairs() {
            let at = sorted.partition_point(|it| places[&it.new.inst] < places[&pair.new.inst]);
            let stays_beside = |it: &Pair| {
                (it.old.inst, it.new.inst) == (pair.old.inst, pair.new.inst) && it.new.piece < pair.new.piece
            };
            for &earlier in sorted[at..].iter().filter(|it| !stays_beside(it)) {
                let (line, is_merged) = (self.after.insts[pair.new.inst].line, earlier.new.inst == pair.new.inst);
                let change = if is_merged { "have been merged" } else { "have changed places" };
                let overlap = |why| format!("a write and another access {change}, though {why}");
                match self.aliasing.conflict(earlier.old, pair.old) {
                    Conflict::None(assumption) => {
                        assumption.into_iter().for_each(|it| self.outcome.assume(it));
                        continue;
                    }
                    Conflict::AcrossLanes if is_merged && earlier.old.inst != pair.old.inst => {
                        if self.aliasing.options.lanes_apart && self.after.blocks[0].label.is_some() {
                            self.outcome.assume(LANES);
                            continue;
                        }
                        let reason =
                            format!("two accesses have been merged and have no order now, though {ACROSS_LANES}");
                        self.outcome.undecided(line, reason);
                    }
                    Conflict::Orders => {
                        let message = format!("these {change}, though one of them orders memory");
                        self.differ("order-lost", message, &[earlier, pair]);
                    }
                    Conflict::AcrossLanes => {
                        self.differ("aliasing-order-lost", overlap(ACROSS_LANES), &[earlier, pair])
                    }
                    Conflict::Overlap(why) => self.differ("aliasing-order-lost", overlap(why), &[earlier, pair]),
                    Conflict::Open(why) => {
                        let [first, second] = [earlier, pair].map(|it| self.before.insts[it.old.inst].line);
                        let reason = format!("lines {first} and {second} of BEFORE {change}, and {why}");
                        self.outcome.undecided(line, reason);
                    }
                }
                listed += 1;
                if listed >= MOST_LISTED {
                    return;
                }
            }
            sorted.insert(at, pair);
        }
    }

    /// Finds what AFTER has in the place of each wait, and of each fence that is gone.
    fn find_stretches(&mut self, places: &FxHashMap<usize, usize>) {
        let (before, rules) = (self.before, self.rules);
        let is_wait = |inst: &Inst| rules.meaning(inst).is(Class::PureWait);
        let mut effects = self.partners.expected.iter().peekable();
        // For each instruction of BEFORE, the first and last place of its partners, and whether it is a lost fence.
        let rows = self.insts[0].iter().map(|&inst| {
            let own = effects.peeking_take_while(|it| it.effect.inst == inst).collect_vec();
            let bound = own.iter().filter(|it| !it.is_free).filter_map(|it| Some(places[&it.partner.as_ref()?.inst]));
            let is_lost = before.insts[inst].plays(Role::AtomicFence) && own.iter().all(|it| it.partner.is_none());
            (inst, bound.minmax().into_option(), is_lost)
        });
        let (rows, after) = (rows.collect_vec(), &self.insts[1]);
        let block = &self.after.blocks[self.last];
        let jumps = self.after.insts[block.insts.clone()].last().is_some_and(|it| it.is(Trait::Branch));
        let mut ends = vec![after.len() - usize::from(jumps); rows.len() + 1];
        for (at, (_, bounds, _)) in rows.iter().enumerate().rev() {
            ends[at] = bounds.map_or(ends[at + 1], |(first, _)| first.min(ends[at + 1]));
        }
        let mut start = 0;
        for (&(inst, bounds, is_fence), &end) in rows.iter().zip(&ends) {
            start = bounds.map_or(start, |(_, last)| start.max(last + 1));
            if is_fence && start > end {
                let message = "accesses have changed places across this fence";
                let lines = [start - 1, end].map(|at| self.after.insts[after[at]].line);
                self.outcome.differ("order-lost", message, &[before.insts[inst].line], &lines);
            } else if is_fence || is_wait(&before.insts[inst]) {
                let (between, next) = (after[start.min(end)..end].to_vec(), after.get(end).copied());
                let (block, end) = next.map_or((self.last, block.insts.end), |next| (self.after.block_of(next), next));
                let stretch = Stretch { inst, between, block, end };
                if is_fence { &mut self.outcome.fences } else { &mut self.outcome.waits }.push(stretch);
            }
        }
    }

    fn check_policy(&mut self, pair: Pair) {
        let [this, that] = [&self.before.insts[pair.old.inst], &self.after.insts[pair.new.inst]];
        let meanings @ [had, has] = [this, that].map(|inst| self.rules.meaning(inst));
        if Addressing::of(had) == Addressing::Unfollowed {
            return;
        }
        let [policy, new_policy] = [this, that].map(|it| it.imm(Field::Cpol).unwrap_or(0));
        if policy != new_policy {
            let [hints, scopes] =
                [Class::CacheHints, Class::CacheScope].map(|class| meanings.map(|it| it.value(class)));
            // LLVM takes an access without memory operands to be atomic.
            let is_mir = self.after.blocks[0].label.is_some();
            let is_streaming = this.memory.as_deref().is_some_and(|it| it.streaming);
            let may_gain = had.is(Class::GainsCacheBits) || is_streaming || is_mir && this.memory.is_none();
            let is_legalizer = self.aliasing.options.pass == Some(Pass::MemoryLegalizer);
            let is_replaced = is_streaming && hints[0] != 0 && hints[1] != 0 && is_legalizer;
            let is_last_use = this.memory.as_deref().is_some_and(|it| it.last_use) || had.is(Class::HintsLastUse);
            let is_settable = hints[1] & !hints[0] & !has.value(Class::SettableHints) == 0
                && (is_last_use || !has.is(Class::HintsLastUse));
            if may_gain && is_settable && (hints[0] & !hints[1] == 0 || is_replaced) && scopes[0] <= scopes[1] {
                self.outcome.controls_caches = true;
            } else {
                let message = format!("the cache policy is {policy:#x} in BEFORE and {new_policy:#x} in AFTER");
                self.differ("cache-policy-differs", message, &[pair]);
            }
        }
        if let Some((old, new)) = this.memory.as_deref().zip(that.memory.as_deref())
            && (old.volatile && !new.volatile
                || old.ordering != new.ordering && new.ordering != waitless_ir::Ordering::SeqCst
                || old.ordering != waitless_ir::Ordering::Plain && new.one_space && !old.one_space
                || old.scope > new.scope)
        {
            self.differ("order-lost", "the access is no longer as volatile or as atomic as it was", &[pair]);
        }
        if had.is(Class::OffsetFits) && !has.is(Class::OffsetFits) {
            self.differ("address-differs", "the offset does not fit into the instruction", &[pair]);
        }
        let is_global = this.memory.as_deref().is_some_and(|it| it.spaces != 0 && it.spaces & !Memory::GLOBAL == 0);
        match meanings.map(|it| it.is(Class::GenericFlat)) {
            [true, false] if !is_global => {
                let message = "a FLAT access, which may be to LDS or scratch, has become a global one";
                self.differ("address-differs", message, &[pair]);
            }
            [false, true] => self.outcome.assume(FLAT_REACHES_GLOBAL),
            _ => {}
        }
        if pair.old.offset != pair.new.offset && meanings.iter().any(|it| it.is(Class::ChecksBaseAlone)) {
            let reason = "a constant has moved between the offset and the base, which alone picks the aperture or is checked for bounds";
            self.outcome.undecided(that.line, reason);
        }
        let low_bits = |it: &Effect| (it.offset & 3, it.scalar_offset.is_some());
        if this.is(Trait::Smem) && low_bits(pair.old) != low_bits(pair.new) {
            self.outcome
                .undecided(that.line, "the address is split into other summands, each of which loses its low bits");
        }
        let may_replay = has.value(Class::ReplayAlignment) > that.memory.as_deref().map_or(0, |it| it.align.into());
        let is_freed = had.is(Class::EarlyClobber) && !has.is(Class::EarlyClobber);
        if is_freed && may_replay && self.after.has_virtual_registers {
            self.outcome.undecided(that.line, "the result may now be given a register that the access reads");
        }
        if this.is(Trait::Smem) != that.is(Trait::Smem) {
            self.differ("cache-policy-differs", "one access uses the scalar cache and the other does not", &[pair]);
        }
    }

    /// The pieces of one instruction of AFTER, which are not just those of one of BEFORE.
    fn check_regrouping(&mut self, group: &[Pair]) {
        let (rules, before) = (self.rules, self.before);
        let inst = &self.after.insts[group[0].new.inst];
        if group.iter().any(|it| rules.meaning(&before.insts[it.old.inst]).is(Class::OrdersAccesses)) {
            return self.differ("order-lost", "an atomic or volatile access has been merged or split", group);
        }
        if (inst.is(Trait::Mubuf) || inst.is(Trait::Mtbuf)) && self.after.blocks[0].label.is_none() {
            let reason = "assembly does not say whether this buffer is swizzled, and so whether its words are adjacent";
            self.outcome.undecided(inst.line, reason);
        }
        let memory = |pair: &Pair| before.insts[pair.old.inst].memory.as_deref();
        if inst.is(Trait::Mubuf) && group.iter().filter_map(memory).any(|it| it.spaces == Memory::PRIVATE) {
            let reason = "the descriptor of private memory may swizzle, so its words need not be adjacent";
            self.outcome.undecided(inst.line, reason);
        }
        if !may_share_bounds_check(before, inst) {
            let reason = "if a part of this access is out of bounds, all of it may count as such, and no flag of the \
                module allows that";
            self.outcome.undecided(inst.line, reason);
        } else if inst.is(Trait::Mtbuf) {
            self.outcome.assume(TYPED_BOUNDS);
        }
        // The register allocator has to be told. Allocated code shows its registers, and a rule covers those.
        let first = group.iter().min_by_key(|it| it.new.piece).filter(|it| it.old.within == 0);
        let alignment = first.and_then(memory).map_or(0, |it| it.align);
        if self.after.has_virtual_registers
            && i64::from(alignment) < rules.meaning(inst).value(Class::ReplayAlignment)
            && !rules.meaning(inst).is(Class::EarlyClobber)
        {
            let reason =
                "this load may cross a page and be replayed, and its result may be given the registers of its address";
            self.outcome.undecided(inst.line, reason);
        }
    }

    /// The pieces of one instruction of AFTER, which may need a more aligned address than they had.
    fn check_alignment(&mut self, group: &[Pair]) {
        let (rules, before) = (self.rules, self.before);
        let inst = &self.after.insts[group[0].new.inst];
        let needed = rules.meaning(inst).value(Class::NeededAlignment);
        let starts_piece = |it: &&Pair| it.new.within == 0 && matches!(it.new.kind, Kind::Piece { .. });
        for &Pair { old, .. } in group.iter().filter(starts_piece).filter(|_| needed > 0) {
            let old_inst = &before.insts[old.inst];
            let is_first = self.pairs().find(|it| it.old.inst == old.inst).is_some_and(|it| std::ptr::eq(it.old, old));
            let memory = old_inst.memory.as_deref().filter(|_| is_first || !old_inst.opcode.has(Field::Offset0));
            let stated = memory.map_or(0, |it| it.align.into());
            let known = rules.meaning(old_inst).value(Class::NeededAlignment).max(stated);
            let is_computed = self.aliasing.arena.terms.bounds(old.address[0]).may & (needed as u64 - 1) == 0;
            if !(is_computed || known >= needed && i64::from(old.within) % needed == 0) {
                self.outcome.undecided(inst.line, format!("nothing shows that this address is a multiple of {needed}"));
            }
        }
    }
}
