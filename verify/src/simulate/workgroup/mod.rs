//! Runs all waves of one workgroup on made-up inputs, and notes the accesses that nothing orders.
//!
//! It shares the spec's formulas with the analyses, and none of their reasoning. Every access takes effect when it
//! issues. A result without a formula is made up and marked so, and the run ends where a branch would rest on junk.

mod access;
mod barriers;
mod memory;
mod polls;
mod values;
mod wave;

pub use memory::{Meeting, Touch};
pub use values::Origin;

use access::{Access, Maker, Memories};
use barriers::{Barriers, OF_WORKGROUP};
use memory::Clock;
use waitless_ir::semantics::{Fact, Ids, Registers, Statement, Workgroup};
use waitless_ir::spec::Computation;
use waitless_ir::{Class, Function, Graph, Rules, Trait};
use wave::Wave;

/// Where the packet of the launch lies. Its arguments lie below, and all other memory well above.
const PACKET: u64 = 1 << 16;
/// The high words of the generic addresses that lead into LDS and into scratch.
const LDS_WINDOW: u64 = 0x1000_0000;
const SCRATCH_WINDOW: u64 = 0x2000_0000;
/// How many instructions one wave runs before the next has its turn, and how many all waves run together.
const TURN: usize = 2000;
const MOST_STEPS: usize = 100_000;
/// How often a wave may poll while no wave does anything new.
const MOST_POLLS: usize = 256;

/// A launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inputs {
    /// The size of the workgroup in each dimension.
    pub size: [u32; 3],
    /// The value of each word of its arguments, or a little less.
    pub argument: u32,
    /// Whether the first arguments are multiples of that, each smaller than the one before.
    pub arguments_fall: bool,
    /// Whether global memory holds zeros. Otherwise neighbouring words hold neighbouring numbers.
    pub has_zeros: bool,
}

impl Inputs {
    /// Whether each pointer among the arguments leads to memory of its own. Small arguments are all alike.
    pub fn keeps_buffers_apart(self) -> bool {
        self.argument > 16
    }
}

/// What one wave has done.
#[derive(Default)]
pub struct History {
    /// The instructions that it has run. The time of one is its place here plus 1.
    pub trace: Vec<u32>,
    /// The times at which it has arrived at the workgroup's barrier.
    pub arrivals: Vec<u32>,
    /// Those at which it has left it.
    pub departures: Vec<u32>,
}

/// What a run has shown.
pub struct Run {
    /// Its launch.
    pub inputs: Inputs,
    /// The accesses to LDS that nothing orders, and of which one writes.
    pub races: Vec<Meeting>,
    /// The stores to global memory that another wave has loaded later.
    pub handovers: Vec<Meeting>,
    /// Its waves.
    pub waves: Vec<History>,
    /// Whether all of them have ended.
    pub has_ended: bool,
    /// The end of the last bytes of LDS that an address has reached which depends on ids alone.
    pub lds_reach: u64,
}

enum Action {
    Nothing,
    Compute,
    Access(Access),
    /// An access whose address is not followed.
    Fetch,
    /// With the formulas of its number and of its members.
    Barrier([Computation; 2]),
    /// What it does is not known.
    Stop,
}

/// How the turn of a wave has ended.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Ready,
    Polling,
    Waiting,
    Ended,
    Stuck,
}

struct Runner {
    number: usize,
    wave: Wave,
    block: usize,
    next: usize,
    /// Whether it has arrived at the barrier that it stands at.
    has_arrived: bool,
    laps: u32,
    clock: Clock,
    history: History,
}

/// A function that is ready to be run.
pub struct Simulator<'s> {
    function: &'s Function,
    rules: &'s Rules,
    graph: Graph,
    actions: Vec<Action>,
    statements: Vec<Statement>,
    /// Whether some access acquires.
    releases: bool,
}

