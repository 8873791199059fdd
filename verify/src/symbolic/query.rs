//! Puts terms to z3, as bit-vectors no wider than their values.
//!
//! A query speaks of up to two waves. A variable that may differ between waves is one symbol for each, and one that
//! may differ between lanes is a function of the lane. Two things are left looser than they are, which can only turn
//! `Unsat` into `Sat`: a product of two large unknowns, and the other lanes' bits in a mask that depends on variables.

use super::bounds::low_bits;
use super::term::{APPROXIMATE, BY_LANE, BY_WAVE, FROM_IDS, Terms};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use waitless_ir::semantics::{Builder, Node, Op, Term};
use z3::ast::{BV, Bool};
use z3::{FuncDecl, Model, SatResult, Solver, Sort, StatisticsValue};

/// The work that z3 may spend on a query. Unlike a time limit, this gives the same answer on every machine.
const EFFORT: u32 = 4_000_000;

/// A product is encoded if one factor has at most this many bits, or is constant.
const NARROW_FACTOR: u32 = 12;
/// The bits of the number of a wave or a lane.
const ID_BITS: u32 = 7;

/// How hard a search for overlaps, or for their witnesses, tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// As hard as a verdict is worth.
    #[default]
    Full,
    /// Where the verdict is settled, and the search can only add findings.
    Reduced,
    /// Where the price of giving up is one more wait.
    Brief,
    /// Not at all: any two accesses may overlap.
    None,
}

impl Effort {
    /// The work that z3 may spend on all the queries of the search.
    pub fn budget(self) -> u64 {
        let query = u64::from(EFFORT);
        match self {
            Effort::Full => 6 * query,
            Effort::Reduced => query,
            Effort::Brief => query / 10,
            Effort::None => 0,
        }
    }

    /// A query of the search.
    pub fn query(self, terms: &Terms) -> Query<'_> {
        if self == Effort::Brief { Query::brief(terms) } else { Query::new(terms) }
    }
}

/// One lane of one wave.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Side {
    wave: usize,
    lane: usize,
}

pub enum Solution {
    /// The assertions contradict each other, given the optional ones at these places.
    Impossible(Vec<usize>),
    Possible(Model),
    Undecided,
}

pub struct Query<'q> {
    pub terms: &'q Terms,
    solver: Solver,
    waves: Vec<BV>,
    lanes: Vec<BV>,
    /// The lanes that terms name, by the lane that asks and the term.
    named_lanes: FxHashMap<(Side, Term), usize>,
    encoded: FxHashMap<(Term, Side, u32), BV>,
    optional: Vec<Bool>,
    /// The work that z3 has spent on it.
    pub spent: Cell<u64>,
    /// Whether the waves agree on all that is not computed from their ids, as they must in a witness.
    pub are_alike: bool,
}

fn resized(value: BV, width: u32) -> BV {
    match value.get_size() {
        own if own < width => value.zero_ext(width - own),
        own if own > width => value.extract(width - 1, 0),
        _ => value,
    }
}

fn number(value: u64, width: u32) -> BV {
    BV::from_u64(value & low_bits(width), width)
}

impl<'q> Query<'q> {
    pub fn new(terms: &'q Terms) -> Self {
        Query::with_effort(terms, EFFORT)
    }

    /// A query about branches alone. There are many of those, and the few that are hard are seldom worth their time.
    pub fn brief(terms: &'q Terms) -> Self {
        Query::with_effort(terms, EFFORT / 10)
    }

    fn with_effort(terms: &'q Terms, effort: u32) -> Self {
        let solver = crate::smt::solver_with_effort(effort);
        // A solver that has been pushed skips the set-up of its tactics, which takes longer than most of these queries.
        solver.push();
        let (waves, lanes, named_lanes, encoded, optional, spent) = Default::default();
        Query { terms, solver, waves, lanes, named_lanes, encoded, optional, spent, are_alike: false }
    }

    fn id(&self, name: &str, count: usize) -> BV {
        let id = BV::new_const(name, ID_BITS);
        self.solver.assert(id.bvult(number(count as u64, ID_BITS)));
        id
    }

    /// Any lane of a new wave, which is one of `among` and none of the earlier ones.
    pub fn wave(&mut self, among: u32) -> Side {
        let id = self.id(&format!("wave{}", self.waves.len()), self.terms.waves);
        self.solver.assert(number(among.into(), 32).bvlshr(resized(id.clone(), 32)).extract(0, 0).eq(number(1, 1)));
        self.waves.iter().for_each(|other| self.solver.assert(id.eq(other).not()));
        self.waves.push(id);
        self.lane(Side { wave: self.waves.len() - 1, lane: 0 })
    }

    /// Any lane of the same wave.
    pub fn lane(&mut self, side: Side) -> Side {
        self.lanes.push(self.id(&format!("lane{}", self.lanes.len()), self.terms.lanes));
        Side { lane: self.lanes.len() - 1, ..side }
    }

