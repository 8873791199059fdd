//! The result of checking a function, in lines and words.

use crate::check::advice::{self, counts_text};
use crate::check::certified::Certified;
use crate::check::hazard::{Cause, Hazard};
use crate::check::machine::Machine;
use crate::check::races::Races;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use waitless_ir::spec::{Builtin, FOREVER, RuleId};
use waitless_ir::{Remark, Source, Target, Trait};

/// How much is known. A graver verdict is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Proved for every path, trip count and completion order, under the listed assumptions.
    Safe,
    /// Undecided, for the listed reasons.
    #[default]
    Unknown,
    /// There is a witness, which the simulator has replayed.
    Violation,
}

impl Verdict {
    pub(crate) fn of(has_findings: bool, has_unknowns: bool) -> Verdict {
        match (has_findings, has_unknowns) {
            (true, _) => Verdict::Violation,
            (false, true) => Verdict::Unknown,
            (false, false) => Verdict::Safe,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A rule that is broken, with its witness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// The function's name.
    pub function: String,
    /// The line of the consumer, counted from 1.
    pub line: u32,
    /// The line of the producer; none if it lies before the function, or the consumer is wrong by itself.
    pub producer: Option<u32>,
    /// The line of the last wait on its path that lets the producer stay pending.
    #[serde(default)]
    pub wait: Option<u32>,
    /// The counter on which the producer is pending, unless it is a matter of distance.
    #[serde(default)]
    pub counter: Option<String>,
    /// The register that ties the two.
    pub register: Option<String>,
    /// What goes wrong, in a sentence.
    pub message: String,
    /// The lines that play a part, each with what it does, in the order in which they run.
    pub steps: Vec<Remark>,
    /// The runs of lines from the producer to the consumer, each as its first and last line.
    pub path: Vec<(u32, u32)>,
    /// The weakest change that mends it.
    pub repair: String,
    /// The mistake that is likely behind it, where that lies in the source and not in this code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The launch in whose run it has shown, if it is about several waves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<String>,
    /// Whether it holds only with xnack on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_xnack: bool,
    /// Where the rule comes from.
    pub source: String,
}

/// What is known of one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Its name.
    pub name: String,
    /// The verdict.
    pub verdict: Verdict,
    /// The violations.
    pub findings: Vec<Finding>,
    /// The breaches of rules that only some sources have. They leave the verdict alone.
    pub warnings: Vec<Finding>,
    /// How many more violations and warnings there may be than are listed.
    pub omitted: usize,
    /// What could not be decided.
    pub unknowns: Vec<Remark>,
    /// What the verdict rests on.
    pub assumptions: Vec<String>,
    /// How much of it the certifier has confirmed.
    #[serde(default)]
    pub certified: Certified,
    /// How much is known of its races.
    #[serde(default)]
    pub races: Races,
}

impl Report {
    /// See [`Finding::as_written`].
    #[doc(hidden)]
    pub fn as_written(&self, source: &Source) -> Report {
        let [findings, warnings] =
            [&self.findings, &self.warnings].map(|all| all.iter().map(|it| it.as_written(source)).collect());
        let unknowns = self.unknowns.iter().map(|it| it.as_written(source)).collect();
        let assumptions = self.assumptions.iter().map(|it| source.reworded(it)).collect();
        let races = self.races.as_written(source);
        Report { findings, warnings, unknowns, assumptions, races, ..self.clone() }
    }

    /// Adds what another reading of the function shows and this one does not.
    pub(crate) fn absorb(&mut self, other: Report, own: &Target, read_as: &Target) {
        let is_same = |this: &Finding, that: &Finding| (&this.rule, this.line) == (&that.rule, that.line);
        let is_other_size = own.wave_size() != read_as.wave_size();
        let placed = |mut finding: Finding| {
            if own.processor() != read_as.processor() {
                finding.message +=
                    &format!(" (on {}, which runs {} code)", read_as.processor().name, own.processor().name);
            }
            if is_other_size {
                finding.message += &format!(" (with {} lanes)", read_as.wave_size());
            }
            finding
        };
        for finding in other.findings.into_iter().map(placed) {
            let Finding { rule, message, line, .. } = &finding;
            let reason = format!("{rule}: {message}, and nothing tells the size of a wave; give it with --mattr");
            match self.findings.iter().any(|known| is_same(known, &finding)) {
                true => {}
                false if is_other_size => self.unknowns.push(Remark { line: *line, reason }),
                false => self.findings.push(finding),
            }
        }
        for warning in other.warnings.into_iter().map(placed) {
            if !self.warnings.iter().any(|known| is_same(known, &warning)) {
                self.warnings.push(warning);
            }
        }
        other.races.undecided.into_iter().for_each(|it| self.races.leave_open(it.lines, it.reason));
        self.certified.and(other.certified);
        self.omitted = self.omitted.max(other.omitted);
        self.unknowns.extend(other.unknowns);
        self.assumptions =
            std::mem::take(&mut self.assumptions).into_iter().chain(other.assumptions).unique().collect();
    }

