//! Tests of merged accesses: a pair that can become one access, and the same pair with each thing that forbids it.

use super::case::{Demand, Test};
use super::cause::Topic;
use super::samples::applies;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use waitless_ir::spec::{Text, Version, read_toml};
use waitless_ir::{Result, Rules};

/// The name under which the merge tests are selected, as if it were a rule.
pub const MERGES: &str = "merges";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    registers: String,
    family: Vec<Family>,
    obstacle: Vec<Obstacle>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    name: String,
    on: Option<Text>,
    access: String,
    merged: String,
    clobber: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Obstacle {
    name: String,
    about: String,
    between: String,
    with: BTreeMap<String, String>,
    /// What the access must name for the obstacle to be one.
    needs: String,
}

fn filled<'v>(text: &str, values: impl IntoIterator<Item = (&'v str, &'v str)>) -> String {
    values.into_iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
}

/// A text with the endings that LDS opcodes and classes of registers have on a target.
pub fn spelled(text: &str, rules: &Rules) -> Result<String> {
    let ds = if rules.target.processor().major >= 9 { "_gfx9" } else { "" };
    let aligned = if applies(&Some("gfx90a..gfx950 or gfx1250".into()), rules)? { "_align2" } else { "" };
    Ok(filled(text, [("ds", ds), ("aligned", aligned)]))
}

pub fn tests(rules: &Rules) -> Result<Vec<Test>> {
    let file: File = read_toml("merges.toml", include_str!("../../../samples/merges.toml"))?;
    let none = Obstacle { name: "adjacent".into(), about: "Nothing keeps them apart.".into(), ..Obstacle::default() };
    let mut tests = Vec::new();
    for (family, obstacle) in file.family.iter().cartesian_product([&none].into_iter().chain(&file.obstacle)) {
        let concerns = obstacle.with.keys().chain([&obstacle.needs]).all(|word| family.access.contains(word));
        if !concerns || !applies(&family.on, rules)? {
            continue;
        }
        let changes = obstacle.with.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let first = filled(&family.access, [("data", "5"), ("offset", "0")]);
        let second = filled(&family.access, changes.chain([("data", "6"), ("offset", "4")]));
        let lines = [file.registers.trim_end(), &first, &obstacle.between, &second].join("\n");
        let lines =
            spelled(&filled(&lines, [("clobber", &*family.clobber), ("policy", "0"), ("volatile", "")]), rules)?;
        let is_used =
            |line: &&str| line.strip_suffix(" = IMPLICIT_DEF").is_none_or(|it| lines.matches(&it[..2]).count() > 1);
        let indented = |line: &str| format!("{}{line}\n", if line.starts_with("bb.") { "\n  " } else { "    " });
        let body = lines.lines().filter(|line| !line.is_empty()).filter(is_used).map(indented).join("");
        let (name, merges) = (format!("{}_{}", family.name, obstacle.name), std::ptr::eq(obstacle, &none));
        let check = format!("CHECK{}: {}", if merges { "" } else { "-NOT" }, family.merged);
        let function = format!(
            "---\nname: {name}\nbody: |\n  bb.0:\n    ; CHECK-LABEL: name: {name}{{{{$}}}}\n    ; {check}\n{body}...\n"
        );
        let demand = if merges { Demand::Tightness } else { Demand::Safety };
        let topic = Topic::new(&family.name, if merges { "" } else { &obstacle.name }, &obstacle.about);
        tests.push(Test { name, about: vec![obstacle.about.clone()], topic, demand, definition: None, function });
    }
    Ok(tests)
}
