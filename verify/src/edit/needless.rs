//! Finds the waits, nops and cache operations that can be weakened or removed where they stand.
//!
//! Each candidate is tried on top of those before it, so all that are listed can be applied together. A trial stands
//! if the analyses find nothing that they did not find before, not even a warning, and every order is kept.
//! In a long function, the trials that pass a look at their neighbours are analysed together.

use crate::check::advice::counts_text;
use crate::check::analyse::hazards;
use crate::check::counters::{Counters, Token};
use crate::check::hazard::{Found, Options};
use crate::check::machine::{Effect, Machine};
use crate::check::readings::faults_elsewhere;
use crate::check::sequences::{Encounter, PartialMatch, Sequences};
use crate::reach;
use crate::validate::keep::{Pin, is_filler, loses_order_within, lost_order, pins, with_immediate};
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use waitless_ir::spec::{CounterId, Counts, Repair, RuleId};
use waitless_ir::{Block, Class, Function, Inst, Mark, Opcode, Rules, Trait};

/// How far ahead the quick test of a trial looks.
const WINDOW: usize = 64;
/// From how many instructions on the trials are analysed together, and how often that may fail.
const LONG: usize = 256;
const MOST_FAILURES: usize = 8;

type PerCounter = IndexVec<CounterId, u8>;

/// An instruction that does more than is needed.
#[derive(Clone, Debug)]
pub struct Needless {
    /// Its index in the function.
    pub index: usize,
    /// What would do in its place; none if it can go.
    pub replacement: Option<Inst>,
    /// Why that is enough.
    pub reason: String,
    /// Whether it is a wait for counts that are met on every path without it.
    pub is_already_met: bool,
}

/// What [`needless`] lists, and the barriers that no pair of accesses needs once that has gone.
pub fn with_barriers(function: &Function, rules: &Rules, options: &Options) -> Vec<Needless> {
    let mut found = needless(function, rules, options);
    let kept: Vec<usize> = {
        let gone: FxHashSet<usize> = found.iter().filter(|it| it.replacement.is_none()).map(|it| it.index).collect();
        (0..function.insts.len()).filter(|it| !gone.contains(it)).collect()
    };
    let is_asked = options.families.contains(&waitless_ir::spec::RuleFamily::Races);
    let barriers = is_asked.then(|| crate::needless_barriers(&apply(function, &found), rules, options));
    let count = found.len();
    for barrier in barriers.into_iter().flatten() {
        let caveat = ", unless a wave overwrites behind it what another loads from global memory before it";
        let reason =
            format!("no pair of accesses needs this barrier{}", if barrier.parts_load_and_store { caveat } else { "" });
        let change = |&at: &usize| Needless {
            index: kept[at],
            replacement: None,
            reason: reason.clone(),
            is_already_met: false,
        };
        found.extend(barrier.insts.iter().map(change));
    }
    // A barrier is a wait state too.
    if found.len() > count && !is_safe(&apply(function, &found), rules, options) {
        found.truncate(count);
    }
    found.sort_by_key(|it| it.index);
    found
}

/// The function with these changes made.
pub fn apply(function: &Function, changes: &[Needless]) -> Function {
    let mut insts: Vec<Option<Inst>> = function.insts.iter().cloned().map(Some).collect();
    changes.iter().for_each(|change| insts[change.index] = change.replacement.clone());
    let kept = |block: &Block| block.insts.clone().filter_map(|at| insts[at].take()).collect();
    function.with_blocks(function.blocks.iter().map(kept))
}

/// Whether a cache operation repeats the last one of its block, and nothing that it could be for has started or completed
/// since. An operation on another cache is reason enough, as invalidates go from the outer to the inner.
pub fn is_repeated_cache_control(machine: &Machine, index: usize) -> bool {
    let function = machine.function;
    let holds = |test, at: usize| machine.meaning(at).is(test);
    let start = function.blocks[function.block_of(index)].insts.start;
    let is_same = |at: usize| function.insts[at].same_as(&function.insts[index]);
    let mut earlier = (start..index).rev();
    let Some(last) = earlier.find(|&at| holds(Class::CacheControl, at) || holds(Class::MayNeedCacheControl, at)) else {
        return false;
    };
    // A wait between the two may complete an access that the second is for, unless one before them has.
    let waits =
        |range: std::ops::Range<usize>| machine.effects[range].iter().flat_map(|effect| effect.waits.iter().copied());
    let quiet_since = earlier.find(|&at| holds(Class::MayNeedCacheControl, at)).map_or(start, |at| at + 1);
    let completes_nothing = |(counter, _)| waits(quiet_since..last).any(|count| count == (counter, 0));
    is_same(last) && holds(Class::CacheControl, index) && waits(last..index).all(completes_nothing)
}

