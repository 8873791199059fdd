//! Runs loads, stores, atomic operations and copies.

use super::memory::{Accessor, Clock, Memory, Touch, Watch};
use super::values::{MOST_LANES, Origin, Value};
use super::wave::Wave;
use super::{Inputs, LDS_WINDOW, PACKET, SCRATCH_WINDOW};
use smallvec::SmallVec;
use std::rc::Rc;
use waitless_ir::semantics::{Registers, WORD};
use waitless_ir::spec::Computation;
use waitless_ir::{Class, Field, Function, Meaning, Reg, Trait, UserSgpr};

/// The bits of LDS and of other memory in the spec's `memories`.
const GLOBAL: i64 = 1;
const LDS: i64 = 2;

/// What an instruction does to memory, as far as its text says.
pub struct Access {
    /// The formulas of its length in LDS and of its addresses there.
    in_lds: Option<Vec<Computation>>,
    /// Those of its address elsewhere, and of whether that is within bounds.
    elsewhere: Option<[Computation; 2]>,
    atomic_result: Option<Computation>,
    is_copy: bool,
    /// Whether its bytes in LDS are only a range that holds them.
    is_rough: bool,
    pub polls: bool,
}

impl Access {
    pub fn of(meaning: Meaning, polls: bool) -> Option<Access> {
        let (rules, lds) = (meaning.rules, meaning.lds_access());
        let elsewhere = meaning
            .is(Class::HasKnownAddress)
            .then(|| Some([rules.definition("memory_address")?, rules.definition("is_in_bounds")?]));
        let in_lds = lds.and_then(|it| rules.extent(it).ok()).filter(|it| !it.is_empty());
        (in_lds.is_some() || elsewhere.is_some()).then(|| Access {
            in_lds,
            elsewhere: elsewhere.flatten(),
            atomic_result: rules.definition("atomic_result").filter(|_| meaning.is(Class::Atomic)),
            is_copy: lds.is_some_and(|it| it.copy),
            is_rough: lds.is_some_and(|it| it.per_wave),
            polls,
        })
    }

    /// Whether its wave learns what the writer of its value knew.
    pub fn acquires(&self, meaning: Meaning) -> bool {
        self.polls || self.atomic_result.is_some() && meaning.inst.writes().next().is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Lds,
    Global,
    Scratch,
    /// Beyond the bounds of a buffer or of LDS.
    Nowhere,
}

/// Where one lane goes.
#[derive(Clone, Copy)]
struct Target {
    space: Space,
    address: u64,
    origin: Origin,
}

pub struct Memories<'m> {
    pub lds: Memory,
    pub global: Memory,
    scratch: Memory,
    function: &'m Function,
    inputs: Inputs,
    lds_size: u64,
    /// The end of the last bytes of LDS that an address reaches which depends on ids alone.
    pub lds_reach: u64,
}

/// The wave that makes an access, and how far it has come.
pub struct Maker<'m> {
    pub wave: &'m mut Wave,
    pub touch: Touch,
    pub clock: &'m mut Clock,
    /// Whether any wave may acquire what it writes.
    pub releases: bool,
}

/// How many words of the arguments may fall.
const FALLING_WORDS: u32 = 16;

/// What the launch has left in a word of global memory.
fn brought(function: &Function, inputs: Inputs, address: u64, is_shared: bool) -> (u32, Origin) {
    let (pointer, offset) = match address.checked_sub(PACKET) {
        Some(offset) if offset < PACKET => (UserSgpr::DispatchPtr, offset),
        None => (UserSgpr::KernargSegmentPtr, address),
        // Locks and counters start at 0.
        Some(_) if is_shared || inputs.has_zeros => return (0, Origin::DATA),
        Some(_) => return ((address / 4 + (address >> 32)) as u32 % 4096, Origin::DATA),
    };
    let size = |offset: u64| function.launch.size_at(pointer, offset).map(|it| inputs.size[it]);
    let argument =
        inputs.argument * (1 + u32::from(inputs.arguments_fall) * FALLING_WORDS.saturating_sub(offset as u32 / 4));
    match size(offset) {
        Some(low) => (low | size(offset + 2).unwrap_or(0) << 16, Origin::default()),
        // The high words of pointers differ, so that no two buffers meet.
        None if inputs.keeps_buffers_apart() && offset % 8 == 4 => {
            (argument + 2 * (offset as u32 + 4), Origin::ARGUMENTS)
        }
        None => (argument, Origin::ARGUMENTS),
    }
}

