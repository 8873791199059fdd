//! Checks that an unfolded function has every run of its original.
//!
//! The invariant of a copy says what some registers hold, and that some terms are true. From there the block is run by
//! the formulas of the spec; any other result may be anything. Each edge then has a query of its own: one that the copy
//! has must establish the next invariant, and one that it lacks must have a condition that cannot hold. With the same
//! for the start, every run stays within the copies, by induction on its length.

use super::certificate::{BlockCopy, Edge, Unfolding, Variable};
use super::obligation::{Certification, Query};
use super::terms::{Lowering, Terms};
use crate::smt;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::semantics::{
    Builder, Fact, Ids, Node, Op, Place, Registers, Statement, Term, Unknown, WORD, Workgroup,
};
use waitless_ir::{Block, Class, Exit, Function, Inst, Meaning, Reg, Rules, Value};

/// A deeper result counts as unknown, which bounds all recursion over terms.
const DEEPEST: u32 = 1500;

impl Unfolding {
    /// The unfolded function.
    pub fn function(&self, original: &Function, rules: &Rules) -> Function {
        let mut function = Function { blocks: Vec::new(), ..original.with_blocks([]) };
        for copy in &self.copies {
            let (block, start) = (&original.blocks[copy.block], function.insts.len());
            function.insts.extend_from_slice(&original.insts[block.insts.clone()]);
            for &(index, [least, most]) in copy.indices.iter().filter(|(index, _)| block.insts.contains(index)) {
                // Unless this block sets the mode, it may be off on some of the paths that lead here.
                let earlier = original.insts[block.insts.start..index].iter().rev().map(|inst| rules.meaning(inst));
                let mut in_force = earlier.take_while(|it| !it.is(Class::LosesIndexMode));
                let is_sure = rules.meaning_at(original, index).is(Class::RelativeOperands)
                    || in_force.any(|it| it.value(Class::NewIndexMode) >= 0);
                let least = if is_sure { least } else { 0 };
                narrow(&mut function.insts[start + index - block.insts.start], least, most, rules);
            }
            let next = copy.edges.iter().map(|edge| edge.to);
            let taken = next.clone().find(|&to| Some(self.copies[to].block) == block.taken);
            let plain = Block::new(start..function.insts.len(), next);
            let exit = if block.exit == Exit::None { plain.exit } else { block.exit };
            function.blocks.push(Block { taken, exit, ..plain });
        }
        function
    }
}

/// Narrows the operands that stand for the rest of their file to what an index in a range can pick.
fn narrow(inst: &mut Inst, least: u64, most: u64, rules: &Rules) {
    let words = rules.meaning(inst).value(Class::IndexedWords) as u64;
    for operand in inst.operands.iter_mut().filter(|it| it.indexed && words > 0 && least <= most) {
        let is_open = |reg: &Reg| [Reg::SGPRS, Reg::VGPRS, Reg::AGPRS].iter().any(|&file| reg.through(file) == *reg);
        let whole = operand.reg().filter(is_open).filter(|reg| most.saturating_add(words) <= reg.word_count().into());
        if let Some(reg) = whole.and_then(|reg| reg.slice(least as u32, (most - least + words) as u32)) {
            (operand.value, operand.indexed) = (Value::Reg(reg), least != most);
        }
    }
}

/// What a run through one block has come to.
#[derive(Default)]
struct BlockRun {
    /// A word that is missing may hold anything.
    registers: FxHashMap<u16, Term>,
    unknowns: usize,
    /// The values that ghost variables have taken since the start of the block.
    ghosts: FxHashMap<Term, Term>,
}

struct Checker<'c> {
    function: &'c Function,
    rules: &'c Rules,
    unfolding: &'c Unfolding,
    statements: Vec<Statement>,
    terms: Terms,
    run: BlockRun,
    /// 1 where all holds that is known on the way here.
    known: Term,
    refuted: FxHashSet<Term>,
    solver: z3::Solver,
    result: Certification,
}

