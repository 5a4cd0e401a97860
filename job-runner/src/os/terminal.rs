//! The process's own stdout and stderr.

use std::io::{IsTerminal, Write};

use crate::Failure;

/// Whether stderr can show a line that changes.
pub fn is_live() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes a command's result to stdout, as it is. A reader that has left is no error.
pub fn data(text: &str) -> crate::Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Failure::new(
            helm_job_api::Reason::InternalError,
            format!("cannot write to stdout: {error}"),
            "check where the output is redirected to",
        )),
        _ => Ok(()),
    }
}
