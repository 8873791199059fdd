//! A counter of [`crate::smt::counter`] with one queue, as one arbitrary operation sees it.
//!
//! While the queue is intact, that operation is pending until its ticket is done; otherwise it may complete at any time.

use super::terms::{Num, Truth, all};
use crate::smt::counter::Reading;

#[derive(Clone, Copy)]
pub(super) struct Queue {
    capacity: i64,
    /// How many operations of the queue have issued, and how many have completed.
    issued: Num,
    completed: Num,
    /// The ticket of the watched operation; -1 before there is one.
    ticket: Num,
    /// How many operations of other queues are pending.
    others: Num,
    pub pending: Truth,
    pub intact: Truth,
}

impl Queue {
    /// The state at the start of a kernel.
    pub fn empty(capacity: u8, intact: Truth) -> Queue {
        let [issued, completed, ticket, others] = [0, 0, -1, 0].map(Num::Known);
        Queue { capacity: capacity.into(), issued, completed, ticket, others, pending: false.into(), intact }
    }

    /// Any state that the machine can be in.
    pub fn any(capacity: u8, intact: Truth, facts: &mut Vec<Truth>) -> Queue {
        let start = Queue { issued: Num::any("issued"), ticket: Num::any("ticket"), ..Queue::empty(capacity, intact) };
        start.moment(i64::from(capacity).into(), facts)
    }

    /// Any moment from this one on at which the counter is at most `count`.
    fn moment(self, count: Num, facts: &mut Vec<Truth>) -> Queue {
        let (mut known, at_most, pending) = (Vec::new(), count.min(self.capacity).term(), Truth::any("pending"));
        let variable = |name: &str| Num::any(name).term();
        let reading = Reading::any(&[self.issued.term()], &at_most, &[self.completed.term()], variable, &mut known);
        let completed = Num::from(reading.done[0].clone());
        facts.push(all(known.into_iter().map(Truth::from)) & self.ticket.within(-1, self.issued - 1));
        facts.extend([
            pending.implies(completed.lt(self.issued)),
            self.intact.implies(pending.iff(completed.le(self.ticket))),
        ]);
        Queue { completed, others: reading.unordered.into(), pending, ..self }
    }

    /// The value of the counter.
    pub fn count(self) -> Num {
        self.issued - self.completed + self.others
    }

    /// How many operations of the queue have issued since the watched one.
    pub fn younger(self) -> Num {
        self.issued - self.ticket - 1
    }

    /// The state at any later time at which the counter is at most `count`.
    pub fn wait(self, count: Num, facts: &mut Vec<Truth>) -> Queue {
        let later = self.moment(count, facts);
        facts.extend([later.pending.implies(self.pending), later.others.le(self.others)]);
        facts.push((self.pending & !later.pending).implies(later.completed.gt(self.completed)));
        later
    }

    /// The state once operations of this queue and of others have issued.
    pub fn issue(self, own: Num, others: Num, upsets: Truth, facts: &mut Vec<Truth>) -> Queue {
        let room = self.wait(Num::from(self.capacity) - own - others, facts);
        Queue { issued: room.issued + own, others: room.others + others, intact: room.intact & !upsets, ..room }
    }

    /// Turns to the operation that has just issued, if `now` holds.
    pub fn watch_newest(self, now: Truth) -> Queue {
        Queue { ticket: now.pick(self.issued - 1, self.ticket), pending: now | self.pending, ..self }
    }
}
