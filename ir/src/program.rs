//! Functions, their control flow, and the file that they came from.

use crate::asm::Distance;
use crate::lower::Lowered;
use crate::{Inst, Reg, SourceLines, Target};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The language of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Assembly.
    Asm,
    /// LLVM's machine IR.
    Mir,
    /// What `llvm-objdump` printed, saved as a file.
    Listing,
    /// The disassembly of a code object.
    Object,
}

/// The text of a file, kept byte for byte. Of assembly with macros, it is the plain text that those expand to.
#[derive(Clone, Debug)]
pub struct Source {
    /// The name to use in messages.
    pub name: String,
    /// Its language.
    pub format: Format,
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// What it was made from, unless it is the user's own text.
    pub(crate) lowered: Option<Arc<Lowered>>,
    pub(crate) source_lines: OnceLock<SourceLines>,
}

impl Source {
    pub(crate) fn new(name: &str, format: Format, bytes: Vec<u8>) -> Source {
        let after_newlines = memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1);
        let starts = std::iter::once(0).chain(after_newlines).filter(|&at| at < bytes.len()).collect();
        Source { name: name.to_owned(), format, bytes, starts, lowered: None, source_lines: OnceLock::new() }
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The whole file as text, without a mark of byte order. Comments may be in any encoding.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        // The strict check comes first only because it is much the faster.
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }

    /// How many lines it has.
    pub fn line_count(&self) -> u32 {
        self.starts.len() as u32
    }

    /// A line with its ending, counted from 1; empty if there is no such line.
    pub(crate) fn raw_line(&self, line: u32) -> &[u8] {
        let start = |line: usize| self.starts.get(line.wrapping_sub(1)).copied().unwrap_or(self.bytes.len());
        let from = start(line as usize);
        &self.bytes[from..start(line as usize + 1).max(from)]
    }

    /// A line without its ending, counted from 1.
    pub fn line(&self, line: u32) -> Cow<'_, str> {
        String::from_utf8_lossy(self.raw_line(line).trim_ascii_end())
    }
}

/// The functions of one source.
#[derive(Clone, Debug)]
pub struct Module {
    /// Its text.
    pub source: Source,
    /// Its functions, in the order of the text.
    pub functions: Vec<Function>,
    /// How many instructions it holds, those that cannot run included.
    pub instructions: usize,
    /// All else that it holds and that can matter when it runs, in the order of the text.
    pub data: Vec<Datum>,
    pub(crate) distances: Vec<Distance>,
    /// The code object that its text is the assembly of, if there is one.
    pub object: Option<Arc<crate::Disassembled>>,
}

impl Module {
    /// Whether some jump gives its target as a number, which the printer has to keep right.
    pub fn has_distances(&self) -> bool {
        !self.distances.is_empty()
            || self.functions.iter().flat_map(|it| &it.insts).any(|it| it.marked(crate::Mark::Computed))
    }
}

/// Something other than code: a constant, a descriptor's field, a symbol's definition, metadata.
#[derive(Clone, Debug)]
pub struct Datum {
    /// What it is, in words. In MIR, where a key may be left out, two files' data are paired by this.
    pub name: String,
    /// Its content, in a spelling that does not depend on where it stands.
    pub content: Vec<u8>,
    /// Its line, or 0.
    pub line: u32,
}

/// How a function comes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// It is launched as a compute kernel.
    Kernel,
    /// It is launched as a shader.
    Shader,
    /// Nothing says, and it never returns.
    AssumedKernel,
    /// Other code calls it.
    Callable,
}

/// What is known about a kernel's workgroups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The most work-items in a workgroup.
    pub max_size: Option<u32>,
    /// The exact size in each dimension.
    pub size: Option<[u32; 3]>,
    /// How many dimensions of the work-item id it receives.
    pub id_dimensions: Option<u8>,
    /// How many VGPRs it declares.
    pub vgprs: Option<u32>,
    /// How many VGPRs its metadata says that it and its callees use. No hardware reads that.
    pub used_vgprs: Option<u32>,
    /// The same for SGPRs.
    pub used_sgprs: Option<u32>,
    /// Where its AGPRs start, in a file of registers that they share with the VGPRs.
    pub first_agpr: Option<u32>,
    /// How many bytes of LDS it declares. A launch may add more.
    pub lds_bytes: Option<u32>,
    /// The SGPRs of which one receives the workgroup's information, which has the number of the wave.
    pub workgroup_info: Option<Reg>,
    /// Which of the first [`UserSgpr`]s it receives, one bit each.
    pub user_sgprs: u8,
    /// Where its arguments have the size of the workgroup: three numbers of 16 bits.
    pub size_argument: Option<u32>,
    /// The fields that its descriptor states in assembly, without `.amdhsa_`, and the text of their values.
    pub descriptor: std::collections::BTreeMap<String, String>,
}

/// What a launch may pass in the first SGPRs, in their order and that of the descriptor's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum UserSgpr {
    /// The descriptor of scratch.
    PrivateSegmentBuffer,
    /// The address of the launch's packet.
    DispatchPtr,
    /// That of its queue.
    QueuePtr,
    /// That of its arguments.
    KernargSegmentPtr,
}

