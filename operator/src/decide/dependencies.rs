//! `dependsOn`: whom a HelmChart waits for before it runs.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use helm_job_api::{
    HelmChart, Reason,
    chart::Dependency,
    conditions::HEALTHY,
    names::{is_dns_label, is_dns_subdomain},
    report::ChartInfo,
    status::Action,
};

use super::{
    Observed, PipelineState,
    conditions::{self, Readiness, Stage},
    following, force_token, health,
    inputs::watched_release,
    inputs::{Versions, digests, references},
};
use crate::{
    deliberate::fault,
    model::{
        names::{self, Key},
        stored::Stored,
    },
    settings::Settings,
};
use helm_job_api::conditions::replacement;

/// No watch covers a dependency that the operator's flags leave out.
const RECHECK: Duration = Duration::from_secs(10);
/// An edit of a pipeline that leaves a step as it is wakes none of that step's dependents.
const RECHECK_EDIT: Duration = Duration::from_secs(1);

/// Other HelmCharts, and the versions of the objects that they refer to.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    pub charts: BTreeMap<Key, Arc<Stored>>,
    pub versions: Versions,
    /// Those that another operator serves, and that this one therefore cannot have looked at.
    pub unserved: BTreeSet<Key>,
    /// Those that have been asked to look at their health, each with the missing account that keeps it from that.
    pub missing_accounts: BTreeMap<Key, String>,
    /// The HelmPipelines whose steps they are, but for the dependent's own, which writes its steps in order.
    pub pipelines: BTreeMap<Key, LastEdit>,
}

/// What has become of a HelmPipeline's spec, as far as some of its steps go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastEdit {
    /// They have what this generation declares.
    PassedOn(i64),
    Unread,
    Refused,
    /// It waits for its turn in a wave.
    Withheld,
}

impl Peers {
    /// Whether the HelmChart's last run had the inputs that it has now. Its status may not know yet.
    pub fn has_run_current_inputs(&self, chart: &HelmChart, settings: &Settings) -> bool {
        let Some(status) = &chart.status else { return false };
        // An object that is not among `versions` is another operator's business.
        let versions = references(chart, settings).into_iter().map(|object| {
            let version = self.versions.get(&object)?.clone();
            Some((object, version))
        });
        let is_same = |versions: Versions| {
            status.last_run.iter().any(|run| run.inputs == digests(chart, Action::Apply, &versions).inputs)
        };
        force_token(chart).is_none_or(|token| token == status.force_token)
            && (!settings.watches(chart.own_namespace())
                || versions.collect::<Option<_>>().is_none_or(is_same))
    }

    /// Whether the HelmChart is Ready for its current spec and the current versions of what it reads.
    pub fn is_ready(&self, chart: &HelmChart, settings: &Settings) -> bool {
        fault!(DependencyNotAwaited, return true);
        chart.metadata.deletion_timestamp.is_none()
            && conditions::holds(chart, "Ready")
            && self.has_run_current_inputs(chart, settings)
            && self.newly_offered(chart, settings).is_none()
    }

    fn promoted_from(&self, chart: &HelmChart, settings: &Settings) -> Option<(&Key, &HelmChart)> {
        let key = keys(chart, chart.spec.promoting_dependency().into_iter(), settings).pop()?;
        self.charts.get_key_value(&key).map(|(key, stored)| (key, &stored.chart))
    }

    /// The chart that its `promote` is to take, unless its status has that.
    pub fn newly_offered(&self, chart: &HelmChart, settings: &Settings) -> Option<ChartInfo> {
        let (_, source) = self.promoted_from(chart, settings)?;
        let offered = source
            .offered_chart()
            .filter(|_| conditions::holds(source, "Ready") && replacement(source).is_none())?;
        chart.promoted_chart().is_none_or(|taken| !taken.has_content_of(&offered)).then_some(offered)
    }
}

/// The HelmCharts in `dependsOn` that may be looked up for this one.
pub fn direct(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    keys(chart, chart.spec.depends_on.iter(), settings)
}

/// Those of them that must also be Healthy.
fn needed_healthy(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    keys(chart, chart.spec.depends_on.iter().filter(|other| other.must_be_healthy()), settings)
}

/// Those whose health the HelmChart's status asks to have looked at.
pub fn awaited_healthy(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    let Some(waiting) = chart.status.as_ref().and_then(|status| status.waiting.as_ref()) else {
        return Vec::new();
    };
    let mut needed = direct(chart, settings);
    needed.retain(|key| waiting.health_of.contains(&key.to_string()));
    needed
}

