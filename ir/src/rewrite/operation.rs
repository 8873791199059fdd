//! The operations that rewrite rules speak of, and what those on numbers compute.

use crate::semantics::{Builder, Node, Op, Scope, Term, WORD, evaluate};
use crate::spec::{Input, Output};
use crate::{Class, Field, Inst, Opcode, Reg, Rules, Trait};
use strum::{EnumString, IntoStaticStr};

/// What a term stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Sort {
    /// A number of 32 bits, in each lane.
    #[strum(serialize = "a word")]
    Word,
    /// A number of 64 bits, in each lane. A word is one too.
    #[strum(serialize = "a number of 64 bits")]
    Wide,
    /// The bytes of a memory: those that loads see, or those that a run of stores writes.
    #[strum(serialize = "a memory")]
    Memory,
    /// The words that one access moves.
    #[strum(serialize = "a run of words")]
    Run,
    /// All else that accesses must share to merge.
    #[strum(serialize = "a kind of access")]
    Kind,
}

/// An operation. docs/rewrites.md says what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Operation {
    #[strum(disabled)] Number(u64),
    /// The first result of the opcodes with this stem, or their carry.
    #[strum(disabled)] Machine { stem: &'static str, is_carry: bool },
    #[strum(serialize = "+")] Add,
    #[strum(serialize = "-")] Sub,
    #[strum(serialize = "*")] Mul,
    #[strum(serialize = "&")] And,
    #[strum(serialize = "|")] Or,
    #[strum(serialize = "^")] Xor,
    #[strum(serialize = "<<")] Shl,
    #[strum(serialize = ">>")] Shr,
    #[strum(serialize = ">>s")] Sar,
    #[strum(serialize = "+64")] Add64,
    #[strum(serialize = "-64")] Sub64,
    #[strum(serialize = "<<64")] Shl64,
    #[strum(serialize = "=")] Equal,
    #[strum(serialize = "<")] Less,
    #[strum(serialize = "<=")] AtMost,
    Carry, Pair, Low, High, Extend, Offset, ScalarBase, Load, Store, Span, Spans, Slice, Word,
    #[strum(serialize = "offset64")] Offset64,
    #[strum(serialize = "load64")] Load64,
    #[strum(serialize = "store64")] Store64,
    #[strum(serialize = "span64")] Span64,
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Operation::Number(value) => write!(f, "{}", value as i64),
            Operation::Machine { stem, is_carry } => {
                write!(f, "{}{}", stem.to_ascii_lowercase(), if is_carry { ".carry" } else { "" })
            }
            other => f.write_str(other.into()),
        }
    }
}

/// What an operation takes and gives.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The sorts of its arguments.
    pub arguments: Vec<Sort>,
    /// That of its result.
    pub result: Sort,
    /// Of an opcode: the operand that each argument is.
    pub inputs: Vec<Input>,
    /// What it computes, if its arguments and its result are numbers.
    pub formula: Option<Formula>,
}

/// A value in one active lane. A variable is an argument by its place, or else a value that the hardware leaves open.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    /// Its parts, each after its own. The last is the whole.
    nodes: Vec<Node>,
    depends_on_lane: bool,
}

impl Formula {
    /// Works it out in some domain. `step` gets each part, and the values of that part's own.
    pub fn fold<T: Clone>(&self, mut step: impl FnMut(Node, &[T]) -> T) -> T {
        let mut values: smallvec::SmallVec<[T; 12]> = smallvec::SmallVec::new();
        for &node in &self.nodes {
            let parts: smallvec::SmallVec<[T; 3]> = node.parts().iter().map(|it| values[it.index()].clone()).collect();
            values.push(step(node, &parts));
        }
        values.pop().expect("a formula has a part")
    }

    fn ending_in(mut self, whole: Term, sort: Sort) -> Formula {
        let whole = if sort == Sort::Word { self.with(Op::And, whole, WORD) } else { whole };
        self.nodes.truncate(whole.index() + 1);
        self
    }
}

impl Builder for Formula {
    fn make(&mut self, node: Node) -> Term {
        self.depends_on_lane |= matches!(node, Node::Lane | Node::Wave | Node::AtLane(..));
        let node = match node {
            Node::Ballot(bit) => return bit,
            Node::Binary(op, left, right) => {
                self.value(left).zip(self.value(right)).map_or(node, |(left, right)| Node::Const(op.apply(left, right)))
            }
            _ => node,
        };
        self.nodes.push(node);
        Term::new(self.nodes.len() - 1)
    }

