//! The invariants that an analysis hands to the certifier. None of them is taken on trust.

use waitless_ir::Reg;

/// The invariants of one function.
#[derive(Clone, Debug, Default)]
pub struct Certificate {
    /// For each block, the invariant at its start and then those at its cuts. A block without any is never reached.
    pub blocks: Vec<Vec<Invariant>>,
}

/// All that may be under way before an instruction.
#[derive(Clone, Debug, Default)]
pub struct Invariant {
    /// The index of the instruction.
    pub index: usize,
    /// The operations that may be pending.
    pub pending: Vec<Pending>,
    /// The counters whose order a pending operation may have upset, one bit each.
    pub disordered: u64,
    /// The forbidden sequences that may have begun.
    pub matches: Vec<PartialMatch>,
}

/// What an operation holds until it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Registers that it has yet to write.
    Result(Reg),
    /// Registers that it has yet to read.
    Source(Reg),
    /// A rule's demand that it be complete before some instruction.
    Duty {
        /// Its place in [`waitless_ir::Rules::duties`].
        duty: u16,
        /// The value that the instruction must share.
        key: i64,
    },
}

/// Where an event stands in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its place in [`waitless_ir::Rules::events`].
    pub event: u8,
    /// At least so many events have joined its queue behind it. None if they may overtake it.
    pub younger: Option<u8>,
}

/// An operation that may be pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    /// What it holds.
    pub hold: Hold,
    /// Its event.
    pub place: Place,
    /// The access whose completion ends it too.
    pub leader: Option<Place>,
}

/// The first steps of a forbidden sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialMatch {
    /// Its place in [`waitless_ir::Rules::sequences`].
    pub sequence: u16,
    /// The last step that has occurred.
    pub step: u8,
    /// The producer's registers that are still at stake.
    pub regs: Reg,
    /// All of the producer's operand.
    pub tuple: Reg,
    /// The registers of a later step, which the consumer must touch as well.
    pub second: Reg,
    /// The producer's value that the consumer's is compared with.
    pub key: i64,
    /// At most so much distance is missing.
    pub missing: u8,
}
