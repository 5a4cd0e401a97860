//! Asking the API server, by dry runs, what becomes of each write.

use std::collections::HashMap;

use job_runner_core::{
    Result,
    address::Address,
    api_error::{ApiError, ApiResult},
    health,
    plan::effects::{
        DryRunOutcome, DryRunScope, Operation, Owner, Role, Subject, Terms, marks,
        rejection::{Objection, Rejection, outcome_of},
    },
    repair::{drift, merge, reset},
};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cluster::{Change, Reader, Rules},
    run::ReleaseRun,
};

/// The groups and kinds whose CRDs an operation creates or changes.
pub type ChangingKinds = HashMap<(String, String), KindChange>;

#[derive(PartialEq)]
pub enum KindChange {
    /// What is immutable in its objects now will still be.
    KeepsTransitionRules,
    Other,
}

/// The outer error is one of reaching the server; the inner is its verdict.
async fn dry_run(cluster: &Reader, address: &Address, change: Change<'_>) -> Result<ApiResult<Value>> {
    match cluster.dry_run(address, change).await {
        Err(error @ ApiError { code: 0 | 401, .. }) => Err(error.into()),
        answer => Ok(answer.map(|mut object| {
            marks::remove_bookkeeping(&mut object);
            object
        })),
    }
}

async fn dry_run_merge(
    cluster: &Reader,
    address: &Address,
    live: &Value,
    to: &Value,
) -> Result<ApiResult<Value>> {
    dry_run(cluster, address, Change::Merge(&merge::patch(live, to))).await
}

fn objection(dry_run: &DryRunOutcome) -> Option<Objection> {
    if let DryRunOutcome::Rejected(rejection) = dry_run { Some(rejection.objection) } else { None }
}

/// Tells apart, for a rejected update, a field that someone added, an immutable field, and an invalid object.
async fn examine(
    cluster: &Reader,
    address: &Address,
    live: &Value,
    error: &ApiError,
    subject: &mut Subject,
) -> Result<()> {
    subject.dry_run = outcome_of(error);
    let found = objection(&subject.dry_run).filter(|_| error.code == 422);
    if found == Some(Objection::Invalid) && !subject.document.holds_other_objects() {
        let merge_into = |live| merge::three_way(live, &subject.previous(), &subject.wanted, subject.lists());
        let fields: Vec<_> = error.causes.iter().map(|cause| cause.field.as_str()).collect();
        let candidates =
            reset::candidates(live, &merge_into(live), &subject.wanted, &fields, subject.lists());
        for reset in &candidates {
            if dry_run_merge(cluster, address, live, &reset.object).await?.is_ok()
                && let Ok(after) = dry_run_merge(cluster, address, live, &merge_into(&reset.object)).await?
            {
                (subject.dry_run, subject.after, subject.reset) =
                    (DryRunOutcome::Changed, Some(after.into()), Some(reset.clone()));
                return Ok(());
            }
        }
    }
    // The server validates a new object before it finds that the name is taken.
    if matches!(found, Some(Objection::Invalid | Objection::Immutable))
        && let Err(as_new) = dry_run(cluster, address, Change::Create(&subject.wanted)).await?
    {
        match (&mut subject.dry_run, outcome_of(&as_new)) {
            (DryRunOutcome::Rejected(rejection), _) if as_new.code == 409 => {
                rejection.objection = Objection::Immutable
            }
            (dry_run, invalid) if objection(&invalid) == Some(Objection::Invalid) => *dry_run = invalid,
            _ => {}
        }
    }
    Ok(())
}

/// Whether someone has written the object since it was read, which a dry run shows as well.
async fn has_changed(cluster: &Reader, address: &Address, read: &Value) -> Result<bool> {
    let mut now = cluster.get::<Value>(address).await?.unwrap_or_default();
    marks::remove_bookkeeping(&mut now);
    Ok(now != *read)
}

