//! The runner's time and own memory at one and ten times a size: of values, objects, CRDs and Secrets.

use helm_job_tests::*;
use serde_json::{Value, json};

use crate::{
    Case,
    measure::{median, seconds_and_mib, verdict},
};

/// For ten times the size.
const TIME_TARGET: f64 = 12.0;
/// Of the memory beyond that of a run with next to no input, over the size of the input.
const MEMORY_TARGET: f64 = 25.0;

pub fn cases() -> Vec<Case> {
    vec![
        Case { name: "growth-values", run: values },
        Case { name: "growth-objects", run: objects },
        Case { name: "growth-crds", run: crds },
        Case { name: "growth-secrets", run: secrets },
    ]
}

struct Sample {
    input_mib: f64,
    seconds: f64,
    mib: f64,
}

/// Medians of three runs. `input` is the text that the runner reads.
fn sample(input: &str, command: impl Fn(usize) -> Cmd) -> Sample {
    let (times, sizes) = (0..3).map(|round| seconds_and_mib(command(round))).unzip();
    Sample { input_mib: input.len() as f64 / f64::from(1 << 20), seconds: median(times), mib: median(sizes) }
}

fn growth(what: &str, usual: usize, measure: impl Fn(usize) -> Sample) -> Vec<String> {
    let [least, one, ten] = [1, usual, usual * 10].map(measure);
    let (time, memory) = (ten.seconds / one.seconds, (ten.mib - least.mib) / ten.input_mib);
    let line = |count, sample: &Sample| {
        format!("{count} {what}, {:.2} MiB: {:.2} s, {:.1} MiB", sample.input_mib, sample.seconds, sample.mib)
    };
    vec![
        line(1, &least),
        line(usual, &one),
        line(usual * 10, &ten),
        format!("  {time:.1}x the time; target {TIME_TARGET}x {}", verdict(time, TIME_TARGET)),
        format!(
            "  {memory:.1}x the input in memory; target {MEMORY_TARGET}x {}",
            verdict(memory, MEMORY_TARGET)
        ),
    ]
}

/// Small maps, which cost the most as a tree.
fn values() -> Vec<String> {
    let ns = Namespace::absent();
    let chart = ns.file("chart.tgz", Chart::empty("empty").archive());
    growth("entries of values", 20_000, |count| {
        let entry = |number| format!("host{number}:\n  port: {number}\n  rules:\n  - {{a: 1}}\n  - b: x\n");
        let text: String = (0..count).map(entry).collect();
        let file = ns.file("values.yaml", &text);
        sample(&text, |_| ns.job_runner(Helm::V4, &["template", "app", &chart, "--values", &file]))
    })
}

/// An upgrade in which every object changes. `object` makes one from its number and a mark of the round.
fn upgrades(what: &str, usual: usize, verb: &str, object: fn(usize, usize) -> Value) -> Vec<String> {
    growth(what, usual, |count| {
        let ns = Namespace::restricted();
        let manifests = |round| -> String {
            (0..count)
                .map(|number| format!("---\n{}", serde_saphyr::to_string(&object(number, round)).unwrap()))
                .collect()
        };
        let run = |verb, round| {
            let chart =
                ns.file("chart.tgz", Chart::empty("many").template("all", manifests(round)).archive());
            ns.job_runner(Helm::V4, &[verb, "app", &chart, "--wait=false"])
        };
        run("apply", 0).ok();
        let sample = sample(&manifests(0), |round| run(verb, round + 1));
        cmd("kubectl", &["delete", "crds", "--selector=bench=growth"]).ok();
        sample
    })
}

fn objects() -> Vec<String> {
    upgrades("changed Deployments", 50, "apply", |number, round| {
        let mut web =
            yaml(&deployment(&format!("web{number}"), &format!("registry.example.com/web:{round}"), "serve"));
        let variable =
            |index| json!({"name": format!("SETTING_{index}"), "value": "one of the application's settings"});
        web["spec"]["template"]["spec"]["containers"][0]["env"] = (0..30).map(variable).collect();
        web["spec"]["replicas"] = 0.into();
        web
    })
}

/// Among the templates, each with 500 fields.
fn crds() -> Vec<String> {
    upgrades("changed CRDs", 3, "apply", |number, round| {
        let field = |index| {
            (
                format!("field{index}"),
                json!({"type": "string", "description": format!("What this field is for, in version {round}.")}),
            )
        };
        let schema = json!({"type": "object", "properties": Value::from_iter((0..500).map(field))});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("k{number}s.growth.test"), "labels": {"bench": "growth"}},
            "spec": {
                "group": "growth.test", "scope": "Namespaced", "names": {"kind": format!("K{number}"), "plural": format!("k{number}s")},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        })
    })
}

/// `plan` masks every string of every object with every Secret's values.
fn secrets() -> Vec<String> {
    upgrades("changed Secrets", 100, "plan", |number, round| {
        let key = |index| (format!("key{index}"), sha256(format!("{number} {round} {index}").as_bytes()));
        let data = Value::from_iter((0..5).map(key));
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{number}")}, "stringData": data})
    })
}
