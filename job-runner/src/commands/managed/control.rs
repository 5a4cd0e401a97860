//! `reconcile`, `suspend` and `resume`.

use helm_job_api::{
    HelmChart, HelmPipeline, Outcome, Reason, Report,
    names::{FORCE_ANNOTATION, RESUMED, ROLLBACK_ANNOTATION},
    pipeline::Membership,
    run_token::RunToken,
};
use job_runner_core::{Failure, Result, address::Collection};
use job_runner_engine::{cluster::for_all, store};
use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};

use super::{
    Session, follow,
    target::{Target, pipeline_of},
};
use crate::cli::Following;

pub async fn annotate(session: &Session<'_>, target: &Target, key: &str, value: &str) -> Result<()> {
    let patch = json!({"metadata": {"uid": target.metadata().uid, "annotations": {key: value}}});
    Ok(target.patch(session.cluster, &Patch::Merge(patch)).await?)
}

async fn owner_of(session: &Session<'_>, chart: &HelmChart) -> Result<Option<HelmPipeline>> {
    let Some(owner) = pipeline_of(chart) else { return Ok(None) };
    Ok(session
        .cluster
        .get(&Collection::of::<HelmPipeline>(Some(chart.own_namespace())).object(&owner.name))
        .await?)
}

/// The pipeline of a step, and the step's index in it. A step that has been removed has none, and nor has a member.
async fn place_in_pipeline(session: &Session<'_>, target: &Target) -> Result<Option<(HelmPipeline, usize)>> {
    let Some(chart) = target.chart() else {
        let place = target.pipeline().cloned().zip(target.step_index());
        return match (place, target.step_name()) {
            (None, Some(_)) => Err(Failure::invalid(
                format!("{target} is not in a valid spec"),
                "correct the pipeline first",
            )),
            (place, _) => Ok(place),
        };
    };
    Ok(owner_of(session, chart)
        .await?
        .and_then(|pipeline| pipeline.index_of_step(chart.name()).map(|index| (pipeline, index))))
}

/// The pipeline has suspended it, and would do so again.
fn refuse_to_resume_member(target: &Target) -> Result<()> {
    let Some((chart, membership)) = target.chart().and_then(|chart| Some((chart, chart.membership()?)))
    else {
        return Ok(());
    };
    if membership.left {
        return Err(Failure::invalid(
            format!("{target} is no longer selected by its step"),
            "give its Secret or Namespace the labels again",
        ));
    }
    let pipeline = pipeline_of(chart).map_or("", |owner| &owner.name);
    let hint = format!("resume hpipe/{pipeline}/{} in its place", membership.step);
    match membership.suspended {
        true => Err(Failure::invalid(format!("{target} is a member of a step that is suspended"), hint)),
        false => Ok(()),
    }
}

/// A step is set in its pipeline, which would undo a change to its HelmChart. Gives whether anything was changed.
pub async fn set_suspended(session: &Session<'_>, target: &Target, suspends: bool) -> Result<bool> {
    let place = place_in_pipeline(session, target).await?;
    let Some((pipeline, index)) = place else {
        // Also where it is set already, so that a missing right shows.
        let mut patch = json!({"spec": {"suspend": if suspends { true.into() } else { Value::Null }}});
        if !suspends {
            refuse_to_resume_member(target)?;
            if target.pipeline().is_some_and(|it| it.spec.defaults.suspend == Some(true)) {
                patch["spec"]["defaults"] = json!({"suspend": null});
            }
        }
        if suspends || target.is_suspended() {
            target.patch(session.cluster, &Patch::Merge(patch)).await?;
        }
        return Ok(suspends != target.is_suspended());
    };
    let (step, path) =
        (pipeline.spec.pipeline[index].spec.clone(), format!("/spec/pipeline/{index}/suspend"));
    let as_seen =
        json!({"op": "test", "path": "/metadata/generation", "value": pipeline.metadata.generation});
    let pipeline = Target::from(pipeline);
    if !suspends && pipeline.is_suspended() && step.suspend != Some(false) {
        return Err(Failure::invalid(
            format!("{target} is a step of {pipeline}, which is suspended"),
            format!("run {} first", pipeline.command("resume")),
        ));
    }
    let change = match (suspends, step.is_suspended()) {
        (true, false) => json!({"op": "add", "path": path, "value": true}),
        (false, true) => json!({"op": "remove", "path": path}),
        _ => return Ok(false),
    };
    pipeline.patch(session.cluster, &store::json_patch(json!([as_seen, change]))).await?;
    Ok(true)
}

pub async fn suspend(session: &Session<'_>, name: &str) -> Result<u8> {
    let target = session.find(name).await?;
    if !set_suspended(session, &target, true).await? {
        return Ok(session.done(Reason::Unchanged, format!("{target} is suspended already")));
    }
    let running = if target.has_run_under_way() { "a run that has started finishes, and " } else { "" };
    Ok(session.done(
        Reason::Done,
        format!("suspended {target}; {running}no run starts until {}", target.command("resume")),
    ))
}

fn run_number(target: &Target) -> Option<u32> {
    Some(target.chart()?.status.as_ref()?.last_run.as_ref()?.number)
}

/// Of a step: ends the rollbacks of its members, and their own suspensions. Gives their names.
async fn resume_members(session: &Session<'_>, step: &Target) -> Result<Vec<String>> {
    if step.step_name().is_none() {
        return Ok(Vec::new());
    }
    let mut members = session.charts_of(step).await?;
    members.retain(|chart| {
        let is_held = |it: Membership| {
            !it.left && (chart.rolled_back_to().is_some() || chart.spec.is_suspended() && !it.suspended)
        };
        !chart.is_removed_step() && chart.membership().is_some_and(is_held)
    });
    let resume = async |chart: &HelmChart| {
        let mut patch = json!({"metadata": {"uid": chart.metadata.uid}, "spec": {"suspend": null}});
        if chart.rolled_back_to().is_some() {
            patch["metadata"]["annotations"] = json!({ROLLBACK_ANNOTATION: RESUMED});
        }
        Target::from(chart.clone())
            .patch(session.cluster, &Patch::Merge(patch))
            .await
            .map(|()| chart.name().to_owned())
    };
    Ok(for_all(&members, resume).await?)
}

