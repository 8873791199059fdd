//! LDS accesses that may overlap an operation in flight. Addresses are not decided, so every such pair is in doubt.

use crate::hazard::{Cause, Found, Hazard, Options};
use crate::machine::Machine;
use crate::witness::{self, Progress};
use waitless_ir::Trait;
use waitless_ir::spec::Builtin;

/// Adds the LDS hazards of a function.
pub fn hazards(machine: &Machine, options: &Options, found: &mut Found) {
    let rules = machine.rules;
    let rule = |builtin| rules.builtin(builtin).filter(|&rule| options.checks(rule, rules));
    for producer in machine.reachable() {
        let Some(access) = rules.lds_access(machine.site(producer)) else { continue };
        let Some(track) = machine.born(producer).last().filter(|_| machine.site(producer).inst.is(Trait::Stores))
        else {
            continue;
        };
        witness::search(machine, Some(producer), track, |track, index| {
            let Some(aged) = machine.after(*track, index) else { return Progress::DeadEnd };
            let site = machine.site(index);
            let meets_copy =
                access.copy && rules.lds_access(site).is_some_and(|other| !(other.in_order && access.in_order));
            let broken = match rules.holds(rules.classes.barrier_arrive, site) {
                true => rule(Builtin::LdsHandover),
                false => rule(Builtin::LdsCopy).filter(|_| meets_copy),
            };
            let Some(rule) = broken else {
                *track = aged;
                return Progress::Onward;
            };
            let doubt = Some("the LDS addresses are not known".into());
            found.hazards.push(Hazard { doubt, ..Hazard::new(rule, Some(producer), index, Cause::Pending(*track)) });
            Progress::DeadEnd
        });
    }
}
