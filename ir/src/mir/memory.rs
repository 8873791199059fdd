//! Memory operands, such as `(load syncscope("agent") acquire (s32) from %ir.p, addrspace 1)`.

use super::ir::{Module, scope_named};
use super::words::split;
use crate::error::quote;
use crate::{Memory, Ordering, Scope};
use itertools::Itertools;

/// The orderings, by the name and the number that LLVM has for each.
const ORDERINGS: [(&str, i64, Ordering); 6] = [
    ("unordered", 1, Ordering::Plain),
    ("monotonic", 2, Ordering::Monotonic),
    ("acquire", 4, Ordering::Acquire),
    ("release", 5, Ordering::Release),
    ("acq_rel", 6, Ordering::AcqRel),
    ("seq_cst", 7, Ordering::SeqCst),
];

fn stronger(left: Ordering, right: Ordering) -> Ordering {
    match (left.min(right), left.max(right)) {
        (Ordering::Acquire, Ordering::Release) => Ordering::AcqRel,
        (_, strongest) => strongest,
    }
}

/// What the operands of an `ATOMIC_FENCE` say.
pub(super) fn fence(ordering: i64, scope: i64, mmra: &str, module: &Module) -> Option<Memory> {
    let (scope, one_space) = module.scope(scope)?;
    let &(.., ordering) = ORDERINGS.iter().find(|&&(_, number, _)| number == ordering)?;
    Some(Memory { ordering, scope, one_space, spaces: module.fenced_spaces(mmra), ..Memory::default() })
}

/// What all of an instruction's memory operands say together.
pub(super) fn operands(text: &str, module: &Module) -> Result<Option<Memory>, String> {
    let mut all: Vec<Memory> = split(text, b',').map(|one| operand(one, module)).collect::<Result<_, _>>()?;
    // Of a copy between LDS and memory, the alias scopes of the LDS side are the ones that matter.
    let is_copy = all.iter().any(|it| it.spaces == Memory::LDS) && all.iter().any(|it| it.spaces & 0b1001 == 0);
    all.sort_by_key(|it| it.spaces != Memory::LDS);
    Ok(all.into_iter().reduce(|left, right| {
        let agrees =
            is_copy && right.spaces != Memory::LDS || (&left.scopes, &left.noalias) == (&right.scopes, &right.noalias);
        let atomics = [&left, &right].into_iter().filter(|it| it.ordering != Ordering::Plain);
        Memory {
            spaces: left.spaces | right.spaces,
            ordering: stronger(left.ordering, right.ordering),
            scope: left.scope.max(right.scope),
            one_space: atomics.map(|it| it.one_space).min().unwrap_or(false),
            volatile: left.volatile || right.volatile,
            streaming: left.streaming || right.streaming,
            last_use: left.last_use || right.last_use,
            unordered: left.unordered || right.unordered,
            other_claims: [left.other_claims, right.other_claims].concat(),
            invariant: left.invariant && right.invariant,
            bytes: left.bytes.saturating_add(right.bytes),
            align: left.align.min(right.align),
            pointer: left.pointer,
            type_tag: left.type_tag.max(right.type_tag),
            may_be_restrict: left.may_be_restrict,
            scopes: if agrees { left.scopes } else { Vec::new() },
            noalias: if agrees { left.noalias } else { Vec::new() },
            lines: Vec::new(),
        }
    }))
}

/// The bytes of an access, from a number or from a type such as `(<2 x s32>)`. Pointers count as their narrowest.
fn size(word: &str) -> Option<u32> {
    let Some(typed) = word.strip_prefix('(') else { return word.parse().ok() };
    let factor = |part: &str| match part.trim() {
        "p0" | "p1" | "p4" => Some(64),
        pointer if pointer.starts_with('p') => Some(32),
        number => number.trim_start_matches('s').parse::<u32>().ok(),
    };
    let mut factors = typed.trim_matches(['<', '>', ')']).split('x').map(factor);
    Some(factors.try_fold(1u32, |bits, it| bits.checked_mul(it?))?.div_ceil(8))
}

