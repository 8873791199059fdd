//! The parts of a file that can be read by themselves.

use super::content::Content;
use super::kind::Kind;
use crate::object::Outline;
use crate::object::pieces::Piece;
use crate::{Result, TargetHint};
use std::borrow::Cow;

/// A text or a code object that can be read by itself.
#[derive(Clone, Debug)]
pub struct Part<'b> {
    /// The file's name, and for code within a container, which of its members or entries it is.
    pub name: String,
    pub(super) content: Content<'b>,
    /// For code within a container, what that says of its target.
    pub(crate) listed_for: Option<TargetHint>,
    /// For a code object that has been opened: what it declares, and the piece that is meant unless all of it is.
    pub(crate) opened: Option<(&'b Outline<'b>, Option<Piece>)>,
}

impl<'b> Part<'b> {
    /// All of a file that is one text or one code object.
    pub fn whole(name: &str, bytes: &'b [u8]) -> Self {
        Part { name: name.to_owned(), content: Content::Plain(bytes), listed_for: None, opened: None }
    }

    /// Whether it is all of its file.
    pub fn is_whole(&self) -> bool {
        self.listed_for.is_none()
    }

    /// How many functions its symbols name, if it is a piece of a code object.
    pub fn expected_functions(&self) -> usize {
        self.opened.as_ref().and_then(|(outline, piece)| Some(outline.functions_in(piece.as_ref()?))).unwrap_or(0)
    }

    /// Whether it is a code object, and no text.
    pub fn is_code_object(&self) -> bool {
        self.bytes().is_ok_and(|it| is_code_object(&it))
    }

    /// The same part, whose bytes are now at hand.
    pub(crate) fn unpacked<'u>(&self, bytes: &'u [u8], opened: Option<(&'u Outline<'u>, Option<Piece>)>) -> Part<'u> {
        Part { name: self.name.clone(), content: Content::Plain(bytes), listed_for: self.listed_for.clone(), opened }
    }

    /// Its bytes, which are a code object or meant as text.
    pub fn bytes(&self) -> Result<Cow<'b, [u8]>> {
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
