//! One run of a shared Job, as a process of its own: the same command that a Job for that run alone would have.
//!
//! So its memory, its list of secrets, a crash and a long computation are all its own.

use std::{
    cell::Cell,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use helm_job_api::{
    Outcome, Reason, Report, RunRequest,
    report::{DEADLINE_HINT, MEMORY_HINT, REPAIR_HINT, died},
    request::{CHART_KEY, COMMAND, REQUEST_KEY},
};
use job_runner_engine::{
    os::{Cancellation, scratch, terminal, usage},
    source::STORE_VARIABLE,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::mailbox::RunInput;

/// A run winds down by itself in less.
const GRACE: Duration = Duration::from_secs(18);
/// What the Job's template sets `HOME` to. Any other value is the user's choice.
const SHARED_HOME: &str = "/tmp";

fn command(folder: &Path, chart_store: &Path) -> std::io::Result<Command> {
    let home = folder.join("home");
    std::fs::create_dir(&home)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(COMMAND).arg("--request").arg(folder.join(REQUEST_KEY));
    command.arg("-f").arg(folder.join(CHART_KEY)).arg("--report").arg(folder.join("report"));
    command.env(STORE_VARIABLE, chart_store).env(scratch::FOLDER_VARIABLE, folder).current_dir(&home);
    for variable in ["HOME", "TMPDIR"] {
        if std::env::var_os(variable).is_none_or(|path| path == SHARED_HOME) {
            command.env(variable, &home);
        }
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    Ok(command)
}

/// Writes one line of the Job's log.
pub fn log(request: &RunRequest, line: &[u8]) {
    terminal::remark(&format!(
        "[{}] {}\n",
        request.helm_chart,
        String::from_utf8_lossy(line.trim_ascii_end())
    ));
}

/// The worker has masked these already.
async fn pass_on(request: &RunRequest, stream: Option<impl AsyncRead + Unpin>) {
    let Some(stream) = stream else { return };
    let mut lines = BufReader::new(stream).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if terminal::admits_line() {
            log(request, &line);
        }
    }
}

enum End {
    Exited(ExitStatus),
    Stopped,
    PastDeadline,
}

async fn end_of(
    child: &mut Child,
    id: Pid,
    request: &RunRequest,
    stop: &Cancellation,
) -> std::io::Result<End> {
    let end = tokio::select! {
        status = child.wait() => return status.map(End::Exited),
        _ = stop.requested() => End::Stopped,
        () = sleep(Duration::from_secs(request.deadline_seconds)) => End::PastDeadline,
    };
    kill(id, Signal::SIGTERM)?;
    if timeout(GRACE, child.wait()).await.is_err() {
        child.kill().await?;
    }
    Ok(end)
}

fn verdict(written: Option<Report>, end: End, ran_out_of_memory: bool) -> Report {
    match (written, end) {
        (Some(report), _) if report.outcome == Outcome::Succeeded => report,
        // A run that has lost another of its processes says so itself.
        (None, End::Exited(status))
            if ran_out_of_memory && status.signal() == Some(Signal::SIGKILL as i32) =>
        {
            died("the Job's pod ran out of memory, and the run's process was OOMKilled", MEMORY_HINT)
        }
        (_, End::PastDeadline) => died("the run passed its deadline and was stopped", DEADLINE_HINT),
        (Some(report), _) => report,
        (None, End::Stopped) => died("the run was stopped before it reported", REPAIR_HINT),
        (None, End::Exited(status)) => {
            died(format!("the run ended with {status} and no report"), REPAIR_HINT)
        }
    }
}

async fn attempt(
    RunInput { request, chart, .. }: &RunInput,
    chart_store: &Path,
    process: &Cell<Option<Pid>>,
    stop: &Cancellation,
) -> std::io::Result<Report> {
    let (folder, oom_kills) = (scratch::folder()?, usage::oom_kills());
    scratch::write(&folder.path().join(CHART_KEY), chart)?;
    let alone = RunRequest { input: None, inbox: None, ..request.clone() };
    scratch::write(&folder.path().join(REQUEST_KEY), serde_json::to_vec(&alone)?)?;
    let mut child = command(folder.path(), chart_store)?.spawn()?;
    let id = Pid::from_raw(child.id().expect("nothing has waited for it yet") as i32);
    process.set(Some(id));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (end, (), ()) = tokio::join!(
        end_of(&mut child, id, request, stop),
        pass_on(request, stdout),
        pass_on(request, stderr)
    );
    process.set(None);
    let written =
        std::fs::read(folder.path().join("report")).ok().and_then(|text| serde_json::from_slice(&text).ok());
    Ok(verdict(written, end?, usage::oom_kills() > oom_kills))
}

/// Sets `process` for as long as there is one.
pub async fn run(
    given: &RunInput,
    chart_store: &Path,
    process: &Cell<Option<Pid>>,
    stop: &Cancellation,
) -> Report {
    let request = &given.request;
    log(request, format!("run {}: {}", request.number, request.action).as_bytes());
    let report = attempt(given, chart_store, process, stop).await.unwrap_or_else(|error| {
        died(format!("the Job could not start the run: {error}"), "check the pod's memory and storage")
    });
    if report.reason == Reason::RunnerDied {
        report.message.lines().for_each(|line| log(request, line.as_bytes()));
    }
    log(request, format!("run {}: {}", request.number, report.reason).as_bytes());
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_success_stands_and_a_death_names_its_cause() {
        let (killed, said) =
            (|| End::Exited(ExitStatus::from_raw(9)), |reason| Some(Report::new(reason, "own")));
        for (written, end, ran_out_of_memory, expected) in [
            (said(Reason::Installed), End::PastDeadline, true, "own"),
            (said(Reason::ScriptFailed), killed(), false, "own"),
            (said(Reason::ScriptFailed), killed(), true, "own"),
            (None, killed(), true, "OOMKilled"),
            (None, End::Stopped, true, "was stopped"),
            (said(Reason::Interrupted), End::Stopped, false, "own"),
            (said(Reason::Interrupted), End::PastDeadline, false, "passed its deadline"),
            (None, killed(), false, "SIGKILL"),
        ] {
            let message = verdict(written, end, ran_out_of_memory).message;
            assert!(message.contains(expected), "{message} lacks {expected}");
        }
    }
}
