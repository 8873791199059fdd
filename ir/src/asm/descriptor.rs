//! The text of kernel descriptors, kept so that two files' can be compared.

use super::lex::{Item, split_name};
use super::number::integer;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// For each kernel, the value of each field that its descriptor states. Plain numbers are given in decimal.
pub(super) fn descriptors<'t>(items: &[(u32, Item<'t>)]) -> FxHashMap<&'t str, BTreeMap<String, String>> {
    let mut found: FxHashMap<&str, BTreeMap<String, String>> = FxHashMap::default();
    let mut set = |kernel: &'t str, key: &str, value: &str| {
        let value = integer(value.trim()).map_or_else(|| value.trim().to_owned(), |number| number.to_string());
        found.entry(kernel).or_default().insert(key.trim().to_owned(), value);
    };
    let (mut kernel, mut label) = ("", "");
    for &(_, item) in items {
        match item {
            Item::Label(name) if !name.starts_with(".L") => label = name,
            Item::Directive(name, arguments) if name != ".loc" => match name.to_ascii_lowercase().as_str() {
                ".amdhsa_kernel" => kernel = split_name(arguments).0,
                ".end_amdhsa_kernel" => kernel = "",
                ".amd_kernel_code_t" => arguments
                    .lines()
                    .filter_map(|it| it.split_once('='))
                    .for_each(|(key, value)| set(label, key, value)),
                name => name.strip_prefix(".amdhsa_").into_iter().for_each(|key| set(kernel, key, arguments)),
            },
            _ => {}
        }
    }
    found
}
