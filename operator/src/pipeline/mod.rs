//! One pass over one HelmPipeline: write its HelmCharts, delete those that should go, and say how they stand.

use std::{sync::Arc, time::Duration};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    chart::DeletionPolicy,
    names::{FORCE_ANNOTATION, STEP_PREDECESSORS_ANNOTATION, STEP_ROLLBACKS_ANNOTATION, label_value},
    pipeline::Step,
    resource::to_manifest,
    status::HelmPipelineStatus,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    cluster::{
        deletion,
        events::Event,
        kloudlite_job,
        objects::Objects,
        observe,
        peers::{self, confirm_versions},
        writer,
    },
    context::Context,
    decide::{
        conditions::{self, Readiness, Stage},
        dependencies::Peers,
        inputs::watched_release,
        pipeline::{Observed, owns, plan, status},
        step_rollbacks,
    },
    model::{
        kloudlite,
        names::{self, Item, Key, OPERATOR, PIPELINE_LABEL},
        release_record::belong_to,
        stored::{Stored, StoredPipeline},
    },
};

/// A pipeline is not woken by what comes to declare a removed step's release, nor by a step that is no longer its own.
const RECHECK_LEAVING: Duration = Duration::from_secs(5);

pub async fn reconcile(context: &Context, key: &Key) -> kube::Result<Option<Duration>> {
    let Some(stored) = context.cache.pipelines.get(key) else { return Ok(None) };
    let (steps, status) = (plan::steps(&stored), stored.pipeline.status.clone().unwrap_or_default());
    let mut pass = Pass {
        context,
        key,
        stored,
        steps,
        status,
        peers: Peers::default(),
        unattended: Vec::new(),
        handed_over: Vec::new(),
    };
    pass.run().await
}

struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    stored: Arc<StoredPipeline>,
    steps: Result<Vec<Step>, Readiness>,
    /// The status that [`Self::commit`] writes.
    status: HelmPipelineStatus,
    peers: Peers,
    unattended: Vec<String>,
    handed_over: Vec<String>,
}

