//! Sorts the items of a text into its sections, and parses their instructions.

use super::anchors::Anchors;
use super::changing::Changing;
use super::code::{Code, Label, Line};
use super::data::Data;
use super::declared::Declared;
use super::inst::{Parsed, Parser};
use super::layout::Layout;
use super::lex::{Item, LISTED_SECTION, split_name};
use super::number::{self, Symbols};
use super::padding::Padding;
use super::{directive, listing};
use crate::{Datum, Mark, Rules};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// A section's name, and what tells it from others of that name: its group and its number, or its line in a listing.
pub(super) type Key<'t> = (&'t str, String);

/// The sections of a text.
pub(super) struct Sections<'t> {
    pub code: IndexMap<Key<'t>, Code<'t>>,
    pub data: Vec<Datum>,
    /// The names that data holds.
    pub stored: Anchors<'t>,
    /// The expressions in data and in definitions whose values only the assembler knows, each with its line.
    pub expressions: Vec<(u32, &'t str)>,
    /// The definitions among them.
    pub aliases: FxHashMap<&'t str, &'t str>,
}

impl<'t> Sections<'t> {
    /// `followed` are the lines whose symbols are known to serve only jumps.
    pub fn read(
        items: &[(u32, Item<'t>)],
        declared: &Declared,
        layout: &Layout,
        followed: &FxHashSet<u32>,
        rules: &Rules,
    ) -> Self {
        let mut sections = IndexMap::from([((".text", String::new()), Code::default())]);
        let (mut current, mut previous, mut pushed) = (0, 0, Vec::new());
        let mut memo = Memo { parser: Parser::new(rules), symbols: Symbols::default(), read: FxHashMap::default() };
        // Most files have all their code in one section, which would take up to twice the room if it grew by doubling.
        let mut room = items.len();
        let (mut in_asm, mut pinned, mut padding) = (false, false, Padding::default());
        let (mut anchors, mut anchored, mut in_subsection) = (Anchors::default(), false, false);
        let (mut data, mut stored) = (Data::default(), Anchors::default());
        let (mut expressions, mut aliases, mut allocated) = (Vec::new(), FxHashMap::default(), FxHashSet::default());
        let changing = Changing::of(items);
        let is_function = |name: &str| declared.functions.contains_key(name);
        let preloads = declared.functions.values().any(|it| it.preloads);
        for (number, &(line, item)) in (0..).zip(items) {
            let Some((&(section, _), code)) = sections.get_index_mut(current) else { break };
            let is_debug = is_debug_section(section) && !allocated.contains(section);
            match item {
                Item::Inst(..) => data.pass_instruction(current),
                Item::Comment(_) => {}
                _ if switches_section(item) => data.add_attributes(line, item),
                _ if is_debug && item.assignment().is_none() => {}
                Item::Directive(".size", arguments) if is_function(split_name(arguments).0) => {}
                _ => {
                    let has_code = section.starts_with(".text") || code.lines.last().is_some_and(|it| !it.is_data);
                    let is_kernel = |name| declared.functions.get(name).is_some_and(|it| it.entry.is_some());
                    let is_entry = matches!(item, Item::Label(name) if is_kernel(name));
                    let is_among_code = has_code && (!preloads || matches!(item, Item::Label(_)));
                    data.add(line, item, section, is_among_code.then_some(current));
                    if is_entry {
                        data.keep_layout(current);
                    }
                }
            }
            if let Some((name, value)) = item.assignment() {
                if !memo.assign(name, value, &mut anchors) {
                    anchored = true;
                    expressions.push((line, value));
                    aliases.insert(name, value.trim());
                }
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
                        Ok((inst, symbol)) => {
                            let has_symbol = inst.operands.iter().any(|it| matches!(it.value, crate::Value::Symbol(_)));
                            if has_symbol {
                                data.mention(text);
                            }
                            let unsupported = changing.doubt(text, has_symbol, &memo.symbols).map(String::from);
                            Line { symbol, unsupported, ..Line::new(inst.on_line(line)) }
                        }
                        Err(cause) => Line::unsupported(line, cause),
                    };
                    read.number = number;

                    let symbol = read.symbol.map(|it| number::substituted(it, &memo.symbols));
                    padding.pass(&mut read.inst, symbol.as_deref());
                    listing::annotate(&mut read, text, comment, rules);
                    layout.of(line).into_iter().for_each(|placed| listing::place(&mut read, text, placed, rules));
                    read.inst.mark_if(Mark::InlineAsm, in_asm);
                    read.inst.mark_if(Mark::Pinned, std::mem::take(&mut pinned));
                    read.inst.mark_if(Mark::Anchored, std::mem::take(&mut anchored));
                    code.lines.reserve(std::mem::take(&mut room));
                    code.lines.push(read);
                }
                Item::Directive(".loc", _) | Item::Assignment(..) => {}
                Item::Directive(name, arguments) => {
                    let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));

                    let mut enter = |section: &'t str| {
                        let own = match name {
                            LISTED_SECTION => line.to_string(),
                            // The flags and the type come first.
                            _ => rest.split(',').skip(2).map(str::trim).join(","),
                        };
                        let section = section.trim().trim_matches('"');
                        let flags = rest.split(',').next().unwrap_or_default();
                        allocated.extend((flags.contains('a') && section != ".eh_frame").then_some(section));
                        let entry = sections.entry((section, own));
                        let index = entry.index();
                        entry.or_default();
                        index
                    };
                    let lower = name.to_ascii_lowercase();
                    match lower.as_str() {
                        ".globl" | ".global" | ".weak" => anchors.add(arguments),
                        ".text" => (previous, current) = (current, 0),
                        ".data" | ".bss" | ".rodata" => (previous, current) = (current, enter(name)),
                        ".section" | LISTED_SECTION => (previous, current) = (current, enter(first)),
                        ".pushsection" => {
                            pushed.push((previous, current));
                            (previous, current) = (current, enter(first));
                        }
                        ".popsection" => (previous, current) = pushed.pop().unwrap_or((previous, current)),
                        ".previous" => std::mem::swap(&mut current, &mut previous),
                        name => {
                            let held = if !is_debug && directive::may_hold_data(name) { arguments } else { "" };
                            anchors.add(held);
                            stored.add(held);
                            let sums = held.split(',').filter(|it| it.contains(['+', '-']));
                            expressions.extend(sums.map(|it| (line, it)));
                            // Nops that are written as data are padding that no rule explains.
                            anchored |= name == ".fill" && !is_debug && section.starts_with(".text");
                            sections[current].directive(line, name, arguments, &memo.symbols);
                            let own = sections[current].lines.last_mut().filter(|it| it.inst.line == line);
                            own.into_iter().for_each(|it| it.place = layout.of(line).map(|it| it.address));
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
                        sections[current].lines.push(Line::unsupported(line, cause));
                    }
                }
            }
        }
        sections.values().for_each(|code| anchors.add_operands(code, followed));
        sections.values_mut().for_each(|code| anchors.mark(code));
        sections.retain(|(name, _), code| name.starts_with(".text") || code.lines.iter().any(|line| !line.is_data));
        let has_meaning = |name: &str| anchors.has(name) || is_function(name);
        let places = sections.values().flat_map(|code| code.labels.chunk_by(|this, next| this.at == next.at));
        places
            .for_each(|labels| data.add_names(labels.iter().filter(|it| has_meaning(it.name)).collect(), is_function));
        Sections { code: sections, data: data.finish(), stored, expressions, aliases }
    }
}

pub(super) fn switches_section(item: Item) -> bool {
    const NAMES: [&str; 9] =
        [".text", ".data", ".bss", ".rodata", ".section", ".pushsection", ".popsection", ".previous", LISTED_SECTION];
    matches!(item, Item::Directive(name, _) if NAMES.iter().any(|it| it.eq_ignore_ascii_case(name)))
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
