//! A generated program, and its text as MIR.

use super::samples::{Op, Samples};
use itertools::Itertools;
use waitless_ir::{Class, Function, Rules, Trait};
use waitless_verify::counts_text;

/// The comment that marks the instruction at which a case breaks its rule.
pub const MARK: &str = "; breaks ";

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all lines are operations")]
pub enum Line {
    Op(Op),
    /// The start of a block, by the number that branches use.
    Label(u32),
    /// A line that holds no instruction, such as a bundle's brace.
    Text(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub lines: Vec<Line>,
    /// The line that breaks a rule, and the name of that rule.
    pub marked: Option<(usize, String)>,
    /// Whether the compiler has to see a calling convention, which only IR can give.
    pub needs_convention: bool,
}

impl Program {
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.lines.iter().filter_map(|line| if let Line::Op(op) = line { Some(op) } else { None })
    }

    pub fn is_callable(&self, rules: &Rules) -> bool {
        self.ops().any(|op| op.inst.is(Trait::Returns) && !rules.meaning(&op.inst).is(Class::ProgramEnd))
    }

    /// The number that a block has in the text, where blocks are counted from 0.
    pub fn block(&self, label: u32) -> usize {
        let mut labels = self.lines.iter().filter_map(|line| if let Line::Label(it) = line { Some(*it) } else { None });
        labels.position(|it| it == label).map_or(0, |position| position + 1)
    }

    /// An instruction's text, with the blocks' final numbers.
    pub fn text_of(&self, op: &Op) -> String {
        let Some((head, rest)) = op.text.split_once("%bb.") else { return op.text.clone() };
        let (label, tail) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
        format!("{head}%bb.{}{tail}", self.block(label.parse().unwrap_or(0)))
    }

    /// Its definition in IR, if the compiler needs one.
    pub fn definition(&self, name: &str, rules: &Rules) -> Option<String> {
        let (exports, points) =
            (self.ops().any(|op| op.inst.is(Trait::Exp)), self.ops().any(|op| op.text.contains("%ir.")));
        let convention = if exports {
            "amdgpu_ps "
        } else if self.is_callable(rules) {
            ""
        } else {
            "amdgpu_kernel "
        };
        let argument = if points { "ptr addrspace(1) %p" } else { "" };
        (self.needs_convention || points)
            .then(|| format!("  define {convention}void @{name}({argument}) {{ ret void }}\n"))
    }

    /// Its machine function. `checks` become comments at the start of the body.
    pub fn function(&self, name: &str, checks: &[String], rules: &Rules) -> String {
        let entry = if self.is_callable(rules) { "" } else { "machineFunctionInfo:\n  isEntryFunction: true\n" };
        let mut depth = 4;
        let line = |(at, line): (usize, &Line)| match line {
            Line::Label(label) => format!("\n  bb.{}:\n", self.block(*label)),
            Line::Text(text) => {
                depth = if text.ends_with('{') { 6 } else { 4 };
                format!("    {text}\n")
            }
            Line::Op(op) => {
                let counts = rules.wait_form(&op.inst).map(|_| counts_text(&rules.meaning(&op.inst).waits(), rules));
                let mark =
                    self.marked.as_ref().filter(|(line, _)| *line == at).map(|(_, rule)| format!(" {MARK}{rule}"));
                let comment = mark.or(counts.map(|counts| format!(" ; {counts}"))).unwrap_or_default();
                format!("{:depth$}{}{comment}\n", "", self.text_of(op))
            }
        };
        let body = self.lines.iter().enumerate().map(line).join("");
        let checks = checks.iter().map(|check| format!("    ; {check}\n")).join("");
        format!("---\nname: {name}\n{entry}body: |\n  bb.0:\n{checks}{body}...\n")
    }

    /// The program after an edit to the function that it was read as. Its bundles are taken apart.
    pub fn with_insts(&self, function: &Function, samples: &Samples) -> Option<Program> {
        let (known, mut lines) = (self.ops().collect_vec(), Vec::new());
        let mut labels = self.lines.iter().filter(|line| matches!(line, Line::Label(_)));
        for (index, block) in function.blocks.iter().enumerate() {
            if index > 0 && block.label != function.blocks[index - 1].label {
                lines.push(labels.next()?.clone());
            }
            for inst in &function.insts[block.insts.clone()] {
                let old = inst.origin.and_then(|origin| known.get(origin as usize));
                let is_same = |op: &&&Op| op.inst.same_as(inst) || inst.is(Trait::Branch);
                lines.push(Line::Op(old.filter(is_same).map(|&op| op.clone()).or_else(|| samples.op_of(inst))?));
            }
        }
        Some(Program { lines, ..self.clone() })
    }

    /// A file that holds just this program.
    pub fn file(&self, name: &str, rules: &Rules) -> String {
        let function = self.function(name, &[], rules);
        module(self.definition(name, rules), &function) + &function
    }
}

/// Whether the fences of a text would change their meaning without an IR section. A fence names its scope by a number,
/// and scopes are numbered in the order of their first use in the file.
pub fn mixes_scopes(functions: &str) -> bool {
    functions.contains("ATOMIC_FENCE") && functions.contains("syncscope(")
}

/// The IR section with these definitions for these functions, or nothing if there are none.
pub fn module(definitions: impl IntoIterator<Item = String>, functions: &str) -> String {
    let scopes =
        "{\n    fence syncscope(\"agent\") acquire\n    fence syncscope(\"workgroup\") acquire\n    ret void\n  }";
    let all =
        definitions.into_iter().collect::<String>().replacen("{ ret void }", scopes, mixes_scopes(functions).into());
    if all.is_empty() { all } else { format!("--- |\n{all}...\n") }
}
