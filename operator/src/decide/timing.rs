//! When a change may start: in its turn, after its dependencies' soak, and inside its windows.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason, duration,
    promotion::soak_end,
    run_token::RunToken,
    status::{Action, Run, SkipRequest},
    text,
    window::{self, Closed},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;

use super::{
    Observed,
    conditions::{self, Readiness, Stage},
    force_token, has_new_force_token, health,
    inputs::{digests, watched_release},
    progress::elapsed,
};
use crate::{
    deliberate::fault,
    model::names::{self, Key},
    settings::Settings,
};

/// So that a request that had to wait for something else does not let a much later change through.
const SKIP_LASTS: Duration = Duration::from_secs(6 * 3600);
/// Timers do not follow the wall clock when that is set, or the machine sleeps.
const LONGEST_TIMER: Duration = Duration::from_secs(600);
const SHORTEST_SAMPLE: Duration = Duration::from_secs(3);
const LONGEST_SAMPLE: Duration = Duration::from_secs(300);

/// What a pipeline lets one HelmChart of a wave do. It is kept in memory, and worked out anew by each leader.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// The digest of the inputs that it is for.
    pub inputs: String,
    /// Otherwise it may only plan.
    pub may_write: bool,
    pub skips_waits: bool,
    /// As [`Run::cleared_version`].
    pub cleared_version: Option<String>,
}

/// The time until then, and never none.
pub fn time_until(then: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(then.duration_since(now))
        .unwrap_or_default()
        .clamp(Duration::from_millis(10), LONGEST_TIMER)
}

/// The request in a token, if status does not have it yet. One that came with a backup gets no time, and so never holds.
pub fn new_skip_request(
    token: &str,
    noted: Option<&SkipRequest>,
    metadata: &ObjectMeta,
    now: Timestamp,
) -> Option<SkipRequest> {
    let parsed = RunToken::parse(token);
    let asked_and_made = parsed.time.zip(metadata.creation_timestamp.as_ref());
    let is_restored = asked_and_made.is_some_and(|(asked, made)| asked.as_second() < made.0.as_second());
    (parsed.skips_waits && noted.is_none_or(|noted| noted.token != token)).then(|| SkipRequest {
        token: token.into(),
        generation: metadata.generation.unwrap_or_default(),
        at: (!is_restored).then_some(Time(now)),
    })
}

pub fn still_holds(request: &SkipRequest, metadata: &ObjectMeta, now: Timestamp) -> bool {
    Some(request.generation) == metadata.generation
        && request.at.as_ref().is_some_and(|at| elapsed(Some(at), now) < SKIP_LASTS)
}

/// The HelmChart's turn, if that is for its inputs as they are now.
pub fn turn<'a>(observed: &Observed<'a>) -> Option<&'a Turn> {
    let facts = observed.facts;
    facts
        .turn
        .as_ref()
        .filter(|turn| turn.inputs == digests(&observed.stored.chart, Action::Apply, &facts.versions).inputs)
}

/// Whether the next run waits for no soak and no window. A request holds for one run, with its plan and its retries.
pub fn skips_waits(observed: &Observed) -> bool {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let is_unfinished = status.last_run.as_ref().is_some_and(|last| last.skips_waits && !last.succeeded());
    let holds = |request: &SkipRequest| {
        still_holds(request, &chart.metadata, observed.facts.now)
            && force_token(chart) == Some(&request.token)
            && (has_new_force_token(observed) || is_unfinished)
    };
    status.skip_request.as_ref().is_some_and(holds) || turn(observed).is_some_and(|turn| turn.skips_waits)
}

/// How a command names what waits.
pub fn skip_hint(argument: &str, namespace: &str) -> String {
    format!("hint: to start it now, run `job-runner reconcile {argument} -n {namespace} --now`")
}

