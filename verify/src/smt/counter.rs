//! The SMT model of a counter and its queues, on which both the certifier and the theorems stand.
//!
//! The operations of a queue draw consecutive tickets, and complete in the order of those. A counter shows the tickets
//! that are not done in all its queues, and any number of operations that have no order. Between two *moments*, any
//! operations may complete.

use z3::ast::{Bool, Int};

/// One counter at one moment.
pub struct Reading {
    /// For each queue, the last ticket that has completed.
    pub done: Vec<Int>,
    /// How many operations without an order are pending.
    pub unordered: Int,
    /// What the counter shows.
    pub count: Int,
}

impl Reading {
    /// Any moment at which the queues have given out the tickets up to `issued`, and the counter shows `at_most` or
    /// less. `earlier` has what was done at the moment before, and `facts` gets what holds of the new variables.
    pub fn any(
        issued: &[Int],
        at_most: &Int,
        earlier: &[Int],
        mut variable: impl FnMut(&str) -> Int,
        facts: &mut Vec<Bool>,
    ) -> Reading {
        let unordered = variable("unordered");
        let (mut count, mut done) = (unordered.clone(), Vec::new());
        facts.push(unordered.ge(0));
        for (queue, issued) in issued.iter().enumerate() {
            let last = variable(&format!("queue{queue}.done"));
            facts.push(last.le(issued));
            facts.extend(earlier.get(queue).map(|earlier| last.ge(earlier)));
            count += issued - &last;
            done.push(last);
        }
        facts.push(count.le(at_most));
        Reading { done, unordered, count }
    }
}
