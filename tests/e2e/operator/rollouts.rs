//! Roll-outs: `forEach`, soaks, promotion and windows. The simulator's `pitfalls.rs` has the cases that need a clock.

use jiff::{SignedDuration, Timestamp};

use super::{
    other_cluster::{OtherCluster, TOKEN},
    *,
};
use crate::runner::fixtures::secret;

fn labelled(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}

fn step<'a>(pipeline: &'a Value, name: &str) -> &'a Value {
    pipeline["status"]["steps"].as_array().unwrap().iter().find(|step| step["name"] == name).unwrap()
}

impl Scene {
    /// Waits until the pipeline `fleet` gives this reason.
    fn await_fleet(&self, reason: &str) -> Value {
        let get = || self.ns.object("helmpipelines", "fleet");
        let has_it = |pipeline: &Value| condition(pipeline, "Ready")["reason"] == reason;
        poll(std::time::Duration::from_secs(120), || Some(get()).filter(has_it))
            .unwrap_or_else(|| panic!("gave up waiting for {reason}: {:#}", get()["status"]))
    }

    fn edit_defaults(&self, changes: Value) {
        self.ns.patch("helmpipelines", "fleet", json!({"spec": {"defaults": changes}}));
    }
}

#[test]
fn a_bad_version_halts_in_its_wave_and_a_good_one_reaches_all_three_on_two_api_servers() {
    let (_operator, scene, other) = (shared_operator(), Scene::new(), OtherCluster::start());
    let ns = &scene.ns;
    let failing = "{{ if eq .Values.member.name `home` }}{{ fail `this site has no GPU` }}{{ end }}";
    scene.repository.publish(&Chart::settings("settings").version("1.1.0").template("gpu", failing));
    scene.repository.publish(&Chart::settings("settings").version("1.2.0"));
    ns.apply(labelled(other.secret("edge", TOKEN), json!({"fleet": "yes", "canary": "yes"})));
    let home = json!({"value": admin_kubeconfig().to_string(), "own": "greeting: at home"});
    ns.apply(labelled(secret("home", home), json!({"fleet": "yes"})));
    let wave = |name: &str, label: &str| {
        let clusters = json!({"matchLabels": {label: "yes"}});
        json!({"name": name, "release": {"name": name}, "forEach": {"clusters": clusters, "valuesPath": "member", "valuesKey": "own"}})
    };
    let mut steps = [wave("canary", "canary"), wave("early", "fleet"), wave("prod", "fleet")];
    steps[1]["healthyFor"] = "3s".into();
    (steps[1]["promoteFrom"], steps[2]["promoteFrom"]) = ("canary".into(), "early".into());
    // Only a promotion can give these two a chart.
    steps[1..].iter_mut().for_each(|step| step["chart"] = json!({"version": "9.9.9"}));
    let mut defaults = json!({"chart": scene.chart, "release": {"createNamespace": true}, "retries": 0});
    defaults["chart"]["version"] = "1.0.0".into();
    ns.apply(helm_pipeline("fleet", json!({"defaults": defaults, "pipeline": steps})));
    let versions = || {
        let path = "jsonpath={.data.version}";
        let at_edge = |name| other.kubectl(&["get", "configmap", name, "-n", &ns.name, "-o", path]).ok();
        let at_home = |name| ns.kubectl(&["get", "configmap", name, "-o", path]).ok();
        [at_edge("canary"), at_edge("early"), at_home("early"), at_edge("prod"), at_home("prod")]
    };
    let pipeline = ns.await_pipeline_ready("fleet");
    assert_eq!(versions(), ["1.0.0"; 5]);
    assert_eq!(
        step(&pipeline, "prod")["members"],
        json!({"total": 2, "updated": 2, "ready": 2, "failed": 0, "left": 0})
    );
    assert_eq!(scene.greeting("prod"), "at home");

    scene.edit_defaults(json!({"chart": {"version": "1.1.0"}}));
    let pipeline = scene.await_fleet("RolloutHalted");
    assert_contains!(
        ready_message(&pipeline),
        "step `early`",
        "`home`: RenderFailed",
        "this site has no GPU"
    );
    assert_eq!(versions(), ["1.1.0", "1.1.0", "1.0.0", "1.0.0", "1.0.0"]);
    let shown = scene.cli(&["status", "hpipe/fleet"]).run().stdout;
    assert_contains!(shown, "RolloutHalted", "home", "waiting for step `early`");

    scene.edit_defaults(json!({"chart": {"version": "1.2.0"}}));
    ns.await_pipeline_ready("fleet");
    assert_eq!(versions(), ["1.2.0"; 5]);
    assert_eq!(ns.revisions("prod").len(), 2, "prod never had the bad version");
    let digest = |name: &str| {
        ns.object("helmcharts", &format!("{name}.{}.edge", ns.name))["status"]["chart"]["digest"].take()
    };
    assert_eq!(digest("prod"), digest("canary"));

    scene.cli(&["rollback", "hpipe/fleet/prod"]).ok();
    assert_eq!(versions(), ["1.2.0", "1.2.0", "1.2.0", "1.0.0", "1.0.0"]);
    scene.cli(&["resume", "hpipe/fleet/prod"]).ok();
    assert_eq!(versions(), ["1.2.0"; 5]);

    // A roll-out that has failed before any revision leaves nothing to undo.
    scene.edit_defaults(json!({"chart": {"version": "1.3.0"}}));
    scene.await_fleet("RolloutHalted");
    assert_contains!(
        scene.cli(&["rollback", "hpipe/fleet/canary"]).run().exits(2).stderr,
        "has upgraded no member"
    );
    assert_eq!(versions(), ["1.2.0"; 5]);

    ns.kubectl(&["delete", "hpipe", "fleet", "--timeout=2m"]).ok();
    assert!(ns.revisions("prod").is_empty());
    assert_eq!(other.helm(&["list", "--all-namespaces", "--short"]).ok(), "");
}

