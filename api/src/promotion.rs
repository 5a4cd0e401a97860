//! `healthyFor` and `promote`: for how long a release has been healthy, and taking exactly the chart that it runs.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{
    HelmChart,
    conditions::{self, HEALTHY},
    report::ChartInfo,
    source::{ChartSource, UpgradePolicy},
};

/// When the HelmChart will have been Healthy, with the revision that it has, for this long. `None` if it is not Healthy.
pub fn soak_end(chart: &HelmChart, healthy_for: Duration) -> Option<Timestamp> {
    let status = chart.status.as_ref()?;
    let healthy = conditions::find(&status.conditions, HEALTHY).filter(|it| it.status == "True")?;
    let changed_at = status
        .changed_at
        .as_ref()
        .map(|it| it.0)
        .or_else(|| Some(status.outcome()?.finished_at.as_ref()?.0))?;
    end_of_soak(healthy.last_transition_time.0.max(changed_at), healthy_for)
}

pub fn end_of_soak(since: Timestamp, healthy_for: Duration) -> Option<Timestamp> {
    // Stored times have whole seconds, and a soak must not end early.
    let since = Timestamp::from_second(since.as_second() + 1).ok()?;
    since.checked_add(SignedDuration::try_from(healthy_for).ok()?).ok()
}

impl ChartInfo {
    /// Only what tells this chart from every other. `None` if that is not known.
    pub fn exactly(&self) -> Option<Self> {
        let Self { name, version, digest, commit, .. } = self.clone();
        let is_unknown = version.is_empty() || digest.is_empty() && commit.is_empty();
        (!is_unknown).then(|| Self { name, version, digest, commit, ..Self::default() })
    }

    /// Whether it makes no difference which of the two is promoted.
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.digest == other.digest && (!self.digest.is_empty() || self.commit == other.commit)
    }
}

impl ChartSource {
    /// Has this source ask for the version that another asks for.
    pub fn take_version_of(&mut self, other: &Self) {
        self.upgrade_policy = other.upgrade_policy;
        self.version.clone_from(&other.version);
        self.digest.clone_from(&other.digest);
        if let Some((own, other)) = self.git.as_mut().zip(other.git.as_ref()) {
            own.reference.clone_from(&other.reference);
            own.semver.clone_from(&other.semver);
        }
    }

    /// Has this source give that chart, or fail.
    pub fn pin(&mut self, chart: &ChartInfo) {
        self.upgrade_policy = UpgradePolicy::OnChange;
        match &mut self.git {
            Some(git) if !chart.commit.is_empty() => {
                git.reference.clone_from(&chart.commit);
                git.semver.clear();
                self.digest = None;
            }
            Some(_) => self.digest = Some(chart.digest.clone()),
            None => {
                if self.config_map_ref.is_none() {
                    self.version.clone_from(&chart.version);
                }
                self.digest = Some(chart.digest.clone());
            }
        }
    }
}

impl HelmChart {
    /// The chart that it runs, for a dependent that promotes it.
    pub fn offered_chart(&self) -> Option<ChartInfo> {
        self.status.as_ref()?.chart.as_ref()?.exactly()
    }

    /// The chart that its `promote` has last taken.
    pub fn promoted_chart(&self) -> Option<&ChartInfo> {
        self.spec.promoting_dependency()?;
        self.status.as_ref()?.promoted.as_deref()
    }

    /// `spec.chart`, as a run is to take it.
    pub fn chart_to_run(&self) -> ChartSource {
        let mut source = self.spec.chart.clone();
        if self.spec.promoting_dependency().is_some() {
            // Also before its first promotion, or a check would take a version that nothing has run.
            source.upgrade_policy = UpgradePolicy::OnChange;
        }
        self.promoted_chart().inspect(|chart| source.pin(chart));
        source
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pin_names_the_digest_or_else_the_commit() {
        let packaged =
            ChartInfo { version: "1.2.3".into(), digest: "sha256:aa".into(), ..ChartInfo::default() };
        let committed = ChartInfo { commit: "c0ffee".into(), ..packaged.clone() };
        for (source, chart, expected) in [
            (
                json!({"url": "u", "version": "1.x", "upgradePolicy": "Newest"}),
                &packaged,
                json!({"url": "u", "version": "1.2.3", "digest": "sha256:aa"}),
            ),
            (
                json!({"url": "u", "git": {"semver": "1.x"}}),
                &committed,
                json!({"url": "u", "git": {"ref": "c0ffee"}}),
            ),
            (
                json!({"url": "u", "git": {}}),
                &packaged,
                json!({"url": "u", "git": {}, "digest": "sha256:aa"}),
            ),
            (
                json!({"configMapRef": {"name": "c"}}),
                &packaged,
                json!({"configMapRef": {"name": "c"}, "digest": "sha256:aa"}),
            ),
        ] {
            let mut pinned: ChartSource = serde_json::from_value(source).unwrap();
            pinned.pin(chart);
            assert_eq!(json!(pinned), expected);
        }
    }
}
