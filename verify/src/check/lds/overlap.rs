//! Whether two accesses touch a common byte.
//!
//! Addresses that depend on ids alone are listed for every lane of every wave, which is exact. Otherwise ranges may
//! keep the two apart, and z3 decides the rest.

use crate::symbolic::{APPROXIMATE, Effort, Query, Reading, Side, Solution, Terms};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::ops::Range;
use waitless_ir::semantics::{Builder, Op, Term, WORD};
use waitless_ir::{Class, Rules};
use z3::ast::{BV, Bool};

/// How many pairs of one layout z3 is asked about, if its effort lasts. The others count as overlapping.
const MOST_QUERIES: usize = 1000;
/// Enough bits for the sum of an address and a length.
const SUM_BITS: u32 = 33;

/// The ranges of bytes that an access touches in each lane.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Touch {
    pub addresses: SmallVec<[Term; 2]>,
    pub bytes: Term,
    pub active: Term,
    /// What is known to hold there.
    pub facts: Vec<Term>,
}

impl Touch {
    pub fn new(terms: &mut Terms, reading: &Reading, extent: &[Term], per_wave: bool) -> Touch {
        Touch {
            addresses: extent[1..].iter().map(|&it| terms.with(Op::And, it, WORD)).collect(),
            bytes: terms.with(Op::And, extent[0], WORD),
            active: if per_wave { Terms::ONE } else { reading.active },
            facts: reading.facts.to_vec(),
        }
    }

    pub fn map(self, mut change: impl FnMut(Term) -> Term) -> Touch {
        let (bytes, active) = (change(self.bytes), change(self.active));
        let addresses = self.addresses.into_iter().map(&mut change).collect();
        Touch { addresses, bytes, active, facts: self.facts.into_iter().map(change).collect() }
    }

    /// The terms that say which bytes are meant.
    pub fn extent(&self) -> impl Iterator<Item = Term> + '_ {
        self.addresses.iter().copied().chain([self.bytes])
    }
}

pub type TouchId = usize;

/// The waves in which two accesses run, one bit each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Waves {
    /// Both run in one of these.
    One(u32),
    /// They run in different waves.
    Two(u32, u32),
}

impl Waves {
    fn among(self, first: u32, second: u32) -> bool {
        match self {
            Waves::One(waves) => first & second & waves != 0,
            Waves::Two(own, other) => {
                first & own != 0 && second & other != 0 && (first & own | second & other).count_ones() > 1
            }
        }
    }

    /// A lane for each access.
    pub fn sides(self, query: &mut Query) -> [Side; 2] {
        match self {
            Waves::One(waves) => {
                let first = query.wave(waves);
                [first, query.lane(first)]
            }
            Waves::Two(own, other) => [query.wave(own), query.wave(other)],
        }
    }
}

/// The size of the largest LDS.
pub fn lds_size(rules: &Rules) -> u64 {
    rules.constant(Class::LdsSize) as u64
}

/// Says that two touches share a byte, and that they share one below `size`.
pub fn sharing(query: &mut Query, touches: [&Touch; 2], sides: [Side; 2], size: u64) -> [Bool; 2] {
    let [first, second] = [0, 1].map(|at| {
        let bytes = query.bits(touches[at].bytes, sides[at], SUM_BITS);
        let starts = touches[at].addresses.iter().map(|&it| query.bits(it, sides[at], SUM_BITS));
        starts.map(|start| (start.bvadd(&bytes), start)).collect_vec()
    });
    let size = BV::from_u64(size, SUM_BITS);
    let (anywhere, inside): (Vec<Bool>, Vec<Bool>) = (first.iter().cartesian_product(&second))
        .map(|((first_end, first), (second_end, second))| {
            let meet = first.bvult(second_end) & second.bvult(first_end);
            (meet.clone(), meet & first.bvult(&size) & second.bvult(&size))
        })
        .unzip();
    [Bool::or(&anywhere), Bool::or(&inside)]
}

/// Some bytes, and the waves that touch them.
struct Segment {
    bytes: Range<u64>,
    waves: u32,
}

fn meet(this: &Range<u64>, that: &Range<u64>) -> bool {
    this.start.max(that.start) < this.end.min(that.end)
}

