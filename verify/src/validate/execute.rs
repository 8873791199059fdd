//! Symbolic execution of one instruction.
//!
//! Moves are exact, and so is what has a formula, as far as the [`Depth`] goes. Any other operation is an unknown function of its
//! operands and of the hidden state that it depends on, so two of them are equal only if all of those are.

use super::depth::Depth;
use super::forms::{is_in_form, operation, own_name};
use super::state::{NOTHING, RegisterFile};
use super::term::{Arena, Head, fingerprint_of};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;
use waitless_ir::semantics::{Builder, Place, Registers, Term, WORD, Words};
use waitless_ir::{Class, Field, Inst, Mark, Meaning, Operand, PC_REACH, Reg, Role, Rules, Trait, Value};

/// A register's new words, and the lanes that get them.
pub type Writes = SmallVec<[(Value, Words, Option<Term>); 2]>;

const MODE: Place = Place::Physical(Reg::MODE.first_word());
/// Each source with the field whose two low bits say `neg` and `abs`.
const MODIFIED: [(Field, Field); 2] = [(Field::Src0, Field::Src0Modifiers), (Field::Src1, Field::Src1Modifiers)];

/// Runs the instructions of one region of one program.
pub struct Executor<'e, 'a> {
    pub state: &'e mut RegisterFile<'a>,
    pub arena: &'e mut Arena,
    pub rules: &'e Rules,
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
pub fn is_in_addend(inst: &Inst) -> bool {
    inst.is(Trait::Sopp) && !inst.is(Trait::Branch)
}

pub fn is_implicit(operand: &Operand, reg: Reg) -> bool {
    operand.field == Field::Implicit && operand.reg().is_some_and(|it| reg.overlaps(it))
}

impl Registers for Executor<'_, '_> {
    fn terms(&mut self) -> &mut impl Builder {
        self.arena
    }

    fn follows(&self, _: Value) -> bool {
        true
    }

    fn get(&mut self, place: Place) -> Term {
        let word = self.state.get(place, self.arena);
        if matches!(place, Place::Physical(word) if !Reg::VECTORS.word_range().contains(&word)) {
            self.arena.set_uniform(word);
        }
        word
    }

    fn set(&mut self, place: Place, term: Term) {
        self.state.set(place, term);
    }

    fn read_word(&mut self, register: Value, place: Place, lanes: Option<Term>) -> Term {
        let word = self.get(place);
        let word = lanes.filter(|_| register.is_vector()).map_or(word, |lanes| self.arena.within(lanes, word));
        register.half().map_or(word, |is_high| self.arena.half(word, is_high))
    }

    fn symbol(&mut self, text: u64, word: u16) -> Option<Term> {
        let since_pc = self.since_pc.filter(|_| self.adds_to_pc).map_or(0, |(hash, _)| hash);
        (word == 0).then(|| self.arena.apply(Head::Symbol(text, since_pc), &[]))
    }
}

impl<'e, 'a> Executor<'e, 'a> {
    pub fn new(state: &'e mut RegisterFile<'a>, arena: &'e mut Arena, rules: &'e Rules) -> Self {
        Executor { state, arena, rules, undefined: None, since_pc: None, adds_to_pc: false }
    }

    /// The part of a lane mask that the wave's lanes use.
    pub fn lanes_of(&self, mask: Reg) -> Value {
        Value::Reg(Reg::words(mask.first_word(), self.arena.lanes() as u16 / 32))
    }

    /// The words of a register. With a mask, they need be right only in its lanes.
    pub fn read(&mut self, value: Value, mask: Option<Term>) -> Words {
        let (name, tested) = match value {
            Value::Reg(Reg::VCCZ) => ("vccz", Reg::VCC),
            Value::Reg(Reg::EXECZ) => ("execz", Reg::EXEC),
            _ => return value.places().map(|place| self.read_word(value, place, mask)).collect(),
        };
        let words = self.read(self.lanes_of(tested), None);
        smallvec![self.arena.apply(Head::Operation { name, commutes: false }, &words)]
    }

    /// The active lanes, if the instruction reads no others.
    pub fn read_mask(&mut self, inst: &Inst) -> Option<Term> {
        (self.rules.meaning(inst).is(Class::LaneWise) || self.fills_launched_lanes(inst)).then(|| self.active())
    }

