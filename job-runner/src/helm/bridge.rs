//! Being helm's post-renderer. Helm starts this program again, which only relays the manifests over a
//! socket, so that the work and its errors stay in the first process.

use std::{
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    process::Command,
};

use super::Helm;
use crate::{Result, limits, os::process::Finished};

/// The first argument of the relay.
pub const VERB: &str = "__relay";

const PLUGIN: &str = "apiVersion: v1\nname: job-runner\nversion: 1.0.0\ntype: postrenderer/v1\nruntime: subprocess\n\
    runtimeConfig:\n  platformCommand:\n    - command: ${HELM_PLUGIN_DIR}/run\n";

/// Copies stdin to the socket and the answer to stdout. An answer starts with its length, because helm
/// would take a cut one as an order to delete the rest.
pub fn relay(socket: &Path) -> std::io::Result<()> {
    let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
    std::io::copy(&mut std::io::stdin().lock(), &mut stream)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let mut answer = vec![0; u64::from_be_bytes(length) as usize];
    stream.read_exact(&mut answer)?;
    std::io::stdout().write_all(&answer)?;
    std::io::stdout().flush()
}

/// What became of the manifests.
pub enum Intercepted<T> {
    /// Helm ended before it had any.
    Never,
    Returned,
    /// They were withheld for this cause, so helm wrote nothing.
    Withheld(T),
}

impl Helm {
    /// Runs helm, and lets `post_render` replace the manifests or, with `Err`, withhold them.
    pub async fn run_intercepted<T>(
        &self,
        mut command: Command,
        limit: Duration,
        post_render: impl AsyncFnOnce(String) -> Result<String, T>,
    ) -> Result<(Finished, Intercepted<T>)> {
        // A socket's path may have only about 100 bytes.
        let is_short = std::env::temp_dir().as_os_str().len() < 70;
        let folder = if is_short { tempfile::tempdir()? } else { tempfile::tempdir_in("/tmp")? };
        let socket = folder.path().join("socket");
        let listener = UnixListener::bind(&socket)?;
        let is_v4 = self.is_v4().await?;
        if is_v4 {
            let plugin = folder.path().join("job-runner");
            std::fs::create_dir(&plugin)?;
            std::fs::write(plugin.join("plugin.yaml"), PLUGIN)?;
            std::os::unix::fs::symlink(std::env::current_exe()?, plugin.join("run"))?;
            command.env("HELM_PLUGINS", folder.path()).args(["--post-renderer", "job-runner"]);
        } else {
            command.arg("--post-renderer").arg(std::env::current_exe()?);
        }
        command.args(["--post-renderer-args", VERB, "--post-renderer-args"]).arg(&socket);

        let mut intercepted = Intercepted::Never;
        let serve = async {
            let (mut stream, _) = listener.accept().await?;
            drop(listener);
            let mut manifests = String::new();
            if (&mut stream).take(limits::MANIFEST_BYTES).read_to_string(&mut manifests).await? as u64
                == limits::MANIFEST_BYTES
            {
                return Err(std::io::Error::other(format!(
                    "the manifests exceed {}",
                    limits::show(limits::MANIFEST_BYTES)
                )));
            }
            match post_render(manifests).await {
                Ok(answer) => {
                    intercepted = Intercepted::Returned;
                    // Helm 4 takes no output at all as an error, and unwraps a List that is the only document.
                    let answer = if is_v4 { answer + "---\n# end\n" } else { answer };
                    stream.write_u64(answer.len() as u64).await?;
                    stream.write_all(answer.as_bytes()).await?;
                }
                Err(cause) => intercepted = Intercepted::Withheld(cause),
            }
            Ok(())
        };
        let mut broken = None;
        let serve_and_linger = async {
            broken = serve.await.err();
            std::future::pending().await
        };
        let mut finished = tokio::select! {
            finished = self.run(command, limit) => finished?,
            never = serve_and_linger => never,
        };
        // The relay has then failed, and helm with it.
        finished.stderr.extend(broken.map(|error| format!("\ncannot exchange manifests with helm: {error}")));
        Ok((finished, intercepted))
    }
}
