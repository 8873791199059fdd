//! The operands and the data that stand for a place, each with the expression that names it.

use super::symbols::{Symbols, spelled};
use crate::PC_REACH;
use crate::asm::lex::{split_name, words};
use crate::object::header::{Elf, number};
use crate::object::layout::Place;
use crate::object::listing::Line;
use crate::object::outline::Outline;
use crate::object::relocations::Relocation;
use object::{Object, ObjectKind, ObjectSection};
use std::collections::BTreeMap;

const READS_COUNTER: [&str; 2] = ["s_getpc_b64", "s_get_pc_i64"];
const ADDS_LOW: [&str; 2] = ["s_add_u32", "s_add_co_u32"];
const ADDS_HIGH: [&str; 2] = ["s_addc_u32", "s_add_co_ci_u32"];
const ADDS_BOTH: &str = "s_add_nc_u64";
/// What may stand between those, as it keeps the address and the carry.
const PASSES: [&str; 5] = ["s_sext_i32_i16", "s_wait", "s_nop", "s_delay_alu", "s_set_vgpr_msb"];
/// The instructions, other than conditional branches, whose last operand is a distance in words.
const JUMPS: [&str; 5] = ["s_branch", "s_call_b64", "s_call_i64", "s_subvector_loop_begin", "s_subvector_loop_end"];
const THROUGH_REGISTER: [&str; 4] = ["s_swappc_b64", "s_setpc_b64", "s_swap_pc_i64", "s_set_pc_i64"];
const OFFSET_TABLE: &str = ".got";

/// A distance from the program counter that the linker has worked out.
pub(super) struct Linked {
    /// The value of the program counter.
    pub base: Place,
    /// Where its low and its high word stand.
    pub fields: [Place; 2],
}

impl Linked {
    pub fn target(&self, file: &Elf) -> Option<Place> {
        let [low, high] = self.fields.map(|it| it.bytes(file, 4).map(number));
        Place::loaded_at(file, self.base.address.wrapping_add(high? << 32 | low?))
    }
}

/// The symbol whose address the offset table holds at a place.
pub(super) fn table_entry<'o>(outline: &'o Outline, place: Place) -> Option<&'o Relocation> {
    place.section(&outline.file).filter(|it| it.name() == Ok(OFFSET_TABLE))?;
    outline.relocations.iter().find(|it| it.place == place)
}

#[derive(Default)]
pub(super) struct References {
    /// The expression for each field of an instruction or of data, with the value that the listing shows for it.
    pub fields: BTreeMap<Place, (String, u64)>,
    /// The target of each branch.
    pub branches: BTreeMap<Place, String>,
    pub linked: Vec<Linked>,
    /// Whether the program counter is used in some other way than with a symbol.
    pub has_bare_counters: bool,
    /// Whether some call or jump takes its target from a register.
    pub calls_pointer: bool,
}

fn mnemonic<'l>(line: &Line<'l>) -> &'l str {
    split_name(line.code()).0
}

/// The literals that are added to the program counter which the first of some lines reads.
fn distance_from(lines: &[Line]) -> Option<Linked> {
    let pair = *words(split_name(lines[0].code()).1).first()?;
    let first: u32 = pair.strip_prefix("s[")?.split(':').next()?.parse().ok()?;
    let later = lines[1..].iter().take(2 * PC_REACH).take_while(|it| it.size > 0);
    let mut later = later.filter(|it| !PASSES.iter().any(|start| it.code().starts_with(start)));
    let mut literal = |mnemonics: &[&str], register: String, size: i64| {
        let line = later.next().filter(|it| mnemonics.contains(&mnemonic(it)) && it.size == size)?;
        words(split_name(line.code()).1)[1..].contains(&&*register).then_some(line.place?.plus(4))
    };
    let fields = if lines[1..].iter().take(PC_REACH).any(|it| mnemonic(it) == ADDS_BOTH) {
        literal(&[ADDS_BOTH], pair.into(), 12).map(|it| [it, it.plus(4)])?
    } else {
        [literal(&ADDS_LOW, format!("s{first}"), 8)?, literal(&ADDS_HIGH, format!("s{}", first + 1), 8)?]
    };
    Some(Linked { base: lines[0].place?.plus(4), fields })
}

