//! Whether what status says of a run is what the run did.

use std::time::Duration;

use helm_job_api::{Reason, status::Action};
use helm_job_promises::{Finding, Promise};
use serde_json::{Value, json};

use super::{
    Checks,
    view::{active_run, chart_with_uid, condition, holds, is_terminating, last_run},
};
use crate::{
    declared::Declared,
    names::{FINALIZER, GRANTED_TO, HELMCHART_UID, REPORT},
    runner::Run,
    store::{Actor, Change, Kind, Object, Store, number, text},
};

/// The least that a run has to start in.
const TIME_TO_START: Duration = Duration::from_secs(120);

/// The newest run of a HelmChart that brought its release to a spec, or found it there.
pub fn last_success<'a>(chart: &Object, runs: &'a [Run]) -> Option<&'a Run> {
    runs.iter().rfind(|run| run.chart_uid() == chart.uid && run.has_applied())
}

/// The HelmChart as a run should have had it. A promoted chart is not in its spec.
pub fn as_given(chart: &Object, run: &Run) -> Value {
    let mut json = json!({"metadata": chart.json["metadata"], "spec": chart.spec()});
    if Declared::of(&chart.json).promoted_dependency().is_some() {
        json["spec"]["chart"]["version"] = run.declared().spec["chart"]["version"].clone();
    }
    json
}

/// The reason that status gives for a run, if it still gives one.
fn recorded_reason<'a>(run: &Value, old: &Object, new: &'a Object) -> Option<&'a str> {
    if last_run(new)["number"] == run["number"] {
        return last_run(new)["result"]["reason"].as_str();
    }
    if run["action"] == "Rollback" {
        let noted = &new.status()["rollback"];
        return noted["result"]["reason"].as_str().filter(|_| noted["token"] == run["inputs"]);
    }
    let history = &new.status()["history"];
    history[0]["reason"].as_str().filter(|_| *history != old.status()["history"])
}

impl Checks {
    /// Status no longer has `recorded` as the run under way.
    pub(super) fn see_result(
        &mut self,
        recorded: &Value,
        old: &Object,
        chart: &Object,
        store: &Store,
        runs: &[Run],
    ) {
        let declared = Declared::of(&chart.json);
        let number = number(&recorded["number"]);
        let what = format!("run {number} of {}", chart.key);
        let suffix = format!("-{number}");
        let grants = [Kind::Role, Kind::RoleBinding, Kind::ClusterRoleBinding].map(|kind| store.all(kind));
        for grant in grants.into_iter().flatten().filter(|it| it.label(HELMCHART_UID) == Some(&chart.uid)) {
            if grant.label(GRANTED_TO).is_some_and(|run| run.ends_with(&suffix)) {
                let detail = format!("{what} has its result, and still has {}", grant.key);
                self.report(declared, Finding::new(Promise::ItEnds, "grant-outlives-run", detail));
            }
        }
        let Some(said) = recorded_reason(recorded, old, chart) else { return };
        let run = runs.iter().rfind(|run| run.chart_uid() == chart.uid && run.number() == number);
        let is_own = |input: &Object| {
            input.label(HELMCHART_UID) == Some(&chart.uid) && input.key.name.ends_with(&suffix)
        };
        let was_cut_off = said == "ClusterUnreachable" && self.cut_off.iter().any(|input| is_own(input));
        // A rollback that has not begun is taken back, and its request is then refused as a new one would be.
        let is_taken_back = recorded["action"] == "Rollback" && run.is_none() && chart.is_deleting;
        let is_refusal = is_taken_back && said == "InvalidSpec";
        if !was_cut_off
            && !is_refusal
            && let Some(truth) = self.contradiction(said, run, store)
        {
            let detail = format!("status says that {what} ended with {said}, but {truth}");
            self.report(declared, Finding::new(Promise::TrueReports, "result-untrue", detail));
        }
        if run.is_some_and(|run| run.is_forced) && ["Installed", "Upgraded"].contains(&said) {
            self.see_forced_revision(chart);
        }
        self.see_wait_for_quota(&what, chart, store);
    }

    /// A quota may count late, so plain helm would have succeeded a moment later.
    fn see_wait_for_quota(&mut self, what: &str, chart: &Object, store: &Store) {
        let message = text(&last_run(chart)["result"]["message"]);
        let is_by_quota = ["exceeded quota", "unknown for quota"].iter().any(|words| message.contains(words));
        let waited = store.now - self.life(&chart.uid).run_recorded;
        if is_by_quota && waited + self.pass() < TIME_TO_START {
            let detail = format!("{what} waited only {} s for a quota", waited.as_secs());
            self.report(
                Declared::of(&chart.json),
                Finding::new(Promise::AsHelm, "quota-not-awaited", detail),
            );
        }
    }

