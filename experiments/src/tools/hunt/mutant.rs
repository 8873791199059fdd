//! The IR of a user's kernel, with a few of its lines changed.

use super::shrink::{Outline, Specimen, kept};
use super::stock::{Mutation, chosen};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use waitless_ir::Result;

#[derive(Clone)]
struct Change<'m> {
    name: &'m str,
    line: usize,
    text: String,
}

#[derive(Clone)]
pub struct Mutant<'m> {
    original: &'m str,
    changes: Vec<Change<'m>>,
}

pub fn programs<'m>(
    count: usize,
    original: &'m str,
    mutations: &'m [Mutation],
    random: &mut ChaCha8Rng,
) -> Result<Vec<Mutant<'m>>> {
    let mut choices = Vec::new();
    for mutation in mutations {
        let pattern = Regex::new(mutation.from.as_str()).map_err(|error| mutation.from.error(error.to_string()))?;
        let lines = original.lines().enumerate().filter(|(_, text)| pattern.is_match(text)).collect_vec();
        choices.push((mutation, pattern, lines));
    }
    let program = |_| {
        let length = random.random_range(1..8);
        let change = |_| {
            let (mutation, pattern, lines) = choices.choose(random)?;
            let &(line, text) = lines.choose(random)?;
            Some(Change {
                name: &mutation.name,
                line,
                text: pattern.replace(text, chosen(&mutation.to, random)).into(),
            })
        };
        Mutant { original, changes: (0..length).filter_map(change).unique_by(|it| it.line).collect() }
    };
    Ok((0..count).map(program).collect())
}

impl Specimen for Mutant<'_> {
    const EXTENSION: &'static str = "mutant.ll";
    const KIND: &'static str = "mutated IR";
    const MOST_REDUCED: usize = 1;
    const IS_WHOLE_FILE: bool = true;

    fn parts(&self) -> usize {
        self.changes.len()
    }

    fn without(&self, parts: &[usize]) -> Option<Self> {
        Some(Mutant { changes: kept(&self.changes, parts), ..*self })
    }

    fn file(all: &[&Self]) -> String {
        let text = |mutant: &&Self| {
            let line = |(at, text)| mutant.changes.iter().find(|it| it.line == at).map_or(text, |it| &*it.text);
            crate::tools::reduce::without_directives(&mutant.original.lines().enumerate().map(line).join("\n"))
        };
        all.iter().map(text).join("")
    }

    fn instructions(&self) -> usize {
        crate::tools::reduce::ir_instructions(self.original)
    }

    fn outline(&self) -> Outline {
        Outline { shape: "kernel", kinds: self.changes.iter().map(|it| it.name.to_owned()).sorted().dedup().collect() }
    }
}
