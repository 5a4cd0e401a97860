//! What must come to hold once the faults have ended. Until then, each of these findings only means "not yet".

use helm_job_api::status::Action;
use helm_job_promises::{Finding, Promise};
use serde_json::Value;

use super::{
    Checks,
    results::{as_given, last_success},
    view::{
        action, active_run, condition, has_left, has_spec_of, holds, is_as_left, is_unwritten, is_watched,
        last_run, pipeline_of, reason, retries, says, stage, step_for, upstream, version,
    },
    waves_at_rest,
};
use crate::{
    declared::Declared,
    history::Window,
    names::{APPROVE, DEPLOYER, FORCE, GRANTED_TO, HELMCHART_UID, TRUSTED},
    names::{RESUMED, ROLLED_BACK_TO},
    runner::{Run, process::Runners},
    steps::{self, membership},
    store::{Kind, Object, Store, items, number, text},
};

fn untrue(check: &str, detail: String) -> Finding {
    Finding::new(Promise::TrueReports, check, detail)
}

fn stuck(object: &Object) -> Finding {
    Finding::new(Promise::ItEnds, "stuck", format!("{} stays at {}", object.key, says(object)))
}

impl Checks {
    /// Each object must be Ready, or wait for something that only a person can change.
    pub fn unsettled(&self, store: &Store, runners: &Runners) -> Vec<Finding> {
        let mut findings = Vec::new();
        for chart in store.all(Kind::HelmChart) {
            let found = match holds(chart, "Ready") && !chart.is_deleting {
                true => self.judge_ready(chart, store, runners),
                false => Vec::from_iter((!self.may_wait(chart, store, &runners.runs)).then(|| stuck(chart))),
            };
            let found = found.into_iter().chain(self.version_untrue(chart, store, runners));
            findings.extend(found.map(|finding| self.in_context(Declared::of(&chart.json), finding)));
        }
        findings.extend(store.all(Kind::HelmPipeline).filter_map(|pipeline| judge_pipeline(pipeline, store)));
        findings.extend(self.unanswered_requests(store).into_iter().chain(self.missing_notices(store)));
        for grant in store.everything().filter(|object| object.label(GRANTED_TO).is_some()) {
            let owner =
                store.all(Kind::HelmChart).find(|chart| grant.label(HELMCHART_UID) == Some(&chart.uid));
            if owner.is_none_or(|chart| active_run(chart).is_none()) {
                findings.push(Finding::new(
                    Promise::ItEnds,
                    "grant-left",
                    format!("{} has no run", grant.key),
                ));
            }
        }
        findings
    }

    /// Whatever has become of its last run.
    fn version_untrue(&self, chart: &Object, store: &Store, runners: &Runners) -> Option<Finding> {
        let declared = Declared::of(&chart.json);
        let release = declared.release();
        let is_quiet = runners.runs.iter().all(|run| run.has_ended() || run.declared().release() != release);
        let is_own = self.last_writer.get(&release).is_some_and(|(_, by)| by.as_ref() == Some(&chart.uid));
        let deployed = release.deployed(store).map(|record| record.contents().version).unwrap_or_default();
        let shown = text(&chart.status()["chart"]["version"]);
        let must_know = is_own && holds(chart, "Ready");
        let image = release.deployed(store).map(|record| record.contents().image());
        let shown_image = chart.status()["images"][0].as_str();
        let has_wrong_image =
            shown_image != image.as_deref() && (must_know || shown_image.is_some() && is_watched(declared));
        let is_untrue =
            shown != deployed && (must_know || !shown.is_empty() && is_watched(declared)) || has_wrong_image;
        (is_quiet && is_untrue && active_run(chart).is_none() && !chart.is_deleting).then(|| {
            untrue(
                "version-untrue",
                format!(
                    "{} shows version `{shown}` and image {shown_image:?}, and has `{deployed}`",
                    chart.key
                ),
            )
        })
    }

