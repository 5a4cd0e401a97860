//! Being PID 1. Orphans of scripts become our children, and reaping them beside tokio would steal
//! helm's exit status, so PID 1 only reaps and forwards signals while a child does the work.

use std::{os::unix::process::CommandExt, process::Command};

use nix::{
    sys::{
        signal::{SigSet, Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};

/// Runs this program again with the same arguments, and gives its exit code.
pub fn supervise() -> std::io::Result<u8> {
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    // SAFETY: changing the signal mask is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(signals.thread_unblock()?)) };
    let worker = Pid::from_raw(command.spawn()?.id() as i32);
    loop {
        match signals.wait()? {
            Signal::SIGCHLD => loop {
                match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                    Ok(WaitStatus::Exited(pid, code)) if pid == worker => return Ok(code as u8),
                    Ok(WaitStatus::Signaled(pid, signal, _)) if pid == worker => {
                        return Ok(128 + signal as u8);
                    }
                    Ok(WaitStatus::StillAlive) | Err(_) => break,
                    Ok(_) => {}
                }
            },
            signal => kill(worker, signal)?,
        }
    }
}
