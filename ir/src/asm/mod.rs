//! The reader of assembly, and of what `llvm-objdump` prints.

mod addresses;
mod anchors;
pub(crate) mod assembler;
mod changing;
mod code;
mod computed;
mod data;
mod declared;
mod descriptor;
mod directive;
mod distances;
pub(crate) mod dump;
mod flow;
mod immediate;
mod inst;
mod jumps;
pub(crate) mod layout;
pub(crate) mod lex;
mod listing;
pub(crate) mod number;
mod operand;
mod padding;
mod sections;
mod symbols;
mod targets;
mod widths;

pub(crate) use declared::{Declared, Metadata};
pub(crate) use directive::may_hold_data;
pub(crate) use distances::Distance;
pub(crate) use operand::register;
pub(crate) use padding::Padding;

use crate::relative::{LowWord, first_counter};
use crate::settle::{Unsettled, settle};
use crate::{Datum, Destination, Entry, Error, Format, Function, Inst, Result, Rules, Spec, TargetHint, Trait};
use code::Code;
use flow::Shown;
use inst::Parser;
use itertools::Itertools;
use layout::Layout;
use lex::{Item, unqualified};
use number::Symbols;
use rustc_hash::{FxHashMap, FxHashSet};
use sections::Sections;

/// What a reader finds in a text.
#[derive(Default)]
pub(crate) struct Content {
    pub functions: Vec<Function>,
    /// How many instructions it holds.
    pub instructions: usize,
    pub data: Vec<Datum>,
    pub distances: Vec<Distance>,
    pub is_listing: bool,
}

