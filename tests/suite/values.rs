//! What the e-graph makes of small programs, and what it must leave alone.

use crate::optimisation::{assert_has, output, run};
use crate::support::reader;
use itertools::Itertools;
use waitless_search::{Family, Rewrite, Settings, read_rewrites};

const STORE: &str = "global_store_dword v[10:11], v1, off / s_endpgm";

fn optimised(mcpu: &str, text: &str) -> String {
    output(mcpu, text, true, &Settings::default())
}

/// A kernel with 16 bytes of arguments behind `s[0:1]`, that declares some VGPRs.
fn kernel(vgprs: u32, body: &str) -> String {
    format!(
        "k: / {body} / .rodata / .amdhsa_kernel k / .amdhsa_user_sgpr_kernarg_segment_ptr 1 / .amdhsa_kernarg_size 16 / \
        .amdhsa_next_free_vgpr {vgprs} / .amdhsa_next_free_sgpr 16 / .end_amdhsa_kernel"
    )
}

#[test]
fn a_fold_a_merge_and_a_shared_wait_gain_only_together() {
    let text = "s_add_u32 s2, s0, 4 / s_addc_u32 s3, s1, 0 / v_mov_b32 v10, s2 / v_mov_b32 v11, s3 / \
        s_load_dword s4, s[0:1], 0 / s_waitcnt lgkmcnt(0) / v_mul_f32 v1, s4, v0 / \
        s_load_dword s5, s[2:3], 0 / s_waitcnt lgkmcnt(0) / v_mul_f32 v1, s5, v1 / ";
    let (text, all) = (text.to_owned() + STORE, Settings::default().only(&[Family::Merges, Family::Waits]));
    let gain = |settings: &Settings| {
        let found = &run("gfx900", &text, true, settings).unwrap().functions[0];
        found.cycles_before - found.cycles_after
    };
    let lacking = [Rewrite::PromoteConstant, Rewrite::MergeAccesses].map(|it| all.clone().without(it));
    assert_eq!([&lacking[0], &lacking[1], &all.clone().only(&[Family::Waits])].map(gain), [0.0; 3]);
    let found = output("gfx900", &text, true, &all);
    assert!(
        gain(&all) > 0.0 && found.matches("s_load").count() == 1 && found.matches("s_waitcnt").count() == 1,
        "{found}"
    );
}

#[test]
fn a_constant_moves_into_an_offset_only_if_the_sum_cannot_wrap() {
    let folds = |index: &str| {
        let text =
            format!("{index} / v_add_u32 v2, 64, v2 / global_load_dword v1, v2, s[0:1] / s_waitcnt vmcnt(0) / {STORE}");
        optimised("gfx900", &text).contains("offset:64")
    };
    assert_eq!(["v_and_b32 v2, 0xfff0, v0", "v_xor_b32 v2, 0xfff0, v0"].map(folds), [true, false]);
}

#[test]
fn lds_accesses_become_one_of_128_bits_only_where_the_address_is_aligned() {
    let merged = |shift: u32| {
        let loads = (0..4).map(|at| format!("ds_read_b32 v{}, v0 offset:{}", 4 + at, 4 * at)).join(" / ");
        let rest = "s_waitcnt lgkmcnt(0) / global_store_dwordx4 v[10:11], v[4:7], off / s_endpgm";
        let found = optimised("gfx900", &format!("v_lshlrev_b32 v0, {shift}, v0 / {loads} / {rest}"));
        ["ds_read_b128", "ds_read2_b32"].map(|it| found.matches(it).count())
    };
    assert_eq!([4, 2].map(merged), [[1, 0], [0, 2]]);
}

#[test]
fn a_reload_goes_unless_a_store_may_have_changed_its_slot() {
    let reloads = |between: &str| {
        let text = format!(
            "scratch_store_dword off, v0, s0 offset:8 / {between} / scratch_load_dword v2, off, s0 offset:8 / \
            s_waitcnt vmcnt(0) / v_mul_f32 v1, v2, v2 / {STORE}"
        );
        optimised("gfx900", &text).contains("scratch_load")
    };
    assert_eq!(
        ["scratch_store_dword off, v3, s0 offset:16", "scratch_store_dword v4, v3, off"].map(reloads),
        [false, true]
    );
}

