//! Inline assembly: its operands are put into its text, which is then read as instructions.

use super::inst::Context;
use super::words::{Parts, split};
use crate::asm::lex::{self, Item};
use crate::text::regex;
use crate::{Field, Inst, Mark, Opcode, Operand, Trait, Value};
use regex::{Captures, Regex};
use std::sync::LazyLock;

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\([0-9A-Fa-f]{2}|\\)"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$(?:\$|(\d+)|\{(\d+)(?::(\w+))?\}|\{:\w+\})"));

/// The instructions that an `INLINEASM` stands for. While it has virtual registers, it stays one instruction.
pub(super) fn expand(context: &Context, parts: &Parts, line: u32) -> Result<Vec<Inst>, String> {
    let mut words = split(parts.operands, b',');
    let text = words.next().ok_or("inline assembly needs a text")?.trim_start_matches(['&', '$']).trim_matches('"');
    let text = ESCAPE
        .replace_all(text, |found: &Captures| u8::from_str_radix(&found[1], 16).map_or('\\', char::from).to_string());
    let operands: Vec<Operand> = words.skip(1).map(|word| context.operand(word)).collect::<Result<_, _>>()?;
    // Each group of operands is a flag word that counts them, and what `$0`, `$1` and so on stand for.
    let (mut groups, mut rest) = (Vec::new(), &operands[..]);
    while let [flag, after @ ..] = rest
        && flag.field != Field::Implicit
    {
        let count = if let Value::Imm(flag) = flag.value { (flag >> 3 & 0x1fff) as usize } else { 1 };
        let (group, after) = after.split_at(count.min(after.len()));
        groups.push(group);
        rest = after;
    }
    let whole = |opcode| {
        let mut inst = Inst::new(Opcode::known(opcode), line);
        inst.operands.push(Operand::new(Field::Other, Value::symbol(&text)));
        inst.operands
            .extend(groups.iter().copied().flatten().chain(rest).map(|it| Operand { field: Field::Other, ..*it }));
        inst.mark(Mark::InlineAsm);
        vec![inst]
    };
    if operands.iter().any(|operand| matches!(operand.value, Value::Virtual(_))) {
        return Ok(whole("INLINEASM"));
    }
    let filled = REFERENCE.replace_all(&text, |found: &Captures| {
        let number = found.get(1).or(found.get(2)).and_then(|number| number.as_str().parse::<usize>().ok());
        let value = number.and_then(|number| groups.get(number)?.first()).map(|operand| operand.value);
        // Any other modifier stays in the text, which then cannot be read.
        match (value, found.get(3).map(|it| it.as_str())) {
            (Some(Value::Reg(reg)), None | Some("r")) => reg.to_string(),
            (Some(Value::Imm(value)), None | Some("r" | "c")) => value.to_string(),
            (Some(Value::Imm(value)), Some("n")) => value.wrapping_neg().to_string(),
            (Some(Value::Symbol(hash)), None | Some("r" | "c")) => format!("symbol_{hash:x}"),
            _ => found[0].replace("$$", "$").replace('$', "%"),
        }
    });
    let cause = |error: crate::Error| format!("in inline assembly: {}", error.cause());
    let plain = lex::without_block_comments(&filled).map_err(cause)?;
    let mut insts = Vec::new();
    for (_, item) in lex::items(&plain).map_err(cause)? {
        match item {
            Item::Comment(_) | Item::Label(_) => {}
            Item::Inst(text, _) => insts.push(Inst::parse(text, context.rules).map_err(cause)?.on_line(line)),
            Item::Directive(..) | Item::Assignment(..) => {
                return Err("directives in inline assembly are not followed in MIR; check the assembly".into());
            }
        }
    }
    if insts.iter().any(|inst| inst.is(Trait::Branch) || inst.is(Trait::Call) && inst.opcode.has(Field::Simm16)) {
        return Err("branches in inline assembly are not followed in MIR; check the assembly".into());
    }
    insts.iter_mut().for_each(|inst| inst.mark(Mark::InlineAsm));
    Ok(if insts.is_empty() { whole("KILL") } else { insts })
}
