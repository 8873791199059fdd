use crate::{Machine, Options, Report, Verdict, check};
use std::sync::LazyLock;
use waitless_ir::{Function, Reader, Spec, TargetHint};

static SPEC: LazyLock<Spec> = LazyLock::new(Spec::default);

/// A kernel of 256 work-items, whose statements are parted by `; `.
fn kernel(mcpu: &str, code: &str) -> Function {
    let text = format!("k:\n{}\ns_endpgm\n", code.replace("; ", "\n"));
    let reader = Reader::new(&SPEC, TargetHint::new(Some(mcpu), None).unwrap());
    let mut function = reader.text("test", text.into()).unwrap().functions.remove(0);
    assert_eq!(function.unsupported, [], "{code}");
    function.launch.max_size = Some(256);
    function
}

fn report_of(function: &Function, facts: &[&str]) -> Report {
    let families = vec![waitless_ir::spec::RuleFamily::Counters, waitless_ir::spec::RuleFamily::Ordering];
    let options =
        Options { families, certify: false, facts: facts.iter().map(|&it| it.into()).collect(), ..Options::default() };
    check(function, &SPEC.rules(&function.target).unwrap(), &options)
}

/// The first rule that a kernel breaks, or else its verdict.
fn outcome(mcpu: &str, code: &str, facts: &[&str]) -> String {
    let report = report_of(&kernel(mcpu, code), facts);
    report.findings.first().map_or(report.verdict.to_string(), |it| it.rule.clone())
}

const HANDOVER: &str = "lds-write-at-barrier";
const COPY: &str = "lds-copy-overlap";
/// Gives v1 the work-item's word, v2 that of another wave's, and s1 the wave's first.
const WORDS: &str = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 0x100, v1; v_readfirstlane_b32 s1, v1";
const DMA: &str = "global_load_lds_dword v[8:9], off";

/// A loop that fetches `ahead` tiles ahead. `turn` moves the offset in register `@` on to the next buffer.
fn pipeline(start: &str, turn: &str, ahead: u32, count: u32) -> String {
    let fetch = format!("s_and_b32 s7, s5, s6; s_add_u32 m0, s7, s1; {DMA}; {}", turn.replace('@', "s5"));
    let prologue = vec![fetch.as_str(); ahead as usize].join("; ");
    format!(
        "{WORDS}; {start}; s_mov_b32 s5, s4; {prologue}; again:; s_waitcnt vmcnt({count}); s_barrier; {fetch}; \
         s_and_b32 s7, s4, s6; v_add_u32 v3, s7, v2; ds_read_b32 v4, v3; s_waitcnt lgkmcnt(0); {}; \
         s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 again",
        turn.replace('@', "s4")
    )
}

#[test]
fn a_pipeline_is_safe_exactly_if_it_waits_for_the_oldest_copy_and_has_a_buffer_to_spare() {
    let wrapping =
        |buffers: u32| format!("s_add_u32 @, @, 1024; s_cmp_lt_u32 @, {}; s_cselect_b32 @, @, 0", buffers * 1024);
    let mut styles: Vec<(u32, &str, String)> =
        (2..=5).map(|it| (it, "s_mov_b32 s4, 0; s_mov_b32 s6, -1", wrapping(it))).collect();
    styles.extend([
        (2, "s_mov_b32 s4, 0; s_mov_b32 s6, -1", "s_xor_b32 @, @, 1024".into()),
        (2, "s_lshl_b32 s4, s4, 10; s_mov_b32 s6, -1", "s_xor_b32 @, @, 1024".into()),
        (4, "s_mov_b32 s4, 0; s_mov_b32 s6, 0xc00", "s_add_u32 @, @, 1024".into()),
    ]);
    for (buffers, start, turn) in styles {
        for (ahead, count) in (1..=buffers).flat_map(|ahead| [(ahead, ahead - 1), (ahead, ahead)]) {
            let report = report_of(&kernel("gfx942", &pipeline(start, &turn, ahead, count)), &[]);
            let is_safe = count < ahead && ahead < buffers;
            // With no buffer to spare, the waves race between two barriers, which only their own copies would show.
            if ahead < buffers || count == ahead {
                assert_eq!(
                    report.verdict,
                    if is_safe { Verdict::Safe } else { Verdict::Violation },
                    "{start}; {turn}; {ahead} {count}: {report:?}"
                );
            }
        }
    }
}

