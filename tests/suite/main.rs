//! The tests that cross crates. Those that run the `waitless` program are in `cli/tests`.

mod agreement;

mod certificate;

mod ledger;
mod generated;
mod programs;
mod refusal;
mod support;
