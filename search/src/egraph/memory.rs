//! Puts the accesses of a block into the e-graph.
//!
//! An access is a *span* of words of a memory. For a load, that memory is a term for what the stores and fences before
//! it have left, so two loads with the same term see the same bytes, and the later may move up to the earlier. For a
//! store, it stands for the bytes that the stores between two fences write. So the same rules merge both.

use crate::analysis::dependence::{are_told_apart, lie_apart};
use crate::analysis::draft::File;
use crate::analysis::families::{self, Kind, Property};
use crate::analysis::variables::{Site, Source};
use crate::egraph::facts::Facts;
use crate::egraph::lift::{Classes, Freedom, Lifter};
use egg::Id;
use rustc_hash::FxHashMap;
use waitless_ir::rewrite::Operation;
use waitless_ir::semantics::WORD;
use waitless_ir::{Class, Field, Mark, Reg, Role, Trait, Value, is_invariant};
use waitless_verify::validate::{LaneSet, may_share_bounds_check};

/// How many accesses may compete for merges with each other.
const GROUP: usize = 64;
/// How many earlier accesses a load looks past, and through how many stores the rules may look.
const LOOK_BACK: usize = 1024;
const MOST_STORES: usize = 8;

/// An access, in terms of the e-graph.
#[derive(Clone)]
pub(crate) struct Access<'a> {
    /// Its first byte. Where only its offset is followed, that stands for it.
    pub address: Id,
    /// The bits of that.
    pub mask: u64,
    /// Whether a constant may move between its address and its offset.
    pub promotes: bool,
    /// What its registers add to its offset, if that is followed.
    pub base: Option<Id>,
    /// The other registers that decide which bytes it means.
    pub frame: Classes,
    /// Its words, and how it can merge, if it moves each word by itself.
    pub span: Option<(Id, families::Access<'a>)>,
    /// Whether it may merge. One that may be atomic must not.
    pub may_merge: bool,
}

impl Access<'_> {
    /// Whether its order with an access to other bytes of the same base is nothing that lanes can see.
    pub fn ignores_lanes(&self, lifter: &Lifter) -> bool {
        let needs = lifter.variables.needs;
        let is_uniform = self.frame.iter().chain([&self.address]).all(|&it| lifter.egraph[it].data.is_uniform);
        needs.context.options.plain_accesses || needs.function.has_virtual_registers || is_uniform
    }
}

/// What accesses must share to merge: their kind, their lanes, and the last instruction that they cannot cross.
type Group = (Kind, Option<LaneSet>, Option<usize>);

/// What has happened to memory in a block.
#[derive(Default)]
pub(super) struct History {
    /// The instructions that write or order memory.
    events: Vec<usize>,
    /// The last wait, the last that nothing may cross, and the last that no store may.
    wait: Option<usize>,
    wall: Option<usize>,
    fence: Option<usize>,
    /// The number of each kind of access, and how many there have been.
    kinds: FxHashMap<Group, (usize, usize)>,
}