impl<'s> Simulator<'s> {
    /// A run ends where one of the facts does not hold.
    pub fn new(function: &'s Function, rules: &'s Rules, facts: &[Fact]) -> Self {
        let graph = function.graph();
        let polls = polls::polls(function, rules, &graph);
        let action = |at: usize| {
            let meaning = rules.meaning_at(function, at);
            let is_barrier = || {
                [Class::BarrierArrive, Class::BarrierLeave, Class::SetsUpBarrier, Class::JoinsBarrier]
                    .iter()
                    .any(|&it| meaning.is(it))
            };
            if meaning.is(Class::RunsOtherCode) || meaning.is(Class::LdsBarrier) {
                Action::Stop
            } else if is_barrier() {
                let formulas = rules.definition("barrier_number").zip(rules.definition("barrier_members"));
                formulas.map_or(Action::Stop, |it| Action::Barrier(it.into()))
            } else if let Some(access) = Access::of(meaning, polls.contains(&at)) {
                Action::Access(access)
            } else if meaning.changes().next().is_none() {
                Action::Nothing
            } else if meaning.inst.is(Trait::Loads) && meaning.lds_access().is_some()
                || meaning.value(Class::Memories) & 1 != 0
            {
                Action::Fetch
            } else {
                Action::Compute
            }
        };
        let actions: Vec<Action> = (0..function.insts.len()).map(action).collect();
        let acquires = |(at, action): (usize, &Action)| matches!(action, Action::Access(it) if it.acquires(rules.meaning_at(function, at)));
        let (releases, statements) =
            (actions.iter().enumerate().any(acquires), facts.iter().flat_map(|it| it.statements(function, rules)));
        Simulator { function, rules, graph, actions, statements: statements.collect(), releases }
    }

    /// Runs the first workgroup of a launch, until it ends or a limit is reached.
    pub fn run(&self, inputs: Inputs) -> Run {
        let Simulator { function, rules, .. } = *self;
        let (size, most) = (Some(inputs.size), Some(inputs.size.iter().product()));
        let workgroup = Workgroup { size, most, ..Workgroup::new(function, &[], Ids::Example) };
        let workgroup = Workgroup {
            dimensions: function.launch.id_dimensions.unwrap_or(1 + u8::from(inputs.size[1] > 1)),
            ..workgroup
        };
        let start = |number: usize| {
            let (wave, next) = (Wave::start(number, function, rules, &workgroup), function.blocks[0].insts.start);
            let (clock, history) = Default::default();
            (Runner { number, wave, block: 0, next, has_arrived: false, laps: 0, clock, history }, Pause::Ready)
        };
        let mut runners: Vec<(Runner, Pause)> = (0..workgroup.waves()).map(start).collect();
        let mut memories = Memories::new(function, inputs, rules.constant(Class::LdsSize) as u64);
        let (mut barriers, mut polls) = (Barriers::new(runners.len()), 0);
        let progress = |runners: &[(Runner, Pause)]| -> usize {
            let own = |(it, pause): &(Runner, Pause)| {
                it.history.trace.len() + it.history.arrivals.len() + usize::from(*pause == Pause::Ended)
            };
            runners.iter().map(own).sum()
        };
        let mut goes_on = runners.iter_mut().all(|(it, _)| self.facts_hold(it, None));
        while goes_on {
            let before = progress(&runners);
            for (runner, pause) in runners.iter_mut().filter(|(_, pause)| !matches!(pause, Pause::Ended | Pause::Stuck))
            {
                *pause = self.turn(runner, &mut memories, &mut barriers);
            }
            let has = |wanted: Pause| runners.iter().any(|&(_, pause)| pause == wanted);
            polls = if has(Pause::Polling) && !has(Pause::Ready) { polls + 1 } else { 0 };
            goes_on = (before + 1..MOST_STEPS).contains(&progress(&runners)) && polls < MOST_POLLS;
        }
        let (has_ended, lds_reach) = (runners.iter().all(|&(_, pause)| pause == Pause::Ended), memories.lds_reach);
        // A wave that still stands at a barrier has arrived there.
        runners.iter_mut().filter(|(it, _)| it.has_arrived).for_each(|(it, _)| it.history.trace.push(it.next as u32));
        let waves = runners.into_iter().map(|(it, _)| it.history).collect();
        Run {
            inputs,
            races: memories.lds.meetings(),
            handovers: memories.global.meetings(),
            waves,
            has_ended,
            lds_reach,
        }
    }

    fn facts_hold(&self, runner: &mut Runner, index: Option<usize>) -> bool {
        self.statements.iter().filter(|it| it.index == index).all(|it| {
            let (holds, values) = (runner.wave.stated(&it.formula, self.rules), &runner.wave.values);
            holds.is_some_and(|it| !values[it].mask() & values.all_lanes() == 0)
        })
    }

