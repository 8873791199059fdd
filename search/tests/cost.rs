//! The latency model against times that are worked out by hand.

use waitless_ir::{Reader, Spec, TargetHint};
use waitless_search::{Cost, Model, Profile, TripSource, cost};

/// Round figures: 1 cycle to issue, 100 for memory, 10 for LDS and scalar loads, and free jumps.
const ROUND: &str = r#"
format = 1
instruction = { issue = "wait_states", jump = 0 }
events.vector = { latency = 100, transfer = 0 }
events.lds = { latency = 10, transfer = 0 }
events.scalar = { latency = 30, cold = 0 }
"#;

fn round() -> Model {
    Model::default().with_file("round.toml", ROUND).unwrap()
}

fn time(mcpu: &str, model: &Model, text: &str) -> Cost {
    let spec = Spec::default();
    let reader = Reader::new(&spec, TargetHint::new(Some(mcpu), None).unwrap());
    let module = reader.text("test.s", text.replace("; ", "\n").into_bytes()).unwrap();
    let function = &module.functions[0];
    cost(function, &spec.rules(&function.target).unwrap(), model).unwrap()
}

#[track_caller]
fn assert_cycles(model: &Model, text: &str, expected: f64) {
    let found = time("gfx900", model, text).cycles;
    assert!((found - expected).abs() < 1e-6, "{found} cycles, not {expected}");
}

const LOAD: &str = "global_load_dword v1, v[2:3], off";

#[test]
fn work_in_the_shadow_of_a_load_is_free() {
    assert_cycles(&round(), &format!("{LOAD}; s_waitcnt vmcnt(0); s_nop 9; s_endpgm"), 111.0);
    assert_cycles(&round(), &format!("{LOAD}; s_nop 9; s_waitcnt vmcnt(0); s_endpgm"), 101.0);
}

#[test]
fn the_end_of_the_program_pays_for_what_is_pending() {
    let found = time("gfx900", &round(), "global_store_dword v[2:3], v1, off; s_endpgm");
    assert_eq!((found.cycles, found.stalls[0].line, &found.stalls[0].cause[..]), (101.0, 2, "end"));
}

#[test]
fn a_call_pays_for_what_its_callee_waits_for() {
    let text = "global_store_dword v[2:3], v1, off; s_swappc_b64 s[30:31], s[4:5]; s_nop 9; s_endpgm";
    assert_cycles(&round(), text, 100.0 + 1.0 + 10.0 + 1.0);
    // Here a store has a counter of its own, which outlives the call.
    assert_eq!(time("gfx1030", &round(), text).cycles, 101.0);
}

#[test]
fn a_count_is_met_by_whichever_events_end_first() {
    let text = "s_load_dword s0, s[2:3], 0; ds_read_b32 v0, v0; s_waitcnt lgkmcnt(1); s_nop 15; s_nop 15; s_endpgm";
    assert_cycles(&round(), text, 11.0 + 32.0 + 1.0);
}

#[test]
fn a_latency_is_charged_only_on_the_paths_that_pay_it() {
    let text = format!("s_cbranch_scc1 .Ljoin; {LOAD}; .Ljoin:; s_waitcnt vmcnt(0); s_endpgm");
    assert_cycles(&round(), &text, (3.0 + 102.0) / 2.0);
}

#[test]
fn a_wait_in_a_loop_stalls_once_for_a_load_before_it() {
    let text = format!("{LOAD}; .Lloop:; s_waitcnt vmcnt(0); s_cbranch_scc1 .Lloop; s_endpgm");
    assert_cycles(&round(), &text, 101.0 + 9.0 * 2.0 + 1.0);
}

#[test]
fn nested_loops_multiply_their_trips() {
    let text = ".La:; s_nop 0; .Lb:; s_nop 0; s_cbranch_scc1 .Lb; s_cbranch_vccz .La; s_endpgm";
    for trips in [1, 7, 1000] {
        let count = f64::from(trips);
        assert_cycles(&round().with_trips(trips).unwrap(), text, count * (2.0 + 2.0 * count) + 1.0);
    }
}

#[test]
fn loops_without_an_exit_or_with_two_entries_have_a_cost() {
    assert_cycles(&round(), ".La:; s_nop 0; s_branch .La", 20.0);
    let text = "s_cbranch_scc1 .Lb; .La:; s_nop 0; .Lb:; s_nop 0; s_cbranch_scc0 .La; s_endpgm";
    let found = time("gfx900", &round(), text);
    assert!((found.blocks.last().unwrap().runs - 1.0).abs() < 1e-9 && found.cycles > 20.0, "{found:?}");
}