    fn contradiction(&self, said: &str, run: Option<&Run>, store: &Store) -> Option<String> {
        let reported = run.and_then(|run| run.report.as_ref()).map(|report| report.reason.to_string());
        if said == "IncompatibleRunner" {
            return run.map(|_| "it has begun".into());
        }
        if !["RunnerDied", "PodNotStarted"].contains(&said) {
            return (reported.as_deref() != Some(said)).then(|| format!("it reported {reported:?}"));
        }
        // A pod may start at any moment after it was last looked at.
        let run = run.filter(|run| said == "RunnerDied" || run.started + self.pass() < store.now)?;
        if self.was_deleted_by_others(&run.input.uid) {
            return None;
        }
        if !run.has_ended() && !run.is_stopped {
            return Some("it is still at work".into());
        }
        let carrier = run.carrier.as_ref().filter(|carrier| store.current(carrier).is_some())?;
        Some(format!("{} holds its report of {}", carrier.key, reported?))
    }

    fn see_forced_revision(&mut self, chart: &Object) {
        let life = self.life(&chart.uid);
        if life.forces > 0 {
            life.forces -= 1;
            return;
        }
        let detail = format!("{} made a forced revision that nobody asked it for", chart.key);
        let finding = Finding::new(Promise::OnlyThePlan, "force-repeated", detail);
        self.report(Declared::of(&chart.json), finding);
    }

    /// A Secret that the operator made has changed.
    pub(super) fn see_input(&mut self, change: &Change, store: &Store) {
        let input = &change.new;
        if change.is_removal {
            self.deleted_by.insert(input.uid.clone(), change.actor);
        }
        let chart = chart_with_uid(store, input.label(HELMCHART_UID).unwrap_or_default());
        let Some(chart) =
            chart.filter(|chart| change.actor == Actor::Operator && chart.has_finalizer(FINALIZER))
        else {
            return;
        };
        let Some(run) = active_run(chart) else { return };
        let suffix = format!("-{}", run["number"]);
        let is_signal = |word: &&str| input.key.name.ends_with(&format!("{suffix}-{word}"));
        if change.old.is_none() && ["superseded", "reread"].iter().any(is_signal) {
            self.see_supersede_signal(chart);
        }
        // In a namespace that is being deleted, a HelmChart goes without a last status.
        let is_awaited = input.key.name.ends_with(&suffix) && !is_terminating(&chart.key.namespace, store);
        if change.is_removal && input.annotation(REPORT).is_some() && is_awaited {
            let detail = format!(
                "the report of run {} of {} was deleted before status had it",
                run["number"], chart.key
            );
            let finding = Finding::new(Promise::TrueReports, "report-lost", detail);
            self.report(Declared::of(&chart.json), finding);
        }
    }

    /// The operator has written a HelmChart.
    pub(super) fn see_conditions(&mut self, old: &Object, chart: &Object, store: &Store, runs: &[Run]) {
        let declared = Declared::of(&chart.json);
        let applied = last_success(chart, runs);
        let is_applied = applied.is_some_and(|run| {
            run.declared().own_content() == Declared::of(&as_given(chart, run)).own_content()
        });
        if holds(chart, "Ready") && !holds(old, "Ready") && !chart.is_deleting && !is_applied {
            let detail = format!("{} became Ready for a spec that no run has applied", chart.key);
            self.report(declared, Finding::new(Promise::TrueReports, "ready-too-soon", detail));
        }
        let blames_others = |chart| {
            let drifted = condition(chart, "Drifted");
            drifted["status"] == "True" && drifted["reason"] == "ReleaseChanged"
        };
        let is_news = blames_others(chart) && !blames_others(old);
        let release = declared.release();
        let is_as_left = || {
            let is_own =
                self.last_writer.get(&release).is_some_and(|(_, by)| by.as_ref() == Some(&chart.uid));
            let left = number(&chart.status()["release"]["revision"]);
            is_own
                && release
                    .newest(store)
                    .is_some_and(|it| it.is_completed() && u64::from(it.revision()) == left)
        };
        if is_news && holds(chart, "Ready") && is_as_left() {
            let message = text(&condition(chart, "Drifted")["message"]).lines().next().unwrap_or_default();
            let detail = format!("{} says `{message}`, but the release is as its run left it", chart.key);
            self.report(declared, Finding::new(Promise::TrueReports, "drift-untrue", detail));
        }
    }

    /// A run that is still wanted must have the rights that it was promised.
    pub(super) fn see_run_end(&mut self, run: &Run, store: &Store) {
        let declared = run.declared();
        let is_forbidden = run.report.as_ref().is_some_and(|it| it.reason == Reason::Forbidden);
        let Some(chart) = chart_with_uid(store, run.chart_uid()).filter(|_| is_forbidden) else { return };
        let is_wanted = active_run(chart).is_some_and(|active| active["number"] == run.number())
            && !self.deleted_by.contains_key(&run.input.uid)
            && (run.action == Action::Uninstall || !chart.is_deleting);
        if is_wanted
            && !declared.has_given_account()
            && !self.has_namespace_gone
            && !self.lives[&chart.uid].deletion.was_in_foreground
        {
            let detail = format!("run {} of {} lacked its rights", run.number(), chart.key);
            self.report(declared, Finding::new(Promise::ItEnds, "rights-missing", detail));
        }
    }
}
