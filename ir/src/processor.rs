//! The processors that LLVM 22 knows, and those that spec files define from them.

use crate::error::{Error, Result, quote};
use crate::opcode::{Mnemonic, rows};
use crate::spec::{Text, Version, read_toml};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use std::sync::{LazyLock, PoisonError, RwLock};
use wildmatch::WildMatch;

/// A row of the generated processor table, or a spec's `[[processor]]`.
#[derive(Debug)]
pub struct Processor {
    /// Its `gfx` name.
    pub name: &'static str,
    /// The major version of its instruction set.
    pub major: u8,
    /// Its column in the table of mnemonics, or that of the processor which it is defined from.
    index: u8,
    aliases: &'static str,
    elf_machine: Option<u32>,
    /// Sorted.
    features: Vec<&'static str>,
    derived: Option<Derived>,
}

/// Each row and each definition is one processor, and exists once.
impl PartialEq for Processor {
    fn eq(&self, other: &Processor) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Processor {}

impl std::hash::Hash for Processor {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// How a defined processor differs from the one that it is like.
#[derive(Debug)]
struct Derived {
    like: &'static Processor,
    members: Vec<&'static Processor>,
    without: Vec<WildMatch>,
    with: Vec<(&'static Processor, WildMatch)>,
    opcodes: IndexMap<String, String>,
}

/// A `[[processor]]` as TOML has it. `docs/spec-format.md` says what each key means.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Definition {
    name: Text,
    like: Text,
    elf_machine: Option<u32>,
    #[serde(default)]
    features: Vec<Text>,
    #[serde(default)]
    members: Vec<Text>,
    #[serde(default)]
    without: Vec<Text>,
    #[serde(default)]
    with: IndexMap<String, Vec<Text>>,
    #[serde(default)]
    opcodes: IndexMap<String, Text>,
}

/// The last row is no processor: it lists every feature that LLVM knows.
static TABLE: LazyLock<Vec<Processor>> = LazyLock::new(|| {
    let parse = |(index, row): (usize, &'static str)| {
        let [name, aliases, major, machine, features] = row.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let (major, elf_machine) = (major.parse().ok()?, Some(machine.parse().ok()?));
        let features = itertools::sorted(features.split(' ')).collect();
        Some(Processor { name, major, index: index as u8, aliases, elf_machine, features, derived: None })
    };
    rows(include_str!("../tables/processors.tsv")).enumerate().filter_map(parse).collect()
});

/// The defined processors, the latest last. Code names its processor before any spec is at hand, so they are global.
static DEFINED: LazyLock<RwLock<Vec<&'static Processor>>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        #[serde(rename = "format")]
        _format: Version,
        processor: Vec<Definition>,
    }
    let mut defined = Vec::new();
    read_toml("processors.toml", include_str!("../spec/processors.toml"))
        .and_then(|file: File| file.processor.iter().try_for_each(|it| it.add_to(&mut defined)))
        .unwrap_or_else(|error| panic!("the built-in spec is broken: {error}"));
    RwLock::new(defined)
});

/// Features that LLVM sets by function attribute or command line rather than by `-mattr`.
const OWN_FEATURES: &str = "expert-scheduling";

fn find(name: &str, defined: impl FnOnce() -> Vec<&'static Processor>) -> Result<&'static Processor> {
    // LLVM's two `generic` processors have the features of the first chips without and with FLAT.
    let wanted = match name.to_ascii_lowercase().as_str() {
        "generic" => "tahiti".to_owned(),
        "generic-hsa" => "kaveri".to_owned(),
        other => other.replace('_', "-"),
    };
    let is_wanted = |it: &&Processor| it.name == wanted || it.aliases().any(|old| old == wanted);
    let hint = "`waitless rules` lists the known ones, and a `[[processor]]` in a --spec file adds one";
    (Processor::all().iter().find(is_wanted).or_else(|| defined().into_iter().rfind(is_wanted)))
        .ok_or_else(|| Error::new(format!("unknown target {}; {hint}", quote(name))))
}

impl Definition {
    /// Makes the processor known to the whole program.
    pub fn register(&self) -> Result<()> {
        self.add_to(&mut DEFINED.write().unwrap_or_else(PoisonError::into_inner))
    }

    fn add_to(&self, defined: &mut Vec<&'static Processor>) -> Result<()> {
        let name = self.name.as_str().to_ascii_lowercase().replace('_', "-");
        if !name.starts_with("gfx") || !name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-') {
            return Err(self.name.error("a processor's name starts with `gfx`, and has letters, digits and hyphens"));
        }
        if find(&name, Vec::new).is_ok() {
            return Err(self.name.error(format!("{name} is built in; give its stepping a name of its own")));
        }
        let processor = |name: &str, at: &Text| find(name, || defined.clone()).map_err(|it| at.error(it.to_string()));
        let like = processor(self.like.as_str(), &self.like)?;
        let mut with = Vec::new();
        for (lender, patterns) in &self.with {
            for pattern in patterns {
                with.push((processor(lender, pattern)?, WildMatch::new(pattern.as_str())));
            }
        }
        let derived = Derived {
            like,
            members: self.members.iter().map(|it| processor(it.as_str(), it)).try_collect()?,
            without: self.without.iter().map(|it| WildMatch::new(it.as_str())).collect(),
            with,
            opcodes: self.opcodes.iter().map(|(new, old)| (new.to_ascii_lowercase(), old.as_str().into())).collect(),
        };
        let processor = Processor {
            name: name.leak(),
            aliases: "",
            elf_machine: self.elf_machine,
            features: self.features_from(like)?,
            derived: Some(derived),
            ..*like
        };
        defined.retain(|it| it.name != processor.name);
        defined.push(Box::leak(Box::new(processor)));
        Ok(())
    }

    fn features_from(&self, like: &Processor) -> Result<Vec<&'static str>> {
        let mut features = like.features.clone();
        for change in &self.features {
            match change.as_str().split_at_checked(1) {
                Some(("+", feature)) => features.push(feature.to_owned().leak()),
                Some(("-", feature)) if like.has(feature) => features.retain(|it| *it != feature),
                Some(("-", feature)) => return Err(change.error(format!("{} has no {}", like.name, quote(feature)))),
                _ => return Err(change.error("a feature starts with + or -")),
            }
        }
        Ok(features.into_iter().sorted().dedup().collect())
    }

    /// Checks that each mnemonic and pattern names an instruction.
    pub fn lint(&self) -> Result<()> {
        let is_idle = |text: &&Text| {
            let pattern = WildMatch::new(text.as_str());
            !Mnemonic::all().any(|it| pattern.matches(it.name) || pattern.matches(it.bare_name()))
        };
        match self.without.iter().chain(self.with.values().flatten()).chain(self.opcodes.values()).find(is_idle) {
            Some(text) => Err(text.error(format!("no instruction is named {}", quote(text.as_str())))),
            None => Ok(()),
        }
    }
}