#[test]
fn more_waves_hide_stalls_but_not_issue() {
    let text = format!("{LOAD}; s_waitcnt vmcnt(0); {}s_endpgm", "v_mov_b32 v0, 0; ".repeat(16));
    let cycles = |waves| time("gfx900", &round().with_waves(waves).unwrap(), &text).cycles;
    assert!(cycles(1) > cycles(4) && cycles(4) > cycles(32) && cycles(32) > 19.0);
}

#[test]
fn rdna_waits_for_alu_results_and_charges_nothing_for_the_hint() {
    let cycles = |text: &str| time("gfx1100", &Model::default(), text).cycles;
    assert_eq!(cycles("v_mov_b32 v0, 0; v_mov_b32 v1, v2; s_endpgm"), 3.0);
    assert_eq!(cycles("v_mov_b32 v0, 0; v_mov_b32 v1, v0; s_endpgm"), 7.0);
    assert_eq!(cycles("v_mov_b32 v0, 0; s_delay_alu instid0(VALU_DEP_1); v_mov_b32 v1, v0; s_endpgm"), 7.0);
}

#[test]
fn a_faulty_model_file_is_refused_with_its_line() {
    let fault = |text: &str| Model::default().with_file("m.toml", text).err().unwrap().to_string();
    assert!(fault("format = 2").starts_with("m.toml:1: this is format 2"));
    assert!(fault("format = 1\n[instruction]\nisue = 1").starts_with("m.toml:3: unknown key"));
    assert!(fault("format = 1\n[events.lds]\nlatency = \"1 +\"").starts_with("m.toml:3:"));
    assert!(fault("format = 1\ntrips = 0").contains("trip count"));
}

#[test]
fn a_figure_or_an_event_that_cannot_be_meant_is_refused() {
    let model = |keys: &str| Model::default().with_file("m.toml", &format!("format = 1\n[events.lds]\n{keys}"));
    for (keys, cause) in [("latency = -5", "from 0 to"), ("latency = 300.5", "whole number")] {
        assert!(model(keys).err().unwrap().to_string().contains(cause), "{keys}");
    }
    let spec = Spec::default();
    let module = Reader::new(&spec, TargetHint::new(Some("gfx900"), None).unwrap()).text("k", b"s_endpgm".into());
    let function = &module.unwrap().functions[0];
    let found = cost(function, &spec.rules(&function.target).unwrap(), &model("names = ['typo']").unwrap());
    assert_eq!(found.unwrap_err().to_string(), "m.toml:3: the spec has no event \"typo\"");
}

#[test]
fn a_deep_nest_of_loops_costs_a_finite_time() {
    let heads: String = (0..400).map(|at| format!(".L{at}:; s_nop 0; ")).collect();
    let tails: String = (0..400).rev().map(|at| format!("s_cbranch_scc1 .L{at}; ")).collect();
    assert!(time("gfx900", &round(), &format!("{heads}{tails}s_endpgm")).cycles.is_finite());
}

const MFMA: &str = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]; ";

#[test]
fn no_number_of_waves_beats_the_busiest_unit() {
    let units = [
        ("gfx942", MFMA, 32.0),
        ("gfx942", "v_add_f32 v0, v1, v2; ", 4.0),
        ("gfx942", "s_add_u32 s0, s1, s2; ", 4.0),
        ("gfx950", "ds_read_b128 v[0:3], v4; ", 16.0),
        ("gfx950", "global_load_dwordx4 v[0:3], v[4:5], off; ", 64.0),
        ("gfx1100", "v_sqrt_f32 v0, v1; ", 4.0),
        ("gfx1100", "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]; ", 32.0),
    ];
    for (mcpu, inst, busy) in units {
        let cycles = |waves| time(mcpu, &Model::default().with_waves(waves).unwrap(), &(inst.repeat(100) + "s_endpgm"));
        let all: Vec<f64> = [1, 2, 3, 8, 32].into_iter().map(|waves| cycles(waves).cycles).collect();
        assert!(all.is_sorted_by(|more, less| more >= less), "{inst}{all:?}");
        assert!((100.0 * busy..101.0 * busy).contains(&all[4]), "{inst}{all:?}");
    }
}

