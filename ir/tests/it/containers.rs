//! Code objects, their listings, and the bundles and libraries that hold them.

use crate::{SPEC, has, outline, read, reader, run};
use std::io::Write;
use waitless_ir::{Entry, Format, Module, Result, TargetHint};

const KERNEL: &str = "
.globl k
.type k,@function
k:  global_load_dword v2, v[0:1], off
.Lagain:
    s_waitcnt vmcnt(0)
    s_cbranch_scc0 .Lagain
    s_endpgm
.size k, .-k
.rodata
.p2align 6
.amdhsa_kernel k
    .amdhsa_next_free_vgpr 3
    .amdhsa_next_free_sgpr 0
.end_amdhsa_kernel
";

/// A code object for a target id.
pub fn code_object(id: &str) -> Vec<u8> {
    let hint = TargetHint::new(Some(id), None).unwrap();
    let (mcpu, mattr) = (hint.processor().unwrap().name, hint.stated_mattr());
    let text = if mcpu == "gfx90a" { KERNEL.replace(".end_", ".amdhsa_accum_offset 4\n.end_") } else { KERNEL.into() };
    run("llvm-mc", &format!("-triple=amdgcn-amd-amdhsa -mcpu={mcpu} -mattr={mattr} -filetype=obj"), text).unwrap()
}

/// A plain bundle of a host entry and an entry for each target id.
pub fn bundle(ids: &[&str]) -> Vec<u8> {
    let device: Vec<_> = ids.iter().map(|id| (format!("hipv4-amdgcn-amd-amdhsa--{id}"), code_object(id))).collect();
    let device = device.iter().map(|(id, bytes)| (id.as_str(), bytes.as_slice()));
    bundle_of(&[("host-x86_64-unknown-linux-gnu-", &[][..])].into_iter().chain(device).collect::<Vec<_>>())
}

pub fn bundle_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let number = |value: usize| (value as u64).to_le_bytes();
    let (mut header, mut contents) = ([&b"__CLANG_OFFLOAD_BUNDLE__"[..], &number(entries.len())].concat(), Vec::new());
    for &(id, bytes) in entries {
        header.extend([4096 + contents.len(), bytes.len(), id.len()].into_iter().flat_map(number).chain(id.bytes()));
        contents.extend(bytes);
    }
    header.resize(4096, 0);
    [header, contents].concat()
}

/// A bundle in one of the three versions of the compressed format, packed with zlib (0) or zstd (1).
pub fn compressed(plain: &[u8], version: u16, method: u16) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(plain).unwrap();
    let zstd = ruzstd::encoding::compress_to_vec(plain, ruzstd::encoding::CompressionLevel::Fastest);
    let data = if method == 0 { zlib.finish().unwrap() } else { zstd };
    let width = if version == 3 { 8 } else { 4 };
    let sizes = [16 + 2 * width + data.len(), plain.len()].map(|size| (size as u64).to_le_bytes()[..width].to_vec());
    let sizes = sizes[usize::from(version == 1)..].concat();
    [b"CCOB", &version.to_le_bytes()[..], &method.to_le_bytes(), &sizes, &[0; 8], &data].concat()
}

/// A host object whose `.hip_fatbin` section holds these bytes.
pub fn host_library(section: &[u8]) -> Vec<u8> {
    let bytes = itertools::join(section, ",");
    run("llvm-mc", "-triple=x86_64-linux-gnu -filetype=obj", format!(".section .hip_fatbin\n.byte {bytes}\n")).unwrap()
}

pub fn load(mcpu: &str, bytes: &[u8]) -> Result<Vec<Module>> {
    let reader = reader(mcpu);
    reader.open("input", bytes)?.iter().map(|part| reader.load(part)).collect()
}

pub fn names(modules: Result<Vec<Module>>) -> Vec<String> {
    modules.unwrap().into_iter().map(|module| module.source.name).collect()
}

#[test]
fn a_code_object_and_its_listing_read_as_their_assembly() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let (object, source) = (code_object("gfx900"), read("gfx900", KERNEL).unwrap().functions.remove(0));
    let listing = read("gfx900", run("llvm-objdump", "-d", &object).unwrap()).unwrap();
    let loaded = load("", &object).unwrap().remove(0);
    assert_eq!((loaded.functions[0].entry, loaded.functions[0].target.to_string()), (Entry::Kernel, "gfx900".into()));
    for (module, format) in [(listing, Format::Listing), (loaded, Format::Object)] {
        let [function] = &module.functions[..] else { panic!("{:?}", module.functions) };
        assert_eq!((module.source.format, function.name.as_str(), outline(function)), (format, "k", outline(&source)));
        assert!(function.blocks.iter().map(|it| &it.successors).eq(source.blocks.iter().map(|it| &it.successors)));
        assert_eq!(module.source.address(function.insts[1].line), Some(8));
        assert!(module.print(&module.functions, &SPEC).unwrap_err().cause().contains("cannot be rewritten"));
    }
}

