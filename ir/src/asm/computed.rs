//! Jumps and calls to addresses that a function computes, and subroutines with a convention of their own.
//!
//! A first pass follows addresses along all paths, which gives each jump its targets. A subroutine would then return to
//! all its callers. So a second pass gives each block a copy for each address that a later return takes. The function
//! that results has only jumps, and no path that returns to another call than it came from.

use super::addresses::{Address, Held, Holdings, Knob};
use super::jumps::{Jump, Walk};
use crate::{Block, Field, Graph, Inst, PC_REACH, Reg, Role, Trait};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The most values that one register may hold at one place.
const MOST_VALUES: usize = 4096;
/// The most instructions that a function may have with the copies of its subroutines.
pub(super) const MOST_COPIED: usize = 2_000_000;

/// What the first pass has found. Lines are those of the section.
#[derive(Default)]
pub(super) struct Computed {
    /// Where each jump, call and decided branch leads.
    pub targets: BTreeMap<usize, BTreeSet<usize>>,
    /// The addresses that are jumped to, each with its line.
    pub aims: BTreeMap<Address, usize>,
    /// The lines that work with addresses.
    pub arithmetic: BTreeSet<usize>,
    /// The program counters and the constants that are used for something else too, by their lines.
    pub escaped: BTreeSet<usize>,
    /// The jumps that may take an address which is not known.
    doubtful: BTreeSet<usize>,
}

impl Computed {
    /// Whether nothing but these jumps depends on how far an address lies from its program counter.
    pub fn is_private(&self, address: &Address) -> bool {
        [Some(address.base), address.knob.map(|it| it.line)].iter().flatten().all(|it| !self.escaped.contains(it))
    }
}

fn target_register(inst: &Inst) -> Option<Reg> {
    inst.reg(Field::Src0).filter(|it| {
        inst.jumps() && it.word_count() == 2 && !inst.plays(Role::AddPc) && !inst.plays(Role::LeaveTrapHandler)
    })
}

/// The lines that a jump may lead to, and whether it may also lead elsewhere.
struct Targets {
    known: Vec<(Address, usize)>,
    is_complete: bool,
}

impl Walk<'_, '_> {
    fn step(&self, holdings: &mut Holdings, at: usize) -> bool {
        let lines = &self.code.lines;
        let near = &lines[at.saturating_sub(2 * PC_REACH)..lines.len().min(at + PC_REACH)];
        let reads_address = || holdings.read_by(&lines[at].inst).any(|it| matches!(it, Held::Low(_) | Held::High));
        let takes_constants =
            lines[at].inst.is(Trait::Salu) && (reads_address() || near.iter().any(|it| it.inst.plays(Role::GetPc)));
        holdings.step(&lines[at], at, takes_constants, &self.extent())
    }

    fn targets_of(&self, register: Reg, holdings: &Holdings) -> Targets {
        let line = |held: &Held| match *held {
            Held::Low(address) if address.knob.is_none() => Some((address, address.base + 1)),
            Held::Low(address) => Some((address, self.at_address(address.place)?)),
            _ => None,
        };
        let low = holdings.word(register.first_word());
        // A function is called by the convention, and is checked by itself.
        let known =
            low.iter().filter_map(line).filter(|&(_, at)| at < self.code.lines.len() && !self.starts[at]).collect_vec();
        let is_complete = known.len() == low.len() && holdings.word(register.first_word() + 1) == [Held::High].into();
        Targets { known, is_complete }
    }

