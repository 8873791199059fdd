//! FileCheck patterns. That of a hazard takes any cure that is strong enough; that of a twin takes no addition.

use super::program::{Line, Program};
use super::samples::{Op, Samples};
use super::scenario::Scenario;
use itertools::Itertools;
use waitless_ir::spec::{Counts, WaitForm};
use waitless_ir::{Class, Field, Inst, Ordering, Role, Rules, Value};
use waitless_verify::counts_text;

/// The most wait states that a release of LLVM puts into one `s_nop`.
const NOP_LENGTHS: [u8; 2] = [8, 16];
/// What a compiler adds to mend a hazard.
const ADDITIONS: &str = "{{S_NOP|V_NOP|S_WAIT}}";

/// What ends a scenario's hazard.
pub enum Cure {
    /// This many wait states, which these instructions give.
    Nops(u8, Vec<Op>),
    /// These counts, which these instructions wait for.
    Wait(Counts, Vec<Op>),
    Insert(Vec<Op>),
    /// This consumer, which differs from the scenario's in one field.
    Change(Field, Op),
}

impl Cure {
    pub fn describe(&self, rules: &Rules) -> String {
        let written = |op: &Op| format!("`{}`", op.inst.to_asm(rules).unwrap_or_else(|_| op.text.clone()));
        match self {
            Cure::Nops(1, _) => "1 more wait state".to_owned(),
            Cure::Nops(count, _) => format!("{count} more wait states"),
            Cure::Wait(counts, _) => format!("a wait for {}", counts_text(counts, rules)),
            Cure::Insert(ops) => {
                ops.iter().map(written).dedup_with_count().map(|(count, text)| format!("{count} {text}")).join(", ")
            }
            Cure::Change(_, op) => format!("the consumer to be {}", written(op)),
        }
    }
}

/// An instruction's part in the name of a test.
pub fn name_of(op: &Op) -> String {
    let memory = op.inst.memory.as_ref();
    let order =
        memory.filter(|it| it.ordering != Ordering::Plain).map(|it| format!("_{:?}_{:?}", it.ordering, it.scope));
    let order = order.or(memory.filter(|it| it.volatile).map(|_| "_volatile".to_owned()));
    (op.inst.opcode.stem.trim_end_matches("_B32").to_owned() + &order.unwrap_or_default()).to_lowercase()
}

/// The start of an instruction's line, up to its opcode, which no pass changes.
fn head(op: &Op, program: &Program) -> String {
    let text = program.text_of(op);
    let start = text.find(" = ").map_or(0, |at| at + 3);
    text[..start + text[start..].find(' ').unwrap_or(text.len() - start)].to_owned()
}

/// Whether an instruction is still there after the passes.
fn stays(op: &Op, rules: &Rules) -> bool {
    !rules.meaning(&op.inst).is(Class::Lowered)
}

/// A pattern for one of these numbers. Runs that share their tens become a class of digits.
fn one_of(values: impl IntoIterator<Item = i64>) -> String {
    let sorted = values.into_iter().sorted().dedup().collect_vec();
    let run = |run: &[i64]| match run {
        [first, .., last] => {
            format!("{}[{}-{}]", (first / 10).to_string().trim_start_matches('0'), first % 10, last % 10)
        }
        _ => run[0].to_string(),
    };
    let runs = sorted.chunk_by(|&this, &next| this >= 0 && next == this + 1 && next % 10 != 0).map(run).collect_vec();
    if runs.len() == 1 { runs.concat() } else { format!("({})", runs.join("|")) }
}

/// At least `missing` wait states after the `standing` ones of the input, however a release divides them.
pub fn nops(standing: &[u8], missing: u8) -> String {
    let total = standing.iter().sum::<u8>() + missing;
    let run = |lengths: &[u8], least: u8| {
        let last = format!("S_NOP {}", one_of(i64::from(least) - 1..NOP_LENGTHS[1].into()));
        lengths.iter().map(|length| format!("S_NOP {}", length - 1)).chain([last]).join("[[:space:]]+")
    };
    let divided = |before: &[u8], left: u8, most: u8| {
        run(&[before, &vec![most; usize::from((left - 1) / most)]].concat(), (left - 1) % most + 1)
    };
    let ways = NOP_LENGTHS.iter().flat_map(|&most| [divided(standing, missing, most), divided(&[], total, most)]);
    format!("{{{{({})$}}}}", ways.unique().join("|"))
}

