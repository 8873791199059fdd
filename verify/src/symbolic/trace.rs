//! Follows one path exactly: each load and each unknown result has a variable of its own each time that it runs.

use super::program::Program;
use super::step::{Reading, Wave};
use super::term::{BY_LANE, Birth, Terms};
use rustc_hash::FxHashMap;
use waitless_ir::Rules;
use waitless_ir::semantics::{Builder, Registers, Term, Workgroup};

/// A branch on a deeper term over the data of all lanes is left free to go either way: z3 would take too long.
const DEEPEST_VOTE: u32 = 24;
/// How many loops of one path may be taken to run on.
const MOST_SKIPS: usize = 32;

/// A path of blocks from the entry.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub blocks: Vec<usize>,
    /// How many of them only lead up to what is of interest.
    pub lead: usize,
    /// The instructions whose probes are read, each behind its block's place in the path.
    pub wanted: Vec<(usize, usize)>,
}

/// The condition under which the branch of a block goes a route's way.
pub struct Branch {
    pub block: usize,
    pub holds: Term,
}

/// What holds when a wave takes a route.
#[derive(Default)]
pub struct Trace {
    pub branches: Vec<Branch>,
    /// The user's facts on it.
    pub facts: Vec<Term>,
    /// The values of the probes that were asked for.
    pub readings: Vec<Reading>,
    /// The places in the path at which a trip starts that leaves its loop too early.
    early_trips: Vec<usize>,
}

impl Trace {
    /// Follows a route. A loop that is left before its count is up is taken to have run on, with unknown results, if
    /// its last trip starts within the route's lead or directly after it.
    pub fn new(program: &Program, rules: &Rules, terms: &mut Terms, workgroup: &Workgroup, route: &Route) -> Trace {
        let mut skips = Vec::new();
        loop {
            let (wave, facts) = Wave::start(program, rules, terms, workgroup);
            let run = Trace { facts, ..Trace::default() }.follow(wave, route, &skips);
            match run.early_trips.iter().find(|&&start| start <= route.lead && !skips.contains(&start)) {
                Some(&start) if skips.len() < MOST_SKIPS => skips.push(start),
                _ => return run,
            }
        }
    }

    /// Follows a path on which further trips run before the headers at the places `skips`.
    fn follow(mut self, mut wave: Wave, Route { blocks: path, wanted, .. }: &Route, skips: &[usize]) -> Trace {
        let Wave { program, rules, .. } = wave;
        let mut visits: FxHashMap<usize, u32> = FxHashMap::default();
        for (position, &block) in path.iter().enumerate() {
            if skips.contains(&position) {
                wave.instance = u32::MAX - position as u32;
                wave.forget_loop(block);
            }
            wave.instance = *visits.entry(block).and_modify(|count| *count += 1).or_default();
            for &at in &program.needed[block] {
                let (wave, stated) = (wave.at(at), program.statements.iter().filter(|it| it.index == Some(at)));
                self.facts.extend(stated.filter_map(|it| wave.stated(&it.formula, rules)));
                if let Some(probes) = program.probes.get(&at).filter(|_| wanted.contains(&(position, at))) {
                    self.readings.push(wave.read(probes, [].into()));
                }
                wave.step();
            }
            let Some(&next) = path.get(position + 1) else { break };
            let Some(taken) = wave.condition(block) else { continue };
            let holds = if program.function.blocks[block].taken == Some(next) { taken } else { wave.terms.not(taken) };
            let left =
                program.around[block].iter().find(|it| holds == Terms::ZERO && !program.around[next].contains(it));
            self.early_trips.extend(left.and_then(|header| path[..=position].iter().rposition(|it| it == header)));
            let is_hard = wave.terms.depth(holds) > DEEPEST_VOTE
                && wave.terms.vars(holds).any(|var| var.flags & BY_LANE != 0 && var.birth != Birth::Entry);
            self.branches.extend((holds != Terms::ONE && !is_hard).then_some(Branch { block, holds }));
        }
        self
    }
}
