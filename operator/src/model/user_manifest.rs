//! A step that is moved out of its pipeline, to a HelmChart of the same name, is the same object before and after. Only
//! the traces of `kubectl apply` and of server-side apply show that someone declares it now.

use helm_job_api::{json::Node, names::LAST_APPLIED_ANNOTATION};

use super::names::PIPELINE_LABEL;

/// The manifest that someone has given to client-side apply. A copy of the step, as from a backup, has its label.
pub fn last_applied(object: Node) -> Option<String> {
    let text = object.get("metadata")?.get("annotations")?.get(LAST_APPLIED_ANNOTATION)?.to_text()?;
    let manifest = Node::parse(&text)?;
    manifest.get("spec")?.get("chart")?;
    let label = manifest.get("metadata")?.get("labels").and_then(|labels| labels.get(PIPELINE_LABEL));
    label.is_none().then(|| text.clone())
}

/// The same for server-side apply, which keeps only the names of the fields.
pub fn is_applied_on_server(object: Node) -> bool {
    let label = format!("f:{PIPELINE_LABEL}");
    let declares_chart = |entry: Node| {
        let has = |path: &[&str]| path.iter().try_fold(entry, |node, key| node.get(key)).is_some();
        entry.get("operation").and_then(Node::to_text).is_some_and(|operation| operation == "Apply")
            && has(&["fieldsV1", "f:spec", "f:chart"])
            && !has(&["fieldsV1", "f:metadata", "f:labels", &label])
    };
    let entries = object.get("metadata").and_then(|metadata| metadata.get("managedFields"));
    entries.into_iter().flat_map(Node::items).any(declares_chart)
}
