//! Litmus tests, and the instructions that stand for their accesses.

use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use waitless_ir::spec::{Version, read_toml};
use waitless_ir::{Inst, Memory, Opcode, Ordering, Result, Rules, Scope};

/// What one step of a wave does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// It reads.
    Load,
    /// It writes a value.
    Store(i64),
    /// It adds a value atomically, and returns the old one or not.
    Add(i64, bool),
    /// It only orders.
    Fence,
}

/// One step of a wave, as LLVM IR would have it.
#[derive(Clone, Debug)]
pub struct Access {
    /// What it does.
    pub action: Action,
    /// The word that it touches; none for a fence.
    pub place: String,
    /// Its ordering.
    pub ordering: Ordering,
    /// Whether its scope is the workgroup, whichever is under test.
    pub within_workgroup: bool,
    /// Whether it is a FLAT instruction.
    pub flat: bool,
    /// What it reads in the forbidden outcome.
    pub reads: Option<i64>,
}

/// A few waves, and an outcome that they must not have.
#[derive(Clone, Debug)]
pub struct Litmus {
    /// Its name.
    pub name: String,
    /// The theorem that it belongs to.
    pub kind: String,
    /// Each wave's steps.
    pub waves: Vec<Vec<Access>>,
    /// The final values in the forbidden outcome.
    pub ends: BTreeMap<String, i64>,
}

/// The tests that `prove` runs.
pub static TESTS: LazyLock<Vec<Litmus>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(rename = "format")]
        _format: Version,
        test: Vec<Test>,
    }

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Test {
        name: String,
        kind: String,
        waves: Vec<String>,
        #[serde(default)]
        ends: BTreeMap<String, i64>,
    }
    let file: File = read_toml("litmus.toml", include_str!("litmus.toml")).expect("the built-in tests are TOML");
    let read = |it: Test| Litmus { kind: it.kind, ends: it.ends, ..Litmus::new(&it.name, &it.waves) };
    file.test.into_iter().map(read).collect()
});

const ORDERINGS: [(&str, Ordering); 5] = [
    ("monotonic", Ordering::Monotonic),
    ("acquire", Ordering::Acquire),
    ("release", Ordering::Release),
    ("acq_rel", Ordering::AcqRel),
    ("seq_cst", Ordering::SeqCst),
];

/// LLVM's word for a scope.
pub(crate) fn scope_name(scope: Scope) -> String {
    format!("{scope:?}").to_lowercase()
}

impl Access {
    /// Reads a step in the notation of `litmus.toml`.
    pub fn parse(text: &str) -> Option<Access> {
        let mut words = text.split_whitespace();
        let verb = words.next()?;
        let place = if verb == "fence" { "" } else { words.next()? }.to_owned();
        let action = match verb {
            "fence" => Action::Fence,
            "load" => Action::Load,
            "store" => Action::Store(words.next()?.parse().ok()?),
            "add" | "bump" => Action::Add(words.next()?.parse().ok()?, verb == "add"),
            _ => return None,
        };
        let (ordering, within_workgroup, flat, reads) = Default::default();
        let mut access = Access { action, place, ordering, within_workgroup, flat, reads };
        while let Some(word) = words.next() {
            match word {
                "workgroup" => access.within_workgroup = true,
                "flat" => access.flat = true,
                "=" => access.reads = Some(words.next()?.parse().ok()?),
                _ => access.ordering = ORDERINGS.iter().find_map(|&(name, it)| (name == word).then_some(it))?,
            }
        }
        Some(access)
    }

    /// Whether it touches LDS.
    pub fn is_in_lds(&self) -> bool {
        self.place.starts_with("lds")
    }

