//! Tells the formats apart, and hands each to its reader.

use crate::asm::{self, Content, Declared, expansion, lex};
use crate::object::{self, Contents, Disassembly, Holds, Part};
use crate::text::{line_at, regex};
use crate::{Error, Format, Module, Result, Source, Spec, TargetHint, Tools, mir};
use regex::Regex;
use std::borrow::Cow;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::LazyLock;

/// Reads assembly, MIR, code objects and the files that hold them.
#[derive(Clone)]
pub struct Reader<'s> {
    /// The spec, which says what the words of assembly mean.
    pub spec: &'s Spec,
    /// What the user says about the target. It overrides what a file says.
    pub hint: TargetHint,
    /// The programs that disassemble code objects and expand macros.
    pub tools: Tools,
}

impl<'s> Reader<'s> {
    /// A reader that looks for LLVM's programs on `PATH`.
    pub fn new(spec: &'s Spec, hint: TargetHint) -> Self {
        Reader { spec, hint, tools: Tools::default() }
    }

    /// Whether a file that the user has not named, such as one of a directory, is to be opened.
    pub fn holds(&self, name: &str, file: impl Read + Seek) -> Result<Holds> {
        object::holds(name, file, &self.hint).map_err(|error| error.in_file(name))
    }

    /// The GPU code of a file that runs on the user's processor, and the targets of the rest.
    pub fn contents<'b>(&self, name: &str, bytes: &'b [u8]) -> Result<Contents<'b>> {
        object::contents(name, bytes, &self.hint).map_err(|error| error.in_file(name))
    }

    /// The parts of a file that can be read by themselves: its code objects, or else all of it.
    pub fn open<'b>(&self, name: &str, bytes: &'b [u8]) -> Result<Vec<Part<'b>>> {
        Ok(self.contents(name, bytes)?.unsplit().parts)
    }

    /// Reads one part.
    pub fn load(&self, part: &Part) -> Result<Module> {
        let bytes = part.bytes().map_err(|error| error.in_file(&part.name))?;
        if !object::is_code_object(&bytes) {
            let hint = self.hint.over(&part.listed_for.clone().unwrap_or_default());
            return Reader { hint, ..self.clone() }.text(&part.name, bytes.into_owned());
        }
        let read = || {
            let hint = object::hint_for(&bytes, part.listed_for.as_ref(), &self.hint)?;
            let Disassembly { listing, declared, unstated } =
                object::disassemble(&bytes, part.piece.as_ref(), &hint, &self.tools)?;
            let has_code = part.is_whole() || object::has_code(&bytes);
            let Content { mut functions, instructions, mut data, .. } = match has_code {
                true => asm::Text::new(&without_full_numbers(&decoded(&listing)), declared)?.read(self.spec, &hint)?,
                false => Content::default(),
            };
            functions.iter_mut().for_each(|function| unstated.note_in(function));
            if part.piece.is_none() {
                data.extend(object::data(&bytes));
            }
            Ok(Module { source: Source::new(&part.name, Format::Object, listing), functions, instructions, data })
        };
        read().map_err(|error: Error| error.in_file(&part.name))
    }

    /// Reads assembly or MIR.
    pub fn text(&self, name: &str, bytes: Vec<u8>) -> Result<Module> {
        let read = || {
            let text = decoded(&bytes);
            let text = text.trim_start_matches('\u{feff}');
            reject_other_content(text)?;
            match mir::is_mir(text) {
                true => mir::read(text, self.spec, &self.hint).map(|content| (content, Format::Mir)),
                false => self.assembly(name, text),
            }
        };
        let (Content { functions, instructions, data, .. }, format) =
            read().map_err(|error: Error| error.in_file(name))?;
        if functions.is_empty() {
            return Err(Error::new("the file holds no function with instructions").in_file(name));
        }
        Ok(Module { source: Source::new(name, format, bytes), functions, instructions, data })
    }

    fn assembly(&self, name: &str, text: &str) -> Result<(Content, Format)> {
        let plain = lex::without_block_comments(text)?;
        let split = asm::Text::new(&plain, Declared::default())?;
        let Some(line) = expansion::first_macro(&split.items) else {
            let content = split.read(self.spec, &self.hint)?;
            let format = if content.is_listing { Format::Listing } else { Format::Asm };
            return Ok((content, format));
        };
        let limit = self.tools.limit.min(expansion::time_limit(&split.items)?);
        let hint = split.hint(&self.hint)?;
        let arguments = [
            "-triple=amdgcn-amd-amdhsa".into(),
            format!("-mcpu={}", hint.target()?.processor().name),
            format!("-mattr={}", hint.stated_mattr()),
            format!("-I={}", Path::new(".").join(name).with_file_name("").display()),
            "-g".into(),
        ];
        let tools = Tools { limit, ..self.tools.clone() };
        let expanded = tools.filter("llvm-mc", &arguments, text.as_bytes());
        let expanded = expanded.map_err(|error| Error::at(error.line().unwrap_or(line), error.cause()))?;
        let expanded = decoded(&expanded);
        let expanded = lex::without_block_comments(&expanded)?;
        let mut split = asm::Text::new(&expanded, Declared::default())?;
        expansion::follow_locations(&mut split.items);
        split.read(self.spec, &hint).map(|content| (content, Format::MacroAsm))
    }
}

/// A disassembler adds the full number of a VGPR in another bank as a comment. The reader works it out for itself.
fn without_full_numbers(listing: &str) -> Cow<'_, str> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r" /\*v[\[\]0-9:.lh]+\*/"));
    COMMENT.replace_all(listing, "")
}

/// Comments may be in any encoding. The strict check comes first only because it is much the faster.
fn decoded(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Names what a text is, where that explains better than its first unknown instruction would.
fn reject_other_content(text: &str) -> Result<()> {
    let lone_return = memchr::memchr_iter(b'\r', text.as_bytes())
        .find(|&at| !matches!(text.as_bytes().get(at + 1), None | Some(b'\n' | b'\r')));
    let is_definition = |&at: &usize| text[at..].lines().next().is_some_and(|line| line.contains('@'));
    let later = memchr::memmem::find(text.as_bytes(), b"\ndefine ").map(|at| at + 1);
    let (at, cause) = if text.trim().is_empty() {
        return Err(Error::new("the file is empty"));
    } else if let Some(at) = memchr::memchr(0, text.as_bytes()) {
        (at, "a NUL byte: the file is neither UTF-8 text nor a code object (is it saved as UTF-16?)")
    } else if let Some(at) = lone_return {
        (at, "a line ends in a lone carriage return; save the file with LF or CRLF")
    } else if let Some(at) = later.or(text.starts_with("define ").then_some(0)).filter(is_definition) {
        (at, "this is LLVM IR; compile it with llc first, or give it to `waitless audit`")
    } else {
        return Ok(());
    };
    Err(Error::at(line_at(text, at), cause))
}
