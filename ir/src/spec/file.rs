//! A spec file as TOML has it. `docs/spec-format.md` says what each key means.

use super::expr::Expr;
use super::pass::{Pass, RuleFamily};
use crate::text::line_at;
use crate::{Error, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::sync::Arc;

/// The version of the format that this release reads and writes.
const FORMAT: u32 = 1;

struct Origin {
    name: String,
    text: String,
}

thread_local! {
    /// The file that is being read. serde gives a field no other way to learn it.
    static READING: RefCell<Option<Arc<Origin>>> = const { RefCell::new(None) };
}

/// A string that remembers where it was written.
#[derive(Clone)]
pub struct Text {
    text: String,
    offset: usize,
    origin: Option<Arc<Origin>>,
}

impl Text {
    /// The string.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// An error at this string's file and line.
    pub fn error(&self, cause: impl Into<String>) -> Error {
        match &self.origin {
            Some(origin) => origin.error(self.offset, cause),
            None => Error::new(cause),
        }
    }

    /// The string, parsed as an expression.
    pub fn expr(&self) -> Result<Expr> {
        Expr::parse(&self.text).map_err(|cause| self.error(cause))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        Text { text: text.to_owned(), offset: 0, origin: None }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Text, D::Error> {
        /// A bare number is the expression that it spells.
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or a whole number")]
        enum Written {
            Text(String),
            Number(i64),
        }
        let spanned = toml::Spanned::<Written>::deserialize(from)?;
        let offset = spanned.span().start;
        let text = match spanned.into_inner() {
            Written::Text(text) => text,
            Written::Number(number) => number.to_string(),
        };
        Ok(Text { text, offset, origin: READING.with_borrow(Clone::clone) })
    }
}

impl Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.serialize_str(&itertools::join(self.text.split_whitespace(), " "))
    }
}

impl Origin {
    fn error(&self, offset: usize, cause: impl Into<String>) -> Error {
        Error::at(line_at(&self.text, offset), cause).in_file(&self.name)
    }
}

/// Reads a versioned TOML file whose [`Text`] fields remember their places.
pub fn read_toml<T: serde::de::DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    let origin = Arc::new(Origin { name: name.to_owned(), text: text.to_owned() });
    READING.set(Some(origin.clone()));
    let read = toml::from_str(text);
    READING.set(None);
    read.map_err(|error: toml::de::Error| origin.error(error.span().map_or(0, |span| span.start), error.message()))
}

/// The `format` key of a data file, which only reads if this release knows the version.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "u32")]
pub struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> std::result::Result<Version, String> {
        let unknown = || format!("this is format {version}, and this release reads format {FORMAT}");
        (version == FORMAT).then_some(Version).ok_or_else(unknown)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    #[serde(rename = "format")]
    _format: Version,
    #[serde(default)]
    pub processor: Vec<crate::processor::Definition>,
    #[serde(default)]
    pub family: Vec<Family>,
    #[serde(default)]
    pub classes: IndexMap<String, Text>,
    #[serde(default)]
    pub symbols: IndexMap<String, i64>,
    #[serde(default)]
    pub modifiers: IndexMap<String, Modifier>,
    #[serde(default)]
    pub values: IndexMap<String, Text>,
    #[serde(default)]
    pub wait: Vec<Wait>,
    #[serde(default)]
    pub event: Vec<Event>,
    #[serde(default)]
    pub rule: Vec<Rule>,
    #[serde(default)]
    pub lds: Vec<Lds>,
    #[serde(default)]
    pub half: Vec<Half>,
    #[serde(default)]
    pub unmodelled: Vec<Unmodelled>,
    #[serde(default)]
    pub hierarchy: Vec<Hierarchy>,
}

impl File {
    pub fn rule_names(&self) -> Vec<String> {
        self.rule.iter().map(|rule| rule.name.text.clone()).collect()
    }

