//! Whether a change has waited for its window and its dependencies' soak, and takes the chart that is promoted.
//!
//! A run is judged when it is recorded. What is wrong with it counts only if it then changes the release, as a plan, a
//! check and a repair wait for nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use helm_job_promises::{Finding, Promise};

use super::{
    Checks,
    view::{chart_with_uid, holds, last_run, pipeline_of, version},
};
use crate::{
    declared::Declared,
    history::Window,
    names::{FORCE, NOW},
    runner::Run,
    steps::membership,
    store::{Change, Key, Kind, Object, Store, Time, items, number, text},
};

#[derive(Default)]
pub struct Timing {
    /// Each time for which a HelmChart's status showed it Healthy with one revision. The last may have no end yet.
    healthy: BTreeMap<Key, Vec<(Time, Option<Time>)>>,
    /// Each version that a HelmChart has been Ready with, under its own key and under its step's name.
    ready_with: BTreeSet<(Key, String)>,
    /// By UID: the generation at which a HelmChart or HelmPipeline was last asked to wait for nothing.
    hurried: BTreeMap<String, u64>,
}

pub fn step_key(namespace: &str, step: &str) -> Key {
    Kind::HelmPipeline.key(namespace, step)
}

impl Timing {
    pub fn see_change(&mut self, change: &Change) {
        let (old, new) = (change.old.as_deref(), &change.new);
        let token = new.annotation(FORCE).filter(|token| token.contains(NOW));
        let has_new_request = |old: &Object| old.status()["skipRequest"] != new.status()["skipRequest"];
        if token.is_some() && old.is_none_or(|old| old.annotation(FORCE) != token || has_new_request(old)) {
            self.hurried.insert(new.uid.clone(), new.generation());
        }
        if new.key.kind != Kind::HelmChart {
            return;
        }
        let shows_health = |it: &serde_json::Value| it["type"] == "Healthy" && it["status"] == "True";
        let is_healthy = !change.is_removal && items(&new.status()["conditions"]).iter().any(shows_health);
        let revision = |chart: &Object| chart.status()["release"]["revision"].clone();
        let is_unbroken = is_healthy && old.is_some_and(|old| revision(old) == revision(new));
        let times = self.healthy.entry(new.key.clone()).or_default();
        match times.last_mut() {
            Some((_, None)) if is_unbroken => {}
            last => {
                last.into_iter().for_each(|(_, end)| _ = end.get_or_insert(change.time));
                times.extend(is_healthy.then_some((change.time, None)));
            }
        }
        if holds(new, "Ready") {
            let of_step = step_key(&new.key.namespace, text(&membership(new)["step"]));
            self.ready_with.extend([new.key.clone(), of_step].map(|key| (key, version(new).into())));
        }
    }

    /// `None` unless it is Healthy now.
    pub fn healthy_since(&self, chart: &Key) -> Option<Time> {
        self.healthy.get(chart)?.last().filter(|(_, end)| end.is_none()).map(|(since, _)| *since)
    }

    pub fn was_ready_with(&self, key: &Key, version: &str) -> bool {
        self.ready_with.contains(&(key.clone(), version.into()))
    }

    /// Whether it has been Healthy for this long at some time from `earliest` until now.
    fn has_soaked(&self, chart: &Key, length: Duration, earliest: Time, now: Time) -> bool {
        let mut times =
            self.healthy.get(chart).into_iter().flatten().map(|(since, end)| (*since, end.unwrap_or(now)));
        times.any(|(since, end)| since + length <= end + STATUS_DELAY && end >= earliest)
    }
}

/// From the operator's reading of its clock until status has that time, less the second that it adds.
pub const STATUS_DELAY: Duration = Duration::from_millis(500);

pub fn early(check: &str, detail: String) -> Finding {
    Finding::new(Promise::OnlyThePlan, check, detail)
}

impl Checks {
    /// Whether someone has asked, since its last edit, that it wait for no soak and no window.
    pub(super) fn is_hurried(&self, chart: &Object, store: &Store) -> bool {
        let was_asked = |it: &Object| {
            let seen = it.status()["observedGeneration"].as_u64().unwrap_or_default();
            let is_just_edited = self.lives[&it.uid].edited + self.pass() > store.now;
            self.timing.hurried.get(&it.uid).is_some_and(|asked| *asked >= seen || is_just_edited)
        };
        was_asked(chart) || pipeline_of(chart, store).is_some_and(|pipeline| was_asked(pipeline))
    }

    /// The operator has recorded a new run in status.
    pub(super) fn judge_timing(&self, old: &Object, chart: &Object, store: &Store) -> Option<Finding> {
        let (key, earliest) = (&chart.key, store.now.saturating_sub(self.pass()));
        if self.is_hurried(chart, store) {
            return None;
        }
        let window = Window::of(chart.spec());
        let was_open =
            (earliest.as_secs()..=store.now.as_secs()).any(|at| window.is_open(Time::from_secs(at)));
        let was_lost = ["RunnerDied", "Interrupted"].contains(&text(&last_run(old)["result"]["reason"]));
        let goes_on = was_lost && last_run(old)["inputs"] == last_run(chart)["inputs"];
        if !was_open && !goes_on {
            return Some(early(
                "outside-window",
                format!("{key} began a change while its window was closed"),
            ));
        }
        // A retry has had its soak.
        let is_retry = number(&last_run(chart)["retry"]) > 0
            && ["inputs", "generation"].iter().all(|field| last_run(old)[field] == last_run(chart)[field]);
        let mut soaks = Declared::of(&chart.json).soaks().filter(|_| !is_retry);
        let (other, _) =
            soaks.find(|(other, length)| !self.timing.has_soaked(other, *length, earliest, store.now))?;
        Some(early("soak-skipped", format!("{key} began a change before {other} had soaked")))
    }

    /// A run has written its release.
    pub(super) fn see_revision(&mut self, run: &Run, store: &Store, runs: &[Run]) {
        let (declared, Some(contents)) = (run.declared(), &run.contents) else { return };
        let Some(chart) = chart_with_uid(store, run.chart_uid()) else { return };
        let before = runs[..run.index].iter().rfind(|it| it.chart_uid() == chart.uid && it.has_applied());
        let has_version =
            before.and_then(|it| it.contents.as_ref()).is_some_and(|it| it.version == contents.version);
        let is_repair =
            has_version && before.is_some_and(|it| it.declared().own_content() == declared.own_content());
        let deployed = declared.release().deployed(store).map(|record| record.contents());
        if is_repair && !self.lives[&chart.uid].has_new_inputs || deployed.as_ref() == Some(contents) {
            return;
        }
        if last_run(chart)["number"] != run.number() || last_run(chart)["generation"] != chart.generation() {
            return;
        }
        let source = Declared::of(&chart.json).promoted_dependency();
        let unpromoted =
            source.filter(|source| !self.timing.was_ready_with(source, &contents.version)).map(|source| {
                early(
                    "not-promoted",
                    format!("{} took {}, which {source} has not run", chart.key, contents.version),
                )
            });
        if let Some(finding) = self.life(&chart.uid).objection.take().or(unpromoted) {
            self.report(declared, finding);
        }
    }
}
