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
    removed_step => WITH_DATA,
    uninstall => WITH_DATA,
    hooks_of_an_upgrade => &[Plain, Kept],
    hooks_of_a_retry => &[Plain, Kept],
    hooks_of_a_rollback => &[Plain, Kept],
    hooks_of_a_test => &[Plain, Kept],
    hook_clean_up => &[Plain, Kept],
    hooks_of_an_uninstall => &[Plain, Kept, Claim, Volume, SetClaim],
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
        let stage = Stage::alone(helm);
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
        self.stage.apply(chart, spec(json!({})), 0, "Installed");
        self.witness();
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

fn removed_step(world: &World) {
    let stage = &world.stage;
    let run = |steps: &[Value]| {
        let pipeline = json!({"apiVersion": API_VERSION, "kind": "HelmPipeline", "metadata": {"name": "p"}, "spec": {"pipeline": steps}});
        stage.ns.run_manifest(stage.helm, "apply", pipeline).run().exits(0)
    };
    let step = |name, chart| spec(json!({"release": {"name": name}, "chart": stage.server.publish(chart)}));
    let (stays, goes) = (Chart::settings("stays"), world.as_objects());
    run(&[step("stays", &stays), step(APP, &goes)]);
    world.witness();
    run(&[step("stays", &stays)]);
    assert!(stage.revisions().is_empty());
}

fn uninstall(world: &World) {
    world.install(&world.as_objects());
    world.stage.uninstall();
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
