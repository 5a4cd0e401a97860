//! Claims, volumes and Secrets that are in no manifest, and that go when their owner is deleted or scaled down.

use std::{collections::HashSet, ops::Range};

use helm_job_api::names::KEPT_LABEL;
use kube_core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::{
    Action, Dependent, DryRunOutcome, Effect, Operation, OtherWorkload, Owner, Role, Subject,
    pod_specs::claim_prefixes,
};
use crate::{
    address::Collection,
    formats::manifest::{Document, ObjectId},
    repair::merge::Lists,
};

pub const STATEFUL_SET: (&str, &str) = ("apps", "StatefulSet");
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const VOLUME: &str = "PersistentVolume";
const WHEN_DELETED: &str = "whenDeleted";
const WHEN_SCALED: &str = "whenScaled";

fn deletes(set: &Value, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

/// Whether a StatefulSet's retention policy ever deletes a claim.
fn has_deleting_policy(set: &Value) -> bool {
    deletes(set, WHEN_DELETED) || deletes(set, WHEN_SCALED)
}

impl Dependent {
    fn document(&self) -> Document {
        let metadata = json!({"name": self.metadata.name, "namespace": self.metadata.namespace});
        Document::new(json!({"apiVersion": "v1", "kind": self.kind, "metadata": metadata}))
    }

    pub fn id(&self) -> ObjectId {
        let [namespace, name] =
            [&self.metadata.namespace, &self.metadata.name].map(|it| it.as_deref().unwrap_or_default());
        ObjectId::core(self.kind, namespace, name)
    }

    pub(super) fn subject(&self) -> Subject {
        let id = self.id();
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", self.kind)).plural;
        Subject {
            address: Some(
                Collection::new("v1", &plural, self.metadata.namespace.as_deref()).object(&id.name),
            ),
            live: Some(json!({"metadata": self.metadata}).into()),
            is_needed_by_data: ![CLAIM, VOLUME].contains(&self.kind),
            ..Subject::new(self.document(), id, Role::Dependent)
        }
    }
}

/// Whether claims may go with it, or come back to it. A pod's own claim is scratch space.
pub fn may_own_claims(subject: &Subject) -> bool {
    let document = &subject.document;
    if document.is(STATEFUL_SET) {
        let is_new = subject.base.is_none() && claim_prefixes(&subject.wanted.read()).next().is_some();
        return is_new
            || subject.is_leaving()
            || subject.live.iter().chain([&subject.wanted]).any(|set| has_deleting_policy(&set.read()));
    }
    let may_be_replaced =
        subject.role != Role::Object || matches!(subject.dry_run, DryRunOutcome::Rejected(_));
    let may_go = subject.is_leaving() || may_be_replaced && subject.lists() == Lists::Whole;
    may_go && subject.live.is_some() && !document.holds_other_objects() && !document.is(("", "Pod"))
}

fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// The pod of a StatefulSet that a claim is for, going by its name.
fn ordinal(set: &Value, claim: &str) -> Option<u64> {
    claim_prefixes(set).find_map(|prefix| claim.strip_prefix(&prefix)?.parse().ok())
}

/// A StatefulSet as it will be.
fn afterwards(subject: &Subject) -> &Value {
    subject.after.as_ref().unwrap_or(&subject.wanted)
}

/// Whether the object is deleted along with its dependents. A recreated StatefulSet leaves them.
fn goes(Effect { action, subject }: &Effect, operation: Operation) -> bool {
    match action {
        Action::Delete => subject.owner == Owner::Own && !subject.asks_to_be_kept(operation),
        Action::Replace => subject.role == Role::Hook || !subject.document.is(STATEFUL_SET),
        _ => false,
    }
}

/// A test for the pods of a StatefulSet that go and take their claims along, if any do.
fn doomed_ordinals(effect: &Effect, operation: Operation) -> Option<impl Fn(u64) -> bool> {
    let (subject, live) = (&effect.subject, effect.subject.live.as_ref()?);
    if !subject.document.is(STATEFUL_SET) {
        return None;
    }
    let is_gone = goes(effect, operation) && deletes(live, WHEN_DELETED);
    let (before, after) = (ordinals(live), ordinals(afterwards(subject)));
    let deletes_surplus = subject.role == Role::Object && deletes(afterwards(subject), WHEN_SCALED);
    let shrinks =
        deletes_surplus && !before.is_empty() && (before.start < after.start || before.end > after.end);
    let catches_surplus = deletes_surplus && subject.has_surplus_pods && !deletes(live, WHEN_SCALED);
    let is_doomed =
        move |ordinal| is_gone || !after.contains(&ordinal) && (catches_surplus || before.contains(&ordinal));
    (is_gone || shrinks || catches_surplus).then_some(is_doomed)
}

/// Whether a StatefulSet's policy would delete claims, whichever those are.
pub fn takes_claims_along(effect: &Effect, operation: Operation) -> bool {
    doomed_ordinals(effect, operation).is_some()
}

/// A deletion if the effect takes it along, and an update if it takes a kept one back.
fn action_on(dependent: &Dependent, effect: &Effect, operation: Operation) -> Option<Action> {
    let subject = &effect.subject;
    if dependent.ancestors.iter().any(|uid| Some(uid.as_str()) == subject.uid()) && goes(effect, operation) {
        return Some(Action::Delete);
    }
    let name = claim_beside(dependent, subject)?;
    let by_policy = || Some(doomed_ordinals(effect, operation)?(ordinal(subject.live.as_ref()?, name)?));
    if by_policy() == Some(true) {
        return Some(Action::Delete);
    }
    let was_retained = dependent.metadata.labels.as_ref()?.contains_key(KEPT_LABEL);
    let is_used_again = ordinals(afterwards(subject)).contains(&ordinal(afterwards(subject), name)?);
    (was_retained && is_used_again && subject.role == Role::Object && operation != Operation::Correct)
        .then_some(Action::Update)
}

/// Its name, if it is a claim in the subject's namespace.
fn claim_beside<'a>(dependent: &'a Dependent, subject: &Subject) -> Option<&'a str> {
    let is_beside = dependent.metadata.namespace.as_ref() == Some(&subject.id.namespace);
    dependent.metadata.name.as_deref().filter(|_| is_beside && dependent.kind == CLAIM)
}

