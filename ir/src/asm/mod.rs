//! The reader of assembly, and of what `llvm-objdump` prints.

mod anchors;
mod data;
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
mod targets;
mod widths;

pub(crate) use declared::{Declared, Metadata};
pub(crate) use directive::may_hold_data;
pub(crate) use inst::Parser;
pub(crate) use operand::{names, register};

use crate::relative::Padding;
use crate::settle::{Unsettled, settle};
use crate::{Datum, Destination, Entry, Error, Format, Function, Inst, Mark, Result, Rules, Spec, TargetHint, Trait};
use anchors::Anchors;
use data::Data;
use flow::{Code, Label, Line, Shown};
use indexmap::IndexMap;
use inst::Parsed;
use itertools::Itertools;
use lex::Item;
use number::Symbols;
use operand::unqualified;
use rustc_hash::{FxHashMap, FxHashSet};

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

/// What a reader finds in a text.
#[derive(Default)]
pub(crate) struct Content {
    pub functions: Vec<Function>,
    /// How many instructions it holds.
    pub instructions: usize,
    pub data: Vec<Datum>,
    pub is_listing: bool,
}

/// The sections of a text, by their names and, in a listing, their lines.
struct Sections<'t> {
    code: IndexMap<(&'t str, u32), Code<'t>>,
    data: Vec<Datum>,
    /// The names that data holds.
    stored: Anchors<'t>,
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

    /// Reads its functions, each for the target that stands before it.
    pub fn read(self, spec: &Spec, user: &TargetHint) -> Result<Content> {
        let mut parts = targets::parted(self.items)?;
        if parts.len() <= 1 {
            return Text { items: parts.pop().unwrap_or_default(), ..self }.read_part(spec, user);
        }
        let declare = |items: Vec<_>| {
            let mut declared = Declared::default();
            declared.read(&items).map(|()| Text { items, declared })
        };
        let parts: Vec<Text> = parts.into_iter().map(declare).try_collect()?;
        let stated = parts.iter().filter_map(|it| it.declared.target.as_ref().ok()?.processor()).unique().collect_vec();
        if let Some(wanted) = user.processor().filter(|it| stated.len() > 1 && !stated.contains(it)) {
            let names = stated.iter().map(|it| it.name).join(", ");
            return Err(Error::new(format!(
                "it holds code for {names}, which --mcpu {} cannot stand for",
                wanted.name
            )));
        }
        let mut all = Content::default();
        for part in parts {
            // One processor cannot stand for several, so each part keeps its own.
            let own =
                part.declared.target.clone().ok().filter(|it| stated.len() > 1 && it.processor() != user.processor());
            let content = part.read_part(spec, &own.map_or(user.clone(), |own| own.over(user)))?;
            all.functions.extend(content.functions);
            all.instructions += content.instructions;
            all.data.extend(content.data);
        }
        Ok(all)
    }

    fn read_part(self, spec: &Spec, user: &TargetHint) -> Result<Content> {
        if !self.items.iter().any(|(_, item)| matches!(item, Item::Inst(..))) {
            return Err(Error::new("the file holds no instructions"));
        }
        let hint = self.hint(user)?;
        let rules = spec.rules(&hint.target()?)?;
        let Sections { code: mut sections, data, stored } = self.sections(&rules);
        look_up_symbols(&mut sections);
        let lines = || sections.values().flat_map(|code| &code.lines);
        let instructions = lines().filter(|line| line.gap.is_none()).count();
        if let (0, Some((line, cause))) = (instructions, lines().find_map(|it| Some((it.inst.line, it.gap.as_ref()?))))
        {
            return Err(Error::at(line, format!("{cause}; nothing in the file is an instruction of {}", rules.target)));
        }
        let is_listing = lines().any(|line| line.address.is_some());
        let has_calls = lines().any(|it| it.inst.is(Trait::Call));
        let named: FxHashSet<Option<Destination>> =
            lines().filter(|it| !it.inst.is(Trait::Branch)).map(|it| it.inst.destination).collect();
        let mut found = Vec::new();
        for code in sections.into_values() {
            found.extend(code.functions(&self.declared, &rules.target)?);
        }
        found.sort_by_key(|it| it.function.line);
        let places: FxHashMap<u32, u32> = found.iter().map(|it| it.start).zip(0..).collect();
        let mut descriptors = descriptor::descriptors(&self.items);
        let unsettled = |Shown { mut function, entry, start }| {
            for inst in &mut function.insts {
                if let Some(Destination::Inside(number)) = inst.destination {
                    inst.destination = places.get(&number).copied().map(Destination::Inside);
                }
            }
            let own = self.declared.functions.get(&function.name).map(|it| &it.hint);
            let hint = user.over(&own.map_or(hint.clone(), |own| own.over(&hint)));
            function.launch.descriptor = descriptors.remove(function.name.as_str()).unwrap_or_default();
            let is_called = has_calls && named.contains(&Some(Destination::Inside(start)));
            // A listing does not show the data.
            let is_named_by_data = is_listing || stored.has(&function.name);
            Unsettled { function, hint, entry: entry.or(is_called.then_some(Entry::Callable)), is_named_by_data }
        };
        let weak = self
            .items
            .iter()
            .filter_map(|it| if let Item::Directive(".weak", names) = it.1 { Some(names) } else { None });
        let format = if is_listing { Format::Listing } else { Format::Asm };
        let functions =
            settle(found.into_iter().map(unsettled).collect(), &weak.flat_map(unqualified).collect(), spec, format)?;
        Ok(Content { functions, instructions, data, is_listing })
    }

    fn sections(&self, rules: &Rules) -> Sections<'t> {
        let mut sections = IndexMap::from([((".text", 0), Code::default())]);
        let (mut current, mut previous, mut pushed) = (0, 0, Vec::new());
        let mut memo = Memo { parser: Parser::new(rules), symbols: Symbols::default(), read: FxHashMap::default() };
        // Most files have all their code in one section, which would take up to twice the room if it grew by doubling.
        let mut room = self.items.len();
        let (mut in_asm, mut pinned, mut padding) = (false, false, Padding::default());
        let (mut anchors, mut anchored, mut in_subsection) = (Anchors::default(), false, false);
        let (mut data, mut stored) = (Data::default(), Anchors::default());
        let preloads = self.declared.functions.values().any(|it| it.preloads);
        for (number, &(line, item)) in (0..).zip(&self.items) {
            let Some((&(section, _), code)) = sections.get_index_mut(current) else { break };
            let is_debug = is_debug_section(section);
            if !matches!(item, Item::Inst(..) | Item::Comment(_))
                && (!is_debug || item.assignment().is_some())
                && !switches_section(item)
            {
                let has_code = section.starts_with(".text") || code.lines.last().is_some_and(|it| !it.is_data);
                data.add(line, item, section, has_code, preloads);
            }
            if let Some((name, value)) = item.assignment() {
                anchored |= !memo.assign(name, value, &mut anchors);
                continue;
            }
            match item {
                Item::Label(name) => code.labels.push(Label { name, at: code.lines.len(), line }),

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
                    read.number = number;
                    if read.inst.operands.iter().any(|it| matches!(it.value, crate::Value::Symbol(_))) {
                        data.mention(text);
                    }
                    padding
                        .pass(&mut read.inst, read.symbol.map(|it| number::substituted(it, &memo.symbols)).as_deref());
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
                Item::Directive(".loc", _) | Item::Assignment(..) => {}
                Item::Directive(name, arguments) => {
                    let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));

                    let mut enter = |section: &'t str| {
                        let key = (section.trim().trim_matches('"'), if name == LISTED_SECTION { line } else { 0 });
                        sections.get_index_of(&key).unwrap_or_else(|| sections.insert_full(key, Code::default()).0)
                    };
                    let lower = name.to_ascii_lowercase();
                    match lower.as_str() {
                        ".globl" | ".global" | ".weak" => anchors.add(arguments),
                        ".text" => (previous, current) = (current, 0),
                        ".data" | ".bss" | ".rodata" => (previous, current) = (current, enter(name)),
                        ".section" | LISTED_SECTION => (previous, current) = (current, enter(first)),
                        ".pushsection" => pushed.push(std::mem::replace(&mut current, enter(first))),
                        ".popsection" => current = pushed.pop().unwrap_or(current),
                        ".previous" => std::mem::swap(&mut current, &mut previous),
                        name => {
                            let held = if !is_debug && directive::may_hold_data(name) { arguments } else { "" };
                            anchors.add(held);
                            stored.add(held);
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
        Sections { code: sections, data: data.finish(), stored }
    }
}

fn switches_section(item: Item) -> bool {
    const NAMES: [&str; 9] =
        [".text", ".data", ".bss", ".rodata", ".section", ".pushsection", ".popsection", ".previous", LISTED_SECTION];
    matches!(item, Item::Directive(name, _) if NAMES.iter().any(|it| it.eq_ignore_ascii_case(name)))
}

/// Gives each instruction that the linker fills in with a symbol's address the code that has this name.
fn look_up_symbols(sections: &mut IndexMap<(&str, u32), Code>) {
    let labelled = |code: &Code, label: &Label| code.lines.get(label.at).map_or(u32::MAX - 1, |it| it.number);
    let labels = sections.values().flat_map(|code| code.labels.iter().map(move |it| (it.name, labelled(code, it))));
    let labels: FxHashMap<&str, u32> = labels.collect();
    for line in sections.values_mut().flat_map(|code| &mut code.lines) {
        let Some(text) = line.symbol.filter(|it| !it.contains("@hi")) else { continue };
        let inside = unqualified(text).next().and_then(|name| labels.get(name));
        let jumps = line.inst.is(Trait::Branch) || line.inst.is(Trait::Call);
        if !text.contains('@') && (inside.is_none() || jumps || unqualified(text).count() > 1) {
            continue;
        }
        line.inst.destination = Some(inside.map_or(Destination::Outside, |&number| Destination::Inside(number)));
        if text.contains("@gotpcrel") {
            line.inst.mark(Mark::OffsetTable);
        }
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
        anchors.add(text);
        self.read = FxHashMap::default();
        number::assign(&mut self.symbols, name, text)
    }
}

fn is_debug_section(name: &str) -> bool {
    name.starts_with(".debug") || name == ".eh_frame"
}

impl Inst {
    /// Reads one instruction of assembly. It stands on no line.
    pub fn parse(text: &str, rules: &Rules) -> Result<Inst> {
        let (mut inst, _) = Parser::new(rules).parse(text.trim(), &Symbols::default()).map_err(Error::new)?;
        crate::wave::resize_masks(&mut inst, rules.target.wave_size());
        Ok(inst)
    }
}
