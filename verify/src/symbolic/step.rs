//! Takes the values of registers across one instruction.

use super::fact;
use super::formula::{Evaluator, Scope, common_name};
use super::launch::Launch;
use super::program::{Program, changed, is_of, is_storage};
use super::simplify::WORD;
use super::term::{APPROXIMATE, BY_LANE, BY_WAVE, Birth, FROM_IDS, Node, Op, Term, Terms, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waitless_ir::spec::Expr;
use waitless_ir::{Field, Inst, Operand, Reg, Rules, Site, SlotKind, Trait, Value};

/// A deeper term is given up for a variable, which bounds all recursion over terms.
const DEEPEST: u32 = 250;
/// Added to a register's number to name its value before an instruction, and not its result.
const UNFOLLOWED: u64 = 1 << 11;
/// The names of the variables that a formula makes.
const MADE: u64 = 1 << 12;
const HALF: u64 = 0xffff;

/// The value of each 32-bit register that is followed.
pub type Registers = FxHashMap<u16, Term>;

/// One wave at some place in a program.
pub struct Wave<'w> {
    pub program: &'w Program,
    pub rules: &'w Rules,
    pub terms: &'w mut Terms,
    pub registers: Registers,
    /// The instance of the variables that are born now.
    pub instance: u32,
}

/// A variable for all that a register can hold.
pub fn unknown(terms: &mut Terms, birth: Birth, word: u16, name: u64, instance: u32, flags: u8) -> Term {
    let reg = Reg::words(word, 1);
    let flags = flags | if Reg::VECTORS.contains(reg) { BY_LANE | BY_WAVE } else { 0 };
    let range = (0, if reg == Reg::SCC { 1 } else { WORD });
    terms.intern(Node::Var(Var { birth, name: name + u64::from(word), instance, flags, range }))
}

struct Start<'s> {
    terms: &'s mut Terms,
    launch: &'s Launch,
    site: Site<'s>,
    rules: &'s Rules,
    input: Term,
    word: u16,
}

impl Scope for Start<'_> {
    fn terms(&mut self) -> &mut Terms {
        self.terms
    }

    fn word(&mut self, name: &str, _: u16) -> Option<Term> {
        match (name, ["x", "y", "z"].iter().position(|&it| it == name)) {
            (_, Some(dimension)) => Some(self.launch.id(dimension, self.terms)),
            ("input", _) => Some(self.input),
            ("dimensions", _) => Some(self.terms.constant(self.launch.dimensions.into())),
            _ => common_name(self.terms, name)
                .or_else(|| Some(self.terms.constant(self.rules.named_value(name, self.site)? as u64))),
        }
    }

    fn anything(&mut self, _: u64) -> Option<Term> {
        Some(unknown(self.terms, Birth::Entry, self.word, 0, 0, BY_WAVE | FROM_IDS | APPROXIMATE))
    }
}

/// The names of a formula, as one half of an instruction sees them.
struct Operands<'o, 'w> {
    wave: &'o mut Wave<'w>,
    at: usize,
    inst: &'w Inst,
    second: bool,
    /// The lanes in which the vector registers that it reads matter.
    lanes: Term,
    made: u64,
}

