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
    status::Action,
};

use super::{
    Observed, PipelineState,
    conditions::{self, Readiness, Stage},
    force_token,
    inputs::{Versions, digests, references},
};
use crate::{
    deliberate::fault,
    model::{names::Key, stored::Stored},
    settings::Settings,
};

/// No watch covers a dependency that the operator's flags leave out.
const RECHECK: Duration = Duration::from_secs(10);

/// Other HelmCharts, and the versions of the objects that they refer to.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    pub charts: BTreeMap<Key, Arc<Stored>>,
    pub versions: Versions,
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
    }
}

/// The HelmCharts in `dependsOn` that may be looked up for this one.
pub fn direct(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    keys(chart, chart.spec.depends_on.iter(), settings)
}

/// Those of them that must also be Healthy.
pub fn needed_healthy(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    keys(chart, chart.spec.depends_on.iter().filter(|other| other.healthy), settings)
}

/// Those whose health the HelmChart's status says that it may be waiting for.
pub fn awaited_healthy(chart: &HelmChart, settings: &Settings) -> Vec<Key> {
    let is_waiting = conditions::current(chart, "Ready")
        .is_some_and(|ready| ready.reason.parse() == Ok(Reason::DependencyNotReady));
    // A deleted one has that reason while it waits for its dependents. In a cycle it would wake itself for ever.
    let is_deleted = chart.metadata.deletion_timestamp.is_some();
    if is_waiting && !is_deleted { needed_healthy(chart, settings) } else { Vec::new() }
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

/// Why an apply cannot start yet. A Ready dependency is not enough if one of its own is not.
pub fn before_apply(observed: &Observed) -> Option<Readiness> {
    let peers = &observed.facts.upstream;
    if observed.facts.pipeline == PipelineState::Deleting {
        return Some(Readiness::new(
            Stage::Waiting,
            Reason::Progressing,
            "its HelmPipeline is being deleted",
        ));
    }
    let needed_healthy = needed_healthy(&observed.stored.chart, observed.settings);
    upstream(observed).into_iter().find_map(|(key, _)| {
        let state = match peers.charts.get(&key).map(|stored| &stored.chart) {
            Some(chart) if peers.is_ready(chart, observed.settings) => {
                if !needed_healthy.contains(&key) || conditions::holds(chart, HEALTHY) {
                    return None;
                }
                "is not Healthy\nhint: its Healthy condition names the cause".into()
            }
            Some(chart) if chart.status.iter().any(|status| status.plan.is_some()) => {
                "awaits approval".into()
            }
            None => "does not exist\nhint: create it, or remove it from spec.dependsOn".to_owned(),
            Some(chart) if chart.metadata.deletion_timestamp.is_some() => "is being deleted".into(),
            Some(chart) => match conditions::current(chart, "Stalled").filter(|it| it.status == "True") {
                Some(stalled) => {
                    format!("has failed with {}\nhint: its status says what to do", stalled.reason)
                }
                None => "is not Ready for its current inputs".into(),
            },
        };
        let message = format!("waiting for HelmChart `{key}`, which {state}");
        Some(Readiness::new(Stage::Waiting, Reason::DependencyNotReady, message).recheck_in(RECHECK))
    })
}
