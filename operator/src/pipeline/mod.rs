//! One pass over one HelmPipeline: write its HelmCharts, delete those that should go, and say how they stand.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    chart::DeletionPolicy,
    names::{
        APPROVE_ANNOTATION, APPROVED_BY_ANNOTATION, FORCE_ANNOTATION, STEP_PREDECESSORS_ANNOTATION,
        STEP_ROLLBACKS_ANNOTATION, label_value,
    },
    pipeline::Step,
    resource::to_manifest,
    run_token::RunToken,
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
        members::{self, Unknown},
        objects::Objects,
        observe, outbox,
        peers::{self, confirm_versions},
        writer,
    },
    context::Context,
    decide::{
        approval,
        conditions::{self, Readiness, Stage},
        dependencies::Peers,
        handover,
        inputs::watched_release,
        notices,
        pipeline::{
            Observed, left, owns, plan, removed, status,
            waves::{self, Orders, Rollout},
        },
        step_rollbacks, suspension, timing,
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

const RECHECK_FIRST_LIST: Duration = Duration::from_millis(100);

pub async fn reconcile(context: &Context, key: &Key) -> kube::Result<Option<Duration>> {
    let Some(stored) = context.cache.pipelines.get(key) else {
        give_orders(context, key, Orders::default());
        context.waves.forget(key);
        return Ok(None);
    };
    if let Some(left) = context.waves.rest_left(key) {
        return Ok(Some(left));
    }
    let mut steps = plan::steps(&stored);
    let now = context.clock.now();
    if let Some(change) = suspension::of_pipeline(&stored.pipeline, steps.as_deref().ok(), now) {
        let edited = Arc::new(writer::edit(context, &*stored, change.patch).await?);
        context.cache.pipelines.update(key, edited);
        for message in change.ended {
            Event::resumed(message).publish(context, &stored.pipeline).await;
        }
        return Ok(Some(Duration::ZERO));
    }
    match steps.as_mut().map_or(Ok(()), |steps| members::assign(context, &key.namespace, steps)) {
        Ok(()) => {}
        Err(Unknown::NotYet) => return Ok(Some(RECHECK_FIRST_LIST)),
        Err(Unknown::Refused(readiness)) => steps = Err(readiness),
    }
    let mut pass = Pass {
        context,
        key,
        status: stored.pipeline.status.clone().unwrap_or_default(),
        stored,
        steps,
        peers: Peers::default(),
        unattended: HashSet::new(),
        handed_over: HashSet::new(),
        gone_namespaces: BTreeSet::new(),
        rollout: Rollout::default(),
        events: Vec::new(),
    };
    let recheck = pass.run().await;
    context.waves.rest(key, pass.steps.iter().flatten().map(|step| step.members.len()).sum());
    Ok(recheck?
        .into_iter()
        .chain(pass.rollout.recheck)
        .chain(suspension::ends_in(pass.stored.meta(), now))
        .chain(pass.rollout.is_cut_short.then_some(Duration::ZERO))
        .min())
}

fn give_orders(context: &Context, pipeline: &Key, orders: Orders) {
    context.waves.set(pipeline, orders).into_iter().for_each(|key| context.wake(Item::Chart(key)));
}

struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    stored: Arc<StoredPipeline>,
    steps: Result<Vec<Step>, Readiness>,
    /// The status that [`Self::commit`] writes.
    status: HelmPipelineStatus,
    peers: Peers,
    unattended: HashSet<String>,
    handed_over: HashSet<String>,
    gone_namespaces: BTreeSet<String>,
    /// Without its writes and orders, once those are carried out.
    rollout: Rollout,
    /// Published once status is written.
    events: Vec<Event>,
}

