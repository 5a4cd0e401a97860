//! Label keys and names. Clusters store these, so none may change.

use sha2::{Digest, Sha256};

macro_rules! key {
    ($name:literal) => {
        concat!("plugin-helm-chart.kloudlite.github.com/", $name)
    };
}
pub(crate) use key;

pub const GROUP: &str = "plugin-helm-chart.kloudlite.github.com";
pub const API_VERSION: &str = key!("v1");

/// The manifest that client-side `kubectl apply` was given.
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The runner's container in a Job's pod.
pub const CONTAINER: &str = "runner";
pub const SHARED_JOB_PREFIX: &str = "helm-runs-";

/// On Jobs and their pods: the HelmChart's name, through [`label_value`].
pub const HELMCHART_LABEL: &str = key!("helmchart");
/// On the HelmChart of a step: its HelmPipeline's name, through [`label_value`].
pub const PIPELINE_LABEL: &str = key!("helmpipeline");
pub const FORCE_ANNOTATION: &str = key!("force-reconcile");
/// A value of that annotation that starts with this asks for a run, and for no revision unless one is needed.
pub const UNFORCED_PREFIX: &str = "if-needed/";
/// On a HelmChart or HelmPipeline: the `id` of the plan that may go ahead.
pub const APPROVE_ANNOTATION: &str = key!("approve");
/// Beside that: who gave the approval. Admission accepts only the caller's own name.
pub const APPROVED_BY_ANNOTATION: &str = key!("approved-by");
/// On a HelmChart: asks the operator for a [rollback](crate::rollback).
pub const ROLLBACK_REQUEST_ANNOTATION: &str = key!("rollback");
/// On a HelmChart or HelmPipeline: the reason and the end of a [suspension](crate::suspension).
pub const SUSPENSION_ANNOTATION: &str = key!("suspension");
/// On a run's input: the `contents` of its report, where those are too long for that.
pub const CONTENTS_ANNOTATION: &str = key!("contents");
/// On a HelmChart: the revision that `job-runner rollback` was asked to return to. No run applies the spec meanwhile.
pub const ROLLBACK_ANNOTATION: &str = key!("rolled-back-to");
/// The value of that annotation that ends the rollback.
pub const RESUMED: &str = "resumed";
/// On a HelmChart: those that have handed their release over to it, as `namespace/name` with commas between them.
pub const PREDECESSORS_ANNOTATION: &str = key!("handed-over-by");
/// On the HelmChart of a step: when its pipeline no longer had it.
pub const REMOVED_ANNOTATION: &str = key!("removed-at");
/// On the HelmChart of a wave: its `pipeline::Membership`, as JSON.
pub const MEMBERSHIP_ANNOTATION: &str = key!("membership");
/// The type of the Secret that holds a plan's diff.
pub const PLAN_SECRET_TYPE: &str = key!("plan");

/// On release records: the owning HelmChart's name, through [`label_value`]. Not its UID, which a
/// restore from backup changes.
pub const OWNER_LABEL: &str = key!("owner");
pub const OWNER_NAMESPACE_LABEL: &str = key!("owner-namespace");
/// Beside those, if the HelmChart is in another cluster: that cluster's fingerprint.
pub const OWNER_CLUSTER_LABEL: &str = key!("owner-cluster");
/// On release records: a hash of the owner that the release was adopted from.
pub const TAKEN_FROM_LABEL: &str = key!("taken-from");
/// On release records: the revision and a digest of its inputs, set once the whole run has succeeded.
pub const INPUTS_LABEL: &str = key!("inputs");
/// On release records: the revision, from when a run makes it until that run has succeeded.
pub const UNFINISHED_LABEL: &str = key!("unfinished");
/// On release records: the revision, and the id of the plan that was approved for it.
pub const APPROVAL_LABEL: &str = key!("approval");
/// Beside that, before the numbers from 0: the parts of the approver's name, in hex.
pub const APPROVER_LABEL_PREFIX: &str = key!("approver.");
/// On release records: present if some of the values came from a Secret.
pub const SECRET_VALUES_LABEL: &str = key!("has-secret-values");
/// On release records: a hash of the HelmPipeline that job-runner, on its own, installed it for.
pub const PIPELINE_STEP_LABEL: &str = key!("step-of");
/// On release records: a hash of the inventory that job-runner, on its own, applied it in.
pub const INVENTORY_LABEL: &str = key!("inventory");
/// Beside that: present if an apply that did not name the inventory had `deletionPolicy: Orphan`.
pub const ORPHAN_LABEL: &str = key!("orphan");
/// On release records: present if job-runner, on its own, last applied a spec with `pruneVolumes`.
pub const PRUNE_VOLUMES_LABEL: &str = key!("prune-volumes");
/// On release records: present if job-runner, on its own, last applied a spec with `preUninstall`.
pub const PRE_UNINSTALL_LABEL: &str = key!("pre-uninstall");
/// On release records: the commit of a chart from git.
pub const COMMIT_LABEL: &str = key!("commit");
/// Beside that: a hash of what the spec asked of git.
pub const GIT_SOURCE_LABEL: &str = key!("git-source");
/// On what `job-runner manifests` makes of a local file: the resource that reads it, through [`label_value`].
pub const GENERATED_LABEL: &str = key!("generated-for");
/// On an export's Secret: the release that it belongs to.
pub const EXPORT_LABEL: &str = key!("export-of");
/// On the export of a release in another cluster, whose label names the HelmChart: that label, a space, and the release.
pub const EXPORTED_RELEASE_ANNOTATION: &str = key!("exported-release");
/// On CRDs from a crds/ folder: `namespace/release` of the release that last applied it.
pub const CRD_SOURCE_ANNOTATION: &str = key!("applied-for");
/// On release records: the CRDs that the revision's crds/ folders hold, with commas between them.
pub const CRD_NAMES_ANNOTATION: &str = key!("crds");
/// On a HelmPipeline, until its steps are written: `STEP=OWNER` for each release that was handed to a step which may
/// have no HelmChart yet, with commas between them.
pub const STEP_PREDECESSORS_ANNOTATION: &str = key!("steps-handed-over-by");
/// On a HelmPipeline: `STEP=REVISION` for each step that is rolled back, with commas between them.
pub const STEP_ROLLBACKS_ANNOTATION: &str = key!("steps-rolled-back-to");
/// On the record of a rollback on request: its chart, as JSON. Helm copies labels to later revisions, and not this.
pub const CHART_ANNOTATION: &str = key!("chart");
/// Helm's own, on each object of a release.
pub const RELEASE_NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
/// On the newest record of a release that the command line manages: `drift.ignore` as JSON, for a rollback by name.
pub const IGNORED_FIELDS_ANNOTATION: &str = key!("drift-ignore");
/// On a PersistentVolumeClaim whose workload has gone: the Secrets of other releases that it read, with commas between them.
pub const NEEDED_SECRETS_ANNOTATION: &str = key!("needs-secrets");
/// On a PersistentVolumeClaim, volume, Secret or hook that would have been deleted: the name of the release that kept it.
pub const KEPT_LABEL: &str = key!("kept-by");
/// Beside that: present if it is kept only until the custom resources that went with it are gone.
pub const DEFERRED_ANNOTATION: &str = key!("awaits-finalizers");
/// On a release's Lease: the record that its holder is writing.
pub const WRITING_ANNOTATION: &str = key!("writing");
/// On a run's Leases: digests of the objects that it is working on. The label of the same name finds them.
pub const RESERVES_KEY: &str = key!("reserves");
/// On a release record: objects were put back, and have not been seen to be ready since.
pub const WAIT_DUE_ANNOTATION: &str = key!("wait-due");
/// On a release record: its run was superseded, and is rolled back if the next one fails too.
pub const ROLLBACK_DUE_ANNOTATION: &str = key!("rollback-due");

