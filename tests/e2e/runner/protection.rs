//! Every path that writes, against everything that is protected.
//!
//! A path makes all the things, lets a witness note them, and then runs so as to threaten them. Its row names
//! those that may go. [`Thing::Plain`] has no protection, and shows that the threat was real.

use std::cell::RefCell;

use helm_job_tests::*;
use serde_json::{Value, json};

use self::Thing::*;
use super::{fixtures::*, stage::*};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Thing {
    Plain,
    /// It says `helm.sh/resource-policy: keep`, which helm ignores on a hook.
    Kept,
    Claim,
    Volume,
    /// Of a StatefulSet whose retention policy deletes it.
    SetClaim,
    OtherNamespace,
    Crd,
    /// Another release takes it over once it is made.
    Foreign,
}

const THINGS: [Thing; 8] = [Plain, Kept, Claim, Volume, SetClaim, OtherNamespace, Crd, Foreign];
const WITH_DATA: &[Thing] = &[Plain, Claim, Volume, SetClaim];

/// Makes a module for each path, with a test for each helm.
macro_rules! table {
    ($($path:ident => $lost:expr,)+) => {$(
        mod $path {
            use super::*;

            #[test]
            fn helm3() {
                World::new(Helm::V3).loses_only(super::$path, $lost);
            }
            #[test]
            fn helm4() {
                World::new(Helm::V4).loses_only(super::$path, $lost);
            }
        }
    )+};
}

table! {
    upgrade => &[Plain],
    upgrade_that_prunes_volumes => WITH_DATA,
    retry_of_an_install => &[Plain],
    retry_of_an_upgrade => &[Plain],
    rollback => &[Plain],
    drift_correction => &[],
    uninstall => WITH_DATA,
    uninstall_that_keeps_volumes => &[Plain],
    uninstall_that_skips_a_script => &[Plain],
    uninstall_that_skips_a_hook => &[Plain],
    removed_step => &[Plain],
    removed_step_that_prunes_volumes => WITH_DATA,
    prune => &[Plain],
    prune_that_prunes_volumes => WITH_DATA,
    prune_that_skips_a_script => &[Plain],
    prune_that_keeps_volumes => &[Plain],
    hooks_of_an_upgrade => &[Plain, Kept],
    hooks_of_a_retry => &[Plain, Kept],
    hooks_of_a_rollback => &[Plain, Kept],
    hooks_of_a_test => &[Plain, Kept],
    hook_clean_up => &[Plain, Kept],
    hooks_of_an_uninstall => &[Plain, Kept, Claim, Volume, SetClaim],
}

/// The same for the operator, which treats both helms alike.
macro_rules! table_in_cluster {
    ($($path:ident => $lost:expr,)+) => {$(
        mod $path {
            use super::*;

            #[test]
            fn in_job() {
                let _operator = shared_operator();
                World::on(Stage::new(Way { helm: Helm::V4, in_job: true })).loses_only(super::$path, $lost);
            }
        }
    )+};
}

table_in_cluster! {
    deleted_helmchart => &[Plain],
    deleted_helmchart_that_prunes_volumes => WITH_DATA,
    orphaned_helmchart => &[],
    renamed_helmchart => &[],
    deleted_pipeline => &[Plain],
    step_removed_in_cluster => &[Plain],
    deleted_step_that_is_declared => &[],
}

struct World {
    stage: Stage,
    other: Namespace,
    kind: Widgets,
    /// The UID of each thing, as the witness saw it.
    seen: RefCell<Vec<(Thing, Value)>>,
}

fn account_template(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {name}\nautomountServiceAccountToken: false\n"
    )
}

fn bare() -> Chart {
    Chart::settings("demo")
}

/// No claim is ever bound, so nothing waits.
fn spec(fields: Value) -> Value {
    merged(json!({"wait": false}), fields)
}

impl World {
    fn new(helm: Helm) -> Self {
        Self::on(Stage::alone(helm))
    }

