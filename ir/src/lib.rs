//! Programs for AMD GPUs: readers and printers, opcode tables, and the hazard specification.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod accesses;
mod allowance;
mod asm;
mod calls;
mod delay;
mod error;
mod foreign;
mod graph;
mod inst;
mod lower;
mod mir;
mod object;
mod opcode;
mod print;
mod processor;
mod program;
mod reader;
mod reg;
mod relative;
pub mod rewrite;
pub mod semantics;
mod settle;
mod size;
mod source_lines;
pub mod spec;
mod target;
mod text;
mod tools;
mod variant;
mod watchdog;
mod wave;

pub use accesses::is_invariant;
pub use allowance::RegisterCounts;
pub use calls::{Home, Linked, relink};
pub use delay::Delay;
pub use error::{Error, Result};
pub use graph::{Graph, Loop};
pub use inst::{AliasScope, Destination, Inst, Mark, Memory, Operand, Ordering, Scope, Value, Virtual};
pub use lower::Written;
pub use object::{Contents, Disassembled, Holds, Kernels, Part};
pub use opcode::{Field, Implicit, Opcode, Role, Slot, SlotKind, Trait};
pub use processor::Processor;
pub use program::{Block, Callees, Datum, Entry, Exit, Format, Function, Launch, Module, Remark, Source, UserSgpr};
pub use reader::Reader;
pub use reg::Reg;
pub use relative::PC_REACH;
pub use semantics::Meaning;
pub use source_lines::Location;
pub(crate) use source_lines::SourceLines;
pub use spec::{Class, Rules, Spec};
pub use target::{Target, TargetHint};
pub use tools::{Output, Preset, Tools};
pub use variant::Variant;
pub use watchdog::Watchdog;
