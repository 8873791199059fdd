//! The lines of HIP, OpenCL or Triton that instructions were compiled from.

use crate::asm::lex::{comment_start, split_name};
use crate::text::regex;
use crate::{Format, Source};
use regex::Regex;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::LazyLock;

/// A place in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Location {
    /// The file, as the compiler has named it.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1; 0 if it is not known.
    pub column: u32,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column > 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}

/// Each line of a text at which the place changes, with the place and then those of the calls that it is inlined at.
#[derive(Clone, Debug, Default)]
pub(crate) struct SourceLines(pub Vec<(u32, Vec<Location>)>);

static FILE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^(\d+)\s+"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?"#));
/// A call in the comment that llc puts behind a `.loc`.
static INLINED_AT: LazyLock<Regex> = LazyLock::new(|| regex(r"@\[ (.+?):(\d+)(?::(\d+))? "));

/// A path without `./`.
pub(crate) fn tidy(path: &Path) -> String {
    let parts = path.components().filter(|it| *it != std::path::Component::CurDir);
    parts.collect::<std::path::PathBuf>().display().to_string()
}

impl SourceLines {
    pub fn at(&self, line: u32) -> &[Location] {
        self.0[..self.0.partition_point(|&(own, _)| own <= line)].last().map_or(&[], |(_, chain)| chain)
    }

    /// What the `.file` and `.loc` directives of assembly say.
    fn of_directives(source: &Source) -> SourceLines {
        // Each file's path by its number, and by the name that comments give it.
        let (mut numbered, mut named, mut found) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        for line in 1..=source.line_count() {
            let text = source.line(line);
            let (code, comment) = text.trim_start().split_at(comment_start(text.trim_start()));
            let (directive, rest) = split_name(code);
            match (directive.to_ascii_lowercase().as_str(), FILE.captures(rest.trim())) {
                (".file", Some(file)) => {
                    let [folder, name] =
                        [2, 3].map(|at| file.get(at).map(|it| it.as_str().replace("\\\\", "\\").replace("\\\"", "\"")));
                    let path = tidy(&folder.iter().chain(&name).collect::<std::path::PathBuf>());
                    named.insert(name.or(folder).unwrap_or_default(), path.clone());
                    numbered.insert(file[1].to_owned(), path);
                }
                (".loc", _) => {
                    let mut words = rest.split_whitespace();
                    let file = words.next().and_then(|it| numbered.get(it)).cloned();
                    let [own, column] = [(); 2].map(|()| words.next().and_then(|it| it.parse().ok()).unwrap_or(0));
                    let calls = INLINED_AT.captures_iter(comment).map(|call| {
                        let [line, column] =
                            [2, 3].map(|at| call.get(at).and_then(|it| it.as_str().parse().ok()).unwrap_or(0));
                        Location {
                            file: named.get(&call[1]).cloned().unwrap_or_else(|| tidy(Path::new(&call[1]))),
                            line,
                            column,
                        }
                    });
                    let chain = file.map(|file| Location { file, line: own, column }).into_iter().chain(calls);
                    found.push((line, chain.filter(|it| it.line > 0).collect()));
                }
                // A place does not reach into the next function.
                (".size", _) => found.push((line, Vec::new())),
                _ => {}
            }
        }
        SourceLines(found)
    }
}

impl Source {
    /// Where the instruction on a line was compiled from, and then each call that it was inlined at; empty if not known.
    pub fn locations(&self, line: u32) -> &[Location] {
        let has_directives = || {
            self.format == Format::Asm && memchr::memmem::find(&self.bytes().to_ascii_lowercase(), b".loc").is_some()
        };
        self.source_lines
            .get_or_init(|| if has_directives() { SourceLines::of_directives(self) } else { SourceLines::default() })
            .at(line)
    }
}
