//! All that the operator tells a run beside the HelmChart. Both are in the run's input Secret.
//!
//! A custom image may hold a runner of another release. Add fields freely if a runner that passes them over does no
//! harm, and raise [`VERSION`] otherwise.

use serde::Deserialize;

use crate::{
    cluster_info::ClusterInfo,
    inbox::Inbox,
    resource::fields,
    rollback::RollbackRequest,
    status::{Action, Approval},
};

pub const VERSION: u32 = 1;
/// The runner's command for a request.
pub const COMMAND: &str = "run";

/// The keys of an input Secret. Those of a Job's first run are also mounted in [`INPUT_FOLDER`].
pub const CHART_KEY: &str = "helmchart.json";
pub const REQUEST_KEY: &str = "request.json";
pub const INPUT_FOLDER: &str = "/input";

/// For `IncompatibleRunner`, which a runner says of itself, or the operator of one that knows no [`COMMAND`].
pub const INCOMPATIBLE_RUNNER: &str =
    "the job-runner in the Job's image cannot read the requests of this operator, and has changed nothing";
pub const INCOMPATIBLE_RUNNER_HINT: &str = "build spec.jobVars.image, or the operator's --runner-image, on the runner of \
    the operator's version; unless that changes the spec, then ask for a run, as the reconcile command of job-runner does";

fields! {
    pub struct RunRequest {
        required {
            pub version: u32,
        }
        pub helm_chart: String,
        /// The HelmChart's UID.
        pub uid: String,
        pub number: u32,
        pub action: Action,
        pub forced: bool,
        /// The HelmChart comes from Kloudlite, whose releases and exports carry no mark of their owner.
        pub inherited: bool,
        /// The revision that the HelmChart's status names, or 0.
        pub last_revision: u32,
        /// The revision whose images and APIs status has, or 0.
        pub contents_revision: u32,
        /// The run's input Secret, beside the HelmChart. It takes `contents` that a report has no room for.
        pub contents_secret: String,
        /// For a rollback. The HelmChart has its options already.
        pub rollback: Option<RollbackRequest>,
        /// For a rollback that has interrupted a run: the revision that this began with.
        pub interrupted_at: u32,
        pub deadline_seconds: u64,
        /// The Secret to mark before the run starts. Absent if that has been done.
        pub input: Option<InputSecret>,
        /// Set if the Job was made for this run, and is to serve others too.
        pub inbox: Option<Inbox>,
        pub approval: Option<Approval>,
        /// `exec` post-renderers may be programs that nobody has approved.
        pub sandboxed: bool,
        /// A Secret of this name appears beside the HelmChart once a newer edit is waiting for the run to end.
        pub supersede_signal: String,
        /// One of this name appears once a referenced object was written, which may have changed no value.
        pub reread_signal: String,
        /// The release's namespace is created only once a plan is approved, so the run has no rights there.
        pub namespace_awaits_approval: bool,
        /// The HelmCharts that have handed the release over to this one, as its records name an owner.
        pub predecessors: Vec<String>,
        /// Set if dependencies take followed versions first: the one that they have had their turn at, or nothing.
        pub cleared_version: Option<String>,
        /// These two only with `kubeConfig`: what the HelmChart's own cluster is called, and where its release is.
        pub home: String,
        pub cluster: Option<ClusterInfo>,
    }
}

fields! {
    pub struct InputSecret {
        pub namespace: String,
        pub name: String,
        /// The Job that it is given to.
        pub job: String,
    }
}

impl RunRequest {
    /// `None` unless the text is a request of this version.
    pub fn parse(text: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let head: Head = serde_json::from_slice(text).ok()?;
        if head.version != VERSION {
            return None;
        }
        serde_json::from_slice(text).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_version_is_read_and_further_fields_are_passed_over() {
        for (text, is_read) in [
            (r#"{"version": 1}"#, true),
            (r#"{"version": 1, "novel": true}"#, true),
            (r#"{"version": 1, "action": "Novel"}"#, false),
            (r#"{"version": 2}"#, false),
            ("{}", false),
        ] {
            assert_eq!(RunRequest::parse(text.as_bytes()).is_some(), is_read, "{text}");
        }
    }
}