impl<'w> Operands<'_, 'w> {
    fn find(&self, wanted: impl Fn(&Operand) -> bool) -> Option<&'w Operand> {
        self.inst.operands.iter().find(|it| it.second == self.second && wanted(it))
    }

    fn register(&mut self, reg: Reg, word: u16) -> Option<Term> {
        if reg == Reg::NULL {
            return Some(Terms::ZERO);
        }
        (word < reg.word_count() && is_storage(reg)).then_some(())?;
        let value = self.wave.read(self.at, reg.first_word() + word);
        let terms = &mut *self.wave.terms;
        let value = if Reg::VECTORS.contains(reg) { terms.given(self.lanes, value) } else { value };
        Some(match reg.bits() {
            16 if reg.is_high_half() => terms.with(Op::Shr, value, 16),
            16 => terms.with(Op::And, value, HALF),
            _ => value,
        })
    }

    fn operand(&mut self, operand: &Operand, word: u16) -> Option<Term> {
        let is_narrow = self.inst.opcode.stem.ends_with("16") || self.inst.is(Trait::Sdwa);
        match operand.value {
            Value::Reg(reg) => self.register(reg, word),
            // A floating-point constant has another pattern in each width, and a literal is extended in two ways.
            Value::Imm(value)
                if (word > 0 || is_narrow) && !(-16..0x3e00_0000).contains(&value) && value != WORD as i64 =>
            {
                None
            }
            Value::Imm(value) => (word < 2).then(|| self.wave.terms.constant(value as u64 >> (32 * word) & WORD)),
            Value::Symbol(_) if self.inst.marked(waitless_ir::Mark::Relative) => None,
            Value::Symbol(text) => Some(unknown(self.wave.terms, Birth::Symbol(text), word, 0, 0, APPROXIMATE)),
            Value::Virtual(_) | Value::Block(_) => None,
        }
    }

    fn field(&mut self, field: Field, word: u16) -> Option<Term> {
        let Some(operand) = self.find(|it| it.field == field) else {
            // Assembly leaves out the constants that are 0.
            let is_constant =
                self.inst.opcode.slots.iter().any(|it| it.field == field && it.kind == SlotKind::Immediate);
            return is_constant.then_some(Terms::ZERO);
        };
        let value = self.operand(operand, word)?;
        let select =
            [(Field::Src0, Field::Src0Sel), (Field::Src1, Field::Src1Sel)].into_iter().find(|it| it.0 == field);
        match select.filter(|_| self.inst.is(Trait::Sdwa)) {
            Some((_, select)) => {
                let select = self.wave.terms.constant(self.inst.imm(select)? as u64);
                self.wave.evaluator(self.at, false, self.lanes).defined("selected", &[value, select])
            }
            None => Some(value),
        }
    }
}

impl Scope for Operands<'_, '_> {
    fn terms(&mut self) -> &mut Terms {
        self.wave.terms
    }

    fn word(&mut self, name: &str, word: u16) -> Option<Term> {
        match name {
            "scc" => self.register(Reg::SCC, word),
            "exec" => self.register(Reg::EXEC, word),
            "old" => self.operand(self.find(|it| it.written)?, word),
            "mask" => {
                self.register(self.find(|it| it.field == Field::Src2).map_or(Some(Reg::VCC), Operand::reg)?, word)
            }
            "is_dual" => Some(self.wave.terms.constant(self.inst.dual.is_some().into())),
            _ => match (name.parse(), fact::register(name)) {
                (Ok(field), _) => self.field(field, word),
                (_, Some(reg)) => self.register(reg, word),
                _ => common_name(self.wave.terms, name).or_else(|| {
                    let value = self.wave.rules.named_value(name, Site::alone(self.inst))?;
                    Some(self.wave.terms.constant(value as u64))
                }),
            },
        }
    }

    fn anything(&mut self, most: u64) -> Option<Term> {
        self.made += 1;
        let (birth, flags) = (Birth::Inst(self.at), BY_WAVE | FROM_IDS | APPROXIMATE);
        let var = Var { birth, name: MADE + self.made, instance: self.wave.instance, flags, range: (0, most) };
        Some(self.wave.terms.intern(Node::Var(var)))
    }
}

impl<'w> Wave<'w> {
    /// A wave at the start of the program, and the user's facts about that place.
    pub fn start(
        program: &'w Program,
        rules: &'w Rules,
        terms: &'w mut Terms,
        launch: &Launch,
    ) -> (Wave<'w>, Vec<Term>) {
        let (entry, mut registers) = (Rules::entry_inst(false, 0), Registers::default());
        let stated: Vec<&Expr> = program.facts.iter().filter(|it| it.0.is_none()).map(|it| &it.1).collect();
        let named = stated.iter().flat_map(|it| fact::registers(it)).flatten().map(Reg::first_word);
        let by_caller = if launch.is_kernel { 0 } else { BY_WAVE | FROM_IDS };
        for word in program.live[0].iter().copied().chain(named) {
            let reg = Reg::words(word, 1);
            let flags = if Reg::VECTORS.contains(reg) { FROM_IDS } else { 0 } | by_caller;
            let has_id = program.function.launch.may_hold_wave_id(reg);
            let input = unknown(
                terms,
                Birth::Entry,
                word,
                0,
                0,
                flags | if has_id { BY_WAVE | FROM_IDS | APPROXIMATE } else { 0 },
            );
            let scope = Start { terms, launch, site: Site::alone(&entry), rules, input, word };
            let value = launch
                .has_ids
                .then(|| Evaluator::new(scope, &program.formulas, rules).defined(&format!("entry_{reg}"), &[]));
            registers.insert(word, value.flatten().unwrap_or(input));
        }
        let active = launch.active(terms).unwrap_or_else(|| {
            let range = (launch.is_kernel.into(), terms.all_lanes());
            let name = Reg::EXEC.first_word().into();
            terms.intern(Node::Var(Var { birth: Birth::Entry, name, instance: 0, flags: BY_WAVE | by_caller, range }))
        });
        registers.extend(Reg::EXEC.word_range().zip(terms.split(active)));
        let mut wave = Wave { program, rules, terms, registers, instance: 0 };
        let facts = stated.into_iter().filter_map(|expr| wave.fact(0, expr)).collect();
        (wave, facts)
    }

