//! Where every lane of a wave is certainly active.
//!
//! Code that switches lanes off keeps them in other masks, and later joins those with EXEC again. A *cover* is a set of
//! scalar registers in which, taken together, every bit is set. Bitwise instructions turn covers into covers, and all
//! lanes are active where each word of EXEC is a cover by itself. To forget a cover is always sound.

use super::program::Program;
use super::term::Terms;
use itertools::Itertools;
use smallvec::SmallVec;
use waitless_ir::semantics::{Builder, Scope, Term, Workgroup, evaluate};
use waitless_ir::spec::{Input, Output};
use waitless_ir::{Class, Field, Meaning, Reg, Rules, Value};

/// How many covers are kept, the smallest first.
const MOST_COVERS: usize = 64;
/// The operands of a bitwise formula, each with its column of a truth table.
const COLUMNS: [(Input, u8); 3] =
    [(Input::Field(Field::Src0), 0xaa), (Input::Field(Field::Src1), 0xcc), (Input::Reg(Reg::EXEC), 0xf0)];

/// Scalar registers, one bit each.
type Cover = u128;

fn cover(reg: Reg) -> Cover {
    reg.word_range().filter_map(|word| Cover::checked_shl(1, word.into())).fold(0, |all, bit| all | bit)
}

/// The covers that hold no other.
fn minimal(mut all: Vec<Cover>) -> Vec<Cover> {
    all.sort_unstable_by_key(|&it| (it.count_ones(), it));
    let mut kept: Vec<Cover> = Vec::new();
    for new in all {
        kept.extend((kept.len() < MOST_COVERS && kept.iter().all(|old| old & !new != 0)).then_some(new));
    }
    kept
}

struct Columns<'c>(&'c mut Terms);

impl Scope for Columns<'_> {
    fn terms(&mut self) -> &mut impl Builder {
        self.0
    }

    fn input(&mut self, input: Input, _: u16) -> Option<Term> {
        COLUMNS.iter().find(|&&(operand, _)| operand == input).map(|&(_, column)| self.0.constant(column.into()))
    }

    fn anything(&mut self, _: u64) -> Option<Term> {
        None
    }
}

/// Some registers, and the rows of a truth table in which one of them has a bit.
#[derive(Clone, Copy, Default)]
struct Column {
    regs: Cover,
    rows: u8,
}

fn union<'c>(columns: impl IntoIterator<Item = &'c Column>) -> Column {
    columns.into_iter().fold(Column::default(), |all, it| Column { regs: all.regs | it.regs, rows: all.rows | it.rows })
}

/// What a bitwise instruction does to one word of its operands.
struct Logic {
    /// The rows of the truth table that its constants leave.
    rows: u8,
    inputs: SmallVec<[Column; 3]>,
    outputs: SmallVec<[Column; 2]>,
}

impl Logic {
    /// One for each word of the result.
    fn of(meaning: Meaning, terms: &mut Terms) -> Option<Vec<Logic>> {
        let (inst, is_plain) = (meaning.inst, |reg: &Reg| reg.is_storage() && cover(*reg) != 0);
        let result = inst.writes().next().filter(|it| is_plain(it) && meaning.is(Class::Bitwise))?;
        let [Some(formula), _] = meaning.computations() else { return None };
        let columns = evaluate(formula, meaning, &mut Columns(terms));
        let logic = |at: u16| {
            let word = |reg: Reg| reg.slice(at.into(), 1).filter(is_plain).map(cover);
            let mut logic = Logic { rows: u8::MAX, inputs: SmallVec::new(), outputs: SmallVec::new() };
            let [src0, src1] = [Field::Src0, Field::Src1].map(|field| inst.operand(field).map(|it| it.value));
            for (value, (_, column)) in [src0, src1, Some(Value::Reg(Reg::EXEC))].into_iter().zip(COLUMNS) {
                match value {
                    Some(Value::Reg(reg)) => logic.inputs.extend(word(reg).map(|regs| Column { regs, rows: column })),
                    Some(Value::Imm(0)) => logic.rows &= !column,
                    Some(Value::Imm(value)) if (value >> (32 * at)) as u32 == u32::MAX => logic.rows &= column,
                    _ => {}
                }
            }
            for [this, that] in logic.inputs.iter().array_combinations() {
                logic.rows &= if this.regs == that.regs { !(this.rows ^ that.rows) } else { u8::MAX };
            }
            for &(place, column) in columns.iter().filter(|&&(place, _)| place != Output::Reg(Reg::SCC)) {
                let regs = word(if place == Output::Reg(Reg::EXEC) { Reg::EXEC } else { result })?;
                logic.outputs.push(Column { regs, rows: terms.value(column)? as u8 });
            }
            logic.outputs.iter().map(|it| it.regs).all_unique().then_some(logic)
        };
        (0..result.word_count()).map(logic).collect()
    }

    fn apply(&self, covers: &[Cover]) -> Vec<Cover> {
        let (read, written) = (union(&self.inputs).regs, union(&self.outputs).regs);
        let full = self.inputs.iter().filter(|it| covers.contains(&it.regs));
        let rows = full.fold(self.rows, |rows, it| rows & it.rows);
        let after = self.inputs.iter().filter(|it| it.regs & written == 0).chain(&self.outputs).collect_vec();
        let unions = after.iter().copied().powerset().map(union).collect_vec();
        let mut new = after.iter().filter(|it| rows & !it.rows == 0).map(|it| it.regs).collect_vec();
        for &old in covers.iter().filter(|&old| old & !read & written == 0) {
            // Where its other registers lack a bit, one of its inputs has it.
            let rows = rows & union(self.inputs.iter().filter(|it| it.regs & old != 0)).rows;
            new.extend(unions.iter().filter(|it| rows & !it.rows == 0).map(|it| old & !read | it.regs));
        }
        minimal(new)
    }
}

/// Whether all lanes are active before each instruction.
pub fn all_active(program: &Program, rules: &Rules, workgroup: &Workgroup) -> Vec<bool> {
    let (function, terms) = (&program.function, &mut Terms::of(workgroup));
    let logic = function.insts.iter().map(|inst| Logic::of(rules.meaning(inst), terms)).collect_vec();
    let whole = program.exec().word_range().map(|word| cover(Reg::words(word, 1))).collect_vec();
    let mut are_active = vec![false; function.insts.len()];
    let flow = |block: usize, before: &Vec<Cover>| {
        let mut covers = before.clone();
        for at in function.blocks[block].insts.clone() {
            are_active[at] = whole.iter().all(|word| covers.contains(word));
            let changed = || rules.meaning(&function.insts[at]).changes().filter(|reg| reg.overlaps(Reg::SCALARS));
            match &logic[at] {
                Some(words) => words.iter().for_each(|logic| covers = logic.apply(&covers)),
                None => changed().for_each(|reg| covers.retain(|it| it & cover(reg) == 0)),
            }
        }
        covers
    };
    let join = |known: &mut Vec<Cover>, more: &Vec<Cover>| {
        let both = minimal(known.iter().cartesian_product(more).map(|(this, that)| this | that).collect());
        std::mem::replace(known, both) != *known
    };
    program.graph.solve(if workgroup.has_whole_waves() { whole.clone() } else { Vec::new() }, flow, join);
    are_active
}
