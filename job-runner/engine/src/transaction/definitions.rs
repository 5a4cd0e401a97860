//! What we apply ourselves before helm goes on: CRDs, the rest of crds/, and hooks that helm would delete.

use std::time::{Duration, Instant};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::apis_of,
    plan::{
        effects::{Action, DryRunOutcome, Operation, Role},
        guards::{Ruled, Verdict},
    },
};

use super::{admission::Admitted, preserving, server_side, stored_versions, writer::Writer};
use crate::cluster::for_all_sized;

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

/// Applies them, and waits until each API server serves every kind.
pub(super) async fn apply(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    let operation = admitted.terms().operation;
    let rows: Vec<_> = admitted.rows().iter().filter(|row| is_ours_to_apply(row, operation)).collect();
    let changed = rows.iter().copied().filter(|row| row.action != Action::Unchanged);
    let apply = async |row: &Ruled| {
        let subject = &row.subject.for_one_step();
        stored_versions::retire(writer, subject, admitted.terms()).await?;
        let wanted = preserving::prepare_to_apply(writer, row).await?;
        server_side::write(writer, subject, &wanted, admitted.terms()).await
    };
    // The rest of crds/ may belong in a namespace that comes with it.
    let (holders, rest): (Vec<_>, Vec<_>) =
        changed.partition(|row| row.subject.document.holds_other_objects());
    for rows in [holders, rest] {
        for_all_sized(rows, |row| row.subject.document.size(), apply).await?;
    }
    let crds = rows.iter().map(|row| &row.subject).filter(|subject| subject.document.is_crd());
    // An earlier run may have given up waiting for one that is unchanged now.
    let crds: Vec<_> = crds.collect();
    if crds.is_empty() {
        return Ok(());
    }
    let applied = writer.run.report().crds_applied.max(crds.len());
    writer.run.report().crds_applied = applied;
    await_apis(writer, &crds.iter().flat_map(|crd| apis_of(&crd.wanted.read())).collect::<Vec<_>>()).await?;
    let written = rows.iter().filter(|row| row.action != Action::Unchanged && row.subject.document.is_crd());
    let addresses = Vec::from_iter(written.filter_map(|row| row.subject.address.as_ref()));
    let everywhere = writer.run.target.await_crds_everywhere(&addresses, time_limit(writer));
    writer.run.cancellation().unless_requested(async { Ok(everywhere.await?) }).await
}

fn time_limit(writer: &Writer<'_>) -> Duration {
    ESTABLISH_TIMEOUT.min(writer.run.spec().step_timeout())
}

/// Discovery lists a kind only once its CRD is Established, and discovery is what helm asks.
async fn await_apis(writer: &Writer<'_>, wanted: &[String]) -> Result<()> {
    let (run, started) = (writer.run, Instant::now());
    loop {
        run.target.forget_resources();
        let served = run.target.served_apis().await?;
        let Some(missing) = wanted.iter().find(|api| !served.contains(api)) else { return Ok(()) };
        if started.elapsed() > time_limit(writer) {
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
