//! Images outside a container's `image`. `images/tests.rs` in the runner has every shape.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

alone!(a_strict_lock_refuses_what_lock_would_add_and_passes_recorded_look_alikes);

fn a_strict_lock_refuses_what_lock_would_add_and_passes_recorded_look_alikes(stage: &Stage) {
    let repository = format!("{}/{}/app", env("E2E_REGISTRY"), stage.ns.name);
    let [one, two, _] = ["1.0", "2.0", "latest"].map(|tag| push_image(&format!("{repository}:{tag}"), ""));
    let data =
        format!("{{sidecar: '{repository}:1.0', helper: '{repository}:2.0', gone: '{repository}:9.9'}}");
    let chart = Chart::empty("demo")
        .template("whole", config_map("whole", &data))
        .template("apart", config_map("apart", &format!("{{image: '{repository}', version: '1.0'}}")))
        .template("hook", as_hook(&config_map("hook", &data), "pre-install"));
    let entries = [
        (&*format!("{repository}:1.0"), &*format!("{repository}@{one}")),
        (&repository, &format!("{repository}@{two}")),
    ];
    let lock = stage.ns.file("lock.yml", images_lock(&entries));
    let spec = json!({"postRenderers": [{"imageLock": {"path": lock}}]});
    let data = |name, key| stage.ns.object("configmaps", name)["data"][key].take();

    let refusal = stage.refuses(&chart, spec.clone(), 3, "ImageNotLocked");
    assert_contains!(
        refusal,
        ":2.0 in ConfigMap `whole`",
        ":2.0 in ConfigMap `hook`",
        ":9.9 in ConfigMap `whole`"
    );

    let manifest = stage.manifest(&chart, spec.clone()).to_string();
    let run_lock = |flags: &[&str]| {
        stage
            .ns
            .job_runner(stage.helm, &["lock", "-f", "-", "--plain-http"])
            .args(flags)
            .stdin(&manifest)
            .run()
    };
    assert_contains!(run_lock(&["--check"]).exits(4).stderr, ":2.0 is not locked");
    assert_contains!(run_lock(&[]).exits(0).stderr, ":9.9` looks like an image but does not resolve");
    run_lock(&["--check"]).exits(0);
    assert_contains!(read(&stage.ns, "lock.yml"), format!("# not an image: {repository}:9.9\n"));
    stage.apply(&chart, spec, 0, "Installed");
    assert_eq!([data("whole", "sidecar"), data("hook", "sidecar")], [&*format!("{repository}@{one}"); 2]);
    assert_eq!(
        [data("apart", "image"), data("whole", "gone")],
        [repository.clone(), format!("{repository}:9.9")]
    );
    assert_contains!(stage.log(), "/app in ConfigMap `apart`");
    assert_eq!(data("whole", "helper"), format!("{repository}@{two}"));
}
