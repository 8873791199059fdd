//! Turns the spec's files into the [`Rules`] of one target.

use super::class::Class;
use super::code::Code;
use super::compile::{Compiler, NO_WAIT};
use super::entries::*;
use super::expr::Operator;
use super::file::{self, Case, File, Level, Text};
use super::ids::{CounterId, EventId, QueueId, RuleId, Test};
use super::pass::Pass;
use super::rules::Rules;
use super::select::Selector;
use crate::error::quote;
use crate::{Field, Opcode, Result, Target};
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError};
use strum::VariantArray;

/// How many `Rules` have been made.
static RESOLVED: AtomicU64 = AtomicU64::new(0);

struct Resolver {
    compiler: Compiler,
    tests: IndexVec<Test, Code>,
    by_text: FxHashMap<String, Test>,
    counters: IndexVec<CounterId, Counter>,
    events: IndexVec<EventId, Event>,
}

/// The rules of `target`. With `open`, features count as possibly on and possibly off, which only the lint can use.
pub(super) fn resolve(file: &Arc<File>, target: &Target, open: bool) -> Result<Rules> {
    let compiler = Compiler::new(file.clone(), target, open)?;
    let (tests, by_text, counters, events) = Default::default();
    let mut resolver = Resolver { compiler, tests, by_text, counters, events };
    let waits = resolver.waits(file)?;
    resolver.events(file)?;
    let mut hint = target.hint();
    hint.set("xnack", false);
    let mut without_xnack = Compiler::new(file.clone(), &hint.target()?, open)?;
    let (mut rules, mut sequences, mut orderings) = (IndexVec::new(), IndexVec::new(), IndexVec::new());
    for rule in
        resolver.applying(&file.rule, |it| &it.on)?.into_iter().filter(|it| open || it.level != Some(Level::Off))
    {
        for case in resolver.applying(&rule.cases(), |it| &it.on)? {
            match (&case.pending, &case.before, &case.consumer) {
                (Some(pending), Some(before), None) => {
                    _ = orderings.push(resolver.ordering(rules.next_idx(), case, pending, before)?)
                }
                (None, None, Some(consumer)) => {
                    _ = sequences.push(resolver.sequence(rules.next_idx(), rule, case, consumer)?)
                }
                _ => return Err(rule.name.error("a rule needs either `consumer`, or both `pending` and `before`")),
            }
        }
        let file::Rule { name, family, level, about, source, pass, builtin, .. } = rule.clone();
        let (family, level) = (family.unwrap_or_default(), level.unwrap_or_default());
        let [about, source] = [about, source].map(Option::unwrap_or_default);
        let (pass, needs_xnack) = (pass.unwrap_or(Pass::of(family)), !without_xnack.applies(&rule.on)?);
        rules.push(Rule { name: name.as_str().to_owned(), family, level, about, source, pass, builtin, needs_xnack });
    }
    let (mut lds, mut halves, mut unmodelled) = (Vec::new(), Vec::new(), Vec::new());
    for entry in resolver.applying(&file.lds, |it| &it.on)? {
        let file::Lds { copy, in_order, per_wave, .. } = *entry;
        let bytes = entry.address.first().map(|_| entry.bytes.clone().unwrap_or("1".into()));
        let extent = bytes.into_iter().chain(entry.address.iter().cloned()).collect();
        let (is, touches) = (resolver.test(&entry.is)?, entry.touches.unwrap_or(true));
        lds.push(LdsAccess { is, touches, copy, in_order, per_wave, extent });
    }
    for half in resolver.applying(&file.half, |it| &it.on)? {
        halves.push(Half { is: resolver.test(&half.is)?, regs: selector(&half.regs)?, is_high: half.high });
    }
    for entry in resolver.applying(&file.unmodelled, |it| &it.on)? {
        unmodelled.push(Unmodelled { is: resolver.test(&entry.is)?, reason: entry.reason.clone() });
    }
    let classes = Class::VARIANTS.iter().map(|class| resolver.compiler.text(&<&str>::from(class).into()));
    let classes = classes.collect::<Result<_>>()?;
    for name in file.classes.keys() {
        resolver.compiler.text(&name.as_str().into())?;
    }
    let modifier = |(word, it): (&String, &file::Modifier)| {
        Ok((word.clone(), Modifier { field: field(&it.field)?, bits: it.bits, shift: it.shift, pins: it.pins }))
    };
    let Resolver { compiler, tests, counters, events, .. } = resolver;
    Ok(Rules {
        target: target.clone(),
        family: file.family[compiler.family].name.as_str().to_owned(),
        modifiers: file.modifiers.iter().map(modifier).collect::<Result<_>>()?,
        plans: (0..Opcode::count()).map(|_| OnceLock::new()).collect(),
        relatives: Default::default(),
        counters,
        waits,
        events,
        rules,
        sequences,
        orderings,
        definitions: Default::default(),
        serial: RESOLVED.fetch_add(1, Ordering::Relaxed),
        lds,
        classes,
        halves,
        unmodelled,
        tests,
        compiler,
    })
}

