//! Whether edited assembly still assembles. A branch reaches only so far, and `.org` cannot move backwards.
//!
//! Sizes are bounded from above here. Only where that bound does not settle it is the assembler asked.

use crate::asm::assembler::Assembler;
use crate::asm::layout::Layout;
use crate::asm::lex::{self, Item};
use crate::asm::{may_hold_data, number};
use crate::size::{LONGEST_INSTRUCTION, most_bytes};
use crate::{Error, Field, Format, Module, Result, Tools, Trait};
use rustc_hash::FxHashMap;

/// How many bytes a branch reaches, either way.
const BRANCH_REACH: u64 = 4 * i16::MAX as u64;
/// What stands for a size that is not known.
const ANY_SIZE: u64 = 1 << 32;

fn directive_bytes(name: &str, arguments: &str) -> u64 {
    let first = || number::integer(arguments.split(',').next()?.trim()).and_then(|it| u64::try_from(it).ok());
    match name.to_ascii_lowercase().as_str() {
        name if name.starts_with(".balign") => first().unwrap_or(ANY_SIZE).min(ANY_SIZE),
        name if name.contains("align") => 1 << first().unwrap_or(32).min(32),
        name if may_hold_data(name) => ANY_SIZE,
        _ => 0,
    }
}

impl Module {
    /// A line whose encoding depends on a distance that may have grown too long.
    fn first_stretched(&self, text: &str) -> Result<Option<u32>> {
        let insts = self.functions.iter().flat_map(|it| &it.insts);
        let sizes: FxHashMap<u32, u64> = insts.map(|inst| (inst.line, most_bytes(inst))).collect();
        let mut ends = vec![0; self.source.line_count() as usize + 2];
        for (line, item) in lex::items(&lex::without_block_comments(text)?)? {
            ends[line as usize] += match item {
                Item::Directive(name, _) if name.eq_ignore_ascii_case(".org") => return Ok(Some(line)),
                _ if item.assignment().is_some() => 0,
                Item::Directive(name, arguments) => directive_bytes(name, arguments),
                Item::Inst(..) => sizes.get(&line).copied().unwrap_or(LONGEST_INSTRUCTION),
                Item::Label(_) | Item::Assignment(..) | Item::Comment(_) => 0,
            };
        }
        (1..ends.len()).for_each(|line| ends[line] += ends[line - 1]);
        let is_far =
            |from: u32, to: u32| ends[from as usize].abs_diff(ends[to.saturating_sub(1) as usize]) > BRANCH_REACH;
        for function in &self.functions {
            let last_line = function.insts.iter().map(|inst| inst.line + 1).max().unwrap_or(0);
            let first_line = |block: usize| function.insts_of(block).first().map(|it| it.line);
            let jumps = function.blocks.iter().filter_map(|block| {
                Some((function.insts[block.insts.clone()].last()?, first_line(block.taken?).unwrap_or(last_line)))
            });
            // A call may lead anywhere in the file.
            let calls = function.insts.iter().filter(|it| it.is(Trait::Call));
            let mut reaches = jumps.chain(calls.flat_map(|it| [(it, 1), (it, self.source.line_count())]));
            if let Some((inst, _)) = reaches.find(|(inst, to)| inst.opcode.has(Field::Simm16) && is_far(inst.line, *to))
            {
                return Ok(Some(inst.line));
            }
        }
        Ok(None)
    }

    /// Refuses assembly in which a branch no longer reaches its target.
    pub fn confirm_distances(&self, tools: &Tools) -> Result<()> {
        let Some(function) = self.functions.first().filter(|_| self.source.format == Format::Asm) else {
            return Ok(());
        };
        let Some(line) = self.first_stretched(&self.source.text())? else { return Ok(()) };
        let assembler = Assembler::new(&function.target.hint(), tools)?;
        let plain = self.source.as_assembled();
        Layout::assembled(&lex::items(&lex::without_block_comments(&plain.text())?)?, &assembler).map(drop).map_err(
            |error| {
                let cause =
                    format!("the change may put a target out of reach on this line of the result: {}", error.cause());
                let error = error.line().map(|line| plain.as_written(Error::at(line, &cause)));
                error.unwrap_or_else(|| self.source.as_written(Error::at(line, cause)))
            },
        )
    }
}
