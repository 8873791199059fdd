//! Runs both programs side by side, region by region, and then proves what their effects have left to prove.

use super::alias::{Aliasing, LANES};
use super::branches::{TESTS_EXEC, TESTS_VCC};
use super::compare::{Goal, Prover, Subject};
use super::depth::Depth;
use super::effect::{Effect, Kind};
use super::execute::Executor;
use super::findings::Findings;
use super::options::Options;
use super::order::Review;
use super::partners::{Choice, Partners, goals, is_identical};
use super::regions::{Mismatch, Regions};
use super::state::{Layout, RegisterFile};
use super::term::{Arena, Side};
use super::threads::in_all_lanes;
use itertools::Itertools;
use waitless_ir::semantics::{Place, Words};
use waitless_ir::{Class, Function, Inst, Role, Rules, Trait, Value};

/// After this many differences in values, the rest are likely to be their consequences.
const MOST_LISTED: usize = 10;

/// What is left to prove or to report once all regions have run.
#[derive(Default)]
struct Agenda {
    goals: Vec<Goal>,
    /// The goals that say that both programs branch alike.
    conditions: Vec<Goal>,
    /// For each side, the effects without a partner, with their regions.
    unpaired: [Vec<(usize, Effect)>; 2],
    /// How many effects have been numbered.
    numbers: u32,
}

struct Lockstep<'r> {
    functions: [&'r Function; 2],
    rules: &'r Rules,
    options: &'r Options,
    regions: &'r Regions,
    arena: Arena,
    agenda: Agenda,
    /// How many `IMPLICIT_DEF`s each side has run, if they are paired in their order.
    undefined: [Option<u64>; 2],
    choice: Choice,
    /// At [`Depth::Threads`], the instructions of each side that run in all the lanes of their block.
    in_all_lanes: Option<[Vec<bool>; 2]>,
    outcome: &'r mut Findings,
}

fn last_line(function: &Function, block: usize) -> u32 {
    function.insts[..function.blocks[block].insts.end].last().map_or(function.line, |inst| inst.line)
}

/// Pairs the control flow, or says why that fails.
pub fn regions(functions: [&Function; 2], rules: &Rules, outcome: &mut Findings) -> Option<Regions> {
    let lines = |blocks: [usize; 2]| [0, 1].map(|side| last_line(functions[side], blocks[side]));
    match Regions::pair(functions, rules) {
        Ok(regions) => return Some(regions),
        Err(Mismatch::Retargeted(blocks)) => {
            let [before, after] = lines(blocks);
            outcome.differ("control-differs", "this branch leads to another block", &[before], &[after]);
        }
        Err(Mismatch::Unlike(blocks)) => {
            let [before, after] = lines(blocks);
            outcome.undecided(after, format!("the control flow does not match that at line {before} of BEFORE"));
        }
    }
    None
}

