//! No GPU code goes unmentioned, whatever file it is in, and a host's files are told from it.

use crate::containers::{bundle, bundle_of, code_object, compressed, host_library, load, names};
use crate::{has, reader, run};
use std::io::{Cursor, Write};
use waitless_ir::Holds;

const ASSEMBLY: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\nk:\n  v_mov_b32 v0, v1\n  s_endpgm\n";

fn has_tools() -> bool {
    ["llvm-mc", "llvm-objdump", "llvm-ar", "llvm-as"].into_iter().all(has)
}

/// An object for a host, with these sections.
fn host(triple: &str, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let section = |(number, (name, bytes)): (usize, &(&str, &[u8]))| {
        format!(".section \"{name}\",\"a\",@progbits,unique,{number}\n.byte {}\n", itertools::join(*bytes, ","))
    };
    let text: String = sections.iter().enumerate().map(section).collect();
    run("llvm-mc", &format!("-triple={triple}-linux-gnu -filetype=obj"), format!("nop\n{text}")).unwrap()
}

pub fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let member = |(name, bytes): &(&str, &[u8])| {
        let header = format!("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", format!("{name}/"), 0, 0, 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    b"!<arch>\n".iter().copied().chain(members.iter().flat_map(member)).collect()
}

/// An offloading binary with one image.
pub fn offloading(arch: &str, image: &[u8]) -> Vec<u8> {
    let strings = format!("triple\0amdgcn-amd-amdhsa\0arch\0{arch}\0");
    let start = 104 + strings.len();
    let numbers = [start + image.len(), 32, 40, 1, 72, 2, start, image.len(), 104, 111, 129, 134];
    [
        b"\x10\xff\x10\xad\x01\0\0\0",
        &numbers.map(|it| (it as u64).to_le_bytes()).concat()[..],
        strings.as_bytes(),
        image,
    ]
    .concat()
}

fn bitcode(triple: &str) -> Vec<u8> {
    let text = format!("target datalayout = \"e\"\ntarget triple = \"{triple}\"\ndefine void @f() {{ ret void }}\n");
    run("llvm-as", "-o -", text).unwrap()
}

fn holds(mcpu: &str, name: &str, bytes: impl AsRef<[u8]>) -> Holds {
    reader(mcpu).holds(name, Cursor::new(bytes)).unwrap()
}

/// The target of each part's first function or why it cannot be read, and what is left out.
fn picked(mcpu: &str, bytes: &[u8]) -> (Vec<String>, Vec<String>) {
    let contents = reader(mcpu).contents("input", bytes).unwrap();
    let target =
        |part| reader(mcpu).load(part).map_or_else(|it| it.to_string(), |it| it.functions[0].target.to_string());
    (contents.parts.iter().map(target).collect(), contents.left_out)
}

#[test]
fn a_processor_picks_each_entry_that_runs_on_it_and_the_rest_are_listed() {
    if !has_tools() {
        return;
    }
    let ids = ["gfx1100", "gfx11-generic", "gfx1151", "gfx90a:xnack+", "gfx90a:xnack-", "gfx90a:sramecc-", "gfx90a"];
    let bytes = bundle(&ids);
    for (mcpu, taken, targets) in [
        ("gfx1100", &[0, 1][..], "gfx1100 gfx1100"),
        ("gfx1103", &[1], "gfx1103"),
        ("gfx11-generic", &[1], "gfx11-generic"),
        ("gfx90a", &[3, 4, 5, 6], "gfx90a gfx90a:xnack- gfx90a gfx90a"),
        ("gfx90a:sramecc+:xnack-", &[4, 6], "gfx90a:sramecc+:xnack- gfx90a:sramecc+:xnack-"),
    ] {
        let (read, left_out) = picked(mcpu, &bytes);
        assert_eq!(read.join(" "), targets);
        assert!(left_out.iter().eq((0..ids.len()).filter(|it| !taken.contains(it)).map(|it| ids[it])), "{left_out:?}");
    }
    assert_eq!(picked("", &bytes).0[..3], ids[..3]);
    let mislabelled = bundle_of(&[("hipv4-amdgcn-amd-amdhsa--gfx1100", &code_object("gfx900"))]);
    assert_eq!(picked("gfx1100", &mislabelled).0, ["gfx900"]);
}

#[test]
fn an_entry_that_is_no_machine_code_is_refused_and_hides_no_other() {
    if !has_tools() {
        return;
    }
    let (id, object) = ("hip-amdgcn-amd-amdhsa--gfx900", code_object("gfx900"));
    let empty = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj", ".data\n.long 1").unwrap();
    let plain = bundle_of(&[
        (id, &bitcode("amdgcn-amd-amdhsa")),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
        ("cuda-nvptx64-nvidia-cuda--sm_80", b"other"),
        (id, b"\0\x01"),
        (id, &empty),
        (id, b"s_endpgm\n"),
        (id, &object),
    ]);
    for bytes in [compressed(&plain, 3, 1), plain] {
        let read = picked("", &bytes).0;
        for (read, expected) in itertools::zip_eq(read, ["bitcode", "SPIR-V", "neither", "gfx900", "gfx900"]) {
            assert!(read.contains(expected), "{read}");
        }
        assert_eq!(picked("gfx900", &bytes).1, ["amdgcnspirv"]);
        assert!(load("gfx942", &bytes).unwrap_err().cause().contains("SPIR-V"));
    }
}

#[test]
fn every_place_of_a_host_file_is_searched() {
    if !has_tools() {
        return;
    }
    let (object, plain) = (code_object("gfx900"), bundle(&["gfx900"]));
    let images = [offloading("gfx900", &object), vec![0; 3], offloading("", &object)].concat();
    let array = [b"\x7fELF __CLANG_OFFLOAD_BUNDLE__\0CCOB", &object[..], b"and", &compressed(&plain, 2, 0)].concat();
    for triple in ["x86_64", "i386", "powerpc64"] {
        for (sections, count) in [
            (&[(".hip_fatbin", &plain[..]), (".hip_fatbin", &plain)][..], 2),
            (&[(".llvm.offloading", &images)], 2),
            (&[("__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--gfx900", &object)], 1),
            (&[(".rodata.kernels", &array)], 2),
        ] {
            assert_eq!(picked("", &host(triple, sections)).0, vec!["gfx900"; count], "{}", sections[0].0);
        }
        assert_eq!(holds("", "host.o", host(triple, &[(".rodata.text", b"__CLANG_OFFLOAD_BUNDLE__")])), Holds::Nothing);
    }
    assert_eq!(picked("", &[&object[..], &object].concat()).0, ["gfx900"; 2]);
    let relocatable = host("x86_64", &[(".llvm.offloading", &offloading("gfx900", &bitcode("amdgcn-amd-amdhsa")))]);
    assert!(load("", &relocatable).unwrap_err().cause().contains("-fgpu-rdc"));
}

#[test]
fn the_members_of_archives_are_read() {
    if !has_tools() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let members = [
        ("host.o", host("x86_64", &[])),
        ("lto.o", bitcode("x86_64-linux-gnu")),
        ("device.o", code_object("gfx1030")),
        ("a long name of a member.o", host_library(&bundle(&["gfx900"]))),
    ];
    members.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    for (name, operation) in [("thick.a", "rc"), ("thin.a", "rcT")] {
        let (tools, path) = (reader("").tools, folder.path().join(name).display().to_string());
        let mut command = std::process::Command::new(tools.find("llvm-ar").unwrap());
        command.current_dir(&folder).args([operation, name]).args(members.iter().map(|it| it.0));
        assert!(tools.run(&mut command).unwrap().unwrap().status.success());
        let bytes = std::fs::read(&path).unwrap();
        let read = || reader("").open(&path, &bytes)?.iter().map(|part| reader("").load(part)).collect();
        assert_eq!(names(read()), [format!("{path}(device.o)"), format!("{path}({})[0:gfx900]", members[3].0)]);
        assert_eq!(holds("gfx942", &path, &bytes), Holds::OtherTargets(vec!["gfx1030".into(), "gfx900".into()]));
        assert_eq!(load("", &bytes).is_err(), name == "thin.a", "its members are not beside it here");
    }
    let nested = |depth| (0..depth).fold(code_object("gfx900"), |inner, _| archive(&[("in", &inner)]));
    assert_eq!(names(load("", &nested(2))), ["input(in)(in)"]);
    assert!(load("", &nested(20)).unwrap_err().cause().contains("nested too deeply"));
}

#[test]
fn a_bundle_of_texts_is_read_by_target_and_keeps_its_lines() {
    let entry = |id: &str, text: &str| {
        format!("\n# __CLANG_OFFLOAD_BUNDLE____START__ {id}\n{text}\n# __CLANG_OFFLOAD_BUNDLE____END__ {id}\n")
    };
    let text =
        ["gfx900", "gfx11-generic"].map(|it| entry(&format!("hip-amdgcn-amd-amdhsa--{it}"), "s_endpgm")).concat()
            + &entry("host-x86_64-pc-linux-gnu-", "retq");
    assert_eq!(picked("", text.as_bytes()).0, ["gfx900", "gfx11-generic"]);
    assert_eq!(picked("gfx1100", text.as_bytes()), (vec!["gfx1100".into()], vec!["gfx900".into()]));
    let second = reader("").load(&reader("").contents("input", text.as_bytes()).unwrap().parts[1]).unwrap();
    assert_eq!(second.functions[0].insts[0].line, 7);
    assert!(reader("").open("input", text.as_bytes()).unwrap()[0].is_whole());
    assert_eq!(reader("").contents("input", (text + "s_nop 0\n").as_bytes()).unwrap_err().line(), Some(13));
}

/// A file in each general format, and in some within each other.
fn packed(name: &str, bytes: &[u8]) -> Vec<(String, Vec<u8>)> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let zstd = |bytes| ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest);
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(bytes).unwrap();
    let (mut tar, mut zip) = (tar::Builder::new(Vec::new()), zip::ZipWriter::new(Cursor::new(Vec::new())));
    for (name, bytes) in [("README", &b"Nothing."[..]), (name, bytes)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, bytes).unwrap();
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let (tar, zip) = (tar.into_inner().unwrap(), zip.finish().unwrap().into_inner());
    let all = [
        ("gz", gzip(bytes)),
        ("bz2", bzip2.finish().unwrap()),
        ("zst", [zstd(&bytes[..3]), zstd(&bytes[3..])].concat()),
        ("deb", archive(&[("data.tar.gz", &gzip(&tar))])),
        ("zip.gz", gzip(&zip)),
        ("tar", tar),
        ("whl", zip),
    ];
    all.map(|(ending, bytes)| (format!("{name}.{ending}"), bytes)).into()
}

