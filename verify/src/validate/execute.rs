//! Symbolic execution of one instruction.
//!
//! Moves and additions are exact. Any other operation is an unknown function of its operands and of the hidden state
//! that it depends on, so two of them are equal only if all of those are.

use super::effect::Effect;
use super::facts::{Fact, Facts};
use super::state::{NOTHING, State, is_vector, places};
use super::term::{Arena, Op, Place, Term, Terms, fingerprint_of};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;
use waitless_ir::{Field, Inst, Mark, Operand, PC_REACH, Reg, Site, Trait, Value};

/// A register's new words, and the lanes that get them.
pub type Writes = SmallVec<[(Value, Terms, Option<Term>); 2]>;

const MODE: Place = Place::Physical(Reg::MODE.first_word());
/// Each source with the field whose two low bits say `neg` and `abs`.
const MODIFIED: [(Field, Field); 2] = [(Field::Src0, Field::Src0Modifiers), (Field::Src1, Field::Src1Modifiers)];
/// The constants that an operand of 64 bits takes in full, whatever its type.
const INLINE_INTEGERS: std::ops::RangeInclusive<i64> = -16..=64;

/// Runs the instructions of one region of one program.
pub struct Executor<'e, 'a> {
    pub state: &'e mut State<'a>,
    pub arena: &'e mut Arena,
    pub facts: &'e Facts<'e>,
    /// How many `IMPLICIT_DEF`s have run, if they go by that number and not by their registers.
    pub undefined: Option<&'e mut u64>,
    /// A hash of the instructions since `s_getpc`, and their number.
    pub since_pc: Option<(u32, u8)>,
    /// Whether the current instruction may add an offset to the result of `s_getpc`.
    pub adds_to_pc: bool,
}

fn is_source(field: Field) -> bool {
    matches!(field, Field::Src0 | Field::Src1 | Field::Src2 | Field::Src3 | Field::Soffset | Field::Other)
}

/// The readers have taken the waits and nops behind `s_getpc` out of the addends of symbols.
fn is_in_addend(inst: &Inst) -> bool {
    inst.is(Trait::Sopp) && !inst.is(Trait::Branch)
}

pub fn is_implicit(operand: &Operand, reg: Reg) -> bool {
    operand.field == Field::Implicit && operand.reg().is_some_and(|it| reg.overlaps(it))
}

/// The results of an instruction. The physical registers that MIR merely lists are notes on liveness.
pub fn results(inst: &Inst) -> impl Iterator<Item = &Operand> {
    let is_real = |it: &&Operand| matches!(it.value, Value::Virtual(_)) || inst.opcode.name == "S_NOP";
    inst.operands.iter().chain(inst.listed.iter().filter(is_real)).filter(|it| it.written)
}

impl Executor<'_, '_> {
    /// The active lanes, if the instruction reads no others.
    pub fn read_mask(&mut self, inst: &Inst) -> Option<Term> {
        self.facts.holds(Fact::LaneWise, inst).then(|| self.state.exec(self.arena))
    }

    pub fn write_mask(&mut self, inst: &Inst) -> Option<Term> {
        (!self.facts.holds(Fact::WritesAnyLane, inst)).then(|| self.state.exec(self.arena))
    }

    /// An operand as arguments of an unknown function. A modifier that is 0 is one that is left out, but for DPP's masks.
    pub fn argument(&mut self, operand: &Operand, mask: Option<Term>) -> Terms {
        let op = match operand.value {
            Value::Imm(value) if is_source(operand.field) => Op::Immediate(0, value),
            // A wait inside an instruction is no part of what it computes.
            _ if matches!(operand.field, Field::Waitexp | Field::Waitvdst | Field::Waitvsrc) => return Terms::new(),
            Value::Imm(value) if matches!(operand.field, Field::RowMask | Field::BankMask) => {
                Op::Immediate(operand.field as u8 + 1, value)
            }
            Value::Imm(value) if operand.field == Field::Simm16 && value as u16 != 0 => {
                Op::Immediate(operand.field as u8 + 1, value & 0xffff)
            }
            Value::Imm(0) | Value::Block(_) => return Terms::new(),
            Value::Imm(value) => Op::Immediate(operand.field as u8 + 1, value),
            Value::Symbol(text) => Op::Symbol(text, self.since_pc.filter(|_| self.adds_to_pc).map_or(0, |it| it.0)),
            Value::Reg(Reg::NULL) => Op::Immediate(0, 0),
            value => return self.state.read(value, mask, self.arena),
        };
        smallvec![self.arena.make(op, &[])]
    }

