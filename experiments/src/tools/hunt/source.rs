//! Random kernels in LLVM IR, for the whole compiler.
//!
//! A kernel is a list of statements, and of marks that open and close conditions and loops. Statements hand one value
//! on to each other, and names, blocks and phis are made up only for the text. So any sublist is a valid kernel too.

use super::shrink::{Outline, Specimen, kept, name};
use super::stock::{Stock, chosen, usable};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use waitless_ir::{Result, Rules};

const ARGUMENTS: &str = "ptr addrspace(1) %global, ptr addrspace(1) noalias %table, ptr addrspace(3) %shared, \
    ptr %generic, ptr addrspace(8) %buffer, <8 x i32> %image, i32 %n";

#[derive(Clone)]
enum Step {
    /// The name of a statement's set, and its instructions.
    Statement(String, String),
    /// A condition on this value.
    If(&'static str),
    Loop,
    End,
}

#[derive(Clone)]
pub struct Source {
    /// The definitions of the values that statements may read.
    values: String,
    steps: Vec<Step>,
}

pub fn programs(count: usize, stock: &Stock, rules: &Rules, random: &mut ChaCha8Rng) -> Result<Vec<Source>> {
    let sets = usable(&stock.statements, rules)?;
    let program = |_| {
        let own = sets.choose_multiple(random, 3).collect_vec();
        let length = random.random_range(5..12);
        let step = |_| match random.random_range(0..12) {
            0 => Some(Step::If(["%n", "%id"].choose(random)?)),
            1 => Some(Step::Loop),
            2 => Some(Step::End),
            _ => own.choose(random).map(|set| Step::Statement(set.name.clone(), chosen(set.line(random), random))),
        };
        Source { values: stock.values.clone(), steps: (0..length).filter_map(step).collect() }
    };
    Ok((0..count).map(program).collect())
}

impl Source {
    fn body(&self) -> String {
        let (mut lines, mut open) = (Vec::new(), Vec::new());
        let (mut value, mut block) = ("%id".to_owned(), "entry".to_owned());
        for (at, step) in self.steps.iter().chain(vec![&Step::End; self.steps.len()]).enumerate() {
            match step {
                Step::Statement(_, text) => {
                    let named = text.replace("%in", &value).replace("%out", &format!("%v{at}"));
                    lines.extend(named.replace("%t.", &format!("%t{at}.")).split("; ").map(str::to_owned));
                    value = if text.contains("%out") { format!("%v{at}") } else { value };
                }
                Step::If(on) => {
                    lines.push(format!("%c{at} = icmp ugt i32 {on}, {at}"));
                    lines.extend([format!("br i1 %c{at}, label %in{at}, label %after{at}"), format!("in{at}:")]);
                    open.push((at, None, value.clone(), std::mem::replace(&mut block, format!("in{at}"))));
                }
                Step::Loop => {
                    lines.extend([format!("br label %in{at}"), format!("in{at}:"), String::new(), String::new()]);
                    let before = std::mem::replace(&mut value, format!("%v{at}"));
                    open.push((at, Some(lines.len() - 2), before, std::mem::replace(&mut block, format!("in{at}"))));
                }
                Step::End => {
                    let Some((start, phis, before, from)) = open.pop() else { continue };
                    let phi = format!("%v{start} = phi i32 [ {before}, %{from} ], [ {value}, %{block} ]");
                    if let Some(phis) = phis {
                        lines[phis] = phi;
                        lines[phis + 1] = format!("%i{start} = phi i32 [ %n, %{from} ], [ %j{start}, %{block} ]");
                        lines.push(format!("%j{start} = add i32 %i{start}, -1"));
                        lines.push(format!("%c{start} = icmp ne i32 %j{start}, 0"));
                        lines.push(format!("br i1 %c{start}, label %in{start}, label %after{start}"));
                        lines.push(format!("after{start}:"));
                    } else {
                        lines.extend([format!("br label %after{start}"), format!("after{start}:"), phi]);
                        value = format!("%v{start}");
                    }
                    block = format!("after{start}");
                }
            }
        }
        lines.extend((value != "%id").then(|| format!("store i32 {value}, ptr addrspace(1) %global")));
        lines.push("ret void".to_owned());
        for definition in self.values.lines().rev() {
            let defined = definition.split(' ').next().unwrap_or(definition);
            if lines.iter().any(|line| line.split([' ', ',', ')']).contains(&defined)) {
                lines.insert(0, definition.to_owned());
            }
        }
        lines.iter().map(|line| format!("{}{line}\n", if line.ends_with(':') { "" } else { "  " })).join("")
    }
}

impl Specimen for Source {
    const EXTENSION: &'static str = "ll";
    const KIND: &'static str = "IR";

    fn parts(&self) -> usize {
        self.steps.len()
    }

    fn without(&self, parts: &[usize]) -> Option<Self> {
        Some(Source { steps: kept(&self.steps, parts), values: self.values.clone() })
    }

    fn file(all: &[&Self]) -> String {
        let function = |(at, it): (usize, &&Source)| {
            format!("define amdgpu_kernel void @{}({ARGUMENTS}) {{\nentry:\n{}}}\n", name(at), it.body())
        };
        all.iter().enumerate().map(function).join("\n")
    }

    fn instructions(&self) -> usize {
        crate::tools::reduce::ir_instructions(&self.body())
    }

    fn outline(&self) -> Outline {
        let has = |wanted: fn(&Step) -> bool| self.steps.iter().any(wanted);
        let shapes = [("loop", has(|it| matches!(it, Step::Loop))), ("join", has(|it| matches!(it, Step::If(_))))];
        let sets = self.steps.iter().filter_map(|it| if let Step::Statement(set, _) = it { Some(set) } else { None });
        let shape = shapes.into_iter().find_map(|(shape, fits)| fits.then_some(shape)).unwrap_or("straight");
        Outline { shape, kinds: sets.cloned().sorted().dedup().collect() }
    }
}
