//! Writes a kernel's new counts of registers into its descriptor and its metadata.

use super::lines::{Edit, Edits};
use crate::{Error, Function, Launch, Module, Reg, Result, Source};
use regex::bytes::Regex;
use std::sync::LazyLock;

/// A line with another number behind its first word, or behind the name that it sets.
pub(super) fn renumbered(line: &[u8], number: u32) -> Vec<u8> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\s,])[0-9]\w*").expect("a valid pattern"));
    NUMBER.replace(line, format!("${{1}}{number}").as_bytes()).into_owned()
}

/// The line of a key in the kernel's entry of the metadata that starts on line `first`.
fn metadata_line(source: &Source, first: u32, kernel: &str, key: &str) -> Option<u32> {
    let column = |line: u32| source.line(line).find(|letter| letter != ' ' && letter != '-').unwrap_or(usize::MAX);
    let value = |line: u32, key: &str| {
        let text = source.line(line);
        Some(text.get(column(line)..)?.strip_prefix(key)?.trim().trim_matches(['"', '\'']).to_owned())
    };
    let symbol = (first..=source.line_count()).find(|&line| value(line, ".symbol:") == Some(format!("{kernel}.kd")))?;
    let own = column(symbol);
    let opens = |line: u32| column(line) < own || column(line) == own && source.line(line)[..own].contains('-');
    let start = (first..=symbol).rev().find(|&line| opens(line))?;
    let mut entry = (start..=source.line_count()).take_while(|&line| line == start || !opens(line));
    entry.find(|&line| column(line) == own && value(line, key).is_some())
}

pub(super) fn edits(module: &Module, old: &Function, new: &Function) -> Result<Edits> {
    let (source, mut numbers) = (&module.source, Vec::new());
    let lacks = |key: &str| Error::at(old.line, format!("no line of its own states the kernel's {key}"));
    let is_start = |it: &&crate::Datum| it.name.starts_with(".amdhsa_kernel") && it.content == old.name.as_bytes();
    let descriptor = module.data.iter().skip_while(|it| !is_start(it));
    for key in
        Launch::COUNTS.into_iter().filter(|&key| old.launch.descriptor.get(key) != new.launch.descriptor.get(key))
    {
        let line = descriptor.clone().find(|it| it.name.starts_with(&format!(".amdhsa_{key}"))).map(|it| it.line);
        let number = new.launch.descriptor.get(key).and_then(|it| it.parse().ok());
        numbers.push(line.zip(number).ok_or_else(|| lacks(key))?);
    }
    let used = |it: &Function| [(".vgpr_count:", it.launch.used_vgprs), (".sgpr_count:", it.launch.used_sgprs)];
    for (_, (key, number)) in used(old).into_iter().zip(used(new)).filter(|(old, new)| old != new) {
        let metadata = module.data.iter().find(|it| it.name.starts_with(".amdgpu_metadata"));
        let line = metadata.and_then(|it| metadata_line(source, it.line, &old.name, key));
        numbers.push(line.zip(number).ok_or_else(|| lacks(key))?);
    }
    // llc also gives the counts names, behind the descriptor. One that something uses is a datum, and stays.
    let first = descriptor.clone().next().map_or(0, |it| it.line);
    let last = module.functions.iter().map(|it| it.line).filter(|&it| it > first).min().unwrap_or(source.line_count());
    for (name, file) in [("num_vgpr", Reg::VGPRS), ("numbered_sgpr", Reg::SGPRS)] {
        let (start, count) = (format!(".set {}.{name}, ", old.name), new.named_registers(file));
        let is_lower = |&line: &u32| {
            source
                .line(line)
                .trim()
                .strip_prefix(&start)
                .and_then(|it| it.parse::<u32>().ok())
                .is_some_and(|it| it < count)
        };
        let line = (first..=last).find(is_lower).filter(|&line| module.data.iter().all(|it| it.line != line));
        numbers.extend(line.map(|line| (line, count)));
    }
    Ok(numbers.into_iter().map(|(line, number)| (line, Edit { number: Some(number), ..Edit::default() })).collect())
}
