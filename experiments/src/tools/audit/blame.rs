//! Follows a fault of the final code back to the pass after which it stays.

use super::Blame;
use super::auditor::Auditor;
use std::cell::RefCell;
use std::collections::HashMap;
use waitless_ir::{Class, Function, Result};
use waitless_verify::validate::{self, Pass};
use waitless_verify::{Verdict, check};

/// What stands for the step from the last MIR to assembly.
const PRINTER: &str = "asm-printer";
const VERIFIER: &str = "machineverifier";

impl Auditor<'_> {
    /// The final code no longer shows fences, so the orders that they gave are compared with si-insert-waitcnts' output.
    /// The passes in between may rewrite control flow and pseudo-instructions, about which nothing is claimed.
    pub(super) fn blame_lost_orders(&mut self) -> Result<()> {
        let waited =
            self.audit.passes.iter().find(|it| it.pass == Pass::InsertWaitcnts).map(|it| it.modules[1].clone());
        let Some((waited, last)) = waited.zip(self.audit.finals.get(1).map(|it| it.module.clone())) else {
            return Ok(());
        };
        let options = validate::Options { check: self.options.clone(), lanes_apart: true, ..Default::default() };
        for before in &waited.functions {
            let rules = self.reader.spec.rules(&before.target)?;
            let is_cache_control =
                |line| before.insts.iter().any(|it| it.line == line && rules.meaning(it).is(Class::CacheControl));
            let lost = |after: &Function| {
                let mut findings = validate::validate(before, after, &rules, &options).findings.into_iter();
                findings.find(|it| {
                    ["wait-order-lost", "cache-policy-differs"].contains(&&*it.rule)
                        || it.before.iter().all(|&line| is_cache_control(line))
                })
            };
            if let Some(finding) = last.functions.iter().find(|it| it.name == before.name).and_then(lost) {
                let pass = self.origin(Pass::InsertWaitcnts, &before.name, |after| lost(after).is_some())?;
                self.audit.blames.push(Blame { pass, rule: finding.rule, function: finding.function });
            }
        }
        Ok(())
    }

    pub(super) fn blame_final_code(&mut self) -> Result<()> {
        let mut findings = Vec::new();
        for (function, report) in self.audit.finals.iter().flat_map(|it| it.module.functions.iter().zip(&it.functions))
        {
            findings.extend(report.findings.iter().map(|it| (it.clone(), function.target.clone())));
        }
        // Most passes change nothing, and then the auditor has the same function after them as before.
        let broken_rules = RefCell::new(HashMap::new());
        for (finding, target) in findings {
            let rules = self.reader.spec.rules(&target)?;
            let is_blamed =
                self.audit.blames.iter().any(|it| it.rule == finding.rule && it.function == finding.function);
            let Some(rule) = rules.rules.iter().find(|it| it.name == finding.rule && !is_blamed) else { continue };
            let owner = rule.pass;
            // An ordering rule also breaks where si-insert-waitcnts drops the wait that a fence asked for.
            let lost_wait =
                self.audit.blames.iter().find(|it| it.rule == "wait-order-lost" && it.function == finding.function);
            let mut options = self.options.clone();
            (options.families, options.certify) = (vec![rule.family], false);
            let is_broken = |function: &Function| {
                let broken =
                    || check(function, &rules, &options).findings.into_iter().map(|it| it.rule).collect::<Vec<_>>();
                let key = (std::ptr::from_ref(function), rule.family);
                broken_rules.borrow_mut().entry(key).or_insert_with(broken).contains(&finding.rule)
            };
            let pass = match lost_wait.filter(|_| owner == Pass::MemoryLegalizer) {
                Some(blame) => blame.pass.clone(),
                None => self.origin(owner, &finding.function, is_broken)?,
            };
            self.audit.blames.push(Blame { pass, rule: finding.rule, function: finding.function });
        }
        Ok(())
    }

    /// The pass after which a function stays broken, among those that follow the one that owes what it lacks.
    fn origin(&mut self, owner: Pass, name: &str, is_broken: impl Fn(&Function) -> bool) -> Result<Option<String>> {
        let Some(first) = self.pipeline.iter().position(|it| it == owner.name()) else {
            return Ok(Some(owner.name().to_owned()).filter(|_| self.pipeline.is_empty()));
        };
        // Bisects between the last stop at which the function is known to be whole, and the first at which it is broken.
        // llc does not count the verifier's runs as it counts those of other passes.
        let mut open: Vec<_> = self.pipeline[first..].iter().filter(|it| !it.starts_with(VERIFIER)).cloned().collect();
        let mut guilty = PRINTER.to_owned();
        while !open.is_empty() {
            // Most such faults are the author's, and show right after the owner.
            let middle = if open[0] == owner.name() { 0 } else { open.len() / 2 };
            let pass = open[middle].clone();
            let module = self.stop("after", &pass, &format!("after {pass}"))?;
            match module.as_ref().and_then(|it| it.functions.iter().find(|it| it.name == name)).map(&is_broken) {
                Some(true) => {
                    open.truncate(middle);
                    guilty = pass;
                }
                Some(false) => _ = open.drain(..=middle),
                None => _ = open.remove(middle),
            }
        }
        // If the owner has met its obligation and still leaves this, it is the author's.
        Ok(Some(guilty).filter(|it| it != owner.name()))
    }

    /// Forgets the findings for which no pass that has run is to blame.
    pub(super) fn excuse_input(&mut self) {
        self.audit.blames.retain(|it| it.pass.is_some());
        for report in self.audit.finals.iter_mut().flat_map(|it| &mut it.functions) {
            let blames = &self.audit.blames;
            report.findings.retain(|own| blames.iter().any(|it| it.rule == own.rule && it.function == own.function));
            if report.verdict == Verdict::Violation && report.findings.is_empty() {
                let is_decided = report.unknowns.is_empty() && report.omitted == 0;
                report.verdict = if is_decided { Verdict::Safe } else { Verdict::Unknown };
            }
        }
    }
}
