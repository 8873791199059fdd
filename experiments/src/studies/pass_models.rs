//! Ties the models of LLVM's passes to llc: both get the same programs, and their outputs are compared.
//!
//! An output is reduced to its precautions: each count, wait state, cache operation and refusal to merge, by its place.

use crate::llvm::llc::{Llc, temporary};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;
use waitless_ir::spec::Event;
use waitless_ir::{
    Class, Error, Field, Function, Inst, Ordering, Reader, Result, Rules, Scope, Spec, TargetHint, Tools,
};
use waitless_verify::theorems::memory::{Access, Action, legalize};
use waitless_verify::theorems::passes::{Algorithm, atomics, may_swap};
use waitless_verify::theorems::{Fault, modes, targets};

/// The faults that llc 22 still has.
const LIVE_FAULTS: [Fault; 2] = [Fault::DiamondShortPath, Fault::LoopFenceDropped];

/// The comparison of one model with llc, on one target.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    /// The model.
    pub model: String,
    /// The target.
    pub target: String,
    /// Whether the model had the faults that llc 22 still has.
    pub with_live_faults: bool,
    /// How many programs both got.
    pub programs: usize,
    /// On how many they did the same.
    pub same: usize,
    /// On how many llc took every precaution of the model, and more.
    pub llc_does_more: usize,
    /// On how many llc left out a precaution of the model, or took it elsewhere.
    pub llc_does_less: usize,
    /// The shortest program of each of those two kinds.
    pub examples: BTreeMap<&'static str, Difference>,
}

/// A program on which a model and llc differ.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// The program.
    pub input: String,
    /// Each precaution that differs, with its strength in the model and in llc.
    pub precautions: Vec<(String, i64, i64)>,
}

/// The results of the experiment.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    /// The version of this format.
    pub format: u32,
    /// The seed of the random programs.
    pub seed: u64,
    /// One row for each model and target.
    pub rows: Vec<Row>,
}

/// How strong each precaution is; the missing ones are 0.
type Precautions = BTreeMap<String, i64>;

/// A program, and the model's precautions.
type Case = (String, Precautions);

struct Bench<'a> {
    spec: &'a Spec,
    rules: &'a Rules,
    tools: &'a Tools,
}

/// Compares every model on `programs` random programs for each target. Fence lowering gets every atomic instead.
pub fn run(spec: &Spec, hint: &TargetHint, tools: &Tools, programs: usize, seed: u64) -> Result<Agreement> {
    let rows = targets(spec, hint)?.into_par_iter().enumerate().map(|(number, rules)| {
        let (bench, mut rows) = (Bench { spec, rules: &rules, tools }, Vec::new());
        let random = || ChaCha8Rng::seed_from_u64(seed.wrapping_add(number as u64));
        rows.extend(bench.insertion(Algorithm::ScoreBrackets, &[], programs, random())?);
        for faults in [&[][..], &LIVE_FAULTS] {
            rows.extend(bench.insertion(Algorithm::WaitMerging, faults, programs, random())?);
            rows.extend(bench.insertion(Algorithm::WaitStateSearch, faults, programs, random())?);
        }
        rows.push(bench.dependence(programs, random())?);
        for rules in modes(spec, &rules)? {
            rows.push(Bench { rules: &rules, ..bench }.lowering()?);
        }
        Ok(rows)
    });
    Ok(Agreement { format: 1, seed, rows: rows.collect::<Result<Vec<_>>>()?.concat() })
}

