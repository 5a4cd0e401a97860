//! Flux's HelmRelease.

mod source;
mod verification;

use helm_job_api::{duration, names::hash};
use job_runner_core::formats::{
    value_path::{self, Segment},
    yaml,
};
use serde_json::{Value, json};
pub use source::Sources;

use super::{
    Definition,
    draft::{Draft, Refusal},
    fields::Fields,
};

const ACTIONS: [&str; 4] = ["upgrade", "install", "rollback", "uninstall"];
/// For Flux's "for ever".
const MANY_RETRIES: i64 = 1000;
/// Our patches cannot choose by image, so kustomize does this one as a program.
const KUSTOMIZE_IMAGES: &str = r#"cd "$(mktemp -d)" && trap 'rm -rf "$PWD"' EXIT && cat >all.yaml && printf %s "$1" >kustomization.yaml && kubectl kustomize"#;

fn release_name(name: &str, given: &str, target: &str) -> String {
    let whole = match (given, target) {
        ("", "") => name.into(),
        ("", _) => format!("{target}-{name}"),
        _ => given.to_owned(),
    };
    match whole.get(..40).filter(|_| whole.len() > 53 && !whole.contains("${")) {
        Some(start) => format!("{start}-{}", hash(&whole, 12)),
        None => whole,
    }
}

fn identity(release: &Definition, spec: &mut Fields, draft: &mut Draft) {
    let (given, target, storage) =
        (spec.text("releaseName"), spec.text("targetNamespace"), spec.text("storageNamespace"));
    let (name, home) = (release_name(release.name(), &given, &target), draft.namespace().to_owned());
    draft.release(&name, &target);
    // Flux passes it over without a targetNamespace.
    draft.switch_on("release.createNamespace", spec.is_on("install.createNamespace") && !target.is_empty());
    draft.set("release.maxHistory", spec.number("maxHistory").unwrap_or(5));
    let [storage, target] =
        [storage, target].map(|namespace| if namespace.is_empty() { home.clone() } else { namespace });
    if storage != target {
        let place =
            if storage.is_empty() { "the HelmRelease's namespace".into() } else { format!("`{storage}`") };
        draft.note(format!(
            "Flux keeps the records of `{name}` in {place} (storageNamespace), and helm in `{target}`; copy them there first, or it is installed over its objects"
        ));
    }
    if spec.has("kubeConfig.secretRef.name") {
        draft.set("kubeConfig.secretRef", spec.take("kubeConfig.secretRef"));
        draft.note("kubeConfig: if the Secret's key is value.yaml, say so in secretRef.key");
        // Flux acts as that account in the other cluster.
        draft.hold_for(spec, &["serviceAccountName"]);
    }
    draft.set("serviceAccountName", spec.text("serviceAccountName"));
    draft.switch_on("suspend", spec.is_on("suspend"));
    for item in spec.items("dependsOn") {
        let [name, namespace] = ["name", "namespace"].map(|field| spec.text(&format!("{item}.{field}")));
        draft.push("dependsOn", json!({"name": name, "namespace": Some(namespace).filter(|it| *it != home)}));
    }
}

/// Flux has a switch for each action, and we have one, which is the upgrade's.
fn is_disabled(spec: &mut Fields, draft: &mut Draft, switch: &str) -> bool {
    let [on_upgrade, on_install, others @ ..] =
        ACTIONS.map(|action| spec.switch(&format!("{action}.{switch}")));
    let is_disabled = on_upgrade == Some(true);
    let differs = [Some(on_install == Some(true))]
        .into_iter()
        .chain(others)
        .map(|it| it.is_some_and(|it| it != is_disabled));
    for (action, _) in ACTIONS[1..].iter().zip(differs).filter(|(_, differs)| *differs) {
        draft.note(format!(
            "spec.{action}.{switch} differs from spec.upgrade.{switch}, which here holds for both"
        ));
    }
    is_disabled
}

