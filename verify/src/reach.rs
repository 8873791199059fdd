//! What can be reached in a graph.

use rustc_hash::FxHashSet;
use std::hash::Hash;

/// The starts, and all that `next` leads to from them.
pub fn reach<T: Copy + Eq + Hash, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> I,
) -> FxHashSet<T> {
    let mut seen = FxHashSet::default();
    let mut work: Vec<T> = starts.into_iter().filter(|&start| seen.insert(start)).collect();
    while let Some(node) = work.pop() {
        work.extend(next(node).into_iter().filter(|&next| seen.insert(next)));
    }
    seen
}

/// The blocks that `edges` lead to from the starts, on ways that do not touch `avoided`.
pub fn blocks(edges: &[impl AsRef<[usize]>], starts: &[usize], avoided: Option<usize>) -> FxHashSet<usize> {
    let is_allowed = |block: &usize| Some(*block) != avoided;
    reach(starts.iter().copied().filter(is_allowed), |block| edges[block].as_ref().iter().copied().filter(is_allowed))
}
