//! Credentials and trust for a chart's source: from flags, a Secret, or the user's helm and Docker files.

use std::path::{Path, PathBuf};

use job_runner_core::{
    Result,
    formats::{
        manifest::{each, text_at},
        yaml,
    },
};
use serde_json::Value;

use super::{RegistryLogin, docker_config};
use crate::os::read_file;

#[derive(Clone, Default)]
pub struct Credentials {
    pub login: Option<(String, String)>,
    /// A Docker config from a Secret. Its helpers are never run.
    pub docker_config: Option<Value>,
    /// A credential helper's program. Some give their token to any host, so it is asked about one only.
    pub helper: Option<PathBuf>,
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key.
    pub identity: Option<Vec<u8>>,
    pub skips_tls_verification: bool,
    /// Helm's --pass-credentials: also for charts that the index lists on other hosts.
    pub passes_login_on: bool,
    /// These three are for git.
    pub bearer_token: Option<String>,
    pub ssh_key: Option<Vec<u8>>,
    pub known_hosts: Option<Vec<u8>>,
}

/// The contents of a certificate file and a key file, as one PEM text.
pub fn read_identity(certificate: &Path, key: &Path) -> Result<Vec<u8>> {
    Ok([read_file(certificate)?, read_file(key)?].join(&b'\n'))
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
    let documents = yaml::load(&file.display().to_string(), &read_file(&file)?)?;
    Ok(documents
        .iter()
        .flat_map(|document| each(&document.value()["repositories"]).cloned().collect::<Vec<_>>())
        .collect())
}

impl Credentials {
    pub fn of_added_repository(entry: &Value) -> Result<Self> {
        let field = |pointer| Some(text_at(entry, pointer)).filter(|text| !text.is_empty());
        let identity = field("/certFile").zip(field("/keyFile"));
        Ok(Self {
            login: field("/username").map(|user| (user.into(), text_at(entry, "/password").into())),
            ca: field("/caFile").map(|file| read_file(file.as_ref())).transpose()?,
            identity: identity
                .map(|(certificate, key)| read_identity(certificate.as_ref(), key.as_ref()))
                .transpose()?,
            skips_tls_verification: entry["insecure_skip_tls_verify"] == true,
            passes_login_on: entry["pass_credentials_all"] == true,
            ..Self::default()
        })
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            login: self.login.or(other.login),
            docker_config: self.docker_config.or(other.docker_config),
            helper: self.helper.or(other.helper),
            ca: self.ca.or(other.ca),
            identity: self.identity.or(other.identity),
            skips_tls_verification: self.skips_tls_verification || other.skips_tls_verification,
            passes_login_on: self.passes_login_on || other.passes_login_on,
            bearer_token: self.bearer_token.or(other.bearer_token),
            ssh_key: self.ssh_key.or(other.ssh_key),
            known_hosts: self.known_hosts.or(other.known_hosts),
        }
    }

    /// What may be used for hosts other than the chart's own.
    pub fn for_other_hosts(&self) -> Self {
        Self { login: None, helper: None, identity: None, bearer_token: None, ssh_key: None, ..self.clone() }
    }

    /// The login that was given for a host, leaving the user's own files aside.
    pub fn given_login(&self, host: &str) -> Option<RegistryLogin> {
        let direct = self.login.as_ref().map(|(user, password)| RegistryLogin::new(user, password));
        direct.or_else(|| docker_config::written_login(self.docker_config.as_ref()?, host))
    }

    /// The login for a registry: the one given, else the helper's, else that of `helm registry login`, else Docker's.
    /// `Err` says why there may be none.
    pub async fn registry_login(&self, host: &str) -> Result<Option<RegistryLogin>, String> {
        if let Some(program) = self.helper.as_ref().filter(|_| self.given_login(host).is_none()) {
            let found = docker_config::helpers_login(program, host).await?;
            let none = || format!("the credential helper `{}` has no login for {host}", program.display());
            return found.map(Some).ok_or_else(none);
        }
        let docker_folder =
            std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let of_docker = docker_folder.or_else(|| Some(std::env::home_dir()?.join(".docker")));
        let files = [
            helm_config_file("HELM_REGISTRY_CONFIG", "registry/config.json"),
            of_docker.map(|it| it.join("config.json")),
        ];
        let mut found = Ok(self.given_login(host));
        for file in files.iter().flatten() {
            if !matches!(found, Ok(Some(_))) {
                found = match docker_config::stored_login(file, host).await {
                    Ok(None) => found,
                    news => news,
                };
            }
        }
        found
    }
}