    /// LLVM's word for its ordering.
    pub fn ordering_name(&self) -> &'static str {
        ORDERINGS.iter().find(|&&(_, it)| it == self.ordering).map_or("plain", |(name, _)| name)
    }

    /// What it is, in the words of a report.
    pub(crate) fn role(&self) -> &'static str {
        match self.action {
            _ if self.ordering == Ordering::Plain => "a plain access",
            Action::Fence => "a fence",
            _ if self.is_in_lds() => "an atomic access to LDS",
            Action::Load => "an atomic load",
            Action::Store(_) => "an atomic store",
            Action::Add(..) => "a read-modify-write",
        }
    }

    /// The instruction that selection would make of it, as step `index` of its wave. No two share a result register.
    pub fn inst(&self, index: usize, scope: Scope, rules: &Rules) -> Result<Inst> {
        let (data, buffer) = (format!("v{}", 4 + index), "off, s[0:3], s4");
        let returns = match rules.target.processor().major {
            12.. => "th:TH_ATOMIC_RETURN",
            _ if rules.target.has("gfx940-insts") => "sc0",
            _ => "glc",
        };
        let text = match (self.action, self.is_in_lds()) {
            (Action::Fence, _) => None,
            (Action::Load, _) if self.flat => Some(format!("flat_load_dword {data}, v[0:1]")),
            (Action::Store(_), _) if self.flat => Some(format!("flat_store_dword v[0:1], {data}")),
            (Action::Load, true) => Some(format!("ds_read_b32 {data}, v2")),
            (Action::Store(_), true) => Some(format!("ds_write_b32 v2, {data}")),
            (Action::Add(_, true), true) => Some(format!("ds_add_rtn_u32 {data}, v2, v3")),
            (Action::Add(_, false), true) => Some(format!("ds_add_u32 v2, {data}")),
            (Action::Load, false) => Some(format!("buffer_load_dword {data}, {buffer}")),
            (Action::Store(_), false) => Some(format!("buffer_store_dword {data}, {buffer}")),
            (Action::Add(_, true), false) => Some(format!("buffer_atomic_add {data}, {buffer} {returns}")),
            (Action::Add(_, false), false) => Some(format!("buffer_atomic_add {data}, {buffer}")),
        };
        let mut inst = match &text {
            Some(text) => Inst::parse(text, rules)?,
            None => Inst::new(Opcode::known("ATOMIC_FENCE"), 0),
        };
        let spaces = text.map_or(0, |_| if self.is_in_lds() { 1 << 3 } else { 1 << 1 });
        let scope = match self.ordering {
            Ordering::Plain => Scope::default(),
            _ if self.within_workgroup => scope.min(Scope::Workgroup),
            _ => scope,
        };
        inst.memory = Some(Box::new(Memory { spaces, ordering: self.ordering, scope, ..Memory::default() }));
        inst.origin = Some(index as u32);
        Ok(inst.on_line(index as u32 + 1))
    }
}

impl Litmus {
    /// A test from the text of its waves, which is part of waitless.
    pub(crate) fn new(name: &str, waves: &[impl AsRef<str>]) -> Litmus {
        let step = |text| Access::parse(text).unwrap_or_else(|| panic!("{name} has a malformed step: {text}"));
        let waves = waves.iter().map(|wave| wave.as_ref().split(';').map(step).collect()).collect();
        Litmus { name: name.to_owned(), kind: String::new(), waves, ends: BTreeMap::new() }
    }

    fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.waves.iter().flatten().filter(|access| access.action != Action::Fence)
    }

    /// The number of a place.
    pub(crate) fn place(&self, name: &str) -> usize {
        self.accesses().map(|access| &access.place).unique().take_while(|place| *place != name).count()
    }

    /// Whether every access to a place is atomic.
    pub(crate) fn is_flag(&self, place: &str) -> bool {
        self.accesses().all(|access| access.place != place || access.ordering != Ordering::Plain)
    }

    pub(crate) fn uses_lds(&self) -> bool {
        self.accesses().any(Access::is_in_lds)
    }

    /// Whether two waves must be in one workgroup.
    pub(crate) fn are_neighbours(&self, one: usize, other: usize) -> bool {
        let local = self.waves[one].iter().filter(|access| access.within_workgroup || access.is_in_lds());
        local.into_iter().any(|access| self.waves[other].iter().any(|it| it.place == access.place))
    }
}
