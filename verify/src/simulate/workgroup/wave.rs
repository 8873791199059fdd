//! The registers of one wave, and the instructions that only compute.

use super::values::{MOST_LANES, Origin, Value, Values};
use super::{LDS_WINDOW, PACKET, SCRATCH_WINDOW};
use smallvec::SmallVec;
use waitless_ir::semantics::{Builder, Place, Registers, Term, Unknown, Workgroup};
use waitless_ir::spec::Input;
use waitless_ir::{Class, Field, Function, Meaning, Reg, Rules, UserSgpr};

pub struct Wave {
    pub values: Values,
    registers: Vec<Value>,
}

impl Registers for Wave {
    fn terms(&mut self) -> &mut impl Builder {
        &mut self.values
    }

    fn get(&mut self, place: Place) -> Term {
        let Place::Physical(word) = place else { unreachable!("only physical registers are followed") };
        self.values.add(self.registers[usize::from(word)].clone())
    }

    fn set(&mut self, place: Place, term: Term) {
        if let Place::Physical(word) = place {
            self.registers[usize::from(word)] = self.values[term].clone();
        }
    }

    /// The linker's addresses are inputs like any other.
    fn symbol(&mut self, _: u64, _: u16) -> Option<Term> {
        Some(self.values.add(Value::same(0, Origin::DATA | Origin::GUESS)))
    }

    fn special(&mut self, register: Reg, word: u16) -> Option<Term> {
        let windows = [("src_shared_base", LDS_WINDOW), ("src_private_base", SCRATCH_WINDOW)];
        let (_, window) = windows.into_iter().find(|(name, _)| Reg::named(name) == Some(register))?;
        Some(self.values.constant(if word == 0 { 0 } else { window }))
    }

    /// What has chosen the lanes does not go into their values, unless it is junk.
    fn active(&mut self) -> Term {
        let [low, high] = [0, 1].map(|it| self.get(Place::Physical(Reg::EXEC.first_word() + it)));
        let mask = if self.values.lanes > 32 { self.values.join(low, high) } else { low };
        let bit = self.values.lane_bit(mask);
        self.values.add(self.values[bit].with_junk_alone())
    }
}

/// The operations on floats with which compilers divide integers.
fn float_step(stem: &str) -> Option<fn(u32, u32) -> u32> {
    Some(match stem.trim_start_matches("V_").trim_start_matches("S_") {
        "CVT_F32_U32" => |value, _| (value as f32).to_bits(),
        "CVT_U32_F32" => |value, _| f32::from_bits(value) as u32,
        "RCP_F32" | "RCP_IFLAG_F32" => |value, _| f32::from_bits(value).recip().to_bits(),
        "MUL_F32" => |left, right| (f32::from_bits(left) * f32::from_bits(right)).to_bits(),
        _ => return None,
    })
}

impl Wave {
    /// A wave of the first workgroup. Its arguments lie at address 0, and its scratch has a descriptor of zeros.
    pub fn start(number: usize, function: &Function, rules: &Rules, workgroup: &Workgroup) -> Wave {
        let mut values = Values::new(number, workgroup.lanes as usize);
        let mut registers = vec![Value::same(0, Origin::JUNK); Reg::ALL.word_count().into()];
        let packet = function.launch.user_sgpr(UserSgpr::DispatchPtr).map(Reg::first_word);
        let mut variable = |values: &mut Values, unknown, _| {
            values.add(match unknown {
                Unknown::Register(word) if packet == Some(word) => Value::same(PACKET, Origin::default()),
                Unknown::Register(word) if function.launch.may_hold_wave_id(Reg::words(word, 1)) => {
                    Value::same(0, Origin::JUNK)
                }
                Unknown::Register(word) if Reg::SCALARS.word_range().contains(&word) => {
                    Value::same(0, Origin::ARGUMENTS)
                }
                _ => Value::same(0, Origin::JUNK),
            })
        };
        for word in Reg::SCALARS.word_range().chain(Reg::VGPRS.word_range().take(3)) {
            let value = workgroup.start(word, rules, &mut values, &mut variable);
            registers[usize::from(word)] = values[value].clone();
        }
        Wave { values, registers }
    }

