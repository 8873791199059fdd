//! A rule, a cost function and an extractor of one's own. None of them is trusted: waitless proves the rule and the result.
//!
//!     cargo run --example own_search

use waitless::{Choices, Error, Extractor, Instruction, LocalSearch, Model, Options, Search, Waitless};

const KERNEL: &str = "\
    v_xor_b32 v4, v0, v1
    v_xor_b32 v4, v4, v1
    v_lshlrev_b32 v4, 2, v4
    v_add_u32 v4, v4, v5
    global_store_dword v[2:3], v4, off
    s_endpgm
";

const RULES: &str = include_str!("../../examples/xor-twice.toml");

/// The extractor: it tries every combination of choices, where there are few.
struct Exhaustive;

impl Extractor for Exhaustive {
    fn extract(&self, choices: &Choices) -> Vec<usize> {
        let counts: Vec<usize> = choices.goals.iter().map(|goal| goal.choices.len().max(1)).collect();
        let Some(all) =
            counts.iter().try_fold(1usize, |all, count| all.checked_mul(*count)).filter(|&it| it <= 100_000)
        else {
            return LocalSearch.extract(choices);
        };
        let picks = |mut number: usize| {
            let digit = |count: &usize| {
                let pick = number % count;
                number /= count;
                pick
            };
            counts.iter().map(digit).collect::<Vec<_>>()
        };
        let costed = (0..all).map(picks).filter_map(|picks| Some((choices.cost(&picks)?, picks)));
        costed.min_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, picks)| picks).unwrap_or_default()
    }
}

fn main() -> Result<(), Error> {
    let waitless = Waitless::default().with_target(Some("gfx900"), None)?;
    let (kernel, options, model) = (waitless.text("kernel.s", KERNEL)?, Options::default(), Model::default());
    let search = Search::default().with_rules("xor-twice.toml", RULES).with_extractor(Exhaustive);
    let fastest = kernel.optimise_with(&options, &model, &search)?;
    // The cost function: every instruction costs the same, but for one that we dislike.
    let search =
        search.with_cost_function(|it: Instruction| if it.opcode.starts_with("V_LSHL_ADD") { 10.0 } else { 1.0 });
    let unfused = kernel.optimise_with(&options, &model, &search)?;
    println!("{}\n{}", fastest.text(), unfused.text());
    assert!(!fastest.text().contains("v_xor") && fastest.text().contains("v_lshl_add_u32"));
    assert!(!unfused.text().contains("v_xor") && !unfused.text().contains("v_lshl_add_u32"));
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
