//! How a release's Job is scheduled and what it is given.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use k8s_openapi::{
    api::core::v1::{Affinity, EnvVar, Toleration},
    apimachinery::pkg::util::intstr::IntOrString,
};

use crate::{
    resource::fields,
    source::{DataKind, NameRef, one_reference},
};

/// Where `files` are mounted.
pub const FILES_FOLDER: &str = "/files";
/// What is wrong with a [`SecurityContext::refused_field`].
pub const REFUSED_ID: &str = "must be from 1 to 2147483647, as no Job runs as root or in its group";

fields! {
    /// Settings of the Job's pod. None can weaken its security context.
    pub struct JobVars {
        /// As on a pod.
        pub node_selector: BTreeMap<String, String>,
        /// As on a pod.
        pub tolerations: Vec<Toleration>,
        /// As on a pod.
        pub affinity: Option<Box<Affinity>>,
        /// Requests and limits, or cpu and memory with min and max. The default requests 50m and 64Mi, with a limit of
        /// 1Gi. Naming a resource drops its defaults.
        pub resources: Resources,
        pub security_context: SecurityContext,
        /// An image with job-runner and helm on PATH. Build it FROM the runner's image.
        pub image: String,
        /// As on a pod.
        pub image_pull_secrets: Vec<NameRef>,
        /// As on a container.
        pub env: Vec<EnvVar>,
        /// For the Job and its pod.
        pub labels: BTreeMap<String, String>,
        /// For the Job and its pod. On GKE Autopilot, set cluster-autoscaler.kubernetes.io/safe-to-evict to "true".
        pub annotations: BTreeMap<String, String>,
        /// As on a pod.
        pub priority_class_name: String,
        /// Secrets and ConfigMaps whose keys become executable files under /files.
        pub files: Vec<FileSource>,
        /// Never share a Job with another HelmChart. The default is true with a script or an exec post-renderer.
        pub dedicated: Option<bool>,
    }
}

fields! {
    /// The pod's user and groups, where admission demands them. None may be 0.
    pub struct SecurityContext {
        /// Default the image's, or with runAsGroup 65532.
        #[schemars(range(min = 1))]
        pub run_as_user: Option<u32>,
        /// As on a pod.
        #[schemars(range(min = 1))]
        pub run_as_group: Option<u32>,
        /// As on a pod.
        #[schemars(range(min = 1))]
        pub fs_group: Option<u32>,
        /// As on a pod.
        #[schemars(inner(range(min = 1)))]
        pub supplemental_groups: Vec<u32>,
    }
}

fields! {
    /// Either requests and limits, or cpu and memory with min and max.
    pub struct Resources {
        /// As on a container.
        pub requests: BTreeMap<String, IntOrString>,
        /// As on a container.
        pub limits: BTreeMap<String, IntOrString>,
        /// In place of requests and limits.
        pub cpu: Option<ResourceRange>,
        /// As cpu.
        pub memory: Option<ResourceRange>,
    }
}

fields! {
    pub struct ResourceRange {
        /// The request.
        pub min: String,
        /// The limit.
        pub max: String,
    }
}

fields! {
    /// Exactly one of a Secret and a ConfigMap.
    pub struct FileSource {
        /// A ConfigMap.
        pub config_map_ref: Option<NameRef>,
        /// Or a Secret.
        pub secret_ref: Option<NameRef>,
    }
}

impl SecurityContext {
    /// From the first that is not root's, to the last that Kubernetes takes.
    pub const IDS: RangeInclusive<u32> = 1..=i32::MAX as u32;

    /// The first field with an id outside [`Self::IDS`].
    pub fn refused_field(&self) -> Option<&'static str> {
        let fields = [
            ("runAsUser", self.run_as_user.as_slice()),
            ("runAsGroup", self.run_as_group.as_slice()),
            ("fsGroup", self.fs_group.as_slice()),
            ("supplementalGroups", &self.supplemental_groups),
        ];
        fields.into_iter().find(|(_, ids)| ids.iter().any(|id| !Self::IDS.contains(id))).map(|(name, _)| name)
    }
}

