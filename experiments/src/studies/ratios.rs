//! The results of the experiments that give each kernel some named ratios.

use crate::studies::kernels::{FORMAT, Kernel, kernels};
use crate::studies::optimality::summary;
use crate::studies::share::Share;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use waitless_ir::Result;

/// One kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// Its name.
    pub kernel: String,
    /// Modelled cycles over those of LLVM's code, for each variant.
    pub ratios: BTreeMap<String, f64>,
    /// Why it has no result.
    pub failure: Option<String>,
}

/// The rows, and their sums.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// For each variant: the geometric mean of its ratios, and how many kernels gain 10% or more, and how many lose.
    pub ratios: BTreeMap<String, (f64, usize, usize)>,
    /// The kernels.
    pub rows: Vec<Row>,
}

/// Measures each kernel of a directory. `measure` gives its ratios, or none if it does not count.
pub(crate) fn each(
    directory: &Path,
    share: &Share,
    measure: impl Fn(&Kernel) -> Result<BTreeMap<String, f64>> + Sync,
) -> Result<Results> {
    let row = |kernel: &Kernel| {
        let found = measure(kernel);
        let failure = found.as_ref().err().map(ToString::to_string);
        Row { kernel: kernel.name.clone(), ratios: found.unwrap_or_default(), failure }
    };
    let mut rows: Vec<Row> = share.map(&kernels(directory)?, |kernel| Ok(row(kernel)))?;
    rows.retain(|row| !row.ratios.is_empty() || row.failure.is_some());
    Ok(Results { format: FORMAT, ratios: summary(rows.iter().map(|row| &row.ratios)), rows })
}
