//! Lists a code object by decoding each distinct encoding once.
//!
//! Three quarters of a library's instructions are repeats, and `llvm-objdump` spends a system call on each line. So the
//! code is cut into instructions by a table of lengths, and `llvm-mc` decodes the distinct ones. The table is not
//! trusted: `llvm-mc` sees each piece by itself, and must find exactly one instruction in it. Where it does not, and
//! for objects whose symbols change how `llvm-objdump` decodes, there is no listing from here.

use super::header::Elf;
use super::listing::Decoder;
use indexmap::IndexSet;
use itertools::Itertools;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use std::io::Write;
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

/// The name that the listing has at each offset of the one section of code, in their order.
pub(super) struct Labels<'f>(Vec<(usize, &'f str)>);

impl<'f> Labels<'f> {
    /// There are none if some symbol changes how `llvm-objdump` decodes.
    pub fn of(file: &Elf<'f>) -> Option<Self> {
        let section = super::layout::only_code_section(file)?;
        let symbols = file.symbols().chain(file.dynamic_symbols());
        // A function's name outranks an exported label, and that any other.
        let mut ranked = vec![(0, false, false, false, ".text")];
        for symbol in
            symbols.filter(|it| it.section_index() == Some(section.index()) && it.kind() != SymbolKind::Section)
        {
            let is_function = symbol.kind() == SymbolKind::Text;
            (is_function || symbol.elf_symbol().st_type() == object::elf::STT_NOTYPE).then_some(())?;
            let name = symbol.name().ok().filter(|name| !name.is_empty() && !name.contains(char::is_control))?;
            let offset = usize::try_from(symbol.address().checked_sub(section.address())?).ok()?;
            ranked.push((offset, is_function, !symbol.is_local(), true, name));
        }
        ranked.retain(|&(offset, ..)| (offset as u64) < section.size());
        ranked.sort_unstable();
        let best = ranked.chunk_by(|this, next| this.0 == next.0).filter_map(<[_]>::last);
        let is_plain = section.name() == Ok(".text") && section.address() < 1 << 47;
        is_plain.then(|| Labels(best.map(|&(offset, .., name)| (offset, name)).collect()))
    }

    fn count_below(&self, offset: u64) -> usize {
        self.0.partition_point(|&(own, _)| (own as u64) < offset)
    }
}

/// A branch with the label of its target in the place of its distance, if one of `labels` stands there.
fn with_label(text: &str, encoding: &[u8], offset: usize, labels: &[(usize, &str)]) -> Option<String> {
    let mnemonic = text.split(' ').next().filter(|it| *it == "\ts_branch" || it.starts_with("\ts_cbranch_"))?;
    let distance = i16::from_le_bytes(*encoding.first_chunk()?);
    (text[mnemonic.len()..].trim().parse() == Ok(distance.cast_unsigned())).then_some(())?;
    let target = offset.checked_add_signed(4 + 4 * isize::from(distance))?;
    let (_, name) = labels[labels.binary_search_by_key(&target, |&(own, _)| own).ok()?];
    let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic()) && name.contains('_');
    (is_plain && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')).then(|| format!("{mnemonic} {name}"))
}

/// The lines that `llvm-objdump -d -z` prints after its heading, but for its padding and its notes on branches.
pub(super) fn listing(&Decoder { outline, file, addresses, tools }: &Decoder, options: &[String]) -> Option<Vec<u8>> {
    let (processor, all) = (outline.processor, outline.labels.as_ref()?);
    let lengths = LENGTHS.as_ref().filter(|it| !it.except.iter().any(|feature| processor.has(feature)))?;
    let rows = lengths.rows.iter().filter(|row| row.majors.contains(&processor.major)).collect_vec();
    let section = super::layout::only_code_section(file)?;
    let (base, code) = (section.address(), section.data().ok()?);
    let wanted =
        addresses.map_or(0..all.0.len(), |it| all.count_below(it.start - base)..all.count_below(it.end - base));
    let (labels, ends) = (&all.0[wanted.clone()], all.0.iter().skip(wanted.start + 1).map(|&(offset, _)| offset));
    let (mut distinct, mut runs) = (IndexSet::<&[u8], FxBuildHasher>::default(), Vec::new());
    for (&(start, name), end) in labels.iter().zip(ends.chain([code.len()])) {
        let (mut rest, mut numbers) = (code.get(start..end)?, Vec::new());
        while !rest.is_empty() {
            let encoding = first_instruction(rest, &rows)?;
            let (number, _) = distinct.insert_full(encoding);
            numbers.push(number);
            rest = &rest[encoding.len()..];
        }
        runs.push((name, base + start as u64, numbers));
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
    listing.reserve(80 * runs.iter().map(|(.., numbers)| numbers.len()).sum::<usize>());
    for (name, mut address, numbers) in runs {
        writeln!(listing, "\n{address:016x} <{name}>:").ok()?;
        for number in numbers {
            let branch = with_label(texts[number], distinct[number], (address - base) as usize, labels);
            listing.extend(branch.as_deref().unwrap_or(texts[number]).as_bytes());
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