pub fn outside_window(closed: &Closed, hint: &str, now: Timestamp) -> Readiness {
    let readiness = Readiness::new(Stage::Waiting, Reason::OutsideWindow, format!("{closed}\n{hint}"));
    Readiness { recheck: closed.until().map(|until| time_until(until, now)), ..readiness }
}

/// `what` is the step or the HelmChart that soaks.
pub fn soaking(what: &str, healthy_for: Duration, end: Timestamp, hint: &str, now: Timestamp) -> Readiness {
    let (end_text, length) = (text::time(end), duration::format(healthy_for));
    let message =
        format!("waiting until {end_text}, when {what} will have been Healthy for {length}\n{hint}");
    Readiness::new(Stage::Waiting, Reason::Soaking, message).recheck_in(time_until(end, now))
}

/// When a Job is next to look at a release that soaks. `None` if the watches see all of its health.
pub fn next_sample(chart: &HelmChart, healthy_for: Duration, settings: &Settings) -> Option<Timestamp> {
    let status = chart.status.as_ref().filter(|_| !chart.spec.is_suspended())?;
    if health::is_wholly_watched(status) && watched_release(chart, settings).is_some() {
        return None;
    }
    let pause = (healthy_for / 10).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE);
    status.last_health.as_ref()?.at.as_ref()?.0.checked_add(pause).ok()
}

fn own_hint(chart: &HelmChart) -> String {
    skip_hint(&conditions::argument(chart), chart.own_namespace())
}

pub fn window(observed: &Observed) -> Option<Readiness> {
    fault!(WindowIgnored, return None);
    let (chart, now) = (&observed.stored.chart, observed.facts.now);
    let closed = window::closed(&chart.spec.windows, now).filter(|_| !skips_waits(observed))?;
    Some(outside_window(&closed, &own_hint(chart), now))
}

/// The wait for the dependency whose soak ends last. One that is not Healthy is in the way as a dependency.
pub fn soak(observed: &Observed) -> Option<Readiness> {
    let (chart, now) = (&observed.stored.chart, observed.facts.now);
    let mut unfinished = Vec::new();
    for dependency in &chart.spec.depends_on {
        let key =
            Key::new(dependency.namespace.as_deref().unwrap_or(chart.own_namespace()), &dependency.name);
        let Some((length, other)) = dependency.soak().zip(observed.facts.upstream.charts.get(&key)) else {
            continue;
        };
        let sample = next_sample(&other.chart, length, observed.settings);
        unfinished.extend(
            soak_end(&other.chart, length).filter(|end| now < *end).map(|end| (end, key, length, sample)),
        );
    }
    let (end, key, length, _) = unfinished.iter().max().filter(|_| !skips_waits(observed))?;
    let mut readiness = soaking(&format!("HelmChart `{key}`"), *length, *end, &own_hint(chart), now);
    for (_, key, _, sample) in &unfinished {
        match *sample {
            Some(sample) if sample <= now => readiness.awaits.get_or_insert_default().push(key.to_string()),
            Some(sample) => readiness.recheck = readiness.recheck.min(Some(time_until(sample, now))),
            None => {}
        }
    }
    Some(readiness)
}

/// Whether the run goes no further than its plan.
pub fn only_plans(chart: &HelmChart, run: &Run) -> bool {
    chart.spec.needs_approval() && run.approval.is_none()
}

/// For a HelmChart of a wave that has no turn to do this much.
pub fn out_of_turn(observed: &Observed, only_plans: bool) -> Option<Readiness> {
    fault!(TurnNotAwaited, return None);
    let chart = &observed.stored.chart;
    let step = chart.membership()?.step;
    if turn(observed).is_some_and(|turn| turn.may_write || only_plans) {
        return None;
    }
    let pipeline = &names::pipeline_of(&chart.metadata)?.name;
    let message = format!(
        "waiting for its turn in step `{step}`\nhint: `job-runner status hpipe/{pipeline} -n {}` says what that waits for",
        chart.own_namespace()
    );
    Some(Readiness::new(Stage::Waiting, Reason::DependencyNotReady, message))
}