struct Known {
    touch: Touch,
    /// A range that holds all of it.
    hull: Range<u64>,
    /// A term without variables that is 1 wherever a lane is active.
    lanes: Term,
    /// Disjoint segments in their order, which hold all of it; none if its addresses are computed from variables.
    segments: OnceCell<Option<Vec<Segment>>>,
}

pub struct Overlaps {
    pub terms: Terms,
    premises: Vec<Term>,
    size: u64,
    known: Vec<Known>,
    ids: FxHashMap<Touch, TouchId>,
    listed: FxHashMap<(TouchId, TouchId, Waves), bool>,
    solved: FxHashMap<(TouchId, TouchId, Waves), bool>,
    /// The work that z3 has spent.
    spent: u64,
}

impl Overlaps {
    pub fn new(terms: Terms, premises: Vec<Term>, rules: &Rules) -> Overlaps {
        let (known, ids, listed, solved) = Default::default();
        Overlaps { terms, premises, size: lds_size(rules), known, ids, listed, solved, spent: 0 }
    }

    pub fn add(&mut self, touch: Touch) -> TouchId {
        *self.ids.entry(touch).or_insert_with_key(|touch| {
            let bounds = touch.addresses.iter().map(|&it| self.terms.bounds(it)).reduce(|all, more| all.union(more));
            let hull =
                bounds.map_or(0..0, |it| it.least..(it.most + self.terms.bounds(touch.bytes).most).min(self.size));
            let lanes = self.terms.closed_cover(touch.active);
            self.known.push(Known { touch: touch.clone(), hull, lanes, segments: OnceCell::new() });
            self.known.len() - 1
        })
    }

    pub fn touch(&self, id: TouchId) -> &Touch {
        &self.known[id].touch
    }

    /// Whether a lane may be active, as far as ids decide that.
    pub fn may_be_active(&self, id: TouchId, wave: usize, lane: usize) -> bool {
        self.terms.table(self.known[id].lanes).is_none_or(|it| it.at(wave, lane) != 0)
    }

    /// Whether its bytes depend on nothing but ids.
    pub fn is_closed(&self, id: TouchId) -> bool {
        self.touch(id).extent().all(|it| self.terms.table(it).is_some())
    }

    /// Whether its bytes depend on a result that is not modelled.
    pub fn is_approximate(&self, id: TouchId) -> bool {
        self.touch(id).extent().any(|it| self.terms.is(it, APPROXIMATE))
    }

    fn segments(&self, id: TouchId) -> Option<&[Segment]> {
        let (terms, touch) = (&self.terms, self.touch(id));
        let list = || {
            let (bytes, active, mut edges) = (terms.table(touch.bytes)?, terms.table(self.known[id].lanes), Vec::new());
            let tables = terms.alternatives(&touch.addresses)?;
            for (table, wave, lane) in itertools::iproduct!(tables, 0..terms.waves, 0..terms.lanes) {
                let start = table.at(wave, lane);
                if start < self.size && active.is_none_or(|it| it.at(wave, lane) != 0) {
                    edges.extend([(start, wave, 1), (start + bytes.at(wave, lane), wave, -1)]);
                }
            }
            edges.sort_unstable();
            let (mut depths, mut waves, mut segments) = (vec![0; terms.waves], 0, Vec::<Segment>::new());
            for (&(start, wave, change), &(end, ..)) in edges.iter().tuple_windows() {
                depths[wave] += change;
                waves = waves & !(1 << wave) | u32::from(depths[wave] > 0) << wave;
                match segments.last_mut() {
                    _ if start == end || waves == 0 => {}
                    Some(last) if (last.bytes.end, last.waves) == (start, waves) => last.bytes.end = end,
                    _ => segments.push(Segment { bytes: start..end, waves }),
                }
            }
            Some(segments)
        };
        self.known[id].segments.get_or_init(list).as_deref()
    }

