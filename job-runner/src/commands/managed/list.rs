//! `list`.

use std::{collections::HashMap, convert::Infallible};

use helm_job_api::{
    conditions::HEALTHY,
    release_record::{Record, owner_identity},
    report::{ChartInfo, ReleaseInfo},
    status::HelmChartStatus,
    validate::validate_release,
};
use job_runner_core::Result;
use job_runner_engine::{cluster::for_all, history, os::terminal};
use serde_json::{Value, json};

use super::{
    Session, lookup,
    search::{Found, Search},
    suspension,
    target::{SUSPENDED, Target, pipeline_of},
};
use crate::{
    cli::{Filters, Scope},
    output::table::table,
};

/// The operator reads no record, so after plain helm, and during a run, it does not know the deployed version.
pub async fn with_deployed_chart(session: &Session<'_>, mut target: Target) -> Target {
    let Target::Chart(chart) = &mut target else { return target };
    let is_in_doubt = |status: &HelmChartStatus| {
        status.active_run().is_some() || status.chart.as_ref().is_some_and(|it| it.version.is_empty())
    };
    if !chart.status.as_ref().is_some_and(is_in_doubt)
        || chart.is_remote()
        || validate_release(chart).is_err()
    {
        return target;
    }
    let Ok(history) = history::load(session.cluster, chart.release_namespace(), chart.release_name()).await
    else {
        return target;
    };
    let owner = history.live().and_then(Record::owner);
    if owner.is_none_or(|owner| owner == owner_identity(chart))
        && let Ok(Some(deployed)) = history.deployed_chart(session.cluster).await
        && let Some(status) = &mut chart.status
        && status.chart.as_ref().is_none_or(|known| known.version != deployed.version)
    {
        let latest_version = status.chart.take().unwrap_or_default().latest_version;
        status.chart = Some(ChartInfo { latest_version, ..deployed });
        status.shown.revision = history.revision();
    }
    target
}

pub async fn with_deployed_charts(session: &Session<'_>, all: impl Iterator<Item = Target>) -> Vec<Target> {
    let Ok(all) = for_all(all, async |it| Ok::<_, Infallible>(with_deployed_chart(session, it).await)).await;
    all
}

/// With the newest revision, also where someone else has made that.
fn release_of(status: &HelmChartStatus) -> Option<ReleaseInfo> {
    Some(ReleaseInfo { revision: status.shown.revision, ..status.release.clone()? })
}

/// What `list` and `status` both say of a target.
pub fn entry(target: &Target) -> Value {
    let mut entry = json!(target.flags());
    let status = target.chart().and_then(|chart| chart.status.as_ref());
    let has_contents = |status: &&HelmChartStatus| {
        status.contents_revision > 0
            && status.chart.as_ref().is_some_and(|it| it.revision == status.contents_revision)
    };
    let fields = [
        ("kind", json!(target.kind())),
        ("namespace", json!(target.namespace())),
        ("name", json!(target.name())),
        ("pipeline", json!(target.chart().and_then(pipeline_of).map(|owner| &owner.name))),
        ("ready", json!(target.is_ready())),
        ("reason", json!(target.ready().map(|ready| &ready.reason))),
        ("message", json!(target.ready().map(|ready| &ready.message))),
        ("healthy", json!(target.holds(HEALTHY))),
        ("healthCheckedAt", json!(status.and_then(|status| status.last_health.as_ref()?.at.as_ref()))),
        ("warnings", json!(status.map(|status| &status.warnings).filter(|all| !all.is_empty()))),
        ("release", json!(status.and_then(release_of))),
        ("chart", json!(status.and_then(|status| status.chart.as_ref()))),
        ("images", json!(status.filter(has_contents).map(|status| &status.images))),
        ("suspension", json!(Some(target.suspension()).filter(|it| *it != Default::default()))),
        ("plan", json!(status.and_then(|status| status.plan.as_ref()))),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| entry[key] = value);
    entry
}

