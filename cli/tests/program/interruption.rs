//! Kills, full disks and closed pipes leave whole files or none.

use crate::support::{Folder, Run, load_and_use, waitless};
use std::process::{Command, Stdio};

fn long_and_unsafe() -> String {
    "; a comment that makes the file longer\n".repeat(20_000) + &load_and_use(1)
}

/// Runs `fix` onto its input, with a limit on the size of files that stops it in the middle of writing.
fn fix_with_little_room(folder: &Folder, signals: &str) -> std::process::Output {
    let script = format!("{signals} ulimit -c 0; ulimit -f 100; exec \"$0\" fix in.s -o in.s");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_waitless")]).current_dir(folder.path("")).output().unwrap()
}

#[test]
fn a_kill_in_the_middle_of_writing_leaves_the_old_file() {
    let folder = Folder::with(&[("in.s", &long_and_unsafe())]);
    assert_eq!(fix_with_little_room(&folder, "").status.code(), None, "a signal ends it");
    assert!(folder.read("in.s") == long_and_unsafe());
}

#[test]
fn a_disk_that_fills_up_leaves_the_old_file_and_nothing_else() {
    let folder = Folder::with(&[("in.s", &long_and_unsafe())]);
    let run = Run::from(fix_with_little_room(&folder, "trap '' XFSZ;"));
    assert!(run.code == 2 && run.err.contains("cannot write in.s"), "{}", run.err);
    assert!(folder.read("in.s") == long_and_unsafe());
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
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
