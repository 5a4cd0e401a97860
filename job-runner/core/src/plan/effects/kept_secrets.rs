//! The Secrets that stay with a claim, as data is of no use without its password or key.

use std::collections::{BTreeSet, HashSet};

use helm_job_api::{HelmChartSpec, names::NEEDED_SECRETS_ANNOTATION};
use serde_json::json;

use super::{Action, Dependent, Effect, Facts, Role, Subject, Terms, marks, pod_specs::References};
use crate::{
    formats::{
        manifest::{HOOK_ANNOTATION, ObjectId, RELEASE_NAME_ANNOTATION},
        packed::Packed,
    },
    plan::effects::Volumes,
};

pub const SECRET: &str = "Secret";

fn annotation<'a>(dependent: &'a Dependent, key: &str) -> Option<&'a str> {
    dependent.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// What an earlier removal has noted on a claim.
fn noted(claim: &Dependent) -> impl Iterator<Item = &str> {
    annotation(claim, NEEDED_SECRETS_ANNOTATION).into_iter().flat_map(|names| names.split(','))
}

/// The workloads of the release as they are now.
fn workloads_now(subjects: &[Subject]) -> impl Iterator<Item = (References, &Subject)> {
    subjects.iter().filter_map(|subject| {
        let object = match subject.role {
            Role::Dropped | Role::Leftover => {
                subject.live.as_ref().map_or_else(|| subject.document.read(), Packed::read)
            }
            Role::Object => subject.live.as_ref()?.read(),
            _ => return None,
        };
        Some((References::of(&object, &subject.id.namespace)?, subject))
    })
}

/// The claims that the release does not use afterwards, and that it leaves in place.
fn unused_claims<'a>(
    facts: &'a Facts,
    terms: &Terms,
    spec: &HelmChartSpec,
) -> Vec<(ObjectId, &'a Dependent)> {
    let staying = || facts.subjects.iter().filter(|subject| subject.role == Role::Object);
    let afterwards: Vec<_> =
        staying().filter_map(|it| References::of(&it.wanted.read(), &it.id.namespace)).collect();
    let in_manifest: HashSet<_> = staying().map(|subject| &subject.id).collect();
    let asking = facts.subjects.iter().filter(|it| it.is_leaving() && it.asks_to_be_kept(terms.operation));
    let asking: HashSet<_> = asking.map(|subject| &subject.id).collect();
    let is_unused = |id: &ObjectId| {
        !in_manifest.contains(id) && !afterwards.iter().any(|it| it.mounts(&id.namespace, &id.name))
    };
    // `job-runner uninstall` deletes what plain helm does.
    let stays =
        |id: &ObjectId| terms.keeps_data(spec) || terms.volumes == Volumes::AsDeclared && asking.contains(id);
    facts
        .claims
        .iter()
        .map(|claim| (claim.id(), claim))
        .filter(|(id, _)| stays(id) && is_unused(id))
        .collect()
}

/// The Secrets that are read by a workload which mounts such a claim, or did.
pub fn needed(facts: &Facts, terms: &Terms, spec: &HelmChartSpec) -> HashSet<ObjectId> {
    let unused = unused_claims(facts, terms, spec);
    let may_have_hidden_ones =
        |it: &Subject| it.has_hidden_claims && it.is_leaving() && terms.keeps_data(spec);
    let own = workloads_now(&facts.subjects).map(|(workload, it)| (workload, may_have_hidden_ones(it)));
    let others = facts.other_workloads.iter().map(|other| (other.references.clone(), false));
    let mut needed = HashSet::new();
    for (workload, has_hidden_claims) in own.chain(others) {
        if has_hidden_claims || unused.iter().any(|(id, _)| workload.mounts(&id.namespace, &id.name)) {
            needed.extend(
                workload.secrets.iter().map(|name| ObjectId::core(SECRET, &workload.namespace, name)),
            );
        }
    }
    for (id, claim) in &unused {
        needed.extend(noted(claim).map(|name| ObjectId::core(SECRET, &id.namespace, name)));
    }
    needed
}

/// An earlier attempt may have kept it, and then deleted the workload that tells why.
pub(super) fn is_needed(subject: &Subject, needed: &HashSet<ObjectId>, keeps_data: bool) -> bool {
    let was_kept =
        keeps_data && subject.was_retained() && !subject.live_head().is_some_and(marks::is_deferred);
    let is_at_risk = subject.is_leaving() && !subject.has_new_role;
    subject.document.is(("", SECRET))
        && (is_at_risk && was_kept
            || (is_at_risk || subject.role == Role::Hook) && needed.contains(&subject.id))
}

/// Dependents go first, so the release that has a Secret may go when no workload is left to show who needs it.
pub(super) fn notes(facts: &Facts) -> Vec<Effect> {
    let own: HashSet<_> = facts.subjects.iter().map(|subject| &subject.id).collect();
    let is_of_helm = |it: &&Dependent| {
        [RELEASE_NAME_ANNOTATION, HOOK_ANNOTATION].iter().any(|key| annotation(it, key).is_some())
    };
    let foreign = facts.secrets.iter().filter(is_of_helm).map(Dependent::id);
    let foreign: HashSet<_> = foreign.filter(|id| !own.contains(id)).collect();
    let own_leaving = workloads_now(&facts.subjects).filter(|(_, it)| it.is_leaving()).map(|(it, _)| it);
    let others_leaving =
        facts.other_workloads.iter().filter(|it| it.is_leaving).map(|it| it.references.clone());
    let leaving: Vec<_> = own_leaving.chain(others_leaving).collect();
    let note = |claim: &Dependent| {
        let id = claim.id();
        let read = leaving.iter().filter(|it| it.mounts(&id.namespace, &id.name)).flat_map(|it| &it.secrets);
        let mut names: BTreeSet<_> = read
            .map(String::as_str)
            .filter(|name| foreign.contains(&ObjectId::core(SECRET, &id.namespace, name)))
            .collect();
        if names.is_empty() {
            return None;
        }
        names.extend(noted(claim));
        let wanted = json!({"metadata": {"annotations": {NEEDED_SECRETS_ANNOTATION: Vec::from_iter(names).join(",")}}});
        Some(Effect {
            action: Action::Unchanged,
            subject: Subject { role: Role::Mounted, wanted: wanted.into(), ..claim.subject() },
        })
    };
    facts.claims.iter().filter_map(note).collect()
}
