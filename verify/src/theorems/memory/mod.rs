//! An executable memory model, and the theorems that run litmus tests on it.
//!
//! A test is written with orderings and scopes, lowered by the spec's ordering rules, and run on the spec's caches.
//! The two parts of the spec know nothing of each other, so each tests the other. A proof covers every execution of
//! the test and every placement of its waves, and no other program. `docs/memory-model.md` has the assumptions.

mod encode;
mod litmus;
mod lower;
mod system;

pub use litmus::{Access, Action, Litmus, TESTS};
pub use lower::{Lowering, legalize};

use crate::theorems::proof::{Answer, Asked, Job, Proof, ask};
use crate::theorems::terms::{Arena, all};
use indexmap::IndexMap;
use itertools::Itertools;
use litmus::scope_name;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use system::System;
use waitless_ir::spec::Hierarchy;
use waitless_ir::{Inst, Result, Rules, Scope};

const BOUNDS: &str = "every execution of these tests, for every placement of their waves within the scope: \
    at most 4 waves, 3 words, and 3 accesses in a wave; one lane; no loops";
const RELAYS: &str = "relayed-release";
const DEPARTURE: &str = "stores of different waves leave their first cache in the order in which they reached it, \
    which AMDGPUUsage does not promise";

type Prove = dyn Fn(&Bench, &mut Proof) -> Result<()> + Send + Sync;

/// Each wave's instructions.
type Code = Vec<Vec<Inst>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    /// Can the forbidden outcome appear?
    Weak,
    /// Can all but its last condition hold?
    Premise,
}

/// What the theorems of one request share.
pub(crate) struct Setting {
    keeps_scripts: bool,
    /// The answers so far. Most targets behave like some other.
    answers: Mutex<FxHashMap<(System, Question), Asked<()>>>,
}

impl Setting {
    pub fn new(keeps_scripts: bool) -> Setting {
        Setting { keeps_scripts, answers: Mutex::default() }
    }
}

/// One target's memory system, at one scope.
struct Bench {
    rules: Arc<Rules>,
    hierarchy: Hierarchy,
    scope: Scope,
    setting: Arc<Setting>,
    /// What `fix` makes of each test.
    fixed: OnceLock<Result<Vec<Code>>>,
}

/// The theorems about one target's memory system.
pub(crate) fn jobs(rules: &Arc<Rules>, setting: &Arc<Setting>) -> Result<Vec<Job<'static>>> {
    let hierarchy = rules.hierarchy()?;
    let has_clusters = hierarchy.caches.iter().any(|cache| cache.shared_by == Scope::Cluster);
    let scopes = [Scope::Wavefront, Scope::Workgroup, Scope::Cluster, Scope::Agent, Scope::System];
    let mut jobs = Vec::new();
    for (narrower, scope) in scopes.into_iter().filter(|&it| it != Scope::Cluster || has_clusters).tuple_windows() {
        let (hierarchy, setting) = (hierarchy.clone(), setting.clone());
        let bench = Arc::new(Bench { rules: rules.clone(), hierarchy, scope, setting, fixed: OnceLock::new() });
        let mut add = |name: String, prove: Box<Prove>| {
            let bench = bench.clone();
            jobs.push(Job::new(name, move |proof| prove(&bench, proof)));
        };
        let name = |group: &str, subject: &str| format!("{group}/{}/{}/{subject}", rules.target, scope_name(scope));
        for kind in TESTS.iter().map(|test| test.kind.as_str()).unique() {
            add(name("memory", kind), Box::new(move |bench, proof| bench.forbids(Some(kind), Lowering::Fix, proof)));
        }
        add(name("memory", "too-narrow"), Box::new(move |bench, proof| bench.too_narrow(narrower, proof)));
        add(name("memory", "removal"), Box::new(Bench::removal));
        add(name("memory", "legalizer"), Box::new(|bench, proof| bench.forbids(None, Lowering::Legalizer, proof)));
        if scope == Scope::Workgroup && bench.has_lds() && Inst::parse("flat_store_dword v[0:1], v2", rules).is_ok() {
            add(format!("memory/{}/ds-then-flat", rules.target), Box::new(Bench::ds_then_flat));
        }
    }
    Ok(jobs)
}

impl Bench {
    fn has_lds(&self) -> bool {
        !self.rules.target.has("tgsplit")
    }

    /// The tests that can run here, each with its number.
    fn tests(&self) -> impl Iterator<Item = (usize, &'static Litmus)> {
        TESTS.iter().enumerate().filter(|(_, test)| self.has_lds() || !test.uses_lds())
    }

    fn selected(&self, test: &Litmus, scope: Scope) -> Result<Code> {
        let wave =
            |steps: &Vec<Access>| steps.iter().enumerate().map(|(at, it)| it.inst(at, scope, &self.rules)).collect();
        test.waves.iter().map(wave).collect()
    }

    fn lowered(&self, test: &Litmus, scope: Scope, lowering: Lowering) -> Result<Code> {
        self.selected(test, scope)?.into_iter().map(|insts| lowering.lower(insts, &self.rules)).collect()
    }

