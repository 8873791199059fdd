//! Where each branch and call of one section leads.
//!
//! Here, a jump through a register is followed only where `s_getpc` and one addition make its target, and no other path
//! joins between them and the jump. Code whose address is made in that way starts a function, if a call may use it.
//! That is how compilers write them. Where the addresses of the lines are known, `computed` follows other ways.

use super::code::Code;
use super::declared::Declared;
use super::lex::{names, unqualified};
use super::number::{evaluate, integer};
use crate::error::quote;
use crate::{Exit, Field, Reg, Role, Trait};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many lines after the making of an address are searched for its use.
const USE_REACH: usize = 64;
/// The size of `s_getpc`, whose result is the address of the instruction behind it.
const GETPC_BYTES: i64 = 4;

/// Where an instruction may send control, besides the next line.
pub(super) enum Jump {
    None,
    To(usize),
    /// To one of these lines, and not to the next unless that is among them.
    Among(Vec<usize>),
    Out(Exit),
    Lost(String),
}

pub(super) struct Walk<'c, 't> {
    pub code: &'c Code<'t>,
    declared: &'c Declared,
    named: FxHashMap<&'t str, SmallVec<[usize; 1]>>,
    /// The lines of the labels that are numbers, in whatever base they are written.
    numbered: FxHashMap<i64, Vec<usize>>,
    /// Each line's address, sorted; empty if they are not known.
    addresses: Vec<(u64, usize)>,
    /// Whether control does not fall into a line from the one before it.
    pub walls: Vec<bool>,
    pub starts: Vec<bool>,
    /// Whether a call or a tail call may lead to a line.
    pub callees: Vec<bool>,
    pub is_compiled: bool,
    /// Whether a jump may lead to a line.
    pub joins: Vec<bool>,
    /// Whether code that is called and is not declared as a function is a part of its callers.
    pub has_subroutines: bool,
    /// The lines of such code whose address is made for a call through a register.
    pub addressed: Vec<usize>,
}

fn lost() -> Jump {
    Jump::Lost("the target of this indirect jump is not known".into())
}

impl<'c, 't> Walk<'c, 't> {
    pub fn new(code: &'c Code<'t>, declared: &'c Declared, has_subroutines: bool) -> Self {
        let count = code.lines.len();
        let addresses =
            code.lines.iter().enumerate().filter_map(|(at, it)| Some((it.place?, at))).sorted_unstable().collect();
        let [walls, starts, callees, joins] = [(); 4].map(|()| vec![false; count + 1]);
        let ((named, numbered), is_compiled) = (Default::default(), code.is_compiled(declared));
        let mut walk = Walk {
            code,
            declared,
            named,
            numbered,
            addresses,
            walls,
            starts,
            callees,
            is_compiled,
            joins,
            has_subroutines,
            addressed: Vec::new(),
        };
        for label in &code.labels {
            walk.named.entry(label.name).or_default().push(label.at);
            if let Some(number) = integer(label.name) {
                walk.numbered.entry(number).or_default().push(label.at);
            }
            walk.walls[label.at] |= label.ends_function();
            // Other files can enter at an exported label, whatever its type.
            let is_code = code.lines.get(label.at).is_some_and(|it| !it.is_data && !it.inst.plays(Role::CodeEnd));
            walk.starts[label.at] |= is_code && declared.exported.contains(label.name);
            if let Some(declaration) = declared.functions.get(label.name) {
                walk.starts[label.at] = true;
                declaration.end.and_then(|end| walk.at_address(end)).into_iter().for_each(|end| walk.walls[end] = true);
            }
        }
        code.ends.iter().filter(|it| walk.named.contains_key(it.name)).for_each(|it| walk.walls[it.at] = true);
        walk.walls[count] = true;
        let mut sums = Vec::new();
        for (at, line) in code.lines.iter().enumerate() {
            let inst = &line.inst;
            walk.walls[at] |= inst.plays(Role::CodeEnd);
            if inst.jumps() && inst.reg(Field::Src0).is_none() {
                let jump = if inst.opcode.has(Field::Simm16) { walk.direct(at) } else { walk.pointed(at, at) };
                if let Jump::To(target) = jump {
                    walk.joins[target] = true;
                    walk.starts[target] |= inst.is(Trait::Call) && !has_subroutines;
                    walk.callees[target] |= inst.is(Trait::Call) && walk.starts[target];
                }
            } else if inst.plays(Role::GetPc) {
                sums.extend(walk.addition(at).map(|add| (at, add)));
            }
        }
        walk.follow_addresses(&sums);
        walk
    }

