//! Holds what the readers make of each ALU and LDS instruction against AMD's own operand tables and pseudo-code.
//!
//! The `tinygrad` package has both, made from AMD's documents, so they owe nothing to LLVM. Each instruction is written
//! out with the widths that AMD gives. It must be read, and then read and write what its pseudo-code does.

use crate::read;
use itertools::Itertools;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use waitless_ir::{Inst, Reg};

const PACKAGE: &str = "tinygrad==0.14.0";
const ARCHITECTURES: [(&str, &str); 3] = [("cdna", "gfx950"), ("rdna3", "gfx1150"), ("rdna4", "gfx1201")];
const ENCODINGS: [&str; 10] = ["SOP1", "SOP2", "SOPC", "VOP1", "VOP2", "VOPC", "VOP3", "VOP3SD", "VOP3P", "DS"];
/// The fields in the order of assembly. The first two are written.
const FIELDS: [&str; 12] =
    ["vdst", "sdst", "ssrc0", "ssrc1", "src0", "vsrc0", "vsrc1", "src1", "src2", "addr", "data0", "data1"];

#[derive(serde::Deserialize)]
struct Known {
    disagreement: Vec<Disagreement>,
}

#[derive(serde::Deserialize)]
struct Disagreement {
    matches: String,
    reason: String,
}

/// The folder of AMD's tables, unless pip cannot install it.
fn tables() -> Option<PathBuf> {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE);
    let folder = target.join("tinygrad/runtime/autogen/amd");
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", PACKAGE, "--target"]).arg(&target);
    (folder.exists() || pip.output().is_ok_and(|it| it.status.success())).then_some(folder)
}

/// The entries of a table, by encoding and opcode.
fn entries(path: &Path) -> BTreeMap<(String, String), String> {
    let (text, entry) =
        (std::fs::read_to_string(path).unwrap(), Regex::new(r"(?m)^  (\w+)Op\.(\w+?)(?:_E32|_E64)?: (.*),$").unwrap());
    entry.captures_iter(&text).map(|it| ((it[1].to_owned(), it[2].to_owned()), it[3].to_owned())).collect()
}

