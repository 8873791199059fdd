//! A snapshot of what each opcode means in each family, so that no change to the spec or the tables goes unseen.

use crate::spec::lint::opcodes_of;
use crate::spec::{Class, Test};
use crate::{Inst, Opcode, Processor, Rules, Spec, TargetHint};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;
use strum::VariantArray;

const HEADING: &str = "\
# What each opcode means in each family, as far as the opcode decides. `UPDATE_SNAPSHOT=1 cargo test -p waitless-ir` rewrites this.
# Each entry gives classes and events (`+`), in the families where they differ from those of `ARITH_FENCE`, and then its
# opcodes. `?` depends on operands, and `*` stands for all encodings and widths.
";

fn families() -> Vec<Arc<Rules>> {
    let spec = Spec::default();
    let real =
        Processor::all().iter().filter(|it| !it.name.contains("generic")).sorted_by_key(|it| (it.major, it.name));
    let all = real.map(|processor| spec.rules(&TargetHint::of(processor).target().unwrap()).unwrap());
    all.unique_by(|rules| rules.family.clone()).sorted_by_key(|rules| rules.compiler.family).collect()
}

/// The classes and events of an opcode, each with its value.
fn facts(opcode: &Opcode, rules: &Rules) -> Vec<String> {
    let event = |name: &str, Test(number)| (format!("+{name}"), &rules.tests[usize::from(number)]);
    let classes = Class::VARIANTS.iter().map(|class| <&str>::from(class).to_owned()).zip(&rules.classes);
    let mut folded = Vec::new();
    let fact = |(name, code): (String, &crate::spec::code::Code)| match code.for_opcode(opcode, &mut folded).constant()
    {
        Some(1) => name,
        Some(value) => format!("{name}={value}"),
        None => format!("{name}?"),
    };
    classes.chain(rules.events.iter().map(|it| event(&it.name, it.is))).map(fact).collect()
}

/// The classes at which a new aspect starts. Each aspect groups the opcodes in its own way.
const ASPECTS: [Class; 5] =
    [Class::HasMeaning, Class::LaneWise, Class::MemoryOperation, Class::Addressing, Class::VectorTupleAlignment];

/// The name of an opcode without its encoding and the widths of an image's operands.
fn root(opcode: &Opcode) -> &'static str {
    opcode
        .stem
        .match_indices("_V")
        .find(|(at, _)| opcode.stem[at + 2..].starts_with(char::is_numeric))
        .map_or(opcode.stem, |(at, _)| &opcode.stem[..at])
}

fn snapshot() -> String {
    // For each opcode: the families that have it, and for each aspect and fact, those in which that holds.
    let mut opcodes = BTreeMap::<&str, (Vec<usize>, BTreeMap<(usize, String), Vec<usize>>)>::new();
    let families = families();
    for (family, rules) in families.iter().enumerate() {
        let plain = facts(Opcode::known("ARITH_FENCE"), rules);
        for opcode in opcodes_of(rules.target.processor()).into_iter().unique_by(|it| it.id) {
            let (has_it, holding) = opcodes.entry(opcode.name).or_default();
            has_it.push(family);
            for (at, fact) in facts(opcode, rules).into_iter().enumerate().filter(|(at, fact)| *fact != plain[*at]) {
                let aspect =
                    if at < Class::VARIANTS.len() { ASPECTS.partition_point(|&it| it as usize <= at) } else { 0 };
                holding.entry((aspect, fact)).or_default().push(family);
            }
        }
    }
    let ranges = |those: &[usize]| {
        let range =
            |run: &[usize]| [run[0], run[run.len() - 1]].iter().dedup().map(|&it| &families[it].family).join("..");
        those.chunk_by(|this, next| this + 1 == *next).map(range).join(",")
    };
    let sizes = opcodes.keys().counts_by(|name| root(Opcode::known(name)));
    let mut text = HEADING.to_owned();
    for aspect in 0..=ASPECTS.len() {
        let describe = |(has_it, holding): &(Vec<usize>, BTreeMap<(usize, String), Vec<usize>>)| {
            let fact = |((_, fact), those): (&(usize, String), &Vec<usize>)| {
                if those == has_it { fact.clone() } else { format!("{fact}@{}", ranges(those)) }
            };
            holding.iter().filter(|((own, _), _)| *own == aspect).map(fact).join(" ")
        };
        let groups = opcodes.iter().map(|(name, known)| (describe(known), Opcode::known(name))).into_group_map();
        for (meaning, members) in
            groups.into_iter().filter(|(it, _)| !it.is_empty()).sorted_by_key(|(_, it)| it[0].name)
        {
            let own = members.iter().counts_by(|it| root(it));
            let name = |it: &&Opcode| {
                if own[root(it)] == sizes[root(it)] && own[root(it)] > 1 {
                    format!("{}*", root(it))
                } else {
                    it.name.into()
                }
            };
            text += &format!("\n{meaning}\n  {}\n", members.iter().map(name).unique().join(" "));
        }
    }
    text
}

#[test]
fn each_opcode_means_what_the_snapshot_says() {
    let (path, now) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/meanings.snapshot"), snapshot());
    if std::env::var_os("UPDATE_SNAPSHOT").is_some() {
        std::fs::write(path, &now).unwrap();
    }
    let known = std::fs::read_to_string(path).unwrap();
    let changed =
        known.lines().zip_longest(now.lines()).find(|pair| pair.clone().both().is_none_or(|(old, new)| old != new));
    assert_eq!(changed, None, "a meaning has changed; the snapshot's first line says how to accept that");
}

#[test]
fn only_listed_opcodes_have_a_meaning() {
    let rules = &families()[3];
    let has_meaning = |name| rules.meaning(&Inst::new(Opcode::known(name), 1)).lack().is_none();
    assert_eq!(
        ["S_MOV_B32", "PATCHPOINT", "SI_ILLEGAL_COPY", "S_CBRANCH_JOIN"].map(has_meaning),
        [true, false, false, false]
    );
}
