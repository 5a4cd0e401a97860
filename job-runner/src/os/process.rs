//! Running helm, scripts and post-renderers: no shell in between, a time limit, and signals passed on.

use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use helm_job_api::{Reason, duration};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::Command,
    time::{sleep, timeout},
};

use crate::{
    Failure, Result, limits,
    os::{stop, ui},
};

/// Between SIGTERM and SIGKILL. With the Lease's own margin, a cut-off helm ends before another starts.
const GRACE: Duration = Duration::from_secs(3);
/// A background process that a script leaves behind may hold its pipes open for ever.
const DRAIN: Duration = Duration::from_millis(500);
const KEPT_LOG_BYTES: usize = 4 << 20;

pub struct Process<'a> {
    pub command: Command,
    pub input: &'a [u8],
    pub limit: Duration,
    /// Shows both streams as they come, each line after this label, and keeps them as `stderr`.
    pub log_as: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    TooMuchOutput,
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
            Self::TooMuchOutput => write!(f, "printed more than {}", limits::show(limits::MANIFEST_BYTES)),
        }
    }
}

/// Ends a process and its children if the run is abandoned.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        // It may have ended already.
        let _ = self.0.map(|leader| killpg(leader, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

impl<'a> Process<'a> {
    pub fn new(command: Command, limit: Duration) -> Self {
        Self { command, input: &[], limit, log_as: None }
    }

    /// Fails only if the program cannot start, with `reason` and `hint`, or if a stop was requested.
    pub async fn run(mut self, reason: Reason, hint: &str) -> Result<Finished> {
        stop::check()?;
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        // A helm that outlived a killed runner would write without the Lease.
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is safe between fork and exec.
        unsafe {
            self.command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
        }
        let mut child = self.command.spawn().map_err(|error| {
            let program = self.command.as_std().get_program().display();
            Failure::new(reason, format!("cannot start `{program}`: {error}"), hint).retryable(false)
        })?;
        let mut group = Group(child.id().map(|id| Pid::from_raw(id as i32)));
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(out), Some(err)) = pipes else { unreachable!("all three are piped") };

        let (mut stdout, mut stdout_log, mut stderr) = (Vec::new(), String::new(), String::new());
        let overflow = tokio::sync::Notify::new();
        let end = {
            let streams = async {
                // A program may exit without reading its input.
                let feed = async move { drop(stdin.write_all(self.input).await) };
                let collect = async {
                    if self.log_as.is_some() {
                        return read_log(out, self.log_as, &mut stdout_log).await;
                    }
                    let _ = out.take(limits::MANIFEST_BYTES + 1).read_to_end(&mut stdout).await;
                    if stdout.len() as u64 > limits::MANIFEST_BYTES {
                        overflow.notify_one();
                    }
                };
                tokio::join!(feed, collect, read_log(err, self.log_as, &mut stderr));
            };
            let ending = async {
                let cut_short = tokio::select! {
                    biased;
                    () = overflow.notified() => Ok(End::TooMuchOutput),
                    status = child.wait() => return Ok(End::Exited(status?)),
                    failure = stop::requested() => Err(failure),
                    () = sleep(self.limit) => Ok(End::TimedOut(self.limit)),
                };
                group.signal(Signal::SIGTERM);
                let _ = timeout(GRACE, child.wait()).await;
                group.signal(Signal::SIGKILL);
                let _ = child.wait().await;
                cut_short
            };
            tokio::pin!(streams, ending);
            tokio::select! {
                () = &mut streams => ending.await,
                end = &mut ending => {
                    let _ = timeout(DRAIN, streams).await;
                    end
                }
            }
        };
        group.0 = None;
        Ok(Finished { end: end?, stdout, stderr: stdout_log + &stderr })
    }
}

/// Keeps whole lines, so that no secret is cut before it is redacted.
async fn read_log(stream: impl AsyncRead + Unpin, label: Option<&str>, kept: &mut String) {
    let mut stream = BufReader::new(stream);
    let mut line = Vec::new();
    while (&mut stream)
        .take(KEPT_LOG_BYTES as u64)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        let text = String::from_utf8_lossy(&line);
        if let Some(label) = label {
            ui::note(format!("{label}: {}", text.trim_end()));
        }
        if kept.len() > KEPT_LOG_BYTES {
            *kept = crate::failure::last_lines(kept, 50) + "\n";
            kept.truncate(if kept.len() > KEPT_LOG_BYTES { 0 } else { kept.len() });
        }
        kept.push_str(&text);
        line.clear();
    }
}
