//! The claims and volumes that may go with an object of the release, what owns them, and the Secrets that they need.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    Result,
    cluster::{Address, ApiError, ApiResult, Cluster, Collection},
    formats::manifest::Document,
    release::{
        effects::{
            Dependent, Facts, Role, Subject,
            claims::{self, CLAIM, VOLUME},
            kept_secrets::{self, SECRET},
            pod_specs::References,
        },
        repair::merge::Lists,
        run::ReleaseRun,
    },
};

fn unless_forbidden<T>(answer: ApiResult<T>) -> ApiResult<Option<T>> {
    match answer {
        Err(ApiError { code: 403, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The owners of each object that has been looked up, by UID.
type OwnersOf = HashMap<String, Vec<OwnerReference>>;

/// Empty for one that is gone or cannot be read.
async fn owners_of(
    cluster: &Cluster,
    namespace: &str,
    owner: &OwnerReference,
) -> Result<Vec<OwnerReference>> {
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
    cluster: &Cluster,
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

/// Such as those that an operator runs for a custom resource of the release.
async fn add_other_workloads(facts: &mut Facts, cluster: &Cluster) -> Result<()> {
    let leaving = || facts.subjects.iter().filter(|subject| subject.is_leaving());
    let uids: HashSet<_> = leaving().filter_map(Subject::uid).collect();
    let is_leaving = |claim: &&Dependent| {
        claim.metadata.uid.iter().chain(&claim.ancestors).any(|uid| uids.contains(uid.as_str()))
    };
    let claims: Vec<_> = facts.claims.iter().filter(is_leaving).map(Dependent::id).collect();
    let namespaces: BTreeSet<_> = claims.iter().map(|claim| claim.namespace.as_str()).collect();
    for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty()) {
        let mut note = |workload: Value| {
            let mounts_one =
                |found: &References| claims.iter().any(|it| found.mounts(&it.namespace, &it.name));
            facts.other_workloads.extend(References::of(&workload, namespace).filter(mounts_one));
        };
        for of in [Collection::of::<Pod>, Collection::of::<StatefulSet>, Collection::of::<Deployment>] {
            unless_forbidden(cluster.visit(&of(Some(namespace)), Default::default(), &mut note).await)?;
        }
    }
    Ok(())
}

async fn add_secrets(facts: &mut Facts, cluster: &Cluster, known: &mut OwnersOf) -> Result<()> {
    let mut needed: BTreeSet<_> = kept_secrets::needed(facts).into_iter().collect();
    for subject in facts.subjects.iter().filter(|subject| subject.role != Role::IdleHook) {
        needed.remove(&subject.id);
    }
    for id in needed.into_iter().filter(|id| helm_job_api::names::is_dns_subdomain(&id.name)) {
        let found = cluster.get_metadata(&Address::secret(&id.namespace, &id.name)).await;
        if let Some(metadata) = unless_forbidden(found)?.flatten() {
            facts.secrets.push(with_ancestors(cluster, SECRET, metadata, known).await?);
        }
    }
    Ok(())
}

pub async fn add_to(facts: &mut Facts, run: &ReleaseRun<'_>, keeps_data: bool) -> Result<()> {
    let mut known = OwnersOf::new();
    add_claims(facts, run, &mut known).await?;
    if keeps_data && facts.subjects.iter().any(Subject::is_leaving) {
        add_other_workloads(facts, run.target).await?;
        add_secrets(facts, run.target, &mut known).await?;
    }
    Ok(())
}