impl Registers for Checker<'_> {
    fn terms(&mut self) -> &mut impl Builder {
        &mut self.terms
    }

    fn get(&mut self, place: Place) -> Term {
        let Place::Physical(word) = place else { unreachable!("only physical registers are followed") };
        let value = self.run.registers.get(&word).copied().unwrap_or_else(|| self.unknown(word));
        *self.run.registers.entry(word).or_insert(value)
    }

    fn set(&mut self, place: Place, term: Term) {
        if let Place::Physical(word) = place {
            self.run.registers.remove(&word);
            self.run.registers.extend((self.terms.entries[term].depth < DEEPEST).then_some((word, term)));
        }
    }
}

/// Proves that each run of a function in which the user's facts hold is a run of its unfolding.
pub fn certify_unfolding(
    function: &Function,
    rules: &Rules,
    facts: &[Fact],
    unfolding: &Unfolding,
    explains: bool,
) -> Certification {
    let workgroup = Workgroup::new(function, facts, Ids::Free);
    let mut terms = Terms::new(unfolding, workgroup.lanes as usize);
    let wave = terms.make(Node::Wave);
    let known = terms.with(Op::Lt, wave, workgroup.waves() as u64);
    let statements = facts.iter().flat_map(|fact| fact.statements(function, rules)).collect();
    let (run, refuted) = Default::default();
    let (solver, result) = (smt::solver(), Certification::new(explains));
    let mut checker = Checker { function, rules, unfolding, statements, terms, run, known, refuted, solver, result };
    checker.start(&workgroup);
    for copy in &unfolding.copies {
        checker.run = BlockRun { registers: copy.registers.iter().copied().collect(), ..BlockRun::default() };
        checker.known = known;
        checker.check(copy);
    }
    checker.result
}

