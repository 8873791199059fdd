//! Proves that a term of BEFORE equals one of AFTER.
//!
//! Equal unknown functions of equal arguments are equal, and z3 decides what is left of exact arithmetic. Two phis of
//! one region are equal if what arrives on each edge is: while that is proved they are assumed equal, which is
//! induction on the number of times that the region has been entered. Only the phis that an effect depends on are
//! ever asked about, so dead registers may differ.

use super::outcome::{Assignment, Difference, Outcome};
use super::regions::Regions;
use super::state::State;
use super::term::{Arena, Op, Place, Side, Term};
use crate::smt::{self, Answer};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::Reg;
use z3::ast::BV;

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
type Model = FxHashMap<Term, u32>;

enum Failure {
    /// The terms differ, in this state if z3 has found one.
    Differ(Option<Model>),
    GaveUp,
}

pub struct Prover<'p> {
    pub arena: &'p mut Arena,
    pub states: &'p [State<'p>; 2],
    pub regions: &'p Regions,
    pub outcome: &'p mut Outcome,
    pub assumed: FxHashSet<[Term; 2]>,
}

impl Prover<'_> {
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
        // If AFTER has the right value too, this use has simply got another.
        if this.fingerprint != that.fingerprint && this.lines[Side::After as usize].is_some() && !this.op.is_exact() {
            return Err(Failure::Differ(None));
        }
        let is_alike = is_alike(this.op, that.op) && this.args.len() == that.args.len();
        // Such sums are equal just if their other summands are. Sums with a constant read better as a whole.
        let is_constant = |term: Term| matches!(self.arena[term].op, Op::Const(_));
        let shares_a_summand = this.op == Op::Add
            && is_alike
            && (this.args[1] == that.args[1]
                || this.args[0] == that.args[0] && !is_constant(this.args[1]) && !is_constant(that.args[1]));
        if !is_same && !shares_a_summand && (this.op.is_exact() || that.op.is_exact()) {
            return self.solve(goal, work);
        }
        if !is_alike {
            return Err(Failure::Differ(None));
        }
        let mut inner = goal;
        if let (Op::Apply(..), [Some(before), _], [_, Some(after)]) = (this.op, this.lines, that.lines) {
            (inner.lines, inner.subject) = ([before, after], Subject::Operand);
        }
        let mut others = that.args.clone();
        let fingerprints = |args: &[Term]| [0, 1].map(|at| self.arena[args[at]].fingerprint);
        if matches!(this.op, Op::Apply(_, true)) && !is_same {
            let ([a, b], [c, d]) = (fingerprints(&this.args), fingerprints(&others));
            if this.args[0] == others[1] || a != c && b != d && (a == d || b == c) {
                others.swap(0, 1);
            }
        }
        let is_doubtful = |at: usize| goal.is_doubtful || this.op == Op::MayKeep && at == 1;
        let part = |at: usize| Goal { terms: [this.args[at], others[at]], is_doubtful: is_doubtful(at), ..inner };
        work.extend((0..others.len()).rev().map(part));
        if let (Op::Phi { place, .. }, Op::Phi { .. }) = (this.op, that.op) {
            let [before, after] =
                [Side::Before, Side::After].map(|side| self.arrivals(goal.terms[side as usize], side));
            let subject = Subject::Register(place);
            work.extend(before.into_iter().zip(after).map(|(this, that)| Goal {
                terms: [this, that],
                subject,
                ..goal
            }));
        }
        Ok(())
    }

    fn arrivals(&mut self, phi: Term, side: Side) -> Vec<Term> {
        let Op::Phi { region, place, .. } = self.arena[phi].op else { return Vec::new() };
        self.arena.at = (side, self.arena[phi].lines[side as usize].unwrap_or(0));
        let lanes = self.arena[phi].args.clone();
        let arrivals = self.states[side as usize].arrivals(self.regions, region as usize, place, self.arena);
        arrivals.into_iter().map(|term| self.arena.in_lanes(&lanes, term)).collect()
    }

    /// Compares exact arithmetic. The atoms that only one term has are paired up, and become goals of their own.
    fn solve(&mut self, goal: Goal, work: &mut Vec<Goal>) -> Result<(), Failure> {
        let arena = &*self.arena;
        let [mut left, mut right] = goal.terms.map(|it| arena.atoms(it));
        let mut pairs = left.iter().filter(|it| right.contains(it)).map(|&it| [it, it]).collect_vec();
        for same_print in [true, false] {
            left.retain(|it| pairs.iter().all(|pair| pair[0] != *it));
            right.retain(|it| pairs.iter().all(|pair| pair[1] != *it));
            for &this in &left {
                let fits = |&that: &Term| {
                    is_alike(arena[this].op, arena[that].op)
                        && (!same_print || arena[this].fingerprint == arena[that].fingerprint)
                };
                pairs.extend(right.iter().position(fits).map(|at| [this, right.remove(at)]));
            }
        }
        let merged = |atom: Term| pairs.iter().find(|pair| pair[1] == atom).map_or(atom, |pair| pair[0]);
        if !goal.terms.map(|term| arena.evaluate(term, |atom| arena[merged(atom)].fingerprint)).iter().all_equal() {
            return Err(Failure::Differ(None));
        }
        self.outcome.queries += 1;
        let (mut values, mut premises) = (FxHashMap::<Term, BV>::default(), Vec::new());
        let parts = goal.terms.iter().flat_map(|&it| arena.parts(it)).sorted().dedup().collect_vec();
        let (atoms, exact): (Vec<Term>, Vec<Term>) = parts.into_iter().partition(|&it| !arena[it].op.is_exact());
        for &atom in &atoms {
            let value = values.entry(merged(atom)).or_insert_with(|| BV::fresh_const("atom", 32)).clone();
            premises.extend(matches!(arena[atom].op, Op::InMask | Op::IsSet).then(|| value.bvule(BV::from_u64(1, 32))));
            values.insert(atom, value);
        }
        for part in exact {
            let args = arena[part].args.iter().map(|it| values[it].clone()).collect_vec();
            values.insert(part, encode(arena[part].op, &args));
        }
        match smt::prove(&smt::solver(), &premises, &values[&goal.terms[0]].eq(&values[&goal.terms[1]])) {
            Answer::Proved => work.extend(pairs.iter().map(|&terms| Goal { terms, ..goal })),
            Answer::Refuted(model) => {
                let value = |atom: &Term| Some((*atom, model.eval(&values[atom], true)?.as_u64()? as u32));
                return Err(Failure::Differ(Some(atoms.iter().filter_map(value).collect())));
            }
            Answer::Vacuous | Answer::Unknown => return Err(Failure::GaveUp),
        }
        Ok(())
    }

    /// Whether the terms may be two ways to compute one value, through operations whose meaning is not known.
    fn is_open(&self, terms: [Term; 2]) -> bool {
        let arena = &*self.arena;
        let [this, that] = terms.map(|it| &arena[it]);
        let is_own = |term: Term, side: usize| arena[term].lines[1 - side].is_none();
        let is_unknown = |atom: Term| match arena[atom].op {
            Op::Symbol(_, since_pc) => since_pc != 0,
            op => matches!(
                op,
                Op::Apply(..)
                    | Op::Word(_)
                    | Op::Keep
                    | Op::MayKeep
                    | Op::Phi { .. }
                    | Op::InMask
                    | Op::IsSet
                    | Op::Ballot(_)
            ),
        };
        let is_modifier = |it: &&Term| matches!(arena[**it].op, Op::Immediate(1.., _));
        let modifiers = |args: &[Term]| args.iter().filter(is_modifier).count();
        if matches!((this.op, that.op), (Op::Apply(this, _), Op::Apply(that, _)) if this == that)
            && modifiers(&this.args) != modifiers(&that.args)
        {
            return false;
        }
        let [left, right] = terms.map(|it| arena.atoms(it));
        let has_unknown = |atoms: &[Term], side| atoms.iter().any(|&atom| is_own(atom, side) && is_unknown(atom));
        let is_new = |side: usize| {
            is_own(terms[side], side) || matches!(arena[terms[side]].op, Op::Const(_) | Op::Immediate(..))
        };
        let is_same_number =
            this.fingerprint == that.fingerprint && [this, that].iter().any(|it| matches!(it.op, Op::Immediate(..)));
        let may_be_same_number = matches!(
            (this.op, that.op),
            (Op::Symbol(..), Op::Immediate(..)) | (Op::Immediate(..), Op::Symbol(..)) | (Op::Spelling(_), _)
        );
        // Code that differs can have the same size, and so the same program counter.
        let are_places = [this, that].iter().all(|it| matches!(it.op, Op::Symbol(_, 1..))) && (is_new(0) || is_new(1));
        is_same_number
            || may_be_same_number
            || are_places
            || is_new(0) && is_new(1) && (has_unknown(&left, 0) || has_unknown(&right, 1))
    }

    /// A state in which the terms differ, as plain as can be found. Each candidate is evaluated, z3's too.
    fn witness(&self, terms: [Term; 2], model: Option<Model>) -> Option<(Model, [u32; 2])> {
        let arena = &*self.arena;
        let atoms = terms.iter().flat_map(|&it| arena.atoms(it)).unique().collect_vec();
        let state = |value: &dyn Fn(Term) -> u32| -> Model {
            let fixed =
                |atom: Term| if let Op::Immediate(_, value) = arena[atom].op { value as u32 } else { value(atom) };
            atoms.iter().map(|&atom| (atom, fixed(atom))).collect()
        };
        let singles = atoms.iter().take(8).map(|&one| state(&|atom| (atom == one).into()));
        let candidates =
            [state(&|_| 0)].into_iter().chain(singles).chain(model).chain([state(&|atom| arena[atom].fingerprint)]);
        let values =
            |state: &Model| terms.map(|term| arena.evaluate(term, |atom| state.get(&atom).copied().unwrap_or(0)));
        candidates
            .map(|state| (values(&state), state))
            .find(|it| it.0[0] != it.0[1])
            .map(|(values, state)| (state, values))
    }

    fn describe(&self, atom: Term) -> String {
        let node = &self.arena[atom];
        let line = match node.lines {
            [Some(line), _] => format!("line {line} of BEFORE"),
            [_, line] => format!("line {} of AFTER", line.unwrap_or(0)),
        };
        match node.op {
            Op::Input(place) => format!("{} at the start", place_name(place)),
            Op::Phi { place, .. } => format!("{} on reaching {line}", place_name(place)),
            Op::Immediate(..) | Op::Symbol(..) => format!("a constant of {line}"),
            Op::Undefined(_) => format!("an undefined value at {line}"),
            Op::Returned(..) => format!("a word that {line} returns"),
            Op::Word(word) => {
                let (result, word) = (word / Reg::ALL.word_count(), word % Reg::ALL.word_count());
                format!("word {word} of result {result} of {line}")
            }
            Op::Mask => format!("EXEC at {line}"),
            Op::Masked => format!("the register that {line} writes under EXEC, in one lane"),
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
            Failure::Differ(_) if goal.is_doubtful => Err("it differs in bits that may or may not be used"),
            Failure::Differ(_) if self.is_open(goal.terms) => {
                Err("it is computed by other operations, whose meaning is not known")
            }
            Failure::Differ(model) => self.witness(goal.terms, model).ok_or("no state was found in which they differ"),
        };
        let (state, values) = match witness {
            Ok(witness) => witness,
            Err(cause) => {
                return self
                    .outcome
                    .undecided(after, format!("{subject} may not be that of line {before} of BEFORE: {cause}"));
            }
        };
        let assignment = |(atom, value)| Assignment { name: self.describe(atom), value };
        let state = state.into_iter().sorted().map(assignment).collect();
        let seen = if root.lines == goal.lines {
            String::new()
        } else {
            format!(", and line {} depends on it", root.lines[1])
        };
        let message = format!("{subject} is {:#x} in BEFORE and {:#x} in AFTER{seen}", values[0], values[1]);
        self.outcome.differences.push(Difference { state, ..Difference::new(rule, message, &[before], &[after]) });
    }
}

