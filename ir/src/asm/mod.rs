//! The reader of assembly, and of what `llvm-objdump` prints.

mod anchors;
mod calls;
mod declared;
mod descriptor;
mod directive;
mod expansion;
mod flow;
mod immediate;
mod inst;
mod jumps;
pub(crate) mod lex;
pub(crate) mod number;
mod operand;

pub(crate) use declared::{Declared, Metadata, target_of_triple};
pub(crate) use inst::Parser;
pub(crate) use operand::{names, register};

use crate::relative::Padding;
use crate::settle::settle;
use crate::{Entry, Error, Format, Function, Inst, Mark, Result, Rules, Spec, TargetHint, Trait};
use anchors::Anchors;
use flow::{Code, Label, Line, Unsettled};
use indexmap::IndexMap;
use inst::Parsed;
use lex::Item;
use number::Symbols;
use rustc_hash::FxHashMap;

/// What the heading of a section in a listing is read as. Sections there may have the same name and addresses.
const LISTED_SECTION: &str = "disassembly of section";

/// The address in the comment that `llvm-objdump` puts after an instruction.
pub(crate) fn listed_address(line: &str) -> Option<u64> {
    listed(&line[lex::comment_start(line)..]).map(|(address, _)| address)
}

/// The address and the first word of the encoding in such a comment.
fn listed(comment: &str) -> Option<(u64, u32)> {
    let (address, encoding) = comment.strip_prefix("// ")?.split_once(':').filter(|it| it.0.len() >= 8)?;
    Some((u64::from_str_radix(address, 16).ok()?, u32::from_str_radix(encoding.get(1..9)?, 16).ok()?))
}

/// Assembly that has been split into its items.
pub(crate) struct Text<'t> {
    items: Vec<(u32, Item<'t>)>,
    declared: Declared,
}

impl<'t> Text<'t> {
    /// `declared` is what is known from elsewhere, such as the code object that the text shows.
    pub fn new(text: &'t str, mut declared: Declared) -> Result<Self> {
        let items = lex::items(text)?;
        declared.read(&items)?;
        Ok(Text { items, declared })
    }

    /// What the user and the file say about the target.
    pub fn hint(&self, user: &TargetHint) -> Result<TargetHint> {
        match &self.declared.target {
            Err(error) if user.processor().is_none() => Err(error.clone()),
            stated => Ok(user.over(&stated.clone().unwrap_or_default())),
        }
    }

    /// Its functions, how many instructions it holds, and whether it is a listing.
    pub fn read(self, spec: &Spec, user: &TargetHint) -> Result<(Vec<Function>, usize, Format)> {
        if !self.items.iter().any(|(_, item)| matches!(item, Item::Inst(..))) {
            return Err(Error::new("the file holds no instructions"));
        }
        let hint = self.hint(user)?;
        let rules = spec.rules(&hint.target()?)?;
        let sections = self.sections(&rules);
        let lines = || sections.values().flat_map(|code| &code.lines);
        let count = lines().filter(|line| line.gap.is_none()).count();
        if let (0, Some((line, cause))) = (count, lines().find_map(|it| Some((it.inst.line, it.gap.as_ref()?)))) {
            return Err(Error::at(line, format!("{cause}; nothing in the file is an instruction of {}", rules.target)));
        }
        let format = if lines().any(|line| line.address.is_some()) { Format::Listing } else { Format::Asm };
        let mut functions = Vec::new();
        let mut descriptors = descriptor::descriptors(&self.items);
        let called = calls::named_callees(lines());
        let mut found = Vec::new();
        for code in sections.into_values() {
            found.extend(code.functions(&self.declared, &rules.target)?);
        }
        calls::end_at_final_calls(&mut found, &self.items);
        for Unsettled { mut function, entry, .. } in found {
            let own = self.declared.functions.get(&function.name).map(|it| &it.hint);
            let hint = user.over(&own.map_or(hint.clone(), |own| own.over(&hint)));
            function.launch.descriptor = descriptors.remove(function.name.as_str()).unwrap_or_default();
            let entry = entry.or(called.contains(function.name.as_str()).then_some(Entry::Callable));
            settle(&mut function, spec, &hint, entry, format)?;
            functions.push(function);
        }
        functions.sort_by_key(|function| function.line);
        Ok((functions, count, format))
    }

