//! What people do behind the product's back: by hand, with plain helm, and from a backup.

use helm_job_promises::{Object, PRODUCT};
use helm_job_tests::{Cmd, as_backed_up, wait_until};
use serde_json::{Value, json};

use super::{
    World,
    api::{call, delete, list, path, path_of},
    commands::Started,
    delivery::resource_of,
    namespace::password,
    rest::is_at_work,
};
use crate::story::{ABSENT_IMAGE, Action, Place, Setting};

fn create_again(resource: &str, object: Value) {
    let path = path_of(resource, &object);
    call("POST", path.rsplit_once('/').unwrap().0, Some(&as_backed_up(object)));
}

impl World {
    fn patch(&mut self, resource: &str, name: &str, patch: Value) -> bool {
        call("PATCH", &path(resource, Some(&self.site.namespace), name), Some(&patch)).is_some()
    }

    fn start_plain(&mut self, command: Cmd) -> bool {
        self.controllers.be_lenient();
        self.running.push(Started { id: None, process: command.args(&["--timeout=15s"]).spawn() });
        true
    }

    /// Plain helm installs the releases that the product is to find.
    pub(super) fn inherit(&mut self) {
        for slot in 0..self.releases.len() {
            self.take_promoted_chart(slot);
            let release = self.releases[slot].clone();
            if release.has(Place::Inherited) || release.has(Place::InConfigMaps) {
                self.start_plain(self.plain_helm_on("install", &release));
                self.wait_for_commands();
            }
        }
    }

    /// A HelmChart or a pipeline vanishes without its finalizer having a say, and comes back from a backup.
    fn restore(&mut self, slot: usize) -> Option<()> {
        let release = &self.releases[slot];
        let (namespace, name) = self.site.home(release);
        let is_step = release.has(Place::Step);
        let manifest = self
            .sent
            .iter()
            .find(|it| if is_step { it["kind"] == "HelmPipeline" } else { it.name() == name })?;
        let resource = resource_of(manifest);
        let path = path_of(resource, manifest);
        let backup = call("GET", &path, None)?;
        let of_pipeline = format!("{PRODUCT}/helmpipeline={}", manifest.name());
        let steps = || list("helmcharts", Some(&namespace), &of_pipeline);
        let step_count = backup.items("/spec/pipeline").len();
        let steps_before = steps();
        // A backup of a pipeline does not hold the step that it was still removing.
        if is_step && (!backup.holds("Ready") || steps_before.len() != step_count) {
            return None;
        }
        if is_at_work(&backup)
            || backup["spec"]["interval"].is_string()
            || steps_before.iter().any(is_at_work)
        {
            self.note_trouble("RestoreDuringRun", true);
        }
        wait_until("the object to vanish", || {
            let Some(unheld) = call("PATCH", &path, Some(&json!({"metadata": {"finalizers": null}}))) else {
                return true;
            };
            let if_still_unheld =
                json!({"preconditions": {"resourceVersion": unheld["metadata"]["resourceVersion"]}});
            call("DELETE", &path, Some(&if_still_unheld)).is_some()
        });
        create_again(resource, backup);
        steps_before.into_iter().for_each(|step| create_again("helmcharts", step));
        // Until then, an edit that removed a step would leave its release.
        let uid = call("GET", &path, None)?["metadata"]["uid"].take();
        let is_own = |step: &&Value| step["metadata"]["ownerReferences"][0]["uid"] == uid;
        helm_job_tests::poll(super::faults::OUTAGE * 12, || {
            (steps().iter().filter(is_own).count() == step_count).then_some(())
        })
    }

    /// Another release takes an object over, and an edit then drops it from the chart of its old one.
    fn hand_over(&mut self, slot: usize) -> bool {
        let release = &mut self.releases[slot];
        let name = format!("{}-extra-{}", release.name, release.extra);
        // A run that is under way, or a rollback, rightly stops at the object.
        release.excuse("OwnedByOther");
        let is_taken = self.patch(
            "configmaps",
            &name,
            json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "heir"}}}),
        );
        self.edit(slot, |release| release.extra += 1);
        is_taken
    }

    fn break_pods(&mut self, slot: usize) -> Option<Value> {
        let path =
            path("deployments", Some(&self.site.namespace), &format!("{}-web", self.releases[slot].name));
        let mut spec = call("GET", &path, None)?["spec"].take();
        spec["template"]["spec"]["containers"][0]["image"] = ABSENT_IMAGE.into();
        call("PATCH", &path, Some(&json!({"spec": spec})))
    }

    fn rotate_secret(&mut self, slot: usize) -> bool {
        let count = self.recorder().history.secrets.len();
        self.passwords.values = password(&self.site.namespace, &format!("values {count}"));
        self.recorder().history.secrets.push(("values".into(), self.passwords.values.clone()));
        // A command that is still at work would write the old one, or the new.
        self.wait_for_commands();
        self.patch(
            "secrets",
            &self.site.name("values"),
            json!({"stringData": {"password": self.passwords.values}}),
        );
        self.deliver(Some(slot));
        self.releases.iter().any(|release| release.has(Setting::SecretValues))
    }

    /// Gives whether it could be done.
    pub(super) fn interfere(&mut self, action: Action, slot: usize) -> bool {
        let release = self.releases[slot].clone();
        let name = release.name.as_str();
        let mark = format!("by-hand-{:03}", self.recorder().history.entries.len());
        let damages =
            [Action::BreakPods, Action::PlainUpgrade, Action::PlainRollback, Action::PlainUninstall];
        if damages.contains(&action) {
            self.damaged.insert(slot);
        }
        let is_done = match action {
            Action::Restore => self.restore(slot).is_some(),
            Action::HandEdit => self.patch("configmaps", name, json!({"data": {"greeting": mark}})),
            Action::HandDelete => {
                // Until it is back, the release is not healthy, and those that ask for that rightly wait.
                let needs_health =
                    [Place::NeedsHealthy, Place::Soaks].iter().any(|it| self.site.story.mentions(*it));
                if needs_health && !release.has(Setting::DriftCorrect) {
                    self.damaged.insert(slot);
                }
                delete(&path("configmaps", Some(&self.site.namespace), name), "Background").is_some()
            }
            Action::BreakPods => self.break_pods(slot).is_some(),
            Action::HandOver => self.hand_over(slot),
            Action::PlainUpgrade => {
                let command = self.plain_helm_on("upgrade", &release);
                self.start_plain(command.args(&["--wait", "--set", &format!("greeting={mark}")]))
            }
            Action::PlainRollback => self.start_plain(self.plain_helm(&["rollback", name])),
            Action::PlainUninstall => self.start_plain(self.plain_helm(&["uninstall", name])),
            Action::ChangeLookup => self.patch("configmaps", "site", json!({"data": {"zone": mark}})),
            Action::RotateSecret => self.rotate_secret(slot),
            Action::RelabelSecret => self.patch(
                "secrets",
                &self.site.name("values"),
                json!({"metadata": {"labels": {"seen": mark}}}),
            ),
            other => unreachable!("{other} is no interference"),
        };
        self.recorder().note_activity();
        is_done
    }
}
