//! Kustomize's patches, applied by the kustomize inside kubectl.

use std::{collections::HashMap, time::Duration};

use helm_job_api::post_render::Patch;
use job_runner_core::{
    Failure, Result,
    formats::{
        diff,
        manifest::{self, Document, annotation},
        yaml,
    },
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Workspace, filter::filter};
use crate::{input::without_quotations, os::scratch};

const HINT: &str = "correct the patch or its target; patches need kubectl on PATH";

/// Kustomize refuses an object without a name, and drops one marked as local.
fn is_patchable(document: &Document) -> bool {
    !document.name().is_empty() && annotation(document.value(), "config.kubernetes.io/local-config").is_none()
}

pub(super) async fn apply(
    mut documents: Vec<Document>,
    patches: &[Patch],
    limit: Duration,
    workspace: &Workspace<'_>,
) -> Result<Vec<Document>> {
    // Kustomize refuses two objects of one name, as a hook and its ordinary twin are, so twins wait for a
    // later round. A patch without a target must match, and so applies in the first round only.
    documents.sort_by_key(Document::is_hook);
    let mut rounds: Vec<Vec<Document>> = Vec::new();
    let mut seen = HashMap::new();
    let (patchable, mut result): (Vec<_>, Vec<_>) = documents.into_iter().partition(is_patchable);
    for document in patchable {
        let round = *seen.entry(document.id("default")).and_modify(|round| *round += 1).or_insert(0);
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(document);
    }
    let mut changed_any = false;
    for (round, originals) in rounds.into_iter().enumerate() {
        let patches: Vec<_> = patches.iter().filter(|patch| round == 0 || patch.target.is_some()).collect();
        let patched = kustomize(&originals, &patches, limit, workspace).await?;
        changed_any |= patched.len() != originals.len();
        let mut originals: HashMap<_, _> =
            originals.into_iter().map(|document| (document.id("default"), document)).collect();
        for document in patched {
            let mut original =
                originals.remove(&document.id("default")).unwrap_or_else(|| Document::new(json!({})));
            let value = without_side_effects(original.value(), document.value().clone());
            changed_any |= *original.value() != value;
            original.replace(value);
            result.push(original);
        }
    }
    if !changed_any {
        workspace.progress.warn("the patches changed nothing; check their targets");
    }
    Ok(result)
}

/// Kustomize folds U+0085 in any string away, and a JSON patch rounds the large integers of its object.
fn without_side_effects(original: &Value, mut patched: Value) -> Value {
    for pointer in diff::pointers(original, &patched) {
        let (Some(before), Some(after)) = (original.pointer(&pointer), patched.pointer_mut(&pointer)) else {
            continue;
        };
        let is_side_effect = match (before, &*after) {
            (Value::String(before), Value::String(after)) => {
                before.contains('\u{85}') && before.split_whitespace().eq(after.split_whitespace())
            }
            (Value::Number(before), Value::Number(after)) => before.as_f64() == after.as_f64(),
            _ => false,
        };
        if is_side_effect {
            after.clone_from(before);
        }
    }
    patched
}

async fn kustomize(
    documents: &[Document],
    patches: &[&Patch],
    limit: Duration,
    workspace: &Workspace<'_>,
) -> Result<Vec<Document>> {
    let folder = scratch::folder()?;
    // Kustomize reads YAML 1.2, so it gets the values and not the chart's own spelling of them.
    let unambiguous: Vec<_> =
        documents.iter().map(|document| Document::new(document.value().clone())).collect();
    scratch::write(&folder.path().join("all.yaml"), manifest::join(&unambiguous))?;
    let kustomization =
        json!({"resources": ["all.yaml"], "sortOptions": {"order": "fifo"}, "patches": patches});
    scratch::write(&folder.path().join("kustomization.yaml"), yaml::to_string(&kustomization))?;
    let mut command = Command::new("kubectl");
    command.arg("kustomize").arg(folder.path());
    let filtered = filter("kustomize", command, "", limit, HINT, workspace).await;
    filtered.map_err(|failure| Failure { message: without_quotations(&failure.message), ..failure })
}
