//! Which accesses to memory must keep their order.

use crate::analysis::facts::Facts;
use waitless_ir::{Field, Inst, Operand, Trait};
use waitless_verify::Options;

/// Whether MIR's memory operands say that a write of one plain access cannot reach the other.
pub(crate) fn are_told_apart(this: &Inst, that: &Inst) -> bool {
    this.memory.as_deref().zip(that.memory.as_deref()).is_some_and(|(this, that)| this.is_apart_from(that))
}

/// Whether two accesses that no other lane can meet, of so many bytes, lie at different offsets from the same registers.
///
/// If those are written in between, that write keeps the two in order.
pub(crate) fn lie_apart([this, that]: [&Inst; 2], bytes: [i64; 2]) -> bool {
    let is_base = |it: &&Operand| !it.written && ![Field::Vdata, Field::Offset, Field::Cpol].contains(&it.field);
    let base = |inst: &Inst| inst.operands.iter().filter(is_base).map(|it| (it.field, it.value)).collect::<Vec<_>>();
    let offset = |inst: &Inst| inst.operand(Field::Offset).map_or(Some(0), |_| inst.imm(Field::Offset));
    let are_disjoint = |(first, second): (i64, i64)| first + bytes[0] <= second || second + bytes[1] <= first;
    !bytes.contains(&0) && offset(this).zip(offset(that)).is_some_and(are_disjoint) && base(this) == base(that)
}

/// Whether two instructions could be told from each other's order through memory, or by another wave.
pub(crate) fn keep_order(insts: [&Inst; 2], facts @ [this, that]: [&Facts; 2], options: &Options) -> bool {
    if !(this.is_access || this.ordered) || !(that.is_access || that.ordered) {
        return false;
    }
    let either = |test: fn(&Inst, &Facts) -> bool| test(insts[0], facts[0]) || test(insts[1], facts[1]);
    let is_invariant = |inst: &Inst, facts: &Facts| {
        facts.written_memories == 0 && !facts.synchronises && inst.memory.as_deref().is_some_and(|it| it.invariant)
    };
    if either(is_invariant) && facts.iter().all(|it| it.is_access) {
        return false;
    }
    if this.ordered || that.ordered || this.synchronises || that.synchronises {
        return true;
    }
    let plain_accesses = insts.iter().all(|inst| options.is_plain(inst));
    // An atomic access may look like a plain one, and its order of issue may be all that a release consists of.
    let may_be_atomic = !plain_accesses && either(|inst, _| inst.memory.as_deref().is_none_or(|it| it.spaces == 0));
    if may_be_atomic && either(|inst, facts| facts.written_memories != 0 || inst.is(Trait::Exp)) {
        return true;
    }
    // Two loads that look plain may be atomic, and those of one address must not see its values out of order.
    let shows_order = !plain_accesses && !this.unordered && !that.unordered;
    (this.may_collide(that) || shows_order && (this.memories & that.memories != 0 || may_be_atomic))
        && !are_told_apart(insts[0], insts[1])
        && !(plain_accesses && lie_apart(insts, facts.map(|it| it.private_bytes.into())))
}
