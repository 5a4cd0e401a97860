//! Roll-outs on the command line.

use helm_job_tests::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// A canary namespace and two more, and a repository whose version 1.1.0 fails in the first of those.
struct Fleet {
    ns: Namespace,
    sites: [Namespace; 3],
    chart: Value,
    _repository: Server,
}

impl Fleet {
    fn new() -> Self {
        let (ns, repository) = (Namespace::restricted(), Server::start());
        let mut sites = [(); 3].map(|()| Namespace::restricted());
        sites.sort_by(|one, other| one.name.cmp(&other.name));
        let failing = format!(
            "{{{{ if eq .Release.Namespace `{}` }}}}{{{{ fail `no GPU` }}}}{{{{ end }}}}",
            sites[1].name
        );
        repository.publish(&Chart::settings("agent").version("1.1.0").template("gpu", failing));
        repository.publish(&Chart::settings("agent").version("1.2.0"));
        let fleet =
            Self { chart: repository.publish(&Chart::settings("agent")), ns, sites, _repository: repository };
        for (index, ring) in ["canary", "prod", "prod"].into_iter().enumerate() {
            fleet.label(index, Some(ring));
        }
        fleet
    }

    fn label(&self, index: usize, ring: Option<&str>) {
        let patch = json!({"metadata": {"labels": {&self.ns.name: ring}}});
        request("PATCH", &format!("/api/v1/namespaces/{}", self.sites[index].name), Some(&patch)).unwrap();
    }

    /// `prod` has more fields for the second step.
    fn run(&self, verb: &str, version: &str, mut prod: Value, more: &[&str]) -> Output {
        let ring = |ring: &str| json!({"matchLabels": {&self.ns.name: ring}});
        (prod["name"], prod["promoteFrom"]) = ("prod".into(), "canary".into());
        prod["forEach"]["namespaces"] = ring("prod");
        let canary = json!({"name": "canary", "chart": {"version": version}, "forEach": {"namespaces": ring("canary")}});
        let defaults = json!({"chart": self.chart, "release": {"name": "agent"}});
        let pipeline = helm_pipeline("fleet", json!({"defaults": defaults, "pipeline": [canary, prod]}));
        self.ns.job_runner(Helm::V4, &[verb, "-f", "-"]).args(more).stdin(pipeline.to_string()).run()
    }

    fn versions(&self) -> [Value; 3] {
        self.sites
            .each_ref()
            .map(|site| site.get("configmaps", "agent").unwrap_or_default()["data"]["version"].take())
    }
}

