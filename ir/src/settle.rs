//! The last step of every reader: settles calls, targets and ends, and has the operands completed.

use crate::relative::{LowWord, first_counter};
use crate::semantics::{complete_operands, follow_modes, may_set_modes};
use crate::{
    Class, Destination, Entry, Exit, Format, Function, Inst, Mark, Reg, Remark, Result, Rules, Spec, TargetHint, Trait,
};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// The lowest `accum_offset` that a descriptor can have.
const LEAST_FIRST_AGPR: u32 = 4;

const ADDRESS_WIDTH: &str =
    "an image instruction whose text names more address registers than the fewest names them all";

const HIGH_WORD: &str = "the high word of the program counter is the same throughout its code";

/// A function as a reader has found it.
pub(crate) struct Unsettled {
    pub function: Function,
    /// What the user and the file say about its target.
    pub hint: TargetHint,
    /// What the file says of how it comes to run.
    pub entry: Option<Entry>,
    /// Whether data holds its address.
    pub is_named_by_data: bool,
}

/// Settles the functions of one input, among which calls may lead. `weak` are those that the linker may replace.
pub(crate) fn settle(
    found: Vec<Unsettled>,
    weak: &FxHashSet<&str>,
    spec: &Spec,
    format: Format,
) -> Result<Vec<Function>> {
    let (mut functions, hints, entries, in_data): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        found.into_iter().map(|it| (it.function, it.hint, it.entry, it.is_named_by_data)).multiunzip();
    let in_code = crate::calls::resolve(&mut functions, weak);
    doubt_pointers(&mut functions);
    note_return_addresses(&mut functions);
    let is_named = in_code.into_iter().zip(in_data).map(|(in_code, in_data)| in_code || in_data).collect_vec();
    functions.iter_mut().zip(entries).for_each(|(function, entry)| function.settle_entry(entry));
    crate::wave::settle(&mut functions, &hints, spec, format)?;
    functions.iter_mut().try_for_each(|function| settle_operands(function, spec, format))?;
    crate::calls::attach(&mut functions, &is_named);
    Ok(functions)
}

/// A call through a pointer is taken to lead to a function. Hand-written code may have other places to call.
fn doubt_pointers(functions: &mut [Function]) {
    let calls_subroutine =
        |inst: &Inst| inst.marked(Mark::Computed) && inst.jumps() && inst.operands.first().is_some_and(|it| it.written);
    let has_subroutines = functions.iter().flat_map(|it| &it.insts).any(calls_subroutine);
    for function in functions.iter_mut().filter(|it| !it.is_compiled) {
        let Some(call) = function.insts.iter().find(|it| it.is(Trait::Call) && it.destination.is_none()) else {
            continue;
        };
        if has_subroutines || first_counter(function, LowWord::Bare).is_some() {
            let reason = "the target of this call is not known, and may be code that is not declared as a function";
            function.unsupported.push(Remark::new(call.line, reason));
        }
    }
}

/// Notes where hand-written code measures from the address that a call has given it.
fn note_return_addresses(functions: &mut [Function]) {
    let link = |inst: &Inst| match inst.destination.filter(|_| inst.is(Trait::Call))? {
        Destination::Inside(callee) => Some((callee as usize, inst.writes().next()?)),
        Destination::Outside => None,
    };
    let calls = functions.iter().filter(|it| !it.is_compiled).flat_map(|it| &it.insts).filter_map(link);
    for (callee, link) in calls.unique().collect_vec() {
        let (function, names) = (&mut functions[callee], |reg: Reg| reg.overlaps(link));
        let mut held = function.insts.iter().take_while_inclusive(|it| !it.writes().any(names));
        let user = held.find(|it| (it.adds() || it.is(Trait::Loads) || it.is(Trait::Smem)) && it.reads().any(names));
        function.counts_bytes = function.counts_bytes.or(user.map(|it| it.line));
    }
}

fn settle_operands(function: &mut Function, spec: &Spec, format: Format) -> Result<()> {
    let rules = spec.rules(&function.target)?;
    let mut has_modes = function.target.has("expert-scheduling");
    let (wave_size, mut trusts_width) = (function.target.wave_size(), false);
    for (index, inst) in function.insts.iter_mut().enumerate() {
        inst.origin = Some(index as u32);
        let meaning = rules.meaning(inst);
        let lack = meaning.lack().filter(|_| !inst.marked(Mark::Opaque));
        function.unsupported.extend(lack.map(|reason| Remark::new(inst.line, reason)));
        trusts_width |= format != Format::Mir && meaning.is(Class::StatesAddressWidth);
        has_modes |= may_set_modes(meaning);
        complete_operands(inst, &rules, wave_size, format);
    }
    // A listing shows no symbols, and is never written.
    let bare = first_counter(function, LowWord::Bare).filter(|_| format != Format::Listing);
    function.counts_bytes = function.counts_bytes.or(bare);
    function.assumptions.extend(first_counter(function, LowWord::Dropped).map(|_| HIGH_WORD.into()));
    function.assumptions.extend(trusts_width.then(|| ADDRESS_WIDTH.into()));
    function.unsupported.extend(shared_vector(function));
    if has_modes {
        follow_modes(function, &rules, format);
    }
    let graph = function.graph();
    open_ends(function, &graph.order, &rules, format);
    let mut unreached = (0..function.blocks.len()).filter(|&block| graph.rank[block] == usize::MAX);
    if let Some(first) = unreached.find_map(|block| function.blocks[block].insts.clone().next()) {
        let first = function.insts[first].line;
        function.assumptions.push(format!("no control flow leads to the block on line {first}: it never runs"));
    }
    function.unsupported.sort();
    function.unsupported.dedup();
    Ok(())
}

/// A VGPR that is an AGPR too. In a unified file, the AGPRs start at the offset that the descriptor gives.
fn shared_vector(function: &Function) -> Option<Remark> {
    let is_open = !function.is_compiled && function.launch.descriptor.contains_key("accum_offset");
    let offset = function.launch.first_agpr.or(is_open.then_some(LEAST_FIRST_AGPR))?;
    let named = || {
        let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().map(move |it| (inst.line, it)));
        operands.filter(|(_, it)| !it.indexed).filter_map(|(line, it)| Some((line, it.reg()?)))
    };
    let end = |file: Reg, reg: Reg| file.contains(reg).then(|| u32::from(reg.word_range().end - file.first_word()));
    named().find_map(|(_, reg)| end(Reg::AGPRS, reg))?;
    let (line, reg) = named().find(|&(_, reg)| end(Reg::VGPRS, reg) > Some(offset))?;
    Some(Remark { line, reason: format!("{reg} is not known to lie below accum_offset, where the AGPRs start") })
}

/// Notes where control runs off the end. LLVM leaves such an end where it is never reached, and before an epilogue.
fn open_ends(function: &mut Function, reached: &[usize], rules: &Rules, format: Format) {
    for &at in reached {
        let block = &function.blocks[at];
        let last = function.insts[block.insts.clone()].last();
        let stops = last.is_some_and(|it| rules.meaning(it).is(Class::MayEndCode));
        let is_epilogue = function.entry == Entry::Shader && at + 1 == function.blocks.len();
        if block.exit != Exit::End || stops || format == Format::Mir && !is_epilogue {
            continue;
        }
        let line = last.map_or(block.line.max(function.line), |it| it.line);
        let assumption =
            format!("the code that follows line {line}, where control runs off the end, needs no wait state");
        function.assumptions.push(assumption);
        function.blocks[at].exit = Exit::Open;
    }
}
