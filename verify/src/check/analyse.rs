//! Runs the analyses on one function as it stands, and has their invariants certified.

use super::hazard::{Found, Options};
use super::invariants::FixedPoint;
use super::lds;
use super::machine::Machine;
use crate::certify::{self, Goal};
use waitless_ir::semantics::Fact;
use waitless_ir::spec::RuleFamily;

/// Runs all analyses but that of LDS, without witnesses. With `certify`, z3 checks the invariants of a function that seems safe.
pub(crate) fn analyse(machine: &Machine, options: &Options, certify: bool) -> Found {
    let (mut found, Machine { function, rules, .. }) = (Found::default(), machine);
    let fixed_point = FixedPoint::new(machine, options, &mut found);
    let has_registers = machine.is_allocated() || options.families.iter().all(|&it| it == RuleFamily::Ordering);
    let seems_safe = has_registers && found.seems_safe(machine);
    if certify && (seems_safe || options.keeps_obligations) {
        let is_checked = &|rule| options.checks(rule, rules);
        let goal = Goal { function, rules, is_checked, explains: options.keeps_obligations };
        found.certified.invariants = true;
        found.confirm(certify::certify(&goal, &fixed_point.certificate()), seems_safe);
    }
    found
}

/// Adds the LDS hazards to what `find` finds with the user's facts.
pub(super) fn with_lds(machine: &Machine, options: &Options, find: impl FnOnce(&[Fact]) -> Found) -> Found {
    let mut stated = Found::default();
    let facts = lds::facts(machine, options, &mut stated);
    let mut found = find(&facts);
    found.unknowns.extend(stated.unknowns);
    found.assumptions.extend(stated.assumptions);
    lds::hazards(machine, options, &facts, &mut found);
    found
}

/// All that may be wrong in a function, without witnesses or z3's check of the invariants. Paths that cannot run count.
pub fn hazards(machine: &Machine, options: &Options) -> Found {
    with_lds(machine, options, |_| analyse(machine, options, false))
}