#[test]
fn a_compressed_file_is_read_if_it_holds_gpu_code() {
    if !has_tools() {
        return;
    }
    for (name, bytes) in
        [packed("libk.so.1", &host_library(&bundle(&["gfx900"]))), packed("k.s", ASSEMBLY.as_bytes())].concat()
    {
        assert_eq!(holds("", &name, &bytes), Holds::Code, "{name}");
        assert_eq!(load("", &bytes).unwrap()[0].functions[0].name, "k", "{name}");
        assert!(
            reader("").holds(&name, Cursor::new(&bytes[..40])) != Ok(Holds::Nothing) || name.ends_with("tar"),
            "{name}"
        );
    }
    for (name, bytes) in packed("host.o", &host("x86_64", &[])) {
        assert_eq!(holds("", &name, &bytes), Holds::Nothing, "{name}");
    }
}

#[test]
fn gpu_code_is_found_at_any_distance_in_a_file_of_an_unknown_kind() {
    for distance in [1, (1 << 20) - 10, 3 << 20].into_iter().filter(|_| has_tools()) {
        let bytes = [vec![0; distance], bundle(&["gfx900"])].concat();
        assert_eq!((holds("", "k.dll", &bytes), picked("", &bytes).0), (Holds::Code, vec!["gfx900".into()]));
        assert_eq!(holds("", "k.dll", &bytes[..distance]), Holds::Nothing);
    }
}