impl Bench<'_> {
    fn read(&self, text: Vec<u8>) -> Result<Vec<Function>> {
        Ok(Reader::new(self.spec, self.rules.target.hint()).text("sample.mir", text)?.functions)
    }

    /// Runs llc on all cases at once. Each is a function with the name `kernel`.
    fn compare(
        &self,
        model: Algorithm,
        cases: &[Case],
        flags: &[&str],
        measure: impl Fn(&Function) -> Precautions,
    ) -> Result<Row> {
        let named = |(number, (text, _)): (usize, &Case)| {
            text.replace("name: kernel", &format!("name: k{number}")).replace("@kernel", &format!("@k{number}"))
        };
        let file = tempfile::NamedTempFile::new().map_err(temporary)?;
        std::fs::write(&file, cases.iter().enumerate().map(named).join("")).map_err(temporary)?;
        let flags = ["-mtriple=amdgcn-amd-amdhsa"].iter().chain(flags).map(|&flag| flag.to_owned()).collect();
        let mut llc = Llc { program: self.tools.find("llc")?, flags, limit: self.tools.limit };
        llc.aim(&self.rules.target.hint())?;
        let printed = llc.run(file.path(), &[], &mut Duration::default())?;
        let outputs =
            self.read(printed.map_err(|it| Error::new(format!("{model} on {}: {it}", self.rules.target)))?.code)?;
        if outputs.len() != cases.len() {
            return Err(Error::new(format!("llc printed {} functions for {}", outputs.len(), cases.len())));
        }
        let (model, target) = (model.to_string(), self.rules.target.to_string());
        let mut row = Row { model, target, programs: cases.len(), ..Row::default() };
        for ((input, ours), theirs) in cases.iter().zip(outputs.iter().map(measure)) {
            let strength = |of: &Precautions, name: &String| of.get(name).copied().unwrap_or_default();
            let both = ours.keys().merge(theirs.keys()).dedup();
            let both = both.map(|it| (it.clone(), strength(ours, it), strength(&theirs, it)));
            let precautions = both.filter(|(_, model, llc)| model != llc).collect_vec();
            let (count, kind) = match precautions.iter().any(|(_, model, llc)| llc < model) {
                _ if precautions.is_empty() => (&mut row.same, None),
                true => (&mut row.llc_does_less, Some("llc_does_less")),
                false => (&mut row.llc_does_more, Some("llc_does_more")),
            };
            *count += 1;
            if let Some(kind) = kind.filter(|kind| row.examples.get(kind).is_none_or(|it| input.len() < it.input.len()))
            {
                row.examples.insert(kind, Difference { input: input.clone(), precautions });
            }
        }
        Ok(row)
    }

    /// The waits for accesses, or else the wait states, before each instruction that a model's programs can hold.
    fn inserted(&self, function: &Function, nops: bool) -> Precautions {
        let (rules, mut found) = (self.rules, Precautions::new());
        // The models have no exports, and so nothing of what else `expcnt` counts.
        let is_raised = |event: &Event| function.insts.iter().any(|inst| rules.meaning(inst).is(event.is));
        let counts_accesses =
            |counter| rules.events.iter().any(|it| it.counter == counter && it.is_access && is_raised(it));
        for (block, insts) in function.blocks.iter().map(|it| &function.insts[it.insts.clone()]).enumerate() {
            let mut place = 0;
            for inst in insts {
                let meaning = rules.meaning(inst);
                for (counter, count) in meaning.waits().into_iter().filter(|&(id, _)| !nops && counts_accesses(id)) {
                    let counter = &rules.counters[counter];
                    let strength = found.entry(format!("block {block}, place {place}: {}", counter.name)).or_default();
                    *strength = i64::from(counter.capacity - count).max(*strength);
                }
                let is_padding = meaning.is(Class::Padding);
                if nops && is_padding {
                    *found.entry(format!("block {block}, place {place}: wait states")).or_default() +=
                        meaning.value(Class::WaitStates);
                }
                // llc also adds messages and mode switches, which no model has.
                let is_added = [Class::Message, Class::Setreg].into_iter().any(|class| meaning.is(class));
                place += usize::from(!is_padding && !is_added && rules.wait_form(inst).is_none());
            }
        }
        found
    }

    fn insertion(
        &self,
        model: Algorithm,
        faults: &[Fault],
        programs: usize,
        mut random: ChaCha8Rng,
    ) -> Result<Option<Row>> {
        let (nops, mut cases) = (model == Algorithm::WaitStateSearch, Vec::new());
        for _ in 0..programs {
            let Some(example) = model.sample(self.rules, faults, &mut random)? else { return Ok(None) };
            cases.push((example.before, self.inserted(&self.read(example.after.into())?[0], nops)));
        }
        let pass = if nops { "-run-pass=post-RA-hazard-rec" } else { "-run-pass=si-insert-waitcnts" };
        let row = self.compare(model, &cases, &["-x=mir", pass], |output| self.inserted(output, nops))?;
        Ok(Some(Row { with_live_faults: !faults.is_empty(), ..row }))
    }

    /// The waits and cache operations before and after an atomic access, and its cache bits.
    fn fenced(&self, insts: &[Inst]) -> Precautions {
        let (rules, mut found, mut side) = (self.rules, Precautions::new(), "before");
        for inst in insts {
            let meaning = rules.meaning(inst);
            let waits = meaning.waits().into_iter().map(|(counter, _)| rules.counters[counter].name.clone());
            let maintains = meaning.is(Class::CacheControl).then(|| inst.to_asm(rules).unwrap_or_default());
            found.extend(waits.chain(maintains).map(|what| (format!("{side}: {what}"), 1)));
            let is_fence = meaning.is(Class::Fence);
            if !is_fence && inst.memory.as_ref().is_some_and(|it| it.ordering != Ordering::Plain) {
                let bits = inst.imm(Field::Cpol).unwrap_or_default();
                found.extend((0..8).filter(|bit| bits >> bit & 1 == 1).map(|bit| (format!("cache bit {bit}"), 1)));
                side = "after";
            }
        }
        found
    }

    fn lowering(&self) -> Result<Row> {
        let case = |(access, scope): (Access, Scope)| {
            Ok((atomic_ir(&access, scope), self.fenced(&legalize(&access.inst(0, scope, self.rules)?, self.rules)?)))
        };
        let possible = atomics().filter(|(access, _)| !(access.is_in_lds() && self.rules.target.has("tgsplit")));
        let cases: Vec<Case> = possible.map(case).collect::<Result<_>>()?;
        let flags = ["-stop-after=si-memory-legalizer", "-amdgpu-atomic-optimizer-strategy=None"];
        self.compare(Algorithm::FenceLowering, &cases, &flags, |output| self.fenced(&output.insts))
    }

    /// Two LDS accesses that could pair, with other instructions between them.
    fn pair(&self, random: &mut ChaCha8Rng) -> String {
        let (suffix, implicit) = match self.rules.target.processor().major {
            ..9 => ("", "implicit $m0, implicit $exec"),
            _ => ("_gfx9", "implicit $exec"),
        };
        let access = |stores: bool, bits: u8, data: u32, base: u8, offset: u8| match stores {
            true => format!(
                "DS_WRITE_B{bits}{suffix} %{base}, %{data}, {offset}, 0, {implicit} :: (store (s{bits}), addrspace 3)"
            ),
            false => {
                let name = if bits == 8 { "U8" } else { "B32" };
                format!(
                    "%{data}:vgpr_32 = DS_READ_{name}{suffix} %{base}, {offset}, 0, {implicit} :: (load (s{bits}), addrspace 3)"
                )
            }
        };
        let exec = if self.rules.target.wave_size() == 32 { "$exec_lo = S_MOV_B32 5" } else { "$exec = S_MOV_B64 5" };
        let stores = random.random_bool(0.5);
        let mut lines = vec!["%0:vgpr_32 = COPY $vgpr0".into(), "%1:vgpr_32 = COPY $vgpr1".into()];
        lines.push(access(stores, 32, if stores { 1 } else { 2 }, 0, 0));
        for register in 4..random.random_range(5..8) {
            let (base, offset) = (random.random_range(0..4) / 3, *[0, 4, 16, 20].choose(random).unwrap_or(&0));
            lines.push(match random.random_range(0..10) {
                0..2 => format!("%{register}:vgpr_32 = V_MOV_B32_e32 %{}, implicit $exec", if stores { 1 } else { 2 }),
                2 => "S_CMP_EQ_U32 $sgpr0, 0, implicit-def $scc".into(),
                3 => "$m0 = S_MOV_B32 -1".into(),
                4 => exec.into(),
                5..8 => access(true, 8, 1, base, offset),
                _ => access(false, 8, register, base, offset),
            });
        }
        lines.extend([access(stores, 32, if stores { 1 } else { 3 }, 0, 4), "S_ENDPGM 0".into()]);
        format!("---\nname: kernel\nbody: |\n  bb.0:\n    {}\n...\n", lines.join("\n    "))
    }

    fn dependence(&self, programs: usize, mut random: ChaCha8Rng) -> Result<Row> {
        let verdict = |merges: bool| Precautions::from([("the accesses stay apart".to_owned(), i64::from(!merges))]);
        let case = |_| {
            let text = self.pair(&mut random);
            let insts = self.read(text.clone().into())?.swap_remove(0).insts;
            let [_, _, first, between @ .., second, _] = &insts[..] else {
                return Err(Error::new("a sample is too short"));
            };
            // A store sinks and a load rises.
            let moved = if first.is(waitless_ir::Trait::Stores) { first } else { second };
            let place = |inst: &Inst| Some((inst.operand(Field::Addr)?.value, inst.imm(Field::Offset)?));
            let may_alias = |other| {
                place(moved)
                    .zip(place(other))
                    .is_none_or(|((base, offset), (its_base, its_offset))| base != its_base || offset == its_offset)
            };
            Ok((text, verdict(between.iter().all(|other| may_swap(moved, other, may_alias(other), &[])))))
        };
        let cases: Vec<Case> = (0..programs).map(case).collect::<Result<_>>()?;
        let merges = |output: &Function| verdict(output.insts.iter().any(|inst| inst.opcode.has(Field::Offset0)));
        self.compare(Algorithm::DependenceTest, &cases, &["-x=mir", "-run-pass=si-load-store-opt"], merges)
    }
}

/// A kernel in LLVM IR with one atomic access or fence.
fn atomic_ir(access: &Access, scope: Scope) -> String {
    let scope =
        if scope == Scope::System { String::new() } else { format!("syncscope(\"{scope:?}\") ").to_lowercase() };
    let (order, pointer) =
        (scope + access.ordering_name(), format!("ptr addrspace({}) %p", if access.is_in_lds() { 3 } else { 1 }));
    let body = match access.action {
        Action::Fence => format!("fence {order}"),
        Action::Load => format!("%v = load atomic i32, {pointer} {order}, align 4"),
        Action::Store(_) => format!("store atomic i32 1, {pointer} {order}, align 4"),
        Action::Add(..) => format!("%v = atomicrmw add {pointer}, i32 1 {order}"),
    };
    let uses = if matches!(access.action, Action::Load | Action::Add(_, true)) {
        "  store i32 %v, ptr addrspace(1) %out\n"
    } else {
        ""
    };
    format!("define amdgpu_kernel void @kernel({pointer}, ptr addrspace(1) %out) {{\n  {body}\n{uses}  ret void\n}}\n")
}
