//! The registers of one program during symbolic execution.
//!
//! A virtual register with one definition, which dominates its uses, has one value for the whole function. All other
//! words have a slot, and each region has its own row of slots.

use super::regions::Regions;
use super::term::{Arena, Head, Side, fingerprint_of};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::semantics::{Builder, Place, Term, Words};
use waitless_ir::{Class, Function, Inst, Operand, Reg, Role, Rules, Trait, Value, Virtual};

/// The value of the inactive lanes of a virtual register, and of one that nothing defines.
pub const NOTHING: Head = Head::Undefined(0);

/// The words that have a slot, which are the same for both programs.
pub struct Layout {
    pub places: Vec<Place>,
    physical: Vec<Option<usize>>,
    others: FxHashMap<Place, usize>,
}

pub fn all_operands(inst: &Inst) -> impl Iterator<Item = &Operand> {
    inst.operands.iter().chain(&inst.listed)
}

/// The virtual registers that are not in SSA form.
fn reassigned(function: &Function, regions: &Regions, side: usize, dominators: &[usize]) -> FxHashSet<u32> {
    let (mut homes, mut found) = (FxHashMap::default(), FxHashSet::default());
    for &region in &regions.graph.order {
        for inst in regions.insts[region][side].iter().map(|&index| &function.insts[index]) {
            for operand in all_operands(inst).sorted_by_key(|it| it.written) {
                let Value::Virtual(reg) = operand.value else { continue };
                let is_dominated = |home: usize| {
                    let mut chain = std::iter::successors(Some(region), |&it| (it != 0).then(|| dominators[it]));
                    chain.find(|&it| regions.graph.rank[it] <= regions.graph.rank[home]) == Some(home)
                };
                let is_fine = match operand.written {
                    true => homes.insert(reg.id, region).is_none(),
                    false if inst.plays(Role::Phi) => true,
                    false => homes.get(&reg.id).is_some_and(|&home| is_dominated(home)),
                };
                found.extend((!is_fine).then_some(reg.id));
            }
        }
    }
    found.retain(|id| homes.contains_key(id));
    found
}

impl Layout {
    pub fn new(functions: [&Function; 2], regions: &Regions) -> Layout {
        let physical = vec![None; Reg::ALL.word_count().into()];
        let mut layout = Layout { places: Vec::new(), physical, others: FxHashMap::default() };
        let always = [Reg::EXEC, Reg::VCC, Reg::M0, Reg::MODE].into_iter().flat_map(|it| Value::Reg(it).places());
        always.chain([Place::Banks]).for_each(|place| layout.add(place));
        let mut mutable = FxHashSet::default();
        if functions.iter().any(|it| it.has_virtual_registers) {
            let dominators = regions.graph.dominators();
            mutable.extend([0, 1].into_iter().flat_map(|side| reassigned(functions[side], regions, side, &dominators)));
        }
        for operand in functions.iter().flat_map(|it| &it.insts).flat_map(all_operands) {
            if !matches!(operand.value, Value::Virtual(reg) if !mutable.contains(&reg.id)) {
                operand.value.places().for_each(|place| layout.add(place));
            }
        }
        layout
    }

    fn add(&mut self, place: Place) {
        if self.slot(place).is_none() {
            let slot = self.places.len();
            self.places.push(place);
            match place {
                Place::Physical(word) => self.physical[usize::from(word)] = Some(slot),
                _ => drop(self.others.insert(place, slot)),
            }
        }
    }

    pub fn slot(&self, place: Place) -> Option<usize> {
        match place {
            Place::Physical(word) => self.physical[usize::from(word)],
            _ => self.others.get(&place).copied(),
        }
    }

    /// The slots whose values an instruction discards: `undef` on a part of a virtual result does so to its other parts.
    pub fn discarded(&self, inst: &Inst) -> Vec<usize> {
        let others = |result: &Operand| {
            let Value::Virtual(reg) = result.value else { return None };
            let whole = Value::Virtual(Virtual { first: 0, units: u8::MAX, ..reg });
            Some(whole.places().filter(move |it| !Value::Virtual(reg).places().contains(it)))
        };
        let results = all_operands(inst).filter(|it| it.written && it.undef);
        results.filter_map(others).flatten().filter_map(|place| self.slot(place)).collect()
    }

