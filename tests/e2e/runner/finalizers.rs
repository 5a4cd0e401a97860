//! A custom resource whose finalizer needs a workload of the same release.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(an_uninstall_waits_between_its_hooks, an_upgrade_that_drops_both_waits_and_can_be_repeated);

struct Operated<'a> {
    stage: &'a Stage,
    kind: Widgets,
}

impl<'a> Operated<'a> {
    /// Installs a widget with a finalizer, and the Deployment and the ConfigMap that its controller would need.
    fn install(stage: &'a Stage, base: Chart) -> Self {
        let kind = Widgets::new(&stage.ns, "a");
        kind.install(&stage.ns, &["a"]);
        let widget =
            kind.widget("w", "{}").replace("name: w", "name: w\n  finalizers: [example.com/clean-up]");
        let chart = base
            .template("widget", widget)
            .template(
                "operator",
                deployment("operator", &busybox(), "sleep 9999").replace("replicas: 1", "replicas: 0"),
            )
            .template("config", config_map("config", "{}"));
        stage.apply(&chart, json!({}), 0, "Installed");
        Self { stage, kind }
    }

    fn widget(&self) -> Option<Value> {
        self.stage.ns.get(&self.kind.resource(), "w")
    }

    fn has_operator(&self) -> [bool; 2] {
        [("deployments", "operator"), ("configmaps", "config")].map(|(resource, name)| {
            self.stage.ns.get(resource, name).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
        })
    }

    /// Acts as the controller once the run waits for it.
    fn finalize_during(&self, run: Cmd) -> Output {
        let running = run.spawn();
        wait_until("the run to wait", || running.stderr_so_far().contains("Widget `w`"));
        assert!(self.widget().unwrap()["metadata"]["deletionTimestamp"].is_string());
        assert_eq!(self.has_operator(), [true; 2]);
        self.stage.ns.patch(&self.kind.resource(), "w", json!({"metadata": {"finalizers": null}}));
        let output = running.wait();
        assert_eq!((self.widget(), self.has_operator()), (None, [false; 2]), "{output}");
        output
    }
}

fn an_uninstall_waits_between_its_hooks(stage: &Stage) {
    let hook = |name, event| as_hook(&config_map(name, "{}"), event);
    let hooks = Chart::settings("demo")
        .template("pre", hook("pre", "pre-delete"))
        .template("post", hook("post", "post-delete"));
    let operated = Operated::install(stage, hooks);
    let uninstall = || stage.ns.job_runner(stage.helm, &["uninstall", APP, "-o", "json"]);
    let made = || ["pre", "post"].map(|name| stage.ns.get("configmaps", name).is_some());

    let report = uninstall().args(&["--timeout=3s"]).run().reports(1, "NotReady");
    assert_contains!(report["message"], "Widget `w`", "example.com/clean-up");
    assert_eq!((operated.has_operator(), made()), ([true; 2], [true, false]));
    assert_contains!(stage.ns.helm(stage.helm, &["get", "manifest", APP]).ok(), "\nkind: Deployment");

    operated.finalize_during(uninstall()).reports(0, "Uninstalled");
    assert_eq!((made(), stage.revisions().len()), ([true; 2], 0));
}

fn an_upgrade_that_drops_both_waits_and_can_be_repeated(stage: &Stage) {
    let bare = Chart::settings("demo");
    let operated = Operated::install(stage, bare.clone());
    assert_contains!(stage.apply(&bare, json!({"timeout": "4s"}), 1, "NotReady"), "example.com/clean-up");
    assert_eq!(operated.has_operator(), [true; 2]);
    operated.finalize_during(stage.command("apply", &bare, json!({}))).exits(0);
}
