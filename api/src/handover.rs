//! Whether a release that its owner lets go of is still declared, and so is handed over and not uninstalled.

use crate::{HelmChart, cluster_info::ClusterInfo, source::ChartSource};

impl ChartSource {
    /// What the chart is likely to be called, without fetching it. An archive's name ends in its version.
    pub fn likely_name(&self) -> &str {
        let in_repository = self.git.as_ref().map_or("", |git| git.path.trim_matches(['.', '/']));
        let path = [&self.name, in_repository, &self.url].into_iter().find(|text| !text.is_empty());
        let path = path.and_then(|path| path.split(['?', '#']).next()).unwrap_or_default();
        let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let name = last.split([':', '@']).next().unwrap_or_default().trim_end_matches(".git");
        let Some(stem) = name.strip_suffix(".tgz") else { return name };
        let is_version = |text: &str| {
            let major = text.trim_start_matches('v').split_once('.').map(|(major, _)| major);
            major.is_some_and(|major| major.parse::<u64>().is_ok())
        };
        stem.match_indices('-')
            .find(|(at, _)| is_version(&stem[at + 1..]))
            .map_or(stem, |(at, _)| &stem[..at])
    }
}

/// The names that a HelmChart's chart goes by: in its spec, and in its last run.
fn chart_names(chart: &HelmChart) -> impl Iterator<Item = &str> {
    let reported = chart.status.iter().flat_map(|status| &status.chart).map(|info| info.name.as_str());
    reported.chain([chart.spec.chart.likely_name()]).filter(|name| !name.is_empty())
}

fn has_same_chart(one: &HelmChart, other: &HelmChart) -> bool {
    // Only a run can tell what a ConfigMap holds. If that is another chart, the run refuses the release.
    let is_unknown = |chart| chart_names(chart).next().is_none();
    is_unknown(one)
        || is_unknown(other)
        || chart_names(one).any(|name| chart_names(other).any(|it| it == name))
}

/// `None` if only a run can tell, as two kubeconfigs may lead to one cluster.
fn has_same_cluster(one: &HelmChart, other: &HelmChart) -> Option<bool> {
    fn seen(chart: &HelmChart) -> Option<&ClusterInfo> {
        chart.status.as_ref()?.cluster.as_deref()
    }
    match (&one.spec.kube_config, &other.spec.kube_config, seen(one).zip(seen(other))) {
        (None, None, _) => Some(true),
        (Some(_), Some(_), Some((one, other))) => Some(one.is_same_as(other)),
        (Some(config), Some(other_config), None) => {
            let is_same = one.own_namespace() == other.own_namespace()
                && config.cluster_name() == other_config.cluster_name();
            is_same.then_some(true)
        }
        _ => Some(false),
    }
}

pub fn names_same_release(one: &HelmChart, other: &HelmChart) -> bool {
    one.release_name() == other.release_name() && one.release_namespace() == other.release_namespace()
}

/// The same, unless their clusters are known to differ.
pub fn may_have_same_release(one: &HelmChart, other: &HelmChart) -> bool {
    let has_run_elsewhere =
        one.is_remote() && other.is_remote() && has_same_cluster(one, other) == Some(false);
    names_same_release(one, other) && !has_run_elsewhere
}

fn declares_in_some_cluster(successor: &HelmChart, owner: &HelmChart, is_trusted: bool) -> bool {
    names_same_release(successor, owner)
        && (is_trusted || successor.own_namespace() == owner.own_namespace())
        && (successor.spec.adopt || has_same_chart(successor, owner))
}

/// Whether `successor` declares the release of `owner`. A stranger does not: `is_trusted` says whether the successor's
/// namespace may speak for others.
pub fn declares(successor: &HelmChart, owner: &HelmChart, is_trusted: bool) -> bool {
    declares_in_some_cluster(successor, owner, is_trusted) && has_same_cluster(successor, owner) == Some(true)
}

/// Whether its first run, which has not ended, may show that it does.
pub fn may_declare(successor: &HelmChart, owner: &HelmChart, is_trusted: bool) -> bool {
    declares_in_some_cluster(successor, owner, is_trusted)
        && has_same_cluster(successor, owner).is_none()
        && successor.status.iter().all(|status| status.history.is_empty() && status.plan.is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_charts_name_is_read_from_any_source() {
        for source in [
            json!({"url": "https://example.com/charts", "name": "my-db"}),
            json!({"url": "oci://example.com:5000/charts/my-db:1.0.0"}),
            json!({"url": "oci://example.com/my-db@sha256:00"}),
            json!({"url": "https://example.com/my-db-1.0.0-rc.1.tgz?token=a/b"}),
            json!({"url": "https://example.com/all.git", "git": {"path": "./charts/my-db/"}}),
            json!({"url": "git@example.com:team/my-db.git", "git": {"path": "."}}),
            json!({"url": "../my-db/"}),
        ] {
            let chart: ChartSource = serde_json::from_value(source.clone()).unwrap();
            assert_eq!(chart.likely_name(), "my-db", "{source}");
        }
    }

    fn chart(namespace: &str, mut spec: Value) -> HelmChart {
        let fields = spec.as_object_mut().unwrap();
        fields.entry("chart").or_insert(json!({"url": "oci://example.com/db"}));
        fields.entry("release").or_insert(json!({"name": "db", "namespace": "shop"}));
        serde_json::from_value(json!({"metadata": {"name": "it", "namespace": namespace}, "spec": spec}))
            .unwrap()
    }

    #[test]
    fn only_the_same_release_and_chart_from_the_same_or_a_trusted_namespace_counts() {
        let other_chart = json!({"url": "oci://example.com/other"});
        for (namespace, spec, is_trusted, expected) in [
            ("shop", json!({}), false, true),
            ("shop", json!({"chart": {"url": "https://mirror.example.com", "name": "db"}}), false, true),
            ("shop", json!({"chart": {"configMapRef": {"name": "chart"}}}), false, true),
            ("shop", json!({"chart": other_chart}), false, false),
            ("shop", json!({"chart": other_chart, "adopt": true}), false, true),
            ("shop", json!({"release": {"name": "other"}}), false, false),
            ("shop", json!({"release": {"name": "db", "namespace": "other"}}), false, false),
            ("shop", json!({"kubeConfig": {"secretRef": {"name": "edge"}}}), false, false),
            ("elsewhere", json!({"adopt": true}), false, false),
            ("elsewhere", json!({}), true, true),
        ] {
            let declares = declares(&chart(namespace, spec.clone()), &chart("shop", json!({})), is_trusted);
            assert_eq!(declares, expected, "{namespace} {spec}");
        }
    }
}
