//! Posting to a receiver. No error quotes its address, which is often a secret.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use helm_job_api::text::with_causes;
use reqwest::{Certificate, Client, redirect};

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Post {
    pub request: http::Request<Vec<u8>>,
    /// Certificates in PEM, to be believed beside the system's.
    pub authorities: Option<Vec<u8>>,
}

/// The head of the answer, or why there is none. Its body is never read.
pub type Answer = Result<http::Response<()>, String>;

/// The simulator has its own.
pub type Poster = Box<dyn Fn(Post) -> BoxFuture<'static, Answer> + Send + Sync>;

async fn send(Post { request, authorities }: Post) -> Answer {
    // The process has one provider, and a second call changes nothing.
    #[expect(deprecated, reason = "kube uses ring too, and it builds without cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let cause = |error: reqwest::Error| with_causes(&error.without_url());
    let authorities = match authorities.as_deref().map(Certificate::from_pem_bundle) {
        None => Vec::new(),
        Some(Ok(all)) if !all.is_empty() => all,
        Some(_) => return Err("its `ca.crt` holds no certificate in PEM".into()),
    };
    // A redirect could take the token and the text anywhere.
    let builder = Client::builder().redirect(redirect::Policy::none()).timeout(TIME_LIMIT);
    let client = builder.tls_certs_merge(authorities).build().map_err(cause)?;
    let (head, body) = request.into_parts();
    let answer =
        client.post(head.uri.to_string()).headers(head.headers).body(body).send().await.map_err(cause)?;
    let mut head = http::Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (answer.status(), answer.headers().clone());
    Ok(head)
}

pub fn over_http() -> Poster {
    Box::new(|post| send(post).boxed())
}