/// Where the packet of a launch has the size of the workgroup (HSA, Kernel Dispatch Packet).
const SIZE_IN_PACKET: u32 = 4;
/// Where the hidden arguments have that size, and the high word of generic pointers into LDS (AMDGPUUsage, Code Object V5).
const SIZE_IN_HIDDEN: u32 = 12;
const WINDOW_IN_HIDDEN: u32 = 196;

impl Launch {
    /// The registers in which it receives something.
    pub fn user_sgpr(&self, wanted: UserSgpr) -> Option<Reg> {
        let words = |bit: u8| u16::from(self.user_sgprs >> bit & 1) * if bit == 0 { 4 } else { 2 };
        Some(Reg::words((0..wanted as u8).map(words).sum(), words(wanted as u8))).filter(|it| it.word_count() > 0)
    }

    /// The dimension whose size stands, in 16 bits, at some bytes from a pointer that it receives.
    pub fn size_at(&self, pointer: UserSgpr, offset: u64) -> Option<usize> {
        let first = match pointer {
            UserSgpr::DispatchPtr => SIZE_IN_PACKET,
            UserSgpr::KernargSegmentPtr => self.size_argument?,
            UserSgpr::PrivateSegmentBuffer | UserSgpr::QueuePtr => return None,
        };
        (0..3).find(|&dimension| u64::from(first) + 2 * dimension as u64 == offset)
    }

    /// Where gfx7 and gfx8 find the high word of generic pointers into LDS: the offset from the first hidden argument,
    /// and that from the first of all, if it is known.
    pub fn window_arguments(&self) -> impl Iterator<Item = u32> + use<> {
        let from_first = self.size_argument.and_then(|it| it.checked_add(WINDOW_IN_HIDDEN - SIZE_IN_HIDDEN));
        from_first.into_iter().flat_map(|it| [WINDOW_IN_HIDDEN, it])
    }

    /// Whether a register may start with the number of its wave, as the descriptor has asked for that.
    pub fn may_hold_wave_id(&self, reg: Reg) -> bool {
        self.workgroup_info.is_some_and(|it| it.overlaps(reg))
    }
}

/// How control leaves a block that has no successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The block has successors.
    None,
    /// The program ends, or control is said never to get here.
    End,
    /// It runs on into code that is not shown, as a shader does into its epilogue.
    Open,
    /// It returns to its caller.
    Return,
    /// It jumps to another function, which returns in its place.
    TailCall,
}

/// Instructions that run from first to last: only the last may branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its instructions, as indices into [`Function::insts`].
    pub insts: Range<usize>,
    /// The blocks that can run next.
    pub successors: SmallVec<[usize; 2]>,
    /// The successor that its branch jumps to.
    pub taken: Option<usize>,
    /// How control leaves the function here.
    pub exit: Exit,
    /// The number of the MIR block that it is part of.
    pub label: Option<u32>,
    /// The last line of its heading, after which a first instruction would stand; 0 if it has none.
    pub line: u32,
}

impl Block {
    /// A block that ends the program if it has no successor.
    pub fn new(insts: Range<usize>, successors: impl IntoIterator<Item = usize>) -> Block {
        let mut successors: SmallVec<[usize; 2]> = successors.into_iter().collect();
        successors.dedup();
        let exit = if successors.is_empty() { Exit::End } else { Exit::None };
        Block { insts, successors, taken: None, exit, label: None, line: 0 }
    }
}

/// A remark about a line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Remark {
    /// The line, counted from 1.
    pub line: u32,
    /// What there is to say.
    pub reason: String,
}

impl Remark {
    /// The same on the line of the user's own file that leads to its line.
    #[doc(hidden)]
    pub fn as_written(&self, source: &Source) -> Remark {
        Remark { line: source.written_line(self.line), reason: source.reworded(&self.reason) }
    }

    /// A remark on a line of the file.
    pub fn new(line: u32, reason: impl Into<String>) -> Remark {
        Remark { line, reason: reason.into() }
    }
}

/// A function that others may call, as it was read.
#[derive(Clone, Debug)]
pub struct Callee {
    pub(crate) function: Function,
    /// Whether the input takes its address, so that a call through a pointer may lead to it.
    pub(crate) is_named: bool,
}

/// The functions of an input by their places in it, with none for those that no call can lead to.
pub type Callees = Arc<[Option<Callee>]>;

