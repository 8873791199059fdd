//! The caches between a wave and memory, as the memory model needs them.

use super::code::Formula;
use super::compile::Compiler;
use super::file::{self, Text};
use super::rules::Rules;
use crate::{Error, Result, Scope};

/// The most caches that a hierarchy may have.
const MOST_CACHES: usize = 6;

/// One target's caches, from the wave outwards. Behind the last is memory, which is coherent.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    /// Its name in the spec.
    pub name: String,
    /// Where it comes from.
    pub source: String,
    /// Whether accesses reach the first cache in the order of issue, even those of different waves.
    pub arrives_in_order: bool,
    /// Whether relayed releases need stores of different waves to leave the first cache in order.
    pub relays_assume_order: bool,
    /// The evidence that a FLAT access to LDS keeps its place among its wave's DS accesses, if there is any.
    pub flat_follows_lds: Option<String>,
    /// The caches.
    pub caches: Vec<Cache>,
}

/// One level of a [`Hierarchy`].
#[derive(Clone, Debug)]
pub struct Cache {
    /// Its name.
    pub name: String,
    /// The widest scope whose waves always share one.
    pub shared_by: Scope,
    /// The accesses that it may answer by itself.
    pub serves: Formula,
    /// The instructions that drop its clean lines.
    pub invalidated_by: Formula,
    /// The instructions that send its dirty lines on.
    pub written_back_by: Formula,
    /// Whether it also holds the memory on which waves synchronise.
    pub holds_flags: bool,
}

impl Rules {
    /// The last of the spec's hierarchies that applies to this target.
    pub fn hierarchy(&self) -> Result<Hierarchy> {
        let mut compiler = self.compiler.clone();
        for entry in self.compiler.file.hierarchy.iter().rev() {
            if !compiler.applies(&entry.on)? {
                continue;
            }
            if !(1..=MOST_CACHES).contains(&entry.cache.len()) {
                return Err(entry.name.error(format!("a hierarchy needs 1 to {MOST_CACHES} caches")));
            }
            let mut flag = |text: &Option<Text>| text.as_ref().map_or(Ok(0), |text| constant(&mut compiler, text));
            return Ok(Hierarchy {
                name: entry.name.as_str().to_owned(),
                source: entry.source.clone(),
                arrives_in_order: flag(&entry.arrives_in_order)? != 0,
                relays_assume_order: flag(&entry.relays_assume_order)? != 0,
                flat_follows_lds: entry.flat_follows_lds.clone(),
                caches: entry.cache.iter().map(|it| cache(&mut compiler, it)).collect::<Result<_>>()?,
            });
        }
        Err(Error::new(format!("the spec has no hierarchy for {}", self.target)))
    }
}

fn constant(compiler: &mut Compiler, text: &Text) -> Result<i64> {
    compiler.text(text)?.constant().ok_or_else(|| text.error("this may name only families, features and symbols"))
}

fn cache(compiler: &mut Compiler, entry: &file::Cache) -> Result<Cache> {
    let number = constant(compiler, &entry.shared_by)?;
    let scopes = [Scope::Wavefront, Scope::Workgroup, Scope::Cluster, Scope::Agent, Scope::System];
    let shared_by = scopes.into_iter().find(|&scope| scope as i64 == number);
    Ok(Cache {
        name: entry.name.as_str().to_owned(),
        shared_by: shared_by.ok_or_else(|| entry.shared_by.error("this is no scope from WAVEFRONT to SYSTEM"))?,
        serves: Formula(compiler.text(&entry.serves)?),
        invalidated_by: Formula(compiler.text(&entry.invalidated_by)?),
        written_back_by: Formula(compiler.text(entry.written_back_by.as_ref().unwrap_or(&"0".into()))?),
        holds_flags: entry.holds_flags.unwrap_or(true),
    })
}
