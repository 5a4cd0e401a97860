//! An aggregated API that is down answers 503, and the client would repeat its request until the time is up.

use std::time::Duration;

use job_runner_core::api_error::{ApiError, ApiResult};

use super::{Reader, Request, in_time};

/// Between two questions about the API of a request that has no answer.
const PAUSE: Duration = Duration::from_secs(2);

impl Reader {
    /// Sends a request, and gives up on it once its API is known to be down.
    pub(super) async fn answer_unless_down(&self, request: Request) -> ApiResult<String> {
        let path = request.uri().path().to_owned();
        tokio::select! {
            biased;
            answer = in_time(self.client.request_text(request)) => answer,
            error = Box::pin(self.until_down(&path)) => Err(error),
        }
    }

    async fn status_of(&self, path: &str) -> u16 {
        let Ok(question) = http::Request::get(path).body(Vec::new()) else { return 0 };
        let answer = in_time(self.client_without_retries.request_text(question)).await;
        answer.map_or_else(|error| error.code, |_| 200)
    }

    /// Returns once the API of a path answers 503, and the API server itself does not.
    async fn until_down(&self, path: &str) -> ApiError {
        let steps: Vec<_> = path.split('/').collect();
        let ["", "apis", group, version, ..] = steps[..] else { return std::future::pending().await };
        let root = format!("/apis/{group}/{version}");
        if !self.apis_seen_down.borrow().contains(&root) {
            tokio::time::sleep(PAUSE).await;
        }
        while self.status_of(&root).await != 503 || self.status_of("/readyz").await >= 500 {
            tokio::time::sleep(PAUSE).await;
        }
        self.apis_seen_down.borrow_mut().insert(root);
        ApiError::of_unavailable_api(group, version)
    }
}
