//! Whether it can be seen that a floating-point operation has run.

use waitless_ir::{Class, Function, Rules, Trait};

/// What a function shows of its exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traps {
    /// Its descriptor switches all traps off, and no code that it runs switches one on or reads a flag.
    Off,
    /// Nothing says.
    Unknown,
    /// It switches a trap on, or reads the flags.
    Observed,
}

impl Traps {
    /// What holds in a function.
    pub fn of(function: &Function, rules: &Rules) -> Traps {
        let descriptor = &function.launch.descriptor;
        let is_enabled = descriptor.iter().any(|(key, value)| key.contains("exception") && value != "0");
        if is_enabled || function.insts.iter().any(|inst| rules.meaning(inst).is(Class::TouchesExceptions)) {
            Traps::Observed
        } else if descriptor.is_empty() || function.insts.iter().any(|inst| inst.is(Trait::Call)) {
            Traps::Unknown
        } else {
            Traps::Off
        }
    }
}