fn keys<'a>(chart: &HelmChart, all: impl Iterator<Item = &'a Dependency>, settings: &Settings) -> Vec<Key> {
    let home = chart.own_namespace();
    all.map(|other| Key::new(other.namespace.as_deref().unwrap_or(home), &other.name))
        .filter(|key| key.namespace == home || settings.trusts(home))
        .filter(|key| is_dns_label(&key.namespace) && is_dns_subdomain(&key.name))
        .collect()
}

/// Everything that the HelmChart depends on, nearest first, each with the one that names it.
pub(super) fn upstream(observed: &Observed) -> Vec<(Key, Key)> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    let mut next = VecDeque::from([&observed.stored.chart]);
    while let Some(chart) = next.pop_front() {
        for key in direct(chart, observed.settings).into_iter().filter(|key| seen.insert(key.clone())) {
            next.extend(observed.facts.upstream.charts.get(&key).map(|stored| &stored.chart));
            found.push((key, Key::of(&chart.metadata)));
        }
    }
    found
}

pub fn cycle(observed: &Observed) -> Option<Readiness> {
    let own = Key::of(&observed.stored.chart.metadata);
    let named_by: BTreeMap<_, _> = upstream(observed).into_iter().collect();
    let mut trail = vec![&own, named_by.get(&own)?];
    while let Some(last) = trail.last().filter(|last| ***last != own) {
        trail.push(&named_by[*last]);
    }
    let trail: Vec<_> = trail.iter().rev().map(ToString::to_string).collect();
    let message = format!(
        "HelmCharts depend on each other: {}\nhint: remove one of these from spec.dependsOn",
        trail.join(" -> ")
    );
    Some(Readiness::new(Stage::Stalled, Reason::DependencyCycle, message))
}

fn waiting_for(key: &Key, state: &str, looks: &[&Key]) -> Readiness {
    let message = format!("waiting for HelmChart `{key}`, which {state}");
    let readiness = Readiness::new(Stage::Waiting, Reason::DependencyNotReady, message).recheck_in(RECHECK);
    Readiness { awaits: Some(looks.iter().map(ToString::to_string).collect()), ..readiness }
}

/// What keeps a dependency from being in place for its current inputs. It follows "which".
fn shortfall(observed: &Observed, chart: &HelmChart) -> Option<String> {
    let command =
        |verb| format!("`job-runner {verb} {} -n {}`", conditions::argument(chart), chart.own_namespace());
    let stalled = conditions::current(chart, "Stalled").filter(|it| it.status == "True");
    Some(match replacement(chart) {
        Some(state) if chart.rolled_back_to().is_some() => {
            format!("{state}\nhint: correct its spec first; then {} applies it", command("resume"))
        }
        Some(state) => {
            format!("{state}\nhint: put that change in its spec, or undo it with {}", command("reconcile"))
        }
        None if observed.facts.upstream.is_ready(chart, observed.settings) => return None,
        None if chart.status.iter().any(|status| status.plan.is_some()) => "awaits approval".into(),
        None if chart.metadata.deletion_timestamp.is_some() => "is being deleted".into(),
        None if let Some(stalled) = stalled => {
            format!("has failed with {}\nhint: its status says what to do", stalled.reason)
        }
        None => "is not Ready for its current inputs".into(),
    })
}

/// A step may be Ready for a spec that its pipeline no longer declares.
fn behind_pipeline(observed: &Observed, step: &HelmChart) -> Option<Readiness> {
    let name = &names::pipeline_of(&step.metadata)?.name;
    let waiting = |state: &str| {
        waiting_for(&Key::of(&step.metadata), &format!("is a step of HelmPipeline `{name}`, {state}"), &[])
    };
    match observed.facts.upstream.pipelines.get(&Key::new(step.own_namespace(), name))? {
        LastEdit::PassedOn(_) => None,
        LastEdit::Unread => Some(waiting("whose spec has just changed").recheck_in(RECHECK_EDIT)),
        LastEdit::Withheld => Some(waiting("and has yet to get its turn at that one's last edit")),
        LastEdit::Refused => Some(waiting(&format!(
            "whose last edit was refused\nhint: see `job-runner status hpipe/{name} -n {}`",
            step.own_namespace()
        ))),
    }
}

/// The nearest dependency that is not in place. A Ready one is not enough if one of its own is not.
fn not_in_place(observed: &Observed) -> Option<Readiness> {
    if observed.facts.pipeline == PipelineState::Deleting {
        return Some(Readiness::new(
            Stage::Waiting,
            Reason::Progressing,
            "its HelmPipeline is being deleted",
        ));
    }
    upstream(observed).into_iter().find_map(|(key, _)| {
        let state = match observed.facts.upstream.charts.get(&key) {
            Some(stored) if let Some(waiting) = behind_pipeline(observed, &stored.chart) => {
                return Some(waiting);
            }
            Some(stored) => shortfall(observed, &stored.chart)?,
            None => "does not exist\nhint: create it, or remove it from spec.dependsOn".into(),
        };
        Some(waiting_for(&key, &state, &[]))
    })
}