#[test]
fn one_diff_and_one_approval_cover_a_steps_namespaces_and_one_that_leaves_keeps_its_release() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    let sites = [(); 3].map(|()| Namespace::restricted());
    let label = |site: &Namespace, labels: Value| {
        let patch = json!({"metadata": {"labels": labels}});
        request("PATCH", &format!("/api/v1/namespaces/{}", site.name), Some(&patch)).unwrap();
    };
    sites.iter().for_each(|site| label(site, json!({"fleet": ns.name})));
    let for_each = json!({"namespaces": {"matchLabels": {"fleet": ns.name}}, "maxParallel": 2});
    let defaults = json!({"chart": scene.chart, "release": {"name": "agent"}});
    ns.apply(helm_pipeline(
        "fleet",
        json!({"defaults": defaults, "pipeline": [{"name": "all", "forEach": for_each}]}),
    ));
    assert_contains!(ready_message(&scene.await_fleet("NotTrusted")), "spec.pipeline[0].forEach.namespaces");
    assert!(ns.list("helmcharts").is_empty());
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    scene.await_fleet("Done");
    let greetings =
        || sites.each_ref().map(|site| site.object("configmaps", "agent")["data"]["greeting"].take());

    scene.edit_defaults(json!({"approval": "Manual", "helmValues": {"greeting": "second"}}));
    let first_plan = step(&scene.await_fleet("AwaitingApproval"), "all")["plan"].as_str().unwrap().to_owned();
    let diff = scene.cli(&["diff", "hpipe/fleet/all"]).ok();
    assert_eq!(diff.matches("greeting: second").count(), 1, "identical diffs are shown once:\n{diff}");
    sites.iter().for_each(|site| assert_contains!(diff, site.name));
    assert_eq!(greetings(), ["hello"; 3]);

    // The id stands for exactly the plans that were shown.
    label(&sites[2], json!({"fleet": null}));
    wait_until("the plan of two members", || {
        let plan = step(&ns.object("helmpipelines", "fleet"), "all")["plan"].clone();
        plan.is_string() && plan != first_plan
    });
    let refused = scene.cli(&["approve", "hpipe/fleet/all", "--id", &first_plan]).run();
    assert_ne!(refused.code, 0);
    assert_contains!(refused.stderr, first_plan);
    assert_eq!(greetings(), ["hello"; 3]);
    let plan = step(&ns.object("helmpipelines", "fleet"), "all")["plan"].as_str().unwrap().to_owned();
    scene.cli(&["approve", "hpipe/fleet/all", "--id", &plan]).ok();
    assert_eq!(greetings(), ["second", "second", "hello"]);
    let pipeline = ns.await_pipeline_ready("fleet");
    assert_eq!(step(&pipeline, "all")["members"]["left"], 1);
    assert_contains!(ready_message(&pipeline), "left installed", sites[2].name);
    assert_contains!(scene.cli(&["status", "hpipe/fleet"]).ok(), sites[2].name);

    let mut pruning = pipeline["spec"]["pipeline"].clone();
    pruning[0]["forEach"]["prune"] = true.into();
    ns.patch("helmpipelines", "fleet", json!({"spec": {"pipeline": pruning}}));
    let leaving = format!("agent.{}", sites[2].name);
    let plan = ns.await_reason(&leaving, "AwaitingApproval")["status"]["plan"]["id"].take();
    scene.cli(&["approve", &leaving, "--id", plan.as_str().unwrap()]).ok();
    ns.await_gone(&leaving);
    assert_eq!(sites.each_ref().map(|site| site.revisions("agent").len()), [2, 2, 0]);
    ns.kubectl(&["delete", "hpipe", "fleet", "--timeout=2m"]).ok();
}

