//! Merges accesses to neighbouring bytes, before register allocation or, where the registers allow, after it.
//!
//! Accesses that differ only in their offset form a group. Every set of them that one instruction could replace is a
//! candidate (`families`), and an e-graph picks among the candidates that compete (`choose`). A merged load stands where
//! the first of its parts stood, and a merged store where the last did.

mod choose;
mod promote;

pub(crate) use promote::promoted;

use crate::analysis::context::Context;
use crate::analysis::facts::Facts;
use crate::analysis::families::{Access, Merged};
use crate::analysis::units::units;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Class, Field, Function, Inst, Mark, Opcode, Operand, Reg, Trait, Value, Virtual};

/// How many accesses one group holds at most, and with how many of its neighbours one may be paired.
const GROUP: usize = 64;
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
    start: usize,
    facts: Vec<Facts>,
    accesses: Vec<Option<Access>>,
    /// Where each instruction has come to stand.
    places: Vec<usize>,
}

fn is_free(inst: &Inst) -> bool {
    inst.memory.as_deref().is_some_and(|it| it.invariant) && !inst.is(Trait::Stores)
}

impl Block<'_> {
    fn inst(&self, at: usize) -> &Inst {
        &self.function.insts[self.start + at]
    }

    /// Whether no access may be moved across an instruction, unless its memory never changes.
    fn orders(&self, at: usize) -> bool {
        let (facts, meaning) = (&self.facts[at], self.context.rules.meaning(self.inst(at)));
        let orders = || meaning.is(Class::OrdersAccesses);
        facts.fixed || facts.ordered || facts.is_access && orders() || meaning.inst.marked(Mark::InlineAsm)
    }

    /// Whether an access and another instruction may change places.
    fn commutes(&self, moved: usize, other: usize) -> bool {
        let (this, that, facts) = (self.inst(moved), self.inst(other), [moved, other].map(|at| &self.facts[at]));
        let clobbers = |this: &Inst, that: &Inst| {
            let written = crate::analysis::units::registers(this).filter(|it| it.1);
            written
                .cartesian_product(crate::analysis::units::registers(that).collect_vec())
                .any(|(a, b)| a.0.overlaps(b.0))
        };
        let waits = !self.context.rules.meaning(that).waits().is_empty();
        if waits || that.is(Trait::Call) || that.marked(Mark::Kept) || clobbers(this, that) || clobbers(that, this) {
            return false;
        }
        if is_free(this) || is_free(that) && !facts[1].synchronises {
            return true;
        }
        let is_apart = this.memory.as_deref().zip(that.memory.as_deref()).is_some_and(|(a, b)| a.is_apart_from(b));
        let is_beside = self.accesses[moved].as_ref().zip(self.accesses[other].as_ref()).is_some_and(|(a, b)| {
            self.function.has_virtual_registers && a.base == b.base && (a.end() <= b.offset || b.end() <= a.offset)
        });
        !self.orders(other) && (!facts[0].may_collide(facts[1]) || is_apart || is_beside)
    }

    /// Where a merge of these instructions would stand, if all can get there.
    fn meeting(&self, parts: &[usize]) -> Option<usize> {
        let (first, last) = parts.iter().copied().minmax().into_option()?;
        let place = if self.inst(first).is(Trait::Stores) { last } else { first };
        let crosses = |part: usize, other: usize| (other < part) != (self.places[other] < place);
        let is_clear = |&part: &usize| {
            (0..self.places.len())
                .all(|other| !crosses(part, other) || parts.contains(&other) || self.commutes(part, other))
        };
        let is_parted = (first + 1..=last).any(|at| self.inst(at).marked(Mark::Pinned));
        (!is_parted && parts.iter().all(is_clear)).then_some(place)
    }

    /// The accesses that share all but their offsets, with nothing between them that orders memory.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups = indexmap::IndexMap::<_, Vec<usize>>::new();
        let mut stretch = 0;
        for at in 0..self.accesses.len() {
            match &self.accesses[at] {
                Some(access) => {
                    let stretch = if is_free(self.inst(at)) { 0 } else { stretch + 1 };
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

    fn candidates(&self, group: &[usize], rebases: bool) -> Vec<Candidate> {
        let families = &self.context.families;
        let part = |at: usize| Some((self.inst(group[at]), self.accesses[group[at]].as_ref()?));
        let can_meet = |parts: &[usize]| self.meeting(&parts.iter().map(|&at| group[at]).collect_vec()).is_some();
        let mut found = Vec::new();
        for first in 0..group.len() {
            let mut parts = vec![first];
            let follows = |parts: &[usize], next: usize| {
                let touches = part(parts[parts.len() - 1]).zip(part(next)).is_some_and(|(a, b)| a.1.is_before(b.1));
                touches && can_meet(&[parts, &[next]].concat())
            };
            while let Some(next) = (parts[parts.len() - 1] + 1..group.len()).find(|&next| follows(&parts, next)) {
                parts.push(next);
                let all = parts.iter().filter_map(|&at| part(at)).collect_vec();
                if all.iter().map(|it| it.1.words).sum::<u16>() > families.widest(all[0].1) {
                    break;
                }
                found.extend(families.widened(&all).map(|merged| Candidate { parts: parts.clone(), merged }));
            }
            let pair = |second: usize| {
                let merged = families.paired([part(first)?, part(second)?]).filter(|it| rebases || it.rebase == 0)?;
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
            let candidates = self.candidates(&group, rebases);
            let weigh = |candidate: &Candidate| {
                let (first, last) =
                    candidate.parts.iter().map(|&at| group[at]).minmax().into_option().unwrap_or_default();
                let held = |&at: &usize| {
                    let distance =
                        if candidate.merged.inst.is(Trait::Stores) { last - group[at] } else { group[at] - first };
                    distance.saturating_sub(NEAR) as f64
                        * self.accesses[group[at]].as_ref().map_or(0.0, |it| it.words.into())
                };
                let rebase = if candidate.merged.rebase == 0 { 0.0 } else { REBASE };
                let mask = candidate.parts.iter().fold(0, |mask, at| mask | 1 << at);
                (mask, 1.0 + rebase + PRESSURE * candidate.parts.iter().map(held).sum::<f64>())
            };
            let chosen = choose::cheapest(group.len(), candidates.iter().map(weigh).collect());
            for (_, candidate) in candidates.into_iter().enumerate().filter(|it| chosen.contains(&it.0)) {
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

/// Writes merged accesses, with the copies and additions that they need.
struct Writer<'a> {
    context: &'a Context<'a>,
    next_register: u32,
    /// The addresses that have been computed, by what they add to what.
    bases: FxHashMap<(Value, i64), Value>,
    insts: Vec<Inst>,
}

impl<'a> Writer<'a> {
    fn new(context: &'a Context<'a>, next_register: u32) -> Self {
        Writer { context, next_register, bases: FxHashMap::default(), insts: Vec::new() }
    }

    fn fresh(&mut self, words: u16, vector: bool) -> Virtual {
        self.next_register += 1;
        Virtual { id: self.next_register - 1, first: 0, units: 2 * words as u8, vector }
    }

    fn push(&mut self, name: &'static str, values: &[Value], line: u32) {
        let mut inst = Inst::new(Opcode::known(name), line);
        for (at, &value) in values.iter().enumerate() {
            let slot = inst.opcode.slots.get(at);
            let written = slot.is_some_and(|slot| slot.kind == waitless_ir::SlotKind::Result);
            inst.operands
                .push(Operand { written, ..Operand::new(slot.map_or(Field::Other, |slot| slot.field), value) });
        }
        self.insts.push(inst);
    }

    fn rebased(&mut self, address: Value, added: i64, line: u32) -> Value {
        if let Some(&known) = self.bases.get(&(address, added)) {
            return known;
        }
        let sum = Value::Virtual(self.fresh(1, true));
        if self.context.families.rebase_carries() {
            let [constant, carry] = [1, 2].map(|words| Value::Virtual(self.fresh(words, false)));
            self.push("S_MOV_B32", &[constant, Value::Imm(added)], line);
            self.push("V_ADD_CO_U32_e64", &[sum, carry, constant, address, Value::Imm(0)], line);
        } else {
            self.push("V_ADD_U32_e32", &[sum, Value::Imm(added), address], line);
        }
        *self.bases.entry((address, added)).or_insert(sum)
    }

    fn merged(&mut self, Merged { mut inst, rebase }: Merged, parts: &[(&Inst, &Access)]) {
        let (line, data, is_pair) = (inst.line, parts[0].1.data, inst.opcode.has(Field::Data1));
        if let Some(at) = inst.operands.iter().position(|it| it.field == Field::Addr).filter(|_| rebase != 0) {
            inst.operands[at].value = self.rebased(inst.operands[at].value, rebase, line);
        }
        let copies = is_pair && self.context.families.copies_pair_data(&inst);
        for operand in inst.operands.iter_mut().filter(|it| copies && matches!(it.field, Field::Data0 | Field::Data1)) {
            if let Value::Virtual(given) = operand.value {
                operand.value = Value::Virtual(self.fresh((given.units / 2).into(), true));
                self.push("COPY", &[operand.value, Value::Virtual(given)], line);
            }
        }
        let at = inst.operands.iter().position(|it| it.field == data.field);
        let (Value::Virtual(first), Some(at), false) = (data.value, at, is_pair) else {
            return self.insts.push(inst);
        };
        let whole = self.fresh(parts.iter().map(|it| it.1.words).sum(), first.vector);
        inst.operands[at] = Operand { value: Value::Virtual(whole), undef: false, ..data };
        let pieces = parts.iter().scan(0, |first, (_, access)| {
            let units = 2 * access.words as u8;
            Some((access.data.value, Virtual { first: std::mem::replace(first, *first + units), units, ..whole }))
        });
        if data.written {
            self.insts.push(inst);
            let in_order = pieces.zip(parts).sorted_by_key(|it| it.1.0.line).map(|it| it.0);
            in_order.for_each(|(result, piece)| self.push("COPY", &[result, Value::Virtual(piece)], line));
        } else {
            let placed =
                pieces.flat_map(|(value, it)| [value, Value::Imm(i64::from(it.first) << 8 | i64::from(it.units))]);
            self.push("REG_SEQUENCE", &[Value::Virtual(whole)].into_iter().chain(placed).collect_vec(), line);
            self.insts.push(inst);
        }
    }
}

/// The instructions of a block with its accesses merged, and the lines of the parts; none if nothing merges.
/// New virtual registers are numbered from `next_register` on.
pub(crate) fn merged(
    function: &Function,
    block: usize,
    context: &Context,
    rebases: bool,
    next_register: &mut u32,
) -> Option<(Vec<Inst>, Vec<u32>)> {
    let range = function.blocks[block].insts.clone();
    let insts = &function.insts[range.clone()];
    let facts = insts.iter().map(|inst| context.classifier.facts(inst)).collect_vec();
    let mut accesses = vec![None; insts.len()];
    // Before allocation, a merge between two scheduling barriers is one that the author expects of llc.
    for unit in units(function, block, &facts, context.settings.move_pinned || function.has_virtual_registers)
        .iter()
        .filter(|it| it.insts.len() == 1 && !it.is_fixed)
    {
        let at = unit.insts.start - range.start;
        // Without a memory operand, an access that looks plain may be atomic.
        let is_plain = context.options.plain_accesses || insts[at].memory.as_deref().is_some_and(|it| it.spaces != 0);
        let may_merge = is_plain && waitless_verify::validate::may_share_bounds_check(function, &insts[at]);
        accesses[at] = (facts[at].is_access && may_merge).then(|| context.families.access(&insts[at])).flatten();
        // A store's data is put together by a `REG_SEQUENCE`, which no pass lowers once SSA form has been left.
        accesses[at].take_if(|it| function.has_left_ssa && !it.data.written && it.data.reg().is_none());
    }
    let mut state =
        Block { function, context, start: range.start, facts, accesses, places: (0..insts.len()).collect() };
    let mut settled = state.settle(rebases);
    let mut writer = Writer::new(context, *next_register);
    let mut lines = Vec::new();
    for (at, inst) in insts.iter().enumerate().filter(|it| state.places[it.0] == it.0) {
        let Some(Candidate { parts, merged }) = settled.remove(&at) else {
            // An address that was computed for some lanes is not there for others.
            writer.bases.retain(|_, _| !inst.is(Trait::Call) && inst.writes().all(|reg| !reg.overlaps(Reg::EXEC)));
            writer.insts.push(inst.clone());
            continue;
        };
        lines.extend(parts.iter().map(|&part| insts[part].line));
        let parts = parts.iter().filter_map(|&part| Some((&insts[part], state.accesses[part].as_ref()?)));
        writer.merged(merged, &parts.collect_vec());
    }
    *next_register = writer.next_register;
    (!lines.is_empty()).then_some((writer.insts, lines))
}
