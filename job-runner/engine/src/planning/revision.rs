//! The next revision of a release, as `apply` and `plan` both work it out.

use helm_job_api::{
    chart::{OnFailure, WaitStrategy},
    names::{COMMIT_LABEL, GIT_SOURCE_LABEL},
};
use job_runner_core::{
    Failure, Result,
    formats::manifest::{Document, Event},
    plan::effects::{DryRunScope, Intent, Operation, Terms},
    record::{
        History, LabelChanges, Past, Revision,
        state::{self, State},
    },
};

use super::generated;
use crate::{
    observe, owner,
    render::{Inputs, LiveRender, Rendered},
    run::ReleaseRun,
    secrets,
    source::{Installed, git},
    trust::TRUST_ADVICE,
};

pub struct NextRevision<'a> {
    pub render: LiveRender<'a>,
    pub past: Past,
    pub terms: Terms,
}

/// No option is taken and then passed over in silence.
async fn check_options(run: &ReleaseRun<'_>) -> Result<()> {
    let (spec, helm) = (run.spec(), &run.workspace.helm);
    if spec.server_side == Some(true) && !helm.is_v4().await? {
        return Err(Failure::invalid(
            "serverSide (--server-side) needs Helm 4, and this is Helm 3",
            "use Helm 4, or leave it unset",
        ));
    }
    if !spec.waits() && (spec.wait_for_jobs || spec.wait_strategy == Some(WaitStrategy::Legacy)) {
        run.progress().warn("waitForJobs and waitStrategy do nothing while wait is false");
    } else if spec.wait_strategy == Some(WaitStrategy::Watcher) && !helm.is_v4().await? {
        run.progress().warn("waitStrategy Watcher needs Helm 4; Helm 3 waits in the Legacy way");
    }
    Ok(())
}

/// Loads the inputs, once the release is known to be ours to change.
pub async fn load_inputs<'a>(run: &ReleaseRun<'a>, history: &History) -> Result<Inputs<'a>> {
    if let Err(refusal) = owner::check(run, history).await {
        // By this the operator tells whether the release may be handed over.
        if run.request().is_some() && run.spec().chart.likely_name().is_empty() {
            let inputs = Box::pin(Inputs::load(run.workspace, run.declared, Installed::default())).await;
            run.report().chart = inputs.ok().map(|inputs| inputs.chart.info.clone());
        }
        return Err(refusal);
    }
    check_options(run).await?;
    // A tenant's revision must not choose the chart's version.
    let own = history.last_own(run.target).await.map(|(_, body)| body).filter(|_| history.live().is_some());
    let chart = own.as_ref().map(|body| (&*body.chart.metadata.name, &*body.chart.metadata.version));
    let installed =
        Installed { chart: chart.or(history.installed_chart()), commit: history.installed_commit() };
    let inputs = Inputs::load(run.workspace, run.declared, installed).await?;
    secrets::learn(run, history, Some(&inputs.values)).await;
    run.report().chart = Some(inputs.chart.info.clone());
    owner::check_chart(run, history, &inputs.chart.info.name)?;
    Ok(inputs)
}

