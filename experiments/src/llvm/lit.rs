//! Makes free text harmless in the names, comments and RUN lines of lit tests.

/// A name as one word of a path. Rules may come from a user's spec, whose names are free.
pub fn word(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && !"-+_".contains(it), "_")
}

/// A text as comment lines in which neither lit nor FileCheck finds a directive.
pub fn comment(sigil: &str, text: &str) -> String {
    let plain = text.split_whitespace().map(|it| {
        if it.as_bytes().windows(2).any(|pair| pair[1] == b':' && !pair[0].is_ascii_lowercase()) {
            it.replace(':', " ")
        } else {
            it.replace("END.", "END")
        }
    });
    let lines = plain.fold(vec![sigil.to_owned()], |mut lines: Vec<String>, word| {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{sigil} {word}")),
        }
        lines
    });
    lines.join("\n") + "\n"
}

/// A word of a RUN line, in which neither a shell nor lit finds anything to expand.
pub fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+=,._/".contains(&byte));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''").replace('%', "%''").replace(['\n', '\r'], " "))
    }
}
