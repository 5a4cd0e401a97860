//! A run in a shared Job: whether it may be there, how far it has got, and when to take it back.

use std::time::Duration;

use helm_job_api::{Reason, Report, inbox::State, report::died, status::Run};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Facts, Observed,
    progress::{Progress, bounded, elapsed, given_at, progress},
};
use crate::model::views::{InputView, Runner};

/// A runner that can serve others says so, on its first run's input, as soon as it starts.
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);
/// An input this new that the cache lacks is not worth asking the API server about.
const WATCH_LAG: Duration = Duration::from_secs(3);
/// How long a run waits for its turn in a pod that is running.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Why a run is taken back. None uses up a retry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// The HelmChart changed before the run started.
    Unwanted,
    /// The Job has ended, cannot start any more, or is kept busy.
    NotServed,
    /// The Job's account cannot use the inbox, or its image has an incompatible runner.
    CannotShare,
    /// Someone deleted the input, which stops the run if it had started.
    InputGone,
}

pub fn is_allowed(observed: &Observed) -> bool {
    let spec = &observed.stored.chart.spec;
    let all = || [&spec.job_vars].into_iter().chain(&observed.settings.default_job_vars);
    // They would have one /tmp with their neighbours.
    let runs_programs = spec.has_scripts() || spec.post_renderers.iter().any(|step| step.exec.is_some());
    let is_dedicated = all().filter_map(|vars| vars.dedicated).max().unwrap_or(runs_programs);
    // A shared pod's labels are those of its first run.
    let mut fields =
        all().flat_map(|vars| &vars.env).filter_map(|var| var.value_from.as_ref()?.field_ref.as_ref());
    observed.settings.share_jobs
        && !is_dedicated
        && fields.all(|field| !field.field_path.contains(helm_job_api::names::GROUP))
}

/// Whether a run ended with its pod or its process, and not for a cause that it could name.
pub fn is_loss(reason: Reason) -> bool {
    matches!(reason, Reason::RunnerDied | Reason::Interrupted)
}

pub fn was_lost(run: &Run) -> bool {
    run.result.as_ref().is_some_and(|result| result.reason.parse().is_ok_and(is_loss))
}

fn posted(job: &str, report: &str) -> Report {
    let unreadable = || died(format!("Job `{job}` left no valid report"), "see its log");
    serde_json::from_str(report).map_or_else(|_| unreadable(), bounded)
}

/// For a run whose input cannot tell. With no pod at all, the release's records decide.
pub fn may_have_started(facts: &Facts) -> bool {
    facts.pod.as_ref().is_some_and(|pod| !matches!(pod.runner, Runner::Starting | Runner::Blocked(_)))
}

/// Whether the Job's runner has done, or is doing, its first run without showing that it can serve others.
pub fn cannot_share(facts: &Facts) -> bool {
    let is_silent = |input: &InputView| {
        !input.is_deleted && input.report.is_none() && matches!(input.state, None | Some(State::Claimed))
    };
    let had_time = facts.pod.as_ref().is_some_and(|pod| match &pod.runner {
        Runner::Running => elapsed(pod.running_since.map(Time).as_ref(), facts.now) > ANSWERS_WITHIN,
        Runner::Exited { message, .. } => {
            pod.kill_at.is_none() && serde_json::from_str::<Report>(message).is_ok()
        }
        _ => false,
    });
    had_time && facts.first_input.as_ref().is_some_and(is_silent)
}

/// For a run that joined a Job and has not started.
fn in_line(progress: Progress, run: &Run, facts: &Facts, is_wanted: bool) -> Result<Progress, Move> {
    let pod = facts.pod.as_ref();
    let is_ending = facts.job.as_ref().is_none_or(|job| job.ended.is_some())
        || pod.is_some_and(|pod| pod.kill_at.is_some());
    let waited = elapsed(given_at(run), facts.now)
        .min(elapsed(pod.and_then(|pod| pod.running_since).map(Time).as_ref(), facts.now));
    match progress {
        _ if !is_wanted => Err(Move::Unwanted),
        _ if cannot_share(facts) => Err(Move::CannotShare),
        _ if is_ending || waited > LONGEST_WAIT => Err(Move::NotServed),
        Progress::Ended(_) => Err(Move::NotServed),
        // The pod mounts that input.
        Progress::Blocked(_) if facts.first_input.as_ref().is_none_or(InputView::is_withdrawn) => {
            Err(Move::NotServed)
        }
        progress => Ok(progress),
    }
}

/// The progress of any run whose Job, named `job`, has been created.
pub fn standing(job: &str, run: &Run, facts: &Facts, is_wanted: bool) -> Result<Progress, Move> {
    let of_pod = progress(job, facts);
    let Some(shared) = &run.shared else {
        let has_started = facts.input.as_ref().is_some_and(InputView::is_taken);
        return Ok(match of_pod {
            Progress::Starting | Progress::Blocked(_) if has_started => Progress::Running,
            of_pod => of_pod,
        });
    };
    let Some(input) = &facts.input else {
        let may_be_unseen = !facts.confirmed && elapsed(given_at(run), facts.now) < WATCH_LAG;
        return if may_be_unseen { Ok(Progress::Starting) } else { Err(Move::InputGone) };
    };
    match (&input.report, input.state, of_pod) {
        (Some(report), ..) => Ok(Progress::Ended(posted(job, report).into())),
        // The kubelet is slower to tell than the runner.
        (None, Some(_), Progress::Starting | Progress::Blocked(_)) => Ok(Progress::Running),
        // It is mounted, and so starts with the pod. A termination message that is no summary is its report.
        (None, _, of_pod) if shared.is_first => Ok(of_pod),
        (None, Some(_), Progress::Ended(report)) if report.reason != Reason::RunnerDied => {
            Ok(Progress::Ended(
                died(format!("Job `{job}` ended before this run reported"), "see its log").into(),
            ))
        }
        (None, Some(_), of_pod) => Ok(of_pod),
        (None, None, of_pod) => in_line(of_pod, run, facts, is_wanted),
    }
}

