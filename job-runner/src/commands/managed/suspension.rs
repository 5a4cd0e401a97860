//! `suspend`, and setting or ending a suspension with its reason and its end.

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::{MEMBERSHIP_ANNOTATION, SUSPENSION_ANNOTATION},
    pipeline::Membership,
    suspension::{Suspension, Suspensions},
};
use job_runner_core::{Failure, Result, address::Collection};
use job_runner_engine::store;
use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};

use super::{
    Session,
    target::{Target, pipeline_of},
};

pub async fn owner_of(session: &Session<'_>, chart: &HelmChart) -> Result<Option<HelmPipeline>> {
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
async fn refuse_to_resume_member(session: &Session<'_>, target: &Target) -> Result<()> {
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
    let hint = format!("resume hpipe/{pipeline}/{} first", membership.step);
    let steps =
        owner_of(session, chart).await?.and_then(|pipeline| pipeline.steps().ok()).unwrap_or_default();
    let is_step_suspended =
        steps.iter().any(|step| step.name == membership.step && step.chart.spec.is_suspended());
    match membership.suspended || is_step_suspended {
        true => Err(Failure::invalid(format!("{target} is a member of a step that is suspended"), hint)),
        false => Ok(()),
    }
}

/// The name of the step that a HelmChart is of.
pub fn step_of(pipeline: &HelmPipeline, chart: &HelmChart) -> Option<String> {
    let shown = || pipeline.status.as_ref()?.steps.iter().find(|step| step.helm_chart == chart.name());
    chart.membership().map(|it| it.step).or_else(|| Some(shown()?.name.clone()))
}

/// The note of a step is on its pipeline. This copies it, to be shown.
pub fn inherit(chart: &mut HelmChart, pipeline: &HelmPipeline) {
    let is_paused = chart.membership().is_some_and(|it| !it.member.is_empty() && !it.suspended);
    if let Some(step) = step_of(pipeline, chart).filter(|_| chart.spec.is_suspended() && !is_paused) {
        let mut noted = Suspensions::of(&pipeline.metadata);
        let own = noted.steps.remove(&step).unwrap_or(noted.own);
        chart.annotations_mut().insert(SUSPENSION_ANNOTATION.into(), json!(own).to_string());
    }
}

/// With the note that its pipeline has for it, if that can be read.
pub async fn with_note(session: &Session<'_>, mut target: Target) -> Target {
    if let Target::Chart(chart) = &mut target
        && chart.spec.is_suspended()
        && let Ok(Some(pipeline)) = owner_of(session, chart).await
    {
        inherit(chart, &pipeline);
    }
    target
}

pub async fn of(session: &Session<'_>, target: &Target) -> Suspension {
    with_note(session, target.clone()).await.suspension()
}

/// A suspension that is set again keeps its reason, unless it is given another.
fn renewed(before: Option<&Suspension>, wanted: &Suspension) -> Suspension {
    let kept = before.filter(|_| wanted.reason.is_empty()).map(|it| it.reason.clone());
    Suspension { reason: kept.unwrap_or_else(|| wanted.reason.clone()), until: wanted.until.clone() }
}

async fn set_own(session: &Session<'_>, target: &Target, wanted: Option<&Suspension>) -> Result<bool> {
    let (mut noted, was_suspended) = (Suspensions::of(target.metadata()), target.is_suspended());
    let before = std::mem::take(&mut noted.own);
    noted.own = wanted.map(|it| renewed(Some(&before).filter(|_| was_suspended), it)).unwrap_or_default();
    let mut patch = json!({
        "metadata": {"uid": target.metadata().uid, "annotations": {SUSPENSION_ANNOTATION: noted.to_annotation()}},
        "spec": {"suspend": if wanted.is_some() { true.into() } else { Value::Null }},
    });
    if wanted.is_none() {
        refuse_to_resume_member(session, target).await?;
        if target.pipeline().is_some_and(|it| it.spec.defaults.suspend == Some(true)) {
            patch["spec"]["defaults"] = json!({"suspend": null});
        }
    }
    // Also where it is set already, so that a missing right shows.
    if wanted.is_some() || was_suspended {
        target.patch(session.cluster, &Patch::Merge(patch)).await?;
    }
    Ok(wanted.is_some() != was_suspended || was_suspended && noted.own != before)
}

async fn set_in_pipeline(
    session: &Session<'_>,
    target: &Target,
    (pipeline, index): (HelmPipeline, usize),
    wanted: Option<&Suspension>,
) -> Result<bool> {
    let own = pipeline.spec.pipeline[index].spec.suspend;
    let name = pipeline.steps().unwrap_or_default().into_iter().find(|step| step.index == index);
    let name = name.map(|step| step.name).unwrap_or_default();
    let before = Suspensions::of(&pipeline.metadata);
    let mut noted = before.clone();
    let earlier = noted.steps.remove(&name).filter(|_| own == Some(true));
    noted.steps.extend(wanted.map(|it| (name, renewed(earlier.as_ref(), it))));
    let pipeline = Target::from(pipeline);
    if wanted.is_none() && pipeline.is_suspended() && own != Some(false) {
        return Err(Failure::invalid(
            format!("{target} is a step of {pipeline}, which is suspended"),
            format!("run {} first", pipeline.command("resume")),
        ));
    }
    let path = format!("/spec/pipeline/{index}/suspend");
    let mut changes = Vec::from_iter(match (wanted.is_some(), own == Some(true)) {
        (true, false) => Some(json!({"op": "add", "path": path, "value": true})),
        (false, true) => Some(json!({"op": "remove", "path": path})),
        _ => None,
    });
    if noted.to_annotation() != before.to_annotation() {
        changes.extend(noted.json_patch(pipeline.metadata()));
    }
    if changes.is_empty() {
        return Ok(false);
    }
    changes.insert(
        0,
        json!({"op": "test", "path": "/metadata/generation", "value": pipeline.metadata().generation}),
    );
    pipeline.patch(session.cluster, &store::json_patch(changes.into())).await?;
    Ok(true)
}

/// `None` ends it. A step is set in its pipeline, which would undo a change to its HelmChart. Gives whether anything
/// was changed.
pub async fn set(session: &Session<'_>, target: &Target, wanted: Option<&Suspension>) -> Result<bool> {
    match place_in_pipeline(session, target).await? {
        Some(place) => set_in_pipeline(session, target, place, wanted).await,
        None => set_own(session, target, wanted).await,
    }
}

/// Makes a suspension that a member has from its step its own, so that it outlasts the step's.
async fn take_from_step(session: &Session<'_>, target: &Target) -> Result<bool> {
    let membership = target.chart().and_then(HelmChart::membership);
    let Some(membership) = membership.filter(|it| !it.member.is_empty() && it.suspended && !it.left) else {
        return Ok(false);
    };
    let own = json!(Membership { suspended: false, ..membership }).to_string();
    let patch = json!({"metadata": {"annotations": {MEMBERSHIP_ANNOTATION: own}}});
    target.patch(session.cluster, &Patch::Merge(patch)).await?;
    Ok(true)
}

pub async fn suspend(session: &Session<'_>, name: &str, wanted: &Suspension) -> Result<u8> {
    let target = session.find(name).await?;
    let has_become_own = take_from_step(session, &target).await?;
    if !set(session, &target, Some(wanted)).await? && !has_become_own {
        return Ok(session.done(Reason::Unchanged, format!("{target} is suspended already")));
    }
    let running = if target.has_run_under_way() { "a run that has started finishes, and " } else { "" };
    let then = if wanted.until.is_some() { "then, or " } else { "" };
    let (details, resume) = (wanted.details(), target.command("resume"));
    Ok(session.done(
        Reason::Done,
        format!("suspended {target}{details}; {running}no run starts until {then}{resume}"),
    ))
}
