//! A snapshot of what each opcode means in each family, so that no change to the spec or the tables goes unseen.

use crate::spec::lint::opcodes_of;
use crate::spec::{Class, Test};
use crate::{Inst, Opcode, Processor, Rules, Spec, TargetHint};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use strum::VariantArray;

const HEADING: &str = "\
# What each opcode means in each family, as far as the opcode decides. `UPDATE_SNAPSHOT=1 cargo test -p waitless-ir` rewrites this.
# Each entry gives classes and events (`+`), in the families where they differ from those of `ARITH_FENCE`, and then its
# opcodes. `?` depends on operands, and `*` stands for any text, among the opcodes that some family has.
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
    let event = |name: &str, test: Test| (format!("+{name}"), &rules.tests[test]);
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

/// The shortest `PREFIX*SUFFIX` for `name` with each of its suffixes that matches none of the sorted `others`.
fn patterns_for<'n>(name: &'n str, others: &[&str]) -> Vec<(&'n str, &'n str)> {
    let (mut rivals, mut found) = (others.to_vec(), Vec::new());
    for cut in (0..=name.len()).rev() {
        rivals.retain(|rival| rival.ends_with(&name[cut..]));
        // No rival shares a longer prefix with it than its neighbours do.
        let place = rivals.partition_point(|&rival| rival < name);
        let shared = |rival: &&str| rival.bytes().zip(name.bytes()).take_while(|(its, own)| its == own).count();
        let length = rivals[place.saturating_sub(1)..].iter().take(2).map(shared).max().map_or(0, |most| most + 1);
        found.extend((length <= cut).then(|| (&name[..length], &name[cut..])));
    }
    found
}

/// Patterns that match all `members` and no other of `all`, each the one that takes in most of those that are left.
/// Both lists are sorted. A pattern for a single opcode would only hide its name.
fn abridged(members: &[&str], all: &[&str]) -> String {
    let others = all.iter().copied().filter(|name| members.binary_search(name).is_err()).collect_vec();
    let matches =
        |(prefix, suffix): (&str, &str), name: &str| name.strip_prefix(prefix).is_some_and(|it| it.ends_with(suffix));
    let (mut left, mut words) = (members.to_vec(), Vec::new());
    while let Some(&first) = left.first() {
        let count = |pattern: (&str, &str)| left.iter().filter(|name| matches(pattern, name)).count();
        let rank = |&(prefix, suffix): &(&str, &str)| (Reverse(count((prefix, suffix))), prefix.len() + suffix.len());
        match patterns_for(first, &others).into_iter().min_by_key(rank).filter(|&best| count(best) > 1) {
            Some((prefix, suffix)) => {
                words.push(format!("{prefix}*{suffix}"));
                left.retain(|name| !matches((prefix, suffix), name));
            }
            None => words.push(left.remove(0).to_owned()),
        }
    }
    words.join(" ")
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
    let all = opcodes.keys().copied().collect_vec();
    let mut text = HEADING.to_owned();
    for aspect in 0..=ASPECTS.len() {
        let describe = |(has_it, holding): &(Vec<usize>, Holding)| {
            let fact = |((_, fact), those): (&(usize, String), &Vec<usize>)| {
                if those == has_it { fact.clone() } else { format!("{fact}@{}", ranges(those)) }
            };
            holding.iter().filter(|((own, _), _)| *own == aspect).map(fact).join(" ")
        };
        let groups = opcodes.iter().map(|(&name, known)| (describe(known), name)).into_group_map();
        for (meaning, members) in groups.into_iter().filter(|(it, _)| !it.is_empty()).sorted_by_key(|(_, it)| it[0]) {
            text += &format!("\n{meaning}\n  {}\n", abridged(&members, &all));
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
    let changed = known.lines().zip_longest(now.lines()).find(|pair| pair.both().is_none_or(|(old, new)| old != new));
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

/// For each aspect and fact of an opcode, the targets on which it holds.
type Holding = BTreeMap<(usize, String), Vec<usize>>;