#[test]
fn a_copy_conflicts_only_with_its_own_bytes() {
    let read = |offset: u32| {
        outcome("gfx942", &format!("{WORDS}; s_mov_b32 m0, s1; {DMA}; ds_read_b32 v4, v1 offset:{offset}"), &[])
    };
    assert_eq!([0, 252, 256].map(read), [COPY, COPY, "safe"]);
    assert_eq!(outcome("gfx942", &format!("s_mov_b32 m0, 0; {DMA}; {DMA}"), &[]), "safe");
}

#[test]
fn a_write_is_handed_over_only_to_other_waves() {
    let read = |wait: &str, from: &str| {
        outcome("gfx90a", &format!("{WORDS}; ds_write_b32 v1, v0; {wait}; s_barrier; ds_read_b32 v4, {from}"), &[])
    };
    assert_eq!(
        [read("s_nop 0", "v2"), read("s_nop 0", "v1"), read("s_waitcnt lgkmcnt(0)", "v2")],
        [HANDOVER, "safe", "safe"]
    );
    let later = format!("{WORDS}; ds_write_b32 v1, v0; s_barrier; s_waitcnt lgkmcnt(0); s_barrier; ds_read_b32 v4, v2");
    assert_eq!(outcome("gfx90a", &later, &[]), "safe");
}

#[test]
fn a_read_in_flight_at_a_barrier_is_a_violation() {
    let report =
        report_of(&kernel("gfx90a", &format!("{WORDS}; ds_read_b32 v4, v2; s_barrier; ds_write_b32 v1, v0")), &[]);
    assert_eq!((report.verdict, report.findings[0].rule.as_str()), (Verdict::Violation, "lds-read-at-barrier"));
}

#[test]
fn a_split_barrier_needs_the_wait_before_its_signal() {
    let run = |middle: &str| {
        outcome(
            "gfx1200",
            &format!("{WORDS}; ds_store_b32 v1, v0; {middle}; s_barrier_wait -1; ds_load_b32 v4, v2"),
            &[],
        )
    };
    assert_eq!(
        ["s_wait_dscnt 0; s_barrier_signal -1", "s_barrier_signal -1; s_wait_dscnt 0"].map(run),
        ["safe", HANDOVER]
    );
}

#[test]
fn async_and_tensor_copies_are_followed() {
    let barrier = "s_barrier_signal -1; s_barrier_wait -1; ds_load_b32 v4, v2";
    let copy = "global_load_async_to_lds_b32 v1, v[8:9], off";
    let run = |count: u32| {
        outcome("gfx1250", &format!("{WORDS}; {copy}; {copy} offset:1024; s_wait_asynccnt {count}; {barrier}"), &[])
    };
    assert_eq!([1, 2].map(run), ["safe", HANDOVER]);
    assert_eq!(outcome("gfx1250", &format!("{WORDS}; {copy}; {copy}"), &[]), COPY);
    let tile = "s_mov_b32 s0, 1; s_mov_b32 s8, 0x20000; s_mov_b32 s11, 0x200000; s_mov_b32 s12, 1; tensor_load_to_lds s[0:3], s[8:15]";
    let run = |offset: u32| outcome("gfx1250", &format!("{WORDS}; {tile}; ds_load_b32 v4, v1 offset:{offset}"), &[]);
    assert_eq!([124, 128].map(run), [COPY, "safe"]);
}

