//! Converting other tools' definitions of releases to HelmCharts. It reads no chart and no cluster.

mod address;
mod argo;
mod draft;
mod fields;
mod flux;
mod helmfile;
mod k3s;
mod layers;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use draft::Converted;
use draft::{Draft, Refusal};
use helm_job_api::json::Json;
pub use helmfile::is_build_output;
use job_runner_core::formats::{
    manifest::{each, text_at},
    sops,
};
use job_runner_engine::input::definitions::has_no_variables;
use serde_json::Value;

/// Labels by which a tool knows what it has applied. On a copy they would have it pruned.
const OF_APPLIERS: [&str; 4] = [
    "kustomize.toolkit.fluxcd.io/",
    "objectset.rio.cattle.io/",
    "argocd.argoproj.io/",
    "app.kubernetes.io/instance",
];

/// One document of the input.
pub struct Definition {
    pub value: Value,
    /// For helmfile's output, the helmfile.
    pub file: PathBuf,
    /// For messages.
    pub place: String,
    /// For one that names none. It may be empty too.
    pub default_namespace: String,
}

pub enum Outcome {
    Converted(Converted),
    Refused(Refusal),
    /// It is no release, or its own tool would not install it.
    LeftOut(String),
}

pub struct Item {
    /// The definition, and where it is.
    pub subject: String,
    pub outcome: Outcome,
}

impl Definition {
    fn group(&self) -> &str {
        text_at(&self.value, "/apiVersion").split('/').next().unwrap_or_default()
    }

    fn kind(&self) -> &str {
        text_at(&self.value, "/kind")
    }

    fn name(&self) -> &str {
        text_at(&self.value, "/metadata/name")
    }

    fn namespace(&self) -> &str {
        text_at(&self.value, "/metadata/namespace")
    }

    fn is_encrypted(&self) -> bool {
        sops::stray_ciphertext(Json::from(&self.value["spec"]).node()).is_some()
    }

    fn labels(&self) -> Value {
        let labels = self.value["metadata"]["labels"].as_object().into_iter().flatten();
        let own = labels.filter(|(key, _)| !OF_APPLIERS.iter().any(|start| key.starts_with(start)));
        own.map(|(key, value)| (key.clone(), fields::as_text(value))).collect()
    }

    fn draft(&self) -> Draft {
        let namespace = if self.namespace().is_empty() { &self.default_namespace } else { self.namespace() };
        let mut draft = Draft::new(self.name(), namespace, &self.labels());
        if has_no_variables(&self.value["metadata"]) && self.value["spec"].to_string().contains("${") {
            draft
                .note("its ${...} are no variables; to apply it with --var or --vars, write each as $${...}");
        }
        draft
    }

    /// The k3s object of this kind that goes with it.
    fn partner<'a>(&self, kind: &str, all: &'a [Self]) -> Option<&'a Self> {
        let is_it =
            |other: &&Self| (other.group(), other.kind(), other.name()) == (k3s::GROUP, kind, self.name());
        all.iter().filter(is_it).find(|other| other.namespace() == self.namespace())
    }
}

fn finished(draft: Result<Draft, Refusal>) -> Outcome {
    draft.and_then(Draft::finish).map_or_else(Outcome::Refused, Outcome::Converted)
}

/// In the order of the input.
pub fn convert(all: &[Definition]) -> Vec<Item> {
    let (sources, left_out, mut items) = (flux::Sources::among(all), helmfile::left_out(all), Vec::new());
    for found in all {
        let outcomes = match (found.group(), found.kind()) {
            ("helm.toolkit.fluxcd.io", "HelmRelease") | (k3s::GROUP, _) | ("argoproj.io", "Application")
                if found.is_encrypted() =>
            {
                vec![Outcome::Refused("sops has encrypted it; import what `sops --decrypt` prints, and move its secrets to a values file".into())]
            }
            ("helm.toolkit.fluxcd.io", "HelmRelease") => vec![finished(flux::convert(found, &sources))],
            (k3s::GROUP, "HelmChart") => match found.partner("HelmChartConfig", all) {
                Some(config) if config.is_encrypted() => {
                    vec![Outcome::Refused("sops has encrypted its HelmChartConfig".into())]
                }
                config => vec![finished(k3s::convert(found, config))],
            },
            (k3s::GROUP, "HelmChartConfig") if found.partner("HelmChart", all).is_none() => {
                vec![Outcome::Refused("its HelmChart is not in the files; pass that too".into())]
            }
            ("argoproj.io", "Application") => {
                let (drafts, others) = argo::convert(found);
                drafts.into_iter().map(finished).chain(others.into_iter().map(Outcome::LeftOut)).collect()
            }
            ("argoproj.io", "ApplicationSet") => {
                vec![Outcome::LeftOut("import the Applications that it has made".into())]
            }
            _ => Vec::new(),
        };
        let subject = format!("{}: {} `{}`", found.place, found.kind(), found.name());
        items.extend(outcomes.into_iter().map(|outcome| Item { subject: subject.clone(), outcome }));
        for release in each(&found.value["releases"]).filter(|_| is_build_output(&found.value)) {
            let convert = || finished(helmfile::convert(found, release, &left_out));
            let outcome =
                helmfile::why_left_out(&found.value, release).map_or_else(convert, Outcome::LeftOut);
            items.push(Item {
                subject: format!("{}: release `{}`", found.place, text_at(release, "/name")),
                outcome,
            });
        }
    }
    items
}
