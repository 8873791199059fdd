//! The `.loc` directives of assembly, so that an instruction that moves takes its place in the user's source along.

use crate::{Format, Source};
use itertools::Itertools;

/// The line of each directive, with a directive for the same file, line and column.
///
/// That leaves out `prologue_end` and its kin, which mark one address, and `is_stmt`, which holds until it is set again.
pub(super) struct Locations(Vec<(u32, String)>);

impl Locations {
    pub fn of(source: &Source) -> Locations {
        let directive = |line: u32| {
            let text = source.line(line);
            let mut words = text.split_whitespace();
            words.next().filter(|word| word.eq_ignore_ascii_case(".loc"))?;
            let numbers = words.map_while(|word| word.split(';').next()?.parse::<u64>().ok()).take(3).collect_vec();
            (numbers.len() >= 2).then(|| (line, format!(".loc\t{}", numbers.iter().format(" "))))
        };
        let lines = (1..=source.line_count()).filter(|_| source.format == Format::Asm);
        Locations(lines.filter_map(directive).collect())
    }

    /// The directive that holds on a line, and the line on which it stands.
    fn at(&self, line: u32) -> Option<&(u32, String)> {
        self.0[..self.0.partition_point(|&(own, _)| own <= line)].last()
    }

    /// New lines for a place where the directive of line `place` holds. Each comes with the line whose location it
    /// should have, if any. The old location is restored behind them, unless a directive follows before line `next`.
    pub fn around(&self, texts: Vec<(Option<u32>, String)>, place: u32, next: Option<u32>) -> Vec<String> {
        let old = self.at(place).map(|(_, directive)| directive);
        let (mut lines, mut current) = (Vec::new(), old);
        for (home, text) in texts {
            let own = home.and_then(|line| self.at(line)).map(|(_, directive)| directive);
            if own.is_some() && own != current {
                lines.extend(own.cloned());
                current = own;
            }
            lines.push(text);
        }
        let is_replaced = next.and_then(|line| self.at(line)).is_some_and(|&(line, _)| line > place);
        lines.extend(old.filter(|_| current != old && !is_replaced).cloned());
        lines
    }
}