#[test]
fn waves_that_are_a_barrier_apart_are_paired_by_count() {
    let late =
        |label: &str, test: &str| format!("s_cmp_{test}_u32 s1, 0x200; s_cbranch_scc1 {label}; s_barrier; {label}:");
    let run = |first: &str, second: &str| {
        let body = format!(
            "ds_write_b32 v1, v0; {first}; s_barrier; {second}; s_barrier; ds_read_b32 v4, v2; s_waitcnt lgkmcnt(0); s_barrier; s_barrier"
        );
        let trips = format!("again:; {body}; s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 again");
        outcome(
            "gfx942",
            &format!("{WORDS}; v_xor_b32 v2, 0x200, v1; {}; {trips}; {}", late("a", "lt"), late("b", "ge")),
            &[],
        )
    };
    // The second wait would do for waves in step, but those that are ahead read one barrier after the others write.
    assert_eq!([run("s_waitcnt lgkmcnt(0)", "s_nop 0"), run("s_nop 0", "s_waitcnt lgkmcnt(0)")], ["safe", HANDOVER]);
}

#[test]
fn waves_that_take_different_branches_are_paired_across_them() {
    let run = |wait: &str| {
        let writer = format!("ds_write_b32 v1, v0; {wait}; s_barrier; s_endpgm");
        outcome(
            "gfx942",
            &format!(
                "{WORDS}; s_cmp_eq_u32 s1, 0; s_cbranch_scc0 reader; {writer}; reader:; s_barrier; ds_read_b32 v4, v2"
            ),
            &[],
        )
    };
    assert_eq!(["s_waitcnt lgkmcnt(0)", "s_nop 0"].map(run), ["safe", HANDOVER]);
}

#[test]
fn a_witness_takes_the_detour_that_its_reader_needs() {
    let run = |wait: &str| {
        let guarded = |label: &str, work: &str| {
            format!("s_and_saveexec_b64 s[4:5], vcc; s_cbranch_execz {label}; {work}; {label}:; s_mov_b64 exec, s[4:5]")
        };
        let start = format!("{WORDS}; v_cmp_gt_u32 vcc, s8, v0; {}", guarded("a", "v_mov_b32 v5, 0"));
        let read = guarded("b", "ds_read_b32 v4, v2");
        outcome("gfx942", &format!("{start}; ds_write_b32 v1, v0; {wait}; s_barrier; {read}"), &[])
    };
    assert_eq!(["s_waitcnt lgkmcnt(0)", "s_nop 0"].map(run), ["safe", HANDOVER]);
}

#[test]
fn an_address_that_is_not_modelled_does_not_hide_one_that_is() {
    let reads = "v_cvt_u32_f32 v3, v0; ds_read_b32 v4, v3; ds_read_b32 v5, v2";
    assert_eq!(outcome("gfx942", &format!("{WORDS}; ds_write_b32 v1, v0; s_barrier; {reads}"), &[]), HANDOVER);
}

#[test]
fn a_flat_load_from_global_memory_is_a_free_input() {
    let run = |space: &str| {
        let text = format!(
            "--- |\n  define amdgpu_kernel void @k() {{ ret void }}\n...\n---\nname: k\nbody: |\n  bb.0:
    $m0 = S_MOV_B32 -1
    $vgpr1 = FLAT_LOAD_DWORD $vgpr4_vgpr5, 0, 0, implicit $exec, implicit $flat_scr :: (load (s32){space})
    S_WAITCNT 0
    DS_WRITE_B32 $vgpr1, $vgpr0, 0, 0, implicit $m0, implicit $exec
    S_BARRIER
    $vgpr2 = DS_READ_B32 $vgpr0, 0, 0, implicit $m0, implicit $exec
    S_ENDPGM 0\n...\n"
        );
        let reader = Reader::new(&SPEC, TargetHint::new(Some("gfx803"), None).unwrap());
        let report = report_of(&reader.text("test", text.into()).unwrap().functions[0], &[]);
        (report.findings.iter().any(|it| it.rule == HANDOVER), report.unknowns.len())
    };
    assert_eq!([", addrspace 1", ""].map(run), [(true, 0), (false, 1)]);
}

