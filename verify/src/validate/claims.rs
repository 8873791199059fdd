//! Later passes believe what a memory operand says, so AFTER's may claim no more than BEFORE's did.

use waitless_ir::{Inst, Memory, Trait};

/// What an access newly claims, if it stands for these of BEFORE. `is_generic` says whether it is a FLAT access that
/// may reach any space, and `piece` gives its bytes if it is only a part of one of those.
pub fn new_claim(parts: &[&Inst], access: &Inst, is_generic: bool, piece: Option<u32>) -> Option<&'static str> {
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
    let is_spelled_out = !is_generic && spaces == Memory::GENERIC && new.pointer != 0;
    // A merged access may have the operand of each part, and llc prints equal ones once.
    let bytes = olds.iter().map(|it| it.bytes).max().unwrap_or(0);
    let is_widened = is_generic && new.spaces & Memory::GENERIC != 0;
    let keeps_spaces = new.spaces == spaces || is_named_by_part || is_spelled_out || is_widened;
    let claims = [
        (new.invariant && !all(&|old| old.invariant), "is newly marked as invariant"),
        (new.last_use && !all(&|old| old.last_use), "is newly marked as the last use of its bytes"),
        (!any(&|old| old.streaming == new.streaming), "has gained or lost the mark as non-temporal"),
        (olds.len() == 1 && olds[0].unordered && !new.unordered, "is no longer marked as atomic"),
        (!keeps_spaces, "names other address spaces"),
        (new.bytes < piece.unwrap_or(bytes).min(bytes), "claims to touch fewer bytes"),
        (new.align > 1 && !any(&|old| old.align >= new.align), "claims a greater alignment"),
        (new.pointer != 0 && !any(&|old| old.pointer == new.pointer), "names another pointer"),
        (new.type_tag != 0 && !any(&|old| old.type_tag == new.type_tag), "names another type"),
        (!new.scopes.is_empty() && !all(&|old| old.scopes == new.scopes), "is in other alias scopes"),
        (!all(&|old| new.noalias.iter().all(|it| old.noalias.contains(it))), "claims to miss more alias scopes"),
        (
            !new.other_claims.iter().all(|it| any(&|old| old.other_claims.contains(it))),
            "names another place, or has new flags or metadata",
        ),
    ];
    let touches_memory = access.is(Trait::Loads) || access.is(Trait::Stores);
    claims.into_iter().find_map(|(is_new, claim)| (is_new && touches_memory).then_some(claim))
}
