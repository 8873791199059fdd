//! Parts a text that holds code for several targets, as clang writes for several `--offload-arch`.

use super::declared::target_of_triple;
use super::lex::{Item, split_name};
use crate::{Error, Result};
use itertools::Itertools;

const BUNDLE_START: &str = "__CLANG_OFFLOAD_BUNDLE____START__";

type Items<'t> = Vec<(u32, Item<'t>)>;

/// The target that an item names.
fn named_target(item: Item) -> Option<String> {
    let Item::Directive(name, arguments) = item else { return None };
    let is_target = [".amdgcn_target", ".amd_amdgpu_isa"].iter().any(|it| it.eq_ignore_ascii_case(name));
    is_target.then(|| split_name(arguments).0.to_ascii_lowercase())
}

/// The id of the entry of a bundle that starts at an item.
fn entry_id(item: Item<'_>) -> Option<&str> {
    let Item::Comment(text) = item else { return None };
    text.trim_start_matches(['#', ';', '/', ' ']).strip_prefix(BUNDLE_START).map(str::trim)
}

/// The items of each target. Entries of a bundle that are for the host are left out.
pub(super) fn parted(items: Items<'_>) -> Result<Vec<Items<'_>>> {
    let (mut starts, mut current, mut has_code) = (Vec::new(), None, false);
    for (at, &(line, item)) in items.iter().enumerate() {
        if entry_id(item).is_some() {
            (current, has_code) = (None, false);
            starts.push(at);
        }
        has_code |= matches!(item, Item::Inst(..));
        let Some(target) = named_target(item) else { continue };
        let stated = target_of_triple(&target).ok();
        match &current {
            Some((known, _)) if *known == stated => {}
            Some((_, true)) => {
                return Err(Error::at(line, "the file names several targets, and code stands before the first"));
            }
            Some(_) => {
                current = Some((stated, false));
                starts.push(at);
            }
            None => current = Some((stated, has_code)),
        }
    }
    if starts.is_empty() {
        return Ok(vec![items]);
    }
    let parts = [0].into_iter().chain(starts).chain([items.len()]).tuple_windows().map(|(from, to)| &items[from..to]);
    let ends_wave = |item: Item| matches!(item, Item::Inst(text, _) if text.starts_with("s_endpgm"));
    let is_wanted = |part: &&[(u32, Item)]| {
        let items = || part.iter().map(|&(_, item)| item);
        let is_host = items().next().and_then(entry_id).is_some_and(|id| id.starts_with("host-"));
        items().any(|it| matches!(it, Item::Inst(..)))
            && (!is_host || items().any(|it| named_target(it).is_some() || ends_wave(it)))
    };
    Ok(parts.filter(is_wanted).map(<[_]>::to_vec).collect())
}
