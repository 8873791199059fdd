//! The certifier accepts the invariants of safe code, and no certificate at all for code with a fault.

use crate::programs::{Program, for_all};
use crate::support::read;
use quickcheck::TestResult;
use waitless_ir::semantics::{Node, Term};
use waitless_ir::{Function, Reg, Rules};
use waitless_verify::certify::{
    BlockCopy, Certificate, Edge, Fate, Goal, Invariant, Unfolding, certify, certify_unfolding,
};
use waitless_verify::check::invariants::FixedPoint;
use waitless_verify::{Found, Machine, Options};

struct Analysed<'a> {
    function: &'a Function,
    rules: &'a Rules,
    is_safe: bool,
    certificate: Certificate,
}

impl Analysed<'_> {
    fn is_accepted(&self) -> bool {
        let goal = Goal { function: self.function, rules: self.rules, is_checked: &|_| true, explains: false };
        certify(&goal, &self.certificate).rejected_at.is_none()
    }

    /// One of the entries of a kind in all invariants, with its list.
    fn pick<T>(&mut self, choice: usize, list: fn(&mut Invariant) -> &mut Vec<T>) -> Option<(&mut Vec<T>, usize)> {
        let mut lists: Vec<_> =
            self.certificate.blocks.iter_mut().flatten().map(list).filter(|it| !it.is_empty()).collect();
        let list = lists.swap_remove(choice.checked_rem(lists.len())?);
        let at = choice / 16 % list.len();
        Some((list, at))
    }
}

fn analysed<T>(mcpu: &str, text: &str, test: impl FnOnce(Analysed) -> T) -> T {
    let (module, rules) = read(mcpu, text);
    let (machine, mut found) = (Machine::new(&module.functions[0], &rules), Found::default());
    let certificate = FixedPoint::new(&machine, &Options::default(), &mut found).certificate();
    let is_safe = !found.hazards.iter().any(|it| it.is_error(&rules));
    test(Analysed { function: machine.function, rules: &rules, is_safe, certificate })
}

#[test]
fn the_certifier_and_the_analyses_agree_on_random_programs() {
    fn holds(program: Program) -> bool {
        analysed(program.mcpu, &program.text(), |it| it.is_accepted() == it.is_safe)
    }
    for_all(1500, holds as fn(Program) -> bool);
}

#[test]
fn no_weaker_invariant_gets_a_faulty_program_accepted() {
    fn holds(program: Program, changes: Vec<(u8, usize)>) -> TestResult {
        analysed(program.mcpu, &program.text(), |mut analysed| {
            if analysed.is_safe {
                return TestResult::discard();
            }
            TestResult::from_bool(changes.iter().take(8).all(|&(kind, choice)| {
                match kind % 5 {
                    0 => _ = analysed.pick(choice, |it| &mut it.pending).map(|(list, at)| list.remove(at)),
                    1 => {
                        _ = analysed
                            .pick(choice, |it| &mut it.pending)
                            .map(|(list, at)| list[at].position.younger = Some(9))
                    }
                    2 => _ = analysed.pick(choice, |it| &mut it.matches).map(|(list, at)| list.remove(at)),
                    3 => analysed
                        .certificate
                        .blocks
                        .iter_mut()
                        .flatten()
                        .for_each(|it| it.disordered = Default::default()),
                    _ => _ = analysed.certificate.blocks.get_mut(choice % 4).map(Vec::clear),
                }
                !analysed.is_accepted()
            }))
        })
    }
    for_all(300, holds as fn(Program, Vec<(u8, usize)>) -> TestResult);
}

const LOAD: &str = "global_load_dword v1, v[4:5], off\n";

#[test]
fn an_invariant_that_claims_too_much_is_rejected_in_safe_code_too() {
    let text = format!(
        "{LOAD}v_readfirstlane_b32 s0, v0\n.L: s_waitcnt 0\ns_nop 4\nglobal_store_dword v0, v1, s[0:1]\ns_cbranch_scc0 .L\ns_endpgm\n"
    );
    let corruptions: [fn(&mut Invariant); 4] = [
        |it| it.pending.clear(),
        |it| it.pending.iter_mut().for_each(|it| it.position.younger = Some(1)),
        |it| it.matches.clear(),
        |it| it.matches.iter_mut().for_each(|it| it.missing -= 1),
    ];
    for (number, corrupt) in corruptions.into_iter().enumerate() {
        analysed("gfx900", &text, |mut it| {
            assert!(it.is_accepted());
            corrupt(&mut it.certificate.blocks[1][0]);
            assert!(!it.is_accepted(), "{number}");
        });
    }
}

