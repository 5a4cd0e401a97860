//! Running helm, scripts and post-renderers: no shell in between, a time limit, and signals passed on.

use std::{
    io::ErrorKind,
    net::Shutdown,
    os::unix::{net::UnixStream, process::ExitStatusExt},
    process::{ExitStatus, Output, Stdio},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

use helm_job_api::{Reason, duration};
use job_runner_core::{Failure, Result, limits};
use nix::sys::signal::{Signal, raise};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{
    Cancellation, Progress,
    program_log::{DRAIN, ShownLog, Tail},
    supervisor::{self, Order},
    usage,
};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
const OUTPUT_AFTER_EXIT: Duration = Duration::from_secs(30);

pub struct Process<'a> {
    pub command: Command,
    pub input: &'a [u8],
    pub limit: Duration,
    /// Ends the program as a signal would, and not its run.
    pub stop: CancellationToken,
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    /// The program exited with code 0, and its stdout had not ended at this limit.
    OutputLeftOpen(Duration),
    UnreadableOutput(ErrorKind),
    TooMuchOutput,
    Stopped,
}

pub struct Finished {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        matches!(self.end, End::Exited(status) if status.success())
    }

    /// The supervisor may have killed the program while this process was paused.
    fn unless_stopped(self, cancellation: &Cancellation) -> Result<Self> {
        if !self.succeeded() {
            cancellation.check()?;
        }
        Ok(self)
    }

    pub fn was_killed(&self) -> bool {
        matches!(self.end, End::Exited(status) if status.signal() == Some(Signal::SIGKILL as i32))
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exited(status) => match status.code() {
                Some(code) => write!(f, "exited with code {code}"),
                None => write!(f, "was ended by {status}"),
            },
            Self::TimedOut(limit) => write!(f, "did not finish within {}", duration::format(*limit)),
            Self::OutputLeftOpen(limit) => write!(
                f,
                "did not finish within {}: it exited, but left a process in the background that holds its stdout open",
                duration::format(*limit)
            ),
            Self::UnreadableOutput(cause) => write!(f, "printed output that cannot be read: {cause}"),
            Self::Stopped => write!(f, "was stopped"),
            Self::TooMuchOutput => {
                write!(f, "printed more than the limit of {}", limits::show(limits::MANIFEST_BYTES))
            }
        }
    }
}

pub fn find_on_path(program: impl AsRef<std::path::Path>) -> Option<std::path::PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(&program))
        .find(|file| file.is_file())
}

pub fn is_on_path(program: &str) -> bool {
    find_on_path(program).is_some()
}

/// For a program in the foreground, which may wait for its user and so has no time limit. Once it has exited, its
/// stdout must end soon, or the error is `TimedOut`.
pub async fn output_of(mut child: Child) -> std::io::Result<Output> {
    let mut pipe = child.stdout.take().expect("it is piped");
    let mut stdout = Vec::new();
    let left_open = async {
        child.wait().await?;
        sleep(OUTPUT_AFTER_EXIT).await;
        Err(std::io::Error::new(ErrorKind::TimedOut, End::OutputLeftOpen(OUTPUT_AFTER_EXIT).to_string()))
    };
    tokio::select! {
        biased;
        read = pipe.read_to_end(&mut stdout) => read?,
        failed = left_open => return failed,
    };
    Ok(Output { status: child.wait().await?, stdout, stderr: Vec::new() })
}

/// A program under its supervisor. Dropping this while it runs kills it, with its descendants.
struct Supervised {
    supervisor: Child,
    orders: UnixStream,
    answers: tokio::net::UnixStream,
    has_ended: bool,
    /// Of the whole container, when it started.
    oom_kills: u64,
}

