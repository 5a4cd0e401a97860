//! A namespace's admin can write its release records. An administrator's run must not act on those.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    a_tenants_revision_is_uninstalled_with_the_hooks_of_our_own,
    a_tenants_manifest_is_never_pruned_corrected_or_rolled_back_to,
    helm_is_not_left_to_find_another_record_than_the_judged_one,
    our_own_revisions_are_acted_on_in_full,
    a_foreign_manifest_removes_only_the_fields_that_helm_wrote,
);

/// A namespace in which the tenant has no rights, with the ConfigMap `victim`.
fn beyond_reach(stage: &Stage) -> Namespace {
    stage.ns.admit_tenant();
    let other = Namespace::restricted();
    other.apply(config_map("victim", "{a: b}"));
    other
}

fn config_map_in(ns: &Namespace, name: &str) -> String {
    config_map(&format!("{name}\n  namespace: {}", ns.name), "{}")
}

/// A chart with an object and a delete hook in the other namespace.
fn platform(other: &Namespace) -> Chart {
    Chart::settings("demo")
        .template("away", config_map_in(other, "ours"))
        .template("hook", as_hook(&config_map_in(other, "our-hook"), "pre-delete"))
}

fn names(ns: &Namespace) -> Vec<String> {
    let all =
        ns.list("configmaps").into_iter().map(|map| map["metadata"]["name"].as_str().unwrap().to_owned());
    all.filter(|name| name != "kube-root-ca.crt").collect()
}

fn hook_entry(other: &Namespace) -> Value {
    let manifest = as_hook(&config_map_in(other, "stolen"), "pre-delete");
    json!({"name": "stolen", "kind": "ConfigMap", "manifest": manifest, "events": ["pre-delete"]})
}

fn write_as_tenant(stage: &Stage, verb: &str, secret: Value) {
    stage.ns.kubectl(&[verb, "-f", "-", "--as=tenant"]).stdin(secret.to_string()).ok();
}

/// Adds objects to a revision's manifest, and leaves its labels as they are.
fn forge_manifest(stage: &Stage, revision: u32, templates: &[String]) {
    let add = |body: &mut Value| {
        body["manifest"] =
            format!("{}\n---\n{}", body["manifest"].as_str().unwrap(), templates.join("---\n")).into();
    };
    write_as_tenant(stage, "replace", stage.ns.edited_record(APP, revision, add));
}

fn uninstall(stage: &Stage, flags: &[&str]) -> String {
    let output = stage.ns.job_runner(stage.helm, &["uninstall", APP, "-o", "json"]).args(flags).run();
    assert!(stage.revisions().is_empty(), "{output}");
    output.reports(0, "Uninstalled")["warnings"].to_string()
}

fn a_tenants_revision_is_uninstalled_with_the_hooks_of_our_own(stage: &Stage) {
    let other = beyond_reach(stage);
    stage.apply(&platform(&other), json!({}), 0, "Installed");
    let theirs =
        Chart::settings("demo").template("hook", as_hook(&config_map_in(&other, "stolen"), "pre-delete"));
    let upgrade = || stage.plain_helm(stage.helm, &theirs, &["--kube-as-user=tenant"]).run();
    upgrade();
    assert_eq!(stage.revisions().len(), 2);
    forge_manifest(stage, 2, &[config_map_in(&other, "victim")]);
    // Giving up the binding afterwards hides nothing.
    stage.ns.delete("rolebindings", "tenant");

    assert_contains!(
        uninstall(stage, &[]),
        "its hooks are not run: ConfigMap `stolen`",
        "`victim` belongs to no release"
    );
    assert_eq!(names(&other), ["our-hook", "victim"]);
    assert!(names(&stage.ns).is_empty());
    assert!(!get_cluster_wide("namespaces", &stage.ns.name).unwrap().to_string().contains("seals."));

    stage.ns.admit_tenant();
    upgrade().exits(0);
    assert_eq!(uninstall(stage, &["--trust-records"]), "null");
    assert_eq!(names(&other), ["our-hook", "stolen", "victim"]);
}

fn a_tenants_manifest_is_never_pruned_corrected_or_rolled_back_to(stage: &Stage) {
    let other = beyond_reach(stage);
    let (chart, forged) =
        (platform(&other), [config_map_in(&other, "victim"), config_map_in(&other, "stolen")]);
    stage.apply(&chart, json!({}), 0, "Installed");
    let victim = other.object("configmaps", "victim");

    forge_manifest(stage, 1, &forged);
    let check = |mode| stage.command("check", &chart, json!({"drift": {"mode": mode}})).run();
    assert_contains!(check("Report").reports(0, "Unchanged")["drift"], "not one that job-runner completed");
    assert_contains!(check("Correct").reports(0, "Upgraded")["warnings"], "`victim` belongs to no release");
    assert_eq!(names(&other), ["ours", "victim"]);

    forge_manifest(stage, 2, &forged);
    let failing = json!({"onFailure": "Rollback", "postInstall": "false"});
    assert_contains!(
        stage.apply(&Chart::settings("demo"), failing, 1, "ScriptFailed"),
        "rollback to revision 2 failed too",
        "not known"
    );
    // What is marked as the release's was pruned all the same.
    assert_eq!(names(&other), ["victim"]);
    assert_eq!(other.object("configmaps", "victim"), victim);
}

