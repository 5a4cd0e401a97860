//! `reconcile` and `resume`.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    names::{FORCE_ANNOTATION, RESUMED, ROLLBACK_ANNOTATION},
    pipeline::Membership,
    run_token::RunToken,
};
use job_runner_core::{Failure, Result};
use job_runner_engine::cluster::for_all;
use kube::api::Patch;
use serde_json::{Value, json};

use super::{Session, follow, suspension, target::Target};
use crate::cli::Following;

pub async fn annotate(session: &Session<'_>, target: &Target, key: &str, value: &str) -> Result<()> {
    set_annotations(session, target, json!({key: value})).await
}

/// Removes those that are null.
pub async fn set_annotations(session: &Session<'_>, target: &Target, annotations: Value) -> Result<()> {
    let patch = json!({"metadata": {"uid": target.metadata().uid, "annotations": annotations}});
    target.patch(session.cluster, &Patch::Merge(patch)).await.map_err(|error| {
        match error.message.split_once(" denied request: ").filter(|_| error.code == 403) {
            Some((_, why)) => {
                Failure::new(Reason::Forbidden, format!("an admission policy refuses this: {why}"), "")
            }
            None => error.into(),
        }
    })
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
    let was_suspended = suspension::set(session, &target, None).await?;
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
    Request::resume(&target).follow(session, &target, following, format!("resumed {target}")).await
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
    let request = request_run(session, &target, force, now).await?;
    request.follow(session, &target, following, format!("asked for a run of {target}")).await
}

pub async fn request_run(session: &Session<'_>, target: &Target, force: bool, now: bool) -> Result<Request> {
    // The spec that a wave's HelmChart waits for is still with its pipeline.
    let pipeline = match target
        .chart()
        .filter(|chart| now && chart.membership().is_some() && !chart.is_removed_step())
    {
        Some(chart) => suspension::owner_of(session, chart).await?.map(Target::from),
        None => None,
    };
    let scope = target.step_name().or(pipeline.as_ref().map(|_| target.name()));
    let token = RunToken { is_forced: force, skips_waits: now, time: Some(jiff::Timestamp::now()), scope }
        .to_string();
    annotate(session, pipeline.as_ref().unwrap_or(target), FORCE_ANNOTATION, &token).await?;
    Ok(Request::Run { through_pipeline: pipeline.map(|_| token) })
}

/// What the operator has been asked, so that its answer can be told from what came before.
pub enum Request {
    Resume {
        last_run: Option<u32>,
    },
    /// With the token, if the pipeline is to pass it on.
    Run {
        through_pipeline: Option<String>,
    },
}

impl Request {
    /// `before` is as it was when it was suspended.
    pub fn resume(before: &Target) -> Self {
        Self::Resume { last_run: run_number(before) }
    }

    pub fn is_taken(&self, now: &Target) -> bool {
        // Someone else's later request serves as well.
        let newest = now.metadata().annotations.as_ref().and_then(|all| all.get(FORCE_ANNOTATION));
        let has_newest = newest.is_none_or(|newest| newest == now.taken_token());
        match self {
            // After a rollback the operator swaps that annotation for a request to run.
            Self::Resume { .. } => {
                !now.is_suspended() && !now.is_rolled_back() && (has_newest || now.chart().is_none())
            }
            Self::Run { through_pipeline } => {
                let given = now.chart().and_then(HelmChart::membership).map(|it| it.given.token);
                let has_arrived =
                    given.as_ref().zip(through_pipeline.as_ref()).is_none_or(|(it, own)| it == own);
                has_arrived && has_newest && !is_check_to_come(now)
            }
        }
    }

    /// For a target that has a result.
    pub fn report(&self, now: &Target) -> Report {
        let found = follow::report_of(now);
        match self {
            Self::Resume { last_run }
                if now.is_ready() && now.chart().is_some() && run_number(now) == *last_run =>
            {
                let message = "no run was due".into();
                Report {
                    outcome: Outcome::Succeeded,
                    reason: Reason::Unchanged,
                    retryable: false,
                    message,
                    ..found
                }
            }
            _ => found,
        }
    }

    async fn follow(
        self,
        session: &Session<'_>,
        target: &Target,
        following: &Following,
        said: String,
    ) -> Result<u8> {
        follow::to_result(session, target, following, said, |now| self.is_taken(now), |now| self.report(now))
            .await
    }
}
