//! One pass over one HelmChart: ask [`decide`], do it, and ask again until there is only waiting left.

mod ending;
mod placement;
mod showing;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use helm_job_api::{
    Reason,
    inbox::State,
    names::{
        FORCE_ANNOTATION, PREDECESSORS_ANNOTATION, ROLLBACK_ANNOTATION, ROLLBACK_REQUEST_ANNOTATION,
        UNFORCED_PREFIX,
    },
    rollback::RollbackStatus,
    status::{Approval, Run},
};
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    cluster::{
        deletion,
        events::Event,
        kept_jobs,
        launch::remove_stale_plan,
        objects::Objects,
        observe,
        writer::{self, Writer},
    },
    cluster::{policies, quota, workloads},
    context::Context,
    decide::{
        Decision, Facts, Observed,
        conditions::Readiness,
        decide, dependencies, drift, has_new_force_token, health, record,
        removal::{has_uninstalled, is_anothers, is_in_doubt},
        unchanged_by,
    },
    decide::{approval, conditions::Stage, deployed, has_news, notices, suspension},
    model::{
        kloudlite,
        names::{self, Item, Key},
        views::InputView,
    },
};
use helm_job_api::status::Action;

/// How soon to look again even if nothing changes.
type Recheck = Option<Duration>;

/// No watch says when a namespace starts to terminate, or when a deletion that failed may succeed.
const RECHECK_UNWATCHED: Duration = Duration::from_secs(10);

/// Lets go of what a HelmChart held that is gone.
fn forget(context: &Context, key: &Key) {
    context.cache.follow(key, Vec::new());
    if context.slots.lock().unwrap().is_running(key) {
        // It vanished during a run, so its finalizer may have been removed by hand.
        context.sweep.notify_one();
    }
    context.release_slot(key);
    let jobs = context.cache.jobs.starting_with(&Key::new(&key.namespace, names::SHARED_JOB_PREFIX));
    let lingering = jobs.into_iter().filter(|job| job.ended.is_none()).filter_map(|job| job.shared);
    lingering.for_each(|job| context.wake(Item::SharedJob(job)));
}

pub async fn reconcile(context: &Context, key: &Key) -> kube::Result<Recheck> {
    let Some(stored) = context.cache.charts.get(key) else {
        forget(context, key);
        return Ok(None);
    };
    // A restore can replace it between two passes.
    let is_replaced = context.slots.lock().unwrap().is_of_predecessor(key, names::uid(&stored.chart));
    if is_replaced {
        forget(context, key);
    }
    let was_ready = stored.chart.status.iter().any(|status| status.is_ready == Some(true));
    let mut writer = Writer::new(context, stored);
    health::migrate(&mut writer.status);
    let facts = observe::from_cache(context, writer.chart(), writer.status.active_run()).await?;
    let mut pass = Pass {
        context,
        key,
        writer,
        facts,
        is_queued: false,
        is_released: false,
        creation_lock: None,
        spent_input: None,
        has_leftovers: false,
    };
    pass.note_workloads();
    let result = pass.run().await;
    pass.settle_slot();
    if was_ready && pass.writer.status.is_ready != Some(true) && pass.facts.upstream.charts.len() > 1 {
        // While Ready it followed only its direct dependencies.
        context.wake(Item::Chart(key.clone()));
    }
    let is_deleting = pass.writer.chart().metadata.deletion_timestamp.is_some() && !pass.is_released;
    Ok(result?.into_iter().chain((is_deleting || pass.has_leftovers).then_some(RECHECK_UNWATCHED)).min())
}

struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    writer: Writer<'a>,
    facts: Facts,
    is_queued: bool,
    /// The HelmChart is being deleted and we hold it no longer.
    is_released: bool,
    /// Held while this pass makes a shared Job.
    creation_lock: Option<Arc<OwnedMutexGuard<()>>>,
    /// It tells how its run ended, and so goes only once that is in status.
    spent_input: Option<InputView>,
    has_leftovers: bool,
}

