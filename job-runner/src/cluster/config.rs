//! Choosing the cluster as helm does, so that both always speak to the same one.

use std::{ffi::OsString, path::PathBuf};

use helm_job_api::Reason;
use kube::config::{AuthInfo, Config, KubeConfigOptions, Kubeconfig};
use tokio::sync::OnceCell;

use super::Cluster;
use crate::{Failure, Result, failure::with_causes};

/// What the command line says about reaching a cluster.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub kube_context: Option<String>,
    /// Of manifests that name none.
    pub namespace: Option<String>,
}

/// Connects on first use, because some commands need no cluster.
pub struct LazyCluster {
    pub connection: Connection,
    cluster: OnceCell<Cluster>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn unusable(cause: impl std::fmt::Display) -> Failure {
    let hint = "pass --kubeconfig or --kube-context, or set KUBECONFIG";
    Failure::new(Reason::ClusterUnreachable, format!("cannot choose a cluster: {cause}"), hint)
        .retryable(false)
}

impl Connection {
    pub fn context(&self) -> Option<&str> {
        self.kube_context.as_deref().filter(|name| !name.is_empty())
    }

    /// The kubeconfig files that exist, in order of precedence.
    pub fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![std::path::absolute(file).unwrap_or_else(|_| file.clone())];
        }
        let listed = variable("KUBECONFIG").map(OsString::from);
        let listed =
            listed.or_else(|| Some(std::env::home_dir()?.join(".kube/config").into())).unwrap_or_default();
        std::env::split_paths(&listed).filter(|file| file.exists()).collect()
    }

    fn read(&self) -> Result<Option<Kubeconfig>> {
        let mut merged: Option<Kubeconfig> = None;
        for file in self.files() {
            // The parser's own message may quote a token.
            let next = Kubeconfig::read_from(&file)
                .map_err(|_| unusable(format!("{} is missing or is not a kubeconfig", file.display())))?;
            merged = Some(match merged {
                Some(first) => first.merge(next).map_err(unusable)?,
                None => next,
            });
        }
        Ok(merged.filter(|config| !config.clusters.is_empty()))
    }

    pub fn default_namespace(&self) -> String {
        let of_context = || match self.read().ok()? {
            Some(config) => {
                let name = self.context().or(config.current_context.as_deref())?;
                config.contexts.iter().find(|context| context.name == name)?.context.clone()?.namespace
            }
            None => Config::incluster().ok().map(|config| config.default_namespace),
        };
        let chosen = self.namespace.clone().or_else(|| variable("HELM_NAMESPACE")).or_else(of_context);
        chosen.filter(|name| !name.is_empty()).unwrap_or_else(|| "default".into())
    }

    async fn config(&self) -> Result<Config> {
        let server = variable("HELM_KUBEAPISERVER").map(|url| url.parse().map_err(unusable)).transpose()?;
        let options =
            KubeConfigOptions { context: self.context().map(Into::into), ..KubeConfigOptions::default() };
        let mut config = match (self.read()?, &server) {
            (Some(file), _) => Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?,
            (None, Some(url)) => Config::new(Clone::clone(url)),
            (None, None) => {
                Config::incluster().map_err(|_| unusable("there is no kubeconfig, and this is not a pod"))?
            }
        };
        config.cluster_url = server.unwrap_or(config.cluster_url);
        if let Some(token) = variable("HELM_KUBETOKEN") {
            crate::os::redact::register(&token);
            config.auth_info = AuthInfo { token: Some(token.into()), token_file: None, ..config.auth_info };
        }
        if let Some(user) = variable("HELM_KUBEASUSER") {
            config.auth_info.impersonate = Some(user);
        }
        if let Some(groups) = variable("HELM_KUBEASGROUPS") {
            config.auth_info.impersonate_groups = Some(groups.split(',').map(Into::into).collect());
        }
        config.root_cert_file = variable("HELM_KUBECAFILE").map(Into::into).or(config.root_cert_file);
        config.tls_server_name = variable("HELM_KUBETLS_SERVER_NAME").or(config.tls_server_name);
        config.accept_invalid_certs |=
            variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").is_some_and(|on| on == "true");
        Ok(config)
    }
}

impl LazyCluster {
    pub fn new(connection: Connection) -> Self {
        Self { connection, cluster: OnceCell::new() }
    }

    pub async fn get(&self) -> Result<&Cluster> {
        let connect = async || {
            let client = kube::Client::try_from(self.connection.config().await?)
                .map_err(|error| unusable(with_causes(&error)))?;
            Ok(Cluster { client, resources: Default::default() })
        };
        self.cluster.get_or_try_init(connect).await
    }
}