/// A function. Block 0 is its entry.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// The line on which it starts.
    pub line: u32,
    /// The other symbols that stand at its start.
    pub aliases: Vec<String>,
    /// The processor and features that it is for.
    pub target: Target,
    /// How it comes to run.
    pub entry: Entry,
    /// What is known of its workgroups.
    pub launch: Launch,
    /// Its instructions.
    pub insts: Vec<Inst>,
    /// Its blocks.
    pub blocks: Vec<Block>,
    /// What the reader could not follow. A function with any is never safe.
    pub unsupported: Vec<Remark>,
    /// What the reader had to assume.
    pub assumptions: Vec<String>,
    /// Whether it still has virtual registers.
    pub has_virtual_registers: bool,
    /// Whether MIR says or shows that it is no longer in SSA form.
    pub has_left_ssa: bool,
    /// The virtual registers that its debug instructions name, and which must therefore stay defined.
    pub debugged_registers: Vec<u32>,
    /// Whether nothing says or shows how many lanes its waves have. Its target then has the processor's default.
    pub is_wave_size_open: bool,
    /// Whether its file shows that a compiler made it.
    pub is_compiled: bool,
    /// Whether only the calls of its input can lead to it, so that it need keep no calling convention.
    pub is_private: bool,
    /// A line that takes an address at some number of bytes from an instruction. Then no code may change its size.
    pub counts_bytes: Option<u32>,
    /// The flags of its module of LLVM IR, by name.
    pub module_flags: std::collections::BTreeMap<String, i64>,
    /// The functions of its input that its calls may lead to, as they were read.
    pub callees: Callees,
    /// [`Source::written_line`] of each line from 0 on; empty if that is the line itself.
    pub written_lines: Arc<[u32]>,
}

impl Function {
    /// A kernel without blocks.
    pub fn new(name: &str, line: u32, target: Target) -> Function {
        let (launch, insts, blocks, unsupported, assumptions) = Default::default();
        let (name, entry) = (name.to_owned(), Entry::Kernel);
        Function {
            name,
            line,
            target,
            entry,
            launch,
            insts,
            blocks,
            unsupported,
            assumptions,
            has_virtual_registers: false,
            has_left_ssa: false,
            debugged_registers: Vec::new(),
            is_wave_size_open: false,
            is_compiled: false,
            is_private: false,
            counts_bytes: None,
            aliases: Vec::new(),
            module_flags: Default::default(),
            callees: Default::default(),
            written_lines: Default::default(),
        }
    }

    /// The line by which users name an instruction: its own, or that of the outermost use of a macro that makes it.
    pub fn written_line(&self, inst: &Inst) -> u32 {
        self.written_lines.get(inst.line as usize).copied().unwrap_or(inst.line)
    }

    /// The blocks' successors, as a graph.
    pub fn graph(&self) -> crate::Graph {
        crate::Graph::new(self.blocks.iter().map(|block| block.successors.clone()).collect())
    }

    /// The block that holds an instruction.
    pub fn block_of(&self, inst: usize) -> usize {
        self.blocks.partition_point(|block| block.insts.end <= inst)
    }

    /// The instructions of a block.
    pub(crate) fn insts_of(&self, block: usize) -> &[Inst] {
        &self.insts[self.blocks[block].insts.clone()]
    }

    /// The same function with other instructions, given block by block.
    pub fn with_blocks(&self, contents: impl IntoIterator<Item = Vec<Inst>>) -> Function {
        let (mut insts, mut blocks) = (Vec::with_capacity(self.insts.len()), self.blocks.clone());
        for (block, content) in blocks.iter_mut().zip(contents) {
            block.insts = insts.len()..insts.len() + content.len();
            insts.extend(content);
        }
        Function {
            name: self.name.clone(),
            aliases: self.aliases.clone(),
            target: self.target.clone(),
            launch: self.launch.clone(),
            unsupported: self.unsupported.clone(),
            assumptions: self.assumptions.clone(),
            module_flags: self.module_flags.clone(),
            debugged_registers: self.debugged_registers.clone(),
            callees: self.callees.clone(),
            written_lines: self.written_lines.clone(),
            insts,
            blocks,
            ..*self
        }
    }

    /// The function with a return at each [`Exit::Open`], by which the rules show what it hands on; none if it has no such end.
    pub fn with_ends_closed(&self) -> Option<Function> {
        let content = |block: &Block| {
            let end = (block.exit == Exit::Open).then(|| Inst::new(crate::Opcode::known("SI_RETURN_TO_EPILOG"), 0));
            self.insts[block.insts.clone()].iter().cloned().chain(end).collect()
        };
        self.blocks.iter().any(|it| it.exit == Exit::Open).then(|| self.with_blocks(self.blocks.iter().map(content)))
    }

    /// Notes an assumption, unless it has been noted.
    pub(crate) fn assume(&mut self, assumption: &str) {
        self.assumptions.extend((!self.assumptions.iter().any(|it| it == assumption)).then(|| assumption.into()));
    }

    /// Settles `entry` where no descriptor or calling convention has.
    pub(crate) fn settle_entry(&mut self, stated: Option<Entry>) {
        let returns = self.blocks.iter().any(|block| matches!(block.exit, Exit::Return | Exit::TailCall));
        self.entry = stated.unwrap_or(if returns { Entry::Callable } else { Entry::AssumedKernel });
        if self.entry == Entry::AssumedKernel {
            self.assumptions.push("it is an entry point, as it never returns: nothing is pending at its start".into());
        }
    }
}
