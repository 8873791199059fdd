//! Provides a class of the e-graph: as a constant, in variables that hold it, or by new instructions.

use crate::analysis::draft::{Draft, File, Variable, Words};
use crate::analysis::variables::Site;
use crate::egraph::language::{Head, Node};
use crate::egraph::lift::{Holder, SMALL};
use crate::rewrite::Rewrite;
use crate::select::holders::Use;
use crate::select::{Builder, Equality, Phase, Plan};
use egg::Id;
use itertools::Itertools;
use smallvec::smallvec;
use waitless_ir::rewrite::{Operation, Sort};
use waitless_ir::semantics::{Place, WORD};
use waitless_ir::spec::Input;
use waitless_ir::{Class, Field, Inst, Mark, Reg, SlotKind, Trait, Value};
use waitless_verify::validate::{LaneSet, has_too_many_scalars};

/// Through how many new instructions a value may be made.
pub(super) const DEPTH: usize = 2;
/// How many nodes of a class are tried, and how many combinations of sources for each.
const MOST_NODES: usize = 24;
pub(super) const MOST_COMBINATIONS: usize = 12;
/// How far before its end a block is searched for a place where SCC is free.
const MOST_STEPS_BACK: usize = 8;

pub(super) type Key = (Id, File, usize, usize, Option<LaneSet>, usize);

/// What an operand can be.
#[derive(Clone, Debug)]
pub(super) struct Source {
    /// A constant, or a stand-in for the variables.
    pub value: Value,
    pub words: Words,
    pub needs: Vec<usize>,
    pub equalities: Vec<Equality>,
}

impl Source {
    fn new(value: Value, words: Words) -> Source {
        Source { value, words, needs: Vec::new(), equalities: Vec::new() }
    }

    pub fn file(&self) -> Option<File> {
        (!self.words.is_empty()).then(|| File::of(self.value))
    }

    fn half(&self, half: usize) -> Source {
        match (self.value, self.file()) {
            (Value::Imm(value), _) => {
                Source { value: Value::Imm(i64::from((value >> (32 * half)) as i32)), ..self.clone() }
            }
            (_, file) => Source {
                value: file.unwrap_or(File::Scalar).stand_in(1),
                words: smallvec![self.words[half]],
                ..self.clone()
            },
        }
    }
}

impl Plan {
    /// Takes on what a source needs.
    pub(super) fn read(&mut self, source: &Source) {
        self.needs.extend(&source.needs);
        self.equalities.extend(source.equalities.iter().cloned());
    }

    pub(super) fn and(mut self, later: Plan) -> Plan {
        self.drafts.extend(later.drafts);
        self.needs.extend(later.needs);
        self.equalities.extend(later.equalities);
        self
    }
}

/// Where new instructions stand, and what they write.
#[derive(Clone)]
pub(super) struct Target {
    pub at: Use,
    pub phase: Phase,
    pub line: u32,
    pub file: File,
    pub words: Words,
}

