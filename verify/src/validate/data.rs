//! Compares all that two files hold besides their code.

use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;
use waitless_ir::{Datum, Format, Module, Remark};

/// The first datum that the two do not share, on a line of `after`.
pub fn differing_data(before: &Module, after: &Module) -> Option<Remark> {
    let remark = |line: u32, reason: String| Remark { line: line.max(1), reason };
    let differs = |new: &Datum| remark(new.line, format!("{} is not what it is in BEFORE", new.name));
    if before.source.format == Format::Mir {
        // MIR that is written by hand leaves out most keys.
        let known: FxHashMap<&str, &[u8]> = before.data.iter().map(|it| (it.name.as_str(), &it.content[..])).collect();
        return after
            .data
            .iter()
            .find(|it| known.get(it.name.as_str()).is_some_and(|old| *old != it.content))
            .map(differs);
    }
    before.data.iter().zip_longest(&after.data).find_map(|pair| match pair {
        EitherOrBoth::Both(old, new) if old.name == new.name => (old.content != new.content).then(|| differs(new)),
        EitherOrBoth::Both(old, new) => {
            Some(remark(new.line, format!("this is {}, where BEFORE has {}", new.name, old.name)))
        }
        EitherOrBoth::Left(old) => Some(remark(after.source.line_count(), format!("AFTER lacks {}", old.name))),
        EitherOrBoth::Right(new) => Some(remark(new.line, format!("BEFORE lacks {}", new.name))),
    })
}
