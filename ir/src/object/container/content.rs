//! The bytes of an entry of a container, which are unpacked only when they are read.

use super::compressed::Packed;
use crate::{Error, Result};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(super) enum Content<'b> {
    Plain(&'b [u8]),
    /// From a file that a thin archive names.
    Owned(Arc<[u8]>),
    Compressed(Packed<'b>),
    /// One target's lines of a bundle of texts.
    Excerpt(&'b [u8], Range<usize>),
    Refused(Error),
}

/// One file in a bundle or an offloading binary.
pub(super) struct Entry<'b> {
    /// What it is for, such as `hipv4-amdgcn-amd-amdhsa--gfx942`.
    pub id: String,
    pub content: Content<'b>,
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