    /// Gives it the verdict that its findings and open questions amount to.
    pub(crate) fn conclude(mut self) -> Report {
        self.unknowns.sort();
        self.unknowns.dedup();
        self.verdict = Verdict::of(!self.findings.is_empty(), !self.unknowns.is_empty());
        self.certified.invariants &= self.verdict == Verdict::Safe;
        self
    }
}

impl Finding {
    /// The same on the lines of the user's own file: in a macro, on those of its outermost use.
    #[doc(hidden)]
    pub fn as_written(&self, source: &Source) -> Finding {
        let (line, own) = (|line: u32| source.written_line(line), self.clone());
        Finding {
            line: line(self.line),
            producer: self.producer.map(line),
            wait: self.wait.map(line),
            steps: self.steps.iter().map(|it| it.as_written(source)).collect(),
            path: self.path.iter().map(|&(first, last)| (line(first), line(last))).collect(),
            repair: source.reworded(&self.repair),
            ..own
        }
    }

    /// A finding about two instructions of different waves, which a run of the workgroup has shown.
    pub(crate) fn of_run(
        machine: &Machine,
        rule: RuleId,
        insts: [usize; 2],
        steps: Vec<Remark>,
        repair: String,
        launch: String,
    ) -> Finding {
        let (rule, [producer, line]) = (&machine.rules.rules[rule], insts.map(|at| machine.function.insts[at].line));
        Finding {
            rule: rule.name.clone(),
            function: machine.function.name.clone(),
            line,
            producer: Some(producer),
            wait: None,
            counter: None,
            register: None,
            message: rule.about.trim_end_matches('.').to_owned(),
            steps,
            path: Vec::new(),
            repair,
            hint: None,
            launch: Some(launch),
            needs_xnack: false,
            source: rule.source.clone(),
        }
    }

    /// Puts a hazard that has its path into words.
    pub(crate) fn new(machine: &Machine, hazard: &Hazard) -> Finding {
        let (function, rules) = (machine.function, machine.rules);
        let (rule, line_of) = (&rules.rules[hazard.rule], |index: usize| function.insts[index].line);
        let (line, register) = (line_of(hazard.consumer), hazard.register.map(|reg| reg.to_string()));
        let it = register.as_deref().unwrap_or("it");
        let later = |verb: &str| format!("this {verb} {it}, at some later time");
        let say = |text: &str| format!("{it} {text}");
        let (message, started, ended) = match (rule.builtin, hazard.cause) {
            (Some(Builtin::Read), _) => (say("may be read before it is written"), later("writes"), say("is read here")),
            (Some(Builtin::Overwrite | Builtin::OverwriteDisputed), _) => {
                (say("may be overwritten by an older operation"), later("writes"), say("is written again here"))
            }
            (Some(Builtin::Source), _) => {
                (say("may be overwritten before it is read"), later("reads"), say("is written here"))
            }
            (_, Cause::Pending(track) | Cause::Owed(_, track)) => {
                let counter = &rules.counters[track.own.counter(rules)].name;
                (rule.about.clone(), format!("this counts on {counter}"), "it may still be pending here".into())
            }
            (_, Cause::Sequence(_, missing)) => {
                let on = register.as_ref().map_or(String::new(), |reg| format!(", on {reg}"));
                let early = format!("this comes too early by {missing}");
                let ended = if missing == FOREVER { "it takes effect here".into() } else { early };
                (rule.about.clone(), format!("the hazard starts here{on}"), ended)
            }
        };
        let producer = hazard.producer.filter(|_| hazard.path.len() > 1);
        let pairs = hazard.path.iter().copied().tuple_windows().skip(producer.iter().len());
        let between = pairs.filter_map(|(index, next)| Some((index, passing(machine, hazard, index, next)?)));
        // A long path is told by its last steps.
        let between = between.unique_by(|&(index, _)| index).tail(6);
        let first = producer.map(|it| (it, started));
        let steps = itertools::chain!(first, between, [(hazard.consumer, ended)], hazard.notes.iter().cloned());
        let runs = hazard.path.chunk_by(|&this, &next| this + 1 == next);
        let counter = hazard.cause.track().map(|it| it.own.counter(rules));
        let inner = hazard.path.get(producer.iter().len()..hazard.path.len().saturating_sub(1)).unwrap_or_default();
        Finding {
            rule: rule.name.clone(),
            function: function.name.clone(),
            line,
            producer: producer.map(line_of),
            message: message.trim_end_matches('.').to_owned()
                + if hazard.producer.is_none() && machine.is_callable() { " (it starts in the caller)" } else { "" },
            steps: steps.map(|(index, reason)| Remark { line: line_of(index), reason }).collect(),
            path: runs.map(|run| (line_of(run[0]), line_of(run[run.len() - 1]))).collect(),
            wait: counter
                .and_then(|it| inner.iter().rfind(|&&at| advice::count_at(machine, at, it).is_some()))
                .map(|&at| line_of(at)),
            counter: counter.map(|it| rules.counters[it].name.clone()),
            repair: advice::repair(machine, hazard),
            hint: advice::missing_constraint(machine, hazard),
            launch: None,
            needs_xnack: rule.needs_xnack,
            source: rule.source.clone(),
            register,
        }
    }
}

/// What there is to say of an instruction on a hazard's path, given the one that runs next.
fn passing(machine: &Machine, hazard: &Hazard, index: usize, next: usize) -> Option<String> {
    let inst = &machine.function.insts[index];
    if inst.is(Trait::Branch) && !inst.is(Trait::NoFallThrough) {
        return Some(if next == index + 1 { "the path falls through" } else { "the path takes this branch" }.into());
    }
    let counter = hazard.cause.track()?.own.counter(machine.rules);
    Some(format!(
        "{} lets it stay pending",
        counts_text(&[(counter, advice::count_at(machine, index, counter)?)], machine.rules)
    ))
}
