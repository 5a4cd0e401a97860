//! One pass over one shared Job. It has no owner, so nothing else would remove it or its account.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::{Api, api::ListParams};

use crate::{
    cluster::{grants, objects::Objects, observe},
    context::Context,
    decide::record::kept_shared_jobs,
    deliberate::fault,
    model::{
        names::Key,
        slim::Slim,
        stored::Stored,
        views::{JobView, Runner},
    },
};

/// No watch says when a deleted pod is overdue, or that a Job which was about to be made never was.
const RECHECK: Duration = Duration::from_secs(30);
const RECHECK_CREATION: Duration = Duration::from_secs(1);

/// Whether any HelmChart of a namespace passes a test. The cache may lag, and with `--selector` lacks those of other
/// operators, so its "no" is checked unless `is_settled`.
async fn any_chart(
    context: &Context,
    namespace: &str,
    is_settled: bool,
    holds: impl Fn(&Stored) -> bool,
) -> kube::Result<bool> {
    let is_cached = context.cache.charts.any_in(namespace, |stored| holds(stored));
    if is_cached || is_settled && context.settings.selector.is_none() {
        return Ok(is_cached);
    }
    let (charts, mut params) =
        (Api::<Stored>::namespaced(context.client.clone(), namespace), ListParams::default().limit(100));
    loop {
        let page = charts.list(&params).await?;
        let is_found = page.items.iter().any(&holds);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if is_found || params.continue_token.is_none() {
            return Ok(is_found);
        }
    }
}

async fn find(context: &Context, key: &Key) -> kube::Result<Option<JobView>> {
    let found = match context.cache.jobs.get(key) {
        Some(job) => Some(job),
        None => {
            let jobs = Api::<Slim<Job>>::namespaced(context.client.clone(), &key.namespace);
            jobs.get_opt(&key.name).await?.map(|Slim(job)| JobView::of(job))
        }
    };
    Ok(found.filter(|job| job.shared.as_ref() == Some(key)))
}

/// The account goes when the pod has ended. The Job stays, for its log, while a HelmChart's status names it.
pub async fn reconcile(context: &Context, key: &Key) -> kube::Result<Option<Duration>> {
    let (client, namespace) = (&context.client, &key.namespace);
    // Its HelmChart may have vanished meanwhile, and others will join it all the same.
    if context.pool.lock().unwrap().is_being_made(&key.name) {
        return Ok(Some(RECHECK_CREATION));
    }
    let is_being_made = |stored: &Stored| {
        let run = stored.chart.status.as_ref().and_then(|status| status.active_run());
        run.is_some_and(|run| {
            run.job_uid.is_empty() && run.shared.as_ref().is_some_and(|it| it.job_name == key.name)
        })
    };
    // Before the Job is looked for: the run is recorded, then the account is made, then the Job.
    let was_being_made =
        context.cache.jobs.get(key).is_none() && any_chart(context, namespace, true, is_being_made).await?;
    let job = find(context, key).await?;
    let mut pods = context.cache.pods.starting_with(key);
    let is_cleared = context.pool.lock().unwrap().cleared.contains(key);
    if pods.is_empty() && job.as_ref().is_none_or(|job| job.ended.is_some()) && !is_cleared {
        // The watch may not have shown its pod yet.
        pods = observe::pods(client, namespace, std::slice::from_ref(&key.name)).await?;
    }
    pods.retain(|pod| {
        pod.shared_job.as_ref() == Some(key) && job.as_ref().is_none_or(|job| job.uid == pod.job_uid)
    });
    let is_alive = pods.iter().any(|pod| pod.may_yet_write(context.clock.now()));
    let has_ended = job.as_ref().is_none_or(|job| job.ended.is_some()) || !pods.is_empty() && !is_alive;
    let is_ending = has_ended || pods.iter().any(|pod| pod.kill_at.is_some());
    if job.is_none() && was_being_made {
        return Ok(Some(RECHECK));
    }
    if is_ending {
        context.pool.lock().unwrap().close(&key.name);
    }

    let keeps =
        |stored: &Stored| stored.chart.status.iter().flat_map(kept_shared_jobs).any(|job| job == key.name);
    // One that lingers ends by itself. With no HelmChart left, the operator may be removed before that.
    let lingers = !is_ending && pods.iter().any(|pod| pod.runner == Runner::Running);
    let is_wanted =
        job.is_some() && any_chart(context, namespace, has_ended, |it| lingers || keeps(it)).await?;
    let is_deleted = match job.filter(|_| !is_wanted && !context.pool.lock().unwrap().has_members(&key.name))
    {
        Some(job) => {
            context.pool.lock().unwrap().close(&key.name);
            Objects::of::<Job>(client, Some(namespace)).delete(&job.name, &job.uid).await?;
            true
        }
        None => false,
    };
    // A pod outlives a Job that was deleted or is past its deadline, and its runs need their rights to wind down.
    if is_deleted || has_ended && !is_alive {
        fault!(AccountNotRemoved, return Ok(None));
        // Each HelmChart that lets go of a Job wakes it.
        if !is_cleared {
            grants::remove_account(client, key, &key.name).await?;
        }
        let cleared = &mut context.pool.lock().unwrap().cleared;
        if is_wanted {
            cleared.insert(key.clone())
        } else {
            cleared.remove(key)
        };
        return Ok(None);
    }
    Ok(is_ending.then_some(RECHECK))
}