/// The chart, the revision and the notes.
pub fn cells(target: &Target) -> [String; 3] {
    let status = target.chart().and_then(|chart| chart.status.as_ref());
    let chart = match target {
        Target::Chart(_) => {
            status.and_then(|it| it.chart.as_ref()).map(|it| match (it.version.as_str(), it.revision) {
                ("", 0) => format!("{} -", it.name),
                ("", _) => format!("{} ?", it.name),
                (version, _) => format!("{} {version}", it.name),
            })
        }
        Target::Pipeline(pipeline) => Some(match pipeline.spec.pipeline.len() {
            1 => "1 step".into(),
            count => format!("{count} steps"),
        }),
        Target::Step(_) => None,
    };
    let revision =
        status.map(|it| it.shown.revision).filter(|revision| *revision > 0).map(|it| it.to_string());
    let [chart, revision] = [chart, revision].map(|cell| cell.unwrap_or("-".into()));
    let with_details = |word: &str| match word {
        SUSPENDED => format!("{word}{}", target.suspension().details()),
        _ => word.into(),
    };
    [chart, revision, Vec::from_iter(target.flags().words().into_iter().map(with_details)).join(", ")]
}

/// Each with why it is listed. A filter is about releases, so it leaves pipelines out.
async fn matching(
    session: &Session<'_>,
    all: Vec<Target>,
    search: Option<&Search>,
) -> Result<Vec<(Target, Found)>> {
    let judge = async |target: Target| {
        let found = match (search, target.chart()) {
            (None, _) => Some(Found::default()),
            (Some(search), Some(chart)) => search.judge(session, chart).await?,
            (Some(_), None) => None,
        };
        match found {
            Some(found) => Ok(Some((with_deployed_chart(session, target).await, found))),
            None => Result::<_>::Ok(None),
        }
    };
    Ok(for_all(all, judge).await?.into_iter().flatten().collect())
}

pub async fn run(session: &Session<'_>, scope: &Scope, filters: &Filters) -> Result<()> {
    let search = Search::new(filters)?;
    let (mut charts, pipelines) = lookup::all_in_scope(session, scope).await?;
    let by_uid: HashMap<_, _> =
        pipelines.iter().filter_map(|it| Some((it.metadata.uid.as_ref()?, it))).collect();
    for chart in &mut charts {
        if let Some(pipeline) = pipeline_of(chart).and_then(|owner| by_uid.get(&owner.uid)) {
            suspension::inherit(chart, pipeline);
        }
    }
    let mut all =
        Vec::from_iter(pipelines.into_iter().map(Target::from).chain(charts.into_iter().map(Target::from)));
    // Steps follow their pipeline.
    all.sort_by_cached_key(|target| {
        let group = target.chart().and_then(pipeline_of).map_or(target.name(), |owner| &owner.name);
        (target.namespace().to_owned(), group.to_owned(), target.chart().is_some())
    });
    let all = matching(session, all, search.as_ref()).await?;
    let unknown =
        Vec::from_iter(all.iter().filter_map(|(target, found)| Some((target, found.unknown.as_ref()?))));
    if let [(first, why), ..] = unknown[..] {
        session.progress().warn(format!(
            "{} of these are listed as unknown, as it cannot be told whether they match; for {first}: {why}\nhint: ask \
             with more rights, or have a run bring its status up to date, as {} does",
            unknown.len(),
            first.command("reconcile")
        ));
    }
    if session.prints_json {
        let with_findings = |(target, found): &(Target, Found)| {
            let mut entry = entry(target);
            json!(found)
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| entry[key] = value.clone());
            entry
        };
        return session.print_json(&Vec::from_iter(all.iter().map(with_findings)));
    }
    if all.is_empty() {
        let what = if search.is_some() { "no release that matches" } else { "no HelmChart or HelmPipeline" };
        session.progress().note(format!("{what} was found in {}", lookup::place(session, scope)));
        return Ok(());
    }
    let row = |(target, found): &(Target, Found)| {
        let [chart, revision, notes] = cells(target);
        let notes = Vec::from_iter(found.words().chain((!notes.is_empty()).then_some(notes))).join(", ");
        vec![target.namespace().into(), target.argument(), target.state().into(), chart, revision, notes]
    };
    let heading = ["NAMESPACE", "NAME", "STATUS", "CHART", "REV", "NOTES"].map(String::from).into();
    let rows = [heading].into_iter().chain(all.iter().map(row));
    terminal::data(&table(&Vec::from_iter(
        rows.map(|row: Vec<_>| row[usize::from(!scope.all_namespaces)..].to_vec()),
    )))
}