fn operand(text: &str, module: &Module) -> Result<Memory, String> {
    let malformed = || format!("{} is no memory operand", quote(text));
    let mut parts = split(text.strip_prefix('(').and_then(|it| it.strip_suffix(')')).ok_or_else(malformed)?, b',');
    let mut memory = Memory { spaces: 1, bytes: u32::MAX, may_be_restrict: module.has_restrict, ..Memory::default() };
    let mut scope = (Scope::System, false);
    let mut words = split(parts.next().ok_or_else(malformed)?, b' ');
    let mut named = None;
    while let Some(word) = words.next() {
        match word {
            "volatile" => memory.volatile = true,
            "non-temporal" => memory.streaming = true,
            "\"amdgpu-last-use\"" => (memory.streaming, memory.last_use) = (true, true),
            "unordered" => memory.unordered = true,
            "invariant" => memory.invariant = true,
            "singlethread" => scope = (Scope::Singlethread, false),
            "from" | "into" | "on" => {
                let place = words.next().ok_or_else(malformed)?;
                // A constant expression goes by the variable that it points into.
                let mut names = place.split([' ', ',', ')', '`']);
                let is_word = !place.starts_with('`') && place != "unknown-address";
                named = names.find(|it| is_word || it.starts_with(['%', '@']));
                memory.pointer =
                    named.filter(|it| it.starts_with("%ir.") || it.starts_with('@')).map_or(0, crate::inst::hash);
                // Releases before 7 print no `addrspace`, but a constant pointer shows its type.
                let typed =
                    place.rsplit_once("addrspace(").and_then(|(_, rest)| rest.split(')').next()?.parse::<u32>().ok());
                memory.spaces = 1 << typed.filter(|_| place.starts_with('`')).unwrap_or(0).min(31);
                break;
            }
            _ => {
                if let Some(name) = word.strip_prefix("syncscope(") {
                    scope = scope_named(name.trim_matches(['"', ')']));
                } else if let Some(&(.., ordering)) = ORDERINGS.iter().find(|&&(name, ..)| name == word) {
                    memory.ordering = stronger(memory.ordering, ordering);
                } else if let Some(bytes) = size(word) {
                    memory.bytes = bytes;
                    memory.align = bytes.checked_next_power_of_two().ok_or_else(malformed)?;
                } else if word.starts_with('"') || word == "dereferenceable" {
                    memory.other_claims.push(crate::inst::hash(word));
                }
            }
        }
    }
    let offset: String = words.collect();
    // llc adds a name to the number of a stack slot.
    let slot = |name: &str| name.split('.').take(if name.contains("stack.") { 2 } else { usize::MAX }).join(".");
    memory.other_claims.extend(named.map(|name| crate::inst::hash(&(slot(name) + &offset))));
    if memory.ordering != Ordering::Plain {
        (memory.scope, memory.one_space) = scope;
    }
    for (key, value) in parts.filter_map(|part| part.split_once(' ')) {
        match key {
            "align" | "basealign" => {
                memory.align = value.parse::<u64>().map_err(|_| malformed())?.min(1 << 31) as u32;
            }
            "addrspace" => memory.spaces = 1 << value.parse::<u32>().map_err(|_| malformed())?.min(31),
            "!alias.scope" => memory.scopes = module.alias_scopes(value),
            "!tbaa" => memory.type_tag = crate::inst::hash(value) as u32 | 1,
            "!noalias" => memory.noalias = module.alias_scopes(value),
            _ => memory.other_claims.push(crate::inst::hash(key)),
        }
    }
    // The alignment that is stated is that of the pointer, to which the offset is added.
    if let Some(added) = offset.rsplit_once(['+', '-']).and_then(|(_, digits)| digits.parse::<u64>().ok()) {
        memory.align = memory.align.min(1 << added.trailing_zeros().min(31));
    }
    Ok(memory)
}
