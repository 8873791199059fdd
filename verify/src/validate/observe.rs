//! Runs one instruction: one without an effect is executed, and of any other the effects are described.

use super::depth::Depth;
use super::effect::{Addressing, Effect, Kind};
use super::execute::{Executor, is_implicit, is_in_addend};
use super::state::{NOTHING, all_operands};
use super::term::{Arena, Head, fingerprint_of};
use itertools::Itertools;
use smallvec::smallvec;
use std::hash::BuildHasher;
use waitless_ir::semantics::{Builder, Op, Place, Term, Words};
use waitless_ir::{Class, Field, Inst, Operand, PC_REACH, Reg, Role, Trait, Value};

/// An image opcode without the width of its address, which a merge keeps.
fn image_name(inst: &Inst) -> &'static str {
    let stem = inst.opcode.stem;
    stem.rsplit_once("_V").filter(|(_, width)| width.parse::<u8>().is_ok()).map_or(stem, |(name, _)| name)
}

impl Executor<'_, '_> {
    /// Runs an instruction that has no effect, or else describes its effects, whose results are yet to be written.
    pub fn step(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        let effects = self.run(inst, index);
        for slot in self.state.layout.discarded(inst) {
            self.state.row[slot] = self.arena.apply(NOTHING, &[]);
        }
        effects
    }

    fn run(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        let meaning = self.rules.meaning(inst);
        self.arena.line = inst.line;
        self.since_pc = match self.since_pc {
            _ if inst.plays(Role::GetPc) => Some((1, 0)),
            same if is_in_addend(inst) => same,
            Some((hash, count)) if usize::from(count) < PC_REACH => {
                Some((fingerprint_of((hash, inst.opcode.id)), count + 1))
            }
            _ => None,
        };
        self.adds_to_pc = self.since_pc.is_some() && meaning.is(Class::AddsToPc);
        if let Ok(banks) = u64::try_from(meaning.value(Class::NewBanks)) {
            let banks = self.arena.constant(banks);
            self.state.set(Place::Banks, banks);
            if inst.plays(Role::SelectBanks) {
                return Vec::new();
            }
        }
        // LLVM's tests name the registers that they observe on an `S_NOP`.
        let observes = inst.plays(Role::Nop) && !inst.listed.is_empty();
        let defines = inst.operands.iter().any(|it| it.written && matches!(it.value, Value::Virtual(_)));
        if meaning.is(Class::NoEffect) && !observes && !defines {
            return Vec::new();
        }
        if meaning.is(Class::HasEffect) {
            let effects = self.effects(inst, index);
            let Some(words) = effects.iter().map(|it| self.kernel_argument(inst, it)).collect::<Option<Words>>() else {
                return effects;
            };
            let writes = self.spread(inst, |_, word| words[usize::from(word) % words.len()]);
            self.commit(inst, writes);
            return Vec::new();
        }
        let mut writes = match inst.dual {
            None => self.writes(inst),
            Some(_) => inst.parts().iter().flat_map(|half| self.writes(half)).collect(),
        };
        if inst.plays(Role::GetPc)
            && let Some(low) = writes.first_mut().and_then(|(_, words, _)| words.first_mut())
        {
            let place = self.place_of_pc(index);
            *low = self.arena.apply(Head::Symbol(place.into(), 1), &[]);
        }
        self.commit(inst, writes);
        Vec::new()
    }

    /// The word that a scalar load takes from the kernel's arguments, if it does. Those are always there and never
    /// change, so such a load is no effect.
    fn kernel_argument(&mut self, inst: &Inst, effect: &Effect) -> Option<Term> {
        let is_load = matches!(effect.kind, Kind::Piece { stores: false, addressing: Addressing::Wide, .. })
            && inst.is(Trait::Smem);
        let is_plain = is_load
            && effect.scalar_offset.is_none()
            && effect.offset % 4 == 0
            && effect.offset >= 0
            && !self.rules.meaning(inst).is(Class::OrdersAccesses);
        let (pointer, bytes) =
            (is_plain && self.arena.depth > Depth::Names).then(|| self.state.function.arguments())??;
        let start: Words =
            Value::Reg(pointer).places().map(|place| self.arena.apply(Head::Input(place), &[])).collect();
        let offset = self.arena.sum(*effect.address.first()?).offset;
        let is_within = offset.is_multiple_of(4)
            && offset < bytes
            && bytes - offset >= 4
            && self.displaced(&start, offset.into()) == effect.address;
        let offset = is_within.then(|| self.arena.constant(offset.into()))?;
        let word = self.arena.apply(Head::Operation { name: "kernel argument", commutes: false }, &[offset]);
        self.arena.set_uniform(word);
        Some(word)
    }

