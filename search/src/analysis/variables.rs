//! Takes the registers out of a function: finds the write that each read sees, and joins them into variables.
//!
//! A vector instruction writes only its active lanes. A read that may have other lanes sees the write before that too,
//! so all three share a variable. What is known of lanes comes from `validate`, which can therefore prove any change of
//! registers that keeps the variables apart.

use crate::analysis::draft::{Draft, File, Variable, VariableId, Words};
use crate::analysis::facts::Motion;
use crate::analysis::pending::Needs;
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use waitless_ir::semantics::Place;
use waitless_ir::{Class, Field, Inst, Mark, Operand, Reg, Role, Trait, Value};
use waitless_verify::validate::{LaneSet, Lanes};

index_vec::define_index_type! { pub(crate) struct DefinitionId = u32; }

pub(crate) type Definitions = SmallVec<[DefinitionId; 4]>;

/// A place between two instructions, by the index of the later one. That may be the end of the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub block: usize,
    pub index: usize,
}

/// How much of a word a write replaces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    All,
    Lanes(LaneSet),
    Some,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// It is there when the function starts.
    Entry,
    /// It differs between the ways into its block.
    Join,
    Write {
        index: usize,
        extent: Extent,
        older: Option<DefinitionId>,
    },
}

/// What a word holds from some place on.
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub place: Place,
    pub block: usize,
    pub source: Source,
    pub variable: VariableId,
    pub is_read: bool,
    /// Whether something reads it that is no operand with just this one write behind it.
    pub is_shared: bool,
    file: File,
    is_pinned: bool,
    /// Whether a read sees it and the definition before it.
    is_passed: bool,
    /// Another of its variable; following these ends at the one that stands for the variable.
    leader: DefinitionId,
}

impl Definition {
    /// The instruction that writes it.
    pub fn writer(&self) -> Option<usize> {
        if let Source::Write { index, .. } = self.source { Some(index) } else { None }
    }
}

pub(crate) struct Variables<'a> {
    pub needs: &'a Needs<'a>,
    pub lanes: Lanes,
    pub all: IndexVec<VariableId, Variable>,
    pub definitions: IndexVec<DefinitionId, Definition>,
    /// For each instruction and operand, the definitions that it reads or makes.
    pub operands: Vec<Vec<Definitions>>,
    /// Each instruction as it is written.
    pub drafts: Vec<Draft>,
    /// For each block, what the code that is not shown behind it may read.
    pub leaving: Vec<Vec<VariableId>>,
    /// For each instruction, whether it must keep its registers and its place.
    pub stays: Vec<bool>,
    /// The number of each word that is written more than once, or is physical.
    slots: FxHashMap<Place, usize>,
    /// What each such word holds at the start and at the end of each block, and its writes by their indices.
    entries: Vec<Vec<DefinitionId>>,
    exits: Vec<Vec<DefinitionId>>,
    writes: Vec<Vec<(usize, DefinitionId)>>,
    /// The definitions of the other words.
    singles: FxHashMap<Place, DefinitionId>,
}

/// The words of an operand that are followed.
fn followed(operand: &Operand) -> impl Iterator<Item = Place> + use<> {
    let is_hidden = |reg: Reg| reg.overlaps(Reg::EXEC) || reg == Reg::MODE;
    let is_implied = operand.field == Field::Implicit && !operand.written && operand.reg().is_some_and(is_hidden);
    operand.value.places().filter(move |_| !is_implied)
}

fn file_of(place: Place) -> File {
    if let Place::Physical(word) = place { File::of(Value::Reg(Reg::words(word, 1))) } else { File::Special }
}

/// The instructions that must keep their registers and their places.
fn staying(needs: &Needs) -> Vec<bool> {
    let (insts, mut stays) = (&needs.function.insts, vec![true; needs.function.insts.len()]);
    for unit in needs.units.iter().flatten().filter(|it| !it.is_fixed) {
        // A program counter that stayed behind in a register would depend on the size of all code before it.
        let is_anchored = unit.insts.clone().any(|index| needs.facts[index].anchor);
        for index in unit.insts.clone().filter(|_| !is_anchored) {
            // Where the first half overwrites a source of the second, the proof accepts only the input's own registers.
            let operands = || insts[index].operands.iter().filter_map(|it| Some((it, it.reg()?)));
            let is_read = |result: Reg| operands().any(|(it, reg)| it.second && !it.written && reg.overlaps(result));
            let clobbers = operands().any(|(it, reg)| it.written && !it.second && is_read(reg));
            stays[index] = clobbers || needs.context.classifier.is(Motion::KeepsRegisters, &insts[index]);
        }
    }
    stays
}

