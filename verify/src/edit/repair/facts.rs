//! The facts that would spare the waits which repair adds between LDS accesses that it cannot tell apart.

use crate::check::analyse::hazards;
use crate::check::hazard::{Hazard, Options};
use crate::check::machine::Machine;
use itertools::Itertools;
use waitless_ir::{Field, Function, Rules};

/// The bounds on a workgroup that are tried, the weakest first.
const SIZES: [u32; 4] = [512, 256, 128, 64];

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

/// The start of a fact about the address of an access.
fn address(machine: &Machine, index: usize) -> String {
    let inst = &machine.function.insts[index];
    let is_copy = machine.meaning(index).lds_access().is_some_and(|it| it.copy);
    let register = inst.reg(Field::Addr).filter(|_| !is_copy).map_or("m0".into(), |it| it.to_string());
    format!("{}: {register}", machine.function.written_line(inst))
}

impl Facts {
    /// A bound on the workgroup if that is enough, and else the form of bounds on the first two addresses in doubt.
    pub fn sparing(function: &Function, rules: &Rules, options: &Options) -> Facts {
        let machine = Machine::new(function, rules);
        let doubts = in_doubt(&machine, options);
        let Some(first) = doubts.iter().find(|it| it.producer.is_some()) else { return Facts::default() };
        let is_open =
            |size: &u32| function.launch.size.is_none() && function.launch.max_size.is_none_or(|most| most > *size);
        let mut sizes = SIZES.into_iter().filter(is_open).map(|size| format!("workgroup_size <= {size}"));
        let is_enough = |fact: &String| {
            let facts = options.facts.iter().chain([fact]).cloned().collect();
            in_doubt(&machine, &Options { facts, ..options.clone() }).is_empty()
        };
        if let Some(size) = sizes.find(is_enough) {
            return Facts { texts: vec![size], are_enough: true };
        }
        let accesses = first.producer.into_iter().chain(first.notes.first().map(|&(access, _)| access));
        let texts =
            accesses.zip(["< N", ">= N"]).map(|(at, bound)| format!("{} {bound}", address(&machine, at))).collect_vec();
        Facts { texts, are_enough: false }
    }
}
