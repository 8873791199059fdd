//! Which barriers two waves can be at together.
//!
//! The n-th arrival of one wave meets the n-th of another, so two waves are walked through the unfolding side by
//! side. While they are *in step*, two waves that make the same test go the same way, even in separate copies of a
//! loop, unless the test depends on ids. They fall out of step when only one of them decides on a trip round a loop
//! with barriers, as in a ping-pong schedule. From then on, any ways are paired that lead both to the end after
//! equally many barriers.

use super::study::Study;
use crate::reach::{self, reach};
use crate::symbolic::{Place, Unfolding};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use waitless_ir::{Class, Rules};

/// How many pairs of positions are walked before every barrier is taken to meet every other.
const MOST_PAIRS: usize = 1_000_000;

/// Where a wave arrives at a barrier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stop {
    pub place: usize,
    /// The instruction of the study.
    pub inst: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Position {
    At(Stop),
    /// At the end of a place that has successors.
    Leaving(usize),
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    positions: [Position; 2],
    in_step: bool,
}

pub struct Meetings {
    /// For a class of waves and a stop, the classes and stops of the waves that it can meet there.
    partners: FxHashMap<(u32, Stop), Vec<(u32, Stop)>>,
    /// Whether the pairing is not known, so that any access of another wave may follow any barrier.
    pub is_open: bool,
    /// Whether all waves go round each loop together, so that they share its variables.
    pub in_lockstep: bool,
    /// Whether two waves may arrive at different barriers, if they need not pass equally many.
    pub may_mismatch: bool,
    /// The further meetings that there are if one wave ends before it has passed as many barriers as the other.
    pub uneven: Vec<[(u32, Stop); 2]>,
}

/// Where two classes of waves meet.
struct Pairing {
    even: Vec<[Stop; 2]>,
    uneven: Vec<[Stop; 2]>,
    may_mismatch: bool,
}

struct Walk<'w> {
    study: &'w Study,
    unfolding: &'w Unfolding,
    classes: [u32; 2],
}

impl Meetings {
    pub fn new(study: &Study, rules: &Rules, unfolding: &Unfolding, classes: &[u32]) -> Meetings {
        let program = &study.program;
        let is_open = program.function.insts.iter().any(|it| rules.meaning(it).is(Class::NamedBarrier));
        let parts_in_loop =
            unfolding.places.iter().any(|place| place.may_part && program.loops_left(place.block).next().is_some());
        let mut meetings = Meetings {
            partners: FxHashMap::default(),
            is_open,
            in_lockstep: !parts_in_loop && !is_open,
            may_mismatch: false,
            uneven: Vec::new(),
        };
        let mut budget = MOST_PAIRS;
        for (at, &own) in classes.iter().enumerate().filter(|_| study.arrivals.iter().any(|it| !it.is_empty())) {
            for &other in classes[at..].iter().filter(|&&other| (own | other).count_ones() > 1) {
                let Some(Pairing { even, uneven, may_mismatch }) =
                    (Walk { study, unfolding, classes: [own, other] }).meetings(&mut budget)
                else {
                    return Meetings { is_open: true, in_lockstep: false, may_mismatch: true, ..meetings };
                };
                meetings.may_mismatch |= may_mismatch;
                meetings.uneven.extend(uneven.into_iter().map(|[first, second]| [(own, first), (other, second)]));
                for [first, second] in even {
                    meetings.in_lockstep &= first == second;
                    meetings.partners.entry((own, first)).or_default().push((other, second));
                    let reverse = (own != other).then_some((own, first));
                    meetings.partners.entry((other, second)).or_default().extend(reverse);
                }
            }
        }
        meetings
    }

    /// Each two classes of waves that meet, with their stops. Each meeting comes once.
    pub fn all(&self) -> Vec<[(u32, Stop); 2]> {
        let both =
            self.partners.iter().flat_map(|(&own, all)| all.iter().map(move |&other| [own.min(other), own.max(other)]));
        both.chain(self.uneven.iter().map(|&[own, other]| [own.min(other), own.max(other)])).sorted().dedup().collect()
    }

    pub fn partners(&self, class: u32, stop: Stop) -> &[(u32, Stop)] {
        self.partners.get(&(class, stop)).map_or(&[], |it| it)
    }
}

