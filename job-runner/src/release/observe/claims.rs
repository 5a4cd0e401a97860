//! The claims that may go with an object of the release, and what owns them.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::core::ObjectMeta;
use serde_json::json;

use crate::{
    Result,
    cluster::{ApiError, Cluster, Collection},
    formats::manifest::Document,
    release::effects::{Claim, Subject, claims},
};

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
    match cluster.get_metadata(&address).await {
        Err(ApiError { code: 403, .. }) => Ok(Vec::new()),
        found => Ok(found?.and_then(|live| live.owner_references).unwrap_or_default()),
    }
}

/// An operator's resource may own a StatefulSet that owns the claim. A pod's own claim is scratch space.
async fn ancestors(cluster: &Cluster, claim: &ObjectMeta, known: &mut OwnersOf) -> Result<Vec<String>> {
    let (mut found, mut next) = (Vec::new(), claim.owner_references.clone().unwrap_or_default());
    while let Some(owner) = next.pop() {
        if found.contains(&owner.uid) {
            continue;
        }
        if !known.contains_key(&owner.uid) && !["Pod", "Namespace"].contains(&owner.kind.as_str()) {
            let namespace = claim.namespace.as_deref().unwrap_or_default();
            known.insert(owner.uid.clone(), owners_of(cluster, namespace, &owner).await?);
        }
        next.extend(known.get(&owner.uid).into_iter().flatten().cloned());
        found.push(owner.uid);
    }
    Ok(found)
}

/// Also marks the subjects whose namespace's claims cannot be listed.
pub async fn list(cluster: &Cluster, subjects: &mut [Subject]) -> Result<Vec<Claim>> {
    let owners = subjects.iter().filter(|subject| claims::may_own_claims(subject));
    let namespaces: BTreeSet<_> = owners.map(|owner| owner.id.namespace.clone()).collect();
    let (mut found, mut known) = (Vec::new(), OwnersOf::new());
    for namespace in namespaces {
        let claims = Collection::of::<PersistentVolumeClaim>(Some(&namespace));
        let listed = match cluster.list_metadata(&claims, Default::default()).await {
            Err(ApiError { code: 403, .. }) => {
                let there = subjects.iter_mut().filter(|subject| subject.id.namespace == namespace);
                there.for_each(|subject| subject.has_hidden_claims = true);
                continue;
            }
            listed => listed?,
        };
        for metadata in listed {
            found.push(Claim { ancestors: ancestors(cluster, &metadata, &mut known).await?, metadata });
        }
    }
    Ok(found)
}
