//! Runs a function and its rewritten twin in the simulator, and compares what they load and store.
//!
//! This shares nothing with `validate`. A value is a hash of how it was computed, and a result reaches its register
//! only when the simulator completes its operation, so a missing wait shows as a stale value. Each memory is one
//! cell that every write to it stirs, so a load that has crossed a store sees another value. Merged accesses have
//! other hashes than their parts, and are beyond it.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::hash::{DefaultHasher, Hash, Hasher};
use waitless_ir::{Field, Function, Inst, Reg, Rules, Site, Trait};
use waitless_verify::needless::is_filler;
use waitless_verify::simulate::{Flight, Operation};
use waitless_verify::{Options, with_flat_assumption};

/// How many instructions one run takes at most.
const LENGTH: usize = 4000;

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

struct Run<'a> {
    function: &'a Function,
    rules: &'a Rules,
    flight: Flight<'a>,
    registers: Vec<u64>,
    memories: [u64; 8],
    /// The results on their way: when each was issued, its instruction and its value.
    arriving: Vec<(u32, &'a Inst, u64)>,
    time: u32,
    rng: ChaCha8Rng,
}

impl<'a> Run<'a> {
    fn new(function: &'a Function, rules: &'a Rules, seed: u64) -> Run<'a> {
        let (flight, rng) = (Flight::new(function, rules, false), ChaCha8Rng::seed_from_u64(seed));
        let registers = Reg::ALL.word_range().map(hash).collect();
        Run { function, rules, flight, registers, memories: [0; 8], arriving: Vec::new(), time: 0, rng }
    }

    /// A result keeps the bits and lanes that it does not write, so it depends on the old value too.
    fn write(&mut self, inst: &Inst, value: u64) {
        for word in inst.writes().flat_map(Reg::word_range).map(usize::from) {
            self.registers[word] = hash((value, word, self.registers[word]));
        }
    }

    fn is_arriving(&self, time: u32) -> bool {
        let writes = |it: &Operation| self.rules.events[usize::from(it.event)].results.is_some();
        self.flight
            .pending()
            .any(|it| it.time == time && writes(it) && self.rules.events[usize::from(it.event)].is_access)
    }

    fn land(&mut self) {
        for (time, inst, value) in std::mem::take(&mut self.arriving) {
            if self.is_arriving(time) { self.arriving.push((time, inst, value)) } else { self.write(inst, value) }
        }
    }

    /// Runs a block, and returns its trace: each access and branch with all that it read, in no order.
    fn block(&mut self, block: usize) -> Vec<u64> {
        let (function, rules, mut trace) = (self.function, self.rules, Vec::new());
        for index in function.blocks[block].insts.clone() {
            let (inst, site) = (&function.insts[index], Site::new(function, index));
            self.time += 1;
            self.flight.wait(index, &mut |ready| self.rng.random_range(0..ready.len()));
            self.land();
            let (touched, written) =
                (rules.value(rules.classes.memories, site), rules.value(rules.classes.written_memories, site));
            let operands =
                inst.operands.iter().filter(|it| !(it.written || inst.is(Trait::Branch) && it.field == Field::Simm16));
            let read = |reg: Reg| hash(&self.registers[usize::from(reg.first_word())..][..reg.word_count().into()]);
            let sources: Vec<u64> = operands.map(|it| it.reg().map_or(hash(it.value), read)).collect();
            let seen: Vec<u64> = (0..8).filter(|bit| touched >> bit & 1 == 1).map(|bit| self.memories[bit]).collect();
            let value = hash((inst.opcode.id, inst.dual.map(|it| it.id), sources, seen));
            self.flight.issue(index, self.time, &mut |ready| self.rng.random_range(0..ready.len()));
            if is_filler(inst, rules) || inst.is(Trait::Meta) || rules.holds(rules.classes.cache_control, site) {
                continue;
            }
            (0..8).filter(|bit| written >> bit & 1 == 1).for_each(|bit| self.memories[bit] = value);
            trace
                .extend((rules.holds(rules.classes.memory_operation, site) || inst.is(Trait::Branch)).then_some(value));
            self.arriving.push((self.time, inst, value));
            self.land();
        }
        trace.sort_unstable();
        trace
    }
}

/// The first line of a block in which the two differ, on one of `runs` random paths with random completions.
pub fn first_difference(before: &Function, after: &Function, rules: &Rules, runs: u64) -> Option<u32> {
    let [before, after] = [before, after].map(|it| with_flat_assumption(it, rules, &Options::default()));
    (0..runs).find_map(|seed| {
        let (mut old, mut new) = (Run::new(&before, rules, seed), Run::new(&after, rules, !seed));
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let path = std::iter::successors(Some(0), |&block| before.blocks[block].successors.choose(&mut rng).copied());
        let block =
            path.take(LENGTH).find(|&block| old.time < LENGTH as u32 && old.block(block) != new.block(block))?;
        Some(before.insts.get(before.blocks[block].insts.start).map_or(before.line, |inst| inst.line))
    })
}
