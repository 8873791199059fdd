//! The registers of one program during symbolic execution.
//!
//! A virtual register with one definition, which dominates its uses, has one value for the whole function. All other
//! words have a slot, and each region has its own row of slots.

use super::facts::{Fact, Facts};
use super::regions::Regions;
use super::term::{Arena, Op, Place, Side, Term, Terms, fingerprint_of};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::{Function, Inst, Operand, Reg, Site, Trait, Value, Virtual};

/// The value of the inactive lanes of a virtual register, and of one that nothing defines.
pub const NOTHING: Op = Op::Undefined(0);

/// The words that have a slot, which are the same for both programs.
pub struct Layout {
    pub places: Vec<Place>,
    physical: Vec<u32>,
    others: FxHashMap<Place, u32>,
}

/// The words of a register operand.
pub fn places(value: Value) -> impl Iterator<Item = Place> {
    let (id, words) = match value {
        Value::Reg(reg) if reg != Reg::NULL => (None, reg.word_range()),
        Value::Virtual(reg) => {
            (Some(reg.id), u16::from(reg.first) / 2..(u16::from(reg.first) + u16::from(reg.units)).div_ceil(2))
        }
        _ => (None, 0..0),
    };
    words.map(move |word| id.map_or(Place::Physical(word), |id| Place::Virtual(id, word as u8)))
}

pub fn is_vector(value: Value) -> bool {
    match value {
        Value::Reg(reg) => Reg::VECTORS.contains(reg),
        Value::Virtual(reg) => reg.vector,
        _ => false,
    }
}

/// Whether an operand is 16 bits wide, and if so, whether it is a high half.
fn half(value: Value) -> Option<bool> {
    match value {
        Value::Reg(reg) if reg.bits() == 16 => Some(reg.is_high_half()),
        Value::Virtual(reg) if reg.units == 1 => Some(reg.first % 2 == 1),
        _ => None,
    }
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
                    false if inst.opcode.name == "PHI" => true,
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
        let mut layout = Layout {
            places: Vec::new(),
            physical: vec![u32::MAX; Reg::ALL.word_count().into()],
            others: FxHashMap::default(),
        };
        let always = [Reg::EXEC, Reg::VCC, Reg::M0, Reg::MODE].into_iter().flat_map(|it| places(Value::Reg(it)));
        always.chain([Place::Banks]).for_each(|place| layout.add(place));
        let mut mutable = FxHashSet::default();
        if functions.iter().any(|it| it.has_virtual_registers) {
            let dominators = regions.graph.dominators();
            mutable.extend([0, 1].into_iter().flat_map(|side| reassigned(functions[side], regions, side, &dominators)));
        }
        for operand in functions.iter().flat_map(|it| &it.insts).flat_map(all_operands) {
            if !matches!(operand.value, Value::Virtual(reg) if !mutable.contains(&reg.id)) {
                places(operand.value).for_each(|place| layout.add(place));
            }
        }
        layout
    }

    fn add(&mut self, place: Place) {
        if self.slot(place).is_none() {
            let slot = self.places.len() as u32;
            self.places.push(place);
            match place {
                Place::Physical(word) => self.physical[usize::from(word)] = slot,
                _ => drop(self.others.insert(place, slot)),
            }
        }
    }

    pub fn slot(&self, place: Place) -> Option<usize> {
        match place {
            Place::Physical(word) => Some(self.physical[usize::from(word)]).filter(|&it| it != u32::MAX),
            _ => self.others.get(&place).copied(),
        }
        .map(|slot| slot as usize)
    }

    /// The slots whose values an instruction discards: `undef` on a part of a virtual result does so to its other parts.
    pub fn discarded(&self, inst: &Inst) -> Vec<usize> {
        let others = |result: &Operand| {
            let Value::Virtual(reg) = result.value else { return None };
            let whole = Value::Virtual(Virtual { first: 0, units: u8::MAX, ..reg });
            Some(places(whole).filter(move |it| !places(Value::Virtual(reg)).contains(it)))
        };
        let results = all_operands(inst).filter(|it| it.written && it.undef);
        results.filter_map(others).flatten().filter_map(|place| self.slot(place)).collect()
    }

    /// Which slots some instruction of either program may write in these regions.
    pub fn written(&self, functions: [&Function; 2], regions: &Regions, facts: &Facts, among: &[usize]) -> Vec<bool> {
        let mut written = vec![false; self.places.len()];
        for (&region, side) in among.iter().cartesian_product([0, 1]) {
            for inst in regions.insts[region][side].iter().map(|&index| &functions[side].insts[index]) {
                if inst.is(Trait::Call) {
                    written.fill(true);
                }
                let sets_banks = facts.rules.value(facts.rules.classes.new_banks, Site::alone(inst)) >= 0;
                let mode = facts.holds(Fact::SetsModeOnly, inst).then_some(Place::Physical(Reg::MODE.first_word()));
                let hidden = mode.into_iter().chain(sets_banks.then_some(Place::Banks));
                let results = all_operands(inst).filter(|it| it.written).flat_map(|it| places(it.value));
                results.chain(hidden).filter_map(|place| self.slot(place)).for_each(|slot| written[slot] = true);
                self.discarded(inst).into_iter().for_each(|slot| written[slot] = true);
            }
        }
        written
    }
}

