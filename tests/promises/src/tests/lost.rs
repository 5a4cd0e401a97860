use super::{Promise::NothingLost, *};

fn claim() -> Value {
    object("PersistentVolumeClaim", "data", "a", json!({}))
}

#[test]
fn a_claim_goes_unasked() {
    breaks(NothingLost, "claim-deleted wish:Dropped", |script, broken| {
        script.install("a", &[claim()]);
        script.declare("a", &[], |it| (it.wish, it.spec) = (Wish::Dropped, json!({"pruneVolumes": !broken})));
        script.command("apply", &report("a", "Succeeded", "Uninstalled"), |it| it.uninstall("a", &[claim()]));
    });
}

#[test]
fn the_garbage_collector_acts_for_whoever_deleted_the_owner() {
    breaks(NothingLost, "claim-deleted wish:Installed", |script, broken| {
        let set = object("StatefulSet", "db", "a", json!({}));
        script.declare("a", &[], |_| ());
        let uid = script.by(Actor::PlainHelm).put(&set)["metadata"]["uid"].take();
        script
            .by(Actor::Cluster)
            .put(&merged(claim(), json!({"metadata": {"ownerReferences": [{"uid": uid}]}})));
        script.command("apply", &report("a", "Failed", "NotReady"), |script| {
            script.trouble(true);
            if !broken {
                script.by(Actor::Person);
            }
            script.delete(&set);
        });
        script.by(Actor::Cluster).delete(&claim());
    });
}

#[test]
fn a_crd_goes() {
    breaks(NothingLost, "definition-deleted kind:customresourcedefinition", |script, broken| {
        let definition = object("CustomResourceDefinition", "widgets", "a", json!({}));
        script.install("a", std::slice::from_ref(&definition));
        script.declare("a", &[], |_| ());
        script.command("apply", &report("a", "Succeeded", "Upgraded"), |script| {
            script.revise("a", &[], "deployed");
            if broken {
                script.delete(&definition);
            }
        });
    });
}

#[test]
fn a_reinstall_generates_another_password_for_kept_data() {
    breaks(NothingLost, "generated-value-lost when:reinstall", |script, broken| {
        let password = |value| object("Secret", "login", "a", json!({"data": {GENERATED_KEY: value}}));
        let volumes =
            json!([{"secret": {"secretName": "login"}}, {"persistentVolumeClaim": {"claimName": "data"}}]);
        let user =
            object("Deployment", "user", "a", json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
        let objects = [password("first"), user.clone(), claim()];
        script.install("a", &objects);
        script.declare("a", &objects, |it| it.wish = Wish::DeletedWithData);
        let deleted = if broken { &objects[..2] } else { &objects };
        script
            .command("uninstall", &report("a", "Succeeded", "Uninstalled"), |it| it.uninstall("a", deleted));
        script.install("a", &[claim(), password("second"), user]);
    });
}

#[test]
fn a_hook_is_deleted_while_its_container_runs() {
    breaks(NothingLost, "running-hook-deleted", |script, broken| {
        script.declare("a", &[], |it| it.is_sound = false);
        script.command("apply", &report("a", "Failed", "HookFailed"), |script| {
            let job = script.put(&hook("Job", "migrate", "pre-install", json!({})));
            let state = if broken { json!({"running": {}}) } else { json!({"terminated": {}}) };
            let metadata = json!({"name": "migrate", "ownerReferences": [{"uid": job["metadata"]["uid"]}]});
            let status = json!({"phase": "Running", "containerStatuses": [{"state": state}]});
            script.put(&json!({"kind": "Pod", "metadata": metadata, "status": status}));
            script.delete(&job);
        });
    });
}

#[test]
fn another_releases_object_is_taken_or_deleted() {
    let shared = |release| object("ConfigMap", "shared", release, json!({}));
    breaks(NothingLost, "foreign-object-taken kind:configmap", |script, broken| {
        script.install("a", &[shared("a")]);
        script.declare("b", &[shared("b")], |it| it.spec = json!({"adopt": !broken}));
        script.apply("b", &[shared("b")]);
    });
    breaks(NothingLost, "foreign-object-deleted kind:configmap", |script, broken| {
        script.install("a", &[shared("a")]);
        script.by(Actor::Person).put(&shared(if broken { "heir" } else { "a" }));
        script.declare("a", &[], |it| it.wish = Wish::Deleted);
        script.command("uninstall", &report("a", "Succeeded", "Uninstalled"), |it| {
            it.uninstall("a", &[shared("a")])
        });
    });
}

#[test]
fn an_upgrade_undoes_an_autoscaler() {
    breaks(NothingLost, "controllers-field-overwritten kind:deployment", |script, broken| {
        let web = |replicas, edit| {
            object("Deployment", "web", "a", json!({"spec": {"replicas": replicas, "edit": edit}}))
        };
        script.install("a", &[web(1, 1)]);
        script.by(Actor::Controller).put(&web(3, 1));
        script.declare("a", &[web(1, 2)], |_| ());
        script.apply("a", &[web(if broken { 1 } else { 3 }, 2)]);
    });
}

#[test]
fn a_declared_release_is_uninstalled() {
    breaks(NothingLost, "wanted-release-uninstalled wish:Installed", |script, broken| {
        script.manage("a", &[], json!({}));
        if !broken {
            script.declare("a", &[], |it| it.wish = Wish::Deleted);
        }
        script.declare("a", &[], |_| ());
        script.run("a", "Uninstall", "Uninstalled", |it| it.uninstall("a", &[]));
    });
}

#[test]
fn a_failure_leaves_a_recreated_object_missing() {
    breaks(NothingLost, "missing-after-failure", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        script.declare("a", &[settings("a", "two")], |it| it.is_sound = false);
        script.command("apply", &report("a", "Failed", "HookFailed"), |script| {
            script.delete(&settings("a", "one"));
            script.revise("a", &Vec::from_iter((!broken).then(|| settings("a", "two"))), "failed");
        });
    });
}

#[test]
fn a_hooks_generated_secret_goes_though_the_log_lacks_that() {
    breaks(NothingLost, "generated-value-lost when:deleted", |script, broken| {
        let stored =
            script.put(&hook("Secret", "first", "pre-install", json!({"data": {GENERATED_KEY: "value"}})));
        let objects = Vec::from_iter((!broken).then(|| (Key::new("secret", NAMESPACE, "first"), stored)));
        script.note(Event::Snapshot { version: u64::MAX, kinds: vec!["secret".into()], objects });
    });
}
