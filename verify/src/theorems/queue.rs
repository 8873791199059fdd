//! The machine that the inductions reason about: one counter, as one arbitrary operation sees it.
//!
//! The operations of its queue draw tickets. While the queue is intact they complete in the order of their tickets;
//! otherwise in any order. Operations of other queues only add to the counter. Issue stalls at a full counter.

use super::terms::{Num, Truth, all};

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
        let [issued, completed, ticket, others] = ["issued", "completed", "ticket", "others"].map(Num::any);
        let pending = Truth::any("pending");
        let state = Queue { capacity: capacity.into(), issued, completed, ticket, others, pending, intact };
        facts.push(state.is_possible());
        state
    }

    fn is_possible(self) -> Truth {
        all([
            self.completed.within(0, self.issued - self.pending.count()),
            self.ticket.within(-1, self.issued - 1),
            self.others.ge(0),
            self.count().le(self.capacity),
            self.intact.implies(self.pending.iff(self.completed.le(self.ticket))),
        ])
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
        let (completed, others, pending) = (Num::any("completed"), Num::any("others"), Truth::any("pending"));
        let later = Queue { completed, others, pending, ..self };
        facts.extend([later.is_possible(), later.count().le(count), pending.implies(self.pending)]);
        facts.extend([completed.ge(self.completed + (self.pending & !pending).count()), others.le(self.others)]);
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
