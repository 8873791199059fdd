//! Each rule has an unsafe program and its nearest safe twin, on every target that has the rule. The expectations come
//! from the spec by construction, and the checker has to meet them.

use crate::support::SPEC;
use itertools::Itertools;
use std::process::Command;
use waitless_experiments::tools::generate::{self, Case, Checks, Compiler, Demand, MARK, Suite};
use waitless_ir::spec::{Level, RuleId};
use waitless_ir::{Processor, Reader, Rules, Spec, Target, TargetHint, Tools};
use waitless_verify::{Options, check};

fn target(mcpu: &str) -> Target {
    TargetHint::new(Some(mcpu), None).unwrap().target().unwrap()
}

/// How the checker's answer differs from what a case expects.
fn difference(spec: &Spec, case: &Case) -> Option<String> {
    let mut hint = case.target.hint();
    hint.set("wavefrontsize64", case.target.wave_size() == 64);
    let module = Reader::new(spec, hint).text(&case.name, case.text.clone().into()).unwrap();
    let mut options = Options::default();
    options.certify = false;
    let report = check(&module.functions[0], &spec.rules(&case.target).unwrap(), &options);
    let found = report.findings.iter().chain(&report.warnings).filter(|it| it.rule == case.rule).collect_vec();
    let is_right = match case.demand {
        Demand::Safety => found.iter().any(|it| module.source.line(it.line).contains(MARK)),
        _ => found.is_empty(),
    };
    let rules = report.findings.iter().map(|it| &it.rule).join(" ");
    let said =
        format!("{} on {}: {} {rules} {:?}\n{}", case.rule, case.target, report.verdict, report.unknowns, case.text);
    (!is_right || report.verdict != case.verdict).then_some(said)
}

/// Whether a compiler's passes can mend a rule. The others have their cases in `tests/cases/requirements`.
pub fn is_generated(rules: &Rules, rule: RuleId) -> bool {
    let mut sequences = rules.sequences.iter().filter(|it| it.rule == rule);
    rules.rules[rule].family != waitless_ir::spec::RuleFamily::Races
        && !rules.rules[rule].name.starts_with("clause-")
        && sequences.all(generate::has_cure)
}

fn assert_covered(spec: &Spec, targets: &[Target], wanted: &[String]) {
    let (cases, mut faults) = (generate::cases(spec, targets, wanted).unwrap(), Vec::new());
    faults.extend(
        cases.iter().filter_map(|case| Some((&case.rule, difference(spec, case)?))).unique_by(|it| it.0).map(|it| it.1),
    );
    let kinds: std::collections::HashSet<_> =
        cases.iter().map(|it| (&it.rule, it.target.processor(), it.demand == Demand::Safety)).collect();
    for target in cases.iter().map(|case| &case.target).chain(targets).unique() {
        let rules = spec.rules(target).unwrap();
        let generated = rules.rules.iter_enumerated().filter(|it| is_generated(&rules, it.0)).map(|it| it.1);
        for (rule, breaks) in generated.cartesian_product([true, false]) {
            let is_missing = !kinds.contains(&(&rule.name, target.processor(), breaks))
                && (wanted.is_empty() || wanted.contains(&rule.name));
            faults.extend(is_missing.then(|| {
                format!(
                    "{} on {}: no case that {} it",
                    rule.name,
                    target.processor().name,
                    if breaks { "breaks" } else { "keeps" }
                )
            }));
        }
    }
    assert!(faults.is_empty(), "{}", faults.iter().unique().join("\n"));
}

#[test]
fn each_rule_has_an_unsafe_case_and_a_safe_twin_on_each_target() {
    let targets = generate::targets(&SPEC, &TargetHint::default()).unwrap();
    let outline = |target: &Target| SPEC.rules(target).unwrap().rules.iter().map(|it| it.name.clone()).collect_vec();
    for processor in Processor::all() {
        assert!(targets.iter().map(outline).contains(&outline(&target(processor.name))), "{}", processor.name);
    }
    assert_covered(&SPEC, &targets, &[]);
}

#[test]
fn so_has_each_rule_that_is_off_once_it_is_on() {
    let off = SPEC.list_rules(None).unwrap().into_iter().filter(|rule| rule.level == Level::Off).map(|rule| rule.name);
    for name in off.unique() {
        let spec = Spec::default().with_level(&name, Level::Error).unwrap();
        assert_covered(&spec, &generate::targets(&spec, &TargetHint::default()).unwrap(), &[name]);
    }
}

#[test]
fn lit_finds_nothing_unexpected_and_every_hazard_fails_without_its_pass() {
    let tools = Tools::default();
    let (Ok(llc), Ok(_), Ok(lit)) = (tools.find("llc"), tools.find("FileCheck"), tools.find("lit")) else {
        return eprintln!("skipped: it needs llc, FileCheck and lit");
    };
    let wanted = ["valu-sgpr-then-vmem", "read-before-wait", "release-write-back"].map(str::to_owned);
    let cases = generate::cases(&SPEC, &[target("gfx942")], &wanted).unwrap();
    let (suite, directory) = (
        Suite::new(&SPEC, &cases, &[], Some(Compiler { program: &llc, checks: Checks::Patterns }), &tools).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    for (path, text) in suite.files.iter().filter(|it| !it.0.starts_with("checker")) {
        std::fs::create_dir_all(directory.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(directory.path().join(path), text).unwrap();
    }
    let run = |more: &[&str], folder| {
        tools.run(Command::new(&lit).args(more).arg(directory.path().join(folder))).unwrap().unwrap()
    };
    let with = run(&[], "");
    assert!(with.status.success(), "{}", String::from_utf8_lossy(&with.stdout));
    let without = String::from_utf8(run(&["-Dpasses=none"], "safety").stdout).unwrap();
    assert!(without.contains("\nFAIL: ") && !without.contains("PASS: "), "{without}");
    assert!(suite.failures.iter().all(|it| !it.reason.starts_with("llc ")), "{:?}", suite.failures);
}
