//! The options that all commands take, and what they set up.

use crate::output::Format;
use crate::{inputs, memory, output};
use anyhow::{Context as _, bail};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use waitless_ir::spec::{Level, RuleFamily};
use waitless_ir::{Module, Reader, Spec, TargetHint, Tools};
use waitless_verify::Options;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatName {
    /// For people
    Text,
    /// One JSON object for each input, on a line of its own
    Json,
    /// One SARIF 2.1.0 log, for code review systems; check only
    Sarif,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of all commands")]
pub struct Common {
    /// The processor, such as gfx942; overrides what a file says
    #[arg(long, global = true, value_name = "GPU")]
    mcpu: Option<String>,
    /// Features, such as +wavefrontsize64,-xnack; override what a file says
    #[arg(long, global = true, value_name = "LIST", allow_hyphen_values = true)]
    mattr: Option<String>,
    /// How many threads work [default: one for each core]
    #[arg(long, short, global = true, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value = "text")]
    format: FormatName,
    /// A spec file that adds rules or overrides them
    #[arg(long, global = true, value_name = "FILE")]
    spec: Vec<PathBuf>,
    /// Makes a breach of this rule a violation, though it is a warning or off
    #[arg(long, global = true, value_name = "RULE", value_delimiter = ',')]
    enable: Vec<String>,
    /// Makes every warning a violation
    #[arg(long, global = true)]
    warnings_as_errors: bool,
    /// The directory of LLVM's programs [default: look on PATH]
    #[arg(long, global = true, value_name = "DIR", env = "WAITLESS_LLVM_DIR")]
    llvm_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Assumption {
    /// Loads and stores without scope bits do not synchronise
    PlainAccesses,
    /// The rules are complete, so padding that none of them explains may go
    CompleteRules,
}

/// What the user states that the code does not show.
#[derive(clap::Args)]
pub struct Assumed {
    /// Something to take for granted; may be given twice
    #[arg(long, value_enum, value_delimiter = ',')]
    assume: Vec<Assumption>,
    /// A fact about registers, such as "s4 >= 4096" at the start, "120: v3 < 256" on a line, or
    /// "workgroup_size <= 256"; the verdict lists it as an assumption
    #[arg(long, value_name = "FACT", value_parser = |text: &str| waitless_verify::Fact::parse(text).map(|_| text.to_owned()))]
    fact: Vec<String>,
}

impl Assumed {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.plain_accesses = self.assume.contains(&Assumption::PlainAccesses);
        options.complete_rules = self.assume.contains(&Assumption::CompleteRules);
        options.facts = self.fact.clone();
        options
    }
}

/// Warns of each fact about a line on which a file has no instruction.
pub fn warn_of_stray_facts(options: &Options, module: &Module) {
    let has = |line| module.functions.iter().flat_map(|it| &it.insts).any(|inst| inst.line == line);
    for text in &options.facts {
        if let Some(line) = waitless_verify::Fact::parse(text).ok().and_then(|it| it.line()).filter(|&it| !has(it)) {
            let file = &module.source.name;
            output::warn(format_args!("{file} has no instruction on line {line}, so `{text}` is not used"));
        }
    }
}

/// The groups of rules that a command keeps to.
#[derive(clap::Args)]
pub struct Only {
    /// The groups of rules: counters, wait-states, ordering [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = family)]
    only: Vec<RuleFamily>,
}

fn family(word: &str) -> Result<RuleFamily, &'static str> {
    word.parse().map_err(|_| "the groups are counters, wait-states and ordering")
}

impl Only {
    pub fn select(&self, options: &mut Options) {
        options.families.retain(|family| self.only.is_empty() || self.only.contains(family));
    }
}

pub struct Context {
    pub spec: Spec,
    /// The files that were added to it.
    pub spec_files: Vec<PathBuf>,
    pub hint: TargetHint,
    pub tools: Tools,
    pub format: Format,
    /// Whether the JSON is to be SARIF.
    pub sarif: bool,
}

impl Context {
    pub fn new(common: Common) -> anyhow::Result<Context> {
        let jobs = common.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs.min(memory::most_threads()));
        threads.use_current_thread().stack_size(64 << 20).build_global()?;
        let mut spec = Spec::default();
        for path in &common.spec {
            let name = path.display().to_string();
            spec = spec.with_file(&name, &std::fs::read_to_string(path).with_context(|| name.clone())?)?;
        }
        spec = common.enable.iter().try_fold(spec, |spec, rule| spec.with_level(rule, Level::Error))?;
        Ok(Context {
            spec: if common.warnings_as_errors { spec.with_warnings_as_errors() } else { spec },
            spec_files: common.spec,
            hint: TargetHint::new(common.mcpu.as_deref(), common.mattr.as_deref())?,
            tools: Tools { directory: common.llvm_dir, ..Tools::default() },
            format: if common.format == FormatName::Text { Format::Text } else { Format::Json },
            sarif: common.format == FormatName::Sarif,
        })
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { spec: &self.spec, hint: self.hint.clone(), tools: self.tools.clone() }
    }

    /// Reads a file that is one text or holds one code object; `-` is standard input.
    pub fn module(&self, path: &Path) -> anyhow::Result<Module> {
        let (reader, name, bytes) = (self.reader(), path.display().to_string(), inputs::read(path)?);
        let contents = reader.contents(&name, &bytes)?.unsplit();
        inputs::warn_of_left_out(&name, &contents.left_out);
        match &contents.parts[..] {
            [part] => {
                let module = reader.load(part)?;
                // Written back, the text would take the place of all that its container holds.
                if !part.is_whole() && module.source.format != waitless_ir::Format::Object {
                    bail!("{}: this command takes assembly only as a file of its own", part.name);
                }
                Ok(module)
            }
            parts => {
                bail!("{name}: it holds {} code objects, and this command takes one; choose with --mcpu", parts.len())
            }
        }
    }
}
