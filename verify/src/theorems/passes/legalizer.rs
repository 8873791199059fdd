//! A model of si-memory-legalizer: [`legalize`], applied to what an instruction's memory operand says.
//!
//! The pass looks at one instruction at a time, so the step of the induction is one lowered instruction in a function
//! that starts with everything pending and goes on to access everything. The checker proves that function. What the
//! sequences guarantee between waves is the subject of the litmus theorems.

use super::model::{Example, Fault, Judge, Model};
use super::program::{Choices, Shape, Size, value};
use crate::theorems::memory::{Access, legalize};
use crate::theorems::proof::Proof;
use crate::theorems::terms::{Truth, some};
use crate::{Options, Report};
use itertools::{Itertools, iproduct};
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Block, Class, Entry, Function, Inst, Memory, Ordering, Result, Rules, Scope};

const PLAIN: [&str; 4] = ["load x", "store x 1", "load lds", "store lds 1"];
const GS_REGISTER: &str = "ds_add_gs_reg_rtn v[2:3], v1 offset:4 gds";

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
        insts.extend(Inst::parse(GS_REGISTER, rules).ok().filter(|it| rules.meaning(it).is(Class::GsRegister)));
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

    /// The checker's report on a lowered access between plain ones.
    fn report(&self, lowered: &[Inst]) -> Result<Report> {
        let plain = &self.insts[..PLAIN.len()];
        let insts = [plain, lowered, plain, &[Inst::parse("s_endpgm", self.rules)?]].concat();
        let blocks = vec![Block::new(0..insts.len(), [])];
        let function =
            Function { insts, blocks, entry: Entry::Callable, ..Function::new("step", 0, self.rules.target.clone()) };
        let options = Options { families: vec![RuleFamily::Ordering], keeps_obligations: true, ..Options::default() };
        Ok(crate::check(&function, self.rules, &options))
    }

    /// The accesses that ask for no order and get something all the same.
    fn wasteful(&self, faults: &[Fault]) -> Result<Vec<usize>> {
        let lengths = self.insts[..self.unordered].iter().map(|inst| Ok(self.lowered(inst, faults)?.len()));
        Ok(lengths.collect::<Result<Vec<_>>>()?.into_iter().positions(|length| length > 1).collect())
    }
}

impl Model for Legalizer<'_> {
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>> {
        let claim = "The model of si-memory-legalizer meets every ordering rule whatever stands around an access, \
            and adds nothing to an access that asks for no order.";
        let bounds =
            "by induction, all programs of loads, stores, read-modify-writes and fences of every ordering and scope";
        proof.states(claim, bounds);
        for inst in &self.insts {
            let report = self.report(&self.lowered(inst, faults)?)?;
            proof.adopt(&format!("{} with {:?}", inst.opcode.name, inst.memory), &report);
        }
        let wasteful = self.wasteful(faults)?;
        wasteful.iter().for_each(|&at| proof.refute(format!("{} gets a fence", self.insts[at].opcode.name)));
        Ok(wasteful.first().map(|_| Judge::Needless).into_iter().collect())
    }

    fn sizes(&self) -> &'static [Size] {
        &[(Shape::Line, 1)]
    }

    fn goes_wrong(&self, _: Size, choices: &mut Choices, faults: &[Fault], _: Judge) -> Result<Truth> {
        let access = choices.below(self.unordered);
        Ok(some(self.wasteful(faults)?.into_iter().map(|at| access.is(at as i64))))
    }

    fn example(&self, _: Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example> {
        let inst = &self.insts[value(choices.below(self.unordered)) as usize];
        // The access's own wait is the later pass's work, and is the same with the fault and without.
        let raised = self.rules.events.iter().filter(|it| it.is_access && self.rules.meaning(inst).is(it.is));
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
