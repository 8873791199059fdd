//! The certifier. It checks the invariants that the analyses propose, and trusts and imports nothing of them.
//!
//! A [`Certificate`] says what may be under way at the start of each block, and at some cuts within long ones. From the
//! program and the spec alone, the certifier follows each stretch of code to the next such place, and collects the
//! *obligations* under which no rule is broken on the way and the next invariant holds:
//!
//! - `operations` follows pending operations, and asks that each is complete before an instruction conflicts with it;
//! - `matches` follows partial matches of forbidden sequences, and asks that their distance has passed.
//!
//! `obligation` puts these to z3. With the invariant at the entry, that is an induction over all paths and trip counts.
//!
//! Where paths were ruled out, all that is about an unfolded function, and `paths` checks the unfolding. Of the rules on
//! LDS it checks when each access is complete, but not which accesses overlap.

mod certificate;
mod matches;
mod obligation;
mod operations;
mod paths;
mod script;
mod terms;

pub use certificate::*;
pub use obligation::{Certification, Query};
pub use paths::certify_unfolding;
pub use script::script;

use matches::Matches;
use obligation::Obligation;
use operations::Operations;

/// Proves from a certificate that no path through a function has a violation.
pub fn certify(goal: &Goal, certificate: &Certificate) -> Certification {
    let mut obligations = Certification::new(goal.explains);
    let (mut operations, mut matches) = (Operations::new(goal), Matches::new(goal));
    let invariants = |block: usize| certificate.blocks.get(block).map_or(&[][..], Vec::as_slice);
    let line_at = |index: usize| goal.function.insts.get(index).map_or(goal.function.line, |inst| inst.line);
    let arrive =
        |operations: &mut Operations, matches: &Matches, next: &[Option<&Invariant>], line, all: &mut Certification| {
            for &invariant in next {
                match invariant {
                    Some(invariant) => {
                        operations.arrive(invariant, line, all);
                        matches.arrive(invariant, line, all);
                    }
                    None => all.add(Obligation::Unmet, line, || "control reaches a block that has no invariant".into()),
                }
            }
            operations.conclude(line, all);
        };
    operations.enter();
    matches.enter();
    arrive(&mut operations, &matches, &[invariants(0).first()], goal.function.line, &mut obligations);
    for (number, block) in goal.function.blocks.iter().enumerate() {
        let mut start = block.insts.start;
        for (at, invariant) in invariants(number).iter().enumerate() {
            let cut = invariants(number).get(at + 1);
            let end = cut.map_or(block.insts.end, |it| it.index.clamp(start, block.insts.end));
            operations.assume(invariant);
            matches.assume(invariant);
            for index in start..end {
                if let Some(lack) = goal.rules.meaning_at(goal.function, index).lack() {
                    obligations.add(Obligation::Unmet, line_at(index), || lack.into());
                }
                operations.step(index, &mut obligations);
                matches.step(index, &mut obligations);
            }
            let next: Vec<_> = match cut {
                Some(_) => vec![cut],
                None => block.successors.iter().map(|&next| invariants(next).first()).collect(),
            };
            arrive(&mut operations, &matches, &next, line_at(end.saturating_sub(1).max(start)), &mut obligations);
            start = end;
        }
    }
    obligations
}
