//! Holds `spec/requirements`, the list of what each source asks of software, against the spec.

use crate::SPEC;
use itertools::{Itertools, iproduct};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;
use waitless_ir::spec::{Text, Version, read_toml};
use waitless_ir::{Processor, Target, TargetHint};

/// Each source, and for a manual a processor that it describes.
const SOURCES: [(&str, Option<&str>); 14] = [
    ("Vega", Some("gfx900")),
    ("Vega 7nm", Some("gfx906")),
    ("CDNA1", Some("gfx908")),
    ("CDNA2", Some("gfx90a")),
    ("CDNA3", Some("gfx942")),
    ("CDNA4", Some("gfx950")),
    ("CDNA5", Some("gfx1250")),
    ("RDNA1", Some("gfx1010")),
    ("RDNA2", Some("gfx1030")),
    ("RDNA3", Some("gfx1100")),
    ("RDNA3.5", Some("gfx1150")),
    ("RDNA4", Some("gfx1200")),
    ("LLVM", None),
    ("ACO", None),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    requirement: Vec<Requirement>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    sources: Vec<String>,
    section: String,
    on: Text,
    says: String,
    #[serde(default)]
    features: Vec<String>,
    #[serde(default)]
    rules: Vec<String>,
    #[serde(default)]
    events: Vec<String>,
    #[serde(default)]
    unmodelled: Vec<String>,
    reason: Option<String>,
}

impl Requirement {
    fn is_for(&self, target: &Target) -> bool {
        let rules = SPEC.rules(target).unwrap();
        rules.constant(&rules.formulas([&self.on]).unwrap()[0]) != 0
    }

    fn fault(&self, cause: &str) -> String {
        self.on.error(cause).to_string()
    }
}

/// The name and text of each TOML file in a folder of this crate.
fn files(folder: &str) -> Vec<(String, String)> {
    let paths = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap().map(|it| it.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "toml"));
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

static REQUIREMENTS: LazyLock<Vec<Requirement>> = LazyLock::new(|| {
    let read = |(name, text): (String, String)| read_toml::<File>(&name, &text).unwrap().requirement;
    files("spec/requirements").into_iter().flat_map(read).collect()
});

/// Each real processor, as it is by default and with each feature that changes which rules it has.
static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let processors = Processor::all().iter().chain(Processor::defined()).filter(|it| !it.name.ends_with("generic"));
    let target = |(processor, mattr): (&Processor, &str)| {
        TargetHint::new(Some(processor.name), Some(mattr)).unwrap().target().unwrap()
    };
    iproduct!(processors, ["", "-xnack,+wavefrontsize64,+precise-memory"]).map(target).collect()
});

fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = faults.into_iter().unique().join("\n");
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn each_requirement_is_stated_and_has_either_a_cover_or_a_reason() {
    assert_none(REQUIREMENTS.iter().filter_map(|it| {
        let is_covered = !(it.rules.is_empty() && it.events.is_empty() && it.unmodelled.is_empty());
        let is_stated = !it.sources.is_empty() && !it.section.is_empty() && it.says.ends_with('.');
        (!is_stated || is_covered == it.reason.is_some()).then(|| it.fault("it is incomplete, or says both"))
    }));
}

#[test]
fn what_covers_a_requirement_applies_on_each_of_its_targets() {
    let (mut faults, mut unused) = (Vec::new(), BTreeSet::from_iter(0..REQUIREMENTS.len()));
    for target in TARGETS.iter() {
        let rules = SPEC.list_rules(Some(target)).unwrap().into_iter().map(|it| it.name).collect_vec();
        let events = SPEC.list_events(Some(target)).unwrap().into_iter().map(|it| it.name).collect_vec();
        for (at, it) in REQUIREMENTS.iter().enumerate().filter(|it| it.1.is_for(target)) {
            // What a source says of a processor of the tables, it does not say of one that is defined from it.
            let is_listed = |target: &Target| Processor::all().contains(target.processor());
            if !is_listed(target) && TARGETS.iter().any(|other| is_listed(other) && it.is_for(other)) {
                continue;
            }
            unused.remove(&at);
            let missing = it.rules.iter().filter(|name| !rules.contains(name));
            let missing = missing.chain(it.events.iter().filter(|name| !events.contains(name)));
            faults.extend(missing.map(|name| it.fault(&format!("{target} has no {name}"))));
        }
    }
    assert_none(faults.into_iter().chain(unused.into_iter().map(|at| REQUIREMENTS[at].fault("it has no target"))));
}

#[test]
fn each_unmodelled_entry_that_is_named_exists() {
    let tables = files("spec").into_iter().map(|it| it.1.parse::<toml::Table>().unwrap());
    let entries = tables.filter_map(|mut table| table.remove("unmodelled")?.as_array().cloned()).flatten();
    let known = entries.map(|entry| entry["name"].as_str().unwrap().to_owned()).collect_vec();
    assert_none(REQUIREMENTS.iter().flat_map(|it| &it.unmodelled).filter(|name| !known.contains(name)).cloned());
}

#[test]
fn each_source_has_requirements_and_those_of_a_manual_are_for_its_processor() {
    let named = REQUIREMENTS.iter().flat_map(|it| &it.sources).map(String::as_str).collect::<BTreeSet<_>>();
    assert_eq!(named, SOURCES.iter().map(|it| it.0).collect());
    assert_none(iproduct!(SOURCES, REQUIREMENTS.iter()).filter_map(|((source, processor), it)| {
        let processor = processor.filter(|_| it.sources.iter().any(|name| name == source))?;
        let mut targets = TARGETS.iter().filter(|target| target.processor().name == processor);
        (!targets.any(|target| it.is_for(target))).then(|| it.fault(&format!("it is not for {processor}")))
    }));
}

#[test]
fn each_rule_answers_a_requirement() {
    let named: BTreeSet<_> = REQUIREMENTS.iter().flat_map(|it| &it.rules).collect();
    assert_none(SPEC.list_rules(None).unwrap().into_iter().map(|it| it.name).filter(|name| !named.contains(name)));
}

#[test]
fn each_fault_of_a_processor_and_each_difference_from_its_siblings_is_accounted_for() {
    let mut families: BTreeMap<String, Vec<BTreeSet<&str>>> = BTreeMap::new();
    for row in include_str!("../../tables/processors.tsv").lines().map(|row| row.split('\t').collect_vec()) {
        if let Some(target) = TARGETS.iter().find(|target| target.processor().name == row[0]) {
            let features = row[row.len() - 1].split(' ').collect();
            families.entry(SPEC.rules(target).unwrap().family.clone()).or_default().push(features);
        }
    }
    let named: BTreeSet<_> = REQUIREMENTS.iter().flat_map(|it| &it.features).map(String::as_str).collect();
    assert_none(families.iter().flat_map(|(family, members)| {
        let matters = |feature: &&&str| {
            let differs = members.iter().any(|it| !it.contains(**feature));
            let is_instruction = feature.ends_with("-insts") || feature.ends_with("-inst");
            differs && !is_instruction || feature.ends_with("-bug") || feature.ends_with("-hazard")
        };
        let open = members.iter().flatten().filter(matters).filter(|feature| !named.contains(**feature));
        open.map(|feature| format!("{feature} in {family}")).collect_vec()
    }));
}
