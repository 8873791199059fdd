//! Finds all GPU code in a file: in bundles, offloading binaries, host files and archives, however they are nested.
//!
//! Nothing is dropped. Code that cannot be read becomes a part that fails to load, so that it hides no other, and code
//! that does not run on the user's processor is listed as left out.

mod bundle;
mod compressed;
mod content;
mod kind;
mod offloading;
mod part;
mod search;
mod streams;
mod text;

pub(crate) use part::is_code_object;
pub use part::{Contents, Part};
pub use search::Holds;
pub(crate) use search::holds;

use crate::{Error, Result, TargetHint};
use content::Content;
use itertools::Itertools;
use kind::Kind;
use search::Search;

/// The code of a file that the user has named. Within a container, `gpu` picks what runs on it.
pub(crate) fn contents<'b>(name: &str, bytes: &'b [u8], gpu: &TargetHint) -> Result<Contents<'b>> {
    let mut search = Search::new(gpu, 0);
    search.named(name, bytes);
    let Contents { parts, left_out } = search.found;
    let left_out = left_out.into_iter().unique().collect_vec();
    let absent = match (&parts[..], Kind::of(bytes)) {
        ([Part { content: Content::Refused(error), name, .. }], _) => return Err(error.clone().in_file(name)),
        ([_, ..], _) => return Ok(Contents { parts, left_out }),
        _ if !left_out.is_empty() => format!("it holds no code for {}, only for {}", gpu.id(), left_out.join(", ")),
        (_, Kind::Unknown) => return Ok(Contents { parts: vec![Part::whole(name, bytes)], left_out }),
        (_, Kind::Spirv) => return Err(Kind::Spirv.refusal()),
        (_, Kind::Host) => "this ELF file is not for an AMD GPU, and has no section with code for one".to_owned(),
        _ => "it holds no code for an AMD GPU".to_owned(),
    };
    Err(Error::new(absent))
}