/// Compares values, bytes and the order of issue.
pub fn compare(
    functions: [&Function; 2],
    regions: &Regions,
    rules: &Rules,
    options: &Options,
    (choice, depth): (Choice, Depth),
    outcome: &mut Findings,
) {
    let defined = functions.map(|function| {
        let insts = function.insts.iter().filter(|it| it.plays(Role::ImplicitDef));
        insts.flat_map(|it| &it.operands).flat_map(|it| it.value.places()).sorted().collect_vec()
    });
    let undefined = [(defined[0] != defined[1] && defined[0].len() == defined[1].len()).then_some(0); 2];
    let (layout, mut arena) = (Layout::new(functions, regions), Arena::new(functions[0].target.wave_size(), depth));
    let mut states = [Side::Before, Side::After].map(|side| {
        let mut state = RegisterFile::new(functions[side as usize], side, &layout, regions.insts.len(), &mut arena);
        state.masks_copies = choice == Choice::MaskedCopies;
        state.read_across_lanes = super::threads::read_across_lanes(functions[side as usize], rules);
        state
    });
    arena.computable = (choice == Choice::DoubtedNames).then(Default::default);
    outcome.fingerprints = functions.map(|it| vec![0; it.insts.len()]);
    let agenda = Agenda::default();
    let in_all_lanes = (depth == Depth::Threads).then(|| functions.map(|it| in_all_lanes(it, rules)));
    let mut run =
        Lockstep { functions, rules, options, regions, arena, agenda, undefined, choice, in_all_lanes, outcome };
    for state in &mut states {
        run.arena.side = state.side;
        run.executor(state, None).launch(regions);
    }
    regions.graph.order.iter().for_each(|&region| run.region(&mut states, region));
    // Differences in values come first, as a wrong address also upsets the choice of partners.
    let later = std::mem::take(&mut run.outcome.differences);
    let mut prover = Prover::new(&mut run.arena, &states, regions, run.outcome);
    let open = prover.outcome.unknowns.len();
    run.agenda.conditions.iter().for_each(|&goal| prover.prove(goal));
    // If a condition may have been turned round, the wrong regions may have been compared.
    if prover.outcome.unknowns.len() > open && prover.outcome.differences.is_empty() {
        return;
    }
    for &goal in &run.agenda.goals {
        let has_failed = !prover.outcome.differences.is_empty() || prover.outcome.unknowns.len() > open;
        if prover.outcome.differences.len() < MOST_LISTED
            && !(has_failed && (options.stops_early || depth > Depth::Names))
        {
            prover.prove(goal);
        }
    }
    run.report_unpaired();
    run.outcome.differences.extend(later);
}

impl<'r> Lockstep<'r> {
    fn region(&mut self, states: &mut [RegisterFile<'r>; 2], region: usize) {
        let (mut partners, insts) = (Partners::default(), &self.regions.insts[region]);
        partners.mixes_segments = self.choice == Choice::AnySegment;
        partners.takes_loads_as_plain = self.choice == Choice::PlainRepeats;
        partners.keeps_order = self.arena.depth == Depth::Threads;
        self.arena.rank = self.regions.graph.rank[region] + 1;
        self.arena.is_in_loop = self.regions.is_in_loop(region);
        for (side, state) in states.iter_mut().enumerate() {
            let function = self.functions[side];
            self.arena.side = state.side;
            self.arena.line = insts[side].first().map_or(function.line, |&it| function.insts[it].line);
            let (regions, functions) = (self.regions, self.functions);
            self.executor(state, None).enter(regions, region, functions);
            let mut since_pc = None;
            for (at, &index) in insts[side].iter().enumerate() {
                let inst = &function.insts[index];
                if inst.plays(Role::Phi) {
                    self.phi(state, region, inst);
                    continue;
                }
                // A load that looks plain may be an atomic one that a wait orders.
                if side == 0 && !self.options.check.plain_accesses && self.rules.meaning(inst).is(Class::PureWait) {
                    partners.repeats_from = partners.expected.len();
                }
                if let Some(in_all_lanes) = &self.in_all_lanes {
                    state.masks_copies = !in_all_lanes[side][index];
                }
                let mut executor = self.executor(state, since_pc);
                executor.arena.line = inst.line;
                let fingerprint = executor.fingerprint(inst);
                let effects = executor.step(inst, index);
                since_pc = executor.since_pc;
                self.outcome.fingerprints[side][index] = fingerprint;
                if !effects.is_empty() {
                    let number =
                        |effect: &Effect| self.pair(&mut partners, effect.clone(), side, &insts[side][at + 1..]);
                    let numbers = effects.iter().map(number).collect_vec();
                    self.executor(state, since_pc).finish(inst, &effects, &numbers);
                }
            }
            state.exits[region] = std::mem::take(&mut state.row);
        }
        self.fall_off(states, region);
        let ([before, after], rules, last) = (self.functions, self.rules, self.regions.last[region][1]);
        let aliasing = Aliasing { function: before, rules, options: self.options, arena: &self.arena };
        Review { aliasing, before, after, rules, insts, last, partners: &partners, outcome: self.outcome }.run();
        let may_go = |inst: &Inst| inst.plays(Role::AtomicFence) || self.rules.meaning(inst).is(Class::FreesRegisters);
        let missing =
            partners.expected.into_iter().filter(|it| it.partner.is_none() && !it.is_needless).map(|it| it.effect);
        let missing = missing.filter(|it| !may_go(&self.functions[0].insts[it.inst]));
        self.agenda.unpaired[0].extend(missing.map(|it| (region, it)));
        self.agenda.unpaired[1].extend(partners.extra.into_iter().map(|it| (region, it)));
    }

    /// Assembly that runs off its end, as a shader does into its epilogue, hands over every register.
    fn fall_off(&mut self, states: &[RegisterFile; 2], region: usize) {
        let before = self.functions[0];
        let last = before.insts[before.blocks[self.regions.last[region][0]].insts.clone()].last();
        let is_ended = last.is_some_and(|it| it.is(Trait::Returns) || it.is(Trait::Branch) || it.is(Trait::Call));
        if self.regions.graph.successors[region].is_empty() && !is_ended && !states[0].is_mir() {
            let lines = [0, 1].map(|side| last_line(self.functions[side], self.regions.last[region][side]));
            let goal = |(slot, &place): (usize, &Place)| Goal {
                terms: states.each_ref().map(|it| it.exits[region][slot]),
                lines,
                subject: Subject::Register(place),
                is_doubtful: false,
            };
            self.agenda.goals.extend(states[0].layout.places.iter().enumerate().map(goal));
        }
    }

    fn executor<'e>(&'e mut self, state: &'e mut RegisterFile<'r>, since_pc: Option<(u32, u8)>) -> Executor<'e, 'r> {
        let undefined = self.undefined[state.side as usize].as_mut();
        Executor { undefined, since_pc, ..Executor::new(state, &mut self.arena, self.rules) }
    }

