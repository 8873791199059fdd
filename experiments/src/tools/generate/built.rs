//! Builds sample instructions from the opcode tables, for the classes of which the samples file has none.
//!
//! The class says which opcodes will do, and the assembly reader which registers each of them takes.

use super::samples::{Op, Samples};
use super::sequence::has_cure;
use itertools::Itertools;
use waitless_ir::spec::{RuleId, Test};
use waitless_ir::{Field, Inst, Opcode, Reg, Role, SlotKind, Trait, Value};

/// How many opcodes are built for one class.
const OPCODES: usize = 4;
/// How many choices of registers are tried for one opcode.
const TRIES: usize = 20_000;
/// The constants that are tried where one is all that an instruction says, as in `s_sleep`.
const CONSTANTS: std::ops::Range<i64> = 0..64;
/// The files and widths that an operand may have, the commonest first.
#[rustfmt::skip]
const OPERANDS: [(Reg, u32); 10] = [
    (Reg::VGPRS, 1), (Reg::SGPRS, 1), (Reg::VGPRS, 2), (Reg::SGPRS, 2), (Reg::VGPRS, 4), (Reg::SGPRS, 4),
    (Reg::VGPRS, 3), (Reg::VGPRS, 8), (Reg::SGPRS, 8), (Reg::VGPRS, 16),
];

fn registers(opcode: &Opcode) -> impl Iterator<Item = Field> {
    opcode.slots.iter().filter(|it| it.kind != SlotKind::Immediate && it.tied.is_none()).map(|it| it.field)
}

/// An instruction whose registers have these files and widths, and do not overlap.
fn inst(opcode: &'static Opcode, operands: &[(Reg, u32)], constant: i64, samples: &Samples) -> Option<Inst> {
    let (mut next, mut given) = ([0u32; 2], vec![(Field::Simm16, Value::Imm(constant))]);
    for (field, &(file, words)) in registers(opcode).zip(operands.iter().cycle()) {
        let next = &mut next[usize::from(file == Reg::SGPRS)];
        let first = next.next_multiple_of(words.next_power_of_two().min(4));
        *next = first + words;
        given.push((field, Value::Reg(file.slice(first, words)?)));
    }
    for slot in &opcode.slots {
        let result = slot.tied.and_then(|at| given.iter().find(|it| it.0 == opcode.slots[usize::from(at)].field));
        given.extend(result.map(|&(_, value)| (slot.field, value)));
    }
    Inst::build(opcode, 0, &given, samples.rules.target.wave_size())
}

/// An instruction with this opcode that is of a class, if the target has one.
fn of_opcode(opcode: &'static Opcode, class: Test, samples: &Samples) -> Option<Op> {
    let rules = &samples.rules;
    let is_of_class = |inst: &Inst| rules.meaning(inst).is(class);
    let may_be = |&constant: &i64| {
        OPERANDS[..2].iter().filter_map(|&it| inst(opcode, &[it], constant, samples)).any(|it| is_of_class(&it))
    };
    let constant = CONSTANTS.take(if opcode.has(Field::Simm16) { usize::MAX } else { 1 }).find(may_be)?;
    // All choices among the commoner operands come before any with a rarer one.
    let with_last = |count: usize| {
        let all = registers(opcode).map(move |_| OPERANDS[..count].iter().copied()).multi_cartesian_product();
        all.filter(move |it| count == 1 || it.contains(&OPERANDS[count - 1]))
    };
    let choices = (1..=OPERANDS.len()).flat_map(with_last).take(TRIES);
    let texts = choices.filter_map(|it| inst(opcode, &it, constant, samples)).filter(is_of_class);
    let texts = texts.map_while(|it| it.to_asm(rules).ok());
    texts.filter_map(|it| samples.op(&it)).find(|it| is_of_class(&it.inst) && rules.meaning(&it.inst).lack().is_none())
}

/// Instructions for each class that one of these rules names, and that no sample is of.
pub fn ops(samples: &Samples, is_wanted: impl Fn(RuleId) -> bool) -> Vec<Op> {
    let rules = &samples.rules;
    let sequences = rules.sequences.iter().filter(|it| is_wanted(it.rule) && has_cure(it));
    let steps = sequences.flat_map(|it| it.steps.iter().chain([&it.consumer])).map(|it| it.is);
    let orderings = rules.orderings.iter().filter(|it| is_wanted(it.rule)).flat_map(|it| [it.pending, it.before]);
    let lacking = steps.chain(orderings).filter(|&class| !samples.ops.iter().any(|op| samples.holds(class, op)));
    // A branch needs a block to go to, and a compiler mends no clause that it has not formed itself.
    let is_usable =
        |it: &&Opcode| !it.is(Trait::Branch) && it.role != Role::Clause && rules.encodings(it.stem).contains(it);
    let of_class = |class| {
        Opcode::all().filter(is_usable).filter_map(move |opcode| of_opcode(opcode, class, samples)).take(OPCODES)
    };
    lacking.flat_map(of_class).collect()
}
