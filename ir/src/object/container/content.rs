//! The bytes of an entry of a container, which are unpacked only when they are read.

use super::compressed::Packed;
use crate::{Error, Result};
use std::borrow::Cow;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(super) enum Content<'b> {
    Plain(&'b [u8]),
    /// From a packed file, or one that a thin archive names: its offset and its size in a temporary file.
    Spilled(Arc<File>, u64, usize),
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
            Content::Spilled(file, offset, size) => {
                let mut bytes = vec![0; *size];
                file.read_exact_at(&mut bytes, *offset).map(|()| bytes.into()).map_err(no_room)
            }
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

fn no_room(error: std::io::Error) -> Error {
    Error::new(format!("cannot keep its code in a temporary file: {error}"))
}

/// Keeps the code of a packed file on disk, as a wheel may unpack to more than memory holds.
#[derive(Default)]
pub(super) struct Spill(Option<Arc<File>>);

impl Spill {
    pub fn keep(&mut self, content: &Content) -> Content<'static> {
        if let Content::Spilled(file, offset, size) = content {
            return Content::Spilled(file.clone(), *offset, *size);
        }
        content.bytes().and_then(|bytes| self.append(&bytes).map_err(no_room)).unwrap_or_else(Content::Refused)
    }

    fn append(&mut self, bytes: &[u8]) -> std::io::Result<Content<'static>> {
        let mut file = self.0.clone().map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
        self.0 = Some(file.clone());
        let offset = file.stream_position()?;
        file.write_all(bytes).map(|()| Content::Spilled(file, offset, bytes.len()))
    }
}
