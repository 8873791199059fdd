use super::*;
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use waitless_ir::semantics::{Builder, Fact, Ids, Node, Op, Term, WORD, Workgroup};
use waitless_ir::spec::Expr;
use waitless_ir::{Reader, Spec, TargetHint};

const WAVES: usize = 2;
const LANES: usize = 4;
const OPS: [Op; 13] =
    [Op::Add, Op::Sub, Op::Mul, Op::And, Op::And, Op::And, Op::Or, Op::Or, Op::Xor, Op::Shl, Op::Shr, Op::Eq, Op::Lt];
const CONSTANTS: [u64; 12] = [0, 1, 1, 2, 3, 10, 32, 0xff, 0xff00, 0x8000_0000, WORD, u64::MAX];

type Values = [[u64; LANES]; WAVES];

fn each(value: impl Fn(usize, usize) -> u64) -> Values {
    std::array::from_fn(|wave| std::array::from_fn(|lane| value(wave, lane)))
}

/// Random terms, each with the values that it has without any simplification. The first four are variables.
fn sample(seed: u64, count: usize) -> (Terms, Vec<(Term, Values)>) {
    let (mut random, mut terms, mut all) = (ChaCha8Rng::seed_from_u64(seed), Terms::new(WAVES, LANES), Vec::new());
    for (name, (flags, most)) in
        (0..).zip([(0, WORD), (BY_WAVE, 15), (BY_WAVE | BY_LANE, WORD), (BY_WAVE | BY_LANE, 1)])
    {
        let drawn: Values = random.random();
        let values =
            each(|wave, lane| drawn[wave * usize::from(flags != 0)][lane * usize::from(flags & BY_LANE != 0)] & most);
        all.push((
            terms.variable(Var { birth: Birth::Entry, name: Name::Other(name), instance: 0, flags, range: [0, most] }),
            values,
        ));
    }
    all.extend([
        (terms.intern(Node::Lane), each(|_, lane| lane as u64)),
        (terms.intern(Node::Wave), each(|wave, _| wave as u64)),
    ]);
    while all.len() < count {
        let constant = *CONSTANTS.choose(&mut random).unwrap();
        let [(a, x), (b, y), (c, z)] =
            [4, count, count].map(|recent| *all[all.len().saturating_sub(recent)..].choose(&mut random).unwrap());
        let (op, bit) = (*OPS.choose(&mut random).unwrap(), terms.truth(c));
        let made = match random.random_range(0..12) {
            0..4 => (terms.with(op, a, constant), each(|w, l| op.apply(x[w][l], constant))),
            4..8 => (terms.binary(op, a, b), each(|w, l| op.apply(x[w][l], y[w][l]))),
            8 => (terms.select(bit, a, b), each(|w, l| if z[w][l] != 0 { x[w][l] } else { y[w][l] })),
            9 => (terms.make(Node::Ballot(bit)), each(|w, _| (0..LANES).map(|l| u64::from(z[w][l] != 0) << l).sum())),
            10 => (terms.lane_bit(a), each(|w, l| x[w][l] >> l & 1)),
            _ => (terms.make(Node::AtLane(a, b)), each(|w, l| x[w][y[w][l] as usize % LANES])),
        };
        all.extend(
            terms.value(made.0).is_none_or(|it| made.1 != each(|_, _| it) || random.random_ratio(1, 8)).then_some(made),
        );
    }
    (terms, all)
}

#[test]
fn simplified_terms_keep_their_values_and_stay_within_their_bounds() {
    for seed in 0..1500 {
        let (mut terms, all) = sample(seed, 40);
        for (&(term, values), wave, lane) in itertools::iproduct!(&all, 0..WAVES, 0..LANES) {
            let var = |var: Term, lane: usize| all.iter().find(|it| it.0 == var).unwrap().1[wave][lane];
            let (value, bounds) = (values[wave][lane], terms.bounds(term));
            assert_eq!(terms.evaluate(term, wave, lane, &var), value, "seed {seed}");
            assert!(
                (bounds.least..=bounds.most).contains(&value) && value & !bounds.may | !value & bounds.must == 0,
                "seed {seed}"
            );
            assert!(terms.is(term, BY_LANE) || value == values[wave][0], "seed {seed}");
            assert!(terms.is(term, BY_WAVE) || value == values[0][lane], "seed {seed}");
            let (given, holds) = (all[3].0, all[3].1[wave][lane] == 1);
            assert!(!holds || terms.evaluate(terms.given(given, term), wave, lane, &var) == value, "seed {seed}");
            let settled = terms.settled_mask(term);
            assert_eq!(terms.evaluate(settled, wave, lane, &var), value, "seed {seed}");
            let single = terms.in_lane(term, wave, lane, &mut Default::default());
            assert_eq!(terms.evaluate(single, wave, 0, &var), value, "seed {seed}");
        }
    }
}

