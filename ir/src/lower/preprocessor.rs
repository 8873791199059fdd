//! Runs a `.S` file through the C preprocessor, and keeps the home of each line.

use super::expansion::{Home, Line};
use crate::text::regex;
use crate::{Error, Format, Result, Source, TargetHint, Tools};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

/// The endings for which compilers run the preprocessor. In any other file, the assembler takes `#` for a comment.
const ENDINGS: [&str; 2] = ["S", "sx"];
const TIME: Duration = Duration::from_secs(20);

/// What the preprocessor acts on: a directive, a continued line, or a name that it may define by itself.
static ACTED_ON: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^[ \t]*#[ \t]*(define|include|if|ifdef|ifndef|error)\b|\\[ \t\r]*$|\b__[a-zA-Z]"));
/// The names by which code asks clang about the target.
static PREDEFINED: LazyLock<Regex> = LazyLock::new(|| regex(r"\b__(?i:amdgcn|amdgpu|gfx|clang)\w*"));
static MARKER: LazyLock<Regex> = LazyLock::new(|| regex(r#"^# (\d+) "(.*)"[ \d]*$"#));

pub(super) fn is_needed(name: &str, text: &str, tools: &Tools) -> bool {
    Path::new(name).extension().is_some_and(|own| ENDINGS.iter().any(|it| own == *it))
        && (ACTED_ON.is_match(text) || !tools.preset.defines.is_empty())
}

fn run(given: &Source, hint: &TargetHint, tools: &Tools) -> Result<String> {
    let mut arguments = vec!["-E".to_owned(), "-xassembler-with-cpp".into(), "-nostdinc".into()];
    arguments.extend(["-iquote".into(), tools.preset.folder_of(&given.name).display().to_string()]);
    arguments.extend(tools.preset.folders.iter().map(|it| format!("-I{}", it.display())));
    arguments.extend(tools.preset.defines.iter().map(|it| format!("-D{it}")));
    let program = if tools.find("clang").is_err() && tools.find("cpp").is_ok() { "cpp" } else { "clang" };
    if program == "clang" {
        arguments.extend(["--target=amdgcn-amd-amdhsa".into(), "-nogpulib".into()]);
        arguments.extend(hint.processor().map(|_| format!("-mcpu={}", hint.id())));
        let is_in_id = |feature: &str| ["xnack", "sramecc"].contains(&&feature[1..]);
        for feature in hint.stated_mattr().split(',').filter(|it| !it.is_empty() && !is_in_id(it)) {
            arguments.extend(["-Xclang", "-target-feature", "-Xclang", feature].map(String::from));
        }
    } else {
        arguments.push("-undef".into());
    }
    let printed = Tools { limit: tools.limit.min(TIME), ..tools.clone() }.filter(program, &arguments, given.bytes())?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// The lines that the assembler gets. The files that they come from are added to `included`.
pub(super) fn lines(given: &Source, hint: &TargetHint, tools: &Tools, included: &mut Vec<Source>) -> Result<Vec<Line>> {
    let printed = run(given, hint, tools)?;
    let (mut lines, mut home, mut first_name) = (Vec::new(), Some(Home { file: None, line: 1 }), None);
    for text in printed.lines() {
        let Some(marker) = MARKER.captures(text) else {
            lines.extend(home.map(|home| Line { home, text: text.to_owned() }));
            home.iter_mut().for_each(|it| it.line += 1);
            continue;
        };
        let (line, name) = (marker[1].parse().unwrap_or(1), marker[2].replace("\\\\", "\\").replace("\\\"", "\""));
        home = if *first_name.get_or_insert_with(|| name.clone()) == name {
            Some(Home { file: None, line })
        } else if name.starts_with('<') {
            None
        } else {
            let known = included.iter().position(|it| it.name == name).unwrap_or_else(|| {
                // `#line` may name a file that is not there. Its lines are then shown empty.
                let bytes = if Path::new(&name).is_file() { std::fs::read(&name).ok() } else { None };
                included.push(Source::new(&name, Format::Asm, bytes.unwrap_or_default()));
                included.len() - 1
            });
            Some(Home { file: Some(known), line })
        };
    }
    if hint.processor().is_none() || tools.find("clang").is_err() {
        std::iter::once(given).chain(&*included).try_for_each(refuse_predefined)?;
    }
    Ok(lines)
}

/// Only clang, told the processor, gives such names the values that they have when the file is built.
fn refuse_predefined(file: &Source) -> Result<()> {
    let asking = |line: u32| Some((line, PREDEFINED.find(&file.line(line))?.as_str().to_owned()));
    (1..=file.line_count()).find_map(asking).map_or(Ok(()), |(line, name)| {
        let cause = format!("only clang knows `{name}`; install it, and give the processor with --mcpu");
        Err(Error::at(line, cause).in_file(&file.name))
    })
}
