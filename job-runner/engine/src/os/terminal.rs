//! The process's own stdout and stderr. No write waits for their reader, so call [`finish`] before exiting.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::{FileTypeExt, MetadataExt},
    },
    sync::{
        Arc, LazyLock, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, TermLike};
use job_runner_core::Failure;

use super::{Cancellation, output_queue::Queue};

/// How long a reader is still waited for after a signal.
const LAST_CHANCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
const FRAMES_PER_SECOND: u8 = 20;

/// Each is `None` for a file, which has no reader to wait for, and whose errors matter.
struct Queues {
    stdout: Option<Arc<Queue>>,
    stderr: Option<Arc<Queue>>,
}

static QUEUES: LazyLock<Queues> = LazyLock::new(Queues::start);
static HAS_PRINTED_DATA: AtomicBool = AtomicBool::new(false);
static LIVE_LINES: OnceLock<MultiProgress> = OnceLock::new();

/// A pipe, a socket or a terminal, and what tells it from others.
fn with_reader(stream: BorrowedFd) -> Option<(File, (u64, u64))> {
    let file = File::from(stream.try_clone_to_owned().ok()?);
    let metadata = file.metadata().ok()?;
    let has_reader = metadata.file_type().is_fifo() || metadata.file_type().is_socket() || file.is_terminal();
    has_reader.then(|| (file, (metadata.dev(), metadata.ino())))
}

impl Queues {
    fn start() -> Self {
        let start = |(file, _)| Queue::start(file).ok();
        match (with_reader(io::stdout().as_fd()), with_reader(io::stderr().as_fd())) {
            // One reader of both gets them in the order of their writing.
            (Some(stdout), Some(stderr)) if stdout.1 == stderr.1 => {
                let both = start(stderr);
                Self { stdout: both.clone(), stderr: both }
            }
            (stdout, stderr) => Self { stdout: stdout.and_then(start), stderr: stderr.and_then(start) },
        }
    }
}

/// A closed stderr must not stop a release half-way.
fn write_to_stderr(text: &str) {
    match &QUEUES.stderr {
        Some(queue) => queue.push(text),
        None => _ = io::stderr().write_all(text.as_bytes()),
    }
}

/// Gathers a frame of the live lines, and sends it the way of all other output.
#[derive(Debug, Default)]
struct Screen(Mutex<String>);

impl Screen {
    fn move_cursor(&self, count: usize, direction: char) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{count}{direction}")) }
    }
}

impl TermLike for Screen {
    fn width(&self) -> u16 {
        console::Term::stderr().size().1
    }

    fn height(&self) -> u16 {
        console::Term::stderr().size().0
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'A')
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'B')
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'C')
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        let frame = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if QUEUES.stderr.as_ref().is_none_or(|queue| !queue.is_full()) {
            write_to_stderr(&frame);
        }
        Ok(())
    }
}

/// Whether stderr can show a line that changes.
pub fn is_live() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// A new line that changes, below the others. Only if stderr [is live](is_live).
pub fn live_line() -> ProgressBar {
    let screen = || ProgressDrawTarget::term_like_with_hz(Box::new(Screen::default()), FRAMES_PER_SECOND);
    LIVE_LINES.get_or_init(|| MultiProgress::with_draw_target(screen())).add(ProgressBar::new_spinner())
}

fn above_live_lines<T>(write: impl FnOnce() -> T) -> T {
    match LIVE_LINES.get() {
        Some(lines) => lines.suspend(write),
        None => write(),
    }
}

/// Writes whole lines to stderr.
pub fn remark(lines: &str) {
    above_live_lines(|| write_to_stderr(lines));
}

/// Ask before each line of another program's, as those have no end. While the reader of stderr is far behind, the
/// answer is no, and the reader is told how many it has missed.
pub fn admits_line() -> bool {
    QUEUES.stderr.as_ref().is_none_or(|queue| queue.admits_line())
}

/// Writes a command's result to stdout, as it is and in full. A reader that has left is no error.
pub fn data(text: &str) -> job_runner_core::Result<()> {
    HAS_PRINTED_DATA.store(true, Ordering::Relaxed);
    if let Some(queue) = &QUEUES.stdout {
        above_live_lines(|| queue.push(text));
        return Ok(());
    }
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
            helm_job_api::Reason::InternalError,
            format!("cannot write to stdout: {error}"),
            "check where the output is redirected to",
        )),
        _ => Ok(()),
    }
}

/// For a command whose [`data`] has no end.
pub async fn await_reader(cancellation: &Cancellation) -> job_runner_core::Result<()> {
    while QUEUES.stdout.as_ref().is_some_and(|queue| queue.is_full()) {
        cancellation.pause(POLL).await?;
    }
    Ok(())
}

/// Waits until all is written, or until soon after a signal. Gives whether the [`data`] is complete.
pub fn finish(cancellation: &Cancellation) -> bool {
    let mut signalled_at = None;
    let mut empties = |queue: &Arc<Queue>| {
        while !queue.empties_within(POLL) {
            if cancellation.check().is_err()
                && signalled_at.get_or_insert_with(Instant::now).elapsed() > LAST_CHANCE
            {
                return false;
            }
        }
        true
    };
    let is_complete = QUEUES.stdout.as_ref().is_none_or(&mut empties);
    QUEUES.stderr.as_ref().map(empties);
    is_complete || !HAS_PRINTED_DATA.load(Ordering::Relaxed)
}
