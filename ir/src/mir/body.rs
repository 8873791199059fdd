//! The body of a machine function: its blocks, bundles and control flow.
//!
//! A block of MIR may end in several branches. It is split after each, so that an edge passes only the instructions
//! that run on it.

use super::inst::Context;
use super::words::{Lines, Parts, code, leading_number, split, virtual_id, virtual_parts};
use super::{inline, names};
use crate::asm::Padding;
use crate::{Block, Error, Exit, Function, Inst, Mark, Operand, Remark, Result, Role, Trait, Value, Virtual};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// A block as MIR has it.
struct Written {
    number: u32,
    line: u32,
    /// The index of its first part among the function's blocks.
    first: usize,
    successors: Option<Vec<u32>>,
}

/// Reads the body into `function`.
pub(super) fn read(function: &mut Function, body: Lines, context: &Context) -> Result<()> {
    let (mut written, mut bundle, mut pinned) = (Vec::<Written>::new(), None, false);
    let mut padding = Padding::default();
    for &(line, text) in body {
        let text = code(text);
        if text.starts_with("liveins:") || text.starts_with("successors:") {
            function.blocks.last_mut().into_iter().for_each(|block| block.line = line);
        }
        if text.is_empty() || text.starts_with('#') || text.starts_with("liveins:") {
            continue;
        }
        if let Some(heading) = text.strip_prefix("bb.") {
            let number = leading_number(heading).ok_or_else(|| Error::at(line, "this block has no number"))?;
            written.push(Written { number, line, first: function.blocks.len(), successors: None });
            open_block(function, number, line);
            continue;
        }
        let block = written.last_mut().ok_or_else(|| Error::at(line, "this stands before the first block"))?;
        if let Some(list) = text.strip_prefix("successors:") {
            let number = |word: &str| leading_number(word.strip_prefix("%bb.")?);
            let numbers: Option<Vec<u32>> = split(list, b',').map(number).collect();
            let numbers = numbers.ok_or_else(|| Error::at(line, "this is no list of blocks"))?;
            block.successors.get_or_insert_default().extend(numbers);
            continue;
        }
        if text.ends_with('{') && bundle.replace(line).is_some() {
            return Err(Error::at(line, "a bundle cannot hold another"));
        }
        let parts = Parts::new(text.trim_end_matches(['{', '}', ' ', '\t']));
        let insts = match parts.name {
            "" if parts.results.is_empty() => Ok(Vec::new()),
            "BUNDLE" | "SI_MASK_BRANCH" | "CFI_INSTRUCTION" => Ok(Vec::new()),
            name if name.starts_with("DBG_") => {
                let named = split(parts.operands, b',').filter_map(|it| context.operand(it).ok());
                function.debugged_registers.extend(named.filter_map(|it| virtual_of(&it)).map(|it| it.id));
                Ok(Vec::new())
            }
            "INLINEASM" => inline::expand(context, &parts, line),
            _ => context.inst(&parts, line).and_then(Inst::with_encodable_constant).map(|inst| vec![inst]),
        };
        let insts = insts.unwrap_or_else(|reason| {
            function.unsupported.push(Remark { line, reason });
            vec![Inst::opaque(line)]
        });
        for mut inst in insts {
            let symbol = padding.is_open().then(|| split(parts.operands, b',').find(|it| it.contains('@')));
            padding.pass(&mut inst, symbol.flatten());
            inst.mark_if(Mark::Bundled, bundle.is_some());
            let is_pinned = std::mem::replace(&mut pinned, inst.plays(Role::SchedulingBarrier));
            inst.mark_if(Mark::Pinned, is_pinned);
            if function.blocks.last().and_then(|it| function.insts[it.insts.clone()].last()).is_some_and(ends_block) {
                open_block(function, block.number, 0);
            }
            function.insts.push(inst);
            function.blocks.last_mut().into_iter().for_each(|block| block.insts.end += 1);
        }
        bundle = bundle.filter(|_| !text.ends_with('}'));
    }
    if let Some(line) = bundle {
        return Err(Error::at(line, "this bundle never ends"));
    }
    if written.is_empty() {
        open_block(function, 0, 0);
    }
    let mut operands = function.insts.iter().flat_map(|inst| &inst.operands);
    function.has_virtual_registers = operands.any(|operand| matches!(operand.value, Value::Virtual(_)));
    function.has_left_ssa = defines_again(function, context);
    connect(function, &written)
}

fn virtual_of(operand: &Operand) -> Option<Virtual> {
    if let Value::Virtual(register) = operand.value { Some(register) } else { None }
}

/// Whether some virtual register is defined twice, or in parts.
fn defines_again(function: &Function, context: &Context) -> bool {
    let widths: FxHashMap<u32, u8> =
        context.classes.iter().map(|(name, class)| (virtual_id(name), class.units)).collect();
    let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().chain(&inst.listed));
    let mut defined = operands.filter(|it| it.written).filter_map(virtual_of);
    !defined.clone().map(|it| it.id).all_unique() || defined.any(|it| widths.get(&it.id) != Some(&it.units))
}

