use super::launches::Launches;
use super::{LdsState, check_workgroup, needless_barriers};
use crate::{Machine, Options, Report, Verdict};
use itertools::Itertools;
use quickcheck::{Arbitrary, Gen};
use std::sync::LazyLock;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Class, Entry, Function, Reader, Spec, TargetHint};

static SPEC: LazyLock<Spec> = LazyLock::new(Spec::default);

/// A kernel of 256 work-items, whose statements are parted by `; `. v1 is the address of the work-item's word, and v2
/// that of another wave's.
fn kernel(mcpu: &str, code: &str) -> Function {
    let text =
        format!("k:\nv_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 0x100, v1\n{}\ns_endpgm\n", code.replace("; ", "\n"));
    let reader = Reader::new(&SPEC, TargetHint::new(Some(mcpu), None).unwrap());
    let mut function = reader.text("test", text.into()).unwrap().functions.remove(0);
    assert_eq!(function.unsupported, [], "{code}");
    (function.entry, function.launch.max_size) = (Entry::Kernel, Some(256));
    function
}

fn report_of(function: &Function, facts: &[&str]) -> Report {
    let facts = facts.iter().map(|&it| it.into()).collect();
    let options = Options { families: vec![RuleFamily::Races], demands_races: true, facts, ..Options::default() };
    check_workgroup(function, &SPEC.rules(&function.target).unwrap(), &options)
}

