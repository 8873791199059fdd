//! Takes branch weights, trip counts and latencies from the summary of a thread trace.

mod align;
mod latencies;
mod summary;

use crate::cost::measured::Measured;
use crate::cost::model::Model;
use crate::cost::timer::Timer;
use itertools::Itertools;
use summary::{Row, Section};
use waitless_ir::{Error, Function, Inst, Module, Reader, Result, Rules};

/// The summary that `rocprofv3 --att` writes.
pub struct Profile {
    name: String,
    sections: Vec<Section>,
}

/// How often a wave runs each block, and what it spends on each instruction. Nothing if no wave has started.
fn per_wave(function: &Function, rows: &[Option<&Row>]) -> Option<Measured> {
    // A barrier can be counted twice, so the least count of a block is its own.
    let hits = |block: &waitless_ir::Block| rows[block.insts.clone()].iter().flatten().map(|row| row.hits).min();
    let mut hits = function.blocks.iter().map(hits).collect_vec();
    let graph = function.graph();
    for &block in graph.order.iter().rev().filter(|&&block| function.blocks[block].insts.is_empty()) {
        hits[block] = graph.successors[block].iter().filter_map(|&next| hits[next]).min();
    }
    let ends = graph.order.iter().filter(|&&block| graph.successors[block].is_empty());
    let ended = ends.filter_map(|&block| hits[block]).fold(0, u64::saturating_add);
    let started = graph.order.iter().find_map(|&block| hits[block].filter(|&hits| hits > 0))?;
    // Where the function starts with a loop, only its ends count the waves.
    let waves = if !graph.predecessors[0].is_empty() && ended > 0 { ended } else { started };
    hits[0] = hits[0].filter(|&hits| hits > 0).or(Some(waves));
    let waves = waves as f64;
    let runs = hits.into_iter().map(|hits| hits.unwrap_or(0) as f64 / waves).collect();
    let cycles = rows.iter().map(|row| row.map_or(0.0, |row| (row.latency as f64 + row.idle as f64) / waves)).collect();
    Some(Measured { runs, cycles, ..Measured::default() })
}

impl Profile {
    /// Reads one. `name` is for messages.
    ///
    /// # Errors
    /// If the text is no such summary.
    pub fn read(name: &str, text: &[u8]) -> Result<Profile> {
        Ok(Profile { name: name.to_owned(), sections: summary::read(text).map_err(|error| error.in_file(name))? })
    }

    /// The functions of a module that have run, each with its rows. One function and one section need not share a name.
    fn of<'m>(&self, module: &'m Module) -> Vec<(&'m Function, &Section)> {
        let named =
            |function: &'m Function| Some((function, self.sections.iter().find(|it| it.name == function.name)?));
        match (&module.functions[..], &self.sections[..]) {
            ([function], [section]) => vec![(function, section)],
            (functions, _) => functions.iter().filter_map(named).collect(),
        }
    }

    /// The model, with what has been measured of a module's functions in place of its own figures.
    ///
    /// # Errors
    /// If the profile is of other code.
    pub fn apply(&self, model: &Model, module: &Module, reader: &Reader) -> Result<Model> {
        let (mut model, profiled) = (model.clone(), self.of(module));
        if profiled.is_empty() {
            let (first, file) = (self.sections.first(), &module.source.name);
            let cause = format!("{file} has no function {:?}", first.map_or("", |it| &it.name));
            return Err(Error::at(first.map_or(1, |it| it.line), format!("this profile is of other code: {cause}"))
                .in_file(&self.name));
        }
        for (function, section) in profiled {
            let (rules, placed) = (reader.spec.rules(&function.target)?, |error: Error| error.in_file(&self.name));
            let rows = align::rows_of(function, section, &module.source, reader).map_err(placed)?;
            let unstarted = || placed(Error::at(section.line, "no wave of this profile has run this function"));
            let mut measured = per_wave(function, &rows).ok_or_else(unstarted)?;
            model.measure(function, measured.clone());
            measured.latencies = latencies::latencies(function, &rows, &Timer::new(function, &rules, &model)?);
            model.measure(function, measured);
        }
        Ok(model)
    }
}

/// Makes the measurements of a function speak of `written`, which is that function printed and read again.
pub(crate) fn follow(model: &mut Model, function: &Function, written: &Function, rules: &Rules) {
    let Some(measured) = model.measured(function) else { return };
    let by_line = measured.latencies.iter().map(|(&(line, event), &cycles)| (line, (event, cycles))).into_group_map();
    // Printing adds and drops only waits and padding, which have no latency.
    let accesses = |function: &Function| {
        let is_access = |inst: &&Inst| rules.meaning(inst).raises().iter().any(|id| rules.events[id].is_access);
        function.insts.iter().filter(is_access).map(|inst| inst.line).collect_vec()
    };
    let lines = accesses(function).into_iter().zip(accesses(written));
    let moved = lines.flat_map(|(old, new)| by_line.get(&old).into_iter().flatten().map(move |it| ((new, it.0), it.1)));
    let moved = Measured { runs: measured.runs.clone(), cycles: Vec::new(), latencies: moved.collect() };
    model.measure(written, moved);
}
