//! Plays a story on the local cluster, with the `job-runner` on PATH and the operator that is deployed.

mod api;
mod commands;
mod controllers;
mod delivery;
mod edits;
mod faults;
mod interference;
mod namespace;
mod recorder;
mod reference;
mod rest;
mod sources;
mod timing;
mod troubles;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    thread::JoinHandle,
    time::Instant,
};

use commands::Started;
pub use commands::Verb;
use helm_job_promises::{Declaration, Event, Finding, History, Object, Stage, Wish, judge};
use helm_job_tests::{Helm, Namespace, Server, busybox, cmd};
use serde_json::Value;

use self::{
    controllers::Controllers, delivery::Shipped, namespace::Passwords, recorder::Recorder, rest::home_of,
    sources::Sources,
};
use crate::story::{Action, Feature, Frame, Pace, Release, Setting, Site, Step, Story};

pub struct Played {
    pub history: History,
    pub findings: Vec<Finding>,
    /// The features that took effect.
    pub met: BTreeSet<Feature>,
    /// The steps that could not be done, such as a fault that found no victim.
    pub missed: Vec<Feature>,
}

struct World {
    site: Site,
    recorder: Arc<Mutex<Recorder>>,
    passwords: Passwords,
    sources: Sources,
    running: Vec<Started>,
    met: BTreeSet<Feature>,

    releases: Vec<Release>,
    /// The highest serial that a release has had.
    serials: usize,
    /// In the pipeline's name.
    pipeline: usize,
    /// The slots that take an edit to be whole again.
    damaged: BTreeSet<usize>,

    /// By slot: the chart that was last published, and what the last declaration was made of.
    shipped: BTreeMap<usize, Shipped>,
    inputs: BTreeMap<usize, Value>,
    /// By name, also those of the past.
    declared: BTreeMap<String, Declaration>,
    /// The manifests that the cluster was last sent.
    sent: Vec<Value>,

    /// Its id, and the slot that it was for.
    last_apply: Option<(String, Option<usize>)>,
    plans_read: BTreeSet<String>,
    plans_approved: BTreeSet<String>,
    /// The findings that have been waited out, each as `rest` names it.
    found_at_rest: BTreeSet<String>,
    /// By pod.
    logs: BTreeMap<String, String>,

    /// For each trouble that has not ended, whether it passes.
    troubles: Vec<bool>,
    has_had_trouble: bool,
    webhook: Option<Server>,
    source_away_since: Option<Instant>,
    registry_outage: Option<JoinHandle<()>>,

    controllers: Controllers,
    ns: Namespace,
}

impl World {
    fn new(story: &Story) -> Self {
        static DIGEST: LazyLock<String> =
            LazyLock::new(|| cmd("crane", &["digest", "--insecure", &busybox()]).ok());
        let (ns, number) = namespace::create();
        let passwords = Passwords::new(&ns.name);
        let image = busybox();
        let site = Site {
            story: story.clone(),
            namespace: ns.name.clone(),
            number,
            inline_password: passwords.inline.clone(),
            image_by_digest: format!("{}@{}", image.rsplit_once(':').unwrap().0, DIGEST.trim()),
            image,
            runner_image: Helm::V3.runner_image(),
        };
        let given = story.frames.iter().map(Feature::to_string).collect();
        let history = History { entries: Vec::new(), secrets: passwords.all(), given };
        let recorder = Arc::new(Mutex::new(Recorder::start(&ns.name, history)));
        let mut releases = Vec::from_iter(
            story.releases.iter().enumerate().map(|(slot, features)| Release::new(slot, features)),
        );
        if site.has_few_rights() {
            // The CRD lacks a field of the chart's, and the Job may not add it.
            releases.iter_mut().for_each(|release| release.excuse("Forbidden"));
        }
        Self {
            controllers: Controllers::start(&site, recorder.clone()),
            sources: Sources::start(&passwords.login),
            releases,
            serials: story.releases.len() - 1,
            met: story.frames.iter().copied().collect(),
            running: Vec::new(),
            pipeline: 0,
            damaged: BTreeSet::new(),
            shipped: BTreeMap::new(),
            inputs: BTreeMap::new(),
            declared: BTreeMap::new(),
            sent: Vec::new(),
            last_apply: None,
            plans_read: BTreeSet::new(),
            plans_approved: BTreeSet::new(),
            found_at_rest: BTreeSet::new(),
            logs: BTreeMap::new(),
            troubles: Vec::new(),
            has_had_trouble: false,
            webhook: None,
            source_away_since: None,
            registry_outage: None,
            site,
            recorder,
            passwords,
            ns,
        }
    }

    fn has(&self, frame: Frame) -> bool {
        self.site.story.has(frame)
    }

    fn helm(&self) -> Helm {
        if self.has(Frame::Helm3) { Helm::V3 } else { Helm::V4 }
    }

    fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn note(&self, event: Event) {
        self.recorder().note(event);
    }

    fn note_change(&self, action: impl ToString) {
        self.note(Event::Acted { action: action.to_string(), neutral: false });
    }

    /// Gives whether it could be done.
    fn take(&mut self, feature: Feature, slot: usize) -> bool {
        if let Feature::Action(action) = feature {
            return self.act(action, slot);
        }
        self.note_change(feature);
        match feature {
            Feature::Fault(fault) => return self.inflict(fault, slot),
            Feature::Defect(defect) => self.break_with(slot, defect),
            Feature::Trouble(trouble) => {
                self.begin(trouble);
                self.source_away_since = Some(Instant::now());
                // An edit would void a plan that waits, whose approved run is then the one to meet the trouble.
                if !self.has_waiting_plan() {
                    self.edit(slot, |_| ());
                }
            }
            _ => self.edit(slot, |release| release.toggle(feature)),
        }
        true
    }

