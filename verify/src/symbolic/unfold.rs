//! Unfolds a program into a finite graph of places, each a block with the state in which it starts.
//!
//! Every run of every wave follows edges of the graph, and at each place the registers have the values of its state,
//! for some values of the variables. An edge is left out only if its condition is 0 in all waves, or z3 shows that it
//! contradicts the facts. Facts are the user's, and the outcomes of the branches that the caller asks to remember.

use super::feasibility::Feasibility;
use super::program::Program;
use super::step::{Reading, UNFOLLOWED, Wave};
use super::term::{BY_LANE, Birth, FROM_IDS, Name, Terms, Var};
use super::widen::{Bindings, BlockState, Counter, as_sum};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use waitless_ir::Rules;
use waitless_ir::semantics::{Builder, Op, Registers, Statement, Term, WORD, Workgroup};

/// How many bits of a counter are kept above those that never change: enough for four buffers in turn.
const COUNTER_BITS: u32 = 2;

/// How deep a term may be that a lean unfolding keeps for a fact to be about.
const SIMPLE_DEPTH: u32 = 6;

/// How far states are kept apart.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The trips round a loop after which a register that has not repeated counts as a counter.
    pub laps: usize,
    /// The same for a register that a probe needs, in a loop whose number of trips is known.
    pub known_laps: usize,
    /// The states in which control may reach a block at one time.
    pub width: usize,
    /// The instructions and blocks that may be followed in all.
    pub steps: usize,
    /// Whether paths that join keep apart only constants, and the values that some fact is about.
    pub is_lean: bool,
}

pub struct Edge {
    pub to: usize,
    /// The waves that may take it, one bit each.
    pub waves: u32,
    /// For an edge that closes a loop, what the header's variables stand for.
    pub bindings: Option<Bindings>,
}

pub struct Place {
    pub block: usize,
    pub edges: SmallVec<[Edge; 2]>,
    pub readings: Vec<Reading>,
    /// Whether waves that are here together may go different ways.
    pub may_part: bool,
    /// The shape of its branch's condition, if that may go either way and does not depend on ids.
    pub test: Option<u64>,
    /// Whether its branch depends on an id that is not known.
    pub uses_free_id: bool,
    pub state: BlockState,
    /// The place from which it was first reached.
    parent: Option<usize>,
}

/// The places of a program. Place 0 is its start.
pub struct Unfolding {
    pub places: Vec<Place>,
    /// The user's facts about the start.
    pub premises: Vec<Term>,
    /// A fact of the user's that holds in no run.
    pub impossible: Option<String>,
}

struct Arrival {
    from: Option<usize>,
    state: BlockState,
    edge: Edge,
}

/// What one pass over a program leaves to the next.
#[derive(Default)]
struct Learnt<'u> {
    feasibility: Feasibility,
    /// The counters of each loop.
    counters: FxHashMap<(usize, u16), Counter>,
    /// The loops that have been left on a condition that is not known.
    open_loops: FxHashSet<usize>,
    /// Whether each of the user's facts that has been met has been able to hold.
    held: BTreeMap<&'u str, bool>,
}

struct Unfolder<'u> {
    program: &'u Program,
    rules: &'u Rules,
    terms: &'u mut Terms,
    remembered: &'u BTreeSet<usize>,
    limits: Limits,
    learnt: Learnt<'u>,
    premises: Vec<Term>,
    places: Vec<Place>,
    waiting: BTreeMap<usize, Vec<Arrival>>,
}

