//! Lending our login to the helms that we start.
//!
//! They run in the background and with no discovery cache, where a plugin could neither ask the user nor find its own
//! cache, and two programs that renew one OIDC login lock each other out. So in the kubeconfig that helm
//! is given, the plugin is this program again, asking us over a socket.

use std::sync::Arc;

use job_runner_core::Result;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

use super::{kubeconfig::Plugin, pinned_state::LentLogin, proof::Proof, transport::Transport};
use crate::os::relay;

const API_VERSION: &str = "client.authentication.k8s.io/v1";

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
    pub fn start(transport: Arc<Transport>) -> Result<Self> {
        let (folder, socket, listener) = relay::listen()?;
        let plugin = Plugin {
            api_version: API_VERSION.into(),
            command: std::env::current_exe()?,
            args: vec![Some(relay::VERB.into()), Some(socket.to_string_lossy().into())],
            interactive_mode: "Never".into(),
            ..Plugin::default()
        };
        let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, transport)));
        Ok(Self { plugin, _folder: folder, _server: server })
    }
}
