//! Lending our login to the helms that we start.
//!
//! They run in the background and with no discovery cache, where a plugin could neither ask the user nor find its own
//! cache, and two programs that renew one OIDC login lock each other out. So helm gets a kubeconfig of its own,
//! in which the plugin is this program again, asking us over a socket.

use std::{path::PathBuf, sync::Arc};

use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

use super::{config::Choice, login::Proof, transport::Transport};
use crate::{
    Result,
    formats::yaml,
    os::{relay, scratch},
};

/// Of its context, cluster and user.
pub(super) const NAME: &str = "job-runner";
const API_VERSION: &str = "client.authentication.k8s.io/v1";

pub struct LentLogin {
    folder: scratch::TempDir,
    _server: AbortOnDropHandle<()>,
}

fn credential(Proof { token, identity, expiry }: &Proof) -> Value {
    let (certificate, key) = identity.clone().unzip();
    let expiry = expiry.map(|time| time.to_string());
    let status = json!({"token": token, "clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry});
    json!({"kind": "ExecCredential", "apiVersion": API_VERSION, "status": status})
}

async fn serve(listener: UnixListener, transport: Arc<Transport>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        // Helm fails if it gets no answer, and our own next request says why.
        if tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.is_ok()
            && let Ok(proof) = transport.proof().await
        {
            let _ = relay::answer(&mut stream, &credential(&proof).to_string()).await;
        }
    }
}

impl LentLogin {
    pub(super) fn start(choice: &Choice, transport: Arc<Transport>) -> Result<Self> {
        let (folder, socket, listener) = relay::listen()?;
        let mut user = json!(choice.user);
        user["exec"] = json!({
            "apiVersion": API_VERSION, "interactiveMode": "Never",
            "command": std::env::current_exe()?, "args": [relay::VERB, socket],
        });
        let config = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": NAME, "user": user}],
            "clusters": [{"name": NAME, "cluster": choice.server}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        });
        let lent = Self { folder, _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, transport))) };
        scratch::write(&lent.kubeconfig(), yaml::to_string(&config))?;
        Ok(lent)
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }
}
