//! `list`.

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    conditions::{self, DRIFTED, HEALTHY, RELEASE_CHANGED},
};
use job_runner_core::Result;
use job_runner_engine::os::terminal;
use serde_json::{Value, json};

use super::{
    Session,
    lookup::in_scope,
    target::{Target, pipeline_of},
};
use crate::{cli::Scope, output::table::table};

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
        ("release", json!(status.and_then(|status| status.release.as_ref()))),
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
            status.and_then(|it| it.chart.as_ref()).map(|it| format!("{} {}", it.name, it.version))
        }
        Target::Pipeline(pipeline) => Some(match pipeline.spec.pipeline.len() {
            1 => "1 step".into(),
            count => format!("{count} steps"),
        }),
    };
    let revision = status.and_then(|it| it.release.as_ref()).map(|release| release.revision.to_string());
    let drifted = conditions::find(target.conditions(), DRIFTED);
    let [chart, revision] = match status.filter(|_| drifted.is_some_and(|it| it.reason == RELEASE_CHANGED)) {
        // Status knows the version only of what a run has left.
        Some(status) => [
            status.chart.as_ref().map(|it| format!("{} ?", it.name)),
            Some(status.shown.revision).filter(|revision| *revision > 0).map(|it| it.to_string()),
        ],
        None => [chart, revision],
    }
    .map(|cell| cell.unwrap_or("-".into()));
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
    let mut all: Vec<_> =
        pipelines.into_iter().map(Target::from).chain(charts.into_iter().map(Target::from)).collect();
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
