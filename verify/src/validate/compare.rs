//! Proves that a term of BEFORE equals one of AFTER.
//!
//! Equal unknown functions of equal arguments are equal, and z3 decides what is left of exact arithmetic. Two phis of
//! one region are equal if what arrives on each edge is: while that is proved they are assumed equal, which is
//! induction on the number of times that the region has been entered. Only the phis that an effect depends on are
//! ever asked about, so dead registers may differ.

use super::cuts::{Reduction, Sampler};
use super::depth::Depth;
use super::findings::{Assignment, Difference, Findings};
use super::forms::is_ordered;
use super::regions::Regions;
use super::state::{NOTHING, RegisterFile};
use super::term::{Arena, Head, Side};
use crate::reach::reach;
use crate::symbolic::{Birth, Name, Query, Solution, Terms, Var};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::Reg;
use waitless_ir::semantics::{Builder, Node, Op, Place, Term, WORD};

/// What a remark says of two values that are neither proved equal nor shown to differ.
pub const MAY_DIFFER: &str = "may not be that of line";

/// How often a piece of arithmetic is cut further down, if its parts do not show it equal to another.
const MOST_CUTS: usize = 6;

/// Two terms that must be equal, and the use that needs them to be.
#[derive(Clone, Copy)]
pub struct Goal {
    pub terms: [Term; 2],
    pub lines: [u32; 2],
    pub subject: Subject,
    /// Whether the use may not depend on the terms after all, so that a difference refutes nothing.
    pub is_doubtful: bool,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Address,
    Context,
    Operand,
    Register(Place),
}

pub fn place_name(place: Place) -> String {
    match place {
        Place::Physical(word) => Reg::words(word, 1).to_string(),
        Place::Virtual(id, 0) => format!("%{id}"),
        Place::Virtual(id, word) => format!("%{id}.sub{word}"),
        Place::Banks => "the selection of VGPR banks".into(),
    }
}

/// A value for each atom.
type Model = FxHashMap<Term, u64>;

enum Failure {
    /// The terms differ, in this state if z3 has found one.
    Differ(Option<Model>),
    GaveUp,
}

pub struct Prover<'p> {
    arena: &'p mut Arena,
    states: &'p [RegisterFile<'p>; 2],
    regions: &'p Regions,
    /// The immediate dominator of each region.
    dominators: Vec<usize>,
    pub outcome: &'p mut Findings,
    assumed: FxHashSet<[Term; 2]>,
    /// The arithmetic of the goals, over variables that are named by their order, and the claims that z3 has proved.
    skeletons: Terms,
    proved: FxHashSet<Term>,
    /// The claims that have turned out to say too little of their parts.
    refuted: FxHashSet<Term>,
    sampler: Sampler,
}

