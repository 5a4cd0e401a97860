//! How a release's Job is scheduled and what it is given.

use std::collections::{BTreeMap, BTreeSet};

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

fields! {
    /// Settings of the Job's pod. None can weaken its security context.
    pub struct JobVars {
        pub node_selector: BTreeMap<String, String>,
        pub tolerations: Vec<Toleration>,
        pub affinity: Option<Affinity>,
        pub resources: Resources,
        /// An image with job-runner and helm on PATH, in place of the default runner.
        pub image: String,
        pub image_pull_secrets: Vec<NameRef>,
        pub env: Vec<EnvVar>,
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub priority_class_name: String,
        /// Objects whose keys are mounted as files under /files.
        pub files: Vec<FileSource>,
        /// Never share a Job with another HelmChart. The default is true with a script or an exec post-renderer.
        pub dedicated: Option<bool>,
    }
}

fields! {
    /// Either requests and limits, or cpu and memory with min and max.
    pub struct Resources {
        pub requests: BTreeMap<String, IntOrString>,
        pub limits: BTreeMap<String, IntOrString>,
        pub cpu: Option<ResourceRange>,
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
        pub config_map_ref: Option<NameRef>,
        pub secret_ref: Option<NameRef>,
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

    /// Fills what is unset from `defaults`. Maps and `env` merge by key; other fields are taken whole.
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
        JobVars {
            labels: pairs.clone(),
            env: pairs.iter().map(var).collect(),
            image: image.into(),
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
