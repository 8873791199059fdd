//! The workgroup's barrier and the named ones.

use super::memory::{Clock, MOST_WAVES, advance};
use rustc_hash::FxHashMap;

/// The number of the barrier at which all running waves meet.
pub const OF_WORKGROUP: u64 = 0xffff;

#[derive(Default)]
struct Barrier {
    /// How many waves make it complete, if it is a named one.
    members: usize,
    arrived: usize,
    /// What those that have arrived know.
    gathered: Clock,
    /// The same for each time that it has been complete.
    completed: Vec<Clock>,
    /// The completion that each wave waits for next.
    awaited: [usize; MOST_WAVES],
}

impl Barrier {
    fn complete_with(&mut self, members: usize) {
        if self.arrived >= members && self.arrived > 0 {
            self.arrived = 0;
            self.completed.push(self.gathered);
        }
    }
}

pub struct Barriers {
    all: FxHashMap<u64, Barrier>,
    running: usize,
    /// The named barrier that each wave has joined.
    joined: [u64; MOST_WAVES],
}

impl Barriers {
    pub fn new(waves: usize) -> Barriers {
        Barriers { all: FxHashMap::default(), running: waves, joined: [0; MOST_WAVES] }
    }

    pub fn set_up(&mut self, number: u64, members: usize) {
        if members > 0 {
            self.all.entry(number).or_default().members = members;
        }
    }

    pub fn join(&mut self, wave: usize, number: u64) {
        let barrier = self.all.entry(number).or_default();
        (self.joined[wave], barrier.awaited[wave]) = (number, barrier.completed.len());
    }

    /// Says whether it is known how many waves have to arrive.
    pub fn arrive(&mut self, wave: usize, number: u64, clock: &Clock) -> bool {
        let barrier = self.all.entry(number).or_default();
        let members = if number == OF_WORKGROUP { self.running } else { barrier.members };
        (barrier.arrived, barrier.awaited[wave]) = (barrier.arrived + 1, barrier.completed.len());
        advance(&mut barrier.gathered, clock);
        barrier.complete_with(members);
        members > 0
    }

    /// Lets a wave go on, if its barrier is complete. A wait for any named barrier is one for that which it has joined.
    pub fn leave(&mut self, wave: usize, number: u64, clock: &mut Clock) -> bool {
        let barrier = self.all.entry(if number == OF_WORKGROUP { number } else { self.joined[wave] }).or_default();
        let Some(known) = barrier.completed.get(barrier.awaited[wave]) else { return false };
        advance(clock, known);
        barrier.awaited[wave] += 1;
        true
    }

    /// A wave that has ended counts as having arrived from then on.
    pub fn end(&mut self, clock: &Clock) {
        let barrier = self.all.entry(OF_WORKGROUP).or_default();
        self.running -= 1;
        advance(&mut barrier.gathered, clock);
        barrier.complete_with(self.running);
    }
}
