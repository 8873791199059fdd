//! The hazard specification: data files, and the rules that they give each target.

mod class;
pub(crate) mod code;
pub(crate) mod compile;
pub(crate) mod computation;
mod entries;
mod expr;
mod file;
mod hierarchy;
mod ids;
pub(crate) mod lint;
mod listing;
mod pass;
mod resolve;
pub(crate) mod rules;
mod select;

pub use class::Class;
pub use code::Formula;
pub use computation::{Computation, Input, Output};
pub use entries::*;
pub use expr::{Expr, Operator};
pub use file::{Builtin, Level, Match, Text, Version, read_toml};
pub use hierarchy::{Cache, Hierarchy};
pub use ids::{CounterId, EventId, IdSet, OrderingId, QueueId, RuleId, SequenceId, Test};
pub use listing::{EventEntry, RuleEntry};
pub use pass::{Pass, RuleFamily};
pub use rules::Rules;
pub use select::Selector;

use crate::error::quote;
use crate::{Error, Result, Target};
use file::File;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../spec/", $name)))),*] };
}

static BUILT_IN: LazyLock<Arc<File>> = LazyLock::new(|| {
    let mut all = File::default();
    let files = embed!(
        "classes.toml",
        "syntax.toml",
        "counters.toml",
        "gcn.toml",
        "matrix.toml",
        "rdna.toml",
        "ordering.toml",
        "memory.toml",
        "lds.toml",
        "accesses.toml",
        "values.toml",
        "races.toml",
        "changes.toml"
    );
    for (name, text) in files {
        read_toml(name, text)
            .and_then(|it| all.add(it))
            .unwrap_or_else(|error| panic!("the built-in spec is broken: {error}"));
    }
    Arc::new(all)
});

/// A hazard specification for all targets.
pub struct Spec {
    file: Arc<File>,
    resolved: Mutex<FxHashMap<Target, Arc<Rules>>>,
}

/// The built-in specification.
impl Default for Spec {
    fn default() -> Spec {
        Spec { file: BUILT_IN.clone(), resolved: Mutex::default() }
    }
}

impl Spec {
    /// Adds a spec file, whose entries replace those of the same name, or some keys of a rule. `name` is for messages.
    /// The processors that it defines become known to the whole program.
    ///
    /// # Errors
    /// If the file is no spec, names something unknown or misspelt, holds a rule that can never apply, or leaves a load without an event.
    pub fn with_file(mut self, name: &str, text: &str) -> Result<Spec> {
        let added: File = read_toml(name, text)?;
        lint::misspelt_class(&self.file, &added, text)?;
        added.processor.iter().try_for_each(|it| it.lint().and_then(|()| it.register()))?;
        let names = added.rule_names();
        let changes_events = !added.event.is_empty() || !added.classes.is_empty() || !added.lds.is_empty();
        Arc::make_mut(&mut self.file).add(added)?;
        lint::lint(&self.file, &names, changes_events.then_some(&BUILT_IN)).map_err(|error| error.in_file(name))?;
        Ok(Spec { file: self.file, resolved: Mutex::default() })
    }

    /// Gives a rule another level.
    ///
    /// # Errors
    /// If there is no rule with this name.
    pub fn with_level(mut self, rule: &str, level: Level) -> Result<Spec> {
        let rules = &mut Arc::make_mut(&mut self.file).rule;
        let unknown = || Error::new(format!("unknown rule {}; `waitless rules` lists them", quote(rule)));
        let changed = rules.iter_mut().filter(|it| it.name.as_str() == rule).map(|it| it.level = Some(level)).count();
        (changed > 0).then_some(()).ok_or_else(unknown)?;
        Ok(Spec { file: self.file, resolved: Mutex::default() })
    }

    /// The spec without a rule, to learn what such an omission would cost.
    #[doc(hidden)]
    pub fn without_rule(&self, rule: &str) -> Spec {
        let mut file = File::clone(&self.file);
        file.rule.retain(|it| it.name.as_str() != rule);
        Spec { file: Arc::new(file), resolved: Mutex::default() }
    }

    /// Makes every warning a violation.
    pub fn with_warnings_as_errors(mut self) -> Spec {
        let rules = &mut Arc::make_mut(&mut self.file).rule;
        rules
            .iter_mut()
            .filter(|rule| rule.level == Some(Level::Warning))
            .for_each(|rule| rule.level = Some(Level::Error));
        Spec { file: self.file, resolved: Mutex::default() }
    }

    /// Checks every rule for unknown names, and for whether it can ever apply, and that every load has an event.
    ///
    /// # Errors
    /// At the first rule that fails.
    pub fn lint(&self) -> Result<()> {
        lint::lint(&self.file, &self.file.rule_names(), Some(&BUILT_IN))
    }

    /// The rules of one target.
    #[doc(hidden)]
    pub fn rules(&self, target: &Target) -> Result<Arc<Rules>> {
        let mut resolved = self.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = resolved.get(target) {
            return Ok(rules.clone());
        }
        let rules = Arc::new(resolve::resolve(&self.file, target, false)?);
        Ok(resolved.entry(target.clone()).or_insert(rules).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Processor, TargetHint};

    #[test]
    fn a_file_that_loses_what_arrives_late_is_refused() {
        let event = |name: &str, is: &str, rest: &str| format!("[[event]]\nname = '{name}'\nis = '{is}'\n{rest}");
        let loads = "counter = ['vmcnt', 'loadcnt']\nqueue = 'vector'\nresults = 'writes vector'";
        let files = [
            (event("vector-load", "vector_load and not lds_dma", loads), "lacks an event"),
            (
                event("flat-lds", "flat_to_lds", "counter = ['lgkmcnt', 'dscnt']\non = 'gfx7..gfx1250'"),
                "lacks an event",
            ),
            (
                event("message-answer", "S_SENDMSG_RTN*", "counter = ['lgkmcnt', 'kmcnt']\non = 'gfx11.0..gfx1250'"),
                "lacks an event",
            ),
            ("[[lds]]\nname = 'dma'\non = 'gfx6..gfx10.3'\nis = 'lds_dma'".into(), "no `[[lds]]` entry with `copy`"),
            ("[classes]\nxld = 'mfma'".into(), "to replace `xdl`"),
        ];
        for (entries, cause) in files {
            let refusal = Spec::default().with_file("mine.toml", &format!("format = 1\n{entries}")).err();
            assert!(refusal.as_ref().is_some_and(|it| it.to_string().contains(cause)), "{entries}: {refusal:?}");
        }
    }

    #[test]
    fn the_built_in_spec_passes_the_lint_and_resolves_for_every_processor() {
        let spec = Spec::default();
        spec.lint().unwrap();
        for processor in Processor::all().iter().chain(Processor::defined()) {
            let rules = spec.rules(&TargetHint::of(processor).target().unwrap()).unwrap();
            assert!(!rules.counters.is_empty() && !rules.sequences.is_empty(), "{}", processor.name);
        }
    }
}
