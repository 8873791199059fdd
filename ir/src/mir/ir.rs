//! What the LLVM IR at the top of a MIR file says: calling conventions, attributes, metadata and scopes.

use super::Lines;
use crate::{Entry, Error, Launch, Result, Scope, TargetHint};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// The scopes that the back end registers once it runs, in its order.
#[rustfmt::skip]
const BACK_END_SCOPES: [&str; 10] = [
    "agent", "workgroup", "wavefront", "cluster", "one-as", "agent-one-as", "workgroup-one-as", "wavefront-one-as",
    "singlethread-one-as", "cluster-one-as",
];
const SHADERS: [&str; 7] = ["amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_cs", "amdgpu_hs", "amdgpu_es", "amdgpu_ls"];

#[derive(Default)]
pub(super) struct Module<'t> {
    definitions: FxHashMap<&'t str, (u32, &'t str)>,
    attributes: FxHashMap<&'t str, &'t str>,
    metadata: FxHashMap<u32, &'t str>,
    /// The names of the synchronisation scopes, by the number that LLVM gives each at its first use.
    scopes: Vec<&'t str>,
    /// Whether some function has a `noalias` parameter.
    pub has_restrict: bool,
    /// The list of the nodes that are its flags.
    flags: &'t str,
}

pub(super) struct Declared {
    pub entry: Option<Entry>,
    pub hint: Result<TargetHint>,
    pub launch: Launch,
    /// What its definition says that can matter when it runs.
    pub data: Vec<crate::Datum>,
}

/// What stands between `before` and the next `"`.
fn quoted_after<'t>(text: &'t str, before: &str) -> Option<&'t str> {
    text.split_once(before)?.1.split('"').next()
}

/// The number of a reference such as `!12`.
fn reference(word: &str) -> Option<u32> {
    word.trim().strip_prefix('!')?.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// A scope by its name, and whether it orders only one address space. An unknown scope is the widest.
pub(super) fn scope_named(name: &str) -> (Scope, bool) {
    let bare = name.trim_end_matches("one-as");
    (bare.trim_end_matches('-').parse().unwrap_or(Scope::System), bare != name)
}

impl<'t> Module<'t> {
    pub fn read(lines: Lines<'_, 't>, whole: &'t str) -> Self {
        let mut module = Module::default();
        for &(number, line) in lines {
            let line = line.trim_start();
            if let Some((_, name)) = line.strip_prefix("define ").and_then(|rest| rest.split_once('@')) {
                module.has_restrict |= name.contains(" noalias ");
                module.definitions.insert(crate::asm::lex::split_name(name).0, (number, line));
            } else if let Some((id, list)) = line.strip_prefix("attributes ").and_then(|rest| rest.split_once(" =")) {
                module.attributes.insert(id, list);
            } else if let Some(list) = line.strip_prefix("!llvm.module.flags = !{") {
                module.flags = list;
            } else if let Some((id, node)) = reference(line).zip(line.split_once("!{")) {
                module.metadata.insert(id, node.1.trim_end_matches('}'));
            }
        }
        let used = whole.split("syncscope(\"").skip(1).filter_map(|rest| rest.split('"').next());
        module.scopes = ["singlethread", ""].into_iter().chain(used).chain(BACK_END_SCOPES).unique().collect();
        module
    }

    pub fn function(&self, name: &str) -> Declared {
        let (line, definition) = self.definitions.get(name).copied().unwrap_or_default();
        let groups = definition.split(' ').filter_map(|word| self.attributes.get(word).copied());
        let lists: Vec<&str> = groups.chain([definition]).collect();
        let attribute = |key: &str| lists.iter().find_map(|list| quoted_after(list, &format!("\"{key}\"=\"")));
        let processor = attribute("target-cpu").filter(|name| !name.is_empty()).map(TargetHint::from_id).transpose();
        let hint = processor.map_err(|error| Error::at(line, error.cause())).map(|hint| {
            let mut hint = hint.unwrap_or_default();
            hint.add_features(attribute("target-features").unwrap_or_default());
            hint
        });
        let mut words = definition.split('@').next().unwrap_or_default().split(' ');
        let entry = words.find_map(|word| match word {
            "amdgpu_kernel" | "spir_kernel" => Some(Entry::Kernel),
            word => SHADERS.contains(&word).then_some(Entry::Shader),
        });
        let required =
            definition.split_once("!reqd_work_group_size").and_then(|it| self.metadata.get(&reference(it.1)?));
        let launch = Launch {
            max_size: attribute("amdgpu-flat-work-group-size").and_then(|range| range.rsplit(',').next()?.parse().ok()),
            size: required
                .and_then(|node| node.split(',').filter_map(|it| it.rsplit(' ').next()?.parse().ok()).collect_array()),
            ..Launch::default()
        };
        let data = if line > 0 { super::data::of_definition(name, (line, definition), &lists) } else { Vec::new() };
        Declared { entry, hint, launch, data }
    }

    /// The module's flags whose values are numbers.
    pub fn flags(&self) -> std::collections::BTreeMap<String, i64> {
        let flag = |node: u32| {
            let [_, name, value] = self.elements(node).collect_array()?;
            Some((name.trim_matches(['!', '"']).to_owned(), value.rsplit(' ').next()?.parse().ok()?))
        };
        self.flags.split(',').filter_map(reference).filter_map(flag).collect()
    }

    /// The scope that an `ATOMIC_FENCE` names by its number.
    pub fn scope(&self, number: i64) -> Option<(Scope, bool)> {
        self.scopes.get(usize::try_from(number).ok()?).map(|name| scope_named(name))
    }

    fn elements(&self, node: u32) -> impl Iterator<Item = &'t str> + use<'t> {
        self.metadata.get(&node).copied().unwrap_or_default().split(',').map(str::trim)
    }

    /// The alias scopes of a list, each as domain and scope.
    pub fn alias_scopes(&self, list: &str) -> Vec<(u32, u32)> {
        let scopes = reference(list).into_iter().flat_map(|list| self.elements(list)).filter_map(reference);
        scopes.filter_map(|scope| Some((reference(self.elements(scope).nth(1)?)?, scope))).collect()
    }

    /// The address spaces to which `mmra` limits a fence, one bit each; none if it does not.
    pub fn fenced_spaces(&self, node: &str) -> u32 {
        let Some(node) = reference(node) else { return 0 };
        let tags = std::iter::once(node).chain(self.elements(node).filter_map(reference));
        let space = |tag| match self.elements(tag).collect_array()? {
            ["!\"amdgpu-as\"" | "!\"amdgpu-synchronize-as\"", "!\"local\""] => Some(1 << 3),
            ["!\"amdgpu-as\"" | "!\"amdgpu-synchronize-as\"", "!\"global\""] => Some(1 << 1),
            _ => None,
        };
        tags.filter_map(space).fold(0, |spaces, bit| spaces | bit)
    }
}
