//! What the commands say and do about races between waves.

use crate::support::{Folder, kernel};

/// A kernel in which v1 is the address of the work-item's word, and v2 that of another wave's.
fn folder(processor: &str, code: &str) -> Folder {
    let descriptor = ".rodata | .amdhsa_kernel kernel | .amdhsa_next_free_vgpr 16 | .amdhsa_next_free_sgpr 16 \
                      | .amdhsa_group_segment_fixed_size 1024 | .end_amdhsa_kernel";
    let code =
        format!("v_and_b32 v0, 0x3ff, v0 | v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | {code} | s_endpgm");
    Folder::with(&[("in.s", &kernel(processor, &format!("{code} | {descriptor}")))])
}

const WRITE: &str = "ds_write_b32 v1, v0 | s_waitcnt lgkmcnt(0)";
const READ: &str = "ds_read_b32 v3, v2 | s_waitcnt lgkmcnt(0)";

#[test]
fn a_race_names_both_waves_and_the_place_of_a_barrier_which_fix_does_not_add() {
    let folder = folder("gfx900:xnack-", &format!("{WRITE} | {READ}"));
    folder.expect(1, "check in.s").says(&[
        "lds-race",
        "of wave",
        "writes byte",
        "of wave",
        "reads byte",
        "barrier before line 8",
    ]);
    assert_eq!(folder.expect(1, "check in.s --format json").json()["functions"][0]["races"]["lds"], "racy");
    folder.expect(0, "check in.s --only counters,wait-states,ordering");
    let run = folder.run("fix in.s -o out.s");
    assert!(run.code != 0 && !folder.path("out.s").exists(), "{}", run.out);
}

#[test]
fn the_verdict_says_how_much_is_known() {
    folder("gfx900:xnack-", &format!("{WRITE} | s_barrier | {READ}"))
        .expect(0, "check in.s")
        .says(&["proved free of races"]);
    let scatter = "global_load_dword v4, v1, s[0:1] | s_waitcnt vmcnt(0) | ds_write_b32 v4, v0";
    let folder = folder("gfx900:xnack-", scatter);
    folder.expect(0, "check in.s").says(&["races not decided in kernel: line 8", "--fact"]);
    folder.expect(3, "check in.s --only races");
}

#[test]
fn a_needless_barrier_is_advice_that_opt_does_not_follow() {
    let folder = folder("gfx900:xnack-", &format!("{WRITE} | s_barrier | s_barrier | {READ}"));
    let listed = folder.expect(0, "check in.s --needless --format json").json();
    let barriers = listed["needless"].as_array().unwrap().iter().filter(|it| it["text"] == "s_barrier");
    assert_eq!(barriers.count(), 1);
    folder.expect(0, "opt in.s -o out.s");
    assert_eq!(folder.read("out.s").matches("s_barrier").count(), 2);
}

#[test]
fn fix_completes_a_store_that_is_handed_over() {
    let code = "v_mov_b32 v5, 64 | v_mov_b32 v4, v1 | global_store_dword v[4:5], v0, off | v_mov_b32 v4, v2 | s_barrier \
                | global_load_dword v3, v[4:5], off | s_waitcnt vmcnt(0)";
    let folder = folder("gfx1030", code);
    folder.expect(1, "check in.s").says(&["global-store-at-barrier"]);
    folder.expect(0, "fix in.s -o out.s");
    assert!(folder.read("out.s").contains("s_waitcnt_vscnt") && folder.read("out.s").contains("buffer_gl0_inv"));
}
