//! Calls between the functions of one input.

mod destinations;
mod linked;

pub(crate) use destinations::resolve;
pub use linked::{Home, Linked};

use crate::{Destination, Entry, Function, Trait};
use std::sync::Arc;

/// A function that others may call, as it was read.
#[derive(Clone, Debug)]
pub struct Callee {
    function: Function,
    /// Whether the input takes its address, so that a call through a pointer may lead to it.
    is_named: bool,
}

/// The functions of an input by their places in it, with none for those that no call can lead to.
pub type Callees = Arc<[Option<Callee>]>;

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
    let callee = |(at, function): (usize, &Function)| {
        let is_named = has_pointers && is_named[at] && function.entry == Entry::Callable;
        (is_called[at] || is_named).then(|| Callee { function: function.clone(), is_named })
    };
    let callees: Callees = functions.iter().enumerate().map(callee).collect();
    callers.into_iter().for_each(|at| functions[at].callees = callees.clone());
}