impl FileSource {
    pub fn reference(&self) -> Option<(DataKind, &NameRef)> {
        one_reference(&self.secret_ref, &self.config_map_ref)
    }
}

impl JobVars {
    /// Only the settings that can choose what runs in the pod. Annotations do through webhooks that inject containers.
    pub fn programs(&self) -> Self {
        let Self { image, env, files, annotations, .. } = self.clone();
        Self { image, env, files, annotations, ..Self::default() }
    }

    /// As digests hold them, in which `dedicated: false` counts as unset.
    pub fn as_digested(&self) -> Self {
        Self { dedicated: self.dedicated.filter(|is_on| *is_on), ..self.clone() }
    }

    /// Fills what is unset from `defaults`. Maps, `env` and `securityContext` merge by key; other fields are taken whole.
    pub fn over(mut self, defaults: &Self) -> Self {
        fn fill<T: Clone + Default + PartialEq>(own: &mut T, default: &T) {
            if *own == T::default() {
                own.clone_from(default);
            }
        }
        fill(&mut self.tolerations, &defaults.tolerations);
        fill(&mut self.affinity, &defaults.affinity);
        fill(&mut self.resources, &defaults.resources);
        fill(&mut self.image, &defaults.image);
        fill(&mut self.image_pull_secrets, &defaults.image_pull_secrets);
        fill(&mut self.priority_class_name, &defaults.priority_class_name);
        fill(&mut self.files, &defaults.files);
        fill(&mut self.dedicated, &defaults.dedicated);
        let (ids, default_ids) = (&mut self.security_context, &defaults.security_context);
        fill(&mut ids.run_as_user, &default_ids.run_as_user);
        fill(&mut ids.run_as_group, &default_ids.run_as_group);
        fill(&mut ids.fs_group, &default_ids.fs_group);
        fill(&mut ids.supplemental_groups, &default_ids.supplemental_groups);
        for (own, default) in [
            (&mut self.node_selector, &defaults.node_selector),
            (&mut self.labels, &defaults.labels),
            (&mut self.annotations, &defaults.annotations),
        ] {
            *own = default.clone().into_iter().chain(std::mem::take(own)).collect();
        }
        let own: BTreeSet<_> = self.env.iter().map(|var| &var.name).collect();
        let inherited = defaults.env.iter().filter(|var| !own.contains(&var.name));
        self.env = inherited.chain(&self.env).cloned().collect();
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    fn vars(pairs: &BTreeMap<String, String>, image: &str) -> JobVars {
        let var = |(name, value): (&String, &String)| EnvVar {
            name: name.clone(),
            value: Some(value.clone()),
            value_from: None,
        };
        let id = |key: &str| pairs.get(key).map(|value| u32::from(value.as_bytes()[0]));
        JobVars {
            labels: pairs.clone(),
            env: pairs.iter().map(var).collect(),
            image: image.into(),
            security_context: SecurityContext {
                run_as_user: id("a"),
                run_as_group: id("b"),
                fs_group: id("c"),
                supplemental_groups: Vec::from_iter(id("d")),
            },
            ..JobVars::default()
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn own_settings_win_and_defaults_fill_the_rest(
            own in btree_map("[a-d]", "[x-z]", 0..4),
            defaults in btree_map("[a-d]", "[x-z]", 0..4),
            image in "i?",
        ) {
            let mut merged = vars(&own, &image).over(&vars(&defaults, "default"));
            merged.env.sort_by(|a, b| a.name.cmp(&b.name));
            let mut pairs = defaults.clone();
            pairs.extend(own);
            prop_assert_eq!(merged, vars(&pairs, if image.is_empty() { "default" } else { &image }));
        }
    }
}