    /// An integer operand of this many words, if its value is certain.
    pub fn integer(&mut self, operand: &Operand, count: usize, mask: Option<Term>) -> Option<Terms> {
        let words = match operand.value {
            Value::Imm(value) if count == 1 => smallvec![self.arena.constant(value as u32)],
            Value::Imm(value) if INLINE_INTEGERS.contains(&value) || self.state.is_mir() => {
                self.arena.wide_constant(value).into_iter().collect()
            }
            Value::Reg(Reg::NULL) => smallvec![self.arena.constant(0); count],
            Value::Imm(_) => return None,
            _ => self.argument(operand, mask),
        };
        (words.len() == count).then_some(words)
    }

    /// The hidden state that an instruction depends on, beyond its implicit operands.
    pub fn hidden(&mut self, inst: &Inst) -> Terms {
        let is_indexed = inst.operands.iter().any(|it| it.indexed);
        let unlisted = self.facts.value(Fact::UnlistedReads, inst);
        let registers = [
            (is_indexed || unlisted & 1 != 0, Reg::M0),
            (is_indexed || inst.marked(Mark::MaySkip) || unlisted & 2 != 0, Reg::MODE),
        ];
        let banks = (unlisted & 4 != 0 || self.depends_on_banks(inst)).then_some(Place::Banks);
        let words = registers.into_iter().filter(|it| it.0).flat_map(|it| places(Value::Reg(it.1)));
        words.chain(banks).map(|place| self.state.get(place, self.arena)).collect()
    }

    /// The reader of assembly has applied the banks. MIR has full register numbers, but encodes only their low bits.
    fn depends_on_banks(&mut self, inst: &Inst) -> bool {
        self.state.is_mir() && inst.operands.iter().filter_map(Operand::reg).any(|it| Reg::VGPRS.contains(it)) && {
            let banks = self.state.get(Place::Banks, self.arena);
            self.arena[banks].op != Op::Const(0)
        }
    }

    /// A fingerprint of the operation that an instruction is about to do, and of the values that it reads.
    pub fn fingerprint(&mut self, inst: &Inst) -> u32 {
        let inst = &*self.with_signs_folded(inst);
        let mask = self.read_mask(inst);
        let read = inst.operands.iter().filter(|it| !it.written && !matches!(it.value, Value::Symbol(_)));
        let words = read.flat_map(|operand| self.argument(operand, mask)).collect_vec();
        let fingerprints = words.into_iter().map(|word| self.arena[word].fingerprint).sorted().collect_vec();
        fingerprint_of((inst.opcode.stem, inst.dual.map(|it| it.stem), fingerprints)) | 1
    }

    /// Runs an instruction that has no effect, or else describes its effects, whose results are yet to be written.
    pub fn step(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        let effects = self.run(inst, index);
        for slot in self.state.layout.discarded(inst) {
            self.state.row[slot] = self.arena.make(NOTHING, &[]);
        }
        effects
    }

    fn run(&mut self, inst: &Inst, index: usize) -> Vec<Effect> {
        self.arena.at.1 = inst.line;
        self.since_pc = match self.since_pc {
            _ if self.facts.holds(Fact::ReadsPc, inst) => Some((1, 0)),
            same if is_in_addend(inst) => same,
            Some((hash, count)) if usize::from(count) < PC_REACH => {
                Some((fingerprint_of((hash, inst.opcode.id)), count + 1))
            }
            _ => None,
        };
        self.adds_to_pc = self.since_pc.is_some() && self.facts.holds(Fact::AddsToPc, inst);
        let rules = self.facts.rules;
        if let Ok(banks) = u32::try_from(rules.value(rules.classes.new_banks, Site::alone(inst))) {
            let banks = self.arena.constant(banks);
            self.state.set(Place::Banks, banks);
            if inst.opcode.stem == "S_SET_VGPR_MSB" {
                return Vec::new();
            }
        }
        // LLVM's tests name the registers that they observe on an `S_NOP`.
        let observes = inst.opcode.name == "S_NOP" && !inst.listed.is_empty();
        if self.facts.holds(Fact::NoEffect, inst) && !observes {
            return Vec::new();
        }
        if self.facts.holds(Fact::HasEffect, inst) {
            return self.effects(inst, index);
        }
        let mut writes = match inst.dual {
            None => self.compute(inst),
            Some(_) => inst.parts().iter().flat_map(|half| self.compute(half)).collect(),
        };
        if self.facts.holds(Fact::ReadsPc, inst)
            && let Some(low) = writes.first_mut().and_then(|it| it.1.first_mut())
        {
            let place = self.place_of_pc(index);
            *low = self.arena.make(Op::Symbol(place.into(), 1), &[]);
        }
        self.commit(writes);
        Vec::new()
    }

