//! What `opt` does to small programs, rewrite by rewrite, and what it must leave alone.

use crate::support::{read, reader};
use itertools::Itertools;
use std::time::Instant;
use waitless_experiments::studies::gaps;
use waitless_ir::Inst;
use waitless_search::{Claim, Declined, Family, Model, Optimised, Rewrite, Settings, optimise};
use waitless_verify::{Options, Proved};

fn options(plain_accesses: bool) -> Options {
    let mut options = Options::default();
    options.plain_accesses = plain_accesses;
    options
}

/// Optimises a text whose lines may also be parted by ` / `.
pub fn run(mcpu: &str, text: &str, plain: bool, settings: &Settings) -> Result<Optimised, Declined> {
    let module = read(mcpu, &(text.replace(" / ", "\n") + "\n")).0;
    optimise(&reader(mcpu), &module, &options(plain), &Model::default(), settings)
}

/// The output's instructions and labels, parted by ` / `.
pub fn output(mcpu: &str, text: &str, plain: bool, settings: &Settings) -> String {
    let found = run(mcpu, text, plain, settings).unwrap();
    assert_eq!(found.functions[0].unproved, []);
    let text = String::from_utf8_lossy(found.proved.bytes()).into_owned();
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(';')).join(" / ")
}

fn waits() -> Settings {
    Settings::default().only(&[Family::Waits])
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

const LOAD: &str = "global_load_dword v0, v[8:9], off";
const PUBLISH: &str =
    "global_store_dword v[8:9], v1, off / s_waitcnt vmcnt(0) / global_store_dword v[10:11], v2, off / s_endpgm";

#[test]
fn a_wait_that_may_be_a_release_stays_unless_accesses_are_plain() {
    assert_eq!(output("gfx900", PUBLISH, false, &Settings::default()), PUBLISH);
    assert!(!output("gfx900", PUBLISH, true, &waits()).contains("s_waitcnt"));
    let atomic = PUBLISH.replace("global_store_dword v[10:11]", "global_atomic_swap v[10:11]");
    assert_eq!(output("gfx900", &atomic, true, &Settings::default()), atomic);
}

#[test]
fn a_candidate_without_its_release_wait_is_refused() {
    let (module, rules) = read("gfx900", &PUBLISH.replace(" / ", "\n"));
    let rest: Vec<Inst> =
        module.functions[0].insts.iter().filter(|it| rules.wait_form(it).is_none()).cloned().collect();
    let candidate = [module.functions[0].with_blocks([rest])];
    let refusal = Proved::optimised(&reader("gfx900"), &module, &candidate, &options(false)).err().unwrap();
    assert_has(&refusal.to_string(), "line 1 would no longer complete before line 3");
}

#[test]
fn unsafe_input_is_refused_with_its_finding() {
    let found = run("gfx900", &format!("{LOAD} / v_mov_b32 v1, v0 / s_endpgm"), false, &waits());
    assert!(matches!(found, Err(Declined::Unsafe(reports)) if reports[0].findings[0].rule == "read-before-wait"));
}

#[test]
fn an_lds_result_is_counted_while_a_scalar_load_is_pending() {
    let text = "ds_read_b32 v0, v8 / ds_read_b32 v1, v8 / v_exp_f32 v2, v2 / v_exp_f32 v2, v2 / s_load_dword s0, s[2:3], 0 / \
        s_waitcnt lgkmcnt(0) / v_exp_f32 v0, v0 / v_exp_f32 v0, v0 / v_add_f32 v0, s0, v1 / s_endpgm";
    assert_has(
        &output("gfx900", text, false, &waits()),
        "s_load_dword s0, s[2:3], 0 / s_waitcnt lgkmcnt(1) / v_exp_f32",
    );
}

#[test]
fn a_wait_for_a_scalar_load_comes_before_an_lds_read_that_it_would_catch() {
    // The first load warms the scalar cache.
    let text = "s_load_dword s1, s[2:3], 4 / s_waitcnt lgkmcnt(0) / s_add_u32 s2, s2, s1 / \
        s_load_dword s0, s[2:3], 0 / v_exp_f32 v2, v2 / v_exp_f32 v2, v2 / ds_read_b32 v0, v8 / s_waitcnt lgkmcnt(0) / \
        v_exp_f32 v2, s0 / v_exp_f32 v2, v2 / v_exp_f32 v2, v2 / s_endpgm";
    assert_has(&output("gfx900", text, false, &waits()), "s_waitcnt lgkmcnt(0) / ds_read_b32");
    assert_eq!(output("gfx900", text, false, &waits().without(Rewrite::AwaitEarly)), text);
}

#[test]
fn a_wait_moves_to_the_branch_that_needs_it() {
    let text = format!(
        "{LOAD} / s_waitcnt vmcnt(0) / s_cbranch_scc1 .Lout / v_mov_b32 v1, v0 / .Lout: / v_exp_f32 v2, v2 / s_endpgm"
    );
    assert_has(&output("gfx900", &text, false, &waits()), "s_cbranch_scc1 .Lout / s_waitcnt vmcnt(0) / v_mov_b32");
    assert_eq!(output("gfx900", &text, false, &waits().without(Rewrite::DeferWait)), text);
}

#[test]
fn a_long_run_of_guarded_stores_keeps_the_wait_for_them_and_loses_a_repeated_one() {
    let store =
        |at: u32| format!("s_cbranch_scc1 .L{at} / global_store_dword v[2:3], v1, off offset:{} / .L{at}:", 4 * at);
    let end = "s_waitcnt vmcnt(0) / s_barrier / s_waitcnt vmcnt(0) / s_barrier / s_endpgm";
    let found = output("gfx90a", &format!("{} / {end}", (0..300).map(store).join(" / ")), false, &waits());
    assert_has(&found, ".L299: / s_waitcnt vmcnt(0) / s_barrier");
    assert_eq!(found.matches("s_waitcnt").count(), 1);
}

#[test]
fn a_wait_is_hoisted_out_of_a_loop() {
    let text = include_str!("../../examples/wait-in-loop.s");
    assert_has(&output("gfx90a", text, true, &waits()), "s_waitcnt vmcnt(0) / .Lloop: / s_nop 0 / v_add_f32");
    assert_has(&output("gfx90a", text, true, &waits().without(Rewrite::HoistWait)), ".Lloop: / s_waitcnt vmcnt(0)");
}

#[test]
fn a_double_buffered_loop_no_longer_drains() {
    let text = include_str!("../../examples/double-buffer.s");
    let found = output("gfx942", text, true, &waits());
    assert_eq!((found.matches("vmcnt(1)").count(), found.matches("vmcnt(0)").count()), (2, 0), "{found}");
    let overlapping = output("gfx942", &text.replace("m0, 0x100", "m0, 0x80"), true, &waits());
    assert_has(&overlapping, "s_waitcnt vmcnt(0) / ds_read_b32 v3, v0 / ");
}

#[test]
fn a_load_passes_a_wait_only_if_that_is_no_fence() {
    let text = format!(
        "{LOAD} / s_waitcnt vmcnt(0) / v_mov_b32 v2, v0 / global_load_dword v1, v[10:11], off / s_waitcnt vmcnt(0) / \
        v_add_u32 v3, v1, v2 / s_endpgm"
    );
    assert_has(&output("gfx900", &text, true, &Settings::default()), "off / global_load_dword");
    assert_has(&output("gfx900", &text, false, &Settings::default()), "v[8:9], off / s_waitcnt vmcnt(0)");
    assert!(!output("gfx900", &text, true, &waits()).contains("off / global_load_dword"));
}

/// Two loads into one register, each with its store. `AFTER` stands for what follows.
const REUSED: &str = "global_load_dword v0, v[8:9], off / s_waitcnt vmcnt(0) / ds_write_b32 v7, v0 / \
    global_load_dword v0, v[10:11], off / s_waitcnt vmcnt(0) / ds_write_b32 v7, v0 offset:4 / AFTER";

#[test]
fn a_load_gets_another_register_only_if_one_is_free() {
    let overlaps = |after: &str, settings: &Settings| {
        let text = format!("s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0) / {}", REUSED.replace("AFTER", after));
        output("gfx900", &text, true, settings).contains("off / global_load_dword")
    };
    assert!(overlaps("s_endpgm", &Settings::default()));
    assert!(!overlaps("s_endpgm", &Settings::default().only(&[Family::Motion]).without(Rewrite::RenameRegister)));
    // A caller may read every register.
    assert!(!overlaps("s_waitcnt lgkmcnt(0) / s_setpc_b64 s[30:31]", &Settings::default()));
}

#[test]
fn a_candidate_that_needs_more_registers_is_refused() {
    let module = read("gfx900", "v_mov_b32 v0, 0\nds_write_b32 v1, v0\ns_endpgm\n").0;
    let text = b"v_mov_b32 v2, 0\nds_write_b32 v1, v2\ns_endpgm\n".to_vec();
    let refusal = Proved::rewritten(&reader("gfx900"), &module, text, &options(false)).err().unwrap();
    assert_has(&refusal.to_string(), "more registers");
}

#[test]
fn a_load_passes_a_store_to_another_slot_of_the_stack_but_not_to_its_own() {
    let passes = |offset: u32| {
        let text = format!(
            "{LOAD} / s_waitcnt vmcnt(0) / scratch_store_dword off, v0, s0 offset:8 / \
            scratch_load_dword v1, off, s0 offset:{offset} / s_waitcnt vmcnt(0) / ds_write_b32 v7, v1 / s_endpgm"
        );
        let found = output("gfx900", &text, true, &Settings::default().without(Rewrite::DropLoad));
        found.find("scratch_load") < found.find("scratch_store")
    };
    assert_eq!([4, 8, 10, 12].map(passes), [true, false, false, true]);
}

#[test]
fn work_crosses_a_branch_into_a_stall_unless_the_other_way_needs_its_register() {
    let text = format!(
        "{LOAD} / s_waitcnt vmcnt(0) / v_cmp_eq_u32 vcc, 0, v0 / s_cbranch_vccz .Lout / v_mul_lo_u32 v2, v3, v3 / \
        ds_write_b32 v7, v2 / s_endpgm / .Lout: / ds_write_b32 v7, OTHER / s_endpgm"
    );
    let crosses = |text: &str, settings: &Settings| {
        let found = output("gfx900", text, true, settings);
        found.find("v_mul_") < found.find("s_waitcnt vmcnt")
    };
    let free = text.replace("OTHER", "v3");
    assert!(
        crosses(&free, &Settings::default()) && !crosses(&free, &Settings::default().without(Rewrite::CrossBlocks))
    );
    assert!(!crosses(&free.replace("v_mul_lo_u32", "v_mul_f32"), &Settings::default()), "it may trap");
    assert!(!crosses(&text.replace("OTHER", "v2"), &Settings::default()));
    assert!(!crosses(&free.replace("s_cbranch_vccz", "s_mov_b64 exec, vcc / s_cbranch_execz"), &Settings::default()));
}

#[test]
fn work_sinks_into_the_stall_of_the_only_block_that_reads_it() {
    let text = format!(
        "v_mul_lo_u32 v2, v3, v3 / s_cbranch_scc1 .Lout / {LOAD} / s_waitcnt vmcnt(0) / ds_write_b32 v0, v2 / .Lout: / s_endpgm"
    );
    assert_has(&output("gfx900", &text, true, &Settings::default()), "off / v_mul_lo_u32 v2, v3, v3 / s_waitcnt");
}

#[test]
fn a_list_scheduler_lies_between_the_input_and_the_search() {
    let text = format!(
        "v_exp_f32 v8, v8 / {LOAD} / ds_read_b32 v1, v7 / s_load_dword s0, s[2:3], 0 / s_waitcnt lgkmcnt(0) / \
        v_add_u32 v1, s0, v1 / s_waitcnt vmcnt(0) / v_add_u32 v1, v0, v1 / ds_write_b32 v7, v1 / s_endpgm"
    );
    let mut greedy = Settings::default();
    greedy.is_greedy = true;
    let cycles = |settings: &Settings| run("gfx900", &text, true, settings).unwrap().functions[0].cycles_after;
    assert!(
        cycles(&Settings::default()) <= cycles(&greedy) && cycles(&greedy) <= cycles(&Settings::default().only(&[]))
    );
}

#[test]
fn independent_work_takes_the_place_of_a_nop_unless_it_is_pinned() {
    let text = "v_mov_b32 v0, 1 / s_nop 1 / v_mov_b32_dpp v1, v0 row_shl:1 / PIN / s_mov_b32 s0, 0 / s_mov_b32 s1, 0 / s_endpgm";
    let has_nop =
        |pin: &str, settings: &Settings| output("gfx900", &text.replace("PIN", pin), false, settings).contains("s_nop");
    let mut unpinned = Settings::default();
    unpinned.move_pinned = true;
    assert!(!has_nop("", &Settings::default()) && has_nop("", &Settings::default().without(Rewrite::FillShadow)));
    for pin in ["; sched_barrier mask(0x00000000)", ";;#ASMSTART / s_mov_b32 s9, 0 / ;;#ASMEND"] {
        assert!(has_nop(pin, &Settings::default()) && !has_nop(pin, &unpinned), "{pin}");
    }
}

#[test]
fn clauses_and_distances_from_the_program_counter_stay_whole() {
    let clause = "s_clause 0x1 / global_load_b32 v0, v[8:9], off / global_load_b32 v1, v[10:11], off";
    let address = "s_getpc_b64 s[0:1] / s_add_u32 s0, s0, table@rel32@lo+4 / s_addc_u32 s1, s1, table@rel32@hi+12";
    let text = format!("{address} / v_mov_b32 v5, 0 / {clause} / s_waitcnt vmcnt(0) / v_add_f32 v0, v0, v1 / s_endpgm");
    let found = output("gfx1100", &text, false, &Settings::default());
    assert!(found.starts_with(clause), "{found}");
    assert_has(&found, address);
}

#[test]
fn a_new_name_does_not_leave_a_program_counter_behind() {
    let load = |table: &str, register: &str| {
        let address = format!("s_add_u32 s0, s0, {table}@rel32@lo+4 / s_addc_u32 s1, s1, {table}@rel32@hi+12");
        let sum = format!("s_waitcnt vmcnt(0) / v_add_f32 v5, v5, {register}");
        format!("s_getpc_b64 s[0:1] / {address} / global_load_dword {register}, v8, s[0:1] / {sum}")
    };
    let (first, second) = (load("first", "v0"), load("second", "v1"));
    let text = format!("s_mov_b32 s20, 0 / {first} / {second} / global_store_dword v8, v5, s[2:3] / s_endpgm");
    let found = output("gfx900", &text, true, &Settings::default());
    assert_has(&found, "s_getpc_b64 s[0:1] / s_add_u32 s0, s0, second@");
}

#[test]
fn nothing_moves_past_a_place_that_has_a_meaning() {
    let moves = |between: &str, source: &str, after: &str| {
        let rest = format!("v_mov_b32 v1, {source} / v_xor_b32 v1, v1, v0 / global_store_dword v[8:9], v1, off");
        let text =
            format!("k: / {LOAD} / s_waitcnt vmcnt(0) / v_not_b32 v0, v0 / {between} / {rest} / s_endpgm / {after}");
        let found = output("gfx900", &text, false, &Settings::default());
        found.find("v_mov_b32") < found.find("v_not_b32")
    };
    assert!(moves(".Lplace:", "7", ".section .debug_line / .quad .Lplace"));
    assert!(!moves(".Lplace:", "7", ".section .rodata / .quad .Lplace"));
    assert!(!moves(".globl second / second:", "7", ""));
    assert!(!moves(".set c, outside+2", "c", ""));
    assert!(!moves("", ".-k", ""));
}

#[test]
fn a_candidate_that_moves_past_a_stored_label_is_refused() {
    let (module, _) =
        read("gfx900", "k:\nv_mov_b32 v0, 0\n\n.Lsecond:\nv_mov_b32 v1, 0\ns_endpgm\n.rodata\n.quad .Lsecond\n");
    let function = &module.functions[0];
    let candidate = [function.with_blocks([[1, 0, 2].map(|at| function.insts[at].clone()).to_vec()])];
    let refusal = Proved::optimised(&reader("gfx900"), &module, &candidate, &options(false)).err().unwrap();
    assert_has(&refusal.to_string(), "the place of line 5 has a meaning");
}

#[test]
fn a_wait_stays_before_what_could_observe_it() {
    for observer in ["s_sethalt 1", "s_icache_inv", "s_ttracedata", "s_getreg_b32 s0, hwreg(HW_REG_IB_STS)"] {
        let text = format!("global_store_dword v[8:9], v1, off / s_waitcnt vmcnt(0) / {observer} / s_nop 0 / s_endpgm");
        assert_has(&output("gfx900", &text, true, &Settings::default()), &format!("vmcnt(0) / {observer}"));
    }
}

#[test]
fn a_search_that_lacks_a_rewrite_does_not_claim_every_order() {
    let text =
        format!("{LOAD} / s_waitcnt vmcnt(0) / v_not_b32 v0, v0 / global_load_dword v1, v[10:11], off / s_endpgm");
    let region = |settings| run("gfx900", &text, true, &settings).unwrap().functions[0].regions[0].clone();
    let (all, fewer) = (region(Settings::default()), region(Settings::default().without(Rewrite::HoistAccess)));
    assert_eq!((all.claim, fewer.claim), (Claim::Optimal, Claim::OptimalWithFewerRewrites));
    assert!(fewer.lower_bound <= all.cycles_after && all.cycles_after < fewer.cycles_after);
}

#[test]
fn a_hint_keeps_naming_its_second_instruction_when_a_wait_goes() {
    let text = "v_mov_b32 v0, 0 / s_delay_alu instid0(VALU_DEP_1) | instskip(SKIP_1) | instid1(VALU_DEP_1) / \
        v_mov_b32 v1, v0 / s_waitcnt vmcnt(0) / v_mov_b32 v2, v1 / s_endpgm";
    assert_has(
        &output("gfx1100", text, false, &waits()),
        "instskip(NEXT) | instid1(VALU_DEP_1) / v_mov_b32 v1, v0 / v_mov",
    );
}

#[test]
fn reordered_code_gets_new_hints() {
    let hint = "s_delay_alu instid0(VALU_DEP_1)";
    let text = format!("v_mov_b32 v0, 0 / {hint} / v_mov_b32 v1, v0 / v_mov_b32 v2, 0 / v_mov_b32 v3, 0 / s_endpgm");
    assert_has(
        &output("gfx1100", &text, false, &Settings::default().only(&[Family::Motion])),
        "s_delay_alu instid0(VALU_DEP_3) / v_mov_b32 v1, v0",
    );
}

#[test]
fn no_wait_goes_on_the_assumption_that_flat_is_global() {
    let text = "flat_load_dword v0, v[8:9] / s_waitcnt vmcnt(0) lgkmcnt(0) / v_mov_b32 v2, v0 / \
        flat_load_dword v1, v[10:11] / s_waitcnt vmcnt(0) / v_mov_b32 v3, v1 / s_endpgm / .ident \"clang\"";
    assert_has(&output("gfx803", text, true, &waits()), "s_waitcnt vmcnt(0) lgkmcnt(0) / v_mov_b32 v2, v0");
}

#[test]
fn a_spent_time_limit_leaves_the_code_alone_and_says_so() {
    let text = format!("{LOAD} / s_waitcnt vmcnt(0) / v_exp_f32 v2, v2 / v_mov_b32 v1, v0 / s_endpgm");
    let mut settings = Settings::default();
    settings.deadline = Some(Instant::now());
    let claim = |settings: &Settings| run("gfx900", &text, false, settings).unwrap().functions[0].regions[0].claim;
    assert_eq!((claim(&settings), claim(&Settings::default())), (Claim::OutOfTime, Claim::Optimal));
    assert_eq!(output("gfx900", &text, false, &settings), text);
}

#[test]
fn allocated_loads_get_an_aligned_tuple_to_merge_into() {
    let text =
        "ds_read_b32 vA, v8 / ds_read_b32 vB, v8 offset:40 / s_waitcnt lgkmcnt(0) / v_add_f32 v9, vA, vB / s_endpgm";
    let merged = |mcpu, plain, [a, b]: [&str; 2]| {
        let found = output(mcpu, &text.replace('A', a).replace('B', b), plain, &Settings::default());
        found.strip_prefix("ds_read2_b32 v[").and_then(|rest| rest.split(':').next()?.parse::<u32>().ok())
    };
    assert_eq!([merged("gfx90a", true, ["2", "3"]), merged("gfx900", true, ["1", "2"])], [Some(2), Some(1)]);
    assert!(merged("gfx90a", true, ["1", "2"]).unwrap() % 2 == 0 && merged("gfx900", true, ["1", "3"]).is_some());
    assert_eq!(merged("gfx900", false, ["2", "3"]), None);
}

/// Optimises a block of SSA MIR, in which `%0` is a VGPR, `%1` two, `%2` two SGPRs, `%3` four and `%4` eight.
/// A module whose flag lets typed buffer accesses merge.
const RELAXED_BOUNDS: &str = "--- |\n  define void @f() { ret void }\n  !llvm.module.flags = !{!0}\n  \
    !0 = !{i32 7, !\"amdgpu.tbuffer.oob.mode\", i32 1}\n...\n";

fn merged_mir(mcpu: &str, body: &str, used: &str) -> String {
    let classes = ["vgpr_32", "vreg_64", "sgpr_64", "sgpr_128", "sgpr_256"];
    let inputs = classes.iter().enumerate().map(|(at, class)| format!("%{at}:{class} = IMPLICIT_DEF"));
    let lines = inputs.chain(body.split(" / ").map(str::to_owned)).chain([format!("S_ENDPGM 0{used}")]);
    let text = format!(
        "{RELAXED_BOUNDS}---\nname: f\nbody: |\n  bb.0:\n{}...",
        lines.map(|it| format!("    {it}\n")).join("")
    );
    output(mcpu, &text, false, &Settings::default())
}

#[test]
fn each_family_merges_before_allocation() {
    let lds = "0, implicit $exec :: (load (s32), addrspace 3)";
    let loads = [
        ("vgpr_32", format!("DS_READ_B32_gfx9 %0, #, {lds}"), ["0", "40"], "DS_READ2_B32_gfx9 %0, 0, 10,"),
        ("vgpr_32", format!("DS_READ_B32_gfx9 %0, #, {lds}"), ["256", "4096"], "DS_READ2ST64_B32_gfx9 %0, 1, 16,"),
        (
            "vgpr_32",
            format!("DS_READ_B32_gfx9 %0, #, {}", lds.replace("2),", "2), align 8,")),
            ["8", "12"],
            "DS_READ_B64_gfx9 %0, 8,",
        ),
        (
            "sreg_32",
            "S_LOAD_DWORD_IMM %2, #, 0 :: (load (s32), addrspace 4)".into(),
            ["8", "4"],
            "S_LOAD_DWORDX2_IMM_ec %2, 4,",
        ),
        (
            "vgpr_32",
            "GLOBAL_LOAD_DWORD %1, #, 0, implicit $exec :: (load (s32), addrspace 1)".into(),
            ["-4", "0"],
            "GLOBAL_LOAD_DWORDX2 %1, -4,",
        ),
        (
            "vgpr_32",
            "BUFFER_LOAD_DWORD_OFFEN %0, %3, 0, #, 0, 0, implicit $exec :: (load (s32), addrspace 8)".into(),
            ["0", "4"],
            "BUFFER_LOAD_DWORDX2_OFFEN",
        ),
        (
            "vgpr_32",
            "TBUFFER_LOAD_FORMAT_X_OFFSET %3, 0, #, 116, 0, 0, implicit $exec :: (load (s32), addrspace 8)".into(),
            ["0", "4"],
            "FORMAT_XY_OFFSET %3, 0, 0, 123,",
        ),
        (
            "vgpr_32",
            "TBUFFER_LOAD_FORMAT_X_OFFSET %3, 0, #, 114, 0, 0, implicit $exec :: (load (s16), addrspace 8)".into(),
            ["4", "6"],
            "FORMAT_XY_OFFSET %3, 0, 4, 117,",
        ),
        (
            "vgpr_32",
            "IMAGE_LOAD_V1_V2 %1, %4, #, 0, 0, 0, 0, 0, 0, 0, implicit $exec :: (load (s32), addrspace 8)".into(),
            ["1", "4"],
            "IMAGE_LOAD_V2_V2 %1, %4, 5,",
        ),
    ];
    for (class, load, [first, second], expected) in loads {
        let body = format!("%10:{class} = {} / %11:{class} = {}", load.replace('#', first), load.replace('#', second));
        let found = merged_mir("gfx900", &body, ", implicit %10, implicit %11");
        assert_has(&found, expected);
        assert_eq!(found.matches("= COPY").count(), 2, "{found}");
    }
}

#[test]
fn pairs_get_a_new_base_only_where_that_pays() {
    let load = |at: u32| {
        format!(
            "%1{at}:vgpr_32 = DS_READ_B32_gfx9 %0, {}, 0, implicit $exec :: (load (s32), addrspace 3)",
            4100 + 8 * at
        )
    };
    let bases =
        |count: u32| merged_mir("gfx900", &(0..count).map(load).join(" / "), "").matches("V_ADD_U32_e32 4096,").count();
    assert_eq!((bases(2), bases(16)), (0, 1));
}

#[test]
fn stores_merge_unless_a_load_between_them_may_read_the_first() {
    let store =
        |offset: u32| format!("GLOBAL_STORE_DWORD %1, %0, {offset}, 0, implicit $exec :: (store (s32), addrspace 1)");
    let merges = |between: &str| {
        merged_mir("gfx900", &format!("{} / %10:vgpr_32 = {between} / {}", store(0), store(4)), ", implicit %10")
            .contains("DWORDX2")
    };
    assert!(merges("DS_READ_B32_gfx9 %0, 0, 0, implicit $exec :: (load (s32), addrspace 3)"));
    assert!(!merges("GLOBAL_LOAD_DWORD_SADDR %2, %0, 0, 0, implicit $exec :: (load (s32), addrspace 1)"));
}

#[test]
fn a_merged_scalar_load_keeps_the_encoding_of_its_far_offset() {
    let load = |at: u32| {
        format!(
            "%{at}:sgpr_32 = S_BUFFER_LOAD_DWORD_IMM_ci %3, {at}, 0 :: (dereferenceable invariant load (s32), addrspace 4)"
        )
    };
    let found = merged_mir("gfx700", &format!("{} / {}", load(300), load(301)), ", implicit %300, implicit %301");
    assert_has(&found, "S_BUFFER_LOAD_DWORDX2_IMM_ci %3, 300");
}

#[test]
fn no_merge_needs_what_later_passes_would_not_supply() {
    let last = "$vgpr5 = V_MOV_B32_e32 $vgpr4, implicit $exec\n    \
        GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr5, 0, 0, implicit $exec :: (store (s32), addrspace 1)";
    let merges = |keys: &str, access: &dyn Fn(u32) -> String| {
        let body = format!("    {}\n    {last}\n    S_ENDPGM 0\n", (0..3).map(access).join("\n    "));
        let text = format!("---\nname: f\n{keys}body: |\n  bb.0:\n{body}...");
        output("gfx1030", &text, false, &Settings::default()).contains("DWORDX3")
    };
    let store = |at: u32| {
        let value = format!("%{at}:vgpr_32 = COPY $vgpr{at}\n    ");
        format!(
            "{value}GLOBAL_STORE_DWORD $vgpr2_vgpr3, %{at}, {}, 0, implicit $exec :: (store (s32), addrspace 1)",
            4 * at
        )
    };
    assert!(merges("", &store) && !merges("isSSA: false\n", &store));
    let spill = |at: u32, more: &str| {
        let operands = format!("$sgpr0, {}, 0, implicit $exec{}", 4 * at, if at == 0 { more } else { "" });
        format!("SCRATCH_STORE_DWORD_SADDR $vgpr{at}, {operands} :: (store (s32), addrspace 5)")
    };
    assert!(merges("", &|at| spill(at, "")));
    assert!(!merges("", &|at| spill(at, ", implicit-def $vgpr0_vgpr1_vgpr2")));
}

#[test]
fn a_global_load_and_a_flat_one_merge_into_a_flat_one() {
    let body = "%10:vgpr_32 = GLOBAL_LOAD_DWORD %1, 0, 0, implicit $exec :: (load (s32), addrspace 1) / \
        %11:vgpr_32 = FLAT_LOAD_DWORD %1, 4, 0, implicit $exec, implicit $flat_scr :: (load (s32))";
    assert_has(&merged_mir("gfx900", body, ", implicit %10, implicit %11"), "FLAT_LOAD_DWORDX2 %1, 0,");
}

#[test]
fn loads_share_the_sum_of_a_base_and_a_constant_as_far_as_their_offsets_reach() {
    let load = |(at, constant): (u32, u32)| {
        format!(
            "%{at}0:sgpr_32 = S_MOV_B32 {constant} / \
            %{at}1:vgpr_32, %{at}2:sreg_64_xexec = V_ADD_CO_U32_e64 %1.sub0, %{at}0, 0, implicit $exec / \
            %{at}3:vgpr_32, %{at}4:sreg_64_xexec = V_ADDC_U32_e64 %1.sub1, 0, %{at}2, 0, implicit $exec / \
            %{at}5:vreg_64 = REG_SEQUENCE %{at}1, %subreg.sub0, %{at}3, %subreg.sub1 / \
            %{at}6:vgpr_32 = GLOBAL_LOAD_DWORD %{at}5, 0, 0, implicit $exec :: (load (s32), addrspace 1)"
        )
    };
    let promoted = |constants: &[u32]| {
        let used: String = (1..=constants.len()).map(|at| format!(", implicit %{at}6")).collect();
        let found = merged_mir("gfx900", &(1..).zip(constants.iter().copied()).map(load).join(" / "), &used);
        [found.matches("V_ADDC").count(), found.matches("GLOBAL_LOAD").count()]
    };
    assert_eq!(promoted(&[8192, 10240]), [1, 2]);
    assert_eq!(promoted(&[8192, 8196]), [1, 1]);
    assert_eq!(promoted(&[12288, 8192, 16000, 14000]), [1, 4]);
    assert_eq!(promoted(&[8192, 32768]), [2, 2]);
}

#[test]
fn what_is_over_where_code_runs_into_an_epilogue_stays_over() {
    let shader = format!("ps: / {LOAD} / s_waitcnt vmcnt(0)");
    assert_eq!(output("gfx900", &shader, true, &Settings::default()), shader);
    let branching = format!(
        "ps: / {LOAD} / s_waitcnt vmcnt(0) / s_cbranch_scc1 .Lend / v_mov_b32 v1, 0 / .Lend: / v_mov_b32 v2, 0"
    );
    assert_has(&output("gfx900", &branching, true, &Settings::default()), "s_waitcnt vmcnt(0)");
    let matrix = run("gfx942", "ps: / v_mfma_f32_4x4x1_16b_f32 v[4:7], v1, v2, 0 / s_nop 7", true, &waits()).unwrap();
    assert_has(&String::from_utf8_lossy(matrix.proved.bytes()), "s_nop");
    let (module, rules) = read("gfx900", &shader.replace(" / ", "\n"));
    let candidate = [module.functions[0].with_blocks([module.functions[0].insts[..1].to_vec()])];
    assert!(Proved::optimised(&reader("gfx900"), &module, &candidate, &options(true)).is_err());
    assert!(waitless_verify::edit::needless::needless(&module.functions[0], &rules, &options(true)).is_empty());
}

#[test]
fn a_plain_store_stays_complete_before_a_load_that_takes_another_way_to_memory() {
    for (mcpu, store, wait, load) in [
        ("gfx900", "global_store_dword v0, v5, s[0:1]", "s_waitcnt vmcnt(0)", "s_load_dword s4, s[0:1], 0"),
        ("gfx1250", "global_store_b32 v[2:3], v5, off", "s_wait_storecnt 0", "tensor_load_to_lds s[0:3], s[4:11]"),
        (
            "gfx1250",
            "global_store_b32 v[2:3], v5, off",
            "s_wait_storecnt 0",
            "global_load_async_to_lds_b32 v1, v[2:3], off",
        ),
    ] {
        let found = output(mcpu, &format!("{store} / {wait} / {load} / s_endpgm"), true, &Settings::default());
        assert_has(&found, &format!("{store} / {wait}"));
    }
}

#[test]
fn a_flat_access_stays_behind_the_write_of_m0_that_bounds_it() {
    let start = "s_load_dword s4, s[0:1], 0 / s_waitcnt lgkmcnt(0) / s_mov_b32 m0, s4 / flat_load_dword v0, v[2:3]";
    let text = format!("{start} / s_waitcnt vmcnt(0) lgkmcnt(0) / flat_store_dword v[4:5], v0 / s_endpgm");
    assert_has(&output("gfx803", &text, true, &Settings::default()), start);
}

#[test]
fn a_branch_beside_a_stranger_does_not_keep_the_input_from_being_proved() {
    let text = "s_trap 2 / .Lhalt: / s_sethalt 5 / s_branch .Lhalt";
    assert_eq!(output("gfx1100", text, false, &Settings::default()), text);
}

#[test]
fn a_nop_that_no_rule_explains_stays_unless_the_rules_are_complete() {
    let text = "v_mov_b32 v0, 1\ns_nop 3\nglobal_store_dword v[2:3], v0, off\ns_endpgm\n";
    let keeps = |complete_rules: bool| {
        let mut options = options(false);
        options.complete_rules = complete_rules;
        let found = optimise(&reader("gfx900"), &read("gfx900", text).0, &options, &Model::default(), &waits());
        String::from_utf8_lossy(found.unwrap().proved.bytes()).contains("s_nop 3")
    };
    assert_eq!([false, true].map(keeps), [true, false]);
}

#[test]
fn nops_survive_wherever_they_are_planted() {
    let module = read("gfx942", include_str!("../../examples/spmv.s")).0;
    let counts = (0..6).map(|seed| gaps::planted_nops(&reader("gfx942"), &module, seed).unwrap()).collect_vec();
    assert!(counts.iter().any(|it| it.0 > 0) && counts.iter().all(|it| it.0 == it.1), "{counts:?}");
}

#[test]
fn a_rule_that_the_spec_lacks_loses_no_nop_but_can_be_broken_by_motion() {
    let refuted = |text: &str, settings: &Settings| {
        let module = read("gfx900", &text.replace(" / ", "\n")).0;
        gaps::is_refuted(&reader("gfx900"), &module, "vgpr-then-dpp", settings).unwrap()
    };
    let shuffle = "v_mov_b32_dpp v2, v1 row_shl:1 / global_store_dword v[4:5], v2, off";
    let padded = format!("v_mov_b32 v1, 1 / s_nop 1 / {shuffle} / s_endpgm");
    assert!(!refuted(&padded, &waits()) && !refuted(&padded, &Settings::default()));
    let filled = format!("v_mov_b32 v1, 1 / s_mov_b32 s0, 0 / s_mov_b32 s1, 0 / {shuffle} / s_endpgm");
    assert!(!refuted(&filled, &waits()) && refuted(&filled, &Settings::default()));
}