fn address<'a>(lifter: &mut Lifter<'a>, index: usize) -> Option<Access<'a>> {
    let needs = lifter.variables.needs;
    let (meaning, inst) = (needs.machine.meaning(index), &needs.function.insts[index]);
    let operands = lifter.insts[index].operands.clone();
    let words = |field: Field| inst.operands.iter().position(|it| it.field == field).map(|at| &operands[at][..]);
    let is_simple =
        meaning.value(Class::OffsetUnit) == 1 && !inst.opcode.has(Field::Soffset) && inst.opcode.has(Field::Offset);
    let (fields, mask): (&[Field], _) = match meaning.value(Class::Addressing) {
        0 => return None,
        1 if is_simple => (&[Field::Addr], WORD),
        2 if is_simple => (&[Field::Saddr, Field::Sbase, Field::Vaddr], u64::MAX),
        _ => (&[], WORD),
    };
    let parts = fields.iter().filter_map(|&field| words(field)).map(|words| lifter.whole(words));
    let base = match parts.collect::<Option<Vec<Id>>>()?[..] {
        [base] => Some(base),
        [scalar, vector] => Some(lifter.add(Operation::ScalarBase, &[scalar, vector])),
        _ => None,
    };
    let shape = needs.context.families.access(inst).filter(|it| it.place().is_some());
    let offset = shape.as_ref().and_then(families::Access::place).or(inst.imm(Field::Offset)).unwrap_or(0);
    let offset = lifter.number(offset as u64 & mask);
    let sum =
        base.map(|base| lifter.add(if mask == WORD { Operation::Add } else { Operation::Add64 }, &[base, offset]));
    let promotes = base.is_some() && needs.context.families.is(Property::Promotes, inst);
    sum.into_iter().for_each(|address| lifter.note(address, |facts| facts.is_address |= promotes));
    let is_data = |field: Field| [Field::Vdata, Field::Sdata, Field::Data0, Field::Data1].contains(&field);
    let is_hidden = |it: &waitless_ir::Operand| it.field == Field::Implicit && mask != WORD;
    let frame = inst
        .operands
        .iter()
        .zip(&operands)
        .filter(|(it, _)| !it.written && !is_data(it.field) && !fields.contains(&it.field));
    let frame = frame.filter(|(it, _)| !is_hidden(it) && it.value.places().next().is_some());
    // An operand whose lanes are not followed has no terms.
    let is_unknown = |(it, words): (&waitless_ir::Operand, &Classes)| words.is_empty() && it.field != Field::Implicit;
    let shape = shape.filter(|_| !frame.clone().any(is_unknown));
    let (address, frame) = (sum.unwrap_or(offset), frame.flat_map(|(_, words)| words.iter().copied()).collect());
    Some(Access { address, mask, promotes, base, frame, span: shape.map(|it| (address, it)), may_merge: false })
}

/// Whether a load takes arguments of the kernel. They never change, so it may merge with one in another block.
fn is_argument(lifter: &Lifter, index: usize, shape: &families::Access) -> bool {
    let (variables, inst) = (lifter.variables, shape.inst);
    let base = inst.operands.iter().position(|it| it.field == Field::Sbase).map(|at| &variables.operands[index][at]);
    let is_given = base.is_some_and(|it| it.iter().all(|&it| variables.definitions[it].source == Source::Entry));
    let is_within = |(pointer, bytes): (Reg, u32)| {
        inst.reg(Field::Sbase) == Some(pointer)
            && shape.offset >= 0
            && shape.offset % 4 == 0
            && shape.offset + 4 * i64::from(shape.words) <= bytes.into()
    };
    let is_plain = !inst.opcode.has(Field::Soffset) && inst.imm(Field::Cpol).unwrap_or(0) == 0;
    is_given && is_plain && variables.needs.function.arguments().is_some_and(is_within)
}

impl History {
    pub fn lift(&mut self, lifter: &mut Lifter, site @ Site { index, .. }: Site) {
        let needs = lifter.variables.needs;
        let (meaning, facts) = (needs.machine.meaning(index), &needs.facts[index]);
        if facts.fixed || meaning.inst.marked(Mark::Pinned) || meaning.inst.marked(Mark::InlineAsm) {
            let is_wall = [Mark::Kept, Mark::Pinned, Mark::InlineAsm].into_iter().any(|it| meaning.inst.marked(it));
            self.wall = if is_wall || meaning.inst.is(Trait::Call) { Some(index) } else { self.wall };
        }
        if let Some(mut access) = (facts.is_access && lifter.insts[index].freedom == Freedom::Operands)
            .then(|| address(lifter, index))
            .flatten()
        {
            access.span =
                access.span.take().and_then(|(_, shape)| Some((self.span(lifter, site, &mut access, &shape)?, shape)));
            lifter.accesses[index] = Some(access);
        }
        let orders = facts.ordered || facts.is_access && meaning.is(Class::OrdersAccesses);
        // Before allocation, what sets EXEC is fixed, and orders memory too.
        if (orders || facts.fixed) && !facts.is_filler && !meaning.inst.plays(Role::Clause) || self.wall == Some(index)
        {
            self.fence = Some(index);
        }
        let may_acquire = facts.is_access
            && !meaning.inst.is(Trait::Smem)
            && meaning.inst.memory.is_none()
            && !needs.context.options.plain_accesses;
        if self.fence == Some(index) || may_acquire || facts.written_memories != 0 || meaning.inst.is(Trait::Exp) {
            self.events.push(index);
        }
        self.wait = if meaning.waits().is_empty() { self.wait } else { Some(index) };
    }