    fn effects(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        let meaning = self.rules.meaning(inst);
        let name = if inst.is(Trait::Pseudo) { inst.opcode.name } else { inst.opcode.stem };
        let mut effect = Effect { inst: index, kind: Kind::Whole(name), ..Effect::default() };
        match Addressing::of(meaning) {
            Addressing::Unfollowed => {}
            addressing => return self.access(inst, addressing, effect),
        }
        let function = self.state.function;
        let number = function.block_of(index);
        let block = &function.blocks[number];
        let is_local_jump = inst.is(Trait::Branch) && block.taken.is_some();
        let only_orders = meaning.is(Class::OnlyOrders);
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
        if let Some(shown) = Reg::SGPRS.slice(0, meaning.value(Class::ShownSgprs) as u32) {
            self.observe(&Operand::new(Field::Implicit, Value::Reg(shown)), mask, &mut effect);
        }
        // In a linked object, the operands give only a distance.
        if let Some(callee) = function.callee_name(inst) {
            effect.frame.push(self.arena.apply(Head::Spelling(rustc_hash::FxBuildHasher.hash_one(callee)), &[]));
        }
        effect.context = self.hidden(inst);
        if let test @ 1.. = meaning.value(Class::BranchTest) {
            effect.kind = Kind::Branch(test);
            // MIR may give a branch no block to fall into, and then the edges do not show its sense.
            if self.state.is_mir() && block.successors.len() == 1 && block.taken != Some(number + 1) {
                effect.frame.push(self.arena.constant(meaning.is(Class::BranchesOnZero).into()));
            }
        }
        let leaves = inst.is(Trait::Call) || inst.is(Trait::Returns) || inst.is(Trait::Branch) && !is_local_jump;
        if leaves && !meaning.is(Class::ProgramEnd) {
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
        let always = pointers.chain([Reg::FLAT_SCRATCH, Reg::EXEC, Reg::MODE]).collect_vec();
        let is_saved = preserves && !function.has_virtual_registers && function.entry == waitless_ir::Entry::Callable;
        let is_read = |place: Place| match place {
            Place::Physical(word) if self.state.is_mir() => {
                let is = |reg: &Reg| reg.word_range().contains(&word);
                always.iter().any(is) || is_saved && [Reg::SGPRS, Reg::VECTORS].iter().any(is)
            }
            Place::Virtual(..) => false,
            _ => true,
        };
        let slots = self.state.layout.places.iter().zip(&self.state.row).filter(|&(&place, _)| is_read(place));
        effect.data.extend(slots.map(|(&place, &term)| (term, Some(place))));
    }

    /// The sum of the address operands, in one word or two.
    fn base(&mut self, inst: &Inst, addressing: Addressing, mask: Option<Term>) -> Option<Words> {
        if addressing == Addressing::Lds {
            return self.integers(inst, inst.operand(Field::Addr)?, 1, mask);
        }
        let mut sum = self.arena.constant(0);
        for operand in inst.operands.iter().filter(|it| is_address(it.field, addressing)) {
            let words = self.integers(inst, operand, operand.value.places().count().clamp(1, 2), mask)?;
            let summand = words.get(1).map_or(words[0], |&high| self.arena.join(words[0], high));
            sum = self.arena.binary(Op::Add, sum, summand);
        }
        Some(self.arena.split(sum)[..if addressing == Addressing::Wide { 2 } else { 1 }].into())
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

    fn access(&mut self, inst: &Inst, addressing: Addressing, mut effect: Effect) -> Vec<Effect> {
        let (meaning, mask) = (self.rules.meaning(inst), self.read_mask(inst));
        let base = self.base(inst, addressing, mask);
        let has_symbol = |field| inst.operand(field).is_some_and(|it| matches!(it.value, Value::Symbol(_)));
        let is_known = base.is_some() && !has_symbol(Field::Offset) && !has_symbol(Field::Format);
        let mut splits = is_known && meaning.is(Class::Splits) && !inst.operands.iter().any(|it| it.tied);
        let channels = (0..4).filter(|bit| inst.imm(Field::Dmask).unwrap_or(0) >> bit & 1 == 1);
        let loaded: usize = meaning.results().map(|it| it.value.places().count()).sum();
        if addressing == Addressing::Image {
            splits &=
                loaded == channels.clone().count() && loaded > 0 && !(is_d16(inst) && meaning.is(Class::PacksD16));
        }
        let offset = inst.imm(Field::Offset).unwrap_or(0).wrapping_mul(meaning.value(Class::OffsetUnit));
        let (offsets_lds, is_pair) = (meaning.is(Class::OffsetsLdsToo), inst.opcode.has(Field::Offset0));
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
                Field::Implicit if addressing == Addressing::Lds || addressing == Addressing::Wide && !is_m0 => {}
                Field::Soffset => effect.frame.extend(self.as_constant(inst, operand, mask)),
                _ => effect.frame.extend(self.argument(operand, mask)),
            }
        }
        if inst.is(Trait::Mtbuf) && !self.state.is_mir() {
            let words = inst.operands.iter().filter(|it| it.field == Field::Format).map(|it| it.value).collect_vec();
            effect.context.push(self.arena.apply(Head::Spelling(rustc_hash::FxBuildHasher.hash_one(words)), &[]));
        }
        if meaning.is(Class::BoundedByM0) {
            effect.context.extend(self.read(Value::Reg(Reg::M0), None));
        }
        if meaning.is(Class::ReadsFlatScratch) {
            let words = Value::Reg(Reg::FLAT_SCRATCH).places();
            effect.flat_scratch = words.map(|place| (self.state.get(place, self.arena), place)).collect();
        }
        let added = inst.operand(Field::Soffset).filter(|it| inst.is(Trait::Smem) && it.value.places().count() > 0);
        effect.scalar_offset = added.and_then(|added| self.argument(added, mask).first().copied());
        effect.offset = offset;
        effect.context.extend(self.hidden(inst));
        let (base, form) = (base.filter(|_| is_known).unwrap_or_default(), meaning.value(Class::AddressForm));
        let count = loaded.max(effect.data.len());
        if !splits || count == 0 || is_pair && count % 2 == 1 {
            if addressing == Addressing::Wide {
                effect.kind = Kind::Whole(inst.opcode.stem.trim_end_matches("_SADDR"));
            }
            effect.frame.extend(splits.then(|| self.arena.apply(Head::Spelling(inst.line.into()), &[])));
            effect.address = if addressing == Addressing::Image { Words::new() } else { self.displaced(&base, offset) };
            effect.address.extend(in_lds);
            effect.bytes = meaning.value(Class::WholeBytes) as u32;
            return vec![effect];
        }
        effect.kind = Kind::Piece { stores: loaded == 0, addressing, form };
        effect.bytes = meaning.value(Class::PieceBytes) as u32;
        effect.context.push(self.arena.constant(meaning.value(Class::Conversion) as u64));
        let (data, element) = (std::mem::take(&mut effect.data), if is_pair { count / 2 } else { count });
        let channels = channels.collect_vec();
        let piece = |at: usize| {
            let mut piece = Effect { piece: at, ..effect.clone() };
            piece.data.extend(data.get(at));
            if addressing == Addressing::Image {
                (piece.kind, piece.bytes) = (Kind::Channel(image_name(inst)), 0);
                piece.address = smallvec![self.arena.constant(channels[at])];
                return piece;
            }
            let of_pair = || inst.imm([Field::Offset0, Field::Offset1][at / element]).unwrap_or(0);
            let start = if is_pair { of_pair().wrapping_mul(meaning.value(Class::PairStride)) } else { offset };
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
        let returned = |word: u16| match is_whole {
            true => Head::Returned { effect: numbers[0], word: word.wrapping_add(Reg::ALL.word_count()) },
            false => Head::Returned { effect: numbers[usize::from(word) % numbers.len()], word: 0 },
        };
        let result = |arena: &mut Arena, word: u16| match returned(word) {
            Head::Returned { effect, .. }
                if !is_whole && arena.forwarded[arena.side as usize].contains_key(&effect) =>
            {
                arena.forwarded[arena.side as usize][&effect]
            }
            head => arena.apply(head, &[]),
        };
        // LLVM says that what sets EXEC has side effects, though its results are all that it has.
        let writes = match self.arena.depth > Depth::Names && self.arena.depth.computes(self.rules.meaning(inst)) {
            true => self.writes(inst),
            false => self.spread(inst, result),
        };
        self.commit(inst, writes);
    }
}

fn is_address(field: Field, addressing: Addressing) -> bool {
    match addressing {
        Addressing::Lds => field == Field::Addr,
        Addressing::Wide => matches!(field, Field::Vaddr | Field::Saddr | Field::Sbase | Field::Soffset),
        _ => false,
    }
}

/// Assembly says `d16` in a word, and MIR in the last explicit operand.
fn is_d16(inst: &Inst) -> bool {
    let mut others = inst.operands.iter().filter(|it| it.field == Field::Other);
    others.clone().any(|it| it.value == Value::symbol("d16"))
        || matches!(others.next_back(), Some(Operand { value: Value::Imm(value), .. }) if *value != 0)
}
