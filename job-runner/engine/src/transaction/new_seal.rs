//! Sealing the revision that helm has just written.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    formats::{
        digest,
        manifest::{self, Document},
    },
    record::{HookEntry, is_local},
};
use serde_json::Value;

use super::{admission::Admitted, record_watch, records, seals, writer::Writer};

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
    digest::of(object.to_string())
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

/// A tenant may have been quicker than this, so it must hold
/// what was judged; a hook that does not is taken out.
pub(super) async fn seal_new(writer: &Writer<'_>, revision: u32, admitted: &Admitted) -> Result<()> {
    let run = writer.run;
    let Some(record_trust) = &run.record_trust else { return Ok(()) };
    let history = run.history().await?;
    let Some(record) = history.records.iter().find(|record| record.revision == revision) else {
        return Ok(());
    };
    let body = history.body_of(run.target, record).await?;
    let given =
        Given { namespace: run.namespace(), digests: admitted.documents(true).map(fingerprint).collect() };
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
            return Err(record_watch::rewritten(run, format!("revision {revision}")));
        }
    }
    let seal = writer.cleared.borrow()[&revision].clone();
    seals::add(writer, &seal).await
}