#[test]
fn a_load_repeats_another_only_from_the_same_base_if_that_picks_the_aperture() {
    let loads = |segment: &str, end: &str| {
        let text = format!(
            "v_lshl_add_u64 v[6:7], v[4:5], 0, 8 / {segment}_load_dword v2, v[4:5]{end} offset:8 / {segment}_load_dword v3, v[6:7]{end} / \
            s_waitcnt vmcnt(0) lgkmcnt(0) / v_mul_f32 v1, v2, v3 / {STORE}"
        );
        optimised("gfx942", &text).matches("_load_").count()
    };
    assert_eq!([loads("global", ", off"), loads("flat", "")], [1, 2]);
}

#[test]
fn integer_operations_fuse_and_floating_point_ones_do_not() {
    assert_has(
        &optimised("gfx900", &format!("v_lshlrev_b32 v1, 3, v0 / v_add_u32 v1, v1, v2 / {STORE}")),
        "v_lshl_add_u32",
    );
    let text = format!("v_mul_f32 v1, v0, v3 / v_add_f32 v1, v1, v2 / {STORE}");
    assert_eq!(optimised("gfx900", &text), text);
}

#[test]
fn a_value_is_reused_only_in_lanes_that_have_it() {
    let roots = |first: &str, second: &str| {
        let text = format!(
            "{first} / v_sqrt_f32 v2, v0 / global_store_dword v[12:13], v2, off / {second} / v_sqrt_f32 v1, v0 / {STORE}"
        );
        optimised("gfx900", &text).matches("v_sqrt").count()
    };
    let narrow = "s_and_saveexec_b64 s[4:5], vcc";
    assert_eq!([roots("s_mov_b32 s9, 0", narrow), roots(narrow, "s_or_b64 exec, exec, s[4:5]")], [1, 2]);
}

#[test]
fn an_invariant_leaves_its_loop_if_the_kernel_can_have_one_more_register_at_its_occupancy() {
    let hoisted = |vgprs: u32| {
        let sum = (3..vgprs).map(|it| format!("v_max_f32 v1, v1, v{it}")).join(" / ");
        let body = format!(
            "s_mov_b32 s2, 0 / .Lloop: / v_mul_lo_u32 v2, v0, v0 / v_max_f32 v1, v1, v2 / v_xor_b32 v2, v1, v0 / v_max_f32 v1, v1, v2 / \
            {sum} / s_add_i32 s2, s2, 1 / s_cmp_lt_i32 s2, s3 / s_cbranch_scc1 .Lloop / ds_write_b32 v0, v1 / s_endpgm"
        );
        let found = output("gfx900", &kernel(vgprs, &body), false, &Settings::default().only(&[Family::Values]));
        (found.find("v_mul_lo") < found.find(".Lloop:"), found.contains(&format!("next_free_vgpr {vgprs}")))
    };
    assert_eq!([23, 24].map(hoisted), [(true, false), (false, true)]);
}

#[test]
fn only_loads_of_arguments_merge_across_blocks() {
    let loads = |offset: u32| {
        let body = format!(
            "s_load_dword s4, s[0:1], {offset} / s_waitcnt lgkmcnt(0) / s_cmp_eq_u32 s4, 0 / s_cbranch_scc1 .Lend / \
            s_load_dword s5, s[0:1], {} / s_waitcnt lgkmcnt(0) / v_mov_b32 v1, s5 / ds_write_b32 v0, v1 / .Lend: / s_endpgm",
            offset + 4
        );
        optimised("gfx900", &kernel(4, &body)).matches("s_load").count()
    };
    assert_eq!([8, 12].map(loads), [1, 2]);
    let arm = |offset: u32| {
        format!("s_load_dword s4, s[0:1], {offset} / s_waitcnt lgkmcnt(0) / v_mov_b32 v1, s4 / ds_write_b32 v0, v1")
    };
    let arms = format!("s_cmp_eq_u32 s2, 0 / s_cbranch_scc1 .Lnext / {} / .Lnext: / {} / s_endpgm", arm(0), arm(4));
    assert_has(&optimised("gfx900", &kernel(4, &arms)), "s_load_dwordx2");
}

