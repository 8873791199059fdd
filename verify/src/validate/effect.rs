//! What an observer could see of an instruction.
//!
//! An access of a family that can merge has one effect for each word that it moves, so a merged access has the same
//! effects as its parts. Any other instruction has one effect, which names its opcode.

use super::execute::{Executor, is_implicit};
use super::state::all_operands;
use super::term::Head;
use itertools::Itertools;
use smallvec::smallvec;
use std::hash::BuildHasher;
use waitless_ir::semantics::{Builder, Op, Place, Term, Words};
use waitless_ir::{Class, Field, Inst, Operand, Reg, Role, Trait, Value};

/// The values of the spec's `addressing`.
const IN_LDS: i64 = 1;
const WIDE: i64 = 2;
const IN_IMAGE: i64 = 4;

/// What two effects must share to be partners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A word that is loaded or stored, with the spec's `addressing` and `address_form`.
    Piece { stores: bool, addressing: i64, form: i64 },
    /// A channel of an image.
    Channel(&'static str),
    /// A conditional branch, by what it tests.
    Branch(i64),
    /// All that an instruction does.
    Whole(&'static str),
}

#[derive(Clone, Debug)]
pub struct Effect {
    /// Its instruction.
    pub inst: usize,
    pub kind: Kind,
    /// The words of its address, the lowest first, and then where a copy starts in Memory::LDS; none if that is not followed.
    pub address: Words,
    /// The other operands that decide which bytes the address means.
    pub frame: Words,
    /// The lanes that take part, and the hidden state.
    pub context: Words,
    /// What it stores or otherwise observes, each with the register that holds it.
    pub data: Vec<(Term, Option<Place>)>,
    /// How many bytes it touches; 0 if that is not known.
    pub bytes: u32,
    /// How many bytes of the same element come before it.
    pub within: u32,
    /// The part of its address that is the instruction's constant offset.
    pub offset: i64,
    /// The words of FLAT_SCRATCH, if it is a FLAT access that may reach scratch. A global partner has none.
    pub flat_scratch: Vec<(Term, Place)>,
    /// Its place among the pieces of its instruction.
    pub piece: usize,
    /// The register that a scalar access adds to its base. Each summand loses its low bits by itself.
    pub scalar_offset: Option<Term>,
}

/// An image opcode without the width of its address, which a merge keeps.
fn image_name(inst: &Inst) -> &'static str {
    let stem = inst.opcode.stem;
    stem.rsplit_once("_V").filter(|it| it.1.parse::<u8>().is_ok()).map_or(stem, |it| it.0)
}

