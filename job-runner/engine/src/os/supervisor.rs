//! The parent of every program that a run starts. It is this program again, in a process group of its own.
//!
//! A runner that is paused or killed cannot stop its helm, which would go on writing without the Lease. So
//! the supervisor kills the program and all its descendants when the runner's socket closes, or when a deadline
//! passes that each renewal of the Lease moves on. It stays for as long as any of them lives.

use std::{
    ffi::OsString,
    io::{ErrorKind, Read, Write},
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Command, ExitStatus},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, FdFlag, fcntl},
    libc,
    sys::signal::{SigSet, Signal, kill, killpg},
    time::{ClockId, clock_gettime},
    unistd::{self, Pid},
};

use super::usage::Processes;

/// The first argument of a supervisor.
pub const VERB: &str = "__supervisor";
/// What `ps` shows, so that a signal to every `job-runner` leaves the supervisors to do their work.
const NAME: &str = "supervisor";
/// A timer stands still while the machine sleeps, so the clock is read this often.
const TICK: Duration = Duration::from_millis(100);

/// Milliseconds on a clock that all processes share, and that runs on while the machine sleeps.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Uptime(u64);

impl Uptime {
    pub const NEVER: Self = Self(u64::MAX);

    fn now() -> Self {
        #[cfg(target_os = "linux")]
        let clock = ClockId::CLOCK_BOOTTIME;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::CLOCK_MONOTONIC;
        Self(clock_gettime(clock).map_or(u64::MAX, |time| Duration::from(time).as_millis() as u64))
    }

    /// A pause between the two readings makes it earlier, never later.
    pub fn at(instant: Instant) -> Self {
        let now = Self::now();
        Self(now.0.saturating_add(instant.saturating_duration_since(Instant::now()).as_millis() as u64))
    }

    pub fn has_passed(self) -> bool {
        self != Self::NEVER && self <= Self::now()
    }
}

/// From the runner to a supervisor, as eight bytes.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Terminate,
    KillAt(Uptime),
}

impl Order {
    pub fn send(self, mut socket: &UnixStream) -> std::io::Result<()> {
        let number = match self {
            Self::Terminate => 0,
            Self::KillAt(Uptime(deadline)) => deadline,
        };
        socket.write_all(&number.to_be_bytes())
    }

    fn receive(mut socket: &UnixStream) -> std::io::Result<Self> {
        let mut bytes = [0; 8];
        socket.read_exact(&mut bytes)?;
        Ok(match u64::from_be_bytes(bytes) {
            0 => Self::Terminate,
            deadline => Self::KillAt(Uptime(deadline)),
        })
    }
}

/// The supervisor's one answer: the program's wait status, or the negative error number of a failed start.
pub(super) fn decode_answer(answer: i32) -> std::io::Result<ExitStatus> {
    if answer < 0 {
        Err(std::io::Error::from_raw_os_error(-answer))
    } else {
        Ok(ExitStatus::from_raw(answer))
    }
}

/// A command that runs `program` under a supervisor, which takes its orders from `socket`.
pub(super) fn command(program: &Command, socket: UnixStream) -> std::io::Result<Command> {
    // The link leads to this program even after an upgrade has replaced its file.
    let itself = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(itself);
    command.arg0(NAME).args([VERB, &socket.as_raw_fd().to_string()]).process_group(0);
    command.arg(program.get_program()).args(program.get_args());
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // SAFETY: fcntl is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(fcntl(&socket, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?)) };
    Ok(command)
}

/// Is a supervisor. `args` are those after [`VERB`].
pub fn run(args: &[OsString]) -> std::io::Result<()> {
    let [descriptor, program, args @ ..] = args else { return Err(ErrorKind::InvalidInput.into()) };
    let descriptor: RawFd = descriptor.to_string_lossy().parse().map_err(|_| ErrorKind::InvalidInput)?;
    // SAFETY: `command` left this descriptor open for us, and nothing else here uses it.
    let mut socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    fcntl(&socket, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    let deadline = match Order::receive(&socket)? {
        Order::KillAt(deadline) if !deadline.has_passed() => deadline,
        _ => return Err(ErrorKind::TimedOut.into()),
    };
    let child = match start(Command::new(program).args(args)) {
        Ok(child) => child,
        Err(error) => {
            return socket.write_all(&(-error.raw_os_error().unwrap_or(libc::EINVAL)).to_be_bytes());
        }
    };
    // The runner reads the program's output to its end, which copies held here would put off.
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?;

    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    let orders = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // Once the program has ended, its number may become another group's.
        let signal = |signal| (!HAS_ENDED.load(Ordering::SeqCst)).then(|| killpg(child, signal));
        obey(&orders, deadline, || _ = signal(Signal::SIGTERM));
        loop {
            signal(Signal::SIGKILL);
            // Where there is no /proc, that leaves only the process group.
            Processes::now()
                .descendants(Pid::this())
                .into_iter()
                .for_each(|process| _ = kill(process, Signal::SIGKILL));
            std::thread::sleep(Duration::from_millis(5));
        }
    })?;
    loop {
        let mut status = 0;
        // SAFETY: it only writes to `status`. nix would decode that, and the runner wants it as it is.
        match Errno::result(unsafe { libc::waitpid(-1, &raw mut status, 0) }) {
            Ok(ended) if ended == child.as_raw() => {
                HAS_ENDED.store(true, Ordering::SeqCst);
                // The runner may be gone, and the descendants must still be seen to.
                let _ = socket.write_all(&status.to_be_bytes());
            }
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return Ok(()),
        }
    }
}

fn start(program: &mut Command) -> std::io::Result<Pid> {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::prctl;
        prctl::set_name(&std::ffi::CString::new(NAME)?)?;
        // Orphans become our children, even those that have left the process group.
        prctl::set_child_subreaper(true)?;
        // SAFETY: prctl is safe between fork and exec.
        unsafe { program.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
    }
    // The runner gets these too, and decides how its programs end.
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGTSTP]);
    signals.thread_block()?;
    // SAFETY: changing the signal mask is safe between fork and exec.
    unsafe { program.pre_exec(move || Ok(signals.thread_unblock()?)) };
    Ok(Pid::from_raw(program.process_group(0).spawn()?.id() as i32))
}

/// Returns when it is time to kill.
fn obey(socket: &UnixStream, mut deadline: Uptime, terminate: impl Fn()) {
    while !deadline.has_passed() {
        match socket.set_read_timeout(Some(TICK)).and_then(|()| Order::receive(socket)) {
            Ok(Order::KillAt(later)) => deadline = later,
            Ok(Order::Terminate) => terminate(),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
            Err(_) => return,
        }
    }
}
