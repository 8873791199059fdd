//! Where the assembler puts each line of a text, and the bytes that it makes of it.
//!
//! Text shows no sizes. They are asked for only where control flow depends on them: a branch over a number of words, an
//! address that is computed from the program counter, or an instruction that is written as data.

use super::assembler::Assembler;
use super::directive::may_hold_data;
use super::lex::Item;
use crate::object::{damaged, elf};
use crate::{Error, Result};
use itertools::Itertools;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use std::collections::BTreeSet;
use std::fmt::Write;

/// The starts of the directives that the assembler need not see. It would refuse some that older releases took.
const LEFT_OUT: [&str; 9] = [".amd", ".end_amd", ".hsa", ".loc", ".file", ".cfi_", ".size", ".print", ".addrsig"];
/// The size of the header that stands before a kernel of code object version 2.
const HEADER_BYTES: u32 = 256;
/// What the labels around each line start with.
const MARKERS: [&str; 2] = ["waitless.start.", "waitless.end."];

/// One line in a section of code.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    /// Its distance from the start of its section.
    pub address: u64,
    pub bytes: Vec<u8>,
    /// Whether the linker leaves its bytes as they are.
    pub is_final: bool,
    /// Whether its text is what a disassembler has made of its bytes.
    pub is_decoded: bool,
}

#[derive(Default)]
pub(crate) struct Layout(Vec<Option<Placed>>);

/// The text to assemble, and the line that each of its own lines comes from.
fn marked(items: &[(u32, Item)]) -> (String, Vec<u32>) {
    let (mut text, mut lines, [start, end]) = (String::new(), Vec::new(), MARKERS);
    for &(line, item) in items {
        let statement = match item {
            Item::Comment(_) => continue,
            Item::Label(name) if name.starts_with(|it: char| it.is_ascii_digit()) => format!("{name}:"),
            Item::Label(name) => format!("\"{name}\":"),
            Item::Assignment(name, value) => format!("{name} = {value}"),
            Item::Inst(code, _) => code.to_owned(),
            Item::Directive(name, arguments) => match name.to_ascii_lowercase().as_str() {
                ".amd_kernel_code_t" => format!(".zero {HEADER_BYTES}"),
                name if name != ".local" && LEFT_OUT.iter().any(|it| name.starts_with(it)) => continue,
                name => format!("{name} {arguments}"),
            },
        };
        let takes_room = match item {
            Item::Directive(name, _) => may_hold_data(name) && !super::sections::switches_section(item),
            _ => matches!(item, Item::Inst(..)),
        };
        _ = match takes_room {
            true => writeln!(text, "{start}{line}: {statement}\n{end}{line}:"),
            false => writeln!(text, "{statement}\n"),
        };
        lines.extend([line, line]);
    }
    (text, lines)
}

impl Layout {
    /// `places` has each line in its order.
    pub fn new(places: Vec<Option<Placed>>) -> Layout {
        Layout(places)
    }

    pub fn assembled(items: &[(u32, Item)], assembler: &Assembler) -> Result<Layout> {
        let (text, lines) = marked(items);
        let object = assembler.object(text.as_bytes()).map_err(|error| {
            let line = error.line().and_then(|it| lines.get((it as usize).checked_sub(1)?));
            line.map_or(Error::new(error.cause()), |&line| Error::at(line, error.cause()))
        })?;
        let file = elf(&object)?;
        let mut places = vec![None; items.last().map_or(0, |&(line, _)| line as usize)];
        for section in file.sections().filter(|it| it.kind() == SectionKind::Text) {
            let data = section.data().map_err(damaged)?;
            let open: BTreeSet<u64> = section.relocations().map(|(offset, _)| offset).collect();
            let [starts, ends] = MARKERS.map(|marker| {
                let own = file.symbols().filter(|it| it.section_index() == Some(section.index()));
                let marked = own.filter_map(|it| {
                    Some((it.name().ok()?.strip_prefix(marker)?.parse::<usize>().ok()?, it.address()))
                });
                marked.sorted().collect_vec()
            });
            for ((line, address), (_, end)) in
                starts.into_iter().zip(ends).filter(|(start, end)| start.0 == end.0 && start.1 <= end.1)
            {
                let bytes = data.get(address as usize..end as usize).unwrap_or_default().to_vec();
                let is_final = open.range(address..end).next().is_none();
                let place = line.checked_sub(1).and_then(|it| places.get_mut(it));
                place
                    .into_iter()
                    .for_each(|it| *it = Some(Placed { address, bytes: bytes.clone(), is_final, is_decoded: false }));
            }
        }
        Ok(Layout(places))
    }

    pub fn of(&self, line: u32) -> Option<&Placed> {
        self.0.get(line.checked_sub(1)? as usize)?.as_ref()
    }
}

impl Placed {
    /// One of its words, if the linker leaves that as it is.
    pub fn word(&self, at: usize) -> Option<u32> {
        self.bytes.as_chunks().0.get(at).filter(|_| self.is_final).map(|it| u32::from_le_bytes(*it))
    }
}
