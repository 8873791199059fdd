//! Says why a compiler fails a test, from which of its neighbours it passes.

use super::case::Test;
use super::trial::Outcome;
use itertools::Itertools;

/// The two things in which the tests of one rule differ.
#[derive(Clone, Debug)]
pub struct Topic {
    /// A name for its instructions.
    subject: String,
    /// What stands between them or around them, unless they simply follow each other.
    setting: Option<Cause>,
}

/// What failing tests have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    /// One word of a path.
    pub name: String,
    about: String,
    /// Whether there is no output to find fault with.
    is_refusal: bool,
}

impl Topic {
    /// `setting` is empty where the instructions simply follow each other.
    pub fn new(subject: &str, setting: &str, about: &str) -> Topic {
        let about = format!("It fails only in this setting. {about}");
        Topic { subject: subject.into(), setting: (!setting.is_empty()).then(|| Cause::new(setting, about)) }
    }
}

impl Cause {
    fn new(name: &str, about: String) -> Cause {
        Cause { name: name.replace('_', "-"), about, is_refusal: false }
    }

    /// The reason for a failure, given what the compiler does wrong in any test of the group.
    pub fn explaining(&self, wrong: &str) -> String {
        if self.is_refusal { self.about.clone() } else { format!("{wrong} {}", self.about) }
    }
}

/// For each test, the cause of its failure. A setting is the cause only if the instructions pass without it.
pub fn causes(tests: &[Test], outcomes: &[Outcome]) -> Vec<Option<Cause>> {
    let plain = tests.iter().zip(outcomes).filter(|(test, _)| test.topic.setting.is_none());
    let failing = plain.clone().filter(|(_, it)| matches!(it, Outcome::Fails)).map(|(test, _)| &test.topic.subject);
    let failing = failing.collect_vec();
    let is_whole_rule = failing.len() > 1 && failing.len() == plain.count();
    let refusals = outcomes.iter().filter_map(|it| if let Outcome::Refused(why) = it { Some(why) } else { None });
    let refusals = refusals.unique().collect_vec();
    let cause = |(Test { topic, .. }, outcome): (&Test, &Outcome)| match outcome {
        Outcome::Passes(_) => None,
        Outcome::Refused(why) => {
            let name = format!("no-output-{}", refusals.iter().position(|it| *it == why)? + 1);
            Some(Cause { is_refusal: true, ..Cause::new(&name, why.clone()) })
        }
        Outcome::Fails => topic.setting.clone().filter(|_| !failing.contains(&&topic.subject)).or_else(|| {
            Some(match is_whole_rule {
                true => Cause::new("whole-rule", "It fails whichever instructions take part.".into()),
                false => Cause::new(&topic.subject, format!("It fails for the instructions of {}.", topic.subject)),
            })
        }),
    };
    tests.iter().zip(outcomes).map(cause).collect()
}
