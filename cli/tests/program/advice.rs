//! What `check` and `fix` say about the cause of a hazard, and about edits that mend none.

use crate::support::{Folder, kernel};

#[test]
fn a_wait_that_is_one_too_high_is_lowered_and_none_is_added() {
    let text = |count: u8| {
        let loads = "global_load_dword v1, v0, s[0:1] | global_load_dword v2, v0, s[2:3]";
        kernel("gfx942", &format!("{loads} | s_waitcnt vmcnt({count}) | v_mov_b32 v5, 0 | v_mov_b32 v6, v1 | s_endpgm"))
    };
    let folder = Folder::with(&[("in.s", &text(2))]);
    folder.expect(1, "check in.s").says(&["wait for vmcnt(1) in place of vmcnt(2) on line 5"]);
    let run = folder.expect(0, "fix in.s -o out.s");
    assert!(!run.says(&["modelled cycles before"]).out.contains("precaution"));
    assert_eq!(folder.read("out.s"), text(1));
}

#[test]
fn a_copy_of_the_result_of_inline_assembly_names_the_missing_constraint() {
    let inline = |code: &str| format!(";;#ASMSTART | {code} | ;;#ASMEND");
    let (load, wait) = (inline("global_load_dword v1, v[2:3], off"), inline("s_waitcnt vmcnt(0)"));
    let code = format!("{load} | v_mov_b32_e32 v4, v1 | {wait} | s_endpgm");
    let folder = Folder::with(&[("in.s", &kernel("gfx942", &code))]);
    folder.expect(1, "check in.s").says(&["the compiler has copied v1", "\"+v\""]);
    folder.write("in.s", &folder.read("in.s").replace(";;#ASM", "; "));
    assert!(!folder.expect(1, "check in.s").out.contains("constraint"));
}

#[test]
fn a_precaution_is_marked_with_the_option_that_spares_it() {
    let clause = "global_load_dword v1, v[2:3], off | global_load_dword v2, v[4:5], off | s_endpgm";
    let folder = Folder::with(&[("in.s", &kernel("gfx900", clause))]);
    folder.expect(0, "fix in.s -o out.s").says(&["precaution against xnack", "--mattr=-xnack"]);
    folder.expect(0, "fix in.s -o out.s --mattr=-xnack").says(&["nothing to repair"]);
}

#[test]
fn a_wait_for_addresses_that_are_not_known_names_the_facts_that_spare_it() {
    // The address of the read is converted from a float, which has no formula.
    let code = "s_mov_b32 m0, 0 | s_nop 0 | buffer_load_dword v0, s[0:3], 0 offen lds | v_cvt_u32_f32 v1, v2 \
                | ds_read_b32 v3, v1 | s_endpgm";
    let folder = Folder::with(&[("in.s", &kernel("gfx942", code))]);
    folder.expect(3, "check in.s");
    let result = folder.expect(0, "fix in.s -o out.s --format json").json();
    assert_eq!(result["edits"][0]["precaution"], true, "{result}");
    folder.expect(0, "fix in.s -o out.s").says(&["precaution against LDS accesses that may overlap", "--fact '7: v1"]);
}
