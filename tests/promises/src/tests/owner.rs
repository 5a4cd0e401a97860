use super::{Promise::OneOwner, *};

#[test]
fn a_run_goes_on_after_another_has_begun() {
    breaks(OneOwner, "two-writers who:two-runs", |script, broken| {
        let job = |name: &str| Actor::Job(name.into());
        let first = script.by(job("slow")).begin("a", &[]);
        script.by(job("next")).revise("a", &[], "deployed");
        // One that was killed is heard of no more, and the next marks its record.
        if broken {
            script.by(job("slow")).mark("a", first, "deployed");
        } else {
            script.mark("a", first, "failed");
        }
    });
}

#[test]
fn a_release_in_config_maps_is_installed_again() {
    breaks(OneOwner, "installed-twice", |script, broken| {
        let labels = json!({"owner": "helm", "name": if broken { "a" } else { "other" }});
        let metadata = json!({"name": "record", "namespace": NAMESPACE, "labels": labels});
        script.by(Actor::PlainHelm).put(&json!({"kind": "ConfigMap", "metadata": metadata}));
        script.install("a", &[]);
    });
}

#[test]
fn two_releases_list_one_object() {
    breaks(OneOwner, "two-owners", |script, broken| {
        for (release, name) in [("a", "shared"), ("b", if broken { "shared" } else { "other" })] {
            script.declare(release, &[], |it| it.reference = None);
            script.command("apply", &report(release, "Succeeded", "Installed"), |script| {
                let revision = script.begin(release, &[object("ConfigMap", name, release, json!({}))]);
                script.mark(release, revision, "deployed");
            });
        }
        script.rest(Stage::Midway);
    });
}