/// Whether an invalidate comes before all that it could be for, on every path from the start of a kernel. It is then
/// idle if the launch has left the caches clean, which the code does not show.
fn is_invalidate_at_start(machine: &Machine, index: usize) -> bool {
    let function = machine.function;
    let holds = |test, at: usize| machine.meaning(at).is(test);
    let is_quiet = |mut range: std::ops::Range<usize>| !range.any(|at| holds(Class::MayNeedCacheControl, at));
    let block = function.block_of(index);
    if !holds(Class::Invalidate, index) || holds(Class::WriteBack, index) || machine.is_callable() {
        return false;
    }
    let earlier = reach::blocks(&machine.graph.predecessors, &machine.graph.predecessors[block], None);
    earlier.iter().all(|&it| is_quiet(function.blocks[it].insts.clone()))
        && is_quiet(function.blocks[block].insts.start..index)
}

/// The most that each counter can hold before each instruction that waits.
fn most_pending(machine: &Machine) -> Vec<PerCounter> {
    let rules = machine.rules;
    let full: PerCounter = rules.counters.iter().map(|it| it.capacity).collect();
    let mut before = vec![PerCounter::new(); machine.effects.len()];
    let flow = |block: usize, most: &PerCounter| {
        let mut most = most.clone();
        for index in machine.function.blocks[block].insts.clone().filter(|&it| !machine.effects[it].is_idle()) {
            let effect = &machine.effects[index];
            before[index].clone_from(&most);
            effect.waits.iter().for_each(|&(counter, count)| most[counter] = most[counter].min(count));
            for counter in effect.raises.iter().map(|id| rules.events[id].counter) {
                // A wide scalar load counts twice.
                most[counter] = (most[counter] + 2).min(full[counter]);
            }
            if effect.calls {
                most.clone_from(&full);
            }
        }
        most
    };
    let join = |known: &mut PerCounter, more: &PerCounter| {
        known.iter_mut().zip(more).filter_map(|(it, &more)| (more > *it).then(|| *it = more)).count() > 0
    };
    machine.graph.solve(if machine.is_callable() { full.clone() } else { index_vec![0; full.len()] }, flow, join);
    before
}

/// What the analyses find, by rule and consumer.
type Keys = FxHashSet<(RuleId, usize)>;

fn keys(found: &Found) -> Keys {
    found.hazards.iter().map(|it| (it.rule, it.consumer)).collect()
}

fn handed_on(function: &Function, rules: &Rules, options: &Options) -> Keys {
    function.with_ends_closed().map(|it| keys(&hazards(&Machine::new(&it, rules), options))).unwrap_or_default()
}

/// What is found in the original, and so is no fault of a trial.
struct Baseline {
    /// With each set of assumptions that it is checked under.
    known: Vec<Keys>,
    /// With its open ends closed.
    handed_on: Keys,
    /// Under its other readings.
    elsewhere: FxHashSet<crate::Fault>,
    /// Whether the original is safe only as its hazards lie on paths that cannot run. They could hide new ones.
    rests_on_paths: bool,
}

fn is_safe(function: &Function, rules: &Rules, options: &Options) -> bool {
    crate::check(function, rules, &options.uncertified()).verdict == crate::Verdict::Safe
}

fn placeholder(removed: &Inst) -> Inst {
    Inst::new(Opcode::known("KILL"), removed.line)
}

struct Trials<'a> {
    original: &'a Machine<'a>,
    /// The function whose orders are to be kept, if there is one, at the same indices.
    ordered: Option<&'a Machine<'a>>,
    options: &'a Options,
    /// The function with the changes so far. A meta instruction holds the place of one that is removed.
    current: Function,
    baseline: Baseline,
    counters: Counters<'a>,
    sequences: Sequences<'a>,
    /// What is under way before the instruction that is tried.
    tokens: Vec<Token>,
    matches: Vec<PartialMatch>,
    /// The kinds of instruction whose trials are analysed one by one; none for all.
    doubted: Option<Vec<Inst>>,
}

