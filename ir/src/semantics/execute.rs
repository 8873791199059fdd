//! Runs an instruction on terms: reads its operands, works out its formulas, and writes its results in the active lanes.
//!
//! Whoever runs it brings the [`Registers`], and decides what to make of a result that no formula gives.

use super::meaning::Meaning;
use super::term::{Builder, Node, Op, Term, WORD};
use crate::spec::computation::{ARGUMENTS, Function, Part};
use crate::spec::{Class, Computation, Input, Operator, Output};
use crate::{Field, Operand, Reg, SlotKind, Trait, Value};
use smallvec::SmallVec;

/// The constants that mean the same in every width: no floating-point pattern is among them, and none with a sign bit.
const PLAIN_CONSTANTS: std::ops::Range<i64> = -16..0x3e00_0000;

/// The words of a register.
pub type Words = SmallVec<[Term; 4]>;

/// A word of state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    /// A physical register, by its position on the axis of [`Reg`].
    Physical(u16),
    /// A virtual register, and one of its words.
    Virtual(u32, u8),
    /// What `s_set_vgpr_msb` last selected.
    Banks,
}

impl Value {
    /// Its words, if it is a register.
    pub fn places(self) -> impl Iterator<Item = Place> + Clone {
        let (id, words) = match self {
            Value::Reg(reg) if reg != Reg::NULL => (None, reg.word_range()),
            Value::Virtual(reg) => {
                (Some(reg.id), u16::from(reg.first) / 2..(u16::from(reg.first) + u16::from(reg.units)).div_ceil(2))
            }
            _ => (None, 0..0),
        };
        words.map(move |word| id.map_or(Place::Physical(word), |id| Place::Virtual(id, word as u8)))
    }

    /// Whether it is a register with a value for each lane.
    pub fn is_vector(self) -> bool {
        matches!(self, Value::Reg(reg) if Reg::VECTORS.contains(reg))
            || matches!(self, Value::Virtual(reg) if reg.vector)
    }

    /// Whether it is a constant that an operand of 32 bits can have only as a literal.
    pub fn is_literal(self) -> bool {
        const INLINE_FLOATS: [f32; 5] = [0.5, 1.0, 2.0, 4.0, 0.5 * std::f32::consts::FRAC_1_PI];
        let is_float = |bits: u32| INLINE_FLOATS.iter().any(|float| float.to_bits() == bits & !(1 << 31));
        matches!(self, Value::Imm(value) if !(-16..=64).contains(&(value as i32)) && !is_float(value as u32))
    }

    /// Whether it is a register of 16 bits, and if so, whether it is a high half.
    pub fn half(self) -> Option<bool> {
        match self {
            Value::Reg(reg) if reg.bits() == 16 => Some(reg.is_high_half()),
            Value::Virtual(reg) if reg.units == 1 => Some(reg.first % 2 == 1),
            _ => None,
        }
    }
}

/// The registers of one wave. Where a method takes `lanes`, only the lanes in which that is 1 are read or written.
pub trait Registers: Sized {
    /// What makes their terms.
    fn terms(&mut self) -> &mut impl Builder;

    /// Whether a register is followed at all, as by default the physical ones are. A formula that reads another has no value.
    fn follows(&self, register: Value) -> bool {
        matches!(register, Value::Reg(_))
    }

    /// What a place holds.
    fn get(&mut self, place: Place) -> Term;

    /// Replaces that.
    fn set(&mut self, place: Place, term: Term);

    /// One word of a constant that only the linker knows, if such are followed.
    fn symbol(&mut self, _text: u64, _word: u16) -> Option<Term> {
        None
    }

    /// One word of a register that stores nothing, such as the base of LDS, if such are followed.
    fn special(&mut self, _register: Reg, _word: u16) -> Option<Term> {
        None
    }

    /// A new variable up to `most`, if formulas that leave a value open are followed.
    fn anything(&mut self, _most: u64) -> Option<Term> {
        None
    }

    /// Whether the lane is active.
    fn active(&mut self) -> Term {
        let low = self.get(Place::Physical(Reg::EXEC.first_word()));
        let high = (self.terms().lanes() > 32).then(|| self.get(Place::Physical(Reg::EXEC.first_word() + 1)));
        let mask = high.map_or(low, |high| self.terms().join(low, high));
        self.terms().lane_bit(mask)
    }

    /// One word of a register.
    fn read_word(&mut self, register: Value, place: Place, lanes: Option<Term>) -> Term {
        let word = self.get(place);
        let word = lanes.filter(|_| register.is_vector()).map_or(word, |lanes| self.terms().given(lanes, word));
        register.half().map_or(word, |is_high| self.terms().half(word, is_high))
    }

