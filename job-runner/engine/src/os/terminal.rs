//! The process's own stdout and stderr.

use std::{
    io::{IsTerminal, Write},
    sync::OnceLock,
};

use indicatif::{MultiProgress, ProgressBar};
use job_runner_core::Failure;

static LIVE_LINES: OnceLock<MultiProgress> = OnceLock::new();

/// Whether stderr can show a line that changes.
pub fn is_live() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// A new line that changes, below the others.
pub fn live_line() -> ProgressBar {
    LIVE_LINES.get_or_init(MultiProgress::new).add(ProgressBar::new_spinner())
}

fn above_live_lines<T>(write: impl FnOnce() -> T) -> T {
    match LIVE_LINES.get() {
        Some(lines) => lines.suspend(write),
        None => write(),
    }
}

/// Writes whole lines to stderr. A closed one must not stop a release half-way.
pub fn remark(lines: &str) {
    let _ = above_live_lines(|| std::io::stderr().write_all(lines.as_bytes()));
}

/// Writes a command's result to stdout, as it is. A reader that has left is no error.
pub fn data(text: &str) -> job_runner_core::Result<()> {
    let mut stdout = std::io::stdout().lock();
    match above_live_lines(|| stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Failure::new(
            helm_job_api::Reason::InternalError,
            format!("cannot write to stdout: {error}"),
            "check where the output is redirected to",
        )),
        _ => Ok(()),
    }
}
