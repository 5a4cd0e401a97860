//! CRDs come first, are guarded, and are never deleted; nor are Namespaces.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(
    crds_and_their_objects_install_and_upgrade_in_one_run,
    without_rights_on_crds_it_depends_on_what_is_served,
);
alone!(
    gated_templates_are_in_the_first_install,
    policy_and_disabled_subcharts_decide_about_crd_folders,
    a_large_crd_is_upgraded_and_keeps_its_injected_ca,
    unsafe_changes_are_refused_unless_allowed,
    no_upgrade_deletes_a_crd_or_a_namespace,
    no_uninstall_deletes_a_crd_or_a_namespace,
);

fn crds_and_their_objects_install_and_upgrade_in_one_run(stage: &Stage) {
    let places = ["crds/w.yaml", "templates/w.yaml"];
    let kinds = ["a", "b", "c", "d"].map(|label| Widgets::new(&stage.ns, label));
    let chart = |fields: &[&str], spec: &str| {
        let with_crds = |chart: Chart, kinds: &[Widgets]| {
            places
                .iter()
                .zip(kinds)
                .fold(chart, |chart, (place, kind)| chart.file(place, kind.crd_yaml(fields)))
        };
        let parent = with_crds(Chart::empty("parent"), &kinds[..2])
            .subchart(&with_crds(Chart::empty("operator"), &kinds[2..]));
        let objects = kinds.iter().flat_map(|kind| {
            [kind.widget("plain", spec), as_hook(&kind.widget("hook", spec), "pre-install,pre-upgrade")]
        });
        parent.template("objects", objects.collect::<Vec<_>>().join("---\n"))
    };
    stage.apply(&chart(&["a"], "{a: one}"), stage.as_cluster_admin(), 0, "Installed");
    stage.apply(&chart(&["a", "b"], "{a: one, b: two}"), stage.as_cluster_admin(), 0, "Upgraded");
    for (kind, name) in kinds.iter().flat_map(|kind| [(kind, "plain"), (kind, "hook")]) {
        assert_eq!(
            stage.ns.object(&kind.resource(), name)["spec"],
            json!({"a": "one", "b": "two"}),
            "{} {name}",
            kind.group
        );
    }
    assert_eq!(stage.revisions(), ["superseded", "deployed"]);
}

fn gated_templates_are_in_the_first_install(stage: &Stage) {
    let [folder, templated, once] = ["a", "b", "c"].map(|label| Widgets::new(&stage.ns, label));
    let gate = |kind: &Widgets, then: &str, otherwise: &str| {
        format!(
            "{{{{ if .Capabilities.APIVersions.Has \"{}/v1/Widget\" }}}}\n{then}\n{{{{ else }}}}\n{otherwise}\n{{{{ end }}}}",
            kind.group
        )
    };
    let chart = Chart::settings("demo")
        .file("crds/w.yaml", folder.crd_yaml(&["a"]))
        .template("crd", templated.crd_yaml(&["a"]))
        .template("first", gate(&folder, &folder.widget("w", "{}"), "{{ fail \"install the CRD first\" }}"))
        .template("second", gate(&templated, &templated.widget("w", "{}"), ""))
        .template("third", gate(&once, &once.widget("w", "{}"), &once.crd_yaml(&["a"])));
    stage.apply(&chart, stage.as_cluster_admin(), 0, "Installed");
    assert_eq!(stage.revisions(), ["deployed"]);
    stage.apply(&chart.version("1.0.1"), stage.as_cluster_admin(), 0, "Upgraded");
    for kind in [&folder, &templated, &once] {
        let widget = stage.ns.object(&kind.resource(), "w");
        assert!(kind.live().is_some() && widget["metadata"]["generation"] == 1, "{}", kind.group);
    }
}

fn policy_and_disabled_subcharts_decide_about_crd_folders(stage: &Stage) {
    let [own, optional] = ["a", "b"].map(|label| Widgets::new(&stage.ns, label));
    let subchart = Chart::empty("sub").file("crds/w.yaml", optional.crd_yaml(&["a"]));
    let chart =
        |fields| Chart::settings("demo").file("crds/w.yaml", own.crd_yaml(fields)).subchart(&subchart);
    let spec = |policy, enabled| {
        merged(
            stage.as_cluster_admin(),
            json!({"crds": {"policy": policy}, "helmValues": {"sub": {"enabled": enabled}}}),
        )
    };
    stage.apply(&chart(&["a"]), spec("Skip", true), 0, "Installed");
    assert!(own.live().is_none() && optional.live().is_none());
    stage.apply(&chart(&["a"]), spec("Apply", false), 0, "Upgraded");
    assert!(own.live().is_some() && optional.live().is_none());
    stage.apply(&chart(&["a", "b"]), spec("Create", true), 0, "Upgraded");
    assert!(own.live_fields() == ["a"] && optional.live().is_some());
}

