//! A cluster that a HelmChart names by a kubeconfig in a Secret.
//!
//! Whoever wrote that gets nothing of this machine's by it: no file, no program, and no variable of helm's.

use helm_job_api::cluster_info::{ClusterInfo, SYSTEM_NAMESPACE, fingerprint};
use job_runner_core::{
    Failure, Result,
    address::Address,
    api_error::{ApiError, ApiResult},
    redact,
};

use super::{
    Connection, LazyCluster, Reader,
    kubeconfig::{Context, Kubeconfig, Server, User, content},
    pinned::{self, NAME},
};
use crate::os::scratch;

pub struct Remote {
    pub cluster: Reader,
    pub connection: Connection,
    server: Server,
    /// Holds the connection's kubeconfig.
    _folder: scratch::TempDir,
}

/// The first field that names a file or a program.
fn local_field(server: &Server, user: &User) -> Option<&'static str> {
    [
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", user.token_file.is_some()),
        ("client-certificate", user.client_certificate.is_some()),
        ("client-key", user.client_key.is_some()),
        ("certificate-authority", server.certificate_authority.is_some()),
    ]
    .into_iter()
    .find_map(|(field, is_set)| is_set.then_some(field))
}

fn choose(name: &str, bytes: &[u8]) -> Result<(Server, User, Option<String>)> {
    let unusable = |problem: String| {
        Failure::invalid(
            problem,
            "store what `kubectl config view --minify --flatten` prints, with a token or a client certificate",
        )
    };
    let config = Kubeconfig::parse(name, bytes).map_err(unusable)?;
    let context = config.context(None).map_err(|problem| unusable(format!("{name}: {problem}")))?;
    let context = context
        .or(config.only_context())
        .ok_or_else(|| unusable(format!("{name} has no current context")))?;
    let Context { cluster, user, namespace } = context;
    let (server, user) = (config.server(cluster), config.user(user));
    if server.server.is_none() {
        return Err(unusable(format!("{name} has no server for cluster `{cluster}`")));
    }
    match local_field(&server, &user) {
        Some(field) => Err(unusable(format!("{name} has `{field}`, and may name no file and no program"))),
        None => Ok((server, user, namespace.clone())),
    }
}

impl Reader {
    /// The fingerprint of a namespace's UID. Empty if it is missing, or this account may not see it.
    pub async fn namespace_id(&self, name: &str) -> ApiResult<String> {
        match self.get_metadata(&Address::namespace(name)).await {
            Err(ApiError { code: 403, .. }) => Ok(String::new()),
            found => Ok(found?.and_then(|it| it.uid).map(|uid| fingerprint(&uid)).unwrap_or_default()),
        }
    }

    /// What tells it from other clusters, to a release in this namespace.
    pub async fn identify(&self, namespace: &str) -> ApiResult<ClusterInfo> {
        let (id, namespace_id) =
            tokio::try_join!(self.namespace_id(SYSTEM_NAMESPACE), self.namespace_id(namespace))?;
        Ok(ClusterInfo { id, namespace_id, ..ClusterInfo::default() })
    }
}

impl Remote {
    /// `name` says where the kubeconfig is from. Nothing is sent yet.
    pub async fn open(name: &str, kubeconfig: &[u8], home: &Connection) -> Result<Self> {
        let (server, user, namespace) = choose(name, kubeconfig)?;
        [&user.token, &user.password, &user.client_key_data].into_iter().flatten().for_each(redact::register);
        content("client-key", user.client_key_data.as_deref(), None)
            .into_iter()
            .flatten()
            .for_each(redact::register);
        let mut config = Kubeconfig::default();
        config.make_current(NAME, pinned::own_context(namespace), server.clone(), user);
        let folder = scratch::folder()?;
        let file = pinned::write(&config, folder.path())?;
        let connection = Connection {
            kubeconfig: Some(file),
            helm: home.helm.clone(),
            is_remote: true,
            ..Connection::default()
        };
        let cluster = LazyCluster::new(connection.clone()).get().await.cloned();
        let cluster =
            cluster.map_err(|it| Failure::invalid(it.message, "correct the kubeconfig").within(name))?;
        Ok(Self { cluster, connection, server, _folder: folder })
    }

    /// Without a login that it may hold.
    pub fn address(&self) -> String {
        let text = self.server.server.as_deref().unwrap_or_default();
        let url = url::Url::parse(text).ok().filter(url::Url::has_host);
        url.map_or_else(
            || text.into(),
            |url| format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')),
        )
    }

    pub async fn identify(&self, namespace: &str) -> ApiResult<ClusterInfo> {
        let (address, authority) =
            (self.address(), self.server.certificate_authority_data.as_deref().unwrap_or_default());
        Ok(ClusterInfo {
            access_id: fingerprint(&format!("{address} {authority}")),
            server: helm_job_api::text::abridged(&address, 200),
            ..self.cluster.identify(namespace).await?
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_names_a_file_or_a_program_is_taken() {
        let problem = |cluster: &str, user: &str| {
            let text = format!(
                "clusters: [{{name: c, cluster: {{server: 'https://a.test', {cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n\
                 contexts: [{{name: x, context: {{cluster: c, user: u}}}}]"
            );
            choose("it", text.as_bytes()).err().map(|failure| failure.message)
        };
        assert_eq!(problem("", "token: t"), None);
        for (cluster, user, field) in [
            ("certificate-authority: /ca", "", "certificate-authority"),
            ("", "exec: {command: sh}", "exec"),
            ("", "auth-provider: {name: oidc}", "auth-provider"),
            ("", "tokenFile: /var/run/token", "tokenFile"),
            ("", "client-certificate: /c", "client-certificate"),
            ("", "client-key: /k", "client-key"),
        ] {
            assert_eq!(
                problem(cluster, user),
                Some(format!("it has `{field}`, and may name no file and no program"))
            );
        }
    }
}
