//! The spec as a list, for `waitless rules` and the rule reference.

use super::Spec;
use super::compile::Compiler;
use super::file::{Case, Level, Text};
use super::pass::RuleFamily;
use crate::{Result, Target};
use serde::Serialize;

/// A rule, as it is written.
#[derive(Clone, Serialize)]
pub struct RuleEntry {
    /// Its name.
    pub name: String,
    /// A second name that it is known by.
    pub alias: Option<String>,
    /// Its group.
    pub family: RuleFamily,
    /// What breaking it means.
    pub level: Level,
    /// The targets that have it.
    pub on: Option<Text>,
    /// What it forbids.
    pub about: String,
    /// Where it comes from.
    pub source: String,
    /// How its sources disagree, and which the spec follows.
    pub disputed: Option<String>,
    cases: Vec<Case>,
}

impl RuleEntry {
    /// Each case in one line of TOML.
    pub fn cases(&self) -> Vec<String> {
        let inline = |case| toml::Value::try_from(case).map(|value| value.to_string()).unwrap_or_default();
        self.cases.iter().map(inline).collect()
    }
}

/// An event, as it is written.
#[derive(Clone, Serialize)]
pub struct EventEntry {
    /// Its name.
    pub name: String,
    /// The targets that have it.
    pub on: Option<Text>,
    /// The instructions that raise it.
    pub is: Text,
    /// The counter that counts it, under each name that it has.
    pub counters: Vec<String>,
    /// The events with which it stays in order.
    pub queue: Option<String>,
}

impl Spec {
    fn filter(&self, target: Option<&Target>) -> Result<impl FnMut(&Option<Text>) -> bool + use<>> {
        let mut compiler = target.map(|target| Compiler::new(self.file.clone(), target, false)).transpose()?;
        Ok(move |on: &Option<Text>| compiler.as_mut().is_none_or(|it| it.applies(on).unwrap_or(false)))
    }

    /// The rules of a target, or of all.
    #[doc(hidden)]
    pub fn list_rules(&self, target: Option<&Target>) -> Result<Vec<RuleEntry>> {
        let mut applies = self.filter(target)?;
        let mut entries = Vec::new();
        for rule in &self.file.rule {
            let cases: Vec<Case> = rule.cases().into_iter().filter(|case| applies(&case.on)).collect();
            if applies(&rule.on) && (rule.builtin.is_some() || !cases.is_empty()) {
                let super::file::Rule { name, alias, family, level, on, about, source, disputed, .. } = rule.clone();
                let name = name.as_str().to_owned();
                let (family, level) = (family.unwrap_or_default(), level.unwrap_or_default());
                let [about, source] = [about, source].map(Option::unwrap_or_default);
                entries.push(RuleEntry { name, alias, family, level, on, about, source, disputed, cases });
            }
        }
        Ok(entries)
    }

    /// The events of a target, or of all.
    #[doc(hidden)]
    pub fn list_events(&self, target: Option<&Target>) -> Result<Vec<EventEntry>> {
        let mut applies = self.filter(target)?;
        let rules = target.map(|target| self.rules(target)).transpose()?;
        let exists = |name: &String| rules.as_ref().is_none_or(|rules| rules.counter_named(name).is_some());
        let entry = |event: &super::file::Event| EventEntry {
            name: event.name.as_str().to_owned(),
            on: event.on.clone(),
            is: event.is.clone(),
            counters: event.counter.iter().map(|name| name.as_str().to_owned()).filter(exists).collect(),
            queue: event.queue.clone(),
        };
        Ok(self.file.event.iter().filter(|event| applies(&event.on)).map(entry).collect())
    }
}
