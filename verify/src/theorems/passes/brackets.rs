//! A model of si-insert-waitcnts: it walks the blocks with [`Bracket`]s until they settle, and edits the waits on its way.
//!
//! The invariant ties a bracket to the machine. The counter is at most the bracket's range. If the watched operation is
//! pending, its place has a score in the bracket, and either the bracket is out of order or at least `upper - score`
//! operations are behind it in an intact queue.

use super::model::{Example, Fault, Judge, Model};
use super::program::{Choices, Shape, Size, Unknowns, mir, value};
use super::scores::{Bracket, LDS, NO_WAIT, PLACES, SCALAR, VECTORS};
use crate::theorems::proof::Proof;
use crate::theorems::queue::Queue;
use crate::theorems::terms::{Arena, FALSE, Num, TRUE, Truth, all, some, sum};
use itertools::Itertools;
use waitless_ir::spec::{CounterId, Event};
use waitless_ir::{Inst, Result, Rules};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Alu,
    Load,
    Store,
    LdsLoad,
    LdsStore,
    ScalarLoad,
    Dma,
}

/// How often the blocks are walked when the program is unknown, and it is not known when they have settled.
const OPEN_ROUNDS: usize = 2;

impl Kind {
    /// Whether a place can be the one that it writes, with -1 for none.
    fn may_write(self, place: Num) -> Truth {
        match self {
            Kind::Alu | Kind::Load | Kind::LdsLoad => place.within(0, VECTORS as i64 - 1),
            Kind::Store | Kind::LdsStore => place.is(-1),
            Kind::ScalarLoad => place.is(SCALAR as i64),
            Kind::Dma => place.is(LDS as i64),
        }
    }

    /// Its assembly and its memory operands.
    fn text(self, source: i64, result: i64) -> (String, &'static str) {
        let source = if source == SCALAR as i64 { "s8".into() } else { format!("v{}", 4 + source) };
        let (result, buffer) = (format!("v{}", 4 + result), "off, s[0:3], s4");
        match self {
            Kind::Alu => (format!("v_mov_b32 {result}, {source}"), ""),
            Kind::Load => (format!("buffer_load_dword {result}, {buffer}"), " :: (load (s32), addrspace 1)"),
            Kind::Store => (format!("buffer_store_dword {source}, {buffer}"), " :: (store (s32), addrspace 1)"),
            Kind::LdsLoad => (format!("ds_read_b32 {result}, v0"), " :: (load (s32), addrspace 3)"),
            Kind::LdsStore => (format!("ds_write_b32 v0, {source}"), " :: (store (s32), addrspace 3)"),
            Kind::ScalarLoad => ("s_load_dword s8, s[6:7], 0".into(), " :: (invariant load (s32), addrspace 4)"),
            Kind::Dma => {
                (format!("buffer_load_dword {buffer} lds"), " :: (load (s32), addrspace 1), (store (s32), addrspace 3)")
            }
        }
    }
}

/// An instruction with the waits before it, one count for each counter.
#[derive(Clone)]
struct Slot {
    kind: Num,
    source: Num,
    result: Num,
    hard: Vec<Num>,
    soft: Vec<Num>,
    /// What the pass has asked for so far.
    added: Vec<Num>,
}

/// A kind that the target has, with an instruction of it and its event.
struct Sample<'r> {
    kind: Kind,
    inst: Inst,
    event: Option<&'r Event>,
}

pub(super) struct WaitPass<'r> {
    rules: &'r Rules,
    /// Whether programs have waits of their own.
    merges: bool,
    kinds: Vec<Sample<'r>>,
    counters: Vec<CounterId>,
}

/// One operation of the machine, and the place that it writes.
#[derive(Clone, Copy)]
struct Watched {
    queue: Queue,
    place: Num,
}