/// A wait that is as strong as `wait` or stronger. Each counter that it leaves out may be waited for fully or not at all.
pub fn wait(wait: &Inst, other_way: Option<&str>, rules: &Rules) -> String {
    let needed = rules.meaning(wait).waits();
    let names = |form: &WaitForm, counter| form.counts.iter().any(|&(own, ..)| own == counter);
    let forms = rules.waits.iter().filter(|form| needed.iter().all(|&(counter, _)| names(form, counter)));
    let pattern = |form: &WaitForm| {
        let others = form.counts.iter().map(|&(counter, ..)| (counter, 0));
        let others = others.filter(|&(counter, _)| needed.iter().all(|&(own, _)| own != counter)).collect_vec();
        let with = others.iter().copied().powerset().filter(|set| set.len() <= 1 || set.len() == others.len());
        let own = needed.iter().map(|&(counter, count)| (0..=count).map(move |count| (counter, count)));
        let own = own.multi_cartesian_product();
        let values = own.cartesian_product(with.collect_vec()).map(|(own, with)| form.encode(&[own, with].concat()));
        // Releases differ in whether they print the sign bit as a sign, and in the value of bits without a meaning.
        let unused = if form.counts.len() > 3 { 0xffff & !form.encode(&[]) } else { 0 };
        let values = values.flat_map(|value| [value, (value as i16).into(), value | unused]);
        format!("{} {}{}", form.opcode.name, if form.opcode.slots.len() > 1 { ".*, " } else { "" }, one_of(values))
    };
    format!("{{{{({})$}}}}", forms.map(pattern).chain(other_way.map(str::to_owned)).join("|"))
}

/// A pattern for the consumer when a field of its own does the waiting, if one can.
fn waiting_itself(consumer: &Op, counts: &Counts, rules: &Rules) -> Option<String> {
    let mut inst = consumer.inst.clone();
    inst.operands.iter_mut().find(|it| it.field == Field::Waitvsrc)?.value = Value::Imm(0);
    let own = rules.meaning(&inst).waits();
    counts.iter().all(|count| own.contains(count)).then_some(inst.to_mir(rules).ok()?.replace('$', r"\$"))
}

/// An inserted instruction. A cache operation may have any scope that ends the hazard.
fn inserted(samples: &Samples, scenario: &Scenario, op: &Op) -> String {
    let last = scenario.sequence(samples).and_then(|it| it.steps.last()).filter(|_| op.inst.opcode.has(Field::Cpol));
    let ends = |&bits: &i64| {
        let mut inst = op.inst.clone();
        inst.set_imm(Field::Cpol, bits);
        last.is_some_and(|step| samples.rules.meaning(&inst).is(step.ends))
    };
    match (0..32).filter(ends).collect_vec() {
        scopes if scopes.is_empty() || scopes.len() == 32 => op.inst.opcode.name.to_owned(),
        scopes => format!("{} {{{{{}}}}},", op.inst.opcode.name, one_of(scopes)),
    }
}

/// The consumer with any value in a field that ends the hazard.
fn changed(samples: &Samples, scenario: &Scenario, field: Field, cured: &Op) -> Option<String> {
    const PLACE: i64 = 987_654;
    let with = |value| {
        let mut inst = cured.inst.clone();
        inst.set_imm(field, value);
        inst
    };
    let text = |inst: &Inst| {
        Some(inst.to_mir(&samples.rules).ok()?.split(" ::").next()?.split(", implicit").next()?.to_owned())
    };
    let Some(least) = cured.inst.imm(field) else {
        return Some(format!("CHECK-NOT: {}", text(&scenario.consumer().inst)?));
    };
    let consumer = &scenario.sequence(samples)?.consumer;
    let is_cured =
        |&value: &i64| value == least || field == Field::Cpol && !samples.rules.meaning(&with(value)).is(consumer.is);
    let marked = text(&with(PLACE))?;
    let (head, _) = marked.split_once(&PLACE.to_string())?;
    Some(format!("CHECK: {head}{{{{{}}}}},", one_of((0..32).filter(is_cured))))
}

