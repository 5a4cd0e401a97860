//! The next revision of a release.

use std::time::{Duration, Instant};

use helm_job_api::{
    Reason,
    chart::{OnFailure, WaitStrategy},
    names::{COMMIT_LABEL, GIT_SOURCE_LABEL},
    report::ChartInfo,
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::manifest::{self, Document, Event},
    plan::{
        Deed, ObjectStep, Plan, Step,
        effects::{DryRunScope, Intent, Operation, Terms},
        pre_install,
    },
    record::{
        Body, History, InstalledCommit, LabelChanges, Past, Record, Revision, label_changes, size,
        state::{self, State},
    },
};

use super::{
    generated,
    listing::{self, Position},
};
use crate::{
    export, observe, owner,
    render::{Inputs, LiveRender, Rendered, Situation},
    run::ReleaseRun,
    secrets,
    source::{Installed, git},
    trust::TRUST_ADVICE,
};

pub struct NextRevision<'a> {
    pub render: LiveRender<'a>,
    pub past: Past,
    pub terms: Terms,
    /// The documents that the plan lists, and when they were rendered.
    pub(super) listed: Option<(Vec<Document>, Instant)>,
}

/// A template may give the time to the second.
const BETWEEN_RENDERS: Duration = Duration::from_secs(1);
/// How often a chart is rendered again whose random values may well come out the same twice.
const RENDERS_FOR_CHANCE: usize = 12;
const PARTIAL_PLAN: &str = "the chart's templates need `lookup`, and cannot be rendered until its CRDs are served and no \
    revision is pending; this plan leaves their objects out, and with approval: Manual a second plan follows";

fn has_unfinished_revision(history: &History) -> bool {
    history.last().is_some_and(|record| record.status.is_unfinished())
}

pub(super) fn situation(history: &History) -> Situation {
    let is_upgrade = State::of(history).is_upgraded_next();
    Situation { is_upgrade, has_unfinished_revision: has_unfinished_revision(history) }
}

/// No option is taken and then passed over in silence.
async fn check_options(run: &ReleaseRun<'_>) -> Result<()> {
    let (spec, helm) = (run.spec(), &run.workspace.helm);
    if spec.server_side == Some(true) && !helm.is_v4().await? {
        return Err(Failure::invalid(
            "server-side apply needs Helm 4, and this is Helm 3",
            "use Helm 4, or leave serverSide (--server-side) unset",
        ));
    }
    if !spec.waits() && (spec.wait_for_jobs || spec.wait_strategy == Some(WaitStrategy::Legacy)) {
        run.progress().warn("waitForJobs and waitStrategy do nothing while wait is false");
    } else if spec.wait_strategy == Some(WaitStrategy::Watcher) && !helm.is_v4().await? {
        run.progress().warn("waitStrategy Watcher needs Helm 4; Helm 3 waits in the Legacy way");
    }
    Ok(())
}

/// The version that `upgradePolicy: Newest` has found, if the dependencies have not had their turn since it came.
fn uncleared_version(
    run: &ReleaseRun<'_>,
    found: &ChartInfo,
    installed: Installed<'_>,
    is_new: bool,
) -> Option<String> {
    let cleared = match run.request() {
        Some(request) => request.cleared_version.as_deref()?,
        None => run.declared.first_version.as_deref().filter(|_| is_new)?,
    };
    let deployed = installed.commit.map(|it| it.commit).or(installed.chart.map(|(_, version)| version))?;
    let found = found.followed_version();
    (found != cleared && found != deployed).then(|| found.into())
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
    let own = history.last_deployed_own(run.target).await;
    let chart = own.as_ref().map(|body| (&*body.chart.metadata.name, &*body.chart.metadata.version));
    let mut installed = Installed { chart, commit: history.installed_commit(), stays: false };
    let mut inputs = Inputs::load(run.workspace, run.declared, installed).await?;
    let (name, request) = (inputs.chart.info.name.clone(), git::request_of(&run.spec().chart));
    let cleared = run.request().and_then(|it| it.cleared_version.as_deref()).filter(|it| !it.is_empty());
    let cleared = cleared.or(run.declared.first_version.as_deref());
    // A first install starts where its dependencies are.
    if let Some(cleared) = cleared.filter(|_| history.all_deployed().is_empty()) {
        match request.as_deref() {
            Some(request) => installed.commit = Some(InstalledCommit { commit: cleared, request }),
            None => installed.chart = Some((&name, cleared)),
        }
    }
    if let Some(newer) =
        uncleared_version(run, &inputs.chart.info, installed, history.all_deployed().is_empty())
    {
        inputs = Box::pin(Inputs::load(run.workspace, run.declared, Installed { stays: true, ..installed }))
            .await?;
        // The spec itself may ask for another version than the installed one.
        if inputs.chart.info.followed_version() != newer {
            run.progress().note(format!("{newer} is held back, until it is this release's turn to take it"));
            run.report().following.held_back = if run.request().is_some() { newer } else { String::new() };
        }
    }
    secrets::learn(run, history, Some(&inputs.values)).await;
    run.report().chart = Some(inputs.chart.info.clone());
    owner::check_chart(run, history, &inputs.chart.info.name)?;
    Ok(inputs)
}

