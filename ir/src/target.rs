//! Processors and their features.

use crate::error::{Error, Result, quote};
use crate::opcode::rows;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

/// A row of the generated processor table.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Processor {
    /// Its `gfx` name.
    pub name: &'static str,
    /// The major version of its instruction set.
    pub major: u8,
    pub(crate) index: u8,
    aliases: &'static str,
    elf_machine: u32,
    /// Sorted.
    features: Vec<&'static str>,
}

/// The last row is no processor: it lists every feature that LLVM knows.
static TABLE: LazyLock<Vec<Processor>> = LazyLock::new(|| {
    let parse = |(index, row): (usize, &'static str)| {
        let [name, aliases, major, machine, features] = row.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let (major, elf_machine) = (major.parse().ok()?, machine.parse().ok()?);
        let features = itertools::sorted(features.split(' ')).collect();
        Some(Processor { name, major, index: index as u8, aliases, elf_machine, features })
    };
    rows(include_str!("../tables/processors.tsv")).enumerate().filter_map(parse).collect()
});

/// Features that LLVM sets by function attribute or command line rather than by `-mattr`.
const OWN_FEATURES: &str = "expert-scheduling";

/// The features that a target id can state, in its order.
const ID_FEATURES: [&str; 2] = ["sramecc", "xnack"];

impl Processor {
    /// Whether its waves may have 32 or 64 lanes. Older ones have only 64, and gfx1250 only 32 (CDNA5 ISA, chapter 1).
    pub(crate) fn has_both_wave_sizes(&self) -> bool {
        self.has("wavefrontsize32") && !self.has("gfx1250-insts")
    }

    /// Every processor that LLVM 22 knows.
    pub fn all() -> &'static [Processor] {
        &TABLE[..TABLE.len() - 1]
    }

    /// Looks up a `gfx` name or an old code name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Processor> {
        // LLVM's two `generic` processors have the features of the first chips without and with FLAT.
        let wanted = match name.to_ascii_lowercase().as_str() {
            "generic" => "tahiti".to_owned(),
            "generic-hsa" => "kaveri".to_owned(),
            other => other.replace('_', "-"),
        };
        let is_wanted = |it: &&Processor| it.name == wanted || it.aliases().any(|old| old == wanted);
        let unknown = || Error::new(format!("unknown target {}; `waitless rules` lists the known ones", quote(name)));
        Processor::all().iter().find(is_wanted).ok_or_else(unknown)
    }

    pub(crate) fn for_elf_machine(machine: u32) -> Option<&'static Processor> {
        Processor::all().iter().find(|processor| processor.elf_machine == machine)
    }

    /// Its old code names.
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.split_whitespace()
    }

    /// The processors on which its code runs. An ordinary processor is its own only member.
    pub fn members(&self) -> Vec<&'static Processor> {
        let mut generics = rows(include_str!("../tables/generic.tsv")).filter_map(|row| row.split_once('\t'));
        let names = generics.find(|(name, _)| *name == self.name).map_or(self.name, |(_, members)| members);
        Processor::all().iter().filter(|it| names.split(' ').any(|name| name == it.name)).collect()
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features.binary_search(&feature).is_ok()
    }
}

/// Whether `name` is a feature that a target can have.
pub(crate) fn is_feature(name: &str) -> bool {
    name == OWN_FEATURES || TABLE.last().is_some_and(|all| all.has(name))
}

/// What a file or a user says about the target. Either part may be missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TargetHint {
    processor: Option<&'static Processor>,
    features: BTreeMap<String, bool>,
}

impl TargetHint {
    /// Reads `--mcpu` (`gfx90a` or `gfx90a:xnack-`) and `--mattr` (`+xnack,-cumode`).
    pub fn new(mcpu: Option<&str>, mattr: Option<&str>) -> Result<TargetHint> {
        let mut hint = mcpu.map(TargetHint::from_id).transpose()?.unwrap_or_default();
        let mattr = mattr.unwrap_or_default();
        hint.add_features(mattr);
        let names = mattr.split(',').map(|word| word.trim().trim_start_matches(['+', '-']).to_ascii_lowercase());
        match names.into_iter().find(|name| !name.is_empty() && !is_feature(name)) {
            Some(name) => Err(Error::new(format!("unknown feature {} in --mattr", quote(&name)))),
            None => Ok(hint),
        }
    }

    /// Reads a target id such as `gfx90a:xnack-`, or the older `gfx900+xnack`.
    pub(crate) fn from_id(id: &str) -> Result<TargetHint> {
        let (name, features) = id.split_at(id.find([':', '+']).unwrap_or(id.len()));
        let mut hint = TargetHint::of(Processor::named(name.trim())?);
        if features.starts_with('+') {
            hint.add_features(&features.replace('+', ","));
        }
        for feature in features.split(':').skip(1) {
            hint.set(feature.trim_end_matches(['+', '-']), !feature.ends_with('-'));
        }
        Ok(hint)
    }

    /// Says only which processor it is.
    pub fn of(processor: &'static Processor) -> TargetHint {
        TargetHint { processor: Some(processor), features: BTreeMap::new() }
    }

