//! The API server's time. Objects carry it, and this machine's clock may be far off.

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use job_runner_core::api_error::{ApiError, ApiResult};
use kube::client::Body;

use super::{Reader, in_time};

impl Reader {
    /// Up to a second behind. It is asked for once.
    pub async fn now(&self) -> ApiResult<Timestamp> {
        if let Some(offset) = self.clock_offset.get() {
            return Ok(Timestamp::now() + *offset);
        }
        let mut request = http::Request::new(Body::empty());
        *request.uri_mut() = http::Uri::from_static("/version");
        let answer = in_time(self.client.send(request)).await?;
        let date = answer.headers().get(http::header::DATE);
        let now = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
        let now = now.ok_or_else(|| ApiError::new(0, "its answer does not say what time it is"))?;
        self.clock_offset.get_or_init(|| now.duration_since(Timestamp::now()));
        Ok(now)
    }
}
