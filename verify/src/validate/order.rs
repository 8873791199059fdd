//! What must hold of a region's effects once they have partners: their order, their cache policy, and their grouping.

use super::alias::{ACROSS_LANES, Aliasing, Conflict, LANES};
use super::claims::new_claim;
use super::effect::{Effect, Kind};
use super::findings::{Difference, Findings, Gap};
use super::partners::Partners;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::semantics::Builder;
use waitless_ir::{Class, Field, Function, Inst, Memory, Role, Trait};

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

/// Whether an access may become one with others, though the whole may be out of bounds where only a part was.
pub fn may_share_bounds_check(function: &Function, inst: &Inst) -> bool {
    let flag = |name: &str| function.module_flags.get(name).copied();
    match inst.is(Trait::Mtbuf) {
        true => flag(TYPED_BOUNDS_FLAG) == Some(RELAXED),
        false => !inst.is(Trait::Mubuf) || flag(UNTYPED_BOUNDS_FLAG) != Some(STRICT),
    }
}

/// One region, after both programs have run through it.
pub struct Review<'r> {
    pub aliasing: Aliasing<'r>,
    pub after: &'r Function,
    /// The instructions of each side.
    pub insts: &'r [Vec<usize>; 2],
    /// The region's last block in AFTER.
    pub last: usize,
    pub partners: &'r Partners,
    pub outcome: &'r mut Findings,
}

