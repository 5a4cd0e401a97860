//! The end of a run, and of a HelmChart: recording it, and removing what was made for it.

use std::sync::Arc;

use helm_job_api::status::LastHealth;
use helm_job_api::{
    Outcome, Reason, Report,
    chart::DeletionPolicy,
    names::ROLLBACK_ANNOTATION,
    report::{Contents, HealthInfo},
    status::{Action, HelmChartStatus},
};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::Pass;
use crate::{
    cluster::{
        cleanup,
        events::Event,
        launch::{remove_input, remove_signals, revoke_grants, signal, withdraw},
        objects::{MakeError, Objects},
        outbox, writer,
    },
    context::metrics::EndedRun,
    decide::{
        Signal, approval, handover, health, notices,
        progress::{self, Progress},
        record,
        removal::{Removal, removal},
        rollback,
    },
    deliberate::fault,
    model::{
        kloudlite,
        names::{self, Item, Key},
    },
};

impl Pass<'_> {
    /// If the signal is refused, as by a quota, the edit waits for the run to end.
    pub(super) async fn tell(&mut self, news: Signal) -> kube::Result<()> {
        let Some(run) = &mut self.writer.status.last_run else { return Ok(()) };
        let chart = &self.writer.stored.chart;
        let (name, is_told) = match news {
            Signal::Supersede => (names::supersede_signal(chart, run), &mut run.superseded),
            Signal::Reread => (names::reread_signal(chart, run), &mut run.rereads),
        };
        match signal(self.context, chart, &name).await {
            Err(MakeError::Request { source, .. }) if !matches!(&*source, kube::Error::Api(status) if status.code == 403) =>
            {
                return Err(*source);
            }
            Err(error) => tracing::warn!(%error, "cannot tell the run of a newer edit"),
            Ok(()) => {}
        }
        *is_told = true;
        Ok(())
    }

    /// Comes before the end of a run is written, so that a crash leaves no grant behind.
    pub(super) async fn end_run(&mut self) -> kube::Result<()> {
        self.creation_lock = None;
        if let Some(run) = self.writer.status.active_run() {
            // A Job that was deleted before it was recorded may have a pod that is about to start.
            let is_over =
                !run.job_uid.is_empty() && matches!(progress::progress("", &self.facts), Progress::Ended(_));
            // First of all: if its pod has started meanwhile, this is a conflict, and the run goes on.
            if let Some(input) = self.facts.input.as_ref().filter(|input| !is_over && !input.is_taken()) {
                withdraw(&self.context.client, self.writer.chart(), input).await?;
            }
            revoke_grants(self.context, self.writer.chart(), run).await?;
            remove_signals(self.context, self.writer.chart(), run).await?;
            if self.facts.input.as_ref().is_none_or(|input| input.report.is_none()) {
                self.close_job();
            }
            let input = self.facts.input.take().filter(|_| run.shared.is_some());
            self.spent_input = input.filter(|input| is_over || input.report.is_some());
            fault!(ReportDeletedEarly, self.spent_input = None);
            if self.spent_input.is_none() {
                remove_input(&self.context.client, self.writer.chart(), run).await?;
            }
            // Records from before the end of a run prove nothing about drift.
            self.facts.confirmed = false;
        }
        self.facts.forget_job();
        self.context.release_slot(self.key);
        Ok(())
    }

    /// A run that has no word on health leaves the last one standing, unless it may have changed the release.
    fn note_health(&mut self, found: Option<HealthInfo>, report: &Report) {
        let status = &self.writer.status;
        let is_apply = status.last_run.as_ref().is_some_and(|run| run.action != Action::Check);
        let may_have_written =
            is_apply && !matches!(report.reason, Reason::PodNotStarted | Reason::IncompatibleRunner);
        let unknown = |why: &str| HealthInfo { message: why.into(), ..HealthInfo::default() };
        let found = match found {
            Some(found) => found,
            None if self.writer.chart().is_remote() && report.outcome != Outcome::Succeeded => {
                unknown(report.message.lines().next().unwrap_or_default())
            }
            None if status.last_health.is_none() || may_have_written => {
                unknown("the last run did not look at the release's objects")
            }
            None => return,
        };
        let revision = report.release.as_ref().map_or(0, |release| release.revision);
        let last = LastHealth { found, revision, at: Some(Time(self.facts.now)), is_migrated: false };
        self.state_health(health::dated(&last));
        self.writer.status.last_health = Some(last);
    }

    /// Call it while the run still has its input.
    async fn contents_of(&self, report: &mut Report) -> kube::Result<Option<Contents>> {
        let contents = report.contents.take();
        let Some(run) = self.writer.status.active_run().filter(|_| contents.iter().any(|it| it.is_on_input))
        else {
            return Ok(contents);
        };
        let secrets = Objects::of::<Secret>(&self.context.client, Some(&self.key.namespace));
        let input = secrets.metadata_of(&names::run(self.writer.chart(), run.number)).await?;
        Ok(Some(input.as_ref().and_then(progress::contents_on_input).unwrap_or_default()))
    }

    pub(super) async fn finish(&mut self, mut report: Report) -> kube::Result<()> {
        self.learn_from_job(&report);
        if record::is_lost_upgrade(&self.observed(), &report) {
            record::count_as_apply(&mut self.writer.status);
        }
        let contents = self.contents_of(&mut report).await?;
        let held_at = rollback::hold_after(&self.writer.status, &report);
        let is_refused_rollback = rollback::is_under_way(&self.writer.status) && held_at.is_none();
        // First, so that no run applies the spec again, whatever becomes of this pass.
        if let Some(revision) = held_at {
            self.writer.patch_metadata(json!({"annotations": {ROLLBACK_ANNOTATION: revision}})).await?;
        }
        self.end_run().await?;
        if !is_refused_rollback {
            self.note_health(report.health.take(), &report);
        }
        let writer = &mut self.writer;
        if let Some(run) = writer.status.active_run() {
            let took = progress::elapsed(run.started_at.as_ref(), self.facts.now);
            writer.ended_runs.push(EndedRun {
                action: run.action,
                outcome: report.outcome,
                reason: report.reason,
                took,
            });
        }
        writer.events.extend(report.warnings.iter().map(|warning| Event::warning("RunnerWarning", warning)));
        let result = match (report.outcome, report.reason) {
            (_, Reason::AwaitingApproval) => None,
            (Outcome::Succeeded, _) if writer.status.active_run().is_some_and(|run| run.only_health) => None,
            (Outcome::Succeeded, _) | (_, Reason::Superseded) => {
                Some(Event::normal(report.reason, &report.message))
            }
            _ => Some(Event::warning(report.reason, &report.message)),
        };
        let plan_id = |status: &HelmChartStatus| status.plan.as_ref().map(|plan| plan.id.clone());
        let earlier_plan = plan_id(&writer.status);
        record::finish(&mut writer.status, &writer.stored.chart, report, self.facts.now);
        let new_plan = approval::awaiting(writer.chart(), &writer.status)
            .filter(|_| plan_id(&writer.status) != earlier_plan);
        writer.events.extend(result.or(new_plan.map(|plan| Event::normal(plan.reason, plan.message))));
        if !is_refused_rollback {
            contents.into_iter().for_each(|contents| record::note_contents(&mut writer.status, contents));
            self.notify(notices::chart::after_run);
        }
        self.note_workloads();
        Ok(())
    }

    pub(super) async fn remove_finalizer(&mut self) -> kube::Result<()> {
        self.end_run().await?;
        for (successor, annotations) in handover::notices(&self.observed()) {
            let told =
                writer::patch(self.context, &*successor, json!({"metadata": {"annotations": annotations}}))
                    .await?;
            writer::remember(self.context, &Arc::new(told));
            self.context.wake(Item::Chart(Key::of(&successor.chart.metadata)));
        }
        for (pipeline, annotations) in handover::pipeline_notices(&self.observed()) {
            writer::patch(self.context, &*pipeline, json!({"metadata": {"annotations": annotations}}))
                .await?;
        }
        let chart = self.writer.chart();
        let removal = removal(&self.observed());
        // Under that policy nobody has looked at the marker.
        let has_lost_dependents = chart.spec.deletion_policy == Some(DeletionPolicy::Orphan)
            || self.facts.has_orphaned_dependents
            || names::has_finalizer(&chart.metadata, "orphan");
        self.writer.patch_metadata(kloudlite::let_go(&chart.metadata)).await.inspect_err(|error| {
            // Only the answer may have been lost, and then no later pass sees this HelmChart.
            if !matches!(error, kube::Error::Api(status) if status.code < 500) {
                self.context.sweep.notify_one();
            }
        })?;
        self.is_released = true;
        self.writer.count_runs();
        self.notify(|outbox, chart, _| notices::chart::after_deletion(outbox, chart));
        outbox::hand_over(
            self.context,
            &self.writer.chart().metadata,
            self.writer.status.notifications.clone(),
        );
        self.remove_spent_inputs().await;
        self.writer.announce().await;
        let event = match removal {
            Removal::Leave(message) | Removal::Unknown(message) => {
                Some(Event::warning("NotUninstalled", message))
            }
            Removal::HandOver(message) => Some(Event::normal("HandedOver", message)),
            _ => None,
        };
        if let Some(event) = event {
            match self.facts.namespace_terminating {
                true => event.publish_about_namespace(self.context, &self.key.namespace).await,
                false => event.publish(self.context, self.writer.chart()).await,
            }
        }
        let (context, chart) = (self.context, self.writer.chart());
        let removed = match cleanup::has_had_own_job(context, chart).await {
            Ok(has_had) if has_had || has_lost_dependents => cleanup::remove(&context.client, chart).await,
            answer => answer.map(drop),
        };
        if let Err(error) = removed {
            tracing::warn!(
                error = helm_job_api::answer::cause(&error),
                "left the account and Jobs to the next sweep"
            );
            self.context.sweep.notify_one();
        }
        Ok(())
    }

    /// Deletes the inputs of runs that have ended, and leaves what it cannot to the next pass or sweep.
    pub(super) async fn remove_spent_inputs(&mut self) {
        let (chart, context) = (self.writer.chart(), self.context);
        // A cache that lags may not know of the newest run.
        let status = &self.writer.status;
        let ended = status.newest_run_number().saturating_sub(status.active_run().is_some().into());
        let mut spent =
            context.cache.inputs.starting_with(&Key::new(&self.key.namespace, &names::job_prefix(chart)));
        spent.retain(|input| {
            input.chart_uid == names::uid(chart)
                && names::run_number(&input.name).is_some_and(|number| number <= ended)
        });
        spent.extend(
            self.spent_input.take().filter(|input| spent.iter().all(|cached| cached.uid != input.uid)),
        );
        for input in spent {
            let secrets = Objects::of::<Secret>(&context.client, Some(&self.key.namespace));
            match secrets.delete(&input.name, &input.uid).await {
                Ok(()) => context.cache.inputs.forget(&Key::new(&self.key.namespace, &input.name)),
                Err(_) if self.is_released => context.sweep.notify_one(),
                Err(_) => self.has_leftovers = true,
            }
        }
    }
}