    /// Follows the addresses of the function that starts on a line. There is nothing if they are too many.
    pub fn computed(&self, start: usize, is_kernel: bool) -> Option<Computed> {
        let (lines, mut found) = (&self.code.lines, Computed::default());
        let (mut before, mut work) = (FxHashMap::from_iter([(start, Holdings::default())]), BTreeSet::from([start]));
        let mut ways: BTreeMap<usize, BTreeSet<Option<bool>>> = BTreeMap::new();
        while let Some(mut at) = work.pop_first() {
            let mut holdings = before[&at].clone();
            // The register of a jump holds, at each target, only the address of that.
            let mut taken = None;
            let next = loop {
                let Some(inst) = lines.get(at).map(|it| &it.inst) else { break Vec::new() };
                let onward = (!self.walls[at + 1]).then_some(at + 1);
                let targets = target_register(inst).map(|register| self.targets_of(register, &holdings));
                let (is_taken, read) = (holdings.is_taken(inst), holdings.read_by(inst).collect_vec());
                let is_jump_within = targets.as_ref().is_some_and(|it| !it.known.is_empty());
                if !self.step(&mut holdings, at) && !is_jump_within && is_taken.is_none()
                    || targets.is_some() && !is_jump_within
                {
                    found.escaped.extend(read.iter().flat_map(sources));
                } else if !read.is_empty() {
                    found.arithmetic.insert(at);
                }
                if let Some(Targets { known, is_complete }) = targets {
                    found.doubtful.extend((!is_complete).then_some(at));
                    if is_jump_within {
                        found.targets.entry(at).or_default().extend(known.iter().map(|&(_, line)| line));
                        found.aims.extend(known.iter().copied());
                        let register = target_register(inst).filter(|it| !inst.writes().any(|own| own.overlaps(*it)));
                        let by_target = known.into_iter().map(|(address, line)| (line, address)).into_group_map();
                        // To go on behind a call at once finds all calls of a subroutine before it is followed.
                        let next = by_target.keys().copied().chain(onward.filter(|_| inst.is(Trait::Call))).collect();
                        taken = register.map(|it| (it.first_word(), by_target));
                        break next;
                    }
                } else if let Some(target) = self.subroutine_called_by(at) {
                    found.targets.entry(at).or_default().insert(target);
                    break vec![target];
                }
                if inst.is(Trait::Call) {
                    found.escaped.extend(std::mem::take(&mut holdings).all().flat_map(sources));
                } else if inst.jumps() || inst.is(Trait::NoFallThrough) || inst.is(Trait::Returns) {
                    let target =
                        if let Jump::To(target) = self.jump_within(at, is_kernel) { Some(target) } else { None };
                    ways.entry(at).or_default().insert(is_taken);
                    let onward = onward.filter(|_| !inst.is(Trait::NoFallThrough) && is_taken != Some(true));
                    break target.filter(|_| is_taken != Some(false)).into_iter().chain(onward).collect();
                }
                match onward {
                    Some(next) if !self.joins[next] && !before.contains_key(&next) => at = next,
                    _ => break Vec::from_iter(onward),
                }
            };
            if holdings.largest_set() > MOST_VALUES {
                return None;
            }
            for next in next {
                let narrowed =
                    taken.as_ref().and_then(|(word, all)| Some(holdings.with(*word, all.get(&next)?.iter().copied())));
                let (holdings, is_new) = (narrowed.as_ref().unwrap_or(&holdings), !before.contains_key(&next));
                if before.entry(next).or_insert_with(|| holdings.clone()).join(holdings) || is_new {
                    work.insert(next);
                }
            }
        }
        // Tensile tests the sign of a distance, and has code for both signs.
        for (at, is_taken) in
            ways.into_iter().filter_map(|(at, ways)| Some((at, ways.into_iter().exactly_one().ok()??)))
        {
            let target = if let Jump::To(target) = self.jump_within(at, is_kernel) { target } else { continue };
            found.targets.extend((target != at + 1).then(|| (at, [if is_taken { target } else { at + 1 }].into())));
        }
        let is_in_subroutine = |at: &usize| !found.targets.contains_key(at) && !lines[*at].inst.is(Trait::Call);
        let calls = found.targets.keys().any(|&at| lines[at].inst.is(Trait::Call));
        let has_lost_return =
            calls && found.doubtful.iter().any(is_in_subroutine) && (is_kernel || !self.returns_at_all(&found));
        (!has_lost_return).then(|| if found.aims.is_empty() && !calls { Computed::default() } else { found })
    }

    /// Whether the address behind each call is one that a jump takes.
    fn returns_at_all(&self, found: &Computed) -> bool {
        let bases: BTreeSet<usize> = found.aims.keys().map(|it| it.base).collect();
        found.targets.keys().filter(|&&at| self.code.lines[at].inst.is(Trait::Call)).all(|at| bases.contains(at))
    }

    /// The words whose values a later return takes, at the start of each block.
    fn return_words(&self, lines: &[usize], blocks: &[Block], computed: &Computed) -> Vec<BTreeSet<u16>> {
        let graph = Graph::new(blocks.iter().map(|it| it.successors.clone()).collect());
        let (mut live, mut work) = (vec![BTreeSet::new(); blocks.len()], BTreeSet::from_iter(0..blocks.len()));
        while let Some(block) = work.pop_last() {
            let mut words: BTreeSet<u16> = blocks[block].successors.iter().flat_map(|&it| &live[it]).copied().collect();
            for &at in lines[blocks[block].insts.clone()].iter().rev() {
                let (inst, count) = (&self.code.lines[at].inst, words.len());
                words.retain(|word| !inst.writes().any(|it| it.word_range().contains(word)));
                let returns = !inst.is(Trait::Call) && computed.targets.get(&at).is_some_and(|it| it.len() > 1);
                if returns || words.len() < count && !inst.is(Trait::Call) && computed.arithmetic.contains(&at) {
                    words.extend(inst.reads().filter(|it| Reg::SCALARS.contains(*it)).map(Reg::first_word));
                }
            }
            if words != live[block] {
                live[block] = words;
                work.extend(&graph.predecessors[block]);
            }
        }
        live
    }

