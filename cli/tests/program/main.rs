//! Runs the `waitless` program as users do.

mod advice;
mod cases;
mod certificate;
mod check;
mod docs;
mod experiment;
mod fix;
mod folders;
mod hunt;
mod interruption;
mod jumps;
mod library;
mod macros;
mod objects;
mod opt;
mod orphans;
mod ownership;
mod page;
mod paths;
mod prove;
mod races;
mod report;
mod rewrites;
mod source_lines;
mod spec;
mod support;
