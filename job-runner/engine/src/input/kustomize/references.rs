//! References to objects in other namespaces. Kustomize gives new names only to those within one.

use helm_job_api::{HelmChartSpec, json::Node};
use job_runner_core::{Failure, Result, formats::yaml};

use super::{
    Built,
    tree::{Identity, Source},
};

impl Built {
    fn identities(&self) -> &[Identity] {
        self.identities.get_or_init(|| {
            let documents = yaml::load("", &self.manifests).unwrap_or_default();
            documents.iter().map(|document| Identity::of(document.json.node())).collect()
        })
    }

    /// Kustomize has taken the reference for one to a namesake in the referrer's own namespace, if there is one.
    fn name_as_written(&self, built: &Identity, referrers: &[&Source]) -> String {
        let namesakes = self.tree.sources().iter().filter(|source| source.gives(built));
        let is_written = |name: &&String| {
            referrers.iter().any(|it| it.value["spec"].to_string().contains(&format!("\"{name}\"")))
        };
        namesakes.flat_map(|source| &source.names).find(is_written).unwrap_or(&built.name).clone()
    }

    /// The name after the build of what `wanted` names. Of several, the one from the referrer's own overlay is meant.
    fn new_name(&self, wanted: &Identity, referrers: &[&Source]) -> Result<Option<&str>> {
        let mut found = Vec::new();
        for source in
            self.tree.sources().iter().filter(|it| it.kind == wanted.kind && it.names.contains(&wanted.name))
        {
            let shared =
                source.way.iter().filter(|layer| referrers.iter().any(|it| it.way.contains(layer))).count();
            let built =
                self.identities().iter().filter(|it| it.namespace == wanted.namespace && source.gives(it));
            found.extend(built.map(|built| (shared, built.name.as_str())));
        }
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [.., (near, one), (as_near, other)] if near == as_near => {
                let Identity { kind, namespace, name } = wanted;
                let message = format!("{kind} `{namespace}/{name}` may mean `{one}` or `{other}`");
                Err(Failure::invalid(message, "write the name that is meant"))
            }
            _ => Ok(found.last().map(|(_, name)| *name)),
        }
    }

    pub(in crate::input) fn rename_references(&self, object: Node, spec: &mut HelmChartSpec) -> Result<()> {
        let mut references = Vec::new();
        for source in &mut spec.values_from {
            references.extend(source.secret_ref.iter_mut().map(|it| ("Secret", &it.namespace, &mut it.name)));
            references.extend(
                source.config_map_ref.iter_mut().map(|it| ("ConfigMap", &it.namespace, &mut it.name)),
            );
        }
        references.extend(spec.depends_on.iter_mut().map(|it| ("HelmChart", &it.namespace, &mut it.name)));
        let home = Identity::of(object).namespace;
        for (kind, namespace, name) in references {
            let Some(namespace) = namespace.clone().filter(|namespace| *namespace != home) else { continue };
            let (referrers, at_home) = (
                self.sources_of(object),
                Identity { kind: kind.into(), namespace: home.clone(), name: name.clone() },
            );
            let wanted = Identity { name: self.name_as_written(&at_home, &referrers), namespace, ..at_home };
            *name = self.new_name(&wanted, &referrers)?.unwrap_or(&wanted.name).into();
        }
        Ok(())
    }
}
