//! Carries edits of the plain text back into the file with macros.
//!
//! An edit that most uses of a macro share goes into its body. What stands before the first instruction of a use goes
//! before the use. Any other use with an edit is written out, one level deep, and a repetition is cut into runs of equal
//! passes. The result counts only if it expands to the edited text. If it does not, that text itself is the result.

use super::expander::{Statement, expand};
use super::expansion::{Expansion, Kind, Line, Step};
use crate::asm::lex::{self, Item};
use crate::print::lines::{Edit, Edits, Lines};
use crate::{Format, Result, Source};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The edits of a frame's lines, by their indices.
type Patch = BTreeMap<usize, Edit>;

pub(super) fn folded(expansion: &Expansion, given: &Source, plain: &Source, edits: Edits) -> Result<Vec<u8>> {
    let presets = expansion.origins.iter().take_while(|it| it.is_none()).count();
    let edited = Source::new(&given.name, Format::Asm, Lines::new(plain)?.render(edits.clone()));
    let expands_alike = |bytes: &Vec<u8>| {
        let again = expand(&Source::new(&given.name, Format::Asm, bytes.clone()), &expansion.hint, &expansion.tools);
        again.is_ok_and(|(text, _)| statements(&text).is_some_and(|it| Some(it) == statements(&edited.text())))
    };
    let written_out =
        || (presets as u32 + 1..=edited.line_count()).flat_map(|it| edited.raw_line(it)).copied().collect();
    Ok(Folder::new(expansion, edits).and_then(|it| it.file(given)).filter(expands_alike).unwrap_or_else(written_out))
}

/// All that a text says to the assembler.
fn statements(text: &str) -> Option<Vec<String>> {
    let said = |(_, item)| match item {
        Item::Comment(_) => None,
        Item::Inst(code, _) => Some(code.split_whitespace().collect()),
        other => Some(format!("{other:?}").replace("\\r", "").replace("\\t", "").replace(' ', "")),
    };
    Some(lex::items(&lex::without_block_comments(text).ok()?).ok()?.into_iter().filter_map(said).collect())
}

/// Some lines with a patch applied.
fn patched(lines: &[Line], patch: &Patch) -> Vec<String> {
    let text: String = lines.iter().flat_map(|it| [&it.text, "\n"]).collect();
    let source = Source::new("", Format::Asm, text.into_bytes());
    let edits = patch.iter().map(|(&index, edit)| (index as u32 + 1, edit.clone())).collect();
    let text = Lines::new(&source).map(|it| it.render(edits)).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
}

/// Whether a patch of one pass through a body can be made to the body as it is written.
fn fits(patch: &Patch, pass: &[Line], body: &[Line]) -> bool {
    patch.iter().all(|(&index, edit)| {
        let only_adds = edit.replacement.is_none() && edit.number.is_none();
        pass[index].text == body[index].text || only_adds && Statement::of(&pass[index].text).labels.is_empty()
    })
}

struct Folder<'e> {
    expansion: &'e Expansion,
    /// The edits of the lines that each frame has handed on as they are.
    own: FxHashMap<usize, Patch>,
    /// The frames that each frame's lines have entered, in their order.
    entered: FxHashMap<usize, Vec<usize>>,
    uses: FxHashMap<usize, Vec<usize>>,
    patches: FxHashMap<usize, Patch>,
    /// The patch that each macro's body gets.
    bodies: FxHashMap<usize, Patch>,
    /// Whether some macro counts the uses of all, so that none may go.
    counts_uses: bool,
}

