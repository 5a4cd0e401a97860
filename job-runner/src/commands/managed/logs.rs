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

use super::{Session, target::Target};

const POLL: Duration = Duration::from_millis(500);
/// A result can come this long before the kubelet serves the pod's log.
const KUBELET_LAG: Duration = Duration::from_secs(10);

enum Outcome {
    Read,
    NotYet,
    Gone,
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
            return Ok(if Target::from(chart.clone()).has_run_under_way() {
                Outcome::NotYet
            } else {
                Outcome::Gone
            });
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
        let lines = log
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter_map(|(time, line)| Some((time.parse().ok()?, line)));
        for (time, line) in lines.filter(|(time, _)| Some(*time) > since) {
            self.seen.insert(key.clone(), time);
            line.strip_prefix(&prefix).map_or(Ok(()), |line| self.print(chart, job, time, line))?;
        }
        Ok(Outcome::Read)
    }
}

fn job_of(chart: &HelmChart, failed: bool) -> Option<&str> {
    let status = chart.status.as_ref()?;
    Some(if failed { &*status.last_failed_job_name } else { &*status.job_name })
        .filter(|job| is_dns_subdomain(job))
}

pub async fn run(session: &Session<'_>, name: &str, follows: bool, failed: bool) -> Result<()> {
    let mut target = session.find(name).await?;
    let (mut reader, mut at_work_until) =
        (Reader { session, names_charts: target.chart().is_none(), seen: HashMap::new() }, Instant::now());
    let mut has_any = false;
    loop {
        let mut unread = None;
        for chart in session.charts_of(&target).await? {
            let Some(job) = job_of(&chart, failed) else { continue };
            match reader.read(&chart, job).await? {
                Outcome::Read => has_any = true,
                outcome => unread = Some((job.to_owned(), outcome)),
            }
        }
        if follows && target.is_at_work() {
            at_work_until = Instant::now();
        } else if !matches!(unread, Some((_, Outcome::NotYet))) || at_work_until.elapsed() > KUBELET_LAG {
            let why = match unread {
                _ if has_any => return Ok(()),
                Some((job, Outcome::Gone)) => format!("the pod of its Job `{job}` is gone"),
                Some((job, _)) => format!("the pod of its Job `{job}` has not started"),
                None => format!("it has had no {}Job", if failed { "failed " } else { "" }),
            };
            return Err(Failure::invalid(
                format!("{target} has no log: {why}"),
                format!("see {}", target.command("status")),
            ));
        }
        terminal::await_reader(&session.workspace.cancellation).await?;
        session.workspace.cancellation.pause(POLL).await?;
        target = session.refresh(&target).await?;
    }
}
