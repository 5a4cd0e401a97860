//! Where a pipeline stands, read from its HelmCharts. Pure.

use std::{collections::BTreeMap, time::Duration};

use helm_job_api::{
    HelmChart, Reason,
    conditions::HEALTHY,
    pipeline::Step,
    set::{Fate, Hold, Schedule},
    status::{HelmPipelineStatus, MemberCounts, StepStatus},
    text,
};
use kube::ResourceExt;

use super::{Observed, chart_readiness, left, removed, waves::Rollout};
use crate::decide::{
    conditions::{self, Readiness, Stage, Statement},
    drift::{DRIFTED, NO_DRIFT},
    health, summary,
};

const NAMED_LEFT: usize = 10;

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
        (Some(_), _) => chart_readiness(observed, Some(chart)),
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

/// Those that have their turn and are not done, and those that are done with some members behind.
#[derive(Default)]
struct Unready {
    in_turn: Vec<(String, Readiness)>,
    passed: Vec<(String, Readiness)>,
}

/// A step's old failure does not count while one before it is still to be done.
fn unready(observed: &Observed, rollout: &Rollout) -> Unready {
    let steps = observed.valid_steps();
    let needs = Vec::from_iter(steps.iter().map(|it| (it.name.clone(), &it.needs[..])));
    let mut schedule = Schedule::for_apply(&needs, Vec::new());
    let mut found = Unready::default();
    while let Some(index) = schedule.take_turn() {
        let step = &steps[index];
        let is_free = schedule.blocker(index).is_none();
        let is_done = is_free && rollout.is_done(observed, step);
        let who = format!("step `{}`", step.name);
        match rollout.waves.get(&step.name).map(|wave| wave.readiness.clone()) {
            Some(readiness) if is_done && readiness.stage != Stage::Ready => {
                found.passed.push((who, readiness))
            }
            _ if is_done || !is_free => {}
            Some(readiness) => found.in_turn.push((who, readiness)),
            None => found.in_turn.push((who, chart_readiness(observed, observed.chart_of(&step.chart)))),
        }
        schedule.finish(index, is_done);
    }
    found
}

/// Where a pipeline stands whose HelmCharts have all been written.
pub fn readiness(observed: &Observed, rollout: &Rollout) -> Readiness {
    if observed.is_deleting() {
        let leaving = observed.owned().map(|chart| of_leaving(observed, chart, &Fate::Uninstall));
        return foremost(leaving)
            .unwrap_or_else(|| Readiness::new(Stage::Waiting, Reason::Uninstalled, "every step is gone"));
    }
    let leaving = || {
        foremost(
            removed::fates(observed, rollout).iter().map(|(chart, fate)| of_leaving(observed, chart, fate)),
        )
    };
    let Unready { in_turn, passed } = unready(observed, rollout);
    foremost(in_turn.into_iter()).or_else(leaving).or_else(|| foremost(passed.into_iter())).unwrap_or_else(
        || {
            let mut message = format!("{0} of {0} steps are Ready", observed.valid_steps().len());
            let empty = observed.valid_steps().iter().filter(|step| step.charts().next().is_none());
            let empty = text::listed(empty.map(|step| format!("`{}`", step.name)), NAMED_LEFT);
            message.extend((!empty.is_empty()).then(|| format!("\nwith no members: {empty}")));
            message.extend(of_left(observed, &left::sort_out(observed).left));
            Readiness::new(Stage::Ready, Reason::Done, message)
        },
    )
}

/// Further lines for a message, if any members are left.
fn of_left(observed: &Observed, left: &[&HelmChart]) -> Option<String> {
    let lacks_kubeconfig = left.iter().any(|chart| left::has_lost_kubeconfig(observed, chart));
    let names = text::listed(left.iter().map(|chart| format!("`{}`", chart.name())), NAMED_LEFT);
    let hint = match lacks_kubeconfig {
        true => {
            "to uninstall one, delete its HelmChart; one whose Secret is gone needs spec.deletionPolicy: Orphan first"
        }
        false => "to uninstall one, delete its HelmChart, or set forEach.prune",
    };
    (!left.is_empty()).then(|| format!("\nno longer selected, and left installed: {names}\nhint: {hint}"))
}

