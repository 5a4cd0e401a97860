//! `--inventory` and `--prune`.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{
    fixtures::{Gate, config_map},
    stage::*,
};

alone!(releases_whose_files_are_gone_go_in_reverse_under_their_policy);

impl Stage {
    fn declare(&self, path: &str, spec: Value) {
        let name = path.rsplit('/').next().unwrap();
        let mut manifest = self.manifest(&Chart::settings("demo"), spec);
        manifest["metadata"] = json!({"name": name, "labels": {"app": name}});
        self.ns.file(&format!("tree/{path}.yaml"), manifest.to_string());
    }

    fn remove(&self, path: &str) {
        std::fs::remove_file(self.ns.path(&format!("tree/{path}.yaml"))).unwrap();
    }

    fn in_set(&self, args: &str) -> Output {
        let args: Vec<_> = args.split(' ').chain(["--inventory", "set", "-o", "json"]).collect();
        self.ns.job_runner(self.helm, &args).dir(&self.ns.dir).run()
    }

    fn installed(&self) -> String {
        self.ns.helm(self.helm, &["list", "--short"]).ok().split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn releases_whose_files_are_gone_go_in_reverse_under_their_policy(stage: &Stage) {
    stage.declare("app", json!({"dependsOn": [{"name": "base"}]}));
    stage.declare("base", json!({}));
    stage.declare("data", json!({"deletionPolicy": "Orphan"}));
    stage.declare("stays", json!({}));
    stage.ns.job_runner(stage.helm, &["apply", "-f", &stage.ns.path("tree")]).ok();
    assert!(
        stage
            .in_set("apply -f tree")
            .exits(0)
            .report_summaries()
            .iter()
            .all(|line| line.ends_with("Unchanged"))
    );

    ["app", "base", "data"].into_iter().for_each(|name| stage.remove(name));
    assert_contains!(
        stage.in_set("apply -f tree").exits(0).stderr,
        "base` is no longer in the files, and stays until --prune"
    );
    let plan = stage.in_set("plan -f tree --prune --exit-code").exits(4);
    assert_eq!(plan.report_summaries(), ["stays Unchanged", "app Planned", "base Planned"]);
    assert_contains!(plan.stdout, "which is no longer in the files", r#""action":"delete""#);
    assert_eq!(stage.installed(), "app base data stays");

    let pruned = stage.in_set("apply -f tree --prune").exits(0);
    assert_eq!(
        pruned.report_summaries(),
        ["stays Unchanged", "data Unchanged", "app Uninstalled", "base Uninstalled"]
    );
    assert_eq!(
        (stage.installed(), stage.in_set("apply -f tree --prune").report_summaries().len()),
        ("data stays".into(), 1)
    );
}

#[test]
fn nothing_is_pruned_on_doubt() {
    let stage = Stage::alone(Helm::V4);
    let ns = &stage.ns;
    ["a", "b", "sub/c"].into_iter().for_each(|path| stage.declare(path, json!({})));
    stage.in_set("apply -R -f tree").exits(0);
    let leaves_all = |args: &str, code, expected: &str| {
        assert_contains!(stage.in_set(&format!("apply --prune {args}")).exits(code).stderr, expected);
        assert_eq!(stage.installed(), "a b c", "{args}");
    };
    leaves_all("-R -f tree -l app=a", 0, "up to date");
    leaves_all("-f tree", 0, "tree/sub/c.yaml is there and was not read");
    leaves_all("-f -", 2, "no HelmChart");
    leaves_all("-f tree/a.yaml -f absent", 2, "cannot read absent");
    ns.file("tree/b.yaml", "kind: [");
    leaves_all("-R -f tree", 2, "tree/b.yaml:");
    ns.file("tree/b.yaml", "overwritten: true");
    leaves_all("-R -f tree", 0, "tree/b.yaml is there and was not read");
    ns.file("tree/b.yaml", "\n");
    leaves_all("-R -f tree", 0, "tree/b.yaml is empty");
    std::fs::rename(ns.path("tree/b.yaml"), ns.path("tree/sub/b.yaml")).unwrap();
    leaves_all("-f tree", 0, "tree/sub/b.yaml is there and was not read");
    stage.declare("b", json!({}));
    leaves_all("-f tree/a.yaml", 0, "tree/b.yaml is there and was not read");
    ns.file("tree/b.yaml", "null\n");
    leaves_all("-R -f tree", 0, "tree/b.yaml is empty");
    ["b", "sub/b"].into_iter().for_each(|path| stage.remove(path));
    leaves_all("-f tree/a.yaml -f -", 2, "stdin is empty");
    leaves_all("-R -f tree -l app=a", 0, "up to date");
    stage.declare("a", json!({"preInstall": "false"}));
    leaves_all("-R -f tree", 1, "nothing is pruned");

    // Once another inventory has it, or someone has installed it anew, it is no member.
    stage.declare("a", json!({}));
    ns.helm(Helm::V4, &["uninstall", "b"]).ok();
    ns.helm(Helm::V4, &["install", "b", &Chart::settings("demo").folder(ns)]).ok();
    ns.job_runner(Helm::V4, &["apply", "-f", &ns.path("tree/sub"), "--inventory", "other"]).ok();
    stage.remove("sub/c");
    leaves_all("-R -f tree", 0, "up to date");
}

#[test]
fn what_a_release_that_stays_depends_on_stays_too() {
    let stage = Stage::alone(Helm::V4);
    stage.declare("web", json!({"dependsOn": [{"name": "db"}], "deletionPolicy": "Orphan"}));
    ["db", "other"].into_iter().for_each(|name| stage.declare(name, json!({})));
    stage.in_set("apply -f tree").exits(0);
    stage.in_set("plan -f tree --exit-code").exits(0);
    ["web", "db"].into_iter().for_each(|name| stage.remove(name));
    for _ in 0..2 {
        assert_contains!(
            stage.in_set("apply -f tree --prune").exits(0).stderr,
            "web`, which stays, depends on it"
        );
        assert_eq!(stage.installed(), "db other web");
    }
}

#[test]
fn an_apply_that_names_no_inventory_can_make_an_orphan() {
    let stage = Stage::alone(Helm::V4);
    let apply_alone = |name: &str, spec: Value| {
        stage.declare(name, spec);
        stage.ns.job_runner(stage.helm, &["apply", "-f", &stage.ns.path(&format!("tree/{name}.yaml"))]).ok();
    };
    ["edited", "labelled", "stays", "undone"].into_iter().for_each(|name| stage.declare(name, json!({})));
    stage.in_set("apply -f tree").exits(0);
    apply_alone("edited", json!({"deletionPolicy": "Orphan", "helmValues": {"greeting": "hi"}}));
    apply_alone("labelled", json!({"deletionPolicy": "Orphan"}));
    apply_alone("undone", json!({"deletionPolicy": "Orphan"}));
    apply_alone("undone", json!({}));
    ["edited", "labelled", "undone"].into_iter().for_each(|name| stage.remove(name));
    stage.in_set("apply -f tree --prune").exits(0);
    assert_eq!(stage.installed(), "edited labelled stays");
}

#[test]
fn a_plan_keeps_what_a_renamed_release_adopts() {
    let stage = Stage::alone(Helm::V4);
    let chart = stage.server.publish(&Chart::empty("fixed").template("map", config_map("fixed", "{a: b}")));
    let declare = |name: &str| {
        stage.ns.file("tree/app.yaml", helm_chart(name, json!({"chart": chart, "adopt": true})).to_string())
    };
    declare("old");
    stage.in_set("apply -f tree").exits(0);
    let uid = stage.uid("configmaps", "fixed");
    declare("new");
    let plan = stage.in_set("plan -f tree --prune").exits(0).stdout;
    let actions = Vec::from_iter(plan.lines().map(|line| yaml(line)["changes"][0]["action"].take()));
    assert_eq!(actions, ["update", "keep"]);
    stage.in_set("apply -f tree --prune").exits(0);
    assert_eq!((stage.installed(), stage.uid("configmaps", "fixed")), ("new".into(), uid));
}

#[test]
fn a_pruned_pipeline_takes_its_list_of_steps_along() {
    let (stage, other) = (Stage::alone(Helm::V4), Namespace::restricted());
    let chart = stage.server.publish(&Chart::settings("demo"));
    let step = json!({"chart": chart, "release": {"name": "away", "namespace": other.name}});
    let mut pipeline = helm_chart("platform", json!({"pipeline": [step]}));
    pipeline["kind"] = "HelmPipeline".into();
    stage.ns.file("tree/platform.yaml", pipeline.to_string());
    stage.declare("stays", json!({}));
    stage.in_set("apply -f tree").exits(0);
    assert!(stage.ns.get("secrets", "job-runner.steps.platform").is_some());
    stage.remove("platform");
    stage.in_set("apply -f tree --prune").exits(0);
    assert_eq!(
        (other.revisions("away").len(), stage.ns.get("secrets", "job-runner.steps.platform")),
        (0, None)
    );
}

#[test]
fn a_file_that_was_not_read_protects_its_release_however_the_others_were_named() {
    let stage = Stage::alone(Helm::V4);
    let ns = &stage.ns;
    ["apps/a", "apps/b", "data/db"].into_iter().for_each(|path| stage.declare(path, json!({})));
    stage.in_set("apply -R -f tree").exits(0);
    ns.file("tree/apps/kustomization.yaml", "resources: [a.yaml, b.yaml]");
    cmd("cp", &["-r", &ns.path("tree"), &ns.path("copy")]).ok();
    let absolute = format!("-f {}", ns.path("tree/apps/a.yaml"));
    for arguments in
        ["-f tree/apps/a.yaml", "-f ./tree/data/../apps/b.yaml", &absolute, "-k tree/apps", "-k copy/apps"]
    {
        let said = stage.in_set(&format!("apply --prune {arguments}")).exits(0).stderr;
        assert_contains!(said, "data/db.yaml is there and was not read");
        assert_eq!(stage.installed(), "a b db", "{arguments}");
    }
    stage.remove("data/db");
    stage.in_set("apply --prune -k tree/apps").exits(0);
    assert_eq!(stage.installed(), "a b");
}

#[test]
fn a_release_stays_while_what_replaces_it_is_suspended() {
    let stage = Stage::alone(Helm::V4);
    stage.declare("old", json!({}));
    stage.in_set("apply -f tree").exits(0);
    stage.remove("old");
    stage.declare("new", json!({"suspend": true}));
    assert_contains!(stage.in_set("apply -f tree --prune").exits(0).stderr, "new` was not applied");
    assert_eq!(stage.installed(), "old");
    stage.declare("new", json!({}));
    stage.in_set("apply -f tree --prune").exits(0);
    assert_eq!(stage.installed(), "new");
}

#[test]
fn a_release_that_joins_another_set_during_the_run_is_not_pruned() {
    let stage = Stage::alone(Helm::V4);
    let (ns, gate) = (&stage.ns, Gate::new(&stage.ns));
    ["moves", "stays"].into_iter().for_each(|name| stage.declare(name, json!({})));
    stage.in_set("apply -f tree").exits(0);
    std::fs::rename(ns.path("tree/moves.yaml"), ns.path("elsewhere.yaml")).unwrap();
    stage.declare("stays", json!({"preInstall": gate.script()}));
    let pruning =
        ns.job_runner(Helm::V4, &["apply", "-f", &ns.path("tree"), "--inventory=set", "--prune"]).spawn();
    gate.await_run();
    ns.job_runner(Helm::V4, &["apply", "-f", &ns.path("elsewhere.yaml"), "--inventory=other"]).ok();
    gate.open();
    pruning.wait().exits(0);
    assert_eq!(stage.installed(), "moves stays");
}

#[test]
fn a_file_that_has_moved_out_of_sight_or_was_never_noted_protects_its_release() {
    let stage = Stage::alone(Helm::V4);
    let ns = &stage.ns;
    ["a", "sub/b"].into_iter().for_each(|path| stage.declare(path, json!({})));
    stage.in_set("apply -R -f tree").exits(0);
    stage.declare("other/c", json!({}));
    let piped = std::fs::read(ns.path("tree/other/c.yaml")).unwrap();
    ns.job_runner(Helm::V4, &["apply", "-f", "-", "--inventory=set"]).stdin(piped).ok();
    std::fs::rename(ns.path("tree"), ns.path("renamed")).unwrap();
    let said = stage.in_set("apply --prune -f renamed/a.yaml").exits(0).stderr;
    assert_contains!(said, "renamed/sub/b.yaml is there and was not read");
    std::fs::rename(ns.path("renamed"), ns.path("tree")).unwrap();
    std::fs::rename(ns.path("tree/sub/b.yaml"), ns.path("tree/b.yaml")).unwrap();
    let said = stage.in_set("apply --prune -f tree/a.yaml").exits(0).stderr;
    assert_contains!(
        said,
        "tree/b.yaml is there and was not read",
        "c.yaml was not read, and may be its file"
    );
    assert_eq!(stage.installed(), "a b c");
}
