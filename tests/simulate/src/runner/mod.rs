//! The fake runner: one run, from its input to its report. `tests/e2e/simulator/` holds it against the real one.
//!
//! Its chart obeys three values. `seconds` is how long the objects take to become ready. `outcome` may be `invalid`,
//! which fails the render, or `unready`, which lets the wait time out. `failsIn` names a namespace or a cluster in which
//! it is `unready`.

mod apply;
mod gates;
pub mod process;
pub mod records;
mod rollback;
mod verbs;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use helm_job_api::{
    Outcome, Reason, Report,
    cluster_info::ClusterInfo,
    report::{self, ChartInfo, DriftInfo, Following, HealthInfo, HealthWatch, PlanInfo, ReleaseInfo},
    status::Action,
};
use serde_json::Value;

use self::records::{Contents, Record};
use crate::{
    declared::{Declared, Release},
    store::{Kind, Object, Store, Time, text},
};

/// From a run's start until it has read its inputs, and from a signal until it has stopped.
const MOMENT: Duration = Duration::from_millis(300);

/// What runs share beside the store.
#[derive(Default)]
pub struct Releases {
    /// By the index of the run that holds each.
    pub leases: BTreeMap<Release, usize>,
    pub edited_by_hand: BTreeSet<Release>,
    pub unhealthy: BTreeSet<Release>,
    /// The patch number of the newest version at the charts' source.
    pub newest_patch: u32,
    pub source_down_until: Time,
    pub remote_down_until: Time,
    pub egress_denied_until: Time,
    /// The input of each pod that could not reach the API server, until the checks have seen it.
    pub cut_off: Vec<Arc<Object>>,
    /// What runs have done that the checks have not seen yet, each with its run's index.
    pub deeds: Vec<(usize, Deed)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Started,
    /// A revision, or the labels of one.
    Wrote,
    Uninstalled,
    Ended,
}

enum Stage {
    Preparing,
    Waiting(Record),
    /// A rollback waits, and gives way to nothing.
    Returning(Record),
    Removing,
    Ended,
}

pub struct Run {
    pub index: usize,
    /// The Secret, as the run was given it.
    pub input: Arc<Object>,
    pub chart: Value,
    pub request: Value,
    pub action: Action,
    pub is_forced: bool,
    pub account: String,
    pub job_uid: String,
    /// Its runner marks and reports on the input.
    pub uses_inbox: bool,
    pub started: Time,
    /// It was told to stop, or was killed.
    pub is_stopped: bool,
    /// Once it has read its inputs.
    pub contents: Option<Contents>,
    /// `None` while it lasts, and if it was killed.
    pub report: Option<Report>,
    /// The Secret or pod on which the report can be read.
    pub carrier: Option<Arc<Object>>,
    stage: Stage,
    due: Time,
    plan: Option<PlanInfo>,
    drift: Option<DriftInfo>,
    following: Following,
    rolled_back_to: u32,
}

impl Run {
    pub fn new(index: usize, input: &Arc<Object>, account: &str, now: Time) -> Self {
        let chart: Value = serde_json::from_slice(&input.data("helmchart.json")).expect("an input is JSON");
        let request: Value = serde_json::from_slice(&input.data("request.json")).expect("a request is JSON");
        Self {
            index,
            input: input.clone(),
            action: text(&request["action"]).parse().unwrap_or_default(),
            is_forced: request["forced"] == true,
            request,
            chart,
            account: account.into(),
            job_uid: String::new(),
            uses_inbox: false,
            started: now,
            is_stopped: false,
            contents: None,
            report: None,
            carrier: None,
            stage: Stage::Preparing,
            due: now + MOMENT,
            plan: None,
            drift: None,
            following: Following::default(),
            rolled_back_to: 0,
        }
    }