impl<'e> Folder<'e> {
    fn new(expansion: &'e Expansion, edits: Edits) -> Option<Self> {
        let (mut own, mut entered, mut uses): (FxHashMap<_, Patch>, FxHashMap<_, Vec<_>>, FxHashMap<_, Vec<_>>) =
            Default::default();
        for (line, edit) in edits {
            let Step { frame, index } = expansion.origin(line)?;
            own.entry(frame).or_default().insert(index, edit);
        }
        for (at, frame) in expansion.frames.iter().enumerate() {
            frame.caller.into_iter().for_each(|caller| entered.entry(caller.frame).or_default().push(at));
            if let Kind::Macro(definition) = frame.kind {
                uses.entry(definition).or_default().push(at);
            }
        }
        let counts_uses = expansion.definitions.iter().flat_map(|it| &*it.body).any(|it| it.text.contains("\\@"));
        Some(Folder {
            expansion,
            own,
            entered,
            uses,
            patches: Default::default(),
            bodies: Default::default(),
            counts_uses,
        })
    }

    fn file(mut self, given: &Source) -> Option<Vec<u8>> {
        let (mut patch, lines) = (self.patch(0), Lines::new(given).ok()?);
        for (&definition, body) in &self.bodies {
            let first = self.expansion.definitions[definition].heading.index + 1;
            patch.extend(body.iter().map(|(index, edit)| (first + index, edit.clone())));
        }
        let placed = |(index, mut edit): (usize, Edit)| {
            let Line { home, text } = &self.expansion.frames[0].lines[index];
            // The preprocessor has taken the comment away.
            if let Some(new) =
                edit.replacement.as_mut().filter(|it| !it.is_empty() && lex::comment_start(text) == text.len())
            {
                let comment = lines.cut(home.line).comment;
                *new += if new.ends_with(&comment) { "" } else { &comment };
            }
            home.file.is_none().then_some((home.line, edit))
        };
        Some(lines.render(patch.into_iter().map(placed).collect::<Option<_>>()?))
    }

    /// What has to change in the lines of a frame, for itself and for all that it enters.
    fn patch(&mut self, frame: usize) -> Patch {
        if let Some(known) = self.patches.get(&frame) {
            return known.clone();
        }
        let (mut patch, frames) = (self.own.get(&frame).cloned().unwrap_or_default(), &self.expansion.frames);
        let entered = self.entered.get(&frame).cloned().unwrap_or_default();
        for passes in entered.chunk_by(|&this, &next| frames[this].caller == frames[next].caller) {
            let Some(caller) = frames[passes[0]].caller else { continue };
            match frames[passes[0]].kind {
                Kind::Repetition(_) => self.patch_repetition(caller, passes, &mut patch),
                Kind::File | Kind::Macro(_) => patch.extend(self.edit_of_use(passes[0]).map(|it| (caller.index, it))),
            }
        }
        self.patches.insert(frame, patch.clone());
        patch
    }

    /// Splits what a patch puts before all else of a frame from its rest.
    fn without_lead(&mut self, frame: usize) -> (Vec<String>, Patch) {
        let (mut patch, lines) = (self.patch(frame), &self.expansion.frames[frame].lines);
        let is_empty =
            |line: &Line| [Statement::of(&line.text)].iter().all(|it| it.word.is_empty() && it.labels.is_empty());
        let first = lines.iter().position(|it| !is_empty(it));
        let first = first.filter(|&it| Statement::of(&lines[it].text).labels.is_empty());
        let edit = first.and_then(|it| patch.get_mut(&it)).filter(|it| it.replacement.is_none());
        let lead = edit.map(|it| std::mem::take(&mut it.before)).unwrap_or_default();
        patch.retain(|_, edit| *edit != Edit::default());
        (lead, patch)
    }