    /// Whether a side is in one of the first `count` waves.
    pub fn is_below(&self, side: Side, count: usize) -> Bool {
        self.waves[side.wave].bvult(number(count as u64, ID_BITS))
    }

    /// Whether a side is the first lane of its wave.
    pub fn is_first_lane(&self, side: Side) -> Bool {
        self.lanes[side.lane].eq(number(0, ID_BITS))
    }

    pub fn assert(&self, claim: Bool) {
        self.solver.assert(claim);
    }

    /// Asserts that a bit is 1, which [`Solution::Impossible`] names if it is needed.
    pub fn assert_optional(&mut self, bit: Term, side: Side) {
        let claim = self.holds(bit, side);
        let switch = Bool::new_const(format!("optional{}", self.optional.len()));
        self.solver.assert(switch.implies(claim));
        self.optional.push(switch);
    }

    /// Whether a term that is 0 or 1 is 1.
    pub fn holds(&mut self, bit: Term, side: Side) -> Bool {
        self.bits(bit, side, 1).eq(number(1, 1))
    }

    pub fn assert_all(&mut self, bits: &[Term], side: Side) {
        for &bit in bits {
            let claim = self.holds(bit, side);
            self.assert(claim);
        }
    }

    /// The work that z3 has done in this thread, cut to 32 bits.
    fn work(&self) -> u32 {
        match self.solver.get_statistics().value("rlimit count") {
            Some(StatisticsValue::UInt(count)) => count,
            Some(StatisticsValue::Double(count)) => count as u64 as u32,
            None => 0,
        }
    }

    pub fn check(&self) -> Solution {
        let (before, result) = (self.work(), self.solver.check_assumptions(&self.optional));
        self.spent.update(|spent| spent + u64::from(self.work().wrapping_sub(before)));
        match result {
            SatResult::Sat => self.solver.get_model().map_or(Solution::Undecided, Solution::Possible),
            SatResult::Unknown => Solution::Undecided,
            SatResult::Unsat => {
                let core = self.solver.get_unsat_core();
                Solution::Impossible((0..self.optional.len()).filter(|&at| core.contains(&self.optional[at])).collect())
            }
        }
    }

    /// A least set of the optional assertions that contradict the others, with the later ones preferred. All of them do.
    pub fn latest_core(&self) -> Vec<usize> {
        let mut core: Vec<usize> = (0..self.optional.len()).collect();
        for dropped in 0..self.optional.len() {
            let others: Vec<Bool> =
                core.iter().filter(|&&at| at != dropped).map(|&at| self.optional[at].clone()).collect();
            if self.solver.check_assumptions(&others) == SatResult::Unsat {
                core.retain(|&at| at != dropped);
            }
        }
        core
    }

    /// Checks with one more assertion, which is then taken back.
    pub fn check_with(&self, claim: &Bool) -> Solution {
        self.solver.push();
        self.solver.assert(claim);
        let outcome = self.check();
        self.solver.pop(1);
        outcome
    }

    /// Holds a side's ids, and the variables of a term that are no approximations, at their values in a model.
    pub fn pin(&self, model: &Model, term: Term, side: Side) {
        let exact = self.terms.var_terms(term).iter().filter(|&&var| !self.terms.is(var, APPROXIMATE));
        let symbols = exact.map(|&var| self.symbol(var, side.wave, &self.lanes[side.lane]));
        for symbol in symbols.chain([self.waves[side.wave].clone(), self.lanes[side.lane].clone()]) {
            model.eval(&symbol, true).into_iter().for_each(|value| self.assert(symbol.eq(value)));
        }
    }

    /// The numbers of a side's wave and lane in a model.
    pub fn ids(&self, model: &Model, side: Side) -> (usize, usize) {
        let id = |id: &BV, count: usize| model.eval(id, true).and_then(|it| it.as_u64()).unwrap_or(0) as usize % count;
        (id(&self.waves[side.wave], self.terms.waves), id(&self.lanes[side.lane], self.terms.lanes))
    }

    /// The value of a term, worked out without z3 from the values that a model gives the variables.
    pub fn replay(&self, model: &Model, term: Term, side: Side) -> u64 {
        let (wave, lane) = self.ids(model, side);
        self.terms.evaluate(term, wave, lane, &|var, lane| {
            let value = model.eval(&self.symbol(var, side.wave, &number(lane as u64, ID_BITS)), true);
            let bounds = self.terms.bounds(var);
            value.and_then(|it| it.as_u64()).unwrap_or(0).clamp(bounds.least, bounds.most)
        })
    }

