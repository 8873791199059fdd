//! The latency model against thread traces from real GPUs.
//!
//! Of each trace, the SIMD that ran most is taken. The path of its longest wave is unrolled and costed at the mean
//! number of waves that the SIMD held.

use flate2::read::GzDecoder;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use waitless_ir::{Error, Reader, Result, Spec, TargetHint};
use waitless_search::{Model, cost};

/// A trace of fewer instructions says little about their mean time.
const SHORTEST: usize = 1000;
/// The bytes of a branch.
const BRANCH_BYTES: i64 = 4;

/// An instruction that a wave has run.
#[derive(Deserialize)]
struct Run {
    wave: u32,
    simd: u32,
    pc: i64,
    time: u64,
    instruction: String,
}

/// One trace.
#[derive(Serialize)]
pub struct Row {
    trace: String,
    waves: u32,
    /// The cycles that the SIMD spent on as many instructions as its longest wave ran.
    measured: f64,
    modelled: f64,
    /// Modelled over measured.
    ratio: f64,
}

/// One wait of the longest wave, with the mean cycles of its runs.
#[derive(Serialize)]
pub struct Wait {
    trace: String,
    runs: usize,
    measured: f64,
    /// For one wave alone.
    modelled: f64,
}

/// The results of [`run`].
#[derive(Serialize)]
pub struct Results {
    format: u32,
    rows: Vec<Row>,
    waits: Vec<Wait>,
    /// The geometric mean, and the greatest, of the factors by which the traces are missed.
    mean_factor: f64,
    worst_factor: f64,
}

/// The waves of the busiest SIMD.
fn read(path: &Path) -> std::result::Result<Vec<Vec<Run>>, csv::Error> {
    let runs: Vec<Run> =
        csv::Reader::from_reader(GzDecoder::new(std::fs::File::open(path)?)).into_deserialize().try_collect()?;
    let busiest = runs.iter().map(|it| it.simd).counts().into_iter().max_by_key(|&(simd, count)| (count, !simd));
    let mut waves = BTreeMap::<u32, Vec<Run>>::new();
    for run in runs.into_iter().filter(|run| busiest.is_some_and(|(simd, _)| run.simd == simd)) {
        waves.entry(run.wave).or_default().push(run);
    }
    // The decoder shows a barrier of gfx9 twice: as it issues, and as it ends.
    waves.values_mut().for_each(|wave| wave.dedup_by_key(|run| run.pc));
    Ok(waves.into_values().collect())
}

/// The cycles in which the SIMD held a wave, and how many it held on average.
fn residence(waves: &[Vec<Run>]) -> (f64, u32) {
    let spans = waves.iter().filter_map(|wave| Some((wave.first()?.time, wave.last()?.time))).sorted().collect_vec();
    let cover = |(busy, until): (u64, u64), &(start, end): &(u64, u64)| {
        (busy + end.saturating_sub(start.max(until)), until.max(end))
    };
    let busy = spans.iter().fold((0, 0), cover).0.max(1) as f64;
    (busy, (spans.iter().map(|(start, end)| end.saturating_sub(*start)).sum::<u64>() as f64 / busy).round() as u32)
}

/// A wave's path as straight code, with the instruction that it ran n-th on line n + 2.
fn unrolled(wave: &[Run]) -> String {
    let line = |(at, (run, next)): (usize, (&Run, &Run))| {
        let jumps = ["s_branch", "s_cbranch", "s_setpc", "s_swappc"].iter().any(|it| run.instruction.starts_with(it));
        let label = format!(".L{at}:");
        match jumps {
            false => format!("{label} {}", run.instruction),
            true if next.pc == run.pc + BRANCH_BYTES => format!("{label} s_nop 0"),
            true => format!("{label} s_branch .L{}", at + 1),
        }
    };
    format!("k:\n{}\n.L{}: s_endpgm\n", wave.iter().tuple_windows().enumerate().map(line).join("\n"), wave.len() - 1)
}

