//! `validate` on what llc's passes that rewrite and reorder make of a kernel with divergent branches and a loop.

use crate::support::{SPEC, reader};
use std::time::Duration;
use waitless_experiments::llvm::llc::Llc;
use waitless_experiments::studies::pairs::options;
use waitless_experiments::tools::audit::{Scope, audit_within};
use waitless_ir::Tools;
use waitless_ir::spec::Pass;
use waitless_verify::validate::validate_modules;
use waitless_verify::{Options, Verdict};

const KERNEL: &str = r#"
declare i32 @llvm.amdgcn.workitem.id.x()

define amdgpu_kernel void @sum(ptr addrspace(1) %data, ptr addrspace(3) %shared, i32 %count) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %is_inside = icmp ult i32 %id, %count
  br i1 %is_inside, label %loop, label %done
loop:
  %at = phi i32 [ %id, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %new, %loop ]
  %wide = zext i32 %at to i64
  %address = getelementptr float, ptr addrspace(1) %data, i64 %wide
  %value = load float, ptr addrspace(1) %address
  %scaled = fmul float %value, 3.0
  %new = fsub float %scaled, %sum
  %next = add i32 %at, 256
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  %total = phi float [ 1.0, %entry ], [ %new, %loop ]
  %is_first = icmp eq i32 %id, 0
  br i1 %is_first, label %write, label %end
write:
  store float %total, ptr addrspace(3) %shared
  br label %end
end:
  store float %total, ptr addrspace(1) %data
  ret void
}"#;

#[test]
fn each_pass_is_proved_with_its_name_and_not_blamed_without() {
    let Ok(program) = Tools::default().find("llc").inspect_err(|error| eprintln!("skipped: {error}")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let input = directory.path().join("kernel.ll");
    std::fs::write(&input, KERNEL).unwrap();
    let llc = Llc { program, flags: vec!["-O3".into()], limit: Duration::from_secs(600) };
    let scope = Scope { more_passes: Pass::REARRANGING.to_vec(), ..Scope::default() };
    for mcpu in ["gfx900", "gfx1030"] {
        let audit = audit_within(&input, &llc, &reader(mcpu), &Options::default(), &scope).unwrap();
        assert!(audit.passes.iter().any(|it| it.pass == Pass::Coalescer));
        for pass in audit.passes.iter().filter(|it| it.pass.rearranges()) {
            assert_eq!(pass.verdict(), Verdict::Safe, "{mcpu} {}: {:?}", pass.name, pass.functions);
            let [before, after] = &pass.modules;
            let unnamed = validate_modules(before, after, &SPEC, &options(None)).unwrap();
            assert!(unnamed.iter().all(|it| it.verdict != Verdict::Violation), "{mcpu} {}: {unnamed:?}", pass.name);
        }
    }
}
