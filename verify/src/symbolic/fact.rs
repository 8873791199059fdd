//! What a user knows about a kernel and its code does not show.

use waitless_ir::Reg;
use waitless_ir::spec::{Expr, Operator};

const SIZES: [&str; 4] = ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z", "workgroup_size"];
/// The most work-items that any workgroup has.
pub const LARGEST_WORKGROUP: u32 = 1024;

/// A statement that proofs may use: `s4 >= 4096` at the start, `120: v3 < 256` before the instruction on line 120,
/// or `workgroup_size <= 256`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub(crate) text: String,
    pub(crate) claim: Claim,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Claim {
    /// An expression over registers holds on a line, or at the start.
    Holds(Option<u32>, Expr),
    /// A workgroup has at most this many work-items.
    SizeAtMost(u32),
    /// It has exactly this many, in one dimension or in all together.
    Size(Option<usize>, u32),
}

/// The register that a fact calls `name`.
pub fn register(name: &str) -> Option<Reg> {
    let (prefix, number) = name.split_at(name.find(|it: char| it.is_ascii_digit()).unwrap_or(0));
    let file = [("s", "sgpr"), ("v", "vgpr"), ("a", "agpr"), ("ttmp", "ttmp")].into_iter().find(|it| it.0 == prefix);
    file.and_then(|file| Reg::from_mir(&format!("{}{}", file.1, number.parse::<u32>().ok()?)))
        .or((name == "m0").then_some(Reg::M0))
}

/// The registers in an expression, or what is wrong with it.
pub fn registers(expr: &Expr) -> Result<Vec<Reg>, String> {
    match expr {
        Expr::Number(_) => Ok(Vec::new()),
        Expr::Name(name) if name == "lane" || name == "wave" => Ok(Vec::new()),
        Expr::Name(name) => {
            register(name).map(|reg| vec![reg]).ok_or(format!("`{name}` is no register such as s4, v2 or m0"))
        }
        Expr::Binary(_, left, right) => Ok([registers(left)?, registers(right)?].concat()),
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

    fn claim(text: &str) -> Result<Claim, String> {
        let (line, rest) = match text.split_once(':') {
            Some((line, rest)) => {
                (Some(line.trim().parse().map_err(|_| "a line number must stand before the `:`")?), rest)
            }
            None => (None, text),
        };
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
        registers(&expr).map(|_| Claim::Holds(line, expr))
    }
}
