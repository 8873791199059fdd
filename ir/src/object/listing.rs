//! Has LLVM decode a code object, and finds the places of the lines that it prints.

use super::header::Elf;
use super::layout::{self, Place};
use super::outline::Outline;
use crate::asm::lex::comment_start;
use crate::{Result, Tools};
use object::ObjectSection;
use std::borrow::Cow;
use std::ops::Range;

const HEADING: &str = "Disassembly of section ";

/// What decoding some of a code object needs, but for the wave size.
pub(super) struct Decoder<'d> {
    pub outline: &'d Outline<'d>,
    /// The object with its relocations applied.
    pub file: &'d Elf<'d>,
    pub addresses: Option<&'d Range<u64>>,
    pub tools: &'d Tools,
}

impl Decoder<'_> {
    /// What `llvm-objdump` prints if every wave has so many lanes, or the processor's usual number.
    pub fn decode(&self, lanes: Option<u32>) -> Result<Vec<u8>> {
        let Outline { processor, user, .. } = self.outline;
        let mut features = Vec::from_iter(lanes.map(|lanes| format!("+wavefrontsize{lanes}")));
        // Without this, an instruction that names the high half of a register is no instruction.
        if processor.has("true16") {
            features.push(format!("{}real-true16", if user.stated("real-true16") == Some(false) { '-' } else { '+' }));
        }
        let mut arguments = vec![format!("--mcpu={}", processor.name)];
        arguments.extend((!features.is_empty()).then(|| format!("--mattr={}", features.join(","))));
        match super::distinct::listing(self, &arguments) {
            Some(listing) => Ok(listing),
            None => self.dump(arguments),
        }
    }

    fn dump(&self, mut arguments: Vec<String>) -> Result<Vec<u8>> {
        arguments.extend(["-d".into(), "-z".into()]);
        if let Some(Range { start, end }) = self.addresses {
            arguments.extend([format!("--start-address={start}"), format!("--stop-address={end}")]);
        }
        let mut listing = self.tools.filter("llvm-objdump", &arguments, self.file.data())?;
        // Its heading names a temporary file.
        let heading = memchr::memmem::find(&listing, HEADING.as_bytes()).unwrap_or(listing.len());
        listing.drain(..heading);
        let text = String::from_utf8_lossy(&listing);
        Ok(lines(self.file, &text).into_iter().map(|line| self.with_own_name(line)).collect::<String>().into())
    }

    /// Of the names that a place has, `llvm-objdump` shows any one. A function is to have its own.
    fn with_own_name<'l>(&self, line: Line<'l>) -> Cow<'l, str> {
        let start = line.place.filter(|_| line.is_label());
        let name = start.and_then(|it| self.outline.functions.names_at(it).iter().max());
        match start.zip(name.filter(|it| !it.contains(char::is_control))) {
            Some((start, name)) => format!("{:016x} <{name}>:\n", start.address).into(),
            None => line.text.into(),
        }
    }
}

/// A line of a listing.
#[derive(Clone, Copy)]
pub(super) struct Line<'l> {
    /// With its ending.
    pub text: &'l str,
    /// The place of its label or instruction.
    pub place: Option<Place>,
    /// How many bytes it shows.
    pub size: i64,
}

impl<'l> Line<'l> {
    pub fn is_label(&self) -> bool {
        self.place.is_some() && self.size == 0
    }

    /// Its instruction.
    pub fn code(&self) -> &'l str {
        if self.size == 0 { "" } else { self.text[..comment_start(self.text)].trim() }
    }
}

/// The address and the size that a line shows.
pub(crate) fn extent(line: &str) -> Option<(u64, i64)> {
    if line.trim_end().ends_with(">:") {
        return Some((u64::from_str_radix(line.split_once(' ')?.0, 16).ok()?, 0));
    }
    let (address, encoding) = line.rsplit_once("// ")?.1.split_once(':')?;
    let words = encoding.split_whitespace().take_while(|word| word.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Some((u64::from_str_radix(address, 16).ok()?, words.map(|word| word.len() as i64 / 2).sum::<i64>().max(1)))
}

/// The lines of a listing of `file`, whose sections stand there in their order.
pub(super) fn lines<'l>(file: &Elf, listing: &'l str) -> Vec<Line<'l>> {
    let (mut sections, mut section) = (layout::code_sections(file), None);
    let line = |text: &'l str| {
        if let Some(name) = text.strip_prefix(HEADING).and_then(|it| it.trim_end().strip_suffix(':')) {
            section = sections.find(|it| it.name_bytes().is_ok_and(|it| String::from_utf8_lossy(it) == name));
        }
        let shown = section.as_ref().zip(extent(text));
        let place = shown.map(|(section, (address, _))| Place { section: section.index().0, address });
        Line { text, place, size: shown.map_or(0, |(_, (_, size))| size) }
    };
    listing.split_inclusive('\n').map(line).collect()
}