impl Rules {
    /// The rules that the same spec gives another target.
    pub(crate) fn for_target(&self, target: &Target) -> Result<Arc<Rules>> {
        let mut known = self.relatives.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(target) {
            known.insert(target.clone(), Arc::new(resolve(&self.compiler.file, target, false)?));
        }
        Ok(known[target].clone())
    }
}

fn selector(text: &Text) -> Result<Selector> {
    Selector::parse(text.as_str().split_whitespace()).map_err(|cause| text.error(cause))
}

fn field(text: &Text) -> Result<Field> {
    text.as_str().parse().map_err(|_| text.error(format!("unknown field {}", quote(text.as_str()))))
}

/// The count that `pieces` of `field` spell.
fn count_code(field: Field, pieces: &[[u8; 2]]) -> Code {
    let with = |operator, code, number: i64| Code::binary(operator, code, Code::Const(number));
    pieces.iter().rev().fold(Code::Const(0), |higher, &[first, width]| {
        let piece = with(Operator::BitAnd, with(Operator::Shr, Code::Field(field), first.into()), (1 << width) - 1);
        Code::binary(Operator::BitOr, with(Operator::Shl, higher, width.into()), piece)
    })
}

impl Resolver {
    fn applying<'e, T>(&mut self, entries: &'e [T], on: fn(&T) -> &Option<Text>) -> Result<Vec<&'e T>> {
        let keep = |entry| self.compiler.applies(on(entry)).map(|yes| yes.then_some(entry)).transpose();
        entries.iter().filter_map(keep).collect()
    }

    fn test(&mut self, text: &Text) -> Result<Test> {
        if let Some(&test) = self.by_text.get(text.as_str()) {
            return Ok(test);
        }
        if self.tests.len() >= usize::from(u16::MAX) / 2 {
            return Err(text.error("the spec has too many expressions"));
        }
        let code = self.compiler.text(text)?;
        let test = self.tests.push(code);
        self.by_text.insert(text.as_str().to_owned(), test);
        Ok(test)
    }

    fn test_or(&mut self, text: &Option<Text>, default: &str) -> Result<Test> {
        self.test(text.as_ref().unwrap_or(&default.into()))
    }

    fn counter(&self, name: &str) -> Option<CounterId> {
        self.counters.position(|counter| counter.name == name)
    }

    /// Those of the named counters that this target has.
    fn counters_among(&self, names: &[Text]) -> Result<Vec<CounterId>> {
        let exists = |name: &Text| self.compiler.file.wait.iter().any(|wait| wait.counts.contains_key(name.as_str()));
        match names.iter().find(|name| !exists(name)) {
            Some(name) => Err(name.error(format!("unknown counter {}", quote(name.as_str())))),
            None => Ok(names.iter().filter_map(|name| self.counter(name.as_str())).collect()),
        }
    }

    fn waits(&mut self, file: &File) -> Result<Vec<WaitForm>> {
        let entries = self.applying(&file.wait, |it| &it.on)?;
        for (entry, (name, pieces)) in entries.iter().flat_map(|it| it.counts.iter().map(move |count| (it, count))) {
            let width: u32 = pieces.iter().map(|piece| u32::from(piece[1])).sum();
            if !(1..=7).contains(&width) || pieces.iter().any(|&[first, width]| first > 16 - width) {
                return Err(entry.name.error(format!("{name} needs 1 to 7 bits, within the low 16")));
            }
            if self.counters.len() == 64 {
                return Err(entry.name.error("a target may have at most 63 counters"));
            } else if self.counter(name).is_none() {
                self.counters.push(Counter { name: name.clone(), capacity: (1 << width) - 1, count: Test::new(0) });
            }
        }
        let mut counts = vec![Code::Const(NO_WAIT); self.counters.len()];
        let mut forms = Vec::new();
        for entry in entries {
            let class = entry.is.as_ref().or(entry.opcode.as_ref());
            let mut is = self.compiler.text(class.ok_or_else(|| entry.name.error("a wait needs `opcode` or `is`"))?)?;
            let source = entry.field.as_ref().map_or(Ok(Field::Simm16), field)?;
            let when = self.compiler.text(entry.when.as_ref().unwrap_or(&"1".into()))?;
            is = Code::binary(Operator::And, is, when);
            for (at, counter) in self.counters.iter().enumerate() {
                let drained = entry.drains.iter().any(|name| ["*", &counter.name].contains(&name.as_str()));
                let (is, count) = match entry.counts.get(&counter.name) {
                    Some(pieces) => {
                        (Code::binary(Operator::And, is.clone(), Code::Has(source)), count_code(source, pieces))
                    }
                    None if drained => (is.clone(), Code::Const(0)),
                    None => continue,
                };
                counts[at] = Code::choice(is, count, counts[at].clone());
            }
            if let Some(name) = &entry.opcode {
                let opcode = Opcode::named(name.as_str()).ok_or_else(|| name.error("unknown opcode"))?;
                let counts = entry.counts.iter().filter_map(|(name, bits)| Some((self.counter(name)?, bits.clone())));
                forms.push(WaitForm { opcode, counts: counts.collect(), prefix: entry.prefix.clone() });
            }
        }
        for (at, count) in counts.into_iter().enumerate() {
            self.compiler.define_wait(&self.counters[at].name, count.clone());
            self.counters[at].count = self.tests.push(count);
        }
        Ok(forms)
    }

    fn events(&mut self, file: &File) -> Result<()> {
        let mut queues: Vec<(&str, CounterId)> = Vec::new();
        for entry in self.applying(&file.event, |it| &it.on)? {
            let &[counter, ..] = &self.counters_among(&entry.counter)?[..] else {
                let name = self.compiler.target.processor().name;
                return Err(entry.name.error(format!("{name} has none of this event's counters")));
            };
            if self.events.len() == 64 {
                return Err(entry.name.error("a target may have at most 64 events"));
            }
            let queue = entry.queue.as_deref().map(|name| {
                queues.push((name, counter));
                QueueId::new(queues.iter().position(|&known| known == (name, counter)).unwrap_or_default())
            });
            let event = Event {
                name: entry.name.as_str().to_owned(),
                is: self.test(&entry.is)?,
                counter,
                queue,
                disorders: self.test_or(&entry.disorders, "0")?,
                results: entry.results.as_ref().map(selector).transpose()?,
                sources: entry.sources.as_ref().map(selector).transpose()?,
                against: self.test_or(&entry.against, "1")?,
                overwrite_free: self.test_or(&entry.overwrite_free, "0")?,
                overwrite_disputed: self.test_or(&entry.overwrite_disputed, "0")?,
                ends: self.test_or(&entry.ends, "0")?,
                interlocked: self.test_or(&entry.interlocked, "0")?,
                follows: entry.follows,
                is_access: !entry.follows && !entry.registers_only,
                outlives_calls: entry.outlives_calls,
            };
            self.events.push(event);
        }
        Ok(())
    }

    fn ordering(&mut self, rule: RuleId, case: &Case, pending: &Text, before: &Text) -> Result<OrderingObligation> {
        let counters = case.counters.as_deref().map(|names| self.counters_among(names)).transpose()?;
        let exists = |name: &&Text| self.compiler.file.event.iter().any(|event| event.name.as_str() == name.as_str());
        if let Some(name) = case.events.iter().flatten().find(|name| !exists(name)) {
            return Err(name.error(format!("unknown event {}", quote(name.as_str()))));
        }
        let is_meant = |event: &Event| {
            case.events.as_ref().map_or(event.is_access, |names| names.iter().any(|name| name.as_str() == event.name))
                && counters.as_ref().is_none_or(|counters| counters.contains(&event.counter))
                && !(case.skip_outliving == Some(true) && event.outlives_calls)
        };
        Ok(OrderingObligation {
            rule,
            events: self.events.indices().filter(|&id| is_meant(&self.events[id])).collect(),
            pending: self.test(pending)?,
            before: self.test(before)?,
            until: self.test_or(&case.until, "0")?,
            same: case.same.as_ref().map(|text| self.test(text)).transpose()?,
            from_caller: case.from_caller.unwrap_or(false),
        })
    }

    fn step(&mut self, rule: &file::Rule, step: &file::Step) -> Result<Step> {
        let forever = FOREVER.to_string().as_str().into();
        let needs = step.needs.as_ref().map(|needs| if needs.as_str() == "forever" { &forever } else { needs });
        Ok(Step {
            is: self.test(step.is.as_ref().ok_or_else(|| rule.name.error("each step of a rule needs `is`"))?)?,
            or_is: self.test_or(&step.or_is, "0")?,
            regs: step.regs.as_ref().map(selector).transpose()?,
            matching: step.r#match.unwrap_or_default(),
            needs: needs.map(|needs| self.test(needs)).transpose()?,
            ends: self.test_or(&step.ends, "0")?,
            overwritten_by: self.test_or(&step.overwritten_by, "0")?,
            slack: self.test_or(&step.slack, "0")?,
        })
    }

    fn sequence(&mut self, id: RuleId, rule: &file::Rule, case: &Case, consumer: &file::Step) -> Result<Sequence> {
        let written: Vec<&file::Step> = case.producer.iter().chain(case.via.iter().flatten()).collect();
        let has_regs = case.producer.as_ref().is_some_and(|producer| producer.regs.is_some());
        if let Some(regs) = written.iter().chain([&consumer]).find_map(|it| it.regs.as_ref()).filter(|_| !has_regs) {
            return Err(regs.error("these registers have nothing to match, as the producer has no `regs`"));
        }
        if written.len() > 8 {
            return Err(rule.name.error("a rule may have at most 8 steps"));
        }
        let key = case.same.as_ref().or(case.differs.as_ref()).map(|text| self.test(text)).transpose()?;
        Ok(Sequence {
            rule: id,
            steps: written.iter().map(|step| self.step(rule, step)).collect::<Result<_>>()?,
            consumer: self.step(rule, consumer)?,
            counts: self.test_or(&case.counts, "wait_states")?,
            key: key.map(|key| (key, case.same.is_some())),
            repair: self.repair(rule, &case.repair.clone().unwrap_or_default())?,
        })
    }

    fn repair(&mut self, rule: &file::Rule, repair: &file::Repair) -> Result<Repair> {
        Ok(match repair {
            file::Repair { pad: Some(text), .. } => Repair::Pad(text.as_str().to_owned()),
            file::Repair { wait: Some(counts), .. } => {
                let count = |(name, &count): (&String, &u8)| match self.counter(name) {
                    Some(counter) => Some(Ok((counter, count))),
                    None => {
                        self.counters_among(&[name.as_str().into()]).err().map(|it| Err(rule.name.error(it.cause())))
                    }
                };
                Repair::Wait(counts.iter().filter_map(count).collect::<Result<_>>()?)
            }
            file::Repair { insert: Some(lines), borrow, after_producer, .. } => Repair::Insert {
                lines: lines.iter().map(|line| line.as_str().to_owned()).collect(),
                borrow: borrow.as_ref().map(field).transpose()?,
                after_producer: after_producer.unwrap_or(false),
            },
            file::Repair { field: Some(text), .. } => Repair::Lower(field(text)?),
            file::Repair { cpol: Some(text), .. } => Repair::Cpol(self.test(text)?),
            file::Repair { swap: Some(text), .. } => Repair::Swap(field(text)?),
            _ => Repair::Nops,
        })
    }
}
