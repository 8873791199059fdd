//! What memory holds, who has touched it, and which of those accesses nothing orders.
//!
//! Each wave has a clock with an entry for every wave: the time up to which all of that wave's accesses are known to lie
//! before its own next one. Barriers pass clocks on, and so does a write to the wave that acquires its value.

use super::values::Origin;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::rc::Rc;

pub const MOST_WAVES: usize = 32;
/// How many pairs of instructions are kept.
const MOST_PAIRS: usize = 20_000;

pub type Clock = [u32; MOST_WAVES];

pub fn advance(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

/// One lane's access.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    /// Its instruction.
    pub inst: u32,
    /// Its wave.
    pub wave: u8,
    /// Its lane.
    pub lane: u8,
    /// How many instructions its wave has run, with this one.
    pub time: u32,
    /// How many back edges its wave has taken since the last barrier.
    pub laps: u32,
    /// Whether it writes.
    pub writes: bool,
    /// Whether it is atomic.
    pub is_atomic: bool,
    /// What has gone into its address, and any junk that has gone into whether it runs.
    pub origin: Origin,
}

/// Two accesses of different waves to one byte, in the order in which the run has had them.
#[derive(Clone, Copy, Debug)]
pub struct Meeting {
    /// The accesses.
    pub touches: [Touch; 2],
    /// The byte's address.
    pub byte: u64,
    /// Whether the addresses are exact, and the order of the two is known to make a difference.
    pub is_certain: bool,
}

#[derive(Clone, Copy)]
struct Record {
    touch: Touch,
    /// The bytes of the word, one bit each.
    bytes: u8,
    /// Whether it is a write that is known to have left them as they were.
    is_idle: bool,
}

#[derive(Clone, Default)]
struct Word {
    value: u32,
    origin: Origin,
    /// The last read and the last write of each wave.
    records: SmallVec<[Record; 2]>,
    /// What its last writes pass on.
    released: Option<Rc<Clock>>,
    /// Whether some wave has polled it, which makes it a flag or a lock.
    is_flag: bool,
}

/// A wave that accesses memory.
pub struct Accessor<'a> {
    pub touch: Touch,
    pub clock: &'a mut Clock,
    /// What it passes on to a wave that acquires its write, if any wave may.
    pub released: Option<Rc<Clock>>,
    pub polls: bool,
    /// Whether it learns what the last writers knew.
    pub acquires: bool,
}

/// What a memory keeps track of.
#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    /// Accesses that nothing orders.
    Races,
    /// Reads of what another wave has written before.
    Handovers,
    Nothing,
}

pub struct Memory {
    watch: Watch,
    words: FxHashMap<u64, Word>,
    meetings: IndexMap<[u32; 2], Meeting, FxBuildHasher>,
}

/// The words that some bytes lie in, each with those of its bytes and their distance from the first of all.
fn pieces(address: u64, bytes: u64) -> impl Iterator<Item = (u64, u8, i32)> {
    let (mask, skew) = (((1u16 << bytes) - 1) << (address % 4), (address % 4) as i32);
    let all = [(address / 4, mask as u8 & 15, -skew), (address / 4 + 1, (mask >> 4) as u8, 4 - skew)];
    all.into_iter().filter(|&(_, bytes, _)| bytes != 0)
}

fn bits(bytes: u8) -> u32 {
    (0..4).fold(0, |all, at| all | (u32::from(bytes >> at & 1) * 0xff) << (8 * at))
}

fn shifted(value: u32, bytes: i32) -> u32 {
    if bytes < 0 { value >> (-8 * bytes) } else { value << (8 * bytes) }
}

impl Word {
    /// The earlier accesses of other waves that `new` is not ordered with. Each comes with whether that matters.
    fn unordered<'w>(
        &'w self,
        new: Record,
        clock: &'w Clock,
        differs: Option<bool>,
    ) -> impl Iterator<Item = (Record, bool)> + 'w {
        let is_open = move |old: &&Record| {
            let (this, that) = (old.touch, new.touch);
            this.wave != that.wave
                && (this.writes || that.writes)
                && old.bytes & new.bytes != 0
                && this.time > clock[usize::from(this.wave)]
                && !(this.is_atomic && that.is_atomic)
        };
        self.records.iter().filter(is_open).map(move |&old| {
            let (write, other) = if new.touch.writes { (new, old) } else { (old, new) };
            // Waves may all store one value, and then each read it.
            let is_own_too = |it: &Record| (it.touch.wave, it.touch.inst) == (other.touch.wave, write.touch.inst);
            let matters = match other.touch.writes {
                true => differs.unwrap_or(old.touch.inst != new.touch.inst),
                false => !write.is_idle && (write.touch.is_atomic || !self.records.iter().any(is_own_too)),
            };
            (old, matters)
        })
    }

    fn note(&mut self, new: Record) {
        let is_replaced = |old: &&mut Record| {
            (old.touch.wave, old.touch.writes, old.bytes) == (new.touch.wave, new.touch.writes, new.bytes)
        };
        match self.records.iter_mut().find(is_replaced) {
            Some(old) => *old = new,
            None => self.records.push(new),
        }
    }
}

