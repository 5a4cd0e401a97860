//! Finding a run its Job: one of its own, a shared one that is there, or a new shared one.

use std::{ops::ControlFlow, time::Duration};

use helm_job_api::{
    Reason, Report,
    status::{Action, Run, SharedJob},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio::time::Instant;

use super::{Pass, Recheck};
use crate::{
    cluster::quota,
    cluster::{
        events::Event,
        kept_jobs,
        launch::{give, launch, remove_signals, revoke_grants, withdraw},
        objects::MakeError,
        observe,
        writer::lacking_field,
    },
    decide::{
        conditions::{Readiness, Stage},
        progress, record,
        rights::{Rights, rights},
        sharing::{self, Move},
    },
    job::{group::group, manifest::joins_within},
    model::{
        names::{self, Item, Key},
        stored::Stored,
    },
};

/// No watch says when the CRD is upgraded.
const RECHECK_CRD: Duration = Duration::from_secs(15);

const RECHECK_QUOTA: Duration = Duration::from_secs(2);

type Next = kube::Result<ControlFlow<Recheck>>;

impl Pass<'_> {
    fn group(&self, run: &Run, rights: &Rights) -> String {
        let version_of = |object: &_| {
            self.facts.versions.get(object).cloned().unwrap_or_else(|| self.context.cache.version_of(object))
        };
        group(self.writer.chart(), run, rights, &self.context.settings, version_of)
    }

    fn running(&self, run: &Run) -> Readiness {
        self.unless_unchanged_by(run, Readiness::running(self.writer.chart(), run, false))
    }

    /// Fills in the run's Job. One that has a UID exists already.
    async fn place(&mut self, run: &mut Run, rights: &Rights, may_share: bool) {
        let within = joins_within(self.writer.chart(), &self.context.settings);
        (run.shared, run.job_uid) = (None, String::new());
        if !may_share || within.is_zero() {
            return;
        }
        let (pool, group) = (&self.context.pool, self.group(run, rights));
        if !pool.lock().unwrap().can_share(&group, Instant::now()) {
            return;
        }
        let creation_lock = pool.lock().unwrap().creation_lock(&group);
        let creation_lock = creation_lock.lock_owned().await;
        let shared =
            run.shared.insert(SharedJob { given_at: Some(Time(self.facts.now)), ..SharedJob::default() });
        if let Some(job) = pool.lock().unwrap().join(&group, self.key, within, Instant::now()) {
            (shared.job_name, run.job_uid) = (job.name.clone(), job.uid.clone());
            return;
        }
        shared.job_name = names::new_shared_job(self.writer.chart(), run.number, self.facts.now);
        shared.is_first = true;
        self.creation_lock = Some(pool.lock().unwrap().begin_creation(&shared.job_name, creation_lock));
    }

    /// Commits the run that status now holds. If it joins a Job, that is given the run at once.
    async fn commit_run(&mut self, run: &Run, rights: &Rights, readiness: &Readiness) -> Next {
        let has_joined = !run.job_uid.is_empty();
        let earlier_job = self.writer.status.job_name.clone();
        if has_joined {
            self.writer.status.job_name = names::job(self.writer.chart(), run);
        }
        self.commit(readiness).await?;
        observe::follow(self.context, self.writer.chart(), Some(run), &self.facts);
        if !has_joined {
            self.writer.announce().await;
            return Ok(ControlFlow::Continue(()));
        }
        if let Err(error) = give(self.context, self.writer.chart(), run, rights).await {
            if error.is_refusal() {
                // It reached no Job, and so leaves nothing to uninstall.
                self.writer.status.last_run.iter_mut().for_each(|run| run.job_uid.clear());
                self.writer.status.job_name = earlier_job;
            }
            if error.is_by_quota() {
                self.leave_shared_job(run).await?;
            }
            return self.not_launched(run, &error).await;
        }
        tracing::info!(job = self.writer.status.job_name, action = %run.action, "gave the run to a shared Job");
        self.rest(readiness.clone()).await
    }

    /// For a run that status cannot hold, and that has therefore not begun.
    async fn without_field(&mut self, field: &str, run: Run, rights: &Rights) -> Next {
        self.context.pool.lock().unwrap().leave(self.key, Instant::now());
        self.creation_lock = None;
        if run.action == Action::Uninstall {
            // A deletion goes on. In a Job of its own, a run needs no more of status than its number and its result.
            let alone = Run { shared: None, job_uid: String::new(), ..run };
            self.writer.status.last_run = Some(alone.clone());
            return self.commit_run(&alone, rights, &self.running(&alone)).await;
        }
        self.writer.status = self.writer.chart().status.clone().unwrap_or_default();
        self.writer.events.clear();
        let message = format!(
            "the cluster's HelmChart CRD lacks {field}, so no run can start\nhint: apply the CRDs of the operator's \
             version, which `helm-job-operator crds` prints"
        );
        self.rest(Readiness::new(Stage::Stalled, Reason::OutdatedCRD, message).recheck_in(RECHECK_CRD)).await
    }

    pub(super) async fn start(&mut self, mut run: Run, rights: &Rights, may_share: bool) -> Next {
        if let Some(approval) = run.approval.as_mut().filter(|approval| !approval.is_retry) {
            self.accept(approval).await?;
        }
        self.place(&mut run, rights, may_share).await;
        let readiness = self.running(&run);
        self.show_release();
        record::start(&mut self.writer.status, &self.writer.stored.chart, run.clone());
        self.writer.is_strict = true;
        match self.commit_run(&run, rights, &readiness).await {
            Err(error) if let Some(field) = lacking_field(&error) => {
                self.without_field(&field, run, rights).await
            }
            next => next,
        }
    }

    /// `rights` are `None` if the run is no longer wanted.
    pub(super) async fn move_run(&mut self, why: Move, rights: Option<Rights>) -> Next {
        let Some(mut run) = self.writer.status.active_run().cloned() else {
            return Ok(ControlFlow::Break(None));
        };
        let (context, chart) = (self.context, self.writer.chart());
        if let Some(input) = &self.facts.input {
            withdraw(&context.client, chart, input).await?;
        }
        revoke_grants(context, chart, &run).await?;
        remove_signals(context, chart, &run).await?;
        run.superseded = false;
        run.rereads = false;
        tracing::info!(job = names::job(chart, &run), ?why, "taking the run back from its Job");
        match why {
            Move::CannotShare => self.note_cannot_share(&run),
            Move::NotServed => self.close_job(),
            Move::InputGone => self.writer.status.needs_uninstall |= sharing::may_have_started(&self.facts),
            Move::Unwanted => {}
        }
        self.facts.forget_job();
        context.pool.lock().unwrap().leave(self.key, Instant::now());
        let Some(rights) = rights else {
            context.release_slot(self.key);
            record::abandon(&mut self.writer.status, &self.writer.stored.chart, self.facts.now);
            return Ok(ControlFlow::Continue(()));
        };
        // Whatever deleted one input may delete the next, and a Job of its own fails where this would go on for ever.
        let may_share = why == Move::NotServed && sharing::is_allowed(&self.observed());
        run.has_grants = !rights.grants.is_empty();
        // The old Job's pod may still wait to mount a Secret of this run's name, and would run whatever gets it.
        run.number += u32::from(run.shared.as_ref().is_some_and(|shared| shared.is_first));
        self.place(&mut run, &rights, may_share).await;
        self.writer.status.last_run = Some(run.clone());
        self.commit_run(&run, &rights, &self.running(&run)).await
    }

    pub(super) async fn launch(&mut self, run: &Run, rights: &Rights) -> Next {
        kept_jobs::make_room(self.context, &self.key.namespace, false).await?;
        let launched = launch(self.context, self.writer.chart(), run, rights).await;
        let creation_lock = self.creation_lock.take().filter(|_| launched.is_ok());
        let uid = match launched {
            Ok(uid) => uid,
            Err(error) => return self.not_launched(run, &error).await,
        };
        self.record_job(uid.clone());
        if let (Some(shared), Some(_held)) = (&run.shared, creation_lock) {
            // Others join only once status has the Job. Until then, one that is deleted is made again with another UID.
            self.commit(&self.running(run)).await?;
            let group = self.group(run, rights);
            self.context.pool.lock().unwrap().open(&group, &shared.job_name, &uid, self.key, Instant::now());
        }
        self.rest(self.running(run)).await
    }

    /// That Job may have ended before a quota has room, so the run waits for one of its own.
    async fn leave_shared_job(&mut self, run: &Run) -> kube::Result<()> {
        revoke_grants(self.context, self.writer.chart(), run).await?;
        self.context.pool.lock().unwrap().leave(self.key, Instant::now());
        self.facts.forget_job();
        self.writer.status.last_run.iter_mut().for_each(|run| run.shared = None);
        Ok(())
    }

    /// A run waits for a quota as long as for its pod. Nothing tells whether room will come: the quota's controller
    /// stops counting for 30 s when a new API does not answer, and notices some deletions only after minutes.
    async fn not_launched(&mut self, run: &Run, error: &MakeError) -> Next {
        if quota::is_exceeded(&error.to_string()) {
            kept_jobs::make_room(self.context, &self.key.namespace, true).await?;
        }
        if error.is_refusal() && !error.is_by_quota() || progress::is_late(&self.observed(), run) {
            self.finish(error.report()).await?;
            return Ok(ControlFlow::Continue(()));
        }
        let blocked = self.unless_unchanged_by(run, Readiness::blocked(error.report().message));
        self.rest(if error.is_by_quota() { blocked.recheck_in(RECHECK_QUOTA) } else { blocked }).await
    }

    pub(super) fn record_job(&mut self, uid: String) {
        let (status, chart) = (&mut self.writer.status, &self.writer.stored.chart);
        let Some(run) = &mut status.last_run else { return };
        self.facts.pod.take_if(|pod| pod.job_uid != uid);
        run.job_uid = uid;
        status.job_name = names::job(chart, run);
        let message = format!("created Job `{}` ({})", status.job_name, run.action);
        self.writer.events.push(Event::normal("JobCreated", message));
    }

    /// The Job of the run under way gets no more runs, and is removed if no one keeps it.
    pub(super) fn close_job(&self) {
        if let Some(shared) = self.writer.status.active_run().and_then(|run| run.shared.as_ref()) {
            self.context.pool.lock().unwrap().close(&shared.job_name);
            self.context.wake(Item::SharedJob(Key::new(&self.key.namespace, &shared.job_name)));
        }
    }

    fn note_cannot_share(&self, run: &Run) {
        if let Ok(rights) = rights(self.writer.chart(), run.action.as_declared(), &self.context.settings) {
            tracing::info!(
                "the Job's account or image cannot serve other runs, so each gets a Job of its own"
            );
            self.context.pool.lock().unwrap().close_group(&self.group(run, &rights), Instant::now());
        }
    }

    /// What the end of a run tells of its shared Job.
    pub(super) fn learn_from_job(&mut self, report: &Report) {
        let Some(run) = self.writer.status.active_run() else { return };
        let Some(SharedJob { job_name, is_first, .. }) = &run.shared else { return };
        if sharing::cannot_share(&self.facts) {
            self.note_cannot_share(run);
        }
        let is_neighbour = |other: &std::sync::Arc<Stored>| {
            let mut jobs = other.chart.status.iter().flat_map(record::kept_shared_jobs);
            other.chart.name() != self.key.name && jobs.any(|job| job == job_name)
        };
        let had_company = sharing::is_loss(report.reason)
            && (!is_first || self.context.cache.charts.any_in(&self.key.namespace, is_neighbour));
        if let Some(shared) = self.writer.status.last_run.as_mut().and_then(|run| run.shared.as_mut()) {
            shared.had_company = had_company;
        }
    }
}
