//! `suspend`, `resume` and `reconcile` of many, and suspensions with a reason and an end.

use super::*;
use crate::runner::fixtures::secret;

impl Scene {
    /// The names of those that it has touched, and of those that it has left.
    fn touch(&self, args: &[&str]) -> [Vec<String>; 2] {
        let printed = self.cli(args).args(&["-o", "json"]).ok();
        let rows = Vec::from_iter(printed.lines().map(|line| line.parse::<Value>().unwrap()));
        [true, false].map(|is_touched| {
            let some = rows.iter().filter(|row| row["touched"] == is_touched);
            some.map(|row| row["name"].as_str().unwrap().into()).collect()
        })
    }
}

#[test]
fn a_selector_reaches_only_what_it_matches_and_resume_leaves_what_was_rolled_back() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ["api", "other", "web"].into_iter().for_each(|name| scene.create(name, json!({})));
    ns.apply(scene.pipeline(&[json!({"release": {"name": "db"}})]));
    ["api", "other", "web"].into_iter().for_each(|name| _ = ns.await_ready(name));
    ns.await_pipeline_ready("platform");
    ns.kubectl(&["label", "hchart/api", "hchart/web", "hpipe/platform", "tier=prod"]).ok();
    let nothing = scene.cli(&["suspend", "-l", "tier=none"]).run().exits(2);
    assert_contains!(nothing.stderr, "matches", "nothing was changed");
    assert_contains!(scene.cli(&["suspend", "-A"]).run().exits(2).stderr, "--all");
    assert!(!scene.cli(&["list"]).ok().contains("suspended"));

    assert_eq!(scene.touch(&["reconcile", "-l", "tier=prod", "--force"])[0], ["platform", "api", "web"]);
    assert_eq!(["api", "db", "other"].map(|name| ns.revisions(name).len()), [2, 2, 1]);
    scene.cli(&["rollback", "web"]).ok();
    let suspended = scene.touch(&["suspend", "-l", "tier=prod", "--reason", "network work"]);
    assert_eq!(suspended, [vec!["platform", "api"], vec!["web"]]);
    wait_until("the step to be suspended", || scene.cli(&["list"]).ok().matches("network work").count() == 3);
    assert_contains!(scene.cli(&["status", "db"]).ok(), "network work");

    assert_eq!(scene.touch(&["resume", "--all"]), [vec!["platform", "api"], vec!["other", "web"]]);
    assert_eq!(condition(&ns.object("helmcharts", "web"), "Ready")["reason"], "RolledBack");
    assert!(!scene.cli(&["list"]).ok().contains("network work"));
    assert_eq!(ns.revisions("web").len(), 3);
}

#[test]
fn the_operator_ends_a_suspension_at_its_time() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.apply(scene.pipeline(&[json!({"release": {"name": "db"}})]));
    scene.install("web", json!({}));
    ns.await_pipeline_ready("platform");
    assert_contains!(
        scene.cli(&["suspend", "web", "--until=2020-01-01T00:00:00Z"]).run().exits(2).stderr,
        "--until"
    );
    let until = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 15).unwrap();
    for name in ["web", "db"] {
        scene.cli(&["suspend", name, "--until", &until.to_string()]).ok();
    }
    assert_eq!(scene.json(&["status", "web"])["suspension"]["until"], until.to_string());
    ns.edit_chart("web", json!({"helmValues": {"greeting": "later"}}));
    let chart = ns.await_revision("web", 2);
    assert!(jiff::Timestamp::now() >= until && chart["spec"]["suspend"] != true);
    ns.await_event("web", "Resumed");
    wait_until("the step to be resumed", || ns.object("helmcharts", "db")["spec"]["suspend"] != true);
}

#[test]
fn resume_reaches_every_suspended_step_and_a_member_suspended_by_name_outlasts_its_step() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.apply(secret("home", json!({"value": admin_kubeconfig().to_string()})));
    ns.kubectl(&["label", "secret", "home", "fleet=yes"]).ok();
    let clusters = json!({"clusters": {"matchLabels": {"fleet": "yes"}}});
    let sites = json!({"name": "sites", "release": {"name": "web"}, "forEach": clusters});
    ns.apply(scene.pipeline(&[json!({"release": {"name": "db"}}), sites]));
    ns.await_pipeline_ready("platform");
    let member = name_of(ns.list("helmcharts").iter().find(|it| name_of(it) != "db").unwrap()).to_owned();
    let is_suspended = |name: &str| ns.object("helmcharts", name)["spec"]["suspend"] == true;
    for step in ["hpipe/platform/db", "hpipe/platform/sites"] {
        scene.cli(&["suspend", step]).ok();
    }
    assert_eq!(scene.touch(&["resume", "--all"])[0].len(), 2);
    wait_until("both to be resumed", || !is_suspended("db") && !is_suspended(&member));

    scene.cli(&["suspend", "hpipe/platform"]).ok();
    wait_until("both to be suspended", || is_suspended("db") && is_suspended(&member));
    scene.cli(&["suspend", &member, "--reason", "keep me"]).ok();
    assert_contains!(scene.cli(&["resume", &member]).run().exits(2).stderr, "a step that is suspended");
    scene.cli(&["resume", "hpipe/platform", "--no-wait"]).ok();
    wait_until("the pipeline to have acted", || {
        let pipeline = ns.object("helmpipelines", "platform");
        pipeline["status"]["observedGeneration"] == pipeline["metadata"]["generation"] && !is_suspended("db")
    });
    assert_eq!(scene.json(&["status", &member])["suspension"]["reason"], "keep me");
    scene.cli(&["suspend", &member, "--until=1s"]).ok();
    wait_until("its suspension to end", || !is_suspended(&member));
}
