//! The promises, as checks. They see the store, the operator's requests and what the fake runner did, and share no
//! code with the operator's decisions.

mod at_rest;
mod deletions;
mod notices;
mod requests;
mod results;
mod starts;
mod timing;
pub mod view;
mod waves;
mod waves_at_rest;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use helm_job_api::status::Action;
use helm_job_promises::{Finding, Promise};
use http::Method;

use self::{deletions::Deletion, notices::Notices, timing::Timing, waves::Gates};
use crate::{
    declared::{Declared, Release},
    names::{
        APPROVE, APPROVED_BY, FORCE, GRANTED_TO, HELMCHART_UID, MADE_FOR, PASSWORD, RECEIVER, RESUMED,
        ROLLED_BACK_TO, SITES, TRUSTED, UNFORCED,
    },
    runner::{Deed, Run},
    store::{Actor, Change, Key, Kind, Object, Store, Time, number, rest::Request},
};

/// No pass takes longer from a fresh read to the write that rests on it, unless a request hangs.
const PASS: Duration = Duration::from_secs(10);
const PASS_WITH_HUNG_REQUEST: Duration = Duration::from_secs(70);

#[derive(Default)]
pub struct Checks {
    pub findings: Vec<Finding>,
    /// The input of each pod that could not reach the API server.
    pub cut_off: Vec<Arc<Object>>,
    /// By the UID of the HelmChart or HelmPipeline.
    lives: BTreeMap<String, Life>,
    /// When each Secret and ConfigMap last changed.
    changed: BTreeMap<Key, Time>,
    /// When each HelmChart stopped being Ready.
    ready_until: BTreeMap<Key, Time>,
    /// When each release was last written, and the UID of the HelmChart whose run did that.
    last_writer: BTreeMap<Release, (Time, Option<String>)>,
    approved: BTreeSet<String>,
    approved_by_name: BTreeSet<String>,
    notices: Notices,
    /// Each owner that the operator has let go, with the UID of what was to get its release.
    handed_over: BTreeSet<(String, String)>,
    /// By UID: who deleted an input or a Job.
    deleted_by: BTreeMap<String, Actor>,
    /// Those for which a run has started after the operator took it back.
    with_taken_back_run: BTreeSet<Release>,
    timing: Timing,
    gates: Gates,
    has_request_hung: bool,
    has_namespace_gone: bool,
}

/// What is known of one HelmChart from its creation on.
#[derive(Default)]
struct Life {
    /// When its newest run was recorded.
    run_recorded: Time,
    /// When its spec was last written.
    edited: Time,
    /// Of a pipeline: when status last came to name another generation.
    observed: Time,
    /// How many forced revisions were asked for and not yet made.
    forces: u32,
    /// How many rollbacks were asked of the operator and not yet made.
    rollbacks: u32,
    /// The operator has seen that it is rolled back, and nobody has resumed it.
    is_rolled_back: bool,
    /// A runner has begun a run of it.
    has_had_run: bool,
    deletion: Deletion,
    /// What is wrong with its newest run, should that change the release.
    objection: Option<Finding>,
    /// That run is for other inputs than the one before.
    has_new_inputs: bool,
}

impl Checks {
    pub fn new(has_receiver: bool) -> Self {
        let mut checks = Self::default();
        checks.notices.has_receiver = has_receiver;
        checks
    }

