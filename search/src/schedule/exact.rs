//! A cross-check of the search on small regions: z3 finds the optimum of the same problem, stated without states.
//!
//! Each unit gets a start time and may have a wait before it, with any counts. The two share the dependences, the
//! needs and the model's figures, and nothing else: no graph of states, no timeline, no bound. z3 is also free to wait earlier
//! or for more than the search's rewrites do.

use crate::analysis::context::Context;
use crate::analysis::pending::Needs;
use crate::cost::model::Model;
use crate::cost::timeline::{Flight, Timeline};
use crate::schedule::region::{Leftover, Region, Span, Surroundings, Token};
use crate::settings::Settings;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use waitless_ir::spec::CounterId;
use waitless_ir::{Format, Function, Result, Rules};
use waitless_verify::Options;
use z3::SatResult;
use z3::ast::{Bool, Int};

/// One region, entered with nothing in flight.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CrossCheck {
    /// Its first line.
    pub line: u32,
    /// How many units it has.
    pub units: usize,
    /// The score of the search's result.
    pub searched: u32,
    /// z3's optimum; none if z3 gave up.
    pub optimum: Option<u32>,
}

/// An event with the unit that raises it and its end.
struct Raised {
    unit: usize,
    flight: Flight,
    end: Int,
}

/// What a wait costs, if the encoding covers the region: single instructions, no hazards, and one kind of wait.
fn wait_cost(region: &Region) -> Option<u32> {
    let pieces = || region.nodes.iter().flat_map(|node| &node.pieces);
    let is_simple = region.nodes.iter().all(|node| node.pieces.len() <= 1 && !node.waits)
        && region.start.pending.is_empty()
        && region.start.matches.is_empty()
        && region.start.disordered.iter().all(|it| it.is_empty())
        && region.tokens.iter().all(|token| token.reading == 0 && region.needs.is_access(token.holder))
        && pieces().all(|it| it.effects[0].disorders.is_empty() && !it.effects[0].calls)
        && pieces().all(|it| region.matches.births(it, region.meaning(it)).is_empty());
    let events = region.tokens.iter().map(|token| region.needs.holders[token.holder].event);
    let counts = events.map(|event| (region.rules.events[event].counter, 0)).collect_vec();
    match &region.rules.wait_insts(&counts)[..] {
        [] if is_simple => Some(0),
        [wait] if is_simple => Some(region.needs.context.timer.time(wait).issue),
        _ => None,
    }
}

fn count(conditions: impl Iterator<Item = Bool>) -> Int {
    let (one, zero) = (Int::from_i64(1), Int::from_i64(0));
    conditions.fold(zero.clone(), |sum, condition| sum + condition.ite(&one, &zero))
}