#[test]
fn gpu_text_is_told_from_a_hosts_and_from_text_that_quotes_it() {
    let body = "v_mov_b32 v0, v1\ns_endpgm\n";
    for (name, text) in [
        ("k", ASSEMBLY),
        ("k.S", body),
        ("k.isa", body),
        ("k.txt", include_str!("../samples/listing.gfx1030.txt")),
        ("k.out", include_str!("../samples/written.gfx942.s")),
        ("k.yaml", include_str!("../samples/final.gfx1100.mir")),
        ("macros.s", ".include \"all.inc\"\nmov v[0:1], 0\n"),
        ("unclear.s", ".include \"all.inc\"\nkernel 4\n"),
        ("embedding.s", "retq\n.section .llvm.offloading,\"e\"\n.byte 1\n"),
    ] {
        assert_eq!(holds("", name, text), Holds::Code, "{name}");
    }
    for (name, text) in [
        ("x86.s", "main:\n  xorl %eax, %eax\n  retq\n  .asciz \"amdgcn\"\n"),
        ("arm.S", "#include <asm.h>\nf:\n  add x0, x0, 1\n  ret\n"),
        ("x86.mir", "---\nname: f\nbody: |\n  bb.0:\n    RET64 $eax\n"),
        ("libc.so", "GROUP ( libc.so.6 )\n"),
        ("part.inc", body),
        ("notes.md", &format!("# Notes\n```\n{}```\n", body.repeat(20))),
        ("k.cpp", &format!("void f() {{\n  asm(R\"(\n{}  )\");\n}}\n", body.repeat(20))),
        ("k.ll", include_str!("../samples/mixed.ll")),
        ("mnemonics.tsv", include_str!("../../tables/mnemonics.tsv")),
    ] {
        assert_eq!(holds("", name, text), Holds::Nothing, "{name}");
    }
}