    /// Whether it is a matrix instruction that is taken to read and write just the active lanes, as no others were launched.
    fn fills_launched_lanes(&mut self, inst: &Inst) -> bool {
        self.arena.depth == Depth::LaunchedLanes
            && self.rules.meaning(inst).is(Class::FillsAllLanes)
            && self.state.launched.is_some_and(|launched| launched.active == self.active())
    }

    pub fn write_mask(&mut self, inst: &Inst) -> Option<Term> {
        (!self.rules.meaning(inst).is(Class::WritesAnyLane)).then(|| self.active())
    }

    /// An operand as arguments of an unknown function. A modifier that is 0 is one that is left out, but for DPP's masks.
    pub fn argument(&mut self, operand: &Operand, mask: Option<Term>) -> Words {
        let op = match operand.value {
            Value::Imm(value) if is_source(operand.field) => Head::Immediate(None, value),
            // A wait inside an instruction is no part of what it computes.
            _ if matches!(operand.field, Field::Waitexp | Field::Waitvdst | Field::Waitvsrc) => return Words::new(),
            Value::Imm(value) if matches!(operand.field, Field::RowMask | Field::BankMask) => {
                Head::Immediate(Some(operand.field), value)
            }
            Value::Imm(value) if operand.field == Field::Simm16 && value as u16 != 0 => {
                Head::Immediate(Some(operand.field), value & 0xffff)
            }
            Value::Imm(0) | Value::Block(_) => return Words::new(),
            Value::Imm(value) => Head::Immediate(Some(operand.field), value),
            Value::Symbol(text) => return self.symbol(text, 0).into_iter().collect(),
            Value::Reg(Reg::NULL) => Head::Immediate(None, 0),
            value => return self.read(value, mask),
        };
        smallvec![self.arena.apply(op, &[])]
    }

    /// An integer operand of this many words, if its value is certain.
    pub fn integers(&mut self, inst: &Inst, operand: &Operand, count: usize, mask: Option<Term>) -> Option<Words> {
        let is_mir = self.state.is_mir();
        let integer = |word| self.integer(self.rules.meaning(inst), operand.value, word, mask);
        match operand.value {
            // MIR has all the bits of a wide constant, unless they may be a word that is yet to be extended.
            Value::Imm(value) if count == 2 && is_mir && (value >> 31).abs() != 1 => {
                Some([value as u64 & WORD, value as u64 >> 32].map(|it| self.arena.constant(it))[..].into())
            }
            Value::Imm(_) | Value::Reg(Reg::NULL) => (0..count as u16).map(integer).collect(),
            _ => Some(self.argument(operand, mask)).filter(|words| words.len() == count),
        }
    }

    /// The hidden state that an instruction depends on, beyond its implicit operands.
    pub fn hidden(&mut self, inst: &Inst) -> Words {
        let is_indexed = inst.operands.iter().any(|it| it.indexed);
        let unlisted = self.rules.meaning(inst).value(Class::UnlistedReads);
        let m0 = (is_indexed || unlisted & 1 != 0).then_some(Reg::M0);
        let mode = (is_indexed || inst.marked(Mark::MaySkip) || unlisted & 2 != 0).then_some(Reg::MODE);
        let banks = (unlisted & 4 != 0 || self.depends_on_banks(inst)).then_some(Place::Banks);
        let words = m0.into_iter().chain(mode).flat_map(|reg| Value::Reg(reg).places());
        words.chain(banks).map(|place| self.state.get(place, self.arena)).collect()
    }

    /// The reader of assembly has applied the banks. MIR has full register numbers, but encodes only their low bits.
    fn depends_on_banks(&mut self, inst: &Inst) -> bool {
        self.state.is_mir() && inst.operands.iter().filter_map(Operand::reg).any(|it| Reg::VGPRS.contains(it)) && {
            let banks = self.state.get(Place::Banks, self.arena);
            self.arena.value(banks) != Some(0)
        }
    }

    /// A fingerprint of the operation that an instruction is about to do, and of the values that it reads.
    pub fn fingerprint(&mut self, inst: &Inst) -> u32 {
        let inst = &*self.with_signs_folded(inst);
        let mask = self.read_mask(inst);
        let has_symbol = inst.operands.iter().any(|it| matches!(it.value, Value::Symbol(_)));
        let is_plain = inst.dual.is_none() && !has_symbol && self.rules.meaning(inst).is(Class::HasPlainSources);
        let mut words = if is_plain { self.form(inst, mask).sources } else { Words::new() };
        let read = inst.operands.iter().filter(|it| !it.written && !matches!(it.value, Value::Symbol(_)));
        words.extend(read.filter(|it| !(is_plain && is_in_form(it))).flat_map(|operand| self.argument(operand, mask)));
        let fingerprints = words.into_iter().map(|word| self.arena[word].fingerprint).sorted().collect_vec();
        let name = if inst.dual.is_some() { inst.opcode.stem } else { operation(self.rules.meaning(inst)).0 };
        fingerprint_of((name, inst.dual.map(|it| it.stem), fingerprints)) | 1
    }

