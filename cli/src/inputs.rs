//! The files that a command is given, and working through them side by side.

use crate::context::Status;
use crate::{output, walk};
use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use waitless_ir::Reader;

/// A file to read, or why a directory gives none.
pub type Input = (PathBuf, Option<anyhow::Error>);

/// The bytes of a file; `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.with_context(|| path.display().to_string())
}

/// The paths, with each directory's files of GPU code in its place.
pub fn expand(paths: &[PathBuf], reader: &Reader) -> Vec<Input> {
    let files = |path: &PathBuf| if path.is_dir() { walk::inputs(path, reader) } else { vec![(path.clone(), None)] };
    paths.iter().flat_map(files).collect()
}

/// The words by which a result names the code that does not run on the user's processor.
pub fn left_out(targets: &[String]) -> String {
    format!("left out by --mcpu: the code for {}", targets.iter().unique().join(", "))
}

/// Warns of such code, if a file has any.
pub fn warn_of_left_out(name: &str, targets: &[String]) {
    if !targets.is_empty() {
        output::warn(format_args!("{name}: {}", left_out(targets)));
    }
}

/// The K-th of N equal runs of a list, counted from 1.
#[derive(Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { index: 1, count: 1 }
    }
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let number = |word: &str| word.parse::<u16>().ok().map(usize::from);
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Shard { index: number(index)?, count: number(count)? }));
        shard.filter(|it| (1..=it.count).contains(&it.index)).ok_or("a shard is K/N, with K from 1 to N")
    }
}

impl Shard {
    pub fn take<T>(self, mut all: Vec<T>) -> Vec<T> {
        let length = all.len();
        all.drain((self.index - 1) * length / self.count..self.index * length / self.count).collect()
    }
}

/// A bar on a terminal, which shows once the work has taken a while.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(steps: usize) -> Progress {
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos}/{len} {wide_msg}");
        Progress(ProgressBar::new(steps as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }

    /// Notes steps that have turned up.
    pub fn add(&self, steps: usize) {
        self.0.inc_length(steps as u64);
    }

    pub fn step(&self, name: &str) {
        self.0.set_message(name.to_owned());
        self.0.inc(1);
        self.0.enable_steady_tick(Duration::from_millis(200));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// What one input comes to.
pub struct Outcome {
    pub status: Status,
    /// The text for standard output.
    pub text: String,
    /// The messages for standard error.
    pub errors: Vec<String>,
}

/// Works through the inputs in parallel, and prints their outcomes in order as they become known.
pub fn for_each<T: Send>(inputs: Vec<T>, work: impl Fn(T, &Progress) -> Outcome + Sync) -> anyhow::Result<Status> {
    let progress = Progress::new(inputs.len());
    let waiting = Mutex::new((0, BTreeMap::new()));
    let finish = |(number, input)| {
        let outcome = work(input, &progress);
        let (status, mut guard) = (outcome.status, waiting.lock().unwrap_or_else(PoisonError::into_inner));
        let (next, done) = &mut *guard;
        done.insert(number, outcome);
        progress.0.inc(1);
        while let Some(outcome) = done.remove(next) {
            *next += 1;
            progress.0.suspend(|| {
                outcome.errors.iter().for_each(output::complain);
                output::print(&outcome.text)
            })?;
        }
        Ok(status)
    };
    inputs
        .into_iter()
        .enumerate()
        .par_bridge()
        .map(finish)
        .try_reduce(|| Status::Safe, |left, right| Ok(left.max(right)))
}
