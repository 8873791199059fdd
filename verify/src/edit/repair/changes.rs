//! What a repair has changed, and why.

use crate::check::report::Report;
use waitless_ir::spec::{Builtin, RuleId};
use waitless_ir::{Function, Inst, Mark, Rules};

/// Why repair makes a change. All but the first are precautions, and the graver is the less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// A rule is broken.
    Violation,
    /// Two accesses to LDS are not shown to be apart, though no run is known in which they overlap.
    Overlap,
    /// A rule is broken if xnack is on.
    Xnack,
    /// A rule is broken that only warns.
    Warning,
}

const MARKS: [(Reason, Mark); 4] = [
    (Reason::Violation, Mark::ForViolation),
    (Reason::Overlap, Mark::ForOverlap),
    (Reason::Xnack, Mark::ForXnack),
    (Reason::Warning, Mark::ForWarning),
];

impl Reason {
    pub(super) fn of(rule: RuleId, rules: &Rules) -> Reason {
        match &rules.rules[rule] {
            _ if !rules.is_error(rule) => Reason::Warning,
            rule if rule.needs_xnack => Reason::Xnack,
            rule if matches!(rule.builtin, Some(Builtin::LdsCopy | Builtin::LdsHandover | Builtin::LdsReuse)) => {
                Reason::Overlap
            }
            _ => Reason::Violation,
        }
    }

    /// An instruction with the mark of this reason.
    pub(super) fn on(self, mut inst: Inst) -> Inst {
        MARKS.iter().filter(|(own, _)| *own == self).for_each(|&(_, mark)| inst.mark(mark));
        inst
    }

    /// The reasons that an instruction is marked with, the gravest first.
    pub(super) fn all_of(inst: &Inst) -> impl Iterator<Item = Reason> + '_ {
        MARKS.into_iter().filter(|&(_, mark)| inst.marked(mark)).map(|(reason, _)| reason)
    }
}

/// An instruction that repair has added or changed.
#[derive(Clone, Debug)]
pub struct Change {
    /// The place of its function in the module.
    pub function: usize,
    /// Its line in the input, or that of the instruction that it is added for.
    pub line: u32,
    /// What it is now.
    pub inst: Inst,
    /// The gravest of its reasons.
    pub reason: Reason,
}

/// The changes in a repaired function. `report` gives what `check` says of the input, if that is needed.
pub(crate) fn changes(at: usize, repaired: &Function, report: impl FnOnce() -> Report) -> Vec<Change> {
    let has_overlaps = repaired.insts.iter().any(|it| it.marked(Mark::ForOverlap));
    let witnessed: Vec<u32> = has_overlaps
        .then(report)
        .iter()
        .flat_map(|it| &it.findings)
        .filter(|it| it.register.is_none())
        .map(|it| it.line)
        .collect();
    let change = |(index, inst): (usize, &Inst)| {
        // A wait may stand some other waits before the instruction that it is for.
        let consumer =
            repaired.insts[index..].iter().find(|it| it.origin.is_some() && Reason::all_of(it).next().is_none());
        let reason = match Reason::all_of(inst).next()? {
            Reason::Overlap if consumer.is_some_and(|it| witnessed.contains(&it.line)) => Reason::Violation,
            reason => reason,
        };
        Some(Change { function: at, line: inst.line, inst: inst.clone(), reason })
    };
    repaired.insts.iter().enumerate().filter_map(change).collect()
}
