//! Decodes each function of a code object with its own wave size.
//!
//! An encoding names only the first register of a lane mask, so the wave size decides which registers an instruction
//! uses. It is taken from the first of these that gives one answer: the function's descriptor or metadata, its callers,
//! instructions that only one size has, the object's kernels, and how the code uses its masks. Failing all, the function
//! is read as wave32, and is undecided if that could hide anything.

mod evidence;

use super::calls::Call;
use super::descriptor::Descriptor;
use super::header::{Elf, metadata};
use super::layout::{self, Functions, Place};
use super::listing::{self, Decoder, Line};
use crate::asm::Declared;
use crate::{Function, Remark, Result};
use evidence::Size;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const UNDECIDED: &str = "the code object does not show whether a wave has 32 or 64 lanes, and that decides which \
    registers its lane masks are; give --mattr=+wavefrontsize32 or --mattr=+wavefrontsize64";

/// The part of PAL's metadata that matters here.
#[derive(Default, Deserialize)]
struct Pal {
    #[serde(rename = "amdpal.pipelines", default)]
    pipelines: Vec<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    #[serde(rename = ".hardware_stages", default)]
    stages: BTreeMap<String, Stage>,
}

#[derive(Deserialize)]
struct Stage {
    #[serde(rename = ".entry_point_symbol")]
    symbol: Option<String>,
    #[serde(rename = ".entry_point")]
    entry: Option<String>,
    #[serde(rename = ".wavefront_size")]
    lanes: Option<u32>,
}

/// The lines of a listing whose wave size no descriptor states, counted from 1.
#[derive(Default)]
pub(crate) struct Unstated(Vec<(Range<u32>, Size)>);

impl Unstated {
    /// Gives a function the assumption that its decoding rests on, or leaves it undecided.
    pub fn note_in(&self, function: &mut Function) {
        let Some(line) = function.insts.first().map(|it| it.line) else { return };
        let nearest = self.0.get(self.0.partition_point(|(lines, _)| lines.end <= line));
        match nearest.filter(|(lines, _)| lines.contains(&line)) {
            Some((_, Size::Inferred(lanes, why))) => {
                function.assumptions.push(format!("a wave has {lanes} lanes, {why}"))
            }
            Some((_, Size::Undecided)) => function.unsupported.insert(0, Remark { line, reason: UNDECIDED.into() }),
            _ => {}
        }
    }
}

/// The wave size of the code from each start to the next, where it is known.
#[derive(Clone)]
pub(super) struct Waves(BTreeMap<Place, Option<Size>>);

impl Waves {
    /// What descriptors and metadata state.
    pub fn stated(file: &Elf, functions: &Functions, descriptors: &[Descriptor]) -> Waves {
        let sections = layout::code_sections(file).map(|it| Place::start_of(&it));
        let mut sizes: BTreeMap<_, _> = sections.chain(functions.0.keys().copied()).map(|it| (it, None)).collect();
        let notes = metadata(file).map(|note| rmp_serde::from_slice::<Pal>(note).unwrap_or_default());
        let stages = notes.flat_map(|it| it.pipelines).flat_map(|it| it.stages.into_values());
        let shaders: BTreeMap<_, _> = stages.filter_map(|it| it.symbol.or(it.entry).zip(it.lanes)).collect();
        let of_symbols =
            layout::symbols(file).filter_map(|it| Place::of(&it).zip(shaders.get(&*layout::name(&it)).copied()));
        let of_kernels = descriptors.iter().filter_map(|it| Some((it.entry?, if it.is_wave32() { 32 } else { 64 })));
        let stated = of_symbols.chain(of_kernels).filter(|(_, lanes)| matches!(lanes, 32 | 64));
        sizes.extend(stated.map(|(place, lanes)| (place, Some(Size::Stated(lanes)))));
        Waves(sizes)
    }

    pub fn is_complete(&self) -> bool {
        self.0.values().all(Option::is_some)
    }

    fn start_of(&self, place: Place) -> Option<Place> {
        self.0.range(Place { address: 0, ..place }..=place).next_back().map(|(start, _)| *start)
    }

    /// Gives each function the wave size of the kernels that lead to it, if they agree.
    pub fn follow(&mut self, calls: &[Call]) {
        let ends = calls.iter().filter_map(|it| self.start_of(it.from).zip(self.start_of(it.to)));
        let callees = ends.sorted().dedup().chunk_by(|(caller, _)| *caller);
        let callees: BTreeMap<Place, Vec<Place>> =
            callees.into_iter().map(|(caller, own)| (caller, own.map(|(_, callee)| callee).collect())).collect();
        let mut work = self.0.iter().filter_map(|(&start, size)| Some((start, (*size)?.lanes()?))).collect_vec();
        let mut reached = BTreeSet::new();
        while let Some((start, lanes)) = work.pop() {
            if reached.insert((start, lanes)) {
                work.extend(callees.get(&start).into_iter().flatten().map(|&callee| (callee, lanes)));
            }
        }
        for (&start, size) in self.0.iter_mut().filter(|(_, size)| size.is_none()) {
            let lanes = [32, 64].into_iter().filter(|&lanes| reached.contains(&(start, lanes))).exactly_one();
            *size = lanes.ok().map(|lanes| Size::Inferred(lanes, "as in the kernels that call it"));
        }
    }