pub fn of_hazard(
    samples: &Samples,
    scenario: &Scenario,
    program: &Program,
    gap: &[Line],
    cure: &Cure,
) -> Option<Vec<String>> {
    let rules = &samples.rules;
    let check = |op: &Op| stays(op, rules).then(|| format!("CHECK: {}", head(op, program)));
    let is_label = |line: &Line| matches!(line, Line::Label(_));
    let is_loop = matches!(program.lines[0], Line::Label(_));
    // In a loop the cure may stand on either side of the back edge, so its place is left open.
    let mut checks = scenario.before.iter().filter(|_| !is_loop).filter_map(check).collect_vec();
    match cure {
        Cure::Nops(missing, _) => {
            let length = |line: &Line| match line {
                Line::Op(op) if op.inst.plays(Role::Nop) => Some(samples.value(Class::WaitStates, op) as u8),
                _ => None,
            };
            // A nop on a longer arm must not pass for the cure.
            if let Some(Line::Label(join)) = gap.last().filter(|_| gap.iter().any(|line| length(line).is_some())) {
                checks.push(format!("CHECK: bb.{}:", program.block(*join)));
            }
            let standing = gap.iter().filter(|_| !gap.iter().any(is_label)).filter_map(length).collect_vec();
            checks.push(format!("CHECK: {}", nops(&standing, *missing)));
        }
        Cure::Wait(counts, ops) => {
            let own = waiting_itself(scenario.consumer(), counts, rules);
            checks.extend(ops.iter().map(|op| format!("CHECK-DAG: {}", wait(&op.inst, own.as_deref(), rules))));
            if own.is_some() {
                return Some(checks);
            }
        }
        // A compiler may as well change the producer into the cure.
        Cure::Insert(ops) if scenario.before.last().is_some_and(|it| it.inst.opcode == ops[0].inst.opcode) => {
            checks = vec![format!("CHECK: {}", ops[0].text)];
        }
        Cure::Insert(ops) => {
            let standing =
                gap.iter().filter(|line| matches!(line, Line::Op(op) if op.inst.opcode == ops[0].inst.opcode));
            let all = std::iter::repeat_n(&ops[0], standing.count()).chain(ops);
            let line = |op: &Op| inserted(samples, scenario, op);
            checks.extend(all.map(line).dedup_with_count().map(|(count, line)| match count {
                1 => format!("CHECK: {line}"),
                _ => format!("CHECK-COUNT-{count}: {line}"),
            }));
        }
        Cure::Change(field, cured) => return Some([checks, vec![changed(samples, scenario, *field, cured)?]].concat()),
    }
    checks.extend(scenario.after.iter().filter(|_| !is_loop).find_map(check));
    Some(checks)
}

/// Every instruction of the program, with nothing added between two of them.
pub fn of_twin(program: &Program, rules: &Rules) -> Vec<String> {
    let (mut checks, mut follows) = (Vec::new(), false);
    for line in &program.lines {
        let Line::Op(op) = line else {
            follows = false;
            continue;
        };
        if !follows && !checks.is_empty() {
            checks.push(format!("CHECK-NOT: {ADDITIONS}"));
        }
        let is_filler = rules.wait_form(&op.inst).is_some() || op.inst.plays(Role::Nop);
        let text = if is_filler { format!("{}{{{{$}}}}", op.text) } else { head(op, program) };
        checks.push(format!("CHECK{}: {text}", if follows { "-NEXT" } else { "" }));
        follows = true;
    }
    // A compiler may release registers before the end, which is no concern of these tests.
    let is_plain_end =
        program.ops().tail(2).all(|op| op.inst.opcode.role != Role::Nop && rules.wait_form(&op.inst).is_none());
    checks.pop_if(|last| is_plain_end && last == "CHECK-NEXT: S_ENDPGM");
    checks
}