/// The labels of the newest record that the run would change. The command line cannot tell which the operator sets.
pub(super) fn label_step(run: &ReleaseRun<'_>, history: &History) -> Option<Step> {
    let record = history.live().filter(|_| !run.stands_in.get() && !run.declared.is_from_cluster)?;
    let mut labels: LabelChanges = owner::labels(run, history);
    labels.retain(|key, value| record.label(key) != value.as_deref());
    (!labels.is_empty()).then_some(Step::SetLabels(labels))
}

/// The labels that say which commit the chart is from. They are no change that needs approval.
pub fn commit_labels(inputs: &Inputs<'_>) -> LabelChanges {
    let commit = Some(inputs.chart.info.commit.clone()).filter(|commit| !commit.is_empty());
    label_changes([
        (COMMIT_LABEL, commit),
        (GIT_SOURCE_LABEL, git::request_of(&inputs.declared.chart.spec.chart)),
    ])
}

/// As [`is_current`], as far as can be told without running a post-renderer.
pub(super) fn seems_current(inputs: &Inputs<'_>, history: &History) -> bool {
    let wanted = state::inputs_label(history.revision(), &inputs.digest(), None);
    history.completed_inputs().is_some_and(|found| found.starts_with(&wanted))
}

/// Whether the deployed revision was made from these inputs.
pub async fn is_current(inputs: &Inputs<'_>, history: &History) -> Result<bool> {
    match history.last().filter(|_| history.completed_inputs().is_some()) {
        Some(record) => is_made_from(inputs, record, &history.body).await,
        None => Ok(false),
    }
}

/// The same for the last revision that a whole run has succeeded with, whatever has come after it.
pub(super) async fn is_last_completed(
    run: &ReleaseRun<'_>,
    inputs: &Inputs<'_>,
    history: &History,
) -> Result<bool> {
    let Some(record) = history.records.iter().rfind(|it| it.own_inputs().is_some()) else { return Ok(false) };
    is_made_from(inputs, record, &*history.body_of(run.target, record).await?).await
}

async fn is_made_from(inputs: &Inputs<'_>, record: &Record, body: &Body) -> Result<bool> {
    let keeps_method =
        inputs.declared.chart.spec.server_side.is_none_or(|it| it == body.uses_server_side_apply());
    let Some(found) = record.own_inputs().filter(|_| keeps_method) else { return Ok(false) };
    let wanted = |effect: Option<&str>| state::inputs_label(record.revision, &inputs.digest(), effect);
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
    let is_as_given = restored.iter().map(Document::read).eq(from_helm.iter().map(Document::read));
    // A stored label may be of the program's effect on the endings that Helm 4 gives.
    Ok(has_same_effect(restored).await? || !is_as_given && has_same_effect(from_helm).await == Ok(true))
}

/// The hook events of an operation, unless hooks are switched off.
pub fn events(run: &ReleaseRun<'_>, around: [Event; 2]) -> Vec<Event> {
    if run.spec().runs_chart_hooks() { around.into() } else { Vec::new() }
}

async fn warn_of_missing_namespace(run: &ReleaseRun<'_>, plan: &Plan) {
    let namespace = run.namespace();
    let makes_it = run.spec().release.create_namespace
        || plan.objects().any(|it| it.id.kind == "Namespace" && it.id.name == namespace);
    if !makes_it && matches!(run.target.get_metadata(&Address::namespace(namespace)).await, Ok(None)) {
        run.progress().warn(format!(
            "namespace `{namespace}` does not exist; apply needs it, or release.createNamespace"
        ));
    }
}

