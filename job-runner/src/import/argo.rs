//! Argo CD's Application. Argo CD only renders a chart, so there is no release yet, and the first run adopts its objects.

use job_runner_core::formats::manifest::{each, text_at};
use job_runner_engine::source::version::{Range, Version};
use serde_json::{Value, json};

use super::{
    Definition,
    draft::{Draft, Refusal, is_exact},
    fields::{Fields, as_text},
    layers::assigned,
};

/// How often Argo CD looks at a source, by default.
const POLL: &str = "3m";
const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Gives whether what it names can move.
fn chart(spec: &mut Fields, at: &str, draft: &mut Draft) -> bool {
    draft.hold_if_number(spec, &format!("{at}.targetRevision"));
    let [url, name, path, revision] =
        ["repoURL", "chart", "path", "targetRevision"].map(|it| spec.text(&format!("{at}.{it}")));
    if !name.is_empty() || url.starts_with("oci://") {
        let url = if url.contains("://") { url } else { format!("oci://{url}") };
        draft.set("chart.name", name);
        if revision.starts_with("sha256:") {
            draft.set("chart.url", format!("{url}@{revision}"));
            return false;
        }
        draft.set("chart.url", url);
        return draft.follow(&revision);
    }
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_range =
        !revision.is_empty() && Version::parse(&revision).is_none() && Range::parse(&revision).is_ok();
    draft.set("chart.url", url);
    draft.set(
        "chart.git",
        if is_range {
            json!({"semver": revision})
        } else {
            json!({"ref": if revision.is_empty() { "HEAD" } else { &revision }})
        },
    );
    draft.set("chart.git.path", Some(path.trim_start_matches("./")).filter(|path| *path != "."));
    let moves = !is_commit && !is_exact(&revision);
    draft.set("chart.upgradePolicy", moves.then_some("Newest"));
    moves
}

/// A file's path from the root of a git repository. `None` if it is inside the chart.
fn outside_chart(file: &str, folder: &str) -> Option<String> {
    if let Some(rest) = file.strip_prefix('$') {
        return Some(rest.split_once('/').map_or(rest, |(_, path)| path).into());
    }
    let mut parts: Vec<_> =
        folder.split('/').filter(|part| !file.starts_with('/') && !["", "."].contains(part)).collect();
    for part in file.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    (file.starts_with('/') || file.contains("..")).then(|| parts.join("/"))
}

/// The repository that a values file outside the chart is in, without any login in its URL.
fn origin_of(file: &str, spec: &Fields) -> String {
    let alias = file.strip_prefix('$').and_then(|rest| rest.split('/').next());
    let source = each(spec.peek("sources")).find(|source| alias.is_some() && source["ref"].as_str() == alias);
    source.map_or("its repository".into(), |source| {
        let url = text_at(source, "/repoURL").rsplit('@').next().unwrap_or_default();
        format!("{url} at `{}`", source["targetRevision"].as_str().unwrap_or("HEAD"))
    })
}

fn value_files(spec: &mut Fields, at: &str, folder: &str, draft: &mut Draft) {
    let (optional, mut inside, mut has_outside) =
        (spec.peek(&format!("{at}.ignoreMissingValueFiles")) == true, Vec::new(), false);
    for file in each(&spec.take(&format!("{at}.valueFiles"))).map(as_text) {
        match outside_chart(&file, folder) {
            _ if file.contains("://") || file.contains(['*', '?']) || file.contains("ARGOCD_") => {
                draft.hold(format!(
                    "valueFiles: `{file}` is a URL or a pattern; name each file in valuesFrom"
                ));
            }
            Some(path) => {
                let origin = origin_of(&file, spec);
                draft.note(format!("valueFiles: `{file}` is now a local path; keep this at the root of {origin}, and apply it with job-runner or its `manifests`"));
                draft.values.add_reference(json!({"path": path, "optional": optional}));
                has_outside = true;
            }
            None if has_outside => draft.hold(format!(
                "valueFiles: `{file}` is inside the chart, and cannot come after a file outside it"
            )),
            None => inside.push(file),
        }
    }
    spec.pass_over(&[&format!("{at}.ignoreMissingValueFiles")]);
    draft.set_values_files(inside, optional);
}

