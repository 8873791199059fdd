//! Finds all GPU code in a file: in bundles, offloading binaries, host files and archives, however they are nested.
//!
//! Nothing is dropped. Code that cannot be read becomes a part that fails to load, so that it hides no other, and code
//! that does not run on the user's processor is listed as left out.

mod bundle;
mod kind;
mod offloading;
mod probe;
mod search;
mod text;

pub(super) use kind::Kind;
pub use probe::Holds;
pub(crate) use probe::holds;

use super::Part;
use crate::{Error, Result, TargetHint};
use itertools::Itertools;
use search::Search;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// How many files may be within each other.
const DEEPEST: usize = 8;
const TOO_DEEP: &str = "its archives are nested too deeply";

/// The GPU code of a file.
#[derive(Debug, Default)]
pub struct Contents<'b> {
    /// What is to be read.
    pub parts: Vec<Part<'b>>,
    /// The targets of the code that does not run on the user's processor.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Content<'b> {
    Plain(&'b [u8]),
    /// From a file that a thin archive names.
    Owned(Arc<[u8]>),
    Compressed(bundle::Packed<'b>),
    /// One target's lines of a bundle of texts.
    Excerpt(&'b [u8], Range<usize>),
    Refused(Error),
}

/// One file in a bundle or an offloading binary.
struct Entry<'b> {
    /// What it is for, such as `hipv4-amdgcn-amd-amdhsa--gfx942`.
    id: String,
    content: Content<'b>,
}

impl<'b> Content<'b> {
    pub fn bytes(&self) -> Result<Cow<'b, [u8]>> {
        match self {
            Content::Plain(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Owned(bytes) => Ok(bytes.to_vec().into()),
            Content::Compressed(packed) => packed.unpack().map(Cow::Owned),
            Content::Excerpt(text, range) => {
                // Each line keeps its number.
                let earlier = text[..range.start].iter().filter(|&&byte| byte == b'\n');
                Ok(earlier.chain(&text[range.clone()]).copied().collect())
            }
            Content::Refused(error) => Err(error.clone()),
        }
    }
}

impl<'b> Part<'b> {
    fn whole(name: &str, bytes: &'b [u8]) -> Self {
        Part { name: name.to_owned(), content: Content::Plain(bytes), listed_for: None, piece: None }
    }
}

impl Contents<'_> {
    /// The same with a bundle of texts as one part, as only all of a text can be written back.
    pub fn unsplit(self) -> Self {
        match self.parts.first() {
            Some(Part { name, content: Content::Excerpt(text, _), .. }) => {
                Contents { parts: vec![Part::whole(name, text)], left_out: Vec::new() }
            }
            _ => self,
        }
    }
}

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
