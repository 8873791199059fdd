//! What the analyses find, before it is put into words.

use crate::certify::Certification;
use crate::check::certified::Certified;
use crate::check::machine::{Machine, Track};
use crate::symbolic::Effort;
use waitless_ir::spec::{Builtin, OrderingId, Pass, RuleFamily, RuleId, SequenceId};
use waitless_ir::{Function, Inst, Mark, Reg, Remark, Rules};

/// What to check, and what may be taken for granted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The groups of rules to check.
    pub families: Vec<RuleFamily>,
    /// Whether a pair of accesses that may race makes the verdict `unknown`. Otherwise it is only listed.
    pub demands_races: bool,
    /// Whether z3 checks the invariants that the dataflow proposes.
    pub certify: bool,
    /// Whether a report keeps the obligations of its proof.
    #[doc(hidden)]
    pub keeps_obligations: bool,
    /// Whether loads and stores without scope bits are taken not to synchronise.
    pub plain_accesses: bool,
    /// Whether the rules are taken to be complete, so that padding which none of them explains may go.
    pub complete_rules: bool,
    /// Whether repair leaves warnings as they are.
    pub keep_warnings: bool,
    /// What the user knows about registers and the code does not show.
    pub facts: Vec<String>,
    /// Whether the rules that need LDS addresses are among those to check.
    #[doc(hidden)]
    pub lds: bool,
    /// If set, only the wait-state rules that this pass of LLVM owes.
    #[doc(hidden)]
    pub owed_by: Option<Pass>,
    /// Whether a hazard is followed past its first violation, to every instruction that it affects.
    pub(crate) every_use: bool,
    /// How hard LDS addresses are compared.
    pub(crate) effort: Effort,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            families: vec![RuleFamily::Counters, RuleFamily::WaitStates, RuleFamily::Ordering, RuleFamily::Races],
            demands_races: false,
            certify: true,
            keeps_obligations: false,
            plain_accesses: false,
            complete_rules: false,
            keep_warnings: false,
            every_use: false,
            effort: Effort::Full,
            facts: Vec::new(),
            lds: true,
            owed_by: None,
        }
    }
}

impl Options {
    /// What a change rests on because these options grant it.
    #[doc(hidden)]
    pub fn granted<'t>(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        const PLAIN_ACCESSES: &str = "loads and stores without scope bits do not synchronise. That is false of code with atomic \
            or volatile loads or stores that look plain, as atomic stores do before gfx942 and on gfx10 and gfx11";
        const COMPLETE_RULES: &str = "the rules are complete, so padding that none of them explains is needless";
        self.plain_accesses.then_some(PLAIN_ACCESSES).into_iter().chain(self.complete_rules.then_some(COMPLETE_RULES))
    }

    /// Whether an access that looks plain is known or assumed not to be atomic or volatile.
    #[doc(hidden)]
    pub fn is_plain(&self, inst: &Inst) -> bool {
        self.plain_accesses || inst.marked(Mark::Plain)
    }

    /// Whether some fact is about a line, and so holds only while the instructions stay as they are.
    #[doc(hidden)]
    pub fn names_lines(&self) -> bool {
        self.facts.iter().any(|it| waitless_ir::semantics::Fact::parse(it).is_ok_and(|it| it.line().is_some()))
    }

    /// The same options, without z3's check of the invariants.
    pub(crate) fn uncertified(&self) -> Options {
        Options { certify: false, ..self.clone() }
    }

    /// Whether a rule is among those to check.
    #[doc(hidden)]
    pub fn checks(&self, rule: RuleId, rules: &Rules) -> bool {
        let rule = &rules.rules[rule];
        let needs_addresses = matches!(rule.builtin, Some(Builtin::LdsCopy | Builtin::LdsHandover | Builtin::LdsReuse));
        let is_handover = matches!(rule.builtin, Some(Builtin::LdsHandover | Builtin::LdsReuse));
        (self.families.contains(&rule.family) || is_handover && self.families.contains(&RuleFamily::Races))
            && (self.lds || !needs_addresses)
            && self.owed_by.is_none_or(|pass| rule.pass == pass)
    }
}

/// Why a consumer comes too early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// An event may still be pending, which has this age at the consumer.
    Pending(Track),
    /// As `Pending`, for one of [`Rules::orderings`].
    Owed(OrderingId, Track),
    /// One of [`Rules::sequences`] occurs, with this much distance missing.
    Sequence(SequenceId, u8),
}

impl Cause {
    /// The event that may be pending, unless it is a matter of distance.
    pub fn track(self) -> Option<Track> {
        if let Cause::Pending(track) | Cause::Owed(_, track) = self { Some(track) } else { None }
    }
}

