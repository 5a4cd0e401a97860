//! Helm's release records, as far as their names and labels tell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    HelmChart,
    names::{
        INPUTS_LABEL, OWNER_CLUSTER_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL, UNFINISHED_LABEL, label_value,
    },
};

const NAME_PREFIX: &str = "sh.helm.release.v1.";

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Whether a helm is writing the revision, or died doing so.
    pub fn is_unfinished(self) -> bool {
        matches!(
            self,
            Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback | Self::Uninstalling
        )
    }
}

/// One revision of a release.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub revision: u32,
    pub status: Status,
    pub labels: BTreeMap<String, String>,
}

impl Record {
    /// `None` unless these are the labels of a release record.
    pub fn from_labels(labels: BTreeMap<String, String>) -> Option<Self> {
        let revision = labels.get("version")?.parse().ok()?;
        Some(Self { revision, status: labels.get("status")?.parse().unwrap_or_default(), labels })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The inputs label, if a whole run succeeded with this revision. Helm copies labels to the next revision, so
    /// the label names the one that it was put on.
    pub fn own_inputs(&self) -> Option<&str> {
        self.label(INPUTS_LABEL).filter(|label| label.starts_with(&format!("{}-", self.revision)))
    }

    /// The same, if the revision is still deployed.
    pub fn completed_inputs(&self) -> Option<&str> {
        self.own_inputs().filter(|_| self.status == Status::Deployed)
    }

    /// Whether a run that has not succeeded wrote this revision, as its attempt or as its rollback.
    pub fn is_of_unfinished_run(&self) -> bool {
        self.label(UNFINISHED_LABEL) == Some(&self.revision.to_string())
    }

    /// The HelmChart that the release belongs to, in the form of [`owner_identity`], and for one in another cluster,
    /// of [`remote_owner_identity`].
    pub fn owner(&self) -> Option<String> {
        let home = self.label(OWNER_CLUSTER_LABEL).map(|home| format!("@{home}")).unwrap_or_default();
        Some(format!("{}/{}{home}", self.label(OWNER_NAMESPACE_LABEL)?, self.label(OWNER_LABEL)?))
    }
}

/// `namespace/name` of a HelmChart, with the name as a label holds it.
pub fn owner_identity(chart: &HelmChart) -> String {
    format!("{}/{}", chart.own_namespace(), label_value(chart.name()))
}

/// As another cluster knows a HelmChart. `home` is the fingerprint of its own.
pub fn remote_owner_identity(chart: &HelmChart, home: &str) -> String {
    format!("{}@{home}", owner_identity(chart))
}

/// The label selector of a release's records.
pub fn selector(release: &str) -> String {
    format!("owner=helm,name={release}")
}

/// What the names of a release's records start with. Those of `release.v2` do too.
pub fn name_prefix(release: &str) -> String {
    format!("{NAME_PREFIX}{release}.v")
}

/// The release that a Secret of this name is a record of.
pub fn release_of(secret: &str) -> Option<&str> {
    Some(secret.strip_prefix(NAME_PREFIX)?.rsplit_once(".v")?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_label_of_its_own_revision_marks_a_record_as_completed() {
        for (status, inputs, expected) in [
            ("deployed", "12-abc", Some("12-abc")),
            ("deployed", "1-abc", None),
            ("deployed", "", None),
            ("failed", "12-abc", None),
            ("something-new", "12-abc", None),
        ] {
            let labels = [("status", status), ("version", "12"), (INPUTS_LABEL, inputs)];
            let record = Record::from_labels(labels.map(|(key, value)| (key.into(), value.into())).into());
            assert_eq!(record.unwrap().completed_inputs(), expected, "{status} {inputs}");
        }
    }

    #[test]
    fn a_release_name_may_look_like_a_revision() {
        assert_eq!(release_of(&format!("{}7", name_prefix("db.v2"))), Some("db.v2"));
    }
}
