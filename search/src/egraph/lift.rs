//! Puts the values of a function into an e-graph.
//!
//! Registers and moves vanish: a class is a value in each lane, and its *holders* are the definitions that have it in
//! some lanes. An instruction that the spec has a formula for is a node that rules can match. Any other whose results
//! follow from its operands is an opaque function of them, so congruence still finds it again.

use crate::analysis::draft::File;
use crate::analysis::variables::{DefinitionId, Site, Source, Variables};
use crate::egraph::facts::{Analysis, Facts};
use crate::egraph::language::{EGraph, Head, Node};
use crate::egraph::memory::{self, Access};
use egg::Id;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use waitless_ir::rewrite::{Operation, Sort};
use waitless_ir::semantics::WORD;
use waitless_ir::spec::Input;
use waitless_ir::{Class, Field, Inst, Mark, Meaning, Operand, Reg, Role, Rules, Trait, Value};
use waitless_verify::validate::LaneSet;

/// The constants that mean the same in an operand of any width.
pub(crate) const SMALL: std::ops::RangeInclusive<i64> = -16..=64;

pub(crate) type Classes = SmallVec<[Id; 4]>;

/// What may become of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freedom {
    /// It stays as it is.
    None,
    /// It stays, but may take its operands from other registers.
    Operands,
    /// It only names values, and may go once nothing needs them.
    Copy,
    /// Its results follow from its operands, and it does nothing else.
    Pure,
}

/// A definition that holds a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holder {
    pub term: Id,
    pub definition: DefinitionId,
    /// The lanes in which it does, if it has lanes.
    pub lanes: Option<LaneSet>,
    /// A block that writes or reads it.
    pub block: usize,
}

/// One instruction, in terms of the e-graph.
#[derive(Clone)]
pub(crate) struct Lifted {
    pub freedom: Freedom,
    /// The words of each operand that it reads or writes, where they have terms.
    pub operands: Vec<Classes>,
    /// Its first result as a whole, if that has one word or two.
    pub value: Option<Id>,
    /// Its opcode and its arguments, if the spec has a formula for it.
    formula: Option<(&'static str, Classes)>,
}

pub(crate) struct Lifter<'a> {
    pub variables: &'a Variables<'a>,
    pub rules: &'a Rules,
    pub egraph: EGraph,
    pub insts: Vec<Lifted>,
    pub accesses: Vec<Option<Access<'a>>>,
    pub holders: Vec<Holder>,
    /// The number of the instruction that is being lifted, from 1, and that of each that has been.
    now: u32,
    pub times: Vec<u32>,
    /// What each definition holds in the lanes that it writes, and what its register holds in all.
    results: IndexVec<DefinitionId, Option<Id>>,
    contents: IndexVec<DefinitionId, Option<Id>>,
    noted: FxHashSet<(DefinitionId, Option<LaneSet>, usize)>,
    functions: FxHashMap<String, u32>,
    /// Whether the modes of floating-point operations may differ from place to place.
    sets_mode: bool,
}

fn depends_on_mode(meaning: Meaning) -> bool {
    meaning.value(Class::UnlistedReads) & 2 != 0 || meaning.inst.reads().any(|it| it == Reg::MODE)
}