    /// A hash of what decides the low word of an `s_getpc`. If an added symbol replaces that word before anything else
    /// reads it, only the distance between the two matters. Otherwise all of the code does.
    pub fn place_of_pc(&self, index: usize) -> u32 {
        let function = self.state.function;
        // The reader has followed this one to the jumps that it serves, and the blocks show where those lead.
        if function.insts[index].marked(waitless_ir::Mark::Computed) && function.counts_bytes.is_none() {
            return fingerprint_of(function.insts[..index].iter().filter(|it| it.plays(Role::GetPc)).count());
        }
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
            (has_symbol && user.writes().any(is_low) && self.rules.meaning(user).is(Class::AddsToPc)).then_some(at)
        });
        match distance {
            Some(at) => {
                // The addend makes up only for the waits and nops behind the last `s_getpc`.
                let between = after.iter().positions(|it| !is_in_addend(it)).take(at);
                let last = between.filter(|&it| after[it].plays(Role::GetPc)).last().unwrap_or(0);
                after[..last].iter().filter(|it| is_in_addend(it)).chain(rest.take(at)).fold(0, with_size)
            }
            None => fingerprint_of((index, function.insts.iter().fold(0, with_size))),
        }
    }

    /// Writes the results of an instruction.
    pub fn commit(&mut self, inst: &Inst, mut writes: Writes) {
        if self.arena.depth == Depth::Threads && !self.state.masks_copies {
            self.for_one_lane(inst, &mut writes);
        }
        // `undef` on one half of a word discards the other half too.
        for result in inst.operands.iter().filter(|it| it.written && it.undef && it.value.half().is_some()) {
            if let Some(place @ Place::Virtual(..)) = result.value.places().next() {
                let nothing = self.arena.apply(NOTHING, &[]);
                self.state.set(place, nothing);
            }
        }
        for (value, words, mask) in writes {
            let is_constant = || words.iter().all(|&it| self.arena.value(it).is_some());
            let mask = mask.filter(|_| !(self.only_names(value, &words) && is_constant()));
            value.places().zip(words).for_each(|(place, word)| self.write_word(value, place, word, mask));
            if matches!(value, Value::Reg(reg) if reg.overlaps(Reg::EXEC)) {
                self.state.launched.into_iter().for_each(|launched| self.narrow(launched));
            }
        }
    }

    pub fn writes(&mut self, inst: &Inst) -> Writes {
        let meaning = self.rules.meaning(inst);
        let exact = match inst.opcode.role {
            Role::ImplicitDef => Some(self.define_nothing(inst)),
            Role::RegSequence | Role::InsertSubreg => self.assemble(inst),
            _ if !self.hidden(inst).is_empty() => None,
            _ if meaning.is(Class::Moves) => self.copy(inst),
            _ if self.arena.depth.computes(meaning) => Some(self.by_formula(meaning)),
            _ => None,
        };
        exact.unwrap_or_else(|| self.apply(inst))
    }

    /// The results that the spec's formula gives, and unknown functions for any others.
    fn by_formula(&mut self, meaning: Meaning) -> Writes {
        let (computed, mask) = (self.compute(meaning), self.write_mask(meaning.inst));
        let mut writes =
            if computed.len() < meaning.results().count() { self.apply(meaning.inst) } else { Writes::new() };
        writes.retain(|(value, ..)| computed.iter().all(|(result, _)| result.value != *value));
        writes.extend(computed.into_iter().map(|(result, words)| (result.value, words, mask)));
        writes
    }

    /// The instruction with `neg` and `abs` worked into its constants, as the assembler does in the short encodings.
    fn with_signs_folded<'i>(&self, inst: &'i Inst) -> Cow<'i, Inst> {
        let mut folded = Cow::Borrowed(inst);
        for (source, field) in MODIFIED {
            if let Some((constant, modifiers @ 1..=3)) = inst.imm(source).zip(inst.imm(field))
                && self.rules.meaning(inst).is(Class::FoldsSigns)
            {
                let (clears, flips) = (modifiers >> 1 << 31, (modifiers & 1) << 31);
                folded.to_mut().set_imm(source, constant & 0xffff_ffff & !clears ^ flips);
                folded.to_mut().set_imm(field, 0);
            }
        }
        folded
    }

    /// Whether a constant source of an instruction is taken for the word that a register would hold.
    pub fn reads_words(&self, meaning: Meaning) -> bool {
        self.arena.depth > Depth::Names && meaning.is(Class::ReadsWords)
    }

    fn apply(&mut self, inst: &Inst) -> Writes {
        let inst = &*self.with_signs_folded(inst);
        let (mask, mut args) = (self.read_mask(inst), Words::new());
        // The encodings of one operation list VCC, EXEC and MODE in different places.
        let is_late = |it: &&Operand| (is_implicit(it, Reg::EXEC), is_implicit(it, Reg::MODE));
        let listed = inst.listed.iter().filter(|it| matches!(it.value, Value::Virtual(_)));
        let meaning = self.rules.meaning(inst);
        let is_default = |it: &Operand| {
            // `fi` has no field of its own, and comes with `bound_ctrl`.
            let is_fi = || {
                inst.opcode.has(Field::BoundCtrl)
                    && inst.operands.iter().filter(|it| it.field == Field::Other).count() == 1
            };
            match it.field {
                Field::RowMask | Field::BankMask => it.value == Value::Imm(meaning.value(Class::DefaultDppMask)),
                field => field == Field::Other && it.value == Value::Imm(0) && is_fi(),
            }
        };
        // EXEC only says which lanes get such a result.
        let is_per_lane = inst.is(Trait::Valu)
            && meaning.is(Class::LaneWise)
            && !meaning.is(Class::Stranger)
            && meaning.results().all(|it| it.value.is_vector() && !it.indexed);
        let is_plain = meaning.is(Class::HasPlainSources) && !inst.operands.iter().any(|it| it.indexed);
        let form = is_plain.then(|| self.form(inst, mask));
        let is_idle =
            |it: &Operand| is_default(it) || is_per_lane && is_implicit(it, Reg::EXEC) || is_plain && is_in_form(it);
        args.extend(form.iter().flat_map(|it| it.sources.iter().copied()));
        let read = inst.operands.iter().chain(listed).filter(|it| (!it.written || it.indexed) && !is_idle(it));
        let reads_words = self.reads_words(meaning);
        for operand in read.sorted_by_key(is_late) {
            let words = match operand.value {
                Value::Imm(value)
                    if reads_words && matches!(operand.field, Field::Src0 | Field::Src1 | Field::Src2) =>
                {
                    smallvec![self.arena.constant(value as u64 & WORD)]
                }
                _ if reads_words || !is_source(operand.field) => self.argument(operand, mask),
                _ => self.as_constant(inst, operand, mask),
            };
            args.extend(words);
        }
        args.extend(self.hidden(inst));
        let mut writes = Writes::new();
        let sets_mode = meaning.is(Class::SetsModeOnly);
        args.extend(sets_mode.then(|| self.state.get(MODE, self.arena)));
        let (name, commutes) = form.map_or_else(|| (own_name(meaning), false), |it| (it.name, it.commutes));
        if let Some(computable) = &mut self.arena.computable {
            computable.extend(Depth::Formulas.computes(meaning).then_some(name));
        }
        let applied = self.arena.apply(Head::Operation { name, commutes }, &args);
        writes.extend(sets_mode.then(|| (Value::Reg(Reg::MODE), smallvec![applied], None)));
        writes.extend(self.spread(inst, |arena, word| arena.apply(Head::Word(word), &[applied])));
        writes
    }

    /// Gives each word of each result a term, by its number.
    pub fn spread(&mut self, inst: &Inst, mut term: impl FnMut(&mut Arena, u16) -> Term) -> Writes {
        let (mask, mut writes) = (self.write_mask(inst), Writes::new());
        let (keeps, fills) = (self.rules.meaning(inst).is(Class::KeepsOldBits), self.fills_launched_lanes(inst));
        for (number, result) in self.rules.meaning(inst).results().enumerate() {
            // The numbers of a result's words do not depend on the results before it, one of which may be `null`.
            let first = (number as u16).wrapping_mul(Reg::ALL.word_count());
            let numbers = (0..result.value.places().count() as u16).map(|word| first.wrapping_add(word));
            let mut words: Words = numbers.map(|number| term(self.arena, number)).collect();
            let is_vector = result.value.is_vector();
            let keeps_bits = keeps && (is_vector || inst.is(Trait::Salu) || inst.marked(Mark::MaySkip));
            if result.reg().is_some() && !fills && (keeps_bits || is_vector && mask.is_none()) {
                let old = self.read(result.value, mask);
                let op = if self.rules.meaning(inst).is(Class::MayOverwriteAll) { Head::MayKeep } else { Head::Keep };
                words.iter_mut().zip(old).for_each(|(word, old)| *word = self.arena.apply(op, &[*word, old]));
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
            let is_named = self.arena.depth > Depth::Threads;
            let head = |word| if is_named { Head::Undefined((name + 1) << 8 | word as u64) } else { NOTHING };
            let word = |word| {
                let term = self.arena.apply(head(word), &[]);
                (is_named && !reg.vector).then(|| self.arena.set_uniform(term));
                term
            };
            Some((result.value, (0..result.value.places().count()).map(word).collect(), None))
        };
        self.rules.meaning(inst).results().filter_map(define).collect()
    }

    fn assemble(&mut self, inst: &Inst) -> Option<Writes> {
        let (result, mut parts) = inst.operands.split_first()?;
        let Value::Virtual(whole) = result.value else { return None };
        let mut words: Words = smallvec![self.arena.apply(NOTHING, &[]); result.value.places().count()];
        if inst.plays(Role::InsertSubreg) {
            words = self.integers(inst, parts.first()?, words.len(), None)?;
            parts = &parts[1..];
        }
        for (source, index) in parts.iter().tuples() {
            let Value::Imm(index) = index.value else { return None };
            let (first, units) = ((index >> 8) as usize, (index & 0xff) as usize);
            if units == 0 || first.checked_add(units)? > usize::from(whole.units) {
                return None;
            }
            let mut new = self.integers(inst, source, units.div_ceil(2), None)?;
            let spreads = !source.value.is_vector() && !self.only_names(result.value, &new);
            if whole.vector && (self.state.masks_copies || spreads) {
                let (exec, nothing) = (self.active(), self.arena.apply(NOTHING, &[]));
                new.iter_mut().for_each(|word| *word = self.arena.select(exec, *word, nothing));
            }
            for (word, new) in words.iter_mut().skip(first / 2).zip(new) {
                *word = if units == 1 { self.arena.with_half(*word, first % 2 == 1, new) } else { new };
            }
        }
        Some(smallvec![(result.value, words, None)])
    }

    /// Whether a write only gives a name to scalar words that never change. Like a copy in SSA form, it is read only in
    /// lanes that it has filled. A word that changes in a loop is not such, as each lane keeps that of its own last trip.
    fn only_names(&self, result: Value, words: &[Term]) -> bool {
        !self.state.masks_copies
            && !self.state.function.has_left_ssa
            && !matches!(result, Value::Virtual(reg) if self.state.read_across_lanes.contains(&reg.id))
            && result.places().all(|place| self.state.layout.slot(place).is_none())
            && words.iter().all(|&it| !self.arena[it].recurs)
    }

    fn copy(&mut self, inst: &Inst) -> Option<Writes> {
        let is_data = |it: &&Operand| !it.written && (is_source(it.field) || it.field == Field::Imm);
        let mut writes = Writes::new();
        let is_copy = inst.plays(Role::Copy);
        // A copy into a virtual register only gives a value another name, unless it spreads a scalar over the lanes
        // or takes half of a word.
        for (result, source) in self.rules.meaning(inst).results().zip(inst.operands.iter().filter(is_data)) {
            let is_masked = if is_copy {
                result.reg().is_some()
                    || !source.value.is_vector()
                    || self.state.masks_copies
                    || source.value.half().is_some()
            } else {
                inst.is(Trait::Valu) || result.value.is_vector()
            };
            let mask = (is_masked && result.value.is_vector()).then(|| self.active());
            // A copy to or from SCC becomes a comparison or a selection.
            let converts = is_copy && [result, source].iter().any(|it| it.reg() == Some(Reg::SCC));
            if converts || source.value.is_vector() && !result.value.is_vector() {
                return None;
            }
            let words = self.integers(inst, source, result.value.places().count(), mask)?;
            let mask = mask.filter(|_| source.value.is_vector() || !self.only_names(result.value, &words));
            writes.push((result.value, words, mask));
        }
        (writes.len() == self.rules.meaning(inst).results().count()).then_some(writes)
    }
}