    /// A hash of what decides the low word of an `s_getpc`. If an added symbol replaces that word before anything else
    /// reads it, only the distance between the two matters. Otherwise all of the code does.
    fn place_of_pc(&self, index: usize) -> u32 {
        let function = self.state.function;
        let with_size = |hash: u32, inst: &Inst| {
            let constants = inst.operands.iter().filter(|it| it.reg().is_none()).map(|it| it.value);
            fingerprint_of((hash, inst.opcode.id, constants.collect_vec()))
        };
        let after = &function.insts[index + 1..function.blocks[function.block_of(index)].insts.end];
        let rest = after.iter().filter(|it| !is_in_addend(it)).take(PC_REACH);
        let distance = function.insts[index].writes().next().and_then(|whole| {
            let is_low = |reg: Reg| reg.word_range().contains(&whole.first_word());
            let (at, user) = rest.clone().find_position(|it| it.reads().any(is_low))?;
            let has_symbol = user.operands.iter().any(|it| matches!(it.value, Value::Symbol(_)));
            (has_symbol && user.writes().any(is_low) && self.facts.holds(Fact::AddsToPc, user)).then_some(at)
        });
        match distance {
            Some(at) => {
                // The addend makes up only for the waits and nops behind the last `s_getpc`.
                let between = after.iter().positions(|it| !is_in_addend(it)).take(at);
                let last = between.filter(|&it| self.facts.holds(Fact::ReadsPc, &after[it])).last().unwrap_or(0);
                after[..last].iter().filter(|it| is_in_addend(it)).chain(rest.take(at)).fold(0, with_size)
            }
            None => fingerprint_of((index, function.insts.iter().fold(0, with_size))),
        }
    }

    pub fn commit(&mut self, writes: Writes) {
        for (value, words, mask) in writes {
            self.state.write(value, &words, mask, self.arena);
        }
    }

    /// Whether an operation of 64 bits has a constant of which a literal holds only the low word.
    fn has_cut_constant(&self, inst: &Inst) -> bool {
        let is_cut = |it: &Operand| matches!(it.value, Value::Imm(value) if !(-16..=0xffff_ffff).contains(&value));
        inst.operands.iter().any(is_cut)
            && results(inst).next().is_some_and(|it| places(it.value).count() == 2)
            && !inst.opcode.name.ends_with("PSEUDO")
            && !self.facts.rules.target.has("64-bit-literals")
    }

    fn compute(&mut self, inst: &Inst) -> Writes {
        let is_plain = self.hidden(inst).is_empty() && !self.has_cut_constant(inst);
        let exact = match inst.opcode.name {
            "IMPLICIT_DEF" => Some(self.define_nothing(inst)),
            "REG_SEQUENCE" | "INSERT_SUBREG" => self.assemble(inst),
            _ if !is_plain => None,
            _ if self.facts.holds(Fact::Moves, inst) || self.facts.holds(Fact::Swaps, inst) => self.copy(inst),
            _ if self.facts.holds(Fact::Adds, inst) || self.facts.holds(Fact::ShiftsAndAdds, inst) => self.sum(inst),
            _ => None,
        };
        exact.unwrap_or_else(|| self.apply(inst))
    }

