//! Which barriers two waves can be at together.
//!
//! The n-th arrival of one wave meets the n-th of another, so two waves are walked through the unfolding side by
//! side. While they are *in step*, two waves that make the same test go the same way, even in separate copies of a
//! loop, unless the test depends on ids. They fall out of step when only one of them decides on a trip round a loop
//! with barriers, as in a ping-pong schedule. From then on, any ways are paired that lead both to the end after
//! equally many barriers.

use super::study::Study;
use crate::symbolic::{Place, Unfolding};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Class, Rules};

/// How many pairs of positions are walked before every barrier is taken to meet every other.
const MOST_PAIRS: usize = 1_000_000;

/// A place, and the instruction of the study at which a wave arrives at a barrier there.
pub type Stop = (usize, usize);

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
}

struct Walk<'w> {
    study: &'w Study,
    unfolding: &'w Unfolding,
    classes: [u32; 2],
}

impl Meetings {
    pub fn new(study: &Study, rules: &Rules, unfolding: &Unfolding, classes: &[u32]) -> Meetings {
        let program = &study.program;
        let is_open = study
            .arrivals
            .iter()
            .flatten()
            .any(|&at| rules.meaning(&program.function.insts[at]).is(Class::NamedBarrier));
        let parts_in_loop =
            unfolding.places.iter().any(|place| place.may_part && program.loops_left(place.block).next().is_some());
        let mut meetings =
            Meetings { partners: FxHashMap::default(), is_open, in_lockstep: !parts_in_loop && !is_open };
        let mut budget = MOST_PAIRS;
        for (at, &own) in classes.iter().enumerate().filter(|_| study.arrivals.iter().any(|it| !it.is_empty())) {
            for &other in classes[at..].iter().filter(|&&other| (own | other).count_ones() > 1) {
                let Some(pairs) = (Walk { study, unfolding, classes: [own, other] }).meetings(&mut budget) else {
                    return Meetings { is_open: true, in_lockstep: false, ..meetings };
                };
                for [first, second] in pairs {
                    meetings.in_lockstep &= first == second;
                    meetings.partners.entry((own, first)).or_default().push((other, second));
                    meetings
                        .partners
                        .entry((other, second))
                        .or_default()
                        .extend((own != other).then_some((own, first)));
                }
            }
        }
        meetings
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
            Some(&at) => Position::At((place, at)),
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
        let has_barrier = |header| {
            self.study.arrivals.iter().zip(&program.around).any(|it| !it.0.is_empty() && it.1.contains(&header))
        };
        self.unfolding.places[place].test.is_some() && program.loops_left(block).any(has_barrier)
    }

    fn next(&self, Pair { positions, in_step }: Pair) -> Vec<Pair> {
        let (places, program) = (&self.unfolding.places, &self.study.program);
        let alone = |side: usize, place: usize| {
            let in_step = in_step && !self.counts_barriers(place);
            let moved = |to| Pair {
                positions: [0, 1].map(|it| if it == side { self.settle(to, 0) } else { positions[it] }),
                in_step,
            };
            self.ways(side, place).map(moved).collect()
        };
        match positions {
            [Position::At(first), Position::At(second)] => {
                // Outside loops, two waves at one barrier have nothing left to catch up on.
                let in_step = in_step || first.1 == second.1 && program.around[places[first.0].block].is_empty();
                vec![Pair { positions: [first, second].map(|(place, at)| self.settle(place, at + 1)), in_step }]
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

    fn meetings(&self, budget: &mut usize) -> Option<Vec<[Stop; 2]>> {
        let start = Pair { positions: [self.settle(0, 0); 2], in_step: true };
        let (mut pairs, mut numbers) = (vec![(start, Vec::new())], FxHashMap::from_iter([(start, 0)]));
        let mut done = 0;
        while let Some(&(pair, _)) = pairs.get(done) {
            for next in self.next(pair) {
                let number = *numbers.entry(next).or_insert(pairs.len());
                pairs.extend((number == pairs.len()).then(|| (next, Vec::new())));
                pairs[number].1.push(done);
            }
            (done, *budget) = (done + 1, budget.checked_sub(1)?);
        }
        let mut ends_well = pairs.iter().map(|it| it.0.positions == [Position::Ended; 2]).collect_vec();
        let mut work = ends_well.iter().positions(|&it| it).collect_vec();
        while let Some(number) = work.pop() {
            work.extend(pairs[number].1.iter().filter(|&&from| !std::mem::replace(&mut ends_well[from], true)));
        }
        // Waves that cannot end together, as one leaves early or none ever does, are paired for as long as both run.
        let is_together = |pair: &Pair| pair.in_step && pair.positions[0] == pair.positions[1];
        let mut is_stranded = pairs.iter().zip(&ends_well).map(|(it, ends)| !ends && is_together(&it.0)).collect_vec();
        let mut work = is_stranded.iter().positions(|&it| it).collect_vec();
        while let Some(number) = work.pop() {
            let onward = self.next(pairs[number].0).into_iter().map(|next| numbers[&next]);
            work.extend(onward.filter(|&next| !std::mem::replace(&mut is_stranded[next], true)));
        }
        let meeting = |(number, (pair, _)): (usize, &(Pair, _))| match pair.positions {
            [Position::At(first), Position::At(second)]
                if ends_well[number] || is_stranded[number] || pair.in_step && first.1 == second.1 =>
            {
                Some([first, second])
            }
            _ => None,
        };
        Some(pairs.iter().enumerate().filter_map(meeting).unique().collect())
    }
}
