//! The record of an expansion: which use of which macro has made each line of the plain text.

use crate::{Source, TargetHint, Tools};
use std::sync::Arc;

/// Where a line is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Home {
    /// Its place in [`Expansion::included`]; none for the file that was given.
    pub file: Option<usize>,
    pub line: u32,
}

/// A line of a file or a body, with the arguments of the macros around it filled in.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub home: Home,
    pub text: String,
}

/// One line of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub frame: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    /// A use of the macro with this place in [`Expansion::definitions`].
    Macro(usize),
    /// One of the passes through a `.rept`, `.irp` or `.irpc`, counted from 0.
    Repetition(usize),
}

/// One pass through a file or a body. The first frame is that of the file that was given.
#[derive(Debug)]
pub(super) struct Frame {
    pub kind: Kind,
    /// The line that uses, repeats or includes it.
    pub caller: Option<Step>,
    pub lines: Arc<[Line]>,
}

#[derive(Debug)]
pub(super) struct Definition {
    pub name: String,
    /// Its `.macro` line, behind which its body stands.
    pub heading: Step,
    pub body: Arc<[Line]>,
}

#[derive(Debug, Default)]
pub(super) struct Expansion {
    pub included: Vec<Source>,
    pub definitions: Vec<Definition>,
    pub frames: Vec<Frame>,
    /// What has made each line of the plain text; nothing for the symbols of the command line.
    pub origins: Vec<Option<Step>>,
    /// What it was expanded with, so that an edited file can be expanded alike.
    pub hint: TargetHint,
    pub tools: Tools,
}

impl Expansion {
    pub fn line(&self, step: Step) -> &Line {
        &self.frames[step.frame].lines[step.index]
    }

    pub fn origin(&self, plain_line: u32) -> Option<Step> {
        *self.origins.get(plain_line.checked_sub(1)? as usize)?
    }

    /// A step, and then each that has led to it.
    pub fn chain(&self, step: Step) -> impl Iterator<Item = Step> {
        std::iter::successors(Some(step), |it| self.frames[it.frame].caller)
    }

    /// The file of a line, where `given` is the one that was expanded.
    pub fn file<'s>(&'s self, home: Home, given: &'s Source) -> &'s Source {
        home.file.map_or(given, |at| &self.included[at])
    }
}