/// One program's registers.
pub struct State<'a> {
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
    /// The values of the virtual registers that have no slot.
    pub constants: FxHashMap<Place, Term>,
    /// The PHI that defines a virtual register.
    pub phis: FxHashMap<u32, &'a Inst>,
}

impl<'a> State<'a> {
    pub fn new(function: &'a Function, side: Side, layout: &'a Layout, regions: usize, arena: &mut Arena) -> Self {
        arena.at = (side, function.line);
        let start =
            |&place: &Place| arena.make(if place == Place::Banks { Op::Const(0) } else { Op::Input(place) }, &[]);
        let entry: Vec<Term> = layout.places.iter().map(start).collect();
        let (constants, phis, masks_copies) = Default::default();
        State {
            function,
            side,
            layout,
            row: entry.clone(),
            exits: vec![Vec::new(); regions],
            entry,
            masks_copies,
            constants,
            phis,
        }
    }

    pub fn is_mir(&self) -> bool {
        self.function.blocks[0].label.is_some()
    }

    fn get_in(&self, row: &[Term], place: Place, arena: &mut Arena) -> Term {
        let known = self.layout.slot(place).map(|slot| row[slot]).or_else(|| self.constants.get(&place).copied());
        known.unwrap_or_else(|| arena.make(NOTHING, &[]))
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

    /// The part of a lane mask that the wave's lanes use.
    pub fn lanes_of(&self, mask: Reg) -> Reg {
        mask.slice(0, self.function.target.wave_size() / 32).unwrap_or(mask)
    }

    fn exec_in(&self, row: &[Term], arena: &mut Arena) -> Term {
        let words = places(Value::Reg(self.lanes_of(Reg::EXEC))).map(|it| self.get_in(row, it, arena));
        let words: Terms = words.collect();
        arena.make(Op::Mask, &words)
    }

    pub fn exec(&self, arena: &mut Arena) -> Term {
        self.exec_in(&self.row, arena)
    }

    /// The words of a register in some row. With a mask, they need be right only in its lanes.
    pub fn read_in(&self, row: &[Term], value: Value, mask: Option<Term>, arena: &mut Arena) -> Terms {
        let zero_tests = [("vccz", Reg::VCC), ("execz", Reg::EXEC)];
        let is_special = matches!(value, Value::Reg(reg) if !Reg::SCALARS.contains(reg) && !Reg::VECTORS.contains(reg));
        if let Some((name, tested)) =
            zero_tests.into_iter().find(|it| is_special && Reg::named(it.0).map(Value::Reg) == Some(value))
        {
            let words = self.read_in(row, Value::Reg(self.lanes_of(tested)), None, arena);
            return [arena.make(Op::Apply(name, false), &words)].into_iter().collect();
        }
        let word = |place| {
            let word = self.get_in(row, place, arena);
            let word = mask.map_or(word, |mask| arena.under(mask, word));
            if !is_vector(value) {
                arena.set_uniform(word);
            }
            half(value).map_or(word, |high| arena.half(word, high))
        };
        places(value).map(word).collect()
    }

    pub fn read(&self, value: Value, mask: Option<Term>, arena: &mut Arena) -> Terms {
        self.read_in(&self.row, value, mask, arena)
    }

    /// Writes a register; with a mask, a vector register keeps its other lanes.
    pub fn write(&mut self, value: Value, words: &[Term], mask: Option<Term>, arena: &mut Arena) {
        let mask = mask.filter(|_| is_vector(value));
        for (place, &word) in places(value).zip(words) {
            let old = self.get(place, arena);
            let new = half(value).map_or(word, |high| {
                let shown = mask.map_or(old, |mask| arena.under(mask, old));
                let kept = arena.half(shown, !high);
                if high { arena.pack(kept, word) } else { arena.pack(word, kept) }
            });
            let new = mask.map_or(new, |mask| arena.masked(mask, new, old));
            self.set(place, new);
        }
    }

    /// The rows on the edges into a region that have run so far, each with the region that it comes from.
    pub fn incoming(&self, regions: &Regions, region: usize) -> Vec<(Option<usize>, &[Term])> {
        let rows = regions.graph.predecessors[region].iter().map(|&from| (Some(from), &self.exits[from][..]));
        (region == 0).then_some((None, &self.entry[..])).into_iter().chain(rows.filter(|it| !it.1.is_empty())).collect()
    }

    /// The values that a place has on those edges: the sources of its PHI, or else its slot.
    pub fn arrivals(&self, regions: &Regions, region: usize, place: Place, arena: &mut Arena) -> Terms {
        let arrival = |(from, row): (Option<usize>, &[Term])| match place {
            Place::Virtual(id, word) if self.layout.slot(place).is_none() || self.is_phi_in(regions, region, id) => {
                let label = from.and_then(|it| self.function.blocks[regions.last[it][self.side as usize]].label);
                let sources = self.phis.get(&id).into_iter().flat_map(|phi| phi.operands.iter().skip(1).tuples());
                let mut sources = sources.filter(|(_, block)| Some(block.value) == label.map(Value::Block));
                let source = sources.next().map(|(source, _)| self.read_in(row, source.value, None, arena));
                source.and_then(|it| it.get(usize::from(word)).copied()).unwrap_or_else(|| arena.make(NOTHING, &[]))
            }
            _ => self.get_in(row, place, arena),
        };
        self.incoming(regions, region).into_iter().map(arrival).collect()
    }

    fn is_phi_in(&self, regions: &Regions, region: usize, id: u32) -> bool {
        let mut insts = regions.insts[region][self.side as usize].iter().map(|&it| &self.function.insts[it]);
        self.phis.get(&id).is_some_and(|&phi| insts.any(|inst| std::ptr::eq(inst, phi)))
    }

    /// The value with which a place enters a region, in the lanes that `lanes` names as in [`Op::Phi`].
    pub fn phi(&self, regions: &Regions, region: usize, place: Place, lanes: &[Term], arena: &mut Arena) -> Term {
        let arrivals = self.arrivals(regions, region, place, arena);
        let fingerprint = |term| {
            let term = arena.in_lanes(lanes, term);
            arena[term].fingerprint
        };
        let seed = fingerprint_of(arrivals.into_iter().map(fingerprint).collect_vec());
        arena.make(Op::Phi { region: region as u32, place, seed }, lanes)
    }

    /// Starts a region. If it heads a loop, `varying` has the slots that the loop writes.
    pub fn enter(&mut self, regions: &Regions, region: usize, varying: Option<&[bool]>, arena: &mut Arena) {
        let rows = self.incoming(regions, region);
        let differs =
            |slot: usize| varying.is_some_and(|it| it[slot]) || rows.iter().any(|it| it.1[slot] != rows[0].1[slot]);
        let mut row = rows[0].1.to_vec();
        let mut exec = places(Value::Reg(Reg::EXEC)).filter_map(|it| self.layout.slot(it));
        // While EXEC stays the same, the active lanes are followed apart from the others.
        let mask = (!exec.any(differs)).then(|| self.exec_in(&row, arena));
        for (slot, &place) in self.layout.places.iter().enumerate().filter(|it| differs(it.0)) {
            let is_vector = matches!(place, Place::Physical(word) if Reg::VECTORS.word_range().contains(&word));
            row[slot] = match mask.filter(|_| is_vector) {
                Some(mask) => {
                    // Some lanes may hold the same on every edge, and then the other program may have no phi for them.
                    let [active, inactive] = [&[mask][..], &[mask, mask]].map(|lanes| {
                        let same = rows.iter().map(|it| arena.in_lanes(lanes, it.1[slot])).all_equal_value().ok();
                        let same = same.filter(|_| varying.is_none_or(|it| !it[slot]));
                        same.unwrap_or_else(|| self.phi(regions, region, place, lanes, arena))
                    });
                    arena.masked(mask, active, inactive)
                }
                None => self.phi(regions, region, place, &[], arena),
            };
        }
        self.row = row;
    }
}