    fn sections(&self, rules: &Rules) -> IndexMap<(&'t str, u32), Code<'t>> {
        let mut sections = IndexMap::from([((".text", 0), Code::default())]);
        let (mut current, mut previous, mut pushed) = (0, 0, Vec::new());
        let mut memo = Memo { parser: Parser::new(rules), symbols: Symbols::default(), read: FxHashMap::default() };
        // Most files have all their code in one section, which would take up to twice the room if it grew by doubling.
        let mut room = self.items.len();
        let (mut in_asm, mut pinned, mut padding) = (false, false, Padding::default());
        let (mut anchors, mut anchored, mut in_subsection) = (Anchors::default(), false, false);
        for &(line, item) in &self.items {
            let code = &mut sections[current];
            match item {
                Item::Label(name) => code.labels.push(Label { name, at: code.lines.len(), line }),
                Item::Assignment(name, value) => anchored |= !memo.assign(name, value, &mut anchors),
                Item::Comment(text) => match text.trim_start_matches([';', '#', '/', ' ']) {
                    text if text.starts_with("ASMSTART") => in_asm = true,
                    text if text.starts_with("ASMEND") => in_asm = false,
                    text => pinned |= ["sched_barrier", "sched_group_barrier"].iter().any(|it| text.starts_with(it)),
                },
                Item::Inst(text, comment) => {
                    let mut read = match memo.parse(text) {
                        Ok((inst, symbol)) => Line { symbol, ..Line::new(inst.on_line(line)) },
                        Err(cause) => Line::gap(line, cause),
                    };
                    padding.pass(&mut read.inst, read.symbol);
                    if let Some((address, word)) = listed(comment) {
                        let jumps = read.inst.is(Trait::Branch) || read.inst.is(Trait::Call);
                        (read.address, read.offset) = (Some(address), jumps.then_some(word as i16));
                        // The linker fills gaps with zeros, which decode as an instruction.
                        read.is_data = word == 0;
                    }
                    if in_asm {
                        read.inst.mark(Mark::InlineAsm);
                    }
                    if std::mem::take(&mut pinned) {
                        read.inst.mark(Mark::Pinned);
                    }
                    if std::mem::take(&mut anchored) {
                        read.inst.mark(Mark::Anchored);
                    }
                    code.lines.reserve(std::mem::take(&mut room));
                    code.lines.push(read);
                }
                Item::Directive(".loc", _) => {}
                Item::Directive(name, arguments) => {
                    let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));
                    let is_debug = sections.get_index(current).is_some_and(|it| is_debug_section(it.0.0));
                    let mut enter = |section: &'t str| {
                        let key = (section.trim().trim_matches('"'), if name == LISTED_SECTION { line } else { 0 });
                        sections.get_index_of(&key).unwrap_or_else(|| sections.insert_full(key, Code::default()).0)
                    };
                    let lower = name.to_ascii_lowercase();
                    match lower.as_str() {
                        ".set" | ".equ" | ".equiv" => anchored |= !memo.assign(first.trim(), rest, &mut anchors),
                        ".globl" | ".global" | ".weak" => anchors.add(arguments),
                        ".text" => (previous, current) = (current, 0),
                        ".data" | ".bss" | ".rodata" => (previous, current) = (current, enter(name)),
                        ".section" | LISTED_SECTION => (previous, current) = (current, enter(first)),
                        ".pushsection" => pushed.push(std::mem::replace(&mut current, enter(first))),
                        ".popsection" => current = pushed.pop().unwrap_or(current),
                        ".previous" => std::mem::swap(&mut current, &mut previous),
                        name => {
                            anchors.add(if !is_debug && directive::may_hold_data(name) { arguments } else { "" });
                            sections[current].directive(line, name, arguments, &memo.symbols)
                        }
                    }
                    let number = match lower.as_str() {
                        ".text" | ".subsection" => first,
                        ".pushsection" if !rest.contains('"') => rest,
                        _ => continue,
                    };
                    let is_further = !["", "0"].contains(&number.trim());
                    if std::mem::replace(&mut in_subsection, is_further) || is_further {
                        let cause = "subsections put code in another order than the text has".into();
                        sections[current].lines.push(Line::gap(line, cause));
                    }
                }
            }
        }
        sections.values().for_each(|code| anchors.add_operands(code));
        sections.values_mut().for_each(|code| anchors.mark(code));
        sections.retain(|(name, _), code| name.starts_with(".text") || code.lines.iter().any(|line| !line.is_data));
        sections
    }
}

/// A parser that knows the file's symbols, and reads a text only once: most lines of large programs are repeats.
struct Memo<'r, 't> {
    parser: Parser<'r>,
    symbols: Symbols<'t>,
    read: FxHashMap<&'t str, Parsed<'t>>,
}

impl<'t> Memo<'_, 't> {
    /// The most texts that are kept, so that they stay in the processor's cache.
    const CAPACITY: usize = 14_000;

    fn parse(&mut self, text: &'t str) -> std::result::Result<Parsed<'t>, String> {
        if let Some(parsed) = self.read.get(text) {
            return Ok(parsed.clone());
        }
        if self.read.len() == Self::CAPACITY {
            self.read.clear();
        }
        self.parser.parse(text, &self.symbols).inspect(|parsed| drop(self.read.insert(text, parsed.clone())))
    }

    /// Says whether the value is known. Otherwise the same text may mean something else from here on.
    fn assign(&mut self, name: &'t str, text: &'t str, anchors: &mut Anchors<'t>) -> bool {
        let value = number::evaluate(text, &|name| self.symbols.get(name).copied());
        match value {
            Some(value) => self.symbols.insert(name, value),
            None => self.symbols.remove(name),
        };
        anchors.add(text);
        self.read = FxHashMap::default();
        value.is_some()
    }
}

fn is_debug_section(name: &str) -> bool {
    name.starts_with(".debug") || name == ".eh_frame"
}

impl Inst {
    /// Reads one instruction of assembly. It stands on no line.
    pub fn parse(text: &str, rules: &Rules) -> Result<Inst> {
        let (mut inst, _) = Parser::new(rules).parse(text.trim(), &Symbols::default()).map_err(Error::new)?;
        crate::settle::narrow_masks(&mut inst, rules.target.wave_size());
        Ok(inst)
    }
}
