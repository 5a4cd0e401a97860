//! Bringing a release to its declared state.

use std::time::Instant;

use helm_job_api::{Reason, chart::OnFailure};
use job_runner_core::{
    Failure, Result,
    formats::manifest::{Event, ObjectId},
    plan::{
        effects::{Intent, Operation, Owner, Role, Subject, Terms},
        guards::Judged,
    },
    record::{History, LabelChanges, has_labels, state},
};

use super::{
    approval::{self, Basis, Gate},
    rollback,
};
use crate::{
    diagnose, export, observe, owner,
    planning::revision::{self, NextRevision},
    run::Done,
    transaction::{self, Attempt, Pass, Writer},
};

/// Each further pass follows new CRDs, an amended record or a skipped hook, so real charts need at most three.
const PASSES: usize = 5;
/// Each leaves a failed revision.
const PASSING_FAILURES: usize = 4;

/// What was learnt from the render that helm was given.
#[derive(Default)]
struct Deployed {
    /// What the post-renderers changed, for the inputs label.
    effect: Option<String>,
    /// The objects that were there before and were not the release's, or were no longer.
    taken_over: Vec<ObjectId>,
    /// The Secrets that were kept with a claim, and that the revision has again.
    kept_secrets: Vec<Subject>,
    /// After a passing failure: the history with that revision.
    retried_after: Option<History>,
}

/// Sets the report's chart, revision and counts. Makes no revision and runs no script if the inputs are
/// those of the deployed revision, unless `force`. The export is written either way.
pub async fn apply(writer: &Writer<'_>, force: bool) -> Result<Done> {
    let basis = match approval::of_apply(writer, force).await? {
        Gate::Closed(planned) => return Ok(planned),
        Gate::Open(basis) => basis,
    };
    let done = converge(writer, force, basis).await?;
    transaction::export(writer, &export::declared(writer.run).await?).await?;
    Ok(done)
}

async fn converge(writer: &Writer<'_>, force: bool, basis: Option<Basis>) -> Result<Done> {
    let (run, spec) = (writer.run, writer.run.spec());
    let unchanged = |history: &History| {
        Done(Reason::Unchanged, format!("{run} is up to date at revision {}", history.revision()))
    };
    // Most runs change nothing, and they take no Lease.
    let seen = run.first_history().await?;
    let mut inputs = revision::load_inputs(run, &seen).await?;
    let mut is_current = !force && revision::is_current(&inputs, &seen).await?;
    let is_labelled = |record| {
        has_labels(record, &owner::labels(run, &seen))
            && has_labels(record, &revision::commit_labels(&inputs))
            && seen.body.ignored_fields == run.ignored_fields_to_note()
    };
    if is_current && seen.last().is_some_and(is_labelled) {
        return Ok(unchanged(&seen));
    }
    if spec.release.create_namespace && !spec.pre_install.is_empty() {
        writer.create_namespace().await?;
    }
    let history = transaction::lock_and_recover(writer).await?;
    if history.records != seen.records {
        inputs = revision::load_inputs(run, &history).await?;
        is_current = !force && revision::is_current(&inputs, &history).await?;
    }
    basis.map_or(Ok(()), |basis| basis.confirm(run, &inputs, &history))?;
    let (labels, of_commit) = (owner::labels(run, &history), revision::commit_labels(&inputs));
    if let Some(record) = history.last().filter(|_| is_current) {
        transaction::seal_commit(writer, &of_commit).await?;
        transaction::set_labels(writer, record, &labels.into_iter().chain(of_commit).collect()).await?;
        transaction::note_ignored_fields(writer, &history).await?;
        return Ok(unchanged(&history));
    }

    let chart = format!("{} {}", inputs.chart.info.name, inputs.chart.info.version);
    let is_upgrade = state::State::of(&history).is_upgraded_next();
    run.progress()
        .note(format!("{} {run} with {chart}", if is_upgrade { "upgrading" } else { "installing" }));
    transaction::script(writer, "preInstall", &spec.pre_install).await?;
    let (mut next, mut deployed) = (NextRevision::new(run, inputs, &history).await?, Deployed::default());
    if let Err(failure) = deploy_and_test(writer, &mut next, &history, &labels, &mut deployed).await {
        return Err(after_failure(writer, failure, &next, &history, &labels, deployed).await);
    }
    transaction::take_back(writer, &deployed.kept_secrets).await;
    let history = deployed.retried_after.unwrap_or(history);
    let revision = history.revision() + 1;
    let label = state::inputs_label(revision, &next.render.inputs.digest(), deployed.effect.as_deref());
    transaction::complete(writer, &history, &label, of_commit, next.render.crd_folder()).await?;
    Ok(match is_upgrade {
        true => Done(Reason::Upgraded, format!("upgraded {run} to {chart}, revision {revision}")),
        false => Done(Reason::Installed, format!("installed {chart} as {run}, revision {revision}")),
    })
}

async fn deploy_and_test(
    writer: &Writer<'_>,
    next: &mut NextRevision<'_>,
    history: &History,
    labels: &LabelChanges<'_>,
    deployed: &mut Deployed,
) -> Result<()> {
    deploy(writer, next, history, labels, deployed).await?;
    if writer.run.spec().test {
        test(writer).await?;
    }
    transaction::script(writer, "postInstall", &writer.run.spec().post_install).await
}