    fn judge_ready(&self, chart: &Object, store: &Store, runners: &Runners) -> Vec<Finding> {
        let declared = Declared::of(&chart.json);
        let key = &chart.key;
        let release = declared.release();
        let Some(run) = last_success(chart, &runners.runs).filter(|run| is_up_to_date(run, chart, store))
        else {
            return vec![untrue(
                "ready-for-old-inputs",
                format!("{key} is Ready, but no run had its inputs"),
            )];
        };
        if chart.annotation(FORCE).is_some_and(|token| token != text(&chart.status()["forceToken"])) {
            return vec![Finding::new(
                Promise::ItEnds,
                "force-ignored",
                format!("{key} has not had its forced run"),
            )];
        }
        let source = declared.promoted_dependency().and_then(|key| store.get(&key));
        if let Some(source) = source.filter(|it| {
            holds(it, "Ready")
                && is_as_left(it, store)
                && is_as_left(chart, store)
                && version(it) != version(chart)
        }) {
            let detail =
                format!("{key} is Ready with {}, and {} has {}", version(chart), source.key, version(source));
            return vec![untrue("ready-for-old-inputs", detail)];
        }
        let last_writer = self.last_writer.get(&release).filter(|(at, _)| *at >= run.started);
        let is_disturbed = last_writer.is_some_and(|(_, by)| by.as_ref() != Some(&chart.uid));
        let Some(newest) = release.newest(store) else {
            let run_index = run.index;
            let finding = untrue("ready-without-release", format!("{key} is Ready, but {release} is gone"));
            // Where records are not watched, only a run can tell.
            let has_been_seen =
                runners.runs.iter().rfind(|run| run.chart_uid() == chart.uid && run.action == Action::Check);
            let has_been_seen = has_been_seen
                .and_then(|run| run.report.as_ref().filter(|_| run.index > run_index)?.deployed.as_ref());
            return Vec::from_iter(
                (is_watched(declared) || has_been_seen.is_some_and(|it| it.revision == 0)).then_some(finding),
            );
        };
        let mut findings = Vec::new();
        let is_as_left = newest.is_completed() && chart.status()["release"]["revision"] == newest.revision();
        let shows_drift =
            holds(chart, "Drifted") && condition(chart, "Drifted")["reason"] == "ReleaseChanged";
        let is_quiet = runners.runs.iter().all(|run| run.has_ended() || run.declared().release() != release);
        if is_quiet && !is_disturbed && !is_as_left {
            let detail =
                format!("{key} is Ready, but its own revision {} is {}", newest.revision(), newest.status());
            findings.push(untrue("ready-with-other-revision", detail));
        } else if is_quiet
            && is_watched(declared)
            && declared.drift_mode() != "Ignore"
            && shows_drift == is_as_left
        {
            let detail =
                format!("{key} has Drifted: {shows_drift}, with revision {} the newest", newest.revision());
            findings.push(untrue("drift-untrue-at-rest", detail));
        }
        let is_healthy = release.is_healthy(store, &runners.releases);
        let says_when = text(&condition(chart, "Healthy")["message"]).contains(" at ");
        if holds(chart, "Healthy")
            && runners.releases.unhealthy.contains(&release)
            && (is_watched(declared) || !says_when)
        {
            findings.push(untrue("healthy-untrue", format!("{key} is Healthy, but {release} is not")));
        }
        if is_quiet
            && is_as_left
            && is_watched(declared)
            && is_healthy
            && condition(chart, "Healthy")["status"] == "False"
        {
            findings.push(untrue("unhealthy-untrue", format!("{key} is not Healthy, but {release} is")));
        }
        findings
    }

