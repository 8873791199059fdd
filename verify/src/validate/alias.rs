//! Whether two effects of BEFORE may change places.

use super::effect::{Addressing, Effect, Kind};
use super::options::Options;
use super::term::{Arena, Head, Sum};
use crate::check::lds::LDS_MEMORY;
use itertools::Itertools;
use waitless_ir::semantics::Term;
use waitless_ir::spec::Pass;
use waitless_ir::{Class, Function, Inst, Memory, Role, Rules, Trait, is_invariant};

pub const ACROSS_LANES: &str = "one lane's address in the first can be another lane's in the second";
pub const LANES: &str = "lanes do not pass data to each other through plain accesses that were moved or merged";
const LOADS_DO_NOT_ACQUIRE: &str = "loads that have changed places with no wait between them are not atomic";
const IR_FACTS: &str = "the alias scopes, address spaces and invariance that memory operands state are true";

pub enum Conflict {
    /// They may, perhaps under an assumption.
    None(Option<&'static str>),
    /// One of them orders memory.
    Orders,
    /// They can touch the same bytes, for this reason.
    Overlap(&'static str),
    /// They can touch the same bytes, but only in different lanes.
    AcrossLanes,
    /// That could not be decided, for this reason.
    Open(&'static str),
}

pub struct Aliasing<'a> {
    pub function: &'a Function,
    pub rules: &'a Rules,
    pub options: &'a Options,
    pub arena: &'a Arena,
}

fn in_other_spaces(this: &Memory, that: &Memory) -> bool {
    let widened = |spaces: u32| {
        let global = !(Memory::GDS | Memory::LDS | Memory::PRIVATE);
        match spaces {
            0 => u32::MAX,
            _ if spaces & Memory::GENERIC != 0 => spaces | !Memory::GDS,
            _ if spaces & global != 0 => spaces | global,
            _ => spaces,
        }
    };
    widened(this.spaces) & widened(that.spaces) == 0
}

fn acts(inst: &Inst) -> bool {
    [Trait::Loads, Trait::Stores, Trait::SideEffects].into_iter().any(|it| inst.is(it))
}

/// Whether an instruction uses the hardware of LDS and none of its bytes, as a permutation of lanes does.
pub fn only_moves_lanes(inst: &Inst, rules: &Rules) -> bool {
    inst.is(Trait::Ds) && !acts(inst) && !rules.meaning(inst).is(Class::OrdersAccesses)
}

impl Aliasing<'_> {
    pub fn is_mir(&self) -> bool {
        self.function.blocks[0].label.is_some()
    }

    /// Whether two effects may issue in the other order.
    pub fn conflict(&self, this: &Effect, that: &Effect) -> Conflict {
        let by_bytes = self.overlap(this, that);
        let (rules, insts) = (self.rules, [this, that].map(|it| &self.function.insts[it.inst]));
        let value = |class, inst: &Inst| rules.meaning(inst).value(class);
        // An atomic access may look like a plain one, and its order of issue may be all that a release consists of.
        let may_synchronise =
            |inst: &&Inst| !self.options.check.is_plain(inst) && inst.memory.as_deref().is_none_or(|it| it.spaces == 0);
        let is_exempt = |inst: &Inst| is_invariant(inst, rules) || self.is_mir() && only_moves_lanes(inst, rules);
        let are_accesses = insts.iter().all(|it| value(Class::Memories, it) != 0 && !is_exempt(it));
        let writes = |inst: &&Inst| value(Class::WrittenMemories, inst) != 0 || inst.is(Trait::Exp);
        match by_bytes {
            Conflict::None(_) if are_accesses && insts.iter().any(may_synchronise) => match insts.iter().any(writes) {
                true => Conflict::Open("nothing says that they are not atomic, so that their order may publish data"),
                false if insts.iter().any(|it| it.is(Trait::Smem)) => by_bytes,
                false => Conflict::None(Some(LOADS_DO_NOT_ACQUIRE)),
            },
            _ => by_bytes,
        }
    }

    /// Whether one of two effects orders memory, or may write what the other touches.
    pub fn overlap(&self, this: &Effect, that: &Effect) -> Conflict {
        let (rules, insts) = (self.rules, [this, that].map(|it| &self.function.insts[it.inst]));
        let [touched, written] =
            [Class::Memories, Class::WrittenMemories].map(|class| insts.map(|inst| rules.meaning(inst).value(class)));
        let orders = |inst: &&Inst| rules.meaning(inst).is(Class::OrdersAccesses);
        if insts.iter().any(|it| !orders(it) && !acts(it)) {
            return Conflict::None(None);
        }
        if insts.iter().any(|it| is_invariant(it, self.rules)) {
            return Conflict::None(Some(IR_FACTS));
        }
        if insts.iter().any(|it| it.plays(Role::InlineAsm)) {
            return Conflict::Open("inline assembly is not read before register allocation");
        }
        if insts.iter().any(orders) {
            return Conflict::Orders;
        }
        let shared = touched[0] & written[1] | touched[1] & written[0];
        if shared == 0 {
            return Conflict::None(None);
        }
        let memories = insts[0].memory.as_deref().zip(insts[1].memory.as_deref());
        if memories.is_some_and(|(this, that)| this.is_apart_from(that) || in_other_spaces(this, that)) {
            return Conflict::None(Some(IR_FACTS));
        }
        let [(addressing, form), (other, other_form)] =
            insts.map(|it| rules.meaning(it)).map(|it| (Addressing::of(it), it.value(Class::AddressForm)));
        let is_image = matches!(this.kind, Kind::Channel(_)) || matches!(that.kind, Kind::Channel(_));
        let is_comparable =
            addressing == other && (!addressing.is_relative() || form == other_form && this.frame == that.frame);
        let lows = this.address.first().zip(that.address.first()).filter(|_| is_comparable && !is_image);
        let is_told_apart = |(this, that): (&Memory, &Memory)| {
            let are_typed = this.type_tag != 0 && that.type_tag != 0 && this.type_tag != that.type_tag;
            // A generic pointer that a kernel is given cannot point into LDS.
            let is_generic = (this.spaces | that.spaces) & Memory::GENERIC != 0;
            this.pointer != that.pointer
                && this.pointer != 0
                && that.pointer != 0
                && (are_typed || if shared == LDS_MEMORY { is_generic } else { this.may_be_restrict })
        };
        match lows.map(|(&this, &that)| [this, that].map(|it| self.arena.sum(it))) {
            Some([first, second]) if first.base == second.base => {
                self.at_distance(this, that, second.offset.wrapping_sub(first.offset), shared)
            }
            _ if memories.is_some_and(is_told_apart) => {
                Conflict::Open("only the types or parameters of the IR can tell them apart")
            }
            Some(sums) if !self.has_free_input(&sums) => {
                Conflict::Open("their addresses come from operations whose meaning is not known")
            }
            _ => Conflict::Overlap("the inputs can make their addresses equal"),
        }
    }

    /// Two accesses with one base, of which the second starts `distance` bytes after the first.
    fn at_distance(&self, this: &Effect, that: &Effect, distance: u32, shared: i64) -> Conflict {
        if distance < this.bytes.max(1) || distance.wrapping_neg() < that.bytes {
            return Conflict::Overlap("they touch the same bytes");
        }
        if this.bytes == 0 || that.bytes == 0 {
            return Conflict::Open("the bytes that one of them touches are not known");
        }
        let varies = |it: &Term| {
            !self.arena[*it].uniform && !matches!(self.arena[*it].head, Head::Immediate(..) | Head::Symbol(..))
        };
        let base = self.arena.sum(this.address[0]).base;
        // Until the memory model is lowered, lanes that work together have a fence between their accesses.
        if !base.iter().chain(&this.frame).any(varies) || self.function.has_virtual_registers {
            return Conflict::None(None);
        }
        let is_unlowered = self.is_mir() && self.options.pass == Some(Pass::PostScheduler);
        let has_fences = || self.function.insts.iter().any(|it| it.plays(Role::AtomicFence));
        match self.options.check.plain_accesses || is_unlowered || self.options.lanes_apart && shared & LDS_MEMORY == 0
        {
            true => Conflict::None(Some(LANES)),
            false if self.options.pass.is_none() && has_fences() => Conflict::Open(
                "only the fences of the source keep lanes from passing data through them; --pass postmisched assumes that",
            ),
            false => Conflict::AcrossLanes,
        }
    }

    /// Whether one base, and not the other, has a summand that may take any value.
    fn has_free_input(&self, sums: &[Sum; 2]) -> bool {
        let [this, that] =
            sums.each_ref().map(|sum| sum.base.iter().flat_map(|&it| self.arena.atoms(it)).collect_vec());
        let is_free = |mut atom: Term| {
            while self.arena[atom].head == Head::Masked {
                atom = self.arena[atom].args[1];
            }
            matches!(self.arena[atom].head, Head::Input(_) | Head::Returned { .. } | Head::Undefined(_))
        };
        this.iter().chain(&that).any(|atom| this.contains(atom) != that.contains(atom) && is_free(*atom))
    }
}
