//! `outdated`.

use helm_job_api::text::one_line;
use job_runner_core::Result;
use job_runner_engine::{
    history,
    input::Declaration,
    os::terminal,
    render::Workspace,
    source::{Source, Versions, git},
};
use serde_json::json;

use super::{managed::for_user, side_by_side::SideBySide};
use crate::{cli::Output, output::reporter::Reporter};

/// The installed version, the newest in range, and the newest.
async fn versions(workspace: &Workspace<'_>, declared: &Declaration) -> Result<[Option<String>; 3]> {
    let chart = &declared.chart;
    let cluster = &workspace.store.target(declared).await?;
    let history = history::load(cluster, chart.release_namespace(), chart.release_name()).await?;
    let listed = async { Source::open(declared, &workspace.fetch_context()).await?.versions(declared).await };
    // The source may be within the cluster's reach only.
    let last_seen =
        chart.status.as_ref().and_then(|status| status.chart.as_ref()).map(|it| &it.latest_version);
    let listed = match (listed.await, last_seen.filter(|version| !version.is_empty())) {
        (Err(failure), Some(version)) => {
            workspace.progress.warn(format!(
                "release `{}`: the newest version is as of the operator's last check: {}",
                declared.full_release(),
                failure.message
            ));
            Versions { newest: Some(version.clone()), ..Versions::default() }
        }
        (listed, _) => listed?.unwrap_or_default(),
    };
    let installed = match (history.installed_commit(), &listed.commit) {
        (Some(installed), Some(newest)) if installed.commit.starts_with(newest) => listed.in_range.clone(),
        (Some(installed), _) => Some(
            listed.tags.get(installed.commit).map_or(git::short(installed.commit), String::as_str).into(),
        ),
        (None, _) => history.deployed_chart(cluster).await?.map(|chart| chart.version),
    };
    let found = [installed, listed.in_range, listed.newest];
    Ok(found.map(|version| version.as_deref().map(one_line)))
}

/// One source that fails does not hide the others.
pub async fn run(all: &SideBySide<'_>, output: Output, reporter: &Reporter) -> Result<u8> {
    let mut rows = vec![["RELEASE", "INSTALLED", "IN RANGE", "NEWEST"].map(String::from)];
    let mut code = 0;
    let found = all.collect(async |declared, workspace| Ok(versions(workspace, declared).await)).await?;
    for (declared, found) in all.releases.iter().zip(found) {
        match found {
            Ok([installed, in_range, newest]) if output == Output::Json => {
                let release = declared.release_as_json();
                terminal::data(&format!(
                    "{}\n",
                    json!({"release": release, "installed": installed, "inRange": in_range, "newest": newest})
                ))?;
            }
            Ok(found) => {
                let [installed, in_range, newest] =
                    found.map(|version| version.unwrap_or_else(|| "-".into()));
                rows.push([declared.full_release(), installed, in_range, newest]);
            }
            Err(failure) => {
                code =
                    reporter.fail(&for_user(failure).within(format!("release `{}`", declared.full_release())))
            }
        }
    }
    let [first, second, third] =
        [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    for [release, installed, in_range, newest] in rows.iter().filter(|_| output == Output::Text) {
        terminal::data(&format!("{release:first$}  {installed:second$}  {in_range:third$}  {newest}\n"))?;
    }
    if code == 0 {
        reporter.done("done");
    }
    Ok(code)
}
