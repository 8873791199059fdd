//! Tests of the readers and printers. Those that need LLVM's programs say so when they are skipped.

mod against_llvm;
mod assembly;
mod code_objects;
mod containers;
mod control;
mod fuzz;
mod mir;
mod nesting;
mod printing;
mod pseudo_code;
mod requirements;

use itertools::Itertools;
use std::sync::LazyLock;
use waitless_ir::{Function, Inst, Module, Reader, Reg, Result, Spec, TargetHint, Tools};

static SPEC: LazyLock<Spec> = LazyLock::new(Spec::default);

/// A reader for a processor, or for the one that the file names if `mcpu` is empty.
fn reader(mcpu: &str) -> Reader<'static> {
    Reader::new(&SPEC, TargetHint::new(Some(mcpu).filter(|it| !it.is_empty()), None).unwrap())
}

fn read(mcpu: &str, text: impl AsRef<[u8]>) -> Result<Module> {
    reader(mcpu).text("input", text.as_ref().to_vec())
}

/// Whether one of LLVM's programs is installed.
fn has(program: &str) -> bool {
    let found = Tools::default().find(program);
    found.as_ref().inspect_err(|error| eprintln!("skipped: {error}")).is_ok()
}

/// What one of LLVM's programs prints for an input.
fn run(program: &str, arguments: &str, input: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let arguments: Vec<String> = arguments.split_whitespace().map(str::to_owned).collect();
    Tools::default().filter(program, &arguments, input.as_ref())
}

/// A number from the environment, by which a longer run is asked for.
fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Each instruction of a function as `OPCODE writes <- reads`, without EXEC and MODE.
fn outline(function: &Function) -> Vec<String> {
    let list =
        |regs: &mut dyn Iterator<Item = Reg>| regs.filter(|it| !it.overlaps(Reg::EXEC) && *it != Reg::MODE).join(" ");
    let line =
        |inst: &Inst| format!("{} {} <- {}", inst.opcode.name, list(&mut inst.writes()), list(&mut inst.reads()));
    function.insts.iter().map(|inst| line(inst).split_whitespace().join(" ")).collect()
}

/// A machine function with this body.
fn machine_function(body: &str) -> String {
    let body = body.lines().map(|line| format!("  {line}\n")).join("");
    format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{body}...\n")
}

/// Why a text is not understood: its error, or the first gap of its functions.
fn complaint(mcpu: &str, text: &str) -> String {
    match read(mcpu, text) {
        Ok(module) => module
            .functions
            .iter()
            .flat_map(|it| &it.unsupported)
            .map(|it| format!("{}: {}", it.line, it.reason))
            .join("\n"),
        Err(error) => error.to_string(),
    }
}