impl<'m> Memories<'m> {
    pub fn new(function: &'m Function, inputs: Inputs, lds_size: u64) -> Self {
        let [lds, global, scratch] = [Watch::Races, Watch::Handovers, Watch::Nothing].map(Memory::new);
        Memories { lds, global, scratch, function, inputs, lds_size, lds_reach: 0 }
    }

    /// Reads up to four bytes, or writes them if a value is given.
    fn transfer(
        &mut self,
        target: Target,
        bytes: u64,
        value: Option<(u32, Origin)>,
        by: &mut Accessor,
    ) -> (u32, Origin) {
        let (function, inputs, is_shared) = (self.function, self.inputs, by.polls || by.touch.is_atomic);
        let initial = |address: u64| match target.space {
            Space::Global => brought(function, inputs, address, is_shared),
            _ => (0, Origin::DATA | Origin::GUESS),
        };
        let own = u64::from(by.touch.wave) << 48 | u64::from(by.touch.lane) << 40;
        let (memory, address) = match target.space {
            Space::Lds => (&mut self.lds, target.address),
            Space::Global => (&mut self.global, target.address),
            Space::Scratch => (&mut self.scratch, own | target.address & WORD),
            Space::Nowhere => return (0, target.origin),
        };
        by.touch.origin = target.origin;
        let with_address = |(value, origin): (u32, Origin)| (value, origin | target.origin);
        match value {
            Some(value) => {
                let doubt = if target.origin.is_exact() { value } else { with_address(value) };
                memory.write(address, bytes, doubt, by, &initial);
                value
            }
            // Which argument is read does not depend on the arguments.
            None if target.space == Space::Global && address < 2 * PACKET && target.origin.is_exact() => {
                memory.read(address, bytes, by, &initial)
            }
            None => with_address(memory.read(address, bytes, by, &initial)),
        }
    }

    fn in_lds(&mut self, address: &Value, lane: usize, bytes: u64, junk: Origin) -> Target {
        let (address, origin) = (address.at(lane) & WORD, address.origin(1 << lane) | junk);
        if address < self.lds_size && origin | Origin::IDS == Origin::IDS {
            self.lds_reach = self.lds_reach.max(address + bytes);
        }
        Target { space: if address < self.lds_size { Space::Lds } else { Space::Nowhere }, address, origin }
    }