impl Executor<'_, '_> {
    pub fn effects(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        let (address, frame, context, data, bytes, within, offset, flat_scratch) = Default::default();
        let name = if inst.is(Trait::Pseudo) { inst.opcode.name } else { inst.opcode.stem };
        let mut effect = Effect {
            inst: index,
            kind: Kind::Whole(name),
            address,
            frame,
            context,
            data,
            bytes,
            within,
            offset,
            flat_scratch,
            piece: 0,
            scalar_offset: None,
        };
        match self.rules.meaning(inst).value(Class::Addressing) {
            0 => {}
            addressing => return self.access(inst, addressing, effect),
        }
        let function = self.state.function;
        let number = function.block_of(index);
        let block = &function.blocks[number];
        let is_local_jump = inst.is(Trait::Branch) && block.taken.is_some();
        let only_orders = self.rules.meaning(inst).is(Class::OnlyOrders);
        let mask = self.read_mask(inst);
        for operand in all_operands(inst).filter(|it| !it.written || it.indexed) {
            let is_label = is_local_jump && operand.field == Field::Simm16;
            match operand.value {
                _ if is_label || only_orders && operand.field == Field::Implicit => {}
                Value::Reg(_) | Value::Virtual(_) if operand.value != Value::Reg(Reg::NULL) => {
                    self.observe(operand, mask, &mut effect)
                }
                // The number of a fence's scope depends on the rest of the module.
                _ if inst.plays(Role::AtomicFence) => {}
                _ => effect.frame.extend(self.argument(operand, mask)),
            }
        }
        // Assembly leaves out the sources of an export's channels that are off.
        for source in inst.operands.iter().filter(|it| inst.is(Trait::Exp) && it.reg().is_some()) {
            effect.frame.push(self.arena.constant(source.field as u64));
        }
        if let Some(fence) = inst.memory.as_deref().filter(|_| inst.plays(Role::AtomicFence)) {
            let parts = [fence.ordering as u64, fence.scope as u64, fence.one_space.into(), fence.spaces.into()];
            effect.frame.extend(parts.map(|it| self.arena.constant(it)));
        }
        if let Some(shown) = Reg::SGPRS.slice(0, self.rules.meaning(inst).value(Class::ShownSgprs) as u32) {
            self.observe(&Operand::new(Field::Implicit, Value::Reg(shown)), mask, &mut effect);
        }
        // In a linked object, the operands give only a distance.
        if let Some(callee) = function.callee_name(inst) {
            effect.frame.push(self.arena.apply(Head::Spelling(rustc_hash::FxBuildHasher.hash_one(callee)), &[]));
        }
        effect.context = self.hidden(inst);
        if let test @ 1.. = self.rules.meaning(inst).value(Class::BranchTest) {
            effect.kind = Kind::Branch(test);
            // MIR may give a branch no block to fall into, and then the edges do not show its sense.
            if self.state.is_mir() && block.successors.len() == 1 && block.taken != Some(number + 1) {
                effect.frame.push(self.arena.constant(self.rules.meaning(inst).is(Class::BranchesOnZero).into()));
            }
        }
        let leaves = inst.is(Trait::Call) || inst.is(Trait::Returns) || inst.is(Trait::Branch) && !is_local_jump;
        if leaves && !self.rules.meaning(inst).is(Class::ProgramEnd) {
            self.hand_over(inst, &mut effect);
        }
        vec![effect]
    }

    fn observe(&mut self, operand: &Operand, mask: Option<Term>, effect: &mut Effect) {
        let words = self.argument(operand, mask);
        effect.data.extend(words.into_iter().zip(operand.value.places().map(Some).chain(std::iter::repeat(None))));
    }

    /// Other code can read any register. MIR lists those that matter, but for the ones that a function must preserve
    /// and those that locate the stack.
    fn hand_over(&mut self, inst: &Inst, effect: &mut Effect) {
        let function = self.state.function;
        let preserves = !inst.is(Trait::Call) || inst.is(Trait::Returns);
        let numbered = Reg::SGPRS.slice(self.rules.meaning(inst).value(Class::StackPointer) as u32, 1);
        let pointers = [numbered, Reg::named("sp")].into_iter().flatten().filter(|_| inst.is(Trait::Call));
        let of_stack = pointers.chain([Reg::FLAT_SCRATCH]).collect_vec();
        let is_read = |place: Place| match place {
            Place::Physical(word) if self.state.is_mir() => {
                let is = |reg: Reg| reg.word_range().contains(&word);
                let is_saved =
                    preserves && !function.has_virtual_registers && function.entry == waitless_ir::Entry::Callable;
                is(Reg::EXEC)
                    || is(Reg::MODE)
                    || of_stack.iter().copied().any(is)
                    || is_saved && (is(Reg::SGPRS) || is(Reg::VECTORS))
            }
            Place::Virtual(..) => false,
            _ => true,
        };
        let slots = self.state.layout.places.iter().zip(&self.state.row).filter(|it| is_read(*it.0));
        effect.data.extend(slots.map(|(&place, &term)| (term, Some(place))));
    }

    /// The sum of the address operands, in one word or two.
    fn base(&mut self, inst: &Inst, addressing: i64, mask: Option<Term>) -> Option<Words> {
        if addressing == IN_LDS {
            return self.integers(inst, inst.operand(Field::Addr)?, 1, mask);
        }
        let mut sum = self.arena.constant(0);
        for operand in inst.operands.iter().filter(|it| is_address(it.field, addressing)) {
            let words = self.integers(inst, operand, operand.value.places().count().clamp(1, 2), mask)?;
            let summand = words.get(1).map_or(words[0], |&high| self.arena.join(words[0], high));
            sum = self.arena.binary(Op::Add, sum, summand);
        }
        Some(self.arena.split(sum)[..if addressing == WIDE { 2 } else { 1 }].into())
    }

