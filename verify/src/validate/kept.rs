//! Holds AFTER to all that [`crate::validate::keep`] asks of a change.

use super::alias::only_moves_lanes;
use super::faults::{LATER_PASSES, is_finished};
use super::findings::{Findings, line_near};
use super::options::Options;
use super::pairing::Pairing;
use super::regions::Regions;
use crate::check::machine::Machine;
use crate::validate::keep::{self, Lost, Pin, Traps, lost_order};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::spec::Pass;
use waitless_ir::{Class, Field, Function, Inst, Rules};

pub struct Keeper<'k> {
    /// BEFORE as it was read.
    pub before: &'k Function,
    pub pairing: &'k Pairing,
    pub rules: &'k Rules,
    pub options: &'k Options,
    pub outcome: &'k mut Findings,
}

impl Keeper<'_> {
    /// `observers` are instructions of BEFORE, as it was read, that must find no less complete than they did.
    pub fn run(mut self, regions: &Regions, observers: &FxHashSet<usize>) {
        let [before, after] = self.pairing.functions.each_ref().map(|it| Machine::new(it, self.rules));
        let observers = self.pairing.indices[0].iter().positions(|it| observers.contains(it)).collect_vec();
        self.keep_completion(&before, &after, &observers);
        if before.is_allocated() && after.is_allocated() {
            self.keep_places(&before, &after);
            self.keep_traps(regions);
        } else if self.options.pass.is_none() {
            self.keep_pins(&before, &after);
        }
    }

    fn keep_completion(&mut self, before: &Machine, after: &Machine, observers: &[usize]) {
        if before.effects.iter().all(|it| it.waits.is_empty()) {
            return;
        }
        // An access that has been split has several partners, and the earliest and the latest both count.
        for partners in [&self.pairing.partners, &self.pairing.last_partners].into_iter().dedup() {
            let Some(mut lost) = lost_order(before, after, |at| partners[at], observers, &self.options.check) else {
                continue;
            };
            if self.is_unfinished() {
                let Some(meant) = self.lost_by_intent(after, partners, observers) else {
                    self.outcome.assume(LATER_PASSES);
                    continue;
                };
                lost = meant;
            }
            let both = || lost.first.into_iter().chain(lost.second);
            let old = both().map(|it| before.function.insts[it].line).collect_vec();
            let mut new = both().filter_map(|it| partners[it]).map(|it| after.function.insts[it].line).collect_vec();
            new.extend(new.is_empty().then_some(after.function.line));
            let first = if lost.first.is_some() { "the first of these" } else { "what the caller started" };
            let second = if lost.second.is_some() { "this starts" } else { "its code ends" };
            let message =
                format!("BEFORE waits for {first} to complete before {second}, and on some path AFTER does not");
            return self.outcome.differ("wait-order-lost", message, &old, &new);
        }
    }

    /// Whether BEFORE is MIR that has yet to get the waits which the hardware needs.
    fn is_unfinished(&self) -> bool {
        self.before.blocks[0].label.is_some()
            && match self.options.pass {
                Some(pass) => pass.rearranges() && pass != Pass::PreEmitPeephole,
                None => !is_finished(self.before, self.rules, &self.options.check),
            }
    }

    /// A lost order that an author can have meant: one that a wait gives, and not to a permutation of lanes.
    fn lost_by_intent(&self, after: &Machine, partners: &[Option<usize>], observers: &[usize]) -> Option<Lost> {
        let mut before = Machine::new(&self.pairing.functions[0], self.rules);
        before.effects.iter_mut().for_each(|it| it.ends = Default::default());
        let partner = |at: usize| partners[at].filter(|_| !only_moves_lanes(&before.function.insts[at], self.rules));
        lost_order(&before, after, partner, observers, &self.options.check)
    }

    fn keep_pins(&mut self, before: &Machine, after: &Machine) {
        let pins = keep::pins(&Machine::new(self.before, self.rules), &self.options.check);
        // The hazard pass is the one that gives a load of LDS parameters its count.
        let is_set_by_pass = |index: usize| {
            self.options.pass == Some(Pass::HazardRecognizer) && self.before.insts[index].opcode.has(Field::Waitvdst)
        };
        // The hazards of strangers are the business of the passes that come later.
        let watches_exceptions = self.before.insts.iter().any(|it| self.rules.meaning(it).is(Class::TouchesExceptions));
        let is_mir = self.before.blocks[0].label.is_some();
        let is_early = self.options.pass.is_some_and(Pass::rearranges) && is_mir && !watches_exceptions;
        is_early.then(|| self.outcome.assume(LATER_PASSES));
        let holds = |at: usize, pin: &Pin| !(is_set_by_pass(at) || is_early && *pin >= Pin::Neighbour);
        let pins = self.pairing.indices[0].iter().map(|&at| pins[at].filter(|pin| holds(at, pin))).collect_vec();
        if let Some(found) = keep::disturbed(before, after, &self.pairing.partners, &pins) {
            let line = before.function.insts[found.index].line;
            let reason = format!("line {line} of BEFORE: {}", found.reason);
            self.outcome.undecided(line_near(after.function, found.near), reason);
        }
    }

    fn keep_places(&mut self, before: &Machine, after: &Machine) {
        self.keep_pins(before, after);
        let strangers = |machine: &Machine| {
            let all = 0..machine.function.insts.len();
            // A message is an effect, and compared as one.
            let is_message = |at: usize| machine.meaning(at).is(Class::Message);
            all.filter(|&at| machine.meaning(at).is(Class::Stranger) && !is_message(at)).collect_vec()
        };
        let known: FxHashSet<usize> =
            strangers(before).into_iter().filter_map(|at| self.pairing.partners[at]).collect();
        if let Some(added) = strangers(after).into_iter().find(|at| self.options.pass.is_none() && !known.contains(at))
        {
            let reason = "BEFORE has no such instruction, and not all that it does is known";
            self.outcome.undecided(line_near(after.function, added), reason);
        }
        // A pass that only adds instructions shortens no distance.
        if let Some((index, rule)) = self.options.pass.is_none().then(|| keep::exposed(before, after)).flatten() {
            let reason = format!(
                "code outside the input may break {rule}, for which this leaves less distance than BEFORE does"
            );
            self.outcome.undecided(line_near(after.function, index), reason);
        }
    }

    /// An operation that may trap runs on the same paths and lanes. If traps are known to be seen, none may be lost either.
    fn keep_traps(&mut self, regions: &Regions) {
        let (rules, [before, after]) = (self.rules, &self.pairing.functions);
        let traps = Traps::of(self.before, rules);
        let may_trap = |inst: &Inst| traps != Traps::Off && rules.meaning(inst).is(Class::MayTrap);
        let runs_alike = |&(this, that): &(usize, usize)| {
            let blocks = [before.block_of(this), after.block_of(that)];
            blocks[0] == blocks[1]
                || blocks.iter().all(|&it| it < regions.insts.len()) && regions.run_alike(blocks[0], blocks[1])
        };
        let pairs = self.pairing.pairs().filter(|&(at, _)| may_trap(&before.insts[at])).collect_vec();
        let (old, new): (FxHashSet<usize>, FxHashSet<usize>) = pairs.iter().copied().filter(runs_alike).unzip();
        // The halves of a dual instruction have no partners of their own, and are known by their operations.
        let unpaired = |function: &Function, block: usize, paired: &FxHashSet<usize>| {
            let own = function.blocks[block].insts.clone().filter(|at| !paired.contains(at));
            own.flat_map(|at| function.insts[at].parts()).filter(may_trap).collect_vec()
        };
        let moved = pairs.iter().find(|it| !runs_alike(it)).map(|&(_, partner)| after.insts[partner].line);
        for block in 0..before.blocks.len() {
            let (had, has) = (unpaired(before, block, &old), unpaired(after, block, &new));
            let [old_counts, new_counts] = [&had, &has].map(|parts| parts.iter().counts_by(|it| it.opcode.stem));
            let is_strict = traps == Traps::Observed;
            let has_dual = |it: &Function| it.insts[it.blocks[block].insts.clone()].iter().any(|it| it.dual.is_some());
            let has_dual = has_dual(before) || has_dual(after);
            let is_added =
                |it: &&Inst| is_strict || !has_dual || new_counts.get(it.opcode.stem) > old_counts.get(it.opcode.stem);
            if let Some(line) = has.iter().find(is_added).map(|it| it.line).or(moved) {
                let reason = "this may raise an exception on a path or in a lane where BEFORE does not";
                return self.outcome.undecided(line, reason);
            } else if let Some(line) = had.first().filter(|_| is_strict).map(|it| it.line) {
                let reason = format!("line {line} of BEFORE may raise an exception that AFTER does not");
                return self.outcome.undecided(after.line, reason);
            }
        }
    }
}
