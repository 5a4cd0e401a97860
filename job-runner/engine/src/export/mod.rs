//! A release's export: a Secret that lives as long as the release.

mod meter;
mod owner;
mod template;

use std::time::Instant;

use base64::prelude::*;
use helm_job_api::{
    Reason,
    names::{EXPORT_LABEL, EXPORTED_RELEASE_ANNOTATION},
    source::DataKind,
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::manifest::{Document, set_metadata},
    limits,
    plan::{
        effects::{self, Action, DryRunOutcome, Facts, Operation, Owner, Role, Subject, Terms, marks},
        guards::{Ruled, Ruling, Verdict},
    },
    redact,
};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use self::template::{Evaluated, Lookups};
use crate::{
    input::{DataRef, data_of, remote_key},
    run::ReleaseRun,
};

const MOST_LOOKUPS: usize = 1000;

fn failed(message: impl Into<String>, hint: &str) -> Failure {
    Failure::new(Reason::ExportFailed, message, hint)
}

/// A key of an object that a plan writes, as it will be.
fn planned_key(planned: &[Ruled], object: DataRef, key: &str) -> Option<Vec<u8>> {
    let is_it = |row: &&Ruled| {
        let Subject { document, id, role, .. } = &row.subject;
        let is_written = matches!(role, Role::Object | Role::Hook) && row.verdict == Verdict::Allow;
        is_written
            && document.is(("", &object.kind.to_string()))
            && (&*id.namespace, &*id.name) == (object.namespace, object.name)
    };
    let Ruled { action, subject, .. } =
        planned.iter().find(is_it).filter(|row| row.action != Action::Unchanged)?;
    let after = subject.after.as_ref().filter(|_| *action == Action::Update);
    data_of(after.unwrap_or(&subject.wanted), object.kind).ok()?.remove(key)
}

/// Templates cannot wait, so each lookup that one lacks is fetched and it is run again. `planned` stand in place of
/// the live objects.
async fn evaluate(run: &ReleaseRun<'_>, text: &str, planned: &[Ruled]) -> Result<Value> {
    let (mut lookups, mut time_left) = (Lookups::new(), limits::EXPORT_TIME);
    while lookups.len() <= MOST_LOOKUPS {
        let started = Instant::now();
        let evaluated = template::evaluate(text, run.name(), run.namespace(), &lookups, started + time_left);
        time_left = time_left.saturating_sub(started.elapsed());
        match evaluated.map_err(|cause| {
            failed(cause, "correct the template; it must give a flat YAML map").retryable(false)
        })? {
            Evaluated::Data(data) => {
                return Ok(data
                    .into_iter()
                    .map(|(key, value)| (key, BASE64_STANDARD.encode(value)))
                    .collect());
            }
            Evaluated::Needs(kind, name, key) => {
                let object = DataRef { kind, namespace: run.namespace(), name: &name };
                let value = match run.chart().is_remote() {
                    _ if let Some(value) = planned_key(planned, object, &key) => Ok(value),
                    true => remote_key(run.target, object, &key).await,
                    false => run.workspace.store.key(run.declared, object, &key).await,
                };
                let value = value.map_err(|failure| match failure.reason {
                    Reason::ValuesNotFound => failed(failure.message, &failure.hint),
                    _ => failure,
                })?;
                if kind == DataKind::Secret {
                    redact::register(&value);
                }
                lookups.insert((kind, name, key), value);
            }
        }
    }
    Err(failed(format!("it reads more than the limit of {MOST_LOOKUPS} keys"), "export fewer")
        .retryable(false))
}

fn subject(run: &ReleaseRun<'_>, name: &str, data: &Value) -> Subject {
    let document = Document::new(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}),
    );
    let id = document.id(run.chart().export_namespace());
    Subject {
        address: Some(Address::secret(run.chart().export_namespace(), name)),
        ..Subject::new(document, id, Role::Export)
    }
}

