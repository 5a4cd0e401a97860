//! The roles that `rbac` prints are enough, and no more.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

on_both_helms!(a_tenant_can_do_everything_with_the_printed_roles_and_nothing_else);

fn a_tenant_can_do_everything_with_the_printed_roles_and_nothing_else(helm: Helm) {
    let _operator = shared_operator();
    let stage = Stage::new(Way { helm, in_job: true });
    let (name, [folder, templated]) =
        (&stage.ns.name, ["a", "b"].map(|label| Widgets::new(&stage.ns, label)));
    let roles = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}}}\n\
         rules: [{{apiGroups: [''], resources: [nodes], verbs: [get]}}]\n---\n\
         apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {{name: {name}}}\n\
         roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {name}}}\n\
         subjects: [{{kind: ServiceAccount, name: default, namespace: {name}}}]\n"
    );
    let upgrade_only = format!(
        "{{{{ if .Release.IsUpgrade }}}}\n{}{{{{ end }}}}",
        as_hook(&job("migrate", &busybox(), "true"), "pre-upgrade")
    );
    let chart = |fields| {
        let crds = Chart::settings("demo")
            .file("crds/w.yaml", folder.crd_yaml(fields))
            .template("crd", templated.crd_yaml(fields));
        crds.with_deployment()
            .template("roles", &roles)
            .template("hook", &upgrade_only)
            .template("w", folder.widget("w", "{}"))
    };
    let spec = json!({"serviceAccountName": "deployer"});
    let printed = stage
        .ns
        .job_runner(helm, &["rbac", "-f", "-"])
        .stdin(stage.manifest(&chart(&["a"]), spec.clone()).to_string())
        .ok();
    stage.ns.apply(&printed);

    stage.apply(&chart(&["a"]), spec.clone(), 0, "Installed");
    stage.apply(&chart(&["a", "b"]), spec, 0, "Upgraded");
    assert!(!stage.log().contains("warning") && folder.live_fields() == ["a", "b"], "{}", stage.log());
    stage.uninstall();
    assert!(get_cluster_wide("clusterroles", name).is_none());

    let user = format!("--as=system:serviceaccount:{name}:deployer");
    for action in [
        "create services",
        "list secrets -A",
        "delete clusterroles/admin",
        "patch crd/helmcharts.plugin-helm-chart.kloudlite.github.com",
        "delete crd",
    ] {
        let answer =
            stage.ns.kubectl(&["auth", "can-i", &user]).args(&action.split(' ').collect::<Vec<_>>()).run();
        assert!(answer.stdout.starts_with("no"), "{answer}");
    }
    let escalation = stage
        .ns
        .kubectl(&["create", "clusterrolebinding", name, "--clusterrole=cluster-admin", "--user=x", &user])
        .run();
    assert_contains!(escalation.exits(1).stderr, "not currently held");
    stage.ns.kubectl(&["delete", "-f", "-"]).stdin(printed).ok();
}

#[test]
fn a_stored_version_is_dropped_only_with_the_rights_to_move_its_objects() {
    let stage = Stage::alone(Helm::V4);
    let (ns, kind) = (&stage.ns, Widgets::new(&stage.ns, "a"));
    let mut crd = kind.crd(&["used"]);
    let plain = |crd: &serde_json::Value| Chart::settings("demo").file("crds/w.json", crd.to_string());
    stage.apply(&plain(&crd), json!({}), 0, "Installed");
    // A new role makes the plan unsure of the account's rights.
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: empty}}";
    let chart = |crd| plain(crd).template("role", role);
    ns.apply(kind.widget("mine", "{used: x}"));
    crd["spec"]["versions"][0]["name"] = "v2".into();
    let unsafe_allowed = json!({"crds": {"allowUnsafe": true}});
    let upgrade_with_roles_for = |spec| {
        let manifest = stage.manifest(&chart(&crd), spec).to_string();
        ns.apply(ns.job_runner(Helm::V4, &["rbac", "-f", "-"]).stdin(manifest).ok());
        let user = format!("system:serviceaccount:{}:app-deployer", ns.name);
        stage.command("apply", &chart(&crd), unsafe_allowed.clone()).env("HELM_KUBEASUSER", &user).run()
    };

    let before = (kind.live(), stage.snapshot());
    let report = upgrade_with_roles_for(json!({})).reports(1, "Forbidden");
    assert_contains!(report["message"].as_str().unwrap(), "to drop a stored version", "list widgets");
    assert_eq!((kind.live(), stage.snapshot()), before);

    upgrade_with_roles_for(unsafe_allowed.clone()).reports(0, "Upgraded");
    assert_eq!(ns.object(&format!("{}/v2/widgets", kind.group), "mine")["spec"]["used"], "x");
}

