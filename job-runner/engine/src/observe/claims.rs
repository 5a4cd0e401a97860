//! The claims and volumes that may go with an object of the release, what owns them, and the Secrets that they need.

use std::collections::{BTreeSet, HashMap, HashSet};

use job_runner_core::{
    Result,
    address::{Address, Collection},
    api_error::unless_forbidden,
    formats::manifest::Document,
    plan::effects::{
        Dependent, Facts, Operation, OtherWorkload, Role, Subject, Terms,
        claims::{self, CLAIM, VOLUME},
        kept_secrets::{self, SECRET},
        pod_specs::References,
    },
    repair::merge::Lists,
};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{cluster::Reader, run::ReleaseRun};

/// The owners of each object that has been looked up, by UID.
type OwnersOf = HashMap<String, Vec<OwnerReference>>;

/// Empty for one that is gone or cannot be read.
async fn owners_of(cluster: &Reader, namespace: &str, owner: &OwnerReference) -> Result<Vec<OwnerReference>> {
    let object =
        json!({"apiVersion": owner.api_version, "kind": owner.kind, "metadata": {"name": owner.name}});
    let Some(address) = cluster.address_of(&Document::new(object), namespace).await? else {
        return Ok(Vec::new());
    };
    let live = unless_forbidden(cluster.get_metadata(&address).await)?.flatten();
    Ok(live.and_then(|live| live.owner_references).unwrap_or_default())
}

/// An operator's resource may own a StatefulSet that owns the claim. A pod's own claim is scratch space.
async fn with_ancestors(
    cluster: &Reader,
    kind: &'static str,
    metadata: ObjectMeta,
    known: &mut OwnersOf,
) -> Result<Dependent> {
    let mut found = Vec::new();
    let mut next = metadata.owner_references.clone().unwrap_or_default();
    while let Some(owner) = next.pop() {
        if found.contains(&owner.uid) {
            continue;
        }
        if !known.contains_key(&owner.uid) && !["Pod", "Namespace"].contains(&owner.kind.as_str()) {
            let namespace = metadata.namespace.as_deref().unwrap_or_default();
            known.insert(owner.uid.clone(), owners_of(cluster, namespace, &owner).await?);
        }
        next.extend(known.get(&owner.uid).into_iter().flatten().cloned());
        found.push(owner.uid);
    }
    Ok(Dependent { kind, metadata, ancestors: found })
}

/// Also marks the subjects whose namespace's claims cannot be listed.
async fn add_claims(facts: &mut Facts, run: &ReleaseRun<'_>, known: &mut OwnersOf) -> Result<()> {
    let mut namespaces = BTreeSet::new();
    let mut may_own_volumes = false;
    for owner in facts.subjects.iter().filter(|subject| claims::may_own_claims(subject)) {
        let is_cluster_wide = owner.id.namespace.is_empty();
        may_own_volumes |= is_cluster_wide && owner.lists() == Lists::Whole;
        namespaces.insert(if is_cluster_wide {
            run.namespace().to_owned()
        } else {
            owner.id.namespace.clone()
        });
    }
    for namespace in namespaces {
        let claims = Collection::of::<PersistentVolumeClaim>(Some(&namespace));
        let listed = unless_forbidden(run.target.list_metadata(&claims, Default::default()).await)?;
        for subject in facts.subjects.iter_mut().filter(|subject| subject.id.namespace == namespace) {
            subject.has_hidden_claims = listed.is_none();
        }
        for metadata in listed.into_iter().flatten() {
            facts.claims.push(with_ancestors(run.target, CLAIM, metadata, known).await?);
        }
    }
    if may_own_volumes {
        let volumes =
            run.target.list_metadata(&Collection::of::<PersistentVolume>(None), Default::default()).await;
        for metadata in
            unless_forbidden(volumes)?.into_iter().flatten().filter(|it| it.owner_references.is_some())
        {
            facts.claims.push(with_ancestors(run.target, VOLUME, metadata, known).await?);
        }
    }
    Ok(())
}

