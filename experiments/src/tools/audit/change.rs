//! What a patch to llc changes in an audit.

use super::{Audit, Blame};
use serde::Serialize;
use waitless_ir::{Module, Spec};
use waitless_search::{Model, cost};
use waitless_verify::Verdict;

/// The share of its modelled cycles that a function may gain unremarked.
const TOLERANCE: f64 = 0.005;

/// A function that takes more modelled cycles than it did.
#[derive(Clone, Debug, Serialize)]
pub struct Slowdown {
    /// Its name.
    pub function: String,
    /// Its modelled cycles from the old compiler.
    pub old_cycles: f64,
    /// The same from the new one.
    pub new_cycles: f64,
}

/// How the audit of a new compiler differs from that of an old one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Change {
    /// The faults that only the new one has. A crash or a hang counts as one, with the rule `llc-fails`.
    pub broken: Vec<Blame>,
    /// Those that only the old one has.
    pub mended: Vec<Blame>,
    /// The functions that have become slower.
    pub slower: Vec<Slowdown>,
    /// What is not decided of the new one's code, which differs from the old one's.
    pub undecided: Vec<String>,
}

impl Change {
    /// The verdict on the patch.
    pub fn verdict(&self) -> Verdict {
        match (self.broken.is_empty(), self.undecided.is_empty()) {
            (false, _) => Verdict::Violation,
            (true, false) => Verdict::Unknown,
            (true, true) => Verdict::Safe,
        }
    }
}

fn faults(audit: &Audit) -> Vec<Blame> {
    let failed = |pass| Blame { pass, rule: "llc-fails".into(), function: String::new() };
    audit.blames.iter().cloned().chain(audit.failure.iter().map(|it| failed(it.pass.clone()))).collect()
}

/// The last code of an audit that has its waits.
fn code(audit: &Audit) -> Option<&Module> {
    audit.finals.first().map(|it| &*it.module).or_else(|| audit.passes.last().map(|it| &*it.modules[1]))
}

/// Compares the audits of one input. A fault is the same in both if its rule and its function are.
pub fn compare(old: &Audit, new: &Audit, spec: &Spec) -> Change {
    let only = |own: &Audit, other: &Audit| {
        let others = faults(other);
        let is_shared = |own: &Blame| others.iter().any(|it| it.rule == own.rule && it.function == own.function);
        faults(own).into_iter().filter(|it| !is_shared(it)).collect()
    };
    let model = Model::default();
    let cycles = |it: &waitless_ir::Function| Some(cost(it, &*spec.rules(&it.target).ok()?, &model).ok()?.cycles);
    let slowdown = |function: &waitless_ir::Function| {
        let old_cycles = cycles(code(old)?.functions.iter().find(|it| it.name == function.name)?)?;
        let new_cycles = cycles(function).filter(|it| *it > old_cycles * (1.0 + TOLERANCE))?;
        Some(Slowdown { function: function.name.clone(), old_cycles, new_cycles })
    };
    let broken: Vec<Blame> = only(new, old);
    // Where a function breaks a rule already, a further breach of it cannot be told from the first.
    let shared = new.blames.iter().filter(|it| !broken.contains(it));
    let mut undecided: Vec<_> =
        shared.map(|it| format!("{} breaks {} with both compilers", it.function, it.rule)).collect();
    if new.failure.is_none() || old.failure.is_some() {
        undecided.extend(new.open_questions());
    }
    if undecided.is_empty() && new.verdict() == Verdict::Unknown {
        undecided.push("the new compiler's code is not proved safe".into());
    }
    Change {
        broken,
        // What a compiler that fails no longer shows is not mended.
        mended: if new.failure.is_some() { Vec::new() } else { only(old, new) },
        slower: code(new).iter().flat_map(|it| &it.functions).filter_map(slowdown).collect(),
        undecided,
    }
}
