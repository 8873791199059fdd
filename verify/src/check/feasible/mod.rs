//! Rules out hazards on paths that cannot run, and narrows the operands that M0 indexes.
//!
//! The analyses take every branch both ways. Where one finds a hazard, its witness is followed from the entry with
//! the values of the registers, and z3 is asked whether all its branches can go that way. If not, the function is
//! unfolded so that each block remembers the branches that contradict each other, and the analyses run on the
//! unfolded function, which has every run of the original and fewer other paths. This repeats while z3 names new
//! branches. Values are right up to the first hazard of a run, so no run that has a hazard loses its first.
//! Where the rounds end with nothing but contradictory witnesses, other paths of those hazards are tried.

mod routes;
mod unfolding;

use crate::certify::{self, certify_unfolding};
use crate::check::hazard::{Cause, Doubt, Found, Hazard, MOST_LISTED, Options};
use crate::check::machine::Machine;
use crate::check::sequences::Sequences;
use crate::check::witness;
use crate::symbolic::{Limits, Program, Terms, Unfolding};
use itertools::Itertools;
use routes::{Answer, Routes, blocks_of};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::rc::Rc;
use waitless_ir::semantics::{Fact, Ids, Workgroup};
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Function, Rules};

const MOST_ROUNDS: usize = 8;
/// After how many rounds in a row that leave no fewer contradictory witnesses the rounds end.
const MOST_STALLED: usize = 4;
/// How many witnesses of one rule are asked about in one round. Any others count as able to run.
const MOST_WITNESSES: usize = 2000;
/// How many instructions the unfolded function may have, beyond a multiple of the original's.
const MOST_INSTS: usize = 100_000;
const MOST_GROWTH: usize = 8;
const LIMITS: [Limits; 2] = [
    Limits { laps: 4, known_laps: 4, width: 16, steps: 200_000, is_lean: false },
    Limits { laps: 2, known_laps: 2, width: 3, steps: 1_000_000, is_lean: false },
];

/// An unfolded function, and the original of each of its instructions.
struct Unfolded {
    function: Function,
    insts: Vec<usize>,
    certificate: certify::Unfolding,
}

impl Unfolded {
    /// Makes hazards speak of the original, each with a path of the unfolded function.
    fn fold(&self, rules: &Rules, options: &Options, hazards: &mut Vec<Hazard>) {
        let machine = Machine::new(&self.function, rules);
        let sequences = Sequences::new(&machine, options);
        let key = |it: &Hazard| {
            (it.rule, it.producer.map(|it| self.insts[it]), self.insts[it.consumer], it.cause, it.doubt.clone())
        };
        *hazards = std::mem::take(hazards).into_iter().unique_by(key).collect();
        for hazard in hazards {
            if hazard.doubt.is_none() {
                witness::find_path(&machine, &sequences, hazard);
            }
            let ends = hazard.producer.iter_mut().chain([&mut hazard.consumer]);
            ends.chain(&mut hazard.path).for_each(|at| *at = self.insts[*at]);
        }
    }
}

/// A hazard whose witness cannot run.
struct Refuted {
    hazard: usize,
    /// The original blocks whose branches show it.
    blocks: Vec<usize>,
    /// It leaves a loop too early, which says little about the same path with more trips. That is no excuse for a hazard
    /// that starts in the loop and passes another of these branches, which may test where the loop was left.
    needs_more_trips: bool,
}

struct Refiner<'r> {
    machine: &'r Machine<'r>,
    options: &'r Options,
    facts: &'r [Fact],
    workgroup: &'r Workgroup,
    routes: Routes<'r>,
}

/// Whether it is asked if a hazard's path can run. Of warnings, only obligations reach across enough branches for that to pay.
fn is_examined(hazard: &Hazard, rules: &Rules) -> bool {
    hazard.is_error(rules) || matches!(hazard.cause, Cause::Owed(..))
}

/// What `analyse` finds on the paths that can run.
pub fn refine(
    machine: &Machine,
    options: &Options,
    facts: &[Fact],
    analyse: impl Fn(&Machine, &Options) -> Found + Sync,
) -> Found {
    let (mut found, Machine { function, rules, .. }) = (analyse(machine, options), machine);
    let examined = || found.hazards.iter().filter(|it| is_examined(it, rules));
    let narrows = examined().any(|it| it.doubt == Some(Doubt::Indexed));
    let branches =
        examined().any(|it| !it.is_straight(function)) && function.blocks.iter().any(|it| it.successors.len() > 1);
    if function.has_virtual_registers || !narrows && !branches {
        return found;
    }
    let refined = |options: &Options, found: Found| {
        crate::smt::afresh(|| {
            let workgroup = &Workgroup::new(function, facts, Ids::Free);
            let routes = Routes::new(machine, workgroup, facts);
            Refiner { machine, options, facts, workgroup, routes }.in_rounds(&analyse, found, narrows)
        })
    };
    if found.hazards.iter().any(|it| it.is_error(rules)) {
        return refined(options, found);
    }
    // The proof stands as it is, and only warnings go.
    let warnings = Found { hazards: found.hazards.clone(), ..Found::default() };
    let left = refined(&Options { keeps_obligations: false, ..options.uncertified() }, warnings).hazards;
    found.hazards = left.into_iter().filter(|it| !it.is_error(rules)).collect();
    found
}

