//! Which padding the rules explain: the nops and ALU waits of which they need all.
//!
//! Padding is explained if, made the least bit weaker, it lets some rule be broken that it now keeps. Each hazard that
//! is under way there is followed twice, behind the padding and behind the weaker one, until only the second strikes.
//! An ALU wait must be needed by the very next instruction, as it also completes work for those before the known one.

use super::fillers::{is_filler, is_padding, with_immediate};
use crate::check::counters::{Counters, Token};
use crate::check::hazard::Options;
use crate::check::machine::{Effect, Machine, Track};
use crate::check::sequences::{Encounter, PartialMatch, Sequences};
use crate::check::witness::{Progress, search};
use waitless_ir::{Class, Inst, Meaning, Rules, Trait};

/// The ways to make padding one step weaker. None stands for taking it out.
fn weaker(inst: &Inst, rules: &Rules) -> Vec<Option<Inst>> {
    let Some(form) = rules.wait_form(inst) else {
        let length = rules.meaning(inst).value(Class::WaitStates);
        return vec![(length > 1).then(|| with_immediate(inst, length - 2))];
    };
    let counts = rules.meaning(inst).waits();
    let raised = |at: usize| {
        let mut counts = counts.clone();
        counts[at].1 += 1;
        Some(with_immediate(inst, form.encode(&counts)))
    };
    (0..counts.len()).map(raised).collect()
}

struct Explainer<'a> {
    machine: &'a Machine<'a>,
    counters: Counters<'a>,
    sequences: Sequences<'a>,
}

impl Explainer<'_> {
    /// Takes partial matches across an instruction, and says whether one strikes.
    fn strikes(&self, matches: &mut Vec<PartialMatch>, meaning: Meaning) -> bool {
        let mut strikes = false;
        self.sequences.advance(matches, meaning, &mut |_, outcome| {
            strikes |= matches!(outcome, Encounter::Strikes(..));
            true
        });
        strikes
    }

    /// Whether an instruction that does not need some padding leaves the padding's place unexplained.
    fn passes(&self, padding: usize, at: usize) -> bool {
        let (rules, inst) = (self.machine.rules, &self.machine.function.insts[at]);
        self.machine.meaning(padding).is(Class::AluWait) && !is_filler(inst, rules) && !inst.is(Trait::Meta)
    }

    fn match_needs(&self, partial: PartialMatch, index: usize, weak: Option<&Inst>) -> bool {
        let (mut kept, mut weakened) = (vec![partial], vec![partial]);
        self.strikes(&mut kept, self.machine.meaning(index));
        weak.into_iter().for_each(|inst| _ = self.strikes(&mut weakened, self.machine.rules.meaning(inst)));
        let step = |(kept, weakened): &mut (Vec<_>, Vec<_>), at: usize| {
            let meaning = self.machine.meaning(at);
            match (self.strikes(kept, meaning), self.strikes(weakened, meaning)) {
                (false, true) => Progress::Arrived,
                _ if weakened.is_empty() || kept == weakened || self.passes(index, at) => Progress::DeadEnd,
                _ => Progress::Onward,
            }
        };
        kept != weakened && search(self.machine, Some(index), (kept, weakened), step).is_some()
    }

    fn token_needs(&self, token: &Token, index: usize, weak: Option<&Inst>) -> bool {
        let (machine, rules) = (self.machine, self.machine.rules);
        let effect = weak.map(|inst| Effect::of(rules.meaning(inst))).unwrap_or_default();
        let is_completed = machine.after(token.track, index).is_none();
        let Some(track) = token.track.after(&effect, rules).filter(|_| is_completed) else { return false };
        let step = |track: &mut Track, at: usize| {
            let meaning = machine.meaning(at);
            let conflicts = || self.counters.conflict(token.subject, track.own.event, meaning).is_some();
            match machine.after(*track, at).filter(|_| !track.is_saturated(rules)) {
                None => Progress::DeadEnd,
                Some(_) if conflicts() => Progress::Arrived,
                Some(_) if self.passes(index, at) => Progress::DeadEnd,
                Some(next) => {
                    *track = next;
                    Progress::Onward
                }
            }
        };
        search(machine, Some(index), track, step).is_some()
    }
}

/// The padding that can run and that the rules do not explain in full, by its indices.
pub(super) fn unexplained(machine: &Machine) -> Vec<usize> {
    let (function, rules) = (machine.function, machine.rules);
    if !function.insts.iter().any(|inst| is_padding(inst, rules)) {
        return Vec::new();
    }
    let options = Options { every_use: true, ..Options::default() };
    let explainer =
        Explainer { machine, counters: Counters::new(machine, &options), sequences: Sequences::new(machine, &options) };
    let mut hazards = crate::Found::default();
    let (tokens, matches) = (explainer.counters.invariants(machine), explainer.sequences.solve(machine, &mut hazards));
    // Where distance is missing on one path, no rule shows what the padding on another is worth.
    let is_faulty = hazards.hazards.iter().any(|it| it.is_certain(rules));
    let mut found = Vec::new();
    for ((block, tokens), matches) in function.blocks.iter().zip(tokens).zip(matches) {
        let Some((mut tokens, mut matches)) = tokens.zip(matches) else { continue };
        for index in block.insts.clone() {
            let is_needed = |weak: &Option<Inst>| {
                matches.iter().any(|&partial| explainer.match_needs(partial, index, weak.as_ref()))
                    || tokens.iter().any(|token| explainer.token_needs(token, index, weak.as_ref()))
            };
            if is_padding(&function.insts[index], rules) {
                let steps = weaker(&function.insts[index], rules);
                found.extend((is_faulty || steps.is_empty() || !steps.iter().all(is_needed)).then_some(index));
            }
            explainer.counters.pass(&mut tokens, machine, index);
            explainer.sequences.step(&mut matches, index, machine.meaning(index), |_, _| true);
        }
    }
    found
}