    /// Adds a later file. Its entries replace all earlier ones of the same kind and name, but a rule that does not say both
    /// what it is about and where it comes from changes only the keys that it states.
    pub fn add(&mut self, later: File) -> Result<()> {
        fn merge<T>(earlier: &mut Vec<T>, later: Vec<T>, name: fn(&T) -> &Text) {
            let same = |old: &T, new: &T| name(old).text == name(new).text;
            let (replacing, added): (Vec<T>, Vec<T>) =
                later.into_iter().partition(|new| earlier.iter().any(|old| same(old, new)));
            let mut replacing: Vec<Option<T>> = replacing.into_iter().map(Some).collect();
            let names: Vec<String> = replacing.iter().flatten().map(|new| name(new).text.clone()).collect();
            for old in std::mem::take(earlier) {
                let taken = replacing.iter_mut().filter_map(|new| new.take_if(|new| same(&old, new)));
                earlier.extend(taken);
                earlier.extend(Some(old).filter(|old| !names.contains(&name(old).text)));
            }
            earlier.extend(added);
        }
        self.classes.extend(later.classes);
        self.symbols.extend(later.symbols);
        self.modifiers.extend(later.modifiers);
        self.values.extend(later.values);
        merge(&mut self.family, later.family, |it| &it.name);
        merge(&mut self.wait, later.wait, |it| &it.name);
        merge(&mut self.event, later.event, |it| &it.name);
        let (whole, patches): (Vec<_>, Vec<_>) =
            later.rule.into_iter().partition(|it| it.about.is_some() && it.source.is_some());
        merge(&mut self.rule, whole, |it| &it.name);
        for patch in &patches {
            let patched = self.rule.iter_mut().filter(|it| it.name.text == patch.name.text).map(|it| it.patch(patch));
            if patched.count() == 0 {
                let name = crate::error::quote(&patch.name.text);
                return Err(patch
                    .name
                    .error(format!("there is no rule {name} to change, and a new one needs `about` and `source`")));
            }
        }
        merge(&mut self.lds, later.lds, |it| &it.name);
        merge(&mut self.half, later.half, |it| &it.name);
        merge(&mut self.unmodelled, later.unmodelled, |it| &it.name);
        merge(&mut self.hierarchy, later.hierarchy, |it| &it.name);
        Ok(())
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Family {
    pub name: Text,
    pub processors: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Modifier {
    pub field: Text,
    pub bits: Option<i64>,
    #[serde(default)]
    pub shift: u8,
    /// Whether an instruction that has it must stay next to its neighbours.
    #[serde(default)]
    pub pins: bool,
}

/// Declares the tables whose entries have a name, and hold on some targets.
macro_rules! entries {
    ($($table:ident { $($(#[$serde:meta])* $key:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $table {
            pub name: Text,
            pub on: Option<Text>,
            $($(#[$serde])* pub $key: $type,)*
        }
    )*};
}

entries! {
    Wait {
        opcode: Option<Text>,
        is: Option<Text>,
        when: Option<Text>,
        field: Option<Text>,
        #[serde(default)] prefix: String,
        #[serde(default)] counts: IndexMap<String, Vec<[u8; 2]>>,
        #[serde(default)] drains: Vec<Text>,
    }
    Event {
        is: Text,
        counter: Vec<Text>,
        queue: Option<String>,
        disorders: Option<Text>,
        results: Option<Text>,
        sources: Option<Text>,
        against: Option<Text>,
        overwrite_free: Option<Text>,
        overwrite_disputed: Option<Text>,
        ends: Option<Text>,
        interlocked: Option<Text>,
        #[serde(default)] follows: bool,
        #[serde(default)] registers_only: bool,
        #[serde(default)] outlives_calls: bool,
    }
    Lds {
        is: Text,
        touches: Option<bool>,
        #[serde(default)] copy: bool,
        #[serde(default)] in_order: bool,
        #[serde(default)] per_wave: bool,
        #[serde(default)] address: Vec<Text>,
        bytes: Option<Text>,
    }
    Half {
        is: Text,
        regs: Text,
        high: bool,
    }
    Unmodelled {
        is: Text,
        reason: String,
    }
    Hierarchy {
        source: String,
        arrives_in_order: Option<Text>,
        relays_assume_order: Option<Text>,
        flat_follows_lds: Option<String>,
        cache: Vec<Cache>,
    }
}

/// What breaking a rule means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    /// A violation.
    #[default]
    Error,
    /// A warning, which leaves the verdict alone.
    Warning,
    /// Nothing, unless the user switches the rule on.
    Off,
}

/// A rule whose content comes from the events or from LDS addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Builtin {
    /// A pending result is read.
    Read,
    /// A pending result is overwritten.
    Overwrite,
    /// The same, where sources disagree.
    OverwriteDisputed,
    /// A source of a pending operation is overwritten.
    Source,
    /// LDS is accessed while a copy is in flight.
    LdsCopy,
    /// An LDS write is in flight at a barrier.
    LdsHandover,
    /// An LDS read is in flight at a barrier.
    LdsReuse,
    /// Two waves touch the same bytes of LDS with nothing to order them.
    LdsRace,
    /// Only some of the running waves reach a barrier.
    DivergentBarrier,
    /// A store to global memory is in flight at the barrier that hands it over.
    GlobalHandover,
    /// A load behind such a barrier may hit a stale cache.
    GlobalTakeover,
}

/// How a step's registers must relate to those of the producer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Match {
    /// They share a register.
    #[default]
    Overlap,
    /// They are the same tuple.
    Identical,
    /// They overlap, and are not the same tuple.
    Partial,
    /// They overlap, and from here on only the shared registers count.
    Narrow,
    /// They are apart, and the consumer must touch both.
    Second,
}

/// A value of which a later file may change a part. Only a step has parts; any other value is replaced.
trait Patch: Clone {
    fn patch(&mut self, new: &Self) {
        self.clone_from(new);
    }
}

impl Patch for Text {}
impl Patch for String {}
impl Patch for bool {}
impl Patch for Match {}
impl Patch for Repair {}
impl<T: Clone> Patch for Vec<T> {}

impl<T: Patch> Patch for Option<T> {
    fn patch(&mut self, new: &Self) {
        match (self.as_mut(), new) {
            (Some(own), Some(new)) => own.patch(new),
            (None, Some(_)) => self.clone_from(new),
            (_, None) => {}
        }
    }
}

impl Patch for Step {
    fn patch(&mut self, new: &Step) {
        let Step { is, or_is, regs, r#match, needs, ends, overwritten_by, slack } = new;
        self.r#match.patch(r#match);
        let own = [
            &mut self.is,
            &mut self.or_is,
            &mut self.regs,
            &mut self.needs,
            &mut self.ends,
            &mut self.overwritten_by,
            &mut self.slack,
        ];
        own.into_iter()
            .zip([is, or_is, regs, needs, ends, overwritten_by, slack])
            .for_each(|(own, new)| own.patch(new));
    }
}

/// Declares a table whose keys are all optional, and are left out when it is printed.
macro_rules! optional {
    ($name:ident { $($key:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Default, Deserialize, Serialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$type>,)*
        }
    };
}

optional!(Step {
    is: Text,
    or_is: Text,
    regs: Text,
    r#match: Match,
    needs: Text,
    ends: Text,
    overwritten_by: Text,
    slack: Text,
});
optional!(Repair {
    pad: Text, wait: IndexMap<String, u8>, insert: Vec<Text>, borrow: Text, after_producer: bool, field: Text,
    cpol: Text, swap: Text,
});

/// Declares the keys of a case once, for `[[rule.case]]` and for the rule itself, where they are the cases' defaults.
macro_rules! case_keys {
    ($($key:ident: $type:ty),* $(,)?) => {
        optional!(Case { on: Text, $($key: $type),* });

        #[derive(Clone, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct Rule {
            pub name: Text,
            pub alias: Option<String>,
            pub family: Option<RuleFamily>,
            pub level: Option<Level>,
            /// A key of format 1 that has no effect, as `fix` mends every warning.
            #[serde(default, rename = "mended")]
            _mended: bool,
            pub on: Option<Text>,
            pub about: Option<String>,
            pub source: Option<String>,
            pub disputed: Option<String>,
            pub pass: Option<Pass>,
            pub builtin: Option<Builtin>,
            #[serde(default)]
            case: Vec<Case>,
            $($key: Option<$type>,)*
        }

        impl Rule {
            /// Its cases, with the defaults filled in.
            pub fn cases(&self) -> Vec<Case> {
                let lone = [Case::default()];
                let written = if self.case.is_empty() && self.builtin.is_none() { &lone[..] } else { &self.case };
                let fill = |case: &Case| Case { on: case.on.clone(), $($key: case.$key.clone().or(self.$key.clone()),)* };
                written.iter().map(fill).collect()
            }

            /// Takes the keys that `patch` states. A case that has its own value for one of them takes it too.
            fn patch(&mut self, patch: &Rule) {
                for (own, new) in [(&mut self.alias, &patch.alias), (&mut self.about, &patch.about), (&mut self.source, &patch.source), (&mut self.disputed, &patch.disputed)] {
                    own.patch(new);
                }
                (self.family, self.level) = (patch.family.or(self.family), patch.level.or(self.level));
                (self.pass, self.builtin) = (patch.pass.or(self.pass), patch.builtin.or(self.builtin));
                self.on.patch(&patch.on);
                $(
                    self.$key.patch(&patch.$key);
                    self.case.iter_mut().filter(|it| it.$key.is_some()).for_each(|it| it.$key.patch(&patch.$key));
                )*
                if !patch.case.is_empty() {
                    self.case.clone_from(&patch.case);
                }
            }
        }
    };
}

case_keys! {
    producer: Step, via: Vec<Step>, consumer: Step, counts: Text, same: Text, differs: Text, repair: Repair,
    pending: Text, before: Text, until: Text, counters: Vec<Text>, events: Vec<Text>, from_caller: bool,
    skip_outliving: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cache {
    pub name: Text,
    pub shared_by: Text,
    pub serves: Text,
    pub invalidated_by: Text,
    pub written_back_by: Option<Text>,
    pub holds_flags: Option<bool>,
}
