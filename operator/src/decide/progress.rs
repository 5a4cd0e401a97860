//! How far a run has got, read from its pod, which shows the end seconds before the Job does.

use std::time::Duration;

use helm_job_api::{
    Outcome, Reason, Report,
    names::CONTENTS_ANNOTATION,
    report::{Contents, DEADLINE_HINT, MEMORY_HINT, REPAIR_HINT, cut_middle, died},
    request::{INCOMPATIBLE_RUNNER, INCOMPATIBLE_RUNNER_HINT},
    status::Run,
    text::one_line,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;

use super::{Facts, Observed};
use crate::model::views::{PodView, Runner};

#[derive(Debug, PartialEq)]
pub enum Progress {
    Starting,
    /// The runner has not started; the message says why and what to do.
    Blocked(String),
    Running,
    Ended(Box<Report>),
}

pub fn elapsed(since: Option<&Time>, now: Timestamp) -> Duration {
    since.and_then(|since| now.duration_since(since.0).try_into().ok()).unwrap_or_default()
}

/// Whether a run that has not started has held its slot for long enough.
pub fn is_late(observed: &Observed, run: &Run) -> bool {
    let allowed = observed.stored.chart.spec.step_timeout().max(Duration::from_secs(120));
    // A run that was moved gives its new pod time, unless that is blocked too.
    let is_blocked = observed.facts.warning.is_some()
        || observed.facts.pod.as_ref().is_some_and(|pod| matches!(pod.runner, Runner::Blocked(_)));
    let since = if is_blocked { run.started_at.as_ref() } else { given_at(run) };
    elapsed(since, observed.facts.now) > allowed.min(observed.settings.max_timeout)
}

/// When the run was given to the Job that has it now.
pub fn given_at(run: &Run) -> Option<&Time> {
    run.shared.as_ref().map_or(&run.started_at, |shared| &shared.given_at).as_ref()
}

/// Whether the start is slow and only Events could say why.
pub fn warnings_matter(run: &Run, facts: &Facts) -> bool {
    facts.pod.as_ref().is_none_or(|pod| pod.runner == Runner::Starting)
        && elapsed(given_at(run), facts.now) >= Duration::from_secs(5)
}

/// The progress of a run whose Job, named `job`, has been created.
pub fn progress(job: &str, facts: &Facts) -> Progress {
    let pod = facts.pod.as_ref();
    let pod = pod.filter(|pod| matches!(pod.runner, Runner::Exited { .. }) || !pod.is_overdue(facts.now));
    let ended = facts.job.as_ref().map(|job| job.ended.as_deref());
    let report = match (pod.map(|pod| (pod, &pod.runner)), ended) {
        (Some((_, Runner::Running)), _) => return Progress::Running,
        (Some((pod, Runner::Exited { code, reason, message })), _) => {
            exit_report(pod, *code, reason, message)
        }
        (Some((pod, Runner::Lost(cause))), _) => {
            died(format!("pod `{}` failed: {cause}", pod.name), REPAIR_HINT)
        }
        (Some((_, Runner::Blocked(cause))), _) => return blocked(job, cause),
        (Some((_, Runner::Starting)), _) | (None, Some(None)) => {
            return facts.warning.as_ref().map_or(Progress::Starting, |cause| blocked(job, cause));
        }
        (None, Some(Some(_))) => {
            died(format!("the pod of Job `{job}` was deleted before it reported"), REPAIR_HINT)
        }
        (None, None) => died(format!("Job `{job}` was deleted before it reported"), REPAIR_HINT),
    };
    Progress::Ended(Box::new(match ended {
        Some(Some("DeadlineExceeded")) if report.outcome != Outcome::Succeeded => {
            died(format!("Job `{job}` passed its deadline and was stopped"), DEADLINE_HINT)
        }
        _ => report,
    }))
}

fn blocked(job: &str, cause: &str) -> Progress {
    Progress::Blocked(format!(
        "the pod of Job `{job}` cannot start: {}\nhint: check spec.jobVars, and the namespace's quota and admission \
         policies; jobVars.securityContext sets a user or a group that those demand",
        cut_middle(cause, 1000)
    ))
}

fn exit_report(pod: &PodView, code: i32, reason: &str, message: &str) -> Report {
    let name = &pod.name;
    // A tenant can write anything here, so it must at least agree with the exit code.
    let report = serde_json::from_str::<Report>(message).ok().filter(|report| report.runs.is_none());
    match report.filter(|report| (report.outcome == Outcome::Succeeded) == (code == 0)) {
        _ if reason == "OOMKilled" && code != 0 => {
            died(format!("pod `{name}` ran out of memory and was OOMKilled"), MEMORY_HINT)
        }
        // A runner that knows no requests says only that its command line is wrong.
        Some(report)
            if report.outcome == Outcome::Invalid && report.request_version < pod.request_version =>
        {
            Report::new(
                Reason::IncompatibleRunner,
                format!("{INCOMPATIBLE_RUNNER}\nhint: {INCOMPATIBLE_RUNNER_HINT}"),
            )
        }
        Some(report) => bounded(report),
        None if reason == "StartError" => {
            let hint = "the image needs job-runner on its PATH, and enough memory to start it";
            Report::new(Reason::PodNotStarted, format!("pod `{name}` cannot start: {message}\nhint: {hint}"))
        }
        None => died(
            format!("pod `{name}` exited with code {code} ({reason}) and no valid report"),
            &format!("see `kubectl logs -n {} {name}`", pod.namespace),
        ),
    }
}

/// Keeps a report within what status can hold.
pub(super) fn bounded(mut report: Report) -> Report {
    report.limit_warnings();
    report.make_plain();
    if let Some(release) = &mut report.release {
        release.revision = release.revision.min(i32::MAX as u32);
    }
    for chart in report.chart.iter_mut().chain(&mut report.deployed) {
        chart.revision = chart.revision.min(i32::MAX as u32);
    }
    report.rolled_back_to = report.rolled_back_to.min(i32::MAX as u32);
    report.contents = report.contents.map(bounded_contents);
    if let Some(plan) = &mut report.plan {
        for count in [&mut plan.create, &mut plan.update, &mut plan.delete, &mut plan.revision] {
            *count = (*count).min(i32::MAX as u32);
        }
    }
    report
}

fn bounded_contents(mut contents: Contents) -> Contents {
    contents.revision = contents.revision.min(i32::MAX as u32);
    contents.images.iter_mut().chain(&mut contents.apis).for_each(|text| *text = one_line(text));
    contents
}

/// The contents that a run has left on its input. A tenant can write anything there.
pub fn contents_on_input(input: &ObjectMeta) -> Option<Contents> {
    let text =
        input.annotations.as_ref()?.get(CONTENTS_ANNOTATION).filter(|it| it.len() <= Contents::MOST_BYTES)?;
    serde_json::from_str(text).ok().map(bounded_contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::second, model::views::JobView};

    fn exited(code: i32, reason: &str, message: &str) -> Option<Runner> {
        Some(Runner::Exited { code, reason: reason.into(), message: message.into() })
    }

    fn summary(facts: &Facts) -> String {
        match progress("j", facts) {
            Progress::Ended(report) => format!("{}: {}", report.reason, report.message),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn every_state_of_a_job_and_its_pod_is_explained() {
        let installed = Report::new(Reason::Installed, "done").to_json();
        let interrupted = Report::new(Reason::Interrupted, "stopped").to_json();
        let (live, gone, failed) = (Some(None), None, Some(Some("BackoffLimitExceeded")));
        for (job, runner, expected) in [
            (live, None, "Starting"),
            (
                live,
                Some(Runner::Blocked("ErrImagePull".into())),
                "Blocked(\"the pod of Job `j` cannot start: ErrImagePull",
            ),
            (gone, Some(Runner::Running), "Running"),
            (live, exited(0, "Completed", &installed), "Installed: done"),
            (gone, exited(1, "Error", &interrupted), "Interrupted: stopped"),
            (
                live,
                exited(1, "Error", &installed),
                "RunnerDied: pod `p` exited with code 1 (Error) and no valid",
            ),
            (live, exited(0, "Completed", &installed[9..]), "RunnerDied: pod `p` exited with code 0"),
            (live, exited(137, "OOMKilled", ""), "RunnerDied: pod `p` ran out of memory"),
            (live, exited(1, "OOMKilled", &interrupted), "RunnerDied: pod `p` ran out of memory"),
            (
                live,
                exited(128, "StartError", "no such file"),
                "PodNotStarted: pod `p` cannot start: no such file",
            ),
            (live, Some(Runner::Lost("Evicted".into())), "RunnerDied: pod `p` failed: Evicted"),
            (
                Some(Some("DeadlineExceeded")),
                exited(1, "Error", &interrupted),
                "RunnerDied: Job `j` passed its",
            ),
            (failed, None, "RunnerDied: the pod of Job `j` was deleted"),
            (gone, None, "RunnerDied: Job `j` was deleted"),
        ] {
            let mut facts = Facts::at(second(0));
            facts.job = job.map(|ended| JobView { ended: ended.map(Into::into), ..JobView::default() });
            facts.pod = runner.map(|runner| PodView { name: "p".into(), runner, ..PodView::default() });
            assert!(summary(&facts).starts_with(expected), "{} is not {expected}", summary(&facts));
        }
    }

    #[test]
    fn only_a_runner_that_was_given_a_request_and_knows_none_is_incompatible() {
        for (given, known, expected) in
            [(1, 0, "IncompatibleRunner"), (1, 1, "InvalidSpec"), (0, 0, "InvalidSpec")]
        {
            let report = Report { request_version: known, ..Report::new(Reason::InvalidSpec, "") };
            let runner = exited(2, "Error", &report.to_json()).unwrap();
            let pod = Some(PodView { runner, request_version: given, ..PodView::default() });
            assert!(summary(&Facts { pod, ..Facts::at(second(0)) }).starts_with(expected), "{given} {known}");
        }
    }

    #[test]
    fn a_deleted_pod_is_given_up_soon_after_its_grace_period() {
        let pod = Some(PodView { runner: Runner::Running, kill_at: Some(second(0)), ..PodView::default() });
        assert_eq!(summary(&Facts { pod: pod.clone(), ..Facts::at(second(30)) }), "Running");
        assert!(summary(&Facts { pod, ..Facts::at(second(31)) }).starts_with("RunnerDied"));
    }
}