    /// Whether the cause that a HelmChart gives for not being Ready, or not being gone, is there.
    fn may_wait(&self, chart: &Object, store: &Store, runs: &[Run]) -> bool {
        let declared = Declared::of(&chart.json);
        let spec = declared.spec;
        let lacks_account = |it: Declared| {
            it.has_given_account() && store.get(&Kind::ServiceAccount.key(it.namespace, DEPLOYER)).is_none()
        };
        let waits_for_others = || {
            upstream(chart, store).iter().any(|key| {
                let needs_health = items(&spec["dependsOn"]).iter().any(|it| {
                    it["name"] == *key.name && (it["healthy"] == true || !it["healthyFor"].is_null())
                });
                store.get(key).is_none_or(|it| {
                    let other = Declared::of(&it.json);
                    let cannot_look = other.spec["suspend"] == true && !is_watched(other)
                        || lacks_account(other) && says(chart).contains("ServiceAccount");
                    it.is_deleting
                        || !holds(it, "Ready")
                        || !is_as_left(it, store)
                        || !membership(it).is_null() && is_unwritten(it, store)
                        || cannot_look
                        || pipeline_of(it, store).is_some_and(|it| is_refused(it) && !chart.is_owned_by(it))
                        || needs_health && !holds(it, "Healthy")
                })
            })
        };
        let is_held = chart.annotation(ROLLED_BACK_TO).is_some_and(|value| value != RESUMED);
        match reason(chart) {
            "Suspended" => spec["suspend"] == true,
            "RolledBack" if is_held => true,
            _ if is_held && action(last_run(chart)) == "Rollback" && stage(chart) == Some("Stalled") => {
                last_run(chart)["result"]["reason"] == reason(chart)
            }
            "ReleaseMissing" if declared.release().newest(store).is_none() || !is_watched(declared) => {
                declared.drift_mode() != "Correct"
                    || spec["suspend"] == true
                    || !is_watched(declared)
                    || waits_for_others()
            }
            "AwaitingApproval" => {
                let plan = chart.status()["plan"]["id"].as_str();
                spec["approval"] == "Manual" && plan.is_some() && plan != chart.annotation(APPROVE)
            }
            "InvalidSpec" => !spec["drift"]["ignore"].is_null(),
            "NotTrusted" => !declared.is_trusted() && reaches_out(declared),
            "DependencyCycle" => upstream(chart, store).contains(&chart.key),
            // The end of the history shows whether those that it waits for are all that holds it.
            "DependencyNotReady" if chart.is_deleting => true,
            // Its pipeline must then have a cause to wait.
            "DependencyNotReady" if says(chart).contains("its turn") => {
                pipeline_of(chart, store).is_some_and(|pipeline| !holds(pipeline, "Ready"))
            }
            "OutsideWindow" => Window::of(spec) == Window::Never,
            "DependencyNotReady" => waits_for_others(),
            "Progressing" if chart.is_deleting => {
                declared.release().is_remote() && active_run(chart).is_none()
            }
            "PodNotStarted" if lacks_account(declared) => true,
            // A Stalled one is tried again in each interval, and so may never be at rest.
            _ if !spec["interval"].is_null()
                && !chart.is_deleting
                && number(&last_run(chart)["retry"]) >= retries(chart) =>
            {
                chart.status()["history"][0]["reason"]
                    .as_str()
                    .is_some_and(|it| !["Installed", "Upgraded", "Unchanged"].contains(&it))
            }
            _ => stage(chart) == Some("Stalled") && self.may_stall(chart, store, runs),
        }
    }

    fn may_stall(&self, chart: &Object, store: &Store, runs: &[Run]) -> bool {
        let declared = Declared::of(&chart.json);
        let recorded = last_run(chart);
        if recorded["result"]["retryable"] == true && number(&recorded["retry"]) < retries(chart) {
            return false;
        }
        if (action(recorded) == "Uninstall") != chart.is_deleting {
            return false;
        }
        let run = runs.iter().rfind(|run| run.chart_uid() == chart.uid && recorded["number"] == run.number());
        let is_followed = |key| declared.followed().contains(&key);
        match reason(chart) {
            "ClusterUnreachable" => false,
            "ValuesNotFound" => declared.content(store).is_none() || !declared.values_from().all(is_followed),
            "OwnedByOther" => declared.release().newest(store).is_none_or(|record| {
                record.contents().chart != declared.chart_name()
                    || !record.owner().is_some_and(|owner| self.is_heir(chart, &owner, store))
            }),
            _ => run.filter(|run| run.contents.is_some()).is_none_or(|run| is_up_to_date(run, chart, store)),
        }
    }