    /// Writes one word of a register. A vector register keeps its other lanes.
    fn write_word(&mut self, register: Value, place: Place, mut word: Term, lanes: Option<Term>) {
        let lanes = lanes.filter(|_| register.is_vector());
        if register.half().is_some() || lanes.is_some() {
            let (old, terms) = (self.get(place), self.terms());
            let shown = lanes.map_or(old, |lanes| terms.given(lanes, old));
            word = register.half().map_or(word, |is_high| terms.with_half(shown, is_high, word));
            word = lanes.map_or(word, |lanes| terms.select(lanes, word, old));
        }
        self.set(place, word);
    }

    /// One word of an integer operand, if its value is certain.
    fn integer(&mut self, meaning: Meaning, value: Value, word: u16, lanes: Option<Term>) -> Option<Term> {
        match value {
            Value::Reg(Reg::NULL) => Some(self.terms().constant(0)),
            Value::Reg(Reg::SCC) if word == 0 => {
                let flag = self.get(Place::Physical(Reg::SCC.first_word()));
                Some(self.terms().truth(flag))
            }
            Value::Reg(reg) if !reg.is_storage() => self.special(reg, word),
            Value::Reg(_) | Value::Virtual(_) => {
                let place = value.places().nth(word.into()).filter(|_| self.follows(value))?;
                Some(self.read_word(value, place, lanes))
            }
            Value::Imm(value) => {
                let is_whole = word == 0 && !meaning.is(Class::NarrowConstants) || !meaning.is(Class::CutsConstants);
                let is_certain = is_whole
                    || PLAIN_CONSTANTS.contains(&value)
                    || value == WORD as i64 && meaning.is(Class::ExtendsByZero);
                (word < 2 && is_certain).then(|| self.terms().constant(value as u64 >> (32 * word) & WORD))
            }
            Value::Symbol(text) => self.symbol(text, word),
            Value::Block(_) => None,
        }
    }

    /// The value of a formula for an instruction.
    fn evaluate(&mut self, meaning: Meaning, formula: &Computation, lanes: Option<Term>) -> Option<Term> {
        let outputs = evaluate(formula, meaning, &mut Operands::of(self, meaning, lanes));
        outputs.first().map(|&(_, value)| value)
    }

    /// The value of a definition for some arguments.
    fn call(&mut self, meaning: Meaning, definition: &Computation, arguments: &[Term]) -> Option<Term> {
        let (scope, arguments) =
            (&mut Operands::of(self, meaning, None), arguments.iter().copied().map(Some).collect());
        Evaluator { scope, meaning, bound: Vec::new() }.call(definition, arguments)
    }

    /// The result of an instruction with DPP in its active lanes, if it has a formula. [`Registers::compute`] leaves it out.
    fn shuffle(&mut self, meaning: Meaning) -> Option<Term> {
        let (formula, control) = meaning.shuffle()?;
        let (control, zero) = (self.terms().constant(control), self.terms().constant(0));
        let mut ask = |name: &str, argument| self.call(meaning, &meaning.rules.definition(name)?, &[argument]);
        let lane = ask("dpp_source", control)?;
        let has_source = ask("dpp_has_source", lane)?;
        let writes = ask("dpp_writes", has_source)?;
        let [old, own] =
            [Input::Old, Input::Field(Field::Src0)].map(|it| Operands::of(self, meaning, None).input(it, 0));
        let moved = self.terms().make(Node::AtLane(own?, lane));
        let first = Some(self.terms().select(has_source, moved, zero));
        let (_, result) =
            *evaluate(formula, meaning, &mut Operands { first, ..Operands::of(self, meaning, None) }).first()?;
        let result = self.terms().with(Op::And, result, WORD);
        Some(self.terms().select(writes, result, old?))
    }

    /// Whether a formula is true, as that of a branch is when the branch is taken.
    fn test(&mut self, meaning: Meaning, formula: &Computation, lanes: Option<Term>) -> Option<Term> {
        self.evaluate(meaning, formula, lanes).map(|value| self.terms().truth(value))
    }

    /// What a user's statement about the active lanes says of every lane.
    fn stated(&mut self, formula: &Computation, rules: &crate::Rules) -> Option<Term> {
        let active = self.active();
        let holds = self.test(rules.meaning(&crate::Inst::entry(false)), formula, Some(active))?;
        let is_of_lanes =
            |&input: &Input| input == Input::Lane || matches!(input, Input::Reg(reg) if Reg::VECTORS.contains(reg));
        let always = self.terms().constant(1);
        Some(if formula.inputs().iter().any(is_of_lanes) { self.terms().select(active, holds, always) } else { holds })
    }

