//! `dependsOn` without the operator.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use helm_job_api::{HelmChart, Reason, conditions, release_record};
use job_runner_core::{Failure, Result, address::Collection};
use job_runner_engine::{
    cluster::labelled,
    input::{DataStore, Declaration, Declarations},
    render::Workspace,
    run::ReleaseRun,
    verbs::inspect,
};
use k8s_openapi::api::core::v1::Secret;

const POLL: Duration = Duration::from_secs(1);

pub fn not_ready(declared: &Declaration, other: &str, state: &str) -> Failure {
    let message = format!("release `{}` was skipped, because `{other}` {state}", declared.full_release());
    Failure::new(Reason::DependencyNotReady, message, format!("see to `{other}`, then run this again"))
}

/// A dependency that is not in the files must be a Ready HelmChart, or a deployed release of that name. So must
/// one that the selector has left out.
async fn outside_needs(
    store: &DataStore,
    declared: &Declaration,
    all: &Declarations,
    chosen: &HashSet<String>,
) -> Result<()> {
    for need in declared.needs.iter().filter(|need| !chosen.contains(*need)) {
        let home = store.home.get().await?;
        let (namespace, name) = need.split_once('/').unwrap_or_default();
        let is_ready = match home.get(&Collection::of::<HelmChart>(Some(namespace)).object(name)).await {
            Ok(Some(chart)) => conditions::holds(&chart, "Ready"),
            _ => {
                let bare = Declaration::of_release(namespace, name);
                let other = all.left_out.iter().find(|other| other.key() == *need).unwrap_or(&bare);
                let deployed = labelled(&format!(
                    "{},status=deployed",
                    release_record::selector(other.chart.release_name())
                ));
                let records = Collection::of::<Secret>(Some(other.chart.release_namespace()));
                !store.target(other).await?.list_metadata(&records, deployed).await?.is_empty()
            }
        };
        if !is_ready {
            return Err(not_ready(declared, need, "is neither a Ready HelmChart nor a deployed release"));
        }
    }
    Ok(())
}

/// What keeps a dependency from being healthy now. One that is not in the files is a HelmChart, or else a release.
async fn shortfall(workspace: &Workspace<'_>, key: &str, all: &Declarations) -> Result<Option<String>> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let mut bare = Declaration::of_release(namespace, name);
    let other = match all.all().find(|other| other.key() == key) {
        Some(other) => other,
        None => {
            let address = Collection::of::<HelmChart>(Some(namespace)).object(name);
            bare.chart =
                workspace.store.home.get().await?.get(&address).await.ok().flatten().unwrap_or(bare.chart);
            &bare
        }
    };
    let workspace = &workspace.aimed_at(other).await?;
    let run = ReleaseRun::open(workspace, other).await?;
    Ok(match inspect::snapshot(&run).await? {
        Some(found) => (found.health.healthy != Some(true)).then_some(found.health.message),
        None => Some("it is not installed".into()),
    })
}

/// Waits, for at most `timeout`, for the dependencies that must be healthy. `chosen` are the keys of the releases of this run.
pub async fn check(
    workspace: &Workspace<'_>,
    declared: &Declaration,
    all: &Declarations,
    chosen: &HashSet<String>,
) -> Result<()> {
    outside_needs(workspace.store, declared, all, chosen).await?;
    let (chart, started) = (&declared.chart, Instant::now());
    for other in chart.spec.depends_on.iter().filter(|other| other.healthy) {
        let key = format!("{}/{}", other.namespace.as_deref().unwrap_or(chart.own_namespace()), other.name);
        while let Some(cause) = shortfall(workspace, &key, all).await? {
            if started.elapsed() > chart.spec.step_timeout() {
                return Err(not_ready(declared, &key, "is not healthy").with_detail(&cause));
            }
            workspace.progress.waiting(format!(
                "waiting for `{key}` to be healthy: {}",
                cause.lines().next().unwrap_or_default()
            ));
            workspace.cancellation.pause(POLL).await?;
        }
        workspace.progress.stop_waiting();
    }
    Ok(())
}
