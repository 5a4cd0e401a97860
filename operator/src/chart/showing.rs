//! Writing where a HelmChart stands: its conditions, and the fields that follow from them.

use helm_job_api::{
    HelmChart,
    names::{APPROVED_BY_ANNOTATION, RESUMED, ROLLBACK_ANNOTATION},
    report::Contents,
    status::{HelmChartStatus, Waiting},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::Pass;
use crate::{
    cluster::{events::Event, outbox},
    decide::{
        approval,
        conditions::{self, Readiness, Statement},
        deployed, drift, health,
        notices::{self, Outbox},
        record, summary,
    },
};

impl Pass<'_> {
    fn state(&mut self, statement: Statement) {
        let generation = self.writer.chart().metadata.generation.unwrap_or_default();
        statement.set(&mut self.writer.status.conditions, generation, self.facts.now);
    }

    /// Also before a run is recorded, as these stay while it may be writing.
    pub(super) fn show_release(&mut self) {
        let statement = drift::statement(&self.observed());
        if statement.holds == Some(true) && drift::is_news(&self.observed()) {
            self.writer.events.push(Event::warning(drift::DRIFTED, &statement.message));
        }
        self.state(statement);
        self.writer.status.chart = deployed::chart(&self.observed());
        let status = &mut self.writer.status;
        if status.chart.as_ref().is_none_or(|deployed| deployed.revision != status.contents_revision) {
            record::note_contents(status, Contents::default());
        }
    }

    pub(super) fn notify(&mut self, note: impl FnOnce(&mut Outbox, &HelmChart, &HelmChartStatus)) {
        let (chart, status) = (self.writer.chart(), &self.writer.status);
        self.writer.status.notifications =
            outbox::update(self.context, &chart.metadata, &status.notifications, |outbox| {
                note(outbox, chart, status)
            });
    }

    pub(super) fn state_health(&mut self, statement: Statement) {
        if health::deserves_event(health::shown(&self.writer.status).as_ref(), &statement) {
            let event = if statement.holds == Some(true) { Event::normal } else { Event::warning };
            self.writer.events.push(event(statement.reason.clone(), statement.message.clone()));
        }
        self.state(statement);
    }

    fn show_health(&mut self) {
        if let Some(watch) = health::completed_watch(&self.observed())
            && let Some(last) = &mut self.writer.status.last_health
        {
            last.found.watch = Some(watch);
        }
        health::statement(&self.observed()).into_iter().for_each(|statement| self.state_health(statement));
    }

    /// A run that waits for a slot has not ceased to be due.
    fn show_waiting(&mut self, readiness: &Readiness) {
        let before = self.writer.status.waiting.take();
        let health_of =
            readiness.awaits.clone().or(before.as_ref().filter(|_| self.is_queued).map(|_| Vec::new()));
        let since = before.and_then(|it| it.since).or(Some(Time(self.facts.now)));
        self.writer.status.waiting = health_of.map(|health_of| Waiting { since, health_of });
    }

    pub(super) async fn show(&mut self, readiness: &Readiness) -> kube::Result<()> {
        self.commit(readiness).await?;
        self.writer.announce().await;
        Ok(())
    }

    /// As [`Self::show`], but leaves the Events for later.
    pub(super) async fn commit(&mut self, readiness: &Readiness) -> kube::Result<()> {
        self.show_waiting(readiness);
        let readiness = &deployed::unless_gone(&self.observed(), readiness.clone());
        let writer = &mut self.writer;
        if conditions::is_new_problem(&writer.status.conditions, readiness) && writer.events.is_empty() {
            writer.events.push(Event::warning(&readiness.reason, &readiness.message));
        }
        conditions::show(&mut writer.status, &writer.stored.chart, readiness, self.facts.now);
        if let Some(revision) =
            writer.stored.chart.annotations().get(ROLLBACK_ANNOTATION).filter(|it| *it != RESUMED)
        {
            writer.status.rolled_back_to = helm_job_api::text::abridged(revision, 12);
        }
        self.show_release();
        self.show_health();
        self.writer.status.shown = deployed::shown(&self.observed());
        self.writer.status.summary = summary::of(&self.writer.status.conditions);
        self.notify(|outbox, chart, status| notices::chart::of_state(outbox, chart, status, readiness));
        if approval::has_stale_name(
            &self.writer.chart().metadata,
            self.writer.status.plan.iter().map(|it| &*it.id),
        ) {
            self.writer.patch_metadata(json!({"annotations": {APPROVED_BY_ANNOTATION: null}})).await?;
        }
        self.writer.commit().await?;
        outbox::announce(self.context, &self.writer.status.notifications);
        self.remove_spent_inputs().await;
        Ok(())
    }
}