fn behaviour(spec: &mut Fields, draft: &mut Draft) {
    let own = ["upgrade", "install", "rollback", "uninstall", "test"]
        .map(|action| spec.text(&format!("{action}.timeout")));
    let is_default_used = own[..2].contains(&String::new()) && own.iter().any(|text| !text.is_empty());
    let general =
        Some(spec.text("timeout")).filter(|text| !text.is_empty()).or(is_default_used.then(|| "5m".into()));
    let timeouts = own.into_iter().filter(|text| !text.is_empty()).chain(general);
    draft.set("timeout", timeouts.max_by_key(|text| duration::parse(text)));
    let (waits, waits_for_jobs) =
        (!is_disabled(spec, draft, "disableWait"), !is_disabled(spec, draft, "disableWaitForJobs"));
    draft.set("wait", (!waits).then_some(false));
    draft.switch_on("waitForJobs", waits && waits_for_jobs);
    draft.set("waitStrategy", (spec.text("waitStrategy.name") == "legacy").then_some("Legacy"));
    let [no_hooks, no_schema, no_adoption] =
        ["disableHooks", "disableSchemaValidation", "disableTakeOwnership"]
            .map(|switch| is_disabled(spec, draft, switch));
    draft.set("chartHooks", no_hooks.then_some(false));
    draft.switch_on("skipSchemaValidation", no_schema);
    draft.switch_on("adopt", !no_adoption);
    let (on_upgrade, on_install, skips) =
        (spec.text("upgrade.crds"), spec.text("install.crds"), spec.is_on("install.skipCRDs"));
    let policy = match (on_upgrade.as_str(), on_install.as_str()) {
        ("CreateReplace", _) => "Apply",
        (_, "Skip") => "Skip",
        _ if skips => "Skip",
        _ => "Create",
    };
    draft.set("crds.policy", policy);
    let skips = skips || on_install == "Skip";
    if policy == "Apply" && skips
        || policy == "Create" && (on_upgrade == "Skip" || on_install == "CreateReplace")
    {
        draft.note(format!(
            "spec.install.crds differs from spec.upgrade.crds, and here {policy} holds for both"
        ));
    }
    let on_server = [spec.text("upgrade.serverSideApply"), spec.text("install.serverSideApply")];
    let as_switch = |text: &String| {
        [("enabled", true), ("disabled", false), ("false", false)].into_iter().find(|it| it.0 == text)
    };
    draft.set("serverSide", on_server.iter().find_map(as_switch).map(|(_, is_on)| is_on));
    // A failed test then fails nothing, which is what running none gives.
    let tests = spec.is_on("test.enable") && spec.peek("test.ignoreFailures") != true;
    draft.switch_on("test", tests);
    spec.pass_over(&["persistentClient", "rollback.serverSideApply", "rollback.recreate"]);
    spec.pass_over(&["install.disableOpenAPIValidation", "upgrade.disableOpenAPIValidation"]);
    for path in [
        "upgrade.force",
        "rollback.force",
        "upgrade.cleanupOnFail",
        "rollback.cleanupOnFail",
        "install.replace",
        "uninstall.keepHistory",
        "test.ignoreFailures",
    ] {
        spec.accept(path, false);
    }
    spec.accept("uninstall.deletionPropagation", "background");
    draft.hold_for(spec, &["upgrade.preserveValues", "kubeConfig.configMapRef"]);
}

fn remediation(spec: &mut Fields, draft: &mut Draft) {
    let [on_upgrade, on_install] = ["upgrade", "install"].map(|action| {
        let count = spec.number(&format!("{action}.remediation.retries")).unwrap_or(0);
        (spec.text(&format!("{action}.strategy.name")) == "RetryOnFailure", count)
    });
    let retries = [on_upgrade, on_install]
        .map(|(is_endless, count)| if is_endless || count < 0 { MANY_RETRIES } else { count });
    draft.set("retries", retries[0].max(retries[1]));
    let rolls_back = spec.switch("upgrade.remediation.remediateLastFailure").unwrap_or(on_upgrade.1 != 0);
    draft.set("onFailure", (rolls_back && !on_upgrade.0).then_some("Rollback"));
    spec.accept("upgrade.remediation.strategy", "rollback");
    spec.accept("install.remediation.remediateLastFailure", false);
}

