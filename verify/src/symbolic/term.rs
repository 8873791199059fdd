//! The terms of one analysis, and what is known of each.
//!
//! Terms are shared: equal terms have equal numbers. A term without variables is *closed*. It depends on nothing but
//! the numbers of its wave and lane, so it is worked out for all of them, and closed terms that agree everywhere
//! are one term. Of the others, a range and the known bits are kept.

use super::bounds::Bounds;
use index_vec::IndexVec;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::rc::Rc;
use waitless_ir::Reg;
use waitless_ir::semantics::{Node, Term, Unknown, WORD, Workgroup};

const MOST_ALTERNATIVES: usize = 16;

/// It may differ between the lanes of a wave.
pub const BY_LANE: u8 = 1;
/// It is not known to be the same in all waves.
pub const BY_WAVE: u8 = 2;
/// It is computed from the ids of work-items or waves.
pub const FROM_IDS: u8 = 4;
/// It stands for something that is not modelled, and may have values that no run gives it.
pub const APPROXIMATE: u8 = 8;

/// Where a variable gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Birth {
    /// Before the function starts.
    Entry,
    /// At an instruction.
    Inst(usize),
    /// At the start of a block, in place of values that were too many to keep apart.
    Block(usize),
    /// In the linker.
    Symbol(u64),
}

/// Tells apart the variables of one birth. Most are named after a word of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// What a wave starts with.
    Start(Unknown),
    /// What the register gets there.
    Result(u16),
    /// What it holds before the instruction, or at the end of the block.
    Held(u16),
    /// What it holds where paths join.
    Joined(u16),
    /// What it gets from a load that gives the same to all who have this address.
    Loaded { word: u16, address: [Term; 2] },
    /// Something that is no register, by a number of its maker's.
    Other(usize),
}

/// A value that is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub birth: Birth,
    pub name: Name,
    /// Tells apart the times at which it is born.
    pub instance: u32,
    pub flags: u8,
    /// Its least and its greatest value.
    pub range: [u64; 2],
}

impl Var {
    /// A variable for all that a word of a register can hold.
    pub fn of_word(birth: Birth, name: Name, word: u16, flags: u8) -> Var {
        let reg = Reg::words(word, 1);
        let flags = flags | if Reg::VECTORS.contains(reg) { BY_LANE | BY_WAVE } else { 0 };
        Var { birth, name, instance: 0, flags, range: [0, if reg == Reg::SCC { 1 } else { WORD }] }
    }
}

/// The values of a closed term. A step is 0 where the value does not depend on that number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Table {
    wave_step: usize,
    lane_step: usize,
    values: Rc<[u64]>,
}

impl Table {
    #[inline]
    pub fn at(&self, wave: usize, lane: usize) -> u64 {
        self.values[wave * self.wave_step + lane * self.lane_step]
    }

    fn new(waves: usize, lanes: usize, value: impl Fn(usize, usize) -> u64) -> Table {
        let mut values = Vec::with_capacity(waves * lanes);
        (0..waves).for_each(|wave| values.extend((0..lanes).map(|lane| value(wave, lane))));
        let by_lane = values.chunks(lanes).any(|row| row.iter().any(|&it| it != row[0]));
        let by_wave = values.chunks(lanes).any(|row| *row != values[..lanes]);
        values.truncate(if by_wave { values.len() } else { lanes });
        let values = if by_lane { values.into() } else { values.into_iter().step_by(lanes).collect() };
        let row = if by_lane { lanes } else { 1 };
        Table { wave_step: if by_wave { row } else { 0 }, lane_step: by_lane.into(), values }
    }
}

struct Info {
    node: Node,
    bounds: Bounds,
    flags: u8,
    depth: u32,
    table: Option<Table>,
    /// Its variables, sorted.
    vars: Rc<[Term]>,
}

/// The terms about one launch.
pub struct Terms {
    pub waves: usize,
    pub lanes: usize,
    infos: IndexVec<Term, Info>,
    variables: indexmap::IndexSet<Var, FxBuildHasher>,
    by_node: FxHashMap<Node, Term>,
    by_table: FxHashMap<Table, Term>,
    /// The term that two words were split from.
    pub(super) wholes: FxHashMap<(Term, Term), Term>,
    pub(super) lane_bits: FxHashMap<Term, Term>,
}

impl Terms {
    pub const ZERO: Term = Term::from_raw_unchecked(0);
    pub const ONE: Term = Term::from_raw_unchecked(1);

    /// The terms about the waves of a workgroup.
    pub fn of(workgroup: &Workgroup) -> Terms {
        Terms::new(workgroup.waves(), workgroup.lanes as usize)
    }