impl Walk<'_> {
    /// The first position in a place from an instruction on.
    fn settle(&self, place: usize, from: usize) -> Position {
        let here = &self.unfolding.places[place];
        match self.study.arrivals[here.block].iter().find(|&&at| at >= from) {
            Some(&inst) => Position::At(Stop { place, inst }),
            None if here.edges.is_empty() => Position::Ended,
            None => Position::Leaving(place),
        }
    }

    fn ways(&self, side: usize, place: usize) -> impl Iterator<Item = usize> + Clone + '_ {
        self.unfolding.places[place].edges.iter().filter(move |it| it.waves & self.classes[side] != 0).map(|it| it.to)
    }

    /// Whether a place's test decides on another trip round a loop that has a barrier.
    fn counts_barriers(&self, place: usize) -> bool {
        let (program, block) = (&self.study.program, self.unfolding.places[place].block);
        let blocks = || self.study.arrivals.iter().zip(&program.around);
        let has_barrier = |header| blocks().any(|(arrivals, loops)| !arrivals.is_empty() && loops.contains(&header));
        self.unfolding.places[place].test.is_some() && program.loops_left(block).any(has_barrier)
    }

    fn next(&self, Pair { positions, in_step }: Pair) -> Vec<Pair> {
        let (places, program) = (&self.unfolding.places, &self.study.program);
        let alone = |side: usize, place: usize| {
            let in_step = in_step && !self.counts_barriers(place);
            let moved = |to| [0, 1].map(|it| if it == side { self.settle(to, 0) } else { positions[it] });
            self.ways(side, place).map(|to| Pair { positions: moved(to), in_step }).collect()
        };
        match positions {
            [Position::At(first), Position::At(second)] => {
                // Outside loops, two waves at one barrier have nothing left to catch up on.
                let has_met = first.inst == second.inst && program.around[places[first.place].block].is_empty();
                let positions = [first, second].map(|it| self.settle(it.place, it.inst + 1));
                vec![Pair { positions, in_step: in_step || has_met }]
            }
            [Position::Leaving(first), Position::Leaving(second)] if in_step => {
                let [own, other] = [first, second].map(|it| &places[it]);
                let rank = |place: &Place| (place.test.is_some(), program.graph.rank[place.block]);
                let agree =
                    own.test.is_some() && other.test.is_some() && (own.test == other.test || own.block == other.block);
                if !agree && rank(own) != rank(other) {
                    return if rank(own) < rank(other) { alone(0, first) } else { alone(1, second) };
                }
                let is_taken =
                    |from: &Place, to: usize| program.function.blocks[from.block].taken == Some(places[to].block);
                let ways = self.ways(0, first).cartesian_product(self.ways(1, second));
                let ways = ways.filter(|&(first, second)| !agree || is_taken(own, first) == is_taken(other, second));
                ways.map(|(first, second)| Pair { positions: [first, second].map(|to| self.settle(to, 0)), in_step })
                    .collect()
            }
            [Position::Leaving(place), _] => alone(0, place),
            [_, Position::Leaving(place)] => alone(1, place),
            _ => Vec::new(),
        }
    }

    fn meetings(&self, budget: &mut usize) -> Option<Pairing> {
        let start = Pair { positions: [self.settle(0, 0); 2], in_step: true };
        let (mut pairs, mut sources) = (IndexSet::<_, FxBuildHasher>::from_iter([start]), vec![Vec::new()]);
        let mut done = 0;
        while let Some(&pair) = pairs.get_index(done) {
            for next in self.next(pair) {
                let (number, _) = pairs.insert_full(next);
                sources.resize(pairs.len(), Vec::new());
                sources[number].push(done);
            }
            (done, *budget) = (done + 1, budget.checked_sub(1)?);
        }
        let ends = pairs.iter().positions(|it| it.positions == [Position::Ended; 2]).collect_vec();
        let end_well = reach::blocks(&sources, &ends, None);
        // Waves that cannot end together, as one leaves early or none ever does, are paired for as long as both run.
        let is_together = |pair: &Pair| pair.in_step && pair.positions[0] == pair.positions[1];
        let lost = pairs.iter().positions(is_together).filter(|number| !end_well.contains(number));
        let stranded = reach(lost.map(|number| pairs[number]), |pair| self.next(pair));
        let meeting = |(number, pair): (usize, &Pair)| {
            let [Position::At(first), Position::At(second)] = pair.positions else { return None };
            let meets =
                end_well.contains(&number) || stranded.contains(pair) || pair.in_step && first.inst == second.inst;
            (meets || pair.in_step).then_some(([first, second], meets))
        };
        let differ =
            |pair: &Pair| matches!(pair.positions, [Position::At(this), Position::At(that)] if this.inst != that.inst);
        let all = pairs.iter().enumerate().filter_map(meeting).unique().collect_vec();
        let [even, uneven] =
            [true, false].map(|is_even| all.iter().filter(|it| it.1 == is_even).map(|it| it.0).collect());
        Some(Pairing { even, uneven, may_mismatch: pairs.iter().any(differ) })
    }
}