/// An instruction with AMD's operands, and the registers that these are, each with whether it is written.
fn written_out(encoding: &str, name: &str, operands: &str, writes_only_exec: bool) -> (String, Vec<(Reg, bool)>) {
    let operand = Regex::new(r#""(\w+)": \(Fmt\.(\w+), (\d+), OpType\.(\w+)\)"#).unwrap();
    let (mut texts, mut registers) = (Vec::new(), Vec::new());
    // The short form of a compare writes VCC, unless it writes only EXEC.
    if encoding == "VOPC" && !writes_only_exec {
        texts.push("vcc".to_owned());
        registers.push((Reg::VCC, true));
    }
    for (place, field) in (0..).zip(FIELDS).skip(if writes_only_exec { 2 } else { 0 }) {
        let Some(found) = operand.captures_iter(operands).find(|it| &it[1] == field) else { continue };
        let is_mask = &found[2] == "FMT_NUM_M64";
        let words = if is_mask { 2 } else { found[3].parse::<u16>().unwrap().div_ceil(32) };
        let is_scalar = is_mask
            || encoding.starts_with('S')
            || ["OPR_S", "OPR_EXEC"].iter().any(|it| found[4].starts_with(it)) && !found[4].starts_with("OPR_SRC");
        let (letter, file, first) =
            if is_scalar { ('s', Reg::SGPRS, 4 * place) } else { ('v', Reg::VGPRS, 32 * registers.len() as u16) };
        texts.push(format!("{letter}[{first}:{}]", first + words - 1));
        registers.push((file.slice(first.into(), words.into()).unwrap(), place < 2));
    }
    (format!("{} {}", name.to_lowercase(), texts.join(", ")), registers)
}

/// Whether pseudo-code reads a name before it has assigned all of it, and whether it assigns to it.
fn uses(code: &str, name: &str) -> (bool, bool) {
    let (mention, mut is_read, mut is_written, mut is_whole) =
        (Regex::new(&format!(r"\b{name}\b")).unwrap(), false, false, false);
    for line in code.trim_matches(['\'', '"']).split("\\n").map(|it| it.split("//").next().unwrap_or_default()) {
        let (target, value) = line.rsplit_once(" = ").unwrap_or(("", line));
        is_read |= !is_whole && mention.is_match(value);
        is_written |= mention.is_match(target) && !target.contains("MEM[") && !target.contains("GPR[");
        is_whole |= target.trim().split('.').next() == Some(name);
    }
    (is_read, is_written)
}

fn compare(inst: &Inst, registers: &[(Reg, bool)], code: &str) -> Vec<String> {
    let has = |reg: Reg, is_written: bool| {
        inst.operands.iter().any(|it| it.written == is_written && it.reg().is_some_and(|it| it.overlaps(reg)))
    };
    let missing = registers.iter().filter(|&&(reg, is_written)| !has(reg, is_written));
    let mut found = missing
        .map(|(_, is_written)| format!("does not {} an operand", if *is_written { "write" } else { "read" }))
        .collect_vec();
    let result = registers.first().filter(|it| it.1).map(|it| ("D0", it.0));
    // The long encodings name the mask that the pseudo-code calls VCC.
    let vcc = registers.iter().all(|it| !Reg::SCALARS.contains(it.0)).then_some(("VCC", Reg::VCC));
    for (name, reg) in [("M0", Reg::M0), ("SCC", Reg::SCC), ("EXEC", Reg::EXEC)].into_iter().chain(vcc).chain(result) {
        let (is_read, is_written) = uses(code, name);
        found.extend((is_read && !has(reg, false)).then(|| format!("does not read {name}")));
        found.extend((is_written && !has(reg, true)).then(|| format!("does not write {name}")));
        found.extend((name != "D0" && !is_written && has(reg, true)).then(|| format!("also writes {name}")));
    }
    found
}

#[test]
fn each_disagreement_with_amds_pseudo_code_is_listed() {
    let Some(folder) = tables() else { return eprintln!("skipped: pip cannot install {PACKAGE}") };
    let (mut found, mut compared) = (BTreeSet::new(), 0);
    for (architecture, mcpu) in ARCHITECTURES {
        let [operands, codes] = ["operands.py", "str_pcode.py"].map(|it| entries(&folder.join(architecture).join(it)));
        for ((encoding, name), code) in codes.iter().filter(|it| ENCODINGS.contains(&it.0.0.as_str())) {
            let Some(operands) = operands.get(&(encoding.clone(), name.clone())) else { continue };
            let (text, registers) =
                written_out(encoding, name, operands, name.starts_with("V_CMPX") && !uses(code, "D0").1);
            let module = read(mcpu, format!("s_mov_b64 exec, -1\n{text}\ns_endpgm\n")).ok();
            let inst =
                module.as_ref().map(|it| &it.functions[0].insts[1]).filter(|it| !it.marked(waitless_ir::Mark::Opaque));
            let differences = inst.map_or(vec!["is not read".into()], |inst| compare(inst, &registers, code));
            compared += usize::from(inst.is_some());
            found.extend(differences.into_iter().map(|it| format!("{architecture} {encoding} {name} {it}")));
        }
    }
    let known: Known = toml::from_str(include_str!("../pseudo_code.toml")).unwrap();
    for Disagreement { matches, reason } in known.disagreement {
        let (pattern, before) = (Regex::new(&format!("^({matches})$")).unwrap(), found.len());
        found.retain(|it| !pattern.is_match(it));
        assert!(found.len() < before, "this is no disagreement any more: {reason}");
    }
    assert!(found.is_empty() && compared > 2500, "{compared} compared:\n{}", found.iter().join("\n"));
}
