//! Which programs a Job may run before its plan is approved, and runners that cannot read their request.

use helm_job_api::status::{LeftOut, Programs, Run};

use super::*;

fn manual() -> World {
    World::new().edit(json!({"approval": "Manual"}))
}

fn vars(vars: Value) -> Value {
    json!({"jobVars": vars})
}

fn image(name: &str) -> Value {
    vars(json!({"image": name}))
}

fn exec(program: &str) -> Value {
    json!({"postRenderers": [{"exec": {"command": [program]}}]})
}

fn next_run(world: World) -> Run {
    world.committed().status.last_run.unwrap()
}

const ASKS: &str = "Suspended AwaitingApproval";

#[test]
fn what_no_sandbox_holds_is_approved_before_any_job() {
    let files = |kind: &str| vars(json!({"files": [{kind: {"name": "values"}}]}));
    let approved = || manual().edit(image("a")).approved().noted();
    let deployed = || World::new().edit(image("a")).ran(Installed).edit(json!({"approval": "Manual"}));
    let reading = |name: &str| {
        let variable = json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "values", "key": "k"}}});
        manual().secret_written("1").edit(vars(json!({"env": [variable]}))).approved().noted()
    };
    check([
        (manual().edit(image("a")), ASKS),
        (manual().edit(vars(json!({"env": [{"name": "A"}]}))), ASKS),
        (manual().edit(vars(json!({"annotations": {"inject": "a"}}))), ASKS),
        (manual().edit(json!({"suspend": true})).edit(image("a")), "Suspended Suspended"),
        (manual().edit(files("secretRef")), "Apply #1 retry 0"),
        (manual().edit(files("secretRef")).edit(exec("a")), ASKS),
        (manual().edit(files("configMapRef")).edit(exec("a")), "Apply #1 retry 0"),
        (approved(), "Apply #1 retry 0"),
        (approved().edit(json!({"wait": false})), "Apply #1 retry 0"),
        (approved().edit(image("b")), ASKS),
        (approved().edit(exec("a")), ASKS),
        (approved().committed().edit(vars(json!({"image": "a", "annotations": {"a": "b"}}))), "Abandon"),
        (manual().edit(image("a")).approved().edit(image("b")).voided().noted(), ASKS),
        (deployed().edit(json!({"wait": false})), "Apply #2 retry 0"),
        (deployed().edit(image("b")), ASKS),
        (reading("PASSWORD").secret_written("2").noted(), "Apply #1 retry 0"),
        (reading("SCRIPT").edit(exec("a")).approved().noted(), "Apply #1 retry 0"),
        (reading("SCRIPT").edit(exec("a")).approved().noted().secret_written("2").noted(), ASKS),
        (reading("BASH_ENV").secret_written("2").noted(), ASKS),
    ]);
}

#[test]
fn what_an_earlier_operator_deployed_needs_no_approval() {
    let earlier = |world: World| {
        world.with(|world| {
            world.status.approved_programs = Programs::default();
            world.status.last_run.as_mut().unwrap().spec.clear();
        })
    };
    let planned = || manual().edit(image("a")).approved().noted().planned("a");
    let deployed = || earlier(planned().approved().ran(Installed));
    check([
        (deployed().noted(), "Ready Installed"),
        (deployed().noted().edit(json!({"wait": false})), "Apply #3 retry 0"),
        (deployed().edit(image("b")), ASKS),
        (earlier(planned()).approved().noted(), "Apply #2 retry 0 approved"),
    ]);
}

#[test]
fn a_post_renderer_is_sandboxed_alike_in_its_plan_and_its_run_unless_all_of_it_was_approved() {
    let files = || vars(json!({"files": [{"configMapRef": {"name": "tools"}}]}));
    let later = json!({"approval": "Manual", "wait": false});
    for (row, (world, expected)) in [
        (World::new().edit(exec("a")), false),
        (manual(), false),
        (manual().edit(exec("a")), true),
        (manual().edit(exec("a")).planned("a").approved(), true),
        (manual().edit(exec("a")).edit(image("a")).approved().noted(), false),
        (World::new().edit(exec("a")).ran(Installed).edit(later.clone()), false),
        (World::new().edit(exec("a")).ran(Installed).edit(later.clone()).edit(exec("b")), true),
        (World::new().edit(exec("a")).edit(files()).ran(Installed).edit(later), true),
    ]
    .into_iter()
    .enumerate()
    {
        let Decision::Start { run, may_share, .. } = world.decision() else { panic!("row {row}") };
        let has_exec = !world.stored.chart.spec.post_renderers.is_empty();
        assert_eq!((run.sandboxed, may_share), (expected, !has_exec), "row {row}");
    }
}

#[test]
fn a_deletion_waits_neither_for_an_approval_nor_for_a_compatible_runner() {
    let deployed = || World::new().edit(image("a")).ran(Installed).edit(json!({"approval": "Manual"}));
    let refused = || deployed().deleted().ran(IncompatibleRunner);
    assert_eq!(next_run(deployed().deleted()).leaves_out, LeftOut::Nothing);
    assert_eq!(next_run(deployed().edit(image("b")).deleted().voided()).leaves_out, LeftOut::Programs);
    let failed_without = || deployed().edit(image("b")).deleted().voided().ran(ScriptFailed);
    let Decision::Rest(stalled) = failed_without().decision() else { panic!("it does not wait") };
    assert!(stalled.message.contains("set spec.approval: Automatic"), "{}", stalled.message);
    let automatic = failed_without().edit(json!({"approval": "Automatic"})).noted();
    assert_eq!(next_run(automatic).leaves_out, LeftOut::Nothing);
    assert_eq!(next_run(refused()).leaves_out, LeftOut::Image);
    assert_eq!(next_run(refused().ran(ScriptFailed).at(99)).leaves_out, LeftOut::Image);
    let twice_in_its_own_image = refused().edit(json!({"timeout": "1m"})).ran(IncompatibleRunner);
    assert_eq!(twice_in_its_own_image.status.last_run.as_ref().unwrap().leaves_out, LeftOut::Nothing);
    assert_eq!(next_run(twice_in_its_own_image).leaves_out, LeftOut::Image);
    check([
        (World::new().ran(IncompatibleRunner).at(9999), "Stalled IncompatibleRunner"),
        (World::new().ran(IncompatibleRunner).deleted(), "RemoveFinalizer"),
        (refused().ran(IncompatibleRunner), "RemoveFinalizer"),
        (installed().deleted().ran(IncompatibleRunner), "RemoveFinalizer"),
    ]);
}
