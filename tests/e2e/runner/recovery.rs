//! Getting back to a working release without uninstalling it.

use helm_job_tests::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(a_failed_post_install_runs_again, rollback_returns_to_the_last_good_revision_and_reports_failure,);
alone!(
    a_failed_first_install_is_retried_as_an_install,
    an_unserved_api_blocks_neither_upgrade_nor_uninstall,
    fixed_values_undo_what_a_failed_revision_set,
);
on_both_helms!(
    a_killed_run_is_repaired_in_every_state,
    an_evicted_job_is_repaired,
    a_live_writer_is_never_touched,
    a_forbidden_uninstall_is_never_reported_as_done,
    a_rollback_spares_what_the_failed_revision_did_not_make,
    an_uninstall_removes_what_a_failed_upgrade_dropped_and_spares_what_is_kept,
    two_first_installs_into_a_new_namespace_make_one_revision,
);

/// A chart whose hooks for these events wait until the ConfigMap `gate` exists.
fn gated_chart(events: &str) -> Chart {
    let mut hook = yaml(&as_hook(&pod("gated", &busybox(), "true"), events));
    hook["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "gate"}}]);
    Chart::settings("demo").with_deployment().template("gated", serde_saphyr::to_string(&hook).unwrap())
}

fn await_status(stage: &Stage, status: &str) {
    let is_held =
        |pod: Value| pod["status"]["phase"] == "Pending" && pod["metadata"]["deletionTimestamp"].is_null();
    wait_until(status, || {
        stage.revisions().last().is_some_and(|last| last == status)
            && stage.ns.get("pods", "gated").is_some_and(is_held)
    });
}

/// The four states side by side, because each waits for a dead runner's Lease to expire.
fn a_killed_run_is_repaired_in_every_state(helm: Helm) {
    let scenario = |status: &str, event: &str| {
        let (stage, chart) = (Stage::alone(helm), gated_chart(event));
        if status != "pending-install" {
            stage.apply(&chart, json!({"wait": false}), 0, "Installed");
        }
        let spec = json!({"wait": false, "helmValues": {"greeting": "next"}, "onFailure": "Rollback"});
        let doomed = merged(
            spec.clone(),
            json!({"postInstall": if status == "pending-rollback" { "false" } else { "" }}),
        );
        let running = stage
            .command(if status == "uninstalling" { "uninstall" } else { "apply" }, &chart, doomed)
            .spawn();
        await_status(&stage, status);
        running.signal(Signal::SIGKILL);
        running.wait();
        let uid = stage.uid("deployments", "web");

        stage.ns.apply(config_map("gate", "{}"));
        let output = stage.command("apply", &chart, spec).run().exits(0);
        assert_contains!(output.stderr, format!("was left {status}"));
        assert_eq!((stage.uid("deployments", "web"), stage.setting("greeting").as_str()), (uid, "next"));
        let unsettled: Vec<_> = stage
            .revisions()
            .into_iter()
            .filter(|status| status != "failed" && status != "superseded")
            .collect();
        assert_eq!(unsettled, ["deployed"]);
    };
    let states = [
        ("pending-install", "post-install"),
        ("pending-upgrade", "post-upgrade"),
        ("pending-rollback", "post-rollback"),
        ("uninstalling", "pre-delete"),
    ];
    std::thread::scope(|scope| {
        for (status, event) in states {
            scope.spawn(move || scenario(status, event));
        }
    });
}

fn an_evicted_job_is_repaired(helm: Helm) {
    let _operator = shared_operator();
    let stage = Stage::alone(helm);
    stage.ns.apply(stage.manifest(
        &gated_chart("post-install"),
        json!({"wait": false, "jobVars": {"image": helm.runner_image()}}),
    ));
    await_status(&stage, "pending-install");
    let uid = stage.uid("deployments", "web");
    let name = stage.ns.made_for(APP, "pods").remove(0)["metadata"]["name"].take();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    request(
        "POST",
        &format!("{}/{}/eviction", collection("pods", Some(&stage.ns.name)), name.as_str().unwrap()),
        Some(&eviction),
    )
    .unwrap();
    wait_until("the run to end", || stage.revisions() == ["failed"]);
    stage.ns.apply(config_map("gate", "{}"));
    stage.ns.await_revision(APP, 2);
    assert_eq!(stage.uid("deployments", "web"), uid);
}

fn a_live_writer_is_never_touched(helm: Helm) {
    let (stage, chart) = (Stage::alone(helm), gated_chart("post-install,post-upgrade"));
    let runner = stage.command("apply", &chart, json!({"wait": false})).spawn();
    await_status(&stage, "pending-install");
    stage.refuses(&chart, json!({"timeout": "1s"}), 3, "ReleaseBusy");
    let waiting = stage.command("apply", &chart, json!({"wait": false})).spawn();
    wait_until("the second runner to wait", || waiting.stderr_so_far().contains("waiting for"));
    stage.ns.apply(config_map("gate", "{}"));
    runner.wait().reports(0, "Installed");
    waiting.wait().reports(0, "Unchanged");

    // Plain helm holds no Lease, so its record is safe only until it is older than the timeout.
    stage.ns.delete("configmaps", "gate");
    let plain = stage.plain_helm(helm, &chart, &[]).spawn();
    wait_until("plain helm to start", || stage.revisions().len() == 2);
    // Helm copies these labels from the revision before, so they say nothing of this one's age.
    let old = json!({"metadata": {"labels": {"createdAt": "1", "modifiedAt": "1"}}});
    await_status(&stage, "pending-upgrade");
    wait_until("the hook to be blocked", || {
        stage.ns.object("pods", "gated")["status"].to_string().contains("CreateContainerConfigError")
    });
    stage.ns.patch("secrets", "sh.helm.release.v1.app.v2", old);
    assert_contains!(stage.apply(&chart, json!({"timeout": "8s"}), 3, "ReleaseBusy"), "pending-upgrade");
    assert_eq!(stage.revisions(), ["deployed", "pending-upgrade"]);
    drop(plain);
    stage.apply(&chart, json!({"timeout": "5s", "wait": false, "chartHooks": false}), 0, "Upgraded");
    assert_eq!(stage.revisions(), ["superseded", "failed", "deployed"]);
}

fn a_failed_first_install_is_retried_as_an_install(stage: &Stage) {
    let policy = "helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded";
    let chart = |command| {
        Chart::settings("demo").template("hook", annotated(&job("migrate", &busybox(), command), policy))
    };
    let broken = chart("echo the table is locked; exit 7").template("extra", config_map("extra", "{}"));
    let message = stage.apply(&broken, json!({}), 1, "HookFailed");
    assert_contains!(message, "hook Job `migrate`", "code 7", "the table is locked");
    let uid = stage.uid("configmaps", APP);

    stage.apply(
        &chart("true").template("mark", as_hook(&config_map("ran", "{}"), "post-install")),
        json!({}),
        0,
        "Installed",
    );
    assert!(stage.ns.get("configmaps", "ran").is_some() && stage.ns.get("configmaps", "extra").is_none());
    assert_eq!(stage.uid("configmaps", APP), uid);
}

fn a_failed_post_install_runs_again(stage: &Stage) {
    let spec = json!({"postInstall": "kubectl -n $RELEASE_NAMESPACE label configmap gate seen=yes"});
    assert_contains!(
        stage.apply(&Chart::settings("demo"), spec.clone(), 1, "ScriptFailed"),
        "postInstall",
        "not found"
    );
    stage.ns.apply(config_map("gate", "{}"));
    stage.apply(&Chart::settings("demo"), spec, 0, "Upgraded");
    assert_eq!(stage.ns.object("configmaps", "gate")["metadata"]["labels"]["seen"], "yes");
}

fn rollback_returns_to_the_last_good_revision_and_reports_failure(stage: &Stage) {
    let test =
        pod("smoke", &busybox(), "echo got {{ .Values.greeting }}; [ {{ .Values.greeting }} = hello ]");
    let chart = Chart::settings("demo").template("test", as_hook(&test, "test"));
    let spec =
        |greeting| json!({"test": true, "onFailure": "Rollback", "helmValues": {"greeting": greeting}});
    // With no good revision there is nothing to return to, and nothing is uninstalled.
    assert_contains!(
        stage.apply(&chart.clone().template("bad", config_map("BAD", "{}")), spec("hello"), 1, "ApplyFailed"),
        "BAD"
    );
    assert_eq!(stage.revisions(), ["failed"]);

    stage.apply(&chart, spec("hello"), 0, "Installed");
    assert_contains!(
        stage.apply(&chart, spec("wrong"), 1, "RolledBack"),
        "revision 2",
        "TestFailed",
        "test Pod `smoke`",
        "got wrong"
    );
    assert_eq!((stage.setting("greeting").as_str(), stage.revisions().len()), ("hello", 4));
    stage.uninstall();
}

fn an_unserved_api_blocks_neither_upgrade_nor_uninstall(stage: &Stage) {
    let kinds = ["a", "b"].map(|label| Widgets::new(&stage.ns, label));
    kinds.iter().for_each(|kind| kind.install(&stage.ns, &["a"]));
    let chart = Chart::settings("demo").template("b", kinds[1].widget("w", "{}"));
    stage.apply(
        &chart.clone().template("a", kinds[0].widget("w", "{}")),
        stage.as_cluster_admin(),
        0,
        "Installed",
    );
    let retire = |kind: &Widgets| {
        stage.ns.kubectl(&["delete", "crd", &kind.name()]).ok();
        wait_until("the API to go", || request("GET", &format!("/apis/{}/v1", kind.group), None).is_err());
    };
    retire(&kinds[0]);
    stage.apply(&chart, stage.as_cluster_admin(), 0, "Upgraded");
    retire(&kinds[1]);
    stage.uninstall();
    assert!(stage.ns.get("configmaps", APP).is_none());
}

fn fixed_values_undo_what_a_failed_revision_set(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    let chart = |widget, data| {
        Chart::empty("demo")
            .file("crds/w.yaml", kind.crd_yaml(&["a"]))
            .template("w", kind.widget("w", widget))
            .template("m", config_map("m", data))
    };
    let broken = chart("{a: bad}", "{kept: x, added: bad}")
        .template("hook", as_hook(&config_map("BAD", "{}"), "post-install,post-upgrade"));
    for reason in ["Installed", "Upgraded"] {
        stage.apply(&broken, stage.as_cluster_admin(), 1, "HookFailed");
        assert_eq!(stage.ns.object(&kind.resource(), "w")["spec"]["a"], "bad");
        stage.apply(&chart("{a: good}", "{kept: x}"), stage.as_cluster_admin(), 0, reason);
        assert_eq!(stage.ns.object(&kind.resource(), "w")["spec"]["a"], "good");
        assert_eq!(stage.ns.object("configmaps", "m")["data"], json!({"kept": "x"}));
    }
}

fn a_forbidden_uninstall_is_never_reported_as_done(helm: Helm) {
    let stage = Stage::alone(helm);
    let quota = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: q}\nspec: {hard: {services: 5}}";
    let chart = Chart::settings("demo").template("quota", quota);
    stage.apply(&chart, json!({}), 0, "Installed");
    let before = stage.snapshot();
    for (role, expected) in [("view", "secrets"), ("admin", "ResourceQuota `q`")] {
        let output = stage
            .command("uninstall", &chart, json!({}))
            .env("HELM_KUBEASUSER", account(&stage.ns, role, role))
            .run();
        assert_contains!(output.reports(1, "Forbidden")["message"], expected);
        assert_eq!(stage.snapshot(), before);
    }
}