    /// An unknown that stands for a term.
    fn symbol(&self, term: Term, wave: usize, lane: &BV) -> BV {
        let width = self.terms.bounds(term).width();
        let differs = self.terms.is(term, BY_WAVE) && (!self.are_alike || self.terms.is(term, FROM_IDS));
        let name = format!("t{}w{}", term.index(), if differs { wave } else { 0 });
        let by_lane = || {
            FuncDecl::new(name.as_str(), &[&Sort::bitvector(ID_BITS)], &Sort::bitvector(width)).apply(&[lane]).as_bv()
        };
        self.terms.is(term, BY_LANE).then(by_lane).flatten().unwrap_or_else(|| BV::new_const(name.as_str(), width))
    }

    fn bounded_symbol(&mut self, term: Term, side: Side) -> BV {
        let (symbol, bounds) = (self.symbol(term, side.wave, &self.lanes[side.lane]), self.terms.bounds(term));
        let width = bounds.width();
        if bounds.least > 0 || bounds.most != low_bits(width) {
            self.assert(symbol.bvuge(number(bounds.least, width)) & symbol.bvule(number(bounds.most, width)));
        }
        symbol
    }

    /// The lowest `width` bits of a term.
    pub fn bits(&mut self, term: Term, side: Side, width: u32) -> BV {
        let own = width.min(self.terms.bounds(term).width());
        let value = self.encoded.get(&(term, side, own)).cloned().unwrap_or_else(|| {
            let value = resized(self.encode(term, side, own), own);
            self.encoded.insert((term, side, own), value.clone());
            value
        });
        resized(value, width)
    }

    fn encode(&mut self, term: Term, side: Side, width: u32) -> BV {
        let terms = self.terms;
        match (terms.node(term), terms.table(term)) {
            (Node::Const(value), _) => number(value, width),
            (Node::Lane, _) => self.lanes[side.lane].clone(),
            (Node::Wave, _) => self.waves[side.wave].clone(),
            (_, Some(table)) if !terms.is(term, BY_LANE) => {
                (1..terms.waves).fold(number(table.at(0, 0), width), |others, wave| {
                    let is_own = self.waves[side.wave].eq(number(wave as u64, ID_BITS));
                    is_own.ite(&number(table.at(wave, 0), width), &others)
                })
            }
            (Node::Var(_), _) => self.bounded_symbol(term, side),
            (Node::Binary(op, left, right), _) => self.binary(term, op, [left, right], side, width),
            (Node::Select(condition, then, otherwise), _) => {
                self.holds(condition, side).ite(&self.bits(then, side, width), &self.bits(otherwise, side, width))
            }
            (Node::Ballot(bit), _) => {
                let mask = self.bounded_symbol(term, side);
                let own = resized(mask.clone(), 64).bvlshr(resized(self.lanes[side.lane].clone(), 64)).extract(0, 0);
                let bit = self.bits(bit, side, 1);
                self.assert(own.eq(bit));
                mask
            }
            (Node::AtLane(value, from), _) => {
                let lane = self.named_lanes.get(&(side, from)).copied().unwrap_or_else(|| {
                    let lane = self.bits(from, side, ID_BITS);
                    self.lanes.push(lane);
                    *self.named_lanes.entry((side, from)).or_insert(self.lanes.len() - 1)
                });
                self.bits(value, Side { lane, ..side }, width)
            }
        }
    }

    fn binary(&mut self, term: Term, op: Op, parts: [Term; 2], side: Side, width: u32) -> BV {
        let terms = self.terms;
        let (widths, by) = (parts.map(|it| terms.bounds(it).width()), terms.value(parts[1]));
        let is_hard =
            op == Op::Mul && by.is_none() && widths[0].min(widths[1]) > NARROW_FACTOR && terms.table(term).is_none();
        let needed = match (op, by) {
            _ if is_hard => return self.bounded_symbol(term, side),
            (Op::Shl, Some(by)) if by >= width.into() => return number(0, width),
            (Op::Shr, Some(by)) => (width + by.min(64) as u32).min(64),
            (Op::Shr | Op::Eq | Op::Lt, _) => widths[0].max(widths[1]),
            (Op::Shl, None) => width.max(widths[1]),
            _ => width,
        };
        let [left, right] = parts.map(|it| self.bits(it, side, needed));
        operate(op, [&left, &right], 1)
    }
}

/// An operation on bit-vectors of one width. The result of a comparison has `truth_width` bits.
pub fn operate(op: Op, [left, right]: [&BV; 2], truth_width: u32) -> BV {
    let truth = |holds: Bool| holds.ite(&number(1, truth_width), &number(0, truth_width));
    match op {
        Op::Add => left.bvadd(right),
        Op::Sub => left.bvsub(right),
        Op::Mul => left.bvmul(right),
        Op::And => left.bvand(right),
        Op::Or => left.bvor(right),
        Op::Xor => left.bvxor(right),
        Op::Shl => left.bvshl(right),
        Op::Shr => left.bvlshr(right),
        Op::Eq => truth(left.eq(right)),
        Op::Lt => truth(left.bvult(right)),
    }
}
