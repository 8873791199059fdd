//! Control flow that depends on the sizes of instructions, and instructions that are written as data.

use crate::support::{Folder, has, kernel};

const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
const WAIT: &str = "s_waitcnt vmcnt(0)";
const USE: &str = "v_add_f32 v2, v1, v1";
const ASSEMBLE: &str = "llvm-mc-22 -triple amdgcn-amd-amdhsa -mcpu=gfx90a -mattr=-xnack -filetype=obj";

fn folder(code: &str) -> Folder {
    Folder::with(&[("in.s", &kernel("gfx90a:xnack-", code))])
}

/// The exit status of `check`, which must be the same for the text and for its code object.
fn status(code: &str) -> i32 {
    let folder = folder(code);
    folder.tool(&format!("{ASSEMBLE} in.s -o in.o"));
    let code = folder.run("check in.s").code;
    folder.expect(code, "check in.o");
    code
}

#[test]
fn each_way_to_write_a_jump_leads_where_the_hardware_goes() {
    if !has("llvm-mc-22") {
        return;
    }
    // Each jump passes over one instruction of 4 bytes.
    let by_counter = "s_getpc_b64 s[8:9] | s_add_u32 s8, s8, 16 | s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9]";
    let by_labels =
        "s_getpc_b64 s[8:9] | base: | s_add_u32 s8, s8, far - base | s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9]";
    for jump in ["s_branch 1", "s_cbranch_scc0 1", ".long 0xbf820001", by_counter, by_labels] {
        assert_eq!(status(&format!("{LOAD} | {jump} | {WAIT} | far: | {USE} | s_endpgm")), 1, "{jump}");
        assert_eq!(status(&format!("{LOAD} | {jump} | s_nop 0 | far: | {WAIT} | {USE} | s_endpgm")), 0, "{jump}");
    }
}

#[test]
fn a_jump_into_an_instruction_or_by_an_unknown_distance_is_undecided() {
    if has("llvm-mc-22") {
        let by_argument = "s_getpc_b64 s[8:9] | s_add_u32 s8, s8, s4 | s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9]";
        for jump in ["s_branch 1", by_argument] {
            assert_eq!(status(&format!("{jump} | {LOAD} | {WAIT} | {USE} | s_endpgm")), 3, "{jump}");
        }
    }
}

#[test]
fn a_repair_between_a_jump_and_its_target_keeps_the_target() {
    if !has("llvm-mc-22") {
        return;
    }
    let by_counter = "s_getpc_b64 s[8:9] | s_add_u32 s8, s8, 28 | s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9]";
    for jump in ["s_branch 4", by_counter] {
        let folder =
            folder(&format!("s_cbranch_scc0 near | {jump} | near: | {LOAD} | {USE} | s_endpgm | {WAIT} | s_endpgm"));
        folder.expect(0, "fix in.s -o out.s");
        folder.tool(&format!("{ASSEMBLE} out.s -o out.o"));
        // Only at the right target does the jump find the last wait, and leave no code unreached.
        assert!(!folder.expect(0, "check out.o").out.contains("never run"), "{}", folder.read("out.s"));
    }
}

#[test]
fn a_long_branch_is_followed() {
    if has("llvm-mc-22") {
        let jump = "s_getpc_b64 s[8:9] | base: | s_add_i32 s10, far - base - 4, 4 | s_add_u32 s8, s8, s10 \
                    | s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9]";
        assert_eq!(status(&format!("{LOAD} | {jump} | {WAIT} | far: | {USE} | s_endpgm")), 1);
        assert_eq!(status(&format!("{LOAD} | {jump} | s_endpgm | far: | {WAIT} | {USE} | s_endpgm")), 0);
    }
}

#[test]
fn a_subroutine_returns_to_its_own_call() {
    if !has("llvm-mc-22") {
        return;
    }
    let call = "s_call_b64 s[20:21], square";
    let with = |caller: &str, body: &str| format!("{caller} | s_endpgm | square: | {body} | s_setpc_b64 s[20:21]");
    // The load is pending only at the second call, and v1 is used only behind the first.
    let apart = with(&format!("{call} | {USE} | {LOAD} | {call} | {WAIT}"), "v_mul_f32 v3, v3, v3");
    let across = with(&format!("{call} | {LOAD} | {call} | {USE}"), "v_mul_f32 v3, v3, v3");
    let inside = with(&format!("{call} | {LOAD} | {call}"), USE);
    assert_eq!([&apart, &across, &inside].map(|it| status(it)), [0, 1, 1]);
    let folder = folder(&inside);
    folder.expect(0, "fix in.s -o out.s");
    assert_eq!(folder.read("out.s").matches(WAIT).count(), 1);
    folder.expect(0, "opt out.s -o faster.s");
}

