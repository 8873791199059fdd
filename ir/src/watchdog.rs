//! Sees to it that no program outlives the run that started it.
//!
//! A process that is killed can clean up nothing, so another one has to. A watchdog is a shell that leads the process
//! group of one command and reads from a pipe, which the system closes however we end. It then kills its group.
//! Descendants that have left the group, as those of `timeout` and `setsid` do, still have a variable in their
//! environment by which it finds them where there is a `/proc`.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// `$1` is the variable. A line says that the command has ended by itself, which spares the search.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM TSTP TTIN TTOU
if ! read -r line; then
    rounds=0
    while files=$(command -p grep -lsF "$1=" /proc/[0-9]*/environ); [ -n "$files" ] && [ $((rounds += 1)) -le 100 ]; do
        for file in $files; do
            file=${file#/proc/}
            kill -s KILL "${file%/environ}"
        done
    done
fi
kill -s KILL 0
"#;

/// Ends a command and all that it has started, when it is dropped or this process dies.
pub struct Watchdog(Child);

impl Watchdog {
    /// Watches a command that is about to be started.
    pub fn over(command: &mut Command) -> std::io::Result<Watchdog> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let variable = format!("WAITLESS_RUN_{}_{time}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "watchdog", &variable]).env_clear().process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let shell = shell.map_err(|error| std::io::Error::other(format!("/bin/sh, which watches it: {error}")))?;
        command.process_group(shell.id().cast_signed()).env(variable, "1");
        Ok(Watchdog(shell))
    }

    /// Says that the command has ended by itself. A server that it has started in a group of its own may stay.
    pub fn dismiss(mut self) {
        // The write fails only if the command has killed its own group, which leaves nothing to do.
        _ = self.0.stdin.as_mut().map(|pipe| pipe.write_all(b"\n"));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes the pipe first.
        _ = self.0.wait();
    }
}
