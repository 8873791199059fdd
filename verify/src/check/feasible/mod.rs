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
use crate::check::hazard::{Doubt, Found, Hazard, Options};
use crate::check::machine::Machine;
use crate::check::sequences::Sequences;
use crate::check::witness;
use crate::symbolic::{Limits, Program, Route, Terms, Unfolding};
use itertools::Itertools;
use routes::{Answer, Routes, blocks_of, route_through};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::rc::Rc;
use waitless_ir::semantics::{Fact, Ids, Workgroup};
use waitless_ir::{Function, Rules};

const MOST_ROUNDS: usize = 6;
/// How many different paths are put to z3 in one round.
const MOST_PATHS: usize = 100;
/// After how many paths in all the rounds end, if a hazard stands and so the verdict cannot change.
const MOST_PATHS_IN_VAIN: usize = 60;
/// How many instructions the unfolded function may have, beyond a multiple of the original's.
const MOST_INSTS: usize = 100_000;
const MOST_GROWTH: usize = 8;
const LIMITS: [Limits; 2] = [
    Limits { laps: 4, known_laps: 4, width: 16, steps: 200_000 },
    Limits { laps: 2, known_laps: 2, width: 3, steps: 1_000_000 },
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

/// What `analyse` finds on the paths that can run.
pub fn refine(
    machine: &Machine,
    options: &Options,
    facts: &[Fact],
    analyse: impl Fn(&Machine) -> Found + Sync,
) -> Found {
    let (found, function) = (analyse(machine), machine.function);
    let errors = || found.hazards.iter().filter(|it| it.is_error(machine.rules));
    let narrows = errors().any(|it| it.doubt == Some(Doubt::Indexed));
    let branches = errors().next().is_some() && function.blocks.iter().any(|it| it.successors.len() > 1);
    if function.has_virtual_registers || !narrows && !branches {
        return found;
    }
    crate::smt::afresh(|| {
        let workgroup = &Workgroup::new(function, facts, Ids::Free);
        let routes = Routes::new(machine, workgroup, facts);
        Refiner { machine, options, facts, workgroup, routes }.in_rounds(&analyse, found, narrows)
    })
}

impl Refiner<'_> {
    /// Goes on from what has been found, and whether some of that rests on indexed operands.
    fn in_rounds(mut self, analyse: impl Fn(&Machine) -> Found, mut found: Found, mut narrows: bool) -> Found {
        let Refiner { machine: &Machine { function, rules, .. }, options, facts, .. } = self;
        let (mut remembered, mut unfolded) = (BTreeSet::new(), None::<Unfolded>);
        for round in 0.. {
            let refuted = self.refute(unfolded.as_ref(), &mut found.hazards);
            let before = remembered.len();
            remembered.extend(refuted.iter().flat_map(|it| &it.blocks));
            let standing = found.hazards.iter().filter(|it| it.is_certain(rules)).count();
            let is_worthwhile = standing <= refuted.len() || self.routes.asked() <= MOST_PATHS_IN_VAIN;
            let goes_on =
                (std::mem::take(&mut narrows) || remembered.len() > before && is_worthwhile) && round < MOST_ROUNDS;
            let Some(next) = goes_on.then(|| self.unfold(&remembered)).flatten() else {
                for refuted in refuted.into_iter().filter(|it| !it.needs_more_trips) {
                    found.hazards[refuted.hazard].doubt.get_or_insert(Doubt::Contradictory);
                }
                break;
            };
            found = analyse(&Machine::new(&next.function, rules));
            unfolded = Some(next);
        }
        if let Some(unfolded) = unfolded {
            if found.certified.invariants {
                let explains = options.keeps_obligations;
                found.confirm(certify_unfolding(function, rules, facts, &unfolded.certificate, explains), true);
            }
            unfolded.fold(rules, options, &mut found.hazards);
        }
        if !found.hazards.iter().any(|it| it.is_certain(rules)) {
            for hazard in found.hazards.iter_mut().filter(|it| it.doubt == Some(Doubt::Contradictory)) {
                if let Some(path) = self.routes.detour(hazard, options) {
                    (hazard.path, hazard.doubt) = (path, None);
                }
            }
        }
        found
    }

    fn refute(&mut self, unfolded: Option<&Unfolded>, hazards: &mut [Hazard]) -> Vec<Refuted> {
        let rules = self.machine.rules;
        let is_open = |it: &Hazard| it.is_error(rules) && matches!(it.doubt, None | Some(Doubt::Indexed));
        if !hazards.iter().any(is_open) {
            return Vec::new();
        }
        let own = unfolded.map(|it| Machine::new(&it.function, rules));
        let machine = own.as_ref().unwrap_or(self.machine);
        let (function, sequences) = (machine.function, Sequences::new(machine, self.options));
        let original = |block: usize| unfolded.map_or(block, |it| it.certificate.copies[block].block);
        let (mut refuted, mut asked) = (Vec::new(), FxHashMap::default());
        for (at, hazard) in hazards.iter_mut().enumerate().filter(|(_, it)| is_open(it) && !it.is_straight(function)) {
            let home = |index: usize| original(function.block_of(index));
            let ends = (hazard.producer.map(home), home(hazard.consumer), hazard.producer < Some(hazard.consumer));
            // Hazards between the same two blocks mostly have the same path, so a few of them stand for all.
            let count = asked.len();
            let seen: &mut usize = asked.entry(ends).or_default();
            *seen += 1;
            if count >= MOST_PATHS && *seen == 1 || *seen > MOST_PATHS {
                *seen = MOST_PATHS;
                continue;
            }
            witness::find_path(machine, &sequences, hazard);
            // A hazard with no branch between its ends is a fault of the code, however control gets there.
            let branches = |&block: &usize| self.machine.function.blocks[original(block)].successors.len() > 1;
            let passes_branch = blocks_of(function, &hazard.path).iter().dropping_back(1).any(branches);
            let Some(route) = passes_branch.then(|| route_through(machine, &hazard.path)).flatten() else { continue };
            let (path, lead) = (route.blocks.iter().copied().map(original).collect_vec(), route.lead);
            let Answer::Contradicts(blocks) = self.routes.ask(Route { blocks: path.clone(), ..route }) else {
                continue;
            };
            let Some(program) = self.routes.program() else { continue };
            let left = blocks.iter().flat_map(|&block| program.loops_left(block)).collect_vec();
            let starts_inside =
                hazard.producer.is_some() && program.around[path[lead]].iter().any(|it| left.contains(it));
            let is_between = |block: &usize| path[lead..path.len() - 1].contains(block);
            let tests_again = blocks.iter().any(|it| program.loops_left(*it).next().is_none() && is_between(it));
            let needs_more_trips = !(left.is_empty() || starts_inside && tests_again);
            refuted.extend((!blocks.is_empty()).then_some(Refuted { hazard: at, blocks, needs_more_trips }));
        }
        refuted
    }

    fn unfold(&self, remembered: &BTreeSet<usize>) -> Option<Unfolded> {
        let (original, rules) = (self.machine.function, self.machine.rules);
        let index: Rc<[_]> = Rc::new([rules.definition("register_index")?]);
        let indexed = original.insts.iter().positions(|inst| inst.operands.iter().any(|it| it.indexed));
        let probes = indexed.map(|at| (at, index.clone())).collect();
        let program = Program::new(original.clone(), rules, probes, |block| remembered.contains(&block), self.facts);
        let (terms, unfolding) = LIMITS.iter().find_map(|&limits| {
            let mut terms = Terms::of(self.workgroup);
            let unfolding = Unfolding::new(&program, rules, &mut terms, self.workgroup, remembered, limits)?;
            let size: usize = unfolding.places.iter().map(|it| original.blocks[it.block].insts.len()).sum();
            (size <= MOST_INSTS + MOST_GROWTH * original.insts.len() && unfolding.impossible.is_none())
                .then_some((terms, unfolding))
        })?;
        let certificate = unfolding::certificate(&unfolding, &program.live, original, terms);
        let insts = certificate.copies.iter().flat_map(|copy| original.blocks[copy.block].insts.clone()).collect();
        Some(Unfolded { function: certificate.function(original, rules), insts, certificate })
    }
}