/// Assembly that has been split into its items.
pub(crate) struct Text<'t> {
    pub items: Vec<(u32, Item<'t>)>,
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
        user.over_stated(&self.declared.target)
    }

    /// The same with the size of a wave, if all its kernels state the same one. The assembler has to be told that.
    pub fn hint_with_waves(&self, user: &TargetHint) -> Result<TargetHint> {
        let mut own = TargetHint::default();
        let stated = self.declared.functions.values().filter_map(|it| it.hint.stated("wavefrontsize64"));
        stated.dedup().exactly_one().into_iter().for_each(|is_wide| own.set("wavefrontsize64", is_wide));
        Ok(self.hint(user)?.over(&own))
    }

    /// Reads its functions, each for the target that stands before it.
    pub fn read(self, spec: &Spec, user: &TargetHint, layout: &Layout) -> Result<Content> {
        let mut parts = targets::parted(self.items)?;
        if parts.len() <= 1 {
            return Text { items: parts.pop().unwrap_or_default(), ..self }.read_part(spec, user, layout);
        }
        let declare = |items: Vec<_>| {
            let mut declared = Declared::default();
            declared.read(&items).map(|()| Text { items, declared })
        };
        let parts: Vec<Text> = parts.into_iter().map(declare).try_collect()?;
        let stated = parts.iter().filter_map(|it| it.declared.target.as_ref().ok()?.processor()).unique().collect_vec();
        if let Some(wanted) = user.processor().filter(|it| stated.len() > 1 && !stated.contains(it)) {
            let names = stated.iter().map(|it| it.name).join(", ");
            let cause = format!("it holds code for {names}, which --mcpu {} cannot stand for", wanted.name);
            return Err(Error::new(cause));
        }
        let mut all = Content::default();
        for part in parts {
            // One processor cannot stand for several, so each part keeps its own.
            let own =
                part.declared.target.clone().ok().filter(|it| stated.len() > 1 && it.processor() != user.processor());
            let content = part.read_part(spec, &own.map_or(user.clone(), |own| own.over(user)), layout)?;
            all.functions.extend(content.functions);
            all.instructions += content.instructions;
            all.data.extend(content.data);
            all.distances.extend(content.distances);
        }
        Ok(all)
    }

    fn read_part(self, spec: &Spec, user: &TargetHint, layout: &Layout) -> Result<Content> {
        self.read_knowing(spec, user, layout, &FxHashSet::default())
    }

    /// `jumps` are the lines whose symbols an earlier reading has found to serve only jumps.
    fn read_knowing(&self, spec: &Spec, user: &TargetHint, layout: &Layout, jumps: &FxHashSet<u32>) -> Result<Content> {
        let is_code = |item: &Item| match item {
            Item::Directive(name, _) => name.eq_ignore_ascii_case(".long"),
            _ => matches!(item, Item::Inst(..)),
        };
        if !self.items.iter().any(|(_, item)| is_code(item)) {
            return Err(Error::new("the file holds no instructions"));
        }
        let hint = self.hint(user)?;
        let rules = spec.rules(&hint.target()?)?;
        let mut sections = Sections::read(&self.items, &self.declared, layout, jumps, &rules);
        let counting = sections.look_up_symbols();
        let Sections { code: sections, mut data, stored, expressions, .. } = sections;
        let aliased: FxHashSet<&str> = expressions.iter().flat_map(|(_, text)| unqualified(text)).collect();
        let lines = || sections.values().flat_map(|code| &code.lines);
        let instructions = lines().filter(|line| line.unsupported.is_none()).count();
        let first_unsupported =
            lines().filter(|it| !it.is_data).find_map(|it| Some((it.inst.line, it.unsupported.as_ref()?)));
        if let Some((line, cause)) = first_unsupported.filter(|_| instructions == 0) {
            return Err(Error::at(line, format!("{cause}; nothing in the file is an instruction of {}", rules.target)));
        }
        let is_listing = lines().any(|line| line.address.is_some());
        let has_calls = lines().any(|it| it.inst.is(Trait::Call));
        let named: FxHashSet<Option<Destination>> =
            lines().filter(|it| !it.inst.is(Trait::Branch)).map(|it| it.inst.destination).collect();
        let addresses = sections.values().flat_map(Code::addresses).map(|it| format!("{it:?}")).join(" ");
        let is_shown = |name: &str| self.declared.exported.contains(name) || stored.has(name) || aliased.contains(name);
        let shown_starts: FxHashSet<u32> = sections.values().flat_map(|code| code.lines_labelled(is_shown)).collect();
        let symbolic: FxHashSet<u32> = lines()
            .filter(|it| it.symbol.is_some() && it.address.is_none() && !it.inst.jumps())
            .map(|it| it.inst.line)
            .collect();
        let mut found = Vec::new();
        for code in sections.into_values() {
            found.extend(code.functions(&self.declared, &rules.target)?);
        }
        found.sort_by_key(|it| it.function.line);
        let places: FxHashMap<u32, u32> = found.iter().map(|it| it.start).zip(0..).collect();
        let mut descriptors = descriptor::descriptors(&self.items);
        let followed: FxHashSet<u32> = found.iter().flat_map(|it| &it.followed.lines).copied().collect();
        // The labels of such lines are no more than the targets of branches, across which code may move.
        let named_by_jumps = &symbolic & &followed;
        if jumps.is_empty() && !named_by_jumps.is_empty() {
            return self.read_knowing(spec, user, layout, &named_by_jumps);
        }
        let counts_bytes = counting.into_iter().chain(jumps.iter().copied()).find(|line| !followed.contains(line));
        let distances = found.iter().flat_map(|it| &it.followed.distances).unique().cloned().collect();
        let unsettled = |Shown { mut function, entry, start, .. }| {
            for inst in &mut function.insts {
                if let Some(Destination::Inside(number)) = inst.destination {
                    inst.destination = places.get(&number).copied().map(Destination::Inside);
                }
            }
            let own = self.declared.functions.get(&function.name).map(|it| &it.hint);
            let hint = user.over(&own.map_or(hint.clone(), |own| own.over(&hint)));
            function.launch.descriptor = descriptors.remove(function.name.as_str()).unwrap_or_default();
            function.counts_bytes = function.counts_bytes.or(counts_bytes);
            let is_called = has_calls && named.contains(&Some(Destination::Inside(start)));
            // A listing does not show the data.
            let is_named_by_data = is_listing || stored.has(&function.name);
            function.is_private = !function.is_compiled && !shown_starts.contains(&start);
            Unsettled { function, hint, entry: entry.or(is_called.then_some(Entry::Callable)), is_named_by_data }
        };
        let weak =
            self.items.iter().map(|&(_, item)| if let Item::Directive(".weak", names) = item { names } else { "" });
        let format = if is_listing { Format::Listing } else { Format::Asm };
        let functions =
            settle(found.into_iter().map(unsettled).collect(), &weak.flat_map(unqualified).collect(), spec, format)?;
        // A linked listing has distances in place of symbols, which mean the same only among the same addresses.
        if is_listing && functions.iter().any(|it| it.counts_bytes.or(first_counter(it, LowWord::Bare)).is_some()) {
            data.push(Datum { name: "the layout of the code".into(), content: addresses.into_bytes(), line: 0 });
        }
        Ok(Content { functions, instructions, data, distances, is_listing })
    }
}

impl Inst {
    /// Reads one instruction of assembly. It stands on no line.
    pub fn parse(text: &str, rules: &Rules) -> Result<Inst> {
        let (mut inst, _) = Parser::new(rules).parse(text.trim(), &Symbols::default()).map_err(Error::new)?;
        crate::semantics::resize_masks(&mut inst, rules.target.wave_size());
        Ok(inst)
    }
}
