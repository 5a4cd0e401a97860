//! A kubeconfig's `exec` plugin. It runs in the foreground, as it may have to ask the user something.

use std::{
    io::{ErrorKind, IsTerminal},
    process::{Output, Stdio},
};

use base64::prelude::*;
use helm_job_api::{Reason, text};
use job_runner_core::{
    Failure, Result,
    formats::{manifest::text_at, yaml},
    redact,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::{
    config::unusable,
    kubeconfig::{Plugin, Server},
    proof::Proof,
};
use crate::os::{process, terminal};

/// For a plugin that asks for it with `provideClusterInfo`.
pub fn cluster_info(server: &Server) -> Result<Value> {
    let ca = server.ca().map_err(unusable)?;
    let config =
        server.extensions.iter().find(|extension| extension["name"] == "client.authentication.k8s.io/exec");
    let fields = [
        ("server", json!(server.server)),
        ("tls-server-name", json!(server.tls_server_name)),
        ("insecure-skip-tls-verify", json!(server.insecure_skip_tls_verify.then_some(true))),
        ("certificate-authority-data", json!(ca.map(|pem| BASE64_STANDARD.encode(pem)))),
        ("proxy-url", json!(server.proxy_url)),
        ("config", json!(config.map(|entry| &entry["extension"]))),
    ];
    Ok(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

/// Shows it as it comes, as it may hold a code to enter, and keeps it for a failure's message.
async fn show_and_keep(stderr: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let (mut kept, mut piece) = (Vec::new(), [0; 4096]);
    let Some(mut stderr) = stderr else { return kept };
    while let Ok(length @ 1..) = stderr.read(&mut piece).await {
        let shown = text::plain(&redact::text(&String::from_utf8_lossy(&piece[..length])));
        if terminal::admits_line() {
            terminal::remark(&shown);
        }
        kept.drain(..kept.len().saturating_sub(piece.len()));
        kept.extend(&piece[..length]);
    }
    kept
}

async fn start(plugin: &Plugin, cluster: &Value, is_interactive: bool) -> std::io::Result<Output> {
    let mut info = json!({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": {"interactive": is_interactive}});
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = cluster.clone();
    }
    let mut command = Command::new(&plugin.command);
    command
        .args(plugin.args.iter().map(|arg| arg.as_deref().unwrap_or_default()))
        .envs(plugin.env.iter().map(|variable| (&variable.name, &variable.value)));
    command.env("KUBERNETES_EXEC_INFO", info.to_string()).stdout(Stdio::piped()).kill_on_drop(true);
    if !is_interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let mut child = command.spawn()?;
    let mut showing = tokio::spawn(show_and_keep(child.stderr.take()));
    let output = process::output_of(child).await?;
    if output.status.success() {
        // A browser or an agent that it started may hold its stderr open.
        return Ok(output);
    }
    let said = tokio::time::timeout(std::time::Duration::from_secs(1), &mut showing).await;
    Ok(Output { stderr: said.ok().and_then(Result::ok).unwrap_or_default(), ..output })
}

fn proof_in(stdout: &[u8]) -> Option<Proof> {
    let answer = yaml::load("stdout", stdout).ok()?.first()?.value();
    let field = |name| Some(text_at(&answer["status"], name).to_owned()).filter(|text| !text.is_empty());
    let proof = Proof {
        token: field("/token"),
        identity: field("/clientCertificateData").zip(field("/clientKeyData")),
        expiry: field("/expirationTimestamp").and_then(|time| time.parse().ok()),
    };
    Some(proof).filter(|proof| proof.token.is_some() || proof.identity.is_some())
}

pub async fn run(plugin: &Plugin, cluster: &Value) -> Result<Proof> {
    let failure = |problem: &str, hint: &str| {
        Failure::new(
            Reason::Unauthorized,
            format!("the kubeconfig's plugin `{}` {problem}", plugin.command.display()),
            hint,
        )
    };
    let is_interactive = plugin.interactive_mode != "Never" && std::io::stdin().is_terminal();
    if plugin.interactive_mode == "Always" && !is_interactive {
        return Err(failure(
            "needs a terminal, and stdin is none",
            "run this on a terminal, or change its interactiveMode",
        ));
    }
    let output = start(plugin, cluster, is_interactive).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => failure(
            "is not installed",
            plugin.install_hint.as_deref().unwrap_or("install it, or put it on PATH"),
        ),
        ErrorKind::TimedOut => failure(&error.to_string(), "send that process's output elsewhere"),
        _ => failure(&format!("cannot start: {error}"), "check its `command`"),
    })?;
    if !output.status.success() {
        let said = redact::last_lines(&String::from_utf8_lossy(&output.stderr), 10);
        return Err(failure(&format!("failed with {}", output.status), "log in again, as the plugin says")
            .with_detail(&said));
    }
    proof_in(&output.stdout).ok_or_else(|| {
        failure(
            "printed no ExecCredential with a token or a certificate",
            "check its `args`, and that it prints nothing else",
        )
    })
}