/// Argo CD expands variables in a parameter, and an unknown one to nothing.
fn expanded(text: &str, known: &[(&str, &str)]) -> Option<String> {
    let with = |text: String, (name, value): &(&str, &str)| {
        text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    };
    let parts = text
        .split("$$")
        .map(|part| Some(known.iter().fold(part.into(), with)).filter(|part| !part.contains('$')));
    parts.collect::<Option<Vec<_>>>().map(|parts| parts.join("$"))
}

fn values(app: &Definition, spec: &mut Fields, at: &str, draft: &mut Draft) {
    let (text, map) = (spec.text(&format!("{at}.values")), spec.take(&format!("{at}.valuesObject")));
    // With both, Argo CD reads only the map.
    if map.is_null() {
        draft.values.add_text(text)
    } else {
        draft.values.add_map(map)
    }
    let namespace = text_at(&app.value, "/spec/destination/namespace");
    for item in spec.items(&format!("{at}.parameters")) {
        let ([name, value], is_text) = (
            ["name", "value"].map(|it| spec.text(&format!("{item}.{it}"))),
            spec.is_on(&format!("{item}.forceString")),
        );
        let plain = expanded(&value, &[("ARGOCD_APP_NAMESPACE", namespace), ("ARGOCD_APP_NAME", app.name())]);
        if plain.is_none() {
            draft.hold(format!("parameters: `{name}` has a variable that only Argo CD knows"));
        }
        draft.values.assign(&name, assigned(&plain.unwrap_or(value), is_text, true));
    }
}

fn sync_policy(app: &Definition, spec: &mut Fields, moves: bool, draft: &mut Draft) {
    let is_automated =
        spec.has("syncPolicy.automated") && spec.switch("syncPolicy.automated.enabled") != Some(false);
    draft.set("approval", (!is_automated).then_some("Manual"));
    let heals = spec.is_on("syncPolicy.automated.selfHeal") && is_automated;
    draft.set("drift.mode", heals.then_some("Correct"));
    draft.set("interval", (heals || moves).then_some(POLL));
    if !spec.is_on("syncPolicy.automated.prune") && is_automated {
        draft.note("syncPolicy.automated.prune was off, and helm deletes what a later chart drops");
    }
    spec.accept("syncPolicy.automated.allowEmpty", false);
    draft.set(
        "retries",
        spec.number("syncPolicy.retry.limit").map(|limit| if limit < 0 { 1000 } else { limit }),
    );
    for option in each(&spec.take("syncPolicy.syncOptions")).map(as_text) {
        match option.as_str() {
            "CreateNamespace=true" => draft.set("release.createNamespace", true),
            "CreateNamespace=false" | "ServerSideApply=true" | "SkipDryRunOnMissingResource=true" => {}
            _ => draft.note(format!("syncPolicy.syncOptions: {option} has no equivalent")),
        }
    }
    for item in spec.items("ignoreDifferences").into_iter() {
        if heals
            && ["jqPathExpressions", "managedFieldsManagers"]
                .iter()
                .any(|it| spec.has(&format!("{item}.{it}")))
        {
            draft.hold(format!(
                "spec.{item}: add its fields to drift.ignore as JSON pointers, or they are corrected"
            ));
        }
        if let paths @ Value::Array(_) = spec.take(&format!("{item}.jsonPointers")) {
            let [kind, name, ..] =
                ["kind", "name", "group", "namespace"].map(|it| spec.text(&format!("{item}.{it}")));
            draft.push("drift.ignore", json!({"kind": kind.replace('*', ""), "name": name, "paths": paths}));
        }
    }
    let cascades =
        each(&app.value["metadata"]["finalizers"]).any(|name| as_text(name).starts_with(FINALIZER));
    draft.set("deletionPolicy", (!cascades).then_some("Orphan"));
}

