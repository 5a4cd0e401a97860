//! Carrying out an install or an upgrade: its scripts, helm, its tests and its export.

use std::{cell::OnceCell, rc::Rc, time::Instant};

use helm_job_api::{
    Reason,
    chart::OnFailure,
    names::{ROLLBACK_DUE_ANNOTATION, WAIT_DUE_ANNOTATION},
};
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    formats::manifest::{Event, ObjectId},
    plan::{
        Plan, Script,
        effects::{Intent, Operation, Owner, Role, Terms},
        guards::Ruling,
    },
    record::{History, LabelChanges, RollbackDue, state},
};
use serde_json::json;

use super::{
    admission, correction,
    deploy::{self, Attempt, Given, Pass, RenderAgain},
    helm_runs, preparation, preserving,
    record_watch::{self, Reads},
    records, retain, rollback, scripts, seals, waiting,
    writer::Writer,
};
use crate::{
    cluster::Change,
    diagnose, export, owner,
    planning::correction::Correction,
    planning::{
        self,
        revision::{self, NextRevision},
        rollback::Rollback,
    },
    run::Done,
};

/// Each further render follows new CRDs, an amended record or a skipped hook, so real charts need at most three.
const MOST_RENDERS: usize = 5;
/// Each leaves a failed revision.
const MOST_PASSING_FAILURES: usize = 4;

/// What is known of the helms that have run.
#[derive(Default)]
struct Deployed {
    /// To the last of them.
    given: Option<Given>,
    /// The objects that were there before and were not the release's, or were no longer.
    taken_over: Vec<ObjectId>,
    /// After a passing failure: the history with that revision.
    retried_after: Option<History>,
}

/// For a release whose deployed revision is the wanted one. `is_export_listed`: the plan showed the Secret itself.
pub(super) async fn relabel(
    writer: &Writer<'_>,
    history: &History,
    labels: &LabelChanges,
    is_export_listed: bool,
) -> Result<()> {
    seals::seal_what_is_there(writer).await?;
    seals::seal_commit(writer, labels).await?;
    if let Some(record) = history.last() {
        records::set_labels(writer, record, labels).await?;
    }
    preserving::note_ignored_fields(writer, history).await?;
    let admitted = admission::admit_export(writer, export::declared(writer.run).await?, is_export_listed)?;
    correction::write_export(writer, &admitted).await
}

/// The same where objects are missing. They are made again, and waited for as helm would.
pub(super) async fn put_back(
    writer: &Writer<'_>,
    history: &History,
    missing: &Correction,
    labels: &LabelChanges,
) -> Result<()> {
    let admitted = correction::correct(writer, missing).await?;
    let note_wait = async |is_due: bool| {
        let patch = json!({"metadata": {"annotations": {WAIT_DUE_ANNOTATION: is_due.then_some("true")}}});
        writer.write(&records::address(writer.run, history.revision()), Change::Merge(&patch)).await.map(drop)
    };
    // The next run finds nothing missing, and must not take that for success.
    let is_resumed = history.body.is_wait_due;
    let all = if is_resumed { history.body.objects()? } else { Vec::new() };
    let awaited = waiting::awaited_when_put_back(writer.run, admitted.documents(false).chain(&all)).await;
    if !awaited.is_empty() && !is_resumed {
        note_wait(true).await?;
    }
    waiting::await_objects(writer.run, &admitted, &awaited).await?;
    if !awaited.is_empty() || is_resumed {
        note_wait(false).await?;
    }
    relabel(writer, history, labels, false).await
}

pub(super) async fn apply(
    writer: &Writer<'_>,
    history: &History,
    plan: &Plan,
    next: &mut NextRevision<'_>,
) -> Result<Done> {
    let run = writer.run;
    let info = &next.render.inputs.chart.info;
    let chart = format!("{} {}", info.name, info.version);
    let is_upgrade = plan.operation == Some(Operation::Upgrade);
    run.progress()
        .note(format!("{} {run} with {chart}", if is_upgrade { "upgrading" } else { "installing" }));
    if plan.script(Script::PreInstall).is_some() {
        next.foresee(run, history, plan).await?;
        if plan.creates_namespace() {
            writer.create_namespace().await?;
            deploy::lock_new_namespace(writer, history).await?;
        }
        scripts::run(writer, plan, Script::PreInstall).await?;
    }
    let taken_over = history.body.rollback_due.clone().unwrap_or_default().taken_over;
    let mut deployed = Deployed { taken_over, ..Deployed::default() };
    if let Err(failure) = deploy_and_test(writer, history, plan, next, &mut deployed).await {
        next.learn_looked_up(run, history).await;
        return Err(Box::pin(after_failure(writer, failure, next, history, deployed)).await);
    }
    let Given { admitted, effect } = deployed.given.expect("helm has succeeded with a render");
    retain::take_back(writer, &admitted).await;
    let before = deployed.retried_after.as_ref().unwrap_or(history);
    let revision = before.revision() + 1;
    let inputs = &next.render.inputs;
    let label = state::inputs_label(revision, &inputs.digest(), effect.as_deref());
    records::complete(writer, before, &label, revision::commit_labels(inputs), next.render.crd_folder())
        .await?;
    correction::write_export(writer, &admission::admit_export(writer, export::declared(run).await?, false)?)
        .await?;
    Ok(match is_upgrade {
        true => Done(Reason::Upgraded, format!("upgraded {run} to {chart}, revision {revision}")),
        false => Done(Reason::Installed, format!("installed {chart} as {run}, revision {revision}")),
    })
}

