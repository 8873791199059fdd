//! What may not be written, however safe its registers are.

use crate::support::{read, reader};
use waitless_verify::edit::needless::{Needless, apply};
use waitless_verify::{Options, Proved, Refusal};

/// Offers a program without its first `s_waitcnt` or `s_nop` as an optimisation of it.
fn without_wait(mcpu: &str, text: &str, plain_accesses: bool) -> Result<Proved, Refusal> {
    let (module, _) = read(mcpu, text);
    let index =
        module.functions[0].insts.iter().position(|it| ["S_WAITCNT", "S_NOP"].contains(&it.opcode.name)).unwrap();
    let candidate = apply(
        &module.functions[0],
        &[Needless { index, replacement: None, reason: String::new(), is_already_met: false }],
    );
    let mut options = Options::default();
    options.plain_accesses = plain_accesses;
    Proved::optimised(&reader(mcpu), &module, &[candidate], &options)
}

#[test]
fn a_candidate_without_a_release_wait_is_refused() {
    let release =
        |flag| format!("global_store_dword v[0:1], v2, off\ns_waitcnt vmcnt(0)\n{flag} v[4:5], v3, off\ns_endpgm\n");
    assert!(matches!(without_wait("gfx900", &release("global_store_dword"), false), Err(Refusal::Changed(..))));
    assert!(matches!(without_wait("gfx900", &release("global_atomic_swap"), true), Err(Refusal::Changed(..))));
    assert!(without_wait("gfx900", &release("global_store_dword"), true).is_ok());
}

#[test]
fn an_order_that_only_the_back_edge_needs_is_kept() {
    let text = ".L:\ns_waitcnt vmcnt(0)\nglobal_store_dword v[0:1], v2, off\ns_cbranch_scc1 .L\ns_endpgm\n";
    assert!(matches!(without_wait("gfx900", text, false), Err(Refusal::Changed(..))));
}

#[test]
fn an_unsafe_candidate_is_refused() {
    let text = "ds_read_b32 v1, v0\ns_waitcnt lgkmcnt(0)\nv_mov_b32 v2, v1\ns_endpgm\n";
    assert!(matches!(without_wait("gfx900", text, true), Err(Refusal::Unsafe(_))));
}

#[test]
fn a_candidate_that_earns_a_warning_is_refused() {
    let text = "ds_read_b32 v1, v0\ns_waitcnt lgkmcnt(0)\nds_read_b32 v1, v0 offset:4\ns_endpgm\n";
    assert!(matches!(without_wait("gfx900", text, true), Err(Refusal::Changed(..))));
}

#[test]
fn no_wait_goes_on_the_assumption_that_a_flat_access_is_global() {
    let text = "flat_load_dword v2, v[0:1]\ns_waitcnt lgkmcnt(0)\ns_waitcnt vmcnt(0)\nv_mov_b32 v3, v2\ns_endpgm\n";
    assert!(matches!(without_wait("gfx803", text, true), Err(Refusal::Changed(..))));
}
