//! `list`.

use std::convert::Infallible;

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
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
    Session,
    lookup::in_scope,
    target::{Target, pipeline_of},
};
use crate::{cli::Scope, output::table::table};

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
    [chart, revision, target.flags().words().join(", ")]
}

pub async fn run(session: &Session<'_>, scope: &Scope) -> Result<()> {
    let charts = in_scope::<HelmChart>(session.cluster, &session.namespace, scope).await?;
    let pipelines = match in_scope::<HelmPipeline>(session.cluster, &session.namespace, scope).await {
        Err(failure) if failure.reason == Reason::Forbidden => {
            session.progress().warn(format!("pipelines are left out: {}", failure.message));
            Vec::new()
        }
        found => found?,
    };
    let all = pipelines.into_iter().map(Target::from).chain(charts.into_iter().map(Target::from));
    let mut all = with_deployed_charts(session, all).await;
    // Steps follow their pipeline.
    all.sort_by_cached_key(|target| {
        let group = target.chart().and_then(pipeline_of).map_or(target.name(), |owner| &owner.name);
        (target.namespace().to_owned(), group.to_owned(), target.chart().is_some())
    });
    if session.prints_json {
        return session.print_json(&Vec::from_iter(all.iter().map(entry)));
    }
    if all.is_empty() {
        let place = if scope.all_namespaces {
            "any namespace".into()
        } else {
            format!("namespace `{}`", session.namespace)
        };
        session.progress().note(format!("no HelmChart or HelmPipeline was found in {place}"));
        return Ok(());
    }
    let row = |target: &Target| {
        [[target.namespace().into(), target.argument(), target.state().into()], cells(target)].concat()
    };
    let heading = ["NAMESPACE", "NAME", "STATUS", "CHART", "REV", "NOTES"].map(String::from).into();
    let rows = [heading].into_iter().chain(all.iter().map(row));
    terminal::data(&table(&Vec::from_iter(
        rows.map(|row: Vec<_>| row[usize::from(!scope.all_namespaces)..].to_vec()),
    )))
}