impl<'r> WaitPass<'r> {
    pub fn new(rules: &'r Rules, merges: bool) -> Result<Self> {
        let mut kinds = Vec::new();
        for kind in [Kind::Alu, Kind::Load, Kind::Store, Kind::LdsLoad, Kind::LdsStore, Kind::ScalarLoad, Kind::Dma] {
            let (assembly, _) = kind.text(0, 0);
            let inst = match Inst::parse(&assembly, rules) {
                Ok(inst) if kind == Kind::Dma && rules.meaning(&inst).lds_access().is_none() => continue,
                Err(_) if kind == Kind::Dma => continue,
                inst => inst?,
            };
            let event = rules.events.iter().find(|it| it.is_access && rules.meaning(&inst).is(it.is));
            kinds.push(Sample { kind, inst, event });
        }
        let counters = kinds.iter().filter_map(|it| Some(it.event?.counter)).unique().collect();
        Ok(WaitPass { rules, merges, kinds, counters })
    }

    fn capacity(&self, counter: usize) -> u8 {
        self.rules.counters[self.counters[counter]].capacity
    }

    /// Whether a slot's instruction is one that passes a test.
    fn is(&self, slot: &Slot, test: impl Fn(&Sample) -> bool) -> Truth {
        some(self.kinds.iter().positions(test).map(|at| slot.kind.is(at as i64)))
    }

    fn is_among(&self, slot: &Slot, kinds: &[Kind]) -> Truth {
        self.is(slot, |it| kinds.contains(&it.kind))
    }

    fn reads(&self, slot: &Slot, place: usize) -> Truth {
        match place {
            LDS => self.is_among(slot, &[Kind::LdsLoad, Kind::LdsStore]),
            _ => self.is_among(slot, &[Kind::Alu, Kind::Store, Kind::LdsStore]) & slot.source.is(place as i64),
        }
    }

    fn writes(&self, slot: &Slot, place: usize) -> Truth {
        match place {
            LDS => self.is_among(slot, &[Kind::Dma]),
            SCALAR => self.is_among(slot, &[Kind::ScalarLoad]),
            _ => self.is_among(slot, &[Kind::Alu, Kind::Load, Kind::LdsLoad]) & slot.result.is(place as i64),
        }
    }

    /// Any instruction. With `any_count`, its waits may have every count, and not just the lowest.
    fn draw(&self, choices: &mut Choices, any_count: bool) -> Slot {
        let none = vec![NO_WAIT; self.counters.len()];
        let (kind, source, result) =
            (choices.below(self.kinds.len()), choices.below(VECTORS + 1), choices.below(VECTORS));
        let mut slot = Slot { kind, source, result, hard: none.clone(), soft: none.clone(), added: none };
        slot.source = (source.is(SCALAR as i64) & !self.is_among(&slot, &[Kind::Alu])).pick(0, source);
        for counter in (0..self.counters.len()).filter(|_| self.merges) {
            let counts = if any_count { self.capacity(counter).into() } else { 2 };
            slot.hard[counter] = choices.one_in(12).pick(choices.below(counts), NO_WAIT);
            slot.soft[counter] = choices.one_in(6).pick(choices.below(if any_count { counts } else { 1 }), NO_WAIT);
        }
        slot
    }

    /// The pass's work on one counter at one instruction.
    fn visit(&self, bracket: &mut Bracket, counter: usize, slot: &mut Slot, faults: &[Fault]) {
        let counts = |it: &Sample| it.event.is_some_and(|event| event.counter == self.counters[counter]);
        let lands_in_order = self.rules.target.has("vmem-write-vgpr-in-order");
        let may_overwrite =
            self.is(slot, |it| counts(it) && (it.kind == Kind::Dma || it.kind == Kind::Load && lands_in_order));
        let places = (0..PLACES).filter(|&place| place != LDS || !faults.contains(&Fault::LdsDmaWait));
        let needs = places.fold(NO_WAIT, |needs, place| {
            let conflicts = self.reads(slot, place) | self.writes(slot, place) & !may_overwrite;
            needs.min(conflicts.pick(bracket.wait_for(place), NO_WAIT))
        });
        slot.added[counter] = slot.added[counter].min(needs).min(bracket.simplified(slot.soft[counter]));
        if faults.contains(&Fault::LoopFenceDropped) {
            slot.soft[counter] = NO_WAIT;
        }
        bracket.apply(slot.hard[counter].min(slot.added[counter]));
        let unordered = self.is(slot, |it| it.kind == Kind::ScalarLoad);
        bracket.raise(self.is(slot, counts), unordered, |place| self.writes(slot, place));
    }

