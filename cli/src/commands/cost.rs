//! `waitless cost`.

use crate::batch::{self, Printout};
use crate::context::Context;
use crate::output::{self, Format};
use crate::page::Page;
use crate::status::Status;
use crate::{inputs, walk};
use anyhow::Context as _;
use serde::Serialize;
use std::fmt::Write;
use std::path::PathBuf;
use waitless_ir::Module;
use waitless_search::{Cost, Model, cost};

/// Gives the modelled cycles of each function, and says where it stalls
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless cost kernel.s
  waitless cost --trips 64 --waves 4 kernel.s
  waitless cost --print-model > mine.toml")]
pub struct Args {
    /// Assembly, MIR, code objects or directories; - is standard input
    #[arg(required_unless_present = "print_model", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How many stalls of each function are listed as text
    #[arg(long, value_name = "N", default_value = "10")]
    stalls: usize,
    /// Prints the built-in model, as a start for --model
    #[arg(long, conflicts_with = "files")]
    print_model: bool,
    /// Also writes a page that shows the code with its stalls and the operations in flight
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
}

/// The user's changes to the latency model.
#[derive(clap::Args)]
#[command(next_help_heading = "The latency model")]
pub struct ModelArgs {
    /// A file whose keys replace those of the built-in model
    #[arg(long, value_name = "FILE")]
    pub model: Vec<PathBuf>,
    /// A factor on every memory latency
    #[arg(long, value_name = "FACTOR", default_value = "1")]
    memory_scale: f64,
    /// How often each loop runs [default: 10]
    #[arg(long, value_name = "N")]
    trips: Option<u32>,
    /// How many waves share a SIMD [default: 1]
    #[arg(long, value_name = "N")]
    waves: Option<u32>,
}

impl ModelArgs {
    pub fn model(&self) -> anyhow::Result<Model> {
        let mut model = Model::default();
        for path in &self.model {
            let name = path.display().to_string();
            model = model.with_file(&name, &std::fs::read_to_string(path).with_context(|| name.clone())?)?;
        }
        let (trips, waves) = (self.trips.unwrap_or(model.trips()), self.waves.unwrap_or(model.waves()));
        Ok(model.with_trips(trips)?.with_waves(waves)?.with_memory_scale(self.memory_scale)?)
    }
}

#[derive(Serialize)]
struct FunctionCost {
    name: String,
    #[serde(flatten)]
    cost: Cost,
    /// The lines that could not be read, and so cost nothing.
    unread: Vec<u32>,
}

#[derive(Default, Serialize)]
struct FileCost {
    file: String,
    cycles: Option<f64>,
    functions: Vec<FunctionCost>,
    errors: Vec<String>,
    #[serde(skip)]
    text: String,
}

impl FileCost {
    fn add(&mut self, module: &Module, context: &Context, model: &Model, listed: usize) -> anyhow::Result<()> {
        for function in &module.functions {
            let cost = cost(function, &*context.spec.rules(&function.target)?, model)?;
            let (name, Cost { cycles, issue, stalled, .. }) = (&function.name, &cost);
            let file = &module.source.name;
            writeln!(
                self.text,
                "{file}: {name}: {cycles:.0} modelled cycles; one wave issues for {issue:.0} and stalls for {stalled:.0}"
            )?;
            for stall in cost.stalls.iter().take(listed) {
                let (share, line) = (100.0 * stall.cycles / (issue + stalled), module.source.line(stall.line));
                let code = line.split([';']).next().unwrap_or_default().trim();
                writeln!(
                    self.text,
                    "  {:>8.0} {share:>5.1}%  line {:<6} {:<10} {code}",
                    stall.cycles, stall.line, stall.cause
                )?;
            }
            for remark in &function.unsupported {
                writeln!(self.text, "  not counted: line {}: {}", remark.line, remark.reason)?;
            }
            *self.cycles.get_or_insert(0.0) += cycles;
            let unread = function.unsupported.iter().map(|remark| remark.line).collect();
            self.functions.push(FunctionCost { name: name.clone(), cost, unread });
        }
        Ok(())
    }
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    if args.print_model {
        return output::print(Model::BUILT_IN).map(|()| Status::Safe);
    }
    let (model, reader) = (args.model.model()?, context.reader());
    let page = Page::default();
    let files = walk::expand(&args.files, &reader);
    let paths = files.iter().map(|it| &it.path).chain(&args.model.model).chain(&context.spec_files);
    output::keep_apart(args.html.as_deref(), paths)?;
    let status = batch::for_each(files, |input, _| {
        let mut all = FileCost { file: input.path.display().to_string(), ..FileCost::default() };
        let read = || {
            let bytes = input.read()?;
            let contents = reader.contents(&all.file, &bytes)?;
            inputs::warn_of_left_out(&all.file, &contents.left_out);
            contents.parts.iter().try_for_each(|part| {
                let module = reader.load(part)?;
                args.html.iter().try_for_each(|_| page.add(&module, &[], &context.spec, &model))?;
                all.add(&module, context, &model, args.stalls)
            })
        };
        let failure = read().err().map(|error| format!("{error:#}"));
        all.errors.extend(failure);
        let status = match all.functions.iter().all(|it| it.unread.is_empty()) {
            _ if !all.errors.is_empty() => Status::Unreadable,
            true => Status::Safe,
            false => Status::Unknown,
        };
        let text = if context.format == Format::Json { output::json(&all) } else { all.text };
        Printout { status, text, errors: all.errors }
    })?;
    args.html.map_or(Ok(()), |path| page.write(&path)).map(|()| status)
}
