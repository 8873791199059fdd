//! The parts of a file that can be read by themselves.

use super::content::Content;
use super::kind::Kind;
use crate::object::pieces;
use crate::{Result, TargetHint};
use itertools::Itertools;
use std::borrow::Cow;

/// A text or a code object that can be read by itself.
#[derive(Clone, Debug)]
pub struct Part<'b> {
    /// The file's name, and for code within a container, which of its members or entries it is.
    pub name: String,
    pub(super) content: Content<'b>,
    /// For code within a container, what that says of its target.
    pub(crate) listed_for: Option<TargetHint>,
    pub(crate) piece: Option<pieces::Piece>,
}

impl<'b> Part<'b> {
    pub(super) fn whole(name: &str, bytes: &'b [u8]) -> Self {
        Part { name: name.to_owned(), content: Content::Plain(bytes), listed_for: None, piece: None }
    }

    /// Whether it is all of its file.
    pub fn is_whole(&self) -> bool {
        self.listed_for.is_none()
    }

    /// Calls `work` with runs of its functions that have about `size` bytes of code each, or else with itself.
    pub fn in_pieces<T>(&self, size: u64, work: impl FnOnce(&[Part]) -> T) -> Result<T> {
        let bytes = self.bytes().map_err(|error| error.in_file(&self.name))?;
        let (name, listed_for) = (&self.name, &self.listed_for);
        let part =
            |piece| Part { name: name.clone(), content: Content::Plain(&bytes), listed_for: listed_for.clone(), piece };
        let pieces = if is_code_object(&bytes) { pieces::cut(&bytes, size) } else { Ok(None) };
        Ok(match pieces.map_err(|error| error.in_file(name))? {
            Some(pieces) => work(&pieces.into_iter().map(Some).map(part).collect_vec()),
            None => work(&[part(None)]),
        })
    }

    /// Its bytes, which are a code object or meant as text.
    pub(crate) fn bytes(&self) -> Result<Cow<'b, [u8]>> {
        let bytes = self.content.bytes()?;
        match Kind::of(&bytes) {
            Kind::CodeObject | Kind::Text => Ok(bytes),
            // The reader of text says where its first NUL is.
            Kind::Unknown if self.is_whole() => Ok(bytes),
            other => Err(other.refusal()),
        }
    }
}

pub(crate) fn is_code_object(bytes: &[u8]) -> bool {
    Kind::of(bytes) == Kind::CodeObject
}

/// The GPU code of a file.
#[derive(Debug, Default)]
pub struct Contents<'b> {
    /// What is to be read.
    pub parts: Vec<Part<'b>>,
    /// The targets of the code that does not run on the user's processor.
    pub left_out: Vec<String>,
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
