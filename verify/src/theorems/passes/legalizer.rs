//! A model of si-memory-legalizer: [`legalize`], applied to what an instruction's memory operand says.
//!
//! The pass looks at one instruction at a time, so the step of the induction is one lowered instruction in a function
//! that starts with everything pending and goes on to access everything. The checker proves that function. What the
//! sequences guarantee between waves is the subject of the litmus theorems.

use super::program::{Choices, Shape, Size, value};
use super::{Example, Fault, Judge, Model};
use crate::theorems::memory::{Access, legalize};
use crate::theorems::proof::Proof;
use crate::theorems::terms::{Num, Table, Truth};
use crate::{Options, Verdict};
use itertools::{Itertools, iproduct};
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Block, Entry, Function, Inst, Memory, Ordering, Result, Rules, Scope, Site};

const PLAIN: [&str; 4] = ["load x", "store x 1", "load lds", "store lds 1"];
const GS_REGISTER: &str = "ds_add_gs_reg_rtn v[2:3], v1 offset:4 gds";

/// The rows of the table.
const IS_PROVED: i64 = 0;
const ADDED: i64 = 1;
const IS_ATOMIC: i64 = 2;

pub(super) struct Legalizer<'r> {
    rules: &'r Rules,
    /// Every kind of access. Those that ask for no order come first.
    insts: Vec<Inst>,
    unordered: usize,
}

/// Every atomic access and fence that LLVM IR can state, in the notation of the litmus tests.
pub fn atomics() -> impl Iterator<Item = (Access, Scope)> {
    let (loads, stores) = (["monotonic", "acquire", "seq_cst"], ["monotonic", "release", "seq_cst"]);
    let orderings = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"];
    let loads = iproduct!(["load x", "load lds"], loads);
    let stores = iproduct!(["store x 1", "store lds 1"], stores);
    let adds = iproduct!(["add x 1", "bump x 1", "add lds 1", "bump lds 1"], orderings);
    let texts = loads.chain(stores).chain(adds).chain(iproduct!(["fence"], orderings.into_iter().skip(1)));
    let accesses = texts.filter_map(|(access, ordering)| Access::parse(&format!("{access} {ordering}")));
    iproduct!(accesses, [Scope::Singlethread, Scope::Wavefront, Scope::Workgroup, Scope::Agent, Scope::System])
}

impl<'r> Legalizer<'r> {
    pub fn new(rules: &'r Rules) -> Result<Self> {
        let plain = PLAIN.into_iter().filter_map(Access::parse).map(|access| access.inst(1, Scope::System, rules));
        let mut insts: Vec<Inst> = plain.try_collect()?;
        insts.extend(
            Inst::parse(GS_REGISTER, rules)
                .ok()
                .filter(|it| rules.named_value("gs_register", Site::alone(it)) == Some(1)),
        );
        let unordered = insts.len();
        for (access, scope) in atomics() {
            insts.push(access.inst(0, scope, rules)?);
        }
        Ok(Legalizer { rules, insts, unordered })
    }

    /// An access without a memory operand is taken for the strongest atomic.
    fn lowered(&self, inst: &Inst, faults: &[Fault]) -> Result<Vec<Inst>> {
        let mut inst = inst.clone();
        if inst.memory.is_none() && faults.contains(&Fault::GsRegFence) {
            inst.memory =
                Some(Box::new(Memory { ordering: Ordering::SeqCst, scope: Scope::System, ..Memory::default() }));
        }
        legalize(&inst, self.rules)
    }

    fn is_proved(&self, lowered: &[Inst]) -> Result<bool> {
        let plain = &self.insts[..PLAIN.len()];
        let insts = [plain, lowered, plain, &[Inst::parse("s_endpgm", self.rules)?]].concat();
        let blocks = vec![Block::new(0..insts.len(), [])];
        let function =
            Function { insts, blocks, entry: Entry::Callable, ..Function::new("step", 0, self.rules.target.clone()) };
        let options = Options { families: vec![RuleFamily::Ordering], ..Options::default() };
        Ok(crate::check(&function, self.rules, &options).verdict == Verdict::Safe)
    }

    fn table(&self, faults: &[Fault]) -> Result<Table> {
        let column = |(at, inst): (usize, &Inst)| -> Result<[i64; 3]> {
            let lowered = self.lowered(inst, faults)?;
            Ok([self.is_proved(&lowered)?.into(), lowered.len() as i64 - 1, (at >= self.unordered).into()])
        };
        let columns: Vec<[i64; 3]> = self.insts.iter().enumerate().map(column).try_collect()?;
        Ok(Table::of(IS_PROVED..=IS_ATOMIC, 0..=columns.len() as i64 - 1, |row, at| columns[at as usize][row as usize]))
    }
}

fn is_wasteful(table: &Table, access: Num) -> Truth {
    table.at(ADDED.into(), access).gt(0) & table.at(IS_ATOMIC.into(), access).is(0)
}

impl Model for Legalizer<'_> {
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>> {
        let claim = "The model of si-memory-legalizer meets every ordering rule whatever stands around an access, \
            and adds nothing to an access that asks for no order.";
        proof.states(
            claim,
            "by induction, all programs of loads, stores, read-modify-writes and fences of every ordering and scope",
        );
        let (table, access) = (self.table(faults)?, Num::any("access"));
        let given = table.covers(IS_PROVED.into(), access);
        let unproved =
            proof.shows("the checker proves each lowered access", given, table.at(IS_PROVED.into(), access).is(1));
        if let Some(inst) = unproved.and_then(|model| self.insts.get(model.number(access) as usize)) {
            proof.note(format!("the access is {} with {:?}", inst.opcode.name, inst.memory));
        }
        let wasteful = proof.shows("only an atomic gets a fence", given, !is_wasteful(&table, access));
        Ok(wasteful.map(|_| Judge::Needless).into_iter().collect())
    }

    fn sizes(&self) -> &'static [Size] {
        &[(Shape::Line, 1)]
    }

    fn goes_wrong(&self, _: Size, choices: &mut Choices, faults: &[Fault], _: Judge) -> Result<Truth> {
        Ok(is_wasteful(&self.table(faults)?, choices.below(self.unordered)))
    }

    fn example(&self, _: Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example> {
        let inst = &self.insts[value(choices.below(self.unordered)) as usize];
        // The access's own wait is the later pass's work, and is the same with the fault and without.
        let raised = self.rules.events.iter().filter(|it| it.is_access && self.rules.holds(it.is, Site::alone(inst)));
        let mut end = self.rules.wait_insts(&raised.map(|event| (event.counter, 0)).collect_vec());
        end.push(Inst::parse("ds_write_b32 v0, v2", self.rules)?);
        let text = |start: Vec<Inst>| -> Result<String> {
            let is_repeat = |it: &&Inst| {
                start.iter().skip_while(|other| other.opcode != inst.opcode).any(|other| other.same_as(it))
            };
            let lines = start.iter().chain(end.iter().filter(|it| !is_repeat(it))).map(|it| it.to_mir(self.rules));
            Ok(Shape::Line.kernel(&[lines.try_collect()?]))
        };
        Ok(Example { before: text(vec![inst.clone()])?, after: text(self.lowered(inst, faults)?)? })
    }
}