    fn on(stage: Stage) -> Self {
        Self {
            kind: Widgets::new(&stage.ns, "a"),
            stage,
            other: Namespace::absent(),
            seen: RefCell::default(),
        }
    }

    fn template(&self, thing: Thing) -> String {
        match thing {
            Plain => account_template("plain"),
            Kept => account_template("kept"),
            Foreign => account_template("foreign"),
            Claim => claim("data"),
            Volume => format!(
                "apiVersion: v1\nkind: PersistentVolume\nmetadata:\n  name: {}\nspec: {{storageClassName: none, \
                 accessModes: [ReadWriteOnce], capacity: {{storage: 1Mi}}, hostPath: {{path: /unused}}}}\n",
                self.stage.ns.name
            ),
            SetClaim => stateful_set("db", 1, "whenDeleted: Delete, whenScaled: Delete"),
            OtherNamespace => namespace_template(&self.other.name),
            Crd => self.kind.crd_yaml(&["a"]),
        }
    }

    fn path(&self, thing: Thing) -> String {
        let own = Some(self.stage.ns.name.as_str());
        let (resource, namespace, name) = match thing {
            Plain => ("serviceaccounts", own, "plain".into()),
            Kept => ("serviceaccounts", own, "kept".into()),
            Foreign => ("serviceaccounts", own, "foreign".into()),
            Claim => ("persistentvolumeclaims", own, "data".into()),
            Volume => ("persistentvolumes", None, self.stage.ns.name.clone()),
            SetClaim => ("persistentvolumeclaims", own, "data-db-0".into()),
            OtherNamespace => ("namespaces", None, self.other.name.clone()),
            Crd => ("customresourcedefinitions", None, self.kind.name()),
        };
        format!("{}/{name}", collection(resource, namespace))
    }

    /// The thing, unless it is gone or going.
    fn live(&self, thing: Thing) -> Option<Value> {
        request("GET", &self.path(thing), None)
            .ok()
            .filter(|live| live["metadata"]["deletionTimestamp"].is_null())
    }

    fn chart_with(&self, annotations: &str) -> Chart {
        THINGS.into_iter().fold(bare(), |chart, thing| {
            let own = if thing == Kept { "helm.sh/resource-policy: keep" } else { "thing: protected" };
            let template = annotated(&self.template(thing), &format!("{own}, {annotations}"));
            chart.template(&format!("{thing:?}"), template)
        })
    }

    fn as_objects(&self) -> Chart {
        self.chart_with("")
    }

    fn as_hooks(&self, events: &str) -> Chart {
        self.chart_with(&format!("helm.sh/hook: '{events}'"))
    }

    fn witness(&self) {
        let is_owned = |claim: Value| claim["metadata"]["ownerReferences"].is_array();
        wait_until("the StatefulSet to own its claim", || self.live(SetClaim).is_some_and(is_owned));
        let (ns, heir) = (&self.stage.ns, Chart::empty("heir").template("it", self.template(Foreign)));
        ns.helm(self.stage.helm, &["install", "heir", &heir.folder(ns), "--take-ownership"]).ok();
        // Helm 3 writes nothing to an object that is as its chart has it.
        let marks = json!({"meta.helm.sh/release-name": "heir", "meta.helm.sh/release-namespace": ns.name});
        ns.patch("serviceaccounts", "foreign", json!({"metadata": {"annotations": marks}}));
        let uid =
            |thing| self.live(thing).unwrap_or_else(|| panic!("no {thing:?}"))["metadata"]["uid"].take();
        self.seen.replace(THINGS.map(|thing| (thing, uid(thing))).into());
    }

    fn install(&self, chart: &Chart) {
        self.install_with(chart, json!({}));
    }

    fn install_with(&self, chart: &Chart, fields: Value) {
        self.stage.apply(chart, self.spec_with_rights(fields), 0, "Installed");
        self.witness();
    }

    fn spec_with_rights(&self, fields: Value) -> Value {
        if self.stage.in_job { merged(spec(fields), self.stage.as_cluster_admin()) } else { spec(fields) }
    }

