//! Targets: a processor with its features.

use crate::error::{Error, Result, quote};
use crate::processor::{Processor, is_feature, is_llvm_feature};
use std::collections::BTreeMap;
use std::fmt;

/// The features that a target id can state, in its order.
const ID_FEATURES: [&str; 2] = ["sramecc", "xnack"];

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
    itertools::join(features.iter().filter(|(name, _)| is_llvm_feature(name)).map(word), ",")
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.processor.name)?;
        self.changes.iter().try_for_each(|(name, &on)| write!(f, ":{name}{}", if on { '+' } else { '-' }))
    }
}
