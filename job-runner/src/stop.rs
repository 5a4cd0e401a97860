//! Stopping a run early: on a signal, or when the release's Lease is lost.

use std::sync::{LazyLock, OnceLock};

use helm_job_api::Reason;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{Failure, Result};

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
static CAUSE: OnceLock<&'static str> = OnceLock::new();

pub fn request(cause: &'static str) {
    CAUSE.get_or_init(|| cause);
    REQUESTED.cancel();
}

pub fn on_signals() -> std::io::Result<()> {
    let signals = [
        (SignalKind::terminate(), "SIGTERM"),
        (SignalKind::interrupt(), "SIGINT"),
        (SignalKind::hangup(), "SIGHUP"),
    ];
    for (kind, name) in signals {
        let mut stream = signal(kind)?;
        tokio::spawn(async move { stream.recv().await.map(|()| request(name)) });
    }
    Ok(())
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
