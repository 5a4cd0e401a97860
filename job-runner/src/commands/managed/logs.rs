//! `logs`: one HelmChart's lines of its Job, which others may share.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use helm_job_api::{
    HelmChart,
    names::{CONTAINER, SHARED_JOB_PREFIX, is_dns_subdomain},
    text::plain,
};
use jiff::Timestamp;
use job_runner_core::{Failure, Result, address::Collection, api_error::ApiError};
use job_runner_engine::{cluster::labelled, os::terminal};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::LogParams};
use serde_json::json;

use super::{Session, lookup};

const POLL: Duration = Duration::from_millis(500);
/// A result can come this long before the kubelet serves the pod's log.
const KUBELET_LAG: Duration = Duration::from_secs(10);

/// What a Job's log starts with.
pub const FIRST_LINE: &str = "job-runner ";
/// A log that starts otherwise, and later than this after its container, has been rotated.
const FIRST_LINE_WITHIN: Duration = Duration::from_secs(2);
/// Most members of a large fleet have no Job left.
const MOST_WARNINGS: usize = 10;

enum Outcome {
    Read,
    /// The kubelet has rotated the log, and every line of the HelmChart's has gone with that.
    Rotated,
    NotYet,
    Gone,
}

/// A HelmChart of which no line could be read.
struct Unread {
    chart: String,
    may_come: bool,
    cause: String,
}

struct Reader<'a> {
    session: &'a Session<'a>,
    names_charts: bool,
    /// By HelmChart and Job: the time of the last line that was read.
    seen: HashMap<(String, String), Timestamp>,
}

impl Reader<'_> {
    fn print(&self, chart: &HelmChart, job: &str, time: Timestamp, line: &str) -> Result<()> {
        match (self.session.prints_json, self.names_charts) {
            (true, _) => self
                .session
                .print_json(&json!({"helmChart": chart.name(), "job": job, "time": time, "line": line})),
            (false, true) => terminal::data(&format!("[{}] {}\n", chart.name(), plain(line))),
            (false, false) => terminal::data(&format!("{}\n", plain(line))),
        }
    }

    /// Prints the lines that have come since the last call.
    async fn read(&mut self, chart: &HelmChart, job: &str) -> Result<Outcome> {
        let (cluster, key) = (self.session.cluster, (chart.name().to_owned(), job.to_owned()));
        let pods = Collection::of::<Pod>(Some(chart.own_namespace()));
        let pods: Vec<Pod> = cluster.list(&pods, labelled(&format!("job-name={job}"))).await?;
        let is_jobs =
            |pod: &&Pod| pod.owner_references().iter().any(|owner| owner.kind == "Job" && owner.name == job);
        let Some(pod) = pods.iter().find(is_jobs) else {
            let is_current = job_of(chart, false) == Some(job) && has_job(chart) == Some(true);
            return Ok(if is_current { Outcome::NotYet } else { Outcome::Gone });
        };
        let since = self.seen.get(&key).copied();
        let since_time = since.map(|time| time - Duration::from_secs(1));
        let params = LogParams {
            container: Some(CONTAINER.into()),
            timestamps: true,
            since_time,
            ..LogParams::default()
        };
        let log = match cluster.log(pod, &params).await {
            Err(ApiError { code: 400 | 404, .. }) => return Ok(Outcome::NotYet),
            log => log?,
        };
        let prefix =
            if job.starts_with(SHARED_JOB_PREFIX) { format!("[{}] ", chart.name()) } else { String::new() };
        let lines = log.lines().filter_map(|line| line.split_once(' '));
        let lines: Vec<(Timestamp, _)> =
            lines.filter_map(|(time, line)| Some((time.parse().ok()?, line))).collect();
        let has_gap = match since {
            Some(since) => lines.first().is_some_and(|(first, _)| *first > since),
            None => is_rotated(pod, lines.first()),
        };
        let new = lines.iter().filter(|(time, _)| Some(*time) > since);
        let own = new.filter_map(|(time, line)| Some((*time, line.strip_prefix(&prefix)?)));
        let own: Vec<_> = own.collect();
        self.seen.extend(lines.last().map(|(time, _)| (key, *time)));
        if has_gap && own.is_empty() && since.is_none() {
            return Ok(Outcome::Rotated);
        }
        if has_gap {
            let name = chart.name();
            self.session.progress().warn(format!(
                "the kubelet has rotated the log of Job `{job}`, so what `{name}` printed before these lines is gone"
            ));
        }
        own.iter().try_for_each(|(time, line)| self.print(chart, job, *time, line))?;
        Ok(Outcome::Read)
    }
}