fn taken_over_by(judged: &Judged) -> Vec<ObjectId> {
    let found = judged
        .rows()
        .iter()
        .map(|row| &row.subject)
        .filter(|it| it.role == Role::Object && it.live.is_some());
    let taken_over = found.filter(|subject| subject.owner != Owner::Own || subject.previous().is_empty());
    taken_over.map(|subject| subject.id.clone()).collect()
}

/// Installs or upgrades. Helm runs again only when its first render could not be right, or after a passing failure.
async fn deploy(
    writer: &Writer<'_>,
    next: &mut NextRevision<'_>,
    history: &History,
    labels: &LabelChanges<'_>,
    deployed: &mut Deployed,
) -> Result<()> {
    let run = writer.run;
    if let Some(ahead) = next.render.before_helm().await? {
        transaction::deploy_definitions(
            writer,
            history,
            &observe::clear(run, &next.intent(run, ahead).await?).await?,
        )
        .await?;
    }
    let (deadline, mut passes, mut failures) = (Instant::now() + run.spec().step_timeout(), 0, 0);
    let mut repeated: Option<String> = None;
    while passes < PASSES {
        let Deployed { effect, taken_over, kept_secrets, retried_after } = deployed;
        let history = retried_after.as_ref().unwrap_or(history);
        let judge = async |documents| {
            let mut rendered = next.render.finish(documents).await?;
            let is_ahead = rendered.is_ahead;
            (run.report().images_pinned, *effect) = (rendered.images_pinned, rendered.effect.take());
            let judged = observe::clear(run, &next.intent(run, rendered).await?).await?;
            if is_ahead {
                return transaction::deploy_definitions(writer, history, &judged).await.map(|()| None);
            }
            if repeated.is_none() {
                *taken_over = taken_over_by(&judged);
            }
            *kept_secrets = judged
                .rows()
                .iter()
                .filter(|row| row.is_kept_secret_again())
                .map(|row| row.subject.clone())
                .collect();
            Ok(Some(judged))
        };
        let attempt = Attempt {
            render: &next.render,
            terms: &next.terms,
            history,
            past: &next.past,
            labels,
            deadline,
            repeated: repeated.as_deref(),
        };
        match transaction::deploy(writer, attempt, judge).await? {
            Pass::Written => return Ok(()),
            Pass::Again { skipping } => {
                passes += 1;
                if !skipping.is_empty() {
                    next.render.skip_hooks(skipping)?;
                }
            }
            Pass::FailedInPassing { failure, .. } if failures == PASSING_FAILURES => return Err(failure),
            Pass::FailedInPassing { rendered, .. } => {
                (passes, failures, repeated) = (0, failures + 1, Some(rendered));
                next.follow(run, retried_after.insert(run.history().await?)).await?;
            }
        }
    }
    Err(Failure::new(
        Reason::RenderFailed,
        "the chart renders further CRDs each time",
        "give its CRDs fixed names",
    ))
}

async fn test(writer: &Writer<'_>) -> Result<()> {
    let run = writer.run;
    run.progress().note("running the chart's tests");
    let history = run.history().await?;
    let past = history.past(run.target, Vec::from_iter(history.last()), history.last()).await?;
    let Some(newest) = &past.base else { return Ok(()) };
    if newest.is_foreign {
        return Err(transaction::rewritten(run, format!("revision {}", newest.record.revision)));
    }
    let terms = Terms { operation: Operation::Test, events: vec![Event::Test], ..Terms::default() };
    let intent = Intent { hooks: newest.hook_documents(), ..Intent::new(terms, &past) };
    transaction::test(writer, newest, &observe::clear(run, &intent).await?).await
}

/// Finds the cause under a failure, and rolls back if that is asked for.
async fn after_failure(
    writer: &Writer<'_>,
    failure: Failure,
    next: &NextRevision<'_>,
    before: &History,
    labels: &LabelChanges<'_>,
    deployed: Deployed,
) -> Failure {
    let run = writer.run;
    if matches!(failure.reason, Reason::ReleaseBusy | Reason::Interrupted | Reason::Superseded) {
        return failure;
    }
    let Some(after) = run.history().await.ok().filter(|after| after.revision() != before.revision()) else {
        return failure;
    };
    // Registers the Secrets among Helm 3's hooks, which may have been generated anew since we saw them.
    after.body.hooks();
    let failure = match failure.reason {
        Reason::HookFailed | Reason::TestFailed => {
            diagnose::explain_hook(run, failure, &after, &writer.hook_logs).await
        }
        Reason::NotReady => diagnose::explain_wait(run, failure, &after).await,
        _ => failure,
    };
    if run.spec().on_failure != OnFailure::Rollback {
        return failure;
    }
    let Some(good) = rollback::last_good(run, before, &after).await else { return failure };
    match rollback::after_failure(writer, next, good, &after, labels, deployed.taken_over).await {
        Ok(()) => {
            let context = format!("rolled back to revision {good} after {}", failure.reason);
            Failure { reason: Reason::RolledBack, ..failure.within(context) }
        }
        Err(second) => {
            failure.with_detail(&format!("the rollback to revision {good} failed too: {}", second.message))
        }
    }
}
