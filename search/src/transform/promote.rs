//! Promotes constants from addresses into offsets, before register allocation.
//!
//! Where a constant is too large for an offset, the compiler adds it to the base, once for each access. Accesses whose
//! constants lie close together can share one such sum, the *anchor*, and keep their distances from it as offsets.
//! That saves the other sums, and lets neighbours merge.

use crate::analysis::context::Context;
use crate::analysis::{families::Property, live::changes_lanes};
use crate::form::Form;
use crate::rewrite::Rewrite;
use crate::transform::merge::GROUP;
use crate::transform::writer::{Writer, part_name};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::{Block, Field, Function, Inst, Mark, Operand, Value};

/// An access whose address is a base and a constant.
struct Member {
    /// Its place in the block.
    at: usize,
    /// What its address register holds beyond the base, and what that and its offset come to.
    constant: i64,
    total: i64,
}

/// The instructions that have defined virtual registers in a block, since EXEC last changed.
#[derive(Default)]
struct Sums<'f> {
    defined: FxHashMap<u32, &'f Inst>,
    /// The constants in virtual registers, from the whole function.
    constants: FxHashMap<Value, i64>,
}

fn number(value: Value) -> Option<u32> {
    if let Value::Virtual(reg) = value { Some(reg.id) } else { None }
}

fn results(inst: &Inst) -> impl Iterator<Item = u32> + '_ {
    inst.operands.iter().filter(|it| it.written).filter_map(|it| number(it.value))
}

impl<'f> Sums<'f> {
    fn definition(&self, value: Value, name: &str) -> Option<&'f Inst> {
        self.defined.get(&number(value)?).copied().filter(|it| it.opcode.name == name && it.operands[0].value == value)
    }

    /// The summands of an addition, if one of them is a constant and the other a virtual register.
    fn summands(&self, add: &Inst) -> Option<(Value, u32)> {
        let [left, right] = [add.operand(Field::Src0)?.value, add.operand(Field::Src1)?.value];
        let constant = |value| if let Value::Imm(it) = value { Some(it) } else { self.constants.get(&value).copied() };
        let split = |base, added| Some((number(base).and(Some(base))?, constant(added)? as u32));
        split(left, right).or_else(|| split(right, left)).filter(|_| add.imm(Field::Clamp).unwrap_or(0) == 0)
    }

    /// An address as the two words of a base, and a constant.
    fn split(&self, address: Value) -> Option<([Value; 2], i64)> {
        let parts = self.definition(address, "REG_SEQUENCE")?.operands[1..].iter().map(|it| it.value).tuples();
        let [(low, _), (high, _)] =
            parts.sorted_by_key(|&(_, name): &(Value, Value)| name != part_name(0, 2)).collect_array()?;
        let (low, high) = (self.definition(low, "V_ADD_CO_U32_e64")?, self.definition(high, "V_ADDC_U32_e64")?);
        let is_chained = high.operand(Field::Src2)?.value == low.operands[1].value;
        let ((low, added_low), (high, added_high)) = self.summands(low).zip(self.summands(high))?;
        is_chained.then_some(([low, high], i64::from(added_high) << 32 | i64::from(added_low)))
    }
}

/// A new instruction like an access. The printer takes `killed` from the earlier readers of a new one's registers.
fn rewritable(access: &Inst) -> Inst {
    let mut inst = access.clone();
    inst.origin = None;
    inst.memory.iter_mut().for_each(|memory| memory.lines = vec![access.line]);
    inst
}

/// The accesses of a block that share a base under one EXEC, by their totals.
fn groups<'f>(insts: &'f [Inst], sums: &mut Sums<'f>, context: &Context) -> Vec<([Value; 2], Vec<Member>)> {
    let (mut groups, mut stretch) = (indexmap::IndexMap::<_, Vec<Member>>::new(), 0);
    sums.defined.clear();
    for (at, inst) in insts.iter().enumerate() {
        if changes_lanes(inst) {
            stretch += 1;
            sums.defined.clear();
        }
        let promotes = context.families.is(Property::Promotes, inst) && !inst.marked(Mark::Kept);
        let address = inst.operand(Field::Vaddr).filter(|_| promotes).and_then(|it| sums.split(it.value));
        if let Some(((base, constant), offset)) = address.zip(inst.imm(Field::Offset)) {
            let total = constant.wrapping_add(offset);
            groups.entry((stretch, base)).or_default().push(Member { at, constant, total });
        }
        sums.defined.extend(results(inst).map(|id| (id, inst)));
    }
    groups.values_mut().for_each(|members| members.sort_by_key(|it| it.total));
    groups.into_iter().map(|((_, base), members)| (base, members)).collect()
}

