//! `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{Router, http::StatusCode, routing::get};
use tokio::net::TcpListener;

use crate::controller::Context;

/// Listens on an address as Go writes it, such as `:8081`. The address `0` gives no listener.
pub async fn listen(address: &str) -> Result<Option<TcpListener>, String> {
    let candidates = match address.strip_prefix(':') {
        _ if address == "0" => return Ok(None),
        Some(port) => [format!("[::]:{port}"), format!("0.0.0.0:{port}")],
        None => [address.to_owned(), address.to_owned()],
    };
    let listener = match TcpListener::bind(&candidates[0]).await {
        Err(_) => TcpListener::bind(&candidates[1]).await,
        bound => bound,
    };
    listener.map(Some).map_err(|error| {
        format!("cannot listen on `{address}`: {error}\nhint: set another --health-probe-bind-address, or 0")
    })
}

/// Ready means that every watch has listed its objects.
pub async fn serve(listener: Option<TcpListener>, context: Arc<Context>) -> std::io::Result<()> {
    let Some(listener) = listener else { return std::future::pending().await };
    let ready = async move || match context.cache.is_filled() {
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "a watch has not started; the log says why"),
    };
    axum::serve(listener, Router::new().route("/healthz", get("ok")).route("/readyz", get(ready))).await
}
