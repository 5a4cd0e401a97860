//! Removing a release. It needs no chart and no values, and never removes a CRD or a Namespace.

use std::time::{Duration, Instant};

use helm_job_api::{Reason, duration};

use super::{
    Done, History, Run,
    hooks::HookLogs,
    owner::owner_of,
    record::{Record, UNINSTALLED},
};
use crate::{
    Failure, Result,
    cluster::{Write, for_all},
    formats::manifest::{Document, each},
    helm,
    os::{redact, stop, ui},
    render::values::Values,
};

/// The records go last, so a run that fails at any point can be repeated.
pub async fn uninstall(run: &Run<'_>) -> Result<Done> {
    let result = remove(run).await;
    run.unlock(result.is_ok()).await;
    result
}

/// Why there is nothing for this run to remove, if that is so.
async fn nothing_to_do(run: &Run<'_>, history: &History) -> Result<Option<Done>> {
    let leave = |why: String| Ok(Some(Done(Reason::Unchanged, format!("{run} {why}"))));
    let Some(record) = history.last() else {
        if run.context.managed {
            run.remove_exports(None).await?;
        }
        return leave("is not installed".into());
    };
    match owner_of(record) {
        owner if run.context.managed && owner == run.own_identity() => return Ok(None),
        Some(owner) if run.context.managed => {
            return leave(format!("belongs to HelmChart `{owner}` and is left as it is"));
        }
        None if run.context.managed && !run.context.inherited => {
            return leave("was never this HelmChart's and is left as it is".into());
        }
        _ => run.check_owner(history).await?,
    }
    let chart = &run.chart().spec.chart.name;
    if !chart.is_empty() && !run.context.inherited {
        run.check_chart(history, chart)?;
    }
    Ok(None)
}

async fn remove(run: &Run<'_>) -> Result<Done> {
    // An earlier Job may have died holding the Lease, or still be installing, with no record yet.
    let seen = run.history().await?;
    if (seen.last().is_some() || !run.context.managed)
        && let Some(done) = nothing_to_do(run, &seen).await?
    {
        return Ok(done);
    }
    let history = run.settle().await?;
    if let Some(done) = nothing_to_do(run, &history).await? {
        return Ok(done);
    }
    // Only so that scripts and hooks cannot print them. If the Secrets are gone, any value may be theirs.
    let (spec, stored_values) = (&run.chart().spec, &history.body.0["config"]);
    match Values::load(run.declared, &run.context.store).await {
        Ok(values) if spec.values_from.iter().all(|source| !source.optional) => {
            values.register_earlier_secrets(stored_values)
        }
        _ if spec.values_from.iter().any(|source| source.secret_ref.is_some()) => {
            redact::register_leaves(stored_values)
        }
        _ => {}
    }
    let mut earlier = Vec::new();
    for record in history.earlier_in_effect() {
        earlier.extend(record.body(run.cluster).await?.documents()?);
    }
    let (documents, is_edited) = safe_manifest(run, history.body.documents()?).await?;
    let doomed: Vec<_> = documents.iter().filter(|document| !document.is_kept()).collect();
    if let Some(record) = history.last().filter(|record| record.status != UNINSTALLED) {
        ui::note(format!("uninstalling {run}"));
        for_all(doomed.iter().copied(), async |document| run.check_may_delete(document).await).await?;
        run.script("preUninstall", &spec.pre_uninstall).await?;
        run.changed.set(true);
        if is_edited {
            record.set_manifest(run.cluster, &documents).await?;
        }
        run.clear_spent_hooks(&history).await?;
        run_helm(run, record, &history).await?;
    }
    // Helm calls the release uninstalled even when a deletion or a last hook failed.
    let finish = async |document: &Document| match run.find(document).await? {
        Some((path, live)) if run.owns(&live) && live["metadata"]["deletionTimestamp"].is_null() => {
            Ok(run.cluster.delete(&path, Write::Real).await?)
        }
        _ => Result::<()>::Ok(()),
    };
    run.changed.set(true);
    for_all(doomed.iter().copied(), finish).await?;
    run.remove_leftovers(&earlier, &documents).await?;
    if spec.waits() {
        run.await_deletion(&doomed).await?;
    }
    run.script("postUninstall", &spec.post_uninstall).await?;
    run.remove_exports(None).await?;
    for record in &history.records {
        run.cluster.delete(&record.path, Write::Real).await?;
    }
    run.report.borrow_mut().release.get_or_insert_default().revision = 0;
    Ok(Done(Reason::Uninstalled, format!("uninstalled {run}")))
}

