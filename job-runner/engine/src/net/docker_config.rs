//! Logins for registries, as Docker and `helm registry login` keep them: in a file, or behind a credential helper.

use std::{path::Path, process::Stdio, time::Duration};

use base64::prelude::*;
use helm_job_api::{duration, report::cut_middle};
use job_runner_core::{
    formats::{manifest::text_at, yaml},
    redact,
};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::os::read_file;

const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
/// What a helper says of a host that it does not know.
const NOT_FOUND: &str = "credentials not found in native keychain";

#[derive(Clone, Debug, PartialEq)]
pub enum RegistryLogin {
    Password(String, String),
    /// The token service trades it for a token.
    RefreshToken(String),
    /// The registry takes it as it is.
    Token(String),
}

impl RegistryLogin {
    pub fn new(user: &str, secret: &str) -> Self {
        redact::register(secret);
        if user == "<token>" {
            Self::RefreshToken(secret.into())
        } else {
            Self::Password(user.into(), secret.into())
        }
    }

    /// A Docker config with only this login, for another program.
    pub fn as_config(&self, host: &str) -> Value {
        let entry = match self {
            Self::Password(user, password) => {
                json!({"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))})
            }
            Self::RefreshToken(token) => json!({"identitytoken": token}),
            Self::Token(token) => json!({"registrytoken": token}),
        };
        json!({"auths": {server_name(host): entry}})
    }
}

/// `docker.io` for every name of Docker Hub; else the host and port.
fn registry_key(address: &str) -> &str {
    let host =
        address.split_once("://").map_or(address, |(_, rest)| rest).split('/').next().unwrap_or_default();
    if ["index.docker.io", "registry-1.docker.io"].contains(&host) { "docker.io" } else { host }
}

/// As Docker files a host's login.
fn server_name(host: &str) -> &str {
    if registry_key(host) == "docker.io" { "https://index.docker.io/v1/" } else { host }
}

/// The entry under a host's own name, else under another spelling.
fn entry_for<'a>(map: &'a Value, host: &str) -> Option<&'a Value> {
    let by_spelling =
        || map.as_object()?.iter().find(|(address, _)| registry_key(address) == registry_key(host));
    map.get(host).or_else(|| Some(by_spelling()?.1))
}

/// From `auths` alone; no helper is run.
pub fn written_login(config: &Value, host: &str) -> Option<RegistryLogin> {
    let entry = entry_for(&config["auths"], host)?;
    let field = |name| entry[name].as_str().filter(|text| !text.is_empty());
    let encoded = || String::from_utf8(BASE64_STANDARD.decode(field("auth")?).ok()?).ok();
    (field("registrytoken")
        .inspect(|token| redact::register(token))
        .map(|token| RegistryLogin::Token(token.into())))
    .or_else(|| Some(RegistryLogin::new("<token>", field("identitytoken")?)))
    .or_else(|| encoded()?.split_once(':').map(|(user, password)| RegistryLogin::new(user, password)))
    .or_else(|| Some(RegistryLogin::new(field("username")?, field("password")?)))
}

async fn ask_helper(program: &Path, host: &str) -> std::io::Result<std::process::Output> {
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    // It may fail before it reads.
    let _ = child.stdin.take().expect("it is piped").write_all(server_name(host).as_bytes()).await;
    let too_slow = |_| std::io::Error::other(format!("no answer in {}", duration::format(HELPER_TIMEOUT)));
    tokio::time::timeout(HELPER_TIMEOUT, child.wait_with_output()).await.map_err(too_slow)?
}

pub fn helper_program(name: &str) -> String {
    format!("docker-credential-{name}")
}

pub(super) async fn helpers_login(program: &Path, host: &str) -> Result<Option<RegistryLogin>, String> {
    let failed =
        |cause: &str| format!("the credential helper `{}` failed for {host}: {cause}", program.display());
    let output = ask_helper(program, host).await.map_err(|error| failed(&error.to_string()))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match serde_json::from_str::<Value>(&stdout) {
        Ok(answer) if answer["Secret"].is_string() => {
            let secret = Some(text_at(&answer, "/Secret")).filter(|secret| !secret.is_empty());
            Ok(secret.map(|secret| RegistryLogin::new(text_at(&answer, "/Username"), secret)))
        }
        _ if stdout.trim() == NOT_FOUND => Ok(None),
        // What it printed may hold the login.
        _ if output.status.success() => Err(failed("its answer is not a login in JSON")),
        _ => Err(failed(&cut_middle(redact::text(&format!("{stdout}{stderr}")).trim(), 600))),
    }
}

/// From one of the user's own files, which may name a helper. `Err` says why that could not be asked.
pub async fn stored_login(file: &Path, host: &str) -> Result<Option<RegistryLogin>, String> {
    if !file.exists() {
        return Ok(None);
    }
    let documents = read_file(file).and_then(|bytes| yaml::load(&file.display().to_string(), &bytes));
    let config =
        documents.map_err(|failure| failure.message)?.first().map(|it| it.value()).unwrap_or_default();
    let helper = [entry_for(&config["credHelpers"], host), config.get("credsStore")];
    match helper.into_iter().flatten().filter_map(Value::as_str).find(|name| !name.is_empty()) {
        Some(helper) => Ok(helpers_login(helper_program(helper).as_ref(), host)
            .await?
            .or_else(|| written_login(&config, host))),
        None => Ok(written_login(&config, host)),
    }
}

#[cfg(test)]
mod tests {
    use super::{RegistryLogin::*, *};

    #[test]
    fn a_login_is_found_under_any_spelling_of_its_own_host_only() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:pass:word")},
            "a.test": {"username": "user", "password": "other", "identitytoken": "refresh-token"},
            "a.test:5000": {"registrytoken": "access-token"},
            "b.test": {},
        }});
        assert_eq!(
            written_login(&config, "index.docker.io"),
            Some(Password("hub".into(), "pass:word".into()))
        );
        assert_eq!(written_login(&config, "a.test"), Some(RefreshToken("refresh-token".into())));
        assert_eq!(written_login(&config, "a.test:5000"), Some(Token("access-token".into())));
        assert_eq!([written_login(&config, "b.test"), written_login(&config, "a.test:1")], [None, None]);
    }

    #[test]
    fn a_docker_config_gives_each_host_only_its_own_login() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:pass:word")},
            "example.com:5000": {"username": "u", "password": "p"},
        }});
        let login = |host| written_login(&config, host);
        assert_eq!(login("registry-1.docker.io"), Some(Password("hub".into(), "pass:word".into())));
        assert_eq!(login("example.com:5000"), Some(Password("u".into(), "p".into())));
        assert_eq!(login("example.com"), None);
    }
}
