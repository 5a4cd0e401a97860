//! What an operation will do, as a value. `plan`, `diff` and approval print it, and a transaction carries it out.

mod allowance;
mod changes;
mod crd_summary;
pub mod effects;
pub mod finalizers;
mod generated;
pub mod guards;
mod objects;
pub mod pre_install;
pub mod reservation;
mod second_render;
mod secret_parts;
pub mod stand_ins;

pub use allowance::{Allowance, Extent};
pub use changes::{Change, Detail};
pub use generated::Generated;
use helm_job_api::HelmChart;
pub use objects::{Deed, Item, ObjectStep};
pub use secret_parts::SecretParts;

use self::{
    effects::{Action, Operation, Role, claims::STATEFUL_SET, crd_safety},
    guards::{Ruled, Ruling, Verdict},
};
use crate::{
    formats::manifest::{Document, Event, ObjectId},
    record::LabelChanges,
};

#[derive(Default)]
pub struct Plan {
    /// What is done to the release, if anything.
    pub operation: Option<Operation>,
    pub steps: Vec<Step>,
    /// Once the objects are listed: every rendered document, changed or not, and every deletion.
    pub items: Vec<Item>,
    /// The chart's templates could not be rendered yet, so their objects are not listed.
    pub is_partial: bool,
    /// The version of the chart that is installed now.
    pub from_version: Option<String>,
    /// For an uninstall: where the release no longer is.
    pub former_place: &'static str,
    /// What the plan was made from, such as a digest of the chart, the values and the scripts.
    pub inputs: String,
    /// With no new revision: the end of the summary, on what differs and is left so.
    pub drift_remark: String,
    /// For its diffs. It is filled in only for a plan that is shown.
    pub secret_parts: SecretParts,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "camelCase")]
pub enum Script {
    PreInstall,
    PostInstall,
    PreUninstall,
    PostUninstall,
}

pub enum Step {
    /// An object, a hook that runs now, or an export.
    Object(ObjectStep),
    /// A hook that changes in the record, from which a later rollback or uninstall runs it.
    StoredHook(ObjectStep),
    Script {
        script: Script,
        text: String,
    },
    CreateNamespace(String),
    /// Labels of the newest record that change.
    SetLabels(LabelChanges),
    /// The pods of a StatefulSet that is made again get the labels of its new selector.
    RelabelPods(ObjectId),
    /// Every object of a CRD is written again, so that these versions can be dropped.
    MigrateObjects {
        crd: String,
        versions: Vec<String>,
    },
    /// The records of these revisions are deleted for `maxHistory`.
    TrimRecords(Vec<u32>),
    /// After a new revision, whose objects the template may read. With no Secret, earlier exports are removed.
    Export {
        secret: Option<String>,
        template: String,
    },
}

impl Step {
    pub fn export(chart: &HelmChart) -> Self {
        let declared = chart.complete_export();
        Self::Export {
            secret: declared.map(|export| export.via_secret.clone()),
            template: declared.map(|export| export.template.clone()).unwrap_or_default(),
        }
    }
}

/// What happens to other objects because of this one.
fn side_effect(row: &Ruled) -> Option<Step> {
    let subject = &row.subject;
    let live = subject.live.as_ref()?;
    if subject.document.is_crd() && matches!(row.verdict, Verdict::Allow | Verdict::InPlace) {
        let (live, wanted) = (live.read(), subject.wanted.read());
        let versions =
            Vec::from_iter(crd_safety::dropped_versions(&live, &wanted).into_iter().map(Into::into));
        let is_migrated = row.action == Action::Update && !versions.is_empty();
        return is_migrated.then(|| Step::MigrateObjects { crd: subject.id.name.clone(), versions });
    }
    let is_new_set = row.is(Role::Object, Action::Replace) && subject.document.is(STATEFUL_SET);
    let has_new_selector = || live["spec"]["selector"] != subject.wanted["spec"]["selector"];
    (is_new_set && has_new_selector()).then(|| Step::RelabelPods(subject.id.clone()))
}

fn runs_from_record(hook: &&Document) -> bool {
    let events = [Event::PreRollback, Event::PostRollback, Event::PreDelete, Event::PostDelete];
    hook.hook().runs_at(&events).next().is_some()
}

impl Plan {
    pub fn new(operation: Operation) -> Self {
        Self { operation: Some(operation), ..Self::default() }
    }

    /// A blank script is none.
    pub fn add_script(&mut self, script: Script, text: &str) {
        if !text.trim().is_empty() {
            self.steps.push(Step::Script { script, text: text.into() });
        }
    }

    /// Lists the effects of a ruling, by kind and name.
    pub fn add_objects(&mut self, ruling: &Ruling) {
        let mut objects: Vec<_> = ruling.rows().iter().filter_map(ObjectStep::of).collect();
        objects.sort_by(|one, other| (&one.id, one.is_hook).cmp(&(&other.id, other.is_hook)));
        self.steps.extend(objects.into_iter().map(Step::Object));
        self.steps.extend(ruling.rows().iter().filter_map(side_effect));
        self.items.extend(Item::all(ruling));
    }

    /// Lists how the hooks for a rollback or an uninstall differ between two revisions.
    pub fn add_stored_hooks(&mut self, before: &[Document], after: &[Document], namespace: &str) {
        let mut before: Vec<_> = before.iter().filter(runs_from_record).collect();
        for hook in after.iter().filter(runs_from_record) {
            let id = hook.id(namespace);
            let earlier =
                before.iter().position(|other| other.id(namespace) == id).map(|at| before.remove(at));
            if earlier.is_none_or(|earlier| earlier.object() != hook.object()) {
                self.steps.push(Step::StoredHook(ObjectStep::of_stored_hook(id, earlier, Some(hook))));
            }
        }
        for gone in before {
            self.steps.push(Step::StoredHook(ObjectStep::of_stored_hook(
                gone.id(namespace),
                Some(gone),
                None,
            )));
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &ObjectStep> {
        self.steps.iter().filter_map(|step| if let Step::Object(object) = step { Some(object) } else { None })
    }

    pub fn objects_mut(&mut self) -> impl Iterator<Item = &mut ObjectStep> {
        self.steps
            .iter_mut()
            .filter_map(|step| if let Step::Object(object) = step { Some(object) } else { None })
    }

    /// Whether it would show the content of an object.
    pub fn has_diffs(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step, Step::Object(it) | Step::StoredHook(it) if it.before != it.after))
    }

    pub fn count(&self, deed: Deed) -> usize {
        self.objects().filter(|object| object.deed == deed).count()
    }

    pub fn script(&self, wanted: Script) -> Option<&str> {
        self.steps.iter().find_map(|step| match step {
            Step::Script { script, text } if *script == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn trimmed_records(&self) -> &[u32] {
        let trimmed = self
            .steps
            .iter()
            .find_map(|step| if let Step::TrimRecords(all) = step { Some(all) } else { None });
        trimmed.map_or(&[], Vec::as_slice)
    }

    pub fn creates_namespace(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::CreateNamespace(_)))
    }

    /// Whether it does more than add a revision that is the same as the last.
    pub fn has_effect(&self) -> bool {
        matches!(self.operation, Some(Operation::Install | Operation::Uninstall))
            || self.is_partial
            || self.steps.iter().any(|step| !matches!(step, Step::TrimRecords(_)))
    }
}