    /// The counts of the two waits that the pass may leave before an instruction.
    fn emitted(slot: &Slot, counter: usize, faults: &[Fault]) -> [Num; 2] {
        let (hard, added) = (slot.hard[counter], slot.added[counter]);
        if faults.contains(&Fault::RedundantWait) { [hard, added] } else { [hard.min(added), NO_WAIT] }
    }

    fn run(&self, shape: Shape, blocks: &mut [Vec<Slot>], faults: &[Fault]) {
        for counter in 0..self.counters.len() {
            let mut incoming = vec![None; blocks.len()];
            incoming[0] = Some(Bracket::empty(self.capacity(counter)));
            for round in 1.. {
                let mut changed = FALSE;
                for (block, slots) in blocks.iter_mut().enumerate() {
                    let Some(mut bracket) = incoming[block] else { continue };
                    slots.iter_mut().for_each(|slot| self.visit(&mut bracket, counter, slot, faults));
                    for &next in shape.blocks()[block].0 {
                        let grew = incoming[next].get_or_insert(bracket).merge(&bracket);
                        changed = changed | grew & (next <= block);
                    }
                }
                if changed == FALSE || changed != TRUE && round == OPEN_ROUNDS {
                    break;
                }
            }
        }
    }

    fn program(&self, (shape, length): Size, choices: &mut Choices) -> Vec<Vec<Slot>> {
        shape.blocks().iter().map(|_| (0..length).map(|_| self.draw(choices, false)).collect()).collect()
    }

    /// The kinds that raise events, each with the place of its counter.
    fn watchable(&self) -> impl Iterator<Item = (Kind, &'r Event, usize)> {
        let place = |event: &Event| self.counters.iter().position(|&id| id == event.counter);
        self.kinds.iter().filter_map(move |it| Some((it.kind, it.event?, place(it.event?)?)))
    }

    /// Runs a slot on the machine. Returns the counter after the wait, and whether the instruction comes too early.
    fn execute(
        &self,
        (kind, event, counter): (Kind, &Event, usize),
        watched: &mut Watched,
        slot: &Slot,
        facts: &mut Vec<Truth>,
    ) -> (Num, Truth) {
        let waited = watched.queue.wait(slot.hard[counter].min(slot.added[counter]), facts);
        let is_free = self.is(slot, |it| it.kind == Kind::Dma || self.rules.meaning(&it.inst).is(event.overwrite_free));
        let conflicts = |place: usize| {
            watched.place.is(place as i64) & (self.reads(slot, place) | self.writes(slot, place) & !is_free)
        };
        let is_early = waited.pending & some((0..PLACES).map(conflicts));
        let raises = |same: bool| {
            self.is(slot, |it| {
                it.event.is_some_and(|it| it.counter == event.counter && (it.queue == event.queue) == same)
            })
        };
        let is_next = self.is_among(slot, &[kind]) & Truth::any("watched");
        let written =
            (0..PLACES).fold(Num::Known(-1), |other, place| self.writes(slot, place).pick(place as i64, other));
        watched.queue = waited.issue(raises(true).count(), raises(false).count(), FALSE, facts).watch_newest(is_next);
        watched.place = is_next.pick(written, watched.place);
        (waited.count(), is_early)
    }

