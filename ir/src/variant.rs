//! The other targets on which a function may run, where its file leaves a choice open.

use crate::{Function, Result, Rules, Target};
use itertools::Itertools;
use std::sync::Arc;

/// A function as it runs on a member of its generic target, or with another size of wave.
pub struct Variant {
    /// The same instructions, at the same indices.
    pub function: Function,
    /// The rules that hold for it.
    pub rules: Arc<Rules>,
}

impl Function {
    /// The same instructions for another member of its target, or another size of wave.
    pub fn retargeted(&self, target: &Target) -> Function {
        let mut function = Function { target: target.clone(), ..self.clone() };
        if target.wave_size() != self.target.wave_size() {
            function.insts.iter_mut().for_each(|inst| crate::semantics::resize_masks(inst, target.wave_size()));
        }
        function
    }

    /// All that it may run as, other than what its own target says. Most functions have none.
    pub fn variants(&self, rules: &Rules) -> Result<Vec<Variant>> {
        let own = self.target.processor();
        let members = own.members().into_iter().filter(|member| *member != own);
        let sizes = [Some(self.target.wave_size()), self.is_wave_size_open.then_some(64)];
        let variant = |(processor, size): (_, u32)| {
            let mut hint = crate::TargetHint::of(processor).over(&self.target.hint());
            hint.set("wavefrontsize64", size == 64);
            let target = hint.target()?;
            Ok(Variant { function: self.retargeted(&target), rules: rules.for_target(&target)? })
        };
        let choices = std::iter::once(own).chain(members).cartesian_product(sizes.into_iter().flatten());
        choices.skip(1).map(variant).collect()
    }
}
