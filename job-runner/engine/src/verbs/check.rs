//! The interval check: drift in live objects, and newer versions of the chart.

use helm_job_api::{
    Reason,
    chart::{CrdPolicy, DriftMode},
    report::{ChartInfo, DriftInfo},
    source::UpgradePolicy,
};
use job_runner_core::{
    Result,
    address::Collection,
    api_error::ApiError,
    formats::manifest::Document,
    plan::{
        effects::{Action, DryRunOutcome, Role, Subject},
        guards::{Keep, Ruled, Verdict},
    },
    record::History,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::apply::apply;
use crate::{
    cluster::for_all,
    observe, owner,
    planning::{Proposal, correction::Correction, propose, revision},
    run::{Done, ReleaseRun},
    secrets,
    source::{Source, Versions},
    transaction::Transaction,
};

/// Changes nothing, unless `drift.mode` is `Correct` or `upgradePolicy` is `Newest`.
pub async fn check(transaction: &mut Transaction<'_>) -> Result<Done> {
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
        Versions::default()
    });
    let installed = &history.body.chart.metadata;
    let differs = match &versions.commit {
        Some(newest) => !history.installed_commit().is_some_and(|it| it.commit.starts_with(newest)),
        None => versions.in_range.as_ref().is_some_and(|version| *version != installed.version),
    };
    let has_newer = spec.chart.upgrade_policy == UpgradePolicy::Newest && differs;
    // Someone's own `helm rollback` stands until the spec changes, unless drift is to be corrected.
    let applies =
        if history.completed_inputs().is_some() { has_newer } else { spec.drift.mode == DriftMode::Correct };
    let applied =
        if applies && !run.stands_in.get() { Some(Box::pin(apply(transaction, false)).await) } else { None };
    let result = match applied {
        // A tag such as `stable` differs from the version without being newer.
        None | Some(Ok(Done(Reason::Unchanged, _))) => compare(transaction, &history).await,
        Some(result) => result,
    };
    let of_record = || ChartInfo {
        name: installed.name.clone(),
        version: installed.version.clone(),
        app_version: installed.app_version.clone(),
        ..ChartInfo::default()
    };
    let latest = versions.newest.filter(|_| versions.commit.is_none());
    run.report().chart.get_or_insert_with(of_record).latest_version = latest.unwrap_or_default();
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

/// The names of the CRDs from crds/ that are gone. Only their presence is the release's business.
async fn missing_folder_crds(run: &ReleaseRun<'_>, history: &History) -> Result<Vec<String>> {
    let spec = run.spec();
    let is_ignored = |name: &String| {
        let mut whole = spec.drift.ignore.iter().filter(|rule| rule.paths.is_empty());
        whole.any(|rule| {
            ["", "CustomResourceDefinition"].contains(&rule.kind.as_str())
                && ["", name].contains(&rule.name.as_str())
        })
    };
    let names = history
        .body
        .folder_crds()
        .into_iter()
        .filter(|name| spec.crds.policy != CrdPolicy::Skip && !is_ignored(name));
    let if_missing = async |name: String| {
        let exists = match run
            .target
            .get_metadata(&Collection::of::<CustomResourceDefinition>(None).object(&name))
            .await
        {
            Err(ApiError { code: 403, .. }) => run.target.serves_resource(&name).await?,
            found => found?.is_some(),
        };
        Result::<_>::Ok((!exists).then_some(name))
    };
    Ok(for_all(names, if_missing).await?.into_iter().flatten().collect())
}

/// A record does not hold the files of subcharts, so they come from the chart.
async fn fetch_crds(run: &ReleaseRun<'_>, history: &History, names: &[String]) -> Result<Vec<Document>> {
    let inputs = revision::load_inputs(run, history).await?;
    let mut crds = inputs.crd_folder_objects(Some(run.target.version().await?)).await?;
    crds.retain(|document| document.is_crd() && names.iter().any(|name| name == document.name()));
    Ok(crds)
}

/// Why an object cannot be checked, if it cannot.
fn obstacle(row: &Ruled) -> Option<&str> {
    match (&row.subject.dry_run, &row.verdict) {
        (_, Verdict::Keep(Keep::NoRights)) => Some("this account has no rights on it"),
        (_, Verdict::Keep(Keep::Foreign)) => Some("it now belongs to another release"),
        (DryRunOutcome::Unknown(cause), _) if row.subject.live.is_some() => Some(cause),
        _ => None,
    }
}

/// Names fields, never their values.
fn describe(row: &Ruled, corrects: bool) -> String {
    let Subject { document, live, differences, .. } = &row.subject;
    let found = match live {
        None => format!("{document} is missing"),
        Some(_) => format!("{document} differs at {}", differences.join(", ")),
    };
    match &row.verdict {
        Verdict::Keep(Keep::Uncorrectable(refusal)) if corrects || live.is_none() => {
            format!("{found}, and cannot be put back: {}", row.objection(*refusal))
        }
        _ => found,
    }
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
    let mut missing = missing_folder_crds(run, history).await?;
    let wants_correction = mode == DriftMode::Correct && !run.stands_in.get();
    let definitions = if wants_correction && !missing.is_empty() {
        fetch_crds(run, history, &missing).await?
    } else {
        Vec::new()
    };
    missing.retain(|name| definitions.iter().all(|crd| crd.name() != name));
    let correction = || Result::<_>::Ok(Correction::new(history.body.objects()?, definitions.clone()));
    let ruling = observe::rule(run, &correction()?.intent()).await?;

    let (mut drifted, mut unchecked) = (Vec::new(), 0);
    for row in ruling.rows().iter().filter(|row| row.subject.role != Role::Dependent) {
        if let Some(cause) = obstacle(row) {
            run.progress().warn(format!("{} cannot be checked for drift: {cause}", row.subject.document));
            unchecked += 1;
        } else if row.action != Action::Unchanged {
            drifted.push(row);
        }
    }
    if drifted.is_empty() && missing.is_empty() {
        let except = if unchecked > 0 {
            format!(", but for {unchecked} of its objects that could not be checked")
        } else {
            String::new()
        };
        return done(&format!("matches revision {}{except}", history.revision()));
    }
    let is_missing = missing.iter().map(|name| format!("CustomResourceDefinition `{name}` is missing"));
    let lines: Vec<_> = is_missing.chain(drifted.iter().map(|row| describe(row, wants_correction))).collect();
    if !wants_correction || drifted.iter().all(|row| row.is_kept()) {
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
        Done(reason, _) => {
            let is_whole = missing.is_empty() && drifted.iter().all(|row| !row.is_kept());
            found(lines.join("; "), reason == Reason::Done && is_whole)
        }
    }
}