/// What an export holds is known only after the revision, so its template is shown.
pub(super) async fn export_step(run: &ReleaseRun<'_>, changes_objects: bool) -> Option<Step> {
    let declared = run.chart().complete_export();
    let is_as_it_is = async || {
        export::declared(run).await.is_ok_and(|it| it.rows().iter().all(|row| ObjectStep::of(row).is_none()))
    };
    let may_change = declared.is_some() && changes_objects || !is_as_it_is().await;
    may_change.then(|| Step::export(run.chart()))
}

/// Whether a line of a template picks at random from few possibilities. Go gives a map's keys in any order.
fn has_few_outcomes(line: &str) -> bool {
    let is_unordered = ["keys ", "| keys", " values ", "(values "].iter().any(|call| line.contains(call));
    let is_drawn = ["shuffle", "randInt"].iter().any(|call| line.contains(call));
    line.contains("{{") && !line.contains("/*") && (is_drawn || is_unordered && !line.contains("sortAlpha"))
}

impl<'a> NextRevision<'a> {
    pub(super) async fn new(run: &ReleaseRun<'a>, inputs: Inputs<'a>, history: &History) -> Result<Self> {
        let (past, terms) = Self::basis(run, history).await?;
        let render = LiveRender::new(inputs, run.target, terms.operation == Operation::Upgrade).await?;
        Ok(Self { render, past, terms, listed: None })
    }

