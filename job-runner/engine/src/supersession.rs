//! Whether something newer is waiting for the run to end.
//!
//! The operator sees only that a referenced object was written. Whether that changed a value is decided here.

use helm_job_api::source::DataKind;
use job_runner_core::{Result, address::Address, formats::digest};
use serde_json::json;

use crate::{
    input::{DataStore, Declaration},
    os::Progress,
    render::{Values, Workspace, load_lock},
    run::ReleaseRun,
    source::stored_archive,
};

pub async fn is_superseded(run: &ReleaseRun<'_>) -> bool {
    let Some(request) = run.request() else { return false };
    is_signalled(run, &request.supersede_signal).await
        || is_signalled(run, &request.reread_signal).await && Box::pin(has_other_inputs(run)).await
}

/// Call it before the run. The kubelet has read these objects for it, so the store has not seen them.
pub async fn note_job_inputs(declared: &Declaration, store: &DataStore) {
    // What fails now is compared with nothing later.
    let _ = given_to_pod(declared, store).await;
}

async fn is_signalled(run: &ReleaseRun<'_>, name: &str) -> bool {
    let signal = Address::secret(run.chart().own_namespace(), name);
    !name.is_empty() && matches!(run.home.get_metadata(&signal).await, Ok(Some(_)))
}

/// Inputs that cannot be read are no reason to give up: the next run could not use them.
async fn has_other_inputs(run: &ReleaseRun<'_>) -> bool {
    let store = run.workspace.store;
    let before = referenced_content(run, &store.as_first_read()).await;
    let now = referenced_content(run, store).await;
    matches!((before, now), (Ok(before), Ok(now)) if before != now)
}

/// What the run takes from Secrets and ConfigMaps, but for logins and keys, which decide nothing of a release.
async fn referenced_content(run: &ReleaseRun<'_>, store: &DataStore) -> Result<Vec<String>> {
    let declared = run.declared;
    let workspace = &Workspace { store, ..run.workspace.for_run(Progress::silent()) };
    let mut parts = vec![digest::of(Values::load(declared, workspace, None).await?.merged.as_str())];
    for source in run.spec().post_renderers.iter().filter_map(|step| step.image_lock.as_ref()) {
        parts.push(load_lock(source, declared, workspace).await?.digest);
    }
    if let Some(reference) = &run.spec().chart.config_map_ref {
        parts.push(digest::of(stored_archive(declared, reference, store).await?));
    }
    parts.extend(given_to_pod(declared, store).await?);
    Ok(parts)
}

/// A digest of each variable and file that the pod takes from an object. One that is missing or forbidden is empty.
async fn given_to_pod(declared: &Declaration, store: &DataStore) -> Result<Vec<String>> {
    let vars = &declared.chart.spec.job_vars;
    let mut wanted = Vec::new();
    for (kind, object) in vars.files.iter().filter_map(|file| file.reference()) {
        wanted.push((kind, &object.name, None));
    }
    for source in vars.env.iter().filter_map(|variable| variable.value_from.as_ref()) {
        wanted.extend(source.secret_key_ref.iter().map(|it| (DataKind::Secret, &it.name, Some(&it.key))));
        wanted.extend(
            source.config_map_key_ref.iter().map(|it| (DataKind::ConfigMap, &it.name, Some(&it.key))),
        );
    }
    let mut digests = Vec::new();
    for (kind, name, key) in wanted {
        let mut data = match store.data(declared, declared.chart.local(kind, name)).await {
            Err(failure) if !failure.retryable => Default::default(),
            found => found?,
        };
        data.retain(|other, _| key.is_none_or(|key| key == other));
        digests.push(digest::of(json!(data).to_string()));
    }
    Ok(digests)
}