#[test]
fn apply_stops_at_a_soak_or_a_window_and_says_until_when() {
    let fleet = Fleet::new();
    let soaking = || json!({"healthyFor": "1h"});
    let plan = fleet.run("plan", "1.0.0", soaking(), &[]).exits(0);
    fleet.sites.iter().for_each(|site| assert_contains!(plan.stdout, site.name));
    assert_eq!(fleet.versions(), [Value::Null, Value::Null, Value::Null]);

    let stopped = fleet.run("apply", "1.0.0", soaking(), &[]).exits(3);
    assert_contains!(stopped.stderr, "until 20", "healthy for 1h", "--now");
    assert_eq!(fleet.versions(), [json!("1.0.0"), Value::Null, Value::Null]);
    let correcting = json!({"healthyFor": "1h", "interval": "1m", "drift": {"mode": "Correct"}});
    assert_contains!(fleet.run("check", "1.0.0", correcting.clone(), &[]).stderr, "a check promotes nothing");
    assert_eq!(fleet.versions(), [json!("1.0.0"), Value::Null, Value::Null]);
    let rendered = fleet.run("template", "1.2.0", json!({}), &[]).exits(0).stdout;
    assert_eq!(rendered.matches(r#"version: "1.2.0""#).count(), 3, "{rendered}");
    fleet.run("apply", "1.0.0", soaking(), &["--now"]).exits(0);
    assert_eq!(fleet.versions(), ["1.0.0"; 3]);
    // What has nothing to change has nothing to wait for.
    fleet.run("apply", "1.0.0", soaking(), &[]).exits(0);

    // A correction waits for nothing, and a check slips no change in with one.
    let greeting = || fleet.sites[1].object("configmaps", "agent")["data"]["greeting"].take();
    let (declared, by_hand) = (greeting(), Chart::settings("agent").folder(&fleet.ns));
    fleet.sites[1].helm(Helm::V4, &["upgrade", "agent", &by_hand, "--set", "greeting=by-hand"]).ok();
    for (field, value) in [("helmValues", json!({"greeting": "edited"})), ("serverSide", json!(false))] {
        let mut edited = correcting.clone();
        edited[field] = value;
        assert_contains!(fleet.run("check", "1.0.0", edited, &[]).stderr, "a check promotes nothing");
        assert_eq!(greeting(), "by-hand");
    }
    fleet.run("check", "1.0.0", correcting, &[]);
    assert_eq!((greeting(), fleet.versions()), (declared, ["1.0.0"; 3].map(Value::from)));

    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let until = now + SignedDuration::from_hours(1);
    let frozen = json!({"windows": [{"kind": "Deny", "from": now, "until": until}]});
    assert_contains!(fleet.run("apply", "1.2.0", frozen, &[]).exits(3).stderr, until.to_string());
    assert_eq!(fleet.versions(), ["1.2.0", "1.0.0", "1.0.0"]);
    wait_until("a short soak to end", || {
        fleet.run("apply", "1.2.0", json!({"healthyFor": "2s"}), &[]).code == 0
    });
    assert_eq!(fleet.versions(), ["1.2.0"; 3]);
}

#[test]
fn apply_halts_past_max_failed_and_keeps_a_member_that_has_left_unless_its_step_prunes() {
    let fleet = Fleet::new();
    let in_set = ["--inventory", "fleet", "--prune"];
    fleet.run("apply", "1.0.0", json!({}), &in_set).exits(0);
    assert_contains!(
        fleet.run("apply", "1.1.0", json!({}), &in_set).exits(1).stderr,
        "no GPU",
        "too many members of step `prod`"
    );
    assert_eq!(fleet.versions(), ["1.1.0", "1.0.0", "1.0.0"]);
    fleet.run("apply", "1.1.0", json!({"forEach": {"maxFailed": 1}}), &in_set).exits(1);
    assert_eq!(fleet.versions(), ["1.1.0", "1.0.0", "1.1.0"]);

    fleet.label(2, None);
    assert_contains!(fleet.run("apply", "1.2.0", json!({}), &in_set).exits(0).stderr, fleet.sites[2].name);
    assert_eq!(fleet.versions(), ["1.2.0", "1.2.0", "1.1.0"]);
    let frozen =
        json!({"forEach": {"prune": true}, "windows": [{"kind": "Deny", "from": "2020-01-01T00:00:00Z"}]});
    assert_contains!(fleet.run("apply", "1.2.0", frozen, &in_set).exits(3).stderr, "windows[0] denies it");
    assert_eq!(fleet.versions(), ["1.2.0", "1.2.0", "1.1.0"]);
    let pruning = || json!({"forEach": {"prune": true}});
    assert_contains!(
        fleet.run("plan", "1.2.0", pruning(), &in_set).exits(0).stdout,
        "no longer a member of a step"
    );
    fleet.run("apply", "1.2.0", pruning(), &in_set).exits(0);
    assert_eq!(fleet.versions(), [json!("1.2.0"), json!("1.2.0"), Value::Null]);
}

#[test]
fn a_check_inside_a_freeze_deploys_nothing_new_from_a_post_renderer() {
    let (ns, repository) = (Namespace::restricted(), Server::start());
    let chart = Chart::settings("agent");
    let program = ["sed", "-f", &ns.file("edit.sed", "s/declared/old/")].map(String::from);
    let mut spec = json!({
        "chart": repository.publish(&chart),
        "helmValues": {"greeting": "declared"},
        "postRenderers": [{"exec": {"command": program}}],
        "drift": {"mode": "Correct"},
    });
    let run = |verb: &str, spec: &Value| {
        let manifest = helm_chart("agent", spec.clone()).to_string();
        ns.job_runner(Helm::V4, &[verb, "-f", "-"]).stdin(manifest).run()
    };
    let greeting = || ns.object("configmaps", "agent")["data"]["greeting"].take();
    run("apply", &spec).exits(0);
    spec["windows"] =
        json!([{"kind": "Deny", "from": "2020-01-01T00:00:00Z", "until": "2999-01-01T00:00:00Z"}]);
    ns.helm(Helm::V4, &["upgrade", "agent", &chart.folder(&ns), "--set", "greeting=by-hand"]).ok();

    ns.file("edit.sed", "s/declared/new/");
    assert_contains!(run("check", &spec).exits(3).stderr, "is left as it is");
    assert_eq!(greeting(), "by-hand");
    ns.file("edit.sed", "s/declared/old/");
    run("check", &spec).exits(0);
    assert_eq!(greeting(), "old");
}
