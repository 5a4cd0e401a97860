//! Applying one object without helm.

use job_runner_core::{
    Result,
    plan::effects::{
        DryRunOutcome, Subject, Terms,
        rejection::{Objection, Rejection, outcome_of},
    },
};
use serde_json::Value;

use super::writer::Writer;
use crate::cluster::Change;

/// By server-side apply, or as helm would where only that takes the object.
pub(super) async fn write(
    writer: &Writer<'_>,
    subject: &Subject,
    wanted: &Value,
    terms: &Terms,
) -> Result<()> {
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
