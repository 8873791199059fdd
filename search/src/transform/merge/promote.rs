//! Promotes constants from addresses into offsets, before register allocation.
//!
//! Where a constant is too large for an offset, the compiler adds it to the base, once for each access. Accesses whose
//! constants lie close together can share one such sum, the *anchor*, and keep their distances from it as offsets.
//! That saves the other sums, and lets neighbours merge.

use super::Writer;
use crate::analysis::context::Context;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Field, Function, Inst, Operand, Reg, Trait, Value, Virtual};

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
        let [(low, _), (high, _)] = parts.sorted_by_key(|it: &(Value, Value)| it.1 != word(0)).collect_array()?;
        let (low, high) = (self.definition(low, "V_ADD_CO_U32_e64")?, self.definition(high, "V_ADDC_U32_e64")?);
        let is_chained = high.operand(Field::Src2)?.value == low.operands[1].value;
        let (low, high) = self.summands(low).zip(self.summands(high)).filter(|_| is_chained)?;
        Some(([low.0, high.0], i64::from(high.1) << 32 | i64::from(low.1)))
    }
}

/// How `REG_SEQUENCE` names a word.
fn word(at: i64) -> Value {
    Value::Imm((2 * at) << 8 | 2)
}

impl Writer<'_> {
    fn anchor(&mut self, [low, high]: [Value; 2], added: i64, line: u32) -> Value {
        let mask = self.context.rules.target.wave_size() as u16 / 32;
        // Only the low word of the base may be in an SGPR, as the carry takes up the constant bus; llc folds what it can.
        let [added_low, added_high] = [added as i32, (added >> 32) as i32].map(|half| {
            if matches!(half, -1 | 0) {
                return Value::Imm(half.into());
            }
            let register = Value::Virtual(self.fresh(1, true));
            self.push("V_MOV_B32_e32", &[register, Value::Imm(half.into())], line);
            register
        });
        let [sum_low, sum_high, base_high, sum] = [1, 1, 1, 2].map(|words| Value::Virtual(self.fresh(words, true)));
        let [carry, unused] = [mask; 2].map(|words| Value::Virtual(self.fresh(words, false)));
        self.push("COPY", &[base_high, high], line);
        self.push("V_ADD_CO_U32_e64", &[sum_low, carry, low, added_low, Value::Imm(0)], line);
        self.push("V_ADDC_U32_e64", &[sum_high, unused, base_high, added_high, carry, Value::Imm(0)], line);
        self.push("REG_SEQUENCE", &[sum, sum_low, word(0), sum_high, word(1)], line);
        sum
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
        if inst.is(Trait::Call) || inst.writes().any(|reg| reg.overlaps(Reg::EXEC)) {
            stretch += 1;
            sums.defined.clear();
        }
        let address = inst.operand(Field::Vaddr).filter(|_| context.families.promotes(inst));
        if let Some(((base, constant), offset)) =
            address.and_then(|it| sums.split(it.value)).zip(inst.imm(Field::Offset))
        {
            groups.entry((stretch, base)).or_default().push(Member {
                at,
                constant,
                total: constant.wrapping_add(offset),
            });
        }
        sums.defined.extend(results(inst).map(|id| (id, inst)));
    }
    groups.values_mut().for_each(|members| members.sort_by_key(|it| it.total));
    groups.into_iter().map(|((_, base), members)| (base, members)).collect()
}

/// Drops the instructions that only computed what nothing reads any more, and that `was_read` before.
fn without_dead(mut function: Function, was_read: &rustc_hash::FxHashSet<u32>) -> Function {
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
        let kept = |block: &waitless_ir::Block| {
            function.insts[block.insts.clone()].iter().filter(|it| !is_dead(it)).cloned().collect()
        };
        function = function.with_blocks(function.blocks.iter().map(kept));
    }
}

fn read_registers(function: &Function) -> rustc_hash::FxHashSet<u32> {
    let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().chain(&inst.listed));
    let read = operands.filter(|it| !it.written).filter_map(|it| number(it.value));
    read.chain(function.debugged_registers.iter().copied()).collect()
}

/// The function with its constants promoted, and the lines of the accesses that have changed; none if there are none.
pub(crate) fn promoted(
    function: &Function,
    context: &Context,
    next_register: &mut u32,
) -> Option<(Function, Vec<u32>)> {
    if function.has_left_ssa {
        return None;
    }
    let constant = |inst: &Inst| match (inst.opcode.name, &inst.operands[..]) {
        (
            "S_MOV_B32",
            &[Operand { value: reg @ Value::Virtual(Virtual { .. }), .. }, Operand { value: Value::Imm(it), .. }],
        ) => Some((reg, it)),
        _ => None,
    };
    let mut sums = Sums { constants: function.insts.iter().filter_map(constant).collect(), ..Sums::default() };
    let mut writer = Writer::new(context, *next_register);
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
                let choices = left
                    .iter()
                    .flat_map(|it| [it.constant, it.total])
                    .filter(|&it| fits(&left[0], it))
                    .take(super::GROUP);
                let rank = |&anchor: &i64| (served(anchor), first(served(anchor)).constant == anchor);
                let anchor = choices.max_by_key(rank).unwrap_or(left[0].constant);
                let (first, sharing);
                (sharing, left) = left.split_at(served(anchor).max(1));
                first = sharing.iter().min_by_key(|it| it.at).unwrap_or(&sharing[0]);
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
    *next_register = writer.next_register;
    (!lines.is_empty()).then(|| (without_dead(function.with_blocks(blocks), &read_registers(function)), lines))
}
