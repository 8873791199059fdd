//! Rewrite rules as data: their language, and the files that hold them. docs/rewrites.md describes both.
//!
//! `waitless-verify` proves a [`RewriteRule`], and `waitless-search` applies the very same value.

mod operation;
mod pattern;

pub use operation::{Formula, Operation, Signature, Sort};
pub use pattern::{Condition, Guide, Pattern, Sorts};

use crate::spec::{Text, Version, read_toml};
use crate::{Error, Result, Rules};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeSet;

/// The most words that one access moves.
pub const LONGEST_RUN: u64 = 16;

/// An equality between values, applied from left to right.
#[derive(Clone, Debug)]
pub struct RewriteRule {
    /// Its name. The instances and the directions of one entry of a file share it.
    pub name: String,
    /// What it looks for: a pattern, and perhaps a second that shares a variable with the first.
    pub from: Vec<Pattern>,
    /// What the first equals, and perhaps what the second does.
    pub to: Vec<Pattern>,
    /// When it applies.
    pub conditions: Vec<Condition>,
    /// What its variables stand for.
    pub sorts: Sorts,
    place: Place,
}

/// Where a rule stands in its file.
#[derive(Clone)]
struct Place(Text);

impl std::fmt::Debug for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.error("").fmt(f)
    }
}

impl std::fmt::Display for RewriteRule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let equalities = self.from.iter().zip(&self.to).map(|(from, to)| format!("{from} = {to}"));
        write!(f, "{}", equalities.format(" and "))?;
        self.from[self.to.len()..].iter().try_for_each(|context| write!(f, " beside {context}"))?;
        let facts = self.facts().join(" and ");
        if facts.is_empty() { Ok(()) } else { write!(f, " if {facts}") }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    #[serde(default)]
    rewrite: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Text,
    from: Text,
    to: Text,
    with: Option<Text>,
    with_to: Option<Text>,
    #[serde(default, rename = "if")]
    conditions: Vec<Text>,
    #[serde(default)]
    both_ways: bool,
    #[serde(default, rename = "for")]
    instances: Vec<Vec<Text>>,
}

impl Entry {
    /// The rule from `from` to `to`, with `$1` and so on replaced by the words of an instance.
    fn rule(&self, [from, to]: [&Text; 2], instance: &[Text], rules: &Rules) -> Result<RewriteRule> {
        let filled = |text: &Text| {
            let words = instance.iter().enumerate().rev();
            words
                .fold(text.as_str().to_owned(), |text, (at, word)| text.replace(&format!("${}", at + 1), word.as_str()))
        };
        let mut sorts = Sorts::default();
        let (mut rule_from, mut rule_to, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for text in std::iter::once(from).chain(&self.with) {
            let (pattern, sort) = sorts.binding(&filled(text), rules).map_err(|cause| text.error(cause))?;
            if rule_from.first().is_some_and(|first: &Pattern| first.variables().is_disjoint(&pattern.variables())) {
                return Err(text.error("`with` must share a variable with `from`"));
            }
            rule_from.push(pattern);
            results.push(sort);
        }
        for (text, sort) in std::iter::once(to).chain(&self.with_to).zip(results) {
            rule_to.push(sorts.bound(&filled(text), sort, rules).map_err(|cause| text.error(cause))?);
        }
        let condition = |text: &Text| sorts.condition(&filled(text), rules).map_err(|cause| text.error(cause));
        let (conditions, place) = (self.conditions.iter().map(condition).try_collect()?, Place(self.name.clone()));
        Ok(RewriteRule { name: self.name.as_str().into(), from: rule_from, to: rule_to, conditions, sorts, place })
    }

    fn rules(&self, rules: &Rules) -> Result<Vec<RewriteRule>> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        if self.name.as_str().is_empty() || !self.name.as_str().chars().all(is_plain) {
            return Err(self.name.error("a rule's name has only letters, digits, `-` and `_`"));
        } else if let Some(text) = self.with_to.as_ref().filter(|_| self.with.is_none()) {
            return Err(text.error("`with_to` needs `with`"));
        } else if let Some(text) = self.with.as_ref().filter(|_| self.both_ways) {
            return Err(text.error("a rule with `with` goes only one way"));
        }
        let instances = self.instances.iter().map(Vec::as_slice).chain(self.instances.is_empty().then_some(&[][..]));
        let ways = [[&self.from, &self.to], [&self.to, &self.from]].into_iter().take(1 + usize::from(self.both_ways));
        instances.cartesian_product(ways).map(|(instance, way)| self.rule(way, instance, rules)).collect()
    }
}

impl RewriteRule {
    /// Reads a file of rules. `name` is for messages. The rules of any target will do, as no formula that a rule can
    /// name depends on the target.
    ///
    /// # Errors
    /// If it is no such file, or a rule cannot be read or mixes up its sorts.
    pub fn read(name: &str, text: &str, rules: &Rules) -> Result<Vec<RewriteRule>> {
        let (file, mut names): (File, _) = (read_toml(name, text)?, BTreeSet::new());
        if let Some(entry) = file.rewrite.iter().find(|it| !names.insert(it.name.as_str())) {
            return Err(entry.name.error(format!("another rule is called {:?} too", entry.name.as_str())));
        }
        file.rewrite.iter().map(|entry| entry.rules(rules)).flatten_ok().collect()
    }

    /// The same rule under another name.
    pub fn renamed(&self, name: String) -> RewriteRule {
        RewriteRule { name, ..self.clone() }
    }

    /// The conditions that its proof may rest on.
    pub fn facts(&self) -> impl Iterator<Item = &Pattern> {
        self.conditions.iter().filter_map(|it| if let Condition::Fact(fact) = it { Some(fact) } else { None })
    }

    /// An error at its place in its file.
    pub fn error(&self, cause: impl Into<String>) -> Error {
        self.place.0.error(cause)
    }
}