    pub fn new(waves: usize, lanes: usize) -> Terms {
        let (infos, variables, by_node, by_table, wholes, lane_bits) = Default::default();
        let mut terms = Terms { waves, lanes, infos, variables, by_node, by_table, wholes, lane_bits };
        for node in [Node::Const(0), Node::Const(1), Node::Lane, Node::Wave] {
            terms.intern(node);
        }
        terms
    }

    pub fn node(&self, term: Term) -> Node {
        self.infos[term].node
    }

    pub fn bounds(&self, term: Term) -> Bounds {
        self.infos[term].bounds
    }

    /// Whether it has one of these flags.
    pub fn is(&self, term: Term, flags: u8) -> bool {
        self.flags(term) & flags != 0
    }

    pub fn flags(&self, term: Term) -> u8 {
        self.infos[term].flags
    }

    pub fn depth(&self, term: Term) -> u32 {
        self.infos[term].depth
    }

    pub fn table(&self, term: Term) -> Option<&Table> {
        self.infos[term].table.as_ref()
    }

    /// A few tables among which variables choose the values of some terms, if that is all that variables do.
    pub fn alternatives(&self, terms: &[Term]) -> Option<Vec<&Table>> {
        let (mut work, mut tables) = (terms.to_vec(), Vec::new());
        while let Some(term) = work.pop() {
            match (self.table(term), self.node(term)) {
                (Some(table), _) => tables.push(table),
                (_, Node::Select(_, then, otherwise)) if tables.len() < MOST_ALTERNATIVES => {
                    work.extend([then, otherwise])
                }
                _ => return None,
            }
        }
        Some(tables)
    }

    /// The terms of its variables, sorted.
    pub fn var_terms(&self, term: Term) -> &[Term] {
        &self.infos[term].vars
    }

    pub fn share_variable(&self, left: Term, right: Term) -> bool {
        self.var_terms(left).iter().any(|var| self.var_terms(right).binary_search(var).is_ok())
    }

