//! Proving to the API server who we are, in each way that client-go has.

use std::path::PathBuf;

use helm_job_api::Reason;
use jiff::{SignedDuration, Timestamp};
use job_runner_core::{Failure, Result, redact};
use serde_json::Value;

use super::{
    config::{Choice, Connection, unusable},
    kubeconfig::{Plugin, User, content},
    oidc::{IdToken, OidcLogin},
    plugin,
    proof::Proof,
};
use crate::net::http;

/// A pod's token is replaced long before it expires.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

pub enum Login {
    /// An `Authorization` header, or none.
    Fixed(Option<String>),
    TokenFile {
        file: PathBuf,
        fallback: Option<String>,
    },
    /// With what it is told of the cluster.
    Plugin(Plugin, Value),
    Oidc(OidcLogin),
}

/// The kubeconfig's own client certificate and key, as one PEM text.
pub fn identity(user: &User) -> Result<Option<Vec<u8>>> {
    let certificate = content(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    );
    let Some(certificate) = certificate.map_err(unusable)? else { return Ok(None) };
    let key = content("client-key", user.client_key_data.as_deref(), user.client_key.as_deref())
        .map_err(unusable)?;
    Ok(Some([certificate, key.ok_or_else(|| unusable("the client certificate has no key"))?].join(&b'\n')))
}

impl Login {
    pub fn of(choice: &Choice, connection: &Connection) -> Result<Self> {
        let Choice { server, user, .. } = choice;
        let secrets = user
            .auth_provider
            .iter()
            .flat_map(|it| ["refresh-token", "client-secret"].map(|key| it.config.get(key)));
        secrets.chain([user.token.as_ref()]).flatten().for_each(redact::register);
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        Ok(match user {
            User { token_file: Some(file), .. } => {
                Self::TokenFile { file: file.clone(), fallback: user.token.clone() }
            }
            User { token: Some(token), .. } => Self::Fixed(Some(format!("Bearer {}", token.trim()))),
            User { username: Some(name), .. } => {
                Self::Fixed(Some(http::basic(name, user.password.as_deref().unwrap_or_default())))
            }
            User { exec: Some(exec), .. } if !has_certificate => {
                Self::Plugin(exec.clone(), plugin::cluster_info(server)?)
            }
            User { auth_provider: Some(provider), .. } if provider.name == "oidc" => {
                Self::Oidc(OidcLogin::new(choice, connection))
            }
            User { auth_provider: Some(provider), .. } => {
                let message = format!(
                    "the kubeconfig uses the auth-provider `{}`, which helm no longer has",
                    provider.name
                );
                return Err(Failure::new(Reason::Unauthorized, message, "use that cloud's exec plugin"));
            }
            _ => Self::Fixed(None),
        })
    }

    pub async fn prove(&self) -> Result<Proof> {
        let proof = match self {
            Self::Fixed(_) => Proof::default(),
            Self::TokenFile { file, fallback } => {
                let is_filled = |token: String| {
                    if token.trim().is_empty() {
                        Err(std::io::Error::other("it is empty"))
                    } else {
                        Ok(token)
                    }
                };
                let token = std::fs::read_to_string(file)
                    .and_then(is_filled)
                    .or_else(|error| fallback.clone().ok_or(error));
                let token =
                    token.map_err(|error| unusable(format!("cannot read {}: {error}", file.display())))?;
                Proof {
                    token: Some(token.trim().into()),
                    identity: None,
                    expiry: Some(Timestamp::now() + TOKEN_FILE_LIFE),
                }
            }
            Self::Plugin(exec, cluster) => plugin::run(exec, cluster).await?,
            Self::Oidc(login) => {
                let IdToken { text, expiry } = login.token().await?;
                Proof { token: Some(text), identity: None, expiry: Some(expiry) }
            }
        };
        proof.token.iter().chain(proof.identity.as_ref().map(|(_, key)| key)).for_each(redact::register);
        Ok(proof)
    }

    pub fn authorization(&self, proof: &Proof) -> Option<String> {
        match self {
            Self::Fixed(header) => header.clone(),
            _ => proof.token.as_ref().map(|token| format!("Bearer {token}")),
        }
    }
}
