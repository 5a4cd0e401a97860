//! Whose an object is, by the marks that helm leaves on it.

use std::collections::HashSet;

use helm_job_api::{Reason, names::CRD_SOURCE_ANNOTATION};
use serde_json::Value;

use super::{History, Run};
use crate::{
    Failure, Result,
    cluster::for_all,
    formats::manifest::{
        Document, ObjectId, RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION, annotation, each,
        set_metadata, text_at,
    },
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// `namespace/name` of the release that a live object belongs to.
pub(super) fn release_of(object: &Value) -> Option<String> {
    Some(format!(
        "{}/{}",
        annotation(object, RELEASE_NAMESPACE_ANNOTATION)?,
        annotation(object, RELEASE_NAME_ANNOTATION)?
    ))
}

fn describe_owner(object: &Value) -> String {
    let metadata = &object["metadata"];
    let by_reference = || {
        each(&metadata["ownerReferences"])
            .next()
            .map(|owner| format!("{} `{}`", text_at(owner, "/kind"), text_at(owner, "/name")))
    };
    let by_manager = || {
        each(&metadata["managedFields"])
            .next()
            .map(|entry| format!("no release; `{}` made it", text_at(entry, "/manager")))
    };
    let by_release = release_of(object).map(|release| format!("release `{release}`"));
    by_release.or_else(by_reference).or_else(by_manager).unwrap_or_else(|| "no release".into())
}

impl Run<'_> {
    pub(super) fn owns(&self, live: &Value) -> bool {
        release_of(live) == Some(self.declared.release())
    }

    pub(super) fn belongs_to_other(&self, live: &Value) -> bool {
        release_of(live).is_some() && !self.owns(live)
    }

    /// Marks an object as helm would, so that helm accepts it as part of the release.
    pub(super) fn mark_as_own(&self, object: &mut Value) {
        set_metadata(object, "labels", MANAGED_BY, "Helm");
        set_metadata(object, "annotations", RELEASE_NAME_ANNOTATION, self.name());
        set_metadata(object, "annotations", RELEASE_NAMESPACE_ANNOTATION, self.namespace());
    }

    /// A document's path and its live metadata, if the object exists.
    pub(super) async fn find(&self, document: &Document) -> Result<Option<(String, Value)>> {
        let Some(path) = self.cluster.path_of(document, self.namespace()).await? else { return Ok(None) };
        Ok(self.cluster.get_metadata(&path).await?.map(|live| (path, live)))
    }

    /// Refuses objects that exist and belong to something else. Helm checks this only after CRDs are
    /// applied, and only for objects that are new to the release.
    pub(super) async fn check_objects(
        &self,
        documents: &[Document],
        known: &HashSet<ObjectId>,
        history: &History,
    ) -> Result<()> {
        let foreign = async |document: &Document| -> Result<Option<String>> {
            let Some((_, live)) = self.find(document).await? else { return Ok(None) };
            let came_from_own_crd_folder = || {
                annotation(&live, CRD_SOURCE_ANNOTATION) == Some(&self.declared.release())
                    || history.body.had_crd_file_with(document.name())
            };
            let is_free = match release_of(&live) {
                Some(_) => self.owns(&live),
                None if document.is_namespace() && document.name() == self.namespace() => true,
                None => {
                    known.contains(&document.id(self.namespace()))
                        || document.is_crd() && came_from_own_crd_folder()
                }
            };
            Ok((!is_free && !self.chart().spec.adopt)
                .then(|| format!("{document} belongs to {}", describe_owner(&live))))
        };
        let conflicts = for_all(documents.iter().filter(|document| !document.is_hook()), foreign).await?;
        let conflicts: Vec<_> = conflicts.into_iter().flatten().collect();
        if conflicts.is_empty() {
            return Ok(());
        }
        let hint = "rename or remove them, or set adopt: true (--take-ownership) to take them over";
        Err(Failure::new(Reason::OwnedByOther, format!("{self} has objects that already exist:"), hint)
            .with_detail(&conflicts.join("\n")))
    }
}