async fn of_update(
    cluster: &Reader,
    terms: &Terms,
    address: &Address,
    live: &Value,
    may_ask: bool,
    subject: &mut Subject,
) -> Result<()> {
    let merged = merge::three_way(live, &subject.previous(), &subject.wanted, subject.lists());
    // Server-side apply replaces some maps whole, and so may also undo what others have added.
    let seems_unchanged = merged == *live && !(subject.is_server_side && subject.is_touched && may_ask);
    // Helm sends these unchanged too, and a webhook may now alter them. That matters only to a plan's reader.
    let is_always_sent = subject.role == Role::Object
        && !subject.document.is_crd()
        && (subject.is_server_side || subject.lists() == merge::Lists::Whole);
    let is_sent_anyway =
        is_always_sent && may_ask && terms.is_preview && terms.operation != Operation::Correct;
    if seems_unchanged && !is_sent_anyway {
        subject.dry_run = DryRunOutcome::Unchanged;
        return Ok(());
    }
    let mut answer = match (may_ask, subject.is_server_side && subject.migrated_managers.is_none()) {
        (false, _) => Ok(merged.clone()),
        (true, false) => dry_run_merge(cluster, address, live, &merged).await?,
        (true, true) => dry_run(cluster, address, Change::Apply(&subject.wanted)).await?,
    };
    // Server-side apply leaves a dropped field that it does not own alone. The writer removes that afterwards.
    if let Some(applied) = answer.as_ref().ok().filter(|_| subject.is_server_side && may_ask) {
        let stripped = merge::without_dropped(applied, &subject.previous(), &subject.wanted, subject.lists());
        if stripped != *applied {
            match dry_run_merge(cluster, address, live, &stripped).await? {
                Err(error) if objection(&outcome_of(&error)) != Some(Objection::Immutable) => {}
                decisive => answer = decisive,
            }
        }
    }
    match answer {
        Ok(after) if seems_unchanged && after != *live && has_changed(cluster, address, live).await? => {
            subject.dry_run = DryRunOutcome::Unchanged
        }
        Ok(after) => {
            subject.dry_run = if after == *live { DryRunOutcome::Unchanged } else { DryRunOutcome::Changed };
            subject.after = Some(after.into());
        }
        Err(_) if seems_unchanged => subject.dry_run = DryRunOutcome::Unchanged,
        Err(error) => {
            subject.after = Some(merged.into());
            examine(cluster, address, live, &error, subject).await?;
        }
    }
    Ok(())
}

async fn of_create_or_update(
    cluster: &Reader,
    terms: &Terms,
    may_ask: bool,
    subject: &mut Subject,
) -> Result<()> {
    let Some(address) = subject.address.clone() else { return Ok(()) };
    let may_ask = may_ask && terms.dry_run_scope != DryRunScope::Nothing;
    if let Some(live) = subject.live.take() {
        let result = of_update(cluster, terms, &address, &live, may_ask, subject).await;
        subject.live = Some(live);
        return result;
    }
    if may_ask && terms.dry_run_scope == DryRunScope::Everything {
        let change = if subject.is_server_side {
            Change::Apply(&subject.wanted)
        } else {
            Change::Create(&subject.wanted)
        };
        subject.dry_run = dry_run(cluster, &address, change)
            .await?
            .err()
            .map_or(DryRunOutcome::Changed, |error| outcome_of(&error));
    }
    Ok(())
}

/// Compares by server-side apply whatever the release uses, as that knows best which fields are the chart's.
async fn of_drift(run: &ReleaseRun<'_>, terms: &Terms, may_ask: bool, subject: &mut Subject) -> Result<()> {
    let ignored = drift::ignored(&run.spec().drift.ignore, &subject.document);
    let removes_itself = health::deletes_itself(&subject.document);
    let Some(ignored) = ignored.filter(|_| subject.live.is_some() || !removes_itself) else {
        subject.dry_run = DryRunOutcome::Unchanged;
        return Ok(());
    };
    for is_server_side in [true, false] {
        subject.is_server_side = is_server_side;
        of_create_or_update(run.target, terms, may_ask, subject).await?;
        if objection(&subject.dry_run) != Some(Objection::Schema) {
            break;
        }
    }
    let (Some(live), Some(after)) = (&subject.live, &subject.after) else { return Ok(()) };
    subject.differences = drift::differences(live, after, &ignored, &mut subject.wanted);
    subject.dry_run = match std::mem::take(&mut subject.dry_run) {
        // With no answer, a difference may be only one of spelling.
        DryRunOutcome::Rejected(Rejection { objection: Objection::Rights | Objection::Schema, line }) => {
            DryRunOutcome::Unknown(line)
        }
        unknown @ DryRunOutcome::Unknown(_) => unknown,
        _ if subject.differences.is_empty() => DryRunOutcome::Unchanged,
        other => other,
    };
    Ok(())
}

