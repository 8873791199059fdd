//! The questions that are put to LLVM's assembler, disassembler and linker.

use super::lex::comment_start;
use crate::error::quote;
use crate::{Error, Result, TargetHint, Tools};
use itertools::Itertools;
use object::{Object, ObjectSymbol};
use std::time::Duration;

/// A macro may never end, so the assembler gets this long to expand a text, and more for each line that is foreseen.
const TIME: Duration = Duration::from_secs(8);
const TIME_PER_LINE: Duration = Duration::from_micros(20);

/// LLVM's programs, set to one target.
#[derive(Clone)]
pub(crate) struct Assembler {
    tools: Tools,
    /// `--mcpu` and `--mattr`.
    pub options: Vec<String>,
}

/// Statements, and errors with their lines.
type Printed = (Vec<String>, Vec<(u32, String)>);

impl Assembler {
    pub fn new(hint: &TargetHint, tools: &Tools) -> Result<Assembler> {
        let features = Some(hint.stated_mattr()).filter(|it| !it.is_empty()).map(|it| format!("--mattr={it}"));
        let options = [format!("--mcpu={}", hint.target()?.processor().name)].into_iter().chain(features).collect();
        Ok(Assembler { tools: tools.clone(), options })
    }

    fn arguments(&self, more: impl IntoIterator<Item = String>) -> Vec<String> {
        itertools::chain!(["--triple=amdgcn-amd-amdhsa".to_owned()], self.options.iter().cloned(), more).collect()
    }

    /// The object file of a text.
    pub fn object(&self, text: &[u8]) -> Result<Vec<u8>> {
        self.tools.filter("llvm-mc", &self.arguments(["--filetype=obj".into()]), text)
    }

    /// The code object that can be loaded, from an object file.
    pub fn link(&self, object: &[u8]) -> Result<Vec<u8>> {
        self.tools.filter("ld.lld", &["-shared".into(), "-o".into(), "-".into()], object)
    }

    /// What the assembler makes of a text. It goes on behind an error.
    fn printed(&self, text: &str, more: Vec<String>, lines: usize) -> Result<Printed> {
        let tools = Tools { limit: self.tools.limit.min(TIME + TIME_PER_LINE * lines as u32), ..self.tools.clone() };
        let output = tools.output("llvm-mc", &self.arguments(more), text.as_bytes())?;
        if output.status.code().is_none() {
            return Err(Error::new(format!("llvm-mc fails ({})", output.status)));
        }
        let error = |message: &str| {
            let (place, cause) = message.split_once(": error: ")?;
            Some((
                place.strip_prefix(':').and_then(|it| it.split(':').next()?.parse().ok()).unwrap_or(0),
                cause.to_owned(),
            ))
        };
        let printed = String::from_utf8_lossy(&output.stdout);
        let statements = printed.lines().map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        Ok((statements, output.stderr.lines().filter_map(error).collect()))
    }

    /// The value of an expression behind a text, if it has one there.
    pub fn value_behind(&self, text: &str, expression: &str) -> Result<Option<i64>> {
        const ANSWER: &str = "waitless.value";
        let question = format!(
            "{text}.altmacro\n.macro waitless.tell value\n.set {ANSWER}, \\value\n.endm\nwaitless.tell %({expression})\n"
        );
        let (statements, _) = self.printed(&question, Vec::new(), text.lines().count())?;
        let answer = statements.iter().filter(|it| it.contains(ANSWER)).find_map(|it| it.rsplit_once([',', '=']));
        if let Some((_, value)) = answer {
            return Ok(super::number::evaluate(value, &|_| None));
        }
        // The distance between two places is known only where an object is made.
        let Ok(object) = self.object(format!("{text}.set {ANSWER}, {expression}\n").as_bytes()) else {
            return Ok(None);
        };
        let file = crate::object::elf(&object)?;
        let symbol = file.symbol_by_name(ANSWER).filter(|it| it.section() == object::SymbolSection::Absolute);
        Ok(symbol.map(|it| it.address().cast_signed()))
    }

