//! The other ways in which a function must be read to be safe.
//!
//! A function is checked by itself for its own target. It is also checked together with the functions of the input
//! that it calls, for each member of a generic target, and for 64 lanes where nothing tells the size of its waves.

use crate::check::analyse::hazards;
use crate::check::hazard::{Cause, Hazard, Options};
use crate::check::machine::Machine;
use std::sync::Arc;
use waitless_ir::spec::Level;
use waitless_ir::{Class, Exit, Function, Home, Linked, Mark, Result, Rules, Variant};

/// One of the other readings of a function.
pub(crate) struct Reading {
    pub function: Function,
    /// Its rules, unless they are the function's own.
    rules: Option<Arc<Rules>>,
    /// Where its instructions come from, if it holds callees.
    pub homes: Option<Vec<Home>>,
    /// Whether one of those is private, so that its own check leaves out what reaches across its calls.
    has_private: bool,
}

impl Reading {
    pub fn rules<'r>(&'r self, own: &'r Rules) -> &'r Rules {
        self.rules.as_deref().unwrap_or(own)
    }

    /// The options for it. LDS is studied again with the callees only if an access can be pending across a call or a
    /// return at which no rule objects: a copy, or one that meets a barrier in a callee.
    pub fn options(&self, own: &Rules, options: &Options) -> Options {
        let rules = self.rules(own);
        let reaches_across = |(index, inst)| {
            rules.meaning(inst).lds_access().is_some_and(|it| it.copy)
                || self.home(index).is_in_callee && rules.meaning(inst).is(Class::BarrierArrive)
        };
        let is_needed =
            self.homes.is_none() || self.has_private || self.function.insts.iter().enumerate().any(reaches_across);
        Options { lds: options.lds && is_needed, ..options.clone() }
    }

    pub fn home(&self, index: usize) -> Home {
        self.homes.as_ref().map_or(Home { index, is_in_callee: false, is_guessed: false }, |homes| homes[index])
    }

    /// Whether a hazard is this function's. One that starts and ends within one call is found in the callee.
    pub fn owns(&self, hazard: &Hazard) -> bool {
        let consumer = self.home(hazard.consumer);
        match hazard.producer.map(|it| self.home(it)) {
            _ if !consumer.is_in_callee || self.has_private => true,
            Some(producer) => !producer.is_in_callee || producer.index != consumer.index,
            None => self.function.entry != waitless_ir::Entry::Callable,
        }
    }

    /// The hazards that are this function's.
    pub fn hazards(&self, own: &Rules, options: &Options) -> Vec<Hazard> {
        let mut found = hazards(&Machine::new(&self.function, self.rules(own)), &self.options(own, options)).hazards;
        found.retain(|it| self.owns(it));
        found
    }
}

/// Whether a hazard of a private function only breaks the calling convention. Its callers' checks follow it for real.
pub(crate) fn is_left_to_callers(hazard: &Hazard, function: &Function) -> bool {
    let block = &function.blocks[function.block_of(hazard.consumer)];
    let returns = block.exit == Exit::Return && block.insts.end == hazard.consumer + 1;

    function.is_private && (hazard.producer.is_none() || returns)
}

/// All readings of a function but that by itself for its own target. Most functions have none.
pub(crate) fn others(function: &Function, rules: &Rules) -> Result<Vec<Reading>> {
    let with_callees = |function: &Function, other: Option<&Arc<Rules>>| {
        let Linked { mut function, has_private, homes } = function.linked()?;
        // What a callee's FLAT accesses may touch is settled where that callee is checked.
        for (inst, home) in function.insts.iter_mut().zip(&homes) {
            if home.is_in_callee && crate::check::flat::is_open(inst, rules) {
                inst.mark(Mark::AssumedGlobal);
            }
        }
        Some(Reading { function, rules: other.cloned(), homes: Some(homes), has_private })
    };
    let mut found = Vec::from_iter(with_callees(function, None));
    for Variant { function, rules } in function.variants(rules)? {
        let linked = with_callees(&function, Some(&rules));
        found.push(Reading { function, rules: Some(rules), homes: None, has_private: false });
        found.extend(linked);
    }
    Ok(found)
}

/// A hazard under any reading, by the function's own instructions. A callee's stand for the call that leads to them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    /// The name of its rule.
    pub rule: String,
    /// What breaking that rule means.
    pub level: Level,
    /// The instruction that starts it; none if that lies before the function.
    pub producer: Option<usize>,
    /// The instruction before which it has to be over.
    pub consumer: usize,
    /// The distance that is missing, if it is a matter of distance.
    pub missing: u8,
}

impl Fault {
    pub(crate) fn new(hazard: &Hazard, rules: &Rules, home: impl Fn(usize) -> usize) -> Fault {
        let rule = &rules.rules[hazard.rule];
        let missing = if let Cause::Sequence(_, missing) = hazard.cause { missing } else { 0 };
        let (producer, consumer) = (hazard.producer.map(&home), home(hazard.consumer));
        Fault { rule: rule.name.clone(), level: rule.level, producer, consumer, missing }
    }
}

/// What may be wrong under the other readings of a function. Paths that cannot run count.
pub fn faults_elsewhere(function: &Function, rules: &Rules, options: &Options) -> Vec<Fault> {
    let faults = |reading: &Reading| -> Vec<Fault> {
        let found = reading.hazards(rules, options);
        found.iter().map(|it| Fault::new(it, reading.rules(rules), |at| reading.home(at).index)).collect()
    };
    // `check` reports a target that the spec cannot describe.
    others(function, rules).unwrap_or_default().iter().flat_map(faults).collect()
}