fn values(spec: &mut Fields, draft: &mut Draft) {
    let (inline, mut has_target) = (spec.take("values"), false);
    for item in spec.items("valuesFrom") {
        let [kind, name, key, path] =
            ["kind", "name", "valuesKey", "targetPath"].map(|it| spec.text(&format!("{item}.{it}")));
        let [optional, is_literal] = ["optional", "literal"].map(|it| spec.is_on(&format!("{item}.{it}")));
        let reference =
            if key.is_empty() { json!({"name": name}) } else { json!({"name": name, "key": key}) };
        let field = if kind == "Secret" { "secretRef" } else { "configMapRef" };
        let target = Some(&path).filter(|path| !path.is_empty());
        draft.values.add_reference(json!({field: reference, "targetPath": target, "optional": optional}));
        if has_target && target.is_none() {
            draft.note(format!(
                "valuesFrom: in Flux `{name}` won over the targetPath before it, and here a targetPath wins"
            ));
        }
        has_target |= target.is_some();
        if target.is_some() && !is_literal {
            draft.note(format!("targetPath `{path}` is text here; Flux would read a number, a boolean or {{a,b}} there as --set does"));
        }
        let inline_there = value_path::parse(&path).ok().map(|steps| {
            steps.iter().fold(&inline, |node, step| match step {
                Segment::Key(key) => &node[key],
                Segment::Index(index) => &node[index],
            })
        });
        if inline_there.is_some_and(|value| !value.is_null()) {
            draft.note(format!(
                "`{path}` is in spec.values too; here the targetPath wins, and in Flux that varies"
            ));
        }
    }
    draft.values.add_map(inline);
}

fn post_renderers(spec: &mut Fields, draft: &mut Draft) {
    for item in spec.items("postRenderers") {
        let mut list = |name: &str| {
            spec.take(&format!("{item}.kustomize.{name}")).as_array().cloned().unwrap_or_default()
        };
        let mut patches = list("patches");
        patches.extend(
            list("patchesStrategicMerge").iter().map(|patch| json!({"patch": yaml::to_readable(patch)})),
        );
        patches.extend(
            list("patchesJson6902")
                .iter()
                .map(|it| json!({"patch": yaml::to_readable(&it["patch"]), "target": it["target"]})),
        );
        if !patches.is_empty() {
            draft.push("postRenderers", json!({"patches": patches}));
        }
        if let images @ [_, ..] = &list("images")[..] {
            let kustomization =
                json!({"resources": ["all.yaml"], "sortOptions": {"order": "fifo"}, "images": images});
            let command = json!(["sh", "-c", KUSTOMIZE_IMAGES, "images", yaml::to_readable(&kustomization)]);
            draft.push("postRenderers", json!({"exec": {"command": command}}));
        }
    }
    if let Value::Object(mut metadata) = spec.take("commonMetadata") {
        metadata.insert("name".into(), "any".into());
        let patch = yaml::to_readable(&json!({"apiVersion": "v1", "kind": "Any", "metadata": metadata}));
        draft.push("postRenderers", json!({"patches": [{"patch": patch, "target": {"name": ".*"}}]}));
    }
}

fn watching(spec: &mut Fields, draft: &mut Draft) {
    let intervals =
        [spec.text("interval"), spec.text("chart.spec.interval")].into_iter().filter(|it| !it.is_empty());
    draft.set("interval", intervals.min_by_key(|text| duration::parse(text)));
    let mode = [("enabled", "Correct"), ("warn", "Report")]
        .into_iter()
        .find(|it| spec.peek("driftDetection.mode") == it.0);
    spec.pass_over(&["driftDetection.mode"]);
    draft.set("drift.mode", mode.map_or("Ignore", |(_, ours)| ours));
    for item in spec.items("driftDetection.ignore") {
        let [kind, name] = ["kind", "name"].map(|field| spec.text(&format!("{item}.target.{field}")));
        if format!("{kind}{name}").contains(['*', '|', '(', '[', '+']) {
            draft.note(format!(
                "spec.{item}.target is a regular expression, and drift.ignore takes one kind and name"
            ));
        }
        if ["labelSelector", "annotationSelector"].iter().any(|it| spec.has(&format!("{item}.target.{it}"))) {
            draft.note(format!("spec.{item} loses its selector, and so covers more objects"));
        }
        // The empty pointer is the whole object.
        let paths =
            spec.take(&format!("{item}.paths")).as_array().cloned().filter(|all| !all.contains(&"".into()));
        draft.push("drift.ignore", json!({"kind": kind, "name": name, "paths": paths}));
    }
    for item in spec.items("healthCheckExprs") {
        draft.push("healthChecks", spec.take(&item));
    }
}

pub fn convert(release: &Definition, sources: &Sources) -> Result<Draft, Refusal> {
    let (mut spec, mut draft) = (Fields::new("spec", release.value["spec"].clone()), release.draft());
    source::convert(release, sources, &mut spec, &mut draft)?;
    identity(release, &mut spec, &mut draft);
    for step in [behaviour, remediation, values, post_renderers, watching] {
        step(&mut spec, &mut draft);
    }
    draft.note_left(&spec);
    Ok(draft)
}
