//! Claims that are in no manifest, and that go when their owner is deleted or scaled down.

use std::{collections::HashSet, ops::Range};

use helm_job_api::names::KEPT_LABEL;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use super::{Action, Claim, Effect, Forecast, Operation, Owner, Role, Subject};
use crate::{
    cluster::Collection,
    formats::manifest::{Document, each, text_at},
    release::repair::merge::Lists,
};

pub const STATEFUL_SET: (&str, &str) = ("apps", "StatefulSet");
const WHEN_DELETED: &str = "whenDeleted";
const WHEN_SCALED: &str = "whenScaled";

fn deletes(set: &Value, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

/// Whether a StatefulSet's retention policy ever deletes a claim.
pub fn has_deleting_policy(set: &Value) -> bool {
    deletes(set, WHEN_DELETED) || deletes(set, WHEN_SCALED)
}

/// Whether its namespace's claims must be looked at.
pub fn may_own_claims(subject: &Subject) -> bool {
    if subject.document.is(STATEFUL_SET) {
        return subject.live.iter().chain([&subject.wanted]).any(has_deleting_policy);
    }
    let may_go = subject.role != Role::Object || matches!(subject.forecast, Forecast::Rejected(_));
    may_go && subject.live.is_some() && subject.lists() == Lists::Whole && !subject.id.namespace.is_empty()
}

fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// The pod of a StatefulSet that a claim is for, going by its name.
fn ordinal(set: &Value, claim: &str) -> Option<u64> {
    each(&set["spec"]["volumeClaimTemplates"]).find_map(|template| {
        let prefix = format!("{}-{}-", text_at(template, "/metadata/name"), text_at(set, "/metadata/name"));
        claim.strip_prefix(&prefix)?.parse().ok()
    })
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
    let is_gone = goes(effect, operation) && deletes(live, WHEN_DELETED);
    let (before, after) = (ordinals(live), ordinals(afterwards(subject)));
    let deletes_surplus = subject.role == Role::Object && deletes(afterwards(subject), WHEN_SCALED);
    let shrinks =
        deletes_surplus && !before.is_empty() && (before.start < after.start || before.end > after.end);
    let catches_surplus = deletes_surplus && subject.has_surplus_pods && !deletes(live, WHEN_SCALED);
    let is_doomed =
        move |ordinal| is_gone || !after.contains(&ordinal) && (catches_surplus || before.contains(&ordinal));
    (subject.document.is(STATEFUL_SET) && (is_gone || shrinks || catches_surplus)).then_some(is_doomed)
}

/// Whether a StatefulSet's policy would delete claims, whichever those are.
pub fn takes_claims_along(effect: &Effect, operation: Operation) -> bool {
    doomed_ordinals(effect, operation).is_some()
}

fn action_on(
    Claim { metadata: claim, ancestors }: &Claim,
    effect: &Effect,
    operation: Operation,
) -> Option<Action> {
    let (subject, name) = (&effect.subject, claim.name.as_deref()?);
    let is_owned = ancestors.iter().any(|uid| Some(uid.as_str()) == subject.uid());
    let by_policy = || Some(doomed_ordinals(effect, operation)?(ordinal(subject.live.as_ref()?, name)?));
    if is_owned && goes(effect, operation) || by_policy() == Some(true) {
        return Some(Action::Delete);
    }
    let was_spared = claim.labels.as_ref()?.contains_key(KEPT_LABEL);
    let is_used_again = ordinals(afterwards(subject)).contains(&ordinal(afterwards(subject), name)?);
    (was_spared && is_used_again && subject.role == Role::Object && operation != Operation::Correct)
        .then_some(Action::Update)
}

/// A deletion for each claim that these effects take along, and an update for each kept one that they take back.
pub(super) fn effects(effects: &[Effect], claims: &[Claim], operation: Operation) -> Vec<Effect> {
    let owners: Vec<_> = effects.iter().filter(|effect| may_own_claims(&effect.subject)).collect();
    let in_manifest: HashSet<_> = effects
        .iter()
        .filter(|effect| effect.subject.role == Role::Object)
        .map(|effect| &effect.subject.id)
        .collect();
    let effect_on = |claim: &Claim| {
        let (name, namespace) = (claim.metadata.name.as_deref()?, claim.metadata.namespace.as_deref()?);
        let mut neighbours = owners.iter().filter(|owner| owner.subject.id.namespace == namespace);
        let action = neighbours.find_map(|owner| action_on(claim, owner, operation))?;
        let object = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": namespace}});
        let document = Document::new(object);
        let subject = Subject {
            address: Some(Collection::of::<PersistentVolumeClaim>(Some(namespace)).object(name)),
            live: Some(json!({"metadata": claim.metadata})),
            ..Subject::new(document.clone(), document.id(namespace), Role::Dependent)
        };
        (action == Action::Delete || !in_manifest.contains(&subject.id)).then_some(Effect { action, subject })
    };
    claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none()).filter_map(effect_on).collect()
}
