//! Returning to the last good revision, under the same promises as an upgrade.

use super::{
    History, Reviewer,
    crds::Instances,
    record::{LabelChanges, Record, unix_seconds},
};
use crate::{Result, formats::manifest::Document, helm, os::ui};

impl Reviewer<'_> {
    /// `after` is the history with the failed revision.
    pub(super) async fn roll_back(
        &self,
        good: &Record,
        after: &History,
        labels: &LabelChanges,
    ) -> Result<()> {
        let (run, spec) = (self.run, &self.run.chart().spec);
        ui::note(format!("rolling back to revision {}", good.revision));
        for crd in self.base.iter().filter(|document| document.is_crd() && !spec.crds.allow_unsafe) {
            let Some(path) = run.cluster.path_of(crd, run.namespace()).await? else { continue };
            if let Some(live) = run.cluster.get(&path).await? {
                run.check_safety(&live, crd.value(), Instances::OfOthers).await?;
            }
        }
        self.spare_from_rollback(after).await?;
        let max_history = format!("--history-max={}", spec.max_history());
        let mut command =
            run.writing_command(&["rollback", &max_history], self.is_server_side().await?).await?;
        command.arg(good.revision.to_string());
        // Helm gives the new revision the labels of the one it returns to.
        good.set_labels(run.cluster, labels).await?;
        run.announce(after.revision() + 1, false).await?;
        let finished = run.context.helm.run(command, helm::backstop(spec.step_timeout())).await?;
        run.history().await?;
        if finished.succeeded() { Ok(()) } else { Err(helm::classify(&finished, true)) }
    }

    /// Helm deletes whatever only the failed revision lists, so that must not list what it did not make.
    async fn spare_from_rollback(&self, after: &History) -> Result<()> {
        let (run, namespace) = (self.run, self.run.namespace());
        let started = unix_seconds(&after.body.0["info"]["last_deployed"]);
        let is_new =
            |document: &Document| self.base.iter().all(|old| old.id(namespace) != document.id(namespace));
        let documents = after.body.documents()?;
        let mut listed = Vec::new();
        for document in &documents {
            let was_adopted = async || {
                let found = run.find(document).await?;
                Result::<_>::Ok(found.is_some_and(|(_, live)| {
                    !run.owns(&live) || unix_seconds(&live["metadata"]["creationTimestamp"]) < started
                }))
            };
            if !is_new(document)
                || !(document.holds_other_objects() || run.chart().spec.adopt && was_adopted().await?)
            {
                listed.push(document.clone());
            }
        }
        match after.last().filter(|_| listed.len() < documents.len()) {
            Some(record) => record.set_manifest(run.cluster, &listed).await,
            None => Ok(()),
        }
    }
}
