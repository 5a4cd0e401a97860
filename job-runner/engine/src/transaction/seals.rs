//! Sealing the records that a guarded run writes, so that a later run can tell them from a tenant's.

use std::collections::HashSet;

use helm_job_api::names::COMMIT_LABEL;
use job_runner_core::{
    Result,
    api_error::ApiError,
    formats::manifest::{self, Document},
    plan::guards::Judged,
    record::{HookEntry, LabelChanges, Unsealed, commit_seal, is_local},
};
use serde_json::{Value, json};

use super::{Writer, records};
use crate::{
    cluster::{Change, Reader},
    trust::StoredList,
};

/// Of the revision that last worked, and of the failures since.
const MOST_SEALS: usize = 16;
/// For a list that something else writes to at the same moment.
const ATTEMPTS: u32 = 5;

/// Changes what a list holds; `None` is nothing at all. This is no change to a release.
pub async fn update(
    cluster: &Reader,
    list: &StoredList,
    change: impl Fn(Option<Vec<String>>) -> Option<Vec<String>>,
) -> Result<()> {
    for attempt in 1.. {
        let found = list.read(cluster).await?;
        let entries = change(found.entries.clone());
        if entries == found.entries {
            break;
        }
        let annotations = json!({&list.annotation: entries.as_ref().map(|entries| entries.join(" "))});
        let holder = json!({"metadata": {"name": list.holder.name, "resourceVersion": found.version, "annotations": annotations}});
        let write = match (&list.secret_namespace, &found.version, &entries) {
            (Some(_), _, None) => Change::delete(None),
            (Some(_), None, _) => Change::Create(&holder),
            _ => Change::Merge(&holder),
        };
        match cluster.commit(&list.holder, write).await {
            Err(ApiError { code: 409, .. }) if attempt < ATTEMPTS => {}
            written => return Ok(written.map(drop)?),
        }
    }
    Ok(())
}

async fn update_own(
    writer: &Writer<'_>,
    change: impl Fn(Option<Vec<String>>) -> Option<Vec<String>>,
) -> Result<()> {
    let Some(record_trust) = &writer.run.record_trust else { return Ok(()) };
    record_trust.sealed.replace_with(|sealed| change(Some(std::mem::take(sealed))).unwrap_or_default());
    let Some(list) = &record_trust.list else { return Ok(()) };
    update(writer.run.target, list, change)
        .await
        .map_err(|failure| failure.within("cannot keep the seals of the release's records"))
}

pub(super) async fn add(writer: &Writer<'_>, seal: &str) -> Result<()> {
    update_own(writer, |seals| {
        let mut seals = seals.unwrap_or_default();
        seals.extend(Some(seal.to_owned()).filter(|seal| !seals.contains(seal)));
        if seals.len() > MOST_SEALS {
            seals.remove(MOST_SEALS / 2);
        }
        Some(seals)
    })
    .await
}

/// Once a revision has worked, no earlier one may be passed off as current.
pub(super) async fn keep_only(writer: &Writer<'_>, revision: u32) -> Result<()> {
    let Some(own) = writer.cleared.borrow().get(&revision).cloned() else { return Ok(()) };
    update_own(writer, |_| Some(vec![own.clone()])).await
}

/// Vouches for the commit in these labels, if there is one, and for no other.
pub async fn seal_commit(writer: &Writer<'_>, labels: &LabelChanges<'_>) -> Result<()> {
    let Some(Some(commit)) = labels.get(COMMIT_LABEL) else { return Ok(()) };
    let others = |seals: Vec<String>| seals.into_iter().filter(|seal| !seal.starts_with(&commit_seal("")));
    update_own(writer, |seals| Some([commit_seal(commit)].into_iter().chain(others(seals?)).collect())).await
}

pub(super) async fn remove_all(writer: &Writer<'_>) -> Result<()> {
    update_own(writer, |_| None).await
}

