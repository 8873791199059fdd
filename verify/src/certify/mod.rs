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
use operations::Operations;

/// What is under way in a stretch, and the obligations so far.
struct Stretch<'g> {
    operations: Operations<'g>,
    matches: Matches<'g>,
    obligations: Certification,
}

impl Stretch<'_> {
    /// Ends the stretch before each of the invariants that can come next.
    fn end<'i>(&mut self, next: impl IntoIterator<Item = Option<&'i Invariant>>, line: u32) {
        for invariant in next {
            match invariant {
                Some(invariant) => {
                    self.operations.arrive(invariant, line, &mut self.obligations);
                    self.matches.arrive(invariant, line, &mut self.obligations);
                }
                None => self.obligations.refuse(line, "control reaches a block that has no invariant"),
            }
        }
        self.operations.conclude(line, &mut self.obligations);
    }
}

/// Proves from a certificate that no path through a function has a violation.
pub fn certify(goal: &Goal, certificate: &Certificate) -> Certification {
    let obligations = Certification::new(goal.explains);
    let mut stretch = Stretch { operations: Operations::new(goal), matches: Matches::new(goal), obligations };
    let invariants = |block: usize| certificate.blocks.get(block).map_or(&[][..], Vec::as_slice);
    let line_at = |index: usize| goal.function.insts.get(index).map_or(goal.function.line, |inst| inst.line);
    stretch.operations.enter();
    stretch.matches.enter();
    stretch.end([invariants(0).first()], goal.function.line);
    for (number, block) in goal.function.blocks.iter().enumerate() {
        let mut start = block.insts.start;
        for (at, invariant) in invariants(number).iter().enumerate() {
            let cut = invariants(number).get(at + 1);
            let end = cut.map_or(block.insts.end, |it| it.index.clamp(start, block.insts.end));
            stretch.operations.assume(invariant);
            stretch.matches.assume(invariant);
            for index in start..end {
                if let Some(lack) = goal.rules.meaning_at(goal.function, index).lack() {
                    stretch.obligations.refuse(line_at(index), lack);
                }
                stretch.operations.step(index, &mut stretch.obligations);
                stretch.matches.step(index, &mut stretch.obligations);
            }
            let line = line_at(end.saturating_sub(1).max(start));
            match cut {
                Some(_) => stretch.end([cut], line),
                None => stretch.end(block.successors.iter().map(|&next| invariants(next).first()), line),
            }
            start = end;
        }
    }
    stretch.obligations
}
