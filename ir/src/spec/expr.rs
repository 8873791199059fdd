//! The spec's expression language, as written.
//!
//! From loosest to tightest: `or`, `and`, `not`, comparisons, `|`, `^`, `&`, shifts, sums, `*`, `~` and `-`.

use crate::error::quote;

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Operator { Or, And, Eq, Ne, Lt, Le, Gt, Ge, BitOr, BitXor, BitAnd, Shl, Shr, Add, Sub, Mul }

impl Operator {
    /// Its value on two integers; a truth value is 0 or 1.
    #[inline]
    pub fn apply(self, left: i64, right: i64) -> i64 {
        match self {
            Operator::Or => i64::from(left != 0 || right != 0),
            Operator::And => i64::from(left != 0 && right != 0),
            Operator::Eq => i64::from(left == right),
            Operator::Ne => i64::from(left != right),
            Operator::Lt => i64::from(left < right),
            Operator::Le => i64::from(left <= right),
            Operator::Gt => i64::from(left > right),
            Operator::Ge => i64::from(left >= right),
            Operator::BitOr => left | right,
            Operator::BitXor => left ^ right,
            Operator::BitAnd => left & right,
            Operator::Shl => left.wrapping_shl(right as u32),
            Operator::Shr => left.wrapping_shr(right as u32),
            Operator::Add => left.wrapping_add(right),
            Operator::Sub => left.wrapping_sub(right),
            Operator::Mul => left.wrapping_mul(right),
        }
    }
}

/// An expression whose names are not yet looked up.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// An integer.
    Number(i64),
    /// A class, field, feature, symbol or opcode pattern.
    Name(String),
    /// A range of families.
    Range(String, String),
    /// Several names side by side, which select operands.
    Words(Vec<String>),
    /// A function applied to arguments.
    Call(String, Vec<Expr>),
    /// An operator applied to two operands. `not x` is `x == 0`, `~x` is `x ^ -1` and `-x` is `0 - x`.
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[rustfmt::skip]
const OPERATORS: [(&str, Operator, u8); 16] = [
    ("or", Operator::Or, 1), ("and", Operator::And, 2), ("==", Operator::Eq, 4), ("!=", Operator::Ne, 4),
    ("<", Operator::Lt, 4), ("<=", Operator::Le, 4), (">", Operator::Gt, 4), (">=", Operator::Ge, 4),
    ("|", Operator::BitOr, 5), ("^", Operator::BitXor, 6), ("&", Operator::BitAnd, 7), ("<<", Operator::Shl, 8),
    (">>", Operator::Shr, 8), ("+", Operator::Add, 9), ("-", Operator::Sub, 9), ("*", Operator::Mul, 10),
];
const NOT_POWER: u8 = 3;
const MOST_TOKENS: usize = 1000;

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_.*?".contains(letter)
}

fn tokens(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let pair = ["==", "!=", "<=", ">=", "<<", ">>"].iter().any(|pair| rest.starts_with(pair));
        let length = match is_word(first) {
            true => rest.find(|letter| !is_word(letter)).unwrap_or(rest.len()),
            false => first.len_utf8() + usize::from(pair),
        };
        found.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    found
}

struct Parser<'t>(std::iter::Peekable<std::vec::IntoIter<&'t str>>);

impl Expr {
    /// Parses an expression, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Expr, String> {
        let tokens = tokens(text);
        if tokens.len() > MOST_TOKENS {
            return Err(format!("an expression may have at most {MOST_TOKENS} parts"));
        }
        let mut parser = Parser(tokens.into_iter().peekable());
        let expr = parser.binary(0)?;
        parser.0.next().map_or(Ok(expr), |token| Err(format!("unexpected {}", quote(token))))
    }

    /// The names of an operand selector.
    pub fn words(&self) -> Option<&[String]> {
        match self {
            Expr::Name(name) => Some(std::slice::from_ref(name)),
            Expr::Words(words) => Some(words),
            _ => None,
        }
    }

    fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
        Expr::Binary(operator, Box::new(left), Box::new(right))
    }
}

impl<'t> Parser<'t> {
    fn operator(&mut self) -> Option<(Operator, u8)> {
        let token = *self.0.peek()?;
        OPERATORS.iter().find_map(|&(text, operator, power)| (text == token).then_some((operator, power)))
    }

    fn binary(&mut self, least: u8) -> Result<Expr, String> {
        let mut left = self.unary()?;
        while let Some((operator, power)) = self.operator().filter(|&(_, power)| power > least) {
            self.0.next();
            left = Expr::binary(operator, left, self.binary(power)?);
        }
        Ok(left)
    }

    fn close(&mut self) -> Result<(), String> {
        self.0.next_if_eq(&")").map(drop).ok_or_else(|| "a `)` is missing".to_owned())
    }

    fn unary(&mut self) -> Result<Expr, String> {
        let token = self.0.next().ok_or("the expression ends too early")?;
        match token {
            "not" => Ok(Expr::binary(Operator::Eq, self.binary(NOT_POWER)?, Expr::Number(0))),
            "~" => Ok(Expr::binary(Operator::BitXor, self.unary()?, Expr::Number(-1))),
            "-" => Ok(Expr::binary(Operator::Sub, Expr::Number(0), self.unary()?)),
            "(" => self.binary(0).and_then(|inner| self.close().map(|()| inner)),
            _ if token.starts_with(|letter: char| letter.is_ascii_digit()) => {
                let number = token.strip_prefix("0x").map_or(token.parse(), |hex| i64::from_str_radix(hex, 16));
                number.map(Expr::Number).map_err(|_| format!("{} is not a number", quote(token)))
            }
            _ if !token.starts_with(is_word) || matches!(token, "and" | "or") => {
                Err(format!("unexpected {}", quote(token)))
            }
            _ => self.named(token),
        }
    }

    fn named(&mut self, name: &'t str) -> Result<Expr, String> {
        if let Some((from, to)) = name.split_once("..") {
            return Ok(Expr::Range(from.to_owned(), to.to_owned()));
        }
        if self.0.next_if_eq(&"(").is_some() {
            let mut arguments = vec![self.binary(0)?];
            while self.0.next_if_eq(&",").is_some() {
                arguments.push(self.binary(0)?);
            }
            return self.close().map(|()| Expr::Call(name.to_owned(), arguments));
        }
        let mut words = vec![name.to_owned()];
        while self.operator().is_none()
            && let Some(word) = self.0.next_if(|token| token.starts_with(is_word))
        {
            words.push(word.to_owned());
        }
        Ok(if words.len() == 1 { Expr::Name(name.to_owned()) } else { Expr::Words(words) })
    }
}