/// Takes out the hazards of wait states if one of them stands and none is refuted, so that later rounds need not find them
/// again. `options` become those for such rounds.
fn take_settled(hazards: &mut Vec<Hazard>, refuted: &[Refuted], rules: &Rules, options: &mut Options) -> Vec<Hazard> {
    let is_own = |it: &Hazard| rules.rules[it.rule].family == RuleFamily::WaitStates;
    let own = || hazards.iter().filter(|it| is_own(it));
    let is_open =
        refuted.iter().any(|it| is_own(&hazards[it.hazard])) || own().any(|it| it.doubt == Some(Doubt::Indexed));
    if is_open || !own().any(|it| it.is_certain(rules)) {
        return Vec::new();
    }
    options.certify = false;
    options.families.retain(|&it| it != RuleFamily::WaitStates);
    hazards.extract_if(.., |it| is_own(it)).collect()
}

impl Refiner<'_> {
    /// Goes on from what has been found, and whether some of that rests on indexed operands.
    fn in_rounds(
        mut self,
        analyse: impl Fn(&Machine, &Options) -> Found,
        mut found: Found,
        mut narrows: bool,
    ) -> Found {
        let Refiner { machine: &Machine { function, rules, .. }, options, facts, .. } = self;
        let (mut remembered, mut unfolded) = (BTreeSet::new(), None::<Unfolded>);
        // Code that takes its arguments by several ways has many states, of which few matter to the branches.
        let mut is_lean = !narrows;
        let (mut settled, mut of_the_rest) = (Vec::new(), options.clone());
        let (mut fewest, mut stalled) = (usize::MAX, 0);
        for round in 0.. {
            let refuted = self.refute(unfolded.as_ref(), &mut found.hazards);
            let before = remembered.len();
            remembered.extend(refuted.iter().flat_map(|it| &it.blocks));
            stalled = if refuted.len() < fewest { 0 } else { stalled + 1 };
            fewest = fewest.min(refuted.len());
            let has_news = std::mem::take(&mut narrows) || remembered.len() > before;
            let goes_on = (has_news || !refuted.is_empty() && std::mem::take(&mut is_lean))
                && round < MOST_ROUNDS
                && stalled < MOST_STALLED;
            let Some(next) = goes_on.then(|| self.unfold(&remembered, is_lean)).flatten() else {
                for refuted in refuted.into_iter().filter(|it| !it.needs_more_trips) {
                    let hazard = &mut found.hazards[refuted.hazard];
                    hazard.doubt = hazard.doubt.take().or(hazard.is_error(rules).then_some(Doubt::Contradictory));
                }
                break;
            };
            if round == 0 && !options.keeps_obligations {
                settled = take_settled(&mut found.hazards, &refuted, rules, &mut of_the_rest);
            }
            found = analyse(&Machine::new(&next.function, rules), &of_the_rest);
            unfolded = Some(next);
        }
        if let Some(unfolded) = unfolded {
            if found.certified.invariants {
                let explains = options.keeps_obligations;
                found.confirm(certify_unfolding(function, rules, facts, &unfolded.certificate, explains), true);
            }
            unfolded.fold(rules, options, &mut found.hazards);
        }
        found.hazards.extend(settled);
        for hazard in found.hazards.iter_mut().filter(|it| it.doubt == Some(Doubt::Contradictory)) {
            if let Some(path) = self.routes.detour(hazard, options) {
                (hazard.path, hazard.doubt) = (path, None);
            }
        }
        found
    }

    fn refute(&mut self, unfolded: Option<&Unfolded>, hazards: &mut [Hazard]) -> Vec<Refuted> {
        let rules = self.machine.rules;
        let is_open = |it: &Hazard| is_examined(it, rules) && matches!(it.doubt, None | Some(Doubt::Indexed));
        if !hazards.iter().any(is_open) {
            return Vec::new();
        }
        let own = unfolded.map(|it| Machine::new(&it.function, rules));
        let machine = own.as_ref().unwrap_or(self.machine);
        let sequences = Sequences::new(machine, self.options);
        let consumers =
            hazards.iter().map(|it| unfolded.map_or(it.consumer, |all| all.insts[it.consumer])).collect_vec();
        let open =
            hazards.iter().positions(is_open).sorted_by_key(|&at| (hazards[at].rule, consumers[at])).collect_vec();
        let groups = open.chunk_by(|&this, &next| hazards[this].rule == hazards[next].rule).collect_vec();
        let mut all = Vec::new();
        for group in groups {
            let (mut standing, mut refuted) = (FxHashSet::default(), Vec::new());
            for &at in group.iter().take(MOST_WITNESSES) {
                if standing.len() == MOST_LISTED {
                    break;
                }
                match self.refuted(machine, &sequences, unfolded, &mut hazards[at]) {
                    Some((blocks, needs_more_trips)) => refuted.push(Refuted { hazard: at, blocks, needs_more_trips }),
                    None => standing.extend(hazards[at].doubt.is_none().then_some(consumers[at])),
                }
            }
            if standing.len() < MOST_LISTED {
                all.extend(refuted);
                continue;
            }
            // No more of them can be listed, so ruling out the others would change nothing.
            let later = group.iter().copied().filter(|&at| !standing.contains(&consumers[at]));
            let later = later.chain(
                group
                    .iter()
                    .copied()
                    .filter(|&at| hazards[at].path.is_empty() && !hazards[at].is_straight(machine.function)),
            );
            for at in later.chain(refuted.iter().map(|it| it.hazard)).collect_vec() {
                hazards[at].doubt.get_or_insert(Doubt::Unexamined);
            }
        }
        all
    }

    /// If a hazard's witness cannot run: the blocks that show it, and [`Refuted::needs_more_trips`].
    fn refuted(
        &mut self,
        machine: &Machine,
        sequences: &Sequences,
        unfolded: Option<&Unfolded>,
        hazard: &mut Hazard,
    ) -> Option<(Vec<usize>, bool)> {
        let (function, original) =
            (machine.function, |block: usize| unfolded.map_or(block, |it| it.certificate.copies[block].block));
        // A hazard with no branch between its ends is a fault of the code, however control gets there.
        if hazard.is_straight(function) {
            return None;
        }
        witness::find_path(machine, sequences, hazard);
        let passed = blocks_of(function, &hazard.path);
        passed
            .iter()
            .dropping_back(1)
            .find(|&&block| self.machine.function.blocks[original(block)].successors.len() > 1)?;
        let (route, Answer::Contradicts(blocks)) = self.routes.through(function, original, &passed)? else {
            return None;
        };
        let (program, path, lead) = (self.routes.program()?, &route.blocks, route.lead);
        let left = blocks.iter().flat_map(|&block| program.loops_left(block)).collect_vec();
        let starts_inside = hazard.producer.is_some() && program.around[path[lead]].iter().any(|it| left.contains(it));
        let is_between = |block: &usize| path[lead..path.len() - 1].contains(block);
        let tests_again = blocks.iter().any(|it| program.loops_left(*it).next().is_none() && is_between(it));
        let needs_more_trips = !(left.is_empty() || starts_inside && tests_again);
        (!blocks.is_empty()).then_some((blocks, needs_more_trips))
    }

    fn unfold(&self, remembered: &BTreeSet<usize>, is_lean: bool) -> Option<Unfolded> {
        let (original, rules) = (self.machine.function, self.machine.rules);
        let index: Rc<[_]> = Rc::new([rules.definition("register_index")?]);
        let indexed = original.insts.iter().positions(|inst| inst.operands.iter().any(|it| it.indexed));
        let probes = indexed.map(|at| (at, index.clone())).collect();
        let program =
            Program::sliced(original.clone(), rules, probes, |block| remembered.contains(&block), self.facts, is_lean);
        let (terms, unfolding) = LIMITS.iter().find_map(|&limits| {
            let mut terms = Terms::of(self.workgroup);
            let unfolding =
                Unfolding::new(&program, rules, &mut terms, self.workgroup, remembered, Limits { is_lean, ..limits })?;
            let size: usize = unfolding.places.iter().map(|it| original.blocks[it.block].insts.len()).sum();
            (size <= MOST_INSTS + MOST_GROWTH * original.insts.len() && unfolding.impossible.is_none())
                .then_some((terms, unfolding))
        })?;
        let certificate = unfolding::certificate(&unfolding, &program.live, original, terms);
        let insts = certificate.copies.iter().flat_map(|copy| original.blocks[copy.block].insts.clone()).collect();
        Some(Unfolded { function: certificate.function(original, rules), insts, certificate })
    }
}