/// The class of each virtual register. `keys` are the other lines of the body's document.
pub(super) fn classes<'t>(
    body: Lines<'_, 't>,
    keys: impl Iterator<Item = &'t str>,
) -> FxHashMap<&'t str, names::RegisterClass> {
    let word_after = |line: &'t str, key| line.split_once(key)?.1.split([',', '}']).next().map(str::trim);
    let listed = keys.filter_map(|line| Some((word_after(line, "id:")?, word_after(line, "class:")?)));
    let words = body.iter().flat_map(|(_, line)| code(line).split('%').skip(1));
    let inline = words.map(|word| virtual_parts(word.split([' ', '\t', ',']).next().unwrap_or(word)));
    let all = listed.chain(inline.filter_map(|(name, _, class)| Some((name, class?))));
    all.filter_map(|(name, class)| Some((name, names::class(class)?))).collect()
}

fn open_block(function: &mut Function, number: u32, line: u32) {
    let at = function.insts.len();
    function.blocks.push(Block { label: Some(number), line, ..Block::new(at..at, []) });
}

fn target(inst: &Inst) -> Option<u32> {
    let block = |value| if let Value::Block(number) = value { Some(number) } else { None };
    let jumps = !inst.plays(Role::Phi) && (inst.is(Trait::Branch) || inst.is(Trait::Pseudo));
    inst.operands.iter().find_map(|operand| block(operand.value)).filter(|_| jumps)
}

fn ends_block(inst: &Inst) -> bool {
    inst.is(Trait::Branch) || inst.is(Trait::Returns) || target(inst).is_some()
}

fn connect(function: &mut Function, written: &[Written]) -> Result<()> {
    let mut firsts = FxHashMap::default();
    if let Some(again) = written.iter().find(|block| firsts.insert(block.number, block.first).is_some()) {
        return Err(Error::at(again.line, format!("there is another bb.{}", again.number)));
    }
    for (index, block) in written.iter().enumerate() {
        let next = written.get(index + 1);
        let parts = block.first..next.map_or(function.blocks.len(), |next| next.first);
        let find = |number: u32, line| {
            firsts.get(&number).copied().ok_or_else(|| Error::at(line, format!("there is no bb.{number}")))
        };
        for &number in block.successors.iter().flatten() {
            find(number, block.line)?;
        }
        // A far branch names only a symbol, but is the one way out of its block.
        if let (Some(&[only]), Some(last)) =
            (block.successors.as_deref(), function.blocks[parts.end - 1].insts.clone().last())
            && let Inst { opcode, operands, .. } = &mut function.insts[last]
            && opcode.role == Role::AddPc
            && let Some(Operand { value: value @ Value::Symbol(_), .. }) = operands.first_mut()
        {
            *value = Value::Block(only);
        }
        let last_of = |part: usize| function.insts_of(part).last();
        let named: Vec<u32> = parts.clone().filter_map(|part| target(last_of(part)?)).collect();
        for part in parts.clone() {
            let last = function.insts[function.blocks[part].insts.clone()].last();
            let taken = last.and_then(|inst| Some(find(target(inst)?, inst.line))).transpose()?;
            let falls = last.is_none_or(|inst| !inst.is(Trait::NoFallThrough) && !inst.is(Trait::Returns));
            let is_indirect = last.is_some_and(|inst| inst.is(Trait::Branch)) && taken.is_none();
            let mut successors: Vec<usize> = Vec::new();
            match (&block.successors, part + 1 == parts.end) {
                (_, false) => successors.extend(falls.then_some(part + 1)),
                (None, true) => successors.extend(next.filter(|_| falls).map(|next| next.first)),
                (Some(listed), true) => {
                    let is_left = |number: &&u32| {
                        falls && next.is_some_and(|it| it.number == **number) || !named.contains(number)
                    };
                    let ends = last.is_some_and(|inst| inst.is(Trait::Returns));
                    for &number in listed.iter().filter(is_left).filter(|_| !ends) {
                        successors.push(find(number, block.line)?);
                    }
                }
            }
            let (range, line) = (function.blocks[part].insts.clone(), function.blocks[part].line);
            successors.extend(taken);
            let mut connected = Block { taken, label: Some(block.number), line, ..Block::new(range, successors) };
            connected.exit = match last.filter(|_| connected.successors.is_empty()) {
                Some(inst) if inst.is(Trait::Returns) && inst.is(Trait::Call) => Exit::TailCall,
                Some(inst) if inst.is(Trait::Returns) && inst.is(Trait::Pseudo) || is_indirect => Exit::Return,
                _ => connected.exit,
            };
            function.blocks[part] = connected;
        }
    }
    Ok(())
}
