//! What a fence that AFTER has lowered demands of it.
//!
//! The fence is put back between the two effects that it stood between, as a release and an acquire, and the rules of
//! the ordering family then say whether the waits and cache operations around it do its work. Any place between
//! those effects is as good as any other, so it is enough that one of them passes.

use super::findings::Stretch;
use crate::{Machine, Options, hazards};
use itertools::Itertools;
use waitless_ir::{Class, Function, Inst, Ordering, Rules};

/// A release, an acquire, or what stands for a wait for copies into LDS.
struct Half {
    fence: Inst,
    /// The places yet to try, each a block and the instruction that it goes before. The current one is last.
    places: Vec<(usize, usize)>,
}

fn halves(stretch: &Stretch, before: &Function, after: &Function, rules: &Rules) -> Vec<Half> {
    let (fence, end) = (&before.insts[stretch.inst], (stretch.block, stretch.end));
    let is_last = after.blocks[stretch.block].insts.contains(&stretch.end)
        && rules.meaning(&after.insts[stretch.end]).is(Class::ProgramEnd);
    // The end of the program completes everything, so only an invalidate can still be owed there.
    let Some(memory) = fence.memory.as_deref() else {
        return Vec::from_iter((!is_last).then(|| Half { fence: fence.clone(), places: vec![end] }));
    };
    let invalidates = |&index: &usize| rules.meaning_at(after, index).is(Class::Invalidate);
    let runs = stretch.between.chunk_by(|this, next| invalidates(this) == invalidates(next)).map(|run| run[0]);
    let places = runs.filter(invalidates).map(|index| (after.block_of(index), index)).collect_vec();
    // An acquire most likely stands before the last invalidate, and a release after all waits.
    let wanted =
        [(Ordering::Acquire, [&[end], &places[..]].concat()), (Ordering::Release, [&places[..], &[end]].concat())];
    let half = |(ordering, places)| {
        let mut half = fence.clone();
        half.memory = Some(Box::new(waitless_ir::Memory { ordering, ..memory.clone() }));
        Half { fence: half, places }
    };
    let is_owed = |ordering| {
        (memory.ordering == ordering || memory.ordering >= Ordering::AcqRel)
            && !(is_last && ordering == Ordering::Release)
    };
    wanted.into_iter().filter(|&(ordering, _)| is_owed(ordering)).map(half).collect()
}

/// AFTER with the halves in their current places, and the index that each has there.
fn place(after: &Function, halves: &[Half]) -> (Function, Vec<usize>) {
    let by_place = halves.iter().enumerate().filter_map(|(at, half)| Some((*half.places.last()?, at))).into_group_map();
    let (mut indices, mut count, mut contents) = (vec![0; halves.len()], 0, Vec::new());
    for (number, block) in after.blocks.iter().enumerate() {
        let mut content = Vec::new();
        for index in block.insts.start..=block.insts.end {
            let next = block.insts.contains(&index).then(|| &after.insts[index]);
            let line = next.or(after.insts[..index].last()).map_or(after.line, |it| it.line);
            for &at in by_place.get(&(number, index)).into_iter().flatten() {
                indices[at] = count + content.len();
                content.push(halves[at].fence.clone().on_line(line));
            }
            content.extend(next.cloned());
        }
        count += content.len();
        contents.push(content);
    }
    (after.with_blocks(contents), indices)
}

/// AFTER with the fences put back, and for each its line there and its line in BEFORE.
pub fn restore(
    stretches: &[Stretch],
    before: &Function,
    after: &Function,
    rules: &Rules,
    options: &Options,
) -> (Function, Vec<(u32, u32)>) {
    let mut halves = stretches.iter().flat_map(|stretch| halves(stretch, before, after, rules)).collect_vec();
    loop {
        let (function, indices) = place(after, &halves);
        let mut has_moved = false;
        if halves.iter().any(|it| it.places.len() > 1) {
            let found = hazards(&Machine::new(&function, rules), options).hazards;
            for (half, &index) in halves.iter_mut().zip(&indices).filter(|(half, _)| half.places.len() > 1) {
                if found.iter().any(|it| it.is_error(rules) && (it.consumer == index || it.producer == Some(index))) {
                    half.places.pop();
                    has_moved = true;
                }
            }
        }
        if !has_moved {
            let lines =
                halves.iter().zip(indices).map(|(half, index)| (function.insts[index].line, half.fence.line)).collect();
            return (function, lines);
        }
    }
}

/// The function with a real wait for each one that stands for a wait for all copies into LDS.
/// That wait completes other loads too, so only what `check` then says of the copies counts.
pub fn with_copy_waits(function: &Function, rules: &Rules) -> Function {
    let mut changed = function.clone();
    let copy = function.insts.iter().find(|it| rules.meaning(it).is(Class::LdsDma));
    let events = copy.into_iter().flat_map(|it| rules.meaning(it).raises().iter());
    let counter = events.map(|it| &rules.events[it]).find(|it| it.is_access).map(|it| (it.counter, 0));
    if let Some(wait) = rules.wait_insts(counter.as_slice()).pop() {
        for inst in changed.insts.iter_mut().filter(|it| rules.meaning(it).is(Class::WaitsForCopies)) {
            *inst = wait.clone().on_line(inst.line);
        }
    }
    changed
}
