//! Looking at everything that an operation will touch. Nothing here writes, so `plan` does the same.

mod claims;
mod crds;
mod deferred;
mod dry_run;
mod hooks;
mod preserved;
mod subjects;

pub use deferred::recall_deferred;
use job_runner_core::{
    Result,
    api_error::ApiError,
    formats::{manifest::text_at, packed::Packed},
    plan::{
        effects::{
            self, DryRunOutcome, Facts, Intent, Operation, Owner, Role, Subject, Terms, managed, marks,
        },
        guards::Ruling,
    },
    redact,
};
use serde_json::Value;
pub use subjects::id_in_cluster;

use self::subjects::Known;
use crate::{cluster::for_all_sized, run::ReleaseRun};

/// Observes, derives the effects, and judges them.
pub async fn rule(run: &ReleaseRun<'_>, intent: &Intent<'_>) -> Result<Ruling> {
    let facts = run.cancellation().unless_requested(facts(run, intent)).await?;
    let effects = effects::derive(facts, &intent.terms, run.spec());
    Ruling::of(effects, intent.terms.clone(), run.spec(), &run.declared.release())
}

fn packed(mut subject: Subject) -> Subject {
    subject.pack();
    subject
}

async fn facts(run: &ReleaseRun<'_>, intent: &Intent<'_>) -> Result<Facts> {
    let (subjects, known) = subjects::list(run, intent).await?;
    let scaling = preserved::Scaling::of(&subjects);
    let look = async |subject| look(run, intent, &known, &scaling, subject).await.map(packed);
    let mut subjects = for_all_sized(subjects, |it| it.document.size(), look).await?;
    hooks::find_owners(run, &known, &mut subjects).await?;
    let changing_kinds = crds::inspect(run, &intent.terms, &mut subjects).await?;
    let rules = Default::default();
    let foresee = async |subject| {
        dry_run::foresee(run, &intent.terms, &changing_kinds, &rules, subject).await.map(packed)
    };
    let subjects = for_all_sized(subjects, |it| it.document.size(), foresee).await?;
    let mut facts = Facts { subjects, ..Facts::default() };
    claims::add_to(&mut facts, run, &intent.terms).await?;
    Ok(facts)
}

/// Whether it is a hook that helm would replace unseen, with the data in it.
fn must_be_seen(Subject { role, document, .. }: &Subject, terms: &Terms) -> bool {
    let may_be_generated = terms.is_retry && document.is_secret_or_config_map();
    *role == Role::Hook && !terms.is_preview && (document.holds_data() || may_be_generated)
}

/// Reads the live object, and whose it is.
async fn look(
    run: &ReleaseRun<'_>,
    intent: &Intent<'_>,
    known: &Known,
    scaling: &preserved::Scaling,
    mut subject: Subject,
) -> Result<Subject> {
    let Some(address) = subject.address.as_ref().filter(|_| subject.role != Role::IdleHook) else {
        return Ok(subject);
    };
    let is_check = intent.terms.operation == Operation::Correct;
    let mut live: Value = match run.target.get(address).await {
        Ok(Some(live)) => live,
        Ok(None) => return Ok(subject),
        Err(ApiError { code: 400.., .. }) if subject.is_from_untrusted_record => {
            return Ok(Subject {
                is_denied: true,
                owner: Owner::Stranger("an owner that cannot be looked up".into()),
                ..subject
            });
        }
        Err(error) if must_be_seen(&subject, &intent.terms) => return Err(error.into()),
        Err(ApiError { code: 403, .. }) if subject.role != Role::Object || subject.document.is_crd() => {
            return Ok(Subject { is_denied: true, ..subject });
        }
        Err(ApiError { code: 403 | 500.., message, .. }) if is_check => {
            // It may well exist, so it must not count as missing.
            return Ok(Subject {
                dry_run: DryRunOutcome::Unknown(message),
                live: Some(Packed::default()),
                ..subject
            });
        }
        Err(error) => return Err(error.into()),
    };
    redact::register_if_secret(&live);
    subject.was_made_as_hook = marks::was_made_as_hook(&live);
    subject.is_touched = marks::is_touched(&live);
    subject.has_surplus_pods = live["status"]["replicas"].as_u64() > live["spec"]["replicas"].as_u64();
    subject.migrated_managers = migrated_managers(run, &live).await?;
    subject.owner = match intent.taken_over.contains(&subject.id) && subject.role == Role::Dropped {
        true => Owner::Stranger("whatever had it before the failed revision".into()),
        false => {
            Owner::of(&live, &run.declared.release(), || known.is_own(run, intent.past, &subject, &live))
        }
    };
    preserved::inspect(run, intent, scaling, &live, &mut subject).await?;
    // What a manifest once had is taken off the live object, so a foreign one counts only where the server agrees.
    if known.of(&subject).is_some_and(|mention| mention.is_in_untrusted_record) {
        let fields = managed::by_helm(&live);
        subject
            .base
            .iter_mut()
            .chain(&mut subject.others)
            .for_each(|stored| managed::restrict(stored, &fields));
    }
    if matches!(subject.role, Role::Hook | Role::EarlierHook) {
        hooks::inspect(run, intent, known, &live, &mut subject).await;
    }
    marks::remove_bookkeeping(&mut live);
    if let Some(after) = &mut subject.after {
        marks::remove_bookkeeping(after);
    }
    Ok(Subject { live: Some(live.into()), ..subject })
}

/// Server-side apply fails on a custom resource whose managedFields it cannot convert.
async fn migrated_managers(run: &ReleaseRun<'_>, live: &Value) -> Result<Option<Value>> {
    let (mut entries, mut has_changed) = (live["metadata"]["managedFields"].clone(), false);
    for entry in entries.as_array_mut().into_iter().flatten() {
        if entry["apiVersion"] != live["apiVersion"]
            && run.target.resource(text_at(entry, "/apiVersion"), text_at(live, "/kind")).await?.is_none()
        {
            (entry["apiVersion"], has_changed) = (live["apiVersion"].clone(), true);
        }
    }
    Ok(has_changed.then_some(entries))
}