impl Trials<'_> {
    /// The function as it is, and without the assumption about FLAT accesses if it has it: no wait may go on that.
    fn readings(function: &Function) -> Vec<Cow<'_, Function>> {
        let strict = function.insts.iter().any(|inst| inst.marked(Mark::AssumedGlobal)).then(|| {
            let mut strict = function.clone();
            strict.insts.iter_mut().for_each(|inst| inst.unmark(Mark::AssumedGlobal));
            Cow::Owned(strict)
        });
        [Cow::Borrowed(function)].into_iter().chain(strict).collect()
    }

    /// Whether the instructions after `index` show at once that it is needed. Most are.
    fn fails_soon(&self, index: usize) -> bool {
        let rules = self.original.rules;
        let (mut tokens, mut matches, mut fails) = (self.tokens.clone(), self.matches.clone(), false);
        let is_new = |rule: RuleId, at: usize| !self.baseline.known[0].contains(&(rule, at));
        let end = self.current.blocks[self.current.block_of(index)].insts.end;
        (index..end.min(index + WINDOW)).any(|at| {
            let meaning = rules.meaning_at(&self.current, at);
            self.counters.step(&mut tokens, at, meaning, &Effect::of(meaning), |token, conflict| {
                fails |= !token.track.is_saturated(rules) && is_new(conflict.rule, at);
                true
            });
            self.sequences.step(&mut matches, at, meaning, |partial, outcome| {
                fails |= matches!(outcome, Encounter::Strikes(..))
                    && is_new(rules.sequences[partial.stage.sequence].rule, at);
                true
            });
            fails
        })
    }

    /// Whether an order is lost between the instructions around `index`, as far as control can fall through them.
    fn loses_order(&self, index: usize) -> bool {
        let (function, graph) = (&self.current, &self.original.graph);
        let falls = |at: &usize| {
            let [this, next] = [at - 1, *at].map(|it| function.block_of(it));
            this == next || graph.successors[this].contains(&next)
        };
        let start =
            (index.saturating_sub(WINDOW) + 1..=index).rev().take_while(falls).last().map_or(index, |at| at - 1);
        let end = (index + 1..function.insts.len().min(index + WINDOW)).take_while(falls).last().unwrap_or(index);
        self.ordered.is_some_and(|ordered| loses_order_within(ordered, function, start..end + 1, self.options))
    }

    /// Puts `new` at `index`, and keeps it if it seems harmless.
    fn stands(&mut self, index: usize, new: Option<Inst>) -> bool {
        let old = std::mem::replace(
            &mut self.current.insts[index],
            new.unwrap_or_else(|| placeholder(&self.original.function.insts[index])),
        );
        let is_doubted = self
            .doubted
            .as_ref()
            .is_none_or(|all| all.iter().any(|it| it.same_as(&self.original.function.insts[index])));
        let stands =
            !self.fails_soon(index) && !self.loses_order(index) && (!is_doubted || self.is_harmless(&self.current));
        if !stands {
            self.current.insts[index] = old;
        }
        stands
    }

    /// Whether the changes that have made a function are proved harmless.
    fn is_harmless(&self, current: &Function) -> bool {
        let Trials { original: &Machine { rules, .. }, options, ref baseline, .. } = *self;
        let holds = |(function, known): (&Cow<Function>, &Keys)| {
            let machine = Machine::new(function, rules);
            let partner = |at: usize| (!function.insts[at].is(Trait::Meta)).then_some(at);
            let is_known = |found: Found| found.unknowns.is_empty() && keys(&found).is_subset(known);
            self.ordered.is_none_or(|ordered| lost_order(ordered, &machine, partner, &[], options).is_none())
                && is_known(hazards(&machine, options))
        };
        Self::readings(current).iter().zip(&baseline.known).rev().all(holds)
            && handed_on(current, rules, options).is_subset(&baseline.handed_on)
            && faults_elsewhere(current, rules, options).iter().all(|it| baseline.elsewhere.contains(it))
            && (!baseline.rests_on_paths || is_safe(current, rules, options))
    }

    /// The highest value in `from..=to` at which `make` stands, given that `from` does.
    fn highest(&mut self, index: usize, (mut from, mut to): (u8, u8), make: impl Fn(u8) -> Option<Inst>) -> u8 {
        let mut probes = [to, from + 1].into_iter();
        while from < to {
            let probe = probes.next().unwrap_or((from + to).div_ceil(2));
            if self.stands(index, make(probe)) { from = probe } else { to = probe - 1 }
        }
        from
    }

    fn weaken_wait(&mut self, index: usize, most: &PerCounter) -> Option<Needless> {
        let (rules, inst) = (self.original.rules, self.current.insts[index].clone());
        let (form, old) = (rules.wait_form(&inst)?, &self.original.effects[index].waits);
        // Of a counter that no event and no repair names, the spec knows too little to call a wait needless.
        let has_events = |counter: CounterId| rules.events.iter().any(|it| it.counter == counter);
        let is_modelled = |counter: CounterId| {
            let names = |counts: &Counts| counts.iter().any(|&(named, _)| named == counter);
            has_events(counter) || rules.sequences.iter().any(|it| matches!(&it.repair, Repair::Wait(it) if names(it)))
        };
        let is_met = |&(counter, count): &(CounterId, u8)| {
            most.get(counter).is_some_and(|&it| it <= count) && has_events(counter)
        };
        let are_met = |counts: &[(CounterId, u8)]| counts.iter().all(is_met);
        let reason = |counts: &[(CounterId, u8)]| match are_met(counts) {
            _ if counts.is_empty() => "it waits for nothing".to_owned(),
            true => format!("{} is already met on every path", counts_text(counts, rules)),
            false => {
                format!("no register, rule or order of memory operations needs {} here", counts_text(counts, rules))
            }
        };
        if old.iter().all(|&(counter, _)| is_modelled(counter)) && self.stands(index, None) {
            return Some(Needless { index, replacement: None, reason: reason(old), is_already_met: are_met(old) });
        }
        let with = |counts: &Counts| with_immediate(&inst, form.encode(counts));
        let mut counts = old.clone();
        for (at, &(counter, count)) in old.iter().enumerate().filter(|&(_, &(counter, _))| is_modelled(counter)) {
            let make = |count| {
                let mut counts = counts.clone();
                counts[at] = (counter, count);
                Some(with(&counts))
            };
            counts[at] = (counter, self.highest(index, (count, rules.counters[counter].capacity), make));
        }
        let changed: Counts = old.iter().zip(&counts).filter(|(old, new)| old != new).map(|(old, _)| *old).collect();
        // A wait that is left only as a wait state gains nothing.
        if changed.is_empty() || rules.meaning(&with(&counts)).waits().is_empty() {
            self.current.insts[index] = inst;
            return None;
        }
        let replacement = Some(with(&counts));
        Some(Needless { index, replacement, reason: reason(&changed), is_already_met: are_met(&changed) })
    }

    fn shorten_nop(&mut self, index: usize) -> Option<Needless> {
        let (rules, inst) = (self.original.rules, self.current.insts[index].clone());
        let length = rules.meaning(&inst).value(Class::WaitStates) as u8;
        let shorter = |by: u8| (by < length).then(|| with_immediate(&inst, (length - by - 1).into()));
        let by = self.highest(index, (0, length), shorter);
        let reason = if by == length {
            "no known rule needs this".into()
        } else {
            format!("no known rule needs more than {} of its {length} wait states", length - by)
        };
        (by > 0).then(|| Needless { index, replacement: shorter(by), reason, is_already_met: false })
    }
}