#[test]
fn a_load_goes_a_trip_ahead_with_no_lanes_on_the_last_trip() {
    let work = (0..40).map(|_| "v_fma_f32 v1, v1, v2, v2").join(" / ");
    let text = format!(
        "v_mov_b32 v20, 0 / s_mov_b32 s20, 0 / .Lloop: / v_lshlrev_b32 v3, 2, v0 / global_load_dword v2, v3, s[0:1] / \
        s_waitcnt vmcnt(0) / {work} / v_add_u32 v0, 64, v0 / s_add_i32 s20, s20, 1 / s_cmp_lt_i32 s20, s3 / s_cbranch_scc1 .Lloop / {STORE}"
    );
    let found = output("gfx900", &text, false, &Settings::default());
    assert_has(&found, "s_cselect_b64 exec, exec, 0 / global_load_dword");
    assert!(
        found.find("global_load") < found.find(".Lloop:") && found.rfind("global_load") < found.rfind("v_fma"),
        "{found}"
    );
}

#[test]
fn saturation_finds_what_greedy_rules_miss() {
    let text = format!(
        "v_add_u32 v2, 4, v0 / v_add_u32 v2, v2, v3 / v_add_u32 v2, 8, v2 / v_lshlrev_b32 v2, 2, v2 / ds_read_b32 v1, v2 / \
        v_add_u32 v4, v0, v3 / v_lshlrev_b32 v4, 2, v4 / ds_read_b32 v5, v4 / s_waitcnt lgkmcnt(0) / v_max_f32 v1, v1, v5 / {STORE}"
    );
    let cycles = |saturates: bool| {
        let mut settings = Settings::default();
        settings.saturates = saturates;
        run("gfx900", &text, true, &settings).unwrap().functions[0].cycles_after
    };
    assert!(cycles(true) < cycles(false));
}

#[test]
fn a_malformed_rule_is_refused_on_its_line() {
    for (from, to, cause) in [
        ("(+ ?a ?b)) (", "?a", "matching brackets"),
        ("(v_add_f32 ?a ?b)", "?a", "v_add_f32"),
        ("(+ ?a ?b)", "?c", "?c"),
        ("(+ ?a)", "?a", "+"),
    ] {
        let text = format!("format = 1\n[[rewrite]]\nname = \"mine\"\nfrom = \"{from}\"\nto = \"{to}\"\n");
        let error = read_rewrites("mine.toml", &text, reader("gfx900").spec).unwrap_err().to_string();
        assert!(
            (error.starts_with("mine.toml:4") || error.starts_with("mine.toml:5")) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_register_that_gets_a_later_reader_is_no_longer_killed() {
    let load = |at: u32, address: &str| {
        format!("%{at}:vgpr_32 = DS_READ_B32_gfx9 {address}, 0, 0, implicit $exec :: (load (s32), addrspace 3)")
    };
    let body = [
        "%0:vgpr_32 = IMPLICIT_DEF".into(),
        "%1:vgpr_32 = V_ADD_U32_e32 4000, %0, implicit $exec".into(),
        load(2, "killed %0"),
        load(3, "killed %1"),
        "S_ENDPGM 0, implicit %2, implicit %3".into(),
    ];
    let text = format!("---\nname: f\nbody: |\n  bb.0:\n    {}\n...", body.join("\n    "));
    let found = output("gfx900", &text, false, &Settings::default());
    assert!(found.contains("%0, 4000") && !found.contains("killed"), "{found}");
}

#[test]
fn values_keep_their_registers_where_a_debugger_is_told_of_them() {
    let fuses = |section: &str| {
        let text = format!("v_lshlrev_b32 v1, 3, v0 / v_add_u32 v1, v1, v2 / {STORE} / .section {section} / .long 0");
        optimised("gfx900", &text).contains("v_lshl_add_u32")
    };
    assert_eq!([".debug_line", ".debug_loclists", ".debug_loc"].map(fuses), [true, false, false]);
}
