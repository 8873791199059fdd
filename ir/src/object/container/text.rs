//! Tells GPU code from other text, where nobody has named the file as an input.

use crate::asm::lex::{comment_start, split_name};
use crate::text::regex;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// The endings that only code has. Such a file is read unless it is plainly the host's.
const ENDINGS: [&str; 8] = ["s", "asm", "amdgcn", "mir", "co", "hsaco", "hipfb", "bundle"];
/// The endings of files that others include, and that are checked as a part of those.
const INCLUDED: [&str; 4] = ["inc", "inl", "h", "hpp"];
/// Of ten lines of a text with another ending, this many must have the form of assembly.
const LEAST_ASSEMBLY: usize = 9;

fn pattern(text: &str) -> Regex {
    regex(&format!("(?im-u){text}"))
}

/// A statement of the target, in assembly or in a listing.
static TARGET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\s*\.(amdgcn_target|amdhsa_kernel|amd_kernel_code_t|hsa_code_object_isa)\b|file format elf64-amdgpu")
});
/// An instruction that no host has, in assembly or in MIR.
static INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\s*([\w.$]+:\s*)?(s|v|ds|t?buffer|global|flat|scratch|image)_\w+([ \t]+[\w\[|-]|\s*$)|\$[sv]gpr\d")
});
/// Such an instruction with a register, which no list of mnemonics has.
static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*([\w.$]+:\s*)?(s|v|ds|t?buffer|global|flat|scratch|image)_\w+[ \t]+[asv](\d+|\[[\w:+ ]*\]),|\$[sv]gpr\d",
    )
});
/// Other words that GPU code has, also where macros hide its instructions.
static GPU: LazyLock<Regex> = LazyLock::new(|| pattern(r"amdgcn|\.amd(gpu|hsa)|\bs_endpgm|\b[sv]\[\w+:"));
/// What compilers write only for a host, and the instructions of x86, Arm, RISC-V and Power that hardly any code lacks.
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[%$][re]([a-d]x|[sd]i|[sbi]p)\b|\.note\.GNU-stack|target triple = |\.subsections_via_symbols",
        r"|^\s*\.(intel_syntax|arch|syntax|abiversion|incbin)\b",
        r"|^\s*([\w.$]+:\s*)?(ret[lq]?|mov[a-z]*|(push|pop|call|lea|xor)[lq]?|jmp|nop",
        r"|b[lx]|blr|ldr|str|ldp|stp|addi|li|jr|syscall|ecall|svc)\b",
    ))
});
/// The start of a section in which a host's assembly holds GPU code as data.
static EMBEDDING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*\.section\s+"?\.(hip_fatbin|llvm\.offloading)\b"#));
/// A directive, a label, an assignment, or a mnemonic whose operands do not end as a statement of C or a sentence does.
static ASSEMBLY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(\.\w|[\w.$]+\s*[:=]|[0-9a-f]+ <.*>:$|\w+_\w+(\s.*[^.{]|\s.)?$)"));

fn ends_in(name: &str, endings: &[&str]) -> bool {
    // The name of a member of an archive stands in parentheses.
    Path::new(name.trim_end_matches(')'))
        .extension()
        .is_some_and(|own| endings.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

pub(super) fn is_named_as_code(name: &str) -> bool {
    ends_in(name, &ENDINGS)
}

/// Whether it is a host's assembly with GPU code among its data.
pub(super) fn embeds_code(bytes: &[u8]) -> bool {
    let names_section =
        [".hip_fatbin", ".llvm.offloading"].iter().any(|it| memchr::memmem::find(bytes, it.as_bytes()).is_some());
    names_section && EMBEDDING.is_match(&String::from_utf8_lossy(bytes))
}

/// Whether a text is to be read as GPU code.
pub(super) fn is_gpu_code(name: &str, bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    if is_named_as_code(name) {
        // A host's assembly can name a GPU in its strings.
        let code = || {
            text.lines().filter(|line| !line.contains('"') || line.contains("triple")).collect::<Vec<_>>().join("\n")
        };
        return TARGET.is_match(&text) || INSTRUCTION.is_match(&text) || !HOST.is_match(&text) || GPU.is_match(&code());
    }
    let is_program = TARGET.is_match(&text) || !ends_in(name, &INCLUDED) && OPERATION.is_match(&text);
    is_program && (is_mir(&text) || is_mostly_assembly(&text))
}

fn is_mir(text: &str) -> bool {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| line.starts_with("---") || line.starts_with("name:")) && crate::mir::is_mir(text)
}

/// Tells assembly from a source, a manual or a log that only quotes some.
fn is_mostly_assembly(text: &str) -> bool {
    let plain = crate::asm::lex::without_block_comments(text).unwrap_or(text.into());
    // What follows the code of a compiler's output is YAML.
    let lines = plain.lines().take_while(|line| !split_name(line.trim_start()).0.ends_with("_metadata"));
    let code =
        lines.map(|line| line[..comment_start(line)].trim()).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (all, assembly) =
        code.fold((0, 0), |(all, assembly), line| (all + 1, assembly + usize::from(ASSEMBLY.is_match(line))));
    let is_quoted = text.contains("```") || text.contains("\"\"\"") || text.contains("R\"");
    let is_listing = text.contains("\nDisassembly of section ") && 2 * assembly >= all;
    !is_quoted && (is_listing || 10 * assembly >= LEAST_ASSEMBLY * all)
}