impl Unfolding {
    /// Unfolds a program, remembering the branches of some blocks. Gives up beyond the limit on steps.
    pub fn new(
        program: &Program,
        rules: &Rules,
        terms: &mut Terms,
        workgroup: &Workgroup,
        remembered: &BTreeSet<usize>,
        limits: Limits,
    ) -> Option<Unfolding> {
        let (wave, premises) = Wave::start(program, rules, terms, workgroup);
        let values = program.live[0].iter().map(|word| wave.registers[word]).collect();
        let (start, (learnt, places, waiting)) = (BlockState { values, facts: Vec::new() }, Default::default());
        let mut unfolder = Unfolder { program, rules, terms, remembered, limits, learnt, premises, places, waiting };
        while !unfolder.explore(&start)? {}
        let Unfolder { places, premises, learnt: Learnt { held, mut feasibility, .. }, terms, .. } = unfolder;
        let contradictory = !premises.is_empty() && !feasibility.may_hold_together(terms, premises.clone());
        let about_start =
            || program.statements.iter().filter(|it| it.index.is_none()).map(|it| &it.text).join("` with `");
        let never_held = held.into_iter().find_map(|(text, has_held)| (!has_held).then(|| text.to_owned()));
        Some(Unfolding { places, premises, impossible: contradictory.then(about_start).or(never_held) })
    }

    /// A term from after an edge, in the variables from before it. What the edge does not explain gets `instance`.
    pub fn before(&self, program: &Program, terms: &mut Terms, edge: &Edge, term: Term, instance: u32) -> Term {
        let Some(bindings) = &edge.bindings else { return term };
        let is_reborn = |var: Var| var.instance == 0 && program.loops_around(var).contains(&self.places[edge.to].block);
        let mut renamed = terms.renaming(term, instance, is_reborn);
        renamed.extend(bindings.iter().copied());
        terms.replace(term, &mut renamed)
    }
}