    fn fixed(&self, test: usize) -> Result<&Code> {
        let lower = || TESTS.iter().map(|test| self.lowered(test, self.scope, Lowering::Fix)).collect();
        Ok(&self.fixed.get_or_init(lower).as_ref().map_err(Clone::clone)?[test])
    }

    fn system(&self, test: &Litmus, code: &Code) -> System {
        let mut system = System::new(test, code, self.scope, &self.rules, &self.hierarchy);
        system.orders.departure = test.kind == RELAYS && self.hierarchy.relays_assume_order;
        system
    }

    fn ask(&self, system: &System, question: Question) -> Asked<()> {
        let answers = || self.setting.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (system.clone(), question);
        if let Some(known) = answers().get(&key) {
            return known.clone();
        }
        let _terms = Arena::open();
        let mut encoding = encode::encode(system);
        if question == Question::Premise {
            encoding.outcome.pop();
        }
        let Asked { answer, fingerprint, script } =
            ask(encoding.machine & all(encoding.outcome), self.setting.keeps_scripts);
        answers().entry(key).or_insert(Asked { answer: answer.map(drop), fingerprint, script }).clone()
    }

    fn is_weak(&self, step: &str, system: &System, proof: &mut Proof) -> bool {
        matches!(proof.record(step, self.ask(system, Question::Weak)), Answer::Sat(()))
    }

    fn text(&self, inst: &Inst) -> String {
        inst.to_asm(&self.rules).unwrap_or_else(|_| inst.opcode.name.to_owned())
    }

    fn must_forbid(&self, test: &Litmus, code: &Code, system: &System, proof: &mut Proof) {
        proof.not_vacuous(&test.name, self.ask(system, Question::Premise));
        if self.is_weak(&format!("{} has its weak outcome", test.name), system, proof) {
            let waves = code.iter().map(|wave| wave.iter().map(|inst| self.text(inst)).join("; ")).join(" || ");
            proof.refute(format!("{} has its weak outcome: {waves}", test.name));
        }
    }

    fn forbids(&self, kind: Option<&str>, lowering: Lowering, proof: &mut Proof) -> Result<()> {
        let tests = self.tests().filter(|(_, test)| kind.is_none_or(|kind| test.kind == kind)).collect_vec();
        let who = if lowering == Lowering::Fix { "`fix`" } else { "the model of si-memory-legalizer" };
        let names = tests.iter().map(|(_, test)| &test.name).join(", ");
        proof.states(format!("As {who} lowers them, these tests never have their weak outcome: {names}."), BOUNDS);
        let mut unordered = Vec::new();
        for (number, test) in tests {
            let code = match lowering {
                Lowering::Fix => self.fixed(number)?.clone(),
                Lowering::Legalizer => self.lowered(test, self.scope, lowering)?,
            };
            let mut system = self.system(test, &code);
            if std::mem::take(&mut system.orders.departure) {
                system.orders.departure =
                    self.is_weak(&format!("{} is weak without an order of stores", test.name), &system, proof);
                unordered.extend(system.orders.departure.then_some(&test.name));
            }
            self.must_forbid(test, &code, &system, proof);
        }
        if !unordered.is_empty() {
            proof.assumes(format!("{DEPARTURE}; without that, these are weak: {}", unordered.iter().join(", ")));
        }
        Ok(())
    }

    fn too_narrow(&self, narrower: Scope, proof: &mut Proof) -> Result<()> {
        let (narrow, wide) = (scope_name(narrower), scope_name(self.scope));
        let claim = format!("With {narrow} scope between waves that share only the {wide}, a weak outcome appears");
        proof.states(claim + ", unless both scopes have the same instructions.", BOUNDS);
        let (mut weak, mut differs) = (Vec::<&Litmus>::new(), false);
        for (number, test) in self.tests() {
            if weak.iter().all(|known| known.kind != test.kind) {
                let system = self.system(test, &self.lowered(test, narrower, Lowering::Fix)?);
                differs |= system != self.system(test, self.fixed(number)?);
                let step = format!("{} is weak at {narrow} scope", test.name);
                weak.extend(self.is_weak(&step, &system, proof).then_some(test));
            }
        }
        match weak.iter().map(|test| &test.name).join(", ") {
            names if !weak.is_empty() => proof.note(format!("weak: {names}")),
            _ if differs => {
                proof.refute(format!("{wide} scope has other instructions than {narrow} scope, but no test needs them"))
            }
            _ => proof.note(format!("{narrow} and {wide} scope have the same instructions")),
        }
        Ok(())
    }

