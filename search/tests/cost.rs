//! The latency model against times that are worked out by hand.

use waitless_ir::{Reader, Spec, TargetHint};
use waitless_search::{Cost, Model, cost};

/// Round figures: 1 cycle to issue, 100 for memory, 10 for LDS and scalar loads, and free jumps.
const ROUND: &str = r#"
format = 1
instruction = { issue = "wait_states", jump = 0 }
events.vector = { latency = 100, transfer = 0 }
events.lds = { latency = 10, transfer = 0 }
events.scalar = { latency = 30 }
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
    let text = format!("{LOAD}; s_waitcnt vmcnt(0); s_nop 15; s_endpgm");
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