fn of_single(observed: &Observed, name: &str, helm_chart: &str, chart: Option<&HelmChart>) -> StepStatus {
    let readiness = match chart {
        None if observed.is_deleting() => Readiness::new(Stage::Ready, Reason::Uninstalled, "removed"),
        _ => chart_readiness(observed, chart),
    };
    let status = chart.and_then(|chart| chart.status.as_ref());
    StepStatus {
        name: name.into(),
        helm_chart: helm_chart.into(),
        phase: readiness.stage.phase().into(),
        revision: status.and_then(|it| it.release.as_ref()).map_or(0, |it| it.revision),
        reason: readiness.reason,
        message: readiness.message,
        plan: status.and_then(|it| Some(it.plan.as_ref()?.id.clone())).unwrap_or_default(),
        ..StepStatus::default()
    }
}

fn of_declared(observed: &Observed, rollout: &Rollout, step: &Step) -> StepStatus {
    let mut shown = match step.for_each {
        Some(_) => StepStatus { name: step.name.clone(), ..StepStatus::default() },
        None => of_single(observed, &step.name, step.chart.name(), observed.chart_of(&step.chart)),
    };
    let Some(wave) = rollout.waves.get(&step.name) else { return shown };
    if step.for_each.is_some() {
        shown.plan.clone_from(&wave.plan);
    }
    StepStatus {
        phase: wave.readiness.stage.phase().into(),
        reason: wave.readiness.reason.clone(),
        message: wave.readiness.message.clone(),
        members: wave.counts,
        spec: wave.spec.clone(),
        due_since: wave.due_since.clone(),
        rollout: wave.times.clone(),
        ..shown
    }
}

/// Members count for the step that they had, so that status stays small.
fn steps(observed: &Observed, rollout: &Rollout) -> Vec<StepStatus> {
    let mut all =
        Vec::from_iter(observed.valid_steps().iter().map(|step| of_declared(observed, rollout, step)));
    let left::Undeclared { left, removed } = left::sort_out(observed);
    let mut former = BTreeMap::<String, left::Undeclared>::new();
    let step_of =
        |chart: &HelmChart| chart.noted_membership().filter(|it| !it.member.is_empty()).map(|it| it.step);
    for chart in left {
        former.entry(step_of(chart).unwrap_or_default()).or_default().left.push(chart);
    }
    for chart in removed {
        match step_of(chart) {
            Some(step) => former.entry(step).or_default().removed.push(chart),
            None => all.push(of_single(observed, chart.release_name(), chart.name(), Some(chart))),
        }
    }
    for (name, members) in former {
        let index = all.iter().position(|it| it.name == name && it.members.is_some()).unwrap_or_else(|| {
            let message = if observed.steps.is_ok() {
                "it is no longer a step"
            } else {
                "its members stay as they are"
            };
            all.push(StepStatus {
                name,
                phase: Stage::Waiting.phase().into(),
                message: message.into(),
                ..StepStatus::default()
            });
            all.len() - 1
        });
        let counts: &mut MemberCounts = all[index].members.get_or_insert_default();
        let count = (members.left.len() + members.removed.len()) as u32;
        *(if observed.steps.is_ok() { &mut counts.left } else { &mut counts.total }) = count;
        all[index].message.extend(of_left(observed, &members.left));
    }
    all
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
pub fn show(status: &mut HelmPipelineStatus, observed: &Observed, rollout: &Rollout, readiness: &Readiness) {
    let now = observed.now;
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
    status.steps = steps(observed, rollout);
    status.observed_generation = generation;
    status.phase = readiness.stage.phase().into();
    status.is_ready = Some(readiness.stage == Stage::Ready);
    if readiness.stage == Stage::Ready {
        status.last_ready_generation = generation;
    }
}
