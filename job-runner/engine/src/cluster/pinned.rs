//! Keeping helm and scripts on the cluster that a command began on.
//!
//! Anyone may change the user's kubeconfig meanwhile. So it is read once, and each program gets a private one that is
//! written from memory.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use job_runner_core::{Failure, Result};
use tokio::process::Command;

use super::{
    config::{Choice, Connection, unusable},
    kubeconfig::{Context, Kubeconfig, Server, User},
    pinned_state::{Access, LentLogin, Pinned},
    transport::Transport,
};
use crate::os::scratch;

/// Of a context, cluster or user that is not the user's own.
pub(super) const NAME: &str = "job-runner";

impl Access {
    pub fn new(choice: &Choice, transport: &Arc<Transport>) -> Result<Self> {
        let mut server = choice.server.clone();
        let mut user = choice.user.clone();
        server.embed_files();
        user.embed_files();
        user.auth_provider = None;
        let lent = transport.has_login_to_lend().then(|| LentLogin::start(transport.clone())).transpose()?;
        if let Some(lent) = &lent {
            // With a certificate of its own, helm would run no plugin.
            user.client_certificate_data = None;
            user.client_key_data = None;
            user.exec = Some(lent.plugin.clone());
        }
        Ok(Self { server, user, _lent: lent })
    }
}

pub(super) fn own_context(namespace: Option<String>) -> Context {
    Context { cluster: NAME.into(), user: NAME.into(), namespace }
}

pub(super) fn write(config: &Kubeconfig, folder: &Path) -> Result<PathBuf> {
    let file = folder.join("kubeconfig");
    scratch::write(&file, config.to_text().map_err(unusable)?)?;
    Ok(file)
}

impl Connection {
    /// Sends a helm to this cluster. Keep the folder until it has ended. Before we connect, no helm needs a cluster.
    pub fn direct_helm(&self, command: &mut Command) -> Result<Option<scratch::TempDir>> {
        self.confine(command);
        let Some(Access { server, user, .. }) = self.pinned.access.get() else { return Ok(None) };
        let mut config = Kubeconfig::default();
        config.make_current(NAME, own_context(None), server.clone(), user.clone());
        let folder = scratch::folder()?;
        command.arg("--kubeconfig").arg(write(&config, folder.path())?).args(["--kube-context", NAME]);
        Ok(Some(folder))
    }

    /// The same helm, for a server that asks for no login.
    pub(super) fn by_way_of(&self, url: String) -> Self {
        let server = Server { server: Some(url), ..Server::default() };
        let access = Access { server, user: User::default(), _lent: None };
        let pinned = Pinned { access: access.into(), ..Pinned::default() };
        Self { is_remote: true, pinned: pinned.into(), ..self.clone() }
    }

    /// Whether there was no kubeconfig when the command began, and still is none.
    fn has_no_kubeconfig(&self) -> bool {
        !self.at_start().has_files && self.files().is_empty()
    }

    /// The user's kubeconfig as it is now, whose current context is the chosen one as it was, in `namespace`.
    fn kubeconfig_for_script(&self, access: &Access, namespace: &str) -> Kubeconfig {
        let at_start = self.at_start().config.clone().unwrap_or_default();
        let name = self.context().or(at_start.current_context.as_deref()).unwrap_or(NAME);
        let mut context = at_start.context(Some(name)).ok().flatten().cloned().unwrap_or_default();
        context.namespace = Some(namespace.into());
        let mut server = at_start.server(&context.cluster);
        let mut user = at_start.user(&context.user);
        // The pod's own account, or helm's variables, chose the server.
        let is_elsewhere = server.server != access.server.server;
        if is_elsewhere {
            context.cluster = NAME.into();
            server = access.server.clone();
        }
        if is_elsewhere || user.auth_provider.is_some() {
            context.user = NAME.into();
            user = access.user.clone();
        }
        let mut config = Kubeconfig::load(&self.files()).unwrap_or_default();
        config.make_current(name, context, server, user);
        config
    }

    /// Gives a script a kubeconfig of its own, so that what it changes there reaches nobody else. Keep the folder until
    /// all its processes have ended. With `may_write_own`, where there is no kubeconfig, one that it writes comes first.
    pub fn direct_script(
        &self,
        command: &mut Command,
        namespace: &str,
        may_write_own: bool,
    ) -> Result<Option<scratch::TempDir>> {
        self.confine(command);
        let Some(access) = self.pinned.access.get() else { return Ok(None) };
        let config = self.kubeconfig_for_script(access, namespace);
        let folder = scratch::folder()?;
        let mut files =
            if may_write_own && self.has_no_kubeconfig() { self.listed_files() } else { Vec::new() };
        files.push(write(&config, folder.path())?);
        // The copy lacks those logins.
        if config.has_auth_provider() {
            files.extend(self.files().into_iter().filter(|file| std::env::join_paths([file]).is_ok()));
        }
        let files = std::env::join_paths(files).map_err(|_| {
            let message = "the temporary folder's path has a colon, which a script's KUBECONFIG cannot hold";
            Failure::invalid(message, "set TMPDIR to another folder")
        })?;
        command.env("KUBECONFIG", files).env_remove("HELM_KUBECONTEXT");
        Ok(Some(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_START: &str = "current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u, namespace: ns}}]\n\
        clusters: [{name: c, cluster: {server: 'https://a.test'}}]\nusers: [{name: u, user: {tokenFile: token}}]";

    #[test]
    fn a_script_gets_the_context_as_it_was_whatever_became_of_the_file() {
        let changed = |from, to| Some(AT_START.replace(from, to));
        for now in [
            changed("current-context: a", "current-context: b"),
            changed("a.test", "b.test"),
            changed("cluster: c,", "cluster: other,"),
            changed("namespace: ns", "namespace: other"),
            changed("tokenFile: token", "token: other"),
            Some("not: [yaml".into()),
            None,
        ] {
            let folder = scratch::folder().unwrap();
            let file = folder.path().join("config");
            std::fs::write(&file, AT_START).unwrap();
            let connection = Connection { kubeconfig: Some(file.clone()), ..Connection::default() };
            let Choice { server, user, .. } = connection.choose().unwrap();
            match &now {
                Some(text) => std::fs::write(&file, text).unwrap(),
                None => std::fs::remove_file(&file).unwrap(),
            }

            let config = connection.kubeconfig_for_script(&Access { server, user, _lent: None }, "release");
            let config = Kubeconfig::parse("copy", config.to_text().unwrap().as_bytes()).unwrap();
            let context = config.context(None).unwrap().unwrap();
            assert_eq!(context.namespace.as_deref(), Some("release"), "{now:?}");
            assert_eq!(config.server(&context.cluster).server.as_deref(), Some("https://a.test"), "{now:?}");
            assert_eq!(config.user(&context.user).token_file, Some(folder.path().join("token")), "{now:?}");
            assert_eq!(connection.choose().unwrap().server.server.as_deref(), Some("https://a.test"));
        }
    }
}