async fn deploy_and_test(
    writer: &Writer<'_>,
    history: &History,
    plan: &Plan,
    next: &mut NextRevision<'_>,
    deployed: &mut Deployed,
) -> Result<()> {
    Box::pin(deploy(writer, history, plan, next, deployed)).await?;
    if writer.run.spec().test {
        Box::pin(test(writer)).await?;
    }
    scripts::run(writer, plan, Script::PostInstall).await
}

fn taken_over_by(ruling: &Ruling) -> impl Iterator<Item = ObjectId> {
    let found = ruling
        .rows()
        .iter()
        .map(|row| &row.subject)
        .filter(|it| it.role == Role::Object && it.live.is_some());
    found
        .filter(|it| it.owner != Owner::Own || it.base.is_none() && it.others.is_empty())
        .map(|it| it.id.clone())
}

/// Whether a line about a hook shows that it makes none for an install or an upgrade, as that of a test does.
fn is_of_other_event(line: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
    has(&["sh/hook-", "test", "delete", "rollback"]) && !has(&["install", "upgrade", "{{"])
}

/// Installs or upgrades. Helm runs again only when its first render could not be right, or after a passing failure.
async fn deploy(
    writer: &Writer<'_>,
    first_history: &History,
    plan: &Plan,
    next: &mut NextRevision<'_>,
    deployed: &mut Deployed,
) -> Result<()> {
    let run = writer.run;
    let labels = &owner::labels(run, first_history);
    let deadline = Instant::now() + run.spec().step_timeout();
    next.render.forget_renders();
    next.render.pin_hook_images().await?;
    // Helm 4 shows us its hooks, so a wrong guess costs only another render.
    let is_v4 = run.workspace.helm.is_v4().await?;
    let may_be_hook = |line: &str| line.contains("sh/hook") && !(is_v4 && is_of_other_event(line));
    let mut has_pauses = !run.spec().recreate.is_empty()
        || run.spec().runs_chart_hooks() && next.render.inputs.may_have_line(may_be_hook);
    if let Some(ahead) = next.render.before_helm().await? {
        let attempt = Attempt {
            writer,
            plan,
            next,
            history: first_history,
            labels,
            deadline,
            repeated: None,
            has_pauses,
        };
        attempt.deploy_definitions(&next.intent(run, ahead).await?).await?;
    }
    let mut repeated = next.repeat_kept_values(run).await?;
    let mut renders = 0;
    let mut passing_failures = 0;
    while renders < MOST_RENDERS {
        let history = deployed.retried_after.as_ref().unwrap_or(first_history);
        let attempt = Attempt {
            writer,
            plan,
            next,
            history,
            labels,
            deadline,
            repeated: repeated.as_deref(),
            has_pauses,
        };
        let given = OnceCell::new();
        let pass = attempt.run(&given).await;
        deployed.given = given.into_inner();
        if let Some(given) = deployed.given.as_ref().filter(|_| passing_failures == 0) {
            deployed.taken_over.extend(taken_over_by(&given.admitted));
        }
        match pass? {
            Pass::Written => return Ok(()),
            Pass::RenderAgain(RenderAgain::After(rival)) => writer.reservations.outwait(run, rival).await?,
            Pass::RenderAgain(RenderAgain::WithPauses) => has_pauses = true,
            Pass::RenderAgain(RenderAgain::AsItIs) => renders += 1,
            Pass::RenderAgain(RenderAgain::WithoutHooks(hooks)) => {
                renders += 1;
                next.render.skip_hooks(hooks)?;
            }
            Pass::FailedInPassing { failure, .. } if passing_failures == MOST_PASSING_FAILURES => {
                return Err(failure);
            }
            Pass::FailedInPassing { rendered, .. } => {
                renders = 0;
                passing_failures += 1;
                repeated = Some(rendered);
                let after = run.history().await?;
                next.follow(run, &after, after.revision() > history.revision()).await?;
                deployed.retried_after = Some(after);
            }
        }
    }
    Err(Failure::new(
        Reason::RenderFailed,
        "the chart renders further CRDs each time",
        "give its CRDs fixed names",
    ))
}

