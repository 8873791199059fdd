//! Takes the values of the registers in a slice across one instruction. What no formula gives becomes a variable.

use super::program::Program;
use super::term::{APPROXIMATE, BY_LANE, BY_WAVE, Birth, FROM_IDS, Name, Terms, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;
use waitless_ir::semantics::{Builder, Place, Registers, Term, Unknown, WORD, Workgroup};
use waitless_ir::spec::Computation;
use waitless_ir::{Class, Field, Mark, Meaning, Reg, Rules, UserSgpr, Value};

/// A deeper term is given up for a variable, which bounds all recursion over terms.
const DEEPEST: u32 = 250;
/// The flags of a value of which nothing is known.
pub const UNFOLLOWED: u8 = BY_WAVE | FROM_IDS | APPROXIMATE;

/// The values of an instruction's probes at a place.
pub struct Reading {
    pub inst: usize,
    pub values: SmallVec<[Term; 4]>,
    /// Whether the lane is active.
    pub active: Term,
    pub facts: Rc<[Term]>,
}

/// One wave at some place in a program.
pub struct Wave<'w> {
    pub program: &'w Program,
    pub rules: &'w Rules,
    pub terms: &'w mut Terms,
    /// The value of each word that is followed.
    pub registers: FxHashMap<u16, Term>,
    /// The instance of the variables that are born now.
    pub instance: u32,
    /// The instruction that it has come to.
    at: usize,
    /// While probes are read: how many values they have left open.
    opened: Option<usize>,
}

impl Registers for Wave<'_> {
    fn terms(&mut self) -> &mut impl Builder {
        self.terms
    }

    fn get(&mut self, place: Place) -> Term {
        let Place::Physical(word) = place else { unreachable!("`follows` has refused it") };
        if self.program.exec().word_range().contains(&word) && self.program.are_all_active.get(self.at) == Some(&true) {
            return self.terms.constant(WORD);
        }
        self.registers.get(&word).copied().unwrap_or_else(|| self.born(Name::Held(word), word, UNFOLLOWED))
    }

    fn set(&mut self, place: Place, term: Term) {
        if let Place::Physical(word) = place {
            let term = if self.terms.depth(term) < 2 * DEEPEST { term } else { self.unmodelled(word) };
            self.registers.insert(word, term);
        }
    }

    fn symbol(&mut self, text: u64, word: u16) -> Option<Term> {
        let is_fixed = self.program.follows_symbols && !self.meaning().inst.marked(Mark::Relative);
        is_fixed.then(|| self.terms.variable(Var::of_word(Birth::Symbol(text), Name::Result(word), 0, APPROXIMATE)))
    }

    fn anything(&mut self, most: u64) -> Option<Term> {
        self.opened.map(|_| self.open(most))
    }
}

impl<'w> Wave<'w> {
    pub fn new(program: &'w Program, rules: &'w Rules, terms: &'w mut Terms, registers: FxHashMap<u16, Term>) -> Self {
        Wave { program, rules, terms, registers, instance: 0, at: 0, opened: None }
    }

    /// A wave at the start of the program, and the user's facts about that place.
    pub fn start(
        program: &'w Program,
        rules: &'w Rules,
        terms: &'w mut Terms,
        workgroup: &Workgroup,
    ) -> (Self, Vec<Term>) {
        let by_caller = if workgroup.is_kernel { 0 } else { BY_WAVE | FROM_IDS };
        let mut variable = |terms: &mut Terms, unknown, range| {
            let flags = match unknown {
                Unknown::Id(_) => BY_LANE | UNFOLLOWED,
                Unknown::Active => BY_WAVE,
                Unknown::Register(word) if Reg::VECTORS.word_range().contains(&word) => BY_LANE | BY_WAVE | FROM_IDS,
                Unknown::Register(word) if program.function.launch.may_hold_wave_id(Reg::words(word, 1)) => UNFOLLOWED,
                Unknown::Register(_) => 0,
                Unknown::Open(_) => UNFOLLOWED,
            };
            let (birth, name) = (Birth::Entry, Name::Start(unknown));
            terms.variable(Var { birth, name, instance: 0, flags: flags | by_caller, range })
        };
        let stated = || program.statements.iter().filter(|it| it.index.is_none());
        let named = stated().flat_map(|it| Program::named_by(&it.formula)).flat_map(Reg::word_range);
        let words = program.live[0].iter().copied().chain(named).chain(Reg::EXEC.word_range());
        let registers = words.map(|word| (word, workgroup.start(word, rules, terms, &mut variable))).collect();
        let mut wave = Wave::new(program, rules, terms, registers);
        let facts = stated().filter_map(|it| wave.stated(&it.formula, rules)).collect();
        (wave, facts)
    }

