//! Writes merged accesses and new addresses in MIR, with the copies and additions that they need.

use crate::analysis::context::Context;
use crate::analysis::facts::nop;
use crate::analysis::families::{Access, Merged, Property};
use crate::analysis::live::changes_lanes;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Field, Inst, Opcode, Operand, SlotKind, Value, Virtual};

/// How `REG_SEQUENCE` names a part of a register, by its first half-word and their number.
pub(super) fn part_name(first: u8, units: u8) -> Value {
    Value::Imm(i64::from(first) << 8 | i64::from(units))
}

pub(super) struct Writer<'a> {
    context: &'a Context<'a>,
    next_register: &'a mut u32,
    /// The addresses that have been computed, by what they add to what.
    bases: FxHashMap<(Value, i64), Value>,
    pub insts: Vec<Inst>,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context<'a>, next_register: &'a mut u32) -> Self {
        Writer { context, next_register, bases: FxHashMap::default(), insts: Vec::new() }
    }

    fn fresh(&mut self, words: u16, vector: bool) -> Virtual {
        *self.next_register += 1;
        Virtual { id: *self.next_register - 1, first: 0, units: 2 * words as u8, vector }
    }

    fn push(&mut self, name: &'static str, values: &[Value], line: u32) {
        let mut inst = Inst::new(Opcode::known(name), line);
        for (at, &value) in values.iter().enumerate() {
            let slot = inst.opcode.slots.get(at);
            let (field, written) = slot.map_or((Field::Other, false), |it| (it.field, it.kind == SlotKind::Result));
            inst.operands.push(Operand { written, ..Operand::new(field, value) });
        }
        self.insts.push(inst);
    }

    /// Writes an instruction as it is.
    pub fn keep(&mut self, inst: &Inst) {
        // An address that was computed for some lanes is not there for others.
        self.bases.retain(|_, _| !changes_lanes(inst));
        self.insts.push(inst.clone());
    }

    fn rebased(&mut self, address: Value, added: i64, line: u32) -> Value {
        if let Some(&known) = self.bases.get(&(address, added)) {
            return known;
        }
        let sum = Value::Virtual(self.fresh(1, true));
        if self.context.families.is(Property::RebaseCarries, &nop(1)) {
            let [constant, carry] = [1, 2].map(|words| Value::Virtual(self.fresh(words, false)));
            self.push("S_MOV_B32", &[constant, Value::Imm(added)], line);
            self.push("V_ADD_CO_U32_e64", &[sum, carry, constant, address, Value::Imm(0)], line);
        } else {
            self.push("V_ADD_U32_e32", &[sum, Value::Imm(added), address], line);
        }
        *self.bases.entry((address, added)).or_insert(sum)
    }

    pub fn merged(&mut self, Merged { mut inst, rebase }: Merged, parts: &[&Access]) {
        let (line, data, is_pair) = (inst.line, parts[0].data, inst.opcode.has(Field::Data1));
        if let Some(at) = inst.operands.iter().position(|it| it.field == Field::Addr).filter(|_| rebase != 0) {
            inst.operands[at].value = self.rebased(inst.operands[at].value, rebase, line);
        }
        let copies = is_pair && self.context.families.is(Property::CopiesPairData, &inst);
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
        let whole = self.fresh(parts.iter().map(|it| it.words).sum(), first.vector);
        inst.operands[at] = Operand { value: Value::Virtual(whole), undef: false, ..data };
        let pieces = parts.iter().scan(0, |first, access| {
            let units = 2 * access.words as u8;
            Some((access.data.value, Virtual { first: std::mem::replace(first, *first + units), units, ..whole }))
        });
        if data.written {
            self.insts.push(inst);
            let in_order = pieces.zip(parts).sorted_by_key(|(_, part)| part.inst.line);
            in_order.for_each(|((result, piece), _)| self.push("COPY", &[result, Value::Virtual(piece)], line));
        } else {
            let placed = pieces.flat_map(|(value, it)| [value, part_name(it.first, it.units)]);
            self.push("REG_SEQUENCE", &[Value::Virtual(whole)].into_iter().chain(placed).collect_vec(), line);
            self.insts.push(inst);
        }
    }

    /// The sum of a base of two words and a constant.
    pub fn anchor(&mut self, [low, high]: [Value; 2], added: i64, line: u32) -> Value {
        let mask = self.context.rules.target.wave_size() as u16 / 32;
        // Only the low word of the base may be in an SGPR, as the carry takes up the constant bus; llc folds what it can.
        let [added_low, added_high] = [added as i32, (added >> 32) as i32].map(|half| {
            if matches!(half, -1 | 0) {
                return Value::Imm(half.into());
            }
            let register = Value::Virtual(self.fresh(1, true));
            self.push("V_MOV_B32_e32", &[register, Value::Imm(half.into())], line);
            register
        });
        let [sum_low, sum_high, base_high, sum] = [1, 1, 1, 2].map(|words| Value::Virtual(self.fresh(words, true)));
        let [carry, unused] = [mask; 2].map(|words| Value::Virtual(self.fresh(words, false)));
        self.push("COPY", &[base_high, high], line);
        self.push("V_ADD_CO_U32_e64", &[sum_low, carry, low, added_low, Value::Imm(0)], line);
        self.push("V_ADDC_U32_e64", &[sum_high, unused, base_high, added_high, carry, Value::Imm(0)], line);
        self.push("REG_SEQUENCE", &[sum, sum_low, part_name(0, 2), sum_high, part_name(2, 2)], line);
        sum
    }
}
