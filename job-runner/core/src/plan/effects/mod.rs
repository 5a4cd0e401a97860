//! Effects: each object that an operation will create, update, replace or delete, whether helm does it or we.
//!
//! Everything here is pure. `observe` turns an [`Intent`] into [`Facts`], and [`derive`] those into effects.

pub mod claims;
pub mod crd_safety;
pub mod crd_schema;
pub mod kept_secrets;
pub mod managed;
pub mod marks;
pub mod pod_specs;
pub mod recreation;
pub mod rejection;
mod uncertain_rejections;

use helm_job_api::{HelmChartSpec, chart::CrdPolicy};
use kube_core::ObjectMeta;
pub use marks::Owner;
use pod_specs::References;
use rejection::{Objection, Rejection};
use serde_json::Value;

use crate::{
    address::Address,
    formats::{
        manifest::{Document, Event, KEEP_ANNOTATION, ObjectId, annotation},
        packed::Packed,
    },
    record::{Past, Phase},
    repair::{merge::Lists, preserved::Preserved, reset::Reset},
};

/// What is done to a release. A plan's summary has these words before the release's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Install,
    #[default]
    Upgrade,
    #[strum(to_string = "roll back")]
    Rollback,
    Test,
    #[strum(to_string = "correct the drift of")]
    Correct,
    Uninstall,
    #[strum(to_string = "update the export of")]
    Export,
    #[strum(to_string = "set the labels of")]
    Labels,
}

/// Which changes the API server is asked about beforehand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DryRunScope {
    Nothing,
    /// An install, which has nothing to leave half changed but what exists already.
    Updates,
    #[default]
    Everything,
}

/// What becomes of claims and volumes that leave a release.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Volumes {
    /// They are deleted only with `pruneVolumes`.
    #[default]
    AsDeclared,
    /// Someone has run `job-runner uninstall`.
    Delete,
    Keep,
}

/// How an operation goes about it.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub operation: Operation,
    /// Those whose hooks run.
    pub events: Vec<Event>,
    /// The last run has failed, and this is another attempt.
    pub is_retry: bool,
    /// And that run failed after helm, or was rolled back, so the records do not say which hooks ran in it.
    pub follows_all_hooks: bool,
    pub is_server_side: bool,
    pub dry_run_scope: DryRunScope,
    /// For `plan`, whose account may have no right to write, and which runs no script.
    pub is_preview: bool,
    /// For `plan`: releases before this one have changes that are not made yet.
    pub follows_changes: bool,
    /// For `plan`: and this one depends on other releases.
    pub follows_dependencies: bool,
    pub volumes: Volumes,
}

impl Terms {
    /// Whether claims and volumes outlast their place in the release.
    pub fn keeps_data(&self, spec: &HelmChartSpec) -> bool {
        match self.volumes {
            Volumes::AsDeclared => !spec.prune_volumes,
            Volumes::Delete => false,
            Volumes::Keep => true,
        }
    }
}

/// What an operation wants, before anything live is looked at.
#[derive(Clone)]
pub struct Intent<'a> {
    pub terms: Terms,
    /// The release's objects afterwards.
    pub objects: Vec<Document>,
    /// From crds/ folders.
    pub definitions: Vec<Document>,
    pub hooks: Vec<Document>,
    /// On a retry, the hooks of a second render, which shows what in them is generated.
    pub hooks_again: Vec<Document>,
    pub past: &'a Past,
    /// For a rollback: what the failed revision found and took over, and so did not make.
    pub taken_over: Vec<ObjectId>,
}

impl<'a> Intent<'a> {
    pub fn new(terms: Terms, past: &'a Past) -> Self {
        let none = Vec::new;
        Self {
            terms,
            objects: none(),
            definitions: none(),
            hooks: none(),
            hooks_again: none(),
            past,
            taken_over: Vec::new(),
        }
    }
}

/// Why an operation concerns an object.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// It is in the manifest.
    #[default]
    Object,
    /// It is in a crds/ folder.
    Definition,
    /// A hook that runs now.
    Hook,
    /// A hook of other events.
    IdleHook,
    /// A hook that a failed revision stopped waiting for, and that does not run again.
    EarlierHook,
    /// Helm deletes it: it is in the revision that helm compares with, and no longer wanted.
    Dropped,
    /// We delete it: only a revision that helm has forgotten had it.
    Leftover,
    /// A claim, volume or Secret that is in no manifest. It goes with its owner, as under a StatefulSet's retention
    /// policy, or an uninstall leaves it behind.
    Dependent,
    /// A claim, of whichever release, whose workload goes and has read another release's Secret. It gets a note of that.
    Mounted,
    Export,
}

/// What the API server says of a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum DryRunOutcome {
    Unchanged,
    /// It takes it, or was not asked.
    #[default]
    Changed,
    /// It cannot tell yet, for this cause.
    Unknown(String),
    Rejected(Rejection),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServedSchema {
    Unknown,
    Sufficient,
    Lacks(String),
}

