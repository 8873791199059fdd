//! Code that generators write, whose hazards lie only on paths that cannot run or in halves of registers.

use crate::support::{Folder, kernel};

/// The verdict, and whether there is a warning.
fn checked(processor: &str, code: &str) -> (String, bool) {
    let result = Folder::with(&[("in.s", &kernel(processor, code))]).run("check in.s --format json").json();
    (result["verdict"].as_str().unwrap().to_owned(), result["warnings"] != serde_json::json!([]))
}

#[test]
fn the_parity_of_a_counter_tells_where_a_loop_was_left() {
    let half = |register: &str| {
        format!(
            "ds_read_b32 {register}, v0 | s_add_u32 s0, s0, 1 | s_cmp_lt_u32 s0, s4 | s_cbranch_scc0 tail | s_waitcnt 0"
        )
    };
    let code = |even: &str, odd: &str| {
        format!(
            "s_mov_b32 s0, 0 | again: | {} | {} | s_branch again \
             | tail: | s_and_b32 s1, s0, 1 | s_cmp_eq_u32 s1, 1 | s_cbranch_scc1 odd \
             | v_mov_b32 v3, {even} | s_endpgm | odd: | v_mov_b32 v3, {odd} | s_endpgm",
            half("v1"),
            half("v2")
        )
    };
    assert_eq!(checked("gfx942", &code("v1", "v2")).0, "safe");
    assert_eq!(checked("gfx942", &code("v1", "v1")).0, "violation");
    assert_eq!(checked("gfx942", &code("v2", "v2")).0, "violation");
}

#[test]
fn a_warning_at_a_barrier_needs_a_path_that_can_run() {
    let code = |second: &str| {
        format!(
            "s_cmp_eq_u32 s4, 0 | s_cbranch_scc1 join | global_load_dword v1, v0, s[0:1] | join: \
             | s_cmp_eq_u32 {second}, 0 | s_cbranch_scc1 meet | s_waitcnt 0 | meet: | s_barrier | s_endpgm"
        )
    };
    assert_eq!(checked("gfx906", &code("s4")), ("safe".into(), false));
    assert_eq!(checked("gfx906", &code("s5")), ("safe".into(), true));
}

#[test]
fn a_load_into_one_half_leaves_the_other_alone() {
    let code =
        |half: &str| format!("buffer_load_d16_hi_b16 v1, v0, s[0:3], s4 offen | {half} | s_waitcnt 0 | s_endpgm");
    for processor in ["gfx1100", "gfx1151", "gfx1201"] {
        assert_eq!(checked(processor, &code("buffer_store_b16 v1, v0, s[0:3], s4 offen")).0, "safe");
        assert_eq!(checked(processor, &code("buffer_store_d16_hi_b16 v1, v0, s[0:3], s4 offen")).0, "violation");
        assert_eq!(checked(processor, &code("buffer_store_b32 v1, v0, s[0:3], s4 offen")).0, "violation");
    }
}
