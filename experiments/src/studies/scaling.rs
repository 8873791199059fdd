//! Time and memory against the size of one function, with `llc` and `llvm-objdump` beside waitless.

use crate::studies::kernels::{FORMAT, at};
use crate::studies::speed::{RUNS, Results, time};
use std::fmt::Write;
use std::path::Path;
use waitless_ir::{Error, Reader, Result, Spec, TargetHint, Tools};

/// The numbers of loops in the kernels that llc compiles.
const LOOPS: [usize; 4] = [32, 100, 320, 1000];
/// The sizes of the assembly that only `check` gets: llc and `opt` would take too long.
const LARGE: [usize; 3] = [5_000, 50_000, 500_000];
const TARGET: [&str; 3] = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-mattr=-xnack"];
/// llc leaves the order of the source, so that `opt` has something to gain and `validate` something to prove.
const UNSCHEDULED: [&str; 2] = ["-enable-misched=0", "-enable-post-misched=0"];

/// One safe function of about this many instructions: loops, within one large loop, that load, compute and store.
fn large_function(instructions: usize) -> String {
    let mut text = "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx900:xnack-\"\nlarge:\n.Louter:\n".to_owned();
    for piece in 0..instructions / 25 {
        let v = 8 + piece % 24 * 8;
        _ = writeln!(text, ".L{piece}:\n\ts_load_dword s8, s[0:1], {}\n\tds_read_b32 v{}, v2", piece % 64 * 4, v + 4);
        (0..4).for_each(|at| _ = writeln!(text, "\tglobal_load_dword v{}, v[0:1], off offset:{}", v + at, 4 * at));
        text += "\ts_waitcnt lgkmcnt(0)\n";
        for at in 0..4 {
            _ = writeln!(
                text,
                "\ts_waitcnt vmcnt({})\n\tv_add_f32_e32 v{sum}, v{}, v{sum}\n\tv_mul_f32_e32 v{sum}, s8, v{sum}",
                3 - at,
                v + at,
                sum = v + 4
            );
        }
        _ = writeln!(
            text,
            "\tv_readfirstlane_b32 s9, v{}\n\tglobal_store_dword v[4:5], v{0}, off\n\ts_add_u32 s10, s10, s9",
            v + 4
        );
        _ = writeln!(text, "\tv_add_u32_e32 v0, 16, v0\n\ts_cmp_lt_u32 s10, s11\n\ts_cbranch_scc1 .L{piece}");
    }
    text + "\ts_cmp_lt_u32 s10, s12\n\ts_cbranch_scc1 .Louter\n\ts_endpgm\n"
}

/// A kernel of loops, one after the other, each of which loads three words, combines them and stores the result.
fn kernel(loops: usize) -> String {
    let mut text = "define amdgpu_kernel void @large(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
l0:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  br label %l1
"
    .to_owned();
    for at in 1..=loops {
        let (before, after) = (at - 1, at + 1);
        _ = writeln!(text, "l{at}:\n  %i{at} = phi i32 [ %id, %l{before} ], [ %j{at}, %l{at} ]");
        for load in 0..3 {
            let name = format!("{at}_{load}");
            _ = writeln!(
                text,
                "  %x{name} = xor i32 %i{at}, {}
  %p{name} = getelementptr float, ptr addrspace(1) %in, i32 %x{name}
  %v{name} = load float, ptr addrspace(1) %p{name}",
                3 * at + load
            );
        }
        _ = writeln!(
            text,
            "  %s{at} = call float @llvm.fma.f32(float %v{at}_0, float %v{at}_1, float %v{at}_2)
  %q{at} = getelementptr float, ptr addrspace(1) %out, i32 %x{at}_0
  store float %s{at}, ptr addrspace(1) %q{at}
  %j{at} = add i32 %i{at}, 256
  %c{at} = icmp ult i32 %j{at}, %n
  br i1 %c{at}, label %l{at}, label %l{after}"
        );
    }
    text + &format!("l{}:\n  ret void\n}}\n", loops + 1)
}

/// Times each command on each size. `opt` and `llc`, which take longest, run once.
pub fn run(waitless: &Path, spec: &Spec, tools: &Tools) -> Result<Results> {
    let directory = at(&std::env::temp_dir(), tempfile::tempdir())?;
    let [ir, code, object, optimised] = ["k.ll", "k.s", "k.o", "opt.s"].map(|name| directory.path().join(name));
    let (llc, objdump, mut rows) = (tools.find("llc")?, tools.find("llvm-objdump")?, Vec::new());
    for loops in LOOPS {
        at(&ir, std::fs::write(&ir, kernel(loops)))?;
        let compile = time("llc", (0, 1), &llc, &[&TARGET[..], &UNSCHEDULED, &["-O3", "-o"]].concat(), &[&code, &ir])?;
        let text = at(&code, std::fs::read(&code))?;
        let size = Reader::new(spec, TargetHint::default()).text("k.s", text.clone())?.instructions;
        let assemble = ["-triple=amdgcn-amd-amdhsa", TARGET[1], TARGET[2], "-filetype=obj", "-o=-"].map(String::from);
        at(&object, std::fs::write(&object, tools.filter("llvm-mc", &assemble, &text)?))?;
        rows.extend([
            crate::studies::speed::Row { instructions: size, ..compile },
            time("llvm-objdump", (size, RUNS), &objdump, &["-d"], &[&object])?,
            time("check", (size, RUNS), waitless, &["check", "--jobs=1"], &[&code])?,
            time("opt", (size, 1), waitless, &["opt", "--jobs=1", "-o"], &[&optimised, &code])?,
            time("validate", (size, RUNS), waitless, &["validate", "--jobs=1"], &[&code, &optimised])?,
        ]);
        if at(&optimised, std::fs::read(&optimised))? == text {
            return Err(Error::new("opt has changed nothing, so the times would be those of a trivial case"));
        }
    }
    for size in LARGE {
        at(&code, std::fs::write(&code, large_function(size)))?;
        rows.push(time("check, large", (size, RUNS), waitless, &["check", "--jobs=1"], &[&code])?);
    }
    Ok(Results { format: FORMAT, rows })
}
