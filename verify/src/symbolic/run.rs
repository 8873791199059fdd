//! Follows one path exactly: each load and each unknown result has a variable of its own each time that it runs.

use super::program::Program;
use super::step::Wave;
use super::term::{BY_LANE, Birth, Terms};
use super::unfold::Reading;
use rustc_hash::FxHashMap;
use waitless_ir::Rules;
use waitless_ir::semantics::{Builder, Registers, Term, Workgroup};

/// A branch on a deeper term over the data of all lanes is left free to go either way: z3 would take too long.
const DEEPEST_VOTE: u32 = 24;
/// How many loops of one path may be taken to run on.
const MOST_SKIPS: usize = 32;

/// What holds when a wave takes a path.
pub struct Run {
    /// The condition of each branch on it, with the branch's block.
    pub conditions: Vec<(usize, Term)>,
    /// The user's facts on it.
    pub facts: Vec<Term>,
    /// The values of the probes that were asked for.
    pub readings: Vec<Reading>,
    /// The places in the path at which a trip starts that leaves its loop too early.
    early_trips: Vec<usize>,
}

impl Run {
    /// Follows a path of blocks from the entry, and reads some instructions, each at its block's place in the path.
    /// A loop that is left before its count is up is taken to have run on, with unknown results, if its last trip
    /// starts within the first `lead` blocks or directly after them.
    pub fn new(
        program: &Program,
        rules: &Rules,
        terms: &mut Terms,
        workgroup: &Workgroup,
        path: &[usize],
        lead: usize,
        wanted: &[(usize, usize)],
    ) -> Run {
        let mut skips = Vec::new();
        loop {
            let run = Run::follow(program, rules, terms, workgroup, path, &skips, wanted);
            match run.early_trips.iter().find(|&&start| start <= lead && !skips.contains(&start)) {
                Some(&start) if skips.len() < MOST_SKIPS => skips.push(start),
                _ => return run,
            }
        }
    }

    /// Follows a path on which further trips run before the headers at the places `skips`.
    fn follow(
        program: &Program,
        rules: &Rules,
        terms: &mut Terms,
        workgroup: &Workgroup,
        path: &[usize],
        skips: &[usize],
        wanted: &[(usize, usize)],
    ) -> Run {
        let (mut wave, facts) = Wave::start(program, rules, terms, workgroup);
        let mut run = Run { conditions: Vec::new(), facts, readings: Vec::new(), early_trips: Vec::new() };
        let mut visits: FxHashMap<usize, u32> = FxHashMap::default();
        for (position, &block) in path.iter().enumerate() {
            if skips.contains(&position) {
                wave.instance = u32::MAX - position as u32;
                wave.forget_loop(block);
            }
            wave.instance = *visits.entry(block).and_modify(|count| *count += 1).or_default();
            for &at in &program.needed[block] {
                let (wave, stated) = (wave.at(at), program.statements.iter().filter(|it| it.index == Some(at)));
                run.facts.extend(stated.filter_map(|it| wave.stated(&it.formula, rules)));
                if let Some(probes) = program.probes.get(&at).filter(|_| wanted.contains(&(position, at))) {
                    run.readings.push(Reading {
                        inst: at,
                        values: wave.probe(probes),
                        active: wave.active(),
                        facts: [].into(),
                    });
                }
                wave.step();
            }
            let Some((&next, taken)) = path.get(position + 1).and_then(|next| Some((next, wave.condition(block)?)))
            else {
                continue;
            };
            let holds = if program.function.blocks[block].taken == Some(next) { taken } else { wave.terms.not(taken) };
            let left = program.around[block]
                .iter()
                .find(|header| holds == Terms::ZERO && !program.around[next].contains(header));
            run.early_trips.extend(left.and_then(|header| path[..=position].iter().rposition(|it| it == header)));
            let is_hard = wave.terms.depth(holds) > DEEPEST_VOTE
                && wave.terms.vars(holds).any(|var| var.flags & BY_LANE != 0 && var.birth != Birth::Entry);
            run.conditions.extend((holds != Terms::ONE && !is_hard).then_some((block, holds)));
        }
        run
    }
}
