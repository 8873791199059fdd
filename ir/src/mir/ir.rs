//! What the LLVM IR at the top of a MIR file says: calling conventions, attributes, metadata and scopes.

use super::data;
use super::entities::{Entity, bare, bracketed, items};
use crate::{AliasScope, Datum, Entry, Error, Launch, Result, Scope, TargetHint};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// The scopes that the back end registers once it runs, in its order.
#[rustfmt::skip]
const BACK_END_SCOPES: [&str; 10] = [
    "agent", "workgroup", "wavefront", "cluster", "one-as", "agent-one-as", "workgroup-one-as", "wavefront-one-as",
    "singlethread-one-as", "cluster-one-as",
];
const SHADERS: [&str; 7] = ["amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_cs", "amdgpu_hs", "amdgpu_es", "amdgpu_ls"];

type Tokens<'t> = &'t [&'t str];

/// A function's definition, up to its body.
#[derive(Clone, Copy, Default)]
struct Definition<'t> {
    line: u32,
    /// Its linkage, its calling convention and the type of its result.
    front: Tokens<'t>,
    parameters: Tokens<'t>,
    /// Its attributes and metadata.
    back: Tokens<'t>,
}

#[derive(Default)]
pub(super) struct Module<'t> {
    definitions: FxHashMap<&'t str, Definition<'t>>,
    attributes: FxHashMap<&'t str, Tokens<'t>>,
    metadata: FxHashMap<u32, Tokens<'t>>,
    /// The names of the synchronisation scopes, by the number that LLVM gives each at its first use.
    scopes: Vec<&'t str>,
    /// Whether some function has a `noalias` parameter.
    pub has_restrict: bool,
    /// The list of the nodes that are its flags.
    flags: Tokens<'t>,
}

pub(super) struct Declared {
    pub entry: Option<Entry>,
    pub hint: Result<TargetHint>,
    pub launch: Launch,
    /// What its definition says that can matter when it runs.
    pub data: Vec<Datum>,
}

/// The number of a reference such as `!12`.
fn reference(word: &str) -> Option<u32> {
    super::words::leading_number(word.trim().strip_prefix('!')?)
}

/// A scope by its name, and whether it orders only one address space. An unknown scope is the widest.
pub(super) fn scope_named(name: &str) -> (Scope, bool) {
    let bare = name.trim_end_matches("one-as");
    (bare.trim_end_matches('-').parse().unwrap_or(Scope::System), bare != name)
}

/// The items of a node of metadata, without the numbers of other nodes, which depend on who printed it.
fn spelled(node: Tokens) -> String {
    items(node).map(|item| item.iter().filter(|it| reference(it).is_none()).join(" ")).join(",")
}

/// The name of the function that some tokens define, and its definition.
fn definition<'t>(line: u32, tokens: Tokens<'t>) -> Option<(&'t str, Definition<'t>)> {
    let name = tokens.iter().position(|it| it.starts_with('@'))?;
    let (parameters, rest) = bracketed(&tokens[name + 1..]);
    let is_body = |&at: &usize| rest[at] == "{" && bracketed(&rest[at..]).1.is_empty();
    let back = &rest[..(0..rest.len()).find(is_body).unwrap_or(rest.len())];
    Some((bare(tokens[name]), Definition { line, front: &tokens[..name], parameters, back }))
}

