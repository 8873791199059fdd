//! Proves rewrite rules, from the text that the search applies.
//!
//! Numbers are bit-vectors, and an opcode means its formula in the spec. A memory maps addresses to bytes. A rule holds
//! if its sides are equal in every lane wherever its facts do, and it touches no word that it has not found touched.

use super::proof::{Answer, Job, Model, Proof, ask_of};
use crate::Verdict;
use crate::symbolic::operate;
use itertools::Itertools;
use std::rc::Rc;
use std::sync::Arc;
use waitless_ir::rewrite::{LONGEST_RUN, Operation, Pattern, RewriteRule, Sort};
use waitless_ir::semantics::{Node, WORD};
use waitless_ir::{Result, Rules};
use z3::FuncDecl;
use z3::ast::{BV, Bool};

fn number(value: u64) -> BV {
    BV::from_u64(value, 64)
}

/// The byte at each address.
type Memory = Rc<dyn Fn(&BV) -> BV>;

/// Words that lie one after another.
#[derive(Clone)]
struct Span {
    /// Its kind, its memory and the width of its addresses, which must be the same for two spans to be compared.
    place: (Pattern, Pattern, u64),
    memory: Memory,
    address: BV,
    length: BV,
}

impl Span {
    fn address(&self, word: &BV) -> BV {
        self.address.bvadd(word.bvshl(number(2))).bvand(number(self.place.2))
    }

    fn touches(&self, address: &BV) -> Bool {
        let distance = address.bvsub(&self.address).bvand(number(self.place.2));
        distance.bvand(number(3)).eq(number(0)) & distance.bvlshr(number(2)).bvult(&self.length)
    }
}

/// The addresses of the bytes of a word, which wrap around beyond `most`.
fn bytes(address: &BV, most: u64) -> impl DoubleEndedIterator<Item = BV> {
    (0..4).map(move |byte| address.bvadd(number(byte)).bvand(number(most)))
}

fn any_memory(name: String) -> Memory {
    let bytes = FuncDecl::new(name, &[&z3::Sort::bitvector(64)], &z3::Sort::bitvector(8));
    Rc::new(move |at| bytes.apply(&[at]).as_bv().expect("a memory holds bytes"))
}

fn load(memory: &Memory, address: &BV, most: u64) -> BV {
    bytes(address, most).rev().fold(BV::from_u64(0, 32), |word, at| word.concat(memory(&at)))
}

fn store(memory: Memory, address: &BV, word: BV, most: u64) -> Memory {
    let written = bytes(address, most).zip([0, 8, 16, 24]).collect_vec();
    Rc::new(move |at| {
        written.iter().fold(memory(at), |older, (own, bit)| own.eq(at).ite(&word.extract(bit + 7, *bit), &older))
    })
}

/// The words that an access moves.
#[derive(Clone)]
struct Run {
    length: BV,
    word: Rc<dyn Fn(&BV) -> BV>,
}

/// Gives the patterns of one side of a rule their values.
struct Encoder<'r> {
    rule: &'r RewriteRule,
    rules: &'r Rules,
    /// That each run has a length that one can have, and that no more of it is taken than it has.
    in_range: Vec<Bool>,
    spans: Vec<Span>,
    /// Names the values that the hardware leaves open.
    side: &'static str,
    open: usize,
}

fn most_address(operation: Operation) -> u64 {
    if matches!(operation, Operation::Load64 | Operation::Store64 | Operation::Span64) { u64::MAX } else { WORD }
}

impl<'r> Encoder<'r> {
    fn new(rule: &'r RewriteRule, rules: &'r Rules, side: &'static str) -> Self {
        Encoder { rule, rules, in_range: Vec::new(), spans: Vec::new(), side, open: 0 }
    }

    /// A variable's name in a query, which holds nothing of the user's text.
    fn name(&self, variable: &str) -> String {
        format!("x{}", self.rule.sorts.0.keys().position(|it| it == variable).unwrap_or_default())
    }

    /// A variable that is a number. It can still take every value that its facts allow, in a form that spares z3 from
    /// reasoning about adders and multipliers: an address as a distance from the first, and a small number as few bits.
    fn variable(&self, name: &str) -> Option<BV> {
        let sort = *self.rule.sorts.0.get(name)?;
        let bits = [(Sort::Word, 32), (Sort::Wide, 64)].into_iter().find(|&(own, _)| own == sort)?.1;
        let bound = |fact: &Pattern| match fact {
            Pattern::Apply(Operation::Less, sides) => match &sides[..] {
                [Pattern::Variable(own), Pattern::Apply(Operation::Number(bound), _)] if own == name => {
                    Some(bound.saturating_sub(1).max(1).ilog2() + 1)
                }
                _ => None,
            },
            _ => None,
        };
        let needed = self.rule.facts().filter_map(bound).fold(bits, u32::min);
        let addresses = self.rule.from.iter().flat_map(Pattern::parts).filter_map(|part| match part {
            Pattern::Apply(Operation::Load | Operation::Load64 | Operation::Store | Operation::Store64, arguments) => {
                arguments.get(1)
            }
            Pattern::Apply(Operation::Span | Operation::Span64, arguments) => arguments.get(2),
            _ => None,
        });
        let addresses =
            addresses.filter_map(|it| if let Pattern::Variable(own) = it { Some(own) } else { None }).collect_vec();
        let own = BV::new_const(self.name(name), needed).zero_ext(bits - needed);
        let first = addresses
            .first()
            .filter(|&&first| first != name && needed == bits && addresses.iter().any(|it| *it == name));
        let first = first.and_then(|it| self.variable(it)).map(|it| it.extract(bits - 1, 0));
        Some(first.map_or(own.clone(), |first| first.bvadd(&own)).zero_ext(64 - bits))
    }