    pub fn run(&mut self, access: &Access, meaning: Meaning, Maker { wave, touch, clock, releases }: Maker) {
        let (inst, is_scalar) = (meaning.inst, meaning.inst.is(Trait::Smem));
        let (lanes, active) = if is_scalar { (1, Value::same(1, Origin::default())) } else { wave.lanes() };
        let mut evaluate = |formula: &Computation| {
            wave.evaluate(meaning, formula, None).map_or(Value::same(0, Origin::JUNK), |it| wave.values[it].clone())
        };
        let extent: SmallVec<[Value; 3]> = access.in_lds.iter().flatten().map(&mut evaluate).collect();
        let elsewhere = access.elsewhere.as_ref().map(|all| all.each_ref().map(&mut evaluate));
        let bytes = extent.first().map_or(meaning.value(Class::WholeBytes) as u64, |it| it.at(0));
        if access.is_rough || bytes == 0 {
            let origin = wave.origin_of_operands(meaning) | Origin::DATA;
            return wave.guess(meaning, origin.guessed());
        }
        let is_zero = |reg: Reg| reg.word_range().all(|it| wave.word(it).at(0) == 0);
        let is_private = meaning.is(Class::OnlyPrivate) || inst.reg(Field::Srsrc).is_some_and(is_zero);
        let (written, is_generic) = (meaning.value(Class::WrittenMemories), meaning.is(Class::GenericFlat));
        let is_plain = meaning.is(Class::MovesPlainBytes) || access.is_copy;
        let sources = inst
            .operands
            .iter()
            .filter(|it| !it.written && [Field::Data0, Field::Data1, Field::Vdata, Field::Sdata].contains(&it.field));
        let data =
            sources.filter_map(|it| it.reg()).flat_map(|reg| reg.word_range().map(move |it| (it, reg.is_high_half())));
        let data: SmallVec<[(Value, bool); 4]> =
            data.map(|(word, is_high)| (wave.word(word).clone(), is_high)).collect();
        let result = inst.writes().next().filter(|_| !access.is_copy);
        let mut loaded = vec![[(0, Origin::default()); MOST_LANES]; result.map_or(0, |it| it.word_count().into())];
        let (released, acquires) = (releases.then(|| Rc::new(*clock)), access.acquires(meaning));
        let touch = Touch { is_atomic: meaning.is(Class::CountsAsAtomic), ..touch };
        let mut by = Accessor { touch, clock, released, polls: access.polls, acquires };
        for lane in (0..MOST_LANES).filter(|lane| lanes >> lane & 1 == 1) {
            by.touch.lane = lane as u8;
            let junk = active.origin(1 << lane);
            let far = elsewhere.as_ref().map(|[address, is_in_bounds]| {
                let space = match address.at(lane) >> 32 {
                    LDS_WINDOW if is_generic => Space::Lds,
                    _ if is_generic && meaning.is(Class::OnlyLds) => Space::Lds,
                    high if is_private || is_generic && high == SCRATCH_WINDOW => Space::Scratch,
                    _ if is_in_bounds.at(lane) == 0 => Space::Nowhere,
                    _ => Space::Global,
                };
                Target { space, address: address.at(lane), origin: address.origin(1 << lane) | junk }
            });
            let is_near = access.is_copy || far.is_none_or(|it| it.space == Space::Lds);
            let near = extent.iter().skip(1).filter(|_| is_near).map(|it| self.in_lds(it, lane, bytes, junk));
            let mut targets: SmallVec<[Target; 2]> = near.collect();
            targets.extend(far.filter(|it| !is_near && it.space != Space::Lds));
            let datum = |word: usize| {
                let Some((value, is_high)) = data.get(word) else { return (0, Origin::JUNK) };
                let origin = value.origin(1 << lane);
                ((value.at(lane) >> (16 * u32::from(*is_high))) as u32, origin)
            };
            let words = targets.iter().flat_map(|it| (0..bytes).step_by(4).map(move |offset| (*it, offset)));
            for (word, (target, offset)) in words.enumerate() {
                let (at, bytes) =
                    (|it: Target| Target { address: it.address.wrapping_add(offset), ..it }, (bytes - offset).min(4));
                let roughly =
                    |(value, origin): (u32, Origin)| (value, if is_plain { origin } else { origin.guessed() });
                by.touch.writes = written & if target.space == Space::Lds { LDS } else { GLOBAL } != 0;
                let read = if access.is_copy {
                    self.copy([Some(at(target)), far.map(at)], bytes, &mut by);
                    continue;
                } else if let Some(formula) = &access.atomic_result {
                    let old = self.transfer(at(target), bytes, None, &mut by);
                    let arguments = [old, datum(0), datum(1)]
                        .map(|(value, origin)| wave.values.add(Value::same(value.into(), origin)));
                    let new = wave
                        .call(meaning, formula, &arguments)
                        .map(|it| (wave.values[it].at(0) as u32, wave.values[it].origin(1)));
                    self.transfer(at(target), bytes, Some(new.unwrap_or((0, (old.1 | datum(0).1).guessed()))), &mut by);
                    old
                } else if by.touch.writes {
                    self.transfer(at(target), bytes, Some(roughly(datum(word))), &mut by);
                    continue;
                } else {
                    roughly(self.transfer(at(target), bytes, None, &mut by))
                };
                loaded.get_mut(word).into_iter().for_each(|it| it[lane] = (read.0.into(), read.1));
            }
        }
        for (reg, (word, lanes)) in
            result.into_iter().cycle().zip(result.into_iter().flat_map(Reg::word_range).zip(&loaded))
        {
            wave.put(reg, word, if is_scalar { Value::same(lanes[0].0, lanes[0].1) } else { Value::each(lanes) });
        }
    }

    /// Moves up to four bytes between LDS and memory, in the direction that the access has for LDS.
    fn copy(&mut self, [near, far]: [Option<Target>; 2], bytes: u64, by: &mut Accessor) {
        let [from, to] = if std::mem::take(&mut by.touch.writes) { [far, near] } else { [near, far] };
        let value = from.map_or((0, Origin::DATA | Origin::GUESS), |it| self.transfer(it, bytes, None, by));
        by.touch.writes = true;
        to.into_iter().for_each(|it| _ = self.transfer(it, bytes, Some(value), by));
    }
}