    pub(crate) fn add_features(&mut self, list: &str) {
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            self.set(&word.trim_start_matches(['+', '-']).to_ascii_lowercase(), !word.starts_with('-'));
        }
    }

    /// Switches a feature on or off.
    pub fn set(&mut self, feature: &str, on: bool) {
        // The two wave sizes are one choice, kept under one name.
        let (feature, on) = if feature == "wavefrontsize32" { ("wavefrontsize64", !on) } else { (feature, on) };
        self.features.insert(feature.to_owned(), on);
    }

    /// Whether a feature is on, if that is stated.
    pub(crate) fn stated(&self, feature: &str) -> Option<bool> {
        self.features.get(feature).copied()
    }

    /// Whether code for this target can run on every GPU that `gpu` describes, as far as the two say.
    pub(crate) fn runs_on(&self, gpu: &TargetHint) -> bool {
        let Some((own, wanted)) = self.processor.zip(gpu.processor) else { return true };
        let agrees = |feature: &&str| self.stated(feature).zip(gpu.stated(feature)).is_none_or(|(own, its)| own == its);
        let members = own.members();
        wanted.members().iter().all(|it| members.contains(it)) && ID_FEATURES.iter().all(agrees)
    }

    /// Its target id, such as `gfx90a:xnack-`.
    pub fn id(&self) -> String {
        let word = |feature: &&str| Some(format!(":{feature}{}", if self.stated(feature)? { '+' } else { '-' }));
        self.processor.map_or("", |it| it.name).to_owned() + &ID_FEATURES.iter().filter_map(word).collect::<String>()
    }

    /// The stated features, as LLVM's `-mattr` takes them.
    pub fn stated_mattr(&self) -> String {
        mattr(&self.features)
    }

    /// The processor, if it is stated.
    pub fn processor(&self) -> Option<&'static Processor> {
        self.processor
    }

    /// Only its features.
    pub fn without_processor(&self) -> TargetHint {
        TargetHint { processor: None, features: self.features.clone() }
    }

    /// This hint, with `weaker` filling in what it leaves open.
    pub fn over(&self, weaker: &TargetHint) -> TargetHint {
        let features = weaker.features.iter().chain(&self.features).map(|(name, &on)| (name.clone(), on)).collect();
        TargetHint { processor: self.processor.or(weaker.processor), features }
    }

    /// The same over what a file states. An error in that counts only if this hint names no processor.
    pub(crate) fn over_stated(&self, stated: &Result<TargetHint>) -> Result<TargetHint> {
        match stated {
            Err(error) if self.processor.is_none() => Err(error.clone()),
            stated => Ok(self.over(&stated.clone().unwrap_or_default())),
        }
    }

    /// The target, which needs a processor.
    pub fn target(&self) -> Result<Target> {
        let unknown = || Error::new("the file does not say which GPU it is for; give one, as in --mcpu gfx942");
        let processor = self.processor.ok_or_else(unknown)?;
        let plain = Target::new(processor, BTreeMap::new());
        // Only differences that the processor allows are kept, so that equal targets compare equal.
        let allowed = |name: &str| match name {
            "wavefrontsize64" => processor.has_both_wave_sizes(),
            "xnack" => processor.has("xnack-support"),
            _ => is_feature(name),
        };
        let changes = self.features.iter().filter(|&(name, &on)| allowed(name) && plain.has(name) != on);
        Ok(Target::new(processor, changes.map(|(name, &on)| (name.clone(), on)).collect()))
    }
}

/// A processor with its features settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    processor: &'static Processor,
    changes: BTreeMap<String, bool>,
    /// It follows from the others, and is asked for at every step of an analysis.
    is_wave64: bool,
}

impl Target {
    fn new(processor: &'static Processor, changes: BTreeMap<String, bool>) -> Target {
        let target = Target { processor, changes, is_wave64: false };
        Target { is_wave64: target.has("wavefrontsize64"), ..target }
    }

    /// The processor.
    pub fn processor(&self) -> &'static Processor {
        self.processor
    }

    /// Whether a feature is on. Code that leaves xnack open must run with it, so it counts as on.
    pub fn has(&self, feature: &str) -> bool {
        match (self.changes.get(feature), feature) {
            (Some(&on), _) => on,
            (None, "xnack") => self.processor.has("xnack-support"),
            (None, "wavefrontsize32") => !self.has("wavefrontsize64"),
            (None, "wavefrontsize64") => !self.processor.has("wavefrontsize32"),
            (None, _) => self.processor.has(feature),
        }
    }

    /// Lanes in a wave.
    pub fn wave_size(&self) -> u32 {
        if self.is_wave64 { 64 } else { 32 }
    }

    /// A hint that states this target.
    pub fn hint(&self) -> TargetHint {
        TargetHint { processor: Some(self.processor), features: self.changes.clone() }
    }

    /// The features that differ from the processor's defaults, as LLVM's `-mattr` takes them.
    pub fn mattr(&self) -> String {
        mattr(&self.changes)
    }
}

fn mattr(features: &BTreeMap<String, bool>) -> String {
    let word = |(name, &on): (&String, &bool)| match (name.as_str(), on) {
        ("wavefrontsize64", false) => "+wavefrontsize32".to_owned(),
        _ => format!("{}{name}", if on { '+' } else { '-' }),
    };
    itertools::join(features.iter().filter(|(name, _)| *name != OWN_FEATURES && is_feature(name)).map(word), ",")
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.processor.name)?;
        self.changes.iter().try_for_each(|(name, &on)| write!(f, ":{name}{}", if on { '+' } else { '-' }))
    }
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