    fn sort(&self, pattern: &Pattern) -> Option<Sort> {
        match pattern {
            Pattern::Variable(name) => self.rule.sorts.0.get(name).copied(),
            Pattern::Apply(operation, _) => operation.signature(self.rules).map(|it| it.result),
        }
    }

    fn number(&mut self, pattern: &Pattern) -> Option<BV> {
        let (operation, arguments) = match pattern {
            Pattern::Variable(name) => return self.variable(name),
            Pattern::Apply(operation, arguments) => (*operation, &arguments[..]),
        };
        match (operation, arguments) {
            (Operation::Load | Operation::Load64, [memory, address]) => {
                return Some(load(&self.memory(memory)?, &self.number(address)?, most_address(operation)));
            }
            (Operation::Word, [run, at]) => {
                let (run, at) = (self.run(run)?, self.number(at)?);
                self.in_range.push(at.bvult(&run.length));
                return Some((run.word)(&at));
            }
            _ => {}
        }
        let arguments: Vec<BV> = arguments.iter().map(|it| self.number(it)).collect::<Option<_>>()?;
        self.open += 1;
        operation.signature(self.rules)?.formula?.fold(|node, parts: &[Option<BV>]| {
            let open = |at: usize| BV::new_const(format!("{}{}_{at}", self.side, self.open), 64);
            Some(match (node, &parts.iter().map(Option::as_ref).collect::<Option<Vec<_>>>()?[..]) {
                (Node::Const(value), _) => number(value),
                (Node::Var(at), _) => arguments.get(at).cloned().unwrap_or_else(|| open(at)),
                (Node::Select(..), &[condition, then, otherwise]) => condition.eq(number(0)).ite(otherwise, then),
                (Node::Binary(op, ..), &[left, right]) => operate(op, [left, right], 64),
                _ => return None,
            })
        })
    }

    fn memory(&mut self, pattern: &Pattern) -> Option<Memory> {
        match pattern {
            Pattern::Variable(name) => Some(any_memory(self.name(name))),
            Pattern::Apply(operation, arguments) => {
                let [memory, address, word] = &arguments[..] else { return None };
                Some(store(self.memory(memory)?, &self.number(address)?, self.number(word)?, most_address(*operation)))
            }
        }
    }

    fn span(&mut self, [kind, memory, address, length]: [&Pattern; 4], most: u64) -> Option<Run> {
        // A store changes what a memory holds, and not where it is.
        let first = memory.parts().into_iter().find(|it| matches!(it, Pattern::Variable(_)))?;
        let (place, length) = ((kind.clone(), first.clone(), most), self.number(length)?);
        let span = Span { place, memory: self.memory(memory)?, address: self.number(address)?, length: length.clone() };
        self.spans.push(span.clone());
        self.in_range.push(length.bvuge(number(1)));
        Some(Run { length, word: Rc::new(move |at| load(&span.memory, &span.address(at), most)) })
    }

    fn run(&mut self, pattern: &Pattern) -> Option<Run> {
        let run = match pattern {
            Pattern::Variable(name) => {
                let words = any_memory(self.name(name));
                let word = Rc::new(move |at: &BV| load(&words, &at.bvshl(number(2)), u64::MAX));
                Run { length: BV::new_const(self.name(name) + "length", 64), word }
            }
            Pattern::Apply(operation, arguments) => match (operation, &arguments[..]) {
                (Operation::Span | Operation::Span64, [kind, memory, address, length]) => {
                    self.span([kind, memory, address, length], most_address(*operation))?
                }
                (Operation::Spans, [kind, memory, address, length, second_address, second_length]) => {
                    let first = self.span([kind, memory, address, length], WORD)?;
                    let second = self.span([kind, memory, second_address, second_length], WORD)?;
                    let length = first.length.bvadd(&second.length);
                    let word = move |at: &BV| {
                        at.bvult(&first.length).ite(&(first.word)(at), &(second.word)(&at.bvsub(&first.length)))
                    };
                    Run { length, word: Rc::new(word) }
                }
                (Operation::Slice, [whole, start, length]) => {
                    let (whole, start, length) = (self.run(whole)?, self.number(start)?, self.number(length)?);
                    self.in_range.push(start.bvadd(&length).bvule(&whole.length));
                    Run { length, word: Rc::new(move |at| (whole.word)(&start.bvadd(at))) }
                }
                _ => return None,
            },
        };
        self.in_range.push(run.length.bvuge(number(1)) & run.length.bvule(number(LONGEST_RUN)));
        Some(run)
    }

