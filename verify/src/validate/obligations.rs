//! The orders that fences, atomics and waits demand, and what each of LLVM's passes owes besides.

use super::faults::new_faults;
use super::fences;
use super::findings::{Findings, Stretch, line_near};
use super::kept::Keeper;
use super::options::Options;
use super::pairing::Pairing;
use super::regions::Regions;
use crate::{Finding, Report, check, counts_text};
use itertools::Itertools;
use waitless_ir::spec::{Pass, RuleFamily};
use waitless_ir::{Class, Function, Inst, Mark, Ordering, Role, Rules};

pub struct Obligations<'d> {
    pub before: &'d Function,
    pub after: &'d Function,
    pub rules: &'d Rules,
    pub options: &'d Options,
    pub outcome: &'d mut Findings,
}

/// Whether a later pass may weaken or drop a wait.
fn is_soft(inst: &Inst) -> bool {
    inst.opcode.is(waitless_ir::Trait::Pseudo)
}

/// Whether a finding's producer is of some kind.
fn is_from(finding: &Finding, function: &Function, is: impl Fn(&Inst) -> bool) -> bool {
    function.insts.iter().any(|inst| Some(inst.line) == finding.producer && is(inst))
}

impl Obligations<'_> {
    pub fn run(mut self, regions: &Regions) {
        let (programs, rules) = ([self.before, self.after], self.rules);
        let pairing = Pairing::new(programs, regions, self.outcome, rules);
        if self.after.blocks[0].label.is_some() {
            super::flags::check(&pairing, rules, self.options.pass.is_some(), self.outcome);
        }
        super::legality::check_dynamic_vgprs(&pairing, self.rules, self.outcome);
        super::legality::check_doubtful_operands(&pairing, self.rules, self.outcome);
        let (report, excused) = match super::faults::binding_checks(self.before, rules, self.options) {
            Some(checks) => new_faults(programs, &pairing, rules, &checks, self.outcome),
            None => Default::default(),
        };
        report.into_iter().for_each(|report| self.adopt(report, &[], |_| true));
        Keeper { before: self.before, pairing: &pairing, rules, options: self.options, outcome: self.outcome }
            .run(regions, &excused);
        self.keep_memory_model();
        match self.options.pass {
            Some(Pass::InsertWaitcnts) => {
                self.keep_hard_waits();
                let (after, rules) = (self.after, self.rules);
                let mut meanings = after.insts.iter().map(|inst| rules.meaning(inst));
                let has_copies = meanings.any(|it| it.is(Class::LdsDma) && !it.is(Class::WaitedForByAuthor));
                let report = check(after, rules, &self.only(RuleFamily::Counters, has_copies));
                self.adopt(report, &[], |finding| !is_from(finding, after, |it| it.marked(Mark::InlineAsm)));
            }
            Some(pass @ (Pass::HazardRecognizer | Pass::WaitSgprHazards)) => {
                let options = crate::Options { owed_by: Some(pass), ..self.only(RuleFamily::WaitStates, false) };
                self.adopt(check(self.after, rules, &options), &[], |_| true);
            }
            _ => {}
        }
    }

    fn only(&self, family: RuleFamily, lds: bool) -> crate::Options {
        crate::Options { families: vec![family], lds, ..self.options.check.clone() }
    }

    /// Takes over what `check` says of AFTER. `fences` gives the line in BEFORE of each fence that was put back.
    fn adopt(&mut self, report: Report, fences: &[(u32, u32)], counts: impl Fn(&Finding) -> bool) {
        for finding in report.findings.into_iter().filter(counts) {
            let after: Vec<u32> = finding.producer.into_iter().chain([finding.line]).collect();
            let lines = |&(this, that): &(usize, usize)| (self.after.insts[that].line, self.before.insts[this].line);
            let partners = self.outcome.pairs.iter().map(lines).chain(fences.iter().copied());
            let before =
                partners.filter_map(|(new, old)| after.contains(&new).then_some(old)).sorted().dedup().collect_vec();
            let message = format!("{}; to mend it, {}", finding.message, finding.repair);
            self.outcome.differ(&finding.rule, message, &before, &after);
        }
        self.outcome.unknowns.extend(report.unknowns);
        report.assumptions.iter().for_each(|it| self.outcome.assume(it));
    }

    /// Once AFTER has begun to lower the memory model, it must do all that BEFORE's fences and atomics ask.
    fn keep_memory_model(&mut self) {
        let (before, after, rules) = (self.before, self.after, self.rules);
        let has_fences = after.insts.iter().any(|inst| inst.plays(Role::AtomicFence));
        if after.has_virtual_registers && self.options.pass != Some(Pass::MemoryLegalizer) || has_fences {
            for stretch in std::mem::take(&mut self.outcome.fences) {
                let (old, new) = (before.insts[stretch.inst].line, line_near(after, stretch.end));
                self.outcome.differ("order-lost", "this fence is gone", &[old], &[new]);
            }
        }
        let waits = |function: &Function, soft: bool| {
            function.insts.iter().filter(|it| rules.meaning(it).is(Class::PureWait) && is_soft(it) == soft).count()
        };
        let gains = |soft| waits(after, soft) > 0 && waits(before, soft) == 0;
        let synchronises =
            before.insts.iter().any(|it| it.memory.as_deref().is_some_and(|it| it.ordering > Ordering::Monotonic));
        let is_lowering = match self.options.pass {
            Some(pass) => pass == Pass::MemoryLegalizer,
            None => {
                before.blocks[0].label.is_some()
                    && !has_fences
                    && (self.outcome.controls_caches || gains(true) || gains(false) && synchronises)
            }
        };
        let options = self.only(RuleFamily::Ordering, false);
        let waits_for_copies = |inst: &Inst| rules.meaning(inst).is(Class::WaitsForCopies);
        let is_copy = |inst: &Inst| rules.meaning(inst).is(Class::LdsDma);
        let is_deferred = after.insts.iter().any(waits_for_copies);
        if is_lowering || !self.outcome.fences.is_empty() {
            let (restored, lines) = fences::restore(&self.outcome.fences, before, after, rules, &options);
            let is_of_copy = |finding: &Finding| is_deferred && is_from(finding, &restored, is_copy);
            self.adopt(check(&restored, rules, &options), &lines, |it| !is_of_copy(it));
            if is_deferred {
                self.adopt(check(&fences::with_copy_waits(&restored, rules), rules, &options), &lines, is_of_copy);
            }
        }
        let stretches: Vec<_> =
            self.outcome.waits.iter().filter(|it| waits_for_copies(&before.insts[it.inst])).cloned().collect();
        let is_kept = |stretch: &Stretch| stretch.between.iter().any(|&it| waits_for_copies(&after.insts[it]));
        if !stretches.iter().all(is_kept) && after.insts.iter().any(is_copy) {
            let after = &fences::with_copy_waits(after, rules);
            let (restored, lines) = fences::restore(&stretches, before, after, rules, &options);
            let is_restored =
                |it: &Finding| lines.iter().any(|&(line, _)| line == it.line) && is_from(it, after, is_copy);
            self.adopt(check(&restored, rules, &options), &lines, is_restored);
        }
    }

    fn keep_hard_waits(&mut self) {
        let rules = self.rules;
        for stretch in std::mem::take(&mut self.outcome.waits) {
            let wait = &self.before.insts[stretch.inst];
            let mut wanted = rules.meaning(wait).waits();
            for (waited, count) in stretch.between.iter().flat_map(|&it| rules.meaning_at(self.after, it).waits()) {
                wanted.retain(|&mut (counter, most)| counter != waited || most < count);
            }
            if !wanted.is_empty() && !is_soft(wait) {
                let line = line_near(self.after, stretch.end);
                let message = format!("the author's wait for {} is gone or weaker", counts_text(&wanted, rules));
                self.outcome.differ("hard-wait-lost", message, &[wait.line], &[line]);
            }
        }
    }
}