/// The stored manifest without unserved kinds, and with `keep` on whatever must outlive the release.
async fn safe_manifest(run: &Run<'_>, stored: Vec<Document>) -> Result<(Vec<Document>, bool)> {
    let check = async |mut document: Document| {
        if run.cluster.resource(document.api_version(), document.kind()).await?.is_none() {
            ui::warn(format!(
                "the cluster no longer serves {} of {document}, so that is not deleted",
                document.api_version()
            ));
            return Ok((None, true));
        }
        let is_foreign = async || {
            Result::<_>::Ok(run.find(&document).await?.is_some_and(|(_, live)| run.belongs_to_other(&live)))
        };
        let must_stay = !document.is_kept() && (document.holds_other_objects() || is_foreign().await?);
        if must_stay {
            document.keep();
        }
        let is_edited = document.is_edited();
        Result::<_>::Ok((Some(document), is_edited))
    };
    let (documents, edits): (Vec<_>, Vec<bool>) = for_all(stored, check).await?.into_iter().unzip();
    Ok((documents.into_iter().flatten().collect(), edits.contains(&true)))
}

async fn run_helm(run: &Run<'_>, record: &Record, history: &History) -> Result<()> {
    let (helm, spec) = (&run.context.helm, &run.chart().spec);
    let hooks = history.body.hooks();
    let mut command = helm.release_command(&["uninstall", "--keep-history"], run.chart());
    command.args((!spec.runs_chart_hooks()).then_some("--no-hooks"));
    // Our own wait is quicker, but a post-delete hook must come after it.
    command.args(
        (spec.waits() && hooks.iter().any(|(hook, _)| hook.is_hook_for("post-delete"))).then_some("--wait"),
    );
    if let Some((hook, _)) = hooks
        .iter()
        .find(|(hook, _)| spec.runs_chart_hooks() && hook.is_namespace() && hook.is_hook_for("delete"))
    {
        return Err(Failure::invalid(
            format!("{hook} is a delete hook, so helm would delete it"),
            "set chartHooks: false",
        ));
    }
    run.announce(record.revision, true).await?;
    let hook_logs = HookLogs::default();
    let finished = tokio::select! {
        finished = helm.run(command, helm::backstop(spec.step_timeout())) => finished?,
        never = hook_logs.collect(run) => never,
    };
    if finished.succeeded() {
        return Ok(());
    }
    let failure = helm::classify(&finished, true);
    let after = run.history().await?;
    let is_stuck =
        |(hook, phase): &(Document, &str)| hook.is_hook_for("delete") && !["", "Succeeded"].contains(phase);
    if failure.reason != Reason::Forbidden && after.body.hooks().iter().any(is_stuck) {
        let failure = Failure::new(
            Reason::HookFailed,
            failure.message,
            "correct what the hook does, or skip hooks with chartHooks: false",
        );
        return Err(run.explain_hook(failure, &after, &hook_logs).await);
    }
    Err(failure)
}

impl Run<'_> {
    /// Helm hides which deletion was forbidden, and by then has deleted the rest.
    async fn check_may_delete(&self, document: &Document) -> Result<()> {
        let Some(path) = self.cluster.path_of(document, self.namespace()).await? else { return Ok(()) };
        match self.cluster.delete(&path, Write::DryRun).await.map_err(Failure::from) {
            Err(failure) if failure.reason == Reason::Forbidden => {
                Err(failure.within(format!("cannot delete {document}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn await_deletion(&self, documents: &[&Document]) -> Result<()> {
        let (started, timeout) = (Instant::now(), self.chart().spec.step_timeout());
        for document in documents {
            // One that is not being deleted was made anew by something else.
            while let Some((_, live)) = self
                .find(document)
                .await?
                .filter(|(_, live)| !live["metadata"]["deletionTimestamp"].is_null())
            {
                let finalizers: Vec<_> =
                    each(&live["metadata"]["finalizers"]).filter_map(|name| name.as_str()).collect();
                let state = format!(
                    "{document} is still being deleted; its finalizers are [{}]",
                    finalizers.join(", ")
                );
                if started.elapsed() > timeout {
                    let hint = "see to the controller behind the finalizer, then uninstall again";
                    return Err(Failure::new(
                        Reason::NotReady,
                        format!("after {}, {state}", duration::format(timeout)),
                        hint,
                    ));
                }
                ui::waiting(format!("waiting: {state}"));
                stop::pause(Duration::from_millis(200)).await?;
            }
        }
        ui::stop_waiting();
        Ok(())
    }
}
