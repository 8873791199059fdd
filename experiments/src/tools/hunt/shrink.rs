//! Judges and reduces many generated programs at once.
//!
//! Starting llc costs as much as some dozens of small functions do. So each step puts the candidates of all programs
//! into one file: first each program without each of its parts, then without more and more of those that could go.

use crate::tools::reduce::{Probe, Sighting, Taken};
use itertools::Itertools;
use waitless_ir::Result;

/// A generated program, made of parts that can be dropped.
pub trait Specimen: Clone {
    /// The extension of its file.
    const EXTENSION: &'static str;
    /// What the record calls such programs.
    const KIND: &'static str;
    /// How many programs of one round are reduced for each rule and shape.
    const MOST_REDUCED: usize = 2;
    /// Whether each needs a file to itself.
    const IS_WHOLE_FILE: bool = false;

    /// How many parts it has.
    fn parts(&self) -> usize;

    /// The program without these parts, if that is one.
    fn without(&self, parts: &[usize]) -> Option<Self>;

    /// A file with these programs, whose functions are named by [`name`].
    fn file(all: &[&Self]) -> String;

    /// What llc gets for that file.
    fn input(all: &[&Self], _: &Probe) -> Taken<String> {
        Ok(Self::file(all))
    }

    /// How many instructions it holds.
    fn instructions(&self) -> usize;

    /// That by which it is grouped.
    fn outline(&self) -> Outline;
}

/// A program's shape, and words for the kinds of instruction in it.
pub struct Outline {
    pub shape: &'static str,
    pub kinds: Vec<String>,
}

/// A program, and a fault that it shows.
pub struct Faulty<S> {
    pub program: S,
    pub sighting: Sighting,
}

/// The parts that are not dropped.
pub fn kept<T: Clone>(all: &[T], dropped: &[usize]) -> Vec<T> {
    all.iter().enumerate().filter(|(at, _)| !dropped.contains(at)).map(|(_, part)| part.clone()).collect()
}

/// The name of a file's function.
pub fn name(index: usize) -> String {
    format!("f{index}")
}

/// The faults of each program. If the compiler refuses the file, halves of it are tried.
pub fn judge<S: Specimen>(probe: &Probe, all: &[&S]) -> Result<Vec<Taken<Vec<Sighting>>>> {
    if all.is_empty() {
        return Ok(Vec::new());
    }
    if S::IS_WHOLE_FILE && all.len() > 1 {
        return all.iter().map(|it| judge(probe, &[*it])).flatten_ok().collect();
    }
    match S::input(all, probe).map_or_else(|untaken| Ok(Err(untaken)), |text| probe.look(&text))? {
        Ok(seen) if S::IS_WHOLE_FILE => Ok(vec![Ok(seen.sightings)]),
        Ok(seen) => {
            let mut found = seen.sightings.into_iter().into_group_map_by(|it| it.function.clone());
            let of = |index: usize| match seen.module.functions.get(index).and_then(|it| it.unsupported.first()) {
                Some(unsupported) => Err(unsupported.reason.clone().into()),
                None => Ok(found.remove(&name(index)).unwrap_or_default()),
            };
            Ok((0..all.len()).map(of).collect())
        }
        Err(reason) if all.len() == 1 => Ok(vec![Err(reason)]),
        Err(_) => {
            let (first, second) = all.split_at(all.len() / 2);
            Ok([judge(probe, first)?, judge(probe, second)?].concat())
        }
    }
}

/// One way to drop parts of one program, that keeps its fault.
struct Success<S> {
    owner: usize,
    dropped: Vec<usize>,
    left: Faulty<S>,
}

fn attempt<S: Specimen>(
    probe: &Probe,
    found: &[Faulty<S>],
    ways: impl Iterator<Item = (usize, Vec<usize>)>,
) -> Result<Vec<Success<S>>> {
    let made = ways.filter_map(|(owner, dropped)| Some((owner, found[owner].program.without(&dropped)?, dropped)));
    let made = made.collect_vec();
    let verdicts = judge(probe, &made.iter().map(|(_, left, _)| left).collect_vec())?;
    let success = |((owner, left, dropped), verdict): ((usize, S, Vec<usize>), Taken<Vec<Sighting>>)| {
        let sighting = verdict.ok()?.into_iter().find(|it| it.mark == found[owner].sighting.mark)?;
        Some(Success { owner, dropped, left: Faulty { program: left, sighting } })
    };
    Ok(made.into_iter().zip(verdicts).filter_map(success).collect())
}

/// Shrinks each program until no single part can go.
pub fn shrink<S: Specimen>(probe: &Probe, found: &mut [Faulty<S>]) -> Result<()> {
    let mut active = (0..found.len()).collect_vec();
    while !active.is_empty() {
        let singles =
            active.iter().flat_map(|&owner| (0..found[owner].program.parts()).map(move |part| (owner, vec![part])));
        let singles = attempt(probe, found, singles)?;
        active = singles.iter().map(|it| it.owner).dedup().collect();
        let runs = singles.chunk_by(|this, next| this.owner == next.owner).flat_map(|own| {
            let lengths = std::iter::successors(Some(own.len()), |length| Some(length * 2 / 3));
            let dropped = |length| own[..length].iter().map(|it| it.dropped[0]).collect();
            lengths.take_while(|&length| length > 1).map(move |length| (own[0].owner, dropped(length)))
        });
        let runs = attempt(probe, found, runs)?;
        for success in singles.into_iter().chain(runs).sorted_by_key(|it| it.dropped.len()) {
            found[success.owner] = success.left;
        }
    }
    Ok(())
}
