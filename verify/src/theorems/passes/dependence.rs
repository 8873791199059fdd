//! A model of the test by which si-load-store-opt moves an instruction past others, to bring two accesses together.
//!
//! The theorem is about two neighbours that compute anything at all from what they read. Moving past many is one swap
//! after another, so it holds for moves of any length.

use super::model::{Example, Fault, Judge, Model};
use super::program::{Choices, Shape, Size, mir, value};
use super::swap::{Uses, commute};
use crate::theorems::proof::Proof;
use crate::theorems::terms::{FALSE, Num, TRUE, Truth, some};
use itertools::Itertools;
use waitless_ir::{Inst, Result, Rules, Trait, Value};

fn can_swap(one: &Uses, other: &Uses, may_alias: Truth, faults: &[Fault]) -> Truth {
    one.may_pass(other, may_alias, !faults.contains(&Fault::MergeSccWaw))
}

/// Whether the model lets two instructions of a real program swap.
pub fn may_swap(one: &Inst, other: &Inst, may_alias: bool, faults: &[Fault]) -> bool {
    let registers = one.operands.iter().chain(&other.operands).map(|it| it.value);
    let registers = registers.filter(|it| matches!(it, Value::Reg(_) | Value::Virtual(_))).collect_vec();
    can_swap(&uses(one, &registers), &uses(other, &registers), may_alias.into(), faults) == TRUE
}

fn uses(inst: &Inst, registers: &[Value]) -> Uses {
    let overlap = |one: Value, other: Value| match (one, other) {
        (Value::Reg(one), Value::Reg(other)) => one.overlaps(other),
        (Value::Virtual(one), Value::Virtual(other)) => one.id == other.id,
        _ => false,
    };
    let touches = |written: bool| {
        let has = |&register: &Value| {
            inst.operands.iter().any(|it| it.written == written && overlap(it.value, register)).into()
        };
        registers.iter().map(has).collect()
    };
    let [loads, stores] = [Trait::Loads, Trait::Stores].map(|it| inst.is(it).into());
    Uses { reads: touches(false), writes: touches(true), loads, stores }
}

/// The instructions of a counterexample. The first two use the first load, and would sink with it.
const MENU: [&str; 6] = [
    "s_lshl_b32 s10, s8, 3",
    "s_mov_b32 s10, s8",
    "s_cmp_lt_u32 s5, 17",
    "s_add_u32 s11, s5, 1",
    "s_cselect_b32 s11, s5, 7",
    "s_mov_b32 s11, s5",
];
const SINKING: usize = 2;

pub(super) struct Mover<'r>(pub &'r Rules);

impl Mover<'_> {
    /// A user of the first load, and an instruction between it and the second.
    fn draw(&self, choices: &mut Choices) -> Result<[(Num, Uses); 2]> {
        let menu: Vec<Inst> = MENU.iter().map(|text| Inst::parse(text, self.0)).try_collect()?;
        let registers = menu.iter().flat_map(|it| it.reads().chain(it.writes())).unique().map(Value::Reg).collect_vec();
        let menu = menu.iter().map(|inst| uses(inst, &registers)).collect_vec();
        Ok([choices.below(SINKING), choices.below(MENU.len() - SINKING) + SINKING as i64].map(|choice| {
            let chosen =
                |of: &dyn Fn(&Uses) -> Truth| some((0..).zip(&menu).map(|(at, uses)| choice.is(at) & of(uses)));
            let each = |of: fn(&Uses) -> &Vec<Truth>| (0..registers.len()).map(|at| chosen(&|it| of(it)[at])).collect();
            (choice, Uses { reads: each(|it| &it.reads), writes: each(|it| &it.writes), loads: FALSE, stores: FALSE })
        }))
    }
}

impl Model for Mover<'_> {
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>> {
        let claim =
            "Two instructions that the model of si-load-store-opt lets swap leave the same registers and memory.";
        let bounds =
            "any two operations on any registers and one word of memory each; by induction, moves of any length";
        proof.states(claim, bounds);
        proof.assumes("alias analysis never calls two accesses to one word apart");
        let (one, other, same_address, may_alias) =
            (Uses::any(), Uses::any(), Truth::any("same_address"), Truth::any("may_alias"));
        let (agree, known) = commute([&one, &other], same_address);
        let given = known & same_address.implies(may_alias) & can_swap(&one, &other, may_alias, faults);
        Ok(proof.shows("a swap changes no value", given, agree).map(|_| Judge::Validate).into_iter().collect())
    }

    fn sizes(&self) -> &'static [Size] {
        &[(Shape::Line, 2)]
    }

    fn goes_wrong(&self, _: Size, choices: &mut Choices, faults: &[Fault], _: Judge) -> Result<Truth> {
        let [(_, user), (_, between)] = self.draw(choices)?;
        let (agree, known) = commute([&user, &between], FALSE);
        Ok(can_swap(&user, &between, FALSE, faults) & known & !agree)
    }

    fn example(&self, _: Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example> {
        let [(user, user_uses), (between, between_uses)] = self.draw(choices)?;
        let merges = can_swap(&user_uses, &between_uses, FALSE, faults) == TRUE;
        let [user, between] = [user, between].map(|choice| MENU[value(choice) as usize]);
        // The first two generations count scalar offsets in words.
        let second =
            format!("s_buffer_load_dword s9, s[0:3], {}", if self.0.target.processor().major < 8 { 1 } else { 4 });
        let end = ["s_cselect_b32 s12, s10, s9", "v_mov_b32 v1, s12", "buffer_store_dword v1, off, s[16:19], s4"];
        let text = |start: &[&str]| -> Result<String> {
            let lines =
                ["s_cmp_eq_u32 s5, 0"].iter().chain(start).chain(&end).map(|line| mir(line, self.0)).try_collect()?;
            Ok(Shape::Line.kernel(&[lines]))
        };
        let before = text(&["s_buffer_load_dword s8, s[0:3], 0", user, between, &second])?;
        let after =
            if merges { text(&[between, "s_buffer_load_dwordx2 s[8:9], s[0:3], 0", user])? } else { before.clone() };
        Ok(Example { before, after })
    }
}