    fn evaluator<'o>(&'o mut self, at: usize, second: bool, lanes: Term) -> Evaluator<'w, Operands<'o, 'w>> {
        let (program, rules) = (self.program, self.rules);
        Evaluator::new(
            Operands { wave: self, at, inst: &program.function.insts[at], second, lanes, made: 0 },
            &program.formulas,
            rules,
        )
    }

    fn read(&mut self, at: usize, word: u16) -> Term {
        if self.program.exec().word_range().contains(&word) && self.program.are_all_active.get(at) == Some(&true) {
            return self.terms.constant(WORD);
        }
        let known = self.registers.get(&word).copied();
        known.unwrap_or_else(|| self.unfollowed(at, word))
    }

    fn unfollowed(&mut self, at: usize, word: u16) -> Term {
        unknown(self.terms, Birth::Inst(at), word, UNFOLLOWED, self.instance, BY_WAVE | FROM_IDS | APPROXIMATE)
    }

    /// Whether the lane is active.
    pub fn active(&mut self, at: usize) -> Term {
        let low = self.read(at, Reg::EXEC.first_word());
        let high = if self.terms.lanes > 32 { self.read(at, Reg::EXEC.first_word() + 1) } else { Terms::ZERO };
        let mask = self.terms.join(low, high);
        self.terms.lane_bit(mask)
    }

    /// The values of an instruction's probes, in the lanes that are active before it.
    pub fn probe(&mut self, at: usize, probes: &[Expr]) -> SmallVec<[Term; 4]> {
        let active = self.active(at);
        let mut evaluator = self.evaluator(at, false, active);
        probes.iter().filter_map(|expr| evaluator.value(expr).or_else(|| evaluator.scope.anything(WORD))).collect()
    }

    /// What a fact says of every lane.
    pub fn fact(&mut self, at: usize, expr: &Expr) -> Option<Term> {
        self.program.function.insts.get(at)?;
        let active = self.active(at);
        let value = self.evaluator(at, false, active).value(expr)?;
        let holds = self.terms.truth(value);
        Some(if self.terms.is(holds, BY_LANE) { self.terms.select(active, holds, Terms::ONE) } else { holds })
    }

    /// Whether the branch at the end of a block is taken, if it is followed.
    pub fn condition(&mut self, block: usize) -> Option<Term> {
        let program = self.program;
        let formula = program.conditions[block].as_ref()?;
        let value = self.evaluator(program.function.blocks[block].insts.end - 1, false, Terms::ONE).value(formula)?;
        Some(self.terms.truth(value))
    }

    /// Runs an instruction.
    pub fn step(&mut self, at: usize) {
        let (program, inst) = (self.program, &self.program.function.insts[at]);
        let is_masked = inst.reads().any(|it| it.overlaps(Reg::EXEC)) && !inst.is(Trait::Salu);
        let active = if is_masked { self.active(at) } else { Terms::ONE };
        let mut known: SmallVec<[(Reg, Term); 3]> = SmallVec::new();
        for (second, formula) in [false, true].into_iter().zip(program.model(inst, self.rules)) {
            let Some(formula) = formula else { continue };
            // With no lane active, the first lane is read all the same.
            let is_cross_lane = program.formulas.mentions(&formula, "at_lane", self.rules, 0);
            let lanes = if is_cross_lane { Terms::ONE } else { active };
            for (place, value) in self.evaluator(at, second, lanes).results(&formula) {
                let mut results = inst.operands.iter().filter(|it| it.written && it.second == second);
                let result = results.find(|it| match place {
                    "dst" => true,
                    "sdst" => {
                        it.field == Field::Sdst
                            || it.field == Field::Implicit && it.reg().is_some_and(|it| it.overlaps(Reg::VCC))
                    }
                    _ => {
                        it.field == Field::Implicit
                            && it.reg().zip(Reg::named(place)).is_some_and(|it| it.1.contains(it.0))
                    }
                });
                known.extend(result.and_then(Operand::reg).filter(|it| it.bits() <= 64).map(|reg| (reg, value)));
            }
        }
        // All results are worked out before any is written.
        let mut written: SmallVec<[(u16, Term); 4]> = SmallVec::new();
        for reg in changed(inst) {
            let value =
                known.iter().rfind(|it| it.0 == reg).map(|it| it.1).filter(|&it| self.terms.depth(it) < DEEPEST);
            let value = value.map(|value| if reg.overlaps(Reg::EXEC) { self.terms.settled_mask(value) } else { value });
            let words = value.map(|value| match reg.bits() {
                64 => self.terms.split(value),
                _ => [self.terms.with(Op::And, value, if reg == Reg::SCC { 1 } else { WORD }); 2],
            });
            for word in reg.word_range().filter(|&word| program.tracked.has(word)) {
                let value = match words {
                    Some(words) if reg.bits() == 16 => self.with_half(at, reg, words[0]),
                    Some(words) => words[usize::from(word - reg.first_word())],
                    None => self.unmodelled(at, word),
                };
                let keeps_old = active != Terms::ONE
                    && Reg::VECTORS.contains(reg)
                    && (words.is_some() || !is_of("writes_any_lane", inst, self.rules));
                let is_live = !program.replaces(at, reg)
                    || words.is_some() && inst.reads().any(|it| it.overlaps(Reg::words(word, 1)));
                let old = keeps_old.then(|| if is_live { self.read(at, word) } else { self.unfollowed(at, word) });
                let merged = old.map_or(value, |old| self.terms.select(active, value, old));
                written.push((
                    word,
                    if self.terms.depth(merged) < 2 * DEEPEST { merged } else { self.unmodelled(at, word) },
                ));
            }
        }
        self.registers.extend(written);
    }

    fn with_half(&mut self, at: usize, half: Reg, value: Term) -> Term {
        let (old, shift) = (self.read(at, half.first_word()), if half.is_high_half() { 16 } else { 0 });
        let (kept, value) =
            (self.terms.with(Op::And, old, HALF << (16 - shift)), self.terms.with(Op::And, value, HALF));
        let placed = self.terms.with(Op::Shl, value, shift);
        self.terms.binary(Op::Or, kept, placed)
    }

    /// The result of an instruction without a formula.
    fn unmodelled(&mut self, at: usize, word: u16) -> Term {
        let inst = &self.program.function.insts[at];
        let mut flags = if self.program.taint.results[at] { BY_WAVE | FROM_IDS } else { 0 };
        flags |= if is_of("loads_input", inst, self.rules) { 0 } else { APPROXIMATE };
        if !self.program.loads_once(at, self.rules) {
            return unknown(self.terms, Birth::Inst(at), word, 0, self.instance, flags | BY_WAVE);
        }
        // Waves that load from one address get one variable.
        let (mut address, mut offset) = (Terms::ZERO, Terms::ZERO);
        for (place, word) in inst.reads().filter(|&reg| is_storage(reg)).flat_map(Reg::word_range).enumerate() {
            let value = self.read(at, word);
            let pair = if place < 2 { &mut address } else { &mut offset };
            *pair = self.terms.join(value, *pair);
            flags |= self.terms.flags(value) & BY_WAVE | if place > 2 { BY_WAVE } else { 0 };
        }
        unknown(self.terms, Birth::Inst(at), word, u64::from(address.0) << 16 | u64::from(offset.0) << 40, 0, flags)
    }

    /// Forgets what the instructions of a loop write.
    pub fn forget_loop(&mut self, header: usize) {
        let program = self.program;
        let insts = program.loops[&header].nodes.iter().flat_map(|&block| &program.needed[block]);
        for word in insts.flat_map(|&at| changed(&program.function.insts[at])).flat_map(Reg::word_range) {
            let value =
                unknown(self.terms, Birth::Block(header), word, 0, self.instance, BY_WAVE | FROM_IDS | APPROXIMATE);
            self.registers.insert(word, value);
        }
    }
}
