//! Which accesses to memory must keep their order.

use crate::analysis::facts::Facts;
use waitless_ir::{Field, Inst, Operand};

fn is_constant((inst, facts): (&Inst, &Facts)) -> bool {
    facts.written_memories == 0 && inst.memory.as_deref().is_some_and(|it| it.invariant)
}

/// Whether MIR's memory operands say that a write of one plain access cannot reach the other.
pub(crate) fn are_told_apart(pair: [(&Inst, &Facts); 2]) -> bool {
    let memories = pair[0].0.memory.as_deref().zip(pair[1].0.memory.as_deref());
    pair.into_iter().any(is_constant) || memories.is_some_and(|(this, that)| this.is_apart_from(that))
}

/// Whether two accesses that no other lane can meet lie at different offsets from the same registers.
///
/// If those are written in between, that write keeps the two in order.
pub(crate) fn lie_apart([this, that]: [(&Inst, &Facts); 2]) -> bool {
    let is_base = |it: &&Operand| !it.written && ![Field::Vdata, Field::Offset, Field::Cpol].contains(&it.field);
    let base = |inst: &Inst| inst.operands.iter().filter(is_base).map(|it| (it.field, it.value)).collect::<Vec<_>>();
    let offset = |inst: &Inst| inst.operand(Field::Offset).map_or(Some(0), |_| inst.imm(Field::Offset));
    let ends_before = |first: (&Inst, &Facts), second: (&Inst, &Facts)| {
        offset(first.0).zip(offset(second.0)).is_some_and(|it| it.0 + i64::from(first.1.private_bytes) <= it.1)
    };
    this.1.private_bytes > 0
        && that.1.private_bytes > 0
        && (ends_before(this, that) || ends_before(that, this))
        && base(this.0) == base(that.0)
}

/// Whether two instructions could be told from each other's order through memory, or by another wave.
pub(crate) fn keep_order(pair: [(&Inst, &Facts); 2], plain_accesses: bool) -> bool {
    let [this, that] = pair.map(|it| it.1);
    if !(this.is_access || this.ordered) || !(that.is_access || that.ordered) {
        return false;
    }
    if this.ordered || that.ordered || this.synchronises || that.synchronises {
        return true;
    }
    // An atomic access may look like a plain one, and its order of issue may be all that a release consists of.
    let may_be_atomic = |inst: &Inst| !plain_accesses && inst.memory.as_deref().is_none_or(|it| it.spaces == 0);
    let writes = |(inst, facts): (&Inst, &Facts)| facts.written_memories != 0 || inst.is(waitless_ir::Trait::Exp);
    if pair.iter().any(|it| may_be_atomic(it.0)) && pair.into_iter().any(writes) && !pair.into_iter().any(is_constant) {
        return true;
    }
    // Two loads that look plain may be atomic, and those of one address must not see its values out of order.
    let may_meet = this.may_collide(that)
        || (this.memories & that.memories != 0 || pair.iter().any(|it| may_be_atomic(it.0)))
            && !plain_accesses
            && !this.unordered
            && !that.unordered;
    may_meet && !are_told_apart(pair) && !(plain_accesses && lie_apart(pair))
}