/// The constraints on a schedule, and its score.
fn encode(region: &Region, wait_cost: u32) -> (Vec<Bool>, Int) {
    let (nodes, mut facts) = (&region.nodes, Vec::new());
    let timings =
        nodes.iter().map(|node| node.pieces.first().map(|it| it.timing.clone()).unwrap_or_default()).collect_vec();
    let ints = |name: &str| (0..nodes.len()).map(|at| Int::new_const(format!("{name}{at}"))).collect_vec();
    let (starts, places, score) = (ints("start"), ints("place"), Int::new_const("score"));
    let waits = (0..nodes.len()).map(|at| Bool::new_const(format!("wait{at}"))).collect_vec();
    let before = |this: usize, that: usize| places[this].lt(&places[that]);
    let flights = timings.iter().enumerate().flat_map(|(at, timing)| timing.flights.iter().map(move |it| (at, *it)));
    let end = |unit: usize, flight: Flight| Int::new_const(format!("end{unit}_{}", flight.event.index()));
    let raised = flights.map(|(unit, flight)| Raised { unit, flight, end: end(unit, flight) }).collect_vec();
    let counted = |counter: CounterId, at: usize| Int::new_const(format!("count{at}_{}", counter.index()));
    for (at, timing) in timings.iter().enumerate() {
        let own_wait = waits[at].ite(&Int::from_i64(wait_cost.into()), &Int::from_i64(0));
        facts.extend([starts[at].ge(&own_wait), score.ge(&starts[at] + timing.issue)]);
        facts.extend(nodes[at].after.iter().map(|earlier| before(earlier, at)));
        for (other, earlier) in timings.iter().enumerate().filter(|&(other, _)| other != at) {
            let busy = if earlier.unit == timing.unit { earlier.busy } else { 0 };
            let delay = busy.max(if earlier.feeds(timing) { earlier.result } else { 0 });
            let follows =
                starts[at].ge(&starts[other] + earlier.issue + &own_wait) & starts[at].ge(&starts[other] + delay);
            facts.extend([places[at].eq(&places[other]).not(), before(other, at).implies(follows)]);
        }
        facts.extend(raised.iter().filter(|it| timing.drains_all && it.unit != at).map(|it| starts[at].ge(&it.end)));
        for counter in raised.iter().map(|it| it.flight.counter).unique() {
            let others = raised.iter().filter(|it| it.flight.counter == counter && it.unit != at);
            let pending = count(others.map(|it| before(it.unit, at) & it.end.gt(&starts[at])));
            facts.push(waits[at].implies(pending.le(counted(counter, at))));
        }
    }
    for Raised { unit: at, flight, end } in &raised {
        facts.push(end.ge(&starts[*at] + (flight.latency + flight.transfer)));
        let ahead = raised.iter().filter(|it| flight.in_order && it.flight.queue == flight.queue && it.unit != *at);
        facts.extend(ahead.map(|it| before(it.unit, *at).implies(end.ge(&it.end + flight.transfer))));
        if let Some(path) = flight.path {
            let done = |unit: usize| Int::new_const(format!("transferred{unit}_{path:?}"));
            facts.push(done(*at).ge(&starts[*at] + flight.transfer));
            for ahead in raised.iter().filter(|it| it.flight.path == flight.path && it.unit != *at) {
                let has_room = starts[*at].ge(done(ahead.unit) - flight.backlog);
                facts
                    .push(before(ahead.unit, *at).implies(done(*at).ge(done(ahead.unit) + flight.transfer) & has_room));
            }
        }
        let is_left = |it: &&Leftover| it.raiser == *at && it.event == flight.event;
        facts.extend(region.leftovers.iter().filter(is_left).map(|it| score.ge(end - it.slack)));
        let is_own = |it: &&Token| it.raiser == Some(*at) && region.needs.holders[it.holder].event == flight.event;
        for user in region.tokens.iter().filter(is_own).flat_map(|token| token.users.iter()) {
            let completes = |waiter: usize| {
                let queued = raised.iter().filter(|it| flight.in_order && it.flight.queue == flight.queue);
                let younger = count(queued.map(|it| before(*at, it.unit) & before(it.unit, waiter)));
                before(*at, waiter)
                    & before(user, waiter).not()
                    & &waits[waiter]
                    & counted(flight.counter, waiter).le(younger)
            };
            facts.push(Bool::or(&(0..nodes.len()).map(completes).collect_vec()));
        }
    }
    (facts, score)
}

/// The least score up to `known`, or `known + 1` if there is none.
fn optimum(region: &Region, wait_cost: u32, known: u32) -> Option<u32> {
    let (solver, (facts, score)) = (waitless_verify::smt::solver(), encode(region, wait_cost));
    facts.iter().for_each(|fact| solver.assert(fact));
    let mut least = known + 1;
    loop {
        solver.assert(score.lt(least));
        match solver.check() {
            SatResult::Unsat => return Some(least),
            SatResult::Unknown => return None,
            SatResult::Sat => {
                let found = solver.get_model()?.eval(&score, true)?.as_u64()?;
                least = u32::try_from(found).ok().filter(|&found| found < least)?;
            }
        }
    }
}

/// Searches each block with a number of units in `sizes` that the encoding covers, and lets z3 solve it too.
///
/// # Errors
/// If an expression of the model names something that the spec does not have.
pub fn cross_check(
    function: &Function,
    rules: &Rules,
    options: &Options,
    model: &Model,
    sizes: std::ops::RangeInclusive<usize>,
) -> Result<Vec<CrossCheck>> {
    let settings = Settings::default();
    let context = Context::new(function, Format::Asm, rules, options, model, &settings)?;
    let (assumed, cost) = (context.assumed(function), context.timer.cost(function));
    let needs = Needs::new(function, assumed.as_ref(), &context);
    let around = Surroundings::new(&needs, &cost);
    let check = |&block: &usize| {
        let units = Some(needs.units[block].len()).filter(|count| sizes.contains(count))?;
        let mut region = Region::new(&around, &Span::all(block, units).exactly_one().ok()?);
        region.entry = Timeline::default();
        let wait_cost = wait_cost(&region)?;
        let searched = crate::schedule::search(&region, false).score;
        let line = function.insts.get(region.range().start)?.line;
        Some(CrossCheck { line, units, searched, optimum: optimum(&region, wait_cost, searched) })
    };
    Ok(needs.machine.graph.order.iter().filter_map(check).collect())
}
