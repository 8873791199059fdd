//! The tests that cross crates. Those that run the `waitless` program are in `cli/tests`.

mod agreement;
mod audits;

mod certificate;

mod extraction;
mod generated;
mod optimisation;
mod programs;
mod refusal;
mod stock_passes;
mod support;
mod theorems;
mod validation;
mod values;
