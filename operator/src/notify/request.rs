//! The request that carries a batch, made from the receiver's Secret as it is now.

use helm_job_api::answer;
use http::{HeaderValue, Uri, header};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use ring::hmac;

use super::{cloud_events, slack};
use crate::{
    context::{Context, deliveries::Message, webhook::Post},
    model::receiver::{Format, Receiver},
};

const SIGNATURE_HEADER: &str = "x-signature";

/// Without the line break or the byte order mark of the file that it was made from.
fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    let bytes = &secret.data.as_ref()?.get(key)?.0[..];
    Some(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()).filter(|it| !it.is_empty())
}

fn of_secret(secret: &Secret, format: Format, messages: &[Message]) -> Result<Post, &'static str> {
    let url = Uri::try_from(value(secret, "url").ok_or("has no key `url`")?).ok();
    let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let (media_type, body) = match format {
        Format::CloudEvents => cloud_events::body(messages),
        Format::Slack => slack::body(messages),
    };
    let body = body.to_string().into_bytes();
    let mut request = http::Request::post(url.ok_or("has a `url` that is no http or https address")?)
        .header(header::CONTENT_TYPE, media_type)
        .header(header::USER_AGENT, concat!("helm-job-operator/", env!("CARGO_PKG_VERSION")));
    if let Some(token) = value(secret, "token") {
        let login = HeaderValue::from_bytes(&[b"Bearer ", token].concat());
        request = request
            .header(header::AUTHORIZATION, login.map_err(|_| "has a `token` that no header can hold")?);
    }
    if let Some(key) = value(secret, "hmacKey") {
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &body);
        request = request.header(SIGNATURE_HEADER, format!("sha256={}", hex::encode(signature)));
    }
    let request = request.body(body).map_err(|_| "gives no valid request")?;
    Ok(Post { request, authorities: value(secret, "ca.crt").map(Into::into) })
}

/// An error names the Secret, and quotes nothing of it.
pub async fn prepare(context: &Context, receiver: &Receiver, messages: &[Message]) -> Result<Post, String> {
    let secrets = Api::<Secret>::default_namespaced(context.client.clone());
    let found = match secrets.get_opt(&receiver.secret).await {
        Ok(Some(secret)) => of_secret(&secret, receiver.format, messages).map_err(String::from),
        Ok(None) => Err("does not exist".into()),
        Err(error) => Err(format!("cannot be read: {}", answer::cause(&error))),
    };
    found.map_err(|problem| {
        format!("Secret `{}/{}` {problem}", context.client.default_namespace(), receiver.secret)
    })
}