async fn wanted(run: &ReleaseRun<'_>, name: &str, template: &str) -> Result<Subject> {
    let data = evaluate(run, template, &[]).await.map_err(|failure| failure.within("export.template"))?;
    let (mut subject, live) = (
        subject(run, name, &data),
        run.home.get::<Value>(&Address::secret(run.chart().export_namespace(), name)).await?,
    );
    subject.wanted = live.clone().unwrap_or_else(|| subject.document.object()).into();
    set_metadata(&mut subject.wanted, "labels", EXPORT_LABEL, &owner::label(run));
    // The server leaves out an empty map.
    let has_the_data =
        live.as_ref().is_some_and(|live| live["data"] == data || live["data"].is_null() && data == json!({}));
    if !has_the_data {
        subject.wanted["data"] = data;
    }
    let has_annotation = live
        .as_ref()
        .is_some_and(|live| live["metadata"]["annotations"][EXPORTED_RELEASE_ANNOTATION].is_string());
    // The operator knows of renames itself, and a write just for the annotation could need an approval.
    let may_annotate = run.request().is_none() || has_annotation || live.as_ref() != Some(&*subject.wanted);
    if let Some(annotation) = owner::annotation(run).filter(|_| may_annotate) {
        set_metadata(&mut subject.wanted, "annotations", EXPORTED_RELEASE_ANNOTATION, &annotation);
    }
    let Some(live) = live else { return Ok(subject) };
    let label = live["metadata"]["labels"][EXPORT_LABEL].as_str();
    // Kloudlite wrote exports with no mark. One that holds just this data loses nothing by becoming ours.
    let is_unmarked = label.is_none()
        && marks::release_of(&live).is_none()
        && live["metadata"]["ownerReferences"].is_null();
    let is_inherited = run.is_inherited() && is_unmarked && has_the_data;
    if !(is_inherited || owner::is_own(run, &ObjectMeta::deserialize(&live["metadata"]).unwrap_or_default()))
    {
        subject.owner = Owner::Stranger("something else".into());
    }
    subject.dry_run = if *subject.wanted == live { DryRunOutcome::Unchanged } else { DryRunOutcome::Changed };
    Ok(Subject { live: Some(live.into()), after: Some(subject.wanted.clone()), ..subject })
}

async fn judge(run: &ReleaseRun<'_>, wanted: Option<Subject>) -> Result<Ruling> {
    let mut subjects = Vec::from_iter(wanted);
    let labelled = run.secrets_labelled(&owner::selector(run)).await?;
    for found in labelled.into_iter().filter(|found| owner::is_own(run, found)) {
        let (name, live) =
            (found.name.unwrap_or_default(), Some(json!({"metadata": {"uid": found.uid}}).into()));
        if subjects.iter().all(|wanted| wanted.id.name != name) {
            subjects.push(Subject { live, ..subject(run, &name, &json!({})) });
        }
    }
    let terms = Terms { operation: Operation::Export, ..Terms::default() };
    let effects = effects::derive(Facts { subjects, ..Facts::default() }, &terms, run.spec());
    Ruling::of(effects, terms, run.spec(), &run.declared.release()).map_err(|failure| {
        let hint = format!(
            "choose another export.viaSecret, or hand the Secret over with the label {EXPORT_LABEL}={}",
            owner::label(run)
        );
        Failure { hint, ..failure }
    })
}

/// The export as it is declared, and the removal of any other.
pub async fn declared(run: &ReleaseRun<'_>) -> Result<Ruling> {
    let Some(export) = run.chart().complete_export() else {
        if run.chart().export.as_ref().is_some_and(|half| *half != Default::default()) {
            run.progress().warn("export needs both viaSecret and template, and is skipped");
        }
        return removal(run).await;
    };
    judge(run, Some(wanted(run, &export.via_secret, &export.template).await?)).await
}

/// The removal of every export of the release.
pub async fn removal(run: &ReleaseRun<'_>) -> Result<Ruling> {
    judge(run, None).await
}

fn tell_later_plans(run: &ReleaseRun<'_>, data: Option<&Value>, is_certain: bool) {
    if !run.spec().is_suspended() {
        let data = data.and_then(|data| data_of(&json!({"data": data}), DataKind::Secret).ok());
        run.workspace.store.foresee_export(run.chart(), data, is_certain);
    }
}

/// For `plan`: has the releases after this one read the export as it will be once `planned` is written.
pub async fn foresee(run: &ReleaseRun<'_>, planned: &Ruling) {
    if let Some(export) = run.chart().complete_export() {
        tell_later_plans(run, evaluate(run, &export.template, planned.rows()).await.ok().as_ref(), false);
    }
}

/// The same for what [`declared`] has given.
pub fn note_planned(run: &ReleaseRun<'_>, export: &Ruling) {
    for row in export.rows().iter().filter(|row| matches!(row.action, Action::Update | Action::Create)) {
        tell_later_plans(run, Some(&row.subject.wanted["data"]), true);
    }
}