    fn displaced(&mut self, base: &[Term], offset: i64) -> Words {
        let arena = &mut *self.arena;
        let (whole, count) = match *base {
            [low, high] => (arena.join(low, high), 2),
            [word] => (word, 1),
            _ => return base.into(),
        };
        let sum = arena.with(Op::Add, whole, offset as u64);
        arena.split(sum)[..count].into()
    }

    fn access(&mut self, inst: &Inst, addressing: i64, mut effect: Effect) -> Vec<Effect> {
        let (rules, mask) = (self.rules, self.read_mask(inst));
        let base = self.base(inst, addressing, mask);
        let has_symbol = |field| inst.operand(field).is_some_and(|it| matches!(it.value, Value::Symbol(_)));
        let is_known = base.is_some() && !has_symbol(Field::Offset) && !has_symbol(Field::Format);
        let mut splits = is_known && rules.meaning(inst).is(Class::Splits) && !inst.operands.iter().any(|it| it.tied);
        let channels = (0..4).filter(|bit| inst.imm(Field::Dmask).unwrap_or(0) >> bit & 1 == 1);
        let loaded: usize = rules.meaning(inst).results().map(|it| it.value.places().count()).sum();
        if addressing == IN_IMAGE {
            splits &= loaded == channels.clone().count()
                && loaded > 0
                && !(is_d16(inst) && rules.meaning(inst).is(Class::PacksD16));
        }
        let offset = inst.imm(Field::Offset).unwrap_or(0).wrapping_mul(rules.meaning(inst).value(Class::OffsetUnit));
        let (offsets_lds, is_pair) = (rules.meaning(inst).is(Class::OffsetsLdsToo), inst.opcode.has(Field::Offset0));
        let mut in_lds = Words::new();
        for operand in inst.operands.iter().filter(|it| !it.written) {
            let is_m0 = is_implicit(operand, Reg::M0);
            match operand.field {
                Field::Cpol => {}
                Field::Offset if is_known => {}
                Field::Offset0 | Field::Offset1 | Field::Format | Field::Dmask if splits => {}
                // A format says nothing about where an access lies.
                Field::Format if self.state.is_mir() => effect.context.extend(self.argument(operand, mask)),
                Field::Format => {}
                field if is_known && is_address(field, addressing) => {}
                field if offsets_lds && (is_m0 || matches!(field, Field::Vdst | Field::Vdata)) => {
                    let start = self.argument(operand, mask);
                    in_lds.extend(self.displaced(&start, offset));
                }
                Field::Vdata | Field::Sdata | Field::Data0 | Field::Data1 | Field::Old => {
                    self.observe(operand, mask, &mut effect)
                }
                _ if is_implicit(operand, Reg::EXEC) => {
                    effect.context.extend(self.read(self.lanes_of(Reg::EXEC), None))
                }
                Field::Implicit if addressing == IN_LDS || addressing == WIDE && !is_m0 => {}
                _ => effect.frame.extend(self.argument(operand, mask)),
            }
        }
        if inst.is(Trait::Mtbuf) && !self.state.is_mir() {
            let words = inst.operands.iter().filter(|it| it.field == Field::Format).map(|it| it.value).collect_vec();
            effect.context.push(self.arena.apply(Head::Spelling(rustc_hash::FxBuildHasher.hash_one(words)), &[]));
        }
        if rules.meaning(inst).is(Class::BoundedByM0) {
            effect.context.extend(self.read(Value::Reg(Reg::M0), None));
        }
        if rules.meaning(inst).is(Class::ReadsFlatScratch) {
            let words = Value::Reg(Reg::FLAT_SCRATCH).places();
            effect.flat_scratch = words.map(|place| (self.state.get(place, self.arena), place)).collect();
        }
        if let Some(added) =
            inst.operand(Field::Soffset).filter(|it| inst.is(Trait::Smem) && it.value.places().count() > 0)
        {
            effect.scalar_offset = self.argument(added, mask).first().copied();
        }
        effect.offset = offset;
        effect.context.extend(self.hidden(inst));
        let (base, form) =
            (base.filter(|_| is_known).unwrap_or_default(), rules.meaning(inst).value(Class::AddressForm));
        let count = loaded.max(effect.data.len());
        if !splits || count == 0 || is_pair && count % 2 == 1 {
            if addressing == WIDE {
                effect.kind = Kind::Whole(inst.opcode.stem.trim_end_matches("_SADDR"));
            }
            effect.frame.extend(splits.then(|| self.arena.apply(Head::Undefined(inst.line.into()), &[])));
            effect.address = if addressing == IN_IMAGE { Words::new() } else { self.displaced(&base, offset) };
            effect.address.extend(in_lds);
            effect.bytes = rules.meaning(inst).value(Class::WholeBytes) as u32;
            return vec![effect];
        }
        effect.kind = Kind::Piece { stores: loaded == 0, addressing, form };
        effect.bytes = rules.meaning(inst).value(Class::PieceBytes) as u32;
        effect.context.push(self.arena.constant(rules.meaning(inst).value(Class::Conversion) as u64));
        let (data, element) = (std::mem::take(&mut effect.data), if is_pair { count / 2 } else { count });
        let channels = channels.collect_vec();
        let piece = |at: usize| {
            let mut piece = Effect { piece: at, ..effect.clone() };
            piece.data.extend(data.get(at));
            if addressing == IN_IMAGE {
                (piece.kind, piece.bytes) = (Kind::Channel(image_name(inst)), 0);
                piece.address = smallvec![self.arena.constant(channels[at])];
                return piece;
            }
            let start = match is_pair {
                true => inst
                    .imm([Field::Offset0, Field::Offset1][at / element])
                    .unwrap_or(0)
                    .wrapping_mul(rules.meaning(inst).value(Class::PairStride)),
                false => offset,
            };
            piece.within = (at % element) as u32 * piece.bytes;
            piece.offset = start.wrapping_add(piece.within.into());
            piece.address = self.displaced(&base, piece.offset);
            piece
        };
        (0..count).map(piece).collect()
    }