    fn lines(&self, slot: &Slot, waits: [Vec<Num>; 2], second_is_soft: bool) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (counts, is_soft) in waits.into_iter().zip([false, second_is_soft]) {
            let counts = self.counters.iter().zip(counts).filter(|&(_, count)| count != NO_WAIT);
            let counts = counts.map(|(&counter, count)| (counter, value(count) as u8));
            // Only the waits for one counter have a soft form on every target.
            for counts in counts.collect_vec().chunks(if is_soft { 1 } else { usize::MAX }) {
                for wait in self.rules.wait_insts(counts) {
                    lines.push(wait.to_mir(self.rules)?.replacen(' ', if is_soft { "_soft " } else { " " }, 1));
                }
            }
        }
        let (assembly, memory) =
            self.kinds[value(slot.kind) as usize].kind.text(value(slot.source), value(slot.result));
        lines.push(mir(&assembly, self.rules)? + memory);
        Ok(lines)
    }
}

fn invariant(bracket: &Bracket, Watched { queue, place }: Watched) -> Truth {
    let is_scored = |at: usize| {
        let is_ordered = queue.intact & queue.younger().ge(bracket.upper - bracket.scores[at]);
        (queue.pending & place.is(at as i64))
            .implies(bracket.scores[at].gt(bracket.lower) & (bracket.out_of_order | is_ordered))
    };
    bracket.is_well_formed() & queue.count().le(bracket.range()) & all((0..PLACES).map(is_scored))
}

