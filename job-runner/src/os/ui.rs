//! Progress, warnings and errors on stderr, redacted. Data goes to stdout through [`data`].

use std::{
    io::{IsTerminal, Write},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{failure::Failure, os::redact};

struct State {
    spinner: Option<ProgressBar>,
    waiting_for: String,
    warnings: Vec<String>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> =
        Mutex::new(State { spinner: None, waiting_for: String::new(), warnings: Vec::new() });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes text that is already redacted. A closed stderr must not stop a release half-way.
fn print(line: &str) {
    let write = || drop(writeln!(std::io::stderr(), "{line}"));
    match &state().spinner {
        Some(spinner) => spinner.suspend(write),
        None => write(),
    }
}

pub fn note(message: impl AsRef<str>) {
    print(&redact::text(message.as_ref()));
}

/// Prints a warning once, and keeps it for the report.
pub fn warn(message: impl AsRef<str>) {
    let message = redact::text(message.as_ref());
    if !state().warnings.contains(&message) {
        print(&format!("{} {message}", style("warning:").for_stderr().yellow().bold()));
        state().warnings.push(message);
    }
}

pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut state().warnings)
}

pub fn error(failure: &Failure) {
    stop_waiting();
    print(&format!("{} {}", style("error:").for_stderr().red().bold(), redact::text(&failure.message)));
    print(&format!("{} {}", style("hint:").for_stderr().cyan().bold(), redact::text(&failure.hint)));
}

pub fn is_live() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Says what a wait is waiting for: live on a terminal, else one line each time it changes.
pub fn waiting(message: impl AsRef<str>) {
    let message = redact::text(message.as_ref());
    if std::mem::replace(&mut state().waiting_for, message.clone()) == message {
        return;
    }
    if !is_live() {
        return print(&message);
    }
    let mut state = state();
    let spinner = state.spinner.get_or_insert_with(|| {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("a valid template");
        let spinner = ProgressBar::new_spinner().with_style(style);
        spinner.enable_steady_tick(Duration::from_millis(120));
        spinner
    });
    spinner.set_message(message);
}

pub fn stop_waiting() {
    let mut state = state();
    state.waiting_for.clear();
    if let Some(spinner) = state.spinner.take() {
        spinner.finish_and_clear();
    }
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
