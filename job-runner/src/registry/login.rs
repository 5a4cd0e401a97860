//! Answering a registry's `WWW-Authenticate` challenge.

use reqwest::Method;
use serde_json::Value;
use url::{Url, form_urlencoded::Serializer};

use super::Registry;
use crate::{
    Result,
    net::{
        TOKEN_USER,
        http::{self, Request, successful},
    },
    os::redact,
};

/// A parameter of a challenge such as `Bearer realm="https://a/token",scope="repository:x:pull,push"`.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, value) =
        [' ', ','].iter().find_map(|before| challenge.split_once(&format!("{before}{name}=")))?;
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split(',').next(),
    }
}

impl Registry {
    /// The `Authorization` header to try, if there is one.
    pub(super) async fn answer(&self, challenge: &str, repository: &str) -> Result<Option<String>> {
        let login = self.http.credentials.registry_login(&self.host, &self.http.progress).await;
        if !challenge.to_lowercase().starts_with("bearer ") {
            return Ok(login.map(|(user, password)| http::basic(&user, &password)));
        }
        // The token service is the one other host that gets the login, because the registry names it.
        let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
        let mut realm = realm
            .filter(|realm| realm.scheme() == "https" || realm.scheme() == self.root.scheme())
            .ok_or_else(|| {
                http::unreachable(&self.root, "it names no token service, or one without TLS")
                    .retryable(false)
            })?;
        let own_scope = format!("repository:{repository}:pull");
        let scopes =
            parameter(challenge, "scope").unwrap_or(&own_scope).split(' ').map(|scope| ("scope", scope));
        let query: Vec<_> =
            scopes.chain(parameter(challenge, "service").map(|service| ("service", service))).collect();
        let response = match &login {
            Some((user, token)) if user == TOKEN_USER => {
                redact::register(token);
                let grant =
                    [("grant_type", "refresh_token"), ("client_id", "job-runner"), ("refresh_token", token)];
                let form = Serializer::new(String::new()).extend_pairs(query).extend_pairs(grant).finish();
                let body = || Ok(form.clone().into());
                let request = Request { body: Some(&body), ..Request::new(Method::POST, realm) };
                self.http.send(&request.header("content-type", "application/x-www-form-urlencoded")).await?
            }
            _ => {
                realm.query_pairs_mut().extend_pairs(query);
                let mut request = Request::new(Method::GET, realm);
                request
                    .headers
                    .extend(login.map(|(user, password)| ("authorization", http::basic(&user, &password))));
                self.http.send(&request).await?
            }
        };
        let grant: Value =
            serde_json::from_slice(&http::body(successful(response)?, 1 << 20).await?).unwrap_or_default();
        let token = grant["token"].as_str().or(grant["access_token"].as_str());
        Ok(token.inspect(|token| redact::register(token)).map(|token| format!("Bearer {token}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_may_hold_commas_or_lack_quotes() {
        let challenge = r#"Bearer realm="https://a/token",service=hub,scope="repository:x:pull,push""#;
        let found = ["realm", "service", "scope", "error"].map(|name| parameter(challenge, name));
        assert_eq!(found, [Some("https://a/token"), Some("hub"), Some("repository:x:pull,push"), None]);
    }
}
