//! Two neighbouring instructions that compute anything at all from what they read, in either order.

use crate::theorems::terms::{Num, Truth, all, some};
use itertools::Itertools;

/// How many registers there are. Each stands for all that the two instructions treat alike, and there are 16 ways.
const REGISTERS: usize = 16;

/// What an instruction touches.
pub(super) struct Uses {
    pub reads: Vec<Truth>,
    pub writes: Vec<Truth>,
    pub loads: Truth,
    pub stores: Truth,
}

impl Uses {
    pub fn any() -> Uses {
        let flags = |name| (0..REGISTERS).map(|_| Truth::any(name)).collect();
        let (reads, writes) = (flags("reads"), flags("writes"));
        Uses { reads, writes, loads: Truth::any("loads"), stores: Truth::any("stores") }
    }

    /// The dependence test. Without `minds_writes`, it overlooks a register that both write.
    pub fn may_pass(&self, other: &Uses, may_alias: Truth, minds_writes: bool) -> Truth {
        let meet = |left: &[Truth], right: &[Truth]| some(left.iter().zip(right).map(|(&left, &right)| left & right));
        let in_memory = may_alias & (self.stores & (other.loads | other.stores) | self.loads & other.stores);
        let both_write = meet(&self.writes, &other.writes) & minds_writes;
        !(in_memory | both_write | meet(&self.writes, &other.reads) | meet(&self.reads, &other.writes))
    }
}

/// Whether two instructions leave the same registers and memory in either order, and what is known of them.
pub(super) fn commute(pair: [&Uses; 2], same_address: Truth) -> (Truth, Truth) {
    let registers = pair[0].reads.len();
    // After the registers come the first instruction's word of memory and the second's, if that is another.
    let word = |which: usize, at: usize| Truth::from(at == registers).iff(same_address | (which == 0));
    let reads =
        |which: usize, at: usize| pair[which].reads.get(at).copied().unwrap_or(pair[which].loads & word(which, at));
    let writes =
        |which: usize, at: usize| pair[which].writes.get(at).copied().unwrap_or(pair[which].stores & word(which, at));
    let unknowns = |name| (0..registers + 2).map(|_| Num::any(name)).collect_vec();
    let run = |which: usize, state: &[Num]| {
        let results = unknowns("result");
        ((0..state.len()).map(|at| writes(which, at).pick(results[at], state[at])).collect_vec(), results)
    };
    let start = unknowns("start");
    let firsts = [0, 1].map(|which| run(which, &start));
    let seconds = [0, 1].map(|which| run(which, &firsts[1 - which].0));
    let equal = |left: &[Num], right: &[Num]| all(left.iter().zip(right).map(|(&left, &right)| left.is(right)));
    let is_function = |which: usize| {
        let same_inputs =
            all((0..start.len()).map(|at| reads(which, at).implies(start[at].is(firsts[1 - which].0[at]))));
        same_inputs.implies(equal(&firsts[which].1, &seconds[which].1))
    };
    (equal(&seconds[0].0, &seconds[1].0), is_function(0) & is_function(1))
}