    /// The instruction with `neg` and `abs` worked into its constants, as the assembler does in the short encodings.
    fn with_signs_folded<'i>(&self, inst: &'i Inst) -> Cow<'i, Inst> {
        let mut folded = Cow::Borrowed(inst);
        for (source, field) in MODIFIED {
            if let Some((constant, modifiers @ 1..=3)) = inst.imm(source).zip(inst.imm(field))
                && self.facts.holds(Fact::FoldsSigns, inst)
            {
                let (clears, flips) = (modifiers >> 1 << 31, (modifiers & 1) << 31);
                folded.to_mut().set_imm(source, constant & 0xffff_ffff & !clears ^ flips);
                folded.to_mut().set_imm(field, 0);
            }
        }
        folded
    }

    fn apply(&mut self, inst: &Inst) -> Writes {
        let inst = &*self.with_signs_folded(inst);
        let (mask, mut args) = (self.read_mask(inst), Terms::new());
        // The encodings of one operation list VCC, EXEC and MODE in different places.
        let is_late = |it: &&Operand| (is_implicit(it, Reg::EXEC), is_implicit(it, Reg::MODE));
        let listed = inst.listed.iter().filter(|it| matches!(it.value, Value::Virtual(_)));
        let facts = self.facts;
        let is_default = |it: &Operand| {
            matches!(it.field, Field::RowMask | Field::BankMask)
                && it.value == Value::Imm(facts.value(Fact::DefaultDppMask, inst))
        };
        let read = inst.operands.iter().chain(listed).filter(|it| (!it.written || it.indexed) && !is_default(it));
        let mut widths: SmallVec<[usize; 8]> = SmallVec::new();
        for operand in read.sorted_by_key(is_late) {
            let words = self.argument(operand, mask);
            widths.extend((!words.is_empty()).then_some(words.len()));
            args.extend(words);
        }
        args.extend(self.hidden(inst));
        let mut writes = Writes::new();
        let sets_mode = self.facts.holds(Fact::SetsModeOnly, inst);
        args.extend(sets_mode.then(|| self.state.get(MODE, self.arena)));
        let commutes = widths.starts_with(&[1, 1]) && self.facts.holds(Fact::Commutes, inst);
        // A generation's own form of an opcode may treat the rest of its result's register otherwise.
        let is_variant = ["_gfx", "_opsel"].iter().any(|it| inst.opcode.name.contains(it));
        let name = if is_variant || inst.is(Trait::Pseudo) || inst.is(Trait::Dpp) || inst.is(Trait::Sdwa) {
            inst.opcode.name
        } else {
            inst.opcode.stem
        };
        let applied = self.arena.make(Op::Apply(name, commutes), &args);
        writes.extend(sets_mode.then(|| (Value::Reg(Reg::MODE), smallvec![applied], None)));
        writes.extend(self.spread(inst, |arena, word| arena.make(Op::Word(word), &[applied])));
        writes
    }

    /// Gives each word of each result a term, by its number.
    pub fn spread(&mut self, inst: &Inst, mut term: impl FnMut(&mut Arena, u16) -> Term) -> Writes {
        let (mask, mut writes) = (self.write_mask(inst), Writes::new());
        let keeps = self.facts.holds(Fact::KeepsOldBits, inst);
        for (number, result) in results(inst).enumerate() {
            // The numbers of a result's words do not depend on the results before it, one of which may be `null`.
            let first = (number as u16).wrapping_mul(Reg::ALL.word_count());
            let mut words: Terms = (0..places(result.value).count() as u16)
                .map(|word| term(self.arena, first.wrapping_add(word)))
                .collect();
            let is_vector = is_vector(result.value);
            if result.reg().is_some()
                && (keeps && (is_vector || inst.is(Trait::Salu) || inst.marked(Mark::MaySkip))
                    || is_vector && mask.is_none())
            {
                let old = self.state.read(result.value, mask, self.arena);
                let op = if self.facts.holds(Fact::MayOverwriteAll, inst) { Op::MayKeep } else { Op::Keep };
                words.iter_mut().zip(old).for_each(|(word, old)| *word = self.arena.make(op, &[*word, old]));
            }
            writes.push((result.value, words, mask));
        }
        writes
    }

    /// A physical register keeps what it holds, as the instruction emits nothing.
    fn define_nothing(&mut self, inst: &Inst) -> Writes {
        let define = |result: &Operand| {
            let Value::Virtual(reg) = result.value else { return None };
            let name =
                self.undefined.as_deref_mut().map_or(reg.id.into(), |count| std::mem::replace(count, *count + 1));
            let word = |word| self.arena.make(Op::Undefined((name + 1) << 8 | word as u64), &[]);
            Some((result.value, (0..places(result.value).count()).map(word).collect(), None))
        };
        results(inst).filter_map(define).collect()
    }

    fn assemble(&mut self, inst: &Inst) -> Option<Writes> {
        let (result, mut parts) = inst.operands.split_first()?;
        let Value::Virtual(whole) = result.value else { return None };
        let mut words: Terms = smallvec![self.arena.make(NOTHING, &[]); places(result.value).count()];
        if inst.opcode.name == "INSERT_SUBREG" {
            words = self.integer(parts.first()?, words.len(), None)?;
            parts = &parts[1..];
        }
        for (source, index) in parts.iter().tuples() {
            let Value::Imm(index) = index.value else { return None };
            let (first, units) = ((index >> 8) as usize, (index & 0xff) as usize);
            if units == 0 || first.checked_add(units)? > whole.units.into() {
                return None;
            }
            let mut new = self.integer(source, units.div_ceil(2), None)?;
            if whole.vector && (self.state.masks_copies || !is_vector(source.value)) {
                let (exec, nothing) = (self.state.exec(self.arena), self.arena.make(NOTHING, &[]));
                new.iter_mut().for_each(|word| *word = self.arena.masked(exec, *word, nothing));
            }
            for (word, new) in words.iter_mut().skip(first / 2).zip(new) {
                *word = match (units, first % 2) {
                    (1, 0) => {
                        let high = self.arena.half(*word, true);
                        self.arena.pack(new, high)
                    }
                    (1, _) => self.arena.pack(*word, new),
                    _ => new,
                };
            }
        }
        Some(smallvec![(result.value, words, None)])
    }

    fn copy(&mut self, inst: &Inst) -> Option<Writes> {
        let is_data = |it: &&Operand| !it.written && (is_source(it.field) || it.field == Field::Imm);
        let mut writes = Writes::new();
        let is_copy = inst.opcode.name == "COPY";
        // A copy into a virtual register only gives a value another name, unless it spreads a scalar over the lanes.
        for (result, source) in results(inst).zip(inst.operands.iter().filter(is_data)) {
            let is_masked = if is_copy {
                result.reg().is_some() || !is_vector(source.value) || self.state.masks_copies
            } else {
                inst.is(Trait::Valu) || is_vector(result.value)
            };
            let mask = (is_masked && is_vector(result.value)).then(|| self.state.exec(self.arena));
            // A copy to or from SCC becomes a comparison or a selection.
            let converts = is_copy && [result, source].iter().any(|it| it.reg() == Some(Reg::SCC));
            if converts || is_vector(source.value) && !is_vector(result.value) {
                return None;
            }
            writes.push((result.value, self.integer(source, places(result.value).count(), mask)?, mask));
        }
        (writes.len() == results(inst).count()).then_some(writes)
    }

    fn sum(&mut self, inst: &Inst) -> Option<Writes> {
        let mask = self.read_mask(inst);
        let (result, carry_out) = (results(inst).next()?, results(inst).nth(1));
        let is_data = |it: &&Operand| !it.written && is_source(it.field);
        let mut sources: SmallVec<[&Operand; 3]> = inst.operands.iter().filter(is_data).collect();
        if self.facts.holds(Fact::ShiftsAndAdds, inst)
            && (sources.len() != 3 || sources.remove(1).value != Value::Imm(0))
        {
            return None;
        }
        let count = places(result.value).count();
        let (left, right) = (self.integer(sources.first()?, count, mask)?, self.integer(sources.get(1)?, count, mask)?);
        let mut carry = None;
        if self.facts.holds(Fact::TakesCarry, inst) {
            let is_flag = |it: &&Operand| !it.written && (is_implicit(it, Reg::VCC) || is_implicit(it, Reg::SCC));
            let flag = sources.get(2).copied().or_else(|| inst.operands.iter().find(is_flag))?;
            let words = self.state.read(flag.value, None, self.arena);
            let first = *words.first()?;
            carry = Some(match mask {
                Some(exec) => self.arena.in_mask(exec, &words),
                None if matches!(self.arena[first].op, Op::Carry | Op::Const(0 | 1)) => first,
                None => self.arena.make(Op::IsSet, &words),
            });
        }
        let (words, carry): (Terms, _) = match (&left[..], &right[..]) {
            (&[left], &[right]) => {
                let (sum, carry) = self.arena.add_with_carry(left, right, carry);
                (smallvec![sum], Some(carry).filter(|_| self.facts.holds(Fact::GivesCarry, inst)))
            }
            (&[a, b], &[c, d]) => (self.arena.add_wide([a, b], [c, d]).into_iter().collect(), None),
            _ => return None,
        };
        let mut writes = match (carry, carry_out) {
            (_, None) => Writes::new(),
            (None, Some(_)) => self.apply(inst).into_iter().skip(1).collect(),
            (Some(carry), Some(flag)) => {
                let word = |at| mask.map_or(carry, |exec| self.arena.make(Op::Ballot(at as u8), &[exec, carry]));
                smallvec![(flag.value, (0..places(flag.value).count()).map(word).collect(), None)]
            }
        };
        writes.insert(0, (result.value, words, mask));
        Some(writes)
    }
}