    /// Fails unless the assembler makes the same of `plain` as of the text `written`, which is that of the file `name`.
    pub fn confirm_expansion(&self, name: &str, written: &str, plain: &str) -> Result<()> {
        let (preset, lines) = (&self.tools.preset, plain.lines().count());
        let folders: Vec<String> =
            preset.search_path(name).into_iter().map(|it| format!("-I={}", it.display())).collect();
        let symbols: String = preset.symbols.iter().map(|(name, value)| format!(".set {name}, {value}\n")).collect();
        let written = symbols + written;
        let (theirs, their_errors) = self.printed(&written, folders.clone(), lines)?;
        let (ours, our_errors) = self.printed(plain, Vec::new(), lines)?;
        // Some values are known only where an object is made.
        let object = |text: &str| {
            self.tools.filter(
                "llvm-mc",
                &self.arguments(folders.iter().cloned().chain(["--filetype=obj".into()])),
                text.as_bytes(),
            )
        };
        if !their_errors.is_empty()
            && object(plain).is_ok_and(|ours| object(&written).is_ok_and(|theirs| theirs == ours))
        {
            return Ok(());
        }
        let [theirs, ours] = [&theirs, &ours].map(|all| {
            let code = all.iter().map(|it| it[..comment_start(it)].trim_end());
            code.filter(|it| !it.is_empty() && !it.starts_with('#')).collect_vec()
        });
        let mut errors = their_errors.iter().zip_longest(&our_errors);
        if let Some((_, cause)) =
            errors.find(|it| it.as_ref().both().is_none_or(|(this, that)| this.1 != that.1)).and_then(|it| it.left())
        {
            return Err(Error::new(format!("llvm-mc cannot expand it: {cause}")));
        }
        let differing =
            theirs.iter().zip_longest(&ours).find(|it| it.as_ref().both().is_none_or(|(this, that)| this != that));
        differing.map_or(Ok(()), |it| {
            let statement = quote(it.reduce(|theirs, _| theirs));
            Err(Error::new(format!(
                "llvm-mc expands it otherwise than waitless does, at {statement}; check what llvm-mc prints for it"
            )))
        })
    }

    /// The bytes of each instruction; none if the assembler refuses it, or leaves some to the linker.
    pub fn encode(&self, instructions: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        let text = instructions.iter().join("\n") + "\n";
        let (statements, errors) = self.printed(&text, vec!["--show-encoding".into()], instructions.len())?;
        let refused: rustc_hash::FxHashSet<usize> = errors.iter().map(|&(line, _)| line as usize).collect();
        let encodings = statements.iter().filter_map(|it| it.split_once("encoding: [")?.1.strip_suffix(']'));
        let byte = |text: &str| u8::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let mut encodings = encodings.map(|it| it.split(',').map(byte).collect::<Option<Vec<u8>>>());
        Ok((1..=instructions.len())
            .map(|line| if refused.contains(&line) { None } else { encodings.next()? })
            .collect())
    }

    /// The instructions of each run of bytes, with their sizes. What is no instruction is a directive.
    pub fn decode(&self, runs: &[Vec<u8>]) -> Result<Vec<Vec<(String, usize)>>> {
        let run = |(at, bytes): (usize, &Vec<u8>)| {
            format!(".type run{at},@function\nrun{at}:\n.byte {}\n", bytes.iter().join(","))
        };
        let object = self.object(runs.iter().enumerate().map(run).join("").as_bytes())?;
        let listing = self.tools.filter("llvm-objdump", &[&["-dz".to_owned()], &self.options[..]].concat(), &object)?;
        let mut decoded: Vec<Vec<_>> = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            match crate::object::extent(line) {
                Some((_, 0)) => decoded.push(Vec::new()),
                Some((_, size)) => {
                    let text = line[..comment_start(line)].trim().to_owned();
                    decoded.last_mut().into_iter().for_each(|run| run.push((text.clone(), size as usize)));
                }
                None => {}
            }
        }
        (decoded.len() == runs.len())
            .then_some(decoded)
            .ok_or_else(|| Error::new("llvm-objdump has left out some data"))
    }
}