impl<'a> Lifter<'a> {
    pub fn lift(variables: &'a Variables<'a>) -> Lifter<'a> {
        let (needs, count) = (variables.needs, variables.definitions.len());
        let (function, rules) = (needs.function, needs.context.rules);
        let untouched = Lifted { freedom: Freedom::None, operands: Vec::new(), value: None, formula: None };
        let sets_mode = |inst: &Inst| {
            rules.meaning(inst).is(Class::SetsModeOnly)
                || inst.is(Trait::Call)
                || inst.writes().any(|it| it == Reg::MODE)
        };
        let mut lifter = Lifter {
            variables,
            rules,
            egraph: EGraph::new(Analysis::default())
                .with_explanations_enabled()
                .without_explanation_length_optimization(),
            insts: vec![untouched; function.insts.len()],
            accesses: vec![None; function.insts.len()],
            holders: Vec::new(),
            now: 0,
            times: vec![0; function.insts.len()],
            results: index_vec![None; count],
            contents: index_vec![None; count],
            noted: FxHashSet::default(),
            functions: FxHashMap::default(),
            sets_mode: function.insts.iter().any(sets_mode),
        };
        for &block in &needs.machine.graph.order {
            let mut history = memory::History::default();
            for index in function.blocks[block].insts.clone() {
                lifter.now += 1;
                lifter.times[index] = lifter.now;
                lifter.instruction(Site { block, index });
                history.lift(&mut lifter, Site { block, index });
            }
        }
        lifter.egraph.rebuild();
        lifter
    }

    pub fn add(&mut self, operation: Operation, children: &[Id]) -> Id {
        self.egraph.analysis.learn(operation, self.rules);
        self.egraph.add_uncanonical(Node::new(operation, children))
    }

    pub fn number(&mut self, value: u64) -> Id {
        self.egraph.add_uncanonical(Node::number(value))
    }

    /// A function that goes by its name. `facts` holds of all its results.
    pub fn opaque(&mut self, name: String, facts: Facts, children: &[Id]) -> Id {
        let known = &mut self.egraph.analysis.opaque;
        let number = *self.functions.entry(name).or_insert_with_key(|name| {
            known.push((name.clone(), facts));
            known.len() as u32 - 1
        });
        self.egraph.add_uncanonical(Node { head: Head::Opaque(number), children: children.into() })
    }

    /// What is known of any value that arises in a block.
    pub fn facts_in(&self, block: usize, file: File) -> Facts {
        let depth = self.variables.needs.context.timer.nest.around(block).count() as u16;
        Facts { depth, is_uniform: !file.has_lanes(), ..Facts::ANY_WORD }
    }

    /// Adds to what is known of a class, in a way that its parents do not depend on.
    pub fn note(&mut self, term: Id, change: impl FnOnce(&mut Facts)) {
        change(&mut self.egraph[term].data);
    }

    /// Notes that the program has a value from now on.
    pub fn mark_held(&mut self, term: Id) -> Id {
        let now = self.now;
        self.note(term, |facts| _ = facts.first.get_or_insert(now));
        term
    }

    /// One word, or the number that two make.
    pub fn whole(&mut self, words: &[Id]) -> Option<Id> {
        match *words {
            [word] => Some(word),
            [_, _] => Some(self.add(Operation::Pair, words)).map(|pair| self.mark_held(pair)),
            _ => None,
        }
    }

    fn hold(&mut self, term: Id, definition: DefinitionId, lanes: Option<LaneSet>, block: usize) {
        // MIR's flags of liveness hold a value to the blocks that name it.
        let key = (definition, lanes, if self.variables.needs.context.is_mir() { block } else { 0 });
        if self.noted.insert(key) {
            self.holders.push(Holder { term, definition, lanes, block });
            self.mark_held(term);
        }
    }

    fn read(&mut self, id: DefinitionId, lanes: Option<LaneSet>, block: usize) -> Option<Id> {
        let (variables, definition) = (self.variables, &self.variables.definitions[id]);
        let file = variables.all[definition.variable].file;
        let lanes = if file.has_lanes() { Some(lanes?) } else { None };
        if let (Source::Write { index, extent, .. }, Some(term)) = (definition.source, self.results[id])
            && variables.covers(extent, lanes)
        {
            self.hold(term, id, lanes.and(variables.lanes.before[index]), block);
            return Some(term);
        }
        let term = self.contents[id].unwrap_or_else(|| {
            let is_entry = definition.source == Source::Entry;
            let facts = self.facts_in(definition.block, file);
            let name = if is_entry { "input" } else { "register" };
            self.opaque(
                format!("{name} {}", id.index()),
                Facts { depth: if is_entry { 0 } else { facts.depth }, ..facts },
                &[],
            )
        });
        self.contents[id] = Some(term);
        self.hold(term, id, lanes, block);
        Some(term)
    }

    /// Gives the words of a result their terms.
    pub fn define(&mut self, Site { block, index }: Site, operand: usize, words: Classes) {
        let variables = self.variables;
        for (&id, &term) in variables.operands[index][operand].iter().zip(&words) {
            let has_lanes = variables.all[variables.definitions[id].variable].file.has_lanes();
            self.results[id] = Some(term);
            self.hold(term, id, variables.lanes.before[index].filter(|_| has_lanes), block);
        }
        self.insts[index].operands[operand] = words;
    }

    fn freedom(&self, index: usize) -> Freedom {
        let (needs, meaning) = (self.variables.needs, self.variables.needs.machine.meaning(index));
        let (inst, is_copy) = (meaning.inst, meaning.inst.plays(Role::Copy) || meaning.inst.plays(Role::RegSequence));
        let is_plain = |it: &Operand| {
            let is_storage = it.reg().is_none_or(|reg| reg.is_storage() || it.field == Field::Implicit && !it.written);
            is_storage && !it.undef && !matches!(it.value, Value::Symbol(_)) && it.value.half().is_none()
        };
        let is_written = [Mark::InlineAsm, Mark::Bundled, Mark::Kept].into_iter().any(|mark| inst.marked(mark));
        let sets_lanes = inst.writes().any(|reg| [Reg::EXEC, Reg::M0, Reg::MODE].iter().any(|it| it.overlaps(reg)));
        if self.variables.stays[index] || is_written || !inst.listed.is_empty() || !inst.operands.iter().all(is_plain) {
            Freedom::None
        } else if needs.facts[index].is_access {
            if inst.is(Trait::Loads) || inst.is(Trait::Stores) { Freedom::Operands } else { Freedom::None }
        } else if is_copy {
            if inst.writes().next().is_none() { Freedom::Copy } else { Freedom::None }
        } else if sets_lanes || meaning.is(Class::HasEffect) || meaning.is(Class::NoEffect) || inst.is(Trait::Pseudo) {
            Freedom::None
        } else if meaning.is(Class::KeepsOldBits) || self.sets_mode && depends_on_mode(meaning) {
            Freedom::Operands
        } else if inst.is(Trait::Salu) || inst.is(Trait::Valu) && meaning.is(Class::LaneWise) {
            Freedom::Pure
        } else {
            Freedom::Operands
        }
    }

    fn instruction(&mut self, site @ Site { block, index }: Site) {
        let (variables, inst) = (self.variables, &self.variables.needs.function.insts[index]);
        let (lanes, freedom) = (variables.read_lanes(index), self.freedom(index));
        let mut operands = vec![Classes::new(); inst.operands.len()];
        for at in inst.operands.iter().positions(|it| !it.written && freedom != Freedom::None) {
            let words = variables.operands[index][at].iter().map(|&it| self.read(it, lanes, block));
            operands[at] = words.collect::<Option<_>>().unwrap_or_default();
        }
        self.insts[index] = Lifted { freedom, operands, value: None, formula: None };
        match freedom {
            Freedom::Copy => _ = self.copy(site),
            Freedom::Pure if inst.dual.is_none() => self.compute(site, inst, &(0..inst.operands.len()).collect_vec()),
            Freedom::Pure => {
                for (half, is_second) in inst.parts().iter().zip([false, true]) {
                    self.compute(
                        site,
                        half,
                        &inst.operands.iter().positions(|it| it.second == is_second).collect_vec(),
                    );
                }
                (self.insts[index].value, self.insts[index].formula) = (None, None);
            }
            Freedom::None | Freedom::Operands => {}
        }
    }

    fn copy(&mut self, site @ Site { index, .. }: Site) -> Option<()> {
        let (inst, sources) = (&self.variables.needs.function.insts[index], &self.insts[index].operands);
        let (count, result) = (self.variables.operands[index][0].len(), inst.operands[0].value);
        let mut words = vec![None; count];
        if inst.plays(Role::Copy) {
            let source = inst
                .operands
                .get(1)
                .filter(|it| it.reg() != Some(Reg::SCC) && (result.is_vector() || !it.value.is_vector()));
            words = sources[1].iter().copied().map(Some).filter(|_| source.is_some()).collect();
        }
        for (source, part) in (1..inst.operands.len()).tuples().filter(|_| inst.plays(Role::RegSequence)) {
            let Value::Imm(part) = inst.operands[part].value else { return None };
            words
                .iter_mut()
                .skip((part >> 9) as usize)
                .zip(&sources[source])
                .for_each(|(word, &term)| *word = Some(term));
        }
        let words = words.into_iter().collect::<Option<Classes>>().filter(|it| it.len() == count)?;
        self.define(site, 0, words);
        Some(())
    }

    /// The words of a source, if it has this many. A constant must mean the same as a register with its bits.
    fn words(&mut self, index: usize, at: usize, count: usize) -> Option<Classes> {
        match (self.variables.needs.function.insts[index].operands[at].value, count) {
            (Value::Imm(value), 1) => Some(smallvec![self.number(value as u64 & WORD)]),
            (Value::Reg(Reg::NULL), _) => Some(smallvec![self.number(0); count]),
            (Value::Imm(value), 2) if (*SMALL.start()..0x3e00_0000).contains(&value) => {
                Some([value as u64 & WORD, value as u64 >> 32].into_iter().map(|it| self.number(it)).collect())
            }
            _ => Some(self.insts[index].operands[at].clone()).filter(|words| words.len() == count),
        }
    }

    /// A lane's bit of a mask, or SCC. It is a carry if an addition has just written it.
    fn flag(&mut self, index: usize, at: usize) -> Option<Id> {
        let (variables, words) = (self.variables, self.insts[index].operands[at].clone());
        let definitions = || variables.operands[index][at].iter().map(|&it| &variables.definitions[it]);
        let is_in_lanes = |writer: usize| {
            let both = variables.lanes.before[writer].zip(variables.lanes.before[index]);
            both.is_some_and(|(written, read)| variables.lanes.covers(written, read))
        };
        let writer = definitions().map(|it| it.writer()).all_equal_value().ok().flatten().filter(|&it| is_in_lanes(it));
        let is_second_result = |writer: usize| variables.operands[writer][1..].contains(&variables.operands[index][at]);
        if let Some((stem, arguments)) =
            writer.filter(|&it| is_second_result(it)).and_then(|it| self.insts[it].formula.clone())
        {
            let carry = Operation::Machine { stem, is_carry: true };
            if self.egraph.analysis.learn(carry, self.rules).is_some() {
                return Some(self.add(carry, &arguments));
            }
        }
        (!words.is_empty()).then(|| self.opaque("bit".into(), Facts { may: 1, ..Facts::ANY_WORD }, &words))
    }

    /// The term of an instruction that has a formula. `places` are those of its operands in the whole instruction.
    fn formula(&mut self, index: usize, inst: &Inst, places: &[usize]) -> Option<(Id, Sort)> {
        let operation = Operation::Machine { stem: inst.opcode.stem, is_carry: false };
        self.rules.meaning(inst).computations()[0]?;
        let signature = self.egraph.analysis.learn(operation, self.rules)?;
        let (inputs, result) =
            (signature.inputs.iter().copied().zip(signature.arguments.clone()).collect_vec(), signature.result);
        let find = |is: &dyn Fn(&Operand) -> bool| {
            inst.operands.iter().position(|it| !it.written && is(it)).map(|at| places[at])
        };
        let is_implicit =
            |it: &Operand, reg: Reg| it.field == Field::Implicit && it.reg().is_some_and(|own| own.overlaps(reg));
        let argument = |(input, sort): (Input, Sort)| match input {
            Input::Mask => self.flag(index, find(&|it| it.field == Field::Src2 || is_implicit(it, Reg::VCC))?),
            Input::Reg(reg) => self.flag(index, find(&|it| is_implicit(it, reg))?),
            _ => {
                let at = find(&|it| input == Input::Field(it.field) || input == Input::Old && it.tied)?;
                self.words(index, at, if sort == Sort::Wide { 2 } else { 1 }).and_then(|words| self.whole(&words))
            }
        };
        let arguments: Classes = inputs.into_iter().map(argument).collect::<Option<_>>()?;
        self.insts[index].formula = Some((inst.opcode.stem, arguments.clone()));
        Some((self.add(operation, &arguments), result))
    }

    /// Lifts a pure instruction, or one half of a dual one.
    fn compute(&mut self, site @ Site { index, .. }: Site, inst: &Inst, places: &[usize]) {
        let (meaning, results) =
            (self.rules.meaning(inst), inst.operands.iter().positions(|it| it.written).collect_vec());
        let Some(count) = results.first().map(|&at| self.variables.operands[index][places[at]].len()) else { return };
        let source = inst
            .operands
            .iter()
            .position(|it| it.field == Field::Src0)
            .filter(|_| results.len() == 1 && meaning.is(Class::Moves));
        let moved = source.and_then(|at| self.words(index, places[at], count));
        let words = moved.or_else(|| match (self.formula(index, inst, places)?, count) {
            ((term, Sort::Word), 1) => Some(smallvec![term]),
            ((term, Sort::Wide), 2) => {
                let words = [Operation::Low, Operation::High].map(|half| self.add(half, &[term]));
                let pair = self.add(Operation::Pair, &words);
                self.egraph.union_trusted(term, pair, "");
                Some(words[..].into())
            }
            _ => None,
        });
        if let Some(words) = words {
            self.insts[index].value = self.whole(&words);
            return self.define(site, places[results[0]], words);
        }
        let read = places
            .iter()
            .zip(&inst.operands)
            .filter(|(_, it)| !it.written)
            .map(|(&at, _)| &self.insts[index].operands[at]);
        let children: Classes = read.flatten().copied().collect();
        let stated = inst.operands.iter().map(|it| match it.value {
            Value::Imm(value) => format!("{:?}={value}", it.field),
            _ => format!("{:?}", it.field),
        });
        let name = format!("{} {}", inst.opcode.name, stated.format(" ")).to_lowercase();
        for (at, result) in results.into_iter().map(|at| (places[at], inst.operands[at].value)) {
            // A mask has no bits for the lanes that are off.
            let lanes = self.variables.lanes.before[index].filter(|_| inst.is(Trait::Valu) && !result.is_vector());
            let facts = Facts { is_uniform: !result.is_vector(), ..Facts::ANY_WORD };
            let word = |word: usize| {
                self.opaque(
                    format!("{name} [{at}.{word}]{}", lanes.iter().map(|it| format!(" {it:?}")).join("")),
                    facts,
                    &children,
                )
            };
            let words = (0..result.places().count()).map(word).collect();
            self.define(site, at, words);
        }
    }
}