    /// A pipeline with a step that stays and, if `fields` are given, one with all the things.
    fn pipeline(&self, fields: Option<Value>) -> Value {
        let step = |name, chart, fields| {
            let own =
                json!({"release": {"name": name}, "chart": self.stage.server.publish(chart), "needs": []});
            merged(self.spec_with_rights(fields), own)
        };
        let (stays, goes) = (Chart::settings("stays"), self.as_objects());
        let mut steps = vec![step("stays", &stays, json!({}))];
        steps.extend(fields.map(|fields| step(APP, &goes, fields)));
        helm_pipeline("p", json!({"pipeline": steps}))
    }

    fn install_pipeline(&self) {
        self.stage.ns.apply(self.pipeline(Some(json!({}))));
        self.stage.ns.await_pipeline_ready("p");
        self.witness();
    }

    /// Gives the report.
    fn uninstall(&self, flags: &[&str]) -> Value {
        let command = self.stage.ns.job_runner(self.stage.helm, &["uninstall", APP, "-o", "json"]);
        command.args(flags).run().reports(0, "Uninstalled")
    }

    fn fail_with(&self, chart: &Chart) {
        self.stage.apply(chart, spec(json!({"postInstall": "false"})), 1, "ScriptFailed");
        self.witness();
    }

    /// The things that were deleted or replaced, once the garbage collector has done its part.
    fn lost(&self) -> Vec<Thing> {
        let set = || self.stage.ns.get("statefulsets", "db").unwrap_or_default()["metadata"]["uid"].take();
        wait_until("the garbage collector", || {
            let owners = self.live(SetClaim).unwrap_or_default()["metadata"]["ownerReferences"].take();
            owners
                .as_array()
                .into_iter()
                .flatten()
                .all(|it| it["kind"] != "StatefulSet" || it["uid"] == set())
        });
        let is_lost =
            |thing, uid: &Value| self.live(thing).is_none_or(|live| live["metadata"]["uid"] != *uid);
        self.seen
            .borrow()
            .iter()
            .filter(|(thing, uid)| is_lost(*thing, uid))
            .map(|(thing, _)| *thing)
            .collect()
    }

    /// Another release's object stops a run that has a hook of its name. Without that object, the run goes on.
    fn run_hooks(&self, run: impl Fn() -> Output, code: i32, reason: &str) {
        assert_contains!(run().stdout, "ServiceAccount `foreign` belongs to release", "/heir`");
        assert_eq!(self.lost(), []);
        self.stage.ns.helm(self.stage.helm, &["uninstall", "heir"]).ok();
        self.seen.borrow_mut().retain(|(thing, _)| *thing != Foreign);
        run().reports(code, reason);
    }

    fn apply(&self, chart: &Chart, fields: Value) -> Output {
        self.stage.command("apply", chart, spec(fields)).args(&["--force"]).run()
    }

    fn loses_only(self, path: fn(&Self), expected: &[Thing]) {
        path(&self);
        assert_eq!(self.lost(), expected);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = request("DELETE", &self.path(Volume), None);
    }
}

fn upgrade(world: &World) {
    world.install(&world.as_objects());
    let warnings = world.apply(&bare(), json!({})).reports(0, "Upgraded")["warnings"].take();
    assert_contains!(warnings, "`data`", "`data-db-0`", "PersistentVolume `", "pruneVolumes");
}

fn upgrade_that_prunes_volumes(world: &World) {
    world.install(&world.as_objects());
    world.apply(&bare(), json!({"pruneVolumes": true})).reports(0, "Upgraded");
}

fn failing_hook(events: &str) -> String {
    as_hook(&config_map("BAD", "{}"), events)
}

fn retry_of_an_install(world: &World) {
    let broken = world.as_objects().template("bad", failing_hook("post-install"));
    world.apply(&broken, json!({})).reports(1, "HookFailed");
    world.witness();
    world.apply(&bare(), json!({})).reports(0, "Installed");
}