#[test]
fn separate_copies_of_a_loop_make_the_same_number_of_trips() {
    let run = |wait: &str| {
        let body = "ds_write_b32 v1, v0; s_barrier; s_waitcnt lgkmcnt(0); s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0";
        let copy = |label: &str| {
            format!("{label}:; {}; s_cbranch_scc1 {label}; s_branch end", body.replace("s_waitcnt lgkmcnt(0)", wait))
        };
        let end = "end:; s_barrier; ds_read_b32 v4, v2; s_cmp_eq_u32 s9, 0; s_cbranch_scc1 last; s_barrier; last:";
        outcome(
            "gfx942",
            &format!("{WORDS}; s_cmp_eq_u32 s1, 0; s_cbranch_scc0 b; {}; {}; {end}", copy("a"), copy("b")),
            &[],
        )
    };
    assert_eq!(["s_waitcnt lgkmcnt(0)", "s_nop 0"].map(run), ["safe", HANDOVER]);
}

#[test]
fn a_copy_and_a_write_under_opposite_masks_do_not_meet() {
    let run = |test: &str| {
        let masked = |test: &str, what: &str| {
            format!("v_cmp_{test}_u32 vcc, s4, v5; s_and_saveexec_b64 s[2:3], vcc; {what}; s_or_b64 exec, exec, s[2:3]")
        };
        outcome(
            "gfx942",
            &format!("{WORDS}; s_mov_b32 m0, s1; {}; {}", masked("lt", DMA), masked(test, "ds_write_b32 v1, v0")),
            &[],
        )
    };
    assert_eq!(["ge", "le"].map(run), ["safe", COPY]);
}

#[test]
fn an_overlap_that_rests_on_an_unmodelled_result_is_unknown() {
    let run = |address: &str| {
        outcome(
            "gfx942",
            &format!(
                "{WORDS}; v_cvt_u32_f32 v5, v6; v_readfirstlane_b32 s2, v5; s_and_b32 m0, s2, 0xfff; {DMA}; {address}; ds_read_b32 v4, v3"
            ),
            &[],
        )
    };
    assert_eq!(["v_mov_b32 v3, 0", "v_mov_b32 v3, m0", "v_mov_b32 v3, 0x2000"].map(run), ["unknown", COPY, "safe"]);
}

#[test]
fn a_users_fact_decides_an_overlap_and_is_listed() {
    let code = format!("{WORDS}; s_mov_b32 m0, s1; {DMA}; v_add_u32 v3, s4, v1; ds_read_b32 v4, v3");
    let run = |facts: &[&str]| outcome("gfx942", &code, facts);
    assert_eq!(
        [run(&[]), run(&["s4 >= 256 and s4 < 4096"]), run(&["8: v3 >= 1024"]), run(&["s4 >= 252 and s4 < 4096"])],
        [COPY, "safe", "safe", COPY]
    );
    assert_eq!([run(&["s4 > 9", "s4 < 5"]), run(&["8: m0 > 4096"])], ["unknown"; 2]);
    assert!(
        report_of(&kernel("gfx942", &code), &["s4 == 256"]).assumptions.contains(&"the user states: s4 == 256".into())
    );
}

#[test]
fn an_overlap_that_needs_a_large_workgroup_asks_for_the_size() {
    let mut function =
        kernel("gfx90a", &format!("{WORDS}; ds_write_b32 v1, v0 offset:1024; s_barrier; ds_read_b32 v4, v1"));
    function.launch.max_size = None;
    let verdicts = [&[][..], &["workgroup_size <= 256"], &["workgroup_size == 512"]]
        .map(|facts| report_of(&function, facts).verdict);
    assert_eq!(verdicts, [Verdict::Unknown, Verdict::Safe, Verdict::Violation]);
}

