//! The two ways in which atomics and fences become waits, cache operations and scope bits. Both follow the spec's rules.

use super::litmus::Access;
use crate::Options;
use crate::edit::repair::repair;
use itertools::Itertools;
use waitless_ir::spec::{Counts, OrderingObligation, Repair, RuleFamily, RuleId, Sequence};
use waitless_ir::{Block, Field, Format, Function, Inst, Ordering, Result, Rules, Scope};

/// Who lowers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lowering {
    /// `waitless fix`, which adds only what the instructions around an access make necessary.
    Fix,
    /// The model of si-memory-legalizer, which looks at one access at a time.
    Legalizer,
}

impl Lowering {
    /// Lowers the instructions of a kernel without branches. What is added has no origin.
    pub fn lower(self, insts: Vec<Inst>, rules: &Rules) -> Result<Vec<Inst>> {
        match self {
            Lowering::Fix => fix(insts, rules),
            Lowering::Legalizer => insts.iter().map(|inst| legalize(inst, rules)).flatten_ok().collect(),
        }
    }
}

fn fix(mut insts: Vec<Inst>, rules: &Rules) -> Result<Vec<Inst>> {
    let mut function = Function::new("wave", 0, rules.target.clone());
    insts.push(Inst::parse("s_endpgm", rules)?);
    function.blocks.push(Block::new(0..insts.len(), []));
    function.insts = insts;
    let options = Options { families: vec![RuleFamily::Ordering], ..Options::default() };
    let mut repaired = repair(&function, rules, Format::Mir, &options).insts;
    repaired.pop();
    Ok(repaired)
}

/// The sequence that meets the spec's ordering rules for one instruction, whatever stands around it.
pub fn legalize(inst: &Inst, rules: &Rules) -> Result<Vec<Inst>> {
    let is_ordering = |rule: RuleId| rules.rules[rule].family == RuleFamily::Ordering;
    let holds = |test, inst: &Inst| rules.meaning(inst).is(test);
    let mut plain = inst.clone();
    plain.memory.iter_mut().for_each(|memory| (memory.ordering, memory.volatile) = (Ordering::Plain, false));
    let (mut inst, mut before, mut after) = (inst.clone(), Vec::new(), Vec::new());
    for Sequence { steps, consumer, repair, .. } in rules.sequences.iter().filter(|it| is_ordering(it.rule)) {
        match (repair, &steps[..]) {
            (Repair::Cpol(bits), _) if holds(consumer.is, &inst) => {
                inst.set_imm(Field::Cpol, rules.meaning(&inst).value(*bits));
            }
            (Repair::Insert { lines, after_producer: true, .. }, [only]) if holds(only.is, &inst) => {
                after.extend(lines)
            }
            (Repair::Insert { lines, after_producer: false, .. }, [_]) if holds(consumer.is, &inst) => {
                before.extend(lines)
            }
            _ => {}
        }
    }
    let parse = |lines: Vec<&String>| lines.iter().unique().map(|line| Inst::parse(line, rules)).try_collect();
    let (before, after): (Vec<Inst>, Vec<Inst>) = (parse(before)?, parse(after)?);
    let others = ["load x", "store x 1", "load lds"].into_iter().filter_map(Access::parse);
    let others: Vec<Inst> = others.map(|access| access.inst(0, Scope::System, rules)).try_collect()?;
    // The waits that settle an ordering obligation: for the events of one instruction, or for all that it names.
    let settle = |ordering: &OrderingObligation, of: Option<&Inst>| -> Counts {
        let named = ordering.events.iter().map(|id| &rules.events[id]);
        named.filter(|event| of.is_none_or(|of| holds(event.is, of))).map(|event| (event.counter, 0)).collect()
    };
    let (mut first, mut last) = (Counts::new(), Counts::new());
    for ordering in rules.orderings.iter().filter(|it| is_ordering(it.rule)) {
        if holds(ordering.before, &inst) && !holds(ordering.before, &plain) {
            let is_pending = |inst: &&Inst| holds(ordering.pending, inst);
            first.extend(others.iter().find(is_pending).into_iter().flat_map(|_| settle(ordering, None)));
            first.extend(before.iter().filter(is_pending).flat_map(|it| settle(ordering, Some(it))));
        }
        let is_called_in = others.iter().chain(&after).any(|it| holds(ordering.before, it));
        if is_called_in && holds(ordering.pending, &inst) && !holds(ordering.pending, &plain) {
            last.extend(settle(ordering, Some(&inst)));
        }
    }
    let waits = |counts: Counts| rules.wait_insts(&counts.into_iter().unique().collect_vec());
    Ok(before.into_iter().chain(waits(first)).chain([inst]).chain(waits(last)).chain(after).collect())
}