impl Builder<'_> {
    /// The last place before a loop where any instruction can stand.
    pub(super) fn preheader(&self, at: usize) -> Option<Use> {
        let (needs, nest) = (self.variables.needs, &self.variables.needs.context.timer.nest);
        let (found, function) = (&nest.loops[at], needs.function);
        let block = Some(nest.dominators[found.header]).filter(|_| found.header != 0)?;
        let mut insts =
            found.nodes.iter().chain([&block]).flat_map(|&it| &function.insts[function.blocks[it].insts.clone()]);
        let is_held = insts.any(|it| it.marked(Mark::Kept) || it.is(Trait::Call));
        if is_held || needs.context.is_mir() || !self.allows(Rewrite::HoistInvariant) {
            return None;
        }
        let site = |unit: &crate::analysis::units::Unit| Site { block, index: unit.insts.start };
        let (last, earlier) = needs.units[block].split_last()?;
        let free = earlier.iter().rev().take(MOST_STEPS_BACK).take_while(|it| !it.is_fixed);
        let mut sites = [last].into_iter().chain(free).map(site);
        let site = sites.find(|&it| self.holders.is_free(Reg::SCC, it)).unwrap_or(site(last));
        Some(Use { site, lanes: self.variables.lanes_at(site) })
    }

    /// The place before the loop around a use, if what is written there has all the lanes that the use needs.
    pub(super) fn outside(&self, at: Use, file: File) -> Option<Use> {
        let before = self.preheaders[self.variables.needs.context.timer.nest.innermost[at.site.block]?]?;
        let covers = before.lanes.zip(at.lanes).is_some_and(|(outer, inner)| self.variables.lanes.covers(outer, inner));
        (covers || !file.has_lanes()).then_some(before)
    }

    fn held(&self, class: Id, holders: &[Holder]) -> Source {
        let definitions = || holders.iter().map(|it| &self.variables.definitions[it.definition]);
        let equality = match holders {
            [word] => Equality::Terms(class, word.term),
            _ => Equality::Node(class, Node::new(Operation::Pair, &holders.iter().map(|it| it.term).collect_vec())),
        };
        Source {
            value: self.holders.file(&holders[0]).stand_in(holders.len()),
            words: definitions().map(|it| it.variable).collect(),
            needs: definitions().filter_map(|it| it.writer()).collect(),
            equalities: vec![equality],
        }
    }

    /// The sources of a class that take no new instruction.
    pub(super) fn at_hand(&self, class: Id, words: usize, at: Use) -> Vec<Source> {
        let constant = self.lifter.egraph[class].data.constant().and_then(|bits| {
            let value = if words == 1 { (bits <= WORD).then_some(i64::from(bits as i32))? } else { bits as i64 };
            let equalities = vec![Equality::Node(class, Node::number(bits))];
            (words == 1 || SMALL.contains(&value))
                .then(|| Source { equalities, ..Source::new(Value::Imm(value), Words::new()) })
        });
        constant
            .into_iter()
            .chain(self.holders.of(class, words, at).into_iter().map(|it| self.held(class, it)))
            .collect()
    }

    /// All sources of a class. A new vector instruction at the site itself is offered only if `is_address`.
    pub(super) fn sources(
        &mut self,
        class: Id,
        words: usize,
        at: Use,
        line: u32,
        depth: usize,
        is_address: bool,
    ) -> Vec<Source> {
        let (mut sources, facts) = (self.at_hand(class, words, at), self.lifter.egraph[class].data);
        let is_small = facts.constant().is_some_and(|it| SMALL.contains(&i64::from(it as i32)));
        if depth == 0 || is_small && !is_address || self.is_allocated() && self.variables.needs.context.is_mir() {
            return sources;
        }
        let is_invariant =
            usize::from(facts.depth) < self.variables.needs.context.timer.nest.around(at.site.block).count();
        for file in [File::Scalar, File::Vector] {
            let is_possible = if file == File::Scalar {
                facts.is_uniform && self.is_allocated()
            } else {
                !facts.is_uniform || is_address
            };
            let outside = self.outside(at, file).filter(|_| is_invariant && is_possible);
            // A value that an earlier use may make can take the place of a later holder.
            let is_made = self.values.contains_key(&self.key(class, (file, words), at, depth));
            let is_wanted = is_possible
                && (is_address || file == File::Scalar)
                && (is_made || sources.iter().all(|it| it.file() != Some(file)));
            // A clause stays in one piece.
            let units = &self.variables.needs.units[at.site.block];
            let unit = &units[units.partition_point(|it| it.insts.end <= at.site.index).min(units.len() - 1)];
            let here = Use { site: Site { index: unit.insts.start.min(at.site.index), ..at.site }, ..at };
            for at in outside.into_iter().chain(is_wanted.then_some(here)) {
                sources.extend(self.value(class, (file, words), at, line, depth));
            }
        }
        sources
    }

    fn key(&self, class: Id, (file, count): (File, usize), at: Use, depth: usize) -> Key {
        (self.lifter.egraph.find(class), file, count, at.site.block, at.lanes.filter(|_| file.has_lanes()), depth)
    }

    /// A new value, which later uses in its block share.
    fn value(&mut self, class: Id, (file, count): (File, usize), at: Use, line: u32, depth: usize) -> Option<Source> {
        let key = self.key(class, (file, count), at, depth);
        let is_in_time = |it: &Source| self.problem.plans[it.needs[0]][0].drafts[0].0.index <= at.site.index;
        if let Some(known) = self.values.get(&key).filter(|it| is_in_time(it)) {
            return Some(known.clone());
        }
        let has_lanes = at.lanes.is_some() && self.variables.lanes_at(at.site) == at.lanes;
        let (known, words) =
            (self.problem.variables.len(), (has_lanes || !file.has_lanes()).then(|| self.fresh(file, count))?);
        let plans = self.computed(
            class,
            &Target { at, phase: Phase::Before, line, file, words: words.clone() },
            depth - 1,
            true,
        );
        let Some(goal) = self.goal(plans, false) else {
            if self.problem.variables.len() == known + count {
                self.problem.variables.truncate(known);
            }
            return None;
        };
        let source = Source { needs: vec![goal], ..Source::new(file.stand_in(count), words) };
        self.values.insert(key, source.clone());
        Some(source)
    }

    /// The plans that compute a class by one of its nodes.
    pub(super) fn computed(&mut self, class: Id, target: &Target, depth: usize, is_new: bool) -> Vec<Plan> {
        let (egraph, count, mut plans) = (&self.lifter.egraph, target.words.len(), Vec::new());
        let is_instruction =
            |it: &&Node| matches!(it.head, Head::Known(Operation::Machine { is_carry: false, .. } | Operation::Add64));
        for node in egraph[class].nodes.iter().filter(is_instruction).take(MOST_NODES) {
            // A class that is its own argument is no nearer for it.
            let found = match node.head {
                _ if node.children.iter().any(|&it| egraph.find(it) == egraph.find(class)) => Vec::new(),
                Head::Known(operation @ Operation::Machine { .. }) => {
                    self.selected(operation, node, target, depth, is_new)
                }
                _ if count == 2 && is_new => self.long_sum(node, target, depth),
                _ => Vec::new(),
            };
            for mut plan in found {
                plan.equalities.insert(0, Equality::Node(class, node.clone()));
                plans.push(plan);
            }
        }
        let moves =
            self.at_hand(class, count, target.at).into_iter().filter(|it| is_new && it.file() != Some(target.file));
        plans.extend(moves.collect_vec().iter().filter_map(|source| self.moved(source, target)));
        plans
    }

    fn selected(
        &mut self,
        operation: Operation,
        node: &Node,
        target: &Target,
        depth: usize,
        is_new: bool,
    ) -> Vec<Plan> {
        let (Operation::Machine { stem, .. }, Some(signature)) =
            (operation, self.lifter.egraph.analysis.signature(operation))
        else {
            return Vec::new();
        };
        let width = |sort: Sort| if sort == Sort::Wide { 2 } else { 1 };
        let fields: Option<Vec<Field>> =
            signature.inputs.iter().map(|it| if let Input::Field(field) = it { Some(*field) } else { None }).collect();
        let fits =
            width(signature.result) == target.words.len() && stem.starts_with("V_") == (target.file == File::Vector);
        let Some(fields) = fields.filter(|_| fits) else { return Vec::new() };
        let argument = |(&child, &sort): (&Id, &Sort)| {
            let is_address = is_new
                && target.file == File::Vector
                && sort == Sort::Wide
                && !self.lifter.egraph[child].data.is_uniform;
            self.sources(child, width(sort), target.at, target.line, depth, is_address)
        };
        let arguments = node.children.iter().zip(&signature.arguments).map(argument).collect_vec();
        let combinations = arguments.iter().multi_cartesian_product().take(MOST_COMBINATIONS);
        combinations
            .filter_map(|sources| self.built(stem, fields.iter().copied().zip(sources).collect(), target, None))
            .collect()
    }

    /// An addition of 64 bits, as two with a carry between them.
    fn long_sum(&mut self, node: &Node, target: &Target, depth: usize) -> Vec<Plan> {
        let mut halves = |class: Id| {
            let whole = self
                .sources(class, 2, target.at, target.line, depth, false)
                .into_iter()
                .map(|it| [it.half(0), it.half(1)]);
            let mut all = whole.collect_vec();
            let constant = self.lifter.egraph[class].data.constant().filter(|_| all.is_empty());
            all.extend(
                constant.map(|bits| [0, 1].map(|half| Source::new(Value::Imm(bits as i64), Words::new()).half(half))),
            );
            for pair in self.lifter.egraph[class].nodes.iter().filter(|it| it.is(Operation::Pair)).take(2) {
                let [lows, highs] = [0, 1].map(|half| self.at_hand(pair.children[half], 1, target.at));
                all.extend(lows.into_iter().zip(highs).take(1).map(<[Source; 2]>::from));
            }
            all
        };
        let [lefts, rights] = [0, 1].map(|at| halves(node.children[at]));
        let (stems, lanes) = (
            if target.file == File::Vector { ["V_ADD_CO_U32", "V_ADDC_U32"] } else { ["S_ADD_U32", "S_ADDC_U32"] },
            self.mask_words(),
        );
        let sum = |(left, right): (&[Source; 2], &[Source; 2])| {
            let carry =
                if target.file == File::Vector { self.fresh(File::Scalar, lanes) } else { self.special(Reg::SCC) };
            let mut half = |half: usize| {
                let target = Target { words: smallvec![target.words[half]], ..target.clone() };
                self.built(
                    stems[half],
                    vec![(Field::Src0, &left[half]), (Field::Src1, &right[half])],
                    &target,
                    Some((&carry, half == 0)),
                )
            };
            Some(half(0)?.and(half(1)?))
        };
        lefts.iter().cartesian_product(&rights).take(MOST_COMBINATIONS / 2).filter_map(sum).collect()
    }

    fn mask_words(&self) -> usize {
        self.lifter.rules.target.wave_size() as usize / 32
    }

    fn special(&mut self, reg: Reg) -> Words {
        let variable =
            |word| Variable { home: Some(Place::Physical(word)), file: File::Special, is_pinned: true, writes: 1 };
        reg.word_range().map(|word| self.problem.variables.push(variable(word))).collect()
    }

    /// A copy of a source, which is a move unless both are in one file.
    pub(super) fn moved(&mut self, source: &Source, target: &Target) -> Option<Plan> {
        let (count, mut plan) = (target.words.len(), Plan::default());
        if source.file() == Some(target.file) {
            // After allocation each word is copied by itself.
            let (size, site) = (if self.is_allocated() { 1 } else { count }, target.at.site);
            let copies = target.words.chunks(size).zip(source.words.chunks(size));
            plan.drafts
                .extend(copies.map(|(to, from)| (site, target.phase, Draft::copy(to, from, target.file, target.line))));
            plan.read(source);
            return Some(plan);
        }
        let stem = match target.file {
            File::Vector if source.file() != Some(File::Accumulator) => "V_MOV_B32",
            File::Scalar => "S_MOV_B32",
            _ => return None,
        };
        (0..count).try_fold(plan, |plan, half| {
            let (word, target) = (source.half(half), Target { words: smallvec![target.words[half]], ..target.clone() });
            Some(plan.and(self.built(stem, vec![(Field::Src0, &word)], &target, None)?))
        })
    }

    /// The shortest encoding of an operation that takes these sources. A `carry` is written, or else read.
    fn built(
        &mut self,
        stem: &str,
        sources: Vec<(Field, &Source)>,
        target: &Target,
        carry: Option<(&Words, bool)>,
    ) -> Option<Plan> {
        let (rules, mask) = (self.lifter.rules, self.mask_words());
        let is_vector = target.file == File::Vector;
        let result = if is_vector { Field::Vdst } else { Field::Sdst };
        let has_null = rules.target.processor().major >= 10
            && self.is_allocated()
            && carry.is_none_or(|(_, is_written)| !is_written);
        let mut given = sources.iter().map(|&(field, it)| (field, it.value)).collect_vec();
        given.push((result, target.file.stand_in(target.words.len())));
        given.push((Field::Sdst, if has_null { Value::Reg(Reg::NULL) } else { File::Scalar.stand_in(mask) }));
        given.extend(carry.is_some().then_some((Field::Src2, File::Scalar.stand_in(mask))));
        let encoded = |opcode| {
            let inst = Inst::build(opcode, target.line, &given, rules.target.wave_size())?;
            let is_followed =
                |it: &waitless_ir::Operand| it.reg().is_some_and(|reg| !reg.overlaps(Reg::EXEC) && reg != Reg::MODE);
            let implicit = || inst.operands.iter().filter(|it| it.field == Field::Implicit && is_followed(it));
            let is_free = |reg: Reg| {
                (reg == Reg::SCC || carry.is_none()) && self.is_allocated() && self.holders.is_free(reg, target.at.site)
            };
            let is_possible = opcode.slots.iter().all(|it| it.tied.is_none())
                && implicit().all(|it| it.reg().is_some_and(is_free) && (it.written || carry.is_some()));
            is_possible.then_some(())?;
            let words = |it: &waitless_ir::Operand| {
                sources.iter().find(|(field, _)| *field == it.field).map(|(_, it)| it.words.clone())
            };
            let words = inst.operands.iter().map(|it| match carry {
                Some((carry, false)) if it.field == Field::Src2 => carry.clone(),
                _ => words(it).unwrap_or_default(),
            });
            let draft = Draft::new(inst.clone(), words.collect());
            self.is_legal(&draft).then_some(draft)
        };
        let mut draft = rules.encodings(stem).into_iter().find_map(encoded)?;
        for (operand, words) in draft.inst.operands.iter().zip(&mut draft.words) {
            let Some(reg) = operand.reg().filter(|it| !it.overlaps(Reg::EXEC) && *it != Reg::MODE) else { continue };
            *words = match carry {
                _ if operand.field == result => target.words.clone(),
                Some((carry, is_written)) if operand.written == is_written && (is_written || reg == Reg::SCC) => {
                    carry.clone()
                }
                _ if operand.written && operand.field == Field::Implicit => self.special(reg),
                _ if operand.written => self.fresh(File::Scalar, mask),
                _ => continue,
            };
        }
        draft.clobbers = rules.meaning(&draft.inst).is(Class::ClobberedSources);
        let mut plan = Plan { drafts: vec![(target.at.site, target.phase, draft)], ..Plan::default() };
        sources.iter().for_each(|(_, source)| plan.read(source));
        Some(plan)
    }

    /// Whether an ALU instruction can be encoded with its sources, whichever registers they get.
    pub(super) fn is_legal(&self, draft: &Draft) -> bool {
        let (mut inst, mut scalars) = (draft.inst.clone(), Vec::new());
        let is_valu = inst.is(Trait::Valu);
        for (operand, words) in
            draft.inst.operands.iter().zip(&draft.words).filter(|(it, _)| !it.written && it.field != Field::Implicit)
        {
            let Some(slot) =
                inst.opcode.slots.iter().find(|it| it.field == operand.field && it.kind != SlotKind::Immediate)
            else {
                continue;
            };
            let file = operand.reg().map(|_| File::of(operand.value));
            let is_mask = operand.is_mask
                || is_valu
                    && operand.field == Field::Src2
                    && !inst.opcode.has(Field::Src2Modifiers)
                    && draft.inst.opcode.has(Field::Sdst);
            let is_possible = match file {
                Some(File::Vector) => is_valu,
                Some(File::Accumulator) => false,
                _ if is_valu => {
                    slot.kind == SlotKind::Source && (operand.field == Field::Src0 || inst.is(Trait::Vop3)) || is_mask
                }
                Some(_) => true,
                None => slot.kind == SlotKind::Source,
            };
            if !is_possible {
                return false;
            }
            if let Some(own) =
                inst.operands.iter_mut().find(|it| it.field == operand.field).filter(|_| file == Some(File::Scalar))
            {
                let at = scalars.iter().position(|&it| it == words).unwrap_or(scalars.len());
                own.value = Value::Reg(Reg::words(Reg::SGPRS.first_word() + 2 * at as u16, words.len().max(1) as u16));
                scalars.push(words);
            }
        }
        let sources = inst.operands.iter().filter(|it| [Field::Src0, Field::Src1].contains(&it.field));
        let literals = sources.map(|it| it.value).filter(|it| it.is_literal()).unique().count();
        literals <= 1 && !has_too_many_scalars(self.lifter.rules.meaning(&inst))
    }
}
