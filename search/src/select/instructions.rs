//! Other forms for the instructions of the input: with other operands, as other nodes, as copies, and outside their loops.

use crate::analysis::draft::{Draft, File, Words};
use crate::analysis::variables::Site;
use crate::egraph::lift::Freedom;
use crate::rewrite::Rewrite;
use crate::select::holders::Use;
use crate::select::values::{DEPTH, MOST_COMBINATIONS, Source, Target};
use crate::select::{Builder, Phase, Plan};
use itertools::Itertools;
use waitless_ir::{Class, Field, Trait, Value};
use waitless_verify::validate::keep::Traps;

impl Draft {
    /// Gives an operand a source. One that stays in its file keeps its register as the stand-in, and so its bank.
    pub(super) fn read(&mut self, at: usize, source: &Source) {
        let operand = &mut self.inst.operands[at];
        if self.words[at].len() != source.words.len() || source.file() != Some(File::of(operand.value)) {
            operand.value = source.value;
        }
        self.words[at].clone_from(&source.words);
    }
}

impl Builder<'_> {
    pub(super) fn use_at(&self, site: Site) -> Use {
        Use { site, lanes: self.variables.read_lanes(site.index) }
    }

    pub(super) fn instruction(&mut self, site @ Site { index, .. }: Site) {
        let (lifted, inst) = (&self.lifter.insts[index], &self.variables.needs.function.insts[index]);
        let mut plans = self.with_other_operands(site);
        plans.extend(self.addressed(site));
        let rewrite = if inst.is(Trait::Loads) { Rewrite::DropLoad } else { Rewrite::ReuseValue };
        plans.extend(self.copied(site).map(|it| Plan { rewrite: Some(rewrite), ..it }));
        if lifted.freedom == Freedom::Pure && self.is_allocated() {
            plans.extend(self.hoisted(site));
            if let Some((value, [(_, target)])) = lifted.value.zip(<[_; 1]>::try_from(self.results(site)).ok()) {
                let is_first = self.variables.drafts[index].words[0] == target.words && target.file != File::Special;
                let found = if is_first && self.allows(Rewrite::SelectInstruction) {
                    self.computed(value, &target, DEPTH, false)
                } else {
                    Vec::new()
                };
                plans.extend(found.into_iter().map(|it| Plan { rewrite: Some(Rewrite::SelectInstruction), ..it }));
            }
        }
        for mut plan in plans {
            // What the instruction does not write must still pass through.
            let own = plan.drafts.iter_mut().find(|(own, phase, _)| (*own, *phase) == (site, Phase::Own));
            own.into_iter().for_each(|(.., draft)| draft.unseen.clone_from(&self.variables.drafts[index].unseen));
            self.replace(index, plan);
        }
    }

    /// The results that are read, each by its place among the operands.
    fn results(&self, site @ Site { index, .. }: Site) -> Vec<(usize, Target)> {
        let (variables, draft) = (self.variables, &self.variables.drafts[index]);
        let is_read = |&at: &usize| variables.operands[index][at].iter().any(|&it| variables.definitions[it].is_read);
        let target = |at: usize| {
            let (file, words) = (File::of(draft.inst.operands[at].value), draft.words[at].clone());
            (at, Target { at: self.use_at(site), phase: Phase::Own, line: draft.inst.line, file, words })
        };
        draft.inst.operands.iter().positions(|it| it.written).filter(is_read).map(target).collect()
    }

    /// For each word of each result, what else has it.
    fn elsewhere(&self, site @ Site { index, .. }: Site) -> Option<Vec<(Target, Source)>> {
        let (lifted, mut found) = (&self.lifter.insts[index], Vec::new());
        for (at, target) in self.results(site) {
            (target.file != File::Special && lifted.operands.get(at)?.len() == target.words.len()).then_some(())?;
            for (&class, &word) in lifted.operands[at].iter().zip(&target.words) {
                let is_possible = |it: &Source| {
                    it.file() == Some(target.file)
                        || self.is_allocated() && (target.file == File::Vector || it.file().is_none())
                };
                let sources = self.at_hand(class, 1, target.at).into_iter().filter(is_possible);
                let source = sources.min_by_key(|it| it.file() != Some(target.file))?;
                found.push((Target { words: Words::from_elem(word, 1), ..target.clone() }, source));
            }
        }
        Some(found).filter(|it| !it.is_empty())
    }

    /// Whether an instruction is a load whose words are all at hand.
    pub(super) fn is_needless(&self, site: Site) -> bool {
        self.lifter.accesses[site.index].is_some() && self.allows(Rewrite::DropLoad) && self.elsewhere(site).is_some()
    }

    fn copied(&mut self, site: Site) -> Option<Plan> {
        let (freedom, is_partial) =
            (self.lifter.insts[site.index].freedom, !self.variables.drafts[site.index].unseen.is_empty());
        // What shows in other lanes is compared in all, which `validate` can seldom do for a write that is gone.
        let mut words =
            self.elsewhere(site).filter(|_| freedom == Freedom::Operands || freedom == Freedom::Pure && !is_partial)?;
        // A word must not be overwritten before it is copied.
        let is_overwritten = |at: usize| {
            words[..at].iter().any(|(target, source)| target.words == words[at].1.words && target.words != source.words)
        };
        (!(0..words.len()).any(is_overwritten)).then_some(())?;
        if !self.is_allocated() {
            let [(_, target)] = <[_; 1]>::try_from(self.results(site)).ok()?;
            let join = |mut all: Source, next: Source| {
                all.words.extend(next.words);
                all.needs.extend(next.needs);
                all.equalities.extend(next.equalities);
                all
            };
            words = vec![(target, words.into_iter().map(|(_, source)| source).reduce(join)?)];
        }
        words.iter().try_fold(Plan::default(), |plan, (target, source)| Some(plan.and(self.moved(source, target)?)))
    }

    /// An operand as it is written.
    pub(super) fn given(&self, index: usize, at: usize) -> Source {
        let (draft, needs) = (&self.variables.drafts[index], self.writers(index, |own| own == at));
        Source { value: draft.inst.operands[at].value, words: draft.words[at].clone(), needs, equalities: Vec::new() }
    }

    /// What else an operand can be, where the instruction stands or at another place.
    fn substitutes(&self, index: usize, at: usize, place: Use) -> Vec<Source> {
        let (meaning, terms) = (self.variables.needs.machine.meaning(index), &self.lifter.insts[index].operands[at]);
        let (inst, operand) = (meaning.inst, &meaning.inst.operands[at]);
        let class = match terms[..] {
            _ if operand.tied || operand.field == Field::Implicit || inst.dual.is_some() || !self.is_allocated() => {
                None
            }
            [word] => Some(word),
            [_, _] => self
                .lifter
                .egraph
                .lookup(crate::egraph::language::Node::new(waitless_ir::rewrite::Operation::Pair, terms)),
            _ => None,
        };
        let is_source =
            [Field::Src0, Field::Src1, Field::Src2].contains(&operand.field) && terms.len() == 1 && !operand.is_mask;
        let takes_any = is_source
            && self.lifter.insts[index].freedom == Freedom::Pure
            && (meaning.is(Class::ReadsWords) || inst.is(Trait::Salu));
        let is_possible = |it: &Source| match it.value {
            Value::Imm(value) => takes_any && (value == 0 || meaning.computations()[0].is_some()),
            _ => {
                it.words != self.variables.drafts[index].words[at]
                    && (takes_any || it.file() == Some(File::of(operand.value)))
            }
        };
        class.into_iter().flat_map(|class| self.at_hand(class, terms.len(), place)).filter(is_possible).collect()
    }

    /// The instruction at a place, for each combination of the sources of its operands.
    fn combined(&self, index: usize, operands: &[(usize, Vec<Source>)], site: Site, phase: Phase) -> Vec<Plan> {
        let (written, meaning) = (&self.variables.drafts[index], self.variables.needs.machine.meaning(index));
        let plan = |sources: Vec<&Source>| {
            let (mut draft, mut plan) = (written.clone(), Plan::default());
            for (&(at, _), source) in operands.iter().zip(sources) {
                draft.read(at, source);
                plan.read(source);
            }
            let is_changed = draft.words != written.words;
            draft.clobbers |= is_changed
                && (meaning.is(Class::ClobberedSources) && !draft.inst.is(Trait::Mai)
                    || meaning.is(Class::EarlyClobber)
                    || meaning.is(Class::ReplayAlignment));
            let has_other_scalar = |at: usize| {
                let (new, old) = (draft.inst.operands[at].value, written.inst.operands[at].value);
                new != old || draft.words[at] != written.words[at] && !new.is_vector()
            };
            let has_scalars = (0..draft.words.len()).any(has_other_scalar);
            let is_legal = !has_scalars || self.variables.needs.facts[index].is_access || self.is_legal(&draft);
            plan.drafts.push((site, phase, draft));
            is_legal.then_some(plan)
        };
        operands.iter().map(|(_, all)| all).multi_cartesian_product().take(MOST_COMBINATIONS).filter_map(plan).collect()
    }

    fn with_other_operands(&self, site @ Site { index, .. }: Site) -> Vec<Plan> {
        let sources = |at: usize| {
            let given = self.given(index, at);
            let may_gain = given.needs.iter().any(|&it| !self.problem.is_root[it]);
            let others = if may_gain { self.substitutes(index, at, self.use_at(site)) } else { Vec::new() };
            (at, [given].into_iter().chain(others).collect_vec())
        };
        let operands =
            self.variables.drafts[index].inst.operands.iter().positions(|it| !it.written).map(sources).collect_vec();
        if operands.iter().all(|(_, all)| all.len() == 1) {
            return Vec::new();
        }
        let plans = self.combined(index, &operands, site, Phase::Own).into_iter();
        plans.map(|it| Plan { rewrite: Some(Rewrite::ReuseValue), ..it }).collect()
    }

    /// The plan to have an instruction run before its loop, where it writes the same variables.
    fn hoisted(&mut self, site @ Site { block, index }: Site) -> Option<Plan> {
        let (variables, needs, draft) = (self.variables, self.variables.needs, &self.variables.drafts[index]);
        let (inst, nest) = (&draft.inst, &needs.context.timer.nest);
        let before = self.outside(self.use_at(site), if inst.is(Trait::Valu) { File::Vector } else { File::Scalar })?;
        let may_trap = needs.machine.meaning(index).is(Class::MayTrap)
            && Traps::of(needs.function, needs.context.rules) != Traps::Off;
        let can_write = |(operand, definitions): (&waitless_ir::Operand, &crate::analysis::variables::Definitions)| {
            definitions.iter().map(|&it| &variables.definitions[it]).all(|it| {
                let variable = &variables.all[it.variable];
                // A mask has no bits for the lanes that are off.
                let is_same = !it.is_read
                    || variable.file.has_lanes()
                    || !inst.is(Trait::Valu)
                    || before.lanes == variables.lanes.before[index];
                let is_free = !it.is_read
                    && variable.file == File::Special
                    && operand.reg().is_some_and(|reg| self.holders.is_free(reg, before.site));
                variable.writes == 1 && is_same && (!variable.is_pinned || is_free)
            })
        };
        let results = inst.operands.iter().zip(&variables.operands[index]).filter(|(it, _)| it.written);
        (!may_trap && draft.unseen.is_empty() && results.clone().all(can_write)).then_some(())?;
        let sources = |at: usize| {
            let mut given = self.given(index, at);
            given.needs.clear();
            let is_there = variables.operands[index][at].iter().all(|&id| {
                let definition = &variables.definitions[id];
                let is_special = variables.all[definition.variable].file == File::Special;
                let moved = definition
                    .writer()
                    .and_then(|it| self.hoisted.get(&it))
                    .filter(|_| nest.innermost[definition.block] == nest.innermost[block]);
                given.needs.extend(moved.copied().or(definition.writer()));
                let is_outside = !nest.loops[nest.innermost[block].unwrap_or(0)].contains(definition.block);
                !is_special && (moved.is_some() || is_outside && self.holders.reaches(id, before.site))
            });
            (at, is_there.then_some(given).into_iter().chain(self.substitutes(index, at, before)).collect_vec())
        };
        let operands = inst.operands.iter().positions(|it| !it.written).map(sources).collect_vec();
        let goal = self.goal(self.combined(index, &operands, before.site, Phase::Before), false)?;
        self.hoisted.insert(index, goal);
        Some(Plan { needs: vec![goal], rewrite: Some(Rewrite::HoistInvariant), ..Plan::default() })
    }
}
