//! Where a pipeline stands, read from its HelmCharts. Pure.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    conditions::HEALTHY,
    set::{Fate, Hold, Schedule},
    status::{HelmPipelineStatus, ReadyTopic, StepStatus},
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Observed, removed};
use crate::decide::{
    conditions::{self, Readiness, Stage, Statement},
    drift::{DRIFTED, NO_DRIFT},
    health, summary,
};

/// What a HelmChart's status says, unless it has been overtaken by an edit or a changed input.
fn of_chart(observed: &Observed, chart: Option<&HelmChart>) -> Readiness {
    let pending = || Readiness::new(Stage::Waiting, Reason::Progressing, "waiting for its turn");
    let Some((chart, ready)) = chart.and_then(|chart| Some((chart, conditions::current(chart, "Ready")?)))
    else {
        return pending();
    };
    let holds = |kind| conditions::holds(chart, kind);
    let status = chart.status.as_ref().expect("it has a condition");
    let tells_of_last_run = match &status.plan {
        Some(plan) => !plan.programs,
        None => status.ready_topic == ReadyTopic::RunResult,
    };
    if tells_of_last_run
        && chart.metadata.deletion_timestamp.is_none()
        && !observed.peers.has_run_current_inputs(chart, observed.settings)
    {
        return pending();
    }
    let stage = match () {
        () if holds("Ready") => Stage::Ready,
        () if holds("Stalled") => Stage::Stalled,
        () if status.active_run().is_some() && status.plan.is_none() => Stage::Running,
        () if holds("Reconciling") => Stage::Waiting,
        () => Stage::Suspended,
    };
    Readiness::new(stage, &ready.reason, &ready.message)
}

/// The readiness that says most: a pipeline is Stalled only when nothing in it can go on.
fn foremost(candidates: impl Iterator<Item = (String, Readiness)>) -> Option<Readiness> {
    let rank = |readiness: &Readiness| match readiness.stage {
        Stage::Running => 0,
        Stage::Waiting if readiness.reason == Reason::DependencyNotReady.to_string() => 4,
        Stage::Waiting => 1,
        Stage::Stalled => 2,
        Stage::Suspended => 3,
        Stage::Ready => 5,
    };
    let (who, readiness) = candidates.min_by_key(|(_, readiness)| rank(readiness))?;
    let stage = if readiness.stage == Stage::Ready { Stage::Waiting } else { readiness.stage };
    Some(Readiness { stage, message: format!("{who}: {}", readiness.message), ..readiness })
}

fn of_leaving(observed: &Observed, chart: &HelmChart, fate: &Fate) -> (String, Readiness) {
    let readiness = match (&chart.metadata.deletion_timestamp, fate) {
        (Some(_), _) => of_chart(observed, Some(chart)),
        (None, _) if observed.is_suspended() => {
            Readiness::suspended(&format!("hpipe/{}", observed.pipeline.name_any()), chart.own_namespace())
        }
        (None, Fate::Stay(hold @ Hold::NeededBy(_))) => {
            let message = format!("it stays, as {hold}\nhint: take it out of that step's dependsOn");
            Readiness::new(Stage::Stalled, Reason::InvalidSpec, message)
        }
        (None, Fate::Stay(hold)) => {
            Readiness::new(Stage::Waiting, Reason::DependencyNotReady, format!("it stays, as {hold}"))
        }
        (None, _) => Readiness::new(Stage::Waiting, Reason::Progressing, "about to be deleted")
            .recheck_in(Duration::from_secs(1)),
    };
    (format!("removing HelmChart `{}`", chart.name()), readiness)
}

/// The steps whose turn it is. A step's old failure does not count while one before it is still to be done.
fn in_turn(observed: &Observed) -> Vec<(String, Readiness)> {
    let steps = observed.valid_steps();
    let mut schedule =
        Schedule::for_apply(&Vec::from_iter(steps.iter().map(|it| (it.name.clone(), &it.needs[..]))));
    let mut found = Vec::new();
    while let Some(index) = schedule.take_turn() {
        let step = &steps[index];
        let is_free = schedule.blocker(index).is_none();
        let is_done = is_free && observed.is_ready(step);
        if is_free && !is_done {
            found.push((format!("step `{}`", step.name), of_chart(observed, observed.chart_of(step))));
        }
        schedule.finish(index, is_done);
    }
    found
}

