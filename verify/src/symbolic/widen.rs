//! Keeps the states of a block few, by giving up values for variables.
//!
//! A variable stands for one value at a time. So where control goes round a loop, and the variables born in the loop
//! are about to be born again, every register that mentions one gets a variable of the header in its place. Facts
//! that speak of such a register's whole value carry over to its new variable.

use super::bounds::low_bits;
use super::program::Program;
use super::term::{APPROXIMATE, BY_LANE, BY_WAVE, Birth, FROM_IDS, Name, Terms, Var};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::Reg;
use waitless_ir::semantics::{Builder, Node, Op, Term, WORD};

/// What is known at the start of a block.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BlockState {
    /// The values of the registers that matter there.
    pub values: Vec<Term>,
    /// Terms that are 1 in every lane, sorted.
    pub facts: Vec<Term>,
}

/// Variables, each with the term that it stands for from here on.
pub type Bindings = Vec<(Term, Term)>;

/// A register that does not repeat as a loop goes round.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Counter {
    /// How many of its low bits are kept.
    pub kept: u32,
    /// What each trip has added to it, if that has been a constant.
    pub step: Option<u64>,
}

/// A register's value as the low word of a base and a constant that is added to it.
pub fn as_sum(terms: &Terms, value: Term) -> (Term, u64) {
    let sum = match terms.node(value) {
        Node::Binary(Op::And, sum, mask) if terms.value(mask) == Some(WORD) => sum,
        _ => value,
    };
    match terms.node(sum) {
        Node::Const(value) => (Terms::ZERO, value),
        Node::Binary(Op::Add, base, added) => terms.value(added).map_or((sum, 0), |added| (base, added & WORD)),
        _ => (sum, 0),
    }
}

/// A variable for `value`, of at most `most`, that keeps its lowest `kept` bits; and the binding of the variable.
fn stand_in(terms: &mut Terms, value: Term, var: Var, kept: u32) -> (Term, (Term, Term)) {
    let bounds = terms.bounds(value);
    let kept = kept.min(bounds.known_low()).min(var.range[1].count_ones() - 1);
    let var = terms.variable(Var { range: [0, var.range[1] >> kept], ..var });
    let high = terms.with(Op::Shl, var, kept.into());
    (terms.with(Op::Or, high, bounds.must & low_bits(kept)), (var, terms.with(Op::Shr, value, kept.into())))
}

fn variable(program: &Program, terms: &Terms, block: usize, word: u16, value: Term) -> Var {
    let parted = if program.taint.parted[block].has(word) { BY_WAVE | FROM_IDS } else { 0 };
    let flags = terms.flags(value) | parted | APPROXIMATE | if terms.is(value, BY_LANE) { BY_WAVE } else { 0 };
    let range = [0, if word == Reg::SCC.first_word() { 1 } else { WORD }];
    Var { birth: Birth::Block(block), name: Name::Result(word), instance: 0, flags, range }
}

impl BlockState {
    /// Takes the state round a loop. Counters that move together keep their distance.
    pub fn go_round(
        &mut self,
        program: &Program,
        terms: &mut Terms,
        header: usize,
        counters: &FxHashMap<(usize, u16), Counter>,
    ) -> Bindings {
        let is_stale = |terms: &Terms, term| terms.vars(term).any(|var| program.loops_around(var).contains(&header));
        let (mut bindings, mut renamed, mut leaders) = (Bindings::new(), FxHashMap::default(), FxHashMap::default());
        let mut constants = Vec::new();
        for (&word, value) in program.live[header].iter().zip(&mut self.values) {
            let (mut var, counter) =
                (variable(program, terms, header, word, *value), counters.get(&(header, word)).copied());
            if counter.is_none() && !is_stale(terms, *value) {
                continue;
            }
            if let Some(&same) = renamed.get(value) {
                *value = same;
                continue;
            }
            let (base, added) = as_sum(terms, *value);
            let group = counter.filter(|it| it.step.is_some()).map(|it| (it, base));
            if let Some(&(leader, its_added)) = group.and_then(|it| leaders.get(&it)) {
                let sum = terms.with(Op::Add, leader, added.wrapping_sub(its_added) & WORD);
                *value = terms.with(Op::And, sum, WORD);
                continue;
            }
            if counter.is_none() {
                var.range[1] = low_bits(terms.bounds(*value).width());
            }
            let (new, binding) = stand_in(terms, *value, var, counter.map_or(0, |it| it.kept));
            leaders.extend(group.map(|it| (it, (new, added))));
            match terms.value(*value) {
                Some(constant) => constants.push((new, constant)),
                None => _ = renamed.insert(*value, new),
            }
            bindings.push(binding);
            *value = new;
        }
        if !self.facts.is_empty() {
            // A fact carries over if no old variable is left in it once the old values are taken out.
            let mut hollow: FxHashMap<Term, Term> = FxHashMap::default();
            for (place, &old) in renamed.keys().sorted().enumerate() {
                let var =
                    Var { birth: Birth::Entry, instance: 1 + place as u32, ..variable(program, terms, header, 0, old) };
                hollow.insert(old, terms.variable(var));
            }
            let mut filled = renamed.iter().map(|(old, &new)| (hollow[old], new)).collect();
            let carried = |fact| {
                let fact = terms.replace(fact, &mut hollow);
                (!is_stale(terms, fact)).then(|| terms.replace(fact, &mut filled))
            };
            self.facts = std::mem::take(&mut self.facts).into_iter().filter_map(carried).collect();
            // A constant cannot be found again in the facts, so for one more trip its variable is known to equal it.
            self.facts.extend(constants.into_iter().map(|(new, constant)| terms.with(Op::Eq, new, constant)));
        }
        bindings
    }

    /// Gives up the value of one register.
    pub fn merge(&mut self, program: &Program, terms: &mut Terms, block: usize, place: usize) {
        let (word, value) = (program.live[block][place], self.values[place]);
        let var = variable(program, terms, block, word, value);
        let by_lane = if Reg::VECTORS.contains(Reg::words(word, 1)) { BY_LANE } else { 0 };
        let var = Var { name: Name::Joined(word), flags: var.flags | BY_WAVE | by_lane, ..var };
        self.values[place] = terms.variable(var);
    }

    /// Drops the facts that say nothing about any register, not even through other facts.
    pub fn tidy(&mut self, terms: &Terms) {
        let (mut rest, mut next) = (std::mem::take(&mut self.facts), 0);
        let shares = |left, right| terms.share_variable(left, right);
        self.facts.extend(rest.extract_if(.., |&mut fact| {
            self.values.iter().any(|&value| shares(fact, value)) || terms.table(fact).is_some() && fact != Terms::ONE
        }));
        while let Some(&kept) = self.facts.get(next) {
            self.facts.extend(rest.extract_if(.., |&mut fact| shares(fact, kept)));
            next += 1;
        }
        self.facts.sort_unstable();
        self.facts.dedup();
    }
}
