//! Failures of helm that pass by themselves: a quota's conflict, a wait that ended on an outdated view, and a webhook of
//! the release that is not up yet.

use std::time::{Duration, Instant};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    api_error::is_quota_conflict,
    formats::manifest::{each, text_at},
    plan::{
        effects::{Action, Role, Subject},
        guards::Verdict,
    },
};

use super::{admission::Admitted, writer::Writer};
use crate::{
    cluster::{Change, for_all},
    helm,
};

const POLL: Duration = Duration::from_millis(500);

/// What the API server says when it cannot call one of the release's own webhooks.
pub(super) fn own_webhook_errors(admitted: &Admitted) -> Vec<String> {
    let mut errors = Vec::new();
    for document in
        admitted.rows().iter().filter(|row| !row.subject.wanted.is_null()).map(|row| &row.subject.document)
    {
        let object = &*document.read();
        if document.group() == "admissionregistration.k8s.io" {
            errors.extend(
                each(&object["webhooks"])
                    .map(|it| format!("failed calling webhook \"{}\"", text_at(it, "/name"))),
            );
        } else if document.is_crd() && object["spec"]["conversion"]["strategy"] == "Webhook" {
            errors.push(format!("conversion webhook for {}/", text_at(object, "/spec/group")));
        }
    }
    errors
}

/// The subjects that such a webhook still keeps out, each with the server's words.
async fn kept_out<'a>(
    writer: &Writer<'_>,
    subjects: Vec<&'a Subject>,
    errors: &[String],
) -> Result<Vec<(&'a Subject, String)>> {
    let (run, cluster) = (writer.run, writer.run.target);
    let ask = async |subject: &'a Subject| {
        // Its kind may have come with this run.
        let Some(address) = cluster.address_of(&subject.document, run.namespace()).await? else {
            return Ok(None);
        };
        let refusal =
            cluster.dry_run(&address, Change::Apply(&subject.wanted)).await.err().map(|error| error.message);
        Result::<_>::Ok(
            refusal
                .filter(|message| errors.iter().any(|error| message.contains(error)))
                .map(|it| (subject, it)),
        )
    };
    Ok(for_all(subjects, ask).await?.into_iter().flatten().collect())
}

/// Helm may have stopped before an object that the webhook needs, such as its certificate's issuer. The next helm
/// adopts what is made here, and reports what cannot be.
async fn create_the_rest(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    let run = writer.run;
    for Subject { document, wanted, is_server_side, .. } in
        admitted.rows().iter().filter(|row| row.is(Role::Object, Action::Create)).map(|row| &row.subject)
    {
        if let Some(address) = run.target.address_of(document, run.namespace()).await?
            && run.target.get_metadata(&address).await?.is_none()
        {
            let _ = writer
                .try_write(
                    &address,
                    if *is_server_side { Change::Apply(wanted) } else { Change::Create(wanted) },
                )
                .await?;
        }
    }
    Ok(())
}

/// Returns once helm is worth running again. Otherwise gives the failure back.
pub(super) async fn outwait(
    writer: &Writer<'_>,
    admitted: &Admitted,
    failure: Failure,
    helms_error: &str,
    deadline: Instant,
) -> Result<()> {
    let run = writer.run;
    let errors = own_webhook_errors(admitted);
    if is_quota_conflict(helms_error) {
        run.progress().note("a ResourceQuota was being updated at the same moment; trying again");
        return Ok(());
    }
    if failure.reason == Reason::NotReady && helm::left_wait_early(helms_error) {
        run.progress().note("helm's wait ended on an API server's outdated view; trying again");
        return Ok(());
    }
    if !errors.iter().any(|error| helms_error.contains(error)) {
        return Err(failure);
    }
    run.progress().note("the release's own webhook is not up yet; helm runs again once it is");
    // No object may come before a hook that has yet to succeed.
    if failure.reason != Reason::HookFailed {
        create_the_rest(writer, admitted).await?;
    }
    let rows =
        admitted.rows().iter().filter(|row| row.verdict == Verdict::Allow && row.action != Action::Unchanged);
    let mut waiting: Vec<_> =
        rows.map(|row| &row.subject).filter(|it| matches!(it.role, Role::Object | Role::Hook)).collect();
    loop {
        run.cancellation().pause(POLL).await?;
        let still_out = kept_out(writer, waiting, &errors).await?;
        let Some((first, said)) = still_out.first() else {
            run.progress().stop_waiting();
            return Ok(());
        };
        if Instant::now() > deadline {
            let hint = "correct what keeps the webhook down and apply again, or raise `timeout` (--timeout) if it is only slow";
            let message = format!("the release's own webhook still keeps {} out: {said}", first.document);
            return Err(Failure::new(Reason::NotReady, message, hint));
        }
        run.progress().waiting(format!("waiting for the webhook that admits {}", first.document));
        waiting = still_out.into_iter().map(|(subject, _)| subject).collect();
    }
}
