//! SIGTERM, SIGINT and SIGHUP, which stop every run of the process.

use std::sync::atomic::{AtomicBool, Ordering};

use job_runner_core::Failure;
use tokio::signal::unix::{SignalKind, signal};

use super::Cancellation;

static IS_BLOCKED: AtomicBool = AtomicBool::new(false);

/// Listens on a thread of its own. `give_up` is called if the program is blocked outside the runtime, where it
/// cannot see the cancellation, and must end the process.
pub fn listen(all_runs: Cancellation, give_up: impl FnOnce(Failure) + Send + 'static) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    drop(entered);
    let listen = async move {
        all_runs.request(tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = hangup.recv() => "SIGHUP",
        });
        while !IS_BLOCKED.load(Ordering::SeqCst) {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        give_up(all_runs.requested().await);
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(listen)).map(drop)
}

/// For a read that may never return, such as of stdin. A signal during it ends the process.
pub fn while_blocked<T>(read: impl FnOnce() -> T) -> T {
    IS_BLOCKED.store(true, Ordering::SeqCst);
    let result = read();
    IS_BLOCKED.store(false, Ordering::SeqCst);
    result
}
