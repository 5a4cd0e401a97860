//! Releases that run at once, in processes of their own, end as they would one after the other.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    of_two_releases_with_one_object_the_second_is_refused,
    an_object_that_plain_helm_takes_during_a_hook_is_left_to_it,
);

/// Starts a release whose helm waits at a hook, and then a second, which has to wait for the first.
fn overlap(first: Cmd, second: impl FnOnce() -> Cmd, ns: &Namespace) -> [Output; 2] {
    let first = first.spawn();
    await_held_hook(ns, "held");
    let second = second().spawn();
    wait_until("the second to wait", || second.stderr_so_far().contains("working on the same objects"));
    let_hook_go(ns, "held");
    [first.wait(), second.wait()]
}

fn named(release: &str) -> Value {
    json!({"release": {"name": release}})
}

fn of_two_releases_with_one_object_the_second_is_refused(stage: &Stage) {
    let chart = Chart::settings("demo").template("shared", config_map("shared", "{}"));
    let slow = chart.clone().template("held", held_hook("held", "pre-install"));
    let [first, second] = overlap(
        stage.command("apply", &slow, named("first")),
        || stage.command("apply", &chart, named("second")),
        &stage.ns,
    );
    first.reports(0, "Installed");
    assert_contains!(second.reports(3, "OwnedByOther")["message"], "ConfigMap `shared`", "/first`");
    assert_eq!((stage.ns.revisions("second").len(), stage.ns.get("configmaps", "second")), (0, None));
    assert!(stage.ns.list("coordination.k8s.io/v1/leases").is_empty());
}

#[test]
fn a_claim_that_moves_to_another_release_is_not_deleted() {
    // The claim is never bound, and Helm 4 waits at a held hook only if it waits for all.
    let stage = Stage::alone(Helm::V3);
    let named = |release| merged(named(release), json!({"wait": false}));
    let without = Chart::settings("demo");
    let with_claim = without.clone().template("claim", claim("data"));
    stage.apply(&with_claim, named("old"), 0, "Installed");
    let uid = stage.uid("persistentvolumeclaims", "data");
    let dropping =
        stage.command("apply", &without.template("held", held_hook("held", "pre-upgrade")), named("old"));
    let adopting = || stage.command("apply", &with_claim, merged(named("new"), json!({"adopt": true})));
    let [old, new] = overlap(dropping, adopting, &stage.ns);
    old.reports(0, "Upgraded");
    new.reports(0, "Installed");
    let metadata = stage.ns.object("persistentvolumeclaims", "data")["metadata"].take();
    assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (&uid, &Value::Null));
    assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "new");
}

#[test]
fn a_crd_is_not_narrowed_under_a_release_in_another_namespace() {
    let [first, second] = [Helm::V4, Helm::V3].map(Stage::alone);
    let widgets = Widgets::new(&first.ns, "shared");
    let chart = |fields: &[&str]| Chart::empty("demo").file("crds/widgets.yaml", widgets.crd_yaml(fields));
    let newer = chart(&["size", "backup"])
        .template("widget", widgets.widget("w", "{backup: daily}"))
        .template("held", held_hook("held", "pre-install"));
    let older = chart(&["size"]).template("widget", widgets.widget("w", "{size: small}"));
    let [newer, older] = overlap(
        first.command("apply", &newer, named(APP)),
        || second.command("apply", &older, named(APP)),
        &first.ns,
    );
    newer.reports(0, "Installed");
    older.reports(3, "UnsafeCRDChange");
    assert_eq!(first.ns.object(&widgets.resource(), "w")["spec"]["backup"], "daily");
}

fn an_object_that_plain_helm_takes_during_a_hook_is_left_to_it(stage: &Stage) {
    let ns = &stage.ns;
    let chart = Chart::empty("demo").template("shared", config_map("shared", "{by: '{{ .Release.Name }}'}"));
    let slow = chart.clone().template("held", held_hook("held", "pre-install"));
    let running = stage.command("apply", &slow, named("ours")).spawn();
    await_held_hook(ns, "held");
    stage.plain_helm(stage.helm, &chart, &[]).ok();
    let_hook_go(ns, "held");
    assert_contains!(running.wait().reports(1, "OwnedByOther")["message"], "ConfigMap `shared`", "/app`");
    assert_eq!(ns.object("configmaps", "shared")["data"]["by"], APP);
}