    /// Which slots some instruction of these sides may write in these regions.
    pub fn written(
        &self,
        functions: [&Function; 2],
        regions: &Regions,
        rules: &Rules,
        among: &[usize],
        sides: &[usize],
    ) -> Vec<bool> {
        let mut written = vec![false; self.places.len()];
        for (&region, &side) in among.iter().cartesian_product(sides) {
            for inst in regions.insts[region][side].iter().map(|&index| &functions[side].insts[index]) {
                if inst.is(Trait::Call) {
                    let registers = written.iter_mut().zip(&self.places).filter(|(_, place)| **place != Place::Banks);
                    registers.for_each(|(written, _)| *written = true);
                }
                let sets_banks = rules.meaning(inst).value(Class::NewBanks) >= 0;
                let mode =
                    rules.meaning(inst).is(Class::SetsModeOnly).then_some(Place::Physical(Reg::MODE.first_word()));
                let hidden = mode.into_iter().chain(sets_banks.then_some(Place::Banks));
                let results = all_operands(inst).filter(|it| it.written).flat_map(|it| it.value.places());
                results.chain(hidden).filter_map(|place| self.slot(place)).for_each(|slot| written[slot] = true);
                self.discarded(inst).into_iter().for_each(|slot| written[slot] = true);
            }
        }
        written
    }
}

/// Lanes among which the active ones lie.
#[derive(Clone, Copy)]
pub struct Bound {
    /// A bit for each lane.
    pub mask: Term,
    /// Whether the lane is one of them.
    pub active: Term,
}

/// One program's registers.
pub struct RegisterFile<'a> {
    pub function: &'a Function,
    pub side: Side,
    pub layout: &'a Layout,
    /// The slots at the current instruction.
    pub row: Vec<Term>,
    /// The slots at the end of each region that has run.
    pub exits: Vec<Vec<Term>>,
    /// The slots at the function's start.
    pub entry: Vec<Term>,
    /// Whether a copy into a virtual VGPR fills only the active lanes.
    pub masks_copies: bool,
    /// The virtual registers whose value may be read in a lane that is off.
    pub read_across_lanes: FxHashSet<u32>,
    /// The virtual VGPRs.
    vectors: FxHashSet<u32>,
    /// The lanes at the start, if no others are ever active.
    pub launched: Option<Bound>,
    /// The values of the virtual registers that have no slot.
    pub constants: FxHashMap<Place, Term>,
    /// The PHI that defines a virtual register.
    pub phis: FxHashMap<u32, &'a Inst>,
}

impl<'a> RegisterFile<'a> {
    pub fn new(function: &'a Function, side: Side, layout: &'a Layout, regions: usize, arena: &mut Arena) -> Self {
        (arena.side, arena.line) = (side, function.line);
        let start = |&place: &Place| match place {
            Place::Banks => arena.constant(0),
            Place::Virtual(..) => arena.apply(NOTHING, &[]),
            _ => arena.apply(Head::Input(place), &[]),
        };
        let entry: Vec<Term> = layout.places.iter().map(start).collect();
        let (constants, phis, masks_copies, read_across_lanes) = Default::default();
        let vector =
            |it: &Operand| if let Value::Virtual(reg) = it.value { reg.vector.then_some(reg.id) } else { None };
        let vectors = function.insts.iter().flat_map(all_operands).filter_map(vector).collect();
        let (row, exits) = (entry.clone(), vec![Vec::new(); regions]);
        RegisterFile {
            function,
            side,
            layout,
            row,
            exits,
            entry,
            masks_copies,
            read_across_lanes,
            vectors,
            launched: None,
            constants,
            phis,
        }
    }

    pub fn is_mir(&self) -> bool {
        self.function.blocks[0].label.is_some()
    }

    fn get_in(&self, row: &[Term], place: Place, arena: &mut Arena) -> Term {
        let known = self.layout.slot(place).map(|slot| row[slot]).or_else(|| self.constants.get(&place).copied());
        known.unwrap_or_else(|| arena.apply(NOTHING, &[]))
    }

    pub fn get(&self, place: Place, arena: &mut Arena) -> Term {
        self.get_in(&self.row, place, arena)
    }

    pub fn set(&mut self, place: Place, term: Term) {
        match self.layout.slot(place) {
            Some(slot) => self.row[slot] = term,
            None => drop(self.constants.insert(place, term)),
        }
    }

