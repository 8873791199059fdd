//! Follows one path exactly: each load and each unknown result has a variable of its own each time that it runs.

use super::launch::Launch;
use super::program::Program;
use super::step::Wave;
use super::term::{Term, Terms};
use super::unfold::Reading;
use rustc_hash::FxHashMap;
use waitless_ir::Rules;

/// What holds when a wave takes a path.
pub struct Run {
    /// The condition of each branch on it, with the branch's block.
    pub conditions: Vec<(usize, Term)>,
    /// The user's facts on it.
    pub facts: Vec<Term>,
    /// The values of the probes that were asked for.
    pub readings: Vec<Reading>,
}

impl Run {
    /// Follows a path of blocks from the entry, and reads some instructions, each at its block's place in the path.
    /// A loop that the first `lead` blocks leave before its count is up is taken to run on, with unknown results.
    pub fn new(
        program: &Program,
        rules: &Rules,
        terms: &mut Terms,
        launch: &Launch,
        path: &[usize],
        lead: usize,
        wanted: &[(usize, usize)],
    ) -> Run {
        let (mut wave, facts) = Wave::start(program, rules, terms, launch);
        let mut run = Run { conditions: Vec::new(), facts, readings: Vec::new() };
        let mut visits: FxHashMap<usize, u32> = FxHashMap::default();
        for (position, &block) in path.iter().enumerate() {
            wave.instance = *visits.entry(block).and_modify(|count| *count += 1).or_default();
            for &at in &program.needed[block] {
                let stated = program.facts.iter().filter(|it| it.0 == Some(at));
                run.facts.extend(stated.filter_map(|it| wave.fact(at, &it.1)));
                if let Some(probes) = program.probes.get(&at).filter(|_| wanted.contains(&(position, at))) {
                    run.readings.push(Reading {
                        inst: at,
                        values: wave.probe(at, probes),
                        active: wave.active(at),
                        facts: [].into(),
                    });
                }
                wave.step(at);
            }
            let Some((&next, taken)) = path.get(position + 1).and_then(|next| Some((next, wave.condition(block)?)))
            else {
                continue;
            };
            let holds = if program.function.blocks[block].taken == Some(next) { taken } else { wave.terms.not(taken) };
            match program.around[block].iter().find(|header| !program.around[next].contains(header)) {
                Some(&header) if holds == Terms::ZERO && position < lead => {
                    wave.instance = u32::MAX - position as u32;
                    wave.forget_loop(header);
                }
                _ if holds == Terms::ONE => {}
                _ => run.conditions.push((block, holds)),
            }
        }
        run
    }
}
