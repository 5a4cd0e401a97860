//! The writes that need no helm: putting drifted objects back, and exports.

use job_runner_core::{
    Result,
    plan::{
        effects::{Action, Operation, Subject},
        guards::{Ruled, Verdict},
    },
    repair::merge,
};

use super::{
    admission::{self, Admitted},
    definitions, preparation, preserving, retain,
    writer::Writer,
};
use crate::{
    cluster::{Change, for_all},
    planning::correction::Correction,
};

/// Puts drifted objects back, with no new revision.
pub(super) async fn correct(writer: &Writer<'_>, correction: &Correction) -> Result<Admitted> {
    let run = writer.run;
    let ruled = admission::admit(writer, &correction.intent()).await?;
    let admitted = &ruled;
    if correction.must_be_whole {
        admitted.require_correctable(&run.declared.release())?;
    }
    writer.warn_of(admitted);
    retain::retain(writer, admitted).await?;
    definitions::apply(writer, admitted).await?;
    preparation::mark_objects(writer, admitted).await?;
    preparation::without_pauses(writer, admitted).await?;
    let put_back = async |row: &Ruled| {
        let Subject { document, wanted, live, is_server_side, .. } = &row.subject.for_one_step();
        // Its kind may have come back just now.
        let Some(address) = run.target.address_of(document, run.namespace()).await? else { return Ok(()) };
        let to_apply;
        let patch;
        let change = match live.as_deref().filter(|_| row.action == Action::Update) {
            _ if *is_server_side => {
                to_apply = preserving::prepare_to_apply(writer, row).await?;
                Change::Apply(&to_apply)
            }
            None => Change::Create(wanted),
            Some(live) => {
                let live = row.subject.reset.as_ref().map_or(live, |reset| &reset.object);
                patch = merge::patch(live, &merge::three_way(live, &[], wanted, row.subject.lists()));
                Change::Merge(&patch)
            }
        };
        writer.write(&address, change).await.map(drop).map_err(|failure| failure.within(document))
    };
    let is_drifted =
        |row: &&Ruled| row.is_correctable() && !definitions::is_ours_to_apply(row, Operation::Correct);
    let (namespaces, rest): (Vec<_>, Vec<_>) =
        admitted.rows().iter().filter(is_drifted).partition(|row| row.subject.document.is_namespace());
    for_all(namespaces, put_back).await?;
    for_all(rest, put_back).await?;
    Ok(ruled)
}

/// Writes and deletes exports, which are at home.
pub(super) async fn write_export(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    for Ruled { action, subject, .. } in admitted.rows().iter().filter(|row| row.verdict == Verdict::Allow) {
        let change = match action {
            Action::Unchanged => continue,
            Action::Create => Change::Create(&subject.wanted),
            Action::Update | Action::Replace => Change::Replace(&subject.wanted),
            Action::Delete => Change::delete(subject.uid()),
        };
        if let Some(address) = &subject.address {
            writer.try_write_in(writer.run.home, address, change).await??;
        }
    }
    Ok(())
}