    /// Once everything has been deleted, nothing of the operator's may be left.
    pub fn leftovers(&self, store: &Store) -> Vec<Finding> {
        let finding = |object: &Object| match object.key.kind.is_custom() {
            true => Some(Finding::new(
                Promise::ItEnds,
                "deletion-stuck",
                format!("{} stays at {}", object.key, says(object)),
            )),
            false => object
                .label(HELMCHART_UID)
                .map(|_| Finding::new(Promise::ItEnds, "leftover", format!("{} is left", object.key))),
        };
        let (resources, others) = store
            .everything()
            .filter_map(|it| finding(it))
            .partition::<Vec<_>, _>(|it| it.check != "leftover");
        if resources.is_empty() { others } else { resources }
    }
}

/// Whether the run had the HelmChart's spec, and the values that it follows, as they are now.
fn is_up_to_date(run: &Run, chart: &Object, store: &Store) -> bool {
    let given = as_given(chart, run);
    let declared = Declared::of(&given);
    let followed = declared.followed();
    if declared.values_from().all(|key| followed.contains(&key)) {
        return run.contents.as_ref().map(|contents| &contents.values) == declared.content(store).as_ref();
    }
    run.declared().own_content() == declared.own_content()
}

fn reaches_out(declared: Declared) -> bool {
    let spec = declared.spec;
    let is_elsewhere = |namespace: &Value| !namespace.is_null() && *namespace != declared.namespace;
    spec["rbac"]["scope"] == "Cluster"
        || !spec["rbac"]["rules"].is_null()
        || spec["bootstrap"] == true
        || items(&spec["dependsOn"]).iter().any(|other| is_elsewhere(&other["namespace"]))
        || !declared.has_given_account()
            && spec["kubeConfig"].is_null()
            && is_elsewhere(&spec["release"]["namespace"])
}

fn is_refused(pipeline: &Object) -> bool {
    holds(pipeline, "Stalled")
        && (["InvalidSpec", "OwnedByOther", "DependencyCycle"].contains(&reason(pipeline))
            || reason(pipeline) == "NotTrusted"
                && says(pipeline).contains("forEach")
                && pipeline.key.namespace != TRUSTED)
}

fn judge_pipeline(pipeline: &Object, store: &Store) -> Option<Finding> {
    let owned = Vec::from_iter(store.all(Kind::HelmChart).filter(|chart| chart.is_owned_by(pipeline)));
    if pipeline.is_deleting {
        return owned.iter().all(|chart| !chart.is_deleting).then(|| stuck(pipeline));
    }
    let all = steps::of(pipeline, store);
    let is_written = |step: &steps::Step| {
        step.releases
            .iter()
            .all(|it| owned.iter().any(|chart| it.is_run_by(chart) && has_spec_of(chart, step)))
    };
    let (kept, mut removed): (Vec<&&_>, Vec<_>) =
        owned.iter().partition(|chart| step_for(pipeline, chart, store).is_some());
    let left = removed.iter().filter(|chart| !text(&membership(chart)["member"]).is_empty()).count();
    removed.retain(|chart| !has_left(chart, pipeline, store));
    let are_ready =
        all.iter().all(is_written) && kept.iter().all(|chart| holds(chart, "Ready") && !chart.is_deleting);
    let waves =
        if is_refused(pipeline) { Ok(false) } else { waves_at_rest::judge(pipeline, &all, left, store) };
    let has_wave_waiting = match waves {
        Ok(has_wave_waiting) => has_wave_waiting,
        Err(finding) => return Some(finding),
    };
    if holds(pipeline, "Ready") {
        let detail = format!("{} is Ready, but not all of its steps are done", pipeline.key);
        return (!are_ready || !removed.is_empty()).then(|| untrue("pipeline-ready-untrue", detail));
    }
    let are_written = all.iter().filter(|step| !step.is_wave).all(is_written);
    let holds_removal = pipeline.spec()["suspend"] == true
        || pipeline.spec()["defaults"]["suspend"] == true
        || removed.iter().any(|chart| chart.is_deleting || chart.spec()["deletionPolicy"] == "Orphan");
    let may_wait = is_refused(pipeline)
        || are_written && (!are_ready || has_wave_waiting || !removed.is_empty() && holds_removal);
    (reason(pipeline).is_empty() || !may_wait).then(|| stuck(pipeline))
}
