//! The parameters of a macro, the arguments of its uses, and how they are put into its body.
//!
//! The syntax is that of GNU as, in the way that LLVM's assembler reads it.

use crate::asm::lex::{split_name, string_end};
use crate::error::quote;

/// A blank next to one of these does not end an argument.
const OPERATORS: &str = "+-~/*=|^&!<>";

#[derive(Clone, Default)]
pub(super) struct Parameter {
    pub name: String,
    default: String,
    is_required: bool,
    takes_the_rest: bool,
}

impl Parameter {
    pub fn named(name: &str) -> Parameter {
        Parameter { name: name.to_owned(), ..Parameter::default() }
    }
}

/// Splits the first argument from a list, and leaves what parts it from the next.
fn argument(mut rest: &str) -> Result<(String, &str), String> {
    let (mut value, mut depth) = (String::new(), 0usize);
    loop {
        if depth == 0 {
            let next = rest.trim_start();
            if next.starts_with(|it| OPERATORS.contains(it)) {
                value += &next[..1];
                rest = next[1..].trim_start();
                continue;
            } else if next.len() < rest.len() || next.is_empty() || next.starts_with(',') {
                return Ok((value, next));
            }
        }
        let letter = rest.chars().next().ok_or("the parentheses of this argument do not match")?;
        let length = if letter == '"' { string_end(rest.as_bytes(), 0) } else { letter.len_utf8() };
        let token = &rest[..length];
        value += token.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(token);
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        rest = &rest[length..];
    }
}

fn after_comma(rest: &str) -> &str {
    rest.trim_start().strip_prefix(',').unwrap_or(rest).trim_start()
}

/// The name and the parameters that follow `.macro`.
pub(super) fn heading(text: &str) -> Result<(&str, Vec<Parameter>), String> {
    let (name, rest) = split_name(text);
    let (mut parameters, mut rest) = (Vec::new(), after_comma(rest));
    while !rest.is_empty() {
        let (own, after) = split_name(rest);
        if own.is_empty() {
            return Err(format!("{} is no parameter", quote(rest)));
        }
        let mut parameter = Parameter::named(own);
        rest = after.trim_start();
        if let Some((qualifier, after)) = rest.strip_prefix(':').map(|it| split_name(it.trim_start())) {
            (parameter.is_required, parameter.takes_the_rest) = (qualifier == "req", qualifier == "vararg");
            rest = after.trim_start();
        }
        if let Some(default) = rest.strip_prefix('=') {
            (parameter.default, rest) = argument(default.trim_start())?;
        }
        parameters.push(parameter);
        rest = after_comma(rest);
    }
    Ok((name, parameters))
}

/// Splits `<text>` from what follows it. Within it, `!` quotes the next character.
fn bracketed(text: &str) -> Option<(String, &str)> {
    let (mut letters, mut value) = (text.strip_prefix('<')?.chars(), String::new());
    loop {
        match letters.next()? {
            '>' => return Some((value, letters.as_str())),
            '!' => value.push(letters.next()?),
            letter => value.push(letter),
        }
    }
}

/// What an argument `%expression` is worth. There is such a function only under `.altmacro`.
pub(super) type Evaluate<'e> = Option<&'e mut dyn FnMut(&str) -> Result<i64, String>>;

fn value<'t>(text: &'t str, evaluate: &mut Evaluate) -> Result<(String, &'t str), String> {
    match (evaluate, text.strip_prefix('%')) {
        (Some(evaluate), Some(expression)) => {
            let (expression, rest) = argument(expression.trim_start())?;
            Ok((evaluate(&expression)?.to_string(), rest))
        }
        (Some(_), None) => bracketed(text).map_or_else(|| argument(text), Ok),
        (None, _) => argument(text),
    }
}