fn retry_of_an_upgrade(world: &World) {
    world.apply(&bare(), json!({})).reports(0, "Installed");
    let broken = world.as_objects().template("bad", failing_hook("post-upgrade"));
    world.apply(&broken, json!({})).reports(1, "HookFailed");
    world.witness();
    world.apply(&bare(), json!({})).reports(0, "Upgraded");
}

fn rollback(world: &World) {
    world.apply(&bare(), json!({})).reports(0, "Installed");
    let gate = Gate::new(&world.stage.ns);
    let doomed = spec(json!({"onFailure": "Rollback", "postInstall": format!("{}; false", gate.script())}));
    let running = world.stage.command("apply", &world.as_objects(), doomed).spawn();
    gate.await_run();
    world.witness();
    gate.open();
    running.wait().reports(1, "RolledBack");
}

fn drift_correction(world: &World) {
    let (ns, kind) = (&world.stage.ns, &world.kind);
    let chart = world
        .as_objects()
        .template("SetClaim", stateful_set("db", 0, "whenDeleted: Delete, whenScaled: Delete"));
    world.apply(&chart, json!({})).reports(0, "Installed");
    ns.patch("statefulsets", "db", json!({"spec": {"replicas": 1}}));
    world.witness();
    for name in ["plain", "foreign"] {
        ns.patch("serviceaccounts", name, json!({"automountServiceAccountToken": true}));
    }
    request("PATCH", &world.path(Crd), Some(&json!({"spec": kind.crd(&["a", "b"])["spec"]}))).unwrap();
    let widget = || ns.kubectl(&["apply", "-f", "-"]).stdin(kind.widget("w", "{b: used}")).run();
    wait_until("the new field to be served", || widget().code == 0);

    let correct = spec(json!({"drift": {"mode": "Correct"}, "pruneVolumes": true}));
    let report = world.stage.command("check", &chart, correct).run().reports(0, "Unchanged");
    assert_contains!(report["drift"]["message"], "cannot be put back", "spec.b");
    let mounts = |name| ns.object("serviceaccounts", name)["automountServiceAccountToken"].take();
    assert_eq!(
        (mounts("plain"), mounts("foreign"), kind.live_fields().len()),
        (json!(false), json!(true), 2)
    );
    wait_until("the pod to go", || ns.get("pods", "db-0").is_none());
}

#[track_caller]
fn assert_names_the_data(world: &World, message: &Value) {
    let name = &world.stage.ns.name;
    let commands =
        format!("`kubectl delete pv/{name}` and `kubectl delete -n {name} pvc/data pvc/data-db-0`");
    assert_contains!(message, "kept", commands);
}

fn uninstall(world: &World) {
    world.install(&world.as_objects());
    world.uninstall(&[]);
}

fn uninstall_that_keeps_volumes(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    assert_names_the_data(world, &world.uninstall(&["--prune-volumes=false"])["message"]);
}

fn uninstall_that_skips_a_script(world: &World) {
    world.install_with(&world.as_objects(), json!({"preUninstall": "true", "pruneVolumes": true}));
    assert_contains!(world.uninstall(&[])["warnings"], "no claim or volume", "preUninstall");
}

