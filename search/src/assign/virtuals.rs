//! Names the variables of code before register allocation. There a copy is free to write, as llc coalesces it.

use crate::analysis::draft::{Draft, VariableId};
use crate::assign::{Code, Pick};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::semantics::Place;
use waitless_ir::{Field, Inst, Opcode, Operand, Reg, Value, Virtual};

struct Namer<'a> {
    code: &'a Code<'a>,
    first_free: u32,
    next_free: u32,
    /// The words that have been given to new variables.
    names: FxHashMap<VariableId, Place>,
    /// The registers that the input has in each role, which shows that their classes fit it.
    roles: FxHashSet<(Field, Value)>,
    insts: Vec<Inst>,
}

/// How `REG_SEQUENCE` names a part of a register, by its first half-word and their number.
fn part_name(first: usize, words: usize) -> Value {
    Value::Imm((first << 9 | words << 1) as i64)
}

impl Namer<'_> {
    fn place(&self, variable: VariableId) -> Option<Place> {
        self.code.all[variable].home.or_else(|| self.names.get(&variable).copied())
    }

    /// The longest registers that some variables make up, in their order.
    fn runs(&self, words: &[VariableId]) -> Option<Vec<Value>> {
        let word = |&variable: &VariableId| {
            Some(match self.place(variable)? {
                Place::Virtual(id, word) => Value::Virtual(Virtual {
                    id,
                    first: 2 * word,
                    units: 2,
                    vector: self.code.all[variable].file.has_lanes(),
                }),
                Place::Physical(word) => Value::Reg(Reg::words(word, 1)),
                Place::Banks => return None,
            })
        };
        let join = |this: Value, next: Value| match (this, next) {
            (Value::Virtual(run), Value::Virtual(word)) if (run.id, run.first + run.units) == (word.id, word.first) => {
                Ok(Value::Virtual(Virtual { units: run.units + 2, ..run }))
            }
            (Value::Reg(run), Value::Reg(word)) if run.word_range().end == word.first_word() => {
                Ok(Value::Reg(Reg::words(run.first_word(), run.word_count() + 1)))
            }
            _ => Err((this, next)),
        };
        Some(words.iter().map(word).collect::<Option<Vec<_>>>()?.into_iter().coalesce(join).collect())
    }

    fn fresh(&mut self, words: &[VariableId]) -> Value {
        self.next_free += 1;
        Value::Virtual(Virtual {
            id: self.next_free - 1,
            first: 0,
            units: 2 * words.len() as u8,
            vector: self.code.all[words[0]].file.has_lanes(),
        })
    }

    fn result(&mut self, words: &[VariableId]) -> Option<Value> {
        if self.code.all[words[0]].home.is_some() {
            return self.runs(words)?.into_iter().exactly_one().ok();
        }
        let value = self.fresh(words);
        self.names.extend(words.iter().copied().zip(value.places()));
        Some(value)
    }

    /// Writes some registers into one.
    fn gather(&mut self, result: Value, runs: &[Value], line: u32) -> Option<Value> {
        let (is_copy, mut first) = (runs.len() == 1, 0);
        (is_copy || !self.code.variables.needs.function.has_left_ssa).then_some(())?;
        let mut inst = Inst::new(Opcode::known(if is_copy { "COPY" } else { "REG_SEQUENCE" }), line);
        let field = |at: usize| inst.opcode.slots.get(at).map_or(Field::Other, |it| it.field);
        let mut values = vec![result];
        for &run in runs {
            let words = run.places().count();
            values.extend([run].into_iter().chain((!is_copy).then(|| part_name(first, words))));
            first += words;
        }
        inst.operands = values
            .into_iter()
            .enumerate()
            .map(|(at, value)| Operand { written: at == 0, ..Operand::new(field(at), value) })
            .collect();
        self.insts.push(inst);
        Some(result)
    }

    fn lower(&mut self, draft: &Draft) -> Option<()> {
        let (mut inst, line) = (draft.inst.clone(), draft.inst.line);
        if let ([to, from], true) = (&draft.words[..], draft.is_copy()) {
            let is_constant =
                |&it: &VariableId| self.code.all[it].writes <= 1 && matches!(self.place(it), Some(Place::Virtual(..)));
            if self.code.all[to[0]].home.is_none() && from.iter().all(is_constant) {
                let places = from.iter().filter_map(|&it| self.place(it)).collect_vec();
                self.names.extend(to.iter().copied().zip(places));
                return Some(());
            }
            let (runs, result) = (self.runs(from)?, self.result(to)?);
            return self.gather(result, &runs, line).map(drop);
        }
        let operands = inst.operands.iter_mut().zip(&draft.words).filter(|(_, words)| !words.is_empty());
        for (operand, words) in operands.sorted_by_key(|(it, _)| it.written) {
            if operand.value.places().map(Some).eq(words.iter().map(|&it| self.code.all[it].home))
                && (operand.field == Field::Implicit || operand.reg().is_none())
            {
                continue;
            }
            // The two runs of a pair must be of one class, where a single one may be in either file.
            let is_paired = draft.inst.opcode.has(Field::Data1) && operand.field != Field::Addr;
            operand.value = match if operand.written { Vec::new() } else { self.runs(words)? }[..] {
                [] => self.result(words)?,
                [run @ Value::Virtual(Virtual { id, .. })] if id >= self.first_free => run,
                [run] if !is_paired && self.roles.contains(&(operand.field, run)) => run,
                ref runs => {
                    let result = self.fresh(words);
                    self.gather(result, runs, line)?
                }
            };
        }
        self.insts.push(inst);
        Some(())
    }
}

/// The instructions of each block. Adds the picks to `blamed` that cannot be written.
pub(super) fn lowered(code: &Code, first_free: u32, blamed: &mut Vec<Pick>) -> Vec<Vec<Inst>> {
    let operands = code.variables.needs.function.insts.iter().flat_map(|inst| &inst.operands);
    let numbers =
        operands.clone().filter_map(|it| if let Value::Virtual(reg) = it.value { Some(reg.id + 1) } else { None });
    let (first_free, roles) = (numbers.fold(first_free, u32::max), operands.map(|it| (it.field, it.value)).collect());
    let mut namer =
        Namer { code, first_free, next_free: first_free, names: FxHashMap::default(), roles, insts: Vec::new() };
    let block = |entries: &Vec<crate::assign::Entry>| {
        for entry in entries {
            match entry.pick {
                None => namer.insts.push(entry.draft.inst.clone()),
                Some(pick) => blamed.extend(namer.lower(entry.draft).is_none().then_some(pick)),
            }
        }
        std::mem::take(&mut namer.insts)
    };
    code.blocks.iter().map(block).collect()
}