    /// The results that an instruction's formulas give, cut to their registers. They are not yet written.
    fn compute<'i>(&mut self, meaning: Meaning<'i>) -> SmallVec<[(&'i Operand, Words); 2]> {
        let mut results = SmallVec::new();
        for (is_second, formula) in [false, true].into_iter().zip(meaning.computations()) {
            let Some(formula) = formula else { continue };
            // With no lane active, the first lane is read all the same.
            let lanes = (meaning.is_masked() && !formula.is_cross_lane).then(|| self.active());
            let outputs = evaluate(formula, meaning, &mut Operands { is_second, ..Operands::of(self, meaning, lanes) });
            for (output, value) in outputs {
                let is_output = |result: &&Operand| {
                    let implicit = result.reg().filter(|_| result.field == Field::Implicit);
                    match output {
                        Output::First => true,
                        Output::Mask => {
                            result.field == Field::Sdst || implicit.is_some_and(|reg| reg.overlaps(Reg::VCC))
                        }
                        Output::Reg(named) => implicit.is_some_and(|reg| named.contains(reg)),
                    }
                };
                let mut written = meaning.inst.operands.iter().filter(|it| it.written && it.second == is_second);
                let Some(result) = written.find(is_output) else { continue };
                let bits = if result.value == Value::Reg(Reg::SCC) { 1 } else { WORD };
                match result.value.places().count() {
                    1 => results.push((result, [self.terms().with(Op::And, value, bits)][..].into())),
                    2 => results.push((result, self.terms().split(value)[..].into())),
                    _ => {}
                }
            }
        }
        results
    }
}

/// Gives the inputs of a formula their values.
pub trait Scope {
    /// What makes their terms.
    fn terms(&mut self) -> &mut impl Builder;

    /// One word of an input.
    fn input(&mut self, input: Input, word: u16) -> Option<Term>;

    /// A new variable up to `most`.
    fn anything(&mut self, most: u64) -> Option<Term>;

    /// The only lanes in which the value matters.
    fn lanes(&self) -> Option<Term> {
        None
    }
}

/// The inputs as one half of an instruction sees them.
struct Operands<'o, R> {
    registers: &'o mut R,
    meaning: Meaning<'o>,
    is_second: bool,
    lanes: Option<Term>,
    /// What stands in for the first source.
    first: Option<Term>,
}

impl<'o, R> Operands<'o, R> {
    fn of(registers: &'o mut R, meaning: Meaning<'o>, lanes: Option<Term>) -> Self {
        Operands { registers, meaning, is_second: false, lanes, first: None }
    }
}

impl<R: Registers> Scope for Operands<'_, R> {
    fn terms(&mut self) -> &mut impl Builder {
        self.registers.terms()
    }

    fn input(&mut self, input: Input, word: u16) -> Option<Term> {
        let (meaning, inst) = (self.meaning, self.meaning.inst);
        let mut own = inst.operands.iter().filter(|it| it.second == self.is_second);
        let value = match input {
            Input::Field(Field::Src0) if self.first.is_some() => return self.first,
            Input::Reg(reg) => Value::Reg(reg),
            Input::Old => own.find(|it| it.written)?.value,
            Input::Mask => own.find(|it| it.field == Field::Src2).map_or(Value::Reg(Reg::VCC), |it| it.value),
            Input::IsDual => Value::Imm(inst.dual.is_some().into()),
            Input::Field(field) => {
                // Assembly leaves out the constants that are 0.
                let is_constant =
                    || inst.opcode.slots.iter().any(|it| it.field == field && it.kind == SlotKind::Immediate);
                let stated = own.find(|it| it.field == field).map(|it| it.value);
                stated.or_else(|| is_constant().then_some(Value::Imm(0)))?
            }
            _ => return None,
        };
        let value = self.registers.integer(meaning, value, word, self.lanes)?;
        let select = match input {
            Input::Field(Field::Src0) if inst.is(Trait::Sdwa) => inst.imm(Field::Src0Sel)?,
            Input::Field(Field::Src1) if inst.is(Trait::Sdwa) => inst.imm(Field::Src1Sel)?,
            _ => return Some(value),
        };
        let arguments = vec![Some(value), Some(self.terms().constant(select as u64))];
        Evaluator { scope: self, meaning, bound: Vec::new() }.call(&meaning.rules.definition("selected")?, arguments)
    }

    fn anything(&mut self, most: u64) -> Option<Term> {
        self.registers.anything(most)
    }

    fn lanes(&self) -> Option<Term> {
        self.lanes
    }
}

