//! Bringing a release to its declared state.

use helm_job_api::{
    Reason,
    chart::OnFailure,
    duration,
    names::{INPUTS_LABEL, SECRET_VALUES_LABEL},
};

use super::{
    Done, History, Operation, Reviewer, Run, hooks::HookLogs, record::LabelChanges, state, write::Written,
};
use crate::{Failure, Result, helm, os::ui, render::Inputs};

/// Sets the report's chart, revision and counts. Makes no revision and runs no script if the inputs are
/// those of the deployed revision, unless `force`. The export is written either way.
pub async fn apply(run: &Run<'_>, force: bool) -> Result<Done> {
    let result = converge(run, force).await;
    run.unlock(result.is_ok()).await;
    let done = result?;
    run.export().await?;
    Ok(done)
}

impl<'a> Run<'a> {
    /// Loads the inputs, once the release is known to be ours to change.
    pub async fn prepare(&self, history: &History) -> Result<Inputs<'a>> {
        self.check_owner(history).await?;
        let inputs = Inputs::load(self.context, self.declared, history.installed_chart()).await?;
        inputs.values.register_earlier_secrets(&history.body.0["config"]);
        if history.last().is_some_and(|record| record.label(SECRET_VALUES_LABEL).is_some()) {
            inputs.values.register_removed(&history.body.0["config"]);
        }
        self.report.borrow_mut().chart = Some(inputs.chart.info.clone());
        self.check_chart(history, &inputs.chart.info.name)?;
        Ok(inputs)
    }
}

/// Whether the deployed revision was made from these inputs.
pub async fn is_current(inputs: &Inputs<'_>, history: &History) -> Result<bool> {
    let Some(found) = history.last().and_then(state::completed_label) else { return Ok(false) };
    let wanted = |effect| state::inputs_label(history.revision(), &inputs.digest(), effect);
    if !inputs.chain.has_exec() || !found.starts_with(&wanted(None)) {
        return Ok(found == wanted(None));
    }
    // A program can read anything, so only running it tells. A strict lock may refuse here, as it would later.
    let processed = inputs.chain.run(inputs.dry_run(true).await?).await?;
    Ok(found == wanted(processed.effect.as_deref()))
}

async fn converge(run: &Run<'_>, force: bool) -> Result<Done> {
    // Most runs change nothing, and they take no Lease.
    let seen = run.history().await?;
    let mut inputs = run.prepare(&seen).await?;
    let mut current = !force && is_current(&inputs, &seen).await?;
    let unchanged = |history: &History| {
        Done(Reason::Unchanged, format!("{run} is up to date at revision {}", history.revision()))
    };
    if current && seen.last().is_some_and(|record| record.has_labels(&run.owner_labels(&seen))) {
        return Ok(unchanged(&seen));
    }
    let spec = &run.chart().spec;
    if spec.release.create_namespace && !spec.pre_install.is_empty() {
        run.create_namespace().await?;
    }
    let history = run.settle().await?;
    if history.last() != seen.last() {
        inputs = run.prepare(&history).await?;
        current = !force && is_current(&inputs, &history).await?;
    }
    let labels = run.owner_labels(&history);
    if let Some(record) = history.last().filter(|_| current) {
        record.set_labels(run.cluster, &labels).await?;
        return Ok(unchanged(&history));
    }

    let operation = state::operation(&history);
    let chart = format!("{} {}", inputs.chart.info.name, inputs.chart.info.version);
    ui::note(format!(
        "{} {run} with {chart}",
        if operation == Operation::Install { "installing" } else { "upgrading" }
    ));
    run.script("preInstall", &spec.pre_install).await?;
    let reviewer = Reviewer::new(run, inputs, &history).await?;
    let hook_logs = HookLogs::default();
    let written = match deploy(&reviewer, &labels, &hook_logs).await {
        Ok(written) => written,
        Err(failure) => return Err(after_failure(&reviewer, failure, &labels, &hook_logs).await),
    };
    let revision = history.revision() + 1;
    // The release itself is right, so this is no reason to fail it.
    if let Err(failure) = run.remove_leftovers(reviewer.failed.iter().flatten(), &written.documents).await {
        ui::warn(failure.message);
    }
    let label = state::inputs_label(revision, &reviewer.inputs.digest(), written.effect.as_deref());
    run.record_of(revision)
        .set_labels(run.cluster, &LabelChanges::from([(INPUTS_LABEL, Some(label))]))
        .await?;
    Ok(match operation {
        Operation::Install => {
            Done(Reason::Installed, format!("installed {chart} as {run}, revision {revision}"))
        }
        Operation::Upgrade => {
            Done(Reason::Upgraded, format!("upgraded {run} to {chart}, revision {revision}"))
        }
    })
}

async fn deploy(reviewer: &Reviewer<'_>, labels: &LabelChanges, hook_logs: &HookLogs) -> Result<Written> {
    let (run, spec) = (reviewer.run, &reviewer.run.chart().spec);
    let written = reviewer.write(labels, hook_logs).await?;
    run.changed.set(true);
    run.report.borrow_mut().release.get_or_insert_default().revision = reviewer.history.revision() + 1;
    if spec.test {
        ui::note("running the chart's tests");
        let helm = &run.context.helm;
        let finished = tokio::select! {
            finished = helm.run(helm.release_command(&["test"], run.chart()), helm::backstop(spec.step_timeout())) => finished?,
            never = hook_logs.collect(run) => never,
        };
        if !finished.succeeded() {
            return Err(Failure::new(
                Reason::TestFailed,
                helm::error_text(&finished),
                "correct what the test found and apply again",
            ));
        }
    }
    run.script("postInstall", &spec.post_install).await?;
    Ok(written)
}

/// Finds the cause under a failure, and rolls back if that is asked for.
async fn after_failure(
    reviewer: &Reviewer<'_>,
    failure: Failure,
    labels: &LabelChanges,
    hook_logs: &HookLogs,
) -> Failure {
    let run = reviewer.run;
    if failure.reason == Reason::ReleaseBusy {
        run.disown_record();
        return failure;
    }
    let Ok(after) = run.history().await else {
        run.changed.set(true);
        return failure;
    };
    if after.revision() == reviewer.history.revision() {
        return failure;
    }
    run.changed.set(true);
    // Registers the Secrets among Helm 3's hooks, which no post-renderer sees.
    after.body.hooks();
    let mut failure = match failure.reason {
        Reason::Interrupted => return failure,
        Reason::HookFailed | Reason::TestFailed => run.explain_hook(failure, &after, hook_logs).await,
        Reason::NotReady => {
            let unready = run.unready(&after.body.documents().unwrap_or_default(), true).await;
            let detail = if unready.is_empty() { failure.message.clone() } else { unready.join("\n") };
            let waited = duration::format(run.chart().spec.step_timeout());
            Failure { message: format!("{run} was not ready after {waited}:"), ..failure }
                .with_detail(&detail)
        }
        _ => failure,
    };
    let Some(good) = reviewer.history.deployed() else { return failure };
    if run.chart().spec.on_failure == OnFailure::Keep {
        return failure;
    }
    match reviewer.roll_back(good, &after, labels).await {
        Ok(()) => {
            failure.message = format!(
                "rolled back to revision {} after {}: {}",
                good.revision, failure.reason, failure.message
            );
            failure.reason = Reason::RolledBack;
            failure
        }
        Err(second) => failure.with_detail(&format!(
            "the rollback to revision {} failed too: {}",
            good.revision, second.message
        )),
    }
}
