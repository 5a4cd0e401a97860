//! Answering a registry's `WWW-Authenticate` challenge.

use job_runner_core::{Result, redact};
use reqwest::Method;
use serde_json::Value;
use url::{Url, form_urlencoded::Serializer};

use super::Registry;
use crate::net::{
    RegistryLogin,
    http::{self, Request, successful},
};

/// What a token is asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Scope(String);

impl Scope {
    pub fn pull(repository: &str) -> Self {
        Self(format!("repository:{repository}:pull"))
    }

    pub fn push(repository: &str) -> Self {
        Self(format!("repository:{repository}:pull,push"))
    }

    /// With those of a challenge that it does not cover. A challenge may name too few, or none.
    fn with<'a>(&'a self, challenged: &'a str) -> Vec<&'a str> {
        let is_covered = |other: &&str| {
            let both = self.0.rsplit_once(':').zip(other.rsplit_once(':'));
            both.is_some_and(|(own, other)| {
                own.0 == other.0 && other.1.split(',').all(|action| own.1.contains(action))
            })
        };
        [self.0.as_str()]
            .into_iter()
            .chain(challenged.split_whitespace().filter(|other| !is_covered(other)))
            .collect()
    }
}

/// A parameter of a challenge such as `Bearer realm="https://a/token",scope="repository:x:pull,push"`.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let lower = challenge.to_ascii_lowercase();
    let start = [' ', ','].iter().find_map(|before| lower.find(&format!("{before}{name}=")))?;
    let value = &challenge[start + name.len() + 2..];
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split(',').next(),
    }
}

impl Registry {
    /// Looked for once, as a helper may be slow or ask the user. Public content needs none, so a failure only warns.
    pub async fn login(&self) -> Option<&RegistryLogin> {
        let found = self.login.get_or_init(|| self.http.credentials.registry_login(&self.host)).await;
        found.as_ref().inspect_err(|problem| self.http.progress.warn(problem)).ok()?.as_ref()
    }

    async fn ask_for_token(
        &self,
        mut realm: Url,
        scopes: &[&str],
        service: Option<&str>,
    ) -> Result<reqwest::Response> {
        let (login, service) = (self.login().await, service.map(|service| ("service", service)));
        if let Some(RegistryLogin::RefreshToken(token)) = login {
            let scopes = scopes.join(" ");
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "job-runner"),
                ("refresh_token", token),
                ("scope", &scopes),
            ];
            let form = Serializer::new(String::new()).extend_pairs(service).extend_pairs(grant).finish();
            let body = || Ok(form.clone().into());
            let request = Request { body: Some(&body), ..Request::new(Method::POST, realm) };
            return self
                .http
                .send(&request.header("content-type", "application/x-www-form-urlencoded"))
                .await;
        }
        realm
            .query_pairs_mut()
            .extend_pairs(scopes.iter().map(|scope| ("scope", scope)))
            .extend_pairs(service);
        let mut request = Request::new(Method::GET, realm);
        if let Some(RegistryLogin::Password(user, password)) = login {
            request = request.header("authorization", http::basic(user, password));
        }
        self.http.send(&request).await
    }

    /// The `Authorization` header to try, if there is one.
    pub(super) async fn answer(&self, challenge: &str, scope: &Scope) -> Result<Option<String>> {
        match (self.login().await, challenge.to_lowercase().starts_with("bearer ")) {
            (Some(RegistryLogin::Token(token)), _) => return Ok(Some(format!("Bearer {token}"))),
            (Some(RegistryLogin::Password(user, password)), false) => {
                return Ok(Some(http::basic(user, password)));
            }
            (_, false) => return Ok(None),
            (_, true) => {}
        }
        // The token service is the one other host that gets the login, because the registry names it.
        let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm
            .filter(|realm| realm.scheme() == "https" || realm.scheme() == self.root.scheme())
            .ok_or_else(|| {
            http::unreachable(&self.root, "it names no token service, or one without TLS").retryable(false)
        })?;
        let scopes = scope.with(parameter(challenge, "scope").unwrap_or_default());
        let response = self.ask_for_token(realm, &scopes, parameter(challenge, "service")).await?;
        let granted = successful(response).await.map_err(|failure| self.with_login_problem(failure))?;
        let grant: Value = serde_json::from_slice(&http::body(granted, 1 << 20).await?).unwrap_or_default();
        let token = ["access_token", "token"]
            .iter()
            .filter_map(|key| grant[key].as_str())
            .find(|token| !token.is_empty());
        Ok(token.inspect(|token| redact::register(token)).map(|token| format!("Bearer {token}")))
    }

    /// A refusal is most likely the doing of a helper that failed.
    pub(super) fn with_login_problem(&self, failure: job_runner_core::Failure) -> job_runner_core::Failure {
        match self.login.get() {
            // A workload identity may not work yet in a pod's first seconds.
            Some(Err(problem)) if self.http.credentials.helper.is_some() => job_runner_core::Failure {
                hint: "check chart.credentialHelper, and that serviceAccountName names an account with a workload identity".into(),
                ..failure.with_detail(problem).retryable(true)
            },
            Some(Err(problem)) => failure.with_detail(problem),
            _ => failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_asked_for_what_we_need_and_what_the_challenge_adds() {
        let challenge =
            r#"Bearer Realm="https://a/token", service=r,scope="repository:x:pull repository:y:pull""#;
        assert_eq!(
            ["realm", "service"].map(|name| parameter(challenge, name).unwrap()),
            ["https://a/token", "r"]
        );
        let challenged = parameter(challenge, "scope").unwrap();
        assert_eq!(Scope::push("x").with(challenged), ["repository:x:pull,push", "repository:y:pull"]);
        assert_eq!(Scope::pull("x").with(""), ["repository:x:pull"]);
    }

    #[test]
    fn parameters_may_hold_commas_or_lack_quotes() {
        let challenge = r#"Bearer realm="https://a/token",service=hub,scope="repository:x:pull,push""#;
        let found = ["realm", "service", "scope", "error"].map(|name| parameter(challenge, name));
        assert_eq!(found, [Some("https://a/token"), Some("hub"), Some("repository:x:pull,push"), None]);
    }
}