/// Whether a StatefulSet or a hook of the release has made it, and leaves it behind.
fn is_left_by(dependent: &Dependent, id: &ObjectId, subject: &Subject) -> bool {
    let is_of_set = |name| ordinal(subject.document.value(), name).is_some();
    match subject.role {
        Role::IdleHook => subject.id == *id,
        _ => {
            subject.is_leaving()
                && subject.owner == Owner::Own
                && claim_beside(dependent, subject).is_some_and(is_of_set)
        }
    }
}

/// What these effects do to the dependents. At an uninstall that keeps data, one that stays anyway is `Unchanged`.
pub(super) fn effects<'a>(
    effects: &[Effect],
    dependents: impl Iterator<Item = &'a Dependent>,
    other_workloads: &[OtherWorkload],
    operation: Operation,
    keeps_data: bool,
) -> Vec<Effect> {
    let owners: Vec<_> = effects.iter().filter(|effect| may_own_claims(&effect.subject)).collect();
    let subjects = || effects.iter().map(|effect| &effect.subject);
    let in_manifest: HashSet<_> = subjects().filter(|it| it.role == Role::Object).map(|it| &it.id).collect();
    let mut makers: Vec<_> =
        subjects().filter(|it| it.role == Role::IdleHook || it.document.is(STATEFUL_SET)).collect();
    makers.retain(|_| keeps_data && operation == Operation::Uninstall);
    let operated: Vec<_> =
        other_workloads.iter().filter(|it| it.is_leaving && operation == Operation::Uninstall).collect();
    let effect_on = |dependent: &Dependent| {
        let id = dependent.id();
        let left = || {
            let is_left = makers.iter().any(|maker| is_left_by(dependent, &id, maker))
                || id.kind == CLAIM
                    && operated.iter().any(|it| it.references.has_made(&id.namespace, &id.name));
            is_left.then_some(Action::Unchanged)
        };
        let action = owners.iter().find_map(|owner| action_on(dependent, owner, operation)).or_else(left)?;
        (action == Action::Delete || !in_manifest.contains(&id))
            .then(|| Effect { action, subject: dependent.subject() })
    };
    dependents.filter(|it| it.metadata.deletion_timestamp.is_none()).filter_map(effect_on).collect()
}
