//! The reproducers of `docs/findings.md` that run llc. Each names its flags and the rule that llc's output breaks.

use crate::support::{SPEC, reader};
use waitless_ir::Tools;
use waitless_verify::{Options, Proved, check};

#[test]
fn llc_22_leaves_each_reproducer_unsafe_and_fix_mends_it() {
    let tools = Tools::default();
    if !tools.find("llc").is_ok_and(|path| path.ends_with("llc-22")) {
        return eprintln!("skipped: llc-22 is not installed");
    }
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/findings/llc")).unwrap() {
        let text = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let stated = |key| text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let flags: Vec<String> = format!("{} -mtriple=amdgcn-amd-amdhsa -x=mir -o=-", stated("# llc: "))
            .split(' ')
            .map(Into::into)
            .collect();
        let reader = reader(flags[0].strip_prefix("-mcpu=").unwrap());
        let module = reader.text("llc", tools.filter("llc", &flags, text.as_bytes()).unwrap()).unwrap();
        let report =
            check(&module.functions[0], &SPEC.rules(&module.functions[0].target).unwrap(), &Options::default());
        assert!(report.findings.iter().any(|it| it.rule == stated("# breaks: ")), "{text}");
        assert!(Proved::repaired(&reader, &module, &Options::default()).is_ok(), "{text}");
    }
}
