//! Running `helm dependency build` on a copy of a chart, with what it needs to reach the repositories.

use std::{collections::BTreeSet, path::Path};

use base64::prelude::*;
use helm_job_api::{Reason, names::hash};
use job_runner_core::{
    Failure, Result,
    formats::{manifest::text_at, yaml},
};
use serde_json::json;
use tokio::process::Command;

use crate::{
    helm::{Helm, LOCAL_TIMEOUT, Query, error_text},
    net::{Credentials, credentials::added_repositories},
    os::scratch,
};

/// What helm's own `--dependency-update` hands on to the registries of dependencies.
pub(super) struct Access {
    pub credentials: Credentials,
    pub plain_http: bool,
}

/// The hosts among the `repository` fields of dependencies that are registries.
pub(super) fn registries(repositories: &BTreeSet<String>) -> BTreeSet<String> {
    let host = |url: &String| Some(url.strip_prefix("oci://")?.split('/').next()?.to_owned());
    repositories.iter().filter_map(host).collect()
}

/// With a Chart.lock, helm takes only repositories that have been added. This adds them for one command.
fn add_repositories(
    command: &mut Command,
    folder: &Path,
    repositories: &BTreeSet<String>,
    private: &Path,
) -> Result<()> {
    let mut entries = added_repositories()?;
    let is_added = |url: &str| {
        entries.iter().any(|it| text_at(it, "/url").trim_end_matches('/') == url.trim_end_matches('/'))
    };
    let missing: Vec<_> =
        repositories.iter().filter(|url| url.starts_with("http") && !is_added(url)).collect();
    if missing.is_empty()
        || !["Chart.lock", "requirements.lock"].iter().any(|name| folder.join(name).exists())
    {
        return Ok(());
    }
    entries.extend(missing.iter().map(|url| json!({"name": hash(url, 16), "url": url})));
    let file = private.join("repositories.yaml");
    scratch::write(&file, yaml::to_string(&json!({"repositories": entries})))?;
    command.env("HELM_REPOSITORY_CONFIG", file).env("HELM_REPOSITORY_CACHE", private.join("indexes"));
    Ok(())
}

impl Access {
    pub fn for_other_hosts(&self) -> Self {
        Self { credentials: self.credentials.for_other_hosts(), plain_http: self.plain_http }
    }

    /// Through files in `private`, as an argument is there for all to see.
    fn hand_on(&self, command: &mut Command, repositories: &BTreeSet<String>, private: &Path) -> Result<()> {
        let Credentials { login, docker_config, ca, identity, skips_tls_verification, .. } =
            &self.credentials;
        let file = |name: &str, content: &[u8]| {
            scratch::write(&private.join(name), content).map(|()| private.join(name))
        };
        command.args(self.plain_http.then_some("--plain-http"));
        command.args(skips_tls_verification.then_some("--insecure-skip-tls-verify"));
        if let Some(ca) = ca {
            command.arg("--ca-file").arg(file("ca.crt", ca)?);
        }
        if let Some(identity) = identity {
            let pair = file("client.pem", identity)?;
            command.arg("--cert-file").arg(&pair).arg("--key-file").arg(&pair);
        }
        let hosts = Vec::from_iter(registries(repositories));
        let auths = match (login, &hosts[..]) {
            (Some((user, password)), [host]) => {
                json!({host: {"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))}})
            }
            (Some(_), [_, ..]) => {
                let message =
                    format!("the login would go to several registries of dependencies: {}", hosts.join(", "));
                return Err(Failure::invalid(message, "use `helm registry login` for each"));
            }
            _ => docker_config.as_ref().map(|config| config["auths"].clone()).unwrap_or_default(),
        };
        if !auths.is_null() {
            command.env(
                "HELM_REGISTRY_CONFIG",
                file("config.json", json!({"auths": auths}).to_string().as_bytes())?,
            );
        }
        Ok(())
    }
}

/// Fills charts/ of `copy`, and deletes the other archives there. `repositories` are those that its dependencies name.
pub(super) async fn build(
    copy: &Path,
    repositories: &BTreeSet<String>,
    access: &Access,
    helm: &Helm,
) -> Result<()> {
    let private = scratch::folder()?;
    let mut command = helm.command(Query::BuildDependencies);
    access.hand_on(command.arg(copy), repositories, private.path())?;
    add_repositories(&mut command, copy, repositories, private.path())?;
    let built = helm.run(command, LOCAL_TIMEOUT).await?;
    if built.succeeded() {
        return Ok(());
    }
    let message = format!("cannot fetch the dependencies of {}", copy.display());
    let hint = "run `helm dependency build` there; a private repository needs `helm repo add`, or its chart kept in charts/";
    Err(Failure::new(Reason::SourceUnreachable, message, hint).with_detail(&error_text(&built)))
}