fn is_alike(this: Op, that: Op) -> bool {
    this == that || matches!((this, that), (Op::Phi { region: this, .. }, Op::Phi { region: that, .. }) if this == that)
}

/// An exact operation, for z3.
fn encode(op: Op, args: &[BV]) -> BV {
    let sum = || args.iter().fold(BV::from_u64(0, 34), |sum, arg| sum.bvadd(arg.zero_ext(2)));
    match op {
        Op::Const(value) => BV::from_u64(value.into(), 32),
        Op::Add => args[0].bvadd(&args[1]),
        Op::Carry => sum().extract(33, 32).zero_ext(30),
        Op::Low => args[0].extract(15, 0).zero_ext(16),
        Op::High => args[0].extract(31, 16).zero_ext(16),
        Op::Pack => args[1].extract(15, 0).concat(args[0].extract(15, 0)),
        _ => BV::fresh_const("atom", 32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use z3::ast::Ast;

    #[test]
    fn z3_and_the_evaluator_agree_on_each_exact_operation() {
        let corners = [0, 1, 0xffff, 0x1_0000, 0x8000_0001, u32::MAX];
        for (op, arity) in [(Op::Add, 2), (Op::Carry, 2), (Op::Carry, 3), (Op::Low, 1), (Op::High, 1), (Op::Pack, 2)] {
            for args in std::iter::repeat_n(corners, arity).multi_cartesian_product() {
                let encoded = encode(op, &args.iter().map(|&it| BV::from_u64(it.into(), 32)).collect_vec());
                assert_eq!(encoded.simplify().as_u64(), op.evaluate(&args).map(u64::from), "{op:?} {args:?}");
            }
        }
    }
}
