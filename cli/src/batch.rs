//! Works through inputs side by side, shows the progress, and prints the results in order.

use crate::output;
use crate::status::Status;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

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
pub struct Printout {
    pub status: Status,
    /// The text for standard output.
    pub text: String,
    /// The messages for standard error.
    pub errors: Vec<String>,
}

/// Works through the inputs in parallel, and prints their results in order as they become known.
pub fn for_each<T: Send>(inputs: Vec<T>, work: impl Fn(T, &Progress) -> Printout + Sync) -> anyhow::Result<Status> {
    let progress = Progress::new(inputs.len());
    let waiting = Mutex::new((0, BTreeMap::new()));
    let finish = |(number, input)| {
        let printout = work(input, &progress);
        let (status, mut guard) = (printout.status, waiting.lock().unwrap_or_else(PoisonError::into_inner));
        let (next, done) = &mut *guard;
        done.insert(number, printout);
        progress.0.inc(1);
        while let Some(printout) = done.remove(next) {
            *next += 1;
            progress.0.suspend(|| {
                printout.errors.iter().for_each(output::complain);
                output::print(&printout.text)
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