    pub fn word(&self, word: u16) -> &Value {
        &self.registers[usize::from(word)]
    }

    /// The lanes that are active, and whether that is junk in each.
    pub fn lanes(&mut self) -> (u64, Value) {
        let active = self.active();
        (self.values[active].mask() & self.values.all_lanes(), self.values[active].clone())
    }

    /// Writes one word of a register, a vector register only in the active lanes.
    pub fn put(&mut self, register: Reg, word: u16, value: Value) {
        let (value, active) = (self.values.add(value), Reg::VECTORS.contains(register).then(|| self.active()));
        self.write_word(waitless_ir::Value::Reg(register), Place::Physical(word), value, active);
    }

    /// What has gone into the operands of an instruction.
    pub fn origin_of_operands(&mut self, meaning: Meaning) -> Origin {
        let lanes = if meaning.is_masked() { self.lanes().0 } else { u64::MAX };
        let read = meaning.inst.reads().filter(|it| it.is_storage() && !it.overlaps(Reg::EXEC));
        read.flat_map(Reg::word_range).fold(Origin::default(), |all, word| all | self.word(word).origin(lanes))
    }

    /// Gives the results of an instruction a made-up value.
    pub fn guess(&mut self, meaning: Meaning, origin: Origin) {
        for reg in meaning.changes() {
            reg.word_range().for_each(|word| self.put(reg, word, Value::same(0, origin)));
        }
    }

    fn float_result(&mut self, meaning: Meaning, origin: Origin) -> Option<Term> {
        let is_plain = || meaning.inst.dual.is_none() && meaning.is(Class::PlainOperands) && !origin.has(Origin::DATA);
        let step = float_step(meaning.inst.opcode.stem).filter(|_| is_plain())?;
        let mut source = |field| meaning.inst.operand(field).map(|it| self.integer(meaning, it.value, 0, None));
        let first = source(Field::Src0)??;
        let [first, second] = [first, source(Field::Src1).unwrap_or(Some(first))?].map(|it| &self.values[it]);
        let lane = |lane: usize| (step(first.at(lane) as u32, second.at(lane) as u32).into(), origin);
        let result = match meaning.inst.writes().next()? {
            reg if Reg::VECTORS.contains(reg) => Value::each(&std::array::from_fn::<_, MOST_LANES, _>(lane)),
            _ => Value::same(lane(0).0, origin),
        };
        Some(self.values.add(result))
    }

    /// Runs an instruction that touches no memory.
    pub fn run(&mut self, meaning: Meaning) {
        let (active, computed) = (meaning.is_masked().then(|| self.active()), self.compute(meaning));
        let words_of =
            |reg: Reg| computed.iter().rfind(|(result, _)| result.reg() == Some(reg)).map(|(_, words)| words);
        let origin = meaning.changes().any(|it| words_of(it).is_none()).then(|| self.origin_of_operands(meaning));
        let other = origin
            .filter(|_| computed.is_empty())
            .and_then(|it| self.shuffle(meaning).or_else(|| self.float_result(meaning, it)));
        let guess = origin.map(|it| self.values.add(Value::same(0, it.guessed())));
        let mut writes: SmallVec<[(Reg, u16, Term); 4]> = SmallVec::new();
        for (place, reg) in meaning.changes().enumerate().filter(|(_, reg)| reg.is_storage() || *reg == Reg::SCC) {
            for (number, word) in reg.word_range().enumerate() {
                let value = words_of(reg).map(|it| it[number]).or(other.filter(|_| place == 0)).or(guess);
                writes.extend(value.map(|it| (reg, word, it)));
            }
        }
        for (reg, word, value) in writes {
            self.write_word(waitless_ir::Value::Reg(reg), Place::Physical(word), value, active);
        }
    }

    /// Whether a formula is about nothing but EXEC.
    pub fn tests_lanes(formula: &waitless_ir::spec::Computation) -> bool {
        formula.inputs().contains(&Input::Reg(Reg::EXEC))
    }
}