/// The values that `.irp` lists.
pub(super) fn list(mut rest: &str, mut evaluate: Evaluate) -> Result<Vec<String>, String> {
    let mut values = Vec::new();
    while !rest.is_empty() {
        let (own, after) = value(rest, &mut evaluate)?;
        values.push(own);
        rest = after_comma(after);
    }
    Ok(values)
}

/// The value of each parameter in a use with these arguments.
pub(super) fn arguments(
    parameters: &[Parameter],
    mut rest: &str,
    mut evaluate: Evaluate,
) -> Result<Vec<String>, String> {
    let mut values = vec![String::new(); parameters.len()];
    for position in 0.. {
        if rest.is_empty() {
            break;
        }
        let (name, after) = split_name(rest);
        let named = after.trim_start().strip_prefix('=').filter(|it| !name.is_empty() && !it.starts_with('='));
        let at = match named {
            Some(_) => parameters.iter().position(|it| it.name == name),
            None => Some(position).filter(|&it| it < parameters.len()),
        };
        let at = at.ok_or_else(|| format!("this macro has no parameter for {}", quote(rest)))?;
        rest = named.map_or(rest, str::trim_start);
        (values[at], rest) =
            if parameters[at].takes_the_rest { (rest.into(), "") } else { value(rest, &mut evaluate)? };
        rest = after_comma(rest);
    }
    for (value, parameter) in values.iter_mut().zip(parameters).filter(|(value, _)| value.is_empty()) {
        if parameter.is_required {
            return Err(format!("this use gives no value for {}", quote(&parameter.name)));
        }
        value.clone_from(&parameter.default);
    }
    Ok(values)
}

/// What one pass through a body puts in the place of names.
pub(super) struct Bindings<'b> {
    pub parameters: &'b [Parameter],
    pub values: &'b [String],
    /// What `\@` stands for, if anything does: the number of uses of all macros so far.
    pub all_uses: Option<usize>,
    /// What `\+` stands for: the number of passes through this body so far.
    pub own_uses: usize,
    /// Whether a parameter needs no backslash, as under `.altmacro`.
    pub takes_bare_names: bool,
}

impl Bindings<'_> {
    pub fn apply(&self, mut rest: &str) -> String {
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "_$.".contains(letter);
        let starts = |letter: char| letter == '\\' || self.takes_bare_names && is_name(letter);
        let mut text = String::with_capacity(rest.len());
        while let Some(start) = rest.find(starts) {
            text += &rest[..start];
            let whole = &rest[start..];
            let counts = [("\\@", self.all_uses), ("\\+", Some(self.own_uses))];
            if let Some((after, count)) = counts.iter().find_map(|(sign, count)| whole.strip_prefix(sign).zip(*count)) {
                (text, rest) = (text + &count.to_string(), after);
            } else if let Some(after) = whole.strip_prefix("\\()") {
                rest = after;
            } else {
                let bare = whole.strip_prefix('\\').unwrap_or(whole);
                let (name, after) = bare.split_at(bare.find(|it| !is_name(it)).unwrap_or(bare.len()));
                let bound = self.parameters.iter().position(|it| it.name == name).map(|at| &*self.values[at]);
                text += bound.unwrap_or(&whole[..whole.len() - after.len()]);
                let is_joined = self.takes_bare_names && (bound.is_some() || bare.len() < whole.len());
                rest = after.strip_prefix('&').filter(|_| is_joined).unwrap_or(after);
            }
        }
        text + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_part_arguments_except_next_to_operators_and_in_parentheses() {
        let (_, parameters) = heading("m a, b c=7, d:vararg").unwrap();
        let values = |text| arguments(&parameters, text, None).unwrap();
        assert_eq!(values("x + 1 (2, 3)"), ["x+1", "(2, 3)", "7", ""]);
        assert_eq!(values("\"v0, v1\",, 3, glc, slc"), ["v0, v1", "", "3", "glc, slc"]);
        assert_eq!(values("b=2 a = 1"), ["1", "2", "7", ""]);
    }
}
