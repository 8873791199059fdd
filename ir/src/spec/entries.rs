//! The counters, events and rules of one target.

use super::file::{Builtin, Level, Match, Text};
use super::ids::{CounterId, EventId, IdSet, QueueId, RuleId, Test};
use super::pass::{Pass, RuleFamily};
use super::select::Selector;
use crate::{Field, Opcode};
use smallvec::SmallVec;

/// The counts that something waits for.
pub type Counts = SmallVec<[(CounterId, u8); 4]>;

/// A counter of pending events.
#[derive(Clone, Debug)]
pub struct Counter {
    /// Its name in assembly.
    pub name: String,
    /// The most that it can hold. A wait for this count waits for nothing.
    pub capacity: u8,
    /// Its count in an instruction.
    pub(crate) count: Test,
}

/// An instruction that does nothing but wait.
#[derive(Clone, Debug)]
pub struct WaitForm {
    /// Its opcode.
    pub opcode: &'static Opcode,
    /// The counters that it names, each with the bit ranges of its count.
    pub counts: Vec<(CounterId, Vec<[u8; 2]>)>,
    pub(crate) prefix: String,
}

impl WaitForm {
    /// Whether it has a count for a counter.
    pub fn names(&self, counter: CounterId) -> bool {
        self.counts.iter().any(|&(named, _)| named == counter)
    }

    /// Its immediate for these counts; the counters that are left out are not waited for.
    pub fn encode(&self, counts: &[(CounterId, u8)]) -> i64 {
        let mut bits = 0;
        for (counter, pieces) in &self.counts {
            let mut count = counts.iter().find(|(id, _)| id == counter).map_or(-1, |&(_, count)| i64::from(count));
            for &[first, width] in pieces {
                bits |= (count & ((1 << width) - 1)) << first;
                count >>= width;
            }
        }
        bits
    }
}

/// Something that an instruction starts and a counter counts until it is over.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its name in the spec.
    pub name: String,
    /// The instructions that raise it.
    pub is: Test,
    /// The counter that counts it.
    pub counter: CounterId,
    /// Events with the same queue end in the order of issue.
    pub queue: Option<QueueId>,
    /// Where it makes every count but 0 unreliable on its counter, while it is pending.
    pub disorders: Test,
    /// The registers that it has yet to write.
    pub results: Option<Selector>,
    /// The registers that it has yet to read.
    pub sources: Option<Selector>,
    /// The instructions that must respect those registers.
    pub against: Test,
    /// The instructions that may overwrite its results.
    pub overwrite_free: Test,
    /// The instructions of which sources disagree whether they may.
    pub overwrite_disputed: Test,
    /// The instructions that wait for it without a count.
    pub ends: Test,
    /// The instructions that wait for it by themselves if they overwrite one of its sources.
    pub interlocked: Test,
    /// Whether it is also over once the instruction's first event is.
    pub follows: bool,
    /// Whether it stands for the access itself, and not just for a hold on registers.
    pub is_access: bool,
    /// Whether it may stay pending across a call or a return.
    pub outlives_calls: bool,
}

/// A rule, as far as a report needs it.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name.
    pub name: String,
    /// Its group.
    pub family: RuleFamily,
    /// What breaking it means.
    pub level: Level,
    /// What it forbids, in a sentence.
    pub about: String,
    /// Where it comes from.
    pub source: String,
    /// The pass of LLVM that is to keep it.
    pub pass: Pass,
    /// Which built-in check it names, if any.
    pub builtin: Option<Builtin>,
    /// Whether the target would not have it with xnack off.
    pub needs_xnack: bool,
}

/// One instruction of a forbidden sequence, and what holds from there to the next.
#[derive(Clone, Debug)]
pub struct Step {
    /// The instructions that can be this step.
    pub is: Test,
    /// Instructions that are this step whatever their registers.
    pub or_is: Test,
    /// The registers that tie it to the other steps.
    pub regs: Option<Selector>,
    /// How they must relate to the producer's.
    pub matching: Match,
    /// The distance that makes it harmless, if this step sets one.
    pub needs: Option<Test>,
    /// The instructions after this step that make it harmless.
    pub ends: Test,
    /// The instructions whose writes take registers out of it.
    pub overwritten_by: Test,
    /// On the consumer: how much of the distance may be missing.
    pub slack: Test,
}

/// The `needs` of a hazard that no distance ends.
pub const FOREVER: u8 = u8::MAX;

/// How `fix` breaks a forbidden sequence.
#[derive(Clone, Debug)]
pub enum Repair {
    /// `s_nop` for the missing distance.
    Nops,
    /// This instruction, once for each missing unit of distance.
    Pad(String),
    /// A wait.
    Wait(Counts),
    /// These instructions.
    Insert {
        /// Their text in assembly.
        lines: Vec<String>,
        /// The operand of the consumer whose register stands in for `v0`.
        borrow: Option<Field>,
        /// Whether they go after the producer instead of before the consumer.
        after_producer: bool,
    },
    /// A lower value in this field of the consumer.
    Lower(Field),
    /// New cache bits on the consumer.
    Cpol(Test),
    /// Another register for this operand of the consumer.
    Swap(Field),
}

/// Instructions that must not follow each other: a producer, perhaps more steps, and a consumer.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// Its rule.
    pub rule: RuleId,
    /// The steps before the consumer. Without any, the consumer is forbidden by itself.
    pub steps: Vec<Step>,
    /// The last step.
    pub consumer: Step,
    /// How much distance each instruction adds.
    pub counts: Test,
    /// A value of the producer that the consumer's must equal (`true`) or differ from.
    pub key: Option<(Test, bool)>,
    /// How to mend it.
    pub repair: Repair,
}

/// Events that must be over before some instruction.
#[derive(Clone, Debug)]
pub struct OrderingObligation {
    /// Its rule.
    pub rule: RuleId,
    /// The instructions whose events are meant.
    pub pending: Test,
    /// Which of their events.
    pub events: IdSet<EventId>,
    /// The instructions before which they must be over.
    pub before: Test,
    /// The instructions that lift the obligation.
    pub until: Test,
    /// A value that both must share.
    pub same: Option<Test>,
    /// Whether other functions' events are meant too.
    pub from_caller: bool,
}

/// Operands of which an instruction uses only one half.
pub(crate) struct Half {
    pub is: Test,
    pub regs: Selector,
    pub is_high: bool,
}

/// Instructions that have no meaning, though their opcodes do.
pub(crate) struct Unmodelled {
    pub is: Test,
    pub reason: String,
}

/// A word that may follow the operands in assembly.
#[derive(Clone, Copy)]
pub(crate) struct Modifier {
    pub field: Field,
    /// What it sets there by itself, and how far a value that it is given is shifted.
    pub bits: Option<i64>,
    pub shift: u8,
    /// Whether it ties its instruction to the neighbours.
    pub pins: bool,
}

/// How a class of instructions touches LDS.
#[derive(Clone)]
pub struct LdsAccess {
    /// The class.
    pub is: Test,
    /// Whether it touches LDS at all.
    pub touches: bool,
    /// Whether it runs beside the wave's own LDS instructions.
    pub copy: bool,
    /// Whether copies of this kind keep their order.
    pub in_order: bool,
    /// Whether it acts once for the wave, whatever EXEC holds.
    pub per_wave: bool,
    /// How long each of its ranges is, and then where they start; nothing if that is not known.
    pub(crate) extent: Vec<Text>,
}