#[test]
fn a_helmchart_takes_the_digest_that_has_soaked_and_now_is_the_way_past_a_soak_or_a_window() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let version = |release| ns.object("configmaps", release)["data"]["version"].take();
    let pinned = |version: &str| json!({"chart": {"version": version}});
    scene.install("staging", json!({}));
    scene.create(
        "prod",
        json!({"dependsOn": [{"name": "staging", "healthyFor": "1h", "promote": true}], "retries": 0}),
    );
    scene.repository.publish(&Chart::settings("settings").version("2.0.0"));
    let waiting = ns.await_reason("prod", "Soaking");
    assert_contains!(ready_message(&waiting), "waiting until 20", "staging", "--now");
    assert_eq!(
        [&condition(&waiting, "Reconciling")["status"], &json!(ns.runs("prod"))],
        [&json!("True"), &json!(0)]
    );
    scene.cli(&["reconcile", "prod", "--now"]).ok();
    assert_eq!(version("prod"), "1.0.0");
    ns.await_event("prod", "WaitsSkipped");
    assert_eq!(ns.object("helmcharts", "prod")["status"]["history"][0]["skippedWaits"], true);

    // The request was for that one run. Meanwhile someone publishes other content as the version that soaks.
    ns.edit_chart("staging", pinned("2.0.0"));
    ns.await_revision("staging", 2);
    ns.await_reason("prod", "Soaking");
    scene.repository.publish(&Chart::settings("settings").version("2.0.0").file("more", "never tried"));
    ns.edit_chart("prod", json!({"dependsOn": [{"name": "staging", "healthyFor": "1s", "promote": true}]}));
    ns.await_stalled("prod", "VerificationFailed");
    assert_eq!(version("prod"), "1.0.0");

    let now = Timestamp::now();
    let freeze = json!({"kind": "Deny", "from": now, "until": now + SignedDuration::from_hours(1), "reason": "a sale"});
    scene.repository.publish(&Chart::settings("settings").version("3.0.0"));
    ns.edit_chart("staging", json!({"chart": {"version": "3.0.0"}, "windows": [freeze]}));
    assert_contains!(ready_message(&ns.await_reason("staging", "OutsideWindow")), "a sale", "--now");
    assert_eq!(scene.cli(&["reconcile", "staging"]).run().code, 3);
    assert_eq!(version("staging"), "2.0.0");
    scene.cli(&["reconcile", "staging", "--now"]).ok();
    wait_until("the promotion", || version("prod") == "3.0.0");
    scene.cli(&["rollback", "staging"]).ok();
    assert_eq!(version("staging"), "2.0.0", "a rollback waits for no window");
}

#[test]
fn a_steps_rollback_never_undoes_the_rollout_before_one_that_made_no_revision() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let home = secret("home", json!({"value": admin_kubeconfig().to_string()}));
    scene.ns.apply(labelled(home, json!({"fleet": "yes"})));
    let sites = json!({"name": "sites", "forEach": {"clusters": {"matchLabels": {"fleet": "yes"}}}});
    let defaults = json!({"chart": scene.chart, "release": {"name": "web"}});
    scene.ns.apply(helm_pipeline("fleet", json!({"defaults": defaults, "pipeline": [sites]})));
    scene.ns.await_pipeline_ready("fleet");
    scene.edit_defaults(json!({"helmValues": {"greeting": "second"}}));
    scene.ns.await_pipeline_ready("fleet");
    scene.edit_defaults(json!({"preInstall": format!("{GATE}\nexit 1")}));
    scene.await_gate();
    let rollback = scene.cli(&["rollback", "hpipe/fleet/sites"]).spawn();
    wait_until("the request to be taken", || rollback.stderr_so_far().contains("the operator is rolling"));
    scene.open_gate();
    assert_contains!(rollback.wait().exits(0).stderr, "has made no revision", "still at revision 2");
    let again = scene.cli(&["rollback", "hpipe/fleet/sites"]).run().exits(2);
    assert_contains!(again.stderr, "has upgraded no member");
    assert_eq!(scene.ns.revisions("web"), ["superseded", "deployed"]);
}

#[test]
fn a_bad_field_of_a_rollout_is_named_and_changes_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let window = |schedule, zone| json!({"windows": [{"kind": "Allow", "schedule": schedule, "duration": "1h", "timeZone": zone}]});
    let selecting = |selector| json!({"forEach": {"clusters": selector}});
    for (mut second, field) in [
        (selecting(json!({"matchExpressions": [{"key": "ring", "operator": "Like"}]})), "forEach.clusters"),
        (selecting(json!({"matchLabels": {"no spaces": "a"}})), "forEach.clusters"),
        (selecting(json!({})), "forEach.clusters"),
        (window("0 25 * * *", "UTC"), "windows[0].schedule"),
        (window("0 9 * * *", "Europe/Berln"), "windows[0].timeZone"),
        (json!({"promoteFrom": "third"}), "promoteFrom"),
    ] {
        second["release"] = json!({"name": "b"});
        let pipeline = scene.pipeline_named("fleet", &[json!({"release": {"name": "a"}}), second]);
        assert_contains!(ns.run_manifest(Helm::V4, "apply", &pipeline).run().exits(2).stderr, field);
        ns.apply(pipeline);
        let refused = ns.await_pipeline_settled("fleet");
        assert_eq!(condition(&refused, "Stalled")["reason"], "InvalidSpec");
        assert_contains!(ready_message(&refused), field);
        assert!(ns.list("helmcharts").is_empty() && ns.revisions("a").is_empty());
    }
}