    fn value(&self, term: Term) -> Option<u64> {
        if let Node::Const(value) = self.nodes[term.index()] { Some(value) } else { None }
    }

    fn lanes(&self) -> usize {
        32
    }

    fn lane_bit(&mut self, mask: Term) -> Term {
        self.with(Op::And, mask, 1)
    }
}

/// The operands that can be arguments, in their order.
const INPUTS: [Input; 7] = [
    Input::Old,
    Input::Field(Field::Src0),
    Input::Field(Field::Src1),
    Input::Field(Field::Src2),
    Input::Field(Field::Simm16),
    Input::Mask,
    Input::Reg(Reg::SCC),
];

/// Runs an opcode's formula on variables, and notes which of them have a second word.
struct Probe {
    formula: Formula,
    inputs: Vec<Input>,
    sorts: Vec<Sort>,
    open: usize,
}

impl Scope for Probe {
    fn terms(&mut self) -> &mut impl Builder {
        &mut self.formula
    }

    fn input(&mut self, input: Input, word: u16) -> Option<Term> {
        let Some(at) = self.inputs.iter().position(|&it| it == input) else {
            return Some(self.formula.constant((word == 0).into()));
        };
        let whole = self.formula.make(Node::Var(at));
        match (input, word) {
            (Input::Mask | Input::Reg(_), 0) => Some(self.formula.with(Op::And, whole, 1)),
            (_, 0) => Some(self.formula.with(Op::And, whole, WORD)),
            (_, 1) => {
                self.sorts[at] = Sort::Wide;
                Some(self.formula.with(Op::Shr, whole, 32))
            }
            _ => None,
        }
    }

    fn anything(&mut self, most: u64) -> Option<Term> {
        self.open += 1;
        let any = self.formula.make(Node::Var(self.inputs.len() + self.open));
        Some(self.formula.with(Op::And, any, u64::MAX >> most.leading_zeros().min(63)))
    }
}

/// An opcode with this stem.
fn representative(stem: &str) -> Option<&'static Opcode> {
    ["_e64", "_e32", ""].into_iter().find_map(|encoding| Opcode::named(&format!("{stem}{encoding}")))
}

fn of_opcode(stem: &str, is_carry: bool, rules: &Rules) -> Option<Signature> {
    let inst = Inst::new(representative(stem)?, 0);
    let (meaning, is_vector) = (rules.meaning(&inst), inst.is(Trait::Valu));
    let is_own_lane = inst.is(Trait::Salu) || meaning.is(Class::LaneWise) && !stem.starts_with("V_CMP");
    let has_result = inst.opcode.has(Field::Vdst) || inst.opcode.has(Field::Sdst);
    let computation = meaning.computations()[0].filter(|_| is_own_lane && has_result)?;
    let is_exec = |input: &Input| is_vector && matches!(input, Input::Reg(reg) if reg.overlaps(Reg::EXEC));
    let is_followed = |input: &Input| INPUTS.contains(input) || *input == Input::Lanes || is_exec(input);
    if meaning.is(Class::NarrowConstants) || !computation.inputs().iter().all(is_followed) {
        return None;
    }
    let inputs: Vec<Input> = INPUTS.into_iter().filter(|it| computation.inputs().contains(it)).collect();
    let mut probe = Probe { formula: Formula::default(), sorts: vec![Sort::Word; inputs.len()], inputs, open: 0 };
    let wanted = match (is_carry, is_vector) {
        (false, _) => Output::First,
        (true, true) => Output::Mask,
        (true, false) => Output::Reg(Reg::SCC),
    };
    let (_, mut whole) = evaluate(computation, meaning, &mut probe).into_iter().find(|&(it, _)| it == wanted)?;
    if is_carry {
        whole = probe.formula.with(Op::And, whole, 1);
    }
    let result = if !is_carry && meaning.is(Class::WideResult) { Sort::Wide } else { Sort::Word };
    let formula = (!probe.formula.depends_on_lane).then(|| probe.formula.ending_in(whole, result))?;
    Some(Signature { arguments: probe.sorts, result, inputs: probe.inputs, formula: Some(formula) })
}