/// Drops the instructions that only computed what nothing reads any more, and that `was_read` before.
fn without_dead(mut function: Function, was_read: &FxHashSet<u32>) -> Function {
    loop {
        let read = read_registers(&function);
        let is_dead = |inst: &Inst| {
            ["REG_SEQUENCE", "V_ADD_CO_U32_e64", "V_ADDC_U32_e64", "S_MOV_B32"].contains(&inst.opcode.name)
                && inst.writes().next().is_none()
                && results(inst).any(|id| was_read.contains(&id))
                && results(inst).all(|id| !read.contains(&id))
        };
        if !function.insts.iter().any(is_dead) {
            return function;
        }
        let kept =
            |block: &Block| function.insts[block.insts.clone()].iter().filter(|it| !is_dead(it)).cloned().collect();
        function = function.with_blocks(function.blocks.iter().map(kept));
    }
}

fn read_registers(function: &Function) -> FxHashSet<u32> {
    let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().chain(&inst.listed));
    let read = operands.filter(|it| !it.written).filter_map(|it| number(it.value));
    read.chain(function.debugged_registers.iter().copied()).collect()
}

/// The function with its constants promoted; none if no access changes.
pub(crate) fn promoted(function: &Function, context: &Context, next_register: &mut u32) -> Option<Form> {
    if function.has_left_ssa {
        return None;
    }
    let constant = |inst: &Inst| match (inst.opcode.name, &inst.operands[..]) {
        ("S_MOV_B32", &[result, Operand { value: Value::Imm(it), .. }]) => {
            number(result.value).and(Some((result.value, it)))
        }
        _ => None,
    };
    let mut sums = Sums { constants: function.insts.iter().filter_map(constant).collect(), ..Sums::default() };
    let mut writer = Writer::new(context, next_register);
    let (mut blocks, mut lines) = (Vec::new(), Vec::new());
    for block in &function.blocks {
        let old = &function.insts[block.insts.clone()];
        let (mut insts, mut anchors) = (old.to_vec(), FxHashMap::default());
        for (base, members) in groups(old, &mut sums, context) {
            let fits = |member: &Member, anchor: i64| {
                context.families.fits(&old[member.at], member.total.wrapping_sub(anchor))
            };
            let mut left = &members[..];
            while !left.is_empty() {
                // Of the anchors that serve the most from the lowest on, one that is there already wins.
                let served = |anchor: i64| left.iter().take_while(|it| fits(it, anchor)).count();
                let first = |count: usize| left[..count.max(1)].iter().min_by_key(|it| it.at).unwrap_or(&left[0]);
                let choices = left.iter().flat_map(|it| [it.constant, it.total]).filter(|&it| fits(&left[0], it));
                let rank = |&anchor: &i64| (served(anchor), first(served(anchor)).constant == anchor);
                let anchor = choices.take(GROUP).max_by_key(rank).unwrap_or(left[0].constant);
                let (first, (sharing, rest)) = (first(served(anchor)), left.split_at(served(anchor).max(1)));
                left = rest;
                if sharing.iter().map(|it| it.constant).all_equal() {
                    continue;
                }
                let address = match old[first.at].operand(Field::Vaddr) {
                    Some(own) if first.constant == anchor => own.value,
                    _ => writer.anchor(base, anchor, old[first.at].line),
                };
                anchors.insert(first.at, std::mem::take(&mut writer.insts));
                for member in sharing {
                    let mut inst = rewritable(&old[member.at]);
                    inst.operands.iter_mut().filter(|it| it.field == Field::Vaddr).for_each(|it| it.value = address);
                    inst.set_imm(Field::Offset, member.total.wrapping_sub(anchor));
                    if !inst.same_as(&old[member.at]) {
                        lines.push(inst.line);
                        insts[member.at] = inst;
                    }
                }
            }
        }
        let with_anchor = |(at, inst)| anchors.remove(&at).into_iter().flatten().chain([inst]);
        blocks.push(insts.into_iter().enumerate().flat_map(with_anchor).collect_vec());
    }
    let function =
        (!lines.is_empty()).then(|| without_dead(function.with_blocks(blocks), &read_registers(function)))?;
    Some(context.timed(function).by(Rewrite::PromoteConstant, lines))
}