#[test]
fn search_can_ask_which_accesses_overlap() {
    let function = kernel(
        "gfx90a",
        &format!("{WORDS}; ds_write_b32 v1, v0; s_nop 0; ds_read_b32 v4, v2; ds_read_b32 v5, v1 offset:4"),
    );
    let rules = SPEC.rules(&function.target).unwrap();
    let machine = Machine::new(&function, &rules);
    assert_eq!([5, 6].map(|read| super::may_overlap(&machine, &Options::default(), 3, read)), [false, true]);
}

#[test]
fn branches_that_contradict_each_other_are_no_witness() {
    let guarded =
        |test: &str, label: &str, what: &str| format!("s_cmp_{test}; s_cbranch_scc0 {label}; {what}; {label}:");
    let run = |start: &str, wait: &str, last: &str, between: &str, test: &str| {
        let code = format!(
            "{WORDS}; s_mov_b32 m0, s1; {}; {between}; {}; {last}",
            guarded("gt_i32 s4, 8", "a", start),
            guarded(test, "b", wait)
        );
        outcome("gfx942", &code, &[])
    };
    for (start, last, rule) in [
        ("global_load_dword v4, v[8:9], off", "v_mov_b32 v5, v4", "read-before-wait"),
        (DMA, "ds_read_b32 v4, v1", COPY),
    ] {
        let run = |between, test| run(start, "s_waitcnt vmcnt(0)", last, between, test);
        assert_eq!([run("s_nop 0", "gt_i32 s4, 3"), run("s_lshr_b32 s4, s4, 1", "gt_i32 s4, 3")], ["safe"; 2]);
        assert_eq!([run("s_nop 0", "gt_i32 s4, 9"), run("s_mov_b32 s4, s5", "gt_i32 s4, 3")], [rule; 2]);
    }
}

#[test]
fn branches_on_the_number_of_the_wave_agree_with_each_other() {
    let run = |limit: u32| {
        let load = "s_cmp_lt_u32 s1, 0x200; s_cbranch_scc0 a; global_load_dword v4, v[8:9], off; a:";
        let code = format!(
            "{WORDS}; {load}; s_cmp_lt_u32 s1, {limit}; s_cbranch_scc0 b; s_waitcnt vmcnt(0); b:; v_mov_b32 v5, v4"
        );
        outcome("gfx942", &code, &["workgroup_size_x == 256"])
    };
    assert_eq!([0x101, 0x100].map(run), ["safe", "read-before-wait"]);
}

#[test]
fn the_exit_of_an_unrolled_loop_agrees_with_the_parity_of_its_count() {
    let run = |odd: u32| {
        let half = |to: u32| {
            format!(
                "s_waitcnt vmcnt(0); global_load_dword v{to}, v[8:9], off; s_addk_i32 s9, 32; s_cmp_lt_i32 s9, s8; s_cbranch_scc0 end"
            )
        };
        let count = format!("s_add_u32 s4, s8, 31; s_lshr_b32 s4, s4, 5; s_and_b32 s4, s4, 1; s_cmp_eq_u32 s4, {odd}");
        let uses = "s_cbranch_scc1 other; v_mov_b32 v6, v4; s_endpgm; other:; v_mov_b32 v6, v5";
        let start = "s_cmp_lt_i32 s8, 1; s_cbranch_scc1 last; s_mov_b32 s9, 0";
        let code = format!("{start}; again:; {}; {}; s_branch again; end:; {count}; {uses}; last:", half(4), half(5));
        outcome("gfx942", &code, &[])
    };
    assert_eq!([1, 0].map(run), ["safe", "read-before-wait"]);
}

