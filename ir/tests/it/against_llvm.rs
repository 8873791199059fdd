//! LLVM as a witness: what it prints in two languages must read the same, and what we print it must accept.
//!
//! `WAITLESS_CORPUS` names a directory of further pairs `K.gfxN.s` and `K.gfxN.final.mir`, and `WAITLESS_WORDS` how
//! many random encodings to disassemble for each processor.

use crate::{SPEC, has, read, run, setting};
use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use waitless_ir::{Field, Function, Inst, Mark, Module, Reg, Role, TargetHint, Tools, Trait, Value};

/// One example of each kind of fault.
#[derive(Default)]
struct Faults(BTreeMap<String, String>);

impl Faults {
    fn add(&mut self, kind: impl ToString, example: impl ToString) {
        self.0.entry(kind.to_string()).or_insert_with(|| example.to_string());
    }

    fn assert_none(self) {
        assert!(self.0.is_empty(), "{}", self.0.iter().map(|(kind, example)| format!("{kind}: {example}\n")).join(""));
    }
}

/// One program as assembly and as the MIR that it was printed from.
struct Pair {
    name: String,
    mcpu: String,
    asm: Vec<u8>,
    mir: Vec<u8>,
}

fn pairs() -> Vec<Pair> {
    if let Some(directory) = std::env::var_os("WAITLESS_CORPUS") {
        let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).sorted();
        let pair = |path: std::path::PathBuf| {
            let name = path.file_name()?.to_str()?.strip_suffix(".s")?.to_owned();
            let (asm, mir) = (std::fs::read(&path).ok()?, std::fs::read(path.with_extension("final.mir")).ok()?);
            Some(Pair { mcpu: name.rsplit('.').next()?.to_owned(), name, asm, mir })
        };
        return paths.filter_map(pair).collect();
    }
    let pair = |mcpu: &str| {
        let compile =
            |more| run("llc", &format!("-mcpu={mcpu} -o - {more}"), include_str!("../samples/mixed.ll")).unwrap();
        let (asm, mir) = (compile(""), compile("-stop-after=amdgpu-preload-kern-arg-prolog"));
        Pair { name: format!("mixed.{mcpu}"), mcpu: mcpu.to_owned(), asm, mir }
    };
    ["gfx803", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
        .into_iter()
        .filter(|_| has("llc"))
        .map(pair)
        .collect()
}

/// The instructions that reach the hardware, by their lines.
fn issued(module: &Module) -> Vec<(&Function, &Inst)> {
    let all = module.functions.iter().flat_map(|function| function.insts.iter().map(move |inst| (function, inst)));
    let is_issued = |inst: &Inst| !inst.is(Trait::Meta) && inst.opcode.name != "SI_RETURN_TO_EPILOG";
    all.filter(|it| is_issued(it.1)).sorted_by_key(|it| it.1.line).collect()
}

/// The 16-bit units of some registers. MODE is left out, as only MIR knows whether an instruction depends on it.
fn units(regs: impl Iterator<Item = Reg>) -> BTreeSet<Reg> {
    let halves = |reg: Reg| {
        reg.word_range()
            .flat_map(|word| [false, true].map(|high| Reg::words(word, 1).half(high)))
            .filter(move |half| reg.contains(*half))
    };
    regs.filter(|&reg| reg != Reg::MODE).flat_map(halves).collect()
}

/// All that the rules can see of an instruction by itself, but for what only MIR's memory operands say.
fn meaning(function: &Function, inst: &Inst) -> impl PartialEq + std::fmt::Debug + use<> {
    let (rules, mut bare) = (SPEC.rules(&function.target).unwrap(), inst.clone());
    bare.memory = None;
    let meaning = rules.meaning(&bare);
    let events = rules.events.iter().filter(|it| meaning.is(it.is)).map(|it| it.name.clone());
    let steps = rules.sequences.iter().flat_map(|it| it.steps.iter().chain([&it.consumer]).map(|step| (it.rule, step)));
    let steps = steps.filter(|it| meaning.is(it.1.is)).map(|it| rules.rules[it.0].name.clone());
    let reads =
        inst.operands.iter().filter(|it| !(it.written || it.undef && inst.is(Trait::Exp))).filter_map(|it| it.reg());
    (units(reads), units(inst.writes()), meaning.waits(), events.collect_vec(), steps.collect_vec())
}

/// The encoding of each line that the assembler takes.
fn encodings(function: &Function, lines: &[String]) -> Vec<Option<String>> {
    let text = lines.iter().enumerate().map(|(at, line)| format!("L{at}:\n{line}\n")).join("");
    let output = llvm_mc(&function.target.hint(), "-show-encoding", &text);
    let encoding = |part: &str| Some(part.split_once("encoding: ")?.1.lines().next()?.to_owned());
    output.split("\nL").skip(usize::from(!output.starts_with('L'))).map(encoding).collect()
}