fn a_large_crd_is_upgraded_and_keeps_its_injected_ca(stage: &Stage) {
    let kinds = ["a", "b"].map(|label| Widgets::new(&stage.ns, label));
    let chart = |fields| {
        let [mut folder, templated] = [&kinds[0], &kinds[1]].map(|kind| {
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": stage.ns.name, "name": "x"}, "caBundle": ""}});
            merged(kind.crd(fields), json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
        });
        folder["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] =
            "x".repeat(480 << 10).into();
        Chart::empty("demo")
            .file("crds/w.json", folder.to_string())
            .template("w", serde_saphyr::to_string(&templated).unwrap())
    };
    stage.apply(&chart(&["a"]), stage.as_cluster_admin(), 0, "Installed");
    write_certificates(&stage.ns);
    let bundle = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, read(&stage.ns, "ca.crt"));
    let injection = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}});
    for kind in &kinds {
        stage.ns.kubectl(&["patch", "crd", &kind.name(), "--type=merge", "-p", &injection.to_string()]).ok();
    }
    stage.apply(&chart(&["a", "b"]), stage.as_cluster_admin(), 0, "Upgraded");
    for kind in &kinds {
        assert_eq!(kind.live_fields(), ["a", "b"]);
        assert_eq!(kind.live().unwrap()["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"], bundle);
    }
}

fn without_rights_on_crds_it_depends_on_what_is_served(stage: &Stage) {
    let kinds = ["a", "b"].map(|label| Widgets::new(&stage.ns, label));
    let chart = Chart::settings("demo")
        .file("crds/w.yaml", kinds[0].crd_yaml(&["a", "b"]))
        .template("w", kinds[1].crd_yaml(&["a", "b"]));
    stage.use_namespace_admin();
    assert_contains!(
        stage.refuses(&chart, json!({}), 1, "Forbidden"),
        "CustomResourceDefinition",
        kinds[0].name(),
        "job-runner rbac"
    );

    kinds.iter().for_each(|kind| kind.install(&stage.ns, &["a"]));
    kinds.iter().for_each(|kind| kind.await_published("a"));
    assert_contains!(
        stage.refuses(&chart, json!({}), 1, "Forbidden"),
        kinds[1].name(),
        "lacks field `.spec.b`"
    );
    assert!(kinds.iter().all(|kind| kind.live_fields() == ["a"]));

    kinds.iter().for_each(|kind| kind.install(&stage.ns, &["a", "b", "newer"]));
    kinds.iter().for_each(|kind| kind.await_published("newer"));
    stage.apply(&chart, json!({}), 0, "Installed");
    assert!(kinds.iter().all(|kind| kind.live_fields() == ["a", "b", "newer"]));
}

fn unsafe_changes_are_refused_unless_allowed(stage: &Stage) {
    let [kind, bystander] = ["a", "b"].map(|label| Widgets::new(&stage.ns, label));
    let chart = |crd: &Value| Chart::settings("demo").file("crds/w.json", crd.to_string());
    stage.apply(&chart(&kind.crd(&["used", "unused"])), stage.as_cluster_admin(), 0, "Installed");
    stage.ns.apply(kind.widget("mine", "{used: x}"));
    let mut renamed = kind.crd(&["used", "unused"]);
    renamed["spec"]["versions"][0]["name"] = "v2".into();
    let before = kind.live();
    for (crd, expected) in [
        (kind.crd(&["unused"]), format!("removes spec.used, which `{}/mine` uses", stage.ns.name)),
        (
            merged(kind.crd(&["used"]), json!({"spec": {"scope": "Cluster"}})),
            "scope from Namespaced to Cluster".into(),
        ),
        (renamed.clone(), "drops version v1".into()),
    ] {
        let with_bystander = chart(&crd).file("crds/a.yaml", bystander.crd_yaml(&["a"]));
        assert_contains!(
            stage.refuses(&with_bystander, stage.as_cluster_admin(), 3, "UnsafeCRDChange"),
            kind.name(),
            expected
        );
        assert!(kind.live() == before && bystander.live().is_none());
    }
    stage.apply(&chart(&kind.crd(&["used"])), stage.as_cluster_admin(), 0, "Upgraded");
    stage.apply(
        &chart(&renamed),
        merged(stage.as_cluster_admin(), json!({"crds": {"allowUnsafe": true}})),
        0,
        "Upgraded",
    );
    assert_eq!(stage.ns.object(&format!("{}/v2/widgets", kind.group), "mine")["spec"]["used"], "x");
}

