//! The API server's warnings, as of a deprecated API or Pod Security. They come in headers, which kube drops.

use std::sync::{Arc, Mutex, PoisonError};

use http::{HeaderMap, header};
use job_runner_core::{address::Address, api_error::ApiResult};
use serde::de::DeserializeOwned;

use super::{Reader, Request};

/// As an extension of a request, it gets the warnings of the answer.
#[derive(Clone, Default)]
pub(super) struct Warnings(Arc<Mutex<Vec<String>>>);

/// A header reads `299 - "text"`, with a backslash before a quote or a backslash.
fn text_of(header: &str) -> Option<String> {
    serde_json::from_str(header.strip_prefix("299 - ")?).ok()
}

impl Warnings {
    pub fn note(&self, headers: &HeaderMap) {
        let all =
            headers.get_all(header::WARNING).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = all.filter_map(|it| text_of(&it)).collect();
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn key(address: &Address) -> String {
    format!("{}/{}", address.collection.request().url_path, address.name)
}

impl Reader {
    /// Sends a request, and keeps its warnings for [`Self::take_warnings`].
    pub(super) async fn send_about<T: DeserializeOwned>(
        &self,
        address: &Address,
        mut request: Request,
    ) -> ApiResult<T> {
        let warnings = Warnings::default();
        request.extensions_mut().insert(warnings.clone());
        let answer = self.send(request).await;
        for warning in warnings.take() {
            self.warnings.borrow_mut().entry(key(address)).or_default().insert(warning);
        }
        answer
    }

    /// Those that reads and dry runs of an object have brought since the last call.
    pub fn take_warnings(&self, address: &Address) -> Vec<String> {
        self.warnings.borrow_mut().remove(&key(address)).into_iter().flatten().collect()
    }
}
