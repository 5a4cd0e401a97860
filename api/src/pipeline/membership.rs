//! What a pipeline notes on each HelmChart of a wave. Clusters store it.

use crate::{
    HelmChart,
    names::{APPROVE_ANNOTATION, MEMBERSHIP_ANNOTATION, hash},
    resource::fields,
};

fields! {
    pub struct Membership {
        pub step: String,
        /// The name of its Secret or Namespace. Empty for a step with no `forEach`.
        pub member: String,
        /// The pipeline has set `spec.suspend`, and so takes it off again. Anyone else's stays.
        pub suspended: bool,
        /// It no longer matches, and keeps its release.
        pub left: bool,
        pub given: Given,
    }
}

fields! {
    /// The spec that a member has, which may be older than its step's.
    pub struct Given {
        /// The step that it was written for, and that one's `valuesPath`.
        pub step: String,
        pub values_path: String,
        /// As `status.steps[].spec` was.
        pub spec: String,
        /// The release's newest revision before it.
        pub revision: u32,
        /// The pipeline's last request for a run that has been passed on.
        pub token: String,
    }
}

impl HelmChart {
    /// `None` unless its pipeline decides when it may change. The note outlasts the owner reference, and then counts no more.
    pub fn membership(&self) -> Option<Membership> {
        self.metadata.owner_references.as_ref()?.iter().find(|owner| owner.kind == "HelmPipeline")?;
        self.noted_membership()
    }

    pub fn noted_membership(&self) -> Option<Membership> {
        Some(serde_json::from_str(self.annotation(MEMBERSHIP_ANNOTATION)?).unwrap_or_default())
    }

    pub fn set_membership(&mut self, membership: Option<&Membership>) {
        let annotations = self.metadata.annotations.get_or_insert_default();
        match membership {
            Some(it) => annotations.insert(MEMBERSHIP_ANNOTATION.into(), serde_json::json!(it).to_string()),
            None => annotations.remove(MEMBERSHIP_ANNOTATION),
        };
        self.metadata.annotations.take_if(|all| all.is_empty());
    }

    /// The id of the plan that status shows, unless the spec has been edited since.
    pub fn current_plan(&self) -> Option<&str> {
        let status =
            self.status.as_ref().filter(|it| Some(it.observed_generation) == self.metadata.generation)?;
        Some(&status.plan.as_ref()?.id)
    }

    /// The same, unless it has been approved.
    pub fn unapproved_plan(&self) -> Option<&str> {
        self.current_plan().filter(|id| self.annotation(APPROVE_ANNOTATION).map(str::trim) != Some(id))
    }
}

/// The id that stands for exactly these plans. One plan stands for itself.
pub fn plan_of_all<'a>(plans: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut plans = Vec::from_iter(plans);
    plans.sort_unstable();
    match plans[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(hash(&plans.join(" "), 12)),
    }
}