/// What can be weakened or removed in a safe function, among the instructions that `is_free` allows.
/// The orders that `ordered` guarantees are kept; it is the function itself, or one with weaker waits in their places.
pub(crate) fn weaken(
    machine: &Machine,
    ordered: Option<&Machine>,
    options: &Options,
    is_free: impl Fn(usize) -> bool,
) -> Vec<Needless> {
    let (function, rules) = (machine.function, machine.rules);
    let known: Vec<_> =
        Trials::readings(function).iter().map(|it| keys(&hazards(&Machine::new(it, rules), options))).collect();
    let (counters, sequences) = (Counters::new(machine, options), Sequences::new(machine, options));
    let handed_on = handed_on(function, rules, options);
    let elsewhere = faults_elsewhere(function, rules, options).into_iter().collect();
    let rests_on_paths = known[0].iter().any(|&(rule, _)| rules.is_error(rule)) && is_safe(function, rules, options);
    let baseline = Baseline { known, handed_on, elsewhere, rests_on_paths };
    let (original, current, (tokens, matches)) = (machine, function.clone(), Default::default());
    let doubted = (function.insts.len() >= LONG).then(Vec::new);
    let mut trials =
        Trials { original, ordered, options, current, baseline, counters, sequences, tokens, matches, doubted };
    loop {
        let mut found = try_each(&mut trials, &is_free);
        if trials.doubted.is_none() || found.is_empty() || trials.is_harmless(&trials.current) {
            found.sort_by_key(|it| it.index);
            return found;
        }
        let with_first = |count: usize| {
            let mut changed = function.clone();
            for Needless { index, replacement, .. } in &found[..count] {
                changed.insts[*index] = replacement.clone().unwrap_or_else(|| placeholder(&function.insts[*index]));
            }
            changed
        };
        let harmless = Vec::from_iter(1..found.len()).partition_point(|&count| trials.is_harmless(&with_first(count)));
        trials.doubted.iter_mut().for_each(|all| all.push(function.insts[found[harmless].index].clone()));
        trials.doubted.take_if(|all| all.len() > MOST_FAILURES);
        trials.current = function.clone();
    }
}

