//! One series of runs, for the fake runner and the real one.

use helm_job_api::status::Action;
use helm_job_simulate::{
    runner::{Releases, Run},
    store::text,
};

use super::*;

/// It obeys `outcome` as the fake runner's chart does.
fn chart() -> Chart {
    let template = r#"
{{- if eq (toString .Values.outcome) "invalid" }}{{ fail "invalid" }}{{ end }}
{{- if eq (toString .Values.outcome) "unready" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: unready}
spec:
  selector: {matchLabels: {app: unready}}
  template:
    metadata: {labels: {app: unready}}
    spec: {nodeSelector: {no-such: node}, containers: [{name: a, image: a}]}
{{- end }}
"#;
    Chart::settings("web").template("outcome", template)
}

/// The name of a HelmChart, the action, and fields for its spec. `force` and `predecessor` are told to the run instead.
fn series() -> Vec<(&'static str, Action, Value)> {
    let manual = json!({"approval": "Manual", "helmValues": {"edit": 1}});
    let unready = json!({"helmValues": {"outcome": "unready"}, "timeout": "2s"});
    let mut rolls_back = unready.clone();
    rolls_back["onFailure"] = json!("Rollback");
    vec![
        ("a", Action::Uninstall, json!({})),
        ("a", Action::Apply, json!({})),
        ("a", Action::Rollback, json!({})),
        ("a", Action::Apply, json!({})),
        ("a", Action::Apply, json!({"force": true})),
        ("a", Action::Check, json!({})),
        ("b", Action::Apply, json!({})),
        ("b", Action::Uninstall, json!({})),
        ("a", Action::Apply, json!({"helmValues": {"outcome": "invalid"}})),
        ("a", Action::Apply, json!({"valuesFrom": [{"secretRef": {"name": "absent"}}]})),
        ("a", Action::Apply, manual.clone()),
        ("a", Action::Apply, manual),
        ("a", Action::Apply, rolls_back),
        ("a", Action::Check, json!({})),
        ("a", Action::Apply, unready),
        ("a", Action::Rollback, json!({})),
        ("b", Action::Rollback, json!({})),
        ("a", Action::Apply, json!({})),
        ("b", Action::Apply, json!({"predecessor": "a"})),
        ("b", Action::Uninstall, json!({"preUninstall": "exit 1"})),
        ("b", Action::Uninstall, json!({})),
    ]
}

/// Plays the series. `run` gives a run's report, and then the labels of the release's records.
fn play(
    ns: &Namespace,
    source: &Value,
    mut run: impl FnMut(&Value, Value) -> (Value, Vec<Value>),
) -> Vec<String> {
    let mut plan = Value::Null;
    let mut notes = Vec::new();
    for (name, action, mut changes) in series() {
        let what = format!("{action} {name} {changes}");
        let changes = changes.as_object_mut().unwrap();
        let is_forced = changes.remove("force").is_some();
        let predecessors =
            Vec::from_iter(changes.remove("predecessor").map(|it| format!("{}/{}", ns.name, text(&it))));
        // A plan is approved for the run that follows it.
        let approval = (!plan.is_null()).then(|| json!({"plan": plan}));
        let request = json!({"uid": name, "action": action, "forced": is_forced, "predecessors": predecessors, "approval": approval});
        let mut spec = json!({"chart": source, "release": {"name": "web"}, "timeout": "60s", "serviceAccountName": "deployer"});
        spec.as_object_mut().unwrap().append(changes);
        let mut input = helm_chart(name, spec);
        input["metadata"]["namespace"] = json!(ns.name);
        let (report, records) = run(&input, request);
        plan = report["plan"].clone();
        let record = |labels: &Value| {
            let is_completed =
                text(&labels[format!("{GROUP}/inputs")]).split('-').next() == labels["version"].as_str();
            json!([labels["version"], labels["status"], labels[format!("{GROUP}/owner")], is_completed])
        };
        let found = json!({
            "outcome": report["outcome"], "reason": report["reason"], "retryable": report["retryable"],
            "revision": report["release"]["revision"], "version": report["chart"]["version"],
            "deployed": report["deployed"]["revision"], "contents": report["contents"]["revision"], "back": report["rolledBackTo"],
            "plan": !plan.is_null(), "drift": report["drift"]["corrected"], "healthy": report["health"]["healthy"],
            "records": Vec::from_iter(records.iter().map(record)),
        });
        notes.push(format!("{what}: {found}"));
    }
    notes
}

fn fake(ns: &Namespace, source: &Value) -> Vec<String> {
    let mut store = store_with(&ns.name);
    let mut releases = Releases::default();
    store.create(&Kind::ServiceAccount.key(&ns.name, "deployer"), json!({})).unwrap();
    store.create(&Kind::HelmChart.key(&ns.name, "a"), json!({})).unwrap();
    play(ns, source, |input, request| {
        let key = Kind::Secret.key(&ns.name, &format!("input-{}", releases.deeds.len()));
        let data = json!({"helmchart.json": input.to_string(), "request.json": request.to_string()});
        let input = store.create(&key, json!({"stringData": data})).unwrap();
        let mut run = Run::new(0, &input, "deployer", store.now);
        while let Some(due) = run.due() {
            store.now = due;
            run.step(&mut store, &mut releases);
        }
        let records = run.declared().release().records(&store);
        (
            json!(run.report),
            records.iter().map(|record| record.0.json["metadata"]["labels"].clone()).collect(),
        )
    })
}

fn real(ns: &Namespace, source: &Value) -> Vec<String> {
    // An owner that does not exist has no claim to its release.
    ns.create_chart("a", json!({"chart": source, "suspend": true}));
    play(ns, source, |input, request| {
        let report = ns.file("report.json", "");
        let output = ns.run_request(Helm::V4, request, input).args(&["--report", &report]).run();
        let report = serde_json::from_str(&std::fs::read_to_string(report).unwrap());
        let records = ns.list("secrets").into_iter().filter(|secret| secret["type"] == "helm.sh/release.v1");
        let labels = records.map(|mut record| record["metadata"]["labels"].take()).collect();
        (report.unwrap_or_else(|_| panic!("no report:\n{output}")), labels)
    })
}

#[test]
fn reports_and_records() {
    let ns = Namespace::restricted();
    let repository = Server::start();
    let chart = chart();
    let mut source = repository.publish(&chart);
    source["version"] = chart.metadata["version"].clone();
    assert_same(&fake(&ns, &source), &real(&ns, &source));
}