fn helm_is_not_left_to_find_another_record_than_the_judged_one(stage: &Stage) {
    let other = beyond_reach(stage);
    let with_hook = |body: &mut Value| body["hooks"] = json!([hook_entry(&other)]);
    let install_twice = || {
        stage.apply(&platform(&other), json!({}), 0, "Installed");
        stage.apply(&platform(&other), json!({"helmValues": {"a": 1}}), 0, "Upgraded");
    };

    // An old record that claims to be the newest.
    install_twice();
    let promoted = stage.ns.edited_record(APP, 1, |body| {
        with_hook(body);
        (body["version"], body["info"]["status"]) = (9.into(), "deployed".into());
    });
    write_as_tenant(stage, "replace", promoted);
    assert_contains!(
        stage.refuses(&platform(&other), json!({}), 3, "ReleaseBusy"),
        "someone else has written the record"
    );
    assert_contains!(uninstall(stage, &[]), "deleted without helm");

    // A newest record that only helm cannot read.
    install_twice();
    write_as_tenant(stage, "replace", stage.ns.edited_record(APP, 1, with_hook));
    write_as_tenant(
        stage,
        "replace",
        stage.ns.edited_record(APP, 2, |body| body["chart"]["templates"] = 1.into()),
    );
    assert_contains!(uninstall(stage, &[]), "an unreadable record");

    // An edit after the guards have passed, while helm is on its way.
    stage.apply(&platform(&other), json!({}), 0, "Installed");
    let gate = Gate::new(&stage.ns);
    let slow_helm =
        format!("if [ $1 = uninstall ]; then {}; fi; exec {} \"$@\"", gate.script(), stage.helm.program());
    let running = stage
        .ns
        .job_runner(stage.helm, &["uninstall", APP])
        .env("HELM_BIN", script(&stage.ns, "slow-helm", &slow_helm))
        .spawn();
    gate.await_run();
    write_as_tenant(stage, "replace", stage.ns.edited_record(APP, 1, with_hook));
    assert_contains!(running.wait().exits(0).stderr, "deleted without helm");

    // A key that Go reads in any case.
    stage.apply(&platform(&other), json!({}), 0, "Installed");
    write_as_tenant(
        stage,
        "replace",
        stage.ns.edited_record(APP, 1, |body| body["hookſ"] = json!([hook_entry(&other)])),
    );
    assert_contains!(
        stage.ns.job_runner(stage.helm, &["uninstall", APP]).run().exits(1).stderr,
        "not a readable"
    );
    assert_eq!(names(&other), ["ours", "victim"]);
}

fn our_own_revisions_are_acted_on_in_full(stage: &Stage) {
    let other = beyond_reach(stage);
    let generated =
        as_hook(&config_map("generated", "{a: x{{ randAlphaNum 9 }} }"), "pre-delete,post-rollback");
    let chart = platform(&other)
        .template("generated", generated)
        .template("folded", config_map("folded", "\n  a: >\n    b\n      c"))
        .template(
            "stamped",
            annotated(&config_map_in(&other, "our-test"), "helm.sh/hook: test, at: '{{ now }}'"),
        );
    stage.apply(&chart, json!({"test": true}), 0, "Installed");
    stage.apply(&chart, json!({"test": true}), 0, "Unchanged");
    let failing = json!({"onFailure": "Rollback", "postInstall": "false"});
    stage.apply(&Chart::settings("demo"), failing, 1, "RolledBack");
    assert!(!stage.log().contains("warning"), "{}", stage.log());
    assert_eq!(names(&stage.ns), [APP, "folded", "generated"]);
    assert_eq!(uninstall(stage, &[]), "null");
    assert_eq!(names(&other), ["our-hook", "our-test", "victim"]);
}