    pub fn declared(&self) -> Declared<'_> {
        Declared::of(&self.chart)
    }

    pub fn chart_uid(&self) -> &str {
        text(&self.request["uid"])
    }

    /// The input's name ends in it.
    pub fn number(&self) -> u64 {
        self.input.key.name.rsplit('-').next().and_then(|it| it.parse().ok()).unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended)
    }

    /// Whether it has brought its release to a spec, or found it there.
    pub fn has_applied(&self) -> bool {
        let reasons = [Reason::Installed, Reason::Upgraded, Reason::Unchanged];
        self.contents.is_some() && self.report.as_ref().is_some_and(|report| reasons.contains(&report.reason))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting(_))
    }

    /// When it goes on by itself.
    pub fn due(&self) -> Option<Time> {
        (!self.has_ended()).then_some(self.due)
    }

    pub fn stop(&mut self, now: Time) {
        if !self.is_stopped && !self.has_ended() {
            self.is_stopped = true;
            self.due = now + MOMENT;
        }
    }

    /// It leaves its revision pending, and gives no report.
    pub fn kill(&mut self, releases: &mut Releases) {
        if !self.has_ended() {
            self.is_stopped = true;
            self.end(releases);
        }
    }

    fn end(&mut self, releases: &mut Releases) {
        self.stage = Stage::Ended;
        releases.leases.retain(|_, holder| *holder != self.index);
        releases.deeds.push((self.index, Deed::Ended));
    }

    /// A write to a referenced object counts only if it has changed the values.
    fn is_superseded(&self, store: &Store) -> bool {
        let declared = self.declared();
        let is_signalled = |field: &str| {
            store.get(&Kind::Secret.key(declared.namespace, text(&self.request[field]))).is_some()
        };
        let has_other_values = || {
            declared.content(store).zip(self.contents.as_ref()).is_some_and(|(now, read)| now != read.values)
        };
        is_signalled("supersedeSignal") || is_signalled("rereadSignal") && has_other_values()
    }

    /// Does what is due.
    pub fn step(&mut self, store: &mut Store, releases: &mut Releases) {
        let is_superseded = self.is_waiting() && self.is_superseded(store);
        if self.has_ended() || store.now < self.due && !is_superseded {
            return;
        }
        let cut_short = if self.is_stopped {
            Some(Reason::Interrupted)
        } else if is_superseded {
            Some(Reason::Superseded)
        } else {
            self.obstacle(store, releases)
        };
        let ending = match (&self.stage, cut_short) {
            (Stage::Waiting(record) | Stage::Returning(record), Some(reason)) => {
                record.relabel(store, serde_json::json!({"status": "failed"}));
                Some(reason)
            }
            (_, Some(reason)) => Some(reason),
            (Stage::Waiting(record), None) => Some(self.finish_revision(&record.clone(), store, releases)),
            (Stage::Returning(record), None) => Some(self.finish_rollback(record, store)),
            (Stage::Removing, None) => Some(self.finish_removal(store, releases)),
            _ => match self.action {
                Action::Apply => self.apply(store, releases),
                Action::Check => self.check(store, releases),
                Action::Uninstall => self.uninstall(store, releases),
                Action::Rollback => self.roll_back(store, releases),
            },
        };
        if let Some(reason) = ending {
            self.declared().release().update_workload(store, releases);
            self.report = Some(self.report(reason, store, releases));
            self.end(releases);
        }
    }

    fn report(&mut self, reason: Reason, store: &Store, releases: &Releases) -> Report {
        let release = self.declared().release();
        let mut report = Report::new(reason, format!("{release}: {reason}"));
        report.rolled_back_to = self.rolled_back_to;
        if reason == Reason::AwaitingApproval {
            report.outcome = Outcome::Succeeded;
        }
        if matches!(reason, Reason::ClusterUnreachable | Reason::Forbidden) {
            return report;
        }
        let newest = release.newest(store);
        let known = self.contents.clone().or(newest.as_ref().map(Record::contents));
        let has_chart = self.contents.is_some() || self.action == Action::Check || reason == Reason::Done;
        report.chart = known.filter(|_| has_chart).map(|contents| ChartInfo {
            digest: contents.chart_digest(),
            name: contents.chart,
            version: contents.version,
            ..ChartInfo::default()
        });
        report.cluster = release.cluster.clone().map(|id| ClusterInfo { id, ..ClusterInfo::default() });
        let is_cut_short = matches!(reason, Reason::Interrupted | Reason::Superseded);
        let is_refused = self.action == Action::Rollback && self.rolled_back_to == 0;
        let looks = self.action != Action::Uninstall
            && !is_refused
            && reason != Reason::OwnedByOther
            && !is_cut_short;
        if newest.is_some() && looks {
            let workloads = Some(vec![format!("Deployment/{}", release.name)]);
            let watch = Some(HealthWatch { workloads, others: Some(true), is_partial: false });
            report.health = Some(HealthInfo {
                healthy: Some(release.is_healthy(store, releases)),
                message: String::new(),
                watch,
            });
        }
        let is_only_check = self.action == Action::Check && reason == Reason::Unchanged;
        let has_failed = report.outcome != Outcome::Succeeded && reason != Reason::OwnedByOther;
        if self.action != Action::Uninstall && (has_failed || is_only_check) {
            let deployed = release.deployed(store).map(|record| {
                let digest = record.contents().chart_digest();
                let Contents { chart, version, .. } = record.contents();
                ChartInfo {
                    name: chart,
                    version,
                    digest,
                    revision: record.revision(),
                    ..ChartInfo::default()
                }
            });
            report.deployed = Some(deployed.unwrap_or_default());
        }
        let is_own = newest.as_ref().and_then(Record::owner) == Some(self.declared().identity());
        let has_made_it = matches!(reason, Reason::Installed | Reason::Upgraded);
        let untold = release
            .deployed(store)
            .filter(|it| has_made_it || self.request["contentsRevision"] != it.revision());
        report.contents =
            untold.filter(|_| is_own && self.action != Action::Uninstall).map(|record| report::Contents {
                revision: record.revision(),
                images: vec![record.contents().image()],
                ..Default::default()
            });
        report.following = self.following.clone();
        let revision = newest.map_or(0, |record| record.revision());
        report.release = Some(ReleaseInfo { name: release.name, namespace: release.namespace, revision });
        report.plan = self.plan.take();
        report.drift = self.drift.take();
        report
    }
}
