//! The flags that name a target and the passes to run on it.

use itertools::Itertools;
use waitless_ir::Target;
use waitless_ir::spec::RuleFamily;

/// The features that a case is for, as `--mattr` takes them. Its lane masks may not show its wave size.
pub fn features(target: &Target) -> String {
    let expert = if target.has("expert-scheduling") { ",+expert-scheduling" } else { "" };
    let mut hint = target.hint();
    hint.set("wavefrontsize64", target.wave_size() == 64);
    hint.stated_mattr() + expert
}

/// The groups of rules, in the order of the passes that see to them.
pub const ALL_FAMILIES: [RuleFamily; 3] = [RuleFamily::Ordering, RuleFamily::Counters, RuleFamily::WaitStates];

/// The flags by which llc runs the passes for these groups of rules, or for none the pass that merges accesses.
pub fn llc_arguments(target: &Target, families: &[RuleFamily]) -> Vec<String> {
    let passes = families.iter().flat_map(|family| match family {
        RuleFamily::Ordering => &["si-memory-legalizer", "si-insert-waitcnts"][..],
        RuleFamily::Races => &[],
        RuleFamily::Counters => &["si-insert-waitcnts"],
        RuleFamily::WaitStates if target.processor().major >= 12 => &["post-RA-hazard-rec", "amdgpu-wait-sgpr-hazards"],
        RuleFamily::WaitStates => &["post-RA-hazard-rec"],
    });
    let passes = if families.is_empty() { "si-load-store-opt".to_owned() } else { passes.unique().join(",") };
    [target_arguments(target), vec!["-verify-machineinstrs".to_owned(), format!("-run-pass={passes}")]].concat()
}

/// The flags by which llc is told a target.
pub fn target_arguments(target: &Target) -> Vec<String> {
    let mut arguments = vec!["-mtriple=amdgcn".to_owned(), format!("-mcpu={}", target.processor().name)];
    arguments.extend(Some(target.mattr()).filter(|it| !it.is_empty()).map(|it| format!("-mattr={it}")));
    arguments.extend(target.has("expert-scheduling").then(|| "-amdgpu-expert-scheduling-mode".to_owned()));
    arguments
}
