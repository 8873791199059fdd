//! The `waitless` program: arguments, progress and rendering.

mod batch;
mod causes;
mod changed;
mod commands;
mod compiler;
mod context;
mod coverage;
mod folder;
mod inputs;
mod memory;
mod output;
mod page;
mod render;
mod rewrites;
mod status;
mod walk;

use clap::{CommandFactory, Parser, Subcommand};
use context::{Context, Style};
use status::Status;
use std::process::ExitCode;
use waitless_ir::spec::Level;

const AFTER_HELP: &str = "\
Examples:
  waitless check kernel.s                       prove a kernel safe, or show a witness
  waitless check --mcpu gfx942 build/           check every file under a directory
  waitless fix broken.s -o fixed.s              add the waits and nops that it lacks
  waitless opt kernel.s -o faster.s             search for faster code, and prove it

Exit status: 0 safe, 1 violation, 2 wrong usage or unreadable input, 3 unknown.";

/// Proves and optimises the waits and wait states of AMD GPU code
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: context::Common,
}

#[derive(Subcommand)]
enum Command {
    Check(commands::check::Args),
    Fix(commands::fix::Args),
    Opt(commands::opt::Args),
    Cost(commands::cost::Args),
    Disassemble(commands::disassemble::Args),
    Validate(commands::validate::Args),
    Audit(commands::audit::Args),
    GenTests(commands::gen_tests::Args),
    Prove(commands::prove::Args),
    Reduce(commands::reduce::Args),
    Hunt(commands::hunt::Args),
    Rules(commands::rules::Args),
    Experiment(commands::experiment::Args),

    /// Prints a shell's completions for this program
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn run(cli: Cli) -> anyhow::Result<Status> {
    // A rule that is only silenced still describes the hardware, so `opt` does not break it anew.
    let silenced = if matches!(cli.command, Command::Opt(_)) { Level::Warning } else { Level::Off };
    let wants_json = cli.common.wants_json();
    let context = Context::new(cli.common, silenced).inspect_err(|error| {
        let refusal = serde_json::json!({ "verdict": Status::Unreadable, "errors": [format!("{error:#}")] });
        _ = wants_json.then(|| output::print(output::json(&refusal)));
    })?;
    anyhow::ensure!(
        context.style == Style::Full || matches!(cli.command, Command::Check(_)),
        "only check has --format {}",
        context.style
    );
    match cli.command {
        Command::Check(args) => commands::check::run(&context, args),
        Command::Fix(args) => commands::fix::run(&context, args),
        Command::Opt(args) => commands::opt::run(&context, args),
        Command::Cost(args) => commands::cost::run(&context, args),
        Command::Disassemble(args) => commands::disassemble::run(&context, args),
        Command::Audit(args) => commands::audit::run(&context, args),
        Command::Validate(args) => commands::validate::run(&context, args),
        Command::GenTests(args) => commands::gen_tests::run(&context, args),
        Command::Prove(args) => commands::prove::run(&context, args),
        Command::Reduce(args) => commands::reduce::run(&context, args),
        Command::Hunt(args) => commands::hunt::run(&context, args),
        Command::Rules(args) => commands::rules::run(&context, args),
        Command::Experiment(args) => commands::experiment::run(&context, args),

        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "waitless", &mut script);
            output::print(script).map(|()| Status::Safe)
        }
    }
}

fn main() -> ExitCode {
    let status = run(Cli::parse()).unwrap_or_else(|error| {
        // A reader that has left, as `head` does, needs no message.
        if error.downcast_ref::<std::io::Error>().is_none_or(|it| it.kind() != std::io::ErrorKind::BrokenPipe) {
            output::complain(format_args!("{error:#}"));
        }
        Status::Unreadable
    });
    status.code().into()
}
