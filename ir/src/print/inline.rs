//! Edits inside the text of one `INLINEASM` of MIR.

use crate::asm::lex::{self, Item};
use crate::{Error, Inst, Result, Rules};

const NEWLINE: &str = "\\0A";

/// The line with its text changed from the instructions `old` to `new`. Those that stay keep their references.
pub(super) fn edited(code: &str, old: &[Inst], new: &[Inst], rules: &Rules) -> Result<String> {
    let cannot = || Error::new("this inline assembly cannot be rewritten in MIR; change its source, or the assembly");
    let [head, text, tail] = code.splitn(3, '"').collect::<Vec<_>>()[..] else { return Err(cannot()) };
    // Each statement, with the comments and labels that lead up to it.
    let (mut statements, mut leads, mut lead) = (Vec::new(), Vec::new(), String::new());
    for piece in text.split(NEWLINE) {
        let plain = piece.replace("\\09", " ");
        match lex::items(&plain)?[..] {
            [(_, Item::Inst(..))] => {
                statements.push(piece);
                leads.push(std::mem::take(&mut lead));
            }
            [.., (_, Item::Inst(..))] => return Err(cannot()),
            _ => lead = lead + piece + NEWLINE,
        }
    }
    if statements.len() != old.len() || text.contains("/*") {
        return Err(cannot());
    }
    let mut lines = Vec::new();
    for inst in new {
        let at = old.iter().position(|it| it.origin == inst.origin);
        let kept = at.filter(|&at| old[at].same_as(inst)).map(|at| Ok(statements[at].to_owned()));
        let own = kept.unwrap_or_else(|| inst.to_asm(rules).map(|text| format!("\\09{text}")))?;
        lines.push(at.map_or(String::new(), |at| std::mem::take(&mut leads[at])) + &own);
    }
    let left = leads.concat() + &lead;
    lines.extend(left.strip_suffix(NEWLINE).map(str::to_owned));
    Ok(format!("{head}\"{}\"{tail}", lines.join(NEWLINE)))
}
