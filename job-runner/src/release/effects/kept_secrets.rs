//! The Secrets that stay with a claim, as data is of no use without its password or key.

use std::collections::HashSet;

use super::{Facts, Role, Subject, marks, pod_specs::References};
use crate::formats::manifest::ObjectId;

pub const SECRET: &str = "Secret";

fn secret_id(namespace: &str, name: &str) -> ObjectId {
    ObjectId { kind: SECRET.into(), name: name.into(), namespace: namespace.into(), group: String::new() }
}

/// The workloads of the release as they are now, each with whether its claims may be there unseen.
fn workloads_now(subjects: &[Subject]) -> impl Iterator<Item = (References, bool)> {
    subjects.iter().filter_map(|subject| {
        let object = match subject.role {
            Role::Dropped | Role::Leftover => subject.live.as_ref().unwrap_or(subject.document.value()),
            Role::Object => subject.live.as_ref()?,
            _ => return None,
        };
        Some((
            References::of(object, &subject.id.namespace)?,
            subject.has_hidden_claims && subject.is_leaving(),
        ))
    })
}

/// The Secrets that are read by a workload which mounts a claim that the release stops using.
pub fn needed(facts: &Facts) -> HashSet<ObjectId> {
    let staying = || facts.subjects.iter().filter(|subject| subject.role == Role::Object);
    let afterwards: Vec<_> =
        staying().filter_map(|it| References::of(&it.wanted, &it.id.namespace)).collect();
    let in_manifest: HashSet<_> = staying().map(|subject| &subject.id).collect();
    let mut unused: Vec<_> = facts.claims.iter().map(|claim| claim.id()).collect();
    unused.retain(|claim| {
        !in_manifest.contains(claim) && !afterwards.iter().any(|it| it.mounts(&claim.namespace, &claim.name))
    });

    let others = facts.other_workloads.iter().map(|workload| (workload.clone(), false));
    let mut needed = HashSet::new();
    for (workload, has_hidden_claims) in workloads_now(&facts.subjects).chain(others) {
        if has_hidden_claims || unused.iter().any(|claim| workload.mounts(&claim.namespace, &claim.name)) {
            needed.extend(workload.secrets.iter().map(|name| secret_id(&workload.namespace, name)));
        }
    }
    needed
}

/// An earlier attempt may have kept it, and then deleted the workload that tells why.
pub(super) fn is_needed(subject: &Subject, needed: &HashSet<ObjectId>) -> bool {
    let was_kept = subject.was_spared() && !subject.live.as_ref().is_some_and(marks::is_deferred);
    let is_at_risk = subject.is_leaving() && !subject.has_new_role;
    subject.document.is(("", SECRET))
        && (is_at_risk && was_kept
            || (is_at_risk || subject.role == Role::Hook) && needed.contains(&subject.id))
}