    /// Each thing that lowering added to a wave, with the wave that lacks it.
    fn without_each(&self, steps: &[Access], selected: &[Inst], wave: &[Inst]) -> Vec<(String, Vec<Inst>)> {
        let rules = &*self.rules;
        let step = |inst: &Inst| inst.origin.map(|at| at as usize).filter(|&at| at < steps.len());
        let mut mutants = Vec::new();
        for (at, inst) in wave.iter().enumerate() {
            let with = |instead: &[Inst]| [&wave[..at], instead, &wave[at + 1..]].concat();
            let counts = rules.meaning(inst).waits();
            match step(inst) {
                Some(step) if inst.same_as(&selected[step]) => {}
                Some(step) => {
                    mutants.push((format!("the scope bits of {}", steps[step].role()), with(&selected[step..=step])))
                }
                None if counts.is_empty() => mutants.push((self.text(inst), with(&[]))),
                None => {
                    let next = wave[at..].iter().find(|it| rules.meaning(it).waits().is_empty());
                    let name = |next: &Inst| step(next).map_or_else(|| self.text(next), |it| steps[it].role().into());
                    let next = next.map_or("the end".into(), name);
                    for &(counter, _) in &counts {
                        let rest =
                            rules.wait_insts(&counts.iter().copied().filter(|&(it, _)| it != counter).collect_vec());
                        let name = &rules.counters[counter].name;
                        mutants.push((format!("the wait on {name} before {next}"), with(&rest)));
                    }
                }
            }
        }
        mutants
    }

    fn removal(&self, proof: &mut Proof) -> Result<()> {
        let claim = "Taking out one wait, cache operation or set of scope bits that `fix` adds lets a weak outcome appear, \
            except for those that the notes list as idle.";
        proof.states(claim, BOUNDS);
        let mut needed_by: IndexMap<String, Option<&str>> = IndexMap::new();
        for (number, test) in self.tests() {
            let (selected, code) = (self.selected(test, self.scope)?, self.fixed(number)?);
            self.must_forbid(test, code, &self.system(test, code), proof);
            for (wave, steps) in test.waves.iter().enumerate() {
                for (what, insts) in self.without_each(steps, &selected[wave], &code[wave]) {
                    let step = format!("{} is weak without {what}", test.name);
                    let witness = needed_by.entry(what).or_default();
                    let mut mutant = code.clone();
                    mutant[wave] = insts;
                    if witness.is_none() && self.is_weak(&step, &self.system(test, &mutant), proof) {
                        *witness = Some(&test.name);
                    }
                }
            }
        }
        if needed_by.values().all(Option::is_none) {
            proof.refute("no test needs any instruction, so the model shows nothing");
        }
        for (what, witness) in needed_by.iter().sorted_by_key(|(_, witness)| witness.is_some()) {
            proof.note(witness.map_or_else(|| format!("idle: {what}"), |test| format!("needed by {test}: {what}")));
        }
        Ok(())
    }

    fn ds_then_flat(&self, proof: &mut Proof) -> Result<()> {
        let mut test = Litmus::new("DS-then-FLAT", &["store lds 1; store lds 2 flat"]);
        test.ends.insert("lds".into(), 1);
        let bare = self.selected(&test, self.scope)?;
        let raised = self.rules.events.iter().filter(|it| it.is_access && self.rules.meaning(&bare[0][0]).is(it.is));
        let wait = self.rules.wait_insts(&raised.map(|event| (event.counter, 0)).collect_vec());
        let waiting = vec![[&bare[0][..1], &wait, &bare[0][1..]].concat()];
        let apart = |code: &Code| {
            let mut system = self.system(&test, code);
            system.orders.flat = false;
            system
        };
        self.must_forbid(&test, &waiting, &apart(&waiting), proof);
        if !self.is_weak("without a wait or a common queue, the older store can win", &apart(&bare), proof) {
            proof.refute("the model keeps the order without any reason to");
        }
        let wait = wait.iter().map(|inst| self.text(inst)).join("; ");
        let answer = match &self.hierarchy.flat_follows_lds {
            Some(evidence) => {
                self.must_forbid(&test, &bare, &self.system(&test, &bare), proof);
                proof.assumes(format!("a FLAT access to LDS acts after its wave's earlier DS accesses ({evidence})"));
                format!("needs no wait. Without the assumption it needs `{wait}`, which is enough")
            }
            None => format!("needs `{wait}`, which is enough"),
        };
        let claim = format!("To stay behind a DS store to the same word of LDS, a FLAT store {answer}.");
        proof.states(claim, "every execution of one wave with these two stores");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use waitless_ir::{Spec, TargetHint};

    #[test]
    fn a_fence_that_starts_with_its_write_back_can_miss_what_it_acquires() {
        let rules = Spec::default().rules(&TargetHint::new(Some("gfx942"), None).unwrap().target().unwrap()).unwrap();
        let (hierarchy, setting) = (rules.hierarchy().unwrap(), Arc::new(Setting::new(false)));
        let bench = Bench { rules, hierarchy, scope: Scope::Agent, setting, fixed: OnceLock::new() };
        let relay = "load lds monotonic workgroup = 1; fence acq_rel; store f 1 monotonic";
        let test = Litmus::new(
            "Relay+fence",
            &["store x 1; store lds 1 release workgroup", relay, "load f acquire = 1; load x = 0"],
        );
        let answer = |lowering| {
            bench
                .ask(&bench.system(&test, &bench.lowered(&test, Scope::Agent, lowering).unwrap()), Question::Weak)
                .answer
        };
        assert!(matches!(answer(Lowering::Legalizer), Answer::Sat(())));
        assert!(matches!(answer(Lowering::Fix), Answer::Unsat));
    }
}
