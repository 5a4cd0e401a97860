//! Chart hooks and tests: why one failed, and clearing those that a failed run left behind.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures::StreamExt;
use helm_job_api::names::HELMCHART_LABEL;
use kube::api::WatchEvent;

use crate::{
    Failure, Result,
    cluster::{Write, collection, labelled},
    formats::manifest::{annotation, each, text_at},
    os::{stop, ui},
    release::{History, Run, record::FAILED},
};

/// Why pods that run to completion failed, by the name of the pod or its Job. Read as it happens,
/// because a hook's delete policy may remove the pod before helm returns.
#[derive(Default)]
pub(in crate::release) struct HookLogs(RefCell<BTreeMap<String, String>>);

impl HookLogs {
    /// Never returns; drop it when helm has finished.
    pub(in crate::release) async fn collect<T>(&self, run: &Run<'_>) -> T {
        // A run that is over sooner has started no pod.
        tokio::time::sleep(Duration::from_millis(400)).await;
        let pods = collection("v1", "pods", Some(run.namespace()));
        let not_runners = labelled(&format!("!{HELMCHART_LABEL}"));
        let query = format!("fieldSelector=spec.restartPolicy%21%3DAlways&{not_runners}");
        if let Ok(events) = run.cluster.changes(&pods, &query).await {
            let mut events = std::pin::pin!(events);
            while let Some(Ok(event)) = events.next().await {
                let WatchEvent::Modified(pod) = event else { continue };
                let owner = each(&pod["metadata"]["ownerReferences"]).next().unwrap_or(&pod["metadata"]);
                if let Some(cause) = run.pod_trouble(&pod, true).await {
                    let mut logs = self.0.borrow_mut();
                    let known = logs.entry(text_at(owner, "/name").into()).or_default();
                    // A later event may come after the log is gone.
                    if cause.lines().count() >= known.lines().count() {
                        *known = cause;
                    }
                }
            }
        }
        std::future::pending().await
    }
}

impl Run<'_> {
    /// Names the hook or test that did not succeed, with the end of its log.
    pub(in crate::release) async fn explain_hook(
        &self,
        failure: Failure,
        history: &History,
        logs: &HookLogs,
    ) -> Failure {
        let hooks = history.body.hooks();
        let Some((hook, _)) =
            hooks.iter().find(|(_, phase)| ["Failed", "Running", "Unknown"].contains(phase))
        else {
            return failure;
        };
        let captured = logs.0.borrow().get(hook.name()).cloned().unwrap_or_default();
        let now = self.unready(std::slice::from_ref(hook), true).await.join("\n");
        let cause = if now.lines().count() > captured.lines().count() { now } else { captured };
        let role = if hook.is_hook_for("test") { "test" } else { "hook" };
        Failure { message: format!("{role} {hook} failed: {}", failure.message), ..failure }
            .with_detail(&cause)
    }

    /// A hook that asks to be deleted on success stays after a failure, and helm then cannot make it again.
    pub(in crate::release) async fn clear_spent_hooks(&self, history: &History) -> Result<()> {
        let is_after_failure = history.last().is_some_and(|record| record.status == FAILED);
        for (hook, phase) in history.body.hooks() {
            let policy = annotation(hook.value(), "helm.sh/hook-delete-policy").unwrap_or_default();
            let is_spent = phase == "Failed" || is_after_failure && !phase.is_empty();
            let is_transient = policy.contains("hook-succeeded") && !policy.contains("before-hook-creation");
            if !is_spent || !is_transient || hook.holds_other_objects() {
                continue;
            }
            let Some((path, _)) = self.find(&hook).await? else { continue };
            ui::note(format!("removing hook {hook} of the failed run, so that it can run again"));
            self.changed.set(true);
            self.cluster.delete(&path, Write::Real).await?;
            self.await_deletion(&[&hook]).await?;
        }
        stop::check()
    }
}
