//! The members that no longer match. Each keeps its release and its HelmChart, unless its step prunes or is removed.

use std::collections::HashSet;

use helm_job_api::{
    HelmChart,
    pipeline::{Membership, keeps_release},
};

use super::Observed;
use crate::decide::inputs::references;

/// The HelmCharts that a pipeline has and does not declare.
#[derive(Default)]
pub struct Undeclared<'a> {
    pub left: Vec<&'a HelmChart>,
    /// They go as removed steps do.
    pub removed: Vec<&'a HelmChart>,
}

/// Without it no Job could reach the cluster.
pub fn has_lost_kubeconfig(observed: &Observed, chart: &HelmChart) -> bool {
    let Some(secret) = chart.kubeconfig_secret() else { return false };
    let mut read = references(chart, observed.settings).into_iter();
    read.any(|it| {
        it.kind == secret.kind
            && it.key.name == secret.name
            && observed.peers.versions.get(&it) == Some(&None)
    })
}

pub fn sort_out<'a>(observed: &'a Observed) -> Undeclared<'a> {
    let declared: HashSet<_> = observed.declared().map(HelmChart::name).collect();
    let stays = |chart: &HelmChart, noted: Membership| {
        // Its release has gone with its namespace.
        let is_gone = !chart.is_remote() && observed.gone_namespaces.contains(chart.release_namespace());
        let keeps =
            || keeps_release(observed.valid_steps().iter(), &noted.step, &noted.member, chart.release_name());
        let cannot_go =
            || chart.metadata.deletion_timestamp.is_none() && has_lost_kubeconfig(observed, chart);
        !noted.member.is_empty()
            && observed.steps.is_ok()
            && !is_gone
            && (keeps() || cannot_go() || noted.left && chart.metadata.deletion_timestamp.is_some())
    };
    let undeclared = observed.owned().filter(|chart| !declared.contains(chart.name()));
    let (left, removed) =
        undeclared.partition(|chart| chart.noted_membership().is_some_and(|noted| stays(chart, noted)));
    Undeclared { left, removed }
}

/// The former members that have lost their owner, as in a restore. One that would be uninstalled is not among them.
pub fn disowned<'a>(observed: &'a Observed) -> impl Iterator<Item = &'a HelmChart> {
    let declared: HashSet<_> = observed.declared().map(HelmChart::name).collect();
    let would_stay = |chart: &HelmChart, noted: Membership| {
        !noted.member.is_empty()
            && keeps_release(observed.valid_steps().iter(), &noted.step, &noted.member, chart.release_name())
    };
    observed.peers.charts.values().map(|stored| &stored.chart).filter(move |chart| {
        observed.may_adopt(chart)
            && !declared.contains(chart.name())
            && !observed.is_declared_by_user(chart)
            && chart.noted_membership().is_some_and(|noted| would_stay(chart, noted))
    })
}

/// Notes on a retired member whether it stays, and that its suspension is the pipeline's.
pub fn note(chart: &mut HelmChart, found: &HelmChart, left: bool) {
    if let Some(noted) = found.noted_membership() {
        let suspended = noted.suspended || !found.spec.is_suspended();
        chart.set_membership(Some(&Membership { left, suspended, ..noted }));
    }
}
