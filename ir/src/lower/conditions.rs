//! `.if` and its kin.

/// What a directive does to the conditions around a line.
#[derive(Clone, Copy)]
pub(super) enum Conditional {
    If(Test),
    ElseIf,
    Else,
    EndIf,
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    /// This holds of the value of an expression.
    Value(fn(i64) -> bool),
    /// Each of the others is true if its question has this answer.
    Defined(bool),
    Blank(bool),
    SameText(bool),
}

impl Conditional {
    /// `directive` is in lower case.
    pub fn named(directive: &str) -> Option<Conditional> {
        Some(Conditional::If(match directive {
            ".elseif" => return Some(Conditional::ElseIf),
            ".else" => return Some(Conditional::Else),
            ".endif" => return Some(Conditional::EndIf),
            ".if" | ".ifne" => Test::Value(|it| it != 0),
            ".ifeq" => Test::Value(|it| it == 0),
            ".ifge" => Test::Value(|it| it >= 0),
            ".ifgt" => Test::Value(|it| it > 0),
            ".ifle" => Test::Value(|it| it <= 0),
            ".iflt" => Test::Value(|it| it < 0),
            ".ifdef" => Test::Defined(true),
            ".ifndef" | ".ifnotdef" => Test::Defined(false),
            ".ifb" => Test::Blank(true),
            ".ifnb" => Test::Blank(false),
            ".ifc" | ".ifeqs" => Test::SameText(true),
            ".ifnc" | ".ifnes" => Test::SameText(false),
            _ => return None,
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Arm {
    Taken,
    /// Neither this arm nor an earlier one is taken.
    Sought,
    /// An earlier one was, or the whole condition is skipped.
    Passed,
}

/// The conditions that are open, the innermost last.
#[derive(Default)]
pub(super) struct Conditions(Vec<Arm>);

impl Conditions {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Closes all but the outermost `depth`.
    pub fn close_to(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    pub fn skips(&self) -> bool {
        self.0.last().is_some_and(|&arm| arm != Arm::Taken)
    }

    /// The test whose result [`Conditions::pass`] needs for a directive, if it needs one.
    pub fn test_for(&self, directive: Conditional) -> Option<Test> {
        match directive {
            Conditional::If(test) if !self.skips() => Some(test),
            Conditional::ElseIf if self.0.last() == Some(&Arm::Sought) => Some(Test::Value(|it| it != 0)),
            _ => None,
        }
    }

    pub fn pass(&mut self, directive: Conditional, holds: Option<bool>) -> Result<(), &'static str> {
        let earlier = match directive {
            Conditional::If(_) => None,
            _ => Some(self.0.pop().ok_or("no `.if` is open here")?),
        };
        self.0.extend(match (directive, holds) {
            (Conditional::EndIf, _) => None,
            (_, Some(true)) => Some(Arm::Taken),
            (_, Some(false)) => Some(Arm::Sought),
            (Conditional::Else, _) if earlier == Some(Arm::Sought) => Some(Arm::Taken),
            _ => Some(Arm::Passed),
        });
        Ok(())
    }
}