impl<'p> Prover<'p> {
    pub fn new(
        arena: &'p mut Arena,
        states: &'p [RegisterFile<'p>; 2],
        regions: &'p Regions,
        outcome: &'p mut Findings,
    ) -> Self {
        let (assumed, skeletons, proved) = (FxHashSet::default(), Terms::new(1, 1), FxHashSet::from_iter([Terms::ONE]));
        Prover {
            arena,
            states,
            regions,
            dominators: regions.graph.dominators(),
            outcome,
            assumed,
            skeletons,
            proved,
            refuted: FxHashSet::default(),
            sampler: Sampler::default(),
        }
    }

    /// Proves a goal, or records why not. What one goal fails on, no later one reports again.
    pub fn prove(&mut self, goal: Goal) {
        self.outcome.obligations += 1;
        let mut work = vec![goal];
        while let Some(next) = work.pop() {
            if self.assumed.insert(next.terms)
                && let Err(failure) = self.split(next, &mut work)
            {
                return self.report(next, goal, failure);
            }
        }
    }

    /// Reduces a goal to smaller ones.
    fn split(&mut self, goal: Goal, work: &mut Vec<Goal>) -> Result<(), Failure> {
        let [this, that] = goal.terms.map(|it| &self.arena[it]);
        let is_same = goal.terms[0] == goal.terms[1];
        // An undefined scalar is still the same in every lane.
        let is_scalar = |atom: Term| self.arena[atom].uniform || joint(self.arena[atom].head).is_some_and(|it| !it.1);
        let may_vary =
            || this.head != NOTHING && this.uniform && !self.arena.atoms(goal.terms[1]).into_iter().all(is_scalar);
        if is_undefined(this.head) && !may_vary() {
            return Ok(());
        }
        if let Some(side) = [Side::Before, Side::After].into_iter().find(|&it| self.may_be_trivial(goal.terms, it)) {
            for arrival in self.arrivals(goal.terms[side as usize], side) {
                let mut terms = goal.terms;
                terms[side as usize] = arrival;
                work.push(Goal { terms, ..goal });
            }
            return Ok(());
        }
        // If AFTER has the right value too, this use has simply got another.
        let is_elsewhere =
            this.lines[Side::After as usize].is_some() && this.head != Head::Exact && self.arena.depth > Depth::Threads;
        if this.fingerprint != that.fingerprint && is_elsewhere {
            return Err(Failure::Differ(None));
        }
        let is_alike = is_alike(this.head, that.head) && this.args.len() == that.args.len();
        if let Some(side) = [this, that].iter().position(|it| it.head == Head::Alias).filter(|_| !is_same) {
            let mut terms = goal.terms;
            terms[side] = self.arena[terms[side]].args[0];
            work.push(Goal { terms, ..goal });
            return Ok(());
        }
        if !is_same && (this.head == Head::Exact || that.head == Head::Exact) {
            return self.solve(goal, work);
        }
        if !is_alike {
            return Err(Failure::Differ(None));
        }
        let mut inner = goal;
        if let (Head::Operation { .. }, [Some(before), _], [_, Some(after)]) = (this.head, this.lines, that.lines) {
            (inner.lines, inner.subject) = ([before, after], Subject::Operand);
        }
        let mut others = that.args.clone();
        let fingerprints = |args: &[Term]| [0, 1].map(|at| self.arena[args[at]].fingerprint);
        if matches!(this.head, Head::Operation { commutes: true, .. }) && !is_same {
            let ([a, b], [c, d]) = (fingerprints(&this.args), fingerprints(&others));
            if this.args[0] == others[1] || a != c && b != d && (a == d || b == c) {
                others.swap(0, 1);
            }
        }
        // Two changes to the arguments of an unknown operation may make up for each other.
        let differing = this
            .args
            .iter()
            .zip(&others)
            .filter(|&(&own, &other)| self.arena[own].fingerprint != self.arena[other].fingerprint);
        let may_cancel =
            matches!(this.head, Head::Operation { name, .. } if !is_ordered(name)) && differing.count() > 1;
        let is_computable = matches!((this.head, &self.arena.computable), (Head::Operation { name, .. }, Some(all)) if all.contains(name));
        let is_doubtful =
            |at: usize| goal.is_doubtful || may_cancel || is_computable || this.head == Head::MayKeep && at == 1;
        let part = |at: usize| Goal { terms: [this.args[at], others[at]], is_doubtful: is_doubtful(at), ..inner };
        work.extend((0..others.len()).rev().map(part));
        if let (Head::Phi { place, .. }, Head::Phi { .. }) = (this.head, that.head) {
            let [before, after] =
                [Side::Before, Side::After].map(|side| self.arrivals(goal.terms[side as usize], side));
            let subject = Subject::Register(place);
            work.extend(before.into_iter().zip(after).map(|terms| Goal { terms: terms.into(), subject, ..goal }));
        }
        Ok(())
    }

    /// Whether one side's term is a phi that equals the other term if all that arrives at it does. The other must be born
    /// in a region that strictly dominates the phi's, or else it could be from one trip of a loop and an arrival from another.
    fn may_be_trivial(&self, terms: [Term; 2], side: Side) -> bool {
        let (phi, other) = (&self.arena[terms[side as usize]], &self.arena[terms[1 - side as usize]]);
        let Head::Phi { region, .. } = phi.head else { return false };
        let above = |&it: &usize| (it != 0).then(|| self.dominators[it]);
        let mut dominators = std::iter::successors(Some(region as usize), above).skip(1);
        self.arena.depth == Depth::Threads
            && phi.args.is_empty()
            && (other.birth == 0 || dominators.any(|it| self.regions.graph.rank[it] + 1 == other.birth))
    }

    fn arrivals(&mut self, phi: Term, side: Side) -> Vec<Term> {
        let Head::Phi { region, place, .. } = self.arena[phi].head else { return Vec::new() };
        (self.arena.side, self.arena.line) = (side, self.arena[phi].lines[side as usize].unwrap_or(0));
        let lanes = self.arena[phi].args.clone();
        let arrivals = self.states[side as usize].arrivals(self.regions, region as usize, place, self.arena);
        arrivals.into_iter().map(|term| self.arena.in_lanes(&lanes, term)).collect()
    }

    /// The pairs of parts from whose equality that of two pieces of arithmetic follows, if a small query shows so.
    fn reduced(&mut self, terms: [Term; 2]) -> Option<Vec<[Term; 2]>> {
        let mut opened = FxHashSet::default();
        for _ in 0..MOST_CUTS {
            let Reduction { claim, pairs } =
                self.sampler.reduce(self.arena, terms, &mut opened, &mut self.skeletons)?;
            if !self.proved.contains(&claim) && !self.refuted.contains(&claim) {
                self.outcome.queries += 1;
                let mut query = Query::new(&self.skeletons);
                let side = query.wave(1);
                let differs = query.holds(claim, side).not();
                let holds = matches!(query.check_with(&differs), Solution::Impossible(_));
                _ = if holds { self.proved.insert(claim) } else { self.refuted.insert(claim) };
            }
            if self.proved.contains(&claim) {
                return Some(pairs);
            }
        }
        None
    }

    /// Compares exact arithmetic. The atoms that only one term has are paired up, and become goals of their own.
    fn solve(&mut self, goal: Goal, work: &mut Vec<Goal>) -> Result<(), Failure> {
        if let Some(pairs) = (self.arena.depth > Depth::Names).then(|| self.reduced(goal.terms)).flatten() {
            work.extend(pairs.into_iter().map(|terms| Goal { terms, ..goal }));
            return Ok(());
        }
        let arena = &*self.arena;
        let [mut left, mut right] = goal.terms.map(|it| arena.atoms(it));
        let mut pairs = left.iter().filter(|it| right.contains(it)).map(|&it| [it, it]).collect_vec();
        let may_stand_in = |this: Head, that: Head| {
            let is_phi = |head| matches!(head, Head::Phi { .. });
            arena.depth == Depth::Threads && (is_undefined(this) || is_phi(this) || is_phi(that))
        };
        for round in 0..3 {
            left.retain(|it| pairs.iter().all(|pair| pair[0] != *it));
            right.retain(|it| pairs.iter().all(|pair| pair[1] != *it));
            for &this in &left {
                let fits = |&that: &Term| match (round, &arena[this], &arena[that]) {
                    (0, this, that) => is_alike(this.head, that.head) && this.fingerprint == that.fingerprint,
                    (1, this, that) => is_alike(this.head, that.head),
                    (_, this, that) => may_stand_in(this.head, that.head),
                };
                pairs.extend(right.iter().position(fits).map(|at| [this, right.remove(at)]));
            }
        }
        // Partners share a variable, which can have the values of both.
        let lone = left.iter().chain(&right).filter(|&atom| !pairs.as_flattened().contains(atom)).map(|&it| [it, it]);
        let (mut variables, mut fingerprints) = (FxHashMap::default(), FxHashMap::default());
        for (number, atoms) in pairs.iter().copied().chain(lone).enumerate() {
            let most = arena.terms.bounds(atoms[0]).most.max(arena.terms.bounds(atoms[1]).most);
            let var = Var { birth: Birth::Entry, name: Name::Other(number), instance: 0, flags: 0, range: [0, most] };
            let variable = self.skeletons.variable(var);
            variables.extend(atoms.map(|atom| (atom, variable)));
            fingerprints.insert(variable, arena[atoms[0]].fingerprint);
        }
        let mut done = variables.clone();
        let [before, after] = goal.terms.map(|term| arena.skeleton(term, &mut self.skeletons, &mut done));
        let claim = self.skeletons.binary(Op::Eq, before, after);
        if self.skeletons.evaluate(claim, 0, 0, &|variable, _| fingerprints[&variable]) == 0 {
            return Err(Failure::Differ(None));
        }
        // To z3, a sum that both have is only an obstacle. So it is first asked without those.
        let general = without_shared_sums(&mut self.skeletons, [before, after]);
        for (claim, is_last) in [(general, general == claim), (claim, true)] {
            if self.proved.contains(&claim) {
                break;
            }
            self.outcome.queries += 1;
            let mut query = Query::new(&self.skeletons);
            let side = query.wave(1);
            let differs = query.holds(claim, side).not();
            match query.check_with(&differs) {
                Solution::Impossible(_) => {
                    self.proved.insert(claim);
                    break;
                }
                _ if !is_last => {}
                Solution::Possible(model) => {
                    let value = |(&atom, &variable): (&Term, &Term)| (atom, query.replay(&model, variable, side));
                    return Err(Failure::Differ(Some(variables.iter().map(value).collect())));
                }
                Solution::Undecided => return Err(Failure::GaveUp),
            }
        }
        work.extend(pairs.into_iter().map(|terms| Goal { terms, ..goal }));
        Ok(())
    }

    /// The smallest parts in which two pieces of arithmetic differ.
    fn core(&self, terms: [Term; 2]) -> [Term; 2] {
        let [Node::Binary(op, a, b), Node::Binary(other, c, d)] = terms.map(|it| self.arena.terms.node(it)) else {
            return terms;
        };
        let ways = [([a, c], [b, d]), ([b, d], [a, c]), ([a, d], [b, c]), ([b, c], [a, d])];
        let ways = ways.into_iter().take(if op.commutes() { 4 } else { 2 }).filter(|_| op == other);
        ways.filter(|([this, that], _)| this == that).map(|(_, rest)| self.core(rest)).next().unwrap_or(terms)
    }

    /// Whether the terms may be two ways to compute one value, through operations whose meaning is not known.
    fn is_open(&self, terms: [Term; 2]) -> bool {
        let arena = &*self.arena;
        let [this, that] = terms.map(|it| &arena[it]);
        let is_own = |term: Term, side: usize| arena[term].lines[1 - side].is_none();
        let is_unknown = |atom: Term| match arena[atom].head {
            Head::Symbol(_, since_pc) => since_pc != 0,
            Head::Operation { .. } | Head::Word(_) | Head::Keep | Head::MayKeep | Head::Phi { .. } | Head::Alias => {
                true
            }
            // That a virtual register is read only in the lanes that have written it is not always seen.
            Head::Masked => self.states[0].function.has_virtual_registers,
            head => matches!(head, Head::Lanes(_)) && !arena[atom].args.is_empty(),
        };
        let is_modifier = |it: &&Term| matches!(arena[**it].head, Head::Immediate(Some(_), _));
        let modifiers = |args: &[Term]| args.iter().filter(is_modifier).count();
        if matches!((this.head, that.head), (Head::Operation { name: this, .. }, Head::Operation { name: that, .. }) if this == that)
            && modifiers(&this.args) != modifiers(&that.args)
        {
            return false;
        }
        let [left, right] = terms.map(|it| arena.atoms(it));
        let has_unknown = |atoms: &[Term], side| atoms.iter().any(|&atom| is_own(atom, side) && is_unknown(atom));
        let hides_shared = |atoms: &[Term], others: &[Term]| {
            let masked = atoms.iter().filter(|&it| arena[*it].head == Head::Masked && !others.contains(it));
            masked.map(|&it| arena.atoms(arena[it].args[1])).any(|inner| inner.iter().all(|it| others.contains(it)))
        };
        let differs_in_lanes = self.states[0].function.has_virtual_registers
            && [this, that].iter().any(|it| it.head != Head::Masked)
            && (hides_shared(&left, &right) || hides_shared(&right, &left));
        let is_new = |side: usize| {
            is_own(terms[side], side)
                || arena.value(terms[side]).is_some()
                || matches!(arena[terms[side]].head, Head::Immediate(..))
        };
        let is_same_number = this.fingerprint == that.fingerprint
            && [this, that].iter().any(|it| matches!(it.head, Head::Immediate(..)));
        let may_be_same_number = matches!(
            (this.head, that.head),
            (Head::Symbol(..), Head::Immediate(..)) | (Head::Immediate(..), Head::Symbol(..)) | (Head::Spelling(_), _)
        );
        // Code that differs can have the same size, and so the same program counter.
        let are_places =
            [this, that].iter().all(|it| matches!(it.head, Head::Symbol(_, 1..))) && (is_new(0) || is_new(1));
        is_same_number
            || differs_in_lanes
            || left.iter().any(|&atom| is_undefined(arena[atom].head) && !right.contains(&atom))
            || may_be_same_number
            || are_places
            || is_new(0) && is_new(1) && (has_unknown(&left, 0) || has_unknown(&right, 1))
    }

    /// A state in which the terms differ, as plain as can be found. Each candidate is evaluated, z3's too.
    fn witness(&self, terms: [Term; 2], model: Option<Model>) -> Option<([u64; 2], Model)> {
        let arena = &*self.arena;
        let atoms = terms.iter().flat_map(|&it| arena.atoms(it)).unique().collect_vec();
        let state = |value: &dyn Fn(Term) -> u64| -> Model {
            let fixed = |atom: Term| {
                if let Head::Immediate(_, value) = arena[atom].head { value as u64 & WORD } else { value(atom) }
            };
            atoms.iter().map(|&atom| (atom, fixed(atom))).collect()
        };
        let singles = atoms.iter().take(8).map(|&one| state(&|atom| (atom == one).into()));
        let candidates =
            [state(&|_| 0)].into_iter().chain(singles).chain(model).chain([state(&|atom| arena[atom].fingerprint)]);
        let values = |state: &Model| {
            let mut numbers = Terms::new(1, 1);
            let mut done = state.iter().map(|(&atom, &value)| (atom, numbers.constant(value))).collect();
            terms.map(|term| arena.skeleton(term, &mut numbers, &mut done)).map(|it| numbers.value(it).unwrap_or(0))
        };
        candidates.map(|state| (values(&state), state)).find(|([this, that], _)| this != that)
    }

    fn describe(&self, atom: Term) -> String {
        let node = &self.arena[atom];
        let line = match node.lines {
            [Some(line), _] => format!("line {line} of BEFORE"),
            [_, line] => format!("line {} of AFTER", line.unwrap_or(0)),
        };
        match node.head {
            Head::Input(place) => format!("{} at the start", place_name(place)),
            Head::Phi { place, .. } => format!("{} on reaching {line}", place_name(place)),
            Head::Immediate(..) | Head::Symbol(..) => format!("a constant of {line}"),
            Head::Undefined(_) => format!("an undefined value at {line}"),
            Head::Returned { .. } => format!("a word that {line} returns"),
            Head::Word(word) => {
                let (result, word) = (word / Reg::ALL.word_count(), word % Reg::ALL.word_count());
                format!("word {word} of result {result} of {line}")
            }
            Head::Lanes(_) if node.args.is_empty() => "the number of the lane".into(),
            Head::Masked => format!("the register that {line} writes under EXEC, in one lane"),
            _ => format!("the result of {line}"),
        }
    }

    fn report(&mut self, goal: Goal, root: Goal, failure: Failure) {
        let (rule, subject) = match goal.subject {
            Subject::Address => ("address-differs", "the address".into()),
            Subject::Context => ("value-differs", "EXEC, a mode or an operand".into()),
            Subject::Operand => ("value-differs", "an operand".into()),
            Subject::Register(place) => ("value-differs", place_name(place)),
        };
        let [before, after] = goal.lines;
        let witness = match failure {
            Failure::GaveUp => Err("z3 gave up"),
            Failure::Differ(_) if goal.is_doubtful => Err("it differs in what may or may not change the result"),
            Failure::Differ(_) if self.is_open(self.core(goal.terms)) => {
                Err("it is computed by other operations, whose meaning is not known")
            }
            Failure::Differ(model) => self.witness(goal.terms, model).ok_or("no state was found in which they differ"),
        };
        let doubt = |cause| format!("{subject} {MAY_DIFFER} {before} of BEFORE: {cause}");
        let (values, state) = match witness {
            Ok(witness) => witness,
            Err(cause) => return self.outcome.undecided(after, doubt(cause)),
        };
        let assignment = |(atom, value): (Term, u64)| Assignment { name: self.describe(atom), value: value as u32 };
        let state = state.into_iter().sorted().map(assignment).collect();
        let seen = (root.lines != goal.lines).then(|| format!(", and line {} depends on it", root.lines[1]));
        let seen = seen.unwrap_or_default();
        let message = format!("{subject} is {:#x} in BEFORE and {:#x} in AFTER{seen}", values[0], values[1]);
        self.outcome.differences.push(Difference { state, ..Difference::new(rule, message, &[before], &[after]) });
    }
}