    fn phi(&mut self, state: &mut RegisterFile<'r>, region: usize, inst: &'r Inst) {
        let Some(result @ Value::Virtual(reg)) = inst.operands.first().map(|it| it.value) else {
            return self.outcome.undecided(inst.line, "this PHI defines no virtual register");
        };
        if state.phis.insert(reg.id, inst).is_some() {
            self.outcome.undecided(inst.line, "another PHI defines the same register");
        }
        self.arena.line = inst.line;
        let words: Words =
            result.places().map(|place| state.phi(self.regions, region, place, &[], &mut self.arena)).collect();
        self.executor(state, None).commit(inst, smallvec::smallvec![(result, words, None)]);
    }

    /// Records an effect, and returns the number of its values. `rest` is what follows it in its region.
    fn pair(&mut self, partners: &mut Partners, effect: Effect, side: usize, rest: &[usize]) -> u32 {
        let ([before, after], rules) = (self.functions, self.rules);
        self.agenda.numbers += 1;
        if side == 0 {
            let aliasing = Aliasing { function: before, rules, options: self.options, arena: &self.arena };
            let is_shared = before.insts[effect.inst].is(Trait::Global);
            let number = partners.expect(effect, self.agenda.numbers, &aliasing);
            if let Some(((store, word), load)) = partners.stored_before(&aliasing).zip(partners.expected.last_mut()) {
                (load.is_needless, load.store) = (true, Some(store));
                self.arena.forwarded[side].insert(number, word);
                is_shared.then(|| self.outcome.assume(LANES));
            }
            return number;
        }
        let inst = &after.insts[effect.inst];
        let next = || rest.iter().map(|&it| &after.insts[it]).find(|it| !rules.meaning(it).is(Class::NoEffect));
        if rules.meaning(inst).is(Class::FreesRegisters)
            && next().is_some_and(|it| rules.meaning(it).is(Class::ProgramEnd))
        {
            let own = partners.expected.iter_mut().find(|it| it.partner.is_none() && is_identical(&it.effect, &effect));
            own.into_iter().for_each(|it| it.partner = Some(effect.clone()));
            return self.agenda.numbers;
        }
        let is_repeated = || {
            let only_orders =
                |it: &&Inst| rules.meaning(it).is(Class::OnlyOrders) || rules.meaning(it).is(Class::NoEffect);
            rest.iter().map(|&it| &after.insts[it]).take_while(only_orders).any(|it| it.same_as(inst))
        };
        let is_new = self.choice == Choice::LastCacheOperation && is_repeated();
        let Some(found) = (!is_new).then(|| partners.find(&effect, inst, rules, &self.arena)).flatten() else {
            match rules.meaning(inst).is(Class::OnlyOrders) {
                true => self.outcome.controls_caches |= rules.meaning(inst).is(Class::CacheControl),
                false => partners.extra.push(effect),
            }
            return self.agenda.numbers;
        };
        let stored = partners.expected[found].store.and_then(|it| partners.expected[it].partner.as_ref()?.data.first());
        self.arena.forwarded[side].extend(stored.map(|&(word, _)| (partners.expected[found].number, word)));
        let expected = &mut partners.expected[found];
        let Agenda { conditions, goals: others, .. } = &mut self.agenda;
        let list = if matches!(effect.kind, Kind::Branch(_)) { conditions } else { others };
        list.extend(goals(&expected.effect, &effect, [before.insts[expected.effect.inst].line, inst.line]));
        expected.partner = Some(effect);
        expected.number
    }