#[test]
fn bundles_are_opened_in_every_packing() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let plain = bundle(&["gfx900", "gfx1030"]);
    for bytes in [compressed(&plain, 1, 0), compressed(&plain, 2, 1), compressed(&plain, 3, 1), plain.clone()] {
        assert_eq!(names(load("", &bytes)), ["input[0:gfx900]", "input[1:gfx1030]"]);
    }
    let library = host_library(&[compressed(&plain, 1, 1), vec![0; 100], plain.clone(), vec![0; 7]].concat());
    assert_eq!(names(load("gfx1030", &library)), ["input[1:gfx1030]", "input[3:gfx1030]"]);
    assert_eq!(load("gfx942", &library).unwrap_err().cause(), "it holds no code for gfx942, only for gfx900, gfx1030");
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let plain = bundle(&["gfx900"]);
    for whole in
        [code_object("gfx900"), compressed(&plain, 1, 0), compressed(&plain, 3, 1), host_library(&plain), plain]
    {
        for length in [30, whole.len() / 2, whole.len() - 30] {
            assert!(load("", &whole[..length]).unwrap_err().cause().contains("damaged or cut short"));
        }
    }
}

/// The words of each instruction and label of a listing, without the notes on branches.
fn listed_lines(listing: &[u8]) -> Vec<String> {
    let lines = str::from_utf8(listing).unwrap().lines().skip_while(|line| !line.starts_with("Disassembly"));
    let words = |line: &str| {
        let words = line.replace("//", " //");
        itertools::join(words.split_whitespace().filter(|it| !it.starts_with('<') || it.ends_with(':')), " ")
    };
    lines.map(words).collect()
}

#[test]
fn decoding_each_encoding_once_gives_the_listing_of_objdump() {
    if !has("llc") || !has("ld.lld") || !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let compiled = |mcpu| run("llc", &format!("-mcpu={mcpu} -filetype=obj -o -"), include_str!("../samples/mixed.ll"));
    let compiled = |mcpu| run("ld.lld", "-shared -o -", compiled(mcpu)?);
    let mut objects = Vec::from(["gfx803", "gfx942", "gfx1030", "gfx1100", "gfx1201"].map(|it| compiled(it).unwrap()));
    let more = std::env::var_os("WAITLESS_OBJECTS").into_iter().flat_map(|it| std::fs::read_dir(it).unwrap());
    objects.extend(more.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()));
    for object in objects {
        let ours = load("", &object).unwrap().remove(0);
        let halves = if ours.functions[0].target.has("true16") { "--mattr=+real-true16" } else { "" };
        let theirs = run("llvm-objdump", &format!("-d -z {halves}"), &object).unwrap();
        assert!(listed_lines(ours.source.bytes()) == listed_lines(&theirs), "{}", ours.functions[0].target);
        assert!(!ours.source.line(4).contains("  "), "{} was left to llvm-objdump", ours.functions[0].target);
    }
}

#[test]
fn a_word_that_is_no_instruction_leaves_its_function_open() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let text = KERNEL.replace(".Lagain:", ".long 0xffffffff\n.Lagain:");
    let object = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj", text).unwrap();
    assert!(!load("", &object).unwrap()[0].functions[0].unsupported.is_empty());
}

#[test]
fn the_pieces_of_a_code_object_hold_its_functions_and_none_runs_off_its_piece_unseen() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let code = ".type callee,@function\ncallee: s_setpc_b64 s[30:31]\n.size callee, .-callee
        .type tail,@function\ntail: s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, -8\ns_setpc_b64 s[4:5]\n.size tail, .-tail
        .type open,@function\nopen: v_mov_b32 v0, 0\n.type last,@function\nlast: s_endpgm\n";
    // With a label among its symbols, an object goes to llvm-objdump.
    for text in [code.to_owned(), format!("{code}label: s_endpgm\n")] {
        let bytes = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj", text).unwrap();
        let (reader, part) = (reader(""), reader("").open("input", &bytes).unwrap().remove(0));
        let pieces = reader.in_pieces(&part, 1, &Default::default(), |pieces| {
            pieces.iter().map(|it| reader.load(it).unwrap()).collect::<Vec<_>>()
        });
        let (pieces, whole) = (pieces.unwrap(), reader.load(&part).unwrap());
        assert_eq!(pieces.iter().map(|it| it.instructions).sum::<usize>(), whole.instructions);
        assert_eq!(pieces.len(), 3, "a tail call holds the first two together");
        for (own, whole) in itertools::zip_eq(pieces.iter().flat_map(|it| &it.functions), &whole.functions) {
            assert_eq!((&own.name, own.unsupported.is_empty()), (&whole.name, whole.name != "open"));
            assert!(own.name == "open" || (outline(own), own.blocks[0].exit) == (outline(whole), whole.blocks[0].exit));
        }
    }
}

#[test]
fn code_without_a_symbol_does_not_run_off_its_piece_unseen_though_padding_may() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    for (behind, undecided) in [("v_mov_b32 v0, 0", 1), (".p2align 5", 0)] {
        let text = format!(".type f,@function\nf: s_endpgm\n.size f, .-f\n{behind}\n.type g,@function\ng: s_endpgm\n");
        let bytes = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj", text).unwrap();
        let (reader, part) = (reader(""), reader("").open("input", &bytes).unwrap().remove(0));
        let first = reader.in_pieces(&part, 1, &Default::default(), |pieces| reader.load(&pieces[0]).unwrap()).unwrap();
        assert_eq!(first.functions.len(), 1 + undecided);
        assert_eq!(first.functions.iter().filter(|it| !it.unsupported.is_empty()).count(), undecided);
    }
}
