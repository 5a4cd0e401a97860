//! Every path that writes, against everything that is protected.
//!
//! A path makes all the things, lets a witness note them, and then runs so as to threaten them. Its row names
//! those that may go. [`Thing::Plain`] has no protection, and shows that the threat was real.

mod removals;
mod revisions;

use std::cell::RefCell;

use helm_job_tests::*;
use serde_json::{Value, json};

use self::{Thing::*, removals::*, revisions::*};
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
                "apiVersion: v1\nkind: PersistentVolume\nmetadata:\n  name: {}\nspec: {{storageClassName: unclaimed, \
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
