//! Compares all that two files hold besides their code.

use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;
use waitless_ir::{Datum, Format, Inst, Launch, Module, Remark, Trait};

/// The counts of registers in which the descriptors of two files' kernels differ, each by its key, before and after.
/// Whether a kernel may differ so is a matter of its own validation.
struct RaisedCounts(Vec<[String; 3]>);

impl RaisedCounts {
    fn of(before: &Module, after: &Module) -> RaisedCounts {
        let mut counts = Vec::new();
        let pairs = before.functions.iter().zip(&after.functions).filter(|(old, new)| old.name == new.name);
        for (old, new) in
            pairs.map(|(old, new)| (&old.launch, &new.launch)).filter(|(old, new)| old.descriptor != new.descriptor)
        {
            let stated = |launch: &Launch| {
                let fields = Launch::COUNTS.map(|key| (format!(".amdhsa_{key}"), launch.descriptor.get(key).cloned()));
                let used = [(".vgpr_count:", launch.used_vgprs), (".sgpr_count:", launch.used_sgprs)];
                fields.into_iter().chain(used.map(|(key, count)| (key.into(), count.map(|it| it.to_string()))))
            };
            counts.extend(stated(old).zip(stated(new)).filter_map(|((key, old), (_, new))| Some([key, old?, new?])));
        }
        RaisedCounts(counts)
    }

    /// Whether two data differ only in such counts. Each count explains one difference.
    fn explain(&mut self, old: &Datum, new: &Datum) -> bool {
        let [old_text, new_text] = [old, new].map(|it| String::from_utf8_lossy(&it.content));
        let mut key = old.name.as_str();
        old_text.split([' ', '\n']).zip_longest(new_text.split([' ', '\n'])).all(|words| {
            let Some((old, new)) = words.both() else { return false };
            let mut take = || self.0.iter().position(|it| *it == [key, old, new]).map(|at| self.0.swap_remove(at));
            let is_explained = old == new || take().is_some();
            key = if old.is_empty() { key } else { old };
            is_explained
        }) && old_text.lines().count() == new_text.lines().count()
    }
}

/// The first datum that the two do not share, on a line of `after`.
pub fn differing_data(before: &Module, after: &Module) -> Option<Remark> {
    let remark = |line: u32, reason: String| Remark { line: line.max(1), reason };
    let differs = |new: &Datum| remark(new.line, format!("{} is not what it is in BEFORE", new.name));
    if before.source.format == Format::Mir {
        return differing_keys(before, after);
    }
    let mut counts = RaisedCounts::of(before, after);
    before.data.iter().zip_longest(&after.data).find_map(|pair| match pair {
        EitherOrBoth::Both(old, new) if old.name == new.name => {
            (old.content != new.content && !counts.explain(old, new)).then(|| differs(new))
        }
        EitherOrBoth::Both(old, new) => {
            Some(remark(new.line, format!("this is {}, where BEFORE has {}", new.name, old.name)))
        }
        EitherOrBoth::Left(old) => Some(remark(after.source.line_count(), format!("AFTER lacks {}", old.name))),
        EitherOrBoth::Right(new) => Some(remark(new.line, format!("BEFORE lacks {}", new.name))),
    })
}

/// MIR that is written by hand leaves out most keys, and llc prints them all. So a key that only one side has counts
/// only if it changes how the code runs.
fn differing_keys(before: &Module, after: &Module) -> Option<Remark> {
    let [old, new] =
        [before, after].map(|it| it.data.iter().map(|it| (it.name.as_str(), it)).collect::<FxHashMap<_, _>>());
    let both_have = |name: &str| old.contains_key(name) && new.contains_key(name);
    let matters = |datum: &Datum| {
        let (words, value) = (datum.name.split(' ').collect_vec(), String::from_utf8_lossy(&datum.content));
        match words[..] {
            [.., "machineFunctionInfo", "mode", _] => value == "false",
            [.., "machineFunctionInfo", "ldsSize" | "gdsSize"] | [.., "frameInfo", "stackSize"] => value != "0",
            [function, "attribute", ..] => both_have(&format!("{function} signature")),
            ["the", "module's", "flag", ..] => both_have("the module's assembly"),
            ["the", "module's", "assembly"] => !value.is_empty(),
            _ => words.iter().any(|it| ["stack", "fixedStack", "constants", "jumpTable"].contains(it)),
        }
    };
    // Without any such key, llc takes the values from the IR.
    let states_info = |datum: &Datum| {
        let function = datum.name.split(' ').next().unwrap_or_default();
        old.keys().any(|it| it.starts_with(&format!("{function} machineFunctionInfo")))
    };
    let changed = after.data.iter().find(|it| match old.get(it.name.as_str()) {
        Some(old) => old.content != it.content,
        None if it.name.contains("machineFunctionInfo") => matters(it) && states_info(it),
        None => matters(it) && (it.name.contains(" attribute ") || it.name.starts_with("the module's")),
    });
    let lost = || before.data.iter().find(|it| !new.contains_key(it.name.as_str()) && matters(it));
    let changed =
        changed.map(|it| Remark { line: it.line.max(1), reason: format!("{} is not what it is in BEFORE", it.name) });
    changed.or_else(|| lost().map(|it| Remark { line: 1, reason: format!("AFTER lacks {}", it.name) }))
}

/// A vector instruction that two listings or code objects show as the same text, though its bits differ. A disassembler hides some.
pub fn hidden_bits(before: &Module, after: &Module) -> Option<Remark> {
    fn encoded(line: &str) -> Option<(&str, &str)> {
        let (text, comment) = line.trim().rsplit_once("// ").filter(|(text, _)| text.starts_with("v_"))?;
        Some((text.trim_end(), comment.split_once(':')?.1))
    }
    if [before, after].iter().any(|it| !matches!(it.source.format, Format::Listing | Format::Object)) {
        return None;
    }
    let [old, new] = [before, after].map(|it| String::from_utf8_lossy(it.source.bytes()));
    let known = old.lines().filter_map(encoded).unique().into_group_map();
    let is_new =
        |line: &str| encoded(line).is_some_and(|(text, bits)| known.get(text).is_some_and(|it| !it.contains(&bits)));
    let reason = "this reads like an instruction of BEFORE, but has other bits".into();
    (1..).zip(new.lines()).find(|(_, text)| is_new(text)).map(|(line, _)| Remark { line, reason })
}

/// A line that counts bytes of code, if either has one and their code differs.
pub fn miscounted_bytes(before: &Module, after: &Module) -> Option<Remark> {
    let counting = [before, after].map(|it| it.functions.iter().find_map(|it| it.counts_bytes));
    let line = counting[0].or(counting[1])?;
    // All waits and nops have one size.
    let is_alike = |old: &Inst, new: &Inst| old.same_as(new) || old.opcode == new.opcode && old.is(Trait::Sopp);
    let [old, new] = [before, after].map(|it| it.functions.iter().flat_map(|it| &it.insts));
    let is_kept = counting.iter().all(Option::is_some)
        && old.zip_longest(new).all(|it| it.both().is_some_and(|(old, new)| is_alike(old, new)));
    let reason = "this takes an address at some number of bytes from an instruction, so no code may move; use a label";
    (!is_kept).then(|| Remark { line, reason: reason.into() })
}