#[test]
fn a_loop_of_matrix_instructions_is_bound_by_their_unit_and_does_not_stall() {
    let found = time("gfx942", &Model::default(), &format!(".La:; {}s_cbranch_scc1 .La; s_endpgm", MFMA.repeat(8)));
    let only = &found.loops[0];
    assert_eq!((only.line, only.bound, only.cycles_per_trip.round()), (2, "matrix", 256.0));
    assert!(only.matrix_busy > 0.99 && only.stalls.is_empty() && found.stalls.is_empty(), "{found:?}");
}

#[test]
fn a_loop_gives_its_stalls_by_cause() {
    let found =
        time("gfx900", &round(), &format!(".La:; {LOAD}; s_waitcnt vmcnt(0); s_barrier; s_cbranch_scc1 .La; s_endpgm"));
    let stalls: Vec<_> = found.loops[0].stalls.iter().map(|(cause, cycles)| (cause.as_str(), cycles.round())).collect();
    assert_eq!((found.loops[0].bound, stalls), ("latency", vec![("barrier", 48.0), ("vmcnt", 98.0)]));
}

/// A kernel with a descriptor and metadata.
fn kernel(body: &str, vgprs: u32, lds: u32, work_items: u32) -> String {
    let metadata = format!("amdhsa.kernels: [{{.symbol: k.kd, .max_flat_workgroup_size: {work_items}}}]");
    format!(
        "k:; {body}; s_endpgm; .rodata; .amdhsa_kernel k; .amdhsa_next_free_vgpr {vgprs}; .amdhsa_next_free_sgpr 16; \
         .amdhsa_group_segment_fixed_size {lds}; .end_amdhsa_kernel; .amdgpu_metadata; {metadata}; .end_amdgpu_metadata"
    )
}

#[test]
fn occupancy_comes_from_the_descriptor_unless_it_is_given() {
    let cases = [
        ("gfx900", 24, 0, 256, 10),
        ("gfx900", 25, 0, 256, 9),
        ("gfx942", 8, 0, 256, 8),
        ("gfx942", 129, 0, 256, 3),
        ("gfx942", 8, 32768, 256, 2),
        ("gfx942", 8, 65536, 512, 2),
        ("gfx942", 72, 0, 512, 6),
        ("gfx950", 8, 32768, 256, 5),
        ("gfx1030", 128, 0, 256, 8),
        ("gfx1100", 128, 0, 256, 10),
    ];
    for (mcpu, vgprs, lds, work_items, waves) in cases {
        let text = kernel("s_nop 0", vgprs, lds, work_items);
        assert_eq!(time(mcpu, &Model::default(), &text).waves, waves, "{mcpu} {text}");
        assert_eq!(time(mcpu, &Model::default().with_waves(1).unwrap(), &text).waves, 1);
    }
    assert_eq!(time("gfx942", &Model::default(), "s_endpgm").waves, 1);
}

#[test]
fn waves_that_a_barrier_keeps_in_step_do_not_hide_each_others_loads() {
    let body = format!(".La:; {LOAD}; s_waitcnt vmcnt(0); s_barrier; {}s_cbranch_scc1 .La", MFMA.repeat(24));
    let cycles = |size| time("gfx942", &Model::default().with_waves(2).unwrap(), &kernel(&body, 32, 0, size)).cycles;
    assert!(cycles(512) > 1.1 * cycles(256), "{} {}", cycles(512), cycles(256));
}

#[test]
fn only_the_first_scalar_load_of_a_kernel_is_cold() {
    let load = "s_load_dword s4, s[0:1], 0; s_waitcnt lgkmcnt(0); ";
    let found = time("gfx942", &Model::default(), &format!("{load}{load}s_endpgm"));
    assert!((600.0..1200.0).contains(&found.stalls[0].cycles) && found.stalls[1].cycles < 50.0, "{found:?}");
}

#[test]
fn a_guard_does_not_halve_the_trips_of_its_loop() {
    let text = "s_cbranch_scc1 .Lout; s_cbranch_vccz .Lout; .La:; s_nop 0; s_cbranch_scc1 .La; .Lout:; s_endpgm";
    assert_cycles(&round().with_trips(64).unwrap(), text, 2.0 + 64.0 * 2.0 + 1.0);
}

