//! What a run tells its caller: stdout in CI, the termination message in a Job.

use serde::{Deserialize, Serialize};

use crate::{
    Outcome, Reason,
    cluster_info::ClusterInfo,
    resource::{fields, is_default},
};

/// Half of what the kubelet keeps, so that injected containers cannot cut it.
pub const MAX_BYTES: usize = 2048;
const MOST_WARNINGS: usize = 4;
const SHORT_TEXT_BYTES: usize = 128;
/// The share of a report that the list of workloads may take where there is too little room for all.
const WORKLOADS_BYTES: usize = MAX_BYTES / 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    pub outcome: Outcome,
    pub reason: Reason,
    /// What happened; for a failure, a last line `hint: ...` says what to do.
    pub message: String,
    #[serde(default)]
    pub retryable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<ReleaseInfo>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ChartInfo>,
    /// After a failure or a check: the chart of the revision that is deployed, which is empty if none is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed: Option<ChartInfo>,
    /// Set only in a Job, and only if status lacks them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contents: Option<Contents>,
    /// Set only in a Job: the revision that a rollback on request has returned to, or begun to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolled_back_to: u32,
    /// Set only in a Job, under `upgradePolicy: Newest`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub following: Following,
    /// Set for a release in another cluster, once that has been reached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterInfo>,
    #[serde(default)]
    pub crds_applied: usize,
    #[serde(default)]
    pub images_pinned: usize,
    #[serde(default)]
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// Set when the release differs from its revision, or did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Option<DriftInfo>,
    /// How the release's objects were when the run ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: Option<HealthInfo>,
    /// Set with the reason `AwaitingApproval`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<PlanInfo>,
    /// Set only in the summary that a Job ends with after several runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runs: Option<RunCounts>,
    /// Set only in a Job: the [version](crate::request::VERSION) of requests that its runner reads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_version: u32,
}

fields! {
    pub struct RunCounts {
        pub succeeded: u32,
        pub failed: u32,
    }
}

fields! {
    pub struct ReleaseInfo {
        pub name: String,
        pub namespace: String,
        /// The newest revision when the run ended; absent if there is none.
        pub revision: u32,
    }
}

fields! {
    pub struct ChartInfo {
        pub name: String,
        pub version: String,
        pub app_version: String,
        /// SHA-256 of the chart archive.
        pub digest: String,
        /// For a chart from git.
        pub commit: String,
        /// The newest stable version at the source, as of the last interval check.
        pub latest_version: String,
        /// In status, and in a report's `deployed`: the revision that has this chart.
        pub revision: u32,
    }
}

impl ChartInfo {
    /// What `upgradePolicy: Newest` follows: the commit of a chart from git, and otherwise the version.
    pub fn followed_version(&self) -> &str {
        if self.commit.is_empty() { &self.version } else { &self.commit }
    }
}

fields! {
    /// What the objects and hooks of the deployed revision have.
    pub struct Contents {
        pub revision: u32,
        pub images: Vec<String>,
        /// Each is `apiVersion/Kind`.
        pub apis: Vec<String>,
        /// The lists are too long for a report, and are on the run's input.
        pub is_on_input: bool,
    }
}

impl Contents {
    /// The share of a report that they may take, as JSON.
    pub const BYTES_IN_REPORT: usize = MAX_BYTES / 4;
    /// Status has none that take more.
    pub const MOST_BYTES: usize = 64 << 10;
}

fields! {
    pub struct Following {
        /// A version or commit that the run found and did not take, as its dependencies come first.
        pub held_back: String,
        /// The source did not say which is the newest.
        pub is_unknown: bool,
    }
}

fields! {
    pub struct DriftInfo {
        /// Names the objects and fields that differ, never their values.
        pub message: String,
        pub corrected: bool,
    }
}

fields! {
    pub struct HealthInfo {
        /// Absent if that cannot be told.
        pub healthy: Option<bool>,
        /// Names the objects that are not, and the causes.
        pub message: String,
        /// Set only in a Job.
        pub watch: Option<HealthWatch>,
    }
}

fields! {
    /// How far a watch of the release's workloads can keep a verdict true.
    pub struct HealthWatch {
        /// Each is `Kind/name`, and then `/namespace` if that is not the release's. Absent if they are too many.
        pub workloads: Option<Vec<String>>,
        /// The verdict on all else. Absent if that cannot be told.
        pub others: Option<bool>,
        /// Some of the others have a status that can change it, such as custom resources.
        pub is_partial: bool,
    }
}

/// A change that has been worked out and not made. Its counts are written even where they are 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanInfo {
    /// What an approval names. The operator gives it, and never gives it again.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub create: u32,
    /// With the objects that are deleted and made again.
    pub update: u32,
    pub delete: u32,
    /// The release's newest revision when the plan was made.
    pub revision: u32,
    /// A digest of the resolved chart, the values and the scripts.
    pub inputs: String,
    /// A digest of those, the release and the effects.
    pub digest: String,
    /// A digest of the diff that is kept for `job-runner diff`.
    pub diff_digest: String,
    /// A digest of what no diff shows: the Job's files and variables, and the address of another cluster.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub environment: String,
    /// It is about the programs that the Job would run, and no Job has planned the release yet.
    #[serde(skip_serializing_if = "is_default")]
    pub programs: bool,
}