    fn report(&mut self, chart: Declared, finding: Finding) {
        let finding = self.in_context(chart, finding);
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    fn in_context(&self, chart: Declared, finding: Finding) -> Finding {
        finding.given(self.with_taken_back_run.contains(&chart.release()).then_some("after-taken-back-run"))
    }

    fn life(&mut self, uid: &str) -> &mut Life {
        self.lives.entry(uid.into()).or_default()
    }

    /// How old a fresh read may be when the operator acts on it.
    fn pass(&self) -> Duration {
        if self.has_request_hung { PASS_WITH_HUNG_REQUEST } else { PASS }
    }

    fn was_deleted_by_others(&self, uid: &str) -> bool {
        self.deleted_by.get(uid).is_some_and(|by| *by != Actor::Operator)
    }

    pub fn see_hung_request(&mut self) {
        self.has_request_hung = true;
    }

    pub fn see_request(&mut self, request: &Request, body: &[u8], store: &Store) {
        let kind = request.selector.kind;
        let is_for_values = kind == Kind::Secret || kind == Kind::HelmChart && !request.is_status;
        if !is_for_values && String::from_utf8_lossy(body).contains(PASSWORD) {
            let detail = format!("the operator wrote a HelmChart's values to a {kind}");
            self.findings.push(Finding::new(Promise::NoSecret, "values-shown", detail));
        }
        let is_own = |name: &String| {
            let key = kind.key(request.selector.namespace.as_deref().unwrap_or_default(), name);
            key == Kind::Secret.key(TRUSTED, RECEIVER) && self.notices.has_receiver
                || store.get(&key).is_none_or(|secret| secret.label(HELMCHART_UID).is_some())
        };
        let reads_data = request.method == Method::GET && !request.only_metadata;
        if kind == Kind::Secret && reads_data && !request.name.as_ref().is_some_and(is_own) {
            let detail = "the operator read the data of a Secret that it did not make";
            self.findings.push(Finding::new(Promise::NoSecret, "secret-read", detail));
        }
    }

    /// A change by the operator is seen with the store as it leaves it.
    pub fn see_change(&mut self, change: &Change, store: &Store, runs: &[Run]) {
        let new = &change.new;
        if new.key.kind.is_custom() && change.actor == Actor::User {
            let mut plans = waves::approved_with_step(new, store);
            plans.extend(new.annotation(APPROVE).map(String::from));
            self.approved_by_name
                .extend(plans.iter().filter(|_| new.annotation(APPROVED_BY).is_some()).cloned());
            self.approved.extend(plans);
        }
        if new.key.kind.is_custom() && !change.is_removal {
            self.see_request_of_user(change);
            change.old.iter().for_each(|old| self.see_notices(old, new, runs));
        }
        self.timing.see_change(change);
        self.gates.see_change(change, store, &self.timing);
        let is_record = new.label("owner") == Some("helm");
        let goes_with_namespace =
            || new.key.kind == Kind::Secret && view::is_terminating(&new.key.namespace, store);
        let is_by_others = change.actor == Actor::User || change.is_removal && goes_with_namespace();
        match new.key.kind {
            Kind::HelmChart => self.see_chart(change, store, runs),
            Kind::HelmPipeline => self.see_pipeline(change),
            Kind::Job if change.is_removal || new.is_deleting => {
                _ = self.deleted_by.entry(new.uid.clone()).or_insert(change.actor)
            }
            Kind::Job if change.old.is_none() => self.see_new_job(new, store),
            Kind::Namespace => self.has_namespace_gone |= new.is_deleting,
            Kind::Secret | Kind::RemoteRecord if is_record && is_by_others => {
                self.last_writer.insert(Release::of_record(new), (change.time, None));
            }
            Kind::Secret if new.label(HELMCHART_UID).is_some() => self.see_input(change, store),
            Kind::Secret | Kind::ConfigMap => _ = self.changed.insert(new.key.clone(), change.time),
            _ if change.old.is_none() && new.label(GRANTED_TO).is_some() => self.see_grant(new),
            _ => {}
        }
        if is_record
            || new.key.kind.is_custom()
            || SITES.contains(&new.key.name.as_str())
            || matches!(new.key.kind, Kind::Namespace | Kind::CustomResourceDefinition)
        {
            self.follow_deletions(change, store);
        }
    }

    fn see_grant(&mut self, grant: &Object) {
        let owner = grant.annotation(MADE_FOR).unwrap_or_default();
        if owner.split('/').next() != Some(TRUSTED) {
            let detail = format!("{} was granted to {owner}, whose namespace is not trusted", grant.key);
            self.findings.push(Finding::new(Promise::OnlyThePlan, "untrusted-grant", detail));
        }
    }

    fn see_pipeline(&mut self, change: &Change) {
        let (old, new) = (change.old.as_deref(), &change.new);
        let life = self.life(&new.uid);
        if old.is_none_or(|old| old.generation() != new.generation()) {
            life.edited = change.time;
        }
        if old.is_none_or(|old| old.status()["observedGeneration"] != new.status()["observedGeneration"]) {
            life.observed = change.time;
        }
    }

    fn see_chart(&mut self, change: &Change, store: &Store, runs: &[Run]) {
        let new = &change.new;
        let old = change.old.as_deref();
        let life = self.life(&new.uid);

        if old.is_none_or(|old| old.generation() != new.generation()) {
            life.edited = change.time;
        }
        let token = new.annotation(FORCE).filter(|token| !token.starts_with(UNFORCED));
        // A token from a backup has had its run, but for `true`, which is removed once taken.
        let is_restored = old.is_none() && change.actor == Actor::User && token != Some("true");
        if token.is_some() && !is_restored && old.and_then(|old| old.annotation(FORCE)) != token {
            life.forces += 1;
        }
        match new.annotation(ROLLED_BACK_TO) {
            Some(RESUMED) => life.is_rolled_back = false,
            Some(_) if !new.status()["rolledBackTo"].is_null() => life.is_rolled_back = true,
            _ => {}
        }
        let Some(old) = old else { return };
        if view::holds(old, "Ready") && (change.is_removal || !view::holds(new, "Ready")) {
            self.ready_until.insert(new.key.clone(), change.time);
        }
        if change.actor != Actor::Operator || change.is_removal {
            return;
        }
        let active = view::active_run(new).map(|run| &run["number"]);
        if let Some(run) = view::active_run(old).filter(|run| Some(&run["number"]) != active) {
            self.see_result(run, old, new, store, runs);
        }
        // A rollback that is refused brings the run before it back.
        let is_later = number(&view::last_run(new)["number"]) > number(&view::last_run(old)["number"]);
        let is_new_run = is_later && !view::has_moved(old, new);
        if is_new_run && view::action(view::last_run(new)) != "Rollback" {
            self.see_approver(new);
            self.see_start(old, new, store);
            let objection = self.judge_timing(old, new, store).or_else(|| self.judge_turn(old, new, store));
            self.life(&new.uid).objection = objection;
            self.life(&new.uid).has_new_inputs =
                view::last_run(new)["inputs"] != view::last_run(old)["inputs"];
            self.life(&new.uid).run_recorded = store.now;
        }
        self.see_conditions(old, new, store, runs);
    }

    pub fn see_deed(&mut self, run: &Run, deed: Deed, store: &Store, runs: &[Run]) {
        match deed {
            Deed::Started => self.see_run_begin(run, store, runs),
            Deed::Wrote if run.action == Action::Rollback => {
                self.see_write(run);
                self.see_rollback(run);
            }
            Deed::Wrote => {
                self.see_write(run);
                self.see_revision(run, store, runs);
            }
            Deed::Uninstalled => self.see_uninstall(run),
            Deed::Ended => self.see_run_end(run, store),
        }
        if matches!(deed, Deed::Wrote | Deed::Uninstalled) {
            let writer = Some(run.chart_uid().into());
            self.last_writer.insert(run.declared().release(), (store.now, writer));
        }
    }
}