#[cfg(test)]
mod tests {
    use helm_job_api::{report::RunCounts, status::SharedJob};

    use super::*;
    use crate::{
        fixtures::second,
        model::views::{JobView, PodView},
    };

    /// Words: `first`; the input's `gone`, `started`, `posted` or `garbled`; the first input's `silent` or `done`; the pod's
    /// `blocked`, `running`, `deleted`, `oom`, `reported` or `summary`; `edited`; `nojob`; and the second that it is.
    fn play(words: &str) -> String {
        let (mut shared, mut is_wanted) =
            (SharedJob { given_at: Some(Time(second(0))), ..SharedJob::default() }, true);
        let (mut input, mut pod, mut facts) =
            (Some(InputView::default()), PodView::default(), Facts::at(second(1)));
        facts.job = Some(JobView::default());
        facts.first_input = Some(InputView { state: Some(State::Started), ..InputView::default() });
        let installed = Report::new(Reason::Installed, "");
        let exited = |code, reason: &str, message| Runner::Exited { code, reason: reason.into(), message };
        for word in words.split(' ') {
            match word {
                "first" => shared.is_first = true,
                "gone" => input = None,
                "started" => input.as_mut().unwrap().state = Some(State::Started),
                "posted" => {
                    input.as_mut().unwrap().report = Some(Report::new(Reason::Upgraded, "").to_json())
                }
                "garbled" => input.as_mut().unwrap().report = Some("{".into()),
                "silent" => facts.first_input = Some(InputView::default()),
                "done" => facts.first_input = None,
                "blocked" => pod.runner = Runner::Blocked("ErrImagePull".into()),
                "running" => (pod.runner, pod.running_since) = (Runner::Running, Some(second(0))),
                "deleted" => pod.kill_at = Some(second(30)),
                "oom" => pod.runner = exited(137, "OOMKilled", String::new()),
                "reported" => pod.runner = exited(0, "Completed", installed.to_json()),
                "summary" => {
                    let summary = Report { runs: Some(RunCounts::default()), ..installed.clone() };
                    pod.runner = exited(0, "Completed", summary.to_json());
                }
                "edited" => is_wanted = false,
                "nojob" => facts.job = None,
                seconds => facts.now = second(seconds.parse().unwrap()),
            }
        }
        (facts.input, facts.pod) = (input, Some(pod));
        match standing("j", &Run { shared: Some(shared), ..Run::default() }, &facts, is_wanted) {
            Ok(Progress::Ended(report)) => report.reason.to_string(),
            Ok(Progress::Blocked(_)) => "Blocked".into(),
            Ok(progress) => format!("{progress:?}"),
            Err(why) => format!("{why:?}"),
        }
    }

    #[test]
    fn a_run_in_a_job_of_its_own_is_not_given_up_once_it_has_marked_its_input() {
        let pod = PodView { runner: Runner::Blocked("ErrImagePull".into()), ..PodView::default() };
        let input = InputView { state: Some(State::Claimed), ..InputView::default() };
        let facts = Facts { pod: Some(pod), input: Some(input), ..Facts::default() };
        assert_eq!(standing("j", &Run::default(), &facts, false), Ok(Progress::Running));
    }

    #[test]
    fn a_posted_report_counts_whatever_becomes_of_the_pod() {
        for words in ["posted", "posted oom", "first posted reported", "posted nojob edited"] {
            assert_eq!(play(words), "Upgraded", "{words}");
        }
        assert_eq!(play("garbled running"), "RunnerDied");
    }

    #[test]
    fn only_a_run_that_has_started_fails_with_its_pod() {
        for (words, expected) in [
            ("started oom", "RunnerDied"),
            ("started summary", "RunnerDied"),
            ("started reported", "RunnerDied"),
            ("first reported", "Installed"),
            ("first started summary", "RunnerDied"),
            ("oom", "NotServed"),
            ("summary", "NotServed"),
            ("running deleted", "NotServed"),
            ("running nojob", "NotServed"),
        ] {
            assert_eq!(play(words), expected, "{words}");
        }
    }

    #[test]
    fn a_run_is_taken_back_only_while_it_waits_its_turn() {
        for (words, expected) in [
            ("running edited", "Unwanted"),
            ("started running edited 999", "Running"),
            ("started blocked", "Running"),
            ("first running edited 999", "Running"),
            ("running 30", "Running"),
            ("running 31", "NotServed"),
            ("99", "Starting"),
            ("done", "Starting"),
            ("blocked 99", "Blocked"),
            ("blocked done", "NotServed"),
            ("silent running 5", "Running"),
            ("silent running 6", "CannotShare"),
            ("silent reported", "CannotShare"),
            ("silent oom", "NotServed"),
            ("gone running", "Starting"),
            ("first gone running 3", "InputGone"),
        ] {
            assert_eq!(play(words), expected, "{words}");
        }
    }
}