    fn report_unpaired(&mut self) {
        let [missing, extra] = &self.agenda.unpaired;
        let line = |side: usize, effect: &Effect| self.functions[side].insts[effect.inst].line;
        let counterpart = |region: usize, effect: &Effect, others: &[(usize, Effect)]| {
            let alike = others.iter().filter(|(other, it)| *other != region && it.kind == effect.kind);
            alike.take(MOST_LISTED).any(|&(other, _)| self.regions.run_alike(region, other))
        };
        for (region, effect) in missing.iter().unique_by(|(_, effect)| effect.inst).take(MOST_LISTED) {
            let nearest = extra.iter().find(|(other, _)| other == region).map(|(_, it)| line(1, it));
            let after = nearest.unwrap_or_else(|| last_line(self.functions[1], self.regions.last[*region][1]));
            if counterpart(*region, effect, extra) {
                let reason = format!("line {} of BEFORE seems to have moved to another block", line(0, effect));
                self.outcome.undecided(after, reason);
                continue;
            }
            let tests_mask = |it: &Effect| matches!(it.kind, Kind::Branch(TESTS_VCC | TESTS_EXEC));
            if tests_mask(effect) && extra.iter().any(|(other, it)| other == region && tests_mask(it)) {
                let reason = format!("line {} of BEFORE tests another mask, which may be the same", line(0, effect));
                self.outcome.undecided(after, reason);
                continue;
            }
            let (rule, message) = match nearest {
                Some(_) => ("effect-differs", "these differ in their operation, address space, format or operands"),
                None => ("effect-lost", "AFTER does not do all that this does, or not at this place"),
            };
            self.outcome.differ(rule, message, &[line(0, effect)], &[after]);
        }
        for (region, effect) in extra.iter().unique_by(|(_, effect)| effect.inst).take(MOST_LISTED) {
            if counterpart(*region, effect, missing) {
                self.outcome.undecided(line(1, effect), "this seems to have come from another block");
            } else if missing.iter().all(|(other, _)| other != region) {
                let message = "BEFORE does not do all that this does";
                let before = last_line(self.functions[0], self.regions.last[*region][0]);
                self.outcome.differ("effect-added", message, &[before], &[line(1, effect)]);
            }
        }
    }
}