/// The values that a formula gives its outputs. One that has an input without a value is left out.
pub fn evaluate(formula: &Computation, meaning: Meaning, scope: &mut impl Scope) -> SmallVec<[(Output, Term); 3]> {
    let mut evaluator = Evaluator { scope, meaning, bound: vec![None; ARGUMENTS.len()] };
    let Part::Set(outputs) = &*formula.body else {
        return evaluator.value(&formula.body).map(|value| (Output::First, value)).into_iter().collect();
    };
    let output = |(output, part): &(Output, Part)| {
        let value = evaluator.value(part);
        evaluator.bound.push(value);
        Some((*output, value?))
    };
    outputs.iter().filter_map(output).collect()
}

struct Evaluator<'e, S> {
    scope: &'e mut S,
    meaning: Meaning<'e>,
    bound: Vec<Option<Term>>,
}

impl<S: Scope> Evaluator<'_, S> {
    fn call(&mut self, definition: &Computation, mut bound: Vec<Option<Term>>) -> Option<Term> {
        bound.resize(ARGUMENTS.len(), None);
        Evaluator { scope: self.scope, meaning: self.meaning, bound }.value(&definition.body)
    }

    fn value(&mut self, part: &Part) -> Option<Term> {
        match part {
            Part::Number(value) => Some(self.scope.terms().constant(*value)),
            Part::Class(class) => Some(self.scope.terms().constant(self.meaning.value(class) as u64)),
            Part::Input(Input::Lane, _) => Some(self.scope.terms().make(Node::Lane)),
            Part::Input(Input::Wave, _) => Some(self.scope.terms().make(Node::Wave)),
            Part::Input(Input::Lanes, _) => Some(self.scope.terms()).map(|terms| terms.constant(terms.lanes() as u64)),
            Part::Input(input, word) => self.scope.input(*input, *word),
            Part::Anything(most) => self.scope.anything(*most),
            Part::Bound(place) => *self.bound.get(*place)?,
            Part::Let(parts) => {
                let value = self.value(&parts[0]);
                self.bound.push(value);
                let result = self.value(&parts[1]);
                self.bound.pop();
                result
            }
            Part::Set(_) => None,
            Part::Binary(operator, parts) => {
                let (left, right) = (self.value(&parts[0])?, self.value(&parts[1])?);
                Some(apply(self.scope.terms(), *operator, left, right))
            }
            Part::Defined(definition, parts) => {
                let arguments = parts.iter().map(|part| self.value(part)).collect();
                self.call(definition, arguments)
            }
            Part::Builtin(function, parts) => self.builtin(*function, parts),
        }
    }

    fn builtin(&mut self, function: Function, parts: &[Part]) -> Option<Term> {
        let first = self.value(&parts[0])?;
        if let Function::If = function {
            let condition = self.scope.terms().truth(first);
            if let Some(known) = self.scope.terms().value(condition) {
                return self.value(&parts[if known != 0 { 1 } else { 2 }]);
            }
            let (then, otherwise) = (self.value(&parts[1])?, self.value(&parts[2])?);
            return Some(self.scope.terms().select(condition, then, otherwise));
        }
        let (second, lanes) = (parts.get(1).and_then(|part| self.value(part)), self.scope.lanes());
        let terms = self.scope.terms();
        Some(match function {
            Function::Ballot => {
                let bit = terms.truth(first);
                terms.make(Node::Ballot(bit))
            }
            Function::LaneBit => {
                let bit = terms.lane_bit(first);
                lanes.map_or(bit, |lanes| terms.given(lanes, bit))
            }
            Function::AtLane => terms.make(Node::AtLane(first, second?)),
            Function::Extend => terms.extend(first, terms.value(second?).filter(|bits| (1..64).contains(bits))?),
            Function::Join | Function::If => terms.join(first, second?),
        })
    }
}

fn apply(terms: &mut impl Builder, operator: Operator, left: Term, right: Term) -> Term {
    let (op, left, right) = match operator {
        Operator::Or => (Op::Or, terms.truth(left), terms.truth(right)),
        Operator::And => (Op::And, terms.truth(left), terms.truth(right)),
        Operator::Eq | Operator::Ne => (Op::Eq, left, right),
        Operator::Lt | Operator::Ge => (Op::Lt, left, right),
        Operator::Gt | Operator::Le => (Op::Lt, right, left),
        Operator::BitOr => (Op::Or, left, right),
        Operator::BitXor => (Op::Xor, left, right),
        Operator::BitAnd => (Op::And, left, right),
        Operator::Shl => (Op::Shl, left, right),
        Operator::Shr => (Op::Shr, left, right),
        Operator::Add => (Op::Add, left, right),
        Operator::Sub => (Op::Sub, left, right),
        Operator::Mul => (Op::Mul, left, right),
    };
    let value = terms.binary(op, left, right);
    if matches!(operator, Operator::Ne | Operator::Ge | Operator::Le) { terms.not(value) } else { value }
}
