//! Turns the fixed points of the analyses into a certificate.

use crate::certify::{self, Certificate, Hold, Invariant, Pending, Place};
use crate::check::counters::{Counters, Subject, Token};
use crate::check::hazard::{Found, Options};
use crate::check::machine::{Aged, Machine};
use crate::check::sequences::{PartialMatch, Sequences};

/// The most instructions between two invariants. It bounds the size of a query, so that time grows with the code.
const STRETCH: usize = 128;

fn pending(token: &Token) -> Pending {
    let place = |it: Aged| Place { event: it.event, younger: it.age };
    let hold = match token.subject {
        Subject::Result(reg) => Hold::Result(reg),
        Subject::Source(reg) => Hold::Source(reg),
        Subject::Duty(duty, key) => Hold::Duty { duty, key },
    };
    Pending { hold, place: place(token.track.own), leader: token.track.leader.map(place) }
}

fn partial_match(partial: &PartialMatch) -> certify::PartialMatch {
    let crate::check::sequences::Stage { sequence, step, regs, tuple, second, key, .. } = partial.stage;
    certify::PartialMatch { sequence, step, regs, tuple, second, key, missing: partial.missing() }
}

/// The two analyses of one function, with their states before each block that can run.
pub struct FixedPoint<'a> {
    machine: &'a Machine<'a>,
    counters: Counters<'a>,
    sequences: Sequences<'a>,
    tokens: Vec<Option<Vec<Token>>>,
    matches: Vec<Option<Vec<PartialMatch>>>,
}

impl<'a> FixedPoint<'a> {
    /// Runs the analyses. `found` gets their hazards.
    pub fn new(machine: &'a Machine<'a>, options: &Options, found: &mut Found) -> Self {
        let (counters, sequences) = (Counters::new(machine, options), Sequences::new(machine, options));
        let (tokens, matches) = (counters.solve(machine, found), sequences.solve(machine, found));
        FixedPoint { machine, counters, sequences, tokens, matches }
    }

    /// The invariants at the start of each block, and at cuts within the long ones.
    pub fn certificate(self) -> Certificate {
        let machine = self.machine;
        let states =
            itertools::izip!(&machine.function.blocks, self.tokens, self.matches, machine.disordered.iter().copied());
        let blocks = states.map(|(block, tokens, matches, mut disordered)| {
            let (Some(mut tokens), Some(mut matches)) = (tokens, matches) else {
                return Vec::new();
            };
            let (mut invariants, mut start) = (Vec::new(), block.insts.start);
            loop {
                let (pending, begun) =
                    (tokens.iter().map(pending).collect(), matches.iter().map(partial_match).collect());
                invariants.push(Invariant { index: start, pending, disordered, matches: begun });
                if start + STRETCH >= block.insts.end {
                    return invariants;
                }
                for index in start..start + STRETCH {
                    let (site, effect) = (machine.site(index), &machine.effects[index]);
                    self.counters
                        .step(&mut tokens, index, site, effect, |token, conflict| self.counters.stays(token, conflict));
                    self.sequences
                        .step(&mut matches, index, site, |partial, outcome| self.sequences.stays(partial, &outcome));
                    disordered = effect.disordered_after(disordered);
                }
                start += STRETCH;
            }
        });
        Certificate { blocks: blocks.collect() }
    }
}