#[test]
fn what_is_as_good_as_more_rights_gets_a_warning() {
    let stage = Stage::alone(Helm::V4);
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    let role = format!(
        r#"{{{rbac}, kind: ClusterRole, metadata: {{name: "a\u202e"}}, aggregationRule: {{clusterRoleSelectors: [{{}}] }} }}"#
    );
    let binding = format!(
        "{{{rbac}, kind: RoleBinding, metadata: {{name: b}}, roleRef: {{kind: ClusterRole, name: edit}} }}"
    );
    let chart = Chart::empty("demo").template("role", role).template("binding", binding).folder(&stage.ns);
    let output = stage.ns.job_runner(Helm::V4, &["rbac", APP, &chart]).run().exits(0);
    assert_contains!(output.stderr, "as good as cluster-admin", "binds the existing ClusterRole `edit`");
    assert_contains!(output.stdout, r"a\u202e");
}

#[test]
fn the_roles_cover_what_a_chart_dropped_if_it_is_marked_and_their_account_is_no_tenant() {
    let stage = Stage::alone(Helm::V4);
    let (ns, [dropped, foreign]) =
        (&stage.ns, ["dropped", "foreign"].map(|it| format!("{}-{it}", stage.ns.name)));
    let role = |name: &str| {
        format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}}}\nrules: [{{apiGroups: [''], resources: [nodes], verbs: [get]}}]\n"
        )
    };
    let (old, new) = (
        Chart::settings("demo").template("a", role(&dropped)).template("b", role(&foreign)),
        Chart::settings("demo"),
    );
    stage.plain_helm(Helm::V4, &old, &[]).ok();
    ns.kubectl(&["annotate", "--overwrite", "clusterrole", &foreign, "meta.helm.sh/release-name=other"]).ok();
    let manifest = stage.manifest(&new, json!({})).to_string();
    let rbac = || ns.job_runner(Helm::V4, &["rbac", "-f", "-"]).stdin(&manifest).run().exits(0);
    ns.kubectl(&["annotate", "clusterrole", &dropped, "helm.sh/resource-policy=keep"]).ok();
    let only_read = rbac()
        .stdout
        .split("---\n")
        .filter(|text| text.contains("kind:"))
        .map(yaml)
        .find(|it| it["kind"] == "ClusterRole");
    assert_eq!(only_read.unwrap()["rules"][0]["verbs"], json!(["get"]));
    ns.kubectl(&["annotate", "clusterrole", &dropped, "helm.sh/resource-policy-"]).ok();
    let output = rbac();
    assert_contains!(output.stderr, "and not make it again");
    let printed = output.stdout;
    ns.kubectl(&["delete", "clusterrole", &foreign]).ok();
    let mut documents = printed.split("---\n").filter(|text| text.contains("kind:")).map(yaml);
    let rule = json!({"apiGroups": ["rbac.authorization.k8s.io"], "resourceNames": [dropped], "resources": ["clusterroles"], "verbs": ["delete", "get"]});
    assert_eq!(documents.find(|it| it["kind"] == "ClusterRole").unwrap()["rules"], json!([rule]));

    ns.apply(&printed);
    stage.apply(&new, json!({}), 0, "Upgraded");
    ns.job_runner(Helm::V4, &["rollback", APP]).ok();
    assert!(get_cluster_wide("clusterroles", &dropped).is_some());
    stage.uninstall();
    ns.kubectl(&["delete", "-f", "-"]).stdin(printed).ok();
}
