//! What an analysis hands to the certifier. None of its invariants is taken on trust.

use index_vec::IndexVec;
use waitless_ir::semantics::{Node, Term, Unknown};
use waitless_ir::spec::{CounterId, EventId, IdSet, OrderingId, RuleId, SequenceId};
use waitless_ir::{Function, Reg, Rules};

/// What is to be certified.
pub struct Goal<'g> {
    /// The function.
    pub function: &'g Function,
    /// The rules of its target.
    pub rules: &'g Rules,
    /// Whether a rule is among those to check.
    pub is_checked: &'g dyn Fn(RuleId) -> bool,
    /// Whether the obligations are kept, each with the lines that it speaks of.
    pub explains: bool,
}

impl Goal<'_> {
    /// Whether to break a rule would be a violation.
    pub(super) fn forbids(&self, rule: RuleId) -> bool {
        (self.is_checked)(rule) && self.rules.is_error(rule)
    }
}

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
    /// The counters whose order a pending operation may have upset.
    pub disordered: IdSet<CounterId>,
    /// The forbidden sequences that may have begun.
    pub matches: Vec<PartialMatch>,
    /// The accesses to LDS that issue from here to the next invariant, each by its index.
    pub accesses: Vec<(usize, Fate)>,
}

/// What an operation holds until it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Hold {
    /// Registers that it has yet to write.
    Result(Reg),
    /// Registers that it has yet to read.
    Source(Reg),
    /// A rule's demand that it be complete before some instruction.
    Ordering {
        /// The demand.
        id: OrderingId,
        /// The value that the instruction must share.
        key: i64,
    },
    /// Bytes of LDS, whose analysis relies on this for the code up to the next invariant.
    Lds(Fate),
}

/// What becomes of an access within a stretch of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Fate {
    /// It is complete once the instruction with this index has waited.
    Complete(usize),
    /// If it is pending at the end, it stands there.
    Pending(Position),
}

/// Where an event stands in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    /// The event.
    pub event: EventId,
    /// At least so many events have joined its queue behind it. None if they may overtake it.
    pub younger: Option<u8>,
}

/// An operation that may be pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    /// What it holds.
    pub hold: Hold,
    /// Its event.
    pub position: Position,
    /// The access whose completion ends it too.
    pub leader: Option<Position>,
}

/// The first steps of a forbidden sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialMatch {
    /// The sequence.
    pub sequence: SequenceId,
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

/// A function whose blocks are copied so that each copy knows more of the registers, and has fewer ways to go.
///
/// Its terms have *ghost variables*, which the unfolding may set as it likes: they are no part of the program.
#[derive(Clone, Debug, Default)]
pub struct Unfolding {
    /// Its terms, each after its parts.
    pub nodes: IndexVec<Term, Node>,
    /// Its variables.
    pub variables: Vec<Variable>,
    /// The variables that take a value with which the wave starts.
    pub start: Vec<(Term, Unknown)>,
    /// The copies. The first is the entry.
    pub copies: Vec<BlockCopy>,
}

/// The values that a variable can have. It takes any other as its least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// Whether each lane has its own.
    pub by_lane: bool,
    /// The least and the greatest.
    pub range: [u64; 2],
}

/// One copy of a block.
#[derive(Clone, Debug, Default)]
pub struct BlockCopy {
    /// The block.
    pub block: usize,
    /// Words of registers, each with its value at the start.
    pub registers: Vec<(u16, Term)>,
    /// Terms that are not 0 there.
    pub facts: Vec<Term>,
    /// The variables that take a value within it, in the order of its instructions.
    pub snapshots: Vec<Snapshot>,
    /// Instructions whose operands M0 indexes, each with the least and the greatest index.
    pub indices: Vec<(usize, [u64; 2])>,
    /// The ways on. One that the block has and the copy lacks is said never to be taken.
    pub edges: Vec<Edge>,
}

/// A variable that takes the value of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Snapshot {
    /// The instruction before which it does, or the end of the block.
    pub index: usize,
    /// The word of the register.
    pub word: u16,
    /// The variable.
    pub variable: Term,
}

/// A way from one copy to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The other copy.
    pub to: usize,
    /// The variables that take a value on the way, all at once.
    pub bindings: Vec<(Term, Term)>,
}
