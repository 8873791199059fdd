//! Later passes believe what MIR's flags and memory operands say, so AFTER's may claim no more than BEFORE's did.

use super::outcome::Outcome;
use super::pairing::Pairing;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Function, Inst, Memory, Operand, Trait};

const GENERIC: u32 = 1 << 0;

/// What an access newly claims, if it stands for these of BEFORE. `is_generic` says whether it is a FLAT access that
/// may reach any space.
pub fn new_claim(parts: &[&Inst], access: &Inst, is_generic: bool) -> Option<&'static str> {
    let olds: Option<Vec<&Memory>> = parts.iter().map(|it| it.memory.as_deref()).collect();
    let (olds, new) = match (olds, access.memory.as_deref()) {
        (Some(olds), Some(new)) => (olds, new),
        (None, None) => return None,
        (Some(_), None) => return Some("has lost its memory operand"),
        (None, Some(_)) => return Some("has gained a memory operand"),
    };
    let all = |holds: &dyn Fn(&Memory) -> bool| olds.iter().all(|it| holds(it));
    let any = |holds: &dyn Fn(&Memory) -> bool| olds.iter().any(|it| holds(it));
    let spaces = olds.iter().fold(0, |spaces, it| spaces | it.spaces);
    // A merged access may go by the space of one part, where all of them lie in global memory.
    let is_named_by_part = olds.len() > 1 && !is_generic && any(&|old| old.spaces == new.spaces);
    // MIR that is written by hand may leave the space to the type of its pointer, and llc then prints it.
    let is_spelled_out = !is_generic && spaces == GENERIC && new.pointer != 0;
    let claims = [
        (new.invariant && !all(&|old| old.invariant), "is newly marked as invariant"),
        (new.last_use && !all(&|old| old.last_use), "is newly marked as the last use of its bytes"),
        (olds.len() == 1 && olds[0].unordered && !new.unordered, "is no longer marked as atomic"),
        (
            new.spaces != spaces && !is_named_by_part && !is_spelled_out && !(is_generic && new.spaces & GENERIC != 0),
            "names other address spaces",
        ),
        (new.align > 1 && !any(&|old| old.align >= new.align), "claims a greater alignment"),
        (new.pointer != 0 && !any(&|old| old.pointer == new.pointer), "names another pointer"),
        (new.type_tag != 0 && !any(&|old| old.type_tag == new.type_tag), "names another type"),
        (!new.scopes.is_empty() && !all(&|old| old.scopes == new.scopes), "is in other alias scopes"),
        (!all(&|old| new.noalias.iter().all(|it| old.noalias.contains(it))), "claims to miss more alias scopes"),
        (!new.other_claims.iter().all(|it| any(&|old| old.other_claims.contains(it))), "has new flags or metadata"),
    ];
    let touches_memory = access.is(Trait::Loads) || access.is(Trait::Stores);
    claims.into_iter().find(|it| it.0 && touches_memory).map(|it| it.1)
}

/// Finds an instruction that has gained a flag such as `nsz`, or a physical register that is newly called undefined.
pub fn check_flags(pairing: &Pairing, outcome: &mut Outcome) {
    let [before, after] = &pairing.functions;
    let origins: FxHashMap<usize, &Inst> =
        pairing.partners.iter().zip(&before.insts).filter_map(|(partner, old)| Some(((*partner)?, old))).collect();
    // An instruction in another form has no partner, and may have the flags of any that has none either.
    let replaced = pairing.partners.iter().zip(&before.insts).filter(|it| it.0.is_none());
    let inherited = replaced.fold(0, |bits, (_, old)| bits | old.liberties);
    let undefined =
        |inst: &Inst| inst.operands.iter().filter(|it| it.undef && !it.written && it.reg().is_some()).count();
    for (at, new) in after.insts.iter().enumerate() {
        let old = origins.get(&at);
        if new.liberties & !old.map_or(inherited, |it| it.liberties) != 0 {
            return outcome.undecided(new.line, "this has gained a flag, which later passes go by");
        } else if !before.has_virtual_registers && old.is_some_and(|old| undefined(old) < undefined(new)) {
            return outcome.undecided(new.line, "a register is newly marked as one that does not matter");
        }
    }
    fn forgotten(function: &Function) -> impl Iterator<Item = (waitless_ir::Reg, u32)> {
        let insts = function.insts.iter().filter(|it| it.opcode.name == "IMPLICIT_DEF");
        insts.flat_map(|inst| inst.operands.iter().filter_map(Operand::reg).map(|reg| (reg, inst.line)))
    }
    let known = forgotten(before).counts_by(|it| it.0);
    for (reg, lines) in forgotten(after).into_group_map().into_iter().sorted() {
        if !before.has_virtual_registers && lines.len() > known.get(&reg).copied().unwrap_or(0) {
            outcome.undecided(lines[0], format!("{reg} is newly declared to hold nothing"));
        }
    }
}
