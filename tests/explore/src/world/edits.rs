//! What people declare, and the commands that they run.

use std::time::Duration;

use helm_job_promises::{Event, Object, PRODUCT, Stage, Wish};
use helm_job_tests::poll;
use serde_json::{Value, json};

use super::{
    World,
    api::{call, delete, path},
    commands::Verb,
    rest::home_of,
};
use crate::story::{Action, Defect, Frame, Pace, Part, Place, Release, Setting};

/// These give no reason for a new revision.
const NEUTRAL: [Action; 9] = [
    Action::ReconcileAll,
    Action::Reapply,
    Action::Restore,
    Action::Look,
    Action::RelabelSecret,
    Action::DeleteStep,
    Action::Suspend,
    Action::ApplyByHand,
    Action::Typo,
];

impl World {
    pub(super) fn edit(&mut self, slot: usize, change: impl FnOnce(&mut Release)) {
        self.releases[slot].edit();
        change(&mut self.releases[slot]);
        self.deliver(Some(slot));
    }

    pub(super) fn break_with(&mut self, slot: usize, defect: Defect) {
        self.edit(slot, |release| {
            release.add(defect);
            release.defect = Some(defect);
        });
    }

    fn home(&self, slot: usize) -> (String, String) {
        self.site.home(&self.releases[slot])
    }

    /// Those that someone has suspended, and not their pipeline as it removes them.
    pub(super) fn resume_charts(&mut self, is_meant: impl Fn(&Value) -> bool) {
        for chart in self.own("helmcharts") {
            let is_removed = chart.annotation(&format!("{PRODUCT}/removed-at")).is_some();
            let is_held = chart["spec"]["suspend"] == true || chart["status"]["rolledBackTo"].is_string();
            if is_held && !is_removed && is_meant(&chart) {
                self.run_on(Verb::Resume, &home_of(&chart), &["--no-wait"]);
            }
        }
    }

    /// One that outlasts this is for the checks at rest to find.
    fn wait_for_suspensions_to_end(&self) {
        let has_end = |object: &Value| {
            object.annotation(&format!("{PRODUCT}/suspension")).is_some_and(|note| note.contains("until"))
                && object["spec"]["suspend"] == true
        };
        let all = || [self.own("helmcharts"), self.own("helmpipelines")].concat();
        poll(Duration::from_secs(30), || (!all().iter().any(has_end)).then_some(()));
    }

    pub(super) fn resume(&mut self, slot: usize) {
        let name = self.releases[slot].name.clone();
        if self.has(Frame::Operator) {
            self.resume_charts(|chart| chart.declared_release().name == name);
        } else if std::mem::take(&mut self.releases[slot].is_suspended) {
            self.deliver(Some(slot));
            self.wait_for_commands();
        }
    }

    pub(super) fn uninstall(&mut self, slot: usize, wish: Wish) {
        // An apply that is still at work would install it again.
        self.wait_for_commands();
        let release = self.releases[slot].clone();
        let mut arguments = vec!["-o".to_owned(), "json".to_owned()];
        // A manifest with `deletionPolicy: Orphan` would leave it.
        if release.has(Place::Step) || release.has(Setting::Orphan) || self.has(Frame::Variables) {
            arguments.push(release.name);
        } else {
            arguments.push(format!("--filename=releases/{}.yaml", self.home(slot).1));
        }
        if wish == Wish::Deleted {
            arguments.push("--prune-volumes=false".into());
        }
        self.retire_as(slot, wish);
        self.run(Verb::Uninstall, &arguments);
    }

    /// What a failure has kept from going.
    pub(super) fn uninstall_again(&mut self, wishes: &[Wish]) {
        let due = self.declared.iter().filter(|(_, declared)| wishes.contains(&declared.wish));
        for name in Vec::from_iter(due.map(|(name, _)| name.clone())) {
            if !self.ns.revisions(&name).is_empty() {
                self.note_wish(&name, Wish::DeletedWithData);
                self.run(Verb::Uninstall, &[&name, "-o", "json"]);
            }
        }
    }

    fn remove(&mut self, slot: usize, propagation: &str) {
        self.resume(slot);
        let is_last = self.releases.iter().filter(|release| release.is_declared()).count() == 1;
        if is_last && self.has(Frame::CommandLine) {
            return self.uninstall(slot, Wish::Deleted);
        }
        if propagation == "Orphan" {
            // One that it has replaced, and that is still being deleted, would then find no heir.
            let name = &self.releases[slot].name;
            let owners =
                self.own("helmcharts").iter().filter(|it| it.declared_release().name == *name).count();
            self.retire_as(slot, if owners > 1 { Wish::Either } else { Wish::Orphaned });
        } else {
            self.retire(slot);
        }
        self.deliver_with(None, false, propagation);
    }