impl Checker<'_> {
    fn unknown(&mut self, word: u16) -> Term {
        let (reg, number) = (Reg::words(word, 1), self.run.unknowns);
        self.run.unknowns += 1;
        let range = [0, if reg == Reg::SCC { 1 } else { WORD }];
        self.terms.unknown(number, Variable { by_lane: Reg::VECTORS.contains(reg), range })
    }

    fn assume(&mut self, term: Term) {
        let holds = self.terms.truth(term);
        self.known = self.terms.binary(Op::And, self.known, holds);
    }

    fn assume_stated(&mut self, index: Option<usize>) {
        for statement in self.statements.iter().filter(|it| it.index == index).cloned().collect::<Vec<_>>() {
            self.stated(&statement.formula, self.rules).into_iter().for_each(|holds| self.assume(holds));
        }
    }

    /// Asks that a term be 0, given all that is known.
    fn refute(&mut self, wrong: Term, line: u32, reason: &str) {
        let (is_trivial, wrong) = (self.terms.value(wrong) == Some(0), self.terms.binary(Op::And, self.known, wrong));
        let is_settled = self.refuted.contains(&wrong) || self.result.rejected_at.is_some();
        if is_trivial || is_settled && self.result.obligations.is_none() {
            return;
        }
        let mut lowering = Lowering::new(&self.terms);
        let formula = lowering.holds(wrong);
        let holds = self.refuted.contains(&wrong) || smt::refutes(&self.solver, &formula);
        self.refuted.extend(holds.then_some(wrong));
        self.result
            .record(holds, line, || Query::new(&lowering.symbols, &[], &[formula.not()]).on(line, reason.into()));
    }

    fn start(&mut self, workgroup: &Workgroup) {
        let mut given = FxHashMap::default();
        let mut variable = |terms: &mut Terms, unknown, range| {
            let by_lane = match unknown {
                Unknown::Register(word) => Reg::VECTORS.word_range().contains(&word),
                other => matches!(other, Unknown::Id(_)),
            };
            let number = given.len();
            *given.entry(unknown).or_insert_with(|| terms.unknown(number, Variable { by_lane, range }))
        };
        let words = Reg::ALL.word_range();
        self.run.registers =
            words.map(|word| (word, workgroup.start(word, self.rules, &mut self.terms, &mut variable))).collect();
        self.assume_stated(None);
        let bindings = self.unfolding.start.iter().filter_map(|(ghost, unknown)| Some((*ghost, *given.get(unknown)?)));
        let edge = Edge { to: 0, bindings: bindings.collect() };
        let is_entry = self.unfolding.copies.first().is_some_and(|copy| copy.block == 0);
        let wrong = if is_entry { self.breaks(&edge) } else { self.terms.constant(1) };
        self.refute(wrong, self.function.line, "the first invariant of the unfolding must hold at the start");
    }

    /// 1 where the invariant behind an edge does not hold.
    fn breaks(&mut self, edge: &Edge) -> Term {
        let (next, mut ghosts) = (&self.unfolding.copies[edge.to], self.run.ghosts.clone());
        let mut done = ghosts.clone();
        for &(ghost, value) in &edge.bindings {
            let value = self.terms.replace(value, &mut done);
            ghosts.extend(self.terms.taken(ghost, value).map(|taken| (ghost, taken)));
        }
        let mut holds = self.terms.constant(1);
        let claims = next.registers.iter().map(|&(word, value)| (Some(word), value));
        for (word, term) in claims.chain(next.facts.iter().map(|&fact| (None, fact))) {
            let term = self.terms.replace(term, &mut ghosts);
            let claim = match word.map(|word| self.get(Place::Physical(word))) {
                Some(held) => self.terms.binary(Op::Eq, held, term),
                None => self.terms.truth(term),
            };
            holds = self.terms.binary(Op::And, holds, claim);
        }
        self.terms.not(holds)
    }

    fn step(&mut self, meaning: Meaning) {
        let (active, computed) = (meaning.is_masked().then(|| self.active()), self.compute(meaning));
        for reg in meaning.changes() {
            let words = computed.iter().rfind(|(result, _)| result.reg() == Some(reg)).map(|(_, words)| words);
            let lanes = active.filter(|_| words.is_some() || !meaning.is(Class::WritesAnyLane));
            for (number, word) in reg.word_range().enumerate() {
                let (register, value) = match words {
                    Some(words) => (reg, words[number]),
                    None if self.run.registers.contains_key(&word) => (Reg::words(word, 1), self.unknown(word)),
                    None => continue,
                };
                self.write_word(Value::Reg(register), Place::Physical(word), value, lanes);
            }
        }
    }

    fn check(&mut self, copy: &BlockCopy) {
        let (function, rules, block) = (self.function, self.rules, &self.function.blocks[copy.block]);
        copy.facts.iter().for_each(|&fact| self.assume(fact));
        let (mut snapshots, mut line) = (copy.snapshots.iter().peekable(), function.line);
        for index in block.insts.start..=block.insts.end {
            while let Some(snapshot) = snapshots.next_if(|it| it.index == index) {
                let value = self.get(Place::Physical(snapshot.word));
                self.run.ghosts.extend(self.terms.taken(snapshot.variable, value).map(|it| (snapshot.variable, it)));
            }
            let Some(inst) = function.insts[..block.insts.end].get(index) else { break };
            line = inst.line;
            let meaning = rules.meaning(inst);
            self.assume_stated(Some(index));
            for &(_, range) in copy.indices.iter().filter(|(at, _)| *at == index) {
                let value = rules.definition("register_index").and_then(|it| self.evaluate(meaning, &it, None));
                let (value, range) =
                    (value.unwrap_or_else(|| self.unknown(0)), range.map(|it| self.terms.constant(it)));
                let wrong = self.terms.is_outside(value, range);
                self.refute(wrong, line, "the index must lie in the range that the unfolding gives it");
            }
            self.step(meaning);
        }
        let condition = rules.branch_condition(function, copy.block);
        let taken = condition.and_then(|it| self.test(rules.meaning_at(function, block.insts.end - 1), it, None));
        for &next in &block.successors {
            let goes = match taken {
                Some(taken) if block.taken == Some(next) => taken,
                Some(taken) => self.terms.not(taken),
                None => self.terms.constant(1),
            };
            let Some(edge) = copy.edges.iter().find(|edge| self.unfolding.copies[edge.to].block == next) else {
                self.refute(goes, line, "the unfolding has dropped a way on from here, which must never be taken");
                continue;
            };
            let breaks = self.breaks(edge);
            let is_kept = self.terms.value(breaks) == Some(0);
            let wrong = if is_kept { breaks } else { self.terms.binary(Op::And, goes, breaks) };
            self.refute(wrong, line, "the next invariant of the unfolding must hold behind this");
        }
    }
}