/// The claim that two terms are equal, with a variable in place of each sum of unknowns that both have.
fn without_shared_sums(terms: &mut Terms, sides: [Term; 2]) -> Term {
    let [these, those] = sides.map(|side| reach([side], |term| terms.node(term).parts()));
    let is_sum =
        |term: &&Term| matches!(terms.node(**term), Node::Binary(Op::Add, _, last) if terms.value(last).is_none());
    let sums = these.intersection(&those).filter(is_sum).copied().sorted().collect_vec();
    let stand_in = |(number, sum): (usize, Term)| {
        let (name, range) = (Name::Other(number), [0, terms.bounds(sum).most]);
        (sum, terms.variable(Var { birth: Birth::Entry, name, instance: 1, flags: 0, range }))
    };
    let mut done = sums.into_iter().enumerate().map(stand_in).collect();
    let [before, after] = sides.map(|side| terms.replace(side, &mut done));
    terms.binary(Op::Eq, before, after)
}

/// Whether BEFORE may have any value here, so that whatever AFTER has refines it.
fn is_undefined(head: Head) -> bool {
    matches!(head, Head::Undefined(_))
}

fn is_alike(this: Head, that: Head) -> bool {
    this == that || joint(this).is_some_and(|it| Some(it) == joint(that))
}

/// Where a phi stands, and whether each lane has its own. Where lanes rejoin, a scalar has the last arrival in all of them.
fn joint(head: Head) -> Option<(u32, bool)> {
    if let Head::Phi { region, is_vector, .. } = head { Some((region, is_vector)) } else { None }
}
