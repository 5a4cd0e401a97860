//! The interval check: drift in live objects, and newer versions of the chart.

use helm_job_api::{
    Reason,
    chart::DriftMode,
    report::{ChartInfo, DriftInfo},
    source::UpgradePolicy,
};
use job_runner_core::{Result, plan::guards::Ruled, record::History};

use super::apply::apply;
use crate::{
    owner,
    planning::{
        Proposal,
        correction::Correction,
        drift::{self, Drift},
        propose, revision,
        unchanged::IfUnchanged,
    },
    run::{Done, ReleaseRun},
    secrets,
    source::{Source, Versions},
    transaction::Transaction,
};

/// Changes nothing, unless `drift.mode` is `Correct` or `upgradePolicy` is `Newest`. A `gate` that is closed fails
/// the run only if it would make a revision.
pub async fn check(transaction: &mut Transaction<'_>, gate: Result<()>) -> Result<Done> {
    let run = transaction.run();
    let spec = run.spec();
    run.compile_health_checks().await?;
    let history = transaction.history().clone();
    if let Some(owner) = owner::stand_in(run, &history).await {
        run.progress().note(format!("{run} is managed by HelmChart `{owner}`, so this only looks"));
    }
    owner::check(run, &history).await?;
    let versions = run.cancellation().unless_requested(versions(run)).await.unwrap_or_else(|failure| {
        run.progress().warn(format!("cannot look for newer versions: {}", failure.message));
        run.report().following.is_unknown = run.request().is_some();
        Versions::default()
    });
    let installed = history.deployed_chart(run.target).await?.unwrap_or_default();
    let differs = match &versions.commit {
        Some(newest) => !history.installed_commit().is_some_and(|it| it.commit.starts_with(newest)),
        None => versions.in_range.as_ref().is_some_and(|version| *version != installed.version),
    };
    let mut has_newer = spec.chart.upgrade_policy == UpgradePolicy::Newest && differs;
    if let Some(hold) = run.declared.hold.as_ref().filter(|hold| has_newer && hold.reason.is_timed_wait()) {
        run.progress().note(format!("a newer version is held back: {}", hold.message));
        has_newer = false;
    }
    // Someone's own `helm rollback` stands until the spec changes, unless drift is to be corrected.
    let applies =
        if history.completed_inputs().is_some() { has_newer } else { spec.drift.mode == DriftMode::Correct };
    let mut applied = None;
    if applies && !run.stands_in.get() {
        gate?;
        applied = Some(Box::pin(apply(transaction, IfUnchanged::LeaveObjects)).await);
    }
    let result = match applied {
        // A tag such as `stable` differs from the version without being newer.
        None | Some(Ok(Done(Reason::Unchanged, _))) => compare(transaction, &history).await,
        Some(result) => result,
    };
    let latest = versions.newest.filter(|_| versions.commit.is_none());
    run.report().chart.get_or_insert(ChartInfo { revision: 0, ..installed }).latest_version =
        latest.unwrap_or_default();
    result
}

async fn versions(run: &ReleaseRun<'_>) -> Result<Versions> {
    let source = Source::open(run.declared, &run.workspace.fetch_context()).await?;
    Ok(source.versions(run.declared).await?.unwrap_or_default())
}

/// How the records differ from what a run leaves, if they do.
fn drift_of_records(history: &History) -> Option<String> {
    Some(match (history.live(), history.all_deployed().len()) {
        _ if history.completed_inputs().is_some() => return None,
        (None, _) => "the release is not installed".into(),
        (_, deployed @ 2..) => format!("{deployed} revisions are deployed, so two helms wrote at once"),
        (Some(last), _) => {
            format!("revision {} ({}) is not one that job-runner completed", last.revision, last.status)
        }
    })
}

async fn compare(transaction: &mut Transaction<'_>, history: &History) -> Result<Done> {
    let run = transaction.run();
    let mode = run.spec().drift.mode;
    let done = |state: &str| Ok(Done(Reason::Unchanged, format!("{run} {state}")));
    let found = |message: String, corrected| {
        run.progress().note(format!("drift: {message}"));
        run.report().drift = Some(DriftInfo { message, corrected });
        done(if corrected { "had drifted and was corrected" } else { "has drifted" })
    };
    if mode == DriftMode::Ignore {
        return done("was not checked for drift");
    }
    if let Some(message) = drift_of_records(history) {
        return found(message, false);
    }
    secrets::learn_without_inputs(run, history).await;
    let missing_crds = drift::missing_crds(run, history).await?;
    let wants_correction = mode == DriftMode::Correct && !run.stands_in.get();
    let mut definitions = Vec::new();
    if wants_correction && !missing_crds.is_empty() {
        definitions =
            drift::crds_named(run, &revision::load_inputs(run, history).await?, &missing_crds).await?;
    }
    let correction = || Result::<_>::Ok(Correction::new(history.body.objects()?, definitions.clone()));
    let before = Drift::find(run, &correction()?, missing_crds).await?;
    before.doubts().iter().for_each(|doubt| run.progress().warn(doubt));
    let lines = before.lines(wants_correction);
    if lines.is_empty() {
        return done(&format!("matches revision {}{}", history.revision(), before.exception()));
    }
    if !wants_correction || before.rows().all(|row| row.is_kept()) {
        return found(lines.join("; "), false);
    }
    let propose = async |now: &History| match now.revision() == history.revision()
        && now.completed_inputs().is_some()
    {
        true => Ok(propose::correction(correction()?)),
        false => Ok(Proposal::nothing(Done(Reason::Unchanged, "a newer revision has come".into()))),
    };
    match transaction.execute(propose).await? {
        awaiting @ Done(Reason::AwaitingApproval, _) => found(lines.join("; "), false).and(Ok(awaiting)),
        Done(Reason::Done, _) => {
            // A webhook or a controller may have put its own value back.
            let after = Drift::find(run, &correction()?, before.missing_crds.clone()).await?;
            let remaining = after.lines(true);
            if remaining.is_empty() {
                return found(lines.join("; "), true);
            }
            let differs = |row: &&Ruled| after.rows().any(|other| other.subject.id == row.subject.id);
            let put_back = before.rows().filter(|row| !differs(row));
            let put_back = put_back.map(|row| format!("{} was put back", row.subject.document));
            let lines: Vec<_> = remaining.into_iter().chain(put_back).collect();
            found(format!("after a correction, {}", lines.join("; ")), false)
        }
        Done(..) => found(lines.join("; "), false),
    }
}