#[test]
fn a_job_keeps_its_seals_at_home_and_believes_only_the_unsealed_records_that_its_status_names() {
    let _operator = shared_operator();
    let (stage, home) = (Stage::alone(Helm::V4), Stage::new(Way { helm: Helm::V4, in_job: true }));
    let other = beyond_reach(&stage);
    let spec = merged(home.as_cluster_admin(), json!({"release": {"namespace": stage.ns.name}}));
    let seals = format!("job-runner.seals.{}.{APP}", stage.ns.name);

    // The tenant was there first, with labels that look like ours.
    let theirs = Chart::settings("demo");
    stage
        .plain_helm(
            Helm::V4,
            &theirs,
            &["--kube-as-user=tenant", "--labels=plugin-helm-chart.kloudlite.github.com/inputs=1-0"],
        )
        .ok();
    forge_manifest(&stage, 1, &[config_map_in(&other, "victim")]);
    home.apply(&platform(&other), spec.clone(), 0, "Upgraded");
    assert_eq!(names(&other), ["ours", "victim"]);

    // As an earlier version left it: the next run makes no revision, and seals what is there.
    home.ns.delete("secrets", &seals);
    home.apply(&platform(&other), spec, 0, "Unchanged");
    write_as_tenant(
        &stage,
        "replace",
        stage.ns.edited_record(APP, 2, |body| body["hooks"] = json!([hook_entry(&other)])),
    );
    assert!(home.ns.get("secrets", &seals).is_some());

    home.uninstall();
    assert_contains!(home.ns.await_event(APP, "RunnerWarning")["message"], "not known to be job-runner's");
    assert_eq!(names(&other), ["victim"]);
    assert!(stage.revisions().is_empty() && home.ns.get("secrets", &seals).is_none());
}

fn a_foreign_manifest_removes_only_the_fields_that_helm_wrote(stage: &Stage) {
    let other = beyond_reach(stage);
    let away = |data| config_map(&format!("ours\n  namespace: {}", other.name), data);
    let chart = |data| Chart::settings("demo").template("away", away(data));
    stage.plain_helm(Helm::V3, &chart("{kept: a, old: a}"), &[]).ok();
    other.patch("configmaps", "ours", json!({"data": {"by-hand": "a"}}));
    let claim = |body: &mut Value| body["manifest"] = away("{kept: a, old: a, by-hand: a}").into();
    write_as_tenant(stage, "replace", stage.ns.edited_record(APP, 1, claim));

    stage.apply(&chart("{kept: a}"), json!({"onFailure": "Rollback"}), 0, "Upgraded");
    assert_contains!(stage.log(), "a failure is not rolled back to it", "--trust-records");
    assert_eq!(other.object("configmaps", "ours")["data"], json!({"kept": "a", "by-hand": "a"}));
}

#[test]
fn labels_alone_buy_no_hook_and_no_deletion_beyond_the_namespace() {
    for forges_hook in [true, false] {
        let (stage, home) = (Stage::alone(Helm::V4), Stage::alone(Helm::V4));
        let other = beyond_reach(&stage);
        let chart =
            Chart::settings("demo").template("hook", as_hook(&config_map("local", "{}"), "pre-delete"));
        home.apply(&chart, json!({"release": {"namespace": stage.ns.name}}), 0, "Installed");
        forge_manifest(&stage, 1, &[config_map_in(&other, "victim")]);
        if forges_hook {
            let forged = stage.ns.edited_record(APP, 1, |body| body["hooks"] = json!([hook_entry(&other)]));
            write_as_tenant(&stage, "replace", forged);
        }
        // By name, the seals at home are not found.
        assert_contains!(uninstall(&stage, &[]), if forges_hook { "stolen" } else { "victim" });
        assert_eq!(names(&other), ["victim"]);
        assert_eq!(stage.ns.get("configmaps", "local").is_some(), !forges_hook);
    }
}

#[test]
fn a_tenants_revision_does_not_choose_the_charts_version() {
    let stage = Stage::alone(Helm::V4);
    stage.ns.admit_tenant();
    let (old, new) = (Chart::settings("demo"), Chart::settings("demo").version("1.1.0"));
    let any_version = json!({"chart": {"version": "1.x"}});
    stage.server.publish(&old);
    stage.apply(&new, any_version.clone(), 0, "Installed");
    stage.plain_helm(Helm::V4, &old, &["--kube-as-user=tenant"]).ok();
    stage.apply(&new, any_version, 0, "Upgraded");
    assert_eq!(stage.setting("version"), "1.1.0");
}

#[test]
fn a_releases_own_account_is_no_tenant_and_an_account_with_no_shelf_is_warned() {
    let (stage, home) = (Stage::alone(Helm::V4), Stage::alone(Helm::V4));
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own}, \
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: own}]}";
    let chart = Chart::settings("demo").template("binding", binding);
    stage.plain_helm(Helm::V4, &chart, &[]).ok();
    stage.apply(&chart, json!({}), 0, "Upgraded");
    assert!(!stage.log().contains("warning"), "{}", stage.log());

    stage.ns.admit_tenant();
    let run =
        home.command("apply", &chart.version("2.0.0"), json!({"release": {"namespace": stage.ns.name}}));
    let report =
        run.env("HELM_KUBEASUSER", account(&stage.ns, "deployer", "admin")).run().reports(0, "Upgraded");
    assert_contains!(report["warnings"], "this account can keep no seals");
}
