//! The status of the newest record during an uninstall, in which helm only runs the hooks.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    record::{Record, Revision, Status},
};
use serde_json::Value;

use super::{records, writer::Writer};

/// Gives the newest record the status that helm would, along with another change.
pub(super) async fn mark(
    writer: &Writer<'_>,
    newest: &Revision,
    status: Status,
    also: impl Fn(&mut Value),
) -> Result<()> {
    let description =
        if status == Status::Uninstalled { "Uninstallation complete" } else { "Deletion in progress" };
    let change = async |body: &mut Value| {
        also(body);
        body["info"]["status"] = status.to_string().into();
        body["info"]["description"] = description.into();
        body["info"]["deleted"] = jiff::Timestamp::now().to_string().into();
        Ok(())
    };
    // An edit passes over a record that has another status than it is told. Helm may have set either of these.
    for found in [writer.uninstall_status.get(), Status::Uninstalled, Status::Uninstalling] {
        if records::edit(writer, &Record { status: found, ..newest.record.clone() }, change).await? {
            writer.uninstall_status.set(status);
            return Ok(());
        }
    }
    let message = format!("{} was written by another helm at the same time", writer.run);
    Err(Failure::new(Reason::ReleaseBusy, message, "try again"))
}

/// Whether a step has failed because someone else wrote a record. That must not keep a release from being uninstalled.
pub(super) fn is_rewritten(writer: &Writer<'_>, ended: Result<()>) -> Result<bool> {
    match ended {
        Err(Failure { kind: Kind::Rewritten, message, .. }) => {
            writer
                .run
                .progress()
                .warn(format!("{message}; the objects are deleted without helm, and so without hooks"));
            Ok(true)
        }
        ended => ended.map(|()| false),
    }
}