    /// Notes the code that each `s_getpc` and its addition point to.
    fn follow_addresses(&mut self, sums: &[(usize, usize)]) {
        let target = |&(base, add): &(usize, usize)| match self.pointed(base, add) {
            Jump::To(target) if self.code.lines.get(target).is_some_and(|it| !it.is_data) => Some((base, add, target)),
            _ => None,
        };
        let targets = sums.iter().filter_map(target).collect_vec();
        targets.iter().for_each(|&(.., target)| self.joins[target] = true);
        let lines = &self.code.lines;
        let has_calls = lines.iter().any(|it| it.inst.is(Trait::Call) && it.inst.reg(Field::Src0).is_some());
        for (base, add, target) in targets {
            let low = lines[add].inst.writes().next().unwrap_or(Reg::NONE);
            let reads_low = |at: usize| lines[at].inst.reads().any(|it| it.overlaps(low));
            let user = (add + 1..lines.len()).take(USE_REACH).find(|&at| self.joins[at] || reads_low(at));
            let user = user.filter(|&at| !self.joins[at]);
            let is_jumped_to =
                user.is_some_and(|at| lines[at].inst.is(Trait::Branch) && self.sum_before(at) == Some((base, add)));
            let is_called = has_calls && !is_jumped_to && !user.is_some_and(|at| lines[at].inst.is(Trait::Smem));
            let is_plain = lines[add].symbol.is_none_or(|it| !it.contains('@'));
            if is_called && is_plain && self.has_subroutines && !self.is_compiled && !self.starts[target] {
                self.addressed.push(target);
                continue;
            }
            self.starts[target] |= is_called;
            self.callees[target] |= is_called || is_jumped_to && self.starts[target];
        }
    }

    /// The line that adds to the low word of the `s_getpc` on line `base`.
    fn addition(&self, base: usize) -> Option<usize> {
        let lines = &self.code.lines;
        let low = Reg::words(lines[base].inst.writes().next()?.first_word(), 1);
        let names_low = |at: &usize| lines[*at].inst.reads().chain(lines[*at].inst.writes()).any(|it| it.overlaps(low));
        let add = (base + 1..lines.len()).take(crate::PC_REACH).find(names_low)?;
        lines[add].inst.adds().then_some(add)
    }

    /// The lines before `at` in its function that write the low word of its target, the nearest first.
    fn writers(&self, at: usize) -> impl Iterator<Item = usize> {
        let lines = &self.code.lines;
        let low = lines[at].inst.reg(Field::Src0).map_or(Reg::NONE, |target| Reg::words(target.first_word(), 1));
        let earlier = (0..at).rev().take_while(|&before| !self.starts[before + 1] && !self.walls[before + 1]);
        earlier.filter(move |&before| lines[before].inst.writes().any(|it| it.overlaps(low)))
    }

    /// The `s_getpc` and the addition that, in the order of the text, make the target of the jump on line `at`.
    fn sum_before(&self, at: usize) -> Option<(usize, usize)> {
        self.code.lines[at].inst.reg(Field::Src0)?;
        let (add, base) = self.writers(at).next_tuple()?;
        (self.code.lines[base].inst.plays(Role::GetPc) && self.code.lines[add].inst.adds()).then_some((base, add))
    }

    /// The addresses from the first line to behind the last.
    pub fn extent(&self) -> std::ops::RangeInclusive<u64> {
        let [first, last] =
            [self.addresses.first(), self.addresses.last()].map(|it| it.map_or(0, |&(address, _)| address));
        first..=last.saturating_add(GETPC_BYTES as u64)
    }

    pub fn at_address(&self, address: u64) -> Option<usize> {
        let (_, line) = self.addresses[self.addresses.binary_search_by_key(&address, |&(own, _)| own).ok()?];
        Some(line)
    }