    /// The rows on the edges into a region that have run so far, each with the region that it comes from.
    pub fn incoming(&self, regions: &Regions, region: usize) -> Vec<(Option<usize>, &[Term])> {
        let rows = regions.graph.predecessors[region].iter().map(|&from| (Some(from), &self.exits[from][..]));
        itertools::chain((region == 0).then_some((None, &self.entry[..])), rows.filter(|(_, row)| !row.is_empty()))
            .collect()
    }

    /// The values that a place has on those edges: the sources of its PHI, or else its slot.
    pub fn arrivals(&self, regions: &Regions, region: usize, place: Place, arena: &mut Arena) -> Words {
        let arrival = |(from, row): (Option<usize>, &[Term])| match place {
            Place::Virtual(id, word) if self.layout.slot(place).is_none() || self.is_phi_in(regions, region, id) => {
                let label = from.and_then(|it| self.function.blocks[regions.last[it][self.side as usize]].label);
                let sources = self.phis.get(&id).into_iter().flat_map(|phi| phi.operands.iter().skip(1).tuples());
                let mut sources = sources.filter(|(_, block)| Some(block.value) == label.map(Value::Block));
                let source = sources.next().and_then(|(it, _)| Some((it.value, it.value.places().nth(word.into())?)));
                let Some((register, place)) = source else { return arena.apply(NOTHING, &[]) };
                let whole = self.get_in(row, place, arena);
                register.half().map_or(whole, |is_high| arena.half(whole, is_high))
            }
            _ => self.get_in(row, place, arena),
        };
        self.incoming(regions, region).into_iter().map(arrival).collect()
    }

    fn is_phi_in(&self, regions: &Regions, region: usize, id: u32) -> bool {
        let mut insts = regions.insts[region][self.side as usize].iter().map(|&it| &self.function.insts[it]);
        self.phis.get(&id).is_some_and(|&phi| insts.any(|inst| std::ptr::eq(inst, phi)))
    }

    /// The value with which a place enters a region, in the lanes that `lanes` names as in [`Head::Phi`].
    pub fn phi(&self, regions: &Regions, region: usize, place: Place, lanes: &[Term], arena: &mut Arena) -> Term {
        let arrivals = self.arrivals(regions, region, place, arena);
        let arrivals = arrivals.into_iter().map(|term| arena.in_lanes(lanes, term)).collect_vec();
        let seed = fingerprint_of(arrivals.into_iter().map(|term| arena[term].fingerprint).collect_vec());
        let is_vector = match place {
            Place::Physical(word) => Reg::VECTORS.word_range().contains(&word),
            Place::Virtual(id, _) => self.vectors.contains(&id),
            Place::Banks => false,
        };
        arena.apply(Head::Phi { region: region as u32, place, seed, is_vector }, lanes)
    }

    /// Starts a region with the slots of its first edge, and returns those that differ on another or in its loop.
    pub fn enter(&mut self, regions: &Regions, region: usize, varying: Option<&[bool]>) -> Vec<usize> {
        let rows = self.incoming(regions, region).into_iter().map(|(_, row)| row).collect_vec();
        let differs =
            |&slot: &usize| varying.is_some_and(|it| it[slot]) || !rows.iter().map(|row| row[slot]).all_equal();
        let differing = (0..self.layout.places.len()).filter(differs).collect();
        self.row = rows[0].to_vec();
        differing
    }

    /// Gives such a slot its phi. With the `active` lanes, those of a vector register are followed apart from the others.
    pub fn join(
        &mut self,
        regions: &Regions,
        region: usize,
        slot: usize,
        is_varying: bool,
        active: Option<Term>,
        arena: &mut Arena,
    ) {
        let place = self.layout.places[slot];
        let is_vector = matches!(place, Place::Physical(word) if Reg::VECTORS.word_range().contains(&word));
        let Some(active) = active.filter(|_| is_vector) else {
            return self.row[slot] = self.phi(regions, region, place, &[], arena);
        };
        // Some lanes may hold the same on every edge, and then the other program may have no phi for them.
        let [shown, hidden] = [&[active][..], &[active, active]].map(|lanes| {
            let rows = self.incoming(regions, region);
            let same = rows.iter().map(|(_, row)| arena.in_lanes(lanes, row[slot])).all_equal_value().ok();
            same.filter(|_| !is_varying).unwrap_or_else(|| self.phi(regions, region, place, lanes, arena))
        });
        self.row[slot] = arena.select(active, shown, hidden);
    }
}
