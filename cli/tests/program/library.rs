//! The stable library, as a program of a user's calls it.

use crate::support::{Folder, load_and_use, root};
use waitless::{Model, Options, Spec, Verdict, Waitless};

#[test]
fn a_spec_of_ones_own_changes_the_verdict() {
    let rule = std::fs::read_to_string(root().join("examples/rule.toml")).unwrap();
    let verdict = |spec: Spec| {
        let waitless = Waitless::default().with_spec(spec).with_target(Some("gfx900"), None).unwrap();
        let program = waitless.text("in.s", "v_mul_f32 v1, v0, v0\nv_add_f32 v2, v1, v1\ns_endpgm\n").unwrap();
        program.check(&Options::default()).unwrap()[0].verdict
    };
    assert_eq!(verdict(Spec::default()), Verdict::Safe);
    assert_eq!(verdict(Spec::default().with_file("rule.toml", &rule).unwrap()), Verdict::Violation);
}

#[test]
fn llvm_is_looked_for_only_where_it_is_said_to_be() {
    let waitless = Waitless::default().with_llvm_dir(Folder::with(&[]).path("nothing"));
    let error = waitless.text("in.s", &format!(".rept 2\ns_nop 0\n.endr\n{}", load_and_use(0))).err().unwrap();
    assert!(error.to_string().contains("llvm-mc is not in "), "{error}");
}

#[test]
fn only_safe_code_is_optimised_and_only_a_proved_rewrite_is_taken() {
    let (waitless, options, model) = (Waitless::default(), Options::default(), Model::default());
    let broken = waitless.read("in.s", load_and_use(1).as_bytes()).unwrap().remove(0);
    assert!(broken.optimise(&options, &model).is_err());
    let fixed = broken.fix(&options).unwrap();
    assert!(fixed.optimise(&options, &model).unwrap().cycles(&model).unwrap() <= fixed.cycles(&model).unwrap());
    assert!(fixed.rewritten(&load_and_use(1), &options).is_err());
}
