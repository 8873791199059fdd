//! z3 accepts the dataflow's invariants, and rejects them once they claim more than is true.

use crate::programs::{Program, for_all};
use crate::support::read;
use quickcheck::TestResult;
use waitless_verify::counters::Counters;
use waitless_verify::sequences::Sequences;
use waitless_verify::{Machine, Options, certify, hazards};

/// Runs `test` on a program that is safe.
fn if_safe(program: &Program, test: impl Fn(&Machine) -> Option<bool>) -> TestResult {
    let (module, rules) = read(program.mcpu, &program.text());
    let machine = Machine::new(&module.functions[0], &rules);
    let is_safe = !hazards(&machine, &Options::default()).hazards.iter().any(|it| it.is_error(&rules));
    is_safe.then(|| test(&machine)).flatten().map_or_else(TestResult::discard, TestResult::from_bool)
}

/// One of the entries of all blocks, as its block and its place there.
fn pick<T>(invariants: &[Option<Vec<T>>], choice: usize, fits: impl Fn(&T) -> bool) -> Option<(usize, usize)> {
    let all = invariants
        .iter()
        .enumerate()
        .flat_map(|(block, it)| it.iter().flatten().enumerate().map(move |(at, it)| (block, at, it)));
    let fitting: Vec<_> = all.filter(|it| fits(it.2)).map(|it| (it.0, it.1)).collect();
    fitting.get(choice.checked_rem(fitting.len())?).copied()
}

#[test]
fn a_corrupted_invariant_of_the_counters_is_rejected() {
    fn holds(program: Program, choice: usize, drops: bool) -> TestResult {
        if_safe(&program, |machine| {
            let analysis = Counters::new(machine, &Options::default());
            let mut invariants = analysis.invariants(machine);
            assert_eq!(certify::counters(machine, &analysis, &invariants), Ok(()));
            let (block, at) = pick(&invariants, choice, |it| it.track.own.age.is_none_or(|age| age < 3))?;
            let tokens = invariants[block].as_mut()?;
            match drops {
                true => drop(tokens.remove(at)),
                false => tokens[at].track.own.age = Some(tokens[at].track.own.age.map_or(0, |age| age + 1)),
            }
            Some(certify::counters(machine, &analysis, &invariants).is_err())
        })
    }
    for_all(200, holds as fn(Program, usize, bool) -> TestResult);
}

#[test]
fn a_corrupted_invariant_of_the_wait_states_is_rejected() {
    fn holds(program: Program, choice: usize) -> TestResult {
        if_safe(&program, |machine| {
            let analysis = Sequences::new(machine, &Options::default());
            let mut invariants = analysis.invariants(machine);
            assert_eq!(certify::sequences(machine, &analysis, &invariants), Ok(()));
            let (block, at) = pick(&invariants, choice, |_| true)?;
            invariants[block].as_mut()?[at].needs -= 1;
            Some(certify::sequences(machine, &analysis, &invariants).is_err())
        })
    }
    for_all(100, holds as fn(Program, usize) -> TestResult);
}