fn meet(all: &mut IndexMap<[u32; 2], Meeting, FxBuildHasher>, word: u64, [old, new]: [Record; 2], matters: bool) {
    let (touches, is_certain) = ([old.touch, new.touch], matters && (old.touch.origin | new.touch.origin).is_exact());
    let (mut key, byte) = (touches.map(|it| it.inst), 4 * word + u64::from((old.bytes & new.bytes).trailing_zeros()));
    key.sort_unstable();
    if all.get(&key).map_or(all.len() < MOST_PAIRS, |known| is_certain && !known.is_certain) {
        all.insert(key, Meeting { touches, byte, is_certain });
    }
}

impl Memory {
    pub fn new(watch: Watch) -> Memory {
        Memory { watch, words: FxHashMap::default(), meetings: IndexMap::default() }
    }

    /// Reads up to four bytes. `initial` gives the word at an address before anything is written to it.
    pub fn read(
        &mut self,
        address: u64,
        bytes: u64,
        by: &mut Accessor,
        initial: &impl Fn(u64) -> (u32, Origin),
    ) -> (u32, Origin) {
        let (mut value, mut origin) = (0, Origin::default());
        for (at, bytes, distance) in pieces(address, bytes) {
            let is_kept = self.watch == Watch::Races || by.polls || self.words.contains_key(&at);
            let (held, own) = if is_kept { self.read_word(at, bytes, by, initial) } else { initial(4 * at) };
            (value, origin) = (value | shifted(held & bits(bytes), distance), origin | own);
        }
        (value, origin)
    }

    fn read_word(
        &mut self,
        at: u64,
        bytes: u8,
        by: &mut Accessor,
        initial: &impl Fn(u64) -> (u32, Origin),
    ) -> (u32, Origin) {
        let (word, new) = (word_at(&mut self.words, at, initial), Record { touch: by.touch, bytes, is_idle: false });
        word.is_flag |= by.polls;
        match self.watch {
            // An atomic operation is noted as the write that it goes on to be.
            Watch::Races if !by.touch.writes => {
                word.unordered(new, by.clock, None)
                    .for_each(|(old, matters)| meet(&mut self.meetings, at, [old, new], matters));
                word.note(new);
            }
            Watch::Handovers if !by.touch.writes => {
                let last = word.records.iter().rfind(|it| it.bytes & bytes != 0);
                let is_handed = |it: &&Record| {
                    it.touch.wave != new.touch.wave && it.touch.time <= by.clock[usize::from(it.touch.wave)]
                };
                last.filter(is_handed).into_iter().for_each(|&old| meet(&mut self.meetings, at, [old, new], true));
            }
            _ => {}
        }
        if let Some(released) = word.released.as_deref().filter(|_| by.acquires && !by.touch.writes) {
            advance(by.clock, released);
        }
        (word.value, word.origin)
    }

    /// Writes up to four bytes.
    pub fn write(
        &mut self,
        address: u64,
        bytes: u64,
        (value, origin): (u32, Origin),
        by: &mut Accessor,
        initial: &impl Fn(u64) -> (u32, Origin),
    ) {
        for (at, bytes, distance) in pieces(address, bytes) {
            let (word, value) = (word_at(&mut self.words, at, initial), shifted(value, -distance) & bits(bytes));
            let differs = (origin | word.origin).is_exact().then_some(word.value & bits(bytes) != value);
            let new = Record { touch: by.touch, bytes, is_idle: differs == Some(false) };
            match self.watch {
                Watch::Races => {
                    // What is made of the old value depends on the order, whatever it is.
                    let differs = if by.touch.is_atomic { Some(true) } else { differs };
                    word.unordered(new, by.clock, differs)
                        .for_each(|(old, matters)| meet(&mut self.meetings, at, [old, new], matters));
                    word.note(new);
                }
                Watch::Handovers => {
                    word.records.retain(|it| it.bytes & !bytes != 0);
                    word.records.push(new);
                }
                Watch::Nothing => {}
            }
            (word.value, word.origin) =
                (word.value & !bits(bytes) | value, if bytes == 15 { origin } else { origin | word.origin });
            let earlier = std::mem::replace(&mut word.released, by.released.clone()).filter(|_| by.touch.is_atomic);
            if let Some((own, earlier)) = word.released.as_mut().zip(earlier) {
                advance(Rc::make_mut(own), &earlier);
                if by.acquires {
                    advance(by.clock, &earlier);
                }
            }
        }
    }

    /// The first meeting of each two instructions, but for those at a flag.
    pub fn meetings(self) -> Vec<Meeting> {
        let is_flag = |it: &Meeting| self.words.get(&(it.byte / 4)).is_some_and(|it| it.is_flag);
        self.meetings.into_values().filter(|it| !is_flag(it)).collect()
    }
}

fn word_at<'w>(words: &'w mut FxHashMap<u64, Word>, at: u64, initial: &impl Fn(u64) -> (u32, Origin)) -> &'w mut Word {
    words.entry(at).or_insert_with(|| {
        let (value, origin) = initial(4 * at);
        Word { value, origin, ..Word::default() }
    })
}
