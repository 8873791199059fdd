//! Mutated inputs. No reader or printer may panic on one, and a text that is read without a complaint has lost none
//! of its registers. `WAITLESS_FUZZ` sets how many inputs each test tries, and `WAITLESS_SEED` which.

use crate::containers::{bundle, code_object, compressed, host_library};
use crate::nesting::{archive, offloading};
use crate::{SPEC, has, reader, run, setting};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use waitless_ir::{Format, Function, Inst, Mark, Module, Reader, Reg, Trait};

const TEXTS: [(&str, &str); 6] = [
    ("gfx942", include_str!("../samples/written.gfx942.s")),
    ("gfx1250", include_str!("../samples/written.gfx1250.s")),
    ("gfx900", include_str!("../samples/jumps.gfx900.s")),
    ("gfx1030", include_str!("../samples/listing.gfx1030.txt")),
    ("gfx1100", include_str!("../samples/final.gfx1100.mir")),
    ("gfx900", include_str!("../samples/ssa.gfx900.mir")),
];

#[rustfmt::skip]
const PIECES: [&str; 28] = [
    "\n", "\r\n", " ", ",", ":", "::", "(", ")", "[", "]", "{", "}", "\"", "/*", "*/", ";", "-", "|", "=", "%", "$", "\\", "é",
    "0", "255", "65536", "4294967295", "99999999999999999999",
];

fn mutated(sample: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        let end = (at + [0, 1, 1, 2, 8, 60][random.random_range(0..6)]).min(bytes.len());
        let from = random.random_range(0..sample.len());
        let new = match random.random_range(0..6) {
            0 => Vec::new(),
            1 => (at..end).map(|_| random.random()).collect(),
            2 => vec![[0, 0x7f, 0xff][from % 3]; end - at],
            3 => sample[from..].iter().take(random.random_range(1..80)).copied().collect(),
            _ => PIECES.choose(random).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(at..end, new);
    }
    bytes
}

/// Runs `test` on mutants of the samples, and shows the first on which it panics.
fn fuzz(samples: &[(&str, Vec<u8>)], default: usize, test: impl Fn(&Reader, &[u8])) {
    let mut random = ChaCha8Rng::seed_from_u64(setting("WAITLESS_SEED", 1) as u64);
    for (mcpu, sample) in samples.iter().cycle().take(setting("WAITLESS_FUZZ", default)) {
        let (input, mut reader) = (mutated(sample, &mut random), reader(mcpu));
        // No program is found there, so that only our own code runs.
        reader.tools.directory = Some(env!("CARGO_MANIFEST_DIR").into());
        let outcome = catch_unwind(AssertUnwindSafe(|| test(&reader, &input)));
        assert!(outcome.is_ok(), "on this input for {mcpu}:\n{}", String::from_utf8_lossy(&input));
    }
}

/// A vector register that an instruction's line names but the instruction does not use.
fn lost_register(module: &Module, inst: &Inst, patterns: &[Regex; 3]) -> Option<String> {
    let line = module.source.line(inst.line);
    let code = patterns[2].find(&line).map_or(&line[..], |comment| &line[..comment.start()]);
    let used = |number: u32| {
        let banks = (0..4).filter_map(|bank| Reg::VGPRS.slice(number.checked_add(256 * bank)?, 1));
        banks
            .into_iter()
            .any(|reg| inst.operands.iter().chain(&inst.listed).any(|it| it.reg().is_some_and(|it| it.overlaps(reg))))
    };
    let is_whole = !inst.marked(Mark::InlineAsm)
        && !inst.is(Trait::TiedUnread)
        && !inst.opcode.name.contains("_LDS")
        && !line.contains("*/");
    let mut named = patterns[usize::from(module.source.format == Format::Mir)].captures_iter(code).filter(|_| is_whole);
    named.find(|it| it[1].parse().is_ok_and(|number| !used(number))).map(|it| format!("{} in {line}", &it[0]))
}

#[test]
fn mutated_texts_lose_nothing_and_never_panic() {
    let patterns = [r"[ ,]v\[?(\d+)(?:[ ,]|:\d+\]|$)", r" \$vgpr(\d+)(?:[ ,]|$)", r#";|//|/\*|"|::.*\("#]
        .map(|it| Regex::new(it).unwrap());
    for (mcpu, text) in TEXTS {
        assert!(
            reader(mcpu).text("sample", text.into()).unwrap().functions.iter().all(|it| it.unsupported.is_empty()),
            "{text}"
        );
    }
    fuzz(&TEXTS.map(|(mcpu, text)| (mcpu, text.into())), 10_000, |reader, input| {
        let Ok(module) = reader.text("input", input.to_vec()) else { return };
        for inst in module.functions.iter().filter(|it| it.unsupported.is_empty()).flat_map(|it| &it.insts) {
            assert_eq!(lost_register(&module, inst, &patterns), None);
        }
        let edit = |function: &Function| {
            let nop = Inst::parse("s_nop 0", &SPEC.rules(&function.target).unwrap()).unwrap();
            let padded = |inst: &Inst| [nop.clone(), inst.clone()];
            function.with_blocks(
                function
                    .blocks
                    .iter()
                    .map(|it| function.insts[it.insts.clone()].iter().skip(1).flat_map(padded).collect()),
            )
        };
        drop(module.print(&module.functions.iter().map(edit).collect::<Vec<_>>(), &SPEC));
    });
}

#[test]
fn mutated_containers_never_panic() {
    if has("llvm-mc") {
        let plain = bundle(&["gfx900"]);
        let calls = "f: s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, f@rel32@lo+4\ns_add_u32 s1, s1, g@rel32@hi\ns_branch h\n.data\nh:";
        let samples = [
            code_object("gfx1030"),
            run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx1030 -filetype=obj", calls).unwrap(),
            archive(&[("k.o", &offloading("gfx900", &code_object("gfx900")))]),
            compressed(&plain, 1, 0),
            compressed(&plain, 3, 1),
            host_library(&plain),
            plain,
        ];
        fuzz(&samples.map(|bytes| ("", bytes)), 5000, |reader, input| {
            drop(reader.holds("input", std::io::Cursor::new(input)));
            for part in reader.open("input", input).into_iter().flatten() {
                drop(reader.in_pieces(&part, 1, &Default::default(), |pieces| drop(reader.load(&pieces[0]))));
            }
        });
    }
}