    /// Gives each subroutine a copy for each of its calls. `lines` has the line of each instruction of the blocks.
    ///
    /// Fails with the line of a jump that may lead anywhere, or with none if the copies are too many.
    pub fn unshared(
        &self,
        lines: &[usize],
        blocks: &[Block],
        computed: &Computed,
    ) -> Result<(Vec<usize>, Vec<Block>), Option<usize>> {
        let live = self.return_words(lines, blocks, computed);
        let context = |block: usize, holdings: &Holdings| {
            let places = |&word: &u16| {
                holdings
                    .word(word)
                    .iter()
                    .filter_map(|it| if let Held::Low(it) = it { Some(it.place) } else { None })
                    .collect_vec()
            };
            (block, live[block].iter().map(places).collect_vec())
        };
        let entry = context(0, &Holdings::default());
        let (mut copies, mut work) =
            (BTreeMap::from([(entry.clone(), (Holdings::default(), Vec::new()))]), BTreeSet::from([entry.clone()]));
        let mut size = 0;
        while let Some(copy) = work.pop_first() {
            let (block, mut holdings) = (&blocks[copy.0], copies[&copy].0.clone());
            let mut successors = block.successors.to_vec();
            for &at in &lines[block.insts.clone()] {
                let (inst, is_within) = (&self.code.lines[at].inst, computed.targets.contains_key(&at));
                if let Some(register) = target_register(inst).filter(|_| is_within) {
                    let targets =
                        Some(self.targets_of(register, &holdings)).filter(|it| it.is_complete).ok_or(Some(at))?;
                    let first = |&next: &usize| lines.get(blocks[next].insts.start).copied();
                    successors.retain(|next| targets.known.iter().any(|&(_, line)| Some(line) == first(next)));
                    if targets.known.iter().map(|&(_, line)| line).unique().count() != successors.len() {
                        return Err(Some(at));
                    }
                } else if is_within && !inst.is(Trait::Call) && holdings.is_taken(inst) != Some(block.taken.is_some()) {
                    return Err(Some(at));
                }
                self.step(&mut holdings, at);
                if inst.is(Trait::Call) && !is_within {
                    holdings = Holdings::default();
                }
            }
            let successors = successors.into_iter().map(|next| context(next, &holdings)).collect_vec();
            for next in &successors {
                let is_new = !copies.contains_key(next);
                size += usize::from(is_new) * blocks[next.0].insts.len();
                if copies.entry(next.clone()).or_insert_with(|| (holdings.clone(), Vec::new())).0.join(&holdings)
                    || is_new
                {
                    work.insert(next.clone());
                }
            }
            if size > MOST_COPIED || holdings.largest_set() > MOST_VALUES {
                return Err(None);
            }
            copies.entry(copy).and_modify(|(_, own)| *own = successors);
        }
        // A copy stands before the code that it returns to, or else where its block does.
        let (mut reached, mut work) = (BTreeSet::new(), vec![&entry]);
        while let Some(copy) = work.pop() {
            work.extend(reached.insert(copy).then(|| &copies[copy].1).into_iter().flatten());
        }
        let place = |(block, places): &(usize, Vec<Vec<u64>>)| {
            let own = lines.get(blocks[*block].insts.start).and_then(|&at| self.code.lines[at].place);
            let behind = places.iter().flatten().next().copied();
            (*block > 0, behind.or(own).unwrap_or(u64::MAX), behind.is_none())
        };
        let order = reached.into_iter().sorted_by_key(|&it| (*it != entry, place(it))).collect_vec();
        let numbers: FxHashMap<_, usize> = order.iter().copied().zip(0..).collect();
        let (mut copied_lines, mut copied_blocks) = (Vec::new(), Vec::new());
        for copy in order {
            let (block, successors) = (&blocks[copy.0], &copies[copy].1);
            let insts = copied_lines.len()..copied_lines.len() + block.insts.len();
            copied_lines.extend(&lines[block.insts.clone()]);
            let is_computed = lines[block.insts.clone()]
                .last()
                .is_some_and(|&at| target_register(&self.code.lines[at].inst).is_some());
            let only = successors.iter().exactly_one().ok().filter(|_| is_computed);
            let taken = only.or(successors.iter().find(|it| Some(it.0) == block.taken)).map(|it| numbers[it]);
            copied_blocks.push(Block {
                insts,
                successors: successors.iter().map(|it| numbers[it]).collect(),
                taken,
                ..block.clone()
            });
        }
        Ok((copied_lines, copied_blocks))
    }
}

/// The lines whose program counter or constant has gone into a value.
fn sources(held: &Held) -> impl Iterator<Item = usize> + use<> {
    let line = |knob: Option<Knob>| knob.map(|it| it.line);
    let lines = match *held {
        Held::Low(address) => [Some(address.base), line(address.knob)],
        Held::Number(_, knob) => [None, line(knob)],
        _ => [None, None],
    };
    lines.into_iter().flatten()
}
