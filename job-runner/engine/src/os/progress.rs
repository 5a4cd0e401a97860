//! What one run says on stderr, redacted, and the warnings that its report will hold.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::style;
use helm_job_api::text;
use indicatif::{ProgressBar, ProgressStyle};
use job_runner_core::{Failure, redact};

use super::terminal;

/// More than this is printed out of turn.
const MOST_HELD_BYTES: usize = 8 << 20;

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    /// Of a release that is one of several at work. Its live line stays from its beginning to its end.
    name: Option<String>,
    /// Lines that wait for their turn.
    held: Option<String>,
    is_silent: bool,
    waiting_for: String,
    warnings: Vec<String>,
    warned_of: HashSet<String>,
}

impl State {
    fn show_live(&mut self, message: &str) {
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {prefix:.bold}{wide_msg}");
            let spinner = terminal::live_line().with_style(style.expect("a valid template"));
            spinner.set_prefix(self.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default());
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        spinner.set_message(message.lines().next().unwrap_or_default().to_owned());
    }
}

impl Drop for State {
    /// A run that is given up still says what it had to say.
    fn drop(&mut self) {
        self.held.take().inspect(|lines| terminal::remark(lines));
    }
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

    /// For one release among several at work. It prints nothing before [`Self::let_through`].
    pub fn held(name: &str) -> Self {
        let progress = Self::default();
        progress.state().name = Some(shown(name));
        progress.state().held = Some(String::new());
        progress
    }

    /// For work that is done a second time, and has said what it has to say.
    pub fn silent() -> Self {
        let progress = Self::default();
        progress.state().is_silent = true;
        progress
    }

    pub fn let_through(&self) {
        self.state().held.take().inspect(|lines| terminal::remark(lines));
    }

    pub fn begin(&self) {
        let mut state = self.state();
        if state.name.is_some() && terminal::is_live() {
            state.show_live("starting");
        }
    }

    pub fn end(&self) {
        self.state().name = None;
        self.stop_waiting();
    }

    /// Writes text that is already made fit to show.
    fn print(&self, line: &str) {
        let mut state = self.state();
        if state.is_silent {
            return;
        }
        if state.name.is_some() && state.spinner.is_some() {
            state.show_live(line);
        }
        let Some(held) = &mut state.held else { return terminal::remark(&format!("{line}\n")) };
        held.extend([line, "\n"]);
        if held.len() > MOST_HELD_BYTES {
            terminal::remark(&std::mem::take(held));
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

    /// For the report, those that another has printed.
    pub fn keep_warnings(&self, warnings: Vec<String>) {
        let mut state = self.state();
        for warning in warnings {
            if state.warned_of.insert(warning.clone()) {
                state.warnings.push(warning);
            }
        }
    }

    /// Gives the warnings of `work`, which are printed as ever but stay out of the report.
    pub async fn setting_warnings_aside<T>(&self, work: impl Future<Output = T>) -> (T, Vec<String>) {
        let earlier = self.take_warnings();
        let result = work.await;
        let own = self.take_warnings();
        self.keep_warnings(earlier);
        (result, own)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.state().warnings.clone()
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
        if terminal::is_live() { self.state().show_live(&message) } else { self.print(&message) }
    }

    pub fn stop_waiting(&self) {
        let mut state = self.state();
        state.waiting_for.clear();
        if state.name.is_none()
            && let Some(spinner) = state.spinner.take()
        {
            spinner.finish_and_clear();
        }
    }
}