impl Operation {
    /// The operation that a rule calls `name`: one of the above, or an opcode without its encoding.
    pub fn named(name: &str) -> Option<Operation> {
        name.to_ascii_lowercase().parse().ok().or_else(|| {
            let name = name.to_ascii_uppercase();
            let (stem, is_carry) = name.strip_suffix(".CARRY").map_or((&*name, false), |stem| (stem, true));
            Some(Operation::Machine { stem: representative(stem).filter(|it| it.stem == stem)?.stem, is_carry })
        })
    }

    /// What it takes and gives. None for an opcode whose result in a lane no formula of the spec gives from that lane alone.
    pub fn signature(self, rules: &Rules) -> Option<Signature> {
        use Operation as Is;
        use Sort::{Kind, Memory, Run, Wide, Word};
        let (arguments, result): (&[Sort], Sort) = match self {
            Is::Machine { stem, is_carry } => return of_opcode(stem, is_carry, rules),
            Is::Number(value) => (&[], if value <= WORD { Word } else { Wide }),
            Is::Add | Is::Sub | Is::Mul | Is::And | Is::Or | Is::Xor => (&[Word, Word], Word),
            Is::Shl | Is::Shr | Is::Sar | Is::Carry | Is::Offset => (&[Word, Word], Word),
            Is::Add64 | Is::Sub64 | Is::Offset64 => (&[Wide, Wide], Wide),
            Is::Shl64 | Is::ScalarBase => (&[Wide, Word], Wide),
            Is::Equal | Is::Less | Is::AtMost => (&[Wide, Wide], Word),
            Is::Pair => (&[Word, Word], Wide),
            Is::Low | Is::High => (&[Wide], Word),
            Is::Extend => (&[Word], Wide),
            Is::Load => (&[Memory, Word], Word),
            Is::Load64 => (&[Memory, Wide], Word),
            Is::Store => (&[Memory, Word, Word], Memory),
            Is::Store64 => (&[Memory, Wide, Word], Memory),
            Is::Span => (&[Kind, Memory, Word, Word], Run),
            Is::Span64 => (&[Kind, Memory, Wide, Word], Run),
            Is::Spans => (&[Kind, Memory, Word, Word, Word, Word], Run),
            Is::Slice => (&[Run, Word, Word], Run),
            Is::Word => (&[Run, Word], Word),
        };
        let mut formula = Formula::default();
        let formula = self.compute(&mut formula).map(|whole| formula.ending_in(whole, result));
        Some(Signature { arguments: arguments.into(), result, inputs: Vec::new(), formula })
    }

    fn compute(self, terms: &mut Formula) -> Option<Term> {
        use Operation as Is;
        let first = terms.make(Node::Var(0));
        match self {
            Is::Number(value) => return Some(terms.constant(value)),
            Is::Low => return Some(first),
            Is::High => return Some(terms.with(Op::Shr, first, 32)),
            Is::Extend => return Some(terms.extend(first, 32)),
            _ => {}
        }
        let second = terms.make(Node::Var(1));
        let mut shifted = |op: Op, is_signed: bool, most: u64| {
            let (value, by) =
                (if is_signed { terms.extend(first, 32) } else { first }, terms.with(Op::And, second, most));
            terms.binary(op, value, by)
        };
        Some(match self {
            Is::Shl => shifted(Op::Shl, false, 31),
            Is::Shr => shifted(Op::Shr, false, 31),
            Is::Sar => shifted(Op::Shr, true, 31),
            Is::Shl64 => shifted(Op::Shl, false, 63),
            Is::Add | Is::Add64 | Is::Offset | Is::Offset64 | Is::ScalarBase => terms.binary(Op::Add, first, second),
            Is::Sub | Is::Sub64 => terms.binary(Op::Sub, first, second),
            Is::Mul => terms.binary(Op::Mul, first, second),
            Is::And => terms.binary(Op::And, first, second),
            Is::Or => terms.binary(Op::Or, first, second),
            Is::Xor => terms.binary(Op::Xor, first, second),
            Is::Equal => terms.binary(Op::Eq, first, second),
            Is::Less => terms.binary(Op::Lt, first, second),
            Is::Pair => terms.join(first, second),
            Is::AtMost => {
                let is_more = terms.binary(Op::Lt, second, first);
                terms.not(is_more)
            }
            Is::Carry => {
                let sum = terms.binary(Op::Add, first, second);
                terms.with(Op::Shr, sum, 32)
            }
            _ => return None,
        })
    }
}
