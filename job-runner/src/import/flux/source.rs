//! The source of a HelmRelease's chart, which is another object.

use std::collections::HashMap;

use job_runner_core::formats::manifest::text_at;
use job_runner_engine::source::version::Version;
use serde_json::json;

use super::verification;
use crate::import::{
    Definition,
    draft::{Draft, Refusal},
    fields::{Fields, as_text},
};

const GROUP: &str = "source.toolkit.fluxcd.io";

/// By kind and name.
pub struct Sources<'a>(HashMap<(&'a str, &'a str), Vec<&'a Definition>>);

impl<'a> Sources<'a> {
    pub fn among(all: &'a [Definition]) -> Self {
        let mut sources = HashMap::<_, Vec<_>>::new();
        for source in all.iter().filter(|it| it.group() == GROUP) {
            sources.entry((source.kind(), source.name())).or_default().push(source);
        }
        Self(sources)
    }

    /// Files often leave the namespace to a kustomization, and then the nearest one is meant.
    fn find(
        &self,
        from: &Definition,
        fields: &mut Fields,
        reference: &str,
    ) -> Result<&'a Definition, Refusal> {
        let [kind, name, given, _] =
            ["kind", "name", "namespace", "apiVersion"].map(|it| fields.text(&format!("{reference}.{it}")));
        let namespace = if given.is_empty() { from.namespace() } else { &given };
        let may_be =
            |source: &&&Definition| [namespace, ""].contains(&source.namespace()) || namespace.is_empty();
        let rank = |source: &Definition| {
            let shared =
                source.file.components().zip(from.file.components()).take_while(|(a, b)| a == b).count();
            (!namespace.is_empty() && source.namespace() == namespace, source.doubts.is_empty(), shared)
        };
        let candidates: Vec<&Definition> = self
            .0
            .get(&(kind.as_str(), name.as_str()))
            .into_iter()
            .flatten()
            .filter(may_be)
            .copied()
            .collect();
        let best = candidates.iter().copied().max_by_key(|source| rank(source));
        let best = best.ok_or_else(|| format!("its {kind} `{name}` is not in the files; pass that too"))?;
        let differs = |other: &&Definition| {
            ["url", "ref"].iter().any(|it| other.value["spec"][it] != best.value["spec"][it])
        };
        match candidates.into_iter().filter(|other| rank(other) == rank(best)).find(differs) {
            Some(other) => Err(format!(
                "its {kind} `{name}` is both in {} and in {}; pass one of them",
                other.place, best.place
            )),
            None => Ok(best),
        }
    }
}

fn fields_of(source: &Definition) -> Fields {
    let mut fields =
        Fields::new(&format!("{} `{}`: spec", source.kind(), source.name()), source.value["spec"].clone());
    fields.pass_over(&["interval", "timeout"]);
    fields.accept("suspend", false);
    fields.accept("provider", "generic");
    fields
}

fn access(source: &Definition, fields: &mut Fields, draft: &mut Draft) {
    source.hold_for_doubts(draft);
    draft.switch_on("chart.plainHTTP", fields.is_on("insecure"));
    draft.switch_on("chart.passCredentials", fields.is_on("passCredentials"));
    let helpers = [("aws", "ecr-login"), ("gcp", "gcr"), ("azure", "acr")];
    let helper = helpers.into_iter().find(|(provider, _)| fields.peek("provider") == provider);
    if let Some((provider, helper)) = helper.filter(|_| draft.text("chart.url").starts_with("oci://")) {
        fields.pass_over(&["provider"]);
        draft.set("chart.credentialHelper", helper);
        draft.note(format!(
            "provider {provider}: set serviceAccountName to an account with a workload identity"
        ));
    }
    verification::convert(fields, "verify", draft);
    let mut names: Vec<_> = ["secretRef.name", "certSecretRef.name"].map(|it| fields.text(it)).into();
    names.retain(|name| !name.is_empty());
    names.dedup();
    let Some(name) = names.first() else { return };
    draft.set("chart.secretRef.name", name.as_str());
    if let Some(other) = names.get(1) {
        draft.note(format!(
            "certSecretRef: add the keys of Secret `{other}` to `{name}`, as one Secret holds both here"
        ));
    }
    if ![draft.namespace(), ""].contains(&source.namespace()) {
        draft.note(format!(
            "secretRef: copy Secret `{}/{name}` to the HelmChart's namespace",
            source.namespace()
        ));
    }
    if fields.peek("provider") == "github" {
        draft.note(format!(
            "provider github has no equivalent; Secret `{name}` needs a token as its password, or an ssh key"
        ));
        fields.pass_over(&["provider"]);
    }
}

fn oci_repository(fields: &mut Fields, draft: &mut Draft) {
    let [url, digest, range, tag] = ["url", "ref.digest", "ref.semver", "ref.tag"].map(|it| fields.text(it));
    let version = tag.replace('_', "+");
    if !digest.is_empty() {
        draft.set("chart.url", format!("{url}@{digest}"));
    } else if !range.is_empty() {
        draft.set("chart.url", url);
        draft.follow(&range);
    } else if Version::parse(&version).is_some() || tag.contains("${") {
        draft.set("chart.url", url);
        draft.set("chart.version", if tag.contains("${") { tag } else { version });
    } else {
        draft.set("chart.url", format!("{url}:{}", if tag.is_empty() { "latest" } else { &tag }));
        draft.set("chart.upgradePolicy", "Newest");
    }
    fields.pass_over(&["layerSelector.operation"]);
    fields.accept("layerSelector.mediaType", "application/vnd.cncf.helm.chart.content.v1.tar+gzip");
    draft.hold_for(fields, &["ref.semverFilter"]);
}