    /// The length of a run and its word at `at`, or else the value of a number.
    fn values(&mut self, pattern: &Pattern, at: &BV) -> Option<[BV; 2]> {
        if self.sort(pattern)? != Sort::Run {
            return Some([number(1), self.number(pattern)?]);
        }
        self.run(pattern).map(|run| [run.length.clone(), (run.word)(at)])
    }
}

/// The values of the variables in a model, and of the two sides.
fn counterexample(found: &Encoder, Model(model): &Model, sides: Option<[&BV; 2]>) -> String {
    let value = |term: &BV| model.eval(term, true).and_then(|it| it.as_u64()).unwrap_or_default();
    let assignments =
        found.rule.sorts.0.keys().filter_map(|name| Some(format!("{name} = {:#x}", value(&found.variable(name)?))));
    let results =
        sides.map(|[from, to]| format!(": the left side is {:#x}, and the right side {:#x}", value(from), value(to)));
    format!("with {}{}", assignments.format(", "), results.unwrap_or_default())
}

fn prove(rule: &RewriteRule, rules: &Rules, proof: &mut Proof) -> Option<()> {
    let (mut found, mut made) = (Encoder::new(rule, rules, "from"), Encoder::new(rule, rules, "to"));
    let at = BV::new_const("word", 64);
    let from: Vec<[BV; 2]> = rule.from.iter().map(|it| found.values(it, &at)).collect::<Option<_>>()?;
    let to: Vec<[BV; 2]> = rule.to.iter().map(|it| made.values(it, &at)).collect::<Option<_>>()?;
    let mut stated = Encoder::new(rule, rules, "if");
    let facts: Vec<BV> = rule.facts().map(|it| stated.number(it)).collect::<Option<_>>()?;
    let given = Bool::and(&facts.iter().map(|it| it.eq(number(0)).not()).chain(found.in_range.clone()).collect_vec());

    let mut claims = vec![("a run is too long, or more of it is taken than it has", Bool::and(&made.in_range), None)];
    for span in &made.spans {
        let known = found.spans.iter().filter(|it| it.place == span.place).map(|it| it.touches(&span.address(&at)));
        let is_known = at.bvult(&span.length).implies(Bool::or(&known.collect_vec()));
        claims.push(("it touches a word that no access which it has found does", is_known, None));
    }
    for ([length, word], [new_length, new_word]) in from.iter().zip(&to) {
        let is_equal = length.eq(new_length) & at.bvult(length).implies(word.eq(new_word));
        claims.push(("its sides differ", is_equal, Some([word, new_word])));
    }
    // A solver that has never been pushed simplifies first, which products need.
    let ask = |formula: &Bool, keeps_script: bool| ask_of(&crate::smt::solver(), formula, keeps_script);
    let (step, keeps_scripts) = (rule.to_string(), proof.keeps_scripts);
    proof.not_vacuous(&step, ask(&given, keeps_scripts));
    for (failure, claim, sides) in claims.into_iter().skip(made.in_range.is_empty().into()) {
        if let Answer::Sat(model) = proof.record(&step, ask(&(&given & claim.not()), keeps_scripts)) {
            proof.refute(format!("{step} is false, as {failure} {}", counterexample(&found, &model, sides)));
            break;
        }
    }
    Some(())
}

/// One theorem for each name among some rules.
pub fn jobs(rewrites: &[RewriteRule], rules: &Arc<Rules>) -> Vec<Job<'static>> {
    let job = |instances: &[RewriteRule]| {
        let (instances, rules) = (instances.to_vec(), rules.clone());
        Job::new(format!("rewrite/{}", instances[0].name), move |proof| {
            proof.states(instances.iter().join("; "), "all values of its variables, in any active lane");
            for rule in &instances {
                prove(rule, &rules, proof).unwrap_or_else(|| proof.leave_open(format!("{rule} cannot be put to z3")));
            }
            Ok(())
        })
    };
    rewrites.chunk_by(|this, next| this.name == next.name).map(job).collect()
}

/// Proves some rules.
///
/// # Errors
/// At the first that is not proved, with a counterexample if it is false.
pub fn confirm(rewrites: &[RewriteRule], rules: &Arc<Rules>) -> Result<()> {
    for (job, instances) in jobs(rewrites, rules).iter().zip(rewrites.chunk_by(|this, next| this.name == next.name)) {
        let theorem = job.run();
        if theorem.verdict != Verdict::Safe {
            return Err(instances[0].error(format!(
                "the rule {} is refused: {}",
                instances[0].name,
                theorem.notes.join("; ")
            )));
        }
    }
    Ok(())
}