impl Processor {
    /// Whether its waves may have 32 or 64 lanes. Older ones have only 64, and gfx1250 only 32 (CDNA5 ISA, chapter 1).
    pub(crate) fn has_both_wave_sizes(&self) -> bool {
        self.has("wavefrontsize32") && (!self.has("gfx1250-insts") || self.has("supports-wave64"))
    }

    /// Every processor that LLVM 22 knows.
    pub fn all() -> &'static [Processor] {
        &TABLE[..TABLE.len() - 1]
    }

    /// The processors that the built-in spec defines from those, and every spec file that this program has read.
    pub fn defined() -> Vec<&'static Processor> {
        DEFINED.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Looks up a `gfx` name or an old code name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Processor> {
        find(name, Processor::defined)
    }

    pub(crate) fn for_elf_machine(machine: u32) -> Option<&'static Processor> {
        let is_it = |processor: &&Processor| processor.elf_machine == Some(machine);
        Processor::all().iter().find(is_it).or_else(|| Processor::defined().into_iter().rfind(is_it))
    }

    /// Its old code names.
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.split_whitespace()
    }

    /// The processors on which its code runs. An ordinary processor is its own only member.
    pub fn members(&'static self) -> Vec<&'static Processor> {
        if let Some(derived) = &self.derived {
            return if derived.members.is_empty() { vec![self] } else { derived.members.clone() };
        }
        let mut generics = rows(include_str!("../tables/generic.tsv")).filter_map(|row| row.split_once('\t'));
        let names = generics.find(|(name, _)| *name == self.name).map_or(self.name, |(_, members)| members);
        Processor::all().iter().filter(|it| names.split(' ').any(|name| name == it.name)).collect()
    }

    /// Itself, then the processor that it is defined from, and so on.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Processor> {
        std::iter::successors(Some(self), |it| Some(it.derived.as_ref()?.like))
    }

    /// Whether a spec defines it, so that the tables may lack some of its instructions.
    pub(crate) fn is_defined(&self) -> bool {
        self.derived.is_some()
    }

    /// Whether its assembler takes a mnemonic.
    pub(crate) fn takes(&self, mnemonic: &Mnemonic) -> bool {
        let Some(derived) = &self.derived else { return mnemonic.processors >> self.index & 1 == 1 };
        let matches = |pattern: &WildMatch| pattern.matches(mnemonic.name) || pattern.matches(mnemonic.bare_name());
        derived.with.iter().any(|(lender, pattern)| matches(pattern) && lender.takes(mnemonic))
            || derived.like.takes(mnemonic) && !derived.without.iter().any(matches)
    }

    /// For an instruction that only a spec names, the mnemonic whose operands and hazards it has.
    pub(crate) fn model_of(&self, name: &str) -> Option<&str> {
        self.lineage().find_map(|it| it.derived.as_ref()?.opcodes.get(name)).map(String::as_str)
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features.binary_search(&feature).is_ok()
    }
}

/// Whether LLVM 22 takes a feature in `-mattr`.
pub(crate) fn is_llvm_feature(name: &str) -> bool {
    TABLE.last().is_some_and(|all| all.has(name))
}

/// Whether `name` is a feature that a target can have.
pub(crate) fn is_feature(name: &str) -> bool {
    let is_defined = || DEFINED.read().unwrap_or_else(PoisonError::into_inner).iter().any(|it| it.has(name));
    name == OWN_FEATURES || is_llvm_feature(name) || is_defined()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generic_processor_has_other_members_than_itself() {
        for processor in Processor::all() {
            let members = processor.members();
            if processor.name.ends_with("-generic") {
                assert!(members.len() > 1, "{} is not in the table", processor.name);
                assert!(members.iter().all(|it| it.major == processor.major && it.members() == [*it]));
            } else {
                assert_eq!(members, [processor]);
            }
        }
        let members = Processor::named("gfx9-4-generic").unwrap().members();
        assert_eq!(members.iter().map(|it| it.name).collect::<Vec<_>>(), ["gfx942", "gfx950"]);
    }
}
