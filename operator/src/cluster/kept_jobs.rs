//! Finished Jobs are kept only for their logs, so they give way under a quota, and a fleet keeps only some.

use std::{cmp::Reverse, collections::HashSet};

use helm_job_api::HelmChart;
use k8s_openapi::api::batch::v1::Job;
use tracing::{debug, info};

use super::{objects::Objects, quota};
use crate::{
    context::Context,
    model::names::{self, Key},
};

/// In one namespace. Each member has a Job of its own, and a kubelet goes through every finished pod once a second.
const MOST_OF_MEMBERS: usize = 50;

/// Names of finished Jobs that hold no result which is still awaited.
#[derive(Default)]
struct Kept<'a> {
    all: HashSet<&'a str>,
    /// The oldest of those that only members keep, and not for a failure.
    surplus: Vec<&'a str>,
}

fn sort_out<'a>(charts: impl Iterator<Item = &'a HelmChart>, is_finished: impl Fn(&str) -> bool) -> Kept<'a> {
    let (mut wanted, mut awaited, mut of_members) = (HashSet::new(), HashSet::new(), Vec::new());
    for (chart, status) in charts.filter_map(|chart| Some((chart, chart.status.as_ref()?))) {
        awaited.extend(status.active_run().map(|run| names::job(chart, run)));
        wanted.insert(status.last_failed_job_name.as_str());
        if !is_finished(&status.job_name) {
            continue;
        }
        if chart.membership().is_some_and(|it| !it.member.is_empty()) {
            let started_at = status.last_run.as_ref().and_then(|run| run.started_at.as_ref());
            of_members.push((Reverse(started_at), status.job_name.as_str()));
        } else {
            wanted.insert(&status.job_name);
        }
    }
    of_members.sort_unstable();
    let is_free = |job: &&str| is_finished(job) && !awaited.contains(*job);
    let mut all: HashSet<_> = wanted.into_iter().filter(is_free).collect();
    let newest_first = of_members.into_iter().map(|(_, job)| job).filter(is_free);
    let surplus = newest_first.filter(|job| all.insert(job)).skip(MOST_OF_MEMBERS).collect();
    Kept { all, surplus }
}

/// Deletes the namespace's kept Jobs if a quota `is_exceeded`, or is about to be, and otherwise those past the limit.
pub async fn make_room(context: &Context, namespace: &str, is_exceeded: bool) -> kube::Result<()> {
    let everything = Key::new(namespace, "");
    let mut jobs = context.cache.jobs.starting_with(&everything);
    jobs.retain(|job| job.ended.is_some());
    let charts = if jobs.is_empty() { Vec::new() } else { context.cache.charts.starting_with(&everything) };
    let finished: HashSet<_> = jobs.iter().map(|job| job.name.as_str()).collect();
    let kept = sort_out(charts.iter().map(|stored| &stored.chart), |job| finished.contains(job));
    if kept.all.is_empty() {
        return Ok(());
    }
    let is_tight = is_exceeded || quota::is_nearly_used_up(&context.client, namespace).await?;
    let doomed = if is_tight { kept.all } else { kept.surplus.into_iter().collect() };
    for job in jobs.iter().filter(|job| doomed.contains(job.name.as_str())) {
        if is_tight {
            info!(job = job.name, "deleting a finished Job and its log, to make room under a quota");
        } else {
            debug!(job = job.name, "deleting one of the oldest finished Jobs of members");
        }
        Objects::of::<Job>(&context.client, Some(namespace)).delete(&job.name, &job.uid).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use helm_job_api::{
        pipeline::Membership,
        status::{HelmChartStatus, Run, RunResult},
    };
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{chart, second};

    /// Its last run started at that second, in a Job named after it.
    fn member(at: i64) -> HelmChart {
        let mut chart = chart(json!({}));
        chart.metadata.owner_references =
            Some(vec![OwnerReference { kind: "HelmPipeline".into(), ..Default::default() }]);
        chart.set_membership(Some(&Membership { member: "site".into(), ..Membership::default() }));
        let run =
            Run { started_at: Some(Time(second(at))), result: Some(RunResult::default()), ..Run::default() };
        chart.status =
            Some(HelmChartStatus { job_name: at.to_string(), last_run: Some(run), ..Default::default() });
        chart
    }

    #[test]
    fn only_the_oldest_jobs_that_members_alone_keep_are_surplus() {
        let mut charts = Vec::from_iter((0..MOST_OF_MEMBERS as i64 + 7).map(member));
        charts[0].set_membership(None);
        charts[1].status.as_mut().unwrap().last_failed_job_name = "1".into();
        // The newest shares the third's Job.
        charts.last_mut().unwrap().status.as_mut().unwrap().job_name = "2".into();
        let kept = sort_out(charts.iter(), |job| !["", "3"].contains(&job));
        assert_eq!(kept.surplus, ["6", "5", "4"]);
        assert_eq!(kept.all.len(), MOST_OF_MEMBERS + 5);

        let status = charts[7].status.as_mut().unwrap();
        status.last_run.as_mut().unwrap().result = None;
        let running = names::job(&charts[7], &Run::default());
        charts[4].status.as_mut().unwrap().job_name.clone_from(&running);
        let kept = sort_out(charts.iter(), |job| !["", "3"].contains(&job));
        assert_eq!(kept.surplus, ["6", "5"]);
        assert!(!kept.all.contains(&*running));
    }
}
