//! Programs for AMD GPUs: readers and printers, opcode tables, and the hazard specification.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod asm;
mod error;
mod graph;
mod inst;
mod opcode;
mod program;
mod reg;
pub mod spec;
mod target;

pub use error::{Error, Result};
pub use graph::{Graph, Loop};
pub use inst::{Inst, Mark, Memory, Operand, Ordering, Scope, Value, Virtual};
pub use opcode::{Field, Opcode, Slot, SlotKind, Trait};
pub use program::{Block, Entry, Exit, Format, Function, Launch, Module, Remark, Source};
pub use reg::Reg;
pub use spec::{Rules, Site, Spec};
pub use target::{Processor, Target, TargetHint};
