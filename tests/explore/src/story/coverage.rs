//! Every field, choice and command is explored, or has a reason why it cannot matter.

use std::collections::BTreeSet;

use serde_json::Value;
use strum::IntoEnumIterator;

use super::{Generator, Published, Release, Site};
use crate::world::Verb;

const SIGNED: &str = "It only decides whether an archive is accepted, before anything is rendered or written";
const TRANSPORT: &str = "It only changes how the same archive is reached";
const LOCK_PLACE: &str = "It gives the same text as `inline`, through the reader that `valuesFrom` explores";
const STEP_DEFAULT: &str = "It is copied into each step's HelmChart, whose own field is explored";
const OFFLINE: &str = "It touches no cluster and no release";

/// A path stands for all below it.
const FIELDS_LEFT_OUT: [(&str, &str); 13] = [
    ("spec.chart.cosign", SIGNED),
    ("spec.chart.keyringRef", SIGNED),
    ("spec.chart.credentialHelper", TRANSPORT),
    ("spec.chart.insecureSkipTLSVerify", TRANSPORT),
    ("spec.chart.passCredentials", TRANSPORT),
    (
        "spec.bootstrap",
        "It only changes the pod's network and tolerations, and takes a cluster with no network",
    ),
    ("spec.postRenderers.imageLock.configMapRef", LOCK_PLACE),
    ("spec.postRenderers.imageLock.secretRef", LOCK_PLACE),
    ("spec.postRenderers.imageLock.path", LOCK_PLACE),
    ("pipeline.spec.deletionPolicy", STEP_DEFAULT),
    ("pipeline.spec.rbac", STEP_DEFAULT),
    ("pipeline.spec.serviceAccountName", STEP_DEFAULT),
    ("pipeline.spec.suspend", STEP_DEFAULT),
];
/// Kubernetes' own types, and values. What is inside them is not ours.
const PASSED_ON: [&str; 9] = [
    "helmValues",
    "rules",
    "affinity",
    "tolerations",
    "env",
    "resources",
    "imagePullSecrets",
    "files",
    "target",
];
const COMMANDS_LEFT_OUT: [(&str, &str); 6] = [
    ("import", OFFLINE),
    ("schema", OFFLINE),
    ("post-render", OFFLINE),
    ("bundle", OFFLINE),
    ("completions", OFFLINE),
    ("help", OFFLINE),
];

/// A step's fields and the defaults count as a HelmChart's, and a pipeline's `jobVars` as a step's.
fn normalized(path: &str) -> String {
    let path =
        path.replace("pipeline.spec.pipeline.", "spec.").replace("pipeline.spec.jobVars", "spec.jobVars");
    path.replace("pipeline.spec.defaults.", "spec.").replace("spec.export", "export")
}

fn schema_paths(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    let fields = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
    for (name, inner) in fields.into_iter().flatten() {
        let path = format!("{path}{name}");
        paths.insert(normalized(&path));
        let choices = inner["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        paths.extend(choices.map(|choice| normalized(&format!("{path}.{choice}"))));
        if !PASSED_ON.contains(&name.as_str()) {
            schema_paths(inner, &format!("{path}."), paths);
        }
    }
}

fn value_paths(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    paths.extend(value.as_str().map(|choice| normalized(&format!("{path}{choice}"))));
    for item in value.as_array().into_iter().flatten() {
        value_paths(item, path, paths);
    }
    for (name, inner) in value.as_object().into_iter().flatten() {
        paths.insert(normalized(&format!("{path}{name}")));
        value_paths(inner, &format!("{path}{name}."), paths);
    }
}

fn prefix(kind: &Value) -> &'static str {
    if kind == "HelmPipeline" { "pipeline." } else { "" }
}