/// Until then the step's status still tells of their rollback or suspension.
async fn await_resumed(session: &Session<'_>, step: &Target, members: &[String]) -> Result<()> {
    let is_stale = |now: &Target| {
        let shown = now.step_status().and_then(|it| it.members).unwrap_or_default();
        now.reason() == Some(Reason::Suspended)
            || shown.failed as usize >= members.len() && now.holds("Stalled") != Some(true)
    };
    let started = std::time::Instant::now();
    while is_stale(&session.refresh(step).await?) && started.elapsed() < follow::REFUSAL {
        session.workspace.cancellation.pause(follow::POLL).await?;
    }
    Ok(())
}

pub async fn resume(session: &Session<'_>, name: &str, following: &Following) -> Result<u8> {
    let target = session.find(name).await?;
    let was_suspended = set_suspended(session, &target, false).await?;
    let members = resume_members(session, &target).await?;
    if target.is_rolled_back() {
        annotate(session, &target, ROLLBACK_ANNOTATION, RESUMED).await?;
    } else if !was_suspended && members.is_empty() {
        let charts = session.charts_of(&target).await?.into_iter().filter(|_| target.chart().is_none());
        let mut steps = Vec::new();
        for chart in charts.filter(|chart| Target::from(chart.clone()).flags().suspended) {
            match chart.membership().filter(|it| !it.member.is_empty()).zip(target.pipeline()) {
                Some((membership, _)) if membership.left => {}
                Some((membership, pipeline)) => {
                    steps.push(Target::of_step(pipeline.clone(), &membership.step))
                }
                None => steps.push(chart.into()),
            }
        }
        steps.dedup_by_key(|step| step.argument());
        for step in steps {
            session.progress().warn(format!(
                "{}{step} is suspended; run {}",
                if step.chart().is_some() { "its step " } else { "" },
                step.command("resume")
            ));
        }
        return Ok(session.done(Reason::Unchanged, format!("{target} is not suspended")));
    }
    if !members.is_empty() && !following.no_wait {
        await_resumed(session, &target, &members).await?;
    }
    // After a rollback the operator swaps that annotation for a request to run.
    let is_taken = |now: &Target| {
        let token = now.chart().and_then(|chart| chart.annotations().get(FORCE_ANNOTATION));
        !now.is_suspended() && !now.is_rolled_back() && token.is_none_or(|token| token == now.taken_token())
    };
    let report = |now: &Target| match follow::report_of(now) {
        found if now.is_ready() && now.chart().is_some() && run_number(now) == run_number(&target) => {
            let message = "no run was due".into();
            Report {
                outcome: Outcome::Succeeded,
                reason: Reason::Unchanged,
                retryable: false,
                message,
                ..found
            }
        }
        found => found,
    };
    follow::to_result(session, &target, following, format!("resumed {target}"), is_taken, report).await
}

/// With `interval`, a requested run that finds nothing to do is followed by a check, which may correct drift.
fn is_check_to_come(target: &Target) -> bool {
    let last = target
        .chart()
        .filter(|it| it.spec.interval.is_some())
        .and_then(|it| it.status.as_ref()?.last_run.as_ref());
    last.is_some_and(|run| {
        run.result.is_none()
            || run.requested && (run.ended_with(Reason::Unchanged) || run.ended_with(Reason::Corrected))
    })
}

pub async fn reconcile(
    session: &Session<'_>,
    name: &str,
    force: bool,
    now: bool,
    following: &Following,
) -> Result<u8> {
    let target = session.find(name).await?;
    if target.is_rolled_back() && target.metadata().deletion_timestamp.is_none() {
        let hint = format!("correct the spec first; then {} applies it", target.command("resume"));
        return Err(Failure::new(
            Reason::Suspended,
            format!("{target} was rolled back, and is suspended"),
            hint,
        ));
    }
    if target.is_suspended() {
        return Err(Failure::new(
            Reason::Suspended,
            format!("{target} is suspended"),
            format!("{} applies its spec as it is now", target.command("resume")),
        ));
    }
    // The spec that a wave's HelmChart waits for is still with its pipeline.
    let pipeline = match target
        .chart()
        .filter(|chart| now && chart.membership().is_some() && !chart.is_removed_step())
    {
        Some(chart) => owner_of(session, chart).await?.map(Target::from),
        None => None,
    };
    let scope = target.step_name().or(pipeline.as_ref().map(|_| target.name()));
    let token = RunToken { is_forced: force, skips_waits: now, time: Some(jiff::Timestamp::now()), scope }
        .to_string();
    annotate(session, pipeline.as_ref().unwrap_or(&target), FORCE_ANNOTATION, &token).await?;
    // Someone else's later request serves as well.
    let is_taken = |now: &Target| {
        let newest = now.metadata().annotations.as_ref().and_then(|all| all.get(FORCE_ANNOTATION));
        let has_arrived = pipeline.is_none()
            || now.chart().and_then(HelmChart::membership).is_none_or(|it| it.given.token == token);
        has_arrived && newest.is_none_or(|newest| newest == now.taken_token()) && !is_check_to_come(now)
    };
    follow::to_result(
        session,
        &target,
        following,
        format!("asked for a run of {target}"),
        is_taken,
        follow::report_of,
    )
    .await
}