#[test]
fn a_hazard_across_a_loop_that_needs_many_trips_stays_a_violation() {
    let trips = "s_mov_b32 s9, 0; again:; s_add_u32 s9, s9, 1; s_cmp_lt_u32 s9, s8; s_cbranch_scc1 again";
    let uses = "s_cmp_gt_u32 s8, 100; s_cbranch_scc0 end; v_mov_b32 v6, v4; end:";
    let code = format!("global_load_dword v4, v[8:9], off; {trips}; {uses}");
    assert_eq!(outcome("gfx942", &code, &[]), "read-before-wait");
}

#[test]
fn a_hazard_after_a_long_loop_stays_a_violation() {
    let trips = |body: &str| {
        format!("s_movk_i32 s8, 500; again:; {body}; s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 again")
    };
    assert_eq!(
        outcome("gfx942", &format!("{}; v_mov_b32 v5, v4", trips("global_load_dword v4, v[8:9], off")), &[]),
        "read-before-wait"
    );
    assert_eq!(
        outcome(
            "gfx942",
            &format!("{WORDS}; {}; ds_write_b32 v1, v0; s_barrier; ds_read_b32 v4, v2", trips("s_nop 0")),
            &[]
        ),
        HANDOVER
    );
    assert_eq!(
        outcome("gfx942", &format!("{WORDS}; {}; s_barrier; ds_read_b32 v4, v2", trips("ds_write_b32 v1, v0")), &[]),
        HANDOVER
    );
}

#[test]
fn an_indexed_operand_is_narrowed_by_the_value_of_its_index() {
    let run = |index: &str| {
        let indexed = "s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v1, v16; s_set_gpr_idx_off";
        outcome("gfx942", &format!("global_load_dword v20, v[8:9], off; {index}; {indexed}"), &[])
    };
    assert_eq!(
        ["s_and_b32 s4, s4, 3", "s_mov_b32 s4, 5", "s_mov_b32 s4, 4", "s_and_b32 s4, s4, 7"].map(run),
        ["safe", "safe", "read-before-wait", "unknown"]
    );
}

#[test]
fn the_ledgers_reproducers_break_their_rules() {
    for text in [
        include_str!("../../../../tests/findings/lds/count-one-too-high.s"),
        include_str!("../../../../tests/findings/lds/prefetch-into-epilogue.s"),
    ] {
        let function = Reader::new(&SPEC, TargetHint::default()).text("test", text.into()).unwrap().functions.remove(0);
        let rules: Vec<String> =
            report_of(&function, &[]).findings.iter().map(|it| format!("; breaks: {}", it.rule)).collect();
        assert_eq!(rules, text.lines().take(1).collect::<Vec<_>>());
    }
}

/// The outcome if `code` leaves a value in s4, and the waves in which that is 0 read what the others write.
fn parted_by(mcpu: &str, code: &str, facts: &[&str]) -> String {
    let test = "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 reader";
    let arms = "ds_write_b32 v1, v1; s_barrier; s_endpgm; reader:; s_barrier; ds_read_b32 v3, v1";
    outcome(mcpu, &format!("v_mov_b32 v1, 0; {code}; {test}; {arms}"), facts)
}

/// Switches off all waves but the first, and on again.
const NARROW: &str = "v_cmp_gt_u32 vcc, 64, v0; s_and_saveexec_b64 s[8:9], vcc";
const WIDEN: &str = "s_or_b64 exec, exec, s[8:9]";
const LOCK: &str = "spin:; ds_wrxchg_rtn_b32 v6, v1, v0 offset:256; s_waitcnt lgkmcnt(0); v_cmp_ne_u32 vcc, 0, v6; \
                    s_cbranch_vccnz spin";
/// Takes v5 to s4 through an instruction without a formula.
const HIDE: &str = "v_cvt_u32_f32 v5, v5; v_readfirstlane_b32 s4, v5";