#[test]
fn a_long_block_is_cut_without_losing_what_is_pending() {
    for (count, is_safe) in [(0, true), (1, false)] {
        let text =
            format!("{LOAD}{}s_waitcnt vmcnt({count})\nv_mov_b32 v0, v1\ns_endpgm\n", "v_mov_b32 v2, 0\n".repeat(1000));
        analysed("gfx900", &text, |it| {
            assert!(it.certificate.blocks[0].len() > 2);
            assert_eq!((it.is_safe, it.is_accepted()), (is_safe, is_safe));
        });
    }
}

#[test]
fn a_wait_does_not_cover_a_later_load_that_may_be_skipped() {
    for (behind, is_safe) in [("", false), ("s_waitcnt vmcnt(0)\n", true)] {
        let text = format!("s_setvskip s0, 0\ns_nop 2\ns_waitcnt 0\n{LOAD}{behind}v_mov_b32 v0, v1\ns_endpgm\n");
        analysed("gfx900", &text, |it| assert_eq!((it.is_safe, it.is_accepted()), (is_safe, is_safe)));
    }
}

/// Whether the certifier accepts an unfolding of a function that tests a flag which it has set. Each copy is given by
/// its block, by what it says of SCC, and by the copies that follow it.
fn accepts_unfolding(copies: &[(usize, Option<u64>, &[usize])]) -> bool {
    let text = "k:\ns_cmp_eq_u32 0, 0\ns_cbranch_execz .L1\n.L1:\ns_cbranch_scc1 .L3\ns_nop 0\n.L3:\ns_endpgm\n";
    let (module, rules) = read("gfx900", text);
    let copy = |&(block, flag, next): &(usize, Option<u64>, &[usize])| BlockCopy {
        block,
        registers: flag.map(|flag| (Reg::SCC.first_word(), Term::new(flag as usize))).into_iter().collect(),
        edges: next.iter().map(|&to| Edge { to, bindings: Vec::new() }).collect(),
        ..BlockCopy::default()
    };
    let nodes = [0, 1].into_iter().map(Node::Const).collect();
    let unfolding = Unfolding { nodes, copies: copies.iter().map(copy).collect(), ..Unfolding::default() };
    certify_unfolding(&module.functions[0], &rules, &[], &unfolding, false).rejected_at.is_none()
}

#[test]
fn an_edge_may_be_dropped_only_if_true_invariants_rule_it_out() {
    assert!(accepts_unfolding(&[(0, None, &[1]), (1, Some(1), &[2]), (3, None, &[])]));
    let wrong_edge = [(0, None, &[1][..]), (1, Some(1), &[2]), (2, None, &[3]), (3, None, &[])];
    let false_invariant = [(0, None, &[1][..]), (1, Some(0), &[2]), (2, None, &[3]), (3, None, &[])];
    let weak_invariant = [(0, None, &[1][..]), (1, None, &[2]), (3, None, &[])];
    let false_start = [(0, Some(1), &[1][..]), (1, Some(1), &[2]), (3, None, &[])];
    for copies in [&wrong_edge[..], &false_invariant, &weak_invariant, &false_start, &[(3, None, &[])], &[]] {
        assert!(!accepts_unfolding(copies), "{copies:?}");
    }
}

#[test]
fn an_access_to_lds_is_complete_only_where_a_wait_makes_it_so() {
    let text = "k:\nds_write_b32 v0, v1\nds_write_b32 v0, v2\ns_waitcnt lgkmcnt(1)\ns_nop 0\ns_endpgm\n";
    for (access, is_complete) in [(0, true), (1, false)] {
        analysed("gfx900", text, |mut it| {
            it.certificate.blocks[0][0].accesses.push((access, Fate::Complete(3)));
            assert_eq!(it.is_accepted(), is_complete, "{access}");
        });
    }
}
