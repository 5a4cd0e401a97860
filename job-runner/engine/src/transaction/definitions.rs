//! What we apply ourselves before helm goes on: CRDs, the rest of crds/, and hooks that helm would delete.

use std::time::{Duration, Instant};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::{apis_of, each, text_at},
    plan::{
        effects::{
            Action, DryRunOutcome, Operation, Role, Subject, Terms, crd_safety as safety,
            rejection::{Objection, Rejection, outcome_of},
        },
        guards::{Ruled, Verdict},
    },
};
use serde_json::{Value, json};

use super::{admission::Admitted, preserving, writer::Writer};
use crate::cluster::{Change, for_all};

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether we see to it that the object is as the chart has it.
pub(super) fn is_ours_to_apply(row: &Ruled, operation: Operation) -> bool {
    let is_left_as_found = row.action == Action::Unchanged && row.subject.dry_run != DryRunOutcome::Unchanged;
    match (&row.verdict, row.subject.role) {
        (Verdict::InPlace, _) => true,
        (Verdict::Allow, Role::Definition) => !is_left_as_found,
        // A rollback's objects are still in the schema that they have now.
        (Verdict::Allow, Role::Object) => row.subject.document.is_crd() && operation != Operation::Rollback,
        _ => false,
    }
}

/// By server-side apply, or as helm would where only that takes the object.
async fn write(writer: &Writer<'_>, subject: &Subject, wanted: &Value, terms: &Terms) -> Result<()> {
    let Some(address) = &subject.address else { return Ok(()) };
    let Err(error) = writer.try_write(address, Change::Apply(wanted)).await? else { return Ok(()) };
    let may_fall_back = !subject.is_server_side || subject.may_fall_back_to_client_side(terms);
    let line = match outcome_of(&error) {
        DryRunOutcome::Rejected(Rejection { objection: Objection::Schema, line }) if may_fall_back => line,
        _ => return Err(error.of_write().within(&subject.document)),
    };
    let document = &subject.document;
    writer.run.progress().warn(format!(
        "{document} does not fit its schema, and the API server drops what it does not know: {line}"
    ));
    let change = if subject.live.is_some() { Change::Merge(wanted) } else { Change::Create(wanted) };
    writer.write_to(subject, change).await.map(drop)
}

/// Applies them, and waits until the cluster serves every kind.
pub(super) async fn apply(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    let operation = admitted.terms().operation;
    let rows: Vec<_> = admitted.rows().iter().filter(|row| is_ours_to_apply(row, operation)).collect();
    let changed = rows.iter().copied().filter(|row| row.action != Action::Unchanged);
    let apply = async |row: &Ruled| {
        retire_versions(writer, &row.subject, admitted.terms()).await?;
        let wanted = preserving::prepare_to_apply(writer, row).await?;
        write(writer, &row.subject, &wanted, admitted.terms()).await
    };
    // The rest of crds/ may belong in a namespace that comes with it.
    let (holders, rest): (Vec<_>, Vec<_>) =
        changed.partition(|row| row.subject.document.holds_other_objects());
    for_all(holders, apply).await?;
    for_all(rest, apply).await?;
    let crds = rows.iter().map(|row| &row.subject).filter(|subject| subject.document.is_crd());
    // An earlier run may have given up waiting for one that is unchanged now.
    let crds: Vec<_> = crds.collect();
    if crds.is_empty() {
        return Ok(());
    }
    let applied = writer.run.report().crds_applied.max(crds.len());
    writer.run.report().crds_applied = applied;
    await_apis(writer, &crds.iter().flat_map(|crd| apis_of(&crd.wanted)).collect::<Vec<_>>()).await
}

/// Discovery lists a kind only once its CRD is Established, and discovery is what helm asks.
async fn await_apis(writer: &Writer<'_>, wanted: &[String]) -> Result<()> {
    let (run, started) = (writer.run, Instant::now());
    loop {
        run.target.forget_resources();
        let served = run.target.served_apis().await?;
        let Some(missing) = wanted.iter().find(|api| !served.contains(api)) else { return Ok(()) };
        if started.elapsed() > ESTABLISH_TIMEOUT.min(run.spec().step_timeout()) {
            let hint = "`kubectl describe crd` shows why, such as a name that another CRD uses";
            return Err(Failure::new(
                Reason::NotReady,
                format!("the CRD of {missing} was not Established in time"),
                hint,
            ));
        }
        run.cancellation().pause((started.elapsed() / 4).max(Duration::from_millis(10))).await?;
    }
}

/// The API server keeps a stored version until its objects are rewritten in another, so do that first.
async fn retire_versions(writer: &Writer<'_>, crd: &Subject, terms: &Terms) -> Result<()> {
    let (Some(live), Some(storage)) = (&crd.live, safety::storage_version(&crd.wanted)) else {
        return Ok(());
    };
    let dropped = safety::dropped_versions(live, &crd.wanted);
    if dropped.is_empty() {
        return Ok(());
    }
    let mut interim = crd.wanted.clone();
    let old = dropped.iter().filter_map(|name| safety::version(live, name)).cloned().map(|mut version| {
        version["storage"] = false.into();
        version
    });
    interim["spec"]["versions"] = each(&crd.wanted["spec"]["versions"]).cloned().chain(old).collect();
    write(writer, crd, &interim, terms).await?;
    await_apis(writer, &apis_of(&interim)).await?;
    let version = text_at(storage, "/name");
    for instance in writer
        .run
        .target
        .list_metadata(&safety::instances(&interim, version, None), Default::default())
        .await?
    {
        let address = safety::instances(&interim, version, instance.namespace.as_deref())
            .object(&instance.name.unwrap_or_default());
        writer.write(&address, Change::Merge(&json!({}))).await?;
    }
    writer
        .write_to(crd, Change::MergeStatus(&json!({"status": {"storedVersions": [version]}})))
        .await
        .map(drop)
}
