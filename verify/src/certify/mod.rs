//! Checks the invariants that the dataflow proposes, block by block, with z3.
//!
//! Each operation that a block's invariant allows, or that the block issues, is followed through the block, counting
//! what is issued behind it. It must be proved over before anything conflicts with it, and at the block's end be
//! proved to fit the invariant of every successor. With the entry, that is an induction over all paths.

mod encoding;

use crate::counters::{Counters, Subject, Token};
use crate::machine::{Aged, Effect, Machine, bits};
use crate::sequences::{Outcome, Sequences, Threat};
use encoding::{Claim, Journey};
use smallvec::SmallVec;
use waitless_ir::Rules;
use waitless_ir::spec::{FOREVER, Level};

/// The block in which an invariant does not hold, or does not rule a violation out.
pub type Rejected = usize;

/// An operation on its way through a block: what it holds, its event, and the event that it follows.
struct Traveller {
    subject: Subject,
    legs: SmallVec<[(u8, Journey); 2]>,
}

impl Traveller {
    fn new(token: &Token, rules: &Rules) -> Traveller {
        let leg = |it: Aged| {
            let capacity = rules.counters[usize::from(rules.events[usize::from(it.event)].counter)].capacity;
            (it.event, Journey { capacity, start: it.age, issued: 0, is_upset: false })
        };
        Traveller {
            subject: token.subject,
            legs: [token.track.own].into_iter().chain(token.track.leader).map(leg).collect(),
        }
    }

    /// Whether it is proved over once an instruction has waited.
    fn is_over(&self, effect: &Effect, rules: &Rules) -> bool {
        self.legs.iter().any(|&(event, journey)| {
            let counter = rules.events[usize::from(event)].counter;
            // z3 is spared the claims that have no chance; leaving one out can only reject.
            let most = journey.start.map_or(0, |start| start.saturating_add(journey.issued));
            let counts = effect.waits.iter().filter(|it| it.0 == counter && it.1 <= most);
            effect.ends >> event & 1 == 1
                || counts
                    .map(|it| Some(it.1))
                    .chain((most >= journey.capacity).then_some(None))
                    .any(|count| Claim::Over(journey, count).holds())
        })
    }

    /// Counts what an instruction issues, and says whether the operation can outlive it.
    fn pass(&mut self, effect: &Effect, rules: &Rules) -> bool {
        self.legs.iter_mut().all(|(id, journey)| {
            let event = &rules.events[usize::from(*id)];
            let joins = |other: &u8| event.queue.is_some() && rules.events[usize::from(*other)].queue == event.queue;
            if journey.start.is_some() && !journey.is_upset && !effect.may_skip {
                journey.issued = journey.issued.saturating_add(bits(effect.raises).filter(joins).count() as u8);
            }
            journey.is_upset |= effect.disorders >> event.counter & 1 == 1;
            !effect.calls || event.outlives_calls
        })
    }

    /// Whether it is proved to be one of the operations that a token stands for.
    fn fits(&self, token: &Token) -> bool {
        let fits = |(event, journey): &(u8, Journey), it: Aged| {
            *event == it.event && it.age.is_none_or(|age| Claim::Aged(*journey, age).holds())
        };
        token.subject.includes(self.subject)
            && fits(&self.legs[0], token.track.own)
            && token.track.leader.is_none_or(|leader| self.legs.get(1).is_some_and(|leg| fits(leg, leader)))
    }
}

/// Proves that no operation is pending where a rule of [`Level::Error`] forbids it.
pub fn counters(machine: &Machine, counters: &Counters, invariants: &[Option<Vec<Token>>]) -> Result<(), Rejected> {
    let rules = machine.rules;
    let enter = |travellers: &[Traveller], block: usize| {
        let tokens = invariants[block].as_ref().ok_or(block)?;
        let is_allowed =
            |it: &Traveller| tokens.iter().any(|token| it.fits(token)) || it.is_over(&Effect::default(), rules);
        travellers.iter().all(is_allowed).then_some(()).ok_or(block)
    };
    let start = |tokens: &[Token]| tokens.iter().map(|token| Traveller::new(token, rules)).collect::<Vec<_>>();
    enter(&start(&counters.entry(machine)), 0)?;
    for &block in &machine.graph.order {
        let mut travellers = start(invariants[block].as_ref().ok_or(block)?);
        for index in machine.function.blocks[block].insts.clone() {
            let (site, effect) = (machine.site(index), &machine.effects[index]);
            let (plan, is_idle) = (rules.plan(site.inst.opcode), effect.is_idle());
            let is_error = |it: &Traveller| {
                let conflict = counters.conflict(it.subject, it.legs[0].0, site, plan);
                conflict.is_some_and(|conflict| rules.rules[usize::from(conflict.rule)].level == Level::Error)
            };
            travellers.retain(|it| is_idle || !it.is_over(effect, rules));
            if travellers.iter().any(|it| is_error(it) && !it.is_over(effect, rules)) {
                return Err(block);
            }
            travellers.retain_mut(|it| {
                !counters.lifts(it.subject, it.legs[0].0, site, plan) && (is_idle || it.pass(effect, rules))
            });
            if !is_idle {
                counters.births(index, site, effect, |token| {
                    travellers.retain(|older| !older.fits(&token));
                    travellers.push(Traveller::new(&token, rules));
                });
            }
        }
        machine.graph.successors[block].iter().try_for_each(|&next| enter(&travellers, next))?;
    }
    Ok(())
}

/// Proves that no sequence occurs that a rule of [`Level::Error`] forbids.
pub fn sequences(machine: &Machine, sequences: &Sequences, invariants: &[Option<Vec<Threat>>]) -> Result<(), Rejected> {
    let at_most = |threat: &Threat, missing: u8| {
        missing == FOREVER
            || threat.needs != FOREVER
                && Claim::Distance { needs: threat.needs, passed: threat.passed, missing }.holds()
    };
    let enter = |threats: &[Threat], block: usize| {
        let allowed = invariants[block].as_ref().ok_or(block)?;
        let limit = |threat: &Threat| {
            allowed.binary_search_by_key(&threat.stage, |it| it.stage).map_or(0, |at| allowed[at].missing())
        };
        threats.iter().all(|threat| at_most(threat, limit(threat))).then_some(()).ok_or(block)
    };
    enter(&sequences.entry(machine), 0)?;
    for &block in &machine.graph.order {
        let (mut threats, mut holds) = (invariants[block].clone().ok_or(block)?, true);
        for index in machine.function.blocks[block].insts.clone() {
            sequences.step(&mut threats, index, machine.site(index), |threat, outcome| {
                holds &= match outcome {
                    Outcome::Strikes(..) => !sequences.is_error(threat),
                    Outcome::Expires => at_most(threat, 0),
                };
                true
            });
        }
        holds.then_some(()).ok_or(block)?;
        machine.graph.successors[block].iter().try_for_each(|&next| enter(&threats, next))?;
    }
    Ok(())
}
