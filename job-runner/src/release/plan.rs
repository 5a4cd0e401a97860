//! What an apply would do, found without writing anything.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Operation, Reviewer, Run, apply::is_current};
use crate::{
    Result,
    cluster::{Write, namespace_path},
    formats::manifest::{Document, ObjectId},
    os::ui,
};

#[derive(Default)]
pub struct Preview {
    /// What would be done to the release, if anything.
    pub operation: Option<&'static str>,
    /// The version of the chart that is installed now.
    pub from_version: Option<String>,
    /// Each object that would change, before and after, and whether it is a hook.
    pub objects: BTreeMap<(ObjectId, bool), [Option<Value>; 2]>,
}

pub async fn preview(run: &Run<'_>) -> Result<Preview> {
    let history = run.history().await?;
    let inputs = run.prepare(&history).await?;
    if is_current(&inputs, &history).await? {
        // With a new revision, the export is known only afterwards.
        let id = |name| {
            (
                ObjectId {
                    kind: "Secret".into(),
                    name,
                    namespace: run.namespace().into(),
                    group: String::new(),
                },
                false,
            )
        };
        let objects: BTreeMap<_, _> =
            run.export_changes().await?.into_iter().map(|(name, change)| (id(name), change)).collect();
        return Ok(Preview {
            operation: (!objects.is_empty()).then_some("update the export of"),
            from_version: None,
            objects,
        });
    }
    let reviewer = Reviewer::new(run, inputs, &history).await?;
    let (inputs, is_upgrade) = (&reviewer.inputs, reviewer.operation == Operation::Upgrade);
    let unfinished = history.last().filter(|record| record.is_unfinished());
    if let Some(record) = unfinished {
        ui::warn(format!(
            "revision {} is {}; apply would wait for its writer, or repair it",
            record.revision, record.status
        ));
    }
    let mut processed = if unfinished.is_some() || reviewer.may_render_more(&[]).await? {
        reviewer.render_ahead(Vec::new()).await?
    } else {
        inputs.chain.run(inputs.dry_run(is_upgrade).await?).await?
    };
    if reviewer.may_render_more(&processed.documents).await? {
        processed = reviewer.render_ahead(processed.documents).await?;
    } else if !inputs.helm.is_v4().await? && !processed.documents.iter().any(Document::is_hook) {
        processed.documents.extend(
            inputs.template(&reviewer.assumptions().await?).await?.into_iter().filter(Document::is_hook),
        );
    }
    let review = reviewer.review(processed).await?;
    run.report.borrow_mut().images_pinned = review.processed.images_pinned;

    let namespace = run.namespace();
    let mut objects: BTreeMap<_, [Option<Value>; 2]> = BTreeMap::new();
    let old_hooks: Vec<_> =
        history.body.hooks().into_iter().map(|(hook, _)| hook).filter(|_| is_upgrade).collect();
    let old = reviewer.base.iter().chain(&old_hooks).map(|document| (0, document));
    for (side, document) in old.chain(review.processed.documents.iter().map(|document| (1, document))) {
        objects.entry((document.id(namespace), document.is_hook())).or_default()[side] =
            Some(document.object());
    }
    // What is dropped with `keep` stays in the cluster.
    for kept in reviewer.base.iter().filter(|old| old.is_kept() || old.holds_other_objects()) {
        let key = (kept.id(namespace), false);
        if objects.get(&key).is_some_and(|[_, after]| after.is_none()) {
            objects.remove(&key);
        }
    }
    for change in &review.ahead {
        let id = Document::new(change.object.clone()).id(namespace);
        // The server's answer has the same defaults as the live object.
        let after = match &change.live {
            Some(_) => run
                .cluster
                .apply(&change.path, &change.object, Write::DryRun)
                .await
                .unwrap_or_else(|_| change.object.clone()),
            None => change.object.clone(),
        };
        objects.insert(
            (id, false),
            [change.live.clone(), Some(after)].map(|object| object.map(without_bookkeeping)),
        );
    }
    objects.retain(|_, [before, after]| before != after);
    run.report.borrow_mut().crds_applied =
        objects.keys().filter(|(id, _)| id.kind == "CustomResourceDefinition").count();
    let makes_namespace = run.chart().spec.release.create_namespace
        || objects.keys().any(|(id, _)| id.kind == "Namespace" && id.name == namespace);
    if !makes_namespace && matches!(run.cluster.get_metadata(&namespace_path(namespace)).await, Ok(None)) {
        ui::warn(format!(
            "namespace `{namespace}` does not exist; apply needs it, or release.createNamespace"
        ));
    }
    let from_version = history.installed_chart().map(|(_, version)| version.into());
    Ok(Preview { operation: Some(if is_upgrade { "upgrade" } else { "install" }), from_version, objects })
}

fn without_bookkeeping(mut object: Value) -> Value {
    object["metadata"] = json!({"name": object["metadata"]["name"]});
    object.as_object_mut().map(|fields| fields.remove("status"));
    object
}
