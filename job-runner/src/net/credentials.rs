//! Credentials and trust for a chart's source: from flags, a Secret, or the user's helm and Docker files.

use std::path::{Path, PathBuf};

use base64::prelude::*;
use docker_credential::DockerCredential;
use serde_json::Value;

use crate::{
    Result,
    formats::{
        manifest::{each, text_at},
        yaml,
    },
    os::Progress,
};

const HELPER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
/// Docker's user name for a password that is an OAuth refresh token.
pub const TOKEN_USER: &str = "<token>";

#[derive(Clone, Default)]
pub struct Credentials {
    pub login: Option<(String, String)>,
    /// A Docker config from a Secret. Its helpers are never run.
    pub docker_config: Option<Value>,
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key.
    pub identity: Option<Vec<u8>>,
    pub skips_tls_verification: bool,
    /// Helm's --pass-credentials: also for charts that the index lists on other hosts.
    pub passes_login_on: bool,
}

/// The contents of a certificate file and a key file, as one PEM text.
pub fn read_identity(certificate: &Path, key: &Path) -> Result<Vec<u8>> {
    Ok([yaml::read_file(certificate)?, yaml::read_file(key)?].join(&b'\n'))
}

fn helm_config_file(variable: &str, name: &str) -> Option<PathBuf> {
    let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let default = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let all = || path("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(default)));
    path(variable)
        .or_else(|| Some(path("HELM_CONFIG_HOME").or_else(|| Some(all()?.join("helm")))?.join(name)))
}

/// The entries of `helm repo add`.
pub fn added_repositories() -> Result<Vec<Value>> {
    let Some(file) =
        helm_config_file("HELM_REPOSITORY_CONFIG", "repositories.yaml").filter(|file| file.exists())
    else {
        return Ok(Vec::new());
    };
    let documents = yaml::load(&file.display().to_string(), &yaml::read_file(&file)?)?;
    Ok(documents
        .iter()
        .flat_map(|document| each(&document.value()["repositories"]).cloned().collect::<Vec<_>>())
        .collect())
}

/// `docker.io` for every name of Docker Hub; else the host and port.
fn registry_key(address: &str) -> &str {
    let host =
        address.split_once("://").map_or(address, |(_, rest)| rest).split('/').next().unwrap_or_default();
    if ["index.docker.io", "registry-1.docker.io"].contains(&host) { "docker.io" } else { host }
}

fn login_in_docker_config(config: &Value, host: &str) -> Option<(String, String)> {
    let (_, entry) = config["auths"]
        .as_object()?
        .iter()
        .find(|(address, _)| registry_key(address) == registry_key(host))?;
    let field = |name| entry[name].as_str().filter(|text| !text.is_empty());
    let encoded = || String::from_utf8(BASE64_STANDARD.decode(field("auth")?).ok()?).ok();
    (field("identitytoken").map(|token| (TOKEN_USER.into(), token.into())))
        .or_else(|| encoded()?.split_once(':').map(|(user, password)| (user.into(), password.into())))
        .or_else(|| Some((field("username")?.into(), field("password")?.into())))
}

impl Credentials {
    pub fn of_added_repository(entry: &Value) -> Result<Self> {
        let field = |pointer| Some(text_at(entry, pointer)).filter(|text| !text.is_empty());
        let identity = field("/certFile").zip(field("/keyFile"));
        Ok(Self {
            login: field("/username").map(|user| (user.into(), text_at(entry, "/password").into())),
            docker_config: None,
            ca: field("/caFile").map(|file| yaml::read_file(file.as_ref())).transpose()?,
            identity: identity
                .map(|(certificate, key)| read_identity(certificate.as_ref(), key.as_ref()))
                .transpose()?,
            skips_tls_verification: entry["insecure_skip_tls_verify"] == true,
            passes_login_on: entry["pass_credentials_all"] == true,
        })
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            login: self.login.or(other.login),
            docker_config: self.docker_config.or(other.docker_config),
            ca: self.ca.or(other.ca),
            identity: self.identity.or(other.identity),
            skips_tls_verification: self.skips_tls_verification || other.skips_tls_verification,
            passes_login_on: self.passes_login_on || other.passes_login_on,
        }
    }

    /// What may be used for hosts other than the chart's own.
    pub fn for_other_hosts(&self) -> Self {
        Self { login: None, identity: None, ..self.clone() }
    }

    /// The login that was given for a host, leaving the user's own files aside.
    pub fn given_login(&self, host: &str) -> Option<(String, String)> {
        self.login.clone().or_else(|| login_in_docker_config(self.docker_config.as_ref()?, host))
    }

    /// The login for a registry: the one given, else that of `helm registry login`, else Docker's.
    pub async fn registry_login(&self, host: &str, progress: &Progress) -> Option<(String, String)> {
        if let Some(login) = self.given_login(host) {
            return Some(login);
        }
        let server =
            if registry_key(host) == "docker.io" { "https://index.docker.io/v1/" } else { host }.to_owned();
        let stored = tokio::task::spawn_blocking(move || {
            let of_helm = || {
                let file =
                    std::fs::File::open(helm_config_file("HELM_REGISTRY_CONFIG", "registry/config.json")?)
                        .ok()?;
                docker_credential::get_credential_from_reader(file, &server).ok()
            };
            of_helm().or_else(|| docker_credential::get_credential(&server).ok())
        });
        let stored = tokio::time::timeout(HELPER_TIMEOUT, stored).await;
        match stored
            .inspect_err(|_| progress.warn(format!("the credential helper for {host} does not answer")))
            .ok()?
            .ok()??
        {
            DockerCredential::IdentityToken(token) => Some((TOKEN_USER.into(), token)),
            DockerCredential::UsernamePassword(user, password) => Some((user, password)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_docker_config_gives_each_host_only_its_own_login() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:pass:word")},
            "example.com:5000": {"username": "u", "password": "p"},
        }});
        let login =
            |host| login_in_docker_config(&config, host).map(|(user, password)| format!("{user} {password}"));
        assert_eq!(login("registry-1.docker.io").unwrap(), "hub pass:word");
        assert_eq!(login("example.com:5000").unwrap(), "u p");
        assert_eq!(login("example.com"), None);
    }
}
