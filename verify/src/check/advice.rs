//! What to tell the author of a hazard: the change that mends it, and the mistake that is likely behind it.

use crate::check::hazard::{Cause, Hazard};
use crate::check::machine::Machine;
use itertools::Itertools;
use waitless_ir::spec::{Builtin, CounterId, FOREVER, Repair};
use waitless_ir::{Mark, Reg, Rules, Trait};

/// Counts as assembly writes them.
pub fn counts_text(counts: &[(CounterId, u8)], rules: &Rules) -> String {
    counts.iter().map(|&(counter, count)| format!("{}({count})", rules.counters[counter].name)).join(" ")
}

/// A wait whose count is one too high for a hazard, or that stands directly before its consumer.
pub(crate) struct LaxWait {
    pub index: usize,
    pub counter: CounterId,
    /// The count that it has, and the one that would do.
    pub counts: [u8; 2],
}

/// The count for which an instruction waits on a counter.
pub(super) fn count_at(machine: &Machine, index: usize, counter: CounterId) -> Option<u8> {
    machine.effects[index].waits.iter().find(|&&(waited, _)| waited == counter).map(|&(_, count)| count)
}

impl LaxWait {
    /// Only the consumer's own block is searched. A wait elsewhere may run more often, or not on every path.
    pub fn of(machine: &Machine, hazard: &Hazard) -> Option<LaxWait> {
        let (function, rules, consumer) = (machine.function, machine.rules, hazard.consumer);
        let (counter, enough) = hazard.cause.track()?.own.weakest_wait(rules);
        let earlier = (function.blocks[function.block_of(consumer)].insts.start..consumer).rev();
        let mut earlier = earlier.take_while(|&at| Some(at) != hazard.producer);
        let (index, count) = earlier.find_map(|at| Some((at, count_at(machine, at, counter)?)))?;
        let raised = machine.effects[index..consumer].iter().flat_map(|effect| effect.raises.iter());
        let enough =
            enough.saturating_sub(raised.filter(|&id| rules.events[id].counter == counter).take(255).count() as u8);
        let is_adjacent = (index..consumer).all(|at| rules.wait_form(&function.insts[at]).is_some());
        let is_lax =
            rules.wait_form(&function.insts[index]).is_some() && (count == enough + 1 || is_adjacent && count > enough);
        is_lax.then_some(LaxWait { index, counter, counts: [count, enough] })
    }
}

/// The constraint that is missing, if the hazard starts at a load of inline assembly whose result the compiler takes for ready.
pub(super) fn missing_constraint(machine: &Machine, hazard: &Hazard) -> Option<String> {
    let (insts, register) = (&machine.function.insts, hazard.register?);
    let producer = hazard.producer.filter(|&it| insts[it].marked(Mark::InlineAsm))?;
    let (consumer, class) = (
        &insts[hazard.consumer],
        if Reg::SGPRS.contains(register) {
            's'
        } else if Reg::AGPRS.contains(register) {
            'a'
        } else {
            'v'
        },
    );
    let is_read = match machine.rules.rules[hazard.rule].builtin? {
        Builtin::Read => true,
        Builtin::Overwrite | Builtin::OverwriteDisputed => false,
        _ => return None,
    };
    if consumer.marked(Mark::InlineAsm) {
        let is_one_statement =
            producer < hazard.consumer && insts[producer..hazard.consumer].iter().all(|it| it.marked(Mark::InlineAsm));
        let advice = format!(
            "if {register} is an input of this statement, the compiler has given the load's result the same register: that output needs the constraint \"=&{class}\""
        );
        return (is_read && is_one_statement && consumer.is(Trait::Loads)).then_some(advice);
    }
    let is_copy = ["V_MOV_", "S_MOV_", "V_ACCVGPR_", "V_PK_MOV_", "V_DUAL_MOV_", "COPY"]
        .iter()
        .any(|it| consumer.opcode.stem.starts_with(it));
    let deed = if !is_read {
        "reused"
    } else if is_copy {
        "copied"
    } else {
        "used"
    };
    Some(format!(
        "the compiler has {deed} {register}, as it takes the result of inline assembly to be ready: wait in the load's own statement, or give \
        the statement that waits this value with the constraint \"+{class}\""
    ))
}

/// The weakest change that mends a hazard.
pub(super) fn repair(machine: &Machine, hazard: &Hazard) -> String {
    let (rules, line) = (machine.rules, machine.function.insts[hazard.consumer].line);
    let wait = |counts: &[(CounterId, u8)]| format!("wait for {} before line {line}", counts_text(counts, rules));
    if let Some(LaxWait { index, counter, counts }) = LaxWait::of(machine, hazard) {
        let [old, new] = counts.map(|count| counts_text(&[(counter, count)], rules));
        return format!("wait for {new} in place of {old} on line {}", machine.function.insts[index].line);
    }
    let (sequence, missing) = match hazard.cause {
        Cause::Pending(track) | Cause::Owed(_, track) => return wait(&[track.own.weakest_wait(rules)]),
        Cause::Sequence(at, missing) => (&rules.sequences[at], missing),
    };
    let plural = if missing == 1 { "" } else { "s" };
    match &sequence.repair {
        Repair::Nops if missing == FOREVER => "the rule names no repair".into(),
        Repair::Nops => format!("put {missing} wait state{plural} more before line {line}"),
        Repair::Pad(text) => format!("put {missing} more `{text}` before line {line}"),
        Repair::Wait(counts) => wait(counts),
        Repair::Insert { lines, after_producer: true, .. } => {
            format!("put `{}` after the producer has completed", lines.join("`, `"))
        }
        Repair::Insert { lines, borrow: Some(_), .. } => {
            format!("put `{}` before line {line}, on any register", lines.join("`, `"))
        }
        Repair::Insert { lines, .. } => format!("put `{}` before line {line}", lines.join("`, `")),
        Repair::Lower(field) => format!("lower the {} field of line {line}", <&str>::from(field)),
        Repair::Cpol(bits) => {
            format!("set the cache policy of line {line} to {:#x}", machine.meaning(hazard.consumer).value(*bits))
        }
        Repair::Swap(field) => format!("give line {line} another register as {}", <&str>::from(field)),
    }
}