fn measure(trace: &str, mcpu: &str, waves: &[Vec<Run>], spec: &Spec) -> Result<(Row, Vec<Wait>)> {
    let longest = waves.iter().rev().max_by_key(|wave| wave.len()).map_or(&[][..], Vec::as_slice);
    let module = Reader::new(spec, TargetHint::new(Some(mcpu), None)?).text(trace, unrolled(longest).into_bytes())?;
    let function = module.functions.first().ok_or_else(|| Error::new("the trace has no code"))?;
    let (rules, (busy, resident)) = (spec.rules(&function.target)?, residence(waves));
    let cost = cost(function, &rules, &Model::default().with_waves(resident)?)?;
    let measured = busy * longest.len() as f64 / waves.iter().map(Vec::len).sum::<usize>() as f64;
    let row =
        Row { trace: trace.into(), waves: resident, measured, modelled: cost.cycles, ratio: cost.cycles / measured };
    let mut at_places = BTreeMap::<i64, Vec<(f64, f64)>>::new();
    for (inst, modelled) in function.insts.iter().zip(cost.inst_cycles()).filter(|it| rules.wait_form(it.0).is_some()) {
        if let [run, next, ..] = &longest[inst.line as usize - 2..] {
            at_places.entry(run.pc).or_default().push((next.time.saturating_sub(run.time) as f64, modelled));
        }
    }
    let wait = |times: Vec<(f64, f64)>| {
        let mean = |part: fn(&(f64, f64)) -> f64| (times.iter().map(part).sum::<f64>() / times.len() as f64).round();
        Wait { trace: trace.into(), runs: times.len(), measured: mean(|it| it.0), modelled: mean(|it| it.1) }
    };
    Ok((row, at_places.into_values().map(wait).collect()))
}

/// Costs each trace of a directory. A trace is `NAME.MCPU.csv.gz`, with the columns of `Run`.
///
/// # Errors
/// If a trace cannot be read, or none is long enough.
pub fn run(directory: &Path, spec: &Spec) -> Result<Results> {
    let fault =
        |path: &Path, error: &dyn std::fmt::Display| Error::new(error.to_string()).in_file(&path.display().to_string());
    let listed = std::fs::read_dir(directory).and_then(|entries| entries.map_ok(|it| it.path()).try_collect());
    let paths: Vec<_> = listed.map_err(|error| fault(directory, &error))?;
    let (mut rows, mut waits) = (Vec::new(), Vec::new());
    for path in paths.iter().sorted() {
        let trace = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".csv.gz"));
        let Some((trace, (_, mcpu))) = trace.and_then(|it| Some((it, it.rsplit_once('.')?))) else { continue };
        let waves = read(path).map_err(|error| fault(path, &error))?;
        if waves.iter().map(Vec::len).sum::<usize>() >= SHORTEST {
            let (row, own) = measure(trace, mcpu, &waves, spec).map_err(|error| fault(path, &error.cause()))?;
            rows.push(row);
            waits.extend(own);
        }
    }
    let errors = rows.iter().map(|row| row.ratio.ln().abs()).collect_vec();
    let worst = errors.iter().copied().reduce(f64::max);
    let worst =
        worst.ok_or_else(|| fault(directory, &format!("no NAME.MCPU.csv.gz here has {SHORTEST} instructions")))?;
    let mean_factor = (errors.iter().sum::<f64>() / errors.len() as f64).exp();
    Ok(Results { format: 1, rows, waits, mean_factor, worst_factor: worst.exp() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_trace_is_held_against_the_model_as_a_whole_and_at_each_wait() {
        // One wave makes 400 trips of 20 cycles, for which the model has 12 and a jump of 8.
        let trip = [(0, 0, "v_mov_b32 v0, 0"), (4, 4, "s_waitcnt vmcnt(0)"), (8, 12, "s_cbranch_scc1 65533")];
        let row =
            |(count, (pc, time, inst)): (u32, (u32, u32, &str))| format!("0,0,{pc},{},\"{inst}\"\n", 20 * count + time);
        let rows = (0..400).cartesian_product(trip).map(row).join("");
        let directory = tempfile::tempdir().unwrap();
        let file = std::fs::File::create(directory.path().join("loop.gfx942.csv.gz")).unwrap();
        let mut packed = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
        write!(packed, "wave,simd,pc,time,instruction\n{rows}").and_then(|()| packed.finish()).unwrap();
        let results = run(directory.path(), &Spec::default()).unwrap();
        let (row, wait) = (&results.rows[0], &results.waits[0]);
        assert_eq!((row.waves, row.measured, row.modelled), (1, 7992.0, 7992.0));
        assert_eq!((results.waits.len(), wait.runs, wait.measured, wait.modelled), (1, 400, 8.0, 4.0));
    }
}