/// Those that must be Healthy, each with its HelmChart.
fn to_be_healthy<'a>(observed: &Observed<'a>) -> Vec<(&'a Key, &'a HelmChart)> {
    let needed = needed_healthy(&observed.stored.chart, observed.settings);
    let found = needed.iter().filter_map(|key| observed.facts.upstream.charts.get_key_value(key));
    found.map(|(key, stored)| (key, &stored.chart)).collect()
}

fn looking_for_version(observed: &Observed) -> Option<Readiness> {
    let charts = &observed.facts.upstream.charts;
    let is_looking = |key: &Key| charts.get(key).is_some_and(|it| following::may_be_upgrading(&it.chart));
    let key = upstream(observed).into_iter().map(|(key, _)| key).find(is_looking)?;
    Some(waiting_for(&key, "is looking for a newer version", &[]))
}

fn unhealthy(observed: &Observed) -> Option<Readiness> {
    let all = to_be_healthy(observed).into_iter();
    let unhealthy: Vec<_> =
        all.filter(|(_, chart)| !conditions::holds(chart, HEALTHY)).map(|it| it.0).collect();
    Some(waiting_for(
        unhealthy.first()?,
        "is not Healthy\nhint: its Healthy condition names the cause",
        &unhealthy,
    ))
}

/// A record has no digest, so only the run that made or compared the revision knows it.
fn without_chart_to_promote(observed: &Observed) -> Option<Readiness> {
    let (key, source) = observed.facts.upstream.promoted_from(&observed.stored.chart, observed.settings)?;
    let state = "runs a chart whose digest is not known\nhint: reconcile it";
    source.offered_chart().is_none().then(|| waiting_for(key, state, &[]))
}

/// Why an apply cannot start, as far as the dependencies' status shows.
pub fn unready(observed: &Observed) -> Option<Readiness> {
    not_in_place(observed)
        .or_else(|| looking_for_version(observed))
        .or_else(|| without_chart_to_promote(observed))
        .or_else(|| unhealthy(observed))
}

/// Whether a run that still waits for its pod must be given up. A look for a newer version comes in every interval, and
/// would keep it from ever failing.
pub fn has_fallen_behind(observed: &Observed) -> bool {
    not_in_place(observed).is_some() || unhealthy(observed).is_some()
}

/// Why a run that may write cannot start yet. No watch sees all of a release's health, nor any of a release in another
/// cluster, so a Job must have looked since the run came due. That is asked for last, or a long wait for something else
/// would cost Jobs.
pub fn before_writing(observed: &Observed, action: Action) -> Option<Readiness> {
    unready(observed).or_else(|| {
        let (own, peers, now) = (&observed.stored.chart, &observed.facts.upstream, observed.facts.now);
        let since =
            observed.status.waiting.as_ref().and_then(|it| it.since.as_ref()).map_or(now, |since| since.0);
        let needed_healthy = needed_healthy(own, observed.settings);
        let is_in_doubt = |(key, chart): &(&Key, &HelmChart)| {
            let Some(status) = &chart.status else { return true };
            // No Job runs for one that is suspended, and a check comes too often to be worth one.
            let may_go_by_watch = chart.spec.is_suspended() || action == Action::Check;
            let is_health_known =
                !needed_healthy.contains(key) || may_go_by_watch && health::is_wholly_watched(status);
            let goes_by_watch = is_health_known && watched_release(chart, observed.settings).is_some();
            !(goes_by_watch || health::is_fresh(status, since, now) || peers.unserved.contains(key))
        };
        let all = direct(own, observed.settings);
        let all = all.iter().filter_map(|key| Some((key, &peers.charts.get(key)?.chart)));
        let in_doubt: Vec<_> = all.filter(is_in_doubt).collect();
        if let Some((key, _)) = in_doubt.iter().find(|(_, chart)| chart.spec.is_suspended()) {
            let state = "is suspended, so no Job can look at it\nhint: resume it, or change spec.dependsOn";
            return Some(waiting_for(key, state, &[]));
        }
        let looks = Vec::from_iter(in_doubt.iter().map(|it| it.0));
        if let Some((key, account)) = looks.iter().find_map(|key| peers.missing_accounts.get_key_value(key)) {
            let state = format!(
                "no Job can look at, as its ServiceAccount `{account}` does not exist\nhint: create it"
            );
            return Some(waiting_for(key, &state, &looks));
        }
        Some(waiting_for(looks.first()?, "is being looked at again", &looks))
    })
}