impl References {
    pub fn of(outline: &Outline, lines: &[Line], symbols: &mut Symbols) -> References {
        let mut all = References::default();
        outline.relocations.iter().for_each(|it| all.add_relocation(outline, it, symbols));
        let starts: Vec<Place> = lines.iter().filter(|it| it.size > 0).filter_map(|it| it.place).collect();
        let ends = crate::object::layout::code_sections(&outline.file)
            .map(|it| Place::start_of(&it).plus(it.size() as i64))
            .collect::<Vec<_>>();
        let is_boundary = |place: &Place| starts.binary_search(place).is_ok() || ends.contains(place);
        for (at, line) in lines.iter().enumerate() {
            let (Some(place), mnemonic) = (line.place, mnemonic(line)) else { continue };
            let word = place.bytes(&outline.file, 4).map_or(0, number);
            all.calls_pointer |= THROUGH_REGISTER.contains(&mnemonic);
            // The other conditional branches take their target from a register.
            let is_conditional =
                mnemonic.starts_with("s_cbranch_") && !["s_cbranch_g_fork", "s_cbranch_join"].contains(&mnemonic);
            if (is_conditional || JUMPS.contains(&mnemonic)) && !all.branches.contains_key(&place) {
                let target = Some(place.plus(4 + 4 * i64::from(word as i16))).filter(is_boundary);
                all.branches.extend(target.map(|it| (place, symbols.label(it, false))));
            } else if READS_COUNTER.contains(&mnemonic) {
                let found = distance_from(&lines[at..]);
                let is_named = found.as_ref().is_some_and(|it| all.fields.contains_key(&it.fields[0]));
                all.has_bare_counters |=
                    !is_named && found.and_then(|it| all.add_linked(outline, it, symbols)).is_none();
            }
        }
        all
    }

    fn add_relocation(&mut self, outline: &Outline, relocation: &Relocation, symbols: &mut Symbols) {
        let Relocation { place, kind, symbol, addend, aim, value, .. } = relocation;
        let file = &outline.file;
        if !place.is_code(file) && !place.section(file).is_some_and(|it| super::data::is_written(&it)) {
            return;
        }
        let known = aim.zip(symbols.place_of(symbol));
        // The loader adds no symbol to what the linker has resolved, and only a label follows a change of the code.
        let is_exact = |(aim, base): (Place, Place)| {
            let is_own = symbols.at.get(&base).is_some_and(|all| all.iter().any(|it| it.name == spelled(symbol)));
            is_own && !relocation.is_resolved() && (aim == base || !aim.is_code(file))
        };
        let (name, addend) = match known.filter(|&it| !is_exact(it)) {
            Some((aim, base)) => {
                let (name, beyond) = symbols.near(file, aim);
                (name, addend.wrapping_sub(aim.address.wrapping_sub(base.address).cast_signed()).wrapping_add(beyond))
            }
            None => (spelled(symbol), *addend),
        };
        let addend = if addend == 0 { String::new() } else { format!("{addend:+}") };
        if relocation.is_branch() {
            self.branches.insert(*place, name + &addend);
        } else {
            let suffix = if !place.is_code(file) && kind.suffix == "@abs64" { "" } else { kind.suffix };
            let shown = value.map_or(crate::object::relocations::MARK, i64::cast_unsigned);
            self.fields.insert(*place, (format!("{name}{suffix}{addend}"), shown));
        }
    }

    /// Names a distance that leads to a function or to data. One within a function is left to the reader of assembly.
    fn add_linked(&mut self, outline: &Outline, linked: Linked, symbols: &mut Symbols) -> Option<()> {
        let (file, is_wide) = (&outline.file, linked.fields[1] == linked.fields[0].plus(4));
        let target = linked.target(file).filter(|_| file.kind() != ObjectKind::Relocatable)?;
        let (name, beyond) = match table_entry(outline, target) {
            Some(entry) if entry.is_resolved() => (symbols.label(entry.aim?, true) + "@gotpcrel", 0),
            Some(entry) => (spelled(&entry.symbol) + "@gotpcrel", 0),
            None if outline.functions.0.contains_key(&target) || super::data::is_written(&target.section(file)?) => {
                let (name, beyond) = symbols.near(file, target);
                (name + "@rel", beyond)
            }
            None => return None,
        };
        let ends = if !is_wide {
            &["32@lo", "32@hi"][..]
        } else if name.ends_with("@rel") {
            &["64"]
        } else {
            &[""]
        };
        for (field, end) in linked.fields.into_iter().zip(ends) {
            let shown = field.bytes(file, if is_wide { 8 } else { 4 }).map_or(0, number);
            let addend = beyond + (field.address - linked.base.address).cast_signed();
            self.fields.insert(field, (format!("{name}{end}{addend:+}"), shown));
        }
        self.linked.push(linked);
        Some(())
    }
}