impl Supervised {
    fn start(
        program: &Command,
        [stdout, stderr]: [Stdio; 2],
        cancellation: &Cancellation,
    ) -> std::io::Result<Self> {
        let oom_kills = usage::oom_kills();
        let (orders, far_end) = UnixStream::pair()?;
        orders.set_nonblocking(true)?;
        cancellation.supervisor_link().attach(orders.try_clone()?)?;
        let answers = tokio::net::UnixStream::from_std(orders.try_clone()?)?;
        let mut command = Command::from(supervisor::command(program.as_std(), far_end)?);
        let supervisor = command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn()?;
        Ok(Self { supervisor, orders, answers, has_ended: false, oom_kills })
    }

    fn take_pipes(&mut self) -> (ChildStdin, ChildStdout, ChildStderr) {
        let Child { stdin, stdout, stderr, .. } = &mut self.supervisor;
        let (Some(stdin), Some(stdout), Some(stderr)) = (stdin.take(), stdout.take(), stderr.take()) else {
            unreachable!("all three are piped")
        };
        (stdin, stdout, stderr)
    }

    /// `Err` if the program could not start.
    async fn wait(&mut self) -> std::io::Result<ExitStatus> {
        let answer = self.answers.read_i32().await;
        self.has_ended = true;
        if let Ok(answer) = answer {
            return supervisor::decode_answer(answer);
        }
        let of_supervisor = self.supervisor.wait().await?;
        if of_supervisor.signal() == Some(Signal::SIGKILL as i32) {
            // Nothing holds the program's descendants now. To go on would hand the Lease over while they may
            // write. This way it has to expire, and a pod ends with all that is in it.
            raise(Signal::SIGKILL)?;
        }
        Ok(of_supervisor)
    }

    /// Waits for the program and, unless that fails, for the end of its output. Bad output ends the wait at once.
    async fn wait_with(&mut self, output: impl Future<Output = Result<(), End>>) -> std::io::Result<End> {
        tokio::pin!(output);
        let status = tokio::select! {
            biased;
            read = &mut output => return match read {
                Ok(()) => self.wait().await.map(End::Exited),
                Err(end) => Ok(end),
            },
            status = self.wait() => status?,
        };
        if status.success()
            && let Err(end) = output.await
        {
            return Ok(end);
        }
        Ok(End::Exited(status))
    }

    /// Others share the container, so a kill counts only for a program that it has ended. A shell passes it on as 137.
    fn ran_out_of_memory(&self, end: End) -> bool {
        let kill = Signal::SIGKILL as i32;
        matches!(end, End::Exited(status) if status.signal() == Some(kill) || status.code() == Some(128 + kill))
            && usage::oom_kills() > self.oom_kills
    }

    async fn end(&mut self) {
        // Each of these fails only if it has ended already.
        if !self.has_ended {
            let _ = Order::Terminate.send(&self.orders);
            let _ = timeout(GRACE, self.wait()).await;
        }
        let _ = self.orders.shutdown(Shutdown::Write);
        let _ = timeout(GRACE, self.supervisor.wait()).await;
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = self.orders.shutdown(Shutdown::Write);
        }
    }
}

impl<'a> Process<'a> {
    pub fn new(command: Command, limit: Duration) -> Self {
        Self { command, input: &[], limit, stop: CancellationToken::new() }
    }

    fn cannot_start(&self, error: std::io::Error, reason: Reason, hint: &str) -> Failure {
        let program = self.command.as_std().get_program().display();
        Failure::new(reason, format!("cannot start `{program}`: {error}"), hint).retryable(false)
    }

    /// Waits for the program, or ends it. The outer error is that of its start, the inner the run's own stop.
    async fn end_of(
        &self,
        child: &mut Supervised,
        output: impl Future<Output = Result<(), End>>,
        cancellation: &Cancellation,
    ) -> std::io::Result<Result<End>> {
        let cut_short = tokio::select! {
            biased;
            end = child.wait_with(output) => match end? {
                exited @ End::Exited(_) => return Ok(Ok(exited)),
                end => Ok(end),
            },
            failure = cancellation.requested() => Err(failure),
            () = self.stop.cancelled() => Ok(End::Stopped),
            () = sleep(self.limit) => Ok(End::TimedOut(self.limit)),
        };
        let cut_short = cut_short.map(|end| match end {
            End::TimedOut(limit) if child.has_ended => End::OutputLeftOpen(limit),
            end => end,
        });
        child.end().await;
        Ok(cut_short)
    }