/// `at` is the path of the source.
fn convert_source(app: &Definition, name: &str, at: &str) -> Draft {
    let mut spec = Fields::new("spec", app.value["spec"].clone());
    let (helm, folder) = (format!("{at}.helm"), as_text(spec.peek(&format!("{at}.path"))));
    let namespaces = [spec.text(&format!("{helm}.namespace")), spec.text("destination.namespace")];
    let namespace = namespaces.iter().find(|it| !it.is_empty()).map_or("default", String::as_str);
    let mut draft = Draft::new(name, namespace, &app.labels());
    let release = Some(spec.text(&format!("{helm}.releaseName"))).filter(|it| !it.is_empty());
    draft.release(release.as_deref().unwrap_or(app.name()), namespace);
    if namespaces.iter().all(|it| !it.is_empty()) && namespaces[0] != namespaces[1] {
        draft.hold(format!(
            "helm.namespace: Argo CD put objects that name no namespace in `{}`",
            namespaces[1]
        ));
    }
    draft.set("adopt", true);
    draft.set("wait", false);
    let moves = chart(&mut spec, at, &mut draft);
    value_files(&mut spec, &helm, &folder, &mut draft);
    values(app, &mut spec, &helm, &mut draft);
    draft.set("crds.policy", spec.is_on(&format!("{helm}.skipCrds")).then_some("Skip"));
    draft.switch_on("chart.passCredentials", spec.is_on(&format!("{helm}.passCredentials")));
    draft.switch_on("skipSchemaValidation", spec.is_on(&format!("{helm}.skipSchemaValidation")));
    sync_policy(app, &mut spec, moves, &mut draft);
    spec.accept("destination.server", "https://kubernetes.default.svc");
    spec.accept("destination.name", "in-cluster");
    if !(spec.text("destination.server") + &spec.text("destination.name")).is_empty() {
        draft.hold(
            "destination is another cluster; name a Secret with its kubeconfig in kubeConfig.secretRef",
        );
    }
    if spec.has(&format!("{at}.plugin")) {
        spec.pass_over(&[&format!("{at}.plugin")]);
        draft.hold("plugin: it renders the chart, with values that only it knows; write those out");
    }
    // Argo CD can choose a plugin that the Application does not name.
    let has_vault_path = !app.value["metadata"]["annotations"]["avp.kubernetes.io/path"].is_null();
    if has_vault_path || app.value["spec"].to_string().contains("<path:") {
        draft
            .hold("argocd-vault-plugin fills in its <...>; take those values from a Secret, with valuesFrom");
    }
    spec.accept("project", "default");
    spec.pass_over(&["info", "revisionHistoryLimit"]);
    spec.pass_over(
        &["helm.version", "helm.skipTests", "ref", "name"]
            .map(|it| format!("{at}.{it}"))
            .each_ref()
            .map(String::as_str),
    );
    // Whatever else a source has, such as kubeVersion, goes into its render.
    for field in Fields::new(&format!("spec.{at}"), spec.take(at)).left() {
        draft.hold(format!("{field} has no equivalent, and changes what is installed"));
    }
    // Each of the others is converted, or named, on its own.
    for other in spec.items("sources").into_iter().chain(["source".into()]).filter(|other| other != at) {
        spec.pass_over(&[&other]);
    }
    draft.note_left(&spec);
    draft
}

/// One for each source with a chart, and what there is to say of the others.
pub fn convert(app: &Definition) -> (Vec<Result<Draft, Refusal>>, Vec<String>) {
    let spec = Fields::new("spec", app.value["spec"].clone());
    let all = Some(spec.items("sources")).filter(|all| !all.is_empty()).unwrap_or(vec!["source".into()]);
    let has = |at: &str, field: &str| spec.has(&format!("{at}.{field}"));
    let is_oci = |at: &str| {
        as_text(spec.peek(&format!("{at}.repoURL"))).starts_with("oci://")
            && spec.peek(&format!("{at}.path")) == "."
    };
    let is_known = |index: usize| {
        [&app.value["status"]["sourceType"], &app.value["status"]["sourceTypes"][index]]
            .contains(&&json!("Helm"))
    };
    let (charts, others): (Vec<_>, Vec<_>) = all
        .iter()
        .enumerate()
        .partition(|(index, at)| has(at, "chart") || has(at, "helm") || is_known(*index) || is_oci(at));
    let convert = |(index, at): &(usize, &String)| {
        if charts.len() > 1 && !has(at, "helm.releaseName") {
            return Err(format!(
                "spec.{at} shares its release name with another source; give it helm.releaseName"
            ));
        }
        let name = if charts.len() == 1 { app.name().into() } else { format!("{}-{index}", app.name()) };
        Ok(convert_source(app, &name, at))
    };
    let left = others.iter().filter(|(_, at)| has(at, "path"));
    let left = left.map(|(_, at)| match has(at, "plugin") {
        true => format!("spec.{at} is rendered by a plugin"),
        false => format!("spec.{at} shows no chart; if its folder has a Chart.yaml, add `helm: {{}}`"),
    });
    (charts.iter().map(convert).collect(), left.collect())
}
