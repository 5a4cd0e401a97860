//! Stopping a run early: on a signal, or when the release's Lease is lost.

use std::sync::{
    LazyLock, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use helm_job_api::Reason;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{Failure, Result};

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
static IS_BLOCKED: AtomicBool = AtomicBool::new(false);
static CAUSE: OnceLock<&'static str> = OnceLock::new();

pub fn request(cause: &'static str) {
    CAUSE.get_or_init(|| cause);
    REQUESTED.cancel();
}

/// Listens on a thread of its own. `give_up` is called if the run is blocked outside the runtime, where it
/// cannot see the request, and must end the process.
pub fn on_signals(give_up: impl FnOnce(Failure) + Send + 'static) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    drop(entered);
    let listen = async move {
        request(tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = hangup.recv() => "SIGHUP",
        });
        while !IS_BLOCKED.load(Ordering::SeqCst) {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        give_up(failure());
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

fn failure() -> Failure {
    let message = format!("stopped by {}", CAUSE.get().unwrap_or(&"a request"));
    Failure::new(Reason::Interrupted, message, "run it again; it continues from what is there")
}

pub async fn requested() -> Failure {
    REQUESTED.cancelled().await;
    failure()
}

pub fn check() -> Result<()> {
    if REQUESTED.is_cancelled() { Err(failure()) } else { Ok(()) }
}

/// Abandons work that is safe to abandon when a stop is requested.
pub async fn unless_requested<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        failure = requested() => Err(failure),
        result = work => result,
    }
}

/// A pause between polls.
pub async fn pause(duration: std::time::Duration) -> Result<()> {
    unless_requested(async {
        tokio::time::sleep(duration).await;
        Ok(())
    })
    .await
}
