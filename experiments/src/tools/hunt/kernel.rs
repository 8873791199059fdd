//! Random kernels in HIP and OpenCL, which reach llc with what clang's optimiser and metadata make of them.

use super::shrink::{Outline, Specimen, kept, name};
use super::stock::{Programs, chosen, usable};
use crate::llvm::lit::comment;
use crate::tools::reduce::{Probe, Taken};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use waitless_ir::{Result, Rules};

#[derive(Clone)]
enum Step<'k> {
    /// The name of a statement's set, and its text.
    Statement(&'k str, String),
    /// The head of a condition or a loop, which runs to the next `End`.
    Open(&'static str),
    End,
}

const HEADS: [&str; 3] = ["if (n > 3)", "if (x > n)", "for (int i = 0; i < n; i++)"];

#[derive(Clone)]
pub struct Kernel<'k> {
    stock: &'k Programs,
    is_hip: bool,
    steps: Vec<Step<'k>>,
}

/// Kernels of one language.
pub fn programs<'k>(
    count: usize,
    stock: &'k Programs,
    rules: &Rules,
    random: &mut ChaCha8Rng,
) -> Result<Vec<Kernel<'k>>> {
    let (sets, is_hip) = (usable(&stock.statements, rules)?, random.random());
    let program = |_| {
        let own = sets.choose_multiple(random, 3).collect_vec();
        let length = random.random_range(4..12);
        let step = |_| match random.random_range(0..12) {
            0 | 1 => HEADS.choose(random).copied().map(Step::Open),
            2 => Some(Step::End),
            _ => own.choose(random).map(|set| Step::Statement(&set.name, chosen(set.line(random), random))),
        };
        Kernel { stock, is_hip, steps: (0..length).filter_map(step).collect() }
    };
    Ok((0..count).map(program).collect())
}

impl Kernel<'_> {
    fn body(&self) -> String {
        let (mut lines, mut depth) = (self.stock.start.lines().map(str::to_owned).collect_vec(), 0);
        for step in self.steps.iter().chain(vec![&Step::End; self.steps.len()]) {
            let (line, deeper) = match step {
                Step::Statement(_, text) => (text.clone(), depth),
                Step::Open(head) => (format!("{head} {{"), depth + 1),
                Step::End if depth > 0 => ("}".to_owned(), depth - 1),
                Step::End => continue,
            };
            lines.push("  ".repeat(depth.min(deeper)) + &line);
            depth = deeper;
        }
        lines.push("out[id] = x;".into());
        lines.iter().map(|line| format!("  {line}\n")).join("")
    }
}

impl Specimen for Kernel<'_> {
    const EXTENSION: &'static str = "source.ll";
    const KIND: &'static str = "HIP and OpenCL";

    fn parts(&self) -> usize {
        self.steps.len()
    }

    fn without(&self, parts: &[usize]) -> Option<Self> {
        Some(Kernel { steps: kept(&self.steps, parts), ..*self })
    }

    fn file(all: &[&Self]) -> String {
        let heading =
            all.first().map(|it| [if it.is_hip { &it.stock.hip } else { &it.stock.opencl }, &it.stock.common]);
        let kernel = |(at, it): (usize, &&Self)| {
            format!("KERNEL void {}({}) {{\n{}}}\n", name(at), it.stock.arguments, it.body())
        };
        heading.into_iter().flatten().cloned().chain(all.iter().enumerate().map(kernel)).join("")
    }

    /// The IR, behind the source as a comment.
    fn input(all: &[&Self], probe: &Probe) -> Taken<String> {
        let processor = probe.llc.as_ref().and_then(|it| it.flag("mcpu")).unwrap_or_default();
        let (language, flags) = match all.iter().all(|it| it.is_hip) {
            true => ("HIP", format!("-x hip --cuda-device-only -nogpuinc -cuid=0 --offload-arch={processor}")),
            false => {
                // clang also makes a callable copy of each kernel, which goes once it is internal.
                let flags = "-x cl -cl-std=CL2.0 -cl-no-stdinc -mllvm -amdgpu-internalize-symbols";
                ("OpenCL", format!("{flags} -target amdgcn-amd-amdhsa -mcpu={processor}"))
            }
        };
        let features = probe.llc.as_ref().and_then(|it| it.flag("mattr")).unwrap_or_default();
        let wave = if features.contains("+wavefrontsize64") { " -mwavefrontsize64" } else { "" };
        let (flags, source) = (format!("{flags}{wave} -nogpulib -O2 -S -emit-llvm"), Self::file(all));
        let arguments = flags.split(' ').chain(["-o", "-"]).map(str::to_owned).collect_vec();
        let printed =
            probe.reader.tools.filter("clang", &arguments, source.as_bytes()).map_err(|it| it.cause().to_owned())?;
        let printed = String::from_utf8_lossy(&printed);
        // These name the temporary file.
        let code = printed
            .lines()
            .filter(|it| !it.starts_with(';') && !it.starts_with("source_filename") && !it.contains("__hip_cuid"));
        let quoted = source.lines().map(|line| format!(";   {line}\n")).join("");
        Ok(format!(
            "{}{quoted}\n{}\n",
            comment(";", &format!("What clang {flags} makes of this {language}")),
            code.format("\n")
        ))
    }

    fn instructions(&self) -> usize {
        self.steps.iter().filter(|it| !matches!(it, Step::End)).count()
    }

    fn outline(&self) -> Outline {
        let has = |word: &str| self.steps.iter().any(|it| matches!(it, Step::Open(head) if head.starts_with(word)));
        let sets = self.steps.iter().filter_map(|it| if let Step::Statement(set, _) = it { Some(*set) } else { None });
        let shape = [("loop", "for"), ("join", "if")].into_iter().find_map(|(shape, word)| has(word).then_some(shape));
        Outline { shape: shape.unwrap_or("straight"), kinds: sets.sorted().dedup().map(str::to_owned).collect() }
    }
}