/// An approximation that a hazard rests on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Doubt {
    /// An operand stands for all the registers that it might be.
    #[strum(
        to_string = "whether this register is meant depends on M0 or on an image's dimensions, which are not known"
    )]
    Indexed,
    /// Its witness cannot run.
    #[strum(
        to_string = "the branches on the path that was found contradict each other, but not every path is ruled out"
    )]
    Contradictory,
    /// Its rule is broken so often in its function that nobody has asked whether its witness can run.
    #[strum(to_string = "other breaches of this rule were examined first")]
    Unexamined,
    /// Any other, in words.
    #[strum(to_string = "{0}")]
    Other(String),
}

/// A rule that may be broken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The rule.
    pub rule: RuleId,
    /// The instruction that starts it; none if that lies before the function.
    pub producer: Option<usize>,
    /// The instruction before which it has to be over.
    pub consumer: usize,
    /// What is not over.
    pub cause: Cause,
    /// The register that ties the two.
    pub register: Option<Reg>,
    /// The approximation that it rests on, if any. It is then undecided, and no violation.
    pub doubt: Option<Doubt>,
    /// The instructions that run from the producer to the consumer, both included; empty until one is sought.
    pub path: Vec<usize>,
    /// Further instructions that play a part, each with what it does.
    pub notes: Vec<(usize, String)>,
}

impl Hazard {
    /// A certain hazard that names no register.
    pub fn new(rule: RuleId, producer: Option<usize>, consumer: usize, cause: Cause) -> Hazard {
        Hazard { rule, producer, consumer, cause, register: None, doubt: None, path: Vec::new(), notes: Vec::new() }
    }

    /// Whether it is an error that rests on no approximation.
    pub(crate) fn is_certain(&self, rules: &Rules) -> bool {
        self.is_error(rules) && self.doubt.is_none()
    }

    /// Whether its consumer follows its producer within one block.
    pub(crate) fn is_straight(&self, function: &Function) -> bool {
        self.producer.is_some_and(|it| it < self.consumer && function.block_of(it) == function.block_of(self.consumer))
    }

    /// Whether its rule's breach is a violation, and not just a warning.
    pub fn is_error(&self, rules: &Rules) -> bool {
        rules.is_error(self.rule)
    }
}

/// All that the analyses of one function find.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The rules that may be broken.
    pub hazards: Vec<Hazard>,
    /// What could not be decided.
    pub unknowns: Vec<Remark>,
    /// What the result rests on.
    pub assumptions: Vec<String>,
    /// How far the certifier has confirmed it.
    pub certified: Certified,
}

impl Found {
    /// Solves an analysis, and keeps what the last visit of each block finds, as that one has the final state.
    pub(crate) fn solving<T: Clone>(
        &mut self,
        machine: &Machine,
        entry: Vec<T>,
        join: fn(&mut Vec<T>, &[T]) -> bool,
        through: impl Fn(usize, &[T], &mut Found) -> Vec<T>,
    ) -> Vec<Option<Vec<T>>> {
        let mut last = vec![Found::default(); machine.function.blocks.len()];
        let flow = |block: usize, before: &Vec<T>| {
            last[block] = Found::default();
            through(block, before, &mut last[block])
        };
        let invariants = machine.graph.solve(entry, flow, |known, more| join(known, more));
        for found in last {
            self.hazards.extend(found.hazards);
            found.assumptions.iter().for_each(|assumption| self.assume(assumption));
        }
        invariants
    }

    /// Whether no violation has been found so far, and nothing stands in the way of a proof.
    pub(crate) fn seems_safe(&self, machine: &Machine) -> bool {
        machine.function.unsupported.is_empty() && !self.hazards.iter().any(|it| it.is_error(machine.rules))
    }

    /// Takes the certifier's answer on a part of the proof. Its refusal counts only where the function `seems_safe`.
    pub(crate) fn confirm(&mut self, Certification { rejected_at, obligations }: Certification, seems_safe: bool) {
        let reason = "the certifier does not confirm the code that ends here; `check --emit-smt` shows its obligations";
        self.unknowns.extend(rejected_at.filter(|_| seems_safe).map(|line| Remark { line, reason: reason.into() }));
        self.certified.invariants &= seems_safe && rejected_at.is_none();
        self.certified.obligations.extend(obligations.into_iter().flatten());
    }

    /// Lists an assumption, once.
    pub fn assume(&mut self, assumption: &str) {
        if !self.assumptions.iter().any(|known| known == assumption) {
            self.assumptions.push(assumption.to_owned());
        }
    }
}

/// How many breaches of each rule in one function get a witness and are listed.
pub(super) const MOST_LISTED: usize = 100;

/// The assumption behind dismissing an operation whose track is saturated.
pub const SATURATION: &str = "issue stalls while a counter is full, so a counter never overflows";