/// Compares, for each kernel, the first rule that it breaks or else its verdict.
fn expect(mcpu: &str, cases: &[(&str, String)]) {
    let differs = |(expected, code): &(&str, String)| {
        let report = report_of(&kernel(mcpu, code), &[]);
        let found = report.findings.first().map_or(report.verdict.to_string(), |it| it.rule.clone());
        (found != *expected).then(|| format!("{found}, not {expected}: {code}"))
    };
    let wrong = cases.iter().filter_map(differs).collect_vec();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const RACE: &str = "lds-race";
const WRITE: &str = "ds_write_b32 v1, v0";
const READ: &str = "ds_read_b32 v3, v2";
const BARRIER: &str = "s_waitcnt lgkmcnt(0); s_barrier";
const AGAIN: &str = "s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 again";
/// Skips to `join` in all waves but the first.
const IN_FIRST_WAVE: &str = "v_readfirstlane_b32 s9, v0; s_cmp_lt_u32 s9, 64; s_cbranch_scc0 join";

#[test]
fn two_waves_need_a_barrier_within_a_trip_and_across_a_back_edge() {
    let trip = format!("s_mov_b32 s8, 5; again:; ds_write_b32 v1, v4; {BARRIER}; {READ}; v_add3_u32 v4, v0, s8, 1");
    let trip = format!("v_mov_b32 v4, v0; {trip}");
    expect(
        "gfx942",
        &[
            (RACE, format!("{WRITE}; {READ}")),
            (RACE, format!("{READ}; {WRITE}")),
            (RACE, format!("{READ}; {WRITE}; {BARRIER}; {READ}")),
            (RACE, format!("{BARRIER}; {WRITE}; {READ}")),
            ("safe", format!("{WRITE}; {BARRIER}; {READ}")),
            (RACE, format!("{trip}; {AGAIN}")),
            ("safe", format!("{trip}; {BARRIER}; {AGAIN}")),
        ],
    );
}

#[test]
fn lanes_of_one_wave_atomics_and_stores_of_one_value_do_not_race() {
    expect(
        "gfx942",
        &[
            ("safe", format!("{WRITE}; v_xor_b32 v2, 4, v1; {READ}")),
            ("safe", "v_mov_b32 v4, 0; ds_add_u32 v4, v0".into()),
            (RACE, "v_mov_b32 v4, 0; ds_add_u32 v4, v0; ds_read_b32 v3, v4".into()),
            ("unknown", "v_mov_b32 v4, 0; ds_read_b32 v3, v4; v_cmpx_gt_u32 vcc, v0, v3; ds_max_u32 v4, v0".into()),
            ("safe", "v_mov_b32 v4, 0; v_mov_b32 v5, 7; ds_write_b32 v4, v5".into()),
            (RACE, "v_mov_b32 v4, 0; ds_write_b32 v4, v0".into()),
            ("safe", "ds_write_b16 v1, v0; ds_read_u16 v3, v2 offset:2".into()),
            (RACE, "ds_write_b32 v1, v0; ds_read_u16 v3, v2 offset:2".into()),
        ],
    );
}

#[test]
fn copies_and_generic_pointers_race_too() {
    let copy = "v_readfirstlane_b32 s4, v1; s_mov_b32 m0, s4; v_mov_b32 v8, v1; v_mov_b32 v9, 64; \
                global_load_lds_dword v[8:9], off; s_waitcnt vmcnt(0)";
    let flat = "s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v4, v1; v_mov_b32 v5, s5; flat_store_dword v[4:5], v0";
    let cases = [copy, flat].map(|it| [(RACE, format!("{it}; {READ}")), ("safe", format!("{it}; {BARRIER}; {READ}"))]);
    expect("gfx942", cases.as_flattened());
}

#[test]
fn a_split_barrier_parts_only_what_precedes_its_signal_from_what_follows_its_wait() {
    let (write, read) = ("ds_store_b32 v1, v0; s_wait_dscnt 0", "ds_load_b32 v3, v2");
    let (signal, wait) = ("s_barrier_signal -1", "s_barrier_wait -1");
    expect(
        "gfx1201",
        &[
            ("safe", format!("{write}; {signal}; {wait}; {read}")),
            (RACE, format!("{signal}; {write}; {wait}; {read}")),
            (RACE, format!("{write}; {signal}; {read}; {wait}")),
            ("unknown", format!("{write}; {wait}; {read}")),
        ],
    );
    assert!(
        report_of(&kernel("gfx1250", &format!("{write}; {signal}; s_barrier_wait 1; {read}")), &[]).races.lds
            > LdsState::Free
    );
}

#[test]
fn addresses_are_followed_through_spills_dpp_and_division() {
    let spilled =
        |from: &str| format!("scratch_store_dword off, {from}, off offset:8; scratch_load_dword v4, off, off offset:8");
    let divided = "s_mov_b32 s4, 0xaaaaaaab; v_mul_hi_u32 v4, v0, s4; v_lshrrev_b32 v4, 7, v4; v_lshlrev_b32 v4, 2, v4";
    let shuffled = |from: &str| format!("v_mov_b32_dpp v4, {from} quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf");
    let read = |address: &str| format!("{WRITE}; {address}; ds_read_b32 v3, v4");
    expect(
        "gfx942",
        &[
            ("safe", read(&spilled("v1"))),
            (RACE, read(&spilled("v2"))),
            ("safe", read(&shuffled("v1"))),
            (RACE, read(&shuffled("v2"))),
            (RACE, read(divided)),
            ("safe", format!("{} offset:1024", read(divided))),
        ],
    );
}

#[test]
fn a_barrier_that_some_waves_skip_is_reported_if_the_wrong_ones_pair() {
    let skipped = format!("{IN_FIRST_WAVE}; s_barrier; join:");
    let made_up = "v_readfirstlane_b32 s9, v0; s_cmp_lt_u32 s9, 64; s_cbranch_scc1 end; s_barrier; end:";
    expect(
        "gfx942",
        &[
            ("divergent-barrier", format!("{skipped}; s_barrier")),
            ("safe", format!("{skipped}; s_mov_b32 s8, 5; again:; s_barrier; s_barrier; {AGAIN}; {made_up}")),
            ("safe", format!("s_barrier; {skipped}")),
            ("safe", format!("{skipped}; s_mov_b32 s8, 1000000; again:; s_barrier; s_barrier; {AGAIN}; {made_up}")),
        ],
    );
}

#[test]
fn a_wave_that_ends_early_still_meets_the_others_at_its_last_barrier() {
    let chosen = "s_load_dword s4, s[0:1], 0; v_readfirstlane_b32 s6, v0; s_cmp_eq_u32 s6, s4; s_cbranch_scc0 others";
    let function =
        kernel("gfx942", &format!("{chosen}; s_barrier; {WRITE}; s_endpgm; others:; s_barrier; {READ}; {BARRIER}"));
    assert!(report_of(&function, &[]).races.lds > LdsState::Free);
}

#[test]
fn a_flat_access_of_gfx8_counts_if_the_kernel_fetches_the_address_of_lds() {
    let state = |offset: u32| {
        let global = "flat_load_dword v6, v[8:9]; s_waitcnt vmcnt(0); v_mov_b32 v7, v6";
        let pointer =
            format!("s_load_dword s4, s[4:5], {offset}; s_waitcnt lgkmcnt(0); v_mov_b32 v4, v1; v_mov_b32 v5, s4");
        let mut function =
            kernel("gfx803", &format!("{pointer}; {global}; s_mov_b32 m0, -1; flat_store_dword v[4:5], v0; {READ}"));
        (function.is_compiled, function.launch.size_argument, function.launch.lds_bytes) = (true, Some(36), Some(1024));
        check_workgroup(&function, &SPEC.rules(&function.target).unwrap(), &Options::default()).races.lds
    };
    assert_eq!((state(4), state(0xdc) > LdsState::Free), (LdsState::Free, true));
}

#[test]
fn global_memory_is_handed_over_as_the_processor_and_its_mode_ask() {
    let code = |wait: &str, invalidate: &str| {
        let store = "v_mov_b32 v5, 64; v_mov_b32 v4, v1; global_store_dword v[4:5], v0, off; v_mov_b32 v4, v2";
        format!("{store}; {wait}; s_barrier; {invalidate}; global_load_dword v3, v[4:5], off")
    };
    let (wait, invalidate) = ("s_waitcnt_vscnt null, 0", "buffer_gl0_inv");
    let cases = [
        ("safe", code(wait, invalidate)),
        ("global-store-at-barrier", code("", invalidate)),
        ("global-load-behind-barrier", code(wait, "")),
    ];
    expect("gfx1030", &cases);
    expect("gfx900", &[("safe", code("", ""))]);
}

#[test]
fn an_address_that_is_loaded_is_undecided_until_a_fact_bounds_it() {
    let function = kernel("gfx942", &format!("{WRITE}; global_load_dword v4, v[8:9], off; ds_read_b32 v3, v4"));
    let open = report_of(&function, &[]);
    assert_eq!(
        (open.verdict, open.races.lds, open.races.undecided[0].lines),
        (Verdict::Unknown, LdsState::Undecided, [4, 6])
    );
    assert_eq!(report_of(&function, &["6: v4 >= 1024 and v4 < 4096"]).races.lds, LdsState::Free);
}

#[test]
fn of_two_barriers_in_a_row_one_is_needless() {
    let needless = |code: String| {
        let function = kernel("gfx942", &code);
        needless_barriers(&function, &SPEC.rules(&function.target).unwrap(), &Options::default()).len()
    };
    assert_eq!(needless(format!("{WRITE}; {BARRIER}; {READ}")), 0);
    assert_eq!(needless(format!("ds_add_u32 v1, v0; {BARRIER}; ds_add_rtn_u32 v3, v2, v0")), 0);
    assert_eq!(needless(format!("{WRITE}; {BARRIER}; {BARRIER}; {READ}")), 1);
    assert_eq!(needless(format!("{WRITE}; {BARRIER}; ds_read_b32 v3, v1")), 1);
    assert_eq!(needless("global_store_dword v[8:9], v0, off; s_barrier; global_load_dword v3, v[6:7], off".into()), 0);
}

/// Whether a run of all waves shows a race.
fn races_in_a_run(function: &Function) -> bool {
    let rules = SPEC.rules(&function.target).unwrap();
    let machine = Machine::new(function, &rules);
    let launches = Launches::new(&machine, &[], None);
    launches.is_some_and(|it| it.trials().any(|(_, run)| run.races.iter().any(|it| it.is_certain)))
}

#[test]
fn no_random_kernel_that_races_in_a_run_is_called_free() {
    let (mut random, mut states) = (Gen::from_size_and_seed(12, 18), Vec::new());
    let skipped = format!("{IN_FIRST_WAVE}; ds_write_b32 v2, v0 offset:1024; join:");
    let steps = [
        "ds_write_b32 v1, v4",
        "ds_read_b32 v3, v1",
        READ,
        BARRIER,
        BARRIER,
        "v_xor_b32 v1, 0x400, v1",
        "v_xor_b32 v2, 0x400, v2",
        &skipped,
    ];
    for _ in 0..150 {
        let step =
            |(at, pick): (usize, u8)| steps[usize::from(pick) % steps.len()].replace("join", &format!("join{at}"));
        let body = Vec::<u8>::arbitrary(&mut random).into_iter().enumerate().map(step).join("; ");
        let code = format!("v_mov_b32 v4, v0; s_mov_b32 s8, 4; again:; {body}; v_add_u32 v4, 1, v4; {AGAIN}");
        let function = kernel("gfx942", &code);
        let state = report_of(&function, &[]).races.lds;
        assert_eq!(state == LdsState::Racy, races_in_a_run(&function), "{state:?}: {code}");
        states.push(state);
    }
    let counts = [LdsState::Free, LdsState::Racy].map(|state| states.iter().filter(|&&it| it == state).count());
    assert!(counts.iter().all(|&it| it > 20), "{counts:?}");
}

/// The function without each of its barriers in turn.
fn mutants(function: &Function) -> Vec<Function> {
    let rules = SPEC.rules(&function.target).unwrap();
    let is = |at: usize, class: Class| rules.meaning_at(function, at).is(class);
    let without = |arrival: usize| {
        let departure = (arrival..function.insts.len()).find(|&at| is(at, Class::BarrierLeave))?;
        let kept = function.blocks.iter().map(|it| it.insts.clone().filter(|&at| at != arrival && at != departure));
        Some(function.with_blocks(kept.map(|all| all.map(|at| function.insts[at].clone()).collect())))
    };
    (0..function.insts.len()).filter(|&at| is(at, Class::BarrierArrive)).filter_map(without).collect()
}

#[test]
fn no_kernel_that_races_without_one_of_its_barriers_is_called_free() {
    let Some(folder) = std::env::var_os("WAITLESS_KERNELS") else {
        return eprintln!("skipped: WAITLESS_KERNELS names no folder of assembly");
    };
    let (mut states, options) = (Vec::new(), Options::default());
    for path in std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).sorted() {
        let module =
            Reader::new(&SPEC, TargetHint::default()).text("test", std::fs::read_to_string(&path).unwrap().into());
        for function in module.unwrap().functions.iter().filter(|it| it.entry == Entry::Kernel) {
            let rules = SPEC.rules(&function.target).unwrap();
            if check_workgroup(function, &rules, &options).verdict != Verdict::Safe {
                continue;
            }
            for mutant in mutants(function) {
                let report = check_workgroup(&mutant, &rules, &options);
                assert!(report.races.lds != LdsState::Free || !races_in_a_run(&mutant), "{}", path.display());
                states.push(if report.verdict == Verdict::Violation { LdsState::Racy } else { report.races.lds });
            }
        }
    }
    assert!(!states.is_empty());
    eprintln!("mutants: {:?}", states.into_iter().sorted().dedup_with_count().collect_vec());
}