/// Sets the dry-run outcome of an object that is to be written. Without `may_ask` it is worked out here.
pub async fn of_write(
    run: &ReleaseRun<'_>,
    terms: &Terms,
    may_ask: bool,
    subject: &mut Subject,
) -> Result<()> {
    match terms.operation {
        Operation::Correct => of_drift(run, terms, may_ask, subject).await,
        _ => {
            of_create_or_update(run.target, terms, may_ask, subject).await?;
            if objection(&subject.dry_run) == Some(Objection::Schema)
                && subject.may_fall_back_to_client_side(terms)
            {
                subject.is_server_side = false;
                of_create_or_update(run.target, terms, may_ask, subject).await?;
            }
            Ok(())
        }
    }
}

/// Helm hides which deletion was forbidden, and by then has deleted the rest.
async fn of_uninstall(run: &ReleaseRun<'_>, rules: &OnceCell<Rules>, subject: &mut Subject) -> Result<()> {
    let (cluster, document) = (run.target, &subject.document);
    let stays = document.holds_other_objects() || document.is_kept() || subject.owner != Owner::Own;
    // One question answers for most objects. Where it does not, the server has the word.
    let is_allowed = async || {
        let Ok(Some(resource)) = cluster.resource(document.api_version(), document.kind()).await else {
            return false;
        };
        subject.id.namespace == run.namespace()
            && rules.get_or_init(|| cluster.rules_in(run.namespace())).await.allow(
                "delete",
                document.group(),
                &resource.plural,
            )
    };
    if let Some(address) = subject.address.as_ref().filter(|_| !stays)
        && !is_allowed().await
        && let Err(error) = dry_run(cluster, address, Change::delete(None)).await?
        && error.is_about_rights()
    {
        subject.dry_run =
            DryRunOutcome::Rejected(Rejection { objection: Objection::Rights, line: error.message });
    }
    Ok(())
}

/// For all but CRDs. No dry run decides about a hook: each is made at its own time, among others that come and go.
pub async fn foresee(
    run: &ReleaseRun<'_>,
    terms: &Terms,
    changing: &ChangingKinds,
    rules: &OnceCell<Rules>,
    mut subject: Subject,
) -> Result<Subject> {
    let document = &subject.document;
    // The server would judge it by a schema that is about to be replaced. A check does so until that is corrected.
    let change = changing.get(&(document.group().into(), document.kind().into()));
    let awaits_crd = change.is_some() && (terms.operation != Operation::Correct || subject.address.is_none());
    let is_unserved = subject.address.is_none() && !document.name().is_empty() && !awaits_crd;
    match subject.role {
        _ if matches!(subject.dry_run, DryRunOutcome::Unknown(_)) => {}
        Role::Dropped if terms.operation == Operation::Uninstall && !terms.is_preview => {
            of_uninstall(run, rules, &mut subject).await?
        }
        _ if document.is_crd() || subject.is_denied => {}
        Role::Object | Role::Definition => {
            if is_unserved && terms.dry_run_scope != DryRunScope::Nothing {
                let line =
                    format!("the cluster does not serve {} in {}", document.kind(), document.api_version());
                subject.dry_run = DryRunOutcome::Rejected(Rejection { objection: Objection::Unserved, line });
            }
            if awaits_crd && change == Some(&KindChange::KeepsTransitionRules) && subject.live.is_some() {
                let mut as_things_are = subject.clone();
                of_write(run, terms, true, &mut as_things_are).await?;
                if objection(&as_things_are.dry_run) == Some(Objection::Immutable) {
                    return Ok(as_things_are);
                }
            }
            of_write(run, terms, !awaits_crd, &mut subject).await?;
        }
        Role::Hook
            if terms.is_preview
                && let Some(address) = &subject.address =>
        {
            let _only_for_warnings = dry_run(run.target, address, Change::Create(&subject.wanted)).await?;
        }
        _ => {}
    }
    let is_staying = matches!(subject.role, Role::Object | Role::Definition | Role::Hook);
    if let Some(address) = subject.address.as_ref().filter(|_| is_staying) {
        subject.server_warnings = run.target.take_warnings(address);
    }
    Ok(subject)
}