    /// The patch that a macro's body gets: that of more than half of its uses, if there is one.
    fn body(&mut self, definition: usize) -> Patch {
        if let Some(known) = self.bodies.get(&definition) {
            return known.clone();
        }
        // A macro that leads to itself finds this.
        self.bodies.insert(definition, Patch::new());
        let (expansion, uses) = (self.expansion, self.uses[&definition].clone());
        let (heading, body) = (expansion.definitions[definition].heading, &expansion.definitions[definition].body);
        let is_within = |frame: usize| {
            expansion
                .chain(Step { frame, index: 0 })
                .skip(1)
                .any(|it| expansion.frames[it.frame].kind == Kind::Macro(definition))
        };
        if heading.frame != 0 || expansion.line(heading).home.file.is_some() || uses.iter().any(|&it| is_within(it)) {
            return Patch::new();
        }
        let mut patches = uses.iter().map(|&frame| self.patch(frame)).collect_vec();
        if !patches.iter().all_equal() {
            patches = uses.iter().map(|&frame| self.without_lead(frame).1).collect();
        }
        let fitting =
            patches.iter().zip(&uses).filter(|(patch, frame)| fits(patch, &expansion.frames[**frame].lines, body));
        let common = fitting.map(|(patch, _)| patch).counts().into_iter().find(|&(_, count)| 2 * count > uses.len());
        let common = common.map(|(patch, _)| patch.clone()).unwrap_or_default();
        self.bodies.insert(definition, common.clone());
        common
    }

    /// What becomes of the line that uses a macro or includes a file.
    fn edit_of_use(&mut self, frame: usize) -> Option<Edit> {
        let (kind, lines) = (self.expansion.frames[frame].kind, &self.expansion.frames[frame].lines);
        let body = if let Kind::Macro(definition) = kind { self.body(definition) } else { Patch::new() };
        let ((before, rest), whole) = (self.without_lead(frame), self.patch(frame));
        if whole == body {
            return None;
        } else if rest == body {
            return Some(Edit { before, ..Edit::default() });
        }
        let used = self.expansion.line(self.expansion.frames[frame].caller?).text.trim();
        let mut text = patched(lines, &whole);
        if kind != Kind::File
            && (self.counts_uses || lines.iter().any(|it| Statement::of(&it.text).is_among(&[".exitm"])))
        {
            let name = format!("{}.edited", Statement::of(used).word);
            text.insert(0, format!(".macro {name}"));
            text.extend([".endm".into(), name.clone(), format!(".purgem {name}")]);
        }
        text.insert(0, format!("; {}", used.strip_prefix(&Statement::of(used).labels).unwrap_or(used).trim_start()));
        Some(Edit { before: text, replacement: Some(String::new()), ..Edit::default() })
    }

    /// Adds the edits of a repetition's passes to the patch of the frame in which it stands.
    fn patch_repetition(&mut self, heading: Step, passes: &[usize], outer: &mut Patch) {
        let frames = &self.expansion.frames;
        let (first, length) = (heading.index + 1, frames[passes[0]].lines.len());
        let body = &frames[heading.frame].lines[first..first + length];
        let (mut before, mut patches) = (Vec::new(), passes.iter().map(|&it| self.patch(it)).collect_vec());
        if !patches.iter().all_equal() {
            (before, patches[0]) = self.without_lead(passes[0]);
        }
        if patches.iter().all_equal() && passes.iter().all(|&it| fits(&patches[0], &frames[it].lines, body)) {
            outer.extend(patches[0].iter().map(|(index, edit)| (first + index, edit.clone())));
            outer.extend((!before.is_empty()).then(|| (heading.index, Edit { before, ..Edit::default() })));
            return;
        }
        let texts = passes.iter().zip(&patches).map(|(&frame, patch)| patched(&frames[frame].lines, patch));
        for (count, text) in texts.dedup_with_count() {
            before.extend((count > 1).then(|| format!(".rept {count}")));
            before.extend(text.iter().map(|it| if count > 1 { format!("  {it}") } else { it.clone() }));
            before.extend((count > 1).then(|| ".endr".to_owned()));
        }
        let gone = || Edit { replacement: Some(String::new()), ..Edit::default() };
        outer.extend((first..=first + length).map(|index| (index, gone())));
        outer.insert(heading.index, Edit { before, ..gone() });
    }
}