    /// Whether two touches may overlap, if ranges or lists tell.
    pub fn without_solver(&mut self, first: TouchId, second: TouchId, waves: Waves) -> Option<bool> {
        if !meet(&self.known[first].hull, &self.known[second].hull) {
            return Some(false);
        }
        let meets = self.listed.get(&(first, second, waves)).copied().or_else(|| {
            let (mut own, mut other, mut meets) = (self.segments(first)?, self.segments(second)?, false);
            while let ([this, own_rest @ ..], [that, other_rest @ ..], false) = (own, other, meets) {
                meets = meet(&this.bytes, &that.bytes) && waves.among(this.waves, that.waves);
                (own, other) = if this.bytes.end <= that.bytes.end { (own_rest, other) } else { (own, other_rest) };
            }
            Some(*self.listed.entry((first, second, waves)).or_insert(meets))
        })?;
        // The lists know nothing of facts about lanes, nor of lanes that are switched off by what they have loaded.
        let is_exact = |id| {
            let touch = self.touch(id);
            let is_about_ids = |&fact: &Term| self.terms.is(fact, crate::symbolic::FROM_IDS);
            self.is_closed(id)
                && self.terms.table(touch.active).is_some()
                && !touch.facts.iter().chain(&self.premises).any(is_about_ids)
        };
        (!meets || is_exact(first) && is_exact(second)).then_some(meets)
    }

    /// Whether the lanes of one wave whose bytes overlap are never active together. So it is where a masked copy
    /// fills some places and a write under the opposite mask fills the others.
    fn take_turns(&mut self, first: TouchId, second: TouchId, among: u32) -> bool {
        let (touches, terms) = ([first, second].map(|id| &self.known[id].touch), &mut self.terms);
        (0..terms.waves).filter(|wave| among >> wave & 1 == 1).all(|wave| {
            let ranges = |touch: &Touch| {
                let range = |(&address, lane)| {
                    let start = terms.table(address)?.at(wave, lane);
                    Some((lane, start..start + terms.table(touch.bytes)?.at(wave, lane)))
                };
                touch.addresses.iter().cartesian_product(0..terms.lanes).map(range).collect::<Option<Vec<_>>>()
            };
            let ([Some(own), Some(other)], mut done) = (touches.map(ranges), FxHashMap::default()) else {
                return false;
            };
            let pairs = own.iter().cartesian_product(&other);
            pairs.filter(|((_, own), (_, other))| meet(own, other)).all(|((own, _), (other, _))| {
                let own = terms.in_lane(touches[0].active, wave, *own, &mut done);
                let other = terms.in_lane(touches[1].active, wave, *other, &mut done);
                terms.exclude_each_other(own, other)
            })
        })
    }

    /// Whether z3 is asked no more, with this effort.
    pub fn is_spent(&self, effort: Effort) -> bool {
        self.solved.len() >= MOST_QUERIES || self.spent >= effort.budget()
    }

    /// Whether z3 finds a byte that two touches share, and the work that it has spent.
    pub fn ask(&self, touches: [TouchId; 2], waves: Waves, effort: Effort) -> (Solution, u64) {
        let (touches, mut query) = (touches.map(|it| self.touch(it)), effort.query(&self.terms));
        let sides = waves.sides(&mut query);
        for (touch, side) in touches.into_iter().zip(sides) {
            query.assert_all(&[&self.premises[..], &touch.facts, &[touch.active]].concat(), side);
        }
        let [_, inside] = sharing(&mut query, touches, sides, self.size);
        query.assert(inside);
        (query.check(), query.spent.get())
    }

    /// Whether two touches may overlap: false only if their masks or z3 prove that they do not.
    pub fn with_solver(&mut self, first: TouchId, second: TouchId, waves: Waves, effort: Effort) -> bool {
        let is_spent = self.is_spent(effort);
        if let Some(answer) = self.solved.get(&(first, second, waves)).copied().or(is_spent.then_some(true)) {
            return answer;
        }
        if matches!(waves, Waves::One(among) if self.take_turns(first, second, among)) {
            return *self.solved.entry((first, second, waves)).or_insert(false);
        }
        let (outcome, spent) = self.ask([first, second], waves, effort);
        let answer = !matches!(outcome, Solution::Impossible(_));
        self.spent += spent;
        // What a brief query leaves open, a later search may decide.
        if effort != Effort::Brief || !matches!(outcome, Solution::Undecided) {
            self.solved.insert((first, second, waves), answer);
        }
        answer
    }
}