    fn meaning(&self) -> Meaning<'w> {
        self.rules.meaning(&self.program.function.insts[self.at])
    }

    /// The wave before an instruction.
    pub fn at(&mut self, index: usize) -> &mut Self {
        self.at = index;
        self
    }

    fn born(&mut self, name: Name, word: u16, flags: u8) -> Term {
        self.terms.variable(Var { instance: self.instance, ..Var::of_word(Birth::Inst(self.at), name, word, flags) })
    }

    fn open(&mut self, most: u64) -> Term {
        let name = Name::Other(self.opened.unwrap_or(0));
        self.opened = self.opened.map(|count| count + 1);
        let (birth, instance) = (Birth::Inst(self.at), self.instance);
        self.terms.variable(Var { birth, name, instance, flags: UNFOLLOWED, range: [0, most] })
    }

    /// The values of the instruction's probes, in the lanes that are active before it.
    pub fn read(&mut self, probes: &[Computation], facts: Rc<[Term]>) -> Reading {
        let (meaning, active) = (self.meaning(), Some(self.active()));
        self.opened = Some(0);
        let values =
            probes.iter().map(|it| self.evaluate(meaning, it, active).unwrap_or_else(|| self.open(WORD))).collect();
        self.opened = None;
        Reading { inst: self.at, values, active: self.active(), facts }
    }

    /// Whether the branch at the end of a block is taken, if it is followed.
    pub fn condition(&mut self, block: usize) -> Option<Term> {
        let formula = self.program.conditions[block].as_ref()?;
        let meaning = self.at(self.program.function.blocks[block].insts.end - 1).meaning();
        self.test(meaning, formula, None)
    }

    /// Runs the instruction.
    pub fn step(&mut self) {
        let (program, meaning) = (self.program, self.meaning());
        let (active, computed) = (meaning.is_masked().then(|| self.active()), self.compute(meaning));
        let shuffled = program.follows_symbols.then(|| self.shuffle(meaning)).flatten();
        // All results are worked out before any is written.
        let mut writes: SmallVec<[(Reg, u16, Term, bool); 4]> = SmallVec::new();
        for reg in meaning.changes() {
            let mut words =
                computed.iter().rfind(|(result, _)| result.reg() == Some(reg)).map(|(_, words)| words.clone());
            words = words.or(shuffled.map(|it| [it][..].into()));
            words.take_if(|words| words.iter().any(|&word| self.terms.depth(word) >= DEEPEST));
            words.take_if(|words| program.is_skipped(self.at) || self.is_better_unknown(words[0]));
            if let Some(words) = words.as_mut().filter(|_| reg.overlaps(Reg::EXEC)) {
                let mask = words.get(1).map_or(words[0], |&high| self.terms.join(words[0], high));
                let mask = self.terms.settled_mask(mask);
                *words = self.terms.split(mask)[..words.len()].into();
            }
            for (number, word) in reg.word_range().enumerate().filter(|&(_, word)| program.tracked.has(word)) {
                let value = words.as_ref().map_or_else(|| self.unmodelled(word), |it| it[number]);
                writes.push((reg, word, value, words.is_some()));
            }
        }
        for (reg, word, value, is_computed) in writes {
            // The slice has not kept what the register held unless the instruction needs it.
            let is_read = is_computed && meaning.inst.reads().any(|it| it.overlaps(Reg::words(word, 1)));
            if program.replaces(self.at, reg) && !is_read {
                self.registers.remove(&word);
            }
            let lanes = active.filter(|&it| it != Terms::ONE && (is_computed || !meaning.is(Class::WritesAnyLane)));
            let register = if is_computed { reg } else { Reg::words(word, 1) };
            self.write_word(Value::Reg(register), Place::Physical(word), value, lanes);
        }
    }

    /// Whether a scalar is read from a lane whose value is not modelled anyway, as that of a division by way of floats
    /// is. Branches on it are then about one variable, and not about all the masks that have led to it.
    fn is_better_unknown(&self, value: Term) -> bool {
        let is_rough = |var: Var| var.flags & BY_LANE != 0 && var.flags & APPROXIMATE != 0 && var.birth != Birth::Entry;
        self.program.probes.is_empty() && self.program.reads_lane(self.at) && self.terms.vars(value).any(is_rough)
    }

    /// The result of an instruction without a formula.
    fn unmodelled(&mut self, word: u16) -> Term {
        let meaning = self.meaning();
        let mut flags = if self.program.taint.results[self.at] { BY_WAVE | FROM_IDS } else { 0 };
        flags |= if meaning.is(Class::LoadsInput) { 0 } else { APPROXIMATE };
        if !self.program.loads_once(self.at, self.rules) {
            return self.born(Name::Result(word), word, flags | BY_WAVE);
        }
        // Waves that load from one address get one variable.
        let mut address = [Terms::ZERO; 2];
        for (number, read) in meaning.inst.reads().filter(|reg| reg.is_storage()).flat_map(Reg::word_range).enumerate()
        {
            let (value, part) = (self.get(Place::Physical(read)), &mut address[usize::from(number >= 2)]);
            *part = self.terms.join(value, *part);
            flags |= self.terms.flags(value) & BY_WAVE | if number > 2 { BY_WAVE } else { 0 };
        }
        let loaded =
            self.terms.variable(Var::of_word(Birth::Inst(self.at), Name::Loaded { word, address }, word, flags));
        [false, true].into_iter().fold(loaded, |loaded, is_high| match self.loaded_size(word, is_high) {
            Some(size) => {
                let size = self.terms.constant(size.into());
                self.terms.with_half(loaded, is_high, size)
            }
            None => loaded,
        })
    }

    /// What a scalar load puts into half of a word, if that is a size of the workgroup which is known.
    fn loaded_size(&mut self, word: u16, is_high: bool) -> Option<u32> {
        let (sizes, meaning, launch) = (self.program.size?, self.meaning(), &self.program.function.launch);
        let inst = Some(meaning.inst)
            .filter(|it| meaning.value(Class::Addressing) == 2 && it.reg(Field::Soffset).is_none())?;
        let start = inst.imm(Field::Offset).or(inst.imm(Field::Soffset)).filter(|_| meaning.is(Class::Splits))?;
        let within = 4 * i64::from(word - inst.reg(Field::Sdst)?.first_word()) + 2 * i64::from(is_high);
        let base = inst
            .reg(Field::Sbase)?
            .word_range()
            .map(|it| self.registers.get(&it).and_then(|&it| self.terms.as_var(it)));
        let base: Vec<Name> = base.map(|it| it.map(|it| it.name)).collect::<Option<_>>()?;
        let is_base = |reg: Reg| reg.word_range().map(|it| Name::Start(Unknown::Register(it))).eq(base.iter().copied());
        let pointer = [UserSgpr::DispatchPtr, UserSgpr::KernargSegmentPtr]
            .into_iter()
            .find(|&it| launch.user_sgpr(it).is_some_and(is_base))?;
        Some(sizes[launch.size_at(pointer, (start * meaning.value(Class::OffsetUnit) + within) as u64)?])
    }

    /// Forgets what the instructions of a loop write.
    pub fn forget_loop(&mut self, header: usize) {
        let (program, rules) = (self.program, self.rules);
        let insts = program.loops[&header].nodes.iter().flat_map(|&block| &program.needed[block]);
        for word in insts.flat_map(|&at| rules.meaning(&program.function.insts[at]).changes()).flat_map(Reg::word_range)
        {
            let var = Var::of_word(Birth::Block(header), Name::Result(word), word, UNFOLLOWED);
            self.registers.insert(word, self.terms.variable(Var { instance: self.instance, ..var }));
        }
    }
}
