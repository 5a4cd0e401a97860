//! Each way in which a release can go.

use super::*;

#[track_caller]
fn assert_names_the_data(world: &World, message: &Value) {
    let name = &world.stage.ns.name;
    let commands =
        format!("`kubectl delete pv/{name}` and `kubectl delete -n {name} pvc/data pvc/data-db-0`");
    assert_contains!(message, "kept", commands);
}

pub fn uninstall(world: &World) {
    world.install(&world.as_objects());
    world.uninstall(&[]);
}

pub fn uninstall_that_keeps_volumes(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    assert_names_the_data(world, &world.uninstall(&["--prune-volumes=false"])["message"]);
}

pub fn uninstall_that_skips_a_script(world: &World) {
    world.install_with(&world.as_objects(), json!({"preUninstall": "true", "pruneVolumes": true}));
    assert_contains!(world.uninstall(&[])["warnings"], "no claim or volume", "preUninstall");
}

pub fn uninstall_that_skips_a_hook(world: &World) {
    world.install(&world.as_objects().template("backup", as_hook(&config_map("backup", "{}"), "pre-delete")));
    assert_contains!(world.uninstall(&["--no-hooks"])["warnings"], "no claim or volume", "`backup`");
}

fn remove_step(world: &World, fields: Value) {
    let stage = &world.stage;
    stage.ns.run_manifest(stage.helm, "apply", world.pipeline(Some(fields))).ok();
    world.witness();
    stage.ns.run_manifest(stage.helm, "apply", world.pipeline(None)).ok();
    assert!(stage.revisions().is_empty());
}

pub fn removed_step(world: &World) {
    remove_step(world, json!({}));
}

pub fn removed_step_that_prunes_volumes(world: &World) {
    remove_step(world, json!({"pruneVolumes": true}));
}

fn remove_file(world: &World, fields: Value, flags: &[&str]) -> String {
    let Stage { ns, helm, server, .. } = &world.stage;
    let run = || ns.job_runner(*helm, &["apply", "-f", &ns.path("tree"), "--inventory=set", "--prune"]);
    let stays = helm_chart("stays", json!({"chart": server.publish(&Chart::settings("stays"))}));
    ns.file("tree/stays.yaml", stays.to_string());
    let file = ns.file("tree/app.yaml", world.stage.manifest(&world.as_objects(), spec(fields)).to_string());
    run().ok();
    world.witness();
    std::fs::remove_file(file).unwrap();
    let said = run().args(flags).run().exits(0).to_string();
    assert!(world.stage.revisions().is_empty());
    said
}

pub fn prune(world: &World) {
    assert_names_the_data(world, &remove_file(world, json!({}), &[]).into());
}

pub fn prune_that_prunes_volumes(world: &World) {
    remove_file(world, json!({"pruneVolumes": true}), &[]);
}

pub fn prune_that_keeps_volumes(world: &World) {
    remove_file(world, json!({"pruneVolumes": true}), &["--prune-volumes=false"]);
}

pub fn prune_that_skips_a_script(world: &World) {
    let said = remove_file(world, json!({"pruneVolumes": true, "preUninstall": "true"}), &[]);
    assert_contains!(said, "no claim or volume", "preUninstall");
}

pub fn deleted_helmchart(world: &World) {
    world.install(&world.as_objects());
    world.stage.uninstall();
    assert_names_the_data(world, &world.stage.ns.await_event(APP, "Uninstalled")["message"]);
}

pub fn deleted_helmchart_that_prunes_volumes(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    world.stage.uninstall();
}

pub fn orphaned_helmchart(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    world.stage.ns.kubectl(&["delete", "hchart", APP, "--cascade=orphan", "--timeout=2m"]).ok();
    assert_eq!(world.stage.revisions(), ["deployed"]);
}

pub fn renamed_helmchart(world: &World) {
    let (ns, fields) = (&world.stage.ns, json!({"pruneVolumes": true, "release": {"name": APP}}));
    world.install_with(&world.as_objects(), fields);
    ns.create_chart("new", ns.object("helmcharts", APP)["spec"].take());
    ns.await_stalled("new", "OwnedByOther");
    ns.kubectl(&["delete", "hchart", APP, "--timeout=2m"]).ok();
    ns.await_revision("new", 1);
}

pub fn deleted_pipeline(world: &World) {
    world.install_pipeline();
    world.stage.ns.kubectl(&["delete", "hpipe", "p", "--timeout=2m"]).ok();
    assert!(world.stage.revisions().is_empty());
}

pub fn step_removed_in_cluster(world: &World) {
    world.install_pipeline();
    world.stage.ns.apply(world.pipeline(None));
    world.stage.ns.await_gone(APP);
    assert!(world.stage.revisions().is_empty());
}

pub fn deleted_step_that_is_declared(world: &World) {
    let ns = &world.stage.ns;
    world.install_pipeline();
    let before = world.stage.uid("helmcharts", APP);
    ns.delete("helmcharts", APP);
    wait_until("a new HelmChart", || {
        ns.get("helmcharts", APP).is_some_and(|it| it["metadata"]["uid"] != before)
    });
    ns.await_revision(APP, 1);
}
