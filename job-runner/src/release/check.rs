//! The interval check: drift in live objects, and newer versions of the chart.

use helm_job_api::{
    Reason,
    chart::DriftMode,
    report::{ChartInfo, DriftInfo},
    source::UpgradePolicy,
};

use super::{Done, History, Run, apply, state};
use crate::{
    Result,
    cluster::{Write, for_all},
    formats::manifest::text_at,
    os::{stop, ui},
    source::{Source, Versions, version::Range},
};

/// Changes nothing, unless `drift.mode` is `Correct` or `upgradePolicy` is `Newest`.
pub async fn check(run: &Run<'_>) -> Result<Done> {
    let spec = &run.chart().spec;
    let history = run.history().await?;
    run.check_owner(&history).await?;
    let versions = stop::unless_requested(versions(run)).await.unwrap_or_else(|failure| {
        ui::warn(format!("cannot look for newer versions: {}", failure.message));
        Versions::default()
    });
    let is_as_left = history.last().and_then(state::completed_label).is_some();
    let has_newer = spec.chart.upgrade_policy == UpgradePolicy::Newest
        && versions.in_range.as_ref().is_some_and(|version| version != history.body.chart_version());
    // Someone's own `helm rollback` stands until the spec changes, unless drift is to be corrected.
    let applies = if is_as_left { has_newer } else { spec.drift.mode == DriftMode::Correct };
    let applied = if applies { Some(apply(run, false).await) } else { None };
    let result = match applied {
        // A tag such as `stable` differs from the version without being newer.
        None | Some(Ok(Done(Reason::Unchanged, _))) => {
            let result = compare(run, &history, is_as_left).await;
            run.unlock(true).await;
            result
        }
        Some(result) => result,
    };
    let installed = |pointer| text_at(&history.body.0["chart"]["metadata"], pointer).to_owned();
    let of_record = || ChartInfo {
        name: installed("/name"),
        version: installed("/version"),
        app_version: installed("/appVersion"),
        ..ChartInfo::default()
    };
    run.report.borrow_mut().chart.get_or_insert_with(of_record).latest_version =
        versions.newest.unwrap_or_default();
    result
}

async fn versions(run: &Run<'_>) -> Result<Versions> {
    let source = Source::open(run.declared, &run.context.store).await?;
    Ok(source.versions(&Range::parse(&run.chart().spec.chart.version)?).await?.unwrap_or_default())
}

async fn compare(run: &Run<'_>, history: &History, is_as_left: bool) -> Result<Done> {
    let mode = run.chart().spec.drift.mode;
    let done = |state: &str| Ok(Done(Reason::Unchanged, format!("{run} {state}")));
    let found = |message: String, corrected| {
        ui::note(format!("drift: {message}"));
        run.report.borrow_mut().drift = Some(DriftInfo { message, corrected });
    };
    if mode == DriftMode::Ignore {
        return done("was not checked for drift");
    }
    if !is_as_left {
        let message = match history.live() {
            Some(record) => format!(
                "revision {} ({}) is not one that job-runner completed",
                record.revision, record.status
            ),
            None => "the release is not installed".into(),
        };
        found(message, false);
        return done("has drifted");
    }
    let drifted = run.drifted(&history.body.documents()?).await?;
    if drifted.is_empty() {
        return done(&format!("matches revision {}", history.revision()));
    }
    // Under the Lease, and only if no newer revision has come in the meantime.
    let corrects = mode == DriftMode::Correct && run.settle().await?.last() == history.last();
    if corrects {
        run.changed.set(true);
        for_all(&drifted, async |object| run.cluster.apply(&object.path, &object.desired, Write::Real).await)
            .await?;
    }
    found(drifted.iter().map(|object| object.description.as_str()).collect::<Vec<_>>().join("; "), corrects);
    done(if corrects { "had drifted and was corrected" } else { "has drifted" })
}