    /// For another try at the same objects, after a failure for a passing cause. Helm 3 would generate new values for
    /// its hooks, so it is held to those in the failed revision.
    pub async fn follow(
        &mut self,
        run: &ReleaseRun<'_>,
        history: &History,
        has_new_record: bool,
    ) -> Result<()> {
        (self.past, self.terms) = Self::basis(run, history).await?;
        if !has_new_record || run.workspace.helm.is_v4().await? {
            return Ok(());
        }
        let hooks = history.body.hook_entries.iter().map(|hook| (hook.path.clone(), hook.manifest.clone()));
        let is_own = history.last().is_some_and(|record| history.is_own(record, &history.body));
        if !is_own {
            let message = format!(
                "revision {} is not known to be job-runner's, so its hooks are not repeated",
                history.revision()
            );
            return Err(Failure::new(Reason::ReleaseBusy, message, "try again"));
        }
        self.render.repeat_hooks(&Vec::from_iter(hooks))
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

    /// Before `preInstall`: learns the chart's Secrets, and refuses what the script cannot mend. It may well make what
    /// a render lacks.
    pub async fn foresee(&self, run: &ReleaseRun<'_>, history: &History, plan: &Plan) -> Result<()> {
        let inputs = &self.render.inputs;
        if self.listed.is_some() && !plan.is_partial {
            return Ok(());
        }
        let preview = async {
            let rendered = self.render.preview(has_unfinished_revision(history)).await;
            if !rendered.as_ref().is_ok_and(|rendered| !rendered.is_partial) {
                Box::pin(inputs.learn_secrets_ahead()).await;
            }
            let rendered = rendered?;
            let mut intent = self.intent(run, rendered).await?;
            intent.terms.is_preview = true;
            observe::rule(run, &intent).await
        };
        match run.progress().setting_warnings_aside(Box::pin(preview)).await.0 {
            Err(failure) if pre_install::outlasts_script(&failure, &run.spec().pre_install) => Err(failure),
            _ => Ok(()),
        }
    }

    /// For a retry on Helm 3, which renders hooks out of our sight. If a hook of the failed run is kept, one render is
    /// given its generated values, and helm is held to that. Gives that render's objects.
    pub async fn repeat_kept_values(&mut self, run: &ReleaseRun<'_>) -> Result<Option<String>> {
        let hooks = self.past.revisions().flat_map(|revision| &revision.hooks);
        let may_keep_one =
            self.terms.is_retry && hooks.map(|hook| &hook.document).any(Document::is_secret_or_config_map);
        if !may_keep_one || !run.spec().runs_chart_hooks() || run.workspace.helm.is_v4().await? {
            return Ok(None);
        }
        // Helm's own render says why.
        let Ok(documents) = self.render.plain().await else { return Ok(None) };
        let mut rendered = Rendered::of(documents);
        if !generated::keep_values_of_hooks(&mut rendered, run, &self.render).await? {
            return Ok(None);
        }
        let by_template = |hook: &Document| Some((hook.source()?.to_owned(), manifest::join([hook])));
        self.render.repeat_hooks(&Vec::from_iter(rendered.hooks.iter().filter_map(by_template)))?;
        Ok(Some(manifest::join(&rendered.objects)))
    }

    /// Before a failure is reported, which may quote what `lookup` read from a Secret.
    pub async fn learn_looked_up(&self, run: &ReleaseRun<'_>, history: &History) {
        Box::pin(self.render.inputs.learn_looked_up(situation(history), run.target)).await;
    }

    pub(super) async fn list(
        &mut self,
        run: &ReleaseRun<'_>,
        history: &History,
        position: Option<Position<'_>>,
        plan: &mut Plan,
    ) -> Result<()> {
        if let Some(record) = history.last().filter(|record| record.status.is_unfinished()) {
            let Record { revision, status, .. } = record;
            run.progress().warn(format!(
                "revision {revision} is {status}; apply would wait for its writer, or repair it"
            ));
        }
        self.render.pin_hook_images().await?;
        let rendered = self.render.preview(has_unfinished_revision(history)).await?;
        self.listed = Some((rendered.all(), Instant::now()));
        run.report().images_pinned = rendered.images_pinned;

        let lacks_lookups = rendered.lacks_lookups;
        plan.is_partial = rendered.is_partial;
        let no_past = Past::default();
        let mut intent = self.intent(run, rendered).await?;
        intent.terms.is_preview = true;
        if plan.is_partial {
            // What it lacks has not been dropped.
            intent.past = &no_past;
            run.progress().warn(PARTIAL_PLAN);
        }
        if !lacks_lookups {
            intent.terms.dry_run_scope = DryRunScope::Everything;
        }
        if let Some(position) = position {
            intent.terms.follows_changes = position.follows_changes().await;
            intent.terms.follows_dependencies =
                intent.terms.follows_changes && !run.declared.needs.is_empty();
        }
        let ruling = observe::rule(run, &intent).await?;
        listing::list(run, &ruling, plan);
        if position.is_some() {
            export::foresee(run, &ruling).await;
        }
        if run.spec().runs_chart_hooks() && !plan.is_partial {
            let before = self.past.base.as_ref().map(Revision::hook_documents).unwrap_or_default();
            plan.add_stored_hooks(&before, &intent.hooks, run.namespace());
        }
        let is_written_crd =
            |it: &&ObjectStep| it.id.kind == "CustomResourceDefinition" && it.deed != Deed::Keep;
        run.report().crds_applied = plan.objects().filter(is_written_crd).count();
        warn_of_missing_namespace(run, plan).await;
        let export_step = export_step(run, plan.has_effect()).await;
        plan.steps.extend(export_step);
        Ok(())
    }

    pub(super) async fn mark_generated(&self, history: &History, plan: &mut Plan) -> Result<()> {
        let Some((first, rendered_at)) = &self.listed else { return Ok(()) };
        let inputs = &self.render.inputs;
        if inputs.chain.has_exec()
            || inputs.may_have_line(|line| line.contains("{{") && line.contains("now"))
            || inputs.chart.has_action_with("now")
        {
            inputs
                .workspace
                .cancellation
                .pause(BETWEEN_RENDERS.saturating_sub(rendered_at.elapsed()))
                .await?;
        }
        let renders = if inputs.may_have_line(has_few_outcomes) { RENDERS_FOR_CHANCE } else { 1 };
        for _ in 0..renders {
            let again = self.render.preview(has_unfinished_revision(history)).await?;
            plan.mark_generated(first, &again.all());
        }
        Ok(())
    }

    /// Refuses a render whose record would not fit.
    pub async fn intent(&self, run: &ReleaseRun<'_>, mut rendered: Rendered) -> Result<Intent<'_>> {
        size::check(&self.render.inputs.chart, &self.render.inputs.values.merged, rendered.stored())?;
        if self.terms.is_retry && run.spec().runs_chart_hooks() && run.workspace.helm.is_v4().await? {
            generated::keep_values_of_hooks(&mut rendered, run, &self.render).await?;
        }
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