    fn turn(&self, runner: &mut Runner, memories: &mut Memories, barriers: &mut Barriers) -> Pause {
        for _ in 0..TURN {
            runner.wave.values.clear();
            let pause = match runner.next == self.function.blocks[runner.block].insts.end {
                true => self.branch(runner, barriers),
                false if !self.facts_hold(runner, Some(runner.next)) => Pause::Stuck,
                false => self.step(runner, memories, barriers),
            };
            if pause != Pause::Ready {
                return pause;
            }
        }
        Pause::Ready
    }

    fn branch(&self, runner: &mut Runner, barriers: &mut Barriers) -> Pause {
        let (function, block) = (self.function, &self.function.blocks[runner.block]);
        let next = match (&block.successors[..], self.rules.branch_condition(function, runner.block)) {
            ([], _) => {
                runner.clock[runner.number] = u32::MAX;
                barriers.end(&runner.clock);
                return Pause::Ended;
            }
            (&[next], _) => next,
            // A kernel that preloads its arguments starts with a choice of entries.
            (&[next, ..], None) if block.insts.is_empty() => next,
            (all, Some(formula)) => {
                let meaning = self.rules.meaning_at(function, block.insts.end - 1);
                let Some(holds) = runner.wave.test(meaning, formula, None) else { return Pause::Stuck };
                let holds = &runner.wave.values[holds];
                // Code that is skipped for want of lanes may as well run.
                let may_fall = Wave::tests_lanes(formula) && meaning.is(Class::BranchesOnZero);
                let is_taken = match holds.origin(1).has(Origin::JUNK) {
                    true if may_fall => false,
                    true => return Pause::Stuck,
                    false => holds.at(0) != 0,
                };
                all.iter().copied().find(|&it| (block.taken == Some(it)) == is_taken).unwrap_or(all[0])
            }
            _ => return Pause::Stuck,
        };
        runner.laps += u32::from(self.graph.is_back_edge(runner.block, next));
        (runner.block, runner.next) = (next, function.blocks[next].insts.start);
        Pause::Ready
    }

    fn step(&self, runner: &mut Runner, memories: &mut Memories, barriers: &mut Barriers) -> Pause {
        let (at, time) = (runner.next, runner.history.trace.len() as u32 + 1);
        let (meaning, mut pause) = (self.rules.meaning_at(self.function, at), Pause::Ready);
        runner.clock[runner.number] = time;
        match &self.actions[at] {
            Action::Nothing => {}
            Action::Compute => runner.wave.run(meaning),
            Action::Fetch => runner.wave.guess(meaning, Origin::DATA | Origin::GUESS),
            Action::Access(access) => {
                let (inst, wave, laps, origin) = (at as u32, runner.number as u8, runner.laps, Origin::default());
                let touch = Touch { inst, wave, lane: 0, time, laps, writes: false, is_atomic: false, origin };
                memories.run(
                    access,
                    meaning,
                    Maker { wave: &mut runner.wave, touch, clock: &mut runner.clock, releases: self.releases },
                );
                pause = if access.polls { Pause::Polling } else { pause };
            }
            Action::Barrier(formulas) => {
                let values = formulas.each_ref().map(|it| {
                    let value = runner.wave.evaluate(meaning, it, None).map(|it| &runner.wave.values[it]);
                    value.filter(|it| it.origin(1).is_exact()).map(|it| it.at(0))
                });
                let [Some(number), Some(members)] = values else { return Pause::Stuck };
                let is_own = |class: Class| meaning.is(class) && number == OF_WORKGROUP;
                barriers.set_up(number, members as usize);
                if meaning.is(Class::JoinsBarrier) {
                    barriers.join(runner.number, number);
                }
                if meaning.is(Class::BarrierArrive) && !std::mem::replace(&mut runner.has_arrived, true) {
                    runner.history.arrivals.extend(is_own(Class::BarrierArrive).then_some(time));
                    if !barriers.arrive(runner.number, number, &runner.clock) {
                        return Pause::Stuck;
                    }
                }
                if meaning.is(Class::BarrierLeave) {
                    if !barriers.leave(runner.number, number, &mut runner.clock) {
                        return Pause::Waiting;
                    }
                    runner.history.departures.extend(is_own(Class::BarrierLeave).then_some(time));
                    runner.laps = 0;
                }
                runner.has_arrived = false;
                runner.wave.guess(meaning, Origin::JUNK);
            }
            Action::Stop => return Pause::Stuck,
        }
        runner.history.trace.push(at as u32);
        runner.next += 1;
        pause
    }
}
