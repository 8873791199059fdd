//! `validate` on written cases, and against an interpreter on random programs.
//!
//! A case in `tests/validate/` starts with `=== GPU [PASS | plain] EXPECTED: title`, where EXPECTED is `safe`, `unknown`,
//! `not-safe` or the rule of the first finding. Its lines start with `-` if only BEFORE has them, and with `+` if only AFTER has.

use crate::support::read;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use waitless_experiments::studies::pairs::options;
use waitless_verify::validate::{Options, Validation};
use waitless_verify::{Verdict, validate};

fn compare(mcpu: &str, texts: [&str; 2], options: &Options) -> Validation {
    let [(before, _), (after, rules)] = texts.map(|it| read(mcpu, it));
    validate(&before.functions[0], &after.functions[0], &rules, options)
}

fn side(lines: &[&str], other: char) -> String {
    let own = lines.iter().filter(|line| !line.is_empty() && !line.starts_with(other));
    let body =
        own.map(|line| format!("  {}{}\n", if line[1..].starts_with("bb.") { "" } else { "  " }, &line[1..])).join("");
    if body.contains("bb.0:") { format!("---\nname: test\nbody: |\n{body}...\n") } else { body }
}

#[test]
fn each_written_case_gets_its_verdict_and_each_side_refines_itself() {
    let mut wrong = Vec::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/validate")).unwrap() {
        for case in std::fs::read_to_string(file.unwrap().path()).unwrap().split("\n=== ").skip(1) {
            let lines = case.lines().collect_vec();
            let words = lines[0].split(':').next().unwrap().split(' ').collect_vec();
            let (before, after) = (side(&lines[1..], '+'), side(&lines[1..], '-'));
            let mut own = options((words.len() == 3).then(|| words[1].parse().ok()).flatten());
            own.check.plain_accesses = words[1] == "plain";
            assert!(words.len() == 2 || own.pass.is_some() || own.check.plain_accesses, "{}", lines[0]);
            let found = compare(words[0], [&before, &after], &own);
            let answer = found.findings.first().map_or(found.verdict.to_string(), |it| it.rule.clone());
            let expected = words[words.len() - 1];
            if answer != expected && (expected != "not-safe" || found.verdict == Verdict::Safe) {
                wrong.push(format!("{}: {answer} {:?} {:?}", lines[0], found.findings.first(), found.unknowns));
            }
            for text in [&before, &after] {
                assert_eq!(compare(words[0], [text, text], &options(None)).verdict, Verdict::Safe, "{}", lines[0]);
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_refutation_gives_both_lines_and_a_state_with_the_carry() {
    let before = "v_add_u32 v0, 16, v0\nglobal_store_dword v[0:1], v4, off\ns_endpgm";
    let found = compare("gfx900", [before, "global_store_dword v[0:1], v4, off offset:16\ns_endpgm"], &options(None));
    let finding = &found.findings[0];
    assert_eq!((&finding.before[..], &finding.after[..]), (&[2][..], &[1][..]));
    let low = finding.state.iter().find(|it| it.name == "v0 at the start").unwrap();
    assert!(low.value.checked_add(16).is_none(), "{finding:?}");
}

#[test]
fn a_constant_that_moves_into_an_offset_is_undecided_where_the_base_is_checked_alone() {
    let wide = "v_add_co_u32 v2, vcc, 16, v2\nv_addc_co_u32 v3, vcc, 0, v3, vcc";
    for (mcpu, sum, access, is_checked_alone) in [
        ("gfx900", wide, "flat_store_dword v[2:3], v0", true),
        ("gfx900", wide, "global_store_dword v[2:3], v0, off", false),
        ("gfx600", "v_add_i32 v2, vcc, 16, v2", "ds_write_b32 v2, v0", true),
        ("gfx700", "v_add_i32 v2, vcc, 16, v2", "ds_write_b32 v2, v0", false),
    ] {
        let texts = [format!("{sum}\n{access}\ns_endpgm"), format!("{access} offset:16\ns_endpgm")];
        let found = compare(mcpu, [&texts[0], &texts[1]], &options(None));
        assert_eq!(found.verdict, if is_checked_alone { Verdict::Unknown } else { Verdict::Safe }, "{mcpu} {access}");
    }
}

const LANES: usize = 4;

/// The instructions of the random programs; the numbers are registers or offsets.
#[derive(Clone, Copy, Debug)]
enum Step {
    Move(usize, usize),
    Add(usize, usize, usize),
    AddConstant(usize, usize, u32),
    Xor(usize, usize, usize),
    ReadLane(usize, usize),
    Broadcast(usize, usize),
    Compare(usize, usize),
    Select(usize, usize),
    SetExec(usize),
    Load(usize, usize, u32),
    Store(usize, usize, u32),
}

impl Step {
    fn random(random: &mut ChaCha8Rng) -> Step {
        let [a, b, c] = [0; 3].map(|_| random.random_range(0..4));
        let offset = 4 * random.random_range(0..3);
        let all = [
            Step::Move(a, b),
            Step::Add(a, b, c),
            Step::AddConstant(a, b, offset),
            Step::Xor(a, b, c),
            Step::ReadLane(a, b),
            Step::Broadcast(a, b),
            Step::Compare(a, b),
            Step::Select(a, b),
            Step::SetExec(a),
            Step::Load(a, b, offset),
            Step::Store(a, b, offset),
        ];
        *all.choose(random).unwrap()
    }

    fn text(self) -> String {
        match self {
            Step::Move(a, b) => format!("v_mov_b32 v{a}, v{b}"),
            Step::Add(a, b, c) => format!("v_add_nc_u32 v{a}, v{b}, v{c}"),
            Step::AddConstant(a, b, value) => format!("v_add_nc_u32 v{a}, {value}, v{b}"),
            Step::Xor(a, b, c) => format!("v_xor_b32 v{a}, v{b}, v{c}"),
            Step::ReadLane(a, b) => format!("v_readlane_b32 s{a}, v{b}, 1"),
            Step::Broadcast(a, b) => format!("v_mov_b32 v{a}, s{b}"),
            Step::Compare(a, b) => format!("s_cmp_lt_u32 s{a}, s{b}"),
            Step::Select(a, b) => format!("s_cselect_b32 s{a}, s{a}, s{b}"),
            Step::SetExec(a) => format!("s_mov_b32 exec_lo, s{a}"),
            Step::Load(a, b, offset) => format!("ds_read_b32 v{a}, v{b} offset:{offset}"),
            Step::Store(a, b, offset) => format!("ds_write_b32 v{b}, v{a} offset:{offset}"),
        }
    }
}

/// A wave of a few lanes. LDS has few words, so that accesses often alias.
#[derive(Clone)]
struct Wave {
    vectors: [[u32; LANES]; 4],
    scalars: [u32; 4],
    exec: u32,
    scc: bool,
    lds: [u32; 8],
}

impl Wave {
    fn run(&mut self, steps: &[Step]) {
        for &step in steps {
            let (v, s, lds, exec) = (self.vectors, self.scalars, self.lds, self.exec);
            let lanes = (0..LANES).filter(|lane| exec >> lane & 1 == 1);
            let word = |base: u32, offset: u32| (base.wrapping_add(offset) / 4 % 8) as usize;
            let mut write =
                |a: usize, value: &dyn Fn(usize) -> u32| lanes.clone().for_each(|it| self.vectors[a][it] = value(it));
            match step {
                Step::Move(a, b) => write(a, &|lane| v[b][lane]),
                Step::Add(a, b, c) => write(a, &|lane| v[b][lane].wrapping_add(v[c][lane])),
                Step::AddConstant(a, b, value) => write(a, &|lane| v[b][lane].wrapping_add(value)),
                Step::Xor(a, b, c) => write(a, &|lane| v[b][lane] ^ v[c][lane]),
                Step::Broadcast(a, b) => write(a, &|_| s[b]),
                Step::Load(a, b, offset) => write(a, &|lane| lds[word(v[b][lane], offset)]),
                Step::Store(a, b, offset) => lanes.for_each(|lane| self.lds[word(v[b][lane], offset)] = v[a][lane]),
                Step::ReadLane(a, b) => self.scalars[a] = v[b][1],
                Step::Compare(a, b) => self.scc = s[a] < s[b],
                Step::Select(a, b) => self.scalars[a] = s[if self.scc { a } else { b }],
                Step::SetExec(a) => self.exec = s[a],
            }
        }
    }
}

/// A start, a loop with an optional part, and an end.
type Program = [Vec<Step>; 4];

fn text(program: &Program) -> String {
    let [start, body, optional, end] = program.each_ref().map(|steps| steps.iter().map(|it| it.text()).join("\n"));
    format!(
        "{start}\n.Lloop:\n{body}\ns_cbranch_scc1 .Lskip\n{optional}\n.Lskip:\ns_cbranch_vccnz .Lloop\n{end}\ns_endpgm"
    )
}

fn final_lds(program: &Program, mut wave: Wave, trips: usize) -> [u32; 8] {
    wave.run(&program[0]);
    for _ in 0..trips {
        wave.run(&program[1]);
        wave.run(if wave.scc { &[] } else { &program[2] });
    }
    wave.run(&program[3]);
    wave.lds
}

#[test]
fn what_is_proved_agrees_with_an_interpreter() {
    let (mut random, mut verdicts) = (ChaCha8Rng::seed_from_u64(5), BTreeMap::new());
    for _ in 0..1200 {
        let mut before: Program = [0; 4].map(|_| (0..4).map(|_| Step::random(&mut random)).collect());
        before[3].push(Step::Store(0, 1, 0));
        let mut after = before.clone();
        let (part, at) = (&mut after[random.random_range(0..4)], random.random_range(0..3));
        match random.random_range(0..4) {
            0 => part[at] = Step::random(&mut random),
            1 => part.insert(at, Step::random(&mut random)),
            _ => part.swap(at, at + 1),
        }
        let texts = [&before, &after].map(text);
        let verdict = compare("gfx1030", [&texts[0], &texts[1]], &Options::default()).verdict;
        *verdicts.entry(verdict).or_insert(0) += 1;
        for trips in (1..4).cycle().take(if verdict == Verdict::Safe { 30 } else { 0 }) {
            let wave = Wave {
                vectors: random.random(),
                scalars: random.random(),
                exec: random.random(),
                scc: random.random(),
                lds: random.random(),
            };
            assert_eq!(
                final_lds(&before, wave.clone(), trips),
                final_lds(&after, wave, trips),
                "{}",
                texts.join("\n\n")
            );
        }
    }
    assert!(verdicts[&Verdict::Safe] > 400 && verdicts[&Verdict::Violation] > 200, "{verdicts:?}");
}