/// The changes whose trials stand, in the order in which they were made.
fn try_each(trials: &mut Trials, is_free: &impl Fn(usize) -> bool) -> Vec<Needless> {
    let (machine, mut found) = (trials.original, Vec::new());
    let (function, rules, most) = (machine.function, machine.rules, most_pending(machine));
    let (pending, begun) = (trials.counters.invariants(machine), trials.sequences.invariants(machine));
    (trials.tokens, trials.matches) = Default::default();
    // Cache operations go first, as waits may be there for their sake.
    for index in machine.reachable().filter(|&it| machine.meaning(it).is(Class::CacheControl) && is_free(it)) {
        let reason = match (is_repeated_cache_control(machine, index), is_invalidate_at_start(machine, index)) {
            (true, _) => "nothing that it could act on has happened since the same operation",
            (_, true) => {
                "nothing that it could act on has happened since the start, if the launch leaves the caches clean"
            }
            _ => continue,
        };
        if trials.stands(index, None) {
            found.push(Needless { index, replacement: None, reason: reason.into(), is_already_met: false });
        }
    }
    // Of two waits that do the same, the later is called needless, so those that are already met go first.
    for already_met in [true, false] {
        for &block in &machine.graph.order {
            trials.tokens = pending[block].clone().unwrap_or_default();
            trials.matches = begun[block].clone().unwrap_or_default();
            for index in function.blocks[block].insts.clone() {
                let (inst, waits) = (&function.insts[index], &machine.effects[index].waits);
                let is_met =
                    rules.wait_form(inst).is_some() && waits.iter().all(|&(id, count)| most[index][id] <= count);
                if is_met == already_met && is_free(index) {
                    found.extend(match machine.meaning(index).is(Class::Padding) {
                        true => trials.shorten_nop(index),
                        false => trials.weaken_wait(index, &most[index]),
                    });
                }
                let meaning = rules.meaning_at(&trials.current, index);
                trials.counters.step(&mut trials.tokens, index, meaning, &Effect::of(meaning), |_, _| true);
                trials.sequences.step(&mut trials.matches, index, meaning, |_, _| true);
            }
        }
    }
    found
}

/// What can be weakened or removed in a safe function, among the instructions that `is_free` allows.
pub fn needless_among(
    function: &Function,
    rules: &Rules,
    options: &Options,
    is_free: impl Fn(usize) -> bool,
) -> Vec<Needless> {
    let all = Options { families: Options::default().families, ..options.clone() };
    let assumed = crate::with_flat_assumption(function, rules, &all);
    if !function.unsupported.is_empty() || function.has_virtual_registers {
        return Vec::new();
    }
    weaken(&Machine::new(&assumed, rules), Some(&Machine::new(function, rules)), &all, is_free)
}

/// What can be weakened or removed in a function that has been proved safe.
///
/// That includes padding which no rule explains, though a change may drop it only if the rules are taken to be complete.
pub fn needless(function: &Function, rules: &Rules, options: &Options) -> Vec<Needless> {
    let machine = Machine::new(function, rules);
    let pins = pins(&machine, options);
    let mut found =
        needless_among(function, rules, options, |index| matches!(pins[index], None | Some(Pin::Unexplained)));
    for change in &mut found {
        if pins[change.index].is_some() && rules.wait_form(&function.insts[change.index]).is_some() {
            let part = if change.replacement.is_some() { "all of " } else { "" };
            change.reason = format!("no known rule needs {part}this");
        }
    }
    found
}

/// The waits and nops of which no rule needs all, whatever orders they give. That is a measure of what the spec may
/// lack, and allows no change.
pub fn unexplained(function: &Function, rules: &Rules) -> Vec<Needless> {
    let options = Options::default();
    let assumed = crate::with_flat_assumption(function, rules, &options);
    weaken(&Machine::new(&assumed, rules), None, &options, |index| is_filler(&function.insts[index], rules))
}
