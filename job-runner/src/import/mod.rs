//! Converting other tools' definitions of releases to HelmCharts. It reads no chart and no cluster.

mod address;
mod argo;
mod decrypted;
mod draft;
mod fields;
mod flux;
mod helmfile;
mod k3s;
mod layers;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, path::PathBuf};

pub use draft::Converted;
use draft::{Draft, Refusal};
use helm_job_api::json::Json;
use helmfile::is_build_output;
use job_runner_core::formats::{
    manifest::{each, text_at},
    sops,
};
use serde_json::Value;

/// Labels by which a tool knows what it has applied. On a copy they would have it pruned.
const OF_APPLIERS: [&str; 4] = [
    "kustomize.toolkit.fluxcd.io/",
    "objectset.rio.cattle.io/",
    "argocd.argoproj.io/",
    "app.kubernetes.io/instance",
];

/// One document of the input.
#[derive(Default)]
pub struct Definition {
    pub value: Value,
    /// For helmfile's output, the helmfile.
    pub file: PathBuf,
    /// For messages.
    pub place: String,
    /// For one that names none. It may be empty too.
    pub default_namespace: String,
    /// Where the output is going to be applied, if the command says so.
    pub kube_context: Option<String>,
    /// Why the other tool may have applied something else.
    pub doubts: Vec<String>,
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
        if namespace.is_empty() {
            draft.hold("it has no namespace; pass the kustomization that gives it one, or -n");
        }
        if self.doubts.is_empty() && self.value["spec"].to_string().contains("${") {
            draft
                .note("its ${...} are no variables; to apply it with --var or --vars, write each as $${...}");
        }
        draft
    }

    fn hold_for_doubts(&self, draft: &mut Draft) {
        self.doubts.iter().for_each(|doubt| draft.hold(doubt));
    }

    /// The k3s object of this kind that goes with it.
    fn partner<'a>(&self, kind: &str, all: &'a [Self]) -> Option<&'a Self> {
        let is_it =
            |other: &&Self| (other.group(), other.kind(), other.name()) == (k3s::GROUP, kind, self.name());
        all.iter().filter(is_it).find(|other| other.namespace() == self.namespace())
    }
}

fn finished(draft: Result<Draft, Refusal>, of: &Definition) -> Outcome {
    let finish = |mut draft| {
        of.hold_for_doubts(&mut draft);
        Draft::finish(draft)
    };
    draft.and_then(finish).map_or_else(Outcome::Refused, Outcome::Converted)
}

/// Two overlays may give one release, or differ in it as they are for two clusters.
fn settle_twins(items: &mut [Item]) {
    let mut first = HashMap::new();
    for index in 0..items.len() {
        let Outcome::Converted(converted) = &items[index].outcome else { continue };
        let earlier = *first.entry(converted.key()).or_insert(index);
        let Ok([one, other]) = items.get_disjoint_mut([earlier, index]) else { continue };
        let (Outcome::Converted(kept), Outcome::Converted(twin)) = (&mut one.outcome, &mut other.outcome)
        else {
            continue;
        };
        if kept.objects == twin.objects {
            other.outcome = Outcome::LeftOut(format!("it is the same as {}", one.subject));
            continue;
        }
        for (converted, subject) in [(kept, &other.subject), (twin, &one.subject)] {
            converted
                .hold(format!("it has the same namespace and name as {subject}; keep one, or rename it"));
        }
    }
}

/// In the order of the input.
pub fn convert(all: &[Definition]) -> Vec<Item> {
    let (sources, left_out, mut items) = (flux::Sources::among(all), helmfile::left_out(all), Vec::new());
    for found in all {
        let finished = |draft| finished(draft, found);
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
        if !is_build_output(&found.value) {
            continue;
        }
        let decrypted = decrypted::Decrypted::of(found);
        for release in each(&found.value["releases"]) {
            let convert = || finished(helmfile::convert(found, release, &left_out, &decrypted));
            let outcome =
                helmfile::why_left_out(&found.value, release).map_or_else(convert, Outcome::LeftOut);
            items.push(Item {
                subject: format!("{}: release `{}`", found.place, text_at(release, "/name")),
                outcome,
            });
        }
    }
    settle_twins(&mut items);
    items
}
