//! `audit --lit` and `--against`. They need llc 22.

use crate::support::{Folder, has};
use serde_json::Value;

const KERNEL: &str = "define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr i32, ptr addrspace(1) %p, i32 %id
  %x = load i32, ptr addrspace(1) %at
  %y = add i32 %x, 1
  store i32 %y, ptr addrspace(1) %at
  ret void
}
";
const RUNS: &str = "; RUN: llc -mtriple=amdgcn -mcpu=gfx900 < %s | FileCheck %s
; RUN: llc -mtriple=amdgcn < %s
; RUN: llc -global-isel -mtriple=amdgcn -mcpu=gfx1100 -stop-after=legalizer -o - %s
; RUN: llc -mtriple=amdgcn -mcpu=gfx900 \\
; RUN:   -stop-after=si-insert-waitcnts -o - %s
";
const MIR: &str = "# RUN: llc -mtriple=amdgcn -mcpu=gfx900 -run-pass si-insert-waitcnts -o - %s
---
name: f
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    $vgpr0 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec
    $vgpr1 = V_MOV_B32_dpp $vgpr1, $vgpr0, 1, 15, 15, 0, implicit $exec
    $vgpr4 = V_MOV_B32_dpp $vgpr4, $vgpr1, 1, 15, 15, 0, implicit $exec
    S_ENDPGM 0
...
";

/// Tests, and compilers that wait too little and too long.
fn suite() -> Option<Folder> {
    let folder =
        Folder::with(&[("tests/a.ll", &format!("{RUNS}{KERNEL}")), ("tests/sub/b.mir", MIR), ("k.ll", KERNEL)]);
    folder.script("broken", r#"llc-22 "$@" | grep -iv 's_waitcnt\( vmcnt\| 39\)'"#);
    folder.script("slow", r#"llc-22 "$@" | sed 's/^\tglobal_load/\ts_nop 7\n\ts_nop 7\n&/'"#);
    has("llc-22").then_some(folder)
}

fn verdicts(json: &str) -> Vec<String> {
    let row =
        |it: Value| format!("{}:{} {}", it["test"].as_str().unwrap(), it["line"], it["verdict"].as_str().unwrap());
    json.lines().map(|line| row(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn each_run_line_is_audited_for_the_passes_that_it_runs() {
    let Some(folder) = suite() else { return };
    let all = verdicts(&folder.expect(0, "audit --lit tests --llc llc-22 --format json").out);
    assert_eq!(all, ["a.ll:1 safe", "a.ll:2 safe", "a.ll:3 safe", "a.ll:4 safe", "sub/b.mir:1 safe"]);
    let shard = folder.expect(0, "audit --lit tests --llc llc-22 --format json --shard 2/3");
    assert_eq!(verdicts(&shard.out), ["a.ll:2 safe", "sub/b.mir:1 safe"]);
    folder.write("tests/c.ll", "; RUN: not llc -mtriple=amdgcn %s\n");
    folder.expect(3, "audit --lit tests/c.ll --llc llc-22").says(&["1 skipped"]);
}

#[test]
fn a_baseline_accepts_the_faults_that_it_holds_and_no_others() {
    let Some(folder) = suite() else { return };
    let found = folder.expect(1, "audit --lit tests --llc ./broken --format json").out;
    folder.write("all.json", &found);
    folder.write("some.json", found.lines().next().unwrap());
    folder.expect(0, "audit --lit tests --llc ./broken --baseline all.json").says(&["as in the baseline"]);
    folder
        .expect(1, "audit --lit tests --llc ./broken --baseline some.json")
        .says(&["b.mir:1", "guilty: si-insert-waitcnts"]);
}

#[test]
fn a_patch_is_shown_only_what_it_breaks_mends_or_slows() {
    let Some(folder) = suite() else { return };
    let against = |new: &str, old: &str| format!("audit --lit tests --llc {new} --against {old}");
    assert_eq!(folder.expect(0, &against("./broken", "./broken")).out.trim(), "5 no worse");
    folder
        .expect(1, &against("./broken", "llc-22"))
        .says(&["a.ll:1", "broken: si-insert-waitcnts (read-before-wait, in k)"]);
    folder.expect(0, &against("llc-22", "./broken")).says(&["mended: si-insert-waitcnts"]);
    folder.expect(0, &against("./slow", "llc-22")).says(&["slower: k, from", "modelled cycles"]);
    folder.expect(1, "audit k.ll --mcpu gfx900 --llc ./broken --against llc-22").says(&["k.ll: llc", "broken:"]);
}

#[test]
fn a_patch_is_not_safe_where_it_has_not_been_judged() {
    let Some(folder) = suite() else { return };
    folder.script("crashing", "kill -SEGV $$");
    folder.script("both", r#"./broken "$@" | sed 's/^\ts_endpgm/\ts_nop 0\n&/'"#);
    folder.expect(3, "audit --lit tests --llc ./crashing --against ./crashing").says(&["both compilers fail"]);
    folder.expect(3, "audit --lit tests --llc ./both --against ./broken").says(&["with both compilers"]);
    folder.write("tests/c.ll", "; RUN: not llc -mtriple=amdgcn %s\n");
    folder.expect(3, "audit --lit tests --llc llc-22 --against llc-22").says(&["1 skipped"]);
}