/// An object, and what was observed of it.
#[derive(Clone, Debug)]
pub struct Subject {
    /// As the chart has it, or had.
    pub document: Document,
    pub id: ObjectId,
    pub role: Role,
    /// `None` if its kind is not served or it has no name.
    pub address: Option<Address>,
    pub live: Option<Packed>,
    pub owner: Owner,
    /// This account may not read it or, if it is a CRD, write it.
    pub is_denied: bool,
    /// As it is sent to the server. Null for one that is to go.
    pub wanted: Packed,
    /// As the revision that helm compares with has it.
    pub base: Option<Packed>,
    /// As other revisions had it, oldest first.
    pub others: Vec<Packed>,
    /// The fields that are left alone. `wanted` has their live values.
    pub preserved: Preserved,
    pub is_server_side: bool,
    pub dry_run: DryRunOutcome,
    /// The live object once it is changed.
    pub after: Option<Packed>,
    /// What must be done first for the server to take the change.
    pub reset: Option<Reset>,
    /// Its managedFields as they must become first, if they name an API version that is no longer served.
    pub migrated_managers: Option<Value>,
    /// For drift: the pointers that differ.
    pub differences: Vec<String>,
    /// For a CRD: how the change could lose data.
    pub losses: Vec<String>,
    /// For a CRD that this account may not write: whether the cluster has what it asks for.
    pub served_schema: ServedSchema,
    /// What the API server has warned of, when it was read or tried in a dry run.
    pub server_warnings: Vec<String>,
    /// The live object is a hook, of whichever release.
    pub was_made_as_hook: bool,
    /// Someone other than helm has written to it.
    pub is_touched: bool,
    /// For a hook: its pod is running, or about to.
    pub is_at_work: bool,
    /// For a hook: how it fared in the failed attempts before this one.
    pub attempt: Phase,
    /// For a hook on a retry: no second render has the same data.
    pub is_generated: bool,
    /// For a dropped object: it is now a hook or in crds/, and made before helm prunes.
    pub has_new_role: bool,
    /// For a StatefulSet: it still has pods from before it was scaled down.
    pub has_surplus_pods: bool,
    /// Only a record that is foreign, or that a foreign one has followed, says that it is the release's.
    pub is_from_untrusted_record: bool,
    /// Its namespace's claims cannot be listed.
    pub has_hidden_claims: bool,
    /// For a Secret: a workload reads it that mounts a claim which is kept.
    pub is_needed_by_data: bool,
}

impl Subject {
    pub fn new(document: Document, id: ObjectId, role: Role) -> Self {
        Self {
            document,
            id,
            role,
            address: None,
            live: None,
            owner: Owner::Own,
            is_denied: false,
            wanted: Packed::default(),
            base: None,
            others: Vec::new(),
            preserved: Preserved::default(),
            is_server_side: false,
            dry_run: DryRunOutcome::Changed,
            after: None,
            reset: None,
            migrated_managers: None,
            differences: Vec::new(),
            losses: Vec::new(),
            served_schema: ServedSchema::Unknown,
            server_warnings: Vec::new(),
            was_made_as_hook: false,
            is_touched: false,
            is_at_work: false,
            attempt: Phase::NotRun,
            is_generated: false,
            has_new_role: false,
            has_surplus_pods: false,
            is_from_untrusted_record: false,
            has_hidden_claims: false,
            is_needed_by_data: false,
        }
    }

    pub fn lists(&self) -> Lists {
        Lists::of(&self.document)
    }

    /// For what we apply on the server of our own accord. Helm would create it, and so lose only a misplaced field.
    pub fn may_fall_back_to_client_side(&self, terms: &Terms) -> bool {
        self.is_server_side && (self.role == Role::Definition || !terms.is_server_side)
    }

    /// As every revision in effect had it.
    pub fn previous(&self) -> Vec<&Value> {
        self.others.iter().chain(&self.base).map(|it| &**it).collect()
    }

    /// Puts every version of the object away, once a step is done with it.
    pub fn pack(&mut self) {
        self.document.pack();
        let optional = [&mut self.live, &mut self.base, &mut self.after].into_iter().flatten();
        optional.chain(&mut self.others).chain([&mut self.wanted]).for_each(Packed::pack);
    }

    /// A copy, so that the trees which a step unpacks go when it is done.
    pub fn for_one_step(&self) -> Self {
        self.clone()
    }

    /// The live object's [head](Packed::head).
    pub fn live_head(&self) -> Option<&Value> {
        self.live.as_ref().map(Packed::head)
    }

