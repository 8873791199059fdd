//! Kills, full disks, closed pipes and a lack of memory leave whole files or none.

use crate::support::{Folder, Run, load_and_use, waitless};
use std::process::{Command, Output, Stdio};

fn long_and_unsafe() -> String {
    "; a comment that makes the file longer\n".repeat(20_000) + &load_and_use(1)
}

/// Runs a line of the shell, in which `$0` is the program.
fn shell_output(folder: &Folder, line: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", line, env!("CARGO_BIN_EXE_waitless")]).current_dir(folder.path("")).output().unwrap()
}

fn shell(folder: &Folder, line: &str) -> Run {
    shell_output(folder, line).into()
}

/// Runs `fix` onto its input, after shell commands that set its limits.
fn fix_under(folder: &Folder, limits: &str) -> Output {
    shell_output(folder, &format!("ulimit -c 0; {limits}; exec \"$0\" fix in.s -o in.s"))
}

#[test]
fn a_kill_in_the_middle_of_writing_leaves_the_old_file() {
    let folder = Folder::with(&[("in.s", &long_and_unsafe())]);
    assert_eq!(fix_under(&folder, "ulimit -f 100").status.code(), None, "a signal ends it");
    assert!(folder.read("in.s") == long_and_unsafe());
}

#[test]
fn a_disk_that_fills_up_leaves_the_old_file_and_nothing_else() {
    let folder = Folder::with(&[("in.s", &long_and_unsafe())]);
    let run = Run::from(fix_under(&folder, "trap '' XFSZ; ulimit -f 100"));
    assert!(run.code == 2 && run.err.contains("cannot write in.s"), "{}", run.err);
    assert!(folder.read("in.s") == long_and_unsafe());
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_lack_of_memory_is_an_error_and_no_abort() {
    let folder = Folder::with(&[("in.s", &load_and_use(1))]);
    assert_eq!(Run::from(fix_under(&folder, "ulimit -v 500000")).code, 0, "a small file fits");
    let large = load_and_use(1).replace("\ts_endpgm", &"s_nop 0\n".repeat(3_000_000));
    folder.write("in.s", &large);
    let run = Run::from(fix_under(&folder, "ulimit -v 500000"));
    assert!(run.code == 2 && run.err.contains("out of memory"), "{}", run.err);
    assert!(folder.read("in.s") == large);
}

#[test]
fn a_full_device_is_an_error() {
    let run = Folder::with(&[("in.s", &load_and_use(1))]).run("fix in.s -o /dev/full");
    assert!(run.code == 2 && run.err.contains("cannot write /dev/full"), "{}", run.err);
}

#[test]
fn a_closed_pipe_ends_each_command_quietly_and_not_as_safe() {
    let folder = Folder::with(&[("in.s", &load_and_use(0))]);
    let commands = ["check in.s", "fix in.s -o -", "opt in.s -o -", "cost in.s", "validate in.s in.s", "rules"];
    for command in commands.into_iter().chain(["completions bash"]) {
        let writer = std::io::pipe().unwrap().1;
        let run = Run::from(waitless(&folder.path(""), command).stdout(Stdio::from(writer)).output().unwrap());
        assert_eq!((run.code, run.err.as_str()), (2, ""), "{command}");
    }
}

#[test]
fn a_stream_that_is_full_is_an_error_and_one_that_is_a_file_keeps_its_content() {
    let folder = Folder::with(&[("in.s", load_and_use(1).trim_end()), ("short.s", "s_endpgm"), ("log", "before\n")]);
    assert_eq!(shell(&folder, "\"$0\" fix in.s -o - 2>/dev/full").code, 2);
    assert_eq!(shell(&folder, "\"$0\" fix --mcpu gfx900 short.s -o - >/dev/full").code, 2);
    assert_eq!(shell(&folder, "\"$0\" fix in.s -o /dev/stdout >>log").code, 0);
    assert_eq!(folder.read("log"), format!("before\n{}", load_and_use(0).trim_end()));
}

#[test]
fn a_link_to_a_file_that_is_not_there_yet_stays_a_link() {
    let folder = Folder::with(&[("in.s", &load_and_use(1))]);
    assert_eq!(shell(&folder, "mkdir out; ln -s real.s out/link.s; \"$0\" fix in.s -o out/link.s").code, 0);
    assert!(folder.path("out/link.s").is_symlink() && folder.read("out/real.s") == load_and_use(0));
}

#[test]
fn many_jobs_fit_under_a_limit_on_memory() {
    let folder = Folder::with(&[("in.s", &load_and_use(0))]);
    assert_eq!(shell(&folder, "ulimit -v 2000000; \"$0\" check --jobs 64 in.s").code, 0);
}

#[test]
fn a_suite_that_could_not_be_written_leaves_the_old_one_and_can_be_written_again() {
    let (folder, command) = (Folder::with(&[]), "\"$0\" gen-tests -o suite --mcpu gfx942 --rule read-before-wait");
    let cramped = format!("trap '' XFSZ; ulimit -f 4; {command}");
    assert_eq!([&cramped, command].map(|line| shell(&folder, line).code), [2, 0]);
    let whole = folder.read("suite/cases.json");
    assert!(shell(&folder, &cramped).code == 2 && folder.read("suite/cases.json") == whole);
}

#[test]
fn a_compiler_that_is_stuck_gives_unknown() {
    let folder =
        Folder::with(&[("llc", "#!/bin/sh\nexec sleep 600\n"), ("k.ll", "define void @k() {\n  ret void\n}\n")]);
    for command in ["reduce k.ll", "hunt", "gen-tests"] {
        let run =
            shell(&folder, &format!("chmod +x llc; \"$0\" {command} --llc ./llc --timeout 1 --mcpu gfx942 -o out"));
        assert!(run.code == 3 && (run.out + &run.err).contains("llc hangs"), "{command}");
    }
}