/// The workloads that mount one of the claims, with their metadata. Pods count, as any kind may run them.
async fn workloads_with_claims(facts: &Facts, cluster: &Reader) -> Result<Vec<(References, ObjectMeta)>> {
    let claims: Vec<_> = facts.claims.iter().map(Dependent::id).collect();
    let namespaces: BTreeSet<_> = claims.iter().map(|claim| claim.namespace.as_str()).collect();
    let mut found = Vec::new();
    for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty()) {
        let mut note = |mut workload: Value| {
            let mounts_one =
                |it: &References| claims.iter().any(|claim| it.mounts(&claim.namespace, &claim.name));
            let Some(references) = References::of(&workload, namespace).filter(mounts_one) else { return };
            let owner_references =
                serde_json::from_value(workload["metadata"]["ownerReferences"].take()).ok();
            let metadata =
                ObjectMeta { namespace: Some(namespace.into()), owner_references, ..ObjectMeta::default() };
            found.push((references, metadata));
        };
        for of in [Collection::of::<Pod>, Collection::of::<StatefulSet>, Collection::of::<Deployment>] {
            unless_forbidden(cluster.visit(&of(Some(namespace)), Default::default(), &mut note).await)?;
        }
    }
    Ok(found)
}

/// Those that an operator runs for a custom resource that leaves, those that mount a claim that leaves, and at an
/// uninstall, those that read one of the release's Secrets.
async fn add_other_workloads(
    facts: &mut Facts,
    cluster: &Reader,
    terms: &Terms,
    known: &mut OwnersOf,
) -> Result<()> {
    let leaving = || facts.subjects.iter().filter(|subject| subject.is_leaving());
    let uids: HashSet<_> = leaving().filter_map(Subject::uid).collect();
    let is_leaving =
        |it: &Dependent| it.metadata.uid.iter().chain(&it.ancestors).any(|uid| uids.contains(uid.as_str()));
    let claims: Vec<_> = facts.claims.iter().filter(|claim| is_leaving(claim)).map(Dependent::id).collect();
    let secrets = facts
        .subjects
        .iter()
        .filter(|it| terms.operation == Operation::Uninstall && it.document.is(("", SECRET)));
    let secrets: HashSet<_> = secrets.map(|it| (&it.id.namespace, &it.id.name)).collect();
    let may_be_operated = leaving().any(|subject| subject.lists() == Lists::Whole);
    if claims.is_empty() && secrets.is_empty() && !may_be_operated {
        return Ok(());
    }
    for (references, metadata) in workloads_with_claims(facts, cluster).await? {
        let is_leaving = may_be_operated && is_leaving(&with_ancestors(cluster, "", metadata, known).await?);
        if is_leaving
            || claims.iter().any(|claim| references.mounts(&claim.namespace, &claim.name))
            || references.secrets.iter().any(|name| secrets.contains(&(&references.namespace, name)))
        {
            facts.other_workloads.push(OtherWorkload { references, is_leaving });
        }
    }
    Ok(())
}

/// One in the manifest needs no second look, unless it may go with an owner.
async fn add_secrets(
    facts: &mut Facts,
    run: &ReleaseRun<'_>,
    terms: &Terms,
    known: &mut OwnersOf,
) -> Result<()> {
    let mut needed: BTreeSet<_> = kept_secrets::needed(facts, terms, run.spec()).into_iter().collect();
    let has_owner = |it: &Subject| {
        it.live.as_ref().is_some_and(|live| live.read()["metadata"]["ownerReferences"].is_array())
    };
    for subject in facts.subjects.iter().filter(|it| it.role != Role::IdleHook && !has_owner(it)) {
        needed.remove(&subject.id);
    }
    for id in needed.into_iter().filter(|id| helm_job_api::names::is_dns_subdomain(&id.name)) {
        let found = run.target.get_metadata(&Address::secret(&id.namespace, &id.name)).await;
        if let Some(metadata) = unless_forbidden(found)?.flatten() {
            facts.secrets.push(with_ancestors(run.target, SECRET, metadata, known).await?);
        }
    }
    Ok(())
}

pub async fn add_to(facts: &mut Facts, run: &ReleaseRun<'_>, terms: &Terms) -> Result<()> {
    let mut known = OwnersOf::new();
    add_claims(facts, run, &mut known).await?;
    if terms.keeps_data(run.spec()) && facts.subjects.iter().any(Subject::is_leaving) {
        add_other_workloads(facts, run.target, terms, &mut known).await?;
        add_secrets(facts, run, terms, &mut known).await?;
    }
    Ok(())
}
