//! What a user knows about a kernel and its code does not show.

use crate::spec::{Computation, Expr, Operator};
use crate::{Block, Function, Reg, Rules};

const SIZES: [&str; 4] = ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z", "workgroup_size"];
/// The most work-items that any workgroup has.
pub const LARGEST_WORKGROUP: u32 = 1024;

/// A statement that proofs may use: `s4 >= 4096` at the start, `120: v3 < 256` before the instruction on line 120,
/// or `workgroup_size <= 256`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// As the user wrote it.
    pub text: String,
    pub(super) claim: Claim,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Claim {
    /// An expression over registers holds on a line, or at the start.
    Holds(Option<u32>, Expr),
    /// A workgroup has at most this many work-items.
    SizeAtMost(u32),
    /// It has exactly this many, in one dimension or in all together.
    Size(Option<usize>, u32),
}

/// A fact about registers, at its place in a function.
#[derive(Clone, Debug)]
pub struct Statement {
    /// The instruction before which it holds; none if it is about the start.
    pub index: Option<usize>,
    /// What holds.
    pub formula: Computation,
    /// As the user wrote it.
    pub text: String,
}

/// What is wrong with an expression over registers.
fn check(expr: &Expr) -> Result<(), String> {
    let is_plain = |name: &str, reg: Reg| reg.is_storage() && (reg == Reg::M0 || Reg::named(name).is_none());
    match expr {
        Expr::Number(_) => Ok(()),
        Expr::Name(name) if name == "lane" || name == "wave" => Ok(()),
        Expr::Name(name) if Reg::single(name).is_some_and(|reg| is_plain(name, reg)) => Ok(()),
        Expr::Name(name) => Err(format!("`{name}` is no register such as s4, v2 or m0")),
        Expr::Binary(_, left, right) => check(left).and(check(right)),
        Expr::Call(..) | Expr::Range(..) | Expr::Words(_) => {
            Err("only registers, numbers and operators may occur".into())
        }
    }
}

impl Fact {
    /// Reads a fact, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Fact, String> {
        let claim = Fact::claim(text).map_err(|cause| format!("the fact `{text}` cannot be read: {cause}"))?;
        Ok(Fact { text: text.trim().to_owned(), claim })
    }

    /// The line that it is about, if it names one.
    pub fn line(&self) -> Option<u32> {
        if let Claim::Holds(line, _) = self.claim { line } else { None }
    }

    /// Where it holds in a function. One line may hold several instructions, and a block may have been copied.
    pub fn statements(&self, function: &Function, rules: &Rules) -> Vec<Statement> {
        let Claim::Holds(line, expr) = &self.claim else { return Vec::new() };
        let first =
            |block: &Block| block.insts.clone().find(|&at| Some(function.written_line(&function.insts[at])) == *line);
        let places = function.blocks.iter().filter_map(first).map(Some).chain(line.is_none().then_some(None));
        let placed = |index| Some(Statement { index, formula: rules.computation(expr).ok()?, text: self.text.clone() });
        places.filter_map(placed).collect()
    }

    fn claim(text: &str) -> Result<Claim, String> {
        let (line, rest) = text.split_once(':').map_or((None, text), |(line, rest)| (Some(line), rest));
        let line =
            line.map(|it| it.trim().parse()).transpose().map_err(|_| "a line number must stand before the `:`")?;
        let expr = Expr::parse(rest)?;
        if let Expr::Binary(operator, left, right) = &expr
            && let Expr::Name(name) = &**left
            && let Some(dimension) = SIZES.iter().position(|it| it == name)
        {
            let size = if let Expr::Number(size) = **right { u32::try_from(size).ok() } else { None };
            let size = size.filter(|size| (1..=LARGEST_WORKGROUP).contains(size));
            let size = size.ok_or(format!("a size is a number from 1 to {LARGEST_WORKGROUP}"))?;
            return match (operator, dimension) {
                (Operator::Eq, _) => Ok(Claim::Size((dimension < 3).then_some(dimension), size)),
                (Operator::Le, 3) => Ok(Claim::SizeAtMost(size)),
                _ => Err("a size is stated with `==`, or that of the whole workgroup with `<=`".into()),
            };
        }
        check(&expr).map(|()| Claim::Holds(line, expr))
    }
}
