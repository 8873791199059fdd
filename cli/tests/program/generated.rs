//! `gen-tests`, and rules of the user's own in it and in `hunt`.

use crate::support::{Folder, has};

/// A rule about two instructions that the samples file lacks.
const RULE: &str = r#"format = 1

[[rule]]
name = "count-then-mad"
on = "gfx9"
about = "A wide multiplication reads a count of bits too soon."
source = "this test"
producer = { is = "V_BCNT_U32_B32", regs = "vdst", needs = "2" }
consumer = { is = "V_MAD_U64_U32", regs = "reads" }
"#;

fn has_lit() -> bool {
    ["llc-22", "FileCheck-22", "lit-22"].into_iter().all(has)
}

#[test]
fn each_failing_file_has_one_cause_and_names_it() {
    if has_lit() {
        let folder = Folder::with(&[]);
        folder.expect(0, "gen-tests --llc llc-22 --mcpu gfx900 --rule valu-sgpr-then-vmem -o suite");
        let file = |cause| folder.read(&format!("suite/safety/valu-sgpr-then-vmem/gfx900.{cause}.xfail.mir"));
        let (diamond, branches) = (file("diamond"), file("first-of-two-branches"));
        assert!(diamond.contains("shorter arm") && !diamond.contains("_branches"), "{diamond}");
        assert!(!branches.contains("_diamond"), "{branches}");
    }
}

#[test]
fn exact_checks_hold_the_whole_output_and_pass() {
    if has_lit() {
        let folder = Folder::with(&[]);
        folder.expect(0, "gen-tests --llc llc-22 --mcpu gfx900 --rule valu-sgpr-then-vmem,merges --exact -o suite");
        let text = folder.read("suite/safety/valu-sgpr-then-vmem/gfx900.mir");
        assert!(text.contains("    ; CHECK-NEXT: S_NOP 4\n") && text.contains("  ; CHECK-NEXT: {{  $}}\n"), "{text}");
        assert!(folder.read("suite/tightness/merges/gfx900.mir").contains("[[DEF:%[0-9]+]]"));
        folder.tool("lit-22 suite");
    }
}

#[test]
fn a_rule_about_instructions_that_no_sample_has_gets_tests() {
    let folder = Folder::with(&[("mine.toml", RULE)]);
    folder.expect(0, "gen-tests --spec mine.toml --mcpu gfx900 --rule count-then-mad -o suite");
    let cases = "suite/checker/count-then-mad/gfx900/v_bcnt_u32_v_mad_u64_u32";
    folder.expect(1, &format!("check --spec mine.toml --mcpu gfx900 {cases}.s")).says(&["count-then-mad"]);
    folder.expect(0, &format!("check --spec mine.toml --mcpu gfx900 {cases}_safe.s"));
}

#[test]
fn hunt_reaches_such_a_rule_or_says_that_it_cannot() {
    if has("llc-22") {
        let out_of_reach = RULE.replace(r#""V_BCNT_U32_B32", regs = "vdst""#, r#""S_SLEEP and simm16 == 999""#);
        let out_of_reach = out_of_reach.replace(r#", regs = "reads""#, "");
        let folder = Folder::with(&[("mine.toml", RULE), ("other.toml", &out_of_reach)]);
        let hunt = "hunt --llc llc-22 --mcpu gfx900 --rule count-then-mad --rounds 1";
        assert_eq!(folder.expect(1, &format!("{hunt} --spec mine.toml -o found")).err, "");
        folder.expect(0, &format!("{hunt} --spec other.toml -o none")).says(&["to break count-then-mad"]);
    }
}