#[test]
fn a_constant_trip_count_is_read_from_the_code() {
    let trips = |model: &Model, start: &str, body: &str| {
        let found = &time("gfx900", model, &format!("{start}; .La:; {body} .La; s_endpgm")).loops[0];
        (found.trips, found.trips_from)
    };
    let (up, usual) = ("s_add_i32 s0, s0, 4; s_cmp_lg_u32 s0, 256; s_cbranch_scc1", (10.0, TripSource::Assumed));
    assert_eq!(trips(&round(), "s_mov_b32 s0, 0", up), (64.0, TripSource::Constant));
    assert_eq!(trips(&round().with_trips(5).unwrap(), "s_mov_b32 s0, 0", up), (5.0, TripSource::Given));
    assert_eq!(trips(&round(), "s_mov_b32 s0, s1", up), usual);
    assert_eq!(trips(&round(), "s_mov_b32 s0, 1", up).1, TripSource::AtLeast);
    assert_eq!(trips(&round(), "s_mov_b32 s0, 0", &format!("s_cbranch_vccz .Lb; s_mov_b32 s0, 8; .Lb:; {up}")), usual);
    let by_mask =
        "s_addk_i32 s0, 0xffff; s_cmp_eq_u32 s0, 0; s_cselect_b64 s[2:3], -1, 0; s_andn2_b64 vcc, exec, s[2:3]";
    assert_eq!(trips(&round(), "s_movk_i32 s0, 7", &format!("{by_mask}; s_cbranch_vccnz")).0, 7.0);
    assert_eq!(trips(&round(), "v_mov_b32 v0, -77", "v_add_co_u32 v0, vcc, 1, v0; s_cbranch_vccz").0, 77.0);
    let nest = format!(
        "s_mov_b32 s1, 3; .Lb:; s_mov_b32 s0, 0; .La:; {up} .La; s_sub_u32 s1, s1, 1; s_cbranch_scc0 .Lb; s_endpgm"
    );
    assert_eq!(time("gfx900", &round(), &nest).loops.iter().map(|it| it.trips).collect::<Vec<_>>(), [4.0, 64.0]);
}

const PROFILED: &str = "k:; s_cbranch_vccz .La; v_mov_b32 v9, 0; v_mov_b32 v8, 0; .La:; global_load_dword v1, v[2:3], off; \
    s_waitcnt vmcnt(0); s_barrier; s_cbranch_scc1 .La; s_endpgm";

/// Two waves jump at the first branch, and make 25 trips. As in real profiles, a barrier counts twice.
const PROFILE: &str = r#"CodeObj,Vaddr,Instruction,Hitcount,Latency,Stall,Idle,Source
1,256,"; k",0,0,0,0,""
1,256,"s_cbranch_vccz 2",2,2,0,0,""
1,260,"v_mov_b32_e32 v9, 0",0,0,0,0,""
1,268,"global_load_dword v1, v[2:3], off",50,50,0,0,""
1,276,"s_waitcnt vmcnt(0)",50,20000,20000,0,""
1,280,"s_barrier",100,200,100,0,""
1,284,"s_cbranch_scc1 65531",50,50,0,0,""
1,288,"s_endpgm",2,2,0,0,""
"#;

fn profiled(profile: &str, text: &str) -> Result<Cost, String> {
    let spec = Spec::default();
    let reader =
        Reader::new(&spec, TargetHint::new((!text.contains("amdgcn_target")).then_some("gfx90a"), None).unwrap());
    let module = reader.text("test.s", text.replace("; ", "\n").into_bytes()).unwrap();
    let model = Profile::read("p.csv", profile.as_bytes()).and_then(|it| it.apply(&round(), &module, &reader));
    let function = &module.functions[0];
    Ok(cost(function, &spec.rules(&function.target).unwrap(), &model.map_err(|it| it.to_string())?).unwrap())
}

#[test]
fn a_profile_gives_weights_trips_and_latencies() {
    let saved =
        format!("\u{feff}made by a profiler\r\n\r\n{}\r\n", PROFILE.replace('\n', "\r\n").replace("Vaddr", " VADDR"));
    for profile in [PROFILE, &saved] {
        let found = profiled(profile, PROFILED).unwrap();
        assert_eq!((found.loops[0].trips, found.loops[0].trips_from), (25.0, TripSource::Measured));
        assert!(found.blocks[1].runs < 1e-6);
        let wait = found.lines.iter().find(|it| it.line == 7).unwrap();
        assert_eq!((wait.measured, wait.modelled.round()), (10_000.0, 10_000.0));
    }
}

#[test]
fn a_profile_of_other_code_is_refused_at_the_first_line_that_differs() {
    for (old, new, place) in
        [("vmcnt(0)", "vmcnt(1)", "p.csv:6"), ("v1, v[2", "v4, v[2", "p.csv:5"), ("scc1", "scc0", "p.csv:8")]
    {
        let refusal = profiled(PROFILE, &PROFILED.replace(old, new)).unwrap_err();
        assert!(refusal.starts_with(place) && refusal.contains("test.s:") && refusal.contains(new), "{refusal}");
    }
    assert!(profiled("a,b\n1,2\n", PROFILED).unwrap_err().contains("no column Hitcount"));
    assert!(profiled(&PROFILE.replace(",100,", ",many,"), PROFILED).unwrap_err().starts_with("p.csv:7"));
}

