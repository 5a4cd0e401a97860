//! The listeners of probes and metrics.

pub mod metrics;
mod object_metrics;
pub mod probes;

use axum::Router;
use tokio::net::TcpListener;

/// Listens on an address as Go writes it, such as `:8081`. The address `0` gives no listener.
pub async fn listen(flag: &str, address: &str) -> Result<Option<TcpListener>, String> {
    let candidates = match address.strip_prefix(':') {
        _ if address == "0" => return Ok(None),
        Some(port) => [format!("[::]:{port}"), format!("0.0.0.0:{port}")],
        None => [address.to_owned(), address.to_owned()],
    };
    let listener = match TcpListener::bind(&candidates[0]).await {
        Err(_) => TcpListener::bind(&candidates[1]).await,
        bound => bound,
    };
    listener
        .map(Some)
        .map_err(|error| format!("cannot listen on `{address}`: {error}\nhint: set another {flag}, or 0"))
}

/// Returns only if the listener fails.
pub async fn serve(listener: Option<TcpListener>, routes: Router) -> std::io::Result<()> {
    match listener {
        Some(listener) => axum::serve(listener, routes).await,
        None => std::future::pending().await,
    }
}
