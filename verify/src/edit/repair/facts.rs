//! The facts that would spare the waits which repair adds between LDS accesses that it cannot tell apart.

use crate::check::analyse::hazards;
use crate::check::hazard::{Hazard, Options};
use crate::check::lds::{address_fact, smaller_workgroups};
use crate::check::machine::Machine;
use itertools::Itertools;
use waitless_ir::{Function, Rules};

/// What the user could state.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// As `--fact` takes them. `N` stands for an address that only the user knows.
    pub texts: Vec<String>,
    /// Whether no overlap has been left in doubt with them.
    pub are_enough: bool,
}

fn in_doubt(machine: &Machine, options: &Options) -> Vec<Hazard> {
    let all = hazards(machine, options).hazards.into_iter();
    all.filter(|it| it.doubt.is_some() && !it.notes.is_empty() && it.is_error(machine.rules)).collect()
}

impl Facts {
    /// A bound on the workgroup if that is enough, and else the form of bounds on the first two addresses in doubt.
    pub fn sparing(function: &Function, rules: &Rules, options: &Options) -> Facts {
        let machine = Machine::new(function, rules);
        let doubts = in_doubt(&machine, options);
        let Some(first) = doubts.iter().find(|it| it.producer.is_some()) else { return Facts::default() };
        let mut sizes = smaller_workgroups(function);
        let is_enough = |fact: &String| {
            let facts = options.facts.iter().chain([fact]).cloned().collect();
            in_doubt(&machine, &Options { facts, ..options.clone() }).is_empty()
        };
        if let Some(size) = sizes.find(is_enough) {
            return Facts { texts: vec![size], are_enough: true };
        }
        let accesses = first.producer.into_iter().chain(first.notes.first().map(|&(access, _)| access));
        let texts = accesses
            .zip(["< N", ">= N"])
            .map(|(at, bound)| format!("{} {bound}", address_fact(&machine, at)))
            .collect_vec();
        Facts { texts, are_enough: false }
    }
}
