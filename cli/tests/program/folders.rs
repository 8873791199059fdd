//! What `check` reads of a directory and of a container, and what it says of the rest.

use crate::support::{Folder, load_and_use};
use std::os::unix::fs::symlink;
use waitless_ir::Tools;

/// Writes what `llvm-mc` makes of a text, if it is installed.
fn assemble(folder: &Folder, name: &str, target: &str, text: &str) -> bool {
    if let Err(error) = Tools::default().find("llvm-mc") {
        eprintln!("skipped: {error}");
        return false;
    }
    let arguments = format!("-filetype=obj -triple=amdgcn-amd-amdhsa -mcpu={target}");
    let arguments: Vec<String> = arguments.split(' ').map(str::to_owned).collect();
    folder.write(name, "");
    std::fs::write(folder.path(name), Tools::default().filter("llvm-mc", &arguments, text.as_bytes()).unwrap()).is_ok()
}

fn kernel(body: &str, fields: &str) -> String {
    format!(
        ".type k,@function\nk:\n{body}\ns_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 40\n\
         .amdhsa_next_free_sgpr 16\n{fields}\n.end_amdhsa_kernel\n"
    )
}

#[test]
fn a_code_object_has_the_verdict_of_its_source() {
    let folder = Folder::with(&[]);
    for (target, fields, load, wait, user) in [
        (
            "gfx1100 -mattr=+wavefrontsize64",
            ".amdhsa_wavefront_size32 0",
            "s_load_b32 s5, s[0:1], 0",
            "s_waitcnt lgkmcnt(0)",
            "v_cndmask_b32 v0, v1, v2, s[4:5]",
        ),
        (
            "gfx1200 -mattr=+real-true16",
            "",
            "global_load_b32 v1, v30, s[0:1]",
            "s_wait_loadcnt 0",
            "v_add_f16 v5.l, v1.h, v4.l",
        ),
    ] {
        for (wait, code) in [("", 1), (wait, 0)] {
            if assemble(&folder, "k.co", target, &kernel(&[load, wait, user].join("\n"), fields)) {
                assert_eq!(folder.run("check k.co").code, code, "{user}");
            }
        }
    }
}

#[test]
fn code_for_other_processors_is_mentioned_and_generic_code_is_checked() {
    let (folder, faulty) = (Folder::with(&[]), kernel("s_load_b32 s5, s[0:1], 0\ns_mov_b32 s6, s5", ""));
    if !assemble(&folder, "all/own", "gfx1100", &kernel("", "")) {
        return;
    }
    assert!(assemble(&folder, "all/generic.out", "gfx11-generic", &faulty));
    assert!(assemble(&folder, "all/other.co", "gfx1200", &faulty));
    let run = folder.run("check --mcpu gfx1100 all");
    assert!(run.code == 1 && run.out.contains("all/generic.out: violation") && run.out.contains("all/own: safe"));
    assert_eq!(run.err, "warning: all/other.co: left out by --mcpu: the code for gfx1200\n");
    let run = folder.run("check --mcpu gfx942 all");
    assert!(run.code == 2 && run.err.contains("no file with code for gfx942"), "{}", run.err);
    let joined = ["own", "other.co"].map(|name| std::fs::read(folder.path("all").join(name)).unwrap()).concat();
    std::fs::write(folder.path("both"), joined).unwrap();
    let run = folder.run("check --mcpu gfx1100 --format json both");
    assert_eq!((run.code, &run.json()["left_out"]), (0, &serde_json::json!(["gfx1200"])));
    for command in ["check both", "check --format sarif both", "cost both", "validate both both"] {
        let run = folder.run(&format!("{command} --mcpu gfx1100"));
        assert!((run.out + &run.err).contains("left out by --mcpu: the code for gfx1200"), "{command}");
    }
}

#[test]
fn links_are_followed_and_one_that_leads_nowhere_is_an_error() {
    let folder = Folder::with(&[("all/good/k.s", &load_and_use(0)), ("elsewhere/bad.s", &load_and_use(1))]);
    for (target, name) in [("..", "all/good/up"), (".", "all/here"), ("good", "all/alias")] {
        symlink(target, folder.path(name)).unwrap();
    }
    let run = folder.run("check --format json all");
    assert_eq!((run.code, &run.json()["file"]), (0, &"all/good/k.s".into()));
    for (target, code) in [("../elsewhere", 1), ("../elsewhere/bad.s", 1), ("..", 1), ("missing", 2), ("link", 2)] {
        symlink(target, folder.path("all/link")).unwrap();
        let run = folder.run("check all");
        assert!(run.code == code && (run.out + &run.err).contains("all/link"), "{target}");
        std::fs::remove_file(folder.path("all/link")).unwrap();
    }
}

#[test]
fn the_files_of_a_host_are_no_error_and_a_damaged_one_is() {
    let folder =
        Folder::with(&[("all/k.s", &load_and_use(0)), ("all/main.s", "main:\n\tretq\n"), ("all/lib.a", "!<arch>\n")]);
    folder.write("all/.git/old.s", &load_and_use(1));
    let program = std::fs::read("/bin/sh").unwrap();
    ["all/sh", "all/libsh.so"].iter().for_each(|name| std::fs::write(folder.path(name), &program).unwrap());
    let run = folder.run("check --format json all");
    assert_eq!((run.code, run.out.lines().count(), run.err.as_str()), (0, 1, ""));
    assert_eq!(folder.run("check all/libsh.so").code, 2);
    for bytes in [&program[..200], b"\x1f\x8b\x08 cut", b"\xfd7zXZ\0 cut", b"7z\xbc\xaf\x27\x1c"] {
        std::fs::write(folder.path("all/sh"), bytes).unwrap();
        let run = folder.run("check all");
        assert!(run.code == 2 && run.err.contains("all/sh: ") && run.out.contains("all/k.s: safe"), "{}", run.err);
    }
}

#[test]
fn bitcode_is_an_error_unless_what_it_compiles_to_is_beside_it() {
    let folder = Folder::with(&[("all/k.s", &load_and_use(0))]);
    for (name, code) in [("all/k.bc", 0), ("all/other.bc", 2)] {
        std::fs::write(folder.path(name), b"BC\xc0\xde amdgcn-amd-amdhsa").unwrap();
        let run = folder.run("check all");
        assert!(run.code == code && run.err.contains(name) && run.err.contains("bitcode"), "{}", run.err);
    }
}

#[test]
fn assembly_in_an_archive_is_checked_but_never_written_in_its_place() {
    let archive = format!("!<arch>\n{:<48}{:<10}`\n{}", "k.s/", load_and_use(1).len(), load_and_use(1));
    let folder = Folder::with(&[("lib.a", &archive)]);
    assert_eq!([folder.run("check lib.a").code, folder.run("fix lib.a -o lib.a").code], [1, 2]);
    assert_eq!(folder.read("lib.a"), archive);
}