#[test]
fn objects_leave_a_dropped_version_only_once_the_new_one_is_stored() {
    let stage = Stage::alone(Helm::V4);
    let (kind, front) = (Widgets::new(&stage.ns, "a"), ApiFront::start(&stage.ns));
    let chart = |crd: &Value| Chart::settings("demo").file("crds/w.json", crd.to_string());
    let mut crd = kind.crd(&["used"]);
    stage.apply(&chart(&crd), json!({}), 0, "Installed");
    stage.ns.apply(kind.widget("mine", "{used: x}"));
    crd["spec"]["versions"][0]["name"] = "v2".into();
    front.serve_late("/v2/widgets");
    let upgrade = stage.command("apply", &chart(&crd), json!({"crds": {"allowUnsafe": true}}));
    upgrade.env("KUBECONFIG", &front.kubeconfig).run().reports(0, "Upgraded");
    assert!(front.has_refused());
    assert_eq!(stage.ns.object(&format!("{}/v2/widgets", kind.group), "mine")["spec"]["used"], "x");
    let live = kind.live().unwrap();
    assert_eq!(live["status"]["storedVersions"], json!(["v2"]));
    assert_eq!(live["spec"]["versions"], crd["spec"]["versions"]);
}

#[track_caller]
fn assert_active(ns: &Namespace) {
    assert_eq!(get_cluster_wide("namespaces", &ns.name).unwrap()["status"]["phase"], "Active");
}

fn no_upgrade_deletes_a_crd_or_a_namespace(stage: &Stage) {
    let ([moved, dropped], other) =
        (["a", "b"].map(|label| Widgets::new(&stage.ns, label)), Namespace::absent());
    let templates =
        [moved.crd_yaml(&["a"]), dropped.crd_yaml(&["a"]), namespace_template(&other.name)].join("---\n");
    stage.plain_helm(stage.helm, &Chart::settings("demo").template("all", templates), &[]).ok();

    let in_folder = Chart::settings("demo").file("crds/w.yaml", moved.crd_yaml(&["a"]));
    stage.apply(&in_folder, stage.as_cluster_admin(), 0, "Upgraded");
    assert!(moved.live().is_some() && dropped.live().is_some());
    assert_active(&other);
    stage.apply(
        &Chart::settings("demo").template("back", moved.crd_yaml(&["a", "b"])),
        stage.as_cluster_admin(),
        0,
        "Upgraded",
    );
    assert_eq!(moved.live_fields(), ["a", "b"]);
}

fn no_uninstall_deletes_a_crd_or_a_namespace(stage: &Stage) {
    let (kind, other) = (Widgets::new(&stage.ns, "a"), Namespace::absent());
    let chart = Chart::settings("demo")
        .template("crd", kind.crd_yaml(&["a"]))
        .template("other", namespace_template(&other.name));
    let with_own = chart.clone().template("own", namespace_template("{{ .Release.Namespace }}"));
    stage.plain_helm(stage.helm, &chart, &[]).ok();
    stage.apply(&with_own, stage.as_cluster_admin(), 0, "Upgraded");
    // The newest revision is then plain helm's, and says nothing of keeping.
    stage.plain_helm(stage.helm, &with_own, &[]).ok();
    stage.uninstall();
    assert!(kind.live().is_some() && stage.ns.get("configmaps", APP).is_none());
    [&other, &stage.ns].into_iter().for_each(assert_active);
}

on_both_helms!(a_chart_can_bring_its_own_namespace, a_namespace_hook_is_never_deleted);

fn a_chart_can_bring_its_own_namespace(helm: Helm) {
    let ns = Namespace::absent();
    let chart =
        Chart::settings("demo").template("own", namespace_template("{{ .Release.Namespace }}")).folder(&ns);
    ns.job_runner(helm, &["apply", APP, &chart, "--create-namespace"]).ok();
    ns.helm(helm, &["uninstall", APP]).ok();
    assert_active(&ns);
}

fn a_namespace_hook_is_never_deleted(helm: Helm) {
    let (stage, other) = (Stage::alone(helm), Namespace::absent());
    let chart = Chart::settings("demo")
        .template("ns", as_hook(&namespace_template(&other.name), "pre-install,pre-upgrade"));
    stage.apply(&chart, json!({}), 0, "Installed");
    let uid = || get_cluster_wide("namespaces", &other.name).unwrap()["metadata"]["uid"].take();
    let before = uid();
    stage.apply(&chart.version("2.0.0"), json!({}), 0, "Upgraded");
    assert_eq!(uid(), before);
    assert_active(&other);
}
