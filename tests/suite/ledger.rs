//! The reproducers of `docs/findings.md` that run llc.

use crate::support::SPEC;
use waitless_experiments::history::Reproducer;
use waitless_ir::Tools;
use waitless_verify::{Options, Proved};

#[test]
fn llc_22_leaves_each_reproducer_unsafe_and_fix_mends_it() {
    let tools = Tools::default();
    let Ok(llc) = tools.find("llc-22") else { return eprintln!("skipped: llc-22 is not installed") };
    for reproducer in Reproducer::all(concat!(env!("CARGO_MANIFEST_DIR"), "/findings/llc").as_ref()).unwrap() {
        let output = reproducer.output(&llc, &SPEC, &tools).unwrap().unwrap();
        assert!(reproducer.is_broken_by(&output, &SPEC).unwrap(), "{}", reproducer.name);
        let repaired = Proved::repaired(&reproducer.reader(&SPEC).unwrap(), &output, &Options::default());
        assert!(!reproducer.is_broken_by(repaired.unwrap().module(), &SPEC).unwrap(), "{}", reproducer.name);
    }
}