impl<'a> Variables<'a> {
    /// None if the function may touch registers that its text does not name, or has a loop with two entries.
    pub fn new(needs: &'a Needs<'a>) -> Option<Variables<'a>> {
        let (function, context) = (needs.function, needs.context);
        let hides =
            |it: &Inst| it.operands.iter().any(|it| it.indexed) || context.classifier.is(Motion::HidesRegisters, it);
        if function.insts.iter().any(hides) || context.timer.nest.loops.iter().any(|it| !it.is_natural) {
            return None;
        }
        let operands = || function.insts.iter().flat_map(|inst| inst.operands.iter().chain(&inst.listed));
        let written = operands().filter(|it| it.written).flat_map(followed).counts();
        let has_slot = |place: &Place| matches!(place, Place::Physical(_)) || written.get(place) > Some(&1);
        let usable = context.files.iter().flat_map(|file| Value::Reg(*file).places());
        let places = operands().flat_map(followed).filter(has_slot).chain(usable).unique().collect_vec();
        let mut variables = Variables {
            needs,
            lanes: Lanes::of(function, context.rules)?,
            all: IndexVec::new(),
            definitions: IndexVec::new(),
            operands: function.insts.iter().map(|inst| vec![Definitions::new(); inst.operands.len()]).collect(),
            drafts: Vec::new(),
            leaving: Vec::new(),
            stays: staying(needs),
            slots: places.iter().copied().zip(0..).collect(),
            entries: vec![Vec::new(); function.blocks.len()],
            exits: vec![Vec::new(); function.blocks.len()],
            writes: vec![Vec::new(); places.len()],
            singles: FxHashMap::default(),
        };
        let start = places.iter().map(|&place| variables.define(place, file_of(place), 0, Source::Entry)).collect_vec();
        let mut unseen = vec![Vec::new(); function.insts.len()];
        for &block in &needs.machine.graph.order {
            let mut row = variables.enter(block, &start);
            variables.entries[block].clone_from(&row);
            for index in function.blocks[block].insts.clone() {
                unseen[index] = variables.step(&mut row, Site { block, index });
            }
            variables.exits[block] = row;
        }
        variables.writes.iter_mut().for_each(|writes| writes.sort_unstable());
        variables.connect(&start, unseen);
        Some(variables)
    }

    /// The lanes in which an instruction reads its vector operands; none if it may read any.
    pub fn read_lanes(&self, index: usize) -> Option<LaneSet> {
        let (meaning, active) = (self.needs.machine.meaning(index), self.lanes.before[index]);
        let is_copy = meaning.inst.plays(Role::Copy) || meaning.inst.plays(Role::RegSequence);
        active.filter(|_| is_copy || meaning.is(Class::LaneWise) || self.fills_all_lanes(index))
    }

    fn fills_all_lanes(&self, index: usize) -> bool {
        self.lanes.launched == self.lanes.before[index] && self.needs.machine.meaning(index).is(Class::FillsAllLanes)
    }

    /// The lanes that are active at a site.
    pub fn lanes_at(&self, Site { block, index }: Site) -> Option<LaneSet> {
        if index < self.needs.function.blocks[block].insts.end {
            self.lanes.before[index]
        } else {
            self.lanes.at_ends[block]
        }
    }

    /// Whether a read in some lanes sees nothing but a write of this extent.
    pub fn covers(&self, extent: Extent, read: Option<LaneSet>) -> bool {
        match extent {
            Extent::All => true,
            Extent::Lanes(written) => read.is_some_and(|read| self.lanes.covers(written, read)),
            Extent::Some => false,
        }
    }

    /// Whether the register of a definition still holds it at a site that it dominates.
    pub fn holds(&self, definition: DefinitionId, site: Site) -> bool {
        let Some(&slot) = self.slots.get(&self.definitions[definition].place) else { return true };
        let (writes, start) = (&self.writes[slot], self.needs.function.blocks[site.block].insts.start);
        let last = writes[..writes.partition_point(|&(index, _)| index < site.index)].last();
        last.filter(|&&(index, _)| index >= start).map_or(self.entries[site.block][slot], |&(_, it)| it) == definition
    }

    fn define(&mut self, place: Place, file: File, block: usize, source: Source) -> DefinitionId {
        let is_pinned = file == File::Special || self.needs.context.is_mir() && matches!(place, Place::Physical(_));
        let (leader, variable, [is_read, is_shared, is_passed]) =
            (self.definitions.next_idx(), VariableId::new(0), [false; 3]);
        self.definitions.push(Definition {
            place,
            block,
            source,
            variable,
            is_read,
            is_shared,
            file,
            is_pinned,
            is_passed,
            leader,
        })
    }

    fn hands_over(&self, index: usize) -> bool {
        let meaning = self.needs.machine.meaning(index);
        meaning.is(Class::RunsOtherCode) || meaning.inst.is(Trait::Returns) && !meaning.is(Class::ProgramEnd)
    }

    /// What each slot holds on the edges into a block, as far as they have been followed.
    fn arrivals<'s>(
        &'s self,
        block: usize,
        start: &'s [DefinitionId],
    ) -> impl Iterator<Item = &'s [DefinitionId]> + Clone {
        let exits = self.needs.machine.graph.predecessors[block].iter().map(|&from| &self.exits[from][..]);
        (block == 0).then_some(start).into_iter().chain(exits.filter(|row| !row.is_empty()))
    }

    fn enter(&mut self, block: usize, start: &[DefinitionId]) -> Vec<DefinitionId> {
        let (function, nest) = (self.needs.function, &self.needs.context.timer.nest);
        let mut row = self.arrivals(block, start).next().unwrap_or(start).to_vec();
        let mut differs = vec![false; row.len()];
        for other in self.arrivals(block, start).skip(1) {
            differs.iter_mut().zip(other.iter().zip(&row)).for_each(|(differs, (this, that))| *differs |= this != that);
        }
        let headed = nest.around(block).map(|at| &nest.loops[at]).filter(|it| it.header == block);
        for index in headed.flat_map(|it| &it.nodes).flat_map(|&it| function.blocks[it].insts.clone()) {
            let inst = &function.insts[index];
            let written = inst.operands.iter().chain(&inst.listed).filter(|it| it.written).flat_map(followed);
            written.filter_map(|place| self.slots.get(&place)).for_each(|&slot| differs[slot] = true);
            if self.hands_over(index) {
                differs.fill(true);
            }
        }
        for slot in differs.into_iter().positions(|it| it) {
            let Definition { place, file, .. } = self.definitions[row[slot]];
            row[slot] = self.define(place, file, block, Source::Join);
        }
        row
    }

    fn read(&mut self, row: &[DefinitionId], place: Place, file: File) -> DefinitionId {
        let known = self.slots.get(&place).map(|&slot| row[slot]).or_else(|| self.singles.get(&place).copied());
        let definition = known.unwrap_or_else(|| self.define(place, file, 0, Source::Entry));
        self.definitions[definition].file = file;
        definition
    }

    fn write(
        &mut self,
        row: &mut [DefinitionId],
        place: Place,
        file: File,
        site: Site,
        extent: Extent,
    ) -> DefinitionId {
        let slot = self.slots.get(&place).copied();
        let source = Source::Write { index: site.index, extent, older: slot.map(|slot| row[slot]) };
        let definition = self.define(place, file, site.block, source);
        match slot {
            Some(slot) => {
                row[slot] = definition;
                self.writes[slot].push((site.index, definition));
            }
            None => _ = self.singles.insert(place, definition),
        }
        definition
    }

    fn extent(&self, index: usize, result: &Operand) -> Extent {
        let (meaning, has_lanes) = (self.needs.machine.meaning(index), File::of(result.value).has_lanes());
        let is_copy = meaning.inst.plays(Role::Copy) || meaning.inst.plays(Role::RegSequence);
        match self.lanes.before[index] {
            _ if self.fills_all_lanes(index) => Extent::All,
            _ if result.value.half().is_some() || meaning.inst.is(Trait::Meta) => Extent::Some,
            _ if meaning.is(Class::KeepsOldBits) && (has_lanes || !meaning.inst.is(Trait::Valu)) => Extent::Some,
            _ if !has_lanes => Extent::All,
            Some(active) if is_copy || !meaning.is(Class::WritesAnyLane) => Extent::Lanes(active),
            _ => Extent::Some,
        }
    }

    /// Takes a row across an instruction. Returns the definitions that it reads or may change without naming them.
    fn step(&mut self, row: &mut [DefinitionId], site @ Site { index, .. }: Site) -> Vec<DefinitionId> {
        let (inst, hands_over) = (&self.needs.function.insts[index], self.hands_over(index));
        let shown = Reg::SGPRS.slice(0, self.needs.machine.meaning(index).value(Class::ShownSgprs) as u32);
        let listed = inst.listed.iter().map(|it| it.value).chain(shown.map(Value::Reg));
        let listed = listed.flat_map(|value| value.places().map(move |place| (place, File::of(value)))).collect_vec();
        let mut unseen = listed.into_iter().map(|(place, file)| self.read(row, place, file)).collect_vec();
        let physical = |it: &DefinitionId| matches!(self.definitions[*it].place, Place::Physical(_));
        let handed = row.iter().copied().filter(|it| hands_over && physical(it)).collect_vec();
        unseen.extend(&handed);
        for (at, operand) in inst.operands.iter().enumerate().sorted_by_key(|(_, it)| it.written) {
            let (file, extent) = (File::of(operand.value), operand.written.then(|| self.extent(index, operand)));
            let definition = |place| match extent {
                Some(extent) => self.write(row, place, file, site, extent),
                None => self.read(row, place, file),
            };
            self.operands[index][at] = followed(operand).map(definition).collect();
        }
        let changed = inst
            .listed
            .iter()
            .filter(|it| it.written)
            .flat_map(|it| followed(it).map(|place| (place, File::of(it.value))));
        let handed = handed.into_iter().map(|it| (self.definitions[it].place, self.definitions[it].file));
        for (place, file) in changed.chain(handed).collect_vec() {
            unseen.push(self.write(row, place, file, site, Extent::Some));
        }
        unseen
    }

    fn leader(&mut self, mut definition: DefinitionId) -> DefinitionId {
        while self.definitions[definition].leader != definition {
            self.definitions[definition].leader = self.definitions[self.definitions[definition].leader].leader;
            definition = self.definitions[definition].leader;
        }
        definition
    }

    fn unite(&mut self, this: DefinitionId, that: DefinitionId) {
        let (this, that) = (self.leader(this), self.leader(that));
        self.definitions[this.max(that)].leader = this.min(that);
    }

    /// Unites each definition that is read with all that the read sees through it.
    fn follow(&mut self, mut reads: Vec<(DefinitionId, Option<LaneSet>)>, start: &[DefinitionId]) {
        let (nest, mut seen) = (&self.needs.context.timer.nest, FxHashSet::default());
        while let Some((id, lanes)) = reads.pop() {
            let Definition { place, block, source, file, .. } = self.definitions[id];
            let mut lanes = lanes.filter(|_| file.has_lanes());
            self.definitions[id].is_read = true;
            let earlier = match source {
                Source::Write { extent, .. } if self.covers(extent, lanes) => continue,
                _ if !seen.insert((id, lanes)) => continue,
                Source::Write { older, .. } => Vec::from_iter(older),
                Source::Entry => Vec::new(),
                Source::Join => {
                    let apart = self.lanes.at_joins[block];
                    let is_within = apart.zip(lanes).is_some_and(|(apart, lanes)| self.lanes.covers(apart, lanes));
                    let is_header = nest.around(block).any(|at| nest.loops[at].header == block);
                    lanes = if is_within { apart } else { lanes.filter(|_| !is_header && apart.is_some()) };
                    self.arrivals(block, start).map(|row| row[self.slots[&place]]).collect()
                }
            };
            let own = &mut self.definitions[id];
            (own.is_passed, own.is_shared) = (true, true);
            own.is_pinned |= source == Source::Entry;
            for other in earlier {
                self.unite(id, other);
                self.definitions[other].is_shared = true;
                reads.push((other, lanes));
            }
        }
    }

    /// Makes the variables, and the drafts that name them.
    fn connect(&mut self, start: &[DefinitionId], unseen: Vec<Vec<DefinitionId>>) {
        let (function, mut reads) = (self.needs.function, Vec::new());
        let is_open = |block: &waitless_ir::Block| {
            let ends =
                block.insts.clone().last().is_some_and(|it| self.needs.machine.meaning(it).is(Class::ProgramEnd));
            block.successors.is_empty() && !ends
        };
        let leaving = function
            .blocks
            .iter()
            .zip(&self.exits)
            .map(|(block, row)| if is_open(block) { row.clone() } else { Vec::new() });
        let leaving = leaving.collect_vec();
        for &definition in unseen.iter().chain(&leaving).flatten() {
            (self.definitions[definition].is_pinned, self.definitions[definition].is_shared) = (true, true);
            reads.push((definition, None));
        }
        // A PHI, a debugger or code that cannot run may name a virtual register that has no definition before it.
        let mut named: FxHashSet<u32> = function.debugged_registers.iter().copied().collect();
        for (index, inst) in function.insts.iter().enumerate() {
            let lanes = self.read_lanes(index);
            for (operand, definitions) in inst.operands.iter().zip(self.operands[index].clone()) {
                let is_early = definitions.first().is_none_or(|&it| self.definitions[it].source == Source::Entry);
                if let Value::Virtual(reg) = operand.value {
                    named.extend((is_early || inst.plays(Role::Phi)).then_some(reg.id));
                }
                let is_pinned = self.stays[index] || inst.marked(Mark::Kept) || operand.field == Field::Implicit;
                for &definition in &definitions {
                    self.definitions[definition].is_pinned |= is_pinned;
                    reads.extend((!operand.written).then_some((definition, lanes)));
                    let results =
                        inst.operands.iter().zip(&self.operands[index]).filter(|(it, _)| operand.tied && it.written);
                    let same = results
                        .flat_map(|(_, it)| it)
                        .find(|&&it| self.definitions[it].place == self.definitions[definition].place);
                    same.copied().into_iter().for_each(|result| self.unite(result, definition));
                }
            }
        }
        self.follow(reads, start);
        let mut virtuals = FxHashMap::default();
        for id in self.definitions.indices() {
            if let place @ Place::Virtual(number, _) = self.definitions[id].place {
                self.unite(id, *virtuals.entry(place).or_insert(id));
                self.definitions[id].is_shared |= named.contains(&number);
            }
        }
        for id in self.definitions.indices() {
            let (leader, Definition { place, file, is_pinned, source, .. }) =
                (self.leader(id), self.definitions[id].clone());
            let new = Variable { home: Some(place), file, is_pinned, writes: 0 };
            let variable = if leader == id { self.all.push(new) } else { self.definitions[leader].variable };
            self.definitions[id].variable = variable;
            let all = &mut self.all[variable];
            all.is_pinned |= is_pinned;
            if matches!(source, Source::Write { .. }) {
                (all.file, all.writes) = (file, all.writes + 1);
            }
        }
        let variables = |definitions: &[DefinitionId]| {
            definitions.iter().map(|&it| self.definitions[it].variable).collect::<Words>()
        };
        let draft = |(index, inst): (usize, &Inst)| {
            let written =
                inst.operands.iter().zip(&self.operands[index]).filter(|(it, _)| it.written).flat_map(|(_, it)| it);
            let passed = written.filter(|&&it| self.definitions[it].is_passed);
            let unseen = unseen[index].iter().chain(passed).map(|&it| self.definitions[it].variable).collect();
            let clobbers = self.needs.machine.meaning(index).value(Class::ClobberedSources) & 7 == 7;
            Draft {
                unseen,
                clobbers,
                ..Draft::new(inst.clone(), self.operands[index].iter().map(|it| variables(it)).collect())
            }
        };
        let drafts = function.insts.iter().enumerate().map(draft).collect();
        (self.drafts, self.leaving) = (drafts, leaving.iter().map(|it| variables(it).to_vec()).collect());
    }
}
