//! Splits an experiment among machines.
//!
//! An experiment sends its independent pieces of work through a [`Share`]. A shard does some of them and keeps their
//! outcomes. The merge runs the experiment once more with those outcomes in place of the work, so its results are
//! those of one run whatever the experiment goes on to make of them.

use crate::studies::kernels::FORMAT;
use itertools::Itertools;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::{Mutex, PoisonError};
use waitless_ir::{Error, Result};

/// What one shard has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    /// The version of this format.
    pub format: u32,
    /// The experiment.
    pub experiment: String,
    /// Its number, from 1.
    pub index: usize,
    /// How many shards there are.
    pub count: usize,
    /// For each batch of work, the outcomes of every `count`-th piece.
    batches: Vec<Vec<Value>>,
}

/// The part of an experiment's work that this process does. The default is all of it.
#[derive(Default)]
pub struct Share(Mutex<Role>);

#[derive(Default)]
enum Role {
    #[default]
    Whole,
    Part(Shard),
    /// The batches that are yet to be asked for, the next one last.
    Merge(Vec<Vec<Value>>),
}

fn mismatch(what: impl std::fmt::Display) -> Error {
    Error::new(format!("the shards are not those of this experiment and input: {what}"))
}

impl Share {
    /// The `index`-th of `count` shards.
    pub fn part(experiment: &str, index: usize, count: usize) -> Share {
        let shard = Shard { format: FORMAT, experiment: experiment.into(), index, count, batches: Vec::new() };
        Share(Mutex::new(Role::Part(shard)))
    }

    /// No work, as these shards have done it.
    ///
    /// # Errors
    /// If a shard is missing, doubled, or of another experiment or format.
    pub fn merge(experiment: &str, mut shards: Vec<Shard>) -> Result<Share> {
        if let Some(other) = shards.iter().find(|it| it.format != FORMAT || it.experiment != experiment) {
            return Err(mismatch(format_args!("one is of `{}`, in format {}", other.experiment, other.format)));
        }
        shards.sort_by_key(|it| it.index);
        if !shards.iter().map(|it| (it.index, it.count)).eq((1..=shards.len()).map(|index| (index, shards.len()))) {
            let given = shards.iter().map(|it| format!("{}/{}", it.index, it.count)).join(", ");
            return Err(Error::new(format!("a merge needs each shard once, and has {given}")));
        }
        let batch = |at: usize| {
            let pieces =
                (0..).map_while(|piece| shards[piece % shards.len()].batches.get(at)?.get(piece / shards.len()));
            pieces.cloned().collect()
        };
        let batches = (0..shards.first().map_or(0, |it| it.batches.len())).rev().map(batch).collect();
        Ok(Share(Mutex::new(Role::Merge(batches))))
    }

    /// The outcomes of `work` in the order of `pieces`; in a shard, those of its own pieces.
    ///
    /// # Errors
    /// The first error of `work`, or if the shards that are merged had other pieces.
    pub fn map<T: Sync, R: Send + Serialize + DeserializeOwned>(
        &self,
        pieces: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Role::Whole => pieces.par_iter().with_max_len(1).map(&work).collect(),
            Role::Part(shard) => {
                let own = pieces.iter().skip(shard.index - 1).step_by(shard.count).collect_vec();
                let outcomes: Vec<R> = own.into_par_iter().with_max_len(1).map(&work).collect::<Result<_>>()?;
                let stored = outcomes.iter().map(serde_json::to_value).try_collect();
                shard.batches.push(stored.map_err(|error| Error::new(error.to_string()))?);
                Ok(outcomes)
            }
            Role::Merge(batches) => {
                let batch = batches.pop().unwrap_or_default();
                if batch.len() != pieces.len() {
                    return Err(mismatch(format_args!("they hold {} outcomes, not {}", batch.len(), pieces.len())));
                }
                batch.into_iter().map(serde_json::from_value).try_collect().map_err(mismatch)
            }
        }
    }

    /// What a shard has to store; none for a whole run or a merge.
    pub fn into_shard(self) -> Option<Shard> {
        match self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Role::Part(shard) => Some(shard),
            Role::Whole | Role::Merge(_) => None,
        }
    }
}