/// For a release with no seals yet: seals what is believed of it now, so that nothing written later is.
pub async fn seal_what_is_there(writer: &Writer<'_>) -> Result<()> {
    let run = writer.run;
    let Some(record_trust) = run.record_trust.as_ref().filter(|record_trust| record_trust.list.is_some())
    else {
        return Ok(());
    };
    if record_trust.trust(run.target).await?.unsealed == Unsealed::Foreign {
        return Ok(());
    }
    let (history, mut seals) = (run.history().await?, Vec::new());
    for record in history.in_effect() {
        let body = history.body_of(run.target, record).await?;
        seals.extend(history.is_own(record, &body).then(|| body.seal()));
    }
    seals.extend(
        history.last_own(run.target).await.map(|(_, body)| body.seal()).filter(|it| !seals.contains(it)),
    );
    seals.extend(history.installed_commit().map(|installed| commit_seal(installed.commit)));
    update_own(writer, |found| found.or_else(|| history.last().map(|_| seals.clone()))).await
}

/// What helm was given for a revision.
struct Given<'a> {
    namespace: &'a str,
    digests: HashSet<String>,
}

/// Without a hook's annotations of the chart's own making, which may hold the time and give it no rights.
fn fingerprint(document: &Document) -> String {
    let mut object = document.object();
    if document.is_hook() {
        let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        annotations
            .into_iter()
            .for_each(|all| all.retain(|key, _| key.contains('/') && !key.starts_with("checksum/")));
    }
    job_runner_core::formats::digest::of(object.to_string())
}

impl Given<'_> {
    /// Whether helm was given it, or else whether the namespace's own users could make it anyway. Helm 3
    /// renders hooks once more than we see, so what they generate differs.
    fn covers(&self, document: &Document) -> bool {
        is_local(document, self.namespace) || self.digests.contains(&fingerprint(document))
    }

    fn covers_hook(&self, hook: &HookEntry) -> bool {
        let from_record = hook.stored_events();
        let is_covered = |it: &Document| {
            self.covers(it) && from_record.iter().all(|event| it.hook().events.contains(event))
        };
        from_record.is_empty() || manifest::parse(&hook.manifest).is_ok_and(|all| all.iter().all(is_covered))
    }
}

/// Seals the revision that helm has just written. A tenant may have been quicker than this, so it must hold
/// what was judged; a hook that does not is taken out.
pub(super) async fn seal_new(writer: &Writer<'_>, revision: u32, judged: &Judged) -> Result<()> {
    let run = writer.run;
    let Some(record_trust) = &run.record_trust else { return Ok(()) };
    let history = run.history().await?;
    let Some(record) = history.records.iter().find(|record| record.revision == revision) else {
        return Ok(());
    };
    let body = history.body_of(run.target, record).await?;
    let given =
        Given { namespace: run.namespace(), digests: judged.documents(true).map(fingerprint).collect() };
    let is_as_judged = body.is_of(run.namespace(), run.name())
        && body
            .objects()
            .is_ok_and(|objects| objects.iter().all(|object| !object.is_hook() && given.covers(object)));
    if !is_as_judged {
        run.progress()
            .warn(format!("revision {revision} does not hold what helm was given, so no run will act on it"));
        return Ok(());
    }
    if record_trust.list.is_none() {
        run.progress().warn(format!(
            "this account can keep no seals of {run}, so only labels tell its records from those of the namespace's \
             users; `job-runner rbac` prints the right that it lacks"
        ));
    }
    let strays: Vec<_> = body.hook_entries.iter().map(|hook| !given.covers_hook(hook)).collect();
    for (hook, _) in body.hook_entries.iter().zip(&strays).filter(|(_, is_stray)| **is_stray) {
        run.progress().warn(format!(
            "hook `{}` is not as it was rendered, and is taken out of revision {revision}",
            hook.name
        ));
    }
    writer.cleared.borrow_mut().insert(revision, body.seal());
    if strays.contains(&true) {
        let without_strays = async |body: &mut Value| {
            let mut strays = strays.iter();
            body["hooks"]
                .as_array_mut()
                .into_iter()
                .for_each(|hooks| hooks.retain(|_| strays.next() == Some(&false)));
            Ok(())
        };
        if !records::edit(writer, record, without_strays).await? {
            return Err(super::rewritten(run, format!("revision {revision}")));
        }
    }
    let seal = writer.cleared.borrow()[&revision].clone();
    add(writer, &seal).await
}
