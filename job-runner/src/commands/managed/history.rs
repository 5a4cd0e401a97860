//! `history`.

use job_runner_core::Result;
use job_runner_engine::{
    os::terminal,
    verbs::inspect::{self, PastRevision},
};
use serde_json::json;

use super::{Session, lookup::Subject, to_look_at};
use crate::output::table::table;

fn row(past: &PastRevision) -> Vec<String> {
    let description = helm_job_api::text::abridged(past.description.lines().next().unwrap_or_default(), 150);
    let approval =
        past.approval.as_ref().map(|it| format!("; plan {} approved by {}", it.plan, it.approver()));
    vec![
        past.revision.to_string(),
        past.updated.map(|time| time.strftime("%F %T").to_string()).unwrap_or_default(),
        past.status.to_string(),
        past.origin(),
        description
            + if past.unfinished { ", but its run has not succeeded" } else { "" }
            + &approval.unwrap_or_default(),
    ]
}

pub async fn run(session: &Session<'_>, name: &str) -> Result<()> {
    let charts = match session.find_release(name).await? {
        Subject::Managed(target) => session.charts_of(&target).await?,
        Subject::Release(declared) => vec![declared.chart],
    };
    let (is_one, mut entries, mut texts) = (charts.len() == 1, Vec::new(), Vec::new());
    for declared in charts.into_iter().map(to_look_at) {
        let aimed = session.aim(&declared).await?;
        let run = super::open(&aimed, &declared).await?;
        let revisions = inspect::revisions(&run).await?;
        for past in &revisions {
            let mut entry = json!(past);
            entry["release"] = declared.release_as_json();
            entries.push(entry);
        }
        let heading =
            ["REVISION", "UPDATED (UTC)", "STATUS", "CHART", "DESCRIPTION"].map(String::from).into();
        let rows = table(&Vec::from_iter([heading].into_iter().chain(revisions.iter().map(row))));
        texts.push(match (revisions.is_empty(), is_one) {
            (true, _) => format!("{run} has no revisions\n"),
            (false, true) => rows,
            (false, false) => format!("{run}\n{rows}"),
        });
    }
    if session.prints_json { session.print_json(&entries) } else { terminal::data(&texts.join("\n")) }
}
