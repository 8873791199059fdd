//! The assembler's constant expressions, with the precedence that GNU as gives its operators.

use super::lex::{names, split_name};
use crate::text::offset_in;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// The values that `.set` and `=` have given so far.
pub(crate) type Symbols<'t> = FxHashMap<&'t str, i64>;

const DEEPEST: u32 = 64;

/// Longer operators stand before those that they start with.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 19] = [
    ("||", 1), ("&&", 2), ("==", 3), ("!=", 3), ("<>", 3), ("<=", 3), (">=", 3), ("<<", 6), (">>", 6), ("<", 3),
    (">", 3), ("+", 4), ("-", 4), ("|", 5), ("&", 5), ("^", 5), ("*", 6), ("/", 6), ("%", 6),
];

/// An integer in any base that the assembler takes.
pub(crate) fn integer(word: &str) -> Option<i64> {
    let (radix, digits) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &word[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &word[2..]),
        [b'0', _, ..] => (8, word),
        [b'0'..=b'9', ..] => (10, word),
        _ => return None,
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}

/// The value of an expression, if `lookup` knows all its names.
pub(crate) fn evaluate(text: &str, lookup: &dyn Fn(&str) -> Option<i64>) -> Option<i64> {
    let mut parser = Parser { rest: text, lookup };
    parser.binary(0, 0).filter(|_| parser.rest.trim().is_empty())
}

/// The same with the file's symbols as its names.
pub(crate) fn value_of(text: &str, symbols: &Symbols) -> Option<i64> {
    evaluate(text, &|name| symbols.get(name).copied())
}

/// Gives a symbol the value of an expression, or takes its value away if that is not known. Says whether it is.
pub(crate) fn assign<'t>(symbols: &mut Symbols<'t>, name: &'t str, text: &str) -> bool {
    let value = value_of(text, symbols);
    match value {
        Some(value) => symbols.insert(name, value),
        None => symbols.remove(name),
    };
    value.is_some()
}

/// A text with the value of each symbol in place of its name, so that it means the same wherever it stands.
pub(crate) fn substituted<'t>(text: &'t str, symbols: &Symbols) -> Cow<'t, str> {
    let (mut result, mut copied) = (String::new(), 0);
    for (name, value) in names(text).filter_map(|name| Some((name, symbols.get(name)?))) {
        let start = offset_in(text, name);
        result += &format!("{}{value}", &text[copied..start]);
        copied = start + name.len();
    }
    if copied == 0 { text.into() } else { (result + &text[copied..]).into() }
}

struct Parser<'a> {
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<i64>,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, weakest: u8, depth: u32) -> Option<i64> {
        let mut left = self.unary(depth)?;
        loop {
            let rest = self.rest.trim_start();
            let next = if rest.is_empty() { None } else { OPERATORS.iter().find(|(text, _)| rest.starts_with(text)) };
            let Some(&(operator, power)) = next.filter(|&&(_, power)| power > weakest) else { return Some(left) };
            self.eat(operator);
            let right = self.binary(power, depth + 1)?;
            left = match operator {
                "||" => (left != 0 || right != 0).into(),
                "&&" => (left != 0 && right != 0).into(),
                "==" => -i64::from(left == right),
                "!=" | "<>" => -i64::from(left != right),
                "<=" => -i64::from(left <= right),
                ">=" => -i64::from(left >= right),
                "<" => -i64::from(left < right),
                ">" => -i64::from(left > right),
                "<<" => left.checked_shl(right.try_into().ok()?)?,
                ">>" => (left as u64).checked_shr(right.try_into().ok()?)? as i64,
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "|" => left | right,
                "&" => left & right,
                "^" => left ^ right,
                "*" => left.wrapping_mul(right),
                "/" => left.checked_div(right)?,
                _ => left.checked_rem(right)?,
            };
        }
    }

    fn unary(&mut self, depth: u32) -> Option<i64> {
        let (name, rest) = split_name(self.rest.trim_start());
        if !name.is_empty() {
            self.rest = rest;
            integer(name).or_else(|| (self.lookup)(name))
        } else if depth > DEEPEST {
            None
        } else if self.eat("(") {
            self.binary(0, depth + 1).filter(|_| self.eat(")"))
        } else if self.eat("-") {
            self.unary(depth + 1).map(i64::wrapping_neg)
        } else if self.eat("~") {
            self.unary(depth + 1).map(|value| !value)
        } else if self.eat("!") {
            self.unary(depth + 1).map(|value| (value == 0).into())
        } else if self.eat("+") {
            self.unary(depth + 1)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shifts_and_masks_bind_tighter_than_sums() {
        let value = |text| evaluate(text, &|name| (name == "base").then_some(8));
        assert_eq!(value("1 + 1 << 2"), Some(5));
        assert_eq!(value("base + 3 & 1"), Some(9));
        assert_eq!(value("-(0x10 + 010)"), Some(-24));
        assert_eq!(value("1 / 0"), None);
        assert_eq!(value("other + 1"), None);
    }
}
