//! A rewrite and a cost model of one's own. The rewrite may be as careless as it likes: waitless proves each step.
//!
//!     cargo run --example own_rewrite

use waitless::{Error, Model, Options, Waitless};

const KERNEL: &str = "\
    global_load_dword v1, v[2:3], off
    s_waitcnt vmcnt(0)
    v_sqrt_f32 v4, v0
    v_mul_f32 v4, v4, v4
    v_add_f32 v1, v1, v4
    global_store_dword v[2:3], v1, off
    s_endpgm
";

/// The rewrite: every way to swap a wait with the line after it.
fn sink_a_wait(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let swapped = |at: usize| {
        let mut lines = lines.clone();
        lines.swap(at - 1, at);
        lines.concat()
    };
    (1..lines.len()).filter(|&at| lines[at - 1].contains("s_waitcnt")).map(swapped).collect()
}

fn main() -> Result<(), Error> {
    // The cost model: memory that is twice as slow. `Model::with_file` changes single latencies and issue costs.
    let (model, options) = (Model::default().with_memory_scale(2.0)?, Options::default());
    let waitless = Waitless::default().with_target(Some("gfx900"), None)?;
    let start = waitless.text("kernel.s", KERNEL)?;
    let mut best = start.clone();
    while let Some(next) = sink_a_wait(&best.text()).iter().find_map(|text| best.rewritten(text, &options).ok()) {
        best = next;
    }
    println!("{}{} modelled cycles, from {}", best.text(), best.cycles(&model)?, start.cycles(&model)?);
    assert!(
        best.text().contains("s_waitcnt vmcnt(0)\n    v_add_f32"),
        "the wait sinks to its consumer, and no further"
    );
    assert!(best.cycles(&model)? < start.cycles(&model)?);
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