#[test]
fn the_encoding_admits_the_value_that_each_term_has() {
    for seed in 0..60 {
        let (mut terms, all) = sample(seed, 30);
        let (wave, lane) = (seed as usize % WAVES, seed as usize / WAVES % LANES);
        let claims: Vec<Term> =
            all.iter().map(|&(term, values)| terms.with(Op::Eq, term, values[wave][lane])).collect();
        let mut query = Query::new(&terms);
        let side = query.wave(u32::MAX);
        query.assert_all(&claims, side);
        assert!(matches!(query.check(), Solution::Possible(_)), "seed {seed}");
    }
}

/// The value of a register in lane 37 of wave 2 after some instructions, if it is known.
fn result(mcpu: &str, code: &str, register: &str) -> Option<u64> {
    let (spec, text) = (Spec::default(), format!("k:\n{}\ns_endpgm\n", code.replace("; ", "\n")));
    let hint = TargetHint::new(Some(mcpu), Some("+wavefrontsize64")).unwrap();
    let function = Reader::new(&spec, hint).text("test", text.into()).unwrap().functions.remove(0);
    let (rules, end, workgroup) =
        (spec.rules(&function.target).unwrap(), function.insts.len() - 1, Workgroup::new(&function, &[], Ids::Linear));
    let fact = Fact::parse(&format!("{}: {register}", function.insts[end].line)).unwrap();
    let probes = Probes::from_iter([(end, [rules.computation(&Expr::Name(register.into())).unwrap()].into())]);
    let (program, mut terms) = (Program::new(function, &rules, probes, |_| true, &[fact]), Terms::of(&workgroup));
    let run = Trace::new(
        &program,
        &rules,
        &mut terms,
        &workgroup,
        &Route { blocks: vec![0], lead: 0, wanted: vec![(0, end)] },
    );
    terms.table(run.readings[0].values[0]).map(|table| table.at(2, 37))
}

#[test]
fn instructions_compute_what_the_manuals_say() {
    let cases = [
        ("gfx942", "v_lshl_add_u32 v1, v0, 2, 16", "v1", Some(165 * 4 + 16)),
        ("gfx942", "v_mbcnt_lo_u32_b32 v1, -1, 0; v_mbcnt_hi_u32_b32 v1, -1, v1", "v1", Some(37)),
        ("gfx942", "v_readfirstlane_b32 s0, v0; s_bfe_u32 s1, s0, 0x30006", "s1", Some(2)),
        ("gfx942", "s_mov_b32 s0, 0xf0; s_bfe_i32 s1, s0, 0x40004", "s1", Some(WORD)),
        ("gfx942", "v_sub_u32 v1, 5, v0; v_ashrrev_i32 v1, 4, v1", "v1", Some(-10i32 as u32 as u64)),
        ("gfx942", "s_add_u32 s0, -1, 2; s_addc_u32 s1, 4, 0", "s1", Some(5)),
        ("gfx942", "s_movk_i32 s0, 0xfffe; s_cmpk_lt_i32 s0, 1; s_cselect_b32 s1, 7, 8", "s1", Some(7)),
        ("gfx942", "s_movk_i32 s0, 0xfffe; s_cmpk_lt_u32 s0, 0xffff; s_cselect_b32 s1, 7, 8", "s1", Some(8)),
        (
            "gfx942",
            "v_mov_b32 v1, 1; v_cmp_gt_u32 vcc, 64, v0; s_and_saveexec_b64 s[0:1], vcc; v_mov_b32 v1, 2; s_or_b64 exec, exec, s[0:1]",
            "v1",
            Some(1),
        ),
        (
            "gfx942",
            "s_mov_b32 s0, 9; v_writelane_b32 v1, s0, 3; v_writelane_b32 v1, s5, 4; v_readlane_b32 s1, v1, 3",
            "s1",
            Some(9),
        ),
        ("gfx942", "v_mov_b32 v2, 0x1234; v_add_u32_sdwa v1, v2, v0 src0_sel:BYTE_1", "v1", Some(0x12 + 165)),
        ("gfx942", "v_mov_b32_dpp v1, v0 row_shr:1", "v1", None),
        ("gfx942", "v_add_u32_e64 v1, v0, -1 clamp", "v1", None),
        ("gfx942", "s_mov_b64 s[0:1], 1.0", "s1", None),
        ("gfx942", "s_mov_b32 s1, 3; s_swappc_b64 s[30:31], s[4:5]", "s1", None),
        ("gfx950", "v_bitop3_b32 v1, v0, 15, 64 bitop3:0xea", "v1", Some(165 & 15 | 64)),
        ("gfx1200", "s_bfe_u32 s0, ttmp8, 0x50019", "s0", Some(2)),
    ];
    for (mcpu, code, register, expected) in cases {
        assert_eq!(result(mcpu, code, register), expected, "{code}");
    }
}

#[test]
fn a_fact_that_cannot_be_read_says_why() {
    for text in ["", "s4 <", "q7 == 1", "s999 == 0", "x: s1 == 0", "f(s1)", "workgroup_size > 4", "workgroup_size == 0"]
    {
        assert!(Fact::parse(text).is_err_and(|it| it.contains("cannot be read")), "{text}");
    }
}
