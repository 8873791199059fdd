//! A generated program as assembly, for checkers that read no MIR.

use super::program::MARK;
use std::fmt::Write;
use waitless_ir::{Class, Field, Inst, Mark, Module, Ordering, Rules, Trait, Value};

/// Whether assembly says all about an instruction that a rule could ask.
fn is_expressible(inst: &Inst, rules: &Rules) -> bool {
    let mut bare = inst.clone();
    let is_plain =
        bare.memory.take().is_none_or(|it| it.ordering == Ordering::Plain && !it.volatile && it.pointer == 0);
    let events = |inst| rules.events.iter().map(move |event| rules.meaning(inst).is(event.is));
    is_plain && events(inst).eq(events(&bare)) && !rules.meaning(&bare).is(Class::FlatMayBeGlobal)
}

/// The one function of a module, unless assembly cannot say it.
pub fn of(module: &Module, rules: &Rules) -> Option<String> {
    let function = module.functions.first()?;
    let mut text = format!("{}:\n", function.name);
    for (index, block) in function.blocks.iter().enumerate() {
        if function.blocks.iter().any(|it| it.taken == Some(index)) {
            writeln!(text, ".LBB{index}:").ok()?;
        }
        for inst in &function.insts[block.insts.clone()] {
            let line = module.source.line(inst.line);
            let code = match block
                .taken
                .filter(|_| matches!(inst.operands.first().map(|it| it.value), Some(Value::Block(_))))
            {
                Some(target) => {
                    let mut jump = inst.clone();
                    jump.set_imm(Field::Simm16, 0);
                    format!("{}.LBB{target}", jump.to_asm(rules).ok()?.strip_suffix('0')?)
                }
                None if inst.is(Trait::Meta) && inst.marked(Mark::InlineAsm) => ";;#ASMSTART\n\t;;#ASMEND".to_owned(),
                None if inst.is(Trait::Meta) => format!("; {}", line.trim()),
                None => inst.to_asm(rules).ok().filter(|_| is_expressible(inst, rules))?,
            };
            writeln!(text, "\t{code}{}", line.find(MARK).map_or("", |at| &line[at - 1..])).ok()?;
        }
    }
    Some(text)
}
