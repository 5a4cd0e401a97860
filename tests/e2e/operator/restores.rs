//! Objects that come back from a backup: with no status, new UIDs and stale owner references.

use super::*;

/// Takes the objects away as a lost cluster does, with their releases left, and gives their backup.
fn lose(ns: &Namespace, operator: &ExclusiveOperator, objects: &[(&str, &str)]) -> Vec<Value> {
    let backup = objects.iter().map(|(resource, name)| as_backed_up(ns.object(resource, name))).collect();
    operator.stop();
    for (resource, name) in objects {
        ns.patch(resource, name, json!({"metadata": {"finalizers": null}}));
    }
    for (resource, name) in objects {
        ns.kubectl(&["delete", resource, name, "--ignore-not-found"]).ok();
    }
    backup
}

fn restore(ns: &Namespace, object: &Value) {
    ns.kubectl(&["create", "-f", "-"]).stdin(object.to_string()).ok();
}

#[test]
fn whatever_is_restored_in_whatever_order_keeps_its_release_and_answers_for_it() {
    let operator = ExclusiveOperator::take();
    let scenes = [(); 5].map(|()| Scene::new());
    for scene in &scenes {
        scene.ns.apply(scene.pipeline(&[json!({"release": {"name": "db"}})]));
    }
    let uids = scenes.each_ref().map(|scene| {
        scene.ns.await_pipeline_ready("platform");
        scene.ns.object("configmaps", "db")["metadata"]["uid"].take()
    });
    let objects = [("helmpipelines", "platform"), ("helmcharts", "db")];
    let backups = scenes.each_ref().map(|scene| lose(&scene.ns, &operator, &objects));
    operator.restart(&[]);

    for (order, (Scene { ns, .. }, backup)) in scenes.iter().zip(backups).enumerate() {
        let [pipeline, mut step] = backup.try_into().unwrap();
        match order {
            0 => restore(ns, &pipeline),
            1 => [&step, &pipeline].into_iter().for_each(|object| restore(ns, object)),
            2 => {
                restore(ns, &step);
                ns.await_gone("db");
                ns.await_event("db", "NotUninstalled");
                restore(ns, &pipeline);
            }
            3 => {
                step["metadata"]["ownerReferences"] = Value::Null;
                [&step, &pipeline].into_iter().for_each(|object| restore(ns, object));
            }
            // It is deleted before it has made a HelmChart.
            _ => {
                operator.stop();
                restore(ns, &pipeline);
                ns.delete("helmpipelines", "platform");
                operator.restart(&[]);
            }
        }
    }
    for (Scene { ns, .. }, uid) in scenes.iter().zip(uids).take(4) {
        ns.await_pipeline_ready("platform");
        assert_eq!(
            (ns.object("configmaps", "db")["metadata"]["uid"].take(), ns.revisions("db").len()),
            (uid, 1)
        );
        ns.delete("helmpipelines", "platform");
    }
    for Scene { ns, .. } in &scenes {
        wait_until("the pipeline to go", || ns.get("helmpipelines", "platform").is_none());
        assert!(ns.revisions("db").is_empty() && ns.get("configmaps", "db").is_none());
    }
}

#[test]
fn a_restored_helmchart_that_never_ran_uninstalls_its_release() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let mut backup = as_backed_up(scene.install("app", json!({})));
    ns.edit_chart("app", json!({"deletionPolicy": "Orphan"}));
    ns.delete("helmcharts", "app");
    ns.await_gone("app");

    backup["spec"]["dependsOn"] = json!([{"name": "not-restored"}]);
    restore(ns, &backup);
    ns.await_reason("app", "DependencyNotReady");
    ns.delete("helmcharts", "app");
    scene.await_nothing_left_of("app");
    assert!(ns.revisions("app").is_empty() && ns.get("configmaps", "app").is_none());
}