    /// The lines of a listing, from each start to the next.
    fn runs<'r, 'l>(&self, lines: &'r [Line<'l>]) -> Vec<&'r [Line<'l>]> {
        let starts = |line: &Line| line.is_label() && line.place.is_some_and(|it| self.0.contains_key(&it));
        lines.chunk_by(|_, next| !starts(next)).collect()
    }

    /// The listing, with what `declared` has to say of the wave sizes.
    pub fn decode(
        &self,
        decoder: &Decoder,
        functions: &Functions,
        declared: &mut Declared,
    ) -> Result<(Vec<u8>, Unstated)> {
        let stated = self.0.values().filter_map(|size| size.filter(|it| matches!(it, Size::Stated(_)))?.lanes());
        let of_kernels = stated.dedup().exactly_one().ok();
        let first = of_kernels.unwrap_or(32);
        let listing = decoder.decode(Some(first))?;
        let Decoded { listing, sizes, unstated } = match of_kernels {
            Some(lanes) if self.0.values().all(|it| matches!(it, Some(Size::Stated(_)))) => {
                let sizes = self.0.keys().map(|&start| (start, Some(lanes))).collect();
                Decoded { listing, sizes, unstated: Unstated::default() }
            }
            _ => self.mend(decoder, &String::from_utf8_lossy(&listing), first, of_kernels)?,
        };
        for (&start, lanes) in sizes.iter().filter_map(|(start, lanes)| Some((start, (*lanes)?))) {
            for name in functions.names_at(start) {
                declared.function(name).hint.set("wavefrontsize64", lanes == 64);
            }
        }
        // This is for code without a symbol of its own.
        if let (Ok(Some(lanes)), Ok(target)) = (sizes.into_values().all_equal_value(), &mut declared.target) {
            target.set("wavefrontsize64", lanes == 64);
        }
        Ok((listing, unstated))
    }

    /// Settles the open sizes from a listing for `first` lanes, and decodes anew the functions that have the other size.
    fn mend(&self, decoder: &Decoder, listing: &str, first: u32, of_kernels: Option<u32>) -> Result<Decoded> {
        let lines = listing::lines(decoder.file, listing);
        let runs = self.runs(&lines);
        let size_of = |run: &&[Line]| {
            let Some(known) = run[0].place.and_then(|start| self.0.get(&start)) else {
                return Some(Size::Stated(first));
            };
            let shown =
                || evidence::of_instructions(run).map(|lanes| Size::Inferred(lanes, "as its instructions show"));
            known.or_else(shown).or(of_kernels.map(|lanes| Size::Inferred(lanes, "as in the kernels beside it")))
        };
        // Dual issue is no instruction of wave64.
        let is_decoded = |run: &[Line]| run.iter().all(|line| !line.code().starts_with('.'));
        let is_enough = runs.iter().all(|run| match size_of(run) {
            Some(Size::Inferred(lanes, _)) => lanes == first && (first == 32 || is_decoded(run)),
            size => size.and_then(Size::lanes) == Some(first),
        });
        let second = if is_enough { None } else { Some(decoder.decode(Some(if first == 32 { 64 } else { 32 }))?) };
        let second = second.as_deref().map(String::from_utf8_lossy);
        let second = second.as_ref().map(|it| listing::lines(decoder.file, it));
        let others = second.as_ref().map_or_else(|| runs.clone(), |it| self.runs(it));
        let (mut mended, mut settled, mut unstated, mut line) = (Vec::new(), BTreeMap::new(), Unstated::default(), 1);
        for (run, other) in runs.into_iter().zip(others) {
            let (narrow, wide) = if first == 32 { (run, other) } else { (other, run) };
            let size = size_of(&narrow).unwrap_or_else(|| evidence::of_masks(narrow, wide));
            let chosen = if size.lanes() == Some(64) { wide } else { narrow };
            mended.extend(chosen.iter().flat_map(|it| it.text.bytes()));
            settled.extend(run[0].place.map(|start| (start, size.lanes())));
            unstated.0.push((line..line + chosen.len() as u32, size));
            line += chosen.len() as u32;
        }
        Ok(Decoded { listing: mended, sizes: settled, unstated })
    }
}

struct Decoded {
    listing: Vec<u8>,
    /// The lanes of the function at each start.
    sizes: BTreeMap<Place, Option<u32>>,
    unstated: Unstated,
}
