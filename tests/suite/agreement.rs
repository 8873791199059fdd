//! The prover, repair and weakening against exhaustive simulation.

use crate::programs::{Program, for_all};
use crate::support::{read, reader};
use quickcheck::TestResult;
use waitless_ir::{Function, Rules};
use waitless_verify::edit::needless::{apply, needless};
use waitless_verify::{Options, Proved, Verdict, admits, check, simulate};

/// Whether some path that runs no block more than three times breaks a rule, in some order of completion.
fn can_fail(function: &Function, rules: &Rules) -> bool {
    let mut work = vec![vec![0]];
    while let Some(blocks) = work.pop() {
        let successors = function.blocks[blocks[blocks.len() - 1]].successors.iter();
        let longer: Vec<_> = successors
            .filter(|next| blocks.iter().filter(|it| it == next).count() < 3)
            .map(|&next| [&blocks[..], &[next]].concat())
            .collect();
        let path: Vec<usize> = blocks.iter().flat_map(|&block| function.blocks[block].insts.clone()).collect();
        let is_error = |fault: &simulate::Fault| rules.is_error(fault.0);
        if longer.is_empty() && simulate::all_faults(function, rules, &path).iter().any(is_error) {
            return true;
        }
        work.extend(longer);
    }
    false
}

fn repaired(program: &Program) -> Function {
    let (module, _) = read(program.mcpu, &program.text());
    Proved::repaired(&reader(program.mcpu), &module, &Options::default()).unwrap().module().functions[0].clone()
}

#[test]
fn the_prover_agrees_with_exhaustive_simulation() {
    fn agrees(program: Program) -> bool {
        let (module, rules) = read(program.mcpu, &program.text());
        let expected = if can_fail(&module.functions[0], &rules) { Verdict::Violation } else { Verdict::Safe };
        check(&module.functions[0], &rules, &Options::default()).verdict == expected
    }
    for_all(1500, agrees as fn(Program) -> bool);
}

#[test]
fn a_repaired_program_never_fails_in_the_simulator() {
    fn holds(program: Program) -> bool {
        !can_fail(&repaired(&program), &read(program.mcpu, &program.text()).1)
    }
    for_all(300, holds as fn(Program) -> bool);
}

#[test]
fn all_that_is_listed_as_needless_can_go_together() {
    fn holds(program: Program) -> TestResult {
        let (function, rules, options) =
            (repaired(&program), read(program.mcpu, &program.text()).1, Options::default());
        let changes = needless(&function, &rules, &options);
        let (weaker, mut options) = (apply(&function, &changes), options);
        // The list holds the padding that no rule explains.
        options.complete_rules = true;
        match changes.is_empty() {
            true => TestResult::discard(),
            false => TestResult::from_bool(
                !can_fail(&weaker, &rules) && admits(&function, &weaker, &rules, &options).is_ok(),
            ),
        }
    }
    for_all(200, holds as fn(Program) -> TestResult);
}
