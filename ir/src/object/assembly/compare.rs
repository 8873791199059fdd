//! Confirms that an object which was assembled from a text is the one that the text was written for.

use super::references::{Linked, References, table_entry};
use crate::object::layout::{self, Place};
use crate::object::outline::Outline;
use crate::{Datum, Error, Result};
use itertools::Itertools;
use object::ObjectSection;

/// What a distance leads to, in words that do not depend on where the linker has put the sections.
fn target(outline: &Outline, linked: &Linked) -> Option<String> {
    let place = linked.target(&outline.file)?;
    let section = place.section(&outline.file)?;
    Some(match table_entry(outline, place) {
        Some(entry) => format!("the address of {}{:+}", entry.symbol, entry.addend),
        None => format!("{}+{}", section.name().ok()?, place.address - section.address()),
    })
}

/// The data but for the offset table, whose order the linker chooses. The code's uses of that are compared instead.
fn data(outline: &Outline) -> Vec<Datum> {
    let all = crate::object::data(outline.file.data()).into_iter().filter(|it| !it.name.ends_with(" .got"));
    all.sorted_by(|this, that| this.name.cmp(&that.name)).collect()
}

/// Fails unless `bytes` has the object's code, data, symbols, descriptors and notes.
pub(super) fn confirm(old: &Outline, references: &References, bytes: &[u8]) -> Result<()> {
    let new = &Outline::new(bytes, old.user.clone())?;
    let differs = |what: &str| Err(Error::new(format!("{what} would not be the same")));
    for pair in layout::code_sections(&old.file).zip_longest(layout::code_sections(&new.file)) {
        let Some((this, that)) = pair.both().filter(|(this, that)| this.name() == that.name()) else {
            return differs("the sections of code");
        };
        let [mut old_code, mut new_code] = [&this, &that].map(|it| it.data().unwrap_or_default().to_vec());
        let offset = |place: Place| (place.address - this.address()) as usize;
        let moved = |place: Place| Place::start_of(&that).plus(offset(place) as i64);
        for linked in references.linked.iter().filter(|it| it.base.section == this.index().0) {
            if target(old, linked)
                != target(new, &Linked { base: moved(linked.base), fields: linked.fields.map(moved) })
            {
                return differs(&format!("the address that is made at {:#x}", linked.base.address));
            }
            for code in [&mut old_code, &mut new_code] {
                linked
                    .fields
                    .iter()
                    .for_each(|&it| code.iter_mut().skip(offset(it)).take(4).for_each(|byte| *byte = 0));
            }
        }
        if let Some(at) =
            old_code.iter().zip_longest(&new_code).position(|it| it.both().is_none_or(|(old, new)| old != new))
        {
            return differs(&format!("the code at {:#x}", this.address() + at as u64));
        }
    }
    let is_same = |this: &Datum, that: &Datum| (&this.name, &this.content) == (&that.name, &that.content);
    let differing = data(old)
        .into_iter()
        .zip_longest(data(new))
        .find(|it| it.as_ref().both().is_none_or(|(this, that)| !is_same(this, that)));
    differing
        .map_or(Ok(()), |it| differs(&it.reduce(|this, that| if this.name <= that.name { this } else { that }).name))
}