impl Unfolder<'_> {
    /// Builds the graph. Says false if it has found a new counter, and has to start again.
    fn explore(&mut self, start: &BlockState) -> Option<bool> {
        let mut known: FxHashMap<usize, FxHashMap<BlockState, usize>> = FxHashMap::default();
        let edge = Edge { to: 0, waves: u32::MAX, bindings: None };
        (self.places, self.waiting) =
            (Vec::new(), BTreeMap::from([(0, vec![Arrival { from: None, state: start.clone(), edge }])]));
        while let Some((rank, mut arrivals)) = self.waiting.pop_first() {
            let block = self.program.graph.order[rank];
            let known = known.entry(block).or_default();
            if self.limits.is_lean {
                self.merge_untested(block, &mut arrivals);
            }
            self.narrow(block, &mut arrivals, known);
            for Arrival { from, state, edge } in arrivals {
                let to = known.get(&state).copied().unwrap_or(self.places.len());
                if to == self.places.len() {
                    if edge.bindings.is_some() && self.finds_counter(block, from, &state) {
                        return Some(false);
                    }
                    self.limits.steps = self.limits.steps.checked_sub(self.program.needed[block].len() + 4)?;
                    known.insert(state.clone(), to);
                    self.visit(block, state, from);
                }
                from.into_iter().zip([Edge { to, ..edge }]).for_each(|(from, edge)| self.places[from].edges.push(edge));
            }
        }
        Some(true)
    }

    /// Gives up each value that differs between the arrivals, unless it is a constant or a fact is about it. Before a
    /// branch is remembered, the same goes for a long sum or choice of which no bit is known, so that facts stay simple.
    fn merge_untested(&mut self, block: usize, arrivals: &mut [Arrival]) {
        let is_remembered = self.remembered.contains(&block);
        if arrivals.len() == 1 && !is_remembered || arrivals.iter().any(|it| it.edge.bindings.is_some()) {
            return;
        }
        for (place, &word) in self.program.live[block].iter().enumerate() {
            let (terms, values) = (&*self.terms, || arrivals.iter().map(|it| it.state.values[place]));
            let is_tested =
                |state: &BlockState| state.facts.iter().any(|&fact| terms.share_variable(fact, state.values[place]));
            let is_involved = |value: Term| {
                is_remembered && terms.depth(value) > SIMPLE_DEPTH && terms.bounds(value).known_low() == 0
            };
            let is_kept = values().all_equal() && !values().any(is_involved)
                || values().any(|it| terms.value(it).is_some())
                || self.program.probed[block].has(word)
                || arrivals.iter().any(|it| is_tested(&it.state));
            if !is_kept {
                arrivals.iter_mut().for_each(|it| it.state.merge(self.program, self.terms, block, place));
            }
        }
        arrivals.iter_mut().for_each(|it| it.state.tidy(self.terms));
    }

    /// Gives up facts and values, those that vary most first, until few of the states are new.
    fn narrow(&mut self, block: usize, arrivals: &mut [Arrival], known: &FxHashMap<BlockState, usize>) {
        let is_full = known.len() > self.limits.known_laps + self.limits.laps * self.limits.width;
        let new = |arrivals: &[Arrival]| {
            arrivals.iter().map(|it| &it.state).filter(|&it| !known.contains_key(it)).unique().count()
        };
        if is_full && new(arrivals) > 0 {
            let first = known.iter().min_by_key(|&(_, place)| place).map_or(&[][..], |(state, _)| &state.values);
            let states = || known.keys().chain(arrivals.iter().map(|it| &it.state));
            let varying = (0..first.len()).filter(|&at| states().any(|it| it.values[at] != first[at])).collect_vec();
            for arrival in arrivals.iter_mut() {
                arrival.state.facts.clear();
                varying.iter().for_each(|&place| arrival.state.merge(self.program, self.terms, block, place));
            }
        }
        let mut candidates = (0..self.program.live[block].len()).collect_vec();
        while arrivals.len() > self.limits.width && new(arrivals) > self.limits.width {
            let variety = |&place: &usize| arrivals.iter().map(|it| it.state.values[place]).unique().count();
            candidates.retain(|place| variety(place) > 1);
            let is_probed = |place: usize| self.program.probed[block].has(self.program.live[block][place]);
            let worst = candidates.iter().position_max_by_key(|&place| (!is_probed(place), variety(&place)));
            let facts = arrivals.iter().flat_map(|it| it.state.facts.iter().copied()).counts();
            let oldest = facts.into_iter().filter_map(|(fact, count)| (count < arrivals.len()).then_some(fact)).min();
            let values_fit = arrivals.iter().map(|it| &it.state.values).unique().count() <= self.limits.width;
            match (worst, oldest) {
                (_, Some(fact)) if values_fit || worst.is_none() => {
                    arrivals.iter_mut().for_each(|it| it.state.facts.retain(|&it| it != fact))
                }
                (Some(worst), _) => {
                    let place = candidates.remove(worst);
                    for arrival in arrivals.iter_mut() {
                        arrival.state.merge(self.program, self.terms, block, place);
                        arrival.state.tidy(self.terms);
                    }
                }
                _ => break,
            }
        }
    }

    /// Looks for registers that have had a new value on each of many trips round a loop.
    fn finds_counter(&mut self, header: usize, from: Option<usize>, state: &BlockState) -> bool {
        let trail = std::iter::successors(from, |&place| self.places[place].parent).map(|place| &self.places[place]);
        let inside = trail.take_while(|place| self.program.around[place.block].contains(&header));
        let laps = inside.filter(|place| place.block == header).map(|place| &place.state).collect_vec();
        if laps.len() < self.limits.laps {
            return false;
        }
        let is_new = |&(at, word): &(usize, &u16)| {
            !self.learnt.counters.contains_key(&(header, *word))
                && laps.iter().all(|lap| lap.values[at] != state.values[at])
        };
        let new =
            self.program.live[header].iter().enumerate().filter(is_new).map(|(at, &word)| (at, word)).collect_vec();
        let is_probed = |word: u16| self.program.probed[header].has(word);
        let may_end = !self.learnt.open_loops.contains(&header) && laps.len() < self.limits.known_laps;
        if may_end && new.iter().any(|&(_, word)| is_probed(word)) {
            return false;
        }
        for &(at, word) in &new {
            let values = laps.iter().copied().chain([state]).map(|lap| self.terms.bounds(lap.values[at]));
            let steady = values.reduce(|all, more| all.union(more)).map_or(0, |all| all.known_low());
            let sums = [state].into_iter().chain(laps.iter().copied()).map(|lap| as_sum(self.terms, lap.values[at]));
            let step = |((base, new), (old_base, old)): ((Term, u64), _)| {
                (base == old_base).then(|| new.wrapping_sub(old) & WORD)
            };
            let step = sums.tuple_windows().map(step).dedup().exactly_one().ok().flatten();
            let kept = steady + if is_probed(word) { COUNTER_BITS } else { 0 };
            self.learnt.counters.insert((header, word), Counter { kept, step });
        }
        !new.is_empty()
    }

    /// Adds a place, runs its block, and sends what results to the successors.
    fn visit(&mut self, block: usize, state: BlockState, parent: Option<usize>) {
        let (program, here) = (self.program, self.places.len());
        let registers = program.live[block].iter().copied().zip(state.values.iter().copied()).collect();
        let mut wave = Wave::new(program, self.rules, self.terms, registers);
        let (mut facts, mut readings): (Rc<[Term]>, _) = (state.facts.as_slice().into(), Vec::new());
        for &at in &program.needed[block] {
            let wave = wave.at(at);
            for Statement { formula, text, .. } in program.statements.iter().filter(|it| it.index == Some(at)) {
                let Some(fact) = wave.stated(formula, self.rules) else { continue };
                *self.learnt.held.entry(text).or_default() |=
                    self.learnt.feasibility.may_hold(wave.terms, &self.premises, &facts, fact);
                facts = facts.iter().copied().chain([fact]).collect();
            }
            readings.extend(program.probes.get(&at).map(|probes| wave.read(probes, facts.clone())));
            wave.step();
        }
        let condition = wave.condition(block);
        let Wave { registers, terms, .. } = wave;
        let about_waves =
            facts.iter().copied().filter(|&it| terms.table(it).is_some() && !terms.is(it, BY_LANE)).collect_vec();
        let among = about_waves.into_iter().fold(Terms::ONE, |all, fact| terms.binary(Op::And, all, fact));
        let mut ways: SmallVec<[(usize, u32, Option<Term>); 2]> = SmallVec::new();
        for &next in &program.graph.successors[block] {
            let is_taken = program.function.blocks[block].taken == Some(next);
            let holds = condition.map(|taken| if is_taken { taken } else { terms.not(taken) });
            let holds = holds.map(|it| if terms.table(it).is_some() { terms.binary(Op::And, it, among) } else { it });
            let is_excluded = holds.is_some_and(|it| facts.contains(&terms.not(it)));
            let may_not_follow =
                |it| is_excluded || !self.learnt.feasibility.may_follow(terms, &self.premises, &facts, it);
            let waves = match holds.and_then(|it| terms.table(it)) {
                Some(table) => (0..terms.waves).fold(0, |waves, wave| waves | (table.at(wave, 0) as u32) << wave),
                None if holds.is_some_and(may_not_follow) => 0,
                None => u32::MAX,
            };
            ways.extend((waves != 0).then_some((next, waves, holds)));
        }
        let is_open = ways.len() > 1;
        if is_open && condition.is_none_or(|it| terms.table(it).is_none()) {
            self.learnt.open_loops.extend(program.loops_left(block));
        }
        for (next, waves, holds) in ways {
            let unfollowed = |word| Var::of_word(Birth::Block(block), Name::Held(word), word, UNFOLLOWED);
            let value = |&word: &u16| registers.get(&word).copied().unwrap_or_else(|| terms.variable(unfollowed(word)));
            let values = program.live[next].iter().map(value).collect();
            let learnt = holds.filter(|_| is_open && self.remembered.contains(&block));
            let mut state = BlockState { values, facts: facts.iter().copied().chain(learnt).collect() };
            let closes_loop = program.around[block].contains(&next);
            let bindings = closes_loop.then(|| state.go_round(program, terms, next, &self.learnt.counters));
            state.tidy(terms);
            let arrival = Arrival { from: Some(here), state, edge: Edge { to: 0, waves, bindings } };
            self.waiting.entry(program.graph.rank[next]).or_default().push(arrival);
        }
        let may_part =
            is_open && (program.taint.tests_parted[block] || condition.is_none_or(|it| terms.is(it, FROM_IDS)));
        let test = condition.filter(|_| is_open && !may_part).map(|it| terms.shape(it, &mut FxHashMap::default()));
        let uses_free_id = condition.is_some_and(|it| terms.uses_free_id(it));
        let edges = SmallVec::new();
        self.places.push(Place { block, edges, readings, may_part, test, uses_free_id, state, parent });
    }
}