/// Runs the tests of the newest revision.
async fn test(writer: &Writer<'_>) -> Result<()> {
    let run = writer.run;
    run.progress().note("running the chart's tests");
    let history = run.history().await?;
    let past = history.past(run.target, Vec::from_iter(history.last()), history.last()).await?;
    let Some(newest) = &past.base else { return Ok(()) };
    if newest.is_foreign {
        return Err(record_watch::rewritten(run, format!("revision {}", newest.record.revision)));
    }
    let terms = Terms { operation: Operation::Test, events: vec![Event::Test], ..Terms::default() };
    let intent = Intent { hooks: newest.hook_documents(), ..Intent::new(terms, &past) };
    let admitted = Rc::new(admission::admit(writer, &intent).await?);
    writer.warn_of(&admitted);
    retain::retain(writer, &admitted).await?;
    rollback::ready_stored_hooks(writer, newest, &admitted).await?;
    preparation::without_pauses(writer, &admitted).await?;
    let command = run.workspace.helm.writing_command(&writer.access, &["test"], run.chart());
    let Some(Failure { message, kind, hint, .. }) =
        helm_runs::run_on_stored(writer, command, Reads::Newest, &admitted, None).await?
    else {
        return Ok(());
    };
    let failure = Failure::new(Reason::TestFailed, message, "correct what the test found and apply again");
    Err(match kind {
        Kind::HookRunning | Kind::HookNotGone => Failure { hint, kind, ..failure },
        Kind::TimedOut => failure.of_kind(kind),
        _ => failure,
    })
}

/// Leaves word that the next run is to roll back if it fails too.
async fn note_rollback_due(writer: &Writer<'_>, revision: u32, taken_over: Vec<ObjectId>) {
    let note = json!(RollbackDue { taken_over }).to_string();
    let patch = json!({"metadata": {"annotations": {ROLLBACK_DUE_ANNOTATION: note}}});
    if let Err(failure) = writer.write(&records::address(writer.run, revision), Change::Merge(&patch)).await {
        writer
            .run
            .progress()
            .warn(format!("revision {revision} will not be rolled back: {}", failure.message));
    }
}

/// Finds the cause under a failure, and rolls back if that is asked for.
async fn after_failure(
    writer: &Writer<'_>,
    failure: Failure,
    next: &NextRevision<'_>,
    before: &History,
    deployed: Deployed,
) -> Failure {
    let Deployed { taken_over, retried_after, .. } = deployed;
    let run = writer.run;
    let rolls_back = run.spec().on_failure == OnFailure::Rollback;
    let is_busy = failure.reason == Reason::ReleaseBusy && failure.kind != Kind::NotAsPlanned;
    if is_busy || failure.reason == Reason::Interrupted {
        return failure;
    }
    let Some(after) = run.history().await.ok().filter(|after| after.revision() != before.revision()) else {
        return failure;
    };
    if rolls_back && after.revision() > retried_after.as_ref().unwrap_or(before).revision() + 1 {
        let newest = after.revision();
        return failure.with_detail(&format!(
            "nothing is rolled back, as another helm has made revision {newest} since"
        ));
    }
    if failure.reason == Reason::Superseded {
        if rolls_back {
            note_rollback_due(writer, after.revision(), taken_over).await;
        }
        return failure;
    }
    // Registers the Secrets among Helm 3's hooks, which may have been generated anew since we saw them.
    after.body.hooks();
    let failure = diagnose::explain(run, failure, &after, &writer.hook_logs).await;
    if !rolls_back {
        return failure;
    }
    let Some(good) = planning::rollback::last_good(run, before, &after).await else { return failure };
    let earlier: Vec<_> = next.past.revisions().map(|revision| revision.record.revision).collect();
    let rolled_back = async {
        let rollback = Rollback::after_failure(run, &after, good, &earlier, taken_over).await?;
        rollback::roll_back(writer, &after, &rollback).await.map(drop)
    };
    planning::rollback::explained(failure, good, rolled_back.await)
}