/// The labels that say which commit the chart is from. They are no change that needs approval.
pub fn commit_labels(inputs: &Inputs<'_>) -> LabelChanges<'static> {
    let commit = Some(inputs.chart.info.commit.clone()).filter(|commit| !commit.is_empty());
    [(COMMIT_LABEL, commit), (GIT_SOURCE_LABEL, git::request_of(&inputs.declared.chart.spec.chart))].into()
}

/// Whether the deployed revision was made from these inputs.
pub async fn is_current(inputs: &Inputs<'_>, history: &History) -> Result<bool> {
    let keeps_method =
        inputs.declared.chart.spec.server_side.is_none_or(|it| it == history.body.uses_server_side_apply());
    let Some(found) = history.completed_inputs().filter(|_| keeps_method) else { return Ok(false) };
    let wanted = |effect: Option<&str>| state::inputs_label(history.revision(), &inputs.digest(), effect);
    if !inputs.chain.has_exec() || !found.starts_with(&wanted(None)) {
        return Ok(found == wanted(None));
    }
    // A program can read anything, so only running it tells. A strict lock may refuse here, as it would later.
    let has_same_effect = async |documents| {
        let processed = inputs.chain.run(documents, inputs.workspace).await?;
        Ok(found == wanted(processed.effect.as_deref()))
    };
    let from_helm = inputs.dry_run(true).await?;
    if !inputs.may_have_wrong_ending(&from_helm) {
        return has_same_effect(from_helm).await;
    }
    let mut restored = from_helm.clone();
    inputs.restore(&mut restored, true).await?;
    let is_as_given = restored.iter().map(Document::value).eq(from_helm.iter().map(Document::value));
    // A stored label may be of the program's effect on the endings that Helm 4 gives.
    Ok(has_same_effect(restored).await? || !is_as_given && has_same_effect(from_helm).await == Ok(true))
}

/// The hook events of an operation, unless hooks are switched off.
pub fn events(run: &ReleaseRun<'_>, around: [Event; 2]) -> Vec<Event> {
    if run.spec().runs_chart_hooks() { around.into() } else { Vec::new() }
}

impl<'a> NextRevision<'a> {
    pub async fn new(run: &ReleaseRun<'a>, inputs: Inputs<'a>, history: &History) -> Result<Self> {
        let (past, terms) = Self::basis(run, history).await?;
        let render = LiveRender::new(inputs, run.target, terms.operation == Operation::Upgrade).await?;
        Ok(Self { render, past, terms })
    }

    /// For another try at the same objects, after a revision that failed for a passing cause.
    pub async fn follow(&mut self, run: &ReleaseRun<'_>, history: &History) -> Result<()> {
        (self.past, self.terms) = Self::basis(run, history).await?;
        Ok(())
    }

    async fn basis(run: &ReleaseRun<'_>, history: &History) -> Result<(Past, Terms)> {
        let state = State::of(history);
        let is_upgrade = state.is_upgraded_next();
        // What helm compares an upgrade with.
        let base = history.deployed().or(history.live()).filter(|_| is_upgrade);
        let mut past = history.past(run.target, history.in_effect(), base).await?;
        observe::recall_deferred(run, history, &mut past).await?;
        if let Some(Revision { record, is_foreign: true, .. }) = &past.base {
            let rollback = if run.spec().on_failure == OnFailure::Rollback {
                ", and a failure is not rolled back to it"
            } else {
                ""
            };
            run.progress().warn(format!(
                "revision {} is not known to be job-runner's, so of the objects that it lists, only those marked as \
                 this release's are removed{rollback}; {TRUST_ADVICE}",
                record.revision
            ));
        }
        let (operation, around, dry_run_scope) = match is_upgrade {
            true => (Operation::Upgrade, [Event::PreUpgrade, Event::PostUpgrade], DryRunScope::Everything),
            false => (Operation::Install, [Event::PreInstall, Event::PostInstall], DryRunScope::Updates),
        };
        // A release keeps the way it was first applied, as it does under plain helm.
        let as_before = state == State::Absent || history.body.uses_server_side_apply();
        let is_server_side = run.workspace.helm.is_v4().await? && run.spec().server_side.unwrap_or(as_before);
        // Tests are judged with the rest, so that a refusal comes before any write.
        let events = events(run, around).into_iter().chain(run.spec().test.then_some(Event::Test)).collect();
        let terms = Terms {
            operation,
            events,
            is_retry: state.has_failed() || history.ends_in_unfinished_run(),
            follows_all_hooks: !state.has_failed() && history.ends_in_unfinished_run(),
            is_server_side,
            dry_run_scope,
            ..Terms::default()
        };
        Ok((past, terms))
    }

    pub async fn intent(&self, run: &ReleaseRun<'_>, mut rendered: Rendered) -> Result<Intent<'_>> {
        let has_kept_hook =
            generated::keep_in(&mut rendered, run, &self.render, &self.terms, &self.past).await?;
        let Rendered { objects, hooks, definitions, lacks_lookups, .. } = rendered;
        let may_generate =
            has_kept_hook || self.terms.is_retry && hooks.iter().any(Document::is_secret_or_config_map);
        let hooks_again = if may_generate { self.render.hooks_again().await } else { Vec::new() };
        // What `lookup` would have kept is rendered anew, and the server might reject that.
        let dry_run_scope = if lacks_lookups { DryRunScope::Nothing } else { self.terms.dry_run_scope };
        Ok(Intent {
            objects,
            hooks,
            definitions,
            hooks_again,
            ..Intent::new(Terms { dry_run_scope, ..self.terms.clone() }, &self.past)
        })
    }
}