    /// What changes no spec matters most between a plan and its approval, so it gets a plan to come after.
    fn leave_plan_waiting(&mut self, step: &Step, slot: usize) {
        use Action::*;
        let changes_no_spec = matches!(
            step.feature,
            Feature::Trouble(_)
                | Feature::Action(ChangeLookup | HandEdit | HandDelete | RelabelSecret | Restore)
        );
        let needs_approval = self.has(Frame::Operator) && self.releases[slot].has(Setting::Approval);
        if changes_no_spec && needs_approval && step.then != Pace::Hold && !self.has_waiting_plan() {
            self.act(Edit, slot);
            self.rest(Stage::Midway, Pace::Hold);
        }
    }

    fn pace(&mut self, step: &Step, slot: usize) {
        match step.then {
            Pace::Overlap => self.wait_until_writing(slot),
            pace => self.rest(Stage::Midway, pace),
        }
        // Nothing comes to rest in a storm, and so nothing else would end an outage.
        if self.has(Frame::Stormy)
            && self.source_away_since.is_some_and(|since| since.elapsed() > faults::OUTAGE)
        {
            self.sources.fail_with(None);
        }
    }

    /// Installs the releases, unless the first step is one that means something else for a first install.
    fn install(&mut self) {
        namespace::furnish(&self.ns, &self.site, &self.passwords);
        self.inherit();
        let comes_first = match self.site.story.steps.first().map(|step| step.feature) {
            Some(
                Feature::Defect(_)
                | Feature::Trouble(_)
                | Feature::Fault(_)
                | Feature::Action(Action::KeepTrying),
            ) => true,
            Some(Feature::Action(Action::Suspend)) => self.has(Frame::CommandLine),
            _ => false,
        };
        if !comes_first || self.has(Frame::Stormy) {
            self.note_change("Install");
            self.deliver(None);
            self.rest(Stage::Midway, Pace::Rest);
        }
    }

    /// Does what its users would, to have every release as it is declared.
    fn mend(&mut self) {
        self.note_change("Mend");
        self.wait_for_commands();
        self.end_troubles();
        for release in self.releases.iter_mut().filter(|release| release.is_declared()) {
            release.is_suspended = false;
            if release.defect.is_some() || self.damaged.contains(&release.slot) {
                release.edit();
            }
        }
        if self.has(Frame::CommandLine) {
            self.uninstall_again(&[Wish::Deleted, Wish::DeletedWithData]);
        }
        self.deliver(None);
        if self.has(Frame::Operator) {
            self.resume_charts(|_| true);
            self.wait_until_idle(true);
            let should_ask = self.has_had_trouble && !self.has(Frame::Stormy);
            for chart in self.own("helmcharts").iter().filter(|chart| should_ask && chart.holds("Stalled")) {
                self.run_on(Verb::Reconcile, &home_of(chart), &["--no-wait"]);
            }
        }
        self.rest(Stage::Mended, Pace::Rest);
    }

    fn delete_all(&mut self) {
        self.note_change("DeleteAll");
        for slot in (0..self.releases.len())
            .rev()
            .filter(|slot| self.releases[*slot].is_declared())
            .collect::<Vec<_>>()
        {
            if self.has(Frame::Operator) {
                self.retire(slot);
            } else {
                self.uninstall(slot, Wish::DeletedWithData);
            }
        }
        if self.has(Frame::CommandLine) {
            self.uninstall_again(&[Wish::Dropped]);
        }
        self.deliver(None);
        self.rest(Stage::Deleted, Pace::Rest);
    }

    fn findings(&mut self) -> Vec<Finding> {
        self.note_what_was_shown();
        let mut recorder = self.recorder();
        recorder.catch_up();
        judge(&recorder.history)
    }

    fn has_found(&mut self, sought: Option<&str>) -> bool {
        sought.is_some_and(|sought| self.findings().iter().any(|finding| finding.signature() == sought))
    }

    fn play(&mut self, sought: Option<&str>) -> Vec<Feature> {
        let mut missed = Vec::new();
        self.install();
        for step in self.site.story.steps.clone() {
            let slot = step.release % self.releases.len();
            self.leave_plan_waiting(&step, slot);
            if self.take(step.feature, slot) {
                self.met.insert(step.feature);
            } else {
                missed.push(step.feature);
            }
            self.pace(&step, slot);
            if step.then != Pace::Overlap && self.has_found(sought) {
                return missed;
            }
        }
        self.mend();
        if !self.has_found(sought) {
            self.delete_all();
        }
        missed
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.running.clear();
        // A second panic, while the first unwinds, would end every other story too.
        let _ = std::thread::scope(|scope| scope.spawn(|| namespace::clear(&self.site)).join());
    }
}

/// With `sought`, it stops as soon as a finding has that signature.
pub fn play(story: &Story, sought: Option<&str>) -> Played {
    let mut world = World::new(story);
    let missed = world.play(sought);
    let findings = world.findings();
    let history = std::mem::take(&mut world.recorder().history);
    Played { history, findings, met: std::mem::take(&mut world.met), missed }
}