fn generated_paths() -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for story in Generator::new(1).take(300).map(|draft| draft.story()) {
        let releases =
            Vec::from_iter(story.releases.iter().enumerate().map(|(slot, it)| Release::new(slot, it)));
        let text = String::new;
        let site = Site {
            story,
            namespace: "n".into(),
            number: 0,
            inline_password: text(),
            image: text(),
            image_by_digest: text(),
            runner_image: text(),
        };
        let specs = Vec::from_iter(releases.iter().map(|it| site.spec(it, &releases, &Published::default())));
        for manifest in site.manifests(&releases, &specs, 0) {
            value_paths(&manifest, prefix(&manifest["kind"]), &mut paths);
        }
    }
    paths
}

fn declared_paths() -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for definition in helm_job_api::crd::definitions() {
        let mut schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        schema["properties"].as_object_mut().unwrap().remove("status");
        schema_paths(&schema, prefix(&definition["spec"]["names"]["kind"]), &mut paths);
    }
    paths
}

/// What is neither covered nor left out, and what is left out though it is covered or does not exist.
fn gaps(all: &BTreeSet<String>, covered: &BTreeSet<String>, left_out: &[(&str, &str)]) -> Vec<String> {
    let is_left_out =
        |name: &str| left_out.iter().any(|(it, _)| name == *it || name.starts_with(&format!("{it}.")));
    let uncovered = all.difference(covered).filter(|name| !is_left_out(name));
    let stale = left_out.iter().filter(|(name, _)| !all.contains(*name) || covered.contains(*name));
    let uncovered = uncovered.map(|name| format!("{name} is not explored, and has no reason here"));
    uncovered.chain(stale.map(|(name, _)| format!("{name} needs no reason here"))).collect()
}

#[test]
fn every_field_is_generated_or_has_a_reason() {
    let (mut declared, generated) = (declared_paths(), generated_paths());
    assert_eq!(gaps(&declared, &generated, &FIELDS_LEFT_OUT), [""; 0]);
    declared.insert("spec.novel".into());
    assert_eq!(
        gaps(&declared, &generated, &FIELDS_LEFT_OUT),
        ["spec.novel is not explored, and has no reason here"]
    );
}

#[test]
fn every_command_is_run_or_has_a_reason() {
    let mut program = job_runner::command();
    program.build();
    let shown = program.get_subcommands().filter(|command| !command.is_hide_set());
    let commands = shown.map(|command| command.get_name().to_owned()).collect();
    let actions = [
        include_str!("../world/edits.rs"),
        include_str!("../world/delivery.rs"),
        include_str!("../world/rest.rs"),
    ];
    let is_run = |verb: &Verb| actions.concat().contains(&format!("Verb::{verb:?}"));
    let verbs = Verb::iter().filter(is_run).map(|verb| verb.to_string()).collect();
    assert_eq!(gaps(&commands, &verbs, &COMMANDS_LEFT_OUT), [""; 0]);
}

/// A condition or a column that no check judges is a finding wherever a story meets it.
#[test]
fn every_field_of_the_report_and_every_exit_code_is_judged() {
    use helm_job_api::{Outcome, Reason, Report};

    let judged = helm_job_promises::judged();
    let shown = format!("{:#?}", Report::new(Reason::Done, ""));
    let names = shown.lines().filter_map(|line| line.strip_prefix("    ")?.split_once(':'));
    let fields = names.map(|(name, _)| name.replace('_', "")).filter(|name| !name.starts_with(' '));
    assert_eq!(
        BTreeSet::from_iter(fields),
        judged.report_fields.iter().map(|it| it.to_lowercase()).collect()
    );

    let documented = include_str!("../../../../docs/reference/command-line.md").lines();
    let codes =
        documented.filter_map(|line| line.strip_prefix("| ")?.split_once(" |")?.0.parse::<i32>().ok());
    assert_eq!(Vec::from_iter(codes), judged.exit_codes);
    for outcome in [Outcome::Succeeded, Outcome::Failed, Outcome::Invalid, Outcome::Refused] {
        assert!(judged.exit_codes.contains(&outcome.exit_code().into()));
    }
}