fn a_rollback_spares_what_the_failed_revision_did_not_make(helm: Helm) {
    let (stage, other) = (Stage::alone(helm), Namespace::restricted());
    let kind = Widgets::new(&stage.ns, "a");
    let chart = |fields, spec| {
        Chart::settings("demo").template("crd", kind.crd_yaml(fields)).template("w", kind.widget("w", spec))
    };
    stage.apply(&chart(&["a"], "{a: x}"), json!({}), 0, "Installed");
    stage.ns.apply(config_map("theirs", "{}"));
    let broken = chart(&["a", "b"], "{b: x}")
        .template(
            "adopted",
            format!(
                "{}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
                config_map("theirs", "{}"),
                other.name
            ),
        )
        .template("hook", as_hook(&config_map("BAD", "{}"), "pre-upgrade"));
    let spec = json!({"adopt": true, "onFailure": "Rollback"});
    stage.apply(&broken, spec.clone(), 1, "RolledBack");
    assert!(stage.ns.get("configmaps", "theirs").is_some());
    assert_eq!(get_cluster_wide("namespaces", &other.name).unwrap()["status"]["phase"], "Active");

    // The old CRD would prune a field that someone else has begun to use.
    let user = format!(
        "kubectl -n $RELEASE_NAMESPACE apply -f - <<END\n{}END\nfalse",
        kind.widget("other", "{b: x}")
    );
    let message = stage.apply(
        &chart(&["a", "b"], "{b: x}"),
        merged(spec, json!({"postInstall": user})),
        1,
        "ScriptFailed",
    );
    assert_contains!(message, "rollback", "removes spec.b");
    assert_eq!(kind.live_fields(), ["a", "b"]);
}

