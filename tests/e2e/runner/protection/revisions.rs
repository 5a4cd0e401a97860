//! The paths through a revision, a correction or a hook.

use super::*;

pub fn upgrade(world: &World) {
    world.install(&world.as_objects());
    let warnings = world.apply(&bare(), json!({})).reports(0, "Upgraded")["warnings"].take();
    assert_contains!(warnings, "`data`", "`data-db-0`", "PersistentVolume `", "pruneVolumes");
}

pub fn upgrade_that_prunes_volumes(world: &World) {
    world.install(&world.as_objects());
    world.apply(&bare(), json!({"pruneVolumes": true})).reports(0, "Upgraded");
}

fn failing_hook(events: &str) -> String {
    as_hook(&config_map("BAD", "{}"), events)
}

pub fn retry_of_an_install(world: &World) {
    let broken = world.as_objects().template("bad", failing_hook("post-install"));
    world.apply(&broken, json!({})).reports(1, "HookFailed");
    world.witness();
    world.apply(&bare(), json!({})).reports(0, "Installed");
}

pub fn retry_of_an_upgrade(world: &World) {
    world.apply(&bare(), json!({})).reports(0, "Installed");
    let broken = world.as_objects().template("bad", failing_hook("post-upgrade"));
    world.apply(&broken, json!({})).reports(1, "HookFailed");
    world.witness();
    world.apply(&bare(), json!({})).reports(0, "Upgraded");
}

pub fn rollback(world: &World) {
    world.apply(&bare(), json!({})).reports(0, "Installed");
    let gate = Gate::new(&world.stage.ns);
    let doomed = spec(json!({"onFailure": "Rollback", "postInstall": format!("{}; false", gate.script())}));
    let running = world.stage.command("apply", &world.as_objects(), doomed).spawn();
    gate.await_run();
    world.witness();
    gate.open();
    running.wait().reports(1, "RolledBack");
}

pub fn drift_correction(world: &World) {
    let (ns, kind) = (&world.stage.ns, &world.kind);
    let chart = world
        .as_objects()
        .template("SetClaim", stateful_set("db", 0, "whenDeleted: Delete, whenScaled: Delete"));
    world.apply(&chart, json!({})).reports(0, "Installed");
    ns.patch("statefulsets", "db", json!({"spec": {"replicas": 1}}));
    world.witness();
    for name in ["plain", "foreign"] {
        ns.patch("serviceaccounts", name, json!({"automountServiceAccountToken": true}));
    }
    request("PATCH", &world.path(Crd), Some(&json!({"spec": kind.crd(&["a", "b"])["spec"]}))).unwrap();
    let widget = || ns.kubectl(&["apply", "-f", "-"]).stdin(kind.widget("w", "{b: used}")).run();
    wait_until("the new field to be served", || widget().code == 0);

    let correct = spec(json!({"drift": {"mode": "Correct"}, "pruneVolumes": true}));
    let report = world.stage.command("check", &chart, correct).run().reports(0, "Unchanged");
    assert_contains!(report["drift"]["message"], "cannot be put back", "spec.b");
    let mounts = |name| ns.object("serviceaccounts", name)["automountServiceAccountToken"].take();
    assert_eq!(
        (mounts("plain"), mounts("foreign"), kind.live_fields().len()),
        (json!(false), json!(true), 2)
    );
    wait_until("the pod to go", || ns.get("pods", "db-0").is_none());
}

pub fn hooks_of_an_upgrade(world: &World) {
    let chart = world.as_hooks("pre-install,pre-upgrade");
    world.install(&chart);
    world.run_hooks(|| world.apply(&chart, json!({})), 0, "Upgraded");
}

pub fn hooks_of_a_retry(world: &World) {
    let chart = world.as_hooks("pre-install");
    world
        .apply(&chart.clone().template("bad", failing_hook("post-install")), json!({}))
        .reports(1, "HookFailed");
    world.witness();
    world.run_hooks(|| world.apply(&chart, json!({})), 0, "Installed");
}

pub fn hooks_of_a_rollback(world: &World) {
    let chart = world.as_hooks("pre-install,pre-rollback");
    world.install(&chart);
    let doomed = json!({"onFailure": "Rollback", "postInstall": "false"});
    let run = || {
        let output = world.apply(&chart, doomed.clone());
        // A refused rollback leaves the revision that the script failed on.
        world.apply(&chart, json!({})).reports(0, "Upgraded");
        output
    };
    world.run_hooks(run, 1, "RolledBack");
}

pub fn hooks_of_a_test(world: &World) {
    let chart = world.as_hooks("pre-install,test");
    world.install(&chart);
    world.run_hooks(|| world.apply(&chart, json!({"test": true})), 0, "Upgraded");
}

/// Hooks that are to be deleted once they have run, and that an earlier run left behind.
pub fn hook_clean_up(world: &World) {
    world.fail_with(&world.as_hooks("pre-install"));
    let transient = world.chart_with("helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded");
    world.run_hooks(|| world.apply(&transient, json!({})), 0, "Upgraded");
}

pub fn hooks_of_an_uninstall(world: &World) {
    let chart = world.as_hooks("pre-install,pre-delete");
    world.install(&chart);
    world.run_hooks(|| world.stage.command("uninstall", &chart, spec(json!({}))).run(), 0, "Uninstalled");
}