impl Report {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            version: 1,
            outcome: reason.outcome(),
            reason,
            message: message.into(),
            retryable: reason.is_retryable(),
            release: None,
            chart: None,
            deployed: None,
            contents: None,
            rolled_back_to: 0,
            following: Following::default(),
            cluster: None,
            crds_applied: 0,
            images_pinned: 0,
            duration_ms: 0,
            warnings: Vec::new(),
            drift: None,
            health: None,
            plan: None,
            runs: None,
            request_version: 0,
        }
    }

    /// One line of JSON that, with a newline, fits [`MAX_BYTES`]. Redact before calling this: a cut
    /// secret no longer matches.
    pub fn to_json(&self) -> String {
        let mut report = self.clone();
        report.limit_warnings();
        report.make_plain();
        // After a failure it mostly repeats the message, which needs the room.
        if let Some(health) = report.health.as_mut().filter(|_| report.outcome != Outcome::Succeeded) {
            health.message = cut_middle(&health.message, MAX_BYTES / 6);
        }
        loop {
            let json = serde_json::to_string(&report).expect("a report has only strings and numbers");
            if json.len() < MAX_BYTES {
                return json;
            }
            let watch = report.health.as_mut().and_then(|health| health.watch.as_mut());
            let is_long =
                |all: &mut Vec<String>| all.iter().map(|it| it.len() + 3).sum::<usize>() > WORKLOADS_BYTES;
            if watch.and_then(|watch| watch.workloads.take_if(is_long)).is_some() {
                continue;
            }
            // A digest or a name that is cut would be wrong, and lists that are left out are only unknown.
            if report.texts().all(|text| text.len() <= SHORT_TEXT_BYTES) && report.contents.take().is_some() {
                continue;
            }
            let longest = report.texts().max_by_key(|text| text.len()).expect("there is a message");
            *longest = cut_middle(longest, (longest.len() * 9 / 10).min(MAX_BYTES));
        }
    }

    /// Says how many warnings there is no room for.
    pub fn limit_warnings(&mut self) {
        if self.warnings.len() > MOST_WARNINGS {
            let rest = self.warnings.drain(MOST_WARNINGS - 1..).count();
            self.warnings.push(format!("{rest} more warnings are in the log"));
        }
    }

    /// Spells out control characters, as whoever shows the report may not.
    pub fn make_plain(&mut self) {
        self.texts().for_each(|text| *text = crate::text::plain(text));
    }

    /// Every free text in the report.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let release = self.release.iter_mut().flat_map(|r| [&mut r.name, &mut r.namespace]);
        let chart = self.chart.iter_mut().chain(&mut self.deployed).flat_map(|c| {
            [
                &mut c.name,
                &mut c.version,
                &mut c.app_version,
                &mut c.digest,
                &mut c.commit,
                &mut c.latest_version,
            ]
        });
        let drift = self.drift.iter_mut().map(|drift| &mut drift.message);
        let health = self.health.iter_mut().map(|health| &mut health.message);
        let messages = [&mut self.message].into_iter().chain(&mut self.warnings).chain(drift).chain(health);
        let cluster = self
            .cluster
            .iter_mut()
            .flat_map(|c| [&mut c.server, &mut c.id, &mut c.namespace_id, &mut c.access_id, &mut c.home]);
        messages.chain(release).chain(chart).chain(cluster).chain([&mut self.following.held_back])
    }
}

/// Hints for [`died`], which the operator and a shared Job both give.
pub const REPAIR_HINT: &str = "another run repairs whatever this one left unfinished";
pub const MEMORY_HINT: &str = "raise spec.jobVars.resources.limits.memory";
pub const DEADLINE_HINT: &str = "raise spec.timeout, or the operator's --max-timeout";

/// The report for a run that could not give its own.
pub fn died(what: impl std::fmt::Display, hint: &str) -> Report {
    Report::new(Reason::RunnerDied, format!("{what}\nhint: {hint}"))
}

/// At most `limit` bytes, keeping the start, which says what failed, and the end, which has the last
/// log lines and the hint.
pub fn cut_middle(text: &str, limit: usize) -> String {
    const GAP: &str = " ... ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let Some(kept) = limit.checked_sub(GAP.len()) else { return String::new() };
    let start = &text[..text.floor_char_boundary(kept / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - kept / 2)..];
    format!("{start}{GAP}{end}")
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn a_report_of_a_newer_runner_still_reads() {
        let json = r#"{"version":1,"outcome":"Failed","reason":"Novel","message":"m","extra":1}"#;
        let report: Report = serde_json::from_str(json).unwrap();
        assert_eq!((report.outcome, report.reason), (Outcome::Failed, Reason::InternalError));
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn any_report_fits_and_keeps_both_ends(
            middle in "[a\u{1}\"é🦀]{0,3000}",
            warnings in vec("[w\u{1}]{0,900}", 0..6),
            workloads in vec("Job/[a-z]{1,60}", 0..40),
            name in "[n\u{1}]{0,900}",
        ) {
            let mut report = Report::new(Reason::NotReady, format!("start{middle}end"));
            report.warnings = warnings;
            let watch = Some(HealthWatch { workloads: Some(workloads), ..HealthWatch::default() });
            report.health = Some(HealthInfo { watch, ..HealthInfo::default() });
            report.chart = Some(ChartInfo { name, ..ChartInfo::default() });
            let json = report.to_json();
            prop_assert!(json.len() < MAX_BYTES);
            let back: Report = serde_json::from_str(&json).unwrap();
            prop_assert!(back.message.starts_with("start") && back.message.ends_with("end"));
        }
    }
}
