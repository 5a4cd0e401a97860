//! `Upgraded` means that the cluster holds what `plan` showed, and `check` sees when it no longer does.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    objects_follow_the_chart_after_their_api_version_is_removed,
    hand_edits_and_dropped_keys_give_way_to_the_chart,
    an_object_can_change_its_role,
    a_variable_that_was_set_twice_is_set_once,
    a_plan_after_a_failed_upgrade_compares_with_what_is_there,
    check_finds_a_deleted_crd_and_puts_it_back,
    check_works_on_what_helm_could_install_and_names_what_it_cannot_judge,
);

fn objects_follow_the_chart_after_their_api_version_is_removed(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    let (only_v1, mut both) = (kind.crd(&["a"]), kind.crd(&["a"]));
    let beta = merged(both["spec"]["versions"][0].clone(), json!({"name": "v1beta1", "storage": false}));
    both["spec"]["versions"].as_array_mut().unwrap().push(beta);
    stage.ns.apply(both);
    let is_served = || request("GET", &format!("/apis/{}/v1beta1", kind.group), None).is_ok();
    wait_until("the old version", is_served);
    let old = ["stays", "dropped"].map(|name| kind.widget(name, "{a: old}").replace("/v1\n", "/v1beta1\n"));
    stage.apply(&Chart::empty("demo").template("w", old.join("---\n")), json!({}), 0, "Installed");
    let uid = stage.uid(&kind.resource(), "stays");

    stage.ns.apply(only_v1);
    wait_until("the old version to go", || !is_served());
    let chart = Chart::empty("demo").template("w", kind.widget("stays", "{a: new}"));
    let plan = stage.command("plan", &chart, json!({})).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["delete Widget", "update Widget"]);
    stage.apply(&chart, json!({}), 0, "Upgraded");
    let [stays] = &stage.ns.list(&kind.resource())[..] else { panic!("`dropped` is still there") };
    assert_eq!((&stays["metadata"]["uid"], &stays["spec"]["a"]), (&uid, &json!("new")));
}

fn hand_edits_and_dropped_keys_give_way_to_the_chart(stage: &Stage) {
    let (ns, kind) = (&stage.ns, Widgets::new(&stage.ns, "a"));
    let mut web = yaml(&deployment("web", &busybox(), "true"));
    web["spec"]["replicas"] = 0.into();
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "20Mi"}});
    let chart = |keys: Value| {
        Chart::empty("demo")
            .file("crds/w.yaml", kind.crd_yaml(&["a"]))
            .template("w", kind.widget("w", "{a: chart}"))
            .template("web", serde_saphyr::to_string(&web).unwrap())
            .template("login", serde_saphyr::to_string(&secret("login", keys)).unwrap())
    };
    stage.apply(&chart(json!({"stays": "one", "dropped": "two"})), json!({}), 0, "Installed");
    ns.patch(&kind.resource(), "w", json!({"spec": {"a": "by hand"}}));
    ns.kubectl(&["set", "resources", "deployment/web", "--limits=memory=100Mi", "--requests=memory=50Mi"])
        .ok();

    let next = chart(json!({"stays": "one"}));
    let plan = stage.command("plan", &next, json!({})).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["update Deployment", "update Secret", "update Widget"]);
    stage.apply(&next, json!({}), 0, "Upgraded");
    assert_eq!(ns.object(&kind.resource(), "w")["spec"]["a"], "chart");
    assert_eq!(ns.object("secrets", "login")["data"], json!({"stays": "b25l"}));
    let resources =
        ns.object("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["resources"].take();
    assert_eq!(resources, json!({"limits": {"memory": "20Mi"}}));
}

fn an_object_can_change_its_role(stage: &Stage) {
    let chart = |template: String| Chart::settings("demo").template("it", template);
    let data = || stage.ns.object("configmaps", "it")["data"].take();
    stage.apply(&chart(config_map("it", "{object: x}")), json!({}), 0, "Installed");
    for event in ["pre-upgrade", "post-upgrade"] {
        stage.apply(&chart(as_hook(&config_map("it", "{hook: x}"), event)), json!({}), 0, "Upgraded");
        assert_eq!(data(), json!({"hook": "x"}), "{event}");
        stage.apply(&chart(config_map("it", "{object: x}")), json!({}), 0, "Upgraded");
        assert_eq!(data(), json!({"object": "x"}), "{event}");
    }
    stage.uninstall();
    assert!(stage.ns.get("configmaps", "it").is_none());
}