impl Model for WaitPass<'_> {
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>> {
        let claim = match self.merges {
            false => {
                "In the model of si-insert-waitcnts, no instruction uses a register or LDS that a pending operation writes."
            }
            true => {
                "The model of si-insert-waitcnts is safe beside hard and soft waits, meets the counts that they ask for \
                however often it visits a block, and adds nothing to its own output."
            }
        };
        let bounds = "by induction, all programs of any length and control flow, made of ALU operations, loads and stores to \
            memory and LDS, scalar loads and copies into LDS, on 3 vector registers and 1 scalar one; every score and count";
        proof.states(claim, bounds);
        let mut failed = Vec::new();
        for (kind, event, counter) in self.watchable() {
            let _terms = Arena::open();
            let (capacity, intact) = (self.capacity(counter), event.queue.is_some().into());
            let mut show = |step: &str, facts: &[Truth], claim: Truth, judge| {
                let found = proof.shows(&format!("{step}, for a pending {kind:?}"), all(facts.iter().copied()), claim);
                failed.extend(found.map(|_| judge));
            };
            let (mut facts, mut unknowns) = (Vec::new(), Unknowns::default());
            let mut watched = Watched { queue: Queue::any(capacity, intact, &mut facts), place: Num::any("place") };
            let (bracket, other) = (Bracket::any(capacity), Bracket::any(capacity));
            facts.extend([invariant(&bracket, watched), other.is_well_formed(), kind.may_write(watched.place)]);
            if !self.merges {
                let start = Watched { queue: Queue::empty(capacity, intact), place: Num::any("place") };
                let holds = invariant(&Bracket::empty(capacity), start);
                show("the invariant holds at the start", &[], holds, Judge::Check);
                let (mut into_this, mut into_other) = (bracket, other);
                let (_, grew) = (into_this.merge(&other), into_other.merge(&bracket));
                let is_kept = invariant(&into_this, watched)
                    & invariant(&into_other, watched)
                    & (grew | invariant(&other, watched));
                show("a join keeps the invariant, and reports any change", &facts, is_kept, Judge::Check);
            }
            let given = self.draw(&mut Choices::Open(&mut unknowns), true);
            facts.extend(unknowns.bounds);
            // Any earlier visit, with brackets that need not be true, has already edited the slot.
            let (mut slot, mut after) = (given.clone(), bracket);
            self.visit(&mut { other }, counter, &mut slot, faults);
            self.visit(&mut after, counter, &mut slot, faults);
            let (count, is_early) = self.execute((kind, event, counter), &mut watched, &slot, &mut facts);
            let is_kept = !is_early & invariant(&after, watched) & kind.may_write(watched.place);
            show("an instruction is safe and keeps the invariant", &facts, is_kept, Judge::Check);
            if self.merges {
                let is_met = count.le(given.hard[counter].min(given.soft[counter]));
                show("every given wait is met", &facts, is_met, Judge::Validate);
                let mut again = Slot { added: given.added.clone(), soft: given.added.clone(), ..slot.clone() };
                again.hard[counter] = slot.hard[counter].min(slot.added[counter]);
                self.visit(&mut { bracket }, counter, &mut again, faults);
                let [first, second] = Self::emitted(&again, counter, faults);
                let is_same = first.is(again.hard[counter]) & second.is(NO_WAIT);
                show("a second run changes nothing", &facts, is_same, Judge::Needless);
            }
        }
        Ok(failed.into_iter().unique_by(|judge| judge.command()).collect())
    }

    fn sizes(&self) -> &'static [Size] {
        &[(Shape::Line, 2), (Shape::Loop, 1), (Shape::Line, 3), (Shape::Diamond, 1)]
    }

    fn goes_wrong(
        &self,
        size @ (shape, _): Size,
        choices: &mut Choices,
        faults: &[Fault],
        judge: Judge,
    ) -> Result<Truth> {
        let given = self.program(size, choices);
        let mut blocks = given.clone();
        self.run(shape, &mut blocks, faults);
        let mut cases = Vec::new();
        for (watchable @ (_, event, counter), path) in self.watchable().cartesian_product(shape.paths()) {
            let (mut facts, mut wrongs) = (Vec::new(), Vec::new());
            let queue = Queue::empty(self.capacity(counter), event.queue.is_some().into());
            let mut watched = Watched { queue, place: Num::Known(-1) };
            for (slot, given) in path.iter().flat_map(|&block| blocks[block].iter().zip(&given[block])) {
                let (count, is_early) = self.execute(watchable, &mut watched, slot, &mut facts);
                let [first, second] = Self::emitted(slot, counter, faults);
                wrongs.push(match judge {
                    Judge::Check => is_early,
                    // An order matters only between two accesses of which one writes.
                    Judge::Validate => {
                        count.gt(given.soft[counter]) & self.is_among(slot, &[Kind::Store, Kind::LdsStore])
                    }
                    Judge::Needless => second.lt(NO_WAIT) & first.is(second),
                });
            }
            cases.push(all(facts) & some(wrongs));
        }
        // One wait in the input is enough for any fault, and keeps the example short.
        let waits = given.iter().flatten().flat_map(|slot| slot.hard.iter().chain(&slot.soft));
        Ok(some(cases) & sum(waits.map(|count| count.lt(NO_WAIT).count())).le(i64::from(judge != Judge::Check)))
    }

    fn example(&self, size @ (shape, _): Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example> {
        let text = |blocks: &[Vec<Slot>], lines: &dyn Fn(&Slot) -> Result<Vec<String>>| {
            let lines: Result<Vec<Vec<String>>> =
                blocks.iter().map(|slots| slots.iter().map(lines).flatten_ok().collect()).collect();
            lines.map(|lines| shape.kernel(&lines))
        };
        let mut blocks = self.program(size, choices);
        let before = text(&blocks, &|slot| self.lines(slot, [slot.hard.clone(), slot.soft.clone()], true))?;
        self.run(shape, &mut blocks, faults);
        let emitted = |slot: &Slot| {
            [0, 1].map(|at| (0..self.counters.len()).map(|it| Self::emitted(slot, it, faults)[at]).collect())
        };
        Ok(Example { before, after: text(&blocks, &|slot| self.lines(slot, emitted(slot), false))? })
    }
}