impl Pass<'_> {
    fn observed(&self) -> Observed<'_> {
        let (stored, status) = (&*self.writer.stored, &self.writer.status);
        Observed { stored, status, facts: &self.facts, settings: &self.context.settings }
    }

    /// If it is refused, only the finalizer shows `--cascade=orphan`, and the next pass tries again.
    async fn make_orphan_marker(&mut self) {
        match deletion::make_orphan_marker(&self.context.client, self.writer.chart()).await {
            Ok(()) => self.writer.status.orphan_marker = names::orphan_marker(self.writer.chart()),
            Err(error) => {
                tracing::warn!(%error, "--cascade=orphan may go unnoticed");
                self.has_leftovers |= !error.is_refusal();
            }
        }
    }

    async fn run(&mut self) -> kube::Result<Recheck> {
        let chart = &self.writer.stored.chart;
        if !["", &names::orphan_marker(chart)].contains(&self.writer.status.orphan_marker.as_str()) {
            record::forget_restored(&mut self.writer.status, chart, self.facts.now);
        }
        if let Some(change) = suspension::of_chart(chart, self.facts.now) {
            self.writer.edit(change.patch).await?;
            self.writer.events.extend(change.ended.into_iter().map(Event::resumed));
        }
        let chart = self.writer.chart();
        if self.writer.status.orphan_marker != names::orphan_marker(chart)
            && chart.metadata.deletion_timestamp.is_none()
        {
            self.make_orphan_marker().await;
        }
        loop {
            let decision = decide(&self.observed());
            if let ControlFlow::Break(recheck) = self.take(decision).await? {
                return Ok(recheck);
            }
        }
    }

    async fn take(&mut self, decision: Decision) -> kube::Result<ControlFlow<Recheck>> {
        // That the records have gone is no news after an uninstall, and status is not written again.
        let has_ended = matches!(decision, Decision::RemoveFinalizer | Decision::Nothing)
            && has_uninstalled(&self.writer.status);
        let needs_confirmed_facts =
            decision.needs_confirmed_facts(&self.observed()) || !has_ended && has_news(&self.observed());
        if let Decision::Start { run, .. } = &decision
            && !self.context.slots.lock().unwrap().acquire(self.key, run.action.into(), Instant::now())
            && (self.facts.confirmed || !has_news(&self.observed()))
        {
            self.is_queued = true;
            let queued = Readiness::queued(self.context.settings.max_concurrent_jobs.get()).after(run);
            return self.rest(Readiness { recheck: None, ..self.unless_unchanged_by(run, queued) }).await;
        }
        if needs_confirmed_facts && !self.facts.confirmed {
            return self.confirm().await;
        }
        match decision {
            Decision::Nothing => {
                self.is_released = true;
                // Its finalizer may have been removed by hand during a run.
                self.end_run().await?;
                return Ok(ControlFlow::Break(None));
            }
            Decision::Rest(readiness) => return self.rest(readiness).await,
            Decision::Launch { run, rights } => return self.launch(&run, &rights).await,
            Decision::Inherit => {
                record::inherit(&mut self.writer.status);
                self.show(&Readiness::inheriting()).await?;
            }
            Decision::AddFinalizer => {
                self.writer.patch_metadata(kloudlite::hold(&self.writer.chart().metadata)).await?
            }
            Decision::RemoveFinalizer => self.remove_finalizer().await?,
            Decision::RemoveForceAnnotation => {
                self.writer.patch_metadata(json!({"annotations": {FORCE_ANNOTATION: null}})).await?;
            }
            Decision::SkipForceToken(token) => self.writer.status.force_token = token,
            Decision::KeepRollback => {
                let annotations = json!({ROLLBACK_ANNOTATION: self.writer.chart().rolled_back_to()});
                self.writer.patch_metadata(json!({"annotations": annotations})).await?;
            }
            Decision::EndRollback => {
                // First, or status would bring the annotation back.
                self.writer.status.rolled_back_to.clear();
                self.show(&Readiness::new(Stage::Waiting, Reason::Progressing, "resumed after a rollback"))
                    .await?;
                let mut annotations = json!({ROLLBACK_ANNOTATION: null});
                if !self.writer.chart().awaits_rollback() {
                    annotations[ROLLBACK_REQUEST_ANNOTATION] = Value::Null;
                }
                if !has_new_force_token(&self.observed()) {
                    annotations[FORCE_ANNOTATION] = format!("{UNFORCED_PREFIX}{}", self.facts.now).into();
                }
                self.writer.patch_metadata(json!({"annotations": annotations})).await?;
            }
            Decision::NoteRollback(noted) => {
                let event = |noted: &RollbackStatus| match &noted.result {
                    Some(refusal) => Event::warning("NotRolledBack", &refusal.message),
                    None => Event::normal("RollbackRequested", "someone has asked for a rollback"),
                };
                self.writer.events.extend(noted.as_ref().map(event));
                self.writer.status.rollback = noted.map(Box::new);
            }
            Decision::ForgetPredecessors => {
                self.writer.patch_metadata(json!({"annotations": {PREDECESSORS_ANNOTATION: null}})).await?;
            }
            Decision::Promote(chart) => {
                let message = format!("{} {} is to be promoted", chart.name, chart.followed_version());
                self.writer.status.promoted = Some(chart.into());
                // The digests of its inputs go by the stored status.
                self.show(&Readiness::new(Stage::Waiting, Reason::Progressing, message)).await?;
            }
            Decision::NoteSkipRequest(request) => {
                self.writer.events.extend(request.at.as_ref().map(|_| Event::skip_requested("its next run")));
                self.writer.status.skip_request = Some(request);
            }
            Decision::ForgetForceToken => self.writer.status.force_token.clear(),
            Decision::Start { run, rights, may_share } => return self.start(run, &rights, may_share).await,
            Decision::Move { why, rights } => return self.move_run(why, rights).await,
            Decision::RecordJob { uid } => self.record_job(uid),
            Decision::Tell(signal) => self.tell(signal).await?,
            Decision::AskForPrograms(plan) => {
                let message = format!("plan {} awaits approval: the Job's programs have changed", plan.id);
                self.writer.events.push(Event::normal(Reason::AwaitingApproval, message));
                self.writer.status.plan = Some(plan);
            }
            Decision::ApprovePrograms(programs) => {
                if let Some(mut given) = approval::given(&self.observed()).filter(|it| it.plan.programs) {
                    self.accept(&mut given).await?;
                }
                record::approve_programs(&mut self.writer.status, programs);
            }
            Decision::VoidPlan => self.writer.status.plan = None,
            Decision::Finish(report) => self.finish(*report).await?,
            Decision::Abandon => {
                self.end_run().await?;
                record::abandon(&mut self.writer.status, &self.writer.stored.chart, self.facts.now);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn confirm(&mut self) -> kube::Result<ControlFlow<Recheck>> {
        let run = self.writer.status.active_run();
        // A new run is guarded by its commit. One under way may have ended in a version we have not seen.
        if run.is_some() && !writer::is_current(self.context, &*self.writer.stored).await? {
            return Ok(ControlFlow::Break(Some(Duration::from_secs(1))));
        }
        let is_deleting = self.writer.chart().metadata.deletion_timestamp.is_some();
        let may_be_anothers = || is_in_doubt(&self.writer.status) || is_anothers(&self.observed());
        let may_have_upgraded = run.is_some_and(|run| run.action == Action::Check && !run.job_uid.is_empty());
        let records_matter = is_deleting && may_be_anothers()
            || may_have_upgraded
            || drift::rests_on_records(&self.observed())
            || deployed::is_news(&self.observed())
            || health::is_news(&self.observed());
        observe::confirm(self.context, self.writer.chart(), run, &mut self.facts, records_matter).await?;
        self.note_workloads();
        if health::is_news(&self.observed()) {
            workloads::confirm(self.context, self.writer.chart(), &mut self.facts).await?;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For an approval that is acted on for the first time.
    async fn accept(&mut self, approval: &mut Approval) -> kube::Result<()> {
        approval.unverified =
            approval.unverified && !policies::are_names_checked(&self.context.client).await?;
        self.writer.events.push(Event::approved(&approval.info()));
        Ok(())
    }

    fn note_workloads(&mut self) {
        workloads::note(self.context, self.writer.chart(), &self.writer.status, &mut self.facts);
    }

    fn unless_unchanged_by(&self, run: &Run, readiness: Readiness) -> Readiness {
        unchanged_by(self.writer.chart(), &self.writer.status, run).unwrap_or(readiness)
    }

    /// Ends the pass: says where the HelmChart stands and deletes the Jobs that it no longer needs.
    async fn rest(&mut self, readiness: Readiness) -> kube::Result<ControlFlow<Recheck>> {
        // A foreground deletion has taken it along, and one that has to wait can still be turned into an orphaning.
        let is_collecting = ["foregroundDeletion", "orphan"]
            .iter()
            .any(|it| names::has_finalizer(&self.writer.chart().metadata, it));
        if self.facts.lacks_orphan_marker && !is_collecting && self.writer.status.active_run().is_none() {
            self.make_orphan_marker().await;
        }
        self.show(&readiness).await?;
        let chart = self.writer.chart();
        for awaited in dependencies::awaited_healthy(chart, &self.context.settings) {
            self.context.wake(Item::Chart(awaited));
        }
        let jobs =
            self.context.cache.jobs.starting_with(&Key::new(&self.key.namespace, &names::job_prefix(chart)));
        for job in jobs.iter().filter(|job| record::is_obsolete(&self.writer.status, chart, job)) {
            Objects::of::<Job>(&self.context.client, Some(&self.key.namespace))
                .delete(&job.name, &job.uid)
                .await?;
        }
        remove_stale_plan(self.context, chart).await?;
        if self.facts.warning.as_deref().is_some_and(quota::is_exceeded) {
            kept_jobs::make_room(self.context, &self.key.namespace, true).await?;
        }
        let (status, now) = (&self.writer.status, self.facts.now);
        let has_receivers = !self.context.settings.notifications.0.is_empty();
        let timers = [
            readiness.recheck,
            health::changes_in(&self.observed()),
            suspension::ends_in(&chart.metadata, now),
            notices::chart::settles_in(status, now).filter(|_| has_receivers),
        ];
        Ok(ControlFlow::Break(timers.into_iter().flatten().min()))
    }

    /// A slot is held exactly while the stored status has a run under way.
    fn settle_slot(&self) {
        let chart = self.writer.chart();
        if let Some(run) =
            chart.status.as_ref().and_then(|status| status.active_run()).filter(|_| !self.is_released)
        {
            let is_waiting =
                self.facts.input.as_ref().is_some_and(|input| input.state == Some(State::Waiting));
            let mut slots = self.context.slots.lock().unwrap();
            slots.occupy(self.key, run.action.into(), Instant::now());
            slots.note_owner(self.key, names::uid(chart));
            slots.locate(self.key, run.shared.as_ref().map(|shared| &*shared.job_name), is_waiting);
            drop(slots);
            // A run that has grown old lends a slot.
            self.context.offer_slots();
        } else if !self.is_queued {
            self.context.release_slot(self.key);
        }
    }
}
