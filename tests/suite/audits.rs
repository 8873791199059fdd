//! `audit` with the real llc, and with wrappers around it that go wrong on purpose.

use crate::support::reader;
use std::time::Duration;
use waitless_experiments::llvm::llc::{FailureKind, Llc};
use waitless_experiments::tools::audit::{Audit, audit};
use waitless_ir::{Result, Tools};
use waitless_verify::{Options, Verdict};

const KERNEL: &str = r#"
define amdgpu_kernel void @sum(ptr addrspace(1) %out, ptr addrspace(3) %in) {
  %next = getelementptr i32, ptr addrspace(3) %in, i32 5
  %a = load i32, ptr addrspace(3) %in
  %b = load i32, ptr addrspace(3) %next
  %c = sub i32 %a, %b
  store atomic i32 %c, ptr addrspace(1) %out release, align 4
  ret void
}"#;

/// Audits a text with a script, in which `$LLC` is the real program. There is no audit if that is not installed.
fn audit_with(script: &str, text: &str, limit: Duration) -> Option<Result<Audit>> {
    let llc = Tools::default().find("llc").inspect_err(|error| eprintln!("skipped: {error}")).ok()?;
    let directory = tempfile::tempdir().unwrap();
    let [input, wrapper] = ["kernel.ll", "wrapper"].map(|it| directory.path().join(it));
    std::fs::write(&input, text).unwrap();
    std::fs::write(&wrapper, format!("LLC='{}'\n{script}\n", llc.display())).unwrap();
    let llc = Llc { program: "sh".into(), flags: vec![wrapper.display().to_string()], limit };
    Some(audit(&input, &llc, &reader("gfx900"), &Options::default()))
}

/// Audits an llc whose output goes through `sed` if its flags match a pattern.
fn tampered(pattern: &str, edit: &str) -> Option<Audit> {
    let script = format!(r#"case "$*" in {pattern}) "$LLC" "$@" | sed '{edit}';; *) "$LLC" "$@";; esac"#);
    audit_with(&script, KERNEL, Duration::from_secs(600)).map(Result::unwrap)
}

#[test]
fn a_right_compilation_is_safe_in_every_pass() {
    let Some(audit) = tampered("never", "") else { return };
    assert!(audit.passes.len() >= 4 && audit.finals.len() == 2);
    assert_eq!((audit.verdict(), audit.guilty()), (Verdict::Safe, None));
}

#[test]
fn a_wrong_merge_is_blamed_on_its_pass() {
    let Some(audit) = tampered("*-stop-after=si-load-store-opt*", "/DS_READ2/s/, 0, 5,/, 0, 6,/") else { return };
    assert_eq!((audit.verdict(), audit.guilty()), (Verdict::Violation, Some("si-load-store-opt")));
}

#[test]
fn a_later_pass_that_drops_waits_is_blamed_and_not_the_one_that_added_them() {
    let early =
        "*-stop-before=si-*|*=si-load-store-opt*|*=si-memory-legalizer*|*=si-insert-waitcnts*|*=si-mode-register*";
    let script =
        format!(r#"case "$*" in {early}) "$LLC" "$@";; *) "$LLC" "$@" | sed '/S_WAITCNT/d; /s_waitcnt/d';; esac"#);
    let Some(audit) = audit_with(&script, KERNEL, Duration::from_secs(600)).map(Result::unwrap) else { return };
    assert!(audit.passes.iter().all(|it| it.verdict() == Verdict::Safe));
    assert_eq!((audit.verdict(), audit.guilty()), (Verdict::Violation, Some("si-insert-hard-clauses")));
}

#[test]
fn a_later_pass_that_drops_only_the_wait_of_a_fence_is_blamed() {
    let kernel = r#"
define amdgpu_ps void @publish(ptr addrspace(1) %data, ptr addrspace(1) %flag) {
  store i32 1, ptr addrspace(1) %data
  fence release
  store atomic i32 1, ptr addrspace(1) %flag monotonic, align 4
  ret void
}"#;
    let script = r#"case "$*" in *=si-*|*-stop-before=post*) "$LLC" "$@";; *) "$LLC" "$@" | sed '/S_WAITCNT/d; /s_waitcnt/d';; esac"#;
    let kernel = format!("target triple = \"amdgcn-amd-amdpal\"{kernel}");
    let Some(audit) = audit_with(script, &kernel, Duration::from_secs(600)).map(Result::unwrap) else { return };
    assert_eq!((audit.final_verdict(), audit.guilty()), (Some(Verdict::Safe), Some("post-RA-hazard-rec")));
}

#[test]
fn crashes_hangs_and_refusals_are_told_apart() {
    for (script, millis, kind) in
        [("kill -ABRT $$", 600_000, FailureKind::Crash), ("exec sleep 600", 100, FailureKind::Hang)]
    {
        let Some(audit) = audit_with(script, KERNEL, Duration::from_millis(millis)).map(Result::unwrap) else { return };
        assert_eq!((audit.verdict(), audit.failure.map(|it| it.kind)), (Verdict::Unknown, Some(kind)));
    }
    let refused = audit_with(r#""$LLC" "$@""#, "not IR", Duration::from_secs(600)).unwrap();
    assert!(refused.is_err_and(|error| error.cause().starts_with("llc refuses")));
}

#[test]
fn the_wrong_merges_of_the_ledger_are_found() {
    for (text, mcpu) in [
        (include_str!("../findings/llc/lds-copy-offset.ll"), "gfx1030"),
        (include_str!("../findings/llc/image-d16-merge.ll"), "gfx900"),
    ] {
        let Ok(program) = Tools::default().find("llc-22") else { return eprintln!("skipped: llc-22 is not installed") };
        let file = tempfile::NamedTempFile::with_suffix(".ll").unwrap();
        std::fs::write(&file, text).unwrap();
        let llc = Llc { program, flags: Vec::new(), limit: Duration::from_secs(600) };
        assert_eq!(
            audit(file.path(), &llc, &reader(mcpu), &Options::default()).unwrap().guilty(),
            Some("si-load-store-opt")
        );
    }
}
