//! The kubeconfig's `oidc` auth-provider.
//!
//! A refresh token works once, and its successor must be saved where every tool finds it. Any helm that speaks to the
//! cluster does that, under client-go's lock on the file, so we never spend one or write the user's kubeconfig.

use std::process::Stdio;

use base64::prelude::*;
use helm_job_api::Reason;
use jiff::{SignedDuration, Timestamp};
use job_runner_core::{Failure, Result, redact};
use serde_json::Value;
use tokio::process::Command;

use super::config::{Choice, Connection};

/// client-go renews an ID token this long before it expires.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub struct IdToken {
    pub text: String,
    pub expiry: Timestamp,
}

pub struct OidcLogin {
    /// Names the context that was chosen.
    connection: Connection,
    purpose: Purpose,
}

/// Whose token it is, and where it goes.
#[derive(PartialEq)]
struct Purpose {
    server: Option<String>,
    user: String,
    issuer: Option<String>,
    client: Option<String>,
}

fn setting(choice: &Choice, key: &str) -> Option<String> {
    choice.user.auth_provider.as_ref()?.config.get(key).cloned()
}

impl Purpose {
    fn of(choice: &Choice) -> Self {
        Self {
            server: choice.server.server.clone(),
            user: choice.user_name.clone(),
            issuer: setting(choice, "idp-issuer-url"),
            client: setting(choice, "client-id"),
        }
    }
}

impl IdToken {
    fn parse(text: String) -> Option<Self> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(text.split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        let expiry = Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?;
        Some(Self { text, expiry })
    }
}

impl OidcLogin {
    pub(super) fn new(choice: &Choice, connection: &Connection) -> Self {
        let connection = Connection { kube_context: choice.context_name.clone(), ..connection.unpinned() };
        Self { connection, purpose: Purpose::of(choice) }
    }

    /// The token that the kubeconfig has now, if it lasts for `margin`.
    fn stored(&self, margin: SignedDuration) -> Result<Option<IdToken>> {
        let choice = self.connection.unpinned().choose().ok();
        let Some(choice) = choice.filter(|choice| Purpose::of(choice) == self.purpose) else {
            let message = "the OIDC login must be renewed, and the kubeconfig no longer has the context that this \
                           command began with";
            return Err(Failure::new(
                Reason::Unauthorized,
                message,
                "restore the kubeconfig, and run this again",
            ));
        };
        let token = setting(&choice, "id-token").and_then(IdToken::parse);
        Ok(token.filter(|token| token.expiry > Timestamp::now() + margin))
    }

    pub async fn token(&self) -> Result<IdToken> {
        if let Some(token) = self.stored(MARGIN)? {
            return Ok(token);
        }
        let mut command = Command::new(&self.connection.helm);
        command.args(["status", "job-runner-login"]).env_remove("HELM_DEBUG").stdin(Stdio::null());
        if let Some(file) = &self.connection.kubeconfig {
            command.arg("--kubeconfig").arg(file);
        }
        if let Some(name) = self.connection.context() {
            command.args(["--kube-context", name]);
        }
        let said = match command.output().await {
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => error.to_string(),
        };
        self.stored(SignedDuration::ZERO)?.ok_or_else(|| {
            let message = "the kubeconfig's OIDC login has expired, and helm could not renew it:";
            Failure::new(Reason::Unauthorized, message, "log in again")
                .with_detail(&redact::last_lines(&said, 5))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::scratch;

    #[test]
    fn only_the_token_of_the_chosen_login_is_taken() {
        let token = |name| format!("{name}.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":9999999999}"#));
        let user = |name| {
            format!(
                "{{name: {name}, user: {{auth-provider: {{name: oidc, config: {{id-token: {}}}}}}}}}",
                token(name)
            )
        };
        let at_start = format!(
            "current-context: a\nclusters: [{{name: c, cluster: {{server: 'https://a.test'}}}}]\nusers: [{}, {}]\n\
             contexts: [{{name: a, context: {{cluster: c, user: first}}}}, {{name: b, context: {{cluster: c, user: other}}}}]",
            user("first"),
            user("other")
        );
        let folder = scratch::folder().unwrap();
        let file = folder.path().join("config");
        std::fs::write(&file, &at_start).unwrap();
        let connection = Connection { kubeconfig: Some(file.clone()), ..Connection::default() };
        let login = OidcLogin::new(&connection.choose().unwrap(), &connection);
        for (from, to, expected) in [
            ("current-context: a", "current-context: b", Some(token("first"))),
            ("id-token: first", "id-token: renewed", Some(token("renewed"))),
            ("user: first", "user: other", None),
            ("a.test", "b.test", None),
        ] {
            std::fs::write(&file, at_start.replace(from, to)).unwrap();
            assert_eq!(login.stored(MARGIN).ok().map(|stored| stored.unwrap().text), expected, "{to}");
        }
    }
}
