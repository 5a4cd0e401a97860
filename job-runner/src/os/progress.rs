//! What one run says on stderr, redacted, and the warnings that its report will hold.

use std::{
    collections::HashSet,
    io::Write,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::style;
use helm_job_api::text;
use indicatif::{ProgressBar, ProgressStyle};

use super::{redact, terminal};
use crate::Failure;

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    waiting_for: String,
    warnings: Vec<String>,
    warned_of: HashSet<String>,
}

/// Clones share their state.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<State>>);

/// Masked, and with nothing that a terminal would act on.
fn shown(message: &str) -> String {
    text::plain(&redact::text(message))
}

impl Progress {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes text that is already made fit to show. A closed stderr must not stop a release half-way.
    fn print(&self, line: &str) {
        let write = || drop(writeln!(std::io::stderr(), "{line}"));
        match &self.state().spinner {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }

    pub fn note(&self, message: impl AsRef<str>) {
        self.print(&shown(message.as_ref()));
    }

    /// Prints a warning once, and keeps it for the report.
    pub fn warn(&self, message: impl AsRef<str>) {
        let message = shown(message.as_ref());
        if self.state().warned_of.insert(message.clone()) {
            self.print(&format!("{} {message}", style("warning:").for_stderr().yellow().bold()));
            self.state().warnings.push(message);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.state().warned_of.clear();
        std::mem::take(&mut self.state().warnings)
    }

    pub fn error(&self, failure: &Failure) {
        self.stop_waiting();
        self.print(&format!("{} {}", style("error:").for_stderr().red().bold(), shown(&failure.message)));
        self.print(&format!("{} {}", style("hint:").for_stderr().cyan().bold(), shown(&failure.hint)));
    }

    /// Says what a wait is waiting for: live on a terminal, else one line each time it changes.
    pub fn waiting(&self, message: impl AsRef<str>) {
        let message = shown(message.as_ref());
        if std::mem::replace(&mut self.state().waiting_for, message.clone()) == message {
            return;
        }
        if !terminal::is_live() {
            return self.print(&message);
        }
        let mut state = self.state();
        let spinner = state.spinner.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("a valid template");
            let spinner = ProgressBar::new_spinner().with_style(style);
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        spinner.set_message(message);
    }

    pub fn stop_waiting(&self) {
        let mut state = self.state();
        state.waiting_for.clear();
        if let Some(spinner) = state.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}
