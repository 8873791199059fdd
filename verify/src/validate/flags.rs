//! MIR's flags and implicit operands emit no code, but later passes go by them. So AFTER's may allow no more than BEFORE's.

use super::findings::Findings;
use super::pairing::Pairing;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::{Class, Field, Function, Inst, Operand, Reg, Role, Rules, Trait, Value};

/// What an instruction says of a register, beside what it does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Statement {
    /// The value of this operand does not matter.
    Undefined(Field),
    /// This register gets a new value, though nothing writes it; with how many words that discards which are not yet read.
    Redefined(Reg, usize),
}

/// The virtual registers that get a value.
fn computed(function: &Function) -> FxHashSet<u32> {
    let operands = function.insts.iter().filter(|it| !it.plays(Role::ImplicitDef)).flat_map(|it| &it.operands);
    operands.filter(|it| it.written).filter_map(virtual_id).collect()
}

/// The statements of each instruction of a function.
fn statements(function: &Function) -> Vec<Vec<Statement>> {
    let computed = computed(function);
    let has_value = |it: &&Operand| it.reg().is_some() || virtual_id(it).is_some_and(|id| computed.contains(&id));
    let mut unread = FxHashSet::<u16>::default();
    let of = |inst: &Inst| {
        let operands = || inst.operands.iter().chain(&inst.listed);
        let (undefined, read): (Vec<&Operand>, Vec<_>) = operands().filter(|it| !it.written).partition(|it| it.undef);
        read.iter().filter_map(|it| it.reg()).flat_map(Reg::word_range).for_each(|word| _ = unread.remove(&word));
        let silent = inst.operands.iter().filter(|_| inst.is(Trait::Meta)).chain(&inst.listed);
        let redefined = silent.filter(|it| it.written && !inst.is(Trait::Call)).filter_map(Operand::reg);
        let redefined =
            redefined.map(|reg| Statement::Redefined(reg, reg.word_range().filter(|it| unread.contains(it)).count()));
        let found =
            undefined.into_iter().filter(has_value).map(|it| Statement::Undefined(it.field)).chain(redefined).collect();
        unread.extend(inst.writes().filter(|_| !inst.is(Trait::Meta)).flat_map(Reg::word_range));
        found
    };
    function.insts.iter().map(of).collect()
}

fn virtual_id(operand: &Operand) -> Option<u32> {
    if let Value::Virtual(reg) = operand.value { Some(reg.id) } else { None }
}

/// Finds an instruction that has gained a flag such as `nsz`, or a statement about a register. One of LLVM's passes
/// `may_pad` with instructions of its own.
pub fn check(pairing: &Pairing, rules: &Rules, may_pad: bool, outcome: &mut Findings) {
    let [before, after] = &pairing.functions;
    let mut pairs = pairing.pairs().map(|(old, new)| (&before.insts[old], &after.insts[new]));
    let variants = |inst: &Inst| rules.meaning(inst).value(Class::PassVariant);
    if let Some((_, new)) = pairs.find(|(old, new)| variants(old) != variants(new)) {
        return outcome
            .undecided(new.line, "this is another variant of its opcode, which later passes treat otherwise");
    }
    let origins: FxHashMap<usize, usize> = pairing.pairs().map(|(old, new)| (new, old)).collect();
    let [old_statements, new_statements] = [before, after].map(statements);
    // An instruction in another form has no partner, and may say what any other without a partner has said.
    let replaced = pairing.partners.iter().positions(Option::is_none).collect_vec();
    let inherited = replaced.iter().fold(0, |bits, &at| bits | before.insts[at].liberties);
    let mut unclaimed = replaced.iter().flat_map(|&at| &old_statements[at]).counts();
    // Register allocation works all of them out anew.
    let is_comparable = before.has_virtual_registers == after.has_virtual_registers;
    for (at, new) in after.insts.iter().enumerate() {
        let origin = origins.get(&at).copied();
        if new.liberties & !origin.map_or(inherited, |it| before.insts[it].liberties) != 0 {
            return outcome.undecided(new.line, "this has gained a flag, which later passes go by");
        }
        let mut own = origin.map(|it| old_statements[it].iter().counts());
        let known = own.as_mut().unwrap_or(&mut unclaimed);
        let mut is_known = |statement: &Statement| match known.get_mut(statement) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => may_pad && origin.is_none(),
        };
        match new_statements[at].iter().find(|it| is_comparable && !is_known(it)) {
            Some(Statement::Undefined(_)) => {
                return outcome.undecided(new.line, "a register is newly marked as one that does not matter");
            }
            Some(Statement::Redefined(reg, _)) => {
                return outcome.undecided(new.line, format!("{reg} is newly said to be written, though it is not"));
            }
            None => {}
        }
    }
}

/// `undef` lets LLVM drop what computes a virtual register, so AFTER may not say it of more uses than BEFORE does.
pub fn check_undefined([before, after]: [&Function; 2], outcome: &mut Findings) {
    let [known, new] = [before, after].map(|function| {
        let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().map(|it| (it, inst.line)));
        let undefined = operands.filter(|(it, _)| it.undef && !it.written);
        undefined.filter_map(|(it, line)| Some((virtual_id(it)?, line))).into_group_map()
    });
    let computed = computed(after);
    for (id, lines) in new.into_iter().sorted() {
        if computed.contains(&id) && lines.len() > known.get(&id).map_or(0, Vec::len) {
            let reason = format!("%{id} has a value, which is newly marked as one that does not matter");
            outcome.undecided(lines[0], reason);
        }
    }
}
