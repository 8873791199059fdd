//! Writes the lines of source that the code was compiled from.

use super::symbols::quoted;
use crate::Location;
use indexmap::IndexSet;
use itertools::Itertools;

/// The assembler makes a table of lines from `.loc`, but debuggers and profilers find that only through a unit of
/// DWARF. This one, of version 4, has nothing but the table and the ranges of the code.
const UNIT: &str = r#"
	.section .debug_line,"",@progbits
.Lunit_lines:
	.section .debug_abbrev,"",@progbits
.Lunit_abbreviations:
	.byte 1, 0x11, 0 ; DW_TAG_compile_unit
	.byte 0x10, 0x17, 0x55, 0x17, 0x11, 0x01, 0, 0, 0 ; DW_AT_stmt_list, DW_AT_ranges, DW_AT_low_pc
	.section .debug_info,"",@progbits
	.long 24
	.short 4
	.long .Lunit_abbreviations
	.byte 8, 1
	.long .Lunit_lines, .Lunit_ranges
	.quad 0
	.section .debug_ranges,"",@progbits
.Lunit_ranges:
"#;

/// The files of source, in the order of their numbers.
pub(super) struct Files<'l>(IndexSet<&'l str>);

impl<'l> Files<'l> {
    pub fn of(locations: impl Iterator<Item = &'l Location>) -> Self {
        Files(locations.map(|it| &*it.file).collect())
    }

    pub fn directives(&self) -> String {
        (1..).zip(&self.0).map(|(number, file)| format!("\t.file {number} {}\n", quoted(file))).join("")
    }

    /// The directive for a place, with the calls that it is inlined at in a comment, as llc writes them.
    pub fn locate(&self, chain: &[Location]) -> String {
        let [first, calls @ ..] = chain else { return "\t.loc 1 0 0\n".into() };
        let calls = calls.iter().map(|it| format!(" @[ {it}")).join("") + &" ]".repeat(calls.len());
        let (file, comment) = (self.0.get_index_of(&*first.file).unwrap_or(0) + 1, format!("{first}{calls}"));
        format!("\t.loc {file} {} {} ; {}\n", first.line, first.column, comment.replace(char::is_control, " "))
    }

    /// The labels for the start and the end of a section of code.
    pub fn bounds(&self, section: usize) -> [String; 2] {
        ["start", "end"].map(|end| if self.0.is_empty() { String::new() } else { format!(".Lunit_{end}{section}:\n") })
    }

    pub fn unit(&self, sections: impl Iterator<Item = usize>) -> String {
        let ranges = sections.map(|it| format!("\t.quad .Lunit_start{it}, .Lunit_end{it}\n")).join("");
        if self.0.is_empty() { String::new() } else { format!("{UNIT}{ranges}\t.quad 0, 0\n") }
    }
}
