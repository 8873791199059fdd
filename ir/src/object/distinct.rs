//! Lists a code object by decoding each distinct encoding once.
//!
//! Three quarters of a library's instructions are repeats, and `llvm-objdump` spends a system call on each line. So the
//! code is cut into instructions by a table of lengths, and `llvm-mc` decodes the distinct ones. The table is not
//! trusted: `llvm-mc` sees each piece by itself, and must find exactly one instruction in it. Where it does not, and
//! for objects whose symbols change how `llvm-objdump` decodes, there is no listing from here.

use super::header::Elf;
use crate::{Processor, Tools};
use indexmap::IndexSet;
use itertools::Itertools;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Deserialize)]
struct Lengths {
    except: Vec<String>,
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    majors: Vec<u8>,
    is: [u64; 2],
    words: usize,
    #[serde(default)]
    more: Vec<[u64; 2]>,
}

static LENGTHS: LazyLock<Option<Lengths>> = LazyLock::new(|| toml::from_str(include_str!("lengths.toml")).ok());

/// The first instruction of some code, if all of it is there.
fn first_instruction<'c>(code: &'c [u8], rows: &[&Row]) -> Option<&'c [u8]> {
    let start = code.iter().take(8).rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let matches = |[mask, value]: &[u64; 2]| start & mask == *value;
    let row = rows.iter().find(|row| matches(&row.is))?;
    code.get(..4 * (row.words + usize::from(row.more.iter().any(matches))))
}

fn push_hex<const DIGITS: usize>(text: &mut Vec<u8>, value: u64) {
    text.extend(std::array::from_fn::<u8, DIGITS, _>(|at| {
        b"0123456789ABCDEF"[(value >> (4 * (DIGITS - 1 - at))) as usize & 15]
    }));
}

/// The one section of code.
struct Section<'f> {
    address: u64,
    code: &'f [u8],
    /// The function that starts at each offset.
    starts: BTreeSet<(usize, &'f str)>,
}

fn plain_section<'f>(file: &Elf<'f>) -> Option<Section<'f>> {
    let section = super::layout::only_code_section(file)?;
    let (address, code) = (section.address(), section.data().ok()?);
    let mut starts = BTreeSet::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|it| it.section_index() == Some(section.index()))
    {
        match symbol.kind() {
            SymbolKind::Section => {}
            SymbolKind::Text => {
                let name = symbol.name().ok().filter(|name| !name.is_empty() && !name.contains(char::is_control))?;
                starts.insert((usize::try_from(symbol.address().checked_sub(address)?).ok()?, name));
            }
            _ => return None,
        }
    }
    starts.extend(starts.first().is_none_or(|&(offset, _)| offset > 0).then_some((0, ".text")));
    let is_plain =
        section.name() == Ok(".text") && starts.iter().map(|(offset, _)| offset).all_unique() && address < 1 << 47;
    is_plain.then_some(Section { address, code, starts })
}

/// The lines that `llvm-objdump -d -z` prints after its heading, but for its padding and its notes on branches.
pub(super) fn listing(
    file: &Elf,
    addresses: Option<&Range<u64>>,
    processor: &Processor,
    options: &[String],
    tools: &Tools,
) -> Option<Vec<u8>> {
    let lengths = LENGTHS.as_ref().filter(|it| !it.except.iter().any(|feature| processor.has(feature)))?;
    let rows = lengths.rows.iter().filter(|row| row.majors.contains(&processor.major)).collect_vec();
    let Section { address: base, code, starts } = plain_section(file)?;
    let ends = starts.iter().skip(1).map(|&(offset, _)| offset).chain([code.len()]);
    let (mut distinct, mut functions) = (IndexSet::<&[u8], FxBuildHasher>::default(), Vec::new());
    for (&(start, name), end) in starts.iter().zip(ends) {
        let address = base.checked_add(start as u64)?;
        if addresses.is_some_and(|it| !it.contains(&address)) {
            continue;
        }
        let (mut rest, mut numbers) = (code.get(start..end)?, Vec::new());
        while !rest.is_empty() {
            let encoding = first_instruction(rest, &rows)?;
            let (number, _) = distinct.insert_full(encoding);
            numbers.push(number);
            rest = &rest[encoding.len()..];
        }
        functions.push((name, address, numbers));
    }
    let mut pieces = Vec::new();
    for encoding in &distinct {
        pieces.push(b'[');
        for &byte in *encoding {
            pieces.extend(b" 0x");
            push_hex::<2>(&mut pieces, byte.into());
        }
        pieces.extend(b"]\n");
    }
    let arguments = [&["--disassemble".into(), "--triple=amdgcn-amd-amdhsa".into()], options].concat();
    // It fails if a piece holds no whole instruction, and prints more lines if one holds two.
    let printed = String::from_utf8(tools.filter("llvm-mc", &arguments, &pieces).ok()?).ok()?;
    let texts = printed.lines().map(str::trim_end).filter(|line| !matches!(*line, "" | "\t.text")).collect_vec();
    (texts.len() == distinct.len() && !printed.contains(['/', ';'])).then_some(())?;
    let mut listing = b"Disassembly of section .text:\n".to_vec();
    listing.reserve(80 * functions.iter().map(|(.., numbers)| numbers.len()).sum::<usize>());
    for (name, mut address, numbers) in functions {
        writeln!(listing, "\n{address:016x} <{name}>:").ok()?;
        for number in numbers {
            listing.extend(texts[number].as_bytes());
            listing.extend(b" // ");
            push_hex::<12>(&mut listing, address);
            listing.push(b':');
            for word in distinct[number].as_chunks().0 {
                listing.push(b' ');
                push_hex::<8>(&mut listing, u32::from_le_bytes(*word).into());
            }
            listing.push(b'\n');
            address += distinct[number].len() as u64;
        }
    }
    Some(listing)
}
