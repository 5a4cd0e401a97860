//! Being helm's post-renderer, through the [relay].

use std::time::Duration;

use job_runner_core::{Result, limits};
use tokio::{io::AsyncReadExt, process::Command};

use super::Helm;
use crate::os::{process::Finished, relay};

const PLUGIN: &str = "apiVersion: v1\nname: job-runner\nversion: 1.0.0\ntype: postrenderer/v1\nruntime: subprocess\n\
    runtimeConfig:\n  platformCommand:\n    - command: ${HELM_PLUGIN_DIR}/run\n";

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
        let (folder, socket, listener) = relay::listen()?;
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
        command.args(["--post-renderer-args", relay::VERB, "--post-renderer-args"]).arg(&socket);

        let (mut intercepted, mut is_too_large) = (Intercepted::Never, false);
        let serve = async {
            let (mut stream, _) = listener.accept().await?;
            drop(listener);
            let mut manifests = Vec::new();
            (&mut stream).take(limits::MANIFEST_BYTES + 1).read_to_end(&mut manifests).await?;
            is_too_large = manifests.len() as u64 > limits::MANIFEST_BYTES;
            if is_too_large {
                return Ok(());
            }
            let manifests = String::from_utf8(manifests).map_err(std::io::Error::other)?;
            match post_render(manifests).await {
                Ok(answer) => {
                    intercepted = Intercepted::Returned;
                    // Helm 4 takes no output at all as an error, and unwraps a List that is the only document.
                    let answer = if is_v4 { answer + "---\n# end\n" } else { answer };
                    relay::answer(&mut stream, &answer).await?;
                }
                Err(cause) => intercepted = Intercepted::Withheld(cause),
            }
            std::io::Result::Ok(())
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
        if is_too_large {
            return Err(super::errors::too_much_output());
        }
        // The relay has then failed, and helm with it.
        finished.stderr.extend(broken.map(|error| format!("\ncannot exchange manifests with helm: {error}")));
        Ok((finished, intercepted))
    }
}