impl<'r> Review<'r> {
    fn pairs(&self) -> impl Iterator<Item = (&'r Effect, &'r Effect)> + use<'r> {
        self.partners.expected.iter().filter_map(|it| Some((&it.effect, it.partner.as_ref()?)))
    }

    fn differ(&mut self, rule: &str, message: String, effects: &[(&Effect, &Effect)]) {
        let before = effects.iter().map(|it| self.aliasing.function.insts[it.0.inst].line).dedup().collect_vec();
        let after = effects.iter().map(|it| self.after.insts[it.1.inst].line).dedup().collect_vec();
        self.outcome.differences.push(Difference::new(rule, message, &before, &after));
    }

    pub fn run(mut self) {
        let places: FxHashMap<usize, usize> = self.insts[1].iter().enumerate().map(|(at, &inst)| (inst, at)).collect();
        self.check_order(&places);
        self.find_gaps(&places);
        let groups = self.pairs().into_group_map_by(|it| it.1.inst);
        let halves = self.pairs().map(|it| (it.0.inst, it.1.inst)).unique().counts_by(|it| it.0);
        for (_, group) in groups.into_iter().sorted_by_key(|it| it.0) {
            let parts = group.iter().copied().unique_by(|it| it.0.inst).collect_vec();
            for &pair in &parts {
                self.outcome.pairs.push((pair.0.inst, pair.1.inst));
                self.check_policy(pair);
            }
            self.check_claims(&parts, (halves[&parts[0].0.inst] > 1).then(|| group.iter().map(|it| it.1.bytes).sum()));
            let is_regrouped = parts.len() > 1 || halves[&parts[0].0.inst] > 1;
            if is_regrouped {
                self.check_regrouping(&group);
            }
            let is_plain = |old: usize| {
                let memory = self.aliasing.function.insts[old].memory.as_deref();
                memory.map_or(self.aliasing.options.check.plain_accesses, |it| !it.unordered)
            };
            if parts.iter().any(|it| halves[&it.0.inst] > 1 && !is_plain(it.0.inst)) {
                self.outcome
                    .undecided(self.after.insts[parts[0].1.inst].line, "this is part of an access that may be atomic");
            }
            let insts = [&self.aliasing.function.insts[parts[0].0.inst], &self.after.insts[parts[0].1.inst]];
            let [had, needs] = insts.map(|it| self.aliasing.rules.meaning(it).value(Class::NeededAlignment));
            if is_regrouped || had < needs {
                self.check_alignment(&group);
            }
        }
    }

    /// Sorts the effects by insertion into AFTER's order, which meets each pair that has changed places once.
    fn check_order(&mut self, places: &FxHashMap<usize, usize>) {
        let (mut sorted, mut listed) = (Vec::<(&Effect, &Effect)>::new(), 0);
        for pair in self.pairs() {
            let at = sorted.partition_point(|it| places[&it.1.inst] < places[&pair.1.inst]);
            let stays_beside = |it: &(&Effect, &Effect)| {
                (it.0.inst, it.1.inst) == (pair.0.inst, pair.1.inst) && it.1.piece < pair.1.piece
            };
            for &earlier in sorted[at..].iter().filter(|it| !stays_beside(it)) {
                let change = if earlier.1.inst == pair.1.inst { "have been merged" } else { "have changed places" };
                match self.aliasing.conflict(earlier.0, pair.0) {
                    Conflict::None(assumption) => {
                        assumption.into_iter().for_each(|it| self.outcome.assume(it));
                        continue;
                    }
                    Conflict::Overlap(ACROSS_LANES)
                        if earlier.1.inst == pair.1.inst && earlier.0.inst != pair.0.inst =>
                    {
                        if self.aliasing.options.lanes_apart && self.after.blocks[0].label.is_some() {
                            self.outcome.assume(LANES);
                            continue;
                        }
                        let reason =
                            format!("two accesses have been merged and have no order now, though {ACROSS_LANES}");
                        self.outcome.undecided(self.after.insts[pair.1.inst].line, reason);
                    }
                    Conflict::Orders => self.differ(
                        "order-lost",
                        format!("these {change}, though one of them orders memory"),
                        &[earlier, pair],
                    ),
                    Conflict::Overlap(why) => self.differ(
                        "aliasing-order-lost",
                        format!("a write and another access {change}, though {why}"),
                        &[earlier, pair],
                    ),
                    Conflict::Open(why) => {
                        let [first, second] = [earlier, pair].map(|it| self.aliasing.function.insts[it.0.inst].line);
                        self.outcome.undecided(
                            self.after.insts[pair.1.inst].line,
                            format!("lines {first} and {second} of BEFORE {change}, and {why}"),
                        );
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
    fn find_gaps(&mut self, places: &FxHashMap<usize, usize>) {
        let (before, rules) = (self.aliasing.function, self.aliasing.rules);
        let is_wait = |inst: &Inst| rules.meaning(inst).is(Class::PureWait);
        let mut effects = self.partners.expected.iter().peekable();
        // For each instruction of BEFORE, the first and last place of its partners, and whether it is a lost fence.
        let rows = self.insts[0].iter().map(|&inst| {
            let own = effects.peeking_take_while(|it| it.effect.inst == inst).collect_vec();
            let bound = own.iter().filter(|it| !it.is_free).filter_map(|it| Some(places[&it.partner.as_ref()?.inst]));
            (
                inst,
                bound.minmax().into_option(),
                before.insts[inst].plays(Role::AtomicFence) && own.iter().all(|it| it.partner.is_none()),
            )
        });
        let (rows, after) = (rows.collect_vec(), &self.insts[1]);
        let block = &self.after.blocks[self.last];
        let jumps = self.after.insts[block.insts.clone()].last().is_some_and(|it| it.is(Trait::Branch));
        let mut ends = vec![after.len() - usize::from(jumps); rows.len() + 1];
        for (at, row) in rows.iter().enumerate().rev() {
            ends[at] = row.1.map_or(ends[at + 1], |it| it.0.min(ends[at + 1]));
        }
        let mut start = 0;
        for (&(inst, bounds, is_fence), &end) in rows.iter().zip(&ends) {
            start = bounds.map_or(start, |it| start.max(it.1 + 1));
            if is_fence && start > end {
                let message = "accesses have changed places across this fence".into();
                let lines = [start - 1, end].map(|at| self.after.insts[after[at]].line);
                self.outcome.differences.push(Difference::new(
                    "order-lost",
                    message,
                    &[before.insts[inst].line],
                    &lines,
                ));
            } else if is_fence || is_wait(&before.insts[inst]) {
                let next =
                    after.get(end).map_or((self.last, block.insts.end), |&next| (self.after.block_of(next), next));
                let gap = Gap { inst, between: after[start.min(end)..end].to_vec(), end: next };
                if is_fence { &mut self.outcome.fences } else { &mut self.outcome.waits }.push(gap);
            }
        }
    }

    /// One pair for each instruction of BEFORE that one of AFTER stands for.
    fn check_claims(&mut self, parts: &[(&Effect, &Effect)], piece: Option<u32>) {
        let olds = parts.iter().map(|it| &self.aliasing.function.insts[it.0.inst]).collect_vec();
        let new = &self.after.insts[parts[0].1.inst];
        if let Some(claim) = new_claim(&olds, new, self.aliasing.rules.meaning(new).is(Class::GenericFlat), piece) {
            self.outcome.undecided(new.line, format!("the access {claim}, which later passes go by"));
        }
    }

    fn check_policy(&mut self, pair: (&Effect, &Effect)) {
        let rules = self.aliasing.rules;
        let [this, that] = [&self.aliasing.function.insts[pair.0.inst], &self.after.insts[pair.1.inst]];
        if rules.meaning(this).value(Class::Addressing) == 0 {
            return;
        }
        let [policy, new_policy] = [this, that].map(|it| it.imm(Field::Cpol).unwrap_or(0));
        if policy != new_policy {
            let [hints, scopes] = [Class::CacheHints, Class::CacheScope]
                .map(|class| [this, that].map(|it| rules.meaning(it).value(class)));
            // LLVM takes an access without memory operands to be atomic.
            let is_mir = self.after.blocks[0].label.is_some();
            let is_streaming = this.memory.as_deref().is_some_and(|it| it.streaming);
            let may_gain =
                rules.meaning(this).is(Class::GainsCacheBits) || is_streaming || is_mir && this.memory.is_none();
            let is_replaced = is_streaming
                && hints[0] != 0
                && hints[1] != 0
                && self.aliasing.options.pass == Some(super::Pass::MemoryLegalizer);
            let is_last_use =
                this.memory.as_deref().is_some_and(|it| it.last_use) || rules.meaning(this).is(Class::HintsLastUse);
            let is_settable = hints[1] & !hints[0] & !rules.meaning(that).value(Class::SettableHints) == 0
                && (is_last_use || !rules.meaning(that).is(Class::HintsLastUse));
            if may_gain && is_settable && (hints[0] & !hints[1] == 0 || is_replaced) && scopes[0] <= scopes[1] {
                self.outcome.controls_caches = true;
            } else {
                self.differ(
                    "cache-policy-differs",
                    format!("the cache policy is {policy:#x} in BEFORE and {new_policy:#x} in AFTER"),
                    &[pair],
                );
            }
        }
        if let Some(old) = this.memory.as_deref().filter(|_| that.memory.is_some())
            && let Some(new) = that.memory.as_deref()
            && (old.volatile && !new.volatile
                || old.ordering != new.ordering && new.ordering != waitless_ir::Ordering::SeqCst
                || old.ordering != waitless_ir::Ordering::Plain && new.one_space && !old.one_space
                || old.scope > new.scope)
        {
            self.differ("order-lost", "the access is no longer as volatile or as atomic as it was".into(), &[pair]);
        }
        if rules.meaning(this).is(Class::OffsetFits) && !rules.meaning(that).is(Class::OffsetFits) {
            self.differ("address-differs", "the offset does not fit into the instruction".into(), &[pair]);
        }
        match [this, that].map(|it| rules.meaning(it).is(Class::GenericFlat)) {
            [true, false]
                if !this.memory.as_deref().is_some_and(|it| it.spaces != 0 && it.spaces & !Memory::GLOBAL == 0) =>
            {
                self.differ(
                    "address-differs",
                    "a FLAT access, which may be to LDS or scratch, has become a global one".into(),
                    &[pair],
                );
            }
            [false, true] => self.outcome.assume(FLAT_REACHES_GLOBAL),
            _ => {}
        }
        if pair.0.offset != pair.1.offset && [this, that].iter().any(|it| rules.meaning(it).is(Class::ChecksBaseAlone))
        {
            let reason = "a constant has moved between the offset and the base, which alone picks the aperture or is checked for bounds";
            self.outcome.undecided(that.line, reason);
        }
        let low_bits = |it: &Effect| (it.offset & 3, it.scalar_offset.is_some());
        if this.is(Trait::Smem) && low_bits(pair.0) != low_bits(pair.1) {
            self.outcome
                .undecided(that.line, "the address is split into other summands, each of which loses its low bits");
        }
        let may_replay =
            rules.meaning(that).value(Class::ReplayAlignment) > that.memory.as_deref().map_or(0, |it| it.align.into());
        let is_freed = rules.meaning(this).is(Class::EarlyClobber) && !rules.meaning(that).is(Class::EarlyClobber);
        if is_freed && may_replay && self.after.has_virtual_registers {
            self.outcome.undecided(that.line, "the result may now be given a register that the access reads");
        }
        if this.is(Trait::Smem) != that.is(Trait::Smem) {
            self.differ(
                "cache-policy-differs",
                "one access uses the scalar cache and the other does not".into(),
                &[pair],
            );
        }
    }

    /// The pieces of one instruction of AFTER, which are not just those of one of BEFORE.
    fn check_regrouping(&mut self, group: &[(&Effect, &Effect)]) {
        let (rules, before) = (self.aliasing.rules, self.aliasing.function);
        let inst = &self.after.insts[group[0].1.inst];
        if group.iter().any(|it| rules.meaning(&before.insts[it.0.inst]).is(Class::OrdersAccesses)) {
            return self.differ("order-lost", "an atomic or volatile access has been merged or split".into(), group);
        }
        if (inst.is(Trait::Mubuf) || inst.is(Trait::Mtbuf)) && self.after.blocks[0].label.is_none() {
            self.outcome.undecided(
                inst.line,
                "assembly does not say whether this buffer is swizzled, and so whether its words are adjacent",
            );
        }
        let is_private = |it: &(&Effect, &Effect)| {
            before.insts[it.0.inst].memory.as_deref().is_some_and(|it| it.spaces == Memory::PRIVATE)
        };
        if inst.is(Trait::Mubuf) && group.iter().any(is_private) {
            self.outcome.undecided(
                inst.line,
                "the descriptor of private memory may swizzle, so its words need not be adjacent",
            );
        }
        if !may_share_bounds_check(before, inst) {
            let reason = "if a part of this access is out of bounds, all of it may count as such, and no flag of the \
                module allows that";
            self.outcome.undecided(inst.line, reason);
        } else if inst.is(Trait::Mtbuf) {
            self.outcome.assume(TYPED_BOUNDS);
        }
        // The register allocator has to be told. Allocated code shows its registers, and a rule covers those.
        let first = group.iter().min_by_key(|it| it.1.piece).map(|it| (it.0.within, &before.insts[it.0.inst]));
        let alignment =
            first.and_then(|(within, it)| it.memory.as_deref().filter(|_| within == 0)).map_or(0, |it| it.align);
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
    fn check_alignment(&mut self, group: &[(&Effect, &Effect)]) {
        let (rules, before) = (self.aliasing.rules, self.aliasing.function);
        let inst = &self.after.insts[group[0].1.inst];
        let needed = rules.meaning(inst).value(Class::NeededAlignment);
        for (old, _) in
            group.iter().filter(|it| it.1.within == 0 && matches!(it.1.kind, Kind::Piece { .. }) && needed > 0)
        {
            let old_inst = &before.insts[old.inst];
            let is_first = self.pairs().find(|it| it.0.inst == old.inst).is_some_and(|it| std::ptr::eq(it.0, *old));
            let stated = old_inst
                .memory
                .as_deref()
                .filter(|_| is_first || !old_inst.opcode.has(Field::Offset0))
                .map_or(0, |it| it.align.into());
            let known = rules.meaning(old_inst).value(Class::NeededAlignment).max(stated);
            let is_constant = self.aliasing.arena.value(old.address[0]).is_some_and(|at| at as i64 % needed == 0);
            if !(is_constant || known >= needed && i64::from(old.within) % needed == 0) {
                self.outcome.undecided(inst.line, format!("nothing shows that this address is a multiple of {needed}"));
            }
        }
    }
}