/// What `llvm-mc` prints, whether or not it takes every line.
fn llvm_mc(hint: &TargetHint, mode: &str, input: &str) -> String {
    let (tools, file) = (Tools::default(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new(tools.find("llvm-mc").unwrap());
    command.args([
        "-triple=amdgcn-amd-amdhsa",
        "-mcpu",
        hint.processor().unwrap().name,
        "-mattr",
        &hint.stated_mattr(),
    ]);
    String::from_utf8(tools.run(command.args(mode.split(' ')).arg(file.path())).unwrap().unwrap().stdout).unwrap()
}

#[test]
fn assembly_and_mir_of_one_program_read_the_same_and_print_the_same() {
    let mut faults = Faults::default();
    for pair in pairs() {
        let (asm, mir) = (read(&pair.mcpu, &pair.asm).unwrap(), read(&pair.mcpu, &pair.mir).unwrap());
        for (module, gap) in [&asm, &mir]
            .into_iter()
            .flat_map(|it| it.functions.iter().flat_map(|it| &it.unsupported).map(move |gap| (it, gap)))
        {
            faults.add(&gap.reason, format!("{} {}", pair.name, module.source.line(gap.line)));
        }
        let (from_asm, from_mir) = (issued(&asm), issued(&mir));
        if from_asm.len() != from_mir.len() {
            faults.add(&pair.name, format!("{} instructions against {}", from_asm.len(), from_mir.len()));
            continue;
        }
        let mut printed = Vec::new();
        for (&(function, written), &(twin, listed)) in from_asm.iter().zip(&from_mir) {
            let (text, rules) = (asm.source.line(written.line), SPEC.rules(&twin.target).unwrap());
            let both = format!("{}\n{text}\n{}", pair.name, mir.source.line(listed.line));
            // A call or return of MIR lists what its convention uses; assembly shows only the jump.
            let is_jump = listed.is(Trait::Call) || listed.is(Trait::Returns);
            let (left, right) = (meaning(function, written), meaning(twin, listed));
            let roles = |inst: &Inst| (inst.is(Trait::Call), inst.is(Trait::Returns));
            if !is_jump && left != right || roles(written) != roles(listed) {
                faults.add(listed.opcode.name, format!("{both}\n{left:?}\n{right:?}"));
            }
            let is_constant = |it: &&waitless_ir::Operand| {
                !matches!(it.value, Value::Reg(_))
                    && matches!(it.field, Field::Src0 | Field::Src1 | Field::Src2 | Field::Imm)
            };
            let has_text =
                listed.operands.iter().any(|it| matches!(it.value, Value::Symbol(_) | Value::Block(_)) || it.indexed);
            if !is_jump
                && !has_text
                && !listed.marked(Mark::InlineAsm)
                && !listed.operands.iter().filter(is_constant).any(|it| !matches!(it.value, Value::Imm(-16..=64)))
            {
                match listed.to_asm(&rules) {
                    Ok(own) => printed.push((function, listed.opcode.name, own, text.into_owned())),
                    Err(error) => faults.add(error.cause(), both),
                }
            }
        }
        for group in printed.chunk_by(|left, right| left.0.target == right.0.target) {
            let group = group.iter().unique_by(|it| &it.2).collect_vec();
            let lines = group.iter().flat_map(|it| [it.2.clone(), it.3.clone()]).collect_vec();
            for (it, (own, theirs)) in group.iter().zip(encodings(group[0].0, &lines).into_iter().tuples()) {
                if own != theirs {
                    faults.add(format!("printing {}", it.1), format!("{}\n\t{}\n{}", pair.name, it.2, it.3));
                }
            }
        }
    }
    faults.assert_none();
}

/// The function with waits added and dropped, and with neighbours that share no register swapped.
fn shuffled(module: &Module, function: &Function, random: &mut ChaCha8Rng) -> Function {
    let rules = SPEC.rules(&function.target).unwrap();
    let is_free = |inst: &Inst| {
        (inst.is(Trait::Valu) || inst.is(Trait::Loads)) && !inst.is(Trait::Salu) && !inst.marked(Mark::InlineAsm)
    };
    let touched = |inst: &Inst, only_written: bool| {
        inst.operands
            .iter()
            .chain(&inst.listed)
            .filter(|it| it.written || !only_written)
            .filter_map(|it| it.reg())
            .collect_vec()
    };
    let hinders = |one: &Inst, other: &Inst| {
        touched(one, true).iter().any(|reg| touched(other, false).iter().any(|it| it.overlaps(*reg)))
    };
    function.with_blocks(function.blocks.iter().map(|block| {
        let mut insts: Vec<Inst> = Vec::new();
        for (at, inst) in block.insts.clone().zip(&function.insts[block.insts.clone()]) {
            if function.insertion_point(module.source.format, at) == at && random.random_ratio(1, 5) {
                let counts = rules.counters.indices().filter(|_| random.random_ratio(1, 3)).map(|counter| (counter, 0));
                insts.extend(rules.wait_insts(&counts.collect_vec()));
            }
            insts.extend((rules.wait_form(inst).is_none() || random.random_ratio(1, 2)).then(|| inst.clone()));
            if let [.., first, second] = &mut insts[..]
                && is_free(first)
                && is_free(second)
                && !hinders(first, second)
                && !hinders(second, first)
            {
                std::mem::swap(first, second);
            }
        }
        insts
    }))
}

#[test]
fn edited_programs_read_back_as_edited_and_llvm_takes_them() {
    let (mut faults, mut random) = (Faults::default(), ChaCha8Rng::seed_from_u64(1));
    // What llc prints but cannot read.
    let unreadable = Regex::new(r"(?m)^ *scavengeFI:.*|, mmra !\d+|(implicit(?:-def)?(?: \w+)* \$vcc)_lo").unwrap();
    for pair in pairs() {
        let mir = unreadable.replace_all(std::str::from_utf8(&pair.mir).unwrap(), "$1");
        let languages = [
            (&pair.asm[..], "llvm-mc", "-triple=amdgcn-amd-amdhsa"),
            (mir.as_bytes(), "llc", "-x mir -run-pass=none -verify-machineinstrs -o -"),
        ];
        for (text, program, arguments) in languages {
            let module = read(&pair.mcpu, text).unwrap();
            assert_eq!(module.print(&module.functions, &SPEC).unwrap(), text, "{}", pair.name);
            let edited = module.functions.iter().map(|it| shuffled(&module, it, &mut random)).collect_vec();
            let output = module.print(&edited, &SPEC).unwrap();
            let outline = |functions: &[Function]| {
                let insts = functions.iter().flat_map(|it| &it.insts).filter(|it| it.opcode.role != Role::Clause);
                insts.map(|it| (it.opcode.name, it.imm(Field::Simm16), it.writes().collect_vec())).collect_vec()
            };
            if outline(&read(&pair.mcpu, &output).unwrap().functions) != outline(&edited) {
                faults.add(format!("{program} {}", pair.name), "reads back as another program");
            }
            let arguments = format!("{arguments} -mcpu={}", pair.mcpu);
            if let Some(error) =
                run(program, &arguments, &output).err().filter(|_| run(program, &arguments, text).is_ok())
            {
                faults.add(format!("{program} {}", pair.name), error);
            }
        }
    }
    faults.assert_none();
}

/// What the disassembler makes of random words.
fn random_listing(hint: &TargetHint, random: &mut ChaCha8Rng) -> String {
    // Opcodes lie in the upper bits of the first word. Few bits are set elsewhere, as unused ones must be clear.
    let mut encoding = |_| {
        let sparsity = random.random_range(1..6);
        let mut words = [0; 4].map(|_| (0..sparsity).fold(u32::MAX, |word, _| word & random.random::<u32>()));
        words[0] |=
            random.random::<u32>() & [0xffff_0000, 0xfffc_0000, 0xffff_c000, 0xfe01_fe00][random.random_range(0..4)];
        words[0] = [
            words[0],
            words[0] | 0xc000_0000,
            words[0] & 0x7f_ffff | random.random_range(0x17d..0x180) << 23,
            words[0] & 0x1ff_ffff | 0x7e00_0000,
        ][random.random_range(0..7usize).saturating_sub(3) ^ 1];
        format!("{}\n", words.iter().flat_map(|word| word.to_le_bytes()).map(|byte| format!("{byte:#x}")).join(" "))
    };
    let bytes: String = (0..setting("WAITLESS_WORDS", 1500)).map(&mut encoding).collect();
    llvm_mc(hint, "--disassemble --no-warn", &bytes)
}

#[test]
fn whatever_the_disassembler_prints_is_read_with_all_its_registers() {
    let (mut faults, mut random) = (Faults::default(), ChaCha8Rng::seed_from_u64(2));
    let register = Regex::new(r"[ ,(|\[-]([vsa])(?:(\d+)\b|\[(\d+):(\d+)\])").unwrap();
    #[rustfmt::skip]
    let targets = [
        ("gfx803", ""), ("gfx900", ""), ("gfx908", ""), ("gfx90a", ""), ("gfx950", ""), ("gfx1010", ""),
        ("gfx1030", "+wavefrontsize64"), ("gfx1100", "-real-true16"), ("gfx1150", "+real-true16"),
        ("gfx1200", "+real-true16"), ("gfx1201", "+wavefrontsize64"), ("gfx1250", ""),
    ];
    for (mcpu, mattr) in targets.into_iter().filter(|_| has("llvm-mc")) {
        let hint = TargetHint::new(Some(mcpu), Some(mattr)).unwrap();
        let rules = SPEC.rules(&hint.target().unwrap()).unwrap();
        let listing = random_listing(&hint, &mut random);
        // The disassembler also prints what the assembler refuses. The assembler's own output names each opcode.
        let assembled = llvm_mc(&hint, "-show-inst", &listing.lines().unique().join("\n"));
        let mut count = 0;
        for (text, rest) in
            assembled.lines().filter(|line| !line.contains("/*")).filter_map(|line| line.split_once("; <MCInst #"))
        {
            let (text, theirs) = (text.trim(), rest.split([' ', '>']).nth(1).unwrap());
            let (mnemonic, example) = (text.split(' ').next().unwrap(), format!("{mcpu} {text}"));
            count += 1;
            let inst = match Inst::parse(text, &rules) {
                Ok(inst) => inst,
                Err(error) => {
                    faults.add(mnemonic, format!("{example}: {error}"));
                    continue;
                }
            };
            for found in
                register.captures_iter(text).filter(|it| !(it[0] == *" a16" && mnemonic.starts_with(['i', 't'])))
            {
                let number = |at| found.get(at).map(|it| it.as_str().parse::<u32>().unwrap());
                let file = [Reg::VGPRS, Reg::SGPRS, Reg::AGPRS]["vsa".find(&found[1]).unwrap()];
                let words =
                    [number(2).or(number(3)), number(2).or(number(4))].map(|it| file.slice(it.unwrap(), 1).unwrap());
                if !words.iter().all(|word| inst.reads().chain(inst.writes()).any(|it| it.overlaps(*word))) {
                    faults.add(mnemonic, format!("{example}: {} is lost", &found[0]));
                }
            }
            let marks =
                |name: &str| ["_RTN", "_LDS_", "_dpp", "_sdwa", "OFFEN", "IDXEN"].map(|mark| name.contains(mark));
            if inst.dual.is_none() && marks(theirs) != marks(inst.opcode.name) {
                faults.add(mnemonic, format!("{example}: {} is not {theirs}", inst.opcode.name));
            }
        }
        assert!(count > 500, "only {count} instructions for {mcpu}");
    }
    faults.assert_none();
}

#[test]
fn each_vgpr_is_in_the_bank_that_llvm_says() {
    if !has("llvm-mc") {
        return;
    }
    let (mut faults, hint) = (Faults::default(), TargetHint::new(Some("gfx1250"), None).unwrap());
    let listing = random_listing(&hint, &mut ChaCha8Rng::seed_from_u64(3));
    let lines = listing
        .lines()
        .filter(|it| !it.trim_start().starts_with("s_") && !it.contains("/*") && !it.contains("scale_offset"))
        .unique()
        .join("\n");
    // LLVM prints the full number behind a register of another bank than the first.
    let register = Regex::new(r"[ ,(|\[-]v\[?(\d+)(?::\d+\])?(?:\.[lh])?(?: /\*v\[?(\d+)[^*]*\*/)?").unwrap();
    let mut count = 0;
    for banks in ["s_set_vgpr_msb 0x39", "s_set_vgpr_msb 0x9b"] {
        let accepted = llvm_mc(&hint, "--no-warn", &format!("{banks}\n{lines}"));
        let object = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx1250 -filetype=obj", accepted).unwrap();
        let dump = String::from_utf8(run("llvm-objdump", "-d", object).unwrap()).unwrap();
        for text in dump.lines().filter(|it| it.contains("/*")).filter_map(|it| Some(it.rsplit_once("//")?.0)) {
            let module = read("gfx1250", format!("{banks}\n{text}\ns_endpgm\n")).unwrap();
            let inst = &module.functions[0].insts[1];
            let firsts =
                register.captures_iter(text).map(|it| it.get(2).or(it.get(1)).unwrap().as_str().parse().unwrap());
            let theirs: BTreeSet<u16> = firsts.collect();
            let vgprs = inst
                .operands
                .iter()
                .filter(|it| !it.indexed)
                .filter_map(|it| it.reg())
                .filter(|&it| Reg::VGPRS.contains(it));
            let ours: BTreeSet<u16> = vgprs.map(|it| it.first_word() - Reg::VGPRS.first_word()).collect();
            count += 1;
            if ours != theirs
                && module.functions[0].unsupported.is_empty()
                && inst.operands.iter().all(|it| !it.indexed)
            {
                faults.add(inst.opcode.stem, format!("{banks}; {text}: {ours:?}"));
            }
        }
    }
    assert!(count > 300, "only {count} instructions");
    faults.assert_none();
}
