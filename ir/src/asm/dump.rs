//! What `llvm-objdump` prints besides code, if it is asked for headers, symbols or all sections.

use super::Declared;
use super::lex::{lines, listed_symbol};
use crate::text::regex;
use regex::Regex;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

const BANNER: &str = "file format elf64-amdgpu";
const HEADING: &str = "Disassembly of section ";
/// The sections that hold no code. A name that ends in `.` or `_` stands for all that start with it.
#[rustfmt::skip]
const DATA_SECTIONS: [&str; 26] = [
    ".note", ".note.", ".dynsym", ".dynstr", ".dynamic", ".gnu.", ".hash", ".rodata", ".rodata.", ".data", ".data.", ".bss",
    ".bss.", ".relro_padding", ".comment", ".symtab", ".shstrtab", ".strtab", ".debug_", ".eh_frame", ".got", ".rela.",
    ".llvm_addrsig", ".AMDGPU.", ".init_array", ".fini_array",
];
const OPEN_ENDINGS: [char; 2] = ['.', '_'];

/// A row of `-h`: the name and the type.
static SECTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*\d+ (\S+)\s+[0-9a-f]{8,} (?:[0-9a-f]{16} ?)+(.*)$"));
/// A row of `-t`: the address, the binding, the type, the section, the size and the name.
static SYMBOL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^([0-9a-f]{16}) (.).{5}(.) (\S+)\s+([0-9a-f]{16})\s+(?:\.(?:protected|hidden|internal) )?(.+)$")
});

pub(crate) fn is_dump(text: &str) -> bool {
    lines(text)
        .take(100)
        .any(|line| line.trim_end().ends_with(BANNER) && !line.contains([';', '#']) && !line.contains("//"))
}

/// The listing with all but its code and its descriptors blanked, and what its table of symbols declares.
///
/// Of the names that a place has, a listing shows any one. Here a function has its own.
pub(crate) fn code_of(text: &str) -> (String, Declared) {
    let (mut code, mut declared) = (String::with_capacity(text.len()), Declared::default());
    let (mut is_code, mut functions) = (FxHashMap::default(), FxHashMap::default());
    // Unless it is asked for all sections, `llvm-objdump` lists only those of code, whatever their names.
    let lists_all = [".strtab:", ".dynsym:", ".note:"].iter().any(|it| text.contains(&format!("{HEADING}{it}")))
        || text.contains(".kd>:");
    // The section that is being listed, and whether it holds code. There is none within the headers.
    let mut section = Some(("", true));
    for line in lines(text).map(str::trim_end) {
        if line.ends_with(BANNER) {
            (section, is_code, functions) = Default::default();
        } else if let Some(name) = line.strip_prefix(HEADING).and_then(|it| it.strip_suffix(':')) {
            let is_named = |it: &&str| name == *it || it.ends_with(OPEN_ENDINGS) && name.starts_with(it);
            let by_name = || !(lists_all && DATA_SECTIONS.iter().any(is_named));
            section = Some((name, is_code.get(name).copied().unwrap_or_else(by_name)));
        } else if listed_symbol(line).is_some() && section.is_none() {
            section = Some(("", true));
        }
        match section {
            Some((section, true)) => {
                let address = listed_symbol(line).and(line.split_once(' ')).map(|(address, _)| address);
                let named =
                    address.and_then(|address| Some(format!("{address} <{}>:", functions.get(&(section, address))?)));
                code += named.as_deref().unwrap_or(line);
            }
            Some(_) if [".amdhsa_", ".end_amdhsa_"].iter().any(|it| line.trim_start().starts_with(it)) => code += line,
            Some(_) => {}
            None => {
                if let Some((_, [name, kind])) = SECTION.captures(line).map(|it| it.extract()) {
                    *is_code.entry(name).or_default() |= kind.contains("TEXT");
                } else if let Some((_, [address, binding, kind, section, size, name])) =
                    SYMBOL.captures(line).map(|it| it.extract())
                {
                    let [start, size] = [address, size].map(|it| u64::from_str_radix(it, 16).unwrap_or(0));
                    declared.exported.extend((binding != "l").then(|| name.to_owned()));
                    if kind == "F" {
                        declared.function(name).end = (size > 0).then(|| start.wrapping_add(size));
                        functions.insert((section, address), name);
                        is_code.insert(section, true);
                    } else if binding != "l" {
                        functions.entry((section, address)).or_insert(name);
                    }
                } else if line.contains("// ") {
                    // An instruction is never dropped, wherever it stands.
                    code += line;
                }
            }
        }
        code.push('\n');
    }
    (code, declared)
}
