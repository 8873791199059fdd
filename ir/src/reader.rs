//! Tells the formats apart, and hands each to its reader.

use crate::asm::assembler::Assembler;
use crate::asm::layout::Layout;
use crate::asm::{self, Content, Declared, dump, lex};
use crate::object::{self, Contents, Disassembled, Disassembly, Holds, Kernels, Outline, Part};
use crate::text::regex;
use crate::{
    Destination, Error, Field, Format, Function, Inst, Module, Remark, Result, Source, Spec, TargetHint, Tools, Trait,
    foreign, lower, mir,
};
use itertools::Itertools;
use regex::Regex;
use std::borrow::Cow;
use std::io::{Read, Seek};
use std::sync::{Arc, LazyLock};

/// How often more data is decoded, because what was decoded leads to it.
const MOST_DECODINGS: usize = 16;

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

    fn outline<'b>(&self, part: &Part, bytes: &'b [u8]) -> Result<Outline<'b>> {
        Outline::new(bytes, object::hint_for(bytes, part.listed_for.as_ref(), &self.hint)?)
    }

    /// Calls `work` with runs of a part's functions that have about `size` bytes of code each, or else with all of it.
    /// Runs without any of `kernels` may be left out.
    pub fn in_pieces<T>(
        &self,
        part: &Part,
        size: u64,
        kernels: &Kernels,
        work: impl FnOnce(&[Part]) -> T,
    ) -> Result<T> {
        let cut = || {
            let bytes = part.bytes()?;
            if !object::is_code_object(&bytes) {
                return Ok(work(&[part.unpacked(&bytes, None)]));
            }
            let outline = self.outline(part, &bytes)?;
            let pieces =
                object::cut(&outline, size, kernels)?.map_or(vec![None], |all| all.into_iter().map(Some).collect());
            Ok(work(&pieces.into_iter().map(|piece| part.unpacked(&bytes, Some((&outline, piece)))).collect_vec()))
        };
        cut().map_err(|error: Error| error.in_file(&part.name))
    }

    /// Reads one part.
    pub fn load(&self, part: &Part) -> Result<Module> {
        let bytes = part.bytes().map_err(|error| error.in_file(&part.name))?;
        if !object::is_code_object(&bytes) {
            let hint = self.hint.over(&part.listed_for.clone().unwrap_or_default());
            return Reader { hint, ..self.clone() }.text(&part.name, bytes.into_owned());
        }
        let read = |outline: &Outline, piece| {
            let Disassembly { listing, declared, unstated, source_lines } =
                object::disassemble(outline, piece, &self.tools)?;
            let source = Source::new(&part.name, Format::Object, listing);
            source.source_lines.get_or_init(|| source_lines);
            let mut content = match part.is_whole() || piece.is_some() || object::has_code(&bytes) {
                true => asm::Text::new(&without_full_numbers(&source.text()), declared)?.read(
                    self.spec,
                    &outline.user,
                    &Layout::default(),
                )?,
                false => Content::default(),
            };
            let aliases = outline.aliases();
            for function in &mut content.functions {
                unstated.note_in(function);
                let names = aliases.get(function.name.as_str()).copied().unwrap_or_default();
                function.aliases.extend(names.iter().map(|it| it.to_string()).filter(|it| *it != function.name));
            }
            if part.opened.is_none() {
                content.data.extend(object::data(&bytes));
            }
            Ok(module(source, content))
        };
        let loaded = match &part.opened {
            Some((outline, piece)) => read(outline, piece.as_ref()),
            None => self.outline(part, &bytes).and_then(|outline| read(&outline, None)),
        };
        loaded.map_err(|error: Error| error.in_file(&part.name))
    }

    /// A code object as assembly that assembles back to the same code, data, descriptors and metadata.
    pub fn disassemble(&self, part: &Part) -> Result<Disassembled> {
        let write = || {
            let bytes = Some(part.bytes()?).filter(|it| object::is_code_object(it));
            let bytes = bytes.ok_or_else(|| Error::new("this is text already, and no code object"))?;
            Disassembled::new(&self.outline(part, &bytes)?, &self.tools, |text| {
                self.of_disassembly().text(&part.name, text.to_vec()).and_then(|it| it.with_labels()).ok()
            })
        };
        write().map_err(|error| error.in_file(&part.name))
    }

    /// The reader for the text of a code object, which states its own processor and takes nothing from the build.
    fn of_disassembly(&self) -> Reader<'s> {
        let tools = Tools { preset: Default::default(), ..self.tools.clone() };
        Reader { spec: self.spec, hint: self.hint.without_processor(), tools }
    }

    /// Reads one part in a form that can be changed: a code object as its assembly.
    pub fn editable(&self, part: &Part) -> Result<Module> {
        if !part.is_code_object() {
            return self.load(part);
        }
        let object = self.disassemble(part)?;
        let mut module = self.of_disassembly().text(&format!("{} (disassembled)", part.name), object.text.clone())?;
        for function in &mut module.functions {
            function.counts_bytes = function.counts_bytes.or(object.fixed_distance);
        }
        Ok(Module { object: Some(Arc::new(object)), ..module })
    }

    /// Reads a changed text of a module.
    pub fn changed(&self, original: &Module, text: Vec<u8>) -> Result<Module> {
        let reader = if original.object.is_some() { &self.of_disassembly() } else { self };
        Ok(Module { object: original.object.clone(), ..reader.text(&original.source.name, text)? })
    }

    /// The code object of a module that has been read from one, and that object as it is read back.
    pub fn assembled(&self, module: &Module) -> Result<Option<(Vec<u8>, Module)>> {
        let Some(object) = &module.object else { return Ok(None) };
        let bytes =
            object.assemble(module.source.written().bytes()).map_err(|error| error.in_file(&module.source.name))?;
        let read = self.of_disassembly().load(&Part::whole(&module.source.name, &bytes))?;
        Ok(Some((bytes, read)))
    }

    /// Reads assembly or MIR.
    pub fn text(&self, name: &str, bytes: Vec<u8>) -> Result<Module> {
        let given = Source::new(name, Format::Asm, bytes);
        if let Some(error) = foreign::encoding(given.bytes()) {
            return Err(error.in_file(name));
        } else if given.text().trim().is_empty() {
            return Err(Error::new("the file is empty").in_file(name));
        }
        let read = if mir::is_mir(&given.text()) {
            let content = mir::read(&given.text(), self.spec, &self.hint).map_err(|error| error.in_file(name))?;
            Ok(module(Source::new(name, Format::Mir, given.bytes().to_vec()), content))
        } else {
            self.assembly(&given)
        };
        match read {
            Ok(module) if !module.functions.is_empty() => Ok(module),
            other => {
                let empty = || Error::new("the file holds no function with instructions");
                Err(foreign::language(&given.text()).or(other.err()).unwrap_or_else(empty).in_file(name))
            }
        }
    }

    fn assembly(&self, given: &Source) -> Result<Module> {
        let text = given.text();
        let (code, declared) = match dump::is_dump(&text) {
            true => {
                let (code, declared) = dump::code_of(&text);
                (Cow::Owned(code), declared)
            }
            false => (Cow::Borrowed(&*text), Declared::default()),
        };
        let blanked = lex::without_block_comments(&code)?;
        let is_expanded = !dump::is_dump(&text) && lower::needs_expansion(&given.name, &blanked, &self.tools);
        let mut source =
            if is_expanded { lower::expanded(given.clone(), &self.hint, &self.tools)? } else { given.clone() };
        let content = match is_expanded {
            true => self.plain(&source, &Layout::default())?,
            false => asm::Text::new(&blanked, declared)?.read(self.spec, &self.hint, &Layout::default())?,
        };
        if content.is_listing {
            source.format = Format::Listing;
        } else if content.functions.iter().any(depends_on_sizes)
            && content.functions.iter().map(|it| it.target.processor()).all_equal()
        {
            return self.with_layout(source, content);
        }
        Ok(module(source, content))
    }

    fn plain(&self, source: &Source, layout: &Layout) -> Result<Content> {
        let text = source.text();
        let read = || {
            asm::Text::new(&lex::without_block_comments(&text)?, Declared::default())?
                .read(self.spec, &self.hint, layout)
        };
        read().map_err(|error| source.as_written(error))
    }

    /// Reads a text again with the addresses and the bytes that the assembler gives its lines.
    fn with_layout(&self, source: Source, mut first: Content) -> Result<Module> {
        let text = source.text().into_owned();
        let blanked = lex::without_block_comments(&text)?;
        let (items, assembler) =
            (lex::items(&blanked)?, Assembler::new(&first.functions[0].target.hint(), &self.tools)?);
        let layout = match Layout::assembled(&items, &assembler) {
            Ok(layout) => layout,
            Err(error) => {
                // Of an instruction that neither of the two can read, the reader's own word is enough.
                let is_open = |it: &&mut Function| {
                    !it.unsupported.is_empty() && it.unsupported.iter().all(|it| Some(it.line) != error.line())
                };
                for function in first.functions.iter_mut().filter(is_open) {
                    let reason = format!("the assembler cannot tell the sizes of the code: {}", error.cause());
                    function.unsupported.push(Remark::new(error.line().unwrap_or(function.line), reason));
                }
                return Ok(module(source, first));
            }
        };
        let mut decoder = lower::Decoder::new(&source, &items, &layout);
        let (mut content, mut decoded) = (self.plain(&source, &layout)?, None);
        for _ in 0..MOST_DECODINGS {
            let unread = content.functions.iter().flat_map(|it| &it.unsupported).map(|it| it.line);
            if !decoder.decode(decoded.as_ref().unwrap_or(&source), unread, &assembler)? {
                break;
            }
            let (text, layout) = decoder.text();
            (content, decoded) = (self.plain(&text, &layout)?, Some(text));
        }
        Ok(module(decoded.unwrap_or(source), content))
    }
}

fn module(source: Source, Content { mut functions, instructions, data, distances, .. }: Content) -> Module {
    if source.is_lowered() {
        let written: Arc<[u32]> = (0..=source.line_count()).map(|line| source.written_line(line)).collect();
        functions.iter_mut().for_each(|it| it.written_lines = written.clone());
    }
    Module { source, functions, instructions, data, distances, object: None }
}

/// Whether the sizes of a function's instructions may tell more of its control flow than its text does.
fn depends_on_sizes(function: &Function) -> bool {
    let is_through_register = |inst: &Inst| inst.is(Trait::Call) && inst.reg(Field::Src0).is_some();
    let is_computed = |inst: &Inst| is_through_register(inst) && inst.destination != Some(Destination::Outside);
    !function.unsupported.is_empty()
        || function.counts_bytes.is_some()
        || !function.is_compiled && function.insts.iter().any(is_computed)
}

/// A disassembler adds the full number of a VGPR in another bank as a comment. The reader works it out for itself.
fn without_full_numbers(listing: &str) -> Cow<'_, str> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r" /\*v[\[\]0-9:.lh]+\*/"));
    COMMENT.replace_all(listing, "")
}
