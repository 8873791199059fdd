//! Writes a fault as a lit test, and names the pass that is guilty of it.

use super::probe::{Breach, Fault, Probe, Sighting, is_mir};
use crate::llvm::flags::features;
use crate::llvm::lit::{comment, quoted, word};
use crate::llvm::llc::temporary;
use crate::tools::audit::{Blame, Extent, Scope, audit_within};
use itertools::Itertools;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Error, Result, Target};

/// What stands before the name of the rule in a reduced test's heading.
pub const FOUND_BY: &str = "Found by: ";
/// What stands there before each command by which waitless judges the output of any compiler.
pub const ANALYSIS: &str = "Analysis: ";

/// The flags by which waitless is told a target.
fn target_flags(target: &Target) -> String {
    let features = if target.processor().major >= 10 { features(target) } else { target.mattr() };
    let features = if features.is_empty() { features } else { format!(" --mattr={features}") };
    format!("--mcpu {}{features}", target.processor().name)
}

impl Probe<'_> {
    /// Commands in lit's notation, of which the last fails while the fault is there, and the others never do.
    pub fn commands(&self, sighting: &Sighting) -> Vec<String> {
        let flags = self.llc.iter().flat_map(|it| &it.flags).map(|it| quoted(it)).join(" ");
        let llc = |more: &str, output: &str| format!("llc {flags}{more} -o {output} %s");
        let (mut commands, file) = match self.llc {
            Some(_) => (vec![llc("", "%t")], "%t"),
            None => (Vec::new(), "%s"),
        };
        let assumed = if self.options.plain_accesses { " --assume plain-accesses" } else { "" };
        let facts = self.options.facts.iter().map(|it| format!(" --fact={}", quoted(it)));
        let specs = self.spec_files.iter().map(|it| format!(" --spec={}", quoted(it)));
        let target = target_flags(&sighting.target) + assumed + &facts.chain(specs).join("");
        match (self.fault, &sighting.breach) {
            (Fault::Miscompile(Some(pass)), _) => {
                let name = pass.name();
                commands =
                    ["before", "after"].map(|it| llc(&format!(" -stop-{it}={name}"), &format!("%t.{it}"))).into();
                commands.push(format!("waitless validate {target} --pass {name} %t.before %t.after"));
            }
            (Fault::Miscompile(None), _) => commands.push(format!("waitless validate {target} %s %t")),
            (_, Some(Breach { finding, family })) => commands
                .push(format!("waitless check {target} --only {family} --enable {} {file}", quoted(&finding.rule))),
            (Fault::MissedMerge, _) => commands.extend([
                format!("waitless opt {target} --only merges -o %t.merged {file}"),
                format!("diff {file} %t.merged"),
            ]),
            _ => commands.extend([
                format!(
                    "waitless check {target} --only {} --needless --format json {file} > %t.json",
                    self.options.families.iter().join(",")
                ),
                "grep -F '\"needless\":[]' %t.json".to_owned(),
            ]),
        }
        commands
    }

    /// A text as a lit test that passes once the fault is mended. With a compiler, it needs only that and FileCheck.
    ///
    /// # Errors
    /// If the compiler cannot be started, or the text does not show the fault.
    pub fn test(&self, text: &str, sighting: &Sighting) -> Result<String> {
        let sigil = if is_mir(text) { "#" } else { ";" };
        let lines = |key: &str, all: &[String]| all.iter().map(|it| format!("{sigil} {key}{it}\n")).join("");
        // These clauses name lines of the compiler's output, which the test does not show.
        let cut = ["; to mend it", ", and line "].iter().filter_map(|it| sighting.message.find(it)).min();
        let message = &sighting.message[..cut.unwrap_or(sighting.message.len())];
        let about = format!("{sigil} {FOUND_BY}{}\n{}", word(&sighting.rule), comment(sigil, &format!("{message}.")));
        let analysis = self.commands(sighting);
        if self.llc.is_none() {
            return Ok(format!("{}{about}\n{text}", lines("RUN: ", &analysis)));
        }
        let (own, module) = self.find(text, &sighting.mark)?;
        let checks = self.checks(&module, &own);
        let compile = analysis.iter().rfind(|it| it.starts_with("llc ")).map(|it| it.replace("%t.after", "%t"));
        let runs = compile.into_iter().chain(checks.commands()).collect_vec();
        let [runs, analysis, checks] =
            [("RUN: ", runs), (ANALYSIS, analysis), ("", checks.lines())].map(|(key, all)| lines(key, &all));
        Ok(format!("{runs}{about}{analysis}\n{checks}\n{text}"))
    }

    /// The fault with a mark, and the program whose lines it names.
    pub(super) fn find(&self, text: &str, mark: &str) -> Result<(Sighting, waitless_ir::Module)> {
        let seen = self.look(text)?.ok();
        let found = seen.and_then(|it| Some((it.sightings.into_iter().find(|it| it.mark == mark)?, it.module)));
        found.ok_or_else(|| Error::new("the fault does not show twice in the same text"))
    }

    /// Who is at fault, if an audit of the text tells.
    ///
    /// # Errors
    /// If the compiler cannot be started.
    pub fn blame(&self, text: &str, sighting: &Sighting) -> Result<Option<Blame>> {
        let Some(mut llc) = self.llc.clone() else { return Ok(None) };
        let blame = |pass: &str| Blame {
            pass: Some(pass.into()),
            rule: sighting.rule.clone(),
            function: sighting.function.clone(),
        };
        let passes = llc.flag("run-pass").map(|it| it.split(',').map(str::to_owned).collect_vec());
        match (self.fault, passes.as_deref()) {
            (Fault::Miscompile(Some(pass)), _) => return Ok(Some(blame(pass.name()))),
            (Fault::Miscompile(None), Some([only])) => return Ok(Some(blame(only))),
            _ => llc.flags.retain(|it| !it.trim_start_matches('-').starts_with("run-pass=")),
        }
        let file =
            tempfile::Builder::new().suffix(if is_mir(text) { ".mir" } else { ".ll" }).tempfile().map_err(temporary)?;
        std::fs::write(&file, text).map_err(temporary)?;
        let only_compiler = passes.is_some();
        let scope = Scope { extent: passes.map_or(Extent::Whole, Extent::Passes), only_compiler, ..Scope::default() };
        let blames = audit_within(file.path(), &llc, &self.reader, &self.options, &scope).map(|it| it.blames);
        // An ordering rule also breaks where a later pass drops the wait that it got.
        let is_ordering = sighting.breach.as_ref().is_some_and(|it| it.family == RuleFamily::Ordering);
        let is_cause = |it: &Blame| it.rule == sighting.rule || is_ordering && it.rule == "wait-order-lost";
        Ok(blames.unwrap_or_default().into_iter().find(is_cause))
    }
}
