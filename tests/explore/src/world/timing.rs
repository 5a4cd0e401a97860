//! Soaks, windows, and members that come and go.

use std::time::Duration;

use helm_job_promises::{Event, Object, Stage, Wish};
use helm_job_tests::poll;
use jiff::Timestamp;
use serde_json::json;

use super::{
    World,
    api::{call, path},
    commands::Verb,
};
use crate::story::{Frame, Pace, Place, step_name};

/// Long enough for a run that did not wait to have written.
const SHORT_FREEZE: Duration = Duration::from_secs(10);
const LONG_FREEZE: Duration = Duration::from_secs(3600);
/// Each release of a chain may have a soak to wait for.
const MOST_WAITS: usize = 4;

impl World {
    /// Whether a freeze is on that no story waits out.
    pub(super) fn is_frozen(&self) -> bool {
        self.releases
            .iter()
            .filter_map(|release| release.freeze)
            .any(|[from, until]| from + LONG_FREEZE <= until)
    }

    /// The time that the last `apply` named, if it stopped at a soak or a window.
    fn end_of_wait(&self) -> Option<Timestamp> {
        let (id, _) = self.last_apply.as_ref()?;
        let recorder = self.recorder();
        let stdout = recorder.history.entries.iter().rev().find_map(|(_, event)| match event {
            Event::Finished(output) if output.id == *id => Some(&output.stdout),
            _ => None,
        })?;
        let reports = stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let waits = reports.filter(|report| ["Soaking", "OutsideWindow"].contains(&report.text("/reason")));
        let time_in = |message: &str| message.split([' ', ',', ';', '\n']).find_map(|word| word.parse().ok());
        waits.filter_map(|report| time_in(report.text("/message"))).max()
    }

    /// As a CI job would that is started again at the time that it names.
    pub(super) fn apply_after_waits(&mut self) {
        for _ in 0..MOST_WAITS {
            let Some(end) = self.end_of_wait().filter(|_| !self.is_frozen()) else { return };
            poll(2 * SHORT_FREEZE, || (Timestamp::now() >= end).then_some(()));
            let slot = self.last_apply.take().and_then(|(_, slot)| slot);
            self.apply(slot, &[]);
            self.wait_for_commands();
        }
    }

    fn freeze(&mut self, slot: usize, length: Duration) {
        // What is on its way already would start before the freeze reaches it.
        self.wait_until_idle(true);
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        self.edit(slot, |release| release.freeze = Some([now, now + length]));
    }

    pub(super) fn edit_in_freeze(&mut self, slot: usize) {
        self.freeze(slot, SHORT_FREEZE);
    }

    pub(super) fn edit_now(&mut self, slot: usize) {
        self.freeze(slot, LONG_FREEZE);
        self.wait_until_idle(true);
        match self.has(Frame::Operator) {
            true if self.releases[slot].has(Place::Step) => {
                self.run_on_step(Verb::Reconcile, slot, &["--now", "--no-wait"])
            }
            true => {
                self.run_on(Verb::Reconcile, &self.site.home(&self.releases[slot]), &["--now", "--no-wait"])
            }
            false => self.apply(Some(slot), &["--now"]),
        }
        self.wait_until_idle(true);
        self.releases[slot].freeze = None;
        self.deliver(Some(slot));
    }

    pub(super) fn run_on_step(&mut self, verb: Verb, slot: usize, more: &[&str]) {
        let Some(pipeline) = self.sent.iter().find(|it| it["kind"] == "HelmPipeline").cloned() else {
            return;
        };
        let step = format!("hpipe/{}/{}", pipeline.name(), step_name(&self.releases[slot]));
        self.run(verb, &[&[&step, "-n", pipeline.text("/metadata/namespace"), "-o", "json"], more].concat());
    }

    fn label_site(&mut self, slot: usize, value: Option<&str>) {
        let (release, namespace) = (&self.releases[slot], &self.site.namespace);
        let site = match release.has(Place::KubeConfig) {
            true => path("secrets", Some(namespace), &self.site.name("kubeconfig")),
            false => path("namespaces", None, namespace),
        };
        call(
            "PATCH",
            &site,
            Some(&json!({"metadata": {"labels": {self.site.deselecting_label(release): value}}})),
        );
        self.recorder().note_activity();
    }

    /// Its release must stay meanwhile, unless the step prunes.
    pub(super) fn deselect(&mut self, slot: usize) {
        self.resume(slot);
        self.wait_until_idle(true);
        let name = self.releases[slot].name.clone();
        let wish = match self.releases[slot].has(Place::Pruned) {
            true => self.wish_of_retired(slot),
            false => Wish::Orphaned,
        };
        self.note_wish(&name, wish);
        self.label_site(slot, Some("yes"));
        if self.has(Frame::CommandLine) {
            self.apply(None, &[]);
        }
        self.rest(Stage::Midway, Pace::Rest);
        self.note_wish(&name, Wish::Installed);
        self.label_site(slot, None);
        self.edit(slot, |_| ());
    }
}