/// Where a pipeline stands whose HelmCharts have all been written.
pub fn readiness(observed: &Observed) -> Readiness {
    if observed.is_deleting() {
        let leaving = observed.owned().map(|chart| of_leaving(observed, chart, &Fate::Uninstall));
        return foremost(leaving)
            .unwrap_or_else(|| Readiness::new(Stage::Waiting, Reason::Uninstalled, "every step is gone"));
    }
    let leaving =
        || foremost(removed::fates(observed).iter().map(|(chart, fate)| of_leaving(observed, chart, fate)));
    foremost(in_turn(observed).into_iter()).or_else(leaving).unwrap_or_else(|| {
        Readiness::new(
            Stage::Ready,
            Reason::Done,
            format!("{0} of {0} steps are Ready", observed.valid_steps().len()),
        )
    })
}

fn steps(observed: &Observed) -> Vec<StepStatus> {
    let status_of = |name: &str, helm_chart: &str, chart: Option<&HelmChart>| {
        let readiness = match chart {
            None if observed.is_deleting() => Readiness::new(Stage::Ready, Reason::Uninstalled, "removed"),
            _ => of_chart(observed, chart),
        };
        StepStatus {
            name: name.into(),
            helm_chart: helm_chart.into(),
            phase: readiness.stage.phase().into(),
            revision: chart
                .and_then(|chart| chart.status.as_ref()?.release.as_ref())
                .map_or(0, |it| it.revision),
            message: readiness.message,
            plan: chart
                .and_then(|chart| Some(chart.status.as_ref()?.plan.as_ref()?.id.clone()))
                .unwrap_or_default(),
        }
    };
    let declared = observed.valid_steps().iter();
    let declared = declared.map(|step| status_of(&step.name, step.chart.name(), observed.chart_of(step)));
    declared
        .chain(observed.removed().map(|chart| status_of(chart.release_name(), chart.name(), Some(chart))))
        .collect()
}

/// The health of the step that is worst off. `None` until one has been looked at.
fn health(observed: &Observed) -> Option<Statement> {
    let of_chart = |chart: &HelmChart| chart.status.as_ref().and_then(health::shown);
    observed.owned().find_map(of_chart)?;
    let all = observed.owned().map(|chart| {
        (chart.name(), of_chart(chart).unwrap_or_else(|| health::unknown("no run has looked at it yet")))
    });
    let (name, worst) = all.min_by_key(|(_, found)| (found.holds != Some(false), found.holds.is_some()))?;
    Some(match worst.holds {
        Some(true) => Statement::new(HEALTHY, true, HEALTHY, "every step is healthy"),
        _ => Statement { message: format!("HelmChart `{name}`: {}", worst.message), ..worst },
    })
}

/// Sets everything that a status shows. Showing the same again changes nothing.
pub fn show(status: &mut HelmPipelineStatus, observed: &Observed, readiness: &Readiness, now: Timestamp) {
    let generation = observed.pipeline.metadata.generation.unwrap_or_default();
    let holds = |chart: &HelmChart, kind| {
        let found = chart.status.as_ref().and_then(|status| conditions::find(&status.conditions, kind));
        found.filter(|found| found.status == "True").cloned()
    };
    let drifted = observed.owned().find_map(|chart| {
        let found = holds(chart, DRIFTED)?;
        Some(Statement::new(
            DRIFTED,
            true,
            found.reason,
            format!("HelmChart `{}`: {}", chart.name(), found.message),
        ))
    });
    let has_job = observed.owned().any(|chart| holds(chart, "JobCreated").is_some());
    let own = [
        Statement::new("JobCreated", has_job, if has_job { "JobCreated" } else { &readiness.reason }, ""),
        Statement::new("JobCompleted", readiness.stage == Stage::Ready, &readiness.reason, ""),
        drifted.unwrap_or_else(|| Statement::new(DRIFTED, false, NO_DRIFT, "")),
    ];
    for statement in readiness.statements().into_iter().chain(own).chain(health(observed)) {
        statement.set(&mut status.conditions, generation, now);
    }
    status.summary = summary::of(&status.conditions);
    status.steps = steps(observed);
    status.observed_generation = generation;
    status.phase = readiness.stage.phase().into();
    status.is_ready = Some(readiness.stage == Stage::Ready);
    if readiness.stage == Stage::Ready {
        status.last_ready_generation = generation;
    }
}
