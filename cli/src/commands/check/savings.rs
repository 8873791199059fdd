//! What `check --needless` lists, with the modelled cycles that each change saves.

use crate::render;
use annotate_snippets::Level;
use serde::Serialize;
use waitless_ir::{Function, Remark, Rules, Source};
use waitless_search::{Model, cost};
use waitless_verify::{Options, edit::needless};

/// An instruction that can be weakened or removed.
#[derive(Serialize)]
pub struct Saving {
    pub function: String,
    pub line: u32,
    /// What would do in its place, in assembly; none if it can go.
    replacement: Option<String>,
    pub reason: String,
    /// The modelled cycles that it saves, once those before it have been changed.
    cycles_saved: f64,
}

/// The savings in a function that has been proved safe.
pub fn find(function: &Function, rules: &Rules, options: &Options) -> anyhow::Result<Vec<Saving>> {
    let (changes, model) = (needless::needless(function, rules, options), Model::default());
    let cycles = |count: usize| anyhow::Ok(cost(&needless::apply(function, &changes[..count]), rules, &model)?.cycles);
    let mut last = cycles(0)?;
    let saving = |(at, change): (usize, &needless::Needless)| {
        let earlier = std::mem::replace(&mut last, cycles(at + 1)?);
        Ok(Saving {
            function: function.name.clone(),
            line: function.insts[change.index].line,
            replacement: change.replacement.as_ref().map(|inst| inst.to_asm(rules)).transpose()?,
            reason: change.reason.clone(),
            cycles_saved: ((earlier - last) * 100.0).round() / 100.0 + 0.0,
        })
    };
    changes.iter().enumerate().map(saving).collect()
}

impl Saving {
    pub fn render(&self, source: &Source) -> String {
        let reason = self.replacement.as_ref().map_or("this can go".into(), |text| format!("`{text}` is enough"));
        let notes = [
            render::place(source, &self.function, self.line),
            ("saves", format!("{} modelled cycles", self.cycles_saved)),
        ];
        let (level, labels) = (Level::NOTE.with_name("needless"), [Remark { line: self.line, reason }]);
        render::diagnostic(source, level, "", &self.reason, self.line, &labels, &notes)
    }
}
