//! Objects that only an earlier or failed revision made. Helm compares two revisions and forgets the rest.

use std::collections::HashSet;

use super::Run;
use crate::{
    Result,
    cluster::Write,
    formats::manifest::{Document, KEEP_ANNOTATION, annotation},
    os::ui,
};

impl Run<'_> {
    /// Deletes what helm would have, had it known.
    pub(super) async fn remove_leftovers(
        &self,
        earlier: impl IntoIterator<Item = &Document>,
        current: &[Document],
    ) -> Result<()> {
        let mut handled: HashSet<_> = current.iter().map(|document| document.id(self.namespace())).collect();
        for document in earlier.into_iter().filter(|document| handled.insert(document.id(self.namespace()))) {
            let removed = self.remove_leftover(document, current).await;
            removed.map_err(|failure| {
                failure.within(format!("cannot remove {document} of an earlier revision"))
            })?;
        }
        Ok(())
    }

    async fn remove_leftover(&self, document: &Document, current: &[Document]) -> Result<()> {
        if document.holds_other_objects() {
            return Ok(());
        }
        let Some((path, live)) = self.find(document).await? else { return Ok(()) };
        // One object can have two spellings: another API group, or a namespace on a cluster-wide kind.
        for namesake in
            current.iter().filter(|other| other.kind() == document.kind() && other.name() == document.name())
        {
            if self
                .find(namesake)
                .await?
                .is_some_and(|(_, other)| other["metadata"]["uid"] == live["metadata"]["uid"])
            {
                return Ok(());
            }
        }
        if !self.owns(&live) || annotation(&live, KEEP_ANNOTATION).is_some() {
            return Ok(());
        }
        if document.kind().starts_with("PersistentVolume") {
            ui::warn(format!(
                "{document} of an earlier revision is no longer part of {self}, and is left because it may hold data"
            ));
            return Ok(());
        }
        ui::note(format!("removing {document}, which only an earlier revision had"));
        Ok(self.cluster.delete(&path, Write::Real).await?)
    }
}