    /// Runs a program whose stdout is data: it has not succeeded until every process has closed that.
    ///
    /// Fails only if the program cannot start, with `reason` and `hint`, or if the run is cancelled. What the
    /// program leaves in the background lives until the run ends.
    pub async fn run(self, cancellation: &Cancellation, reason: Reason, hint: &str) -> Result<Finished> {
        cancellation.check()?;
        let cannot_start = |error| self.cannot_start(error, reason, hint);
        let piped = [Stdio::piped(), Stdio::piped()];
        let mut child = Supervised::start(&self.command, piped, cancellation).map_err(cannot_start)?;
        let (mut stdin, out, err) = child.take_pipes();

        let mut stdout = Vec::new();
        let stderr = Tail::default();
        let (output_ended, end_of_output) = oneshot::channel();
        let end = {
            let streams = async {
                // A program may exit without reading its input.
                let feed = async move { drop(stdin.write_all(self.input).await) };
                let collect = async { _ = output_ended.send(read_data(out, &mut stdout).await) };
                tokio::join!(feed, collect, stderr.read(err, None));
            };
            let output =
                async { end_of_output.await.expect("the streams are read for as long as this runs") };
            let ending = self.end_of(&mut child, output, cancellation);
            tokio::pin!(streams, ending);
            tokio::select! {
                () = &mut streams => ending.await,
                end = &mut ending => {
                    let _ = timeout(DRAIN, streams).await;
                    end
                }
            }
        };
        let end = end.map_err(cannot_start)??;
        if child.ran_out_of_memory(end) {
            return Err(out_of_memory(self.command.as_std().get_program().display()));
        }
        Finished { end, stdout, stderr: stderr.text() }.unless_stopped(cancellation)
    }

    /// As [`Self::run`], for a program that takes no input and prints only for people. Both streams are one, shown as it
    /// comes with each line after `label`, and `stderr` is its masked end. What it leaves in the background may go on printing.
    pub async fn run_shown(
        self,
        label: &str,
        progress: &Progress,
        cancellation: &Cancellation,
        reason: Reason,
        hint: &str,
    ) -> Result<Finished> {
        cancellation.check()?;
        let cannot_start = |error| self.cannot_start(error, reason, hint);
        let start = || {
            let (reader, writer) = std::io::pipe()?;
            let mut child =
                Supervised::start(&self.command, [writer.try_clone()?.into(), writer.into()], cancellation)?;
            child.supervisor.stdin.take();
            Ok((child, ShownLog::start(reader.into(), label, progress, cancellation)?))
        };
        let (mut child, log) = start().map_err(cannot_start)?;
        let end = self.end_of(&mut child, async { Ok(()) }, cancellation).await;
        let stderr = log.last_words().await;
        let end = end.map_err(cannot_start)??;
        if child.ran_out_of_memory(end) {
            return Err(out_of_memory(label).with_detail(&stderr));
        }
        Finished { end, stdout: Vec::new(), stderr }.unless_stopped(cancellation)
    }
}

fn out_of_memory(program: impl std::fmt::Display) -> Failure {
    let hint = "raise the memory limit, which in a Job is spec.jobVars.resources.limits.memory";
    Failure::new(Reason::RunnerDied, format!("{program} ran out of memory and was OOMKilled"), hint)
}

/// Reads a stream to its end.
async fn read_data(stream: impl AsyncRead + Unpin, data: &mut Vec<u8>) -> Result<(), End> {
    match stream.take(limits::MANIFEST_BYTES + 1).read_to_end(data).await {
        Ok(length) if length as u64 > limits::MANIFEST_BYTES => Err(End::TooMuchOutput),
        Ok(_) => Ok(()),
        Err(error) => Err(End::UnreadableOutput(error.kind())),
    }
}