#[test]
fn an_instruction_that_is_written_as_data_is_checked_and_stays_data() {
    if !has("llvm-mc-22") {
        return;
    }
    let (wait, add) = (".long 0xbf8c0f70", ".long 0x02040301");
    assert_eq!(status(&format!("{LOAD} | {wait} | {add} | s_endpgm")), 0);
    assert_eq!(status(&format!("{LOAD} | {wait} | .long 0xffffffff | s_endpgm")), 3);
    let folder = folder(&format!("{LOAD} | {add} | s_endpgm"));
    folder.expect(1, "check in.s").says(&["`v_add_f32_e32 v2, v1, v1`"]);
    folder.expect(0, "fix in.s -o out.s");
    assert!(folder.read("out.s").contains(&format!("{WAIT}\n{add}\n")), "{}", folder.read("out.s"));
}

#[test]
fn a_subroutine_that_is_called_through_a_register_needs_no_convention() {
    if !has("llvm-mc-22") {
        return;
    }
    for distance in ["square - base", "24"] {
        let code = |before: &str| {
            format!(
                "s_getpc_b64 s[20:21] | base: | s_add_u32 s20, s20, {distance} | s_addc_u32 s21, s21, 0 | {before} \
                 | s_swappc_b64 s[30:31], s[20:21] | s_endpgm | square: | {USE} | s_setpc_b64 s[30:31]"
            )
        };
        assert_eq!([status(&code("v_mov_b32 v1, 1000")), status(&code(LOAD))], [0, 1], "{distance}");
        let folder = folder(&code(LOAD));
        folder.expect(0, "fix in.s -o out.s");
        folder.expect(0, "check out.s");
    }
}

#[test]
fn a_call_that_may_lead_to_a_subroutine_is_never_safe() {
    if !has("llvm-mc-22") {
        return;
    }
    let call = format!("{LOAD} | s_swappc_b64 s[30:31], s[20:21] | s_endpgm | .Lsquare: | {USE}");
    for address in [
        "s_call_b64 s[30:31], .Lsquare | s_load_dwordx2 s[20:21], s[4:5], 0 | s_waitcnt 0",
        "s_getpc_b64 s[20:21] | s_movk_i32 s4, 28 | s_add_u32 s20, s20, s4 | s_addc_u32 s21, s21, 0",
    ] {
        let code = format!("{address} | {call} | s_setpc_b64 s[30:31] | .data | .quad .Lsquare");
        assert_ne!(folder(&code).run("check in.s").code, 0, "{address}");
    }
}

#[test]
fn no_code_moves_where_a_number_of_bytes_would_not_follow() {
    if !has("llvm-mc-22") {
        return;
    }
    let add = |distance: &str| format!("s_getpc_b64 s[4:5] | s_add_u32 s4, s4, {distance} | s_addc_u32 s5, s5, 0");
    let fetch = |offset: u8| format!("s_load_dword s6, s[4:5], {offset} | v_mov_b32 v1, s6 | s_endpgm | .long 7");
    for code in [
        format!("{} | {} | .set BYTES, 28", add("BYTES"), fetch(0)),
        format!("s_call_b64 s[4:5], .Lnext | .Lnext: | {}", fetch(16)),
        format!("{LOAD} | {} | {USE} | s_setpc_b64 s[4:5] | s_nop 0 | s_endpgm | .set BYTES, 24", add("BYTES")),
        format!(
            "{LOAD} | s_mov_b32 s6, 20 | s_cmp_le_i32 s6, 20 | {} | {USE} | s_setpc_b64 s[4:5] | s_nop 0 | s_endpgm",
            add("s6")
        ),
    ] {
        let folder = folder(&code);
        folder.expect(1, "check in.s");
        assert!([2, 3].contains(&folder.run("fix in.s -o out.s").code), "{code}");
    }
}

#[test]
fn a_branch_over_an_alignment_gets_a_label_when_code_before_it_grows() {
    if has("llvm-mc-22") {
        let folder =
            folder(&format!("{LOAD} | {USE} | s_cbranch_scc1 4 | s_nop 0 | .p2align 5 | v_mov_b32 v4, 0 | s_endpgm"));
        folder.expect(0, "fix in.s -o out.s");
        assert!(folder.read("out.s").contains(".Lto0:\nv_mov_b32 v4, 0"), "{}", folder.read("out.s"));
    }
}