    fn rename_release(&mut self, slot: usize) {
        self.resume(slot);
        self.retire(slot);
        self.serials += 1;
        let serial = self.serials;
        self.edit(slot, |release| release.rename(serial));
    }

    /// Declares the same release in another place. The command line goes by files, and not by their names.
    fn move_release(&mut self, slot: usize, into_pipeline: bool) {
        self.resume(slot);
        let release = &mut self.releases[slot];
        release.home += 1;
        if into_pipeline && !release.has(Place::Trusted) {
            release.add(Place::Step);
        } else {
            release.remove(Place::Step);
        }
        self.deliver(None);
    }

    fn pass_on(&mut self, slot: usize) {
        let next = (slot + 1) % self.releases.len();
        for (slot, has_them) in [(slot, false), (next, true)] {
            let release = &mut self.releases[slot];
            release.edit();
            release.remove(Part::SharedClaim);
            if has_them {
                release.add(Part::SharedClaim);
                release.add(Setting::Adopt);
            }
        }
        self.deliver(None);
    }

    fn run_again(&mut self, slot: usize, more: &[&str]) {
        if self.has(Frame::Operator) {
            self.run_on(Verb::Reconcile, &self.home(slot), &[&["--no-wait"], more].concat());
        } else {
            self.apply(Some(slot), more);
        }
    }

    fn keep_trying(&mut self, slot: usize) {
        let defect = self.releases[slot].defect.unwrap_or(Defect::FailingPostInstall);
        self.releases[slot].add(Setting::ShortHistory);
        self.break_with(slot, defect);
        for _ in 0..2 {
            self.wait_until_idle(true);
            self.run_again(slot, &[]);
        }
    }

    fn roll_back(&mut self, slot: usize, more: &[&str]) {
        let name = self.releases[slot].name.clone();
        if self.ns.revisions(&name).len() < 2 {
            self.edit(slot, |release| release.version += 1);
            self.wait_until_idle(true);
        }
        if self.has(Frame::Operator) {
            self.run_on(Verb::Rollback, &self.home(slot), &[&["--timeout=20s"], more].concat());
        } else {
            self.start(Verb::Rollback, &[&name, "-o", "json", "--timeout=20s"]);
        }
    }

    fn look(&mut self, slot: usize) {
        if self.has(Frame::Operator) {
            for verb in [Verb::Status, Verb::Logs, Verb::History, Verb::Diff] {
                self.run_on(verb, &self.home(slot), &[]);
                if self.releases[slot].fans_out() && verb != Verb::Logs {
                    self.run_on_step(verb, slot, &[]);
                }
            }
            self.run_on(Verb::Diff, &self.home(slot), &["--full"]);
            return self.run::<&str>(Verb::Outdated, &[]);
        }
        self.run(Verb::History, &[&self.releases[slot].name.clone(), "-o", "json"]);
        let verbs = [
            (Verb::Plan, &["--output=markdown", "--force"][..]),
            (Verb::Template, &[]),
            (Verb::Manifests, &[]),
            (Verb::Rbac, &["--service-account=deployer"]),
            (Verb::Lock, &["--out=lock.yaml", "--plain-http"]),
        ];
        for (verb, more) in verbs {
            let mut arguments = self.selection(None);
            arguments.extend(more.iter().map(ToString::to_string));
            self.run(verb, &arguments);
        }
    }

    fn apply_by_hand(&mut self, slot: usize) -> bool {
        self.wait_until_idle(true);
        let (namespace, name) = self.home(slot);
        let chart = call("GET", &path("helmcharts", Some(&namespace), &name), None);
        let Some(mut chart) = chart.filter(|chart| chart.holds("Ready")) else { return false };
        // Or the release would be the command line's from now on.
        chart["spec"]["adopt"] = false.into();
        self.run(Verb::Apply, &["-f", &self.ns.file("by-hand.json", chart.to_string()), "-o", "json"]);
        true
    }

