//! Reading what a program prints for people.

use std::{
    cell::{Cell, RefCell},
    io,
    os::fd::OwnedFd,
    pin::pin,
    time::Duration,
};

use console::strip_ansi_codes;
use job_runner_core::redact;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::unix::pipe,
    sync::oneshot,
    time::sleep,
};

use super::{Cancellation, Progress, terminal};

/// How long the end of a log is waited for, which a process in the background may put off for ever.
pub(super) const DRAIN: Duration = Duration::from_millis(500);
/// A pause after which the next line is taken not to continue a secret.
const QUIET: Duration = Duration::from_millis(50);
const KEPT_BYTES: usize = 4 << 20;
/// All that a pipe holds.
const BYTES_PER_READ: usize = 64 << 10;
const LAST_LINES: usize = 10;

/// The end of a stream, as it came.
#[derive(Default)]
pub(super) struct Tail {
    kept: RefCell<Vec<u8>>,
    bytes_read: Cell<usize>,
}

impl Tail {
    fn add(&self, bytes: &[u8]) {
        self.bytes_read.update(|count| count + bytes.len());
        let mut kept = self.kept.borrow_mut();
        if kept.len() > KEPT_BYTES {
            // At a line's end if there is one, as the rest of a secret would not be masked.
            let cut = kept.len() - KEPT_BYTES / 8;
            let rest_of_line = kept[cut..].iter().take(BYTES_PER_READ).position(|byte| *byte == b'\n');
            kept.drain(..cut + rest_of_line.unwrap_or(0));
        }
        kept.extend(bytes);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.kept.borrow()).into_owned()
    }

    /// Gives the whole lines so far, once [`Self::read`] has taken what the pipe holds now.
    async fn take_when_caught_up(&self) -> String {
        let enough = self.bytes_read.get() + BYTES_PER_READ;
        loop {
            let before = self.bytes_read.get();
            sleep(Duration::from_millis(1)).await;
            if self.bytes_read.get() == before || self.bytes_read.get() >= enough {
                break;
            }
        }
        let mut kept = self.kept.borrow_mut();
        let whole = kept.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        String::from_utf8_lossy(kept.drain(..whole).as_slice()).into_owned()
    }

    /// Reads a stream to its end, and gives `show` its lines, masked.
    pub async fn read(&self, mut stream: impl AsyncRead + Unpin, show: Option<&dyn Fn(&str)>) {
        let mut masker = redact::Stream::default();
        let mut buffer = vec![0; BYTES_PER_READ];
        let mut unshown = Vec::new();
        let show_masked = |masked: String| show.into_iter().for_each(|show| masked.lines().for_each(show));
        loop {
            let length = tokio::select! {
                biased;
                read = stream.read(&mut buffer) => read.unwrap_or(0),
                () = sleep(QUIET), if masker.is_holding_back() => {
                    show_masked(masker.flush());
                    continue;
                }
            };
            if length == 0 {
                show_masked(masker.push(&String::from_utf8_lossy(&unshown)));
                return show_masked(masker.flush());
            }
            let bytes = &buffer[..length];
            self.add(bytes);
            if show.is_some() {
                let complete = match bytes.iter().rposition(|byte| *byte == b'\n') {
                    Some(last) => unshown.len() + last + 1,
                    None if unshown.len() > KEPT_BYTES => unshown.len(),
                    None => 0,
                };
                unshown.extend(bytes);
                show_masked(masker.push(&String::from_utf8_lossy(&unshown[..complete])));
                unshown.drain(..complete);
            }
            // A program that never pauses must not keep timers from their turn.
            tokio::task::yield_now().await;
        }
    }
}

/// The masked end of what a program had printed when it exited, and then that of the rest. A process in the background
/// may be a `tee` that passes the last lines on, or may print on and on.
fn last_words(until_exit: &str, afterwards: &str) -> String {
    let own = redact::last_lines(until_exit, LAST_LINES);
    match afterwards.lines().filter(|line| !line.trim().is_empty()).count().min(LAST_LINES) {
        0 => own,
        count => format!("{own}\n{}", redact::last_lines(&format!("{until_exit}{afterwards}"), count)),
    }
}

/// Shows a program's output for as long as any process has it open. Masking takes time, so this has a thread
/// of its own.
pub(super) struct ShownLog {
    has_exited: oneshot::Sender<()>,
    tail: oneshot::Receiver<String>,
}

impl ShownLog {
    /// Each line comes after `label`.
    pub fn start(
        output: OwnedFd,
        label: &str,
        progress: &Progress,
        cancellation: &Cancellation,
    ) -> io::Result<Self> {
        let (has_exited, exit) = oneshot::channel();
        let (give_tail, tail) = oneshot::channel();
        let label = label.to_owned();
        let progress = progress.clone();
        let follow = async move || {
            let show = |line: &str| {
                if terminal::admits_line() {
                    progress.note(format!("{label}: {}", strip_ansi_codes(line).trim_end()));
                }
            };
            let tail = Tail::default();
            let mut reading = pin!(tail.read(pipe::Receiver::from_owned_fd(output)?, Some(&show)));
            let mut until_exit = String::new();
            let drained = async {
                let _ = exit.await;
                until_exit = tail.take_when_caught_up().await;
                sleep(DRAIN).await;
            };
            let is_open = tokio::select! {
                biased;
                () = &mut reading => false,
                () = drained => true,
            };
            let _ = give_tail.send(last_words(&until_exit, &tail.text()));
            if is_open {
                reading.await;
            }
            io::Result::Ok(())
        };
        let at_work = cancellation.log_reader();
        std::thread::Builder::new().spawn(move || {
            let _at_work = at_work;
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(follow())
        })?;
        Ok(Self { has_exited, tail })
    }

    /// Once the program has exited: the end of its output, masked.
    pub async fn last_words(self) -> String {
        drop(self.has_exited);
        self.tail.await.unwrap_or_default()
    }
}