    /// The term of an access's words. Those of a load get their terms too.
    fn span(
        &mut self,
        lifter: &mut Lifter,
        site @ Site { block, index }: Site,
        access: &mut Access,
        shape: &families::Access,
    ) -> Option<Id> {
        let needs = lifter.variables.needs;
        let (meaning, inst, options) = (needs.machine.meaning(index), shape.inst, needs.context.options);
        // Without a memory operand, an access that looks plain may be atomic. No scalar load is.
        let is_known =
            options.is_plain(inst) || inst.memory.as_deref().is_some_and(|it| it.spaces != 0) || inst.is(Trait::Smem);
        let is_own = meaning.is(Class::OnlyPrivate) || is_invariant(inst, lifter.rules);
        let is_virtual = matches!(shape.data.value, Value::Virtual(_));
        // A store's data is put together by a `REG_SEQUENCE`, which no pass lowers once SSA form has been left.
        let is_buildable = is_virtual == needs.function.has_virtual_registers
            && (shape.data.written || !is_virtual || !needs.function.has_left_ssa);
        let may_swizzle = (inst.is(Trait::Mubuf) || inst.is(Trait::Mtbuf)) && !needs.context.is_mir();
        access.may_merge = is_known && is_buildable && !may_swizzle && may_share_bounds_check(needs.function, inst);
        let wait = self.wait.filter(|_| !options.plain_accesses && !is_invariant(inst, lifter.rules));
        let lanes = lifter.variables.lanes.before[index].filter(|_| !inst.is(Trait::Smem));
        let count = self.kinds.len();
        let (number, members) =
            self.kinds.entry((shape.kind.clone(), lanes, wait.max(self.wall))).or_insert((count, 0));
        let kind = format!("kind {block}.{number}.{}", std::mem::replace(members, *members + 1) / GROUP);
        let (facts, words) =
            (Facts { is_uniform: false, ..lifter.facts_in(block, File::Vector) }, u64::from(shape.words));
        let is_argument = is_argument(lifter, index, shape);
        let (kind, facts) =
            if is_argument { ("kind of arguments".into(), Facts { depth: 0, ..facts }) } else { (kind, facts) };
        let memory = match shape.data.written {
            true if is_argument => lifter.opaque("arguments".into(), facts, &[]),
            true if is_known || is_own => {
                self.memory(lifter, site, access, wait.filter(|_| !is_own), self.events.len(), MOST_STORES)
            }
            true => return None,
            false => lifter.opaque(format!("stores {block} after {:?}", self.fence), facts, &access.frame),
        };
        let arguments = [lifter.opaque(kind, facts, &[]), memory, access.address, lifter.number(words)];
        let span = lifter.add(if access.mask == WORD { Operation::Span } else { Operation::Span64 }, &arguments);
        if access.may_merge {
            lifter.mark_held(span);
            lifter.note(span, |facts| facts.is_pairable = shape.has_runs());
        }
        if let Some(at) = inst.operands.iter().position(|it| it.written) {
            // Where the base alone picks the aperture or the bounds, the same address from another base is another word.
            let base = access.base.filter(|_| meaning.is(Class::ChecksBaseAlone));
            let word = |word: u64| {
                let loaded = [lifter.number(word)].map(|word| lifter.add(Operation::Word, &[span, word]))[0];
                base.map_or(loaded, |base| lifter.opaque("from base".into(), facts, &[loaded, base]))
            };
            let words: Classes = (0..words).map(word).collect();
            words.iter().for_each(|&word| lifter.note(word, |facts| facts.is_uniform |= inst.is(Trait::Smem)));
            lifter.define(site, at, words);
        }
        Some(span)
    }

    /// Whether an earlier instruction may change what a load sees, or must stay before it.
    fn affects(lifter: &Lifter, earlier: usize, index: usize, load: &Access) -> bool {
        let needs = lifter.variables.needs;
        let ([other, own], facts) =
            ([earlier, index].map(|it| needs.machine.meaning(it)), [earlier, index].map(|it| &needs.facts[it]));
        let is_wall = [Mark::Kept, Mark::Pinned, Mark::InlineAsm].into_iter().any(|it| other.inst.marked(it))
            || other.inst.is(Trait::Call);
        let has_same_frame = lifter.accesses[earlier].as_ref().is_some_and(|it| it.frame == load.frame);
        let is_other_slot = || {
            has_same_frame
                && lie_apart([other.inst, own.inst], facts.map(|it| it.private_bytes.into()))
                && load.ignores_lanes(lifter)
        };
        if is_wall || is_invariant(own.inst, lifter.rules) {
            is_wall
        } else if !facts[0].is_access || other.is(Class::OrdersAccesses) {
            true
        } else {
            let has_plain_order = [other, own].iter().all(|it| {
                needs.context.options.is_plain(it.inst) || it.inst.memory.as_deref().is_some_and(|it| it.spaces != 0)
            });
            let is_apart = !facts[0].may_collide(facts[1]) || are_told_apart(other.inst, own.inst) || is_other_slot();
            !is_apart || !has_plain_order && !own.is(Class::OnlyPrivate)
        }
    }

