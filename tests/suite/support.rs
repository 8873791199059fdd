//! Reading and checking small programs.

use std::sync::{Arc, LazyLock};
use waitless_ir::{Module, Reader, Rules, Spec, TargetHint};

pub static SPEC: LazyLock<Spec> = LazyLock::new(Spec::default);

pub fn reader(mcpu: &str) -> Reader<'static> {
    Reader::new(&SPEC, TargetHint::new(Some(mcpu), None).unwrap())
}

/// A text and the rules of its first function.
pub fn read(mcpu: &str, text: &str) -> (Module, Arc<Rules>) {
    let module = reader(mcpu).text("test", text.into()).unwrap();
    let rules = SPEC.rules(&module.functions[0].target).unwrap();
    assert_eq!(module.functions[0].unsupported, [], "{text}");
    (module, rules)
}