fn an_uninstall_removes_what_a_failed_upgrade_dropped_and_spares_what_is_kept(helm: Helm) {
    let stage = Stage::alone(helm);
    let kind = Widgets::new(&stage.ns, "a");
    let crd =
        merged(kind.crd(&["a"]), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let chart = Chart::settings("demo")
        .template("kept", annotated(&config_map("kept", "{}"), "helm.sh/resource-policy: Keep"))
        .template("list", json!({"apiVersion": "v1", "kind": "List", "items": [crd]}).to_string());
    stage.plain_helm(helm, &chart.clone().template("dropped", config_map("dropped", "{}")), &[]).ok();
    stage
        .plain_helm(helm, &chart.template("hook", as_hook(&config_map("BAD", "{}"), "pre-upgrade")), &[])
        .run()
        .exits(1);
    stage.uninstall();
    assert!(
        stage.ns.get("configmaps", "dropped").is_none()
            && stage.ns.get("configmaps", "kept").is_some()
            && kind.live().is_some()
    );
}

fn two_first_installs_into_a_new_namespace_make_one_revision(helm: Helm) {
    let (stage, ns) = (Stage::alone(helm), Namespace::absent());
    // Each waits inside its render until the other has got as far.
    let meet = format!(
        "touch {0}/$$; until [ $(ls {0} | wc -l) = 3 ]; do sleep 0.05; done; cat",
        stage.ns.file("met/x", "").trim_end_matches("/x")
    );
    let spec = json!({"release": {"namespace": ns.name, "createNamespace": true}, "postRenderers": [{"exec": {"command": ["sh", "-c", meet]}}]});
    let runs = [(); 2].map(|()| stage.command("apply", &Chart::settings("demo"), spec.clone()).spawn());
    let mut outputs = runs.map(Running::wait);
    outputs.sort_by_key(|output| output.code);
    outputs[0].reports(0, "Installed");
    outputs[1].reports(3, "ReleaseBusy");
    assert_eq!(ns.revisions(APP), ["deployed"]);
}