    /// What a load sees behind the first `count` events and a wait, through at most `stores` stores.
    fn memory(
        &self,
        lifter: &mut Lifter,
        site: Site,
        load: &Access,
        wait: Option<usize>,
        count: usize,
        stores: usize,
    ) -> Id {
        let needs = lifter.variables.needs;
        let own = needs.machine.meaning(site.index);
        let is_last =
            |&at: &usize| at + LOOK_BACK < count || History::affects(lifter, self.events[at], site.index, load);
        let last = (0..count).rev().find(is_last).filter(|&at| Some(self.events[at]) > wait);
        let form = |index: usize| {
            [Class::Route, Class::AddressForm, Class::Conversion].map(|it| needs.machine.meaning(index).value(it))
        };
        let is_alike = |&(store, ref access): &(usize, Access)| {
            let is_plain =
                [store, site.index].iter().all(|&it| lifter.accesses[it].as_ref().map_or(load, |it| it).may_merge);
            let is_plain =
                is_plain || own.is(Class::OnlyPrivate) && needs.machine.meaning(store).is(Class::OnlyPrivate);
            is_plain
                && access.mask == load.mask
                && access.frame == load.frame
                && form(store) == form(site.index)
                && load.ignores_lanes(lifter)
        };
        let store = last
            .filter(|_| stores > 0)
            .and_then(|at| Some((self.events[at], lifter.accesses[self.events[at]].clone()?)));
        let Some((store, Access { address, mask, span: Some((_, shape)), .. })) = store.filter(is_alike) else {
            let since = last.map(|at| self.events[at]).or(wait);
            let soffset = [Field::Soffset, Field::Cpol].map(|field| own.inst.imm(field).unwrap_or(0));
            let name = format!(
                "memory {}.{:?}.{soffset:?} after {since:?}",
                site.block,
                (form(site.index), own.inst.opcode.has(Field::Dmask).then_some(own.inst.opcode.name))
            );
            let facts = Facts { is_uniform: false, ..lifter.facts_in(site.block, File::Vector) };
            return lifter.opaque(name, facts, &load.frame);
        };
        let mut memory = self.memory(lifter, site, load, wait, last.unwrap_or(0), stores - 1);
        // A store outside the bounds of LDS or of a buffer is dropped, so what a load finds there is not known.
        let is_global = |index: usize| {
            needs.function.insts[index].is(Trait::Global)
                && (needs.context.options.plain_accesses || needs.function.has_virtual_registers)
        };
        let lanes = [store, site.index].map(|it| lifter.variables.lanes.before[it]);
        let is_kept = (own.is(Class::OnlyPrivate) || is_global(store) && is_global(site.index)) && lanes[0] == lanes[1];
        let data = shape.inst.operands.iter().position(|it| it.field == shape.data.field);
        let data = data.map(|at| lifter.insts[store].operands[at].clone()).filter(|_| is_kept).unwrap_or_default();
        let is_uniform = |&term: &Id| lifter.egraph[term].data.is_uniform;
        let data =
            if mask != WORD && is_uniform(&address) && !data.iter().all(is_uniform) { Classes::new() } else { data };
        for word in 0..usize::from(shape.words) {
            let unknown = || (format!("stored {store}.{word}"), lifter.facts_in(site.block, File::Vector));
            let value = data
                .get(word)
                .copied()
                .ok_or_else(unknown)
                .unwrap_or_else(|(name, facts)| lifter.opaque(name, facts, &[]));
            let (add, store) =
                if mask == WORD { (Operation::Add, Operation::Store) } else { (Operation::Add64, Operation::Store64) };
            let distance = lifter.number(4 * word as u64);
            let arguments = [memory, lifter.add(add, &[address, distance]), value];
            memory = lifter.add(store, &arguments);
        }
        memory
    }
}