#[test]
fn waves_part_on_whatever_carries_their_ids() {
    let (first, reverse) = ("v_readfirstlane_b32 s4, v0", "s_brev_b32 s4, s4");
    let reload = "s_waitcnt vmcnt(0) lgkmcnt(0); v_readfirstlane_b32 s4, v5";
    let carriers = [
        format!("{first}; {reverse}"),
        // EXEC.
        format!("v_mov_b32 v5, 0; {NARROW}; v_mov_b32 v5, 1.0; {WIDEN}; {HIDE}"),
        format!("{NARROW}; v_cmp_eq_f32 vcc, 0, v1; {WIDEN}; s_mov_b32 s4, vcc_lo"),
        format!("{NARROW}; s_and_b32 s4, exec_lo, 1; {WIDEN}; {reverse}"),
        format!("{NARROW}; s_mov_b32 s4, src_execz; {WIDEN}"),
        format!("v_mov_b32 v5, 0; {NARROW}; s_mov_b32 s8, 0; {WIDEN}; v_mov_b32 v5, 1.0; s_mov_b64 exec, -1; {HIDE}"),
        "v_cmp_gt_u32 vcc, 64, v0; s_mov_b32 s4, src_vccz".into(),
        // Writes that leave something.
        format!("v_cvt_f32_u32 v5, v0; s_mov_b64 exec, 2; v_mov_b32 v5, 0; s_mov_b64 exec, -1; {HIDE}"),
        format!("v_cvt_f32_u32 v5, v0; v_writelane_b32 v5, 0, 1; {HIDE}"),
        format!("v_cvt_f32_u32 v5, v0; v_mov_b32_dpp v5, v1 row_shr:1; {HIDE}"),
        format!("v_cvt_f32_u32 v5, v0; v_mov_b32_sdwa v5, v1 dst_sel:BYTE_0 dst_unused:UNUSED_PRESERVE; {HIDE}"),
        format!("v_cvt_f32_u32 v5, v0; s_setvskip s0, 0; v_mov_b32 v5, 0; s_setvskip 0, 0; {HIDE}"),
        format!("v_mov_b32 v5, v0; ds_read_u16_d16_hi v5, v1; {reload}"),
        format!("{first}; s_cmp_eq_u32 s0, 0; s_cmov_b32 s4, 0; {reverse}"),
        format!("{first}; s_bitset0_b32 s4, 0; {reverse}"),
        // Indices.
        format!("{first}; s_mov_b32 m0, 20; s_movreld_b32 s0, s1"),
        format!("v_cvt_f32_u32 v5, v0; s_set_gpr_idx_on 0, gpr_idx(DST); v_mov_b32 v4, 0; s_set_gpr_idx_off; {HIDE}"),
        format!("{first}; s_lshr_b32 m0, s4, 6; s_mov_b32 s4, 0; s_movrels_b32 s4, s10"),
        // Memory.
        format!("buffer_store_dword v0, off, s[0:3], 0; buffer_load_dword v5, off, s[0:3], 0; {reload}"),
        format!(
            "v_mov_b32 v6, s0; v_mov_b32 v7, s1; scratch_store_dword off, v0, s2; flat_load_dword v5, v[6:7]; {reload}"
        ),
        format!("global_load_dword v5, v1, s[0:1] glc; {reload}"),
        format!("ds_add_rtn_u32 v5, v1, v1 offset:256; {reload}"),
        format!("{LOCK}; ds_read_b32 v5, v1 offset:260; {reload}"),
        // The wave's own state.
        "s_getreg_b32 s4, hwreg(HW_REG_GPR_ALLOC)".into(),
        "s_mov_b32 s4, flat_scratch_lo".into(),
        "s_and_b32 s4, ttmp11, 63".into(),
    ];
    for code in carriers {
        assert_eq!(parted_by("gfx90a", &code, &[]), HANDOVER, "{code}");
    }
    let last_wave = "v_cmp_eq_f32 vcc, 0, v1; s_mov_b32 s4, vcc_hi";
    let sizes = ["workgroup_size_x == 96", "workgroup_size_x == 128"];
    assert_eq!(sizes.map(|size| parted_by("gfx90a", last_wave, &[size])), [HANDOVER, "safe"]);
}

