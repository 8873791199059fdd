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
//! It does not cover overlaps in LDS, nor that an unfolded function has all the runs of its original.

mod certificate;
mod matches;
mod obligation;
mod operations;
mod script;

pub use certificate::{Certificate, Hold, Invariant, PartialMatch, Pending, Place};
pub use obligation::Explained;
pub use script::script;

use matches::Matches;
use obligation::{Obligation, Obligations};
use operations::Operations;
use waitless_ir::spec::Level;
use waitless_ir::{Function, Mark, Rules};

/// What the certifier has made of a certificate.
#[derive(Clone, Debug, Default)]
pub struct Certification {
    /// The line of the first obligation that z3 does not prove.
    pub rejected_at: Option<u32>,
    /// The obligations, if they were asked for.
    pub obligations: Vec<Explained>,
}

/// What is to be certified.
pub struct Goal<'g> {
    /// The function.
    pub function: &'g Function,
    /// The rules of its target.
    pub rules: &'g Rules,
    /// Whether a rule, by its place in [`Rules::rules`], is among those to check.
    pub is_checked: &'g dyn Fn(u16) -> bool,
    /// Whether the obligations are kept, each with the lines that it speaks of.
    pub explains: bool,
}

impl Goal<'_> {
    /// Whether to break a rule would be a violation.
    fn forbids(&self, rule: u16) -> bool {
        (self.is_checked)(rule) && self.rules.rules[usize::from(rule)].level == Level::Error
    }
}

/// Proves from a certificate that no path through a function has a violation.
pub fn certify(goal: &Goal, certificate: &Certificate) -> Certification {
    let mut obligations = Obligations::new(goal.explains);
    let (mut operations, mut matches) = (Operations::new(goal), Matches::new(goal));
    let invariants = |block: usize| certificate.blocks.get(block).map_or(&[][..], Vec::as_slice);
    let line_at = |index: usize| goal.function.insts.get(index).map_or(goal.function.line, |inst| inst.line);
    let arrive =
        |operations: &mut Operations, matches: &Matches, next: &[Option<&Invariant>], line, all: &mut Obligations| {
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
                if goal.function.insts[index].marked(Mark::Opaque) {
                    obligations.add(Obligation::Unmet, line_at(index), || "this line cannot be read".into());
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
    Certification { rejected_at: obligations.rejected_at, obligations: obligations.explained.unwrap_or_default() }
}
