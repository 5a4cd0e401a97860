//! An API server that is starting has not read its RBAC rules yet, and forbids what it will allow.
//!
//! The guards take a refusal to mean that an object cannot be seen, and decide without it. So a refused request
//! is sent again, once the server is ready or has had its time.

use std::time::{Duration, Instant};

use job_runner_core::api_error::{ApiError, ApiResult};

use super::{REQUEST_TIMEOUT, Reader, Request};

/// How long an API server that is starting may forbid what it will allow.
pub const STARTUP: Duration = Duration::from_secs(2);
/// For one that says itself that it is still starting.
const SLOW_STARTUP: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);

/// How long a start may explain this answer of `/readyz`.
fn longest_wait(code: u16, body: &str) -> Duration {
    match code {
        // RBAC guards that path too. But so may a proxy, for good.
        403 => STARTUP,
        500 if ["[-]informer-sync", "[-]poststarthook/"].iter().any(|check| body.contains(check)) => {
            SLOW_STARTUP
        }
        _ => Duration::ZERO,
    }
}

impl Reader {
    /// Sends a request, and once more if it is forbidden.
    pub(super) async fn answer_to(&self, request: Request) -> ApiResult<String> {
        match self.answer_unless_down(request.clone()).await {
            Err(ApiError { code: 403, .. }) => self.await_start().await,
            answer => return answer,
        }
        self.answer_unless_down(request).await
    }

    /// The status and body of `/readyz`, unless it is ready or silent. An [`ApiError`] would not keep the body.
    async fn unready_answer(&self) -> Option<(u16, String)> {
        let mut question = Request::default();
        *question.uri_mut() = http::Uri::from_static("/readyz");
        match tokio::time::timeout(REQUEST_TIMEOUT, self.client.request_text(question)).await {
            Ok(Err(kube::Error::Api(status))) => Some((status.code, status.message)),
            _ => None,
        }
    }

    /// A server that is not ready in time is not waited for again.
    async fn await_start(&self) {
        let started = Instant::now();
        while !self.is_never_ready.get()
            && let Some((code, body)) = self.unready_answer().await
        {
            match longest_wait(code, &body) {
                Duration::ZERO => return,
                limit if started.elapsed() > limit => self.is_never_ready.set(true),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_may_be_starting_is_waited_for() {
        for (code, body, expected) in [
            (403, r#"forbidden: User "u" cannot get path "/readyz""#, STARTUP),
            (500, "[+]ping ok\n[-]informer-sync failed: reason withheld", SLOW_STARTUP),
            (500, "[-]poststarthook/rbac/bootstrap-roles failed: reason withheld", SLOW_STARTUP),
            (500, "[+]informer-sync ok\n[-]shutdown failed: reason withheld", Duration::ZERO),
            (404, "404 page not found", Duration::ZERO),
        ] {
            assert_eq!(longest_wait(code, body), expected, "{body}");
        }
    }
}