#[test]
fn waves_stay_together_once_their_lanes_are_back() {
    let inner = "v_cmp_gt_f32 vcc, 1.0, v0; s_and_saveexec_b64 s[10:11], vcc; s_cbranch_execz skip; v_mov_b32 v6, 0; \
                 skip:; s_or_b64 exec, exec, s[10:11]";
    let regions = [
        format!("{NARROW}; {WIDEN}"),
        format!("{NARROW}; s_mov_b64 exec, s[8:9]"),
        format!("{NARROW}; s_mov_b64 exec, -1"),
        format!("{NARROW}; s_xor_b64 s[8:9], exec, s[8:9]; {inner}; s_andn2_saveexec_b64 s[8:9], s[8:9]; {WIDEN}"),
        format!(
            "s_mov_b64 s[8:9], 0; again:; v_add_f32 v0, 1.0, v0; v_cmp_lt_f32 vcc, 4.0, v0; \
             s_or_b64 s[8:9], vcc, s[8:9]; s_andn2_b64 exec, exec, s[8:9]; s_cbranch_execnz again; {WIDEN}"
        ),
    ];
    for region in regions {
        let code = format!("v_mov_b32 v5, v0; {region}; v_mov_b32 v5, s0; {HIDE}");
        assert_eq!(parted_by("gfx90a", &code, &[]), "safe", "{region}");
    }
    let narrow = "v_cmp_gt_u32 vcc_lo, 32, v0; s_mov_b32 s8, exec_lo; v_cmpx_gt_u32 32, v0";
    let wave32 = |back: &str| parted_by("gfx1030", &format!("{narrow}; {back}; v_mov_b32 v5, s0; {HIDE}"), &[]);
    assert_eq!(["s_or_b32 exec_lo, exec_lo, s8", "s_or_b32 exec_lo, exec_lo, s9"].map(wave32), ["safe", HANDOVER]);
    let half = "v_readfirstlane_b32 vcc_hi, v0; v_cmp_eq_u32_e32 vcc_lo, 0, v1; s_brev_b32 s4, vcc_hi";
    assert_eq!(parted_by("gfx1030", half, &[]), HANDOVER);
    let load = "buffer_load_dword v5, off, s[0:3], 0; s_waitcnt vmcnt(0); v_readfirstlane_b32 s4, v5";
    assert_eq!(parted_by("gfx90a", load, &[]), "safe");
    assert_eq!(parted_by("gfx90a", &format!("{LOCK}; s_barrier; {load}"), &[]), "safe");
}

#[test]
fn a_write_by_an_elected_lane_has_a_witness() {
    let elect = "global_load_dword v5, v1, s[0:1]; s_waitcnt vmcnt(0); v_cmp_eq_u32 vcc_lo, 7, v5; \
                 v_xor_b32 v6, vcc_lo, v5; v_not_b32 v6, v6; v_mbcnt_lo_u32_b32 v6, v6, 0; v_cmpx_eq_u32 0, v6";
    let code = format!("{WORDS}; {elect}; ds_write_b32 v1, v0; s_mov_b32 exec_lo, -1; s_barrier; ds_read_b32 v4, v2");
    assert_eq!(outcome("gfx1030", &code, &[]), HANDOVER);
}

#[test]
fn a_hazard_whose_shortest_path_cannot_run_is_found_on_a_longer_one() {
    let guarded =
        |at: usize| format!("s_cmp_eq_u32 s4, 0; s_cbranch_scc{} on{at}; s_add_u32 s9, s9, {at}; on{at}:", at % 2);
    let tests = (0..16).map(guarded).collect::<Vec<_>>().join("; ");
    let code = format!("global_load_dword v4, v[8:9], off; {tests}; v_mov_b32 v6, v4");
    assert_eq!(outcome("gfx942", &code, &[]), "read-before-wait");
}