    pub fn vars(&self, term: Term) -> impl Iterator<Item = Var> + '_ {
        self.var_terms(term).iter().filter_map(|&part| self.as_var(part))
    }

    pub fn as_var(&self, term: Term) -> Option<Var> {
        if let Node::Var(number) = self.node(term) { Some(self.variables[number]) } else { None }
    }

    pub fn variable(&mut self, var: Var) -> Term {
        let (number, _) = self.variables.insert_full(var);
        self.intern(Node::Var(number))
    }

    /// The nodes of all terms, each after its parts.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + '_ {
        self.infos.iter().map(|info| info.node)
    }

    /// All variables, by their numbers.
    pub fn variables(&self) -> impl Iterator<Item = &Var> {
        self.variables.iter()
    }

    /// Whether a term uses an id that is not known.
    pub fn uses_free_id(&self, term: Term) -> bool {
        self.vars(term).any(|var| matches!(var.name, Name::Start(Unknown::Id(_))))
    }

    /// The term for a node as it stands, unless its value is plain.
    pub fn intern(&mut self, node: Node) -> Term {
        if let Some(&term) = self.by_node.get(&node) {
            return term;
        }
        let info = self.describe(node);
        let term = match (info.bounds.value(), info.table.as_ref().and_then(|table| self.by_table.get(table))) {
            (Some(value), _) if node != Node::Const(value) => self.intern(Node::Const(value)),
            (_, Some(&same)) => same,
            _ => {
                let term = self.infos.next_idx();
                self.by_table.extend(info.table.clone().map(|table| (table, term)));
                self.infos.push(info);
                term
            }
        };
        self.by_node.insert(node, term);
        term
    }

    fn describe(&self, node: Node) -> Info {
        let depth = node.parts().into_iter().map(|part| self.depth(part) + 1).max().unwrap_or(0);
        let flags = node.parts().into_iter().fold(0, |flags, part| flags | self.flags(part));
        if let Some(table) = self.tabulate(node, flags) {
            let flag = |step: usize, flag: u8| if step > 0 { flag | FROM_IDS } else { 0 };
            let flags = flag(table.wave_step, BY_WAVE) | flag(table.lane_step, BY_LANE);
            let bounds = Bounds::of_values(&table.values);
            return Info { node, bounds, flags, depth, table: Some(table), vars: Rc::default() };
        }
        let mut vars: Vec<Term> = node.parts().into_iter().flat_map(|part| self.var_terms(part)).copied().collect();
        vars.sort_unstable();
        vars.dedup();
        // What lanes make of variables of their own may differ from wave to wave.
        let across_lanes = flags & !BY_LANE | if flags & BY_LANE != 0 { BY_WAVE } else { 0 };
        let (bounds, flags) = match node {
            Node::Var(number) => {
                let var = self.variables[number];
                vars.push(self.infos.next_idx());
                (Bounds::between(var.range[0], var.range[1]), var.flags)
            }
            Node::Binary(op, left, right) => (Bounds::of(op, self.bounds(left), self.bounds(right)), flags),
            Node::Select(_, then, otherwise) => (self.bounds(then).union(self.bounds(otherwise)), flags),
            Node::AtLane(value, lane) => (self.bounds(value), across_lanes | self.flags(lane)),
            _ => (Bounds::between(0, self.all_lanes()), across_lanes),
        };
        Info { node, bounds, flags, depth, table: None, vars: vars.into() }
    }

    /// A hash that is the same for terms that differ only in the block at which a register was given up.
    pub fn shape(&self, term: Term, done: &mut FxHashMap<Term, u64>) -> u64 {
        if let Some(&known) = done.get(&term) {
            return known;
        }
        let shape = match self.node(term) {
            Node::Var(number) if matches!(self.variables[number].birth, Birth::Block(_)) => {
                FxBuildHasher.hash_one(Var { birth: Birth::Block(0), ..self.variables[number] })
            }
            Node::Binary(op, left, right) if self.table(term).is_none() => {
                let mut parts = [left, right].map(|part| self.shape(part, done));
                if op.commutes() {
                    parts.sort_unstable();
                }
                FxBuildHasher.hash_one((op, parts))
            }
            Node::Select(condition, then, otherwise) if self.table(term).is_none() => {
                FxBuildHasher.hash_one([condition, then, otherwise].map(|part| self.shape(part, done)))
            }
            _ => FxBuildHasher.hash_one(term),
        };
        done.insert(term, shape);
        shape
    }

    /// The mask with a bit for each lane.
    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    fn tabulate(&self, node: Node, flags: u8) -> Option<Table> {
        let waves = if flags & BY_WAVE != 0 { self.waves } else { 1 };
        let lanes = if flags & BY_LANE != 0 { self.lanes } else { 1 };
        Some(match node {
            Node::Const(value) => Table { wave_step: 0, lane_step: 0, values: Rc::new([value]) },
            Node::Lane => Table::new(1, self.lanes, |_, lane| lane as u64),
            Node::Wave => Table::new(self.waves, 1, |wave, _| wave as u64),
            Node::Var(_) => return None,
            Node::Binary(op, left, right) => {
                let (left, right) = (self.table(left)?, self.table(right)?);
                Table::new(waves, lanes, |wave, lane| op.apply(left.at(wave, lane), right.at(wave, lane)))
            }
            Node::Select(condition, then, otherwise) => {
                let (condition, arms) = (self.table(condition)?, [self.table(otherwise)?, self.table(then)?]);
                Table::new(waves, lanes, |wave, lane| arms[usize::from(condition.at(wave, lane) != 0)].at(wave, lane))
            }
            Node::Ballot(bit) => {
                let bit = self.table(bit)?;
                Table::new(waves, 1, |wave, _| (0..self.lanes).fold(0, |mask, lane| mask | bit.at(wave, lane) << lane))
            }
            Node::AtLane(value, from) => {
                let (value, from) = (self.table(value)?, self.table(from)?);
                Table::new(waves, lanes, |wave, lane| value.at(wave, from.at(wave, lane) as usize % self.lanes))
            }
        })
    }

    /// Its value in a lane, given the value there of each variable.
    pub fn evaluate(&self, term: Term, wave: usize, lane: usize, var: &dyn Fn(Term, usize) -> u64) -> u64 {
        self.evaluate_with(term, wave, lane, var, &mut FxHashMap::default())
    }

    fn evaluate_with(
        &self,
        term: Term,
        wave: usize,
        lane: usize,
        var: &dyn Fn(Term, usize) -> u64,
        done: &mut FxHashMap<(Term, usize), u64>,
    ) -> u64 {
        let key = (term, if self.is(term, BY_LANE) { lane } else { 0 });
        if let Some(value) = self.table(term).map(|table| table.at(wave, lane)).or_else(|| done.get(&key).copied()) {
            return value;
        }
        let mut part = |term, lane| self.evaluate_with(term, wave, lane, var, done);
        let value = match self.node(term) {
            Node::Binary(op, left, right) => op.apply(part(left, lane), part(right, lane)),
            Node::Select(condition, then, otherwise) => {
                let arm = if part(condition, lane) != 0 { then } else { otherwise };
                part(arm, lane)
            }
            Node::Ballot(bit) => (0..self.lanes).fold(0, |mask, lane| mask | part(bit, lane) << lane),
            Node::AtLane(value, from) => {
                let from = part(from, lane) as usize % self.lanes;
                part(value, from)
            }
            Node::Var(_) | Node::Const(_) | Node::Lane | Node::Wave => var(term, lane),
        };
        done.insert(key, value);
        value
    }
}
