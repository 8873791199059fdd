//! Calls between the functions of one input.

mod destinations;
mod linked;

pub(crate) use destinations::resolve;
pub use linked::{Home, Linked};

use crate::program::{Callee, Callees};
use crate::{Destination, Entry, Function, Trait};

/// Gives each function that makes calls a copy of those that it may call.
pub(crate) fn attach(functions: &mut [Function], is_named: &[bool]) {
    let (mut is_called, mut callers, mut has_pointers) = (vec![false; functions.len()], Vec::new(), false);
    for (at, function) in functions.iter().enumerate() {
        for call in function.insts.iter().filter(|inst| inst.is(Trait::Call)) {
            callers.push(at);
            match call.destination {
                Some(Destination::Inside(callee)) => is_called[callee as usize] = true,
                Some(Destination::Outside) => {}
                None => has_pointers = true,
            }
        }
    }
    for (at, function) in functions.iter_mut().enumerate() {
        function.is_private &= is_called[at] && !is_named[at] && function.entry == Entry::Callable;
    }
    let callee = |(at, function): (usize, &Function)| {
        let is_named = has_pointers && is_named[at] && function.entry == Entry::Callable;
        (is_called[at] || is_named).then(|| Callee { function: function.clone(), is_named })
    };
    let callees: Callees = functions.iter().enumerate().map(callee).collect();
    callers.into_iter().for_each(|at| functions[at].callees = callees.clone());
}

/// Makes the calls among an input's functions lead to those functions as they are now.
pub fn relink(functions: &mut [Function]) {
    let Some(old) = functions.iter().map(|it| &it.callees).find(|it| !it.is_empty()) else { return };
    let renewed = |(old, function): (&Option<Callee>, &Function)| {
        let function = Function { callees: Callees::default(), ..function.clone() };
        Some(Callee { function, is_named: old.as_ref()?.is_named })
    };
    let callees: Callees = old.iter().zip(&*functions).map(renewed).collect();
    functions.iter_mut().filter(|it| !it.callees.is_empty()).for_each(|it| it.callees = callees.clone());
}