/// The trips of the one loop in some code, by a profile of rows such as `hits instruction`, each of four bytes.
fn measured_trips(rows: &str, text: &str) -> Result<f64, String> {
    let row =
        |(at, row): (usize, &str)| row.split_once(' ').map(|(hits, inst)| format!("{},{hits},4,\"{inst}\"\n", 4 * at));
    let rows: String = rows.split("; ").enumerate().filter_map(row).collect();
    Ok(profiled(&format!("Vaddr,Hitcount,Latency,Instruction\n{rows}"), text)?.loops[0].trips)
}

#[test]
fn a_profile_is_matched_across_padding_prologues_and_spellings() {
    let (code, rows) =
        (".La:; s_nop 0; s_cbranch_scc1 .La; .Lout:; s_endpgm", "128 s_nop 0; 128 s_cbranch_scc1 65534; 2 s_endpgm");
    let starts = [
        ("", ""),
        ("s_cbranch_vccz .Lout; ", "2 s_cbranch_vccz 2; "),
        ("s_movk_i32 s0, -1; ", "2 s_movk_i32 s0, 0xffff; 2 s_nop 0; 2 s_nop 0; "),
    ];
    for (start, its_rows) in starts {
        assert_eq!(measured_trips(&format!("{its_rows}{rows}"), &format!("{start}{code}")), Ok(64.0), "{start}");
    }
    let preloading =
        kernel(&format!("s_mov_b32 s1, 1; s_branch .Lb; .p2align 8; .Lb:; s_mov_b32 s0, 1; {code}"), 8, 0, 64);
    let preloading = format!(".p2align 8; {preloading}")
        .replace(".end_amdhsa", ".amdhsa_user_sgpr_kernarg_preload_length 1; .end_amdhsa");
    for prologue in ["", "0 s_mov_b32 s1, 1; 0 s_branch 1; 0 s_nop 0; "] {
        assert_eq!(measured_trips(&format!("{prologue}2 s_mov_b32 s0, 1; {rows}"), &preloading), Ok(64.0));
    }
    let load = |offset: &str| format!("s_load_dword s0, s[2:3], {offset}; ");
    let on_rdna = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx1030\"; {}{code}", load("0x0"));
    assert_eq!(measured_trips(&format!("2 {}{rows}", load("null")), &on_rdna), Ok(64.0));
    let cut = "2 s_mov_b32 s0, 1; 128 s_nop 0; 128 s_cbranch_scc1 65534; 0 s_endpgm";
    assert_eq!(measured_trips(cut, &format!("s_mov_b32 s0, 1; {code}")), Ok(64.0));
}

#[test]
fn a_profile_with_other_control_flow_is_refused() {
    let code = "s_mov_b32 s0, 1; .La:; s_mov_b32 s1, 1; s_cbranch_scc1 .La; s_endpgm";
    for (rows, cause) in [
        ("1 s_mov_b32 s0, 1; 9 s_mov_b32 s1, 1; 9 s_cbranch_scc1 65533; 1 s_endpgm", "another target"),
        ("1 s_mov_b32 s0, 1; 1 s_nop 7; 9 s_mov_b32 s1, 1; 9 s_cbranch_scc1 65534; 1 s_endpgm", "has `s_nop 7`"),
        ("1 s_mov_b32 s0, 1", "nothing behind"),
    ] {
        assert!(measured_trips(rows, code).unwrap_err().contains(cause), "{rows}");
    }
    let skipping = "1 s_cbranch_vccz 1; 1 s_mov_b32 s0, 1; 9 s_mov_b32 s1, 1; 9 s_cbranch_scc1 65534; 1 s_endpgm";
    let longer = format!("s_cbranch_vccz .La; {}", code.replace(".La:", "s_barrier; .La:"));
    assert!(measured_trips(skipping, &longer).unwrap_err().contains("s_barrier"));
}

#[test]
fn a_model_file_sets_the_waves_and_the_trips_that_are_not_known() {
    let model = round().with_file("old.toml", "format = 1\ntrips = 64\nwaves = 1").unwrap();
    assert_cycles(&model, &kernel(".La:; s_nop 0; s_cbranch_scc1 .La", 8, 0, 64), 129.0);
}