impl Pass<'_> {
    fn pipeline(&self) -> &HelmPipeline {
        &self.stored.pipeline
    }

    fn observed(&self) -> Observed<'_> {
        Observed {
            pipeline: self.pipeline(),
            status: &self.status,
            steps: &self.steps,
            peers: &self.peers,
            unattended: &self.unattended,
            handed_over: &self.handed_over,
            gone_namespaces: &self.gone_namespaces,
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
            // Nobody is left to keep the order of its waves.
            let uninstalls = self.cached_charts(|stored| owns(self.pipeline(), &stored.chart));
            let uninstalls = uninstalls.iter().map(|stored| stored.chart.name().into()).collect();
            give_orders(self.context, self.key, Orders { uninstalls, ..Orders::default() });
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
        if plan::was_created_with_approval(self.pipeline()) {
            let annotations = json!({APPROVE_ANNOTATION: null, APPROVED_BY_ANNOTATION: null});
            self.patch(json!({"metadata": {"annotations": annotations}})).await?;
        }
        self.gather().await?;
        self.collect_stale_step().await?;
        if kloudlite::has_finalizer(self.stored.meta()) && self.status.conditions.is_empty() {
            self.status.inherited = true;
            self.show(&Readiness::inheriting(), true).await?;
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
        let noted = {
            let observed = self.observed();
            step_rollbacks::update(self.pipeline(), observed.declared(), observed.owned())
        };
        if let Some(noted) = noted.filter(|_| self.steps.is_ok()) {
            self.patch(json!({"metadata": {"annotations": {STEP_ROLLBACKS_ANNOTATION: noted}}})).await?;
        }
        let obstacle = self.write_steps().await?;
        let is_held_up = obstacle.is_some();
        let readiness = match obstacle {
            Some(obstacle) => {
                // No wave goes on meanwhile, and status still says where each stands.
                self.rollout = waves::roll_out(&self.observed(), &Orders::default());
                self.rollout.is_cut_short = false;
                self.give_orders(Orders::default());
                self.delete(removed::deletions(&self.observed(), &self.rollout, false)).await?;
                obstacle
            }
            None if is_deleting && self.observed().owned().next().is_none() => {
                self.patch(json!({"metadata": kloudlite::let_go(self.stored.meta())})).await?;
                return Ok(None);
            }
            None => self.delete_steps().await?,
        };
        self.show(&readiness, is_held_up).await?;
        let is_waiting_to_remove = self.steps.is_ok() && {
            let observed = self.observed();
            let undeclared = left::sort_out(&observed);
            !undeclared.removed.is_empty()
        };
        Ok(readiness
            .recheck
            .into_iter()
            .chain((is_waiting_to_remove || is_deleting).then_some(RECHECK_LEAVING))
            .min())
    }

    fn give_orders(&self, mut orders: Orders) {
        if self.observed().is_deleting() {
            orders.uninstalls = waves::uninstalls(&self.observed());
        }
        give_orders(self.context, self.key, orders);
    }

    fn cached_charts(&self, holds: impl Fn(&Stored) -> bool) -> Vec<Arc<Stored>> {
        self.context
            .cache
            .charts
            .pick_in(&self.key.namespace, |_, stored| holds(stored).then(|| stored.clone()))
    }

    /// Asks the API server for any HelmChart whose absence from the cache would be acted on.
    async fn gather(&mut self) -> kube::Result<()> {
        let (context, pipeline) = (self.context, &self.stored.pipeline);
        let is_deleting = pipeline.metadata.deletion_timestamp.is_some();
        let waves = self.steps.iter().flatten().filter(|step| step.is_wave);
        let of_waves: HashSet<_> = waves.flat_map(Step::charts).map(HelmChart::name).collect();
        let label = label_value(&self.key.name);
        let was_member = |chart: &HelmChart| {
            chart.owner_references().is_empty() && chart.labels().get(PIPELINE_LABEL) == Some(&label)
        };
        let mut found = self.cached_charts(|it| {
            owns(pipeline, &it.chart) || of_waves.contains(it.chart.name()) || was_member(&it.chart)
        });
        if is_deleting && !found.iter().any(|it| owns(pipeline, &it.chart)) {
            let own = ListParams::default().labels(&format!("{PIPELINE_LABEL}={label}"));
            found.extend(self.charts().list(&own).await?.into_iter().map(Arc::new));
        }
        found.into_iter().for_each(|stored| self.peers.add(context, stored));
        // A wave's HelmChart is created only with a turn, and most may be waiting for theirs.
        let earlier = context.waves.orders(self.key);
        for chart in self.steps.iter().flatten().flat_map(Step::charts) {
            self.peers.add_versions(context, chart);
            let may_be_written = !of_waves.contains(chart.name()) || earlier.turns.contains_key(chart.name());
            if may_be_written
                && !self.peers.charts.contains_key(&Key::of(&chart.metadata))
                && let Some(stored) = self.charts().get_opt(chart.name()).await?
            {
                self.peers.add(context, Arc::new(stored));
            }
        }
        let local = self.peers.charts.values().map(|stored| &stored.chart).filter(|chart| !chart.is_remote());
        let gone =
            local.map(HelmChart::release_namespace).filter(|name| context.cache.is_namespace_gone(name));
        self.gone_namespaces = gone.map(Into::into).collect();
        let observed = self.observed();
        let left::Undeclared { left, removed } = left::sort_out(&observed);
        let undeclared = Vec::from_iter(left.into_iter().chain(removed).filter(|_| self.steps.is_ok()));
        self.handed_over = peers::handed_over(context, &undeclared);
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
    async fn find_unattended(&self) -> kube::Result<HashSet<String>> {
        let Context { client, settings, .. } = self.context;
        let mut found = HashSet::new();
        if self.observed().has_disowned_step() {
            return Ok(found);
        }
        for chart in self.steps.iter().flatten().flat_map(Step::charts) {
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
        if let Some(obstacle) = self.write_all(plan::writes(&self.observed())).await? {
            return Ok(Some(obstacle));
        }
        self.take_token().await?;
        if let Some(obstacle) = self.write_waves().await? {
            return Ok(Some(obstacle));
        }
        self.status.inherited = false;
        let observed = self.observed();
        let unwritten = observed.declared().filter(|chart| observed.namesake(chart).is_none());
        let unwritten: HashSet<_> = unwritten.map(HelmChart::name).collect();
        let rest = handover::remaining_predecessors(self.pipeline(), |step| unwritten.contains(step));
        if let Some(rest) = rest.filter(|_| !self.rollout.is_cut_short) {
            self.patch(json!({"metadata": {"annotations": {STEP_PREDECESSORS_ANNOTATION: rest}}})).await?;
        }
        Ok(None)
    }

    /// Once the steps have it that are no waves. The others get it from status, each in its turn.
    async fn take_token(&mut self) -> kube::Result<()> {
        let Some(token) = plan::new_force_token(&self.observed()).cloned() else { return Ok(()) };
        let now = self.context.clock.now();
        if token == "true" {
            if self.steps.iter().flatten().any(|step| step.is_wave) {
                self.status.force_token = now.to_string();
                self.commit().await?;
            }
            return self.patch(json!({"metadata": {"annotations": {FORCE_ANNOTATION: null}}})).await;
        }
        if let Some(request) = timing::new_skip_request(&token, None, self.stored.meta(), now) {
            let what = RunToken::parse(&token).scope.map_or("its steps".into(), |name| format!("`{name}`"));
            self.events.extend(request.at.as_ref().map(|_| Event::skip_requested(&what)));
            self.status.skip_request = Some(request);
        }
        self.status.force_token = token;
        Ok(())
    }

    async fn write_waves(&mut self) -> kube::Result<Option<Readiness>> {
        let earlier = self.context.waves.orders(self.key);
        let mut rollout = waves::roll_out(&self.observed(), &earlier);
        let was_due =
            |step: &String| self.status.steps.iter().any(|it| it.name == *step && it.due_since.is_some());
        // The watches of Secrets and of ConfigMaps may be behind on what an earlier step reads.
        if rollout.waves.iter().any(|(step, wave)| wave.due_since.is_some() && !was_due(step)) {
            confirm_versions(self.context, &mut self.peers.versions).await?;
            rollout = waves::roll_out(&self.observed(), &earlier);
        }
        if !rollout.uses_skip_request {
            self.status.skip_request = None;
        }
        let (orders, writes) = (std::mem::take(&mut rollout.orders), std::mem::take(&mut rollout.writes));
        self.rollout = rollout;
        let is_new_turn = |(name, turn)| earlier.turns.get(name) != Some(turn);
        if orders.turns.iter().any(is_new_turn) && !writer::is_current(self.context, &*self.stored).await? {
            return Ok(Some(overtaken()));
        }
        // First, as a turn is for the inputs that it names, and a write whose answer is lost may have been made.
        self.give_orders(orders);
        self.write_all(writes).await
    }

    async fn write_all(&mut self, writes: Vec<HelmChart>) -> kube::Result<Option<Readiness>> {
        if !writes.is_empty() && !writer::is_current(self.context, &*self.stored).await? {
            return Ok(Some(overtaken()));
        }
        let mut conflict = None;
        for chart in writes {
            match self.write(&chart).await {
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 413 | 422) => {
                    return Ok(Some(refused(&chart, refusal.code, &refusal.message)));
                }
                // The members of a wave do not depend on each other, and some are always writing their status.
                Err(kube::Error::Api(status))
                    if status.code == 409
                        && chart.membership().is_some_and(|it| !it.left)
                        && !chart.is_removed_step() =>
                {
                    conflict = Some(kube::Error::Api(status));
                }
                other => other?,
            }
        }
        conflict.map_or(Ok(None), Err)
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
        let seen = status::readiness(&self.observed(), &self.rollout);
        let is_settled = matches!(seen.stage, Stage::Ready | Stage::Stalled);
        let is_shown = self.status.phase == seen.stage.phase()
            && Some(self.status.observed_generation) == self.stored.meta().generation;
        let has_deletions = !removed::deletions(&self.observed(), &self.rollout, true).is_empty();
        if is_settled && !is_shown || has_deletions {
            let cached = self.peers.versions.clone();
            confirm_versions(self.context, &mut self.peers.versions).await?;
            if cached != self.peers.versions {
                self.rollout.waves =
                    waves::roll_out(&self.observed(), &self.context.waves.orders(self.key)).waves;
            }
        }
        if has_deletions {
            // First, or a step that has gone could be inherited a second time.
            self.commit().await?;
        }
        let observed = self.observed();
        self.delete(removed::deletions(&observed, &self.rollout, true)).await?;
        Ok(status::readiness(&observed, &self.rollout))
    }

    /// `is_held_up` if its HelmCharts could not be written, and so may lack its approval.
    async fn show(&mut self, readiness: &Readiness, is_held_up: bool) -> kube::Result<()> {
        let event = match readiness.stage {
            Stage::Ready if self.status.is_ready != Some(true) => {
                Some(Event::normal(&readiness.reason, &readiness.message))
            }
            _ => conditions::is_new_problem(&self.status.conditions, readiness)
                .then(|| Event::warning(&readiness.reason, &readiness.message)),
        };
        let mut status = self.status.clone();
        status::show(&mut status, &self.observed(), &self.rollout, readiness);
        status.notifications =
            outbox::update(self.context, self.stored.meta(), &status.notifications, |outbox| {
                let (observed, obstacle) = (self.observed(), Some(readiness).filter(|_| is_held_up));
                notices::pipeline::of_state(outbox, self.pipeline(), &status, obstacle, observed.owned());
            });
        self.status = status;
        if !is_held_up
            && approval::has_stale_name(self.stored.meta(), self.status.steps.iter().map(|it| &*it.plan))
        {
            self.patch(json!({"metadata": {"annotations": {APPROVED_BY_ANNOTATION: null}}})).await?;
        }
        self.commit().await?;
        outbox::announce(self.context, &self.status.notifications);
        for event in std::mem::take(&mut self.events).into_iter().chain(event) {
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

fn overtaken() -> Readiness {
    Readiness::new(Stage::Waiting, Reason::Progressing, "the spec has just changed")
}

fn refused(chart: &HelmChart, code: u16, why: &str) -> Readiness {
    let (reason, hint) = match code {
        403 => (Reason::Forbidden, "check the namespace's quota, admission policies and the operator's RBAC"),
        _ => (Reason::InvalidSpec, "correct the step"),
    };
    let message = format!("cannot write HelmChart `{}`: {why}\nhint: {hint}", chart.name());
    Readiness::new(Stage::Stalled, reason, message).recheck_in(Duration::from_secs(30))
}
