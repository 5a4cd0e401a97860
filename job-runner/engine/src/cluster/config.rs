//! Choosing the cluster as helm does, so that both always speak to the same one.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result};
use tokio::sync::OnceCell;

use super::{
    Reader,
    kubeconfig::{Context, Kubeconfig, Server, User},
    pinned::{Access, AtStart, Pinned},
    transport::Transport,
};

const POD_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What the command line says about reaching a cluster.
#[derive(Clone, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub kube_context: Option<String>,
    /// Of manifests that name none.
    pub namespace: Option<String>,
    /// The helm program, which renews an OIDC login.
    pub helm: PathBuf,
    /// The kubeconfig is a HelmChart's, and no variable changes what it says.
    pub is_remote: bool,
    /// Clones share it.
    pub pinned: Arc<Pinned>,
}

/// The cluster and the user that were chosen.
#[derive(Default)]
pub(super) struct Choice {
    pub server: Server,
    pub user: User,
    pub context_name: Option<String>,
    pub user_name: String,
}

/// Connects on first use, because some commands need no cluster.
#[derive(Clone)]
pub struct LazyCluster {
    pub connection: Connection,
    /// A failure stays too, so that a failed login is not repeated for each release.
    cluster: OnceCell<Result<Reader>>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn unusable(cause: impl std::fmt::Display) -> Failure {
    let hint = "pass --kubeconfig or --kube-context, or set KUBECONFIG";
    Failure::new(Reason::ClusterUnreachable, format!("cannot choose a cluster: {cause}"), hint)
        .retryable(false)
}

/// The pod's own account, if this is a pod that has one.
fn in_cluster() -> Option<Choice> {
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let file = |name| Some(Path::new(POD_ACCOUNT).join(name)).filter(|file| file.exists());
    Some(Choice {
        server: Server {
            server: Some(format!("https://{host}:{port}")),
            certificate_authority: file("ca.crt"),
            ..Server::default()
        },
        user: User { token_file: Some(file("token")?), ..User::default() },
        ..Choice::default()
    })
}

impl Choice {
    fn override_from_helms_variables(&mut self) {
        let Self { server, user, .. } = self;
        let (address, name) = (variable("HELM_KUBEAPISERVER"), variable("HELM_KUBETLS_SERVER_NAME"));
        if address.is_some() || name.is_some() {
            (server.server, server.tls_server_name) = (address.or(server.server.take()), name);
        }
        let is_true = |text: String| ["1", "t", "T", "true", "True", "TRUE"].contains(&text.as_str());
        let is_insecure = variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").is_some_and(is_true);
        let ca = variable("HELM_KUBECAFILE").map(PathBuf::from);
        if is_insecure || ca.is_some() {
            (server.insecure_skip_tls_verify, server.certificate_authority) = (is_insecure, ca);
            server.certificate_authority_data = None;
        }
        user.token = variable("HELM_KUBETOKEN").or(user.token.take());
        user.as_user = variable("HELM_KUBEASUSER").or(user.as_user.take());
        let groups = variable("HELM_KUBEASGROUPS")
            .map(|all| all.trim_matches([',', ' ']).split(',').map(Into::into).collect());
        user.as_groups = groups.or(user.as_groups.take());
    }
}

impl Connection {
    pub(super) fn context(&self) -> Option<&str> {
        self.kube_context.as_deref().filter(|name| !name.is_empty())
    }

    /// The kubeconfig files that exist, in order of precedence.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let absolute = |file: PathBuf| std::path::absolute(&file).unwrap_or(file);
        if let Some(file) = &self.kubeconfig {
            return vec![absolute(file.clone())];
        }
        let listed = variable("KUBECONFIG").map(OsString::from);
        let listed =
            listed.or_else(|| Some(std::env::home_dir()?.join(".kube/config").into())).unwrap_or_default();
        std::env::split_paths(&listed).filter(|file| file.exists()).map(absolute).collect()
    }

    pub(super) fn at_start(&self) -> &AtStart {
        self.pinned.at_start.get_or_init(|| {
            let files = self.files();
            AtStart { has_files: !files.is_empty(), config: Kubeconfig::load(&files) }
        })
    }

    /// The same flags, for the kubeconfig as it is now.
    pub(super) fn unpinned(&self) -> Self {
        Self { pinned: Arc::default(), ..self.clone() }
    }

    /// Keeps a helm or a script that is meant for another cluster from reaching this one, or sending its login there.
    pub(super) fn confine(&self, command: &mut tokio::process::Command) {
        let is_about_home = |name: &OsString| {
            ["HELM_KUBE", "KUBERNETES_SERVICE_", "KUBERNETES_MASTER"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| self.is_remote && is_about_home(name)) {
            command.env_remove(name);
        }
    }

    pub fn asked_namespace(&self) -> Option<String> {
        self.namespace.clone().or_else(|| variable("HELM_NAMESPACE"))
    }

    /// As in helm, a context that names none means the pod's, where there is a pod.
    pub fn default_namespace(&self) -> String {
        let of_context =
            || self.at_start().config.as_ref().ok()?.context(self.context()).ok()??.namespace.clone();
        let of_pod = || {
            in_cluster()?;
            let in_file = || std::fs::read_to_string(Path::new(POD_ACCOUNT).join("namespace")).ok();
            variable("POD_NAMESPACE").or_else(|| Some(in_file()?.trim().into()))
        };
        let chosen = self.asked_namespace().or_else(of_context).or_else(of_pod);
        chosen.filter(|name| !name.is_empty()).unwrap_or_else(|| "default".into())
    }

    pub(super) fn choose(&self) -> Result<Choice> {
        let AtStart { has_files, config } = self.at_start();
        let config = config.as_ref().map_err(unusable)?;
        let context = config.context(self.context()).map_err(unusable)?;
        let Context { cluster, user, .. } = context.cloned().unwrap_or_default();
        let mut choice = Choice {
            server: config.server(&cluster),
            user: config.user(&user),
            context_name: self.context().or(config.current_context.as_deref()).map(Into::into),
            user_name: user,
        };
        if choice.server.server.is_none() && variable("HELM_KUBEAPISERVER").is_none() {
            choice = match context {
                Some(_) => {
                    return Err(unusable(format!("the kubeconfig has no server for cluster `{cluster}`")));
                }
                None if !has_files => {
                    in_cluster().ok_or_else(|| unusable("there is no kubeconfig, and this is not a pod"))?
                }
                None => in_cluster().ok_or_else(|| unusable("the kubeconfig has no current context"))?,
            };
            choice.user.token_file.take_if(|_| variable("HELM_KUBETOKEN").is_some());
        }
        if !self.is_remote {
            choice.override_from_helms_variables();
        }
        Ok(choice)
    }
}

impl LazyCluster {
    /// Reads the kubeconfig at once, before any program of the user's can change it.
    pub fn new(connection: Connection) -> Self {
        connection.at_start();
        Self { connection, cluster: OnceCell::new() }
    }

    async fn connect(&self) -> Result<Reader> {
        let choice = self.connection.choose()?;
        let transport = Transport::open(&choice, &self.connection).await?;
        let _ = self.connection.pinned.access.set(Access::new(&choice, &transport)?);
        Ok(Reader {
            client: transport.into_client(&choice.user)?,
            reservations: Default::default(),
            resources: Default::default(),
            absent_namespace: Default::default(),
            is_never_ready: Default::default(),
        })
    }

    pub async fn get(&self) -> Result<&Reader> {
        self.cluster.get_or_init(|| Box::pin(self.connect())).await.as_ref().map_err(Clone::clone)
    }
}
