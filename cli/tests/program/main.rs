//! Runs the `waitless` program as users do.

mod cases;
mod certificate;
mod check;
mod docs;
mod experiment;
mod fix;
mod folders;
mod hunt;
mod interruption;
mod library;
mod opt;
mod orphans;
mod ownership;
mod page;
mod prove;
mod rewrites;
mod spec;
mod support;
