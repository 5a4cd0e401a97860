//! What the operator tells a run beside the spec. It travels as an annotation, which an older runner passes over.

use crate::{cluster_info::ClusterInfo, resource::fields, status::Approval};

fields! {
    pub struct Briefing {
        /// The HelmChart's UID.
        pub uid: String,
        pub approval: Option<Approval>,
        /// A Secret of this name appears beside the HelmChart once a newer edit is waiting for the run to end.
        pub supersede_signal: String,
        /// The release's namespace is created only once a plan is approved, so the run has no rights there.
        pub namespace_awaits_approval: bool,
        /// The HelmCharts that have handed the release over to this one, as its records name an owner.
        pub predecessors: Vec<String>,
        /// These two only with `kubeConfig`: what the HelmChart's own cluster is called, and where its release is.
        pub home: String,
        pub cluster: Option<ClusterInfo>,
    }
}