fn a_plan_after_a_failed_upgrade_compares_with_what_is_there(stage: &Stage) {
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    let broken = chart
        .clone()
        .template("extra", config_map("extra", "{}"))
        .template("bad", as_hook(&config_map("BAD", "{}"), "post-upgrade"));
    stage.apply(&broken, json!({"helmValues": {"greeting": "half-way"}}), 1, "HookFailed");
    let plan = stage.command("plan", &chart, json!({})).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["delete ConfigMap", "update ConfigMap"]);
    assert_contains!(plan["changes"][1]["diff"], "-  greeting: half-way", "+  greeting: hello");
}

fn check_finds_a_deleted_crd_and_puts_it_back(stage: &Stage) {
    let (used, unused) = (Widgets::new(&stage.ns, "a"), Widgets::new(&stage.ns, "b"));
    let chart = Chart::settings("demo")
        .file("crds/w.yaml", used.crd_yaml(&["a"]))
        .subchart(&Chart::empty("sub").file("crds/w.yaml", unused.crd_yaml(&["a"])))
        .template("w", used.widget("w", "{}"));
    stage.apply(&chart, json!({}), 0, "Installed");
    stage.ns.kubectl(&["delete", "crd", &used.name(), &unused.name()]).ok();
    wait_until("the API to go", || request("GET", &format!("/apis/{}/v1", used.group), None).is_err());
    let drift = |mode| {
        stage.command("check", &chart, json!({"drift": {"mode": mode}})).run().reports(0, "Unchanged")["drift"].take()
    };
    assert_contains!(drift("Report")["message"], used.name(), unused.name(), "Widget `w` is missing");

    assert_eq!(drift("Correct")["corrected"], true);
    assert!(
        unused.live().is_some() && stage.ns.get(&used.resource(), "w").is_some() && drift("Report").is_null()
    );
}

fn check_works_on_what_helm_could_install_and_names_what_it_cannot_judge(stage: &Stage) {
    // Server-side apply refuses a variable that is set twice, which Helm 3 installs.
    let mut web = yaml(&deployment("web", &busybox(), "true"));
    web["spec"]["replicas"] = 0.into();
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {services: 5}}}";
    let chart = Chart::settings("demo")
        .template("web", serde_saphyr::to_string(&web).unwrap())
        .template("quota", quota);
    stage.plain_helm(Helm::V3, &chart, &[]).ok();
    stage.apply(&chart, json!({}), 0, "Upgraded");
    let check = || stage.command("check", &chart, json!({}));
    assert!(check().run().reports(0, "Unchanged")["drift"].is_null());

    stage.ns.patch("deployments", "web", json!({"spec": {"paused": true, "replicas": 1}}));
    stage.ns.patch("resourcequotas", "q", json!({"spec": {"hard": {"services": "6"}}}));
    let report =
        check().env("HELM_KUBEASUSER", account(&stage.ns, "tenant", "admin")).run().reports(0, "Unchanged");
    assert_contains!(report["drift"]["message"], "Deployment `web` differs at /spec/replicas");
    assert_contains!(report["warnings"], "ResourceQuota `q` cannot be checked");
}

fn a_variable_that_was_set_twice_is_set_once(stage: &Stage) {
    let chart = |variables: &Value| {
        let mut web = yaml(&deployment("web", &busybox(), "true"));
        web["spec"]["replicas"] = 0.into();
        web["spec"]["template"]["spec"]["containers"][0]["env"] = variables.clone();
        Chart::empty("demo").template("web", serde_saphyr::to_string(&web).unwrap())
    };
    let once = json!([{"name": "A", "value": "1"}]);
    stage.plain_helm(Helm::V3, &chart(&json!([once[0], {"name": "A", "value": "2"}])), &[]).ok();
    stage.apply(&chart(&once), json!({}), 0, "Upgraded");
    assert_eq!(
        stage.ns.object("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["env"],
        once
    );
}