impl Pass<'_> {
    fn pipeline(&self) -> &HelmPipeline {
        &self.stored.pipeline
    }

    fn observed(&self) -> Observed<'_> {
        Observed {
            pipeline: self.pipeline(),
            steps: &self.steps,
            peers: &self.peers,
            unattended: &self.unattended,
            handed_over: &self.handed_over,
            settings: &self.context.settings,
            now: self.context.clock.now(),
        }
    }

    fn charts(&self) -> Api<Stored> {
        Api::namespaced(self.context.client.clone(), &self.key.namespace)
    }

    async fn run(&mut self) -> kube::Result<Option<Duration>> {
        let is_deleting = self.observed().is_deleting();
        if is_deleting && !kloudlite::is_held(self.stored.meta()) {
            return Ok(None);
        }
        // With `--cascade=orphan` the collector is about to disown the steps. Then, and without the CRD, every release stays.
        if is_deleting
            && (names::has_finalizer(self.stored.meta(), "orphan")
                || deletion::is_crd_deleted::<HelmPipeline>(self.context, self.stored.meta()).await?)
        {
            self.patch(json!({"metadata": kloudlite::let_go(self.stored.meta())})).await?;
            return Ok(None);
        }
        if let Some(token) = plan::restored_force_token(self.pipeline()) {
            self.status.force_token = token.clone();
        }
        self.gather().await?;
        self.collect_stale_step().await?;
        if kloudlite::has_finalizer(self.stored.meta()) && self.status.conditions.is_empty() {
            self.status.inherited = true;
            self.show(&Readiness::inheriting()).await?;
        }
        // Once for a deletion, so that a step whose finalizer someone removes does not come back.
        if is_deleting && Some(self.status.observed_generation) != self.stored.meta().generation {
            if self.observed().stale_step().is_some() {
                return Ok(Some(Duration::from_secs(1)));
            }
            self.unattended = self.find_unattended().await?;
        }
        if kloudlite::needs_hold(self.stored.meta()) {
            self.patch(json!({"metadata": kloudlite::hold(self.stored.meta())})).await?;
        }
        let noted = step_rollbacks::update(self.pipeline(), self.observed().owned());
        if let Some(noted) = noted.filter(|_| self.steps.is_ok()) {
            self.patch(json!({"metadata": {"annotations": {STEP_ROLLBACKS_ANNOTATION: noted}}})).await?;
        }
        let readiness = match self.write_steps().await? {
            Some(obstacle) => {
                self.delete(plan::deletions(&self.observed(), false)).await?;
                obstacle
            }
            None if is_deleting && self.observed().owned().next().is_none() => {
                self.patch(json!({"metadata": kloudlite::let_go(self.stored.meta())})).await?;
                return Ok(None);
            }
            None => self.delete_steps().await?,
        };
        self.show(&readiness).await?;
        let is_waiting_to_remove = self.steps.is_ok() && self.observed().removed().next().is_some();
        Ok(readiness.recheck.or((is_waiting_to_remove || is_deleting).then_some(RECHECK_LEAVING)))
    }

    /// Asks the API server for any HelmChart whose absence from the cache would be acted on.
    async fn gather(&mut self) -> kube::Result<()> {
        let (context, pipeline) = (self.context, &self.stored.pipeline);
        let mut found = context.cache.charts.starting_with(&Key::new(&self.key.namespace, ""));
        found.retain(|stored| owns(pipeline, &stored.chart));
        if pipeline.metadata.deletion_timestamp.is_some() && found.is_empty() {
            let own =
                ListParams::default().labels(&format!("{PIPELINE_LABEL}={}", label_value(&self.key.name)));
            found.extend(self.charts().list(&own).await?.into_iter().map(Arc::new));
        }
        for step in self.steps.iter().flatten() {
            if found.iter().all(|stored| stored.chart.name() != step.chart.name()) {
                found.extend(self.charts().get_opt(step.chart.name()).await?.map(Arc::new));
            }
        }
        found.into_iter().for_each(|stored| self.peers.add(context, stored));
        let observed = self.observed();
        let handed_over =
            observed.removed().filter(|chart| !peers::successors(context, chart).declaring.is_empty());
        self.handed_over = handed_over.map(|chart| chart.name().into()).collect();
        Ok(())
    }

    /// Does the garbage collector's work, which can be minutes late after the API server has restarted. The
    /// step's release stays, as the pipeline that it names is gone.
    async fn collect_stale_step(&self) -> kube::Result<()> {
        let is_collectable = |chart: &&HelmChart| {
            chart.metadata.deletion_timestamp.is_none() && chart.owner_references().len() == 1
        };
        let observed = self.observed();
        let Some(chart) = observed.stale_step().filter(is_collectable) else { return Ok(()) };
        // If either has changed since the watch saw it, the step may be a living pipeline's.
        if writer::is_current(self.context, &*self.stored).await? {
            self.delete(vec![chart]).await?;
        }
        Ok(())
    }

    /// Only as they were seen. One may since have been disowned, by `--cascade=orphan` or for a user's own manifest.
    async fn delete(&self, doomed: Vec<&HelmChart>) -> kube::Result<()> {
        let charts = Objects::of::<HelmChart>(&self.context.client, Some(&self.key.namespace));
        let mut outcome = Ok(());
        for chart in doomed {
            let as_seen = Preconditions { uid: chart.uid(), resource_version: chart.resource_version() };
            outcome = outcome.and(charts.delete_if(chart.name(), as_seen).await);
        }
        outcome
    }

    /// The steps that have a release to uninstall and no HelmChart to do it.
    async fn find_unattended(&self) -> kube::Result<Vec<String>> {
        let Context { client, settings, .. } = self.context;
        let mut found = Vec::new();
        if self.observed().has_disowned_step() {
            return Ok(found);
        }
        for Step { chart, .. } in self.steps.iter().flatten() {
            if self.peers.charts.contains_key(&Key::of(&chart.metadata))
                || chart.spec.deletion_policy == Some(DeletionPolicy::Orphan)
            {
                continue;
            }
            let may_have_release = match watched_release(chart, settings) {
                Some(release) => belong_to(&observe::records(client, &release).await?, chart),
                None => true,
            };
            found.extend(may_have_release.then(|| chart.name().to_owned()));
        }
        if !found.is_empty() && observe::is_terminating(client, &self.key.namespace).await? {
            found.clear();
        }
        Ok(found)
    }

    /// Gives each step its HelmChart, or says what is in the way.
    async fn write_steps(&mut self) -> kube::Result<Option<Readiness>> {
        let (client, is_deleting) = (&self.context.client, self.observed().is_deleting());
        if self.status.inherited && is_deleting {
            let leaves_releases = self.pipeline().spec.deletion_policy == Some(DeletionPolicy::Orphan);
            self.status.inherited = !(leaves_releases && self.steps.is_err()
                || observe::is_terminating(client, &self.key.namespace).await?);
        }
        if self.status.inherited
            && let Some(job) = kloudlite_job::running(client, self.stored.meta()).await?
        {
            return Ok(Some(Readiness::behind_kloudlite(&job)));
        }
        // A deletion needs a valid spec only while nothing else says which releases there are.
        let needs_spec = !is_deleting || self.status.inherited && self.steps.is_err();
        if let Some(refusal) = plan::refusal(&self.observed()).filter(|_| needs_spec) {
            return Ok(Some(refusal));
        }
        let writes = plan::writes(&self.observed(), self.status.inherited);
        if !writes.is_empty() && !writer::is_current(self.context, &*self.stored).await? {
            let overtaken = Readiness::new(Stage::Waiting, Reason::Progressing, "the spec has just changed");
            return Ok(Some(overtaken));
        }
        for chart in writes {
            match self.write(&chart).await {
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 413 | 422) => {
                    return Ok(Some(refused(&chart, refusal.code, &refusal.message)));
                }
                other => other?,
            }
        }
        self.status.inherited = false;
        if self.pipeline().annotations().contains_key(STEP_PREDECESSORS_ANNOTATION) {
            self.patch(json!({"metadata": {"annotations": {STEP_PREDECESSORS_ANNOTATION: null}}})).await?;
        }
        match plan::new_force_token(&self.observed()).cloned() {
            Some(token) if token == "true" => {
                self.patch(json!({"metadata": {"annotations": {FORCE_ANNOTATION: null}}})).await?;
            }
            Some(token) => self.status.force_token = token,
            None => {}
        }
        Ok(None)
    }

    async fn write(&mut self, chart: &HelmChart) -> kube::Result<()> {
        let body = to_manifest(chart).into_bytes();
        let params = PostParams { field_manager: Some(OPERATOR.into()), ..PostParams::default() };
        let collection = kube::core::Request::new(self.charts().resource_url());
        let request = match chart.resource_version() {
            Some(_) => collection.replace(chart.name(), &params, body),
            None => collection.create(&params, body),
        };
        let written = self.context.client.request(request.map_err(kube::Error::BuildRequest)?).await?;
        let written = Arc::new(written);
        writer::remember(self.context, &written);
        self.context.wake(Item::Chart(Key::of(&chart.metadata)));
        self.peers.add(self.context, written);
        Ok(())
    }

    async fn delete_steps(&mut self) -> kube::Result<Readiness> {
        // A step may just have rewritten an export that a later one reads, unseen by the watch.
        let seen = status::readiness(&self.observed());
        let is_settled = matches!(seen.stage, Stage::Ready | Stage::Stalled);
        let is_shown = self.status.phase == seen.stage.phase()
            && Some(self.status.observed_generation) == self.stored.meta().generation;
        let has_deletions = !plan::deletions(&self.observed(), true).is_empty();
        if is_settled && !is_shown || has_deletions {
            confirm_versions(self.context, &mut self.peers.versions).await?;
        }
        if has_deletions {
            // First, or a step that has gone could be inherited a second time.
            self.commit().await?;
        }
        let observed = self.observed();
        self.delete(plan::deletions(&observed, true)).await?;
        Ok(status::readiness(&observed))
    }

    async fn show(&mut self, readiness: &Readiness) -> kube::Result<()> {
        let event = match readiness.stage {
            Stage::Ready if self.status.is_ready != Some(true) => {
                Some(Event::normal(&readiness.reason, &readiness.message))
            }
            _ => conditions::is_new_problem(&self.status.conditions, readiness)
                .then(|| Event::warning(&readiness.reason, &readiness.message)),
        };
        let mut status = self.status.clone();
        status::show(&mut status, &self.observed(), readiness, self.context.clock.now());
        self.status = status;
        self.commit().await?;
        if let Some(event) = event {
            event.publish(self.context, self.pipeline()).await;
        }
        Ok(())
    }

    async fn commit(&mut self) -> kube::Result<()> {
        match writer::status_patch(&self.pipeline().status, &self.status) {
            Some(patch) => self.patch(patch).await,
            None => Ok(()),
        }
    }

    async fn patch(&mut self, patch: Value) -> kube::Result<()> {
        self.stored = Arc::new(writer::patch(self.context, &*self.stored, patch).await?);
        self.context.cache.pipelines.update(self.key, self.stored.clone());
        Ok(())
    }
}

fn refused(chart: &HelmChart, code: u16, why: &str) -> Readiness {
    let (reason, hint) = match code {
        403 => (Reason::Forbidden, "check the namespace's quota, admission policies and the operator's RBAC"),
        _ => (Reason::InvalidSpec, "correct the step"),
    };
    let message = format!("cannot write HelmChart `{}`: {why}\nhint: {hint}", chart.name());
    Readiness::new(Stage::Stalled, reason, message).recheck_in(Duration::from_secs(30))
}
