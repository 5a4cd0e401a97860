//! Who has approved a plan, as annotations give it and as a release record keeps it.

use std::collections::BTreeMap;

use kube_core::ObjectMeta;

use crate::{
    names::{APPROVAL_LABEL, APPROVE_ANNOTATION, APPROVED_BY_ANNOTATION, APPROVER_LABEL_PREFIX},
    resource::fields,
    text,
};

/// A longer name is cut.
const NAME_BYTES: usize = 248;
/// As many as a label's value holds in hex.
const BYTES_IN_LABEL: usize = 31;
const UNVERIFIED: &str = "unverified";

fields! {
    pub struct ApprovalInfo {
        /// The id of the plan.
        pub plan: String,
        /// The approver's name, as the API server knows it. Absent if the approval gave none.
        pub by: String,
        /// No admission policy has checked that name, so anyone who may edit the HelmChart could have written it.
        pub unverified: bool,
    }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The id of the plan that a HelmChart or a HelmPipeline approves.
pub fn approved_plan(metadata: &ObjectMeta) -> Option<&str> {
    annotation(metadata, APPROVE_ANNOTATION).map(str::trim)
}

/// The name beside that, as status holds it. It is empty if there is none.
pub fn approver(metadata: &ObjectMeta) -> String {
    let name = text::one_line(annotation(metadata, APPROVED_BY_ANNOTATION).unwrap_or_default());
    crate::report::cut_middle(&name, NAME_BYTES)
}

fn approver_label(part: usize) -> String {
    format!("{APPROVER_LABEL_PREFIX}{part}")
}

impl ApprovalInfo {
    /// Follows "approved by".
    pub fn approver(&self) -> String {
        match (self.by.as_str(), self.unverified) {
            ("", _) => "nobody known".into(),
            (name, true) => format!("{name} ({UNVERIFIED})"),
            (name, false) => name.into(),
        }
    }

    /// The labels of a new revision, with `None` for those that it must not have. Helm drops a record's annotations
    /// when it supersedes it. It copies labels to the next revision, so these name the one that they are for.
    pub fn labels(approval: Option<&Self>, revision: u32) -> BTreeMap<String, Option<String>> {
        let approval = approval.filter(|it| !it.plan.is_empty());
        let summary = approval.map(|it| match it.unverified {
            true => format!("{revision}-{}-{UNVERIFIED}", it.plan),
            false => format!("{revision}-{}", it.plan),
        });
        let mut parts = approval.map_or("", |it| &it.by).as_bytes().chunks(BYTES_IN_LABEL).map(hex::encode);
        let name = (0..NAME_BYTES / BYTES_IN_LABEL).map(|part| (approver_label(part), parts.next()));
        name.chain([(APPROVAL_LABEL.into(), summary)]).collect()
    }

    /// `None` for a revision that was made without an approval.
    pub fn of_labels(labels: &BTreeMap<String, String>, revision: u32) -> Option<Self> {
        let summary = labels.get(APPROVAL_LABEL)?.strip_prefix(&format!("{revision}-"))?;
        let (plan, mark) = summary.split_once('-').unwrap_or((summary, ""));
        let name: String = (0..).map_while(|part| labels.get(&approver_label(part)).cloned()).collect();
        let by = String::from_utf8(hex::decode(name).unwrap_or_default()).unwrap_or_default();
        Some(Self { plan: plan.into(), by: text::one_line(&by), unverified: mark == UNVERIFIED })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::names::is_label;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_name_stays_with_its_own_revision_only(name in "\\PC{0,300}", unverified: bool) {
            let annotations = Some([(APPROVED_BY_ANNOTATION.into(), name)].into());
            let by = approver(&ObjectMeta { annotations, ..ObjectMeta::default() });
            let approval = ApprovalInfo { plan: "3f2a9c41d07e".into(), by, unverified };
            let labels = ApprovalInfo::labels(Some(&approval), 7).into_iter();
            let labels = BTreeMap::from_iter(labels.filter_map(|(key, value)| Some((key, value?))));
            prop_assert!(labels.iter().all(|(key, value)| is_label(key, value)));
            prop_assert_eq!(ApprovalInfo::of_labels(&labels, 7), Some(approval));
            prop_assert_eq!(ApprovalInfo::of_labels(&labels, 8), None);
        }
    }
}