/// On release records: a hash of the places in the values that Secrets gave.
pub const SECRET_PATHS_LABEL: &str = key!("secret-paths");
/// Beside that: a Bloom filter of those places, for when the values are no longer at hand.
pub const SECRET_FILTER_LABEL: &str = key!("secret-filter");
/// On a release record: its revision, if its chart has subcharts and none looks a Secret up. The record does not hold them.
pub const READS_NO_SECRET_LABEL: &str = key!("reads-no-secret");
/// What the names of the roles and bindings that `job-runner rbac` prints start with.
pub const DEPLOYER_ROLE_PREFIX: &str = "job-runner:";
/// On a Secret beside a HelmPipeline that job-runner runs on its own: its steps.
pub const STEPS_ANNOTATION: &str = key!("steps");
/// On an inventory's Secret: its members.
pub const MEMBERS_ANNOTATION: &str = key!("members");
/// On a Secret at home: the cluster in which job-runner, on its own, has installed a release with `kubeConfig`.
pub const CLUSTER_ANNOTATION: &str = key!("cluster");
/// Before a release's name, on a Secret beside its HelmChart or on its Namespace: the seals of its records.
pub const SEALS_ANNOTATION_PREFIX: &str = key!("seals.");

/// The first `length` hex digits, at most 64, of the text's SHA-256.
pub fn hash(text: &str, length: usize) -> String {
    hex::encode(Sha256::digest(text))[..length].to_owned()
}

/// The name itself if it has at most `limit` bytes, else its start and a hash of the whole.
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = name[..name.floor_char_boundary(limit - 11)].trim_end_matches(['-', '.']);
    format!("{start}-{}", hash(name, 10))
}

pub fn label_value(name: &str) -> String {
    shorten(name, 63)
}

/// The Secret, beside a HelmChart, that holds the diff of its plan.
pub fn plan_secret(helm_chart: &str) -> String {
    shorten(&format!("helm-plan.{helm_chart}"), 253)
}

pub fn is_sha256_digest(digest: &str) -> bool {
    let hex = digest.strip_prefix("sha256:").unwrap_or_default();
    hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether this is a DNS-1123 label, as namespaces are.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

/// Whether this is a DNS-1123 subdomain, as most object names are.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253
        && name.split('.').all(|part| {
            !part.is_empty()
                && !part.starts_with('-')
                && !part.ends_with('-')
                && part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        })
}

/// Whether the API server takes this label.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_word = |text: &str| {
        text.len() <= 63
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && text.trim_matches(['-', '_', '.']) == text
    };
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_word(name) && is_word(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_shorten_to_distinct_valid_names() {
        let stem = format!("{}.{}", "a".repeat(51), "b".repeat(100));
        let (first, second) = (label_value(&format!("{stem}1")), label_value(&format!("{stem}2")));
        assert_ne!(first, second);
        assert!(first.len() <= 63 && is_dns_subdomain(&first), "{first}");
        assert_eq!(label_value("web"), "web");
    }

    #[test]
    fn the_stored_form_of_a_long_name_never_changes() {
        assert_eq!(label_value(&"a".repeat(64)), format!("{}-ffe054fe7a", "a".repeat(52)));
    }
}
