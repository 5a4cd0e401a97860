//! Noting which cluster a release with `kubeConfig` is in.

use super::writer::Writer;
use crate::{store::StoredList, trust::cluster_identity::as_word};

/// The operator keeps it in status, from the report. The command line keeps it at home, if it may.
pub(super) async fn note_cluster_identity(writer: &Writer<'_>, is_removal: bool, has_succeeded: bool) {
    let run = writer.run;
    let Some(mut cluster) = run.report().cluster.clone() else { return };
    if cluster.namespace_id.is_empty() && writer.has_changed.get() {
        // This run may have made the namespace.
        cluster.namespace_id = run.target.namespace_id(run.namespace()).await.unwrap_or_default();
        run.report().cluster = Some(cluster.clone());
    }
    let has_news = has_succeeded || writer.has_changed.get() && !is_removal;
    if run.request().is_some() || run.declared.is_from_cluster || !has_news {
        return;
    }
    let entries = (!is_removal).then(|| vec![as_word(&cluster)]);
    if let Err(failure) =
        StoredList::of_cluster_identity(run.chart()).update(run.home, |_| entries.clone()).await
    {
        run.progress().warn(format!(
            "cannot note which cluster {run} is in, so a kubeconfig for another would go unnoticed: {}",
            failure.message
        ));
    }
}