/// `chart` is the path of the fields that name the chart in it.
fn git_repository(fields: &mut Fields, chart: &mut Fields, at: &str, draft: &mut Draft) -> String {
    let path = chart.text(&format!("{at}chart")).trim_start_matches("./").trim_matches('/').to_owned();
    let [commit, name, range, tag, branch] =
        ["commit", "name", "semver", "tag", "branch"].map(|it| fields.text(&format!("ref.{it}")));
    let first = |texts: &[&String]| texts.iter().find(|text| !text.is_empty()).map(|text| text.to_string());
    let (git, moves) = match (first(&[&commit, &name]), first(&[&range]), first(&[&tag])) {
        (Some(reference), ..) => {
            (json!({"ref": reference}), commit.is_empty() && !name.starts_with("refs/tags/"))
        }
        (_, Some(range), _) => (json!({"semver": range}), true),
        (.., Some(tag)) => (json!({"ref": tag}), false),
        _ => (json!({"ref": first(&[&branch]).unwrap_or("master".into())}), true),
    };
    draft.set("chart.url", fields.text("url"));
    draft.set("chart.git", git);
    draft.set("chart.git.path", Some(path.as_str()).filter(|path| *path != "."));
    draft.set("chart.upgradePolicy", moves.then_some("Newest"));
    if chart.text(&format!("{at}reconcileStrategy")) != "Revision" && moves {
        draft.note("reconcileStrategy: Flux waited for a new version in Chart.yaml, and here any change to the chart is followed");
    }
    // Flux passes the version over, and the others only make its archive smaller.
    chart.pass_over(&[&format!("{at}version")]);
    fields.pass_over(&["sparseCheckout"]);
    draft.hold_for(fields, &["include", "recurseSubmodules"]);
    path
}

/// `folder` is the chart's, where the paths start further up.
fn values_files(chart: &mut Fields, at: &str, folder: &str, draft: &mut Draft) {
    let mut listed = chart.take(&format!("{at}valuesFiles")).as_array().cloned().unwrap_or_default();
    listed.splice(..0, Some(chart.take(&format!("{at}valuesFile"))).filter(|file| !file.is_null()));
    let start = if ["", "."].contains(&folder) { String::new() } else { format!("{folder}/") };
    let mut inside = Vec::new();
    for file in listed.iter().map(as_text) {
        match file.trim_start_matches("./").strip_prefix(&start) {
            Some(path) => inside.push(path.to_owned()),
            None => draft.hold(format!("valuesFiles: `{file}` is outside the chart; name it in valuesFrom")),
        }
    }
    if inside.first().is_some_and(|first| first == "values.yaml") {
        inside.remove(0);
    } else if !listed.is_empty() {
        draft.hold("valuesFiles: in Flux these replaced the chart's values.yaml, and here they lie over it");
    }
    draft.set_values_files(inside, chart.is_on(&format!("{at}ignoreMissingValuesFiles")));
}

/// `at` is what the paths in `chart` start with.
fn named_chart(
    owner: &Definition,
    sources: &Sources,
    chart: &mut Fields,
    at: &str,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    let source = sources.find(owner, chart, &format!("{at}sourceRef"))?;
    let mut fields = fields_of(source);
    let folder = match source.kind() {
        "HelmRepository" => {
            draft.set("chart.url", fields.text("url"));
            draft.set("chart.name", chart.text(&format!("{at}chart")));
            draft.hold_if_number(chart, &format!("{at}version"));
            draft.follow(&chart.text(&format!("{at}version")));
            fields.pass_over(&["type"]);
            chart.pass_over(&[&format!("{at}reconcileStrategy")]);
            String::new()
        }
        "GitRepository" => git_repository(&mut fields, chart, at, draft),
        other => return Err(format!("its chart is in a {other}; publish it to a registry or git")),
    };
    values_files(chart, at, &folder, draft);
    verification::convert(chart, &format!("{at}verify"), draft);
    access(source, &mut fields, draft);
    draft.note_left(&fields);
    Ok(())
}

pub(super) fn convert(
    release: &Definition,
    sources: &Sources,
    spec: &mut Fields,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    if spec.has("chart.spec.sourceRef") && spec.has("chart.spec.chart") {
        return named_chart(release, sources, spec, "chart.spec.", draft);
    }
    if text_at(&release.value, "/spec/chartRef/kind").is_empty() {
        return Err("it names no source, so it may be a patch; give its kustomization to -k".into());
    }
    let source = sources.find(release, spec, "chartRef")?;
    let mut fields = fields_of(source);
    match source.kind() {
        "OCIRepository" => {
            oci_repository(&mut fields, draft);
            access(source, &mut fields, draft);
        }
        "HelmChart" => named_chart(source, sources, &mut fields, "", draft)?,
        other => return Err(format!("its chart is in a {other}; publish it to a registry or git")),
    }
    draft.note_left(&fields);
    Ok(())
}
