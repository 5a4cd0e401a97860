//! Delivers reports: to stdout with `--output json`, and to the `--report` file.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use helm_job_api::{Outcome, Reason, Report, request};
use job_runner_core::{Failure, redact};
use job_runner_engine::{
    input::Declaration,
    os::{Progress, terminal},
};

use crate::cli::program::flag;

/// As the file of `--report`, these get every report.
const STREAMS: [&str; 2] = ["/dev/stdout", "/dev/stderr"];

#[derive(Clone)]
pub struct Reporter {
    file: Option<PathBuf>,
    /// It holds a failure, which no later report replaces.
    has_filed_failure: Arc<AtomicBool>,
    prints_json: bool,
    /// Tells the operator that its request was not refused as an unknown command.
    request_version: u32,
    started: Instant,
    /// Of the command as a whole. Its warnings go into the next report.
    pub progress: Progress,
}

/// Our own streams go through [`terminal`], which keeps their order and waits for no reader.
fn write_report(file: &Path, line: &str) -> Result<(), String> {
    match file.to_str() {
        Some("/dev/stdout") => terminal::data(line).map_err(|failure| failure.message),
        Some("/dev/stderr") => {
            terminal::remark(line);
            Ok(())
        }
        _ => std::fs::write(file, line).map_err(|error| error.to_string()),
    }
}

/// Records a failure in a report. `changed` says whether the run wrote anything before it.
pub fn record_failure(report: &mut Report, failure: &Failure, changed: bool) {
    report.reason = failure.reason;
    report.outcome = if changed { Outcome::Failed } else { failure.reason.outcome() };
    report.message = format!("{}\nhint: {}", failure.message, failure.hint);
    report.retryable = failure.retryable;
}

/// A failure as people see it among those of other releases. A report names its release in a field.
pub fn with_release(failure: &Failure, among_others: Option<&Declaration>) -> Failure {
    match among_others {
        Some(declared) => failure.clone().within(format!("release `{}`", declared.full_release())),
        None => failure.clone(),
    }
}

impl Reporter {
    pub fn from_args(args: &[OsString]) -> Self {
        let prints_json = flag(args, &["--output", "-o"]).is_some_and(|format| format == "json");
        let is_requested = args.get(1).is_some_and(|command| command == request::COMMAND);
        Self {
            request_version: if is_requested { request::VERSION } else { 0 },
            file: flag(args, &["--report"]).map(Into::into),
            prints_json,
            has_filed_failure: Arc::default(),
            started: Instant::now(),
            progress: Progress::default(),
        }
    }

    /// Once the command line has parsed, no guess is needed.
    pub fn following(self, cli: &crate::cli::Cli) -> Self {
        Self { file: cli.report.clone(), prints_json: cli.prints_json(), ..self }
    }

    /// Redacts a report, gives it the warnings so far, writes it to the file, and gives its line.
    pub fn finish(&self, mut report: Report) -> String {
        report.warnings.extend(self.progress.take_warnings());
        report.request_version = self.request_version;
        let drift = report.drift.iter_mut().map(|drift| &mut drift.message);
        let health = report.health.iter_mut().map(|health| &mut health.message);
        for text in [&mut report.message].into_iter().chain(&mut report.warnings).chain(drift).chain(health) {
            *text = redact::text(text);
        }
        if report.duration_ms == 0 {
            report.duration_ms = self.started.elapsed().as_millis() as u64;
        }
        let line = report.to_json() + "\n";
        let has_failure =
            self.has_filed_failure.fetch_or(report.outcome != Outcome::Succeeded, Ordering::Relaxed);
        if let Some(file) = &self.file
            && (!has_failure || file.to_str().is_some_and(|name| STREAMS.contains(&name)))
            && let Err(error) = write_report(file, &line)
        {
            self.progress.warn(format!("cannot write the report to {}: {error}", file.display()));
        }
        line
    }

    pub fn deliver(&self, report: Report) {
        let line = self.finish(report);
        if self.prints_json
            && let Err(failure) = terminal::data(&line)
        {
            self.progress.error(&failure);
        }
    }

    /// For a report that takes in those before it.
    pub fn deliver_summary(&self, report: Report) {
        self.has_filed_failure.store(false, Ordering::Relaxed);
        self.deliver(report);
    }

    /// For a command whose stdout is its own data.
    pub fn done(&self, message: &str) {
        self.finish(Report::new(Reason::Done, message));
    }

    /// Shows and reports a failure, and gives its exit code.
    pub fn fail(&self, failure: &Failure) -> u8 {
        self.progress.error(failure);
        self.report_only(failure)
    }

    fn report_only(&self, failure: &Failure) -> u8 {
        let mut report = Report::new(failure.reason, "");
        record_failure(&mut report, failure, false);
        self.deliver(report);
        failure.reason.outcome().exit_code()
    }

    /// Help, the version, or a command line that does not parse.
    pub fn usage(&self, error: &clap::Error) -> u8 {
        let _ = error.print();
        if !error.use_stderr() {
            return 0;
        }
        let text = error.render().to_string();
        let problem = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        self.report_only(&Failure::invalid(problem, format!("see `{} --help`", crate::cli::program::name())))
    }
}