    /// The line that a label stands before, as seen from line `from`: `1f` and `1b` are the nearest `1`.
    fn label(&self, name: &str, from: usize) -> Option<Jump> {
        let numbered = |suffix| {
            name.strip_suffix(suffix).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit())).and_then(integer)
        };
        let at = match (numbered('f'), numbered('b')) {
            (Some(number), _) => self.numbered.get(&number)?.iter().find(|&&at| at > from),
            (_, Some(number)) => self.numbered.get(&number)?.iter().rfind(|&&at| at <= from),
            _ => match &self.named.get(name)?[..] {
                [at] => Some(at),
                _ => return Some(Jump::Lost(format!("label {} is defined more than once", quote(name)))),
            },
        };
        at.map(|&at| Jump::To(at))
    }

    fn line_of(&self, name: &str, from: usize) -> Option<usize> {
        match self.label(name.trim_matches('"'), from)? {
            Jump::To(at) => Some(at),
            _ => None,
        }
    }

    fn address(&self, address: u64) -> Jump {
        let is_inserted = |at: usize| self.code.lines[at].place.is_none() && !self.code.lines[at].is_data;
        match self.at_address(address) {
            Some(at) if at.checked_sub(1).is_some_and(is_inserted) => {
                Jump::Lost(format!("the line before {address:#x} has no address, so this jump may lead to either"))
            }
            Some(at) => Jump::To(at),
            None if self.declared.functions.values().any(|it| it.end == Some(address))
                && self.addresses.last().is_some_and(|&(last, _)| last < address) =>
            {
                Jump::To(self.code.lines.len())
            }
            None => Jump::Lost(format!("no instruction stands at {address:#x}")),
        }
    }

    /// The target of a branch or call that names it. A label outranks the comment of a listing, which edits leave behind.
    fn direct(&self, at: usize) -> Jump {
        let line = &self.code.lines[at];
        match (line.address.zip(line.offset), line.symbol) {
            (Some((address, words)), name) => match name.and_then(|name| self.line_of(name, at)) {
                Some(target) => Jump::To(target),
                None if words == -1 && !self.declared.has_final_branches => {
                    Jump::Lost("this branch may be one that the linker has yet to aim; check the linked code".into())
                }
                None => self.address(address.wrapping_add_signed(4 + 4 * i64::from(words))),
            },
            (None, name) => {
                match (name.and_then(|it| self.label(it.trim_matches('"'), at)), line.place.zip(line.offset)) {
                    (Some(jump), _) => jump,
                    (None, _) if line.inst.imm(Field::Simm16) == Some(0) => Jump::To(at + 1),
                    (None, Some((place, words))) => self.address(place.wrapping_add_signed(4 + 4 * i64::from(words))),
                    (None, None) => Jump::Lost(match name {
                        Some(name) => format!("there is no label {}", quote(name)),
                        None => {
                            "this branch gives its target as a distance, and the sizes of the code are not known".into()
                        }
                    }),
                }
            }
        }
    }

    /// The target of the branch or call on a line of assembly, if that gives it by a distance and not by a label.
    pub fn numeric_target(&self, at: usize) -> Option<usize> {
        let line = &self.code.lines[at];
        let is_numeric = line.address.is_none() && line.offset.is_some() && line.inst.opcode.has(Field::Simm16);
        let is_numeric = is_numeric && line.symbol.is_none_or(|name| self.line_of(name, at).is_none());
        if let Jump::To(target) = is_numeric.then(|| self.direct(at))? { Some(target) } else { None }
    }

    /// The first line of the subroutine that the call on a line names, if it names one.
    pub fn subroutine_called_by(&self, at: usize) -> Option<usize> {
        let inst = &self.code.lines[at].inst;
        let is_direct = self.has_subroutines && inst.is(Trait::Call) && inst.opcode.has(Field::Simm16);
        let Jump::To(target) = is_direct.then(|| self.direct(at))? else { return None };
        (!self.starts[target] && target < self.code.lines.len()).then_some(target)
    }

    /// What line `add` points to, which adds to the address behind line `base`. What is not in the section is a callee.
    fn pointed(&self, base: usize, add: usize) -> Jump {
        let lines = &self.code.lines;
        let in_listing = || {
            let distance = lines[add].inst.operands.iter().find_map(|it| lines[add].inst.imm(it.field))?;
            let address = lines.get(base + 1)?.address?.wrapping_add_signed((distance as i32).into());
            // Before linking, the distance to a symbol is 0.
            let is_function = self.declared.starts.contains(&address) || distance == 0 && base < add;
            Some(if is_function { Jump::Out(Exit::TailCall) } else { self.address(address) })
        };
        match lines[add].symbol {
            Some(text) if text.contains('@') => unqualified(text)
                .next()
                .and_then(|name| self.line_of(name, add))
                .map_or(Jump::Out(Exit::TailCall), Jump::To),
            Some(text) => self.label_at_distance(text, base, add).map_or_else(lost, Jump::To),
            None => in_listing().unwrap_or_else(lost),
        }
    }

    /// The line of the label whose exact distance from the address behind line `base` an expression gives.
    fn label_at_distance(&self, text: &str, base: usize, add: usize) -> Option<usize> {
        // Two made-up origins and distances tell whether the expression follows the distance alone.
        const TRIED: [(i64, i64); 2] = [(0x10_0000, 0x1234), (0x23_4560, -0x5678)];
        let place = |name: &str| if name == "." { Some(add) } else { self.line_of(name, add) };
        let target = place(names(text).next()?)?;
        let is_exact = |(origin, distance): (i64, i64)| {
            let address = |name: &str| match place(name)? {
                at if at == target => Some(origin + distance),
                at if at == base + 1 => Some(origin),
                at => (at == base && base < add).then_some(origin - GETPC_BYTES),
            };
            evaluate(text, &address).is_some_and(|value| value as i32 == distance as i32)
        };
        TRIED.into_iter().all(is_exact).then_some(target)
    }

    /// Where a jump through a register leads. LLVM computes far targets by adding to the program counter.
    fn indirect(&self, at: usize, is_kernel: bool) -> Jump {
        let lines = &self.code.lines;
        let target = lines[at].inst.reg(Field::Src0);
        // `s_add_pc` does all of it in one instruction.
        if let Some((base, add)) = if target.is_some() { self.sum_before(at) } else { Some((at, at)) } {
            let is_joined = self.joins[base + 1..at + 1].contains(&true);
            // The addend of a relative symbol is not checked, so only a function is taken to be what it names.
            let is_exact = lines[add].symbol.is_none_or(|it| !it.contains('@'));
            return match self.pointed(base, add) {
                Jump::To(target) if !is_joined && is_exact && !self.starts[target] => Jump::To(target),
                Jump::To(target) if !self.starts[target] => lost(),
                // What another path may bring starts a function too, but a kernel has no caller to stand in for.
                Jump::To(_) | Jump::Out(_) if is_joined && is_kernel => lost(),
                Jump::Out(_) if is_kernel && is_exact => lost(),
                Jump::To(_) => Jump::Out(Exit::TailCall),
                jump => jump,
            };
        }
        // What the register holds is worked out once the function is whole.
        if is_kernel { lost() } else { Jump::Out(Exit::Return) }
    }

    /// The lines that call code or make its address, each with the line of that code; none if it is not in the section.
    pub fn references(&self) -> Vec<(usize, Option<usize>)> {
        let reference = |(at, line): (usize, &super::code::Line)| {
            let inst = &line.inst;
            let (from, jump) = match inst.opcode.role {
                _ if inst.is(Trait::Call) && inst.opcode.has(Field::Simm16) => (at, self.direct(at)),
                Role::AddPc if inst.reg(Field::Src0).is_none() => (at, self.pointed(at, at)),
                Role::GetPc => self.addition(at).map(|add| (add, self.pointed(at, add)))?,
                _ => return None,
            };
            match jump {
                Jump::To(target) => Some((from, Some(target))),
                Jump::Out(_) => Some((from, None)),
                Jump::None | Jump::Among(_) | Jump::Lost(_) => None,
            }
        };
        self.code.lines.iter().enumerate().filter_map(reference).collect()
    }

    /// The label by which the jump on line `at` names its target.
    pub fn target_name(&self, at: usize) -> Option<&'t str> {
        let naming = self.sum_before(at).map_or(at, |(_, add)| add);
        names(self.code.lines[naming].symbol?).next()
    }

    pub fn jump(&self, at: usize, is_kernel: bool) -> Jump {
        let inst = &self.code.lines[at].inst;
        match (inst.is(Trait::Branch), inst.opcode.has(Field::Simm16)) {
            (true, true) => self.direct(at),
            (true, false) => self.indirect(at, is_kernel),
            _ if inst.is(Trait::Returns) || inst.plays(Role::LeaveTrapHandler) => Jump::Out(Exit::End),
            _ => Jump::None,
        }
    }
}