    /// Writes the results of an instruction, given the number of each of its effects.
    pub fn finish(&mut self, inst: &Inst, effects: &[Effect], numbers: &[u32]) {
        let is_whole = !matches!(effects[0].kind, Kind::Piece { .. } | Kind::Channel(_));
        if inst.is(Trait::Call) {
            for slot in 0..self.state.row.len() {
                if let Place::Physical(word) = self.state.layout.places[slot] {
                    let left = self.arena.apply(Head::Returned { effect: numbers[0], word }, &[]);
                    self.state.row[slot] = self.arena.apply(Head::Keep, &[left, self.state.row[slot]]);
                }
            }
        }
        let writes = self.spread(inst, |arena, word| match is_whole {
            true => {
                arena.apply(Head::Returned { effect: numbers[0], word: word.wrapping_add(Reg::ALL.word_count()) }, &[])
            }
            false => arena.apply(Head::Returned { effect: numbers[usize::from(word) % numbers.len()], word: 0 }, &[]),
        });
        self.commit(writes);
    }
}

fn is_address(field: Field, addressing: i64) -> bool {
    match addressing {
        IN_LDS => field == Field::Addr,
        WIDE => matches!(field, Field::Vaddr | Field::Saddr | Field::Sbase | Field::Soffset),
        _ => false,
    }
}

/// Assembly says `d16` in a word, and MIR in the last explicit operand.
fn is_d16(inst: &Inst) -> bool {
    let mut others = inst.operands.iter().filter(|it| it.field == Field::Other);
    others.clone().any(|it| it.value == Value::symbol("d16"))
        || matches!(others.next_back(), Some(Operand { value: Value::Imm(value), .. }) if *value != 0)
}
