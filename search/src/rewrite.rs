//! The rewrites of the search. This is the whole list: every change that `opt` makes is made of these.

use serde::Serialize;
use strum::{Display, EnumIter, EnumMessage, EnumString};

/// A group of rewrites that can be switched off together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumIter, EnumString)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// Changes to waits and nops alone.
    Waits,
    /// Changes to the order of other instructions.
    Motion,
    /// Accesses that become one.
    Merges,
    /// Other instructions and other places for the same values.
    Values,
}

/// A step from one program to another that does the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumIter, EnumMessage)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rewrite {
    /// Issue the first instruction that is left, if nothing that it needs is pending.
    Issue,
    /// Directly before an instruction, wait for the events that it needs, with the weakest counts.
    Await,
    /// Directly before an instruction, add the nops or the ALU wait that a hazard rule asks for.
    Pad,
    /// Let a wait also complete events that later instructions need, which saves their waits.
    CombineWaits,
    /// Wait for an event before an access of another kind starts on its counter, which the wait would else catch too.
    AwaitEarly,
    /// Leave an event pending at the end of a block, and wait where a later block needs it.
    DeferWait,
    /// Wait at the end of a block before a loop or a join, so that the other ways there need not.
    HoistWait,
    /// Weaken or drop a wait, write-back or invalidate that the checker proves needless.
    DropNeedless,
    /// Issue a memory access before earlier instructions that it does not depend on.
    HoistAccess,
    /// Issue any other instruction before earlier ones that it does not depend on.
    FillShadow,
    /// Give a value a free register, where its own keeps its instruction from starting earlier.
    RenameRegister,
    /// Move an ALU instruction up into the block that dominates its own, or down into the only one that needs it.
    CrossBlocks,
    /// Issue the loads of a loop a trip ahead, with no lane active if there is no such trip.
    LoadAhead,
    /// Replace some accesses by one that touches the same bytes.
    MergeAccesses,
    /// Address the same bytes from other registers, with another offset or a scalar base.
    PromoteConstant,
    /// Take a value from a register or a constant that has it already.
    ReuseValue,
    /// Drop a load whose words an earlier load or store has left in registers.
    DropLoad,
    /// Compute an integer by another instruction, such as one that does two operations.
    SelectInstruction,
    /// Compute before a loop what does not change in it.
    HoistInvariant,
    /// Let a kernel declare more registers, up to the next step of occupancy.
    AddRegisters,
}

impl Rewrite {
    /// Every rewrite.
    pub fn all() -> impl Iterator<Item = Rewrite> {
        <Rewrite as strum::IntoEnumIterator>::iter()
    }

    /// What it does, in a sentence.
    pub fn about(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Its family; none for those without which no block could be written at all.
    pub fn family(self) -> Option<Family> {
        match self {
            Rewrite::Issue | Rewrite::Await | Rewrite::Pad => None,
            Rewrite::CombineWaits
            | Rewrite::AwaitEarly
            | Rewrite::DeferWait
            | Rewrite::HoistWait
            | Rewrite::DropNeedless => Some(Family::Waits),
            Rewrite::HoistAccess
            | Rewrite::FillShadow
            | Rewrite::RenameRegister
            | Rewrite::CrossBlocks
            | Rewrite::LoadAhead => Some(Family::Motion),
            Rewrite::MergeAccesses | Rewrite::PromoteConstant => Some(Family::Merges),
            Rewrite::ReuseValue
            | Rewrite::DropLoad
            | Rewrite::SelectInstruction
            | Rewrite::HoistInvariant
            | Rewrite::AddRegisters => Some(Family::Values),
        }
    }
}