fn is_rotated(pod: &Pod, first: Option<&(Timestamp, &str)>) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    let state =
        containers.find(|it| it.name == CONTAINER).and_then(|it| it.state.clone()).unwrap_or_default();
    let has_ended = state.terminated.is_some();
    let started = state.terminated.map_or(state.running.and_then(|it| it.started_at), |it| it.started_at);
    let Some(started) = started else { return false };
    match first {
        Some((time, line)) => !line.starts_with(FIRST_LINE) && *time > started.0 + FIRST_LINE_WITHIN,
        None => has_ended || Timestamp::now() > started.0 + KUBELET_LAG,
    }
}

fn job_of(chart: &HelmChart, failed: bool) -> Option<&str> {
    let status = chart.status.as_ref()?;
    Some(if failed { &*status.last_failed_job_name } else { &*status.job_name })
        .filter(|job| is_dns_subdomain(job))
}

/// Whether the run under way has its Job, if there is such a run. Until then, status names an earlier run's.
fn has_job(chart: &HelmChart) -> Option<bool> {
    Some(!chart.status.as_ref()?.active_run()?.job_uid.is_empty())
}

pub async fn run(session: &Session<'_>, name: &str, follows: bool, failed: bool) -> Result<()> {
    let mut target = session.find(name).await?;
    let (mut reader, mut at_work_until) =
        (Reader { session, names_charts: target.chart().is_none(), seen: HashMap::new() }, Instant::now());
    let mut has_any = false;
    loop {
        let mut unread = Vec::new();
        for chart in session.charts_of(&target).await? {
            let Some(job) = job_of(&chart, failed) else { continue };
            let (may_come, cause) = match reader.read(&chart, job).await? {
                Outcome::Read => {
                    has_any = true;
                    continue;
                }
                Outcome::NotYet => (true, format!("the pod of its Job `{job}` has not started")),
                Outcome::Gone if !failed && has_job(&chart) == Some(false) => {
                    (true, "its run has no Job yet".into())
                }
                Outcome::Gone => (false, format!("the pod of its Job `{job}` is gone")),
                Outcome::Rotated => {
                    (false, format!("its lines are gone, as the kubelet has rotated the log of Job `{job}`"))
                }
            };
            unread.push(Unread { chart: chart.name().into(), may_come, cause });
        }
        if follows && target.is_at_work() {
            at_work_until = Instant::now();
        } else if unread.iter().all(|it| !it.may_come) || at_work_until.elapsed() > KUBELET_LAG {
            if has_any {
                unread.iter().take(MOST_WARNINGS).for_each(|it| {
                    session.progress().warn(format!("`{}` has no log: {}", it.chart, it.cause))
                });
                if let more @ 1.. = unread.len().saturating_sub(MOST_WARNINGS) {
                    session.progress().warn(format!("there is no log of {more} more either"));
                }
                return Ok(());
            }
            let no_job = || format!("it has had no {}Job", if failed { "failed " } else { "" });
            return Err(Failure::invalid(
                format!("{target} has no log: {}", unread.pop().map_or_else(no_job, |it| it.cause)),
                format!("see {}", target.command("status")),
            ));
        }
        terminal::await_reader(&session.workspace.cancellation).await?;
        session.workspace.cancellation.pause(POLL).await?;
        target = match session.reread(&target).await? {
            None if has_any => return Ok(()),
            found => found.ok_or_else(|| lookup::deleted(&target))?,
        };
    }
}
