//! How many lanes a function's waves have: as the file or the user states, or as its code shows.

use crate::semantics::resize_masks;
use crate::{Class, Format, Function, Inst, Remark, Result, Rules, Spec, TargetHint};
use itertools::Itertools;

const WAVE64: &str = "wavefrontsize64";

/// The sizes that some instructions show, each with the line of the first that does, in the order of those.
fn shown(function: &Function, bits: impl Fn(&Inst) -> i64) -> Vec<(u32, u32)> {
    let sizes = function.insts.iter().map(|inst| (bits(inst) as u32, inst.line));
    sizes.filter(|&(size, _)| size != 0).unique_by(|&(size, _)| size).collect()
}

/// What the masks of a function show. A disassembler prints them as wide as it is told to, and by default narrow.
fn shown_by_masks(function: &Function, rules: &Rules, format: Format) -> Vec<(u32, u32)> {
    shown(function, |inst| match rules.meaning(inst).value(Class::MaskBits) {
        _ if inst.dual.is_some() => 32,
        32 if format == Format::Listing => 0,
        bits => bits,
    })
}

/// The size that a function's own code shows, if it shows one.
fn evidence(function: &Function, rules: &Rules, format: Format) -> Option<u32> {
    let by_class = |class| shown(function, |inst| rules.meaning(inst).value(class));
    let masks = Some(shown_by_masks(function, rules, format)).filter(|it| !it.is_empty());
    match masks.unwrap_or_else(|| by_class(Class::SavedExecBits))[..] {
        [(size, _)] => Some(size),
        // Code for 64 lanes may name the halves of EXEC one by one.
        [] => by_class(Class::NamedExecBits).into_iter().map(|(size, _)| size).max(),
        _ => None,
    }
}

/// Gives each function its target. One that shows no size has that of the others, if they agree; else its size is open.
pub(crate) fn settle(functions: &mut [Function], hints: &[TargetHint], spec: &Spec, format: Format) -> Result<()> {
    let with_size = |hint: &TargetHint, size: u32| {
        let mut hint = hint.clone();
        hint.set(WAVE64, size == 64);
        hint.target()
    };
    let mut sizes = Vec::new();
    for (function, hint) in functions.iter().zip(hints) {
        let default = hint.target()?;
        let is_stated = hint.stated(WAVE64).is_some() || default == with_size(hint, 64)?;
        let size =
            if is_stated { Some(default.wave_size()) } else { evidence(function, &*spec.rules(&default)?, format) };
        sizes.push((size, is_stated));
    }
    let common = sizes.iter().filter_map(|&(size, _)| size).all_equal_value().ok();
    for ((function, hint), (own, is_stated)) in functions.iter_mut().zip(hints).zip(sizes) {
        // A kernel is launched by itself, so its neighbours say nothing of it.
        let size = own.or(common.filter(|_| function.entry == crate::Entry::Callable));
        function.target = size.map_or_else(|| hint.target(), |size| with_size(hint, size))?;
        function.is_wave_size_open = size.is_none();
        if let Some(size) = size.filter(|_| !is_stated) {
            let witness = if own.is_some() { "its code shows" } else { "the other functions of its file have" };
            function.assumptions.push(format!("a wave has {size} lanes, as {witness}"));
        }
        let size = function.target.wave_size();
        // LLVM's own tests run one MIR with both sizes.
        if format != Format::Mir {
            let masks = shown_by_masks(function, &*spec.rules(&function.target)?, format);
            let other = masks.into_iter().find(|&(lanes, _)| lanes != size);
            let reason = |lanes| format!("this is code for {lanes} lanes, and the function's waves have {size}");
            function.unsupported.extend(other.map(|(lanes, line)| Remark::new(line, reason(lanes))));
        }
        function.insts.iter_mut().for_each(|inst| resize_masks(inst, size));
    }
    Ok(())
}