    fn plan_with_typos(&mut self) {
        let password = self.passwords.values.clone();
        let generator =
            json!({"secretGenerator": [{"name": "db", "literals": [format!("password:{password}")]}]});
        self.ns.file("typo/kustomization.yaml", generator.to_string());
        self.run(Verb::Plan, &["-k", "typo"]);
        let secret = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: [{password}}}\n"
        );
        self.run(Verb::Plan, &["-f", &self.ns.file("typo.yaml", secret)]);
    }

    /// Gives whether it could be done.
    pub(super) fn act(&mut self, action: Action, slot: usize) -> bool {
        let release = self.releases[slot].clone();
        let is_step = release.has(Place::Step);
        let edits =
            matches!(action, Action::Edit | Action::EditAll | Action::EditBehindFailure | Action::KeepTrying);
        let is_possible = match action {
            _ if !release.is_declared() => edits,
            Action::RemoveAndOrphan => !is_step,
            Action::DeleteStep | Action::RenamePipeline => is_step,
            Action::EditBehindFailure => slot > 0,
            Action::Deselect => release.fans_out(),
            _ => true,
        };
        let action = if is_possible { action } else { Action::Edit };
        self.note(Event::Acted { action: action.to_string(), neutral: NEUTRAL.contains(&action) });
        match action {
            Action::Edit => self.edit(slot, |_| ()),
            Action::EditAll => {
                self.releases.iter_mut().for_each(Release::edit);
                self.deliver(Some(slot));
            }
            Action::EditBehindFailure => {
                self.releases[0].edit();
                self.releases[0].defect = Some(Defect::InvalidObject);
                self.edit(slot, |_| ());
            }
            Action::Publish if release.has(Setting::Follow) && release.defect.is_none() => {
                self.releases[slot].version += 1;
                self.deliver(Some(slot));
            }
            Action::Publish => self.edit(slot, |release| release.version += 1),
            Action::RenameObjects => self.edit(slot, |release| release.rename_objects()),
            Action::RenameRelease => self.rename_release(slot),
            Action::Move => self.move_release(slot, false),
            Action::MoveIntoPipeline => self.move_release(slot, true),
            Action::RenamePipeline => {
                self.resume_charts(|_| true);
                self.pipeline += 1;
                self.deliver(None);
            }
            Action::PassOn => self.pass_on(slot),
            Action::Remove => self.remove(slot, "Background"),
            Action::Reinstall => {
                self.remove(slot, "Background");
                self.rest(Stage::Midway, Pace::Rest);
                self.edit(slot, |_| ());
            }
            Action::RemoveInForeground => self.remove(slot, "Foreground"),
            Action::RemoveAndOrphan => self.remove(slot, "Orphan"),
            Action::DeleteStep => {
                let (namespace, name) = self.home(slot);
                return delete(&path("helmcharts", Some(&namespace), &name), "Background").is_some();
            }
            Action::Uninstall => {
                self.resume(slot);
                self.uninstall(slot, Wish::DeletedWithData);
                self.deliver(None);
            }
            Action::Reapply if self.has(Frame::Operator) => {
                self.deliver_with(Some(slot), true, "Background");
                self.run_again(slot, &[]);
            }
            Action::Reapply => self.deliver(Some(slot)),
            Action::KeepTrying => self.keep_trying(slot),
            Action::Force => self.run_again(slot, &["--force"]),
            Action::Suspend if self.has(Frame::Operator) => self.run_on(Verb::Suspend, &self.home(slot), &[]),
            Action::Suspend => {
                self.wait_for_commands();
                self.releases[slot].is_suspended = true;
                self.deliver(Some(slot));
            }
            Action::Resume => self.resume(slot),
            Action::Rollback => self.roll_back(slot, &[]),
            Action::RollbackLocally => self.roll_back(slot, &["--local"]),
            Action::SuspendAllBriefly => {
                self.run_on_all(Verb::Suspend, &["--until=8s", "--reason=a freeze"]);
                self.edit(slot, |_| ());
                self.wait_for_suspensions_to_end();
            }
            Action::SuspendAndResumeAll => {
                self.run_on_all(Verb::Suspend, &[]);
                self.edit(slot, |_| ());
                self.run_on_all(Verb::Resume, &["--no-wait"]);
            }
            Action::ReconcileAll => self.run_on_all(Verb::Reconcile, &["--no-wait"]),
            Action::EditInFreeze => self.edit_in_freeze(slot),
            Action::EditNow => self.edit_now(slot),
            Action::Deselect => self.deselect(slot),
            Action::Look => self.look(slot),
            Action::ApplyByHand => return self.apply_by_hand(slot),
            Action::Typo => self.plan_with_typos(),
            Action::Check => {
                _ = self.start(Verb::Check, &[self.selection(None), vec!["--output=json".into()]].concat())
            }
            _ => return self.interfere(action, slot),
        }
        is_possible
    }
}