fn uninstall_that_skips_a_hook(world: &World) {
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

fn removed_step(world: &World) {
    remove_step(world, json!({}));
}

fn removed_step_that_prunes_volumes(world: &World) {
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

fn prune(world: &World) {
    assert_names_the_data(world, &remove_file(world, json!({}), &[]).into());
}

fn prune_that_prunes_volumes(world: &World) {
    remove_file(world, json!({"pruneVolumes": true}), &[]);
}

fn prune_that_keeps_volumes(world: &World) {
    remove_file(world, json!({"pruneVolumes": true}), &["--prune-volumes=false"]);
}

fn prune_that_skips_a_script(world: &World) {
    let said = remove_file(world, json!({"pruneVolumes": true, "preUninstall": "true"}), &[]);
    assert_contains!(said, "no claim or volume", "preUninstall");
}

fn deleted_helmchart(world: &World) {
    world.install(&world.as_objects());
    world.stage.uninstall();
    assert_names_the_data(world, &world.stage.ns.await_event(APP, "Uninstalled")["message"]);
}

fn deleted_helmchart_that_prunes_volumes(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    world.stage.uninstall();
}

fn orphaned_helmchart(world: &World) {
    world.install_with(&world.as_objects(), json!({"pruneVolumes": true}));
    world.stage.ns.kubectl(&["delete", "hchart", APP, "--cascade=orphan", "--timeout=2m"]).ok();
    assert_eq!(world.stage.revisions(), ["deployed"]);
}

fn renamed_helmchart(world: &World) {
    let (ns, fields) = (&world.stage.ns, json!({"pruneVolumes": true, "release": {"name": APP}}));
    world.install_with(&world.as_objects(), fields);
    ns.create_chart("new", ns.object("helmcharts", APP)["spec"].take());
    ns.await_stalled("new", "OwnedByOther");
    ns.kubectl(&["delete", "hchart", APP, "--timeout=2m"]).ok();
    ns.await_revision("new", 1);
}

fn deleted_pipeline(world: &World) {
    world.install_pipeline();
    world.stage.ns.kubectl(&["delete", "hpipe", "p", "--timeout=2m"]).ok();
    assert!(world.stage.revisions().is_empty());
}

fn step_removed_in_cluster(world: &World) {
    world.install_pipeline();
    world.stage.ns.apply(world.pipeline(None));
    world.stage.ns.await_gone(APP);
    assert!(world.stage.revisions().is_empty());
}

fn deleted_step_that_is_declared(world: &World) {
    let ns = &world.stage.ns;
    world.install_pipeline();
    let before = world.stage.uid("helmcharts", APP);
    ns.delete("helmcharts", APP);
    wait_until("a new HelmChart", || {
        ns.get("helmcharts", APP).is_some_and(|it| it["metadata"]["uid"] != before)
    });
    ns.await_revision(APP, 1);
}

fn hooks_of_an_upgrade(world: &World) {
    let chart = world.as_hooks("pre-install,pre-upgrade");
    world.install(&chart);
    world.run_hooks(|| world.apply(&chart, json!({})), 0, "Upgraded");
}

fn hooks_of_a_retry(world: &World) {
    let chart = world.as_hooks("pre-install");
    world
        .apply(&chart.clone().template("bad", failing_hook("post-install")), json!({}))
        .reports(1, "HookFailed");
    world.witness();
    world.run_hooks(|| world.apply(&chart, json!({})), 0, "Installed");
}

fn hooks_of_a_rollback(world: &World) {
    let chart = world.as_hooks("pre-install,pre-rollback");
    world.install(&chart);
    let doomed = json!({"onFailure": "Rollback", "postInstall": "false"});
    let run = || {
        let output = world.apply(&chart, doomed.clone());
        // A refused rollback leaves the revision that the script failed on.
        world.apply(&chart, json!({})).reports(0, "Upgraded");
        output
    };
    world.run_hooks(run, 1, "RolledBack");
}

fn hooks_of_a_test(world: &World) {
    let chart = world.as_hooks("pre-install,test");
    world.install(&chart);
    world.run_hooks(|| world.apply(&chart, json!({"test": true})), 0, "Upgraded");
}

/// Hooks that are to be deleted once they have run, and that an earlier run left behind.
fn hook_clean_up(world: &World) {
    world.fail_with(&world.as_hooks("pre-install"));
    let transient = world.chart_with("helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded");
    world.run_hooks(|| world.apply(&transient, json!({})), 0, "Upgraded");
}

fn hooks_of_an_uninstall(world: &World) {
    let chart = world.as_hooks("pre-install,pre-delete");
    world.install(&chart);
    world.run_hooks(|| world.stage.command("uninstall", &chart, spec(json!({}))).run(), 0, "Uninstalled");
}
