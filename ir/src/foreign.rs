//! Names what a file is that holds no code which waitless reads, and says what to do with it.

use crate::Error;
use crate::text::{line_at, regex};
use regex::Regex;
use std::sync::LazyLock;

/// What gives a language away, and what to tell the user. The first that matches counts.
const LANGUAGES: [(&str, &str); 9] = [
    (r"^version https://git-lfs", "this is a pointer of Git LFS; fetch the file with `git lfs pull`"),
    (r"^(define .*@|target triple = )", "this is LLVM IR; compile it with llc first, or give it to `waitless audit`"),
    (
        r"^\s*(tt\.func|func\.func|llvm\.func|module attributes) ",
        "this is MLIR, such as Triton's IR; check the .amdgcn or .hsaco file that is compiled from it",
    ),
    (r"^\s*\.(target sm_\d|visible \.entry)", "this is PTX, for NVIDIA's GPUs; waitless reads only code for AMD's"),
    (
        r"^\s*(import \w|from [\w.]+ import |@triton\.jit|def \w+\(.*:\s*$)",
        "this is Python; run it, and check the directory of Triton's cache, ~/.triton/cache",
    ),
    (
        r"\b(__global__|__device__|__kernel|kernel void)\s|^\s*#\s*include\s*<(hip|cuda|std)|^\s*(int|void) \w+\(.*\)\s*\{",
        "this is source in HIP, OpenCL, C or C++; compile it, and check the object file, or the assembly of `clang -S --cuda-device-only`",
    ),
    (r"^\s*shader\s+\w+\s*$", "this is assembly in the syntax of AMD's sp3; assemble it, and check the code object"),
    (
        r"%[re]([a-d]x|[sd]i|[sb]p)\b|^\s*\.intel_syntax|^\s*(ldp|stp)\s+[xw]\d",
        "this is assembly for a CPU; have the compiler write the GPU's, as with --cuda-device-only",
    ),
    (r#"\A\s*[\[{]\s*["{]"#, "this is JSON, and holds no code; a baseline is given with --baseline"),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    LANGUAGES.iter().map(|(it, _)| regex(&format!("(?m-u){}", it.replace(".*", "(?u:.*)")))).collect()
});

/// What a text is that could not be read, if it is in another language.
pub(crate) fn language(text: &str) -> Option<Error> {
    static INSTRUCTION: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"(?m)^[ \t]*s_(endpgm|waitcnt|mov_b32|branch)\b[^"\\\n]*$"#));
    // The comments of assembly may quote any language, as the strings of a source may quote assembly.
    if INSTRUCTION.is_match(text) && !["R\"", "\"\"\""].iter().any(|it| text.contains(it)) {
        return None;
    }
    let found = PATTERNS.iter().zip(LANGUAGES).find_map(|(pattern, (_, advice))| Some((pattern.find(text)?, advice)));
    found.map(|(found, advice)| Error::at(line_at(text, found.end().saturating_sub(1)), advice))
}

/// Why a file is no text, if it is none.
pub(crate) fn encoding(bytes: &[u8]) -> Option<Error> {
    let line = |at: usize| memchr::memchr_iter(b'\n', &bytes[..at]).count() as u32 + 1;
    let Some(nul) = memchr::memchr(0, bytes) else {
        let lone =
            memchr::memchr_iter(b'\r', bytes).find(|&at| !matches!(bytes.get(at + 1), None | Some(b'\n' | b'\r')));
        return lone
            .map(|at| Error::at(line(at), "a line ends in a lone carriage return; save the file with LF or CRLF"));
    };
    let units = bytes.as_chunks::<2>().0.iter().take(64);
    let is_wide = |zero: usize| units.clone().all(|unit| unit[zero] == 0 && unit[1 - zero] != 0);
    let is_text = |bytes: &[u8]| bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    Some(
        if bytes.starts_with(b"\xff\xfe")
            || bytes.starts_with(b"\xfe\xff")
            || bytes.len() > 1 && (is_wide(0) || is_wide(1))
        {
            Error::at(1, "this text is saved as UTF-16; save it as UTF-8")
        } else if let Some(kind) = infer::get(bytes) {
            Error::new(format!(
                "this is a {} file ({}), with no code for an AMD GPU in it",
                kind.extension(),
                kind.mime_type()
            ))
        } else if nul >= 32 && is_text(&bytes[..nul]) {
            Error::at(line(nul), "this text holds a NUL byte, so it may be damaged; remove that")
        } else {
            Error::new(
                "this is binary data, with no code object in it; waitless reads bare instructions only as `.long` lines of assembly",
            )
        },
    )
}