    pub fn is_being_deleted(&self) -> bool {
        self.live_head().is_some_and(|live| !live["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn uid(&self) -> Option<&str> {
        self.live_head()?["metadata"]["uid"].as_str()
    }

    /// Whether an earlier revision has it, and the release no longer will.
    pub fn is_leaving(&self) -> bool {
        matches!(self.role, Role::Dropped | Role::Leftover)
    }

    /// Whether an earlier run kept it from being deleted, and marked it so.
    pub fn was_retained(&self) -> bool {
        self.live_head().and_then(marks::kept_by).is_some()
    }

    /// Whether the chart or someone else has asked helm to keep it.
    pub fn asks_to_be_kept(&self, operation: Operation) -> bool {
        let on_live = self
            .live_head()
            .and_then(|live| annotation(live, KEEP_ANNOTATION))
            .filter(|_| !self.was_retained());
        match (self.role, operation) {
            _ if self.is_from_untrusted_record => {
                on_live.is_some() || self.was_retained() || self.document.is_kept()
            }
            // Helm's uninstall reads only the manifest.
            (Role::Dropped, Operation::Uninstall) => self.document.is_kept(),
            _ => on_live == Some("keep") || self.document.is_in_list() && self.document.is_kept(),
        }
    }
}

/// A claim, a volume or a Secret that need not be in any manifest.
pub struct Dependent {
    pub kind: &'static str,
    pub metadata: ObjectMeta,
    /// The UIDs of its owners, and of theirs.
    pub ancestors: Vec<String>,
}

/// One that is not in the manifest, and that has to do with the release's claims or Secrets.
pub struct OtherWorkload {
    pub references: References,
    /// It goes with an owner that leaves the release.
    pub is_leaving: bool,
}

#[derive(Default)]
pub struct Facts {
    pub subjects: Vec<Subject>,
    /// The claims and volumes that subjects may own or mount.
    pub claims: Vec<Dependent>,
    pub other_workloads: Vec<OtherWorkload>,
    /// Those that workloads with claims read, and that are in no manifest.
    pub secrets: Vec<Dependent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Unchanged,
    Create,
    Update,
    /// Delete, and create again.
    Replace,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub action: Action,
    pub subject: Subject,
}

fn action_on_hook(hook: &Subject, terms: &Terms) -> Action {
    let policy = hook.document.hook();
    // Helm cannot make a hook again that a failure left behind, so we delete it first.
    let is_spent = policy.is_transient && hook.was_made_as_hook
        || terms.operation == Operation::Install && hook.attempt == Phase::Unsuccessful;
    match hook.live {
        None => Action::Create,
        Some(_) if policy.replaces || is_spent => Action::Replace,
        Some(_) => Action::Update,
    }
}

fn action(subject: &Subject, terms: &Terms, spec: &HelmChartSpec) -> Action {
    let document = &subject.document;
    let may_recreate = || spec.recreate.iter().any(|rule| rule.matches(document.kind(), document.name()));
    match (subject.role, &subject.dry_run) {
        (Role::IdleHook | Role::EarlierHook, _) => Action::Unchanged,
        (Role::Hook, _) => action_on_hook(subject, terms),
        // What cannot be seen may be there.
        _ if subject.wanted.is_null() => {
            match subject.live.is_some() || subject.is_denied || subject.address.is_none() {
                true => Action::Delete,
                false => Action::Unchanged,
            }
        }
        (_, DryRunOutcome::Unchanged) if !subject.was_retained() => Action::Unchanged,
        _ if subject.live.is_none() => Action::Create,
        (Role::Definition, _) if spec.crds.policy == CrdPolicy::Create => Action::Unchanged,
        (Role::Object, DryRunOutcome::Rejected(Rejection { objection: Objection::Immutable, .. }))
            if may_recreate() =>
        {
            Action::Replace
        }
        _ => Action::Update,
    }
}

/// In the order of the subjects, and then what goes with them.
pub fn derive(facts: Facts, terms: &Terms, spec: &HelmChartSpec) -> Vec<Effect> {
    let keeps_data = terms.keeps_data(spec);
    let needed_secrets = kept_secrets::needed(&facts, terms, spec);
    let notes = if keeps_data { kept_secrets::notes(&facts) } else { Vec::new() };
    let effect = |mut subject: Subject| {
        subject.is_needed_by_data = kept_secrets::is_needed(&subject, &needed_secrets, keeps_data);
        Effect { action: action(&subject, terms, spec), subject }
    };
    let mut effects: Vec<_> = facts.subjects.into_iter().map(effect).collect();
    uncertain_rejections::mark_uncertain(&mut effects, terms, spec);
    let dependents =
        facts.claims.iter().chain(facts.secrets.iter().filter(|it| needed_secrets.contains(&it.id())));
    let of_dependents =
        claims::effects(&effects, dependents, &facts.other_workloads, terms.operation, keeps_data);
    effects.extend(of_dependents.into_iter().chain(notes));
    effects
}