impl<'t> Module<'t> {
    /// `accesses` are the tokens of the memory operands of the file's machine functions.
    pub fn read(entities: &'t [Entity<'t>], accesses: impl Iterator<Item = &'t str>) -> Self {
        let mut module = Module::default();
        for entity in entities {
            match &entity.tokens[..] {
                ["define", rest @ ..] => module.definitions.extend(definition(entity.line, rest)),
                ["attributes", id, "=", list @ ..] => drop(module.attributes.insert(id, bracketed(list).0)),
                ["!llvm.module.flags", "=", "!", list @ ..] => module.flags = bracketed(list).0,
                [id, "=", "!", node @ ..] | [id, "=", "distinct", "!", node @ ..] => {
                    module.metadata.extend(reference(id).map(|id| (id, bracketed(node).0)));
                }
                _ => {}
            }
        }
        module.has_restrict = module.definitions.values().any(|it| it.parameters.contains(&"noalias"));
        let all = entities.iter().flat_map(|it| it.tokens.iter().copied()).chain(accesses);
        let used = all.tuple_windows().filter(|(word, _, _)| *word == "syncscope").map(|(_, _, name)| bare(name));
        module.scopes = ["singlethread", ""].into_iter().chain(used).chain(BACK_END_SCOPES).unique().collect();
        module
    }

    pub fn function(&self, name: &str) -> Declared {
        let Definition { line, front, parameters, back } = self.definitions.get(name).copied().unwrap_or_default();
        let attributes = self.attributes_in(back);
        let attribute = |key: &str| attributes.get(key).map(String::as_str);
        let processor = attribute("target-cpu").filter(|name| !name.is_empty()).map(TargetHint::from_id).transpose();
        let hint = processor.map_err(|error| Error::at(line, error.cause())).map(|hint| {
            let mut hint = hint.unwrap_or_default();
            hint.add_features(attribute("target-features").unwrap_or_default());
            hint
        });
        let entry = front.iter().find_map(|word| match *word {
            "amdgpu_kernel" | "spir_kernel" => Some(Entry::Kernel),
            word => SHADERS.contains(&word).then_some(Entry::Shader),
        });
        let numbers =
            |list: &str| list.split(',').filter_map(|it| it.split(' ').next_back()?.parse().ok()).collect_vec();
        let launch = Launch {
            max_size: attribute("amdgpu-flat-work-group-size").and_then(|range| numbers(range).pop()),
            size: attribute("reqd_work_group_size").and_then(|node| numbers(node).try_into().ok()),
            ..Launch::default()
        };
        let data = if line > 0 { data::of_definition(name, line, front, parameters, &attributes) } else { Vec::new() };
        Declared { entry, hint, launch, data }
    }

    /// The attributes and the metadata behind a function's parameters, each with its value. The last of a name counts.
    fn attributes_in(&self, back: Tokens<'t>) -> data::Attributes<'t> {
        let in_place = |token| self.attributes.get(token).copied().unwrap_or(std::slice::from_ref(token));
        let tokens = back.iter().flat_map(in_place).copied().collect_vec();
        let (mut rest, mut found) = (&tokens[..], data::Attributes::new());
        while let [key, after @ ..] = rest {
            let value;
            (value, rest) = match after {
                ["=", value, after @ ..] => (bare(value).to_owned(), after),
                [value, after @ ..] if ["align", "section", "partition", "gc"].contains(key) => {
                    ((*value).to_owned(), after)
                }
                ["(", ..] => (bracketed(after).0.join(" "), bracketed(after).1),
                ["!", after @ ..] if key.starts_with('!') => (spelled(bracketed(after).0), bracketed(after).1),
                [node, after @ ..] if key.starts_with('!') => (self.node(node).unwrap_or_default(), after),
                _ => (String::new(), after),
            };
            found.insert(bare(key), value);
        }
        found
    }

    /// What the node holds that a reference such as `!12` names.
    pub fn node(&self, token: &str) -> Option<String> {
        self.metadata.get(&reference(token)?).map(|it| spelled(it))
    }

    /// The module's flags whose values are numbers.
    pub fn flags(&self) -> std::collections::BTreeMap<String, i64> {
        let flag = |node: u32| match self.elements(node).collect_array()? {
            [_, [name], [_, value]] => Some((bare(name).to_owned(), value.parse().ok()?)),
            _ => None,
        };
        self.flags.iter().copied().filter_map(reference).filter_map(flag).collect()
    }

    /// The scope that an `ATOMIC_FENCE` names by its number.
    pub fn scope(&self, number: i64) -> Option<(Scope, bool)> {
        self.scopes.get(usize::try_from(number).ok()?).map(|name| scope_named(name))
    }

    fn elements(&self, node: u32) -> impl Iterator<Item = Tokens<'t>> + use<'t> {
        items(self.metadata.get(&node).copied().unwrap_or_default())
    }

    /// The nodes that a node lists.
    fn listed(&self, node: u32) -> impl Iterator<Item = u32> + use<'t> {
        self.elements(node).filter_map(|it| reference(it[0]))
    }

    /// The alias scopes of a list.
    pub fn alias_scopes(&self, list: &str) -> Vec<AliasScope> {
        let scopes = reference(list).into_iter().flat_map(|list| self.listed(list));
        scopes
            .filter_map(|scope| Some(AliasScope { domain: reference(self.elements(scope).nth(1)?[0])?, scope }))
            .collect()
    }

    /// The address spaces to which `mmra` limits a fence, one bit each; none if it does not.
    pub fn fenced_spaces(&self, node: &str) -> u32 {
        let Some(node) = reference(node) else { return 0 };
        let tags = std::iter::once(node).chain(self.listed(node));
        let space = |tag| match self.elements(tag).collect_array()? {
            [["!\"amdgpu-as\"" | "!\"amdgpu-synchronize-as\""], ["!\"local\""]] => Some(1 << 3),
            [["!\"amdgpu-as\"" | "!\"amdgpu-synchronize-as\""], ["!\"global\""]] => Some(1 << 1),
            _ => None,
        };
        tags.filter_map(space).fold(0, |spaces, bit| spaces | bit)
    }
}
