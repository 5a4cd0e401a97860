//! The helm that installs or upgrades, and our own writes between its render and its apply.

use std::{cell::OnceCell, time::Instant};
use tokio_util::sync::CancellationToken;

use helm_job_api::{
    Reason,
    names::{INPUTS_LABEL, SECRET_PATHS_LABEL, SECRET_VALUES_LABEL, UNFINISHED_LABEL},
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::manifest::Document,
    plan::{
        effects::{Action, Operation, Role, Terms},
        guards::Judged,
    },
    record::{History, LabelChanges, Past},
};
use tokio::{process::Command, sync::Notify};

use super::{
    Writer, definitions, lease, preparation,
    preserving::{self, Use},
    record_watch::{self, Reads, RecordWatch},
    records::{self, Amendments},
    retain, seals, transient_retry, verification, waiting,
};
use crate::{
    cluster::Change,
    helm::{self, bridge::Intercepted, tuning::DiscoveryCache},
    render::{LiveRender, parse_rendered},
};

/// What one run of helm starts from.
pub struct Attempt<'a, 'run> {
    pub render: &'a LiveRender<'run>,
    pub terms: &'a Terms,
    pub history: &'a History,
    pub past: &'a Past,
    pub labels: &'a LabelChanges<'a>,
    /// For a passing failure to pass.
    pub deadline: Instant,
    /// Taken in place of what helm renders now. A chart may generate its webhook's certificate, so a second try must
    /// apply what the first did.
    pub repeated: Option<&'a str>,
}

/// How one run of helm ended.
pub enum Pass {
    Written,
    /// Helm was stopped before it wrote. It must render again, without these hooks.
    Again {
        skipping: Vec<Document>,
    },
    /// Its revision failed for a cause that has passed.
    FailedInPassing {
        failure: Failure,
        rendered: String,
    },
}

async fn command(
    writer: &Writer<'_>,
    render: &LiveRender<'_>,
    terms: &Terms,
    history: &History,
    labels: &LabelChanges<'_>,
) -> Result<Command> {
    let (spec, is_upgrade) = (writer.run.spec(), terms.operation == Operation::Upgrade);
    let max_history = format!("--history-max={}", spec.max_history());
    let verb: &[&str] =
        if is_upgrade { &["upgrade", "--reset-values", &max_history] } else { &["install", "--replace"] };
    let mut command = writer.revision_command(verb, terms.is_server_side).await?;
    render.inputs.add_chart(&mut command);
    // The API server validates every object anyway; helm's check only downloads the whole OpenAPI schema.
    command.args(["--skip-crds", "--hide-notes", "--disable-openapi-validation"]);
    command.args(spec.adopt.then_some("--take-ownership"));
    command.args(
        Some(&spec.release.description)
            .filter(|text| !text.is_empty())
            .map(|text| format!("--description={text}")),
    );
    let inherited = |key| is_upgrade && history.last().is_some_and(|record| record.label(key).is_some());
    let secret_paths = render.inputs.values.secret_paths();
    let has_secrets = secret_paths.as_ref().map(|_| "true".into());
    let revision = Some((history.revision() + 1).to_string());
    let of_revision = [
        (&INPUTS_LABEL, &None),
        (&SECRET_VALUES_LABEL, &has_secrets),
        (&SECRET_PATHS_LABEL, &secret_paths),
        (&UNFINISHED_LABEL, &revision),
    ];
    for (key, value) in labels.iter().chain(of_revision) {
        command.args(
            value
                .as_deref()
                .or(inherited(key).then_some("null"))
                .map(|value| format!("--labels={key}={value}")),
        );
    }
    Ok(command)
}

/// Makes sure of the release's namespace, and of its Lease if there was no namespace to hold one.
async fn provide_namespace(writer: &Writer<'_>, history: &History, judged: &Judged) -> Result<()> {
    let (run, address) = (writer.run, Address::namespace(writer.run.namespace()));
    let own = judged.rows().iter().find(|row| {
        row.subject.address.as_ref() == Some(&address)
            && matches!(row.subject.role, Role::Object | Role::Definition | Role::Hook)
    });
    let is_first = history.last().is_none() && !lease::is_held(writer);
    if let Some(row) = own.filter(|row| row.subject.role == Role::Object && row.action != Action::Unchanged) {
        // Helm stores the record before it applies anything, and refuses a namespace that is not marked.
        writer.write(&address, Change::Apply(&row.subject.wanted)).await?;
    } else if is_first && (run.spec().release.create_namespace || own.is_some()) {
        writer.create_namespace().await?;
    } else if is_first && let Ok(None) = run.target.get_metadata(&address).await {
        let hint = "create it, or set release.createNamespace: true (--create-namespace)";
        return Err(
            Failure::invalid(format!("namespace `{}` does not exist", run.namespace()), hint).retryable(true)
        );
    }
    if !is_first {
        return Ok(());
    }
    // Another run may have come first.
    lease::acquire(writer).await?;
    if run.history().await?.last() == history.last() {
        return Ok(());
    }
    Err(Failure::new(
        Reason::ReleaseBusy,
        format!("{run} was written by another run at the same time"),
        "try again",
    ))
}

/// The release's namespace, its Lease, and the CRDs.
pub async fn deploy_definitions(writer: &Writer<'_>, history: &History, judged: &Judged) -> Result<()> {
    provide_namespace(writer, history, judged).await?;
    definitions::apply(writer, judged).await
}

/// Keeps the other releases of this command off the objects that this one is about to create.
fn reserve(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    let new: Vec<_> = judged.rows().iter().filter(|row| row.is(Role::Object, Action::Create)).collect();
    let ids: Vec<_> = new.iter().map(|row| &row.subject.id).collect();
    writer.run.target.reservations.reserve(&ids, &writer.holder).map_err(|(index, rival)| {
        let message = format!(
            "{} belongs to release `{rival}`, which is being applied beside this one",
            new[index].subject.document
        );
        Failure::new(
            Reason::OwnedByOther,
            message,
            "leave it out of one of the two, or order them with dependsOn",
        )
    })
}

/// Readies the cluster for helm. `Some` if helm must start again, as it has read a record or chart that had to change.
async fn admit(
    writer: &Writer<'_>,
    render: &LiveRender<'_>,
    history: &History,
    past: &Past,
    judged: &Judged,
) -> Result<Option<Pass>> {
    writer.warn_of(judged);
    reserve(writer, judged)?;
    deploy_definitions(writer, history, judged).await?;
    let amendments = Amendments { unlisted: retain::retain(writer, judged).await?, ..Amendments::default() };
    let is_amended = match &past.base {
        Some(base) => records::amend(writer, base, judged, amendments).await?,
        None => false,
    };
    // Helm 4 takes its hooks from us.
    let is_v4 = writer.run.workspace.helm.is_v4().await?;
    let skipped =
        judged.rows().iter().filter(|row| row.is_skipped_hook() && !is_v4).map(|row| &row.subject.document);
    let skipping: Vec<_> = skipped.filter(|hook| !render.has_skipped(hook)).cloned().collect();
    if is_amended || !skipping.is_empty() {
        return Ok(Some(Pass::Again { skipping }));
    }
    preparation::prepare(writer, judged).await?;
    preserving::prepare(writer, judged).await?;
    lease::announce(writer, history.revision() + 1, false).await?;
    Ok(None)
}

/// Runs helm once. `judge` is given what it renders, and gives `None` if that cannot be the final render.
pub async fn deploy(
    writer: &Writer<'_>,
    Attempt { render, terms, history, past, labels, deadline, repeated }: Attempt<'_, '_>,
    judge: impl AsyncFnOnce(Vec<Document>) -> Result<Option<Judged>>,
) -> Result<Pass> {
    let (run, stop, admitted) = (writer.run, CancellationToken::new(), OnceCell::new());
    let helm = run.workspace.helm.until(stop.clone());
    let is_v4 = helm.is_v4().await?;
    let (mut rendered, mut command) = (String::new(), command(writer, render, terms, history, labels).await?);
    let discovery = DiscoveryCache::for_command(&mut command)?;
    let hooks_are_due = Notify::new();
    let post_render = async |stream: String| {
        rendered = repeated.map_or(stream, String::from);
        let Some(judged) = judge(parse_rendered(&rendered).map_err(Err)?).await.map_err(Err)? else {
            return Err(Ok(Pass::Again { skipping: Vec::new() }));
        };
        if let Some(again) = admit(writer, render, history, past, &judged).await.map_err(Err)? {
            return Err(Ok(again));
        }
        if judged.rows().iter().any(|row| row.subject.document.is_crd()) {
            discovery.clear().map_err(|error| Err(error.into()))?;
        }
        // Helm 3 does not show us its hooks, and our own render may lack one.
        if !is_v4 || judged.rows().iter().any(|row| row.subject.role == Role::Hook) {
            hooks_are_due.notify_one();
        }
        let judged = admitted.get_or_init(|| judged);
        Ok(preserving::manifest(writer, judged, judged.documents(is_v4), Use::Apply))
    };
    let record_watch = match &past.base {
        Some(base) => {
            record_watch::clear(writer, base);
            RecordWatch::begin(writer, Reads::DeployedOrNewest).await?
        }
        None => None,
    };
    // Helm has read the records by the time that it has rendered, and from then on writes them itself.
    let until_admitted = async {
        let failure = RecordWatch::keep(record_watch).await;
        match admitted.get() {
            Some(_) => std::future::pending().await,
            None => failure,
        }
    };
    let mut given_up = None;
    let oversee = async {
        given_up = Some(waiting::oversee(run, &admitted, history.revision() + 1).await);
        stop.cancel();
        std::future::pending().await
    };
    let collect_hook_logs = async {
        hooks_are_due.notified().await;
        writer.hook_logs.collect(run).await
    };
    let ended = tokio::select! {
        biased;
        failure = until_admitted => Err(failure),
        ended = helm.run_intercepted(command, helm::backstop(run.spec().step_timeout()), post_render) => ended,
        never = oversee => never,
        never = collect_hook_logs => never,
    };
    run.progress().stop_waiting();
    // The next helm has to find the record as it was amended.
    if !matches!(ended, Ok((_, Intercepted::Withheld(Ok(Pass::Again { .. }))))) {
        preserving::restore_records(writer, &Vec::from_iter(past.revisions()), admitted.get()).await;
    }
    if let Some(judged) = admitted.get()
        && let Err(failure) = seals::seal_new(writer, history.revision() + 1, judged).await
    {
        run.progress().warn(format!("later runs may not act on the new revision: {}", failure.message));
    }
    let failure = match (ended, admitted.get()) {
        (Ok((finished, Intercepted::Returned)), Some(judged)) if finished.succeeded() => {
            writer.has_changed.set(true);
            run.report_revision(history.revision() + 1);
            let remarks = finished.stderr.lines().filter(|line| !line.trim().is_empty());
            remarks.take(20).for_each(|line| run.progress().note(format!("helm: {line}")));
            verification::verify(writer, judged).await?;
            return waiting::await_health_checks(writer, judged.documents(false))
                .await
                .map(|()| Pass::Written);
        }
        (Ok((_, Intercepted::Withheld(outcome))), _) => return outcome,
        (Ok((finished, intercepted)), _) => given_up
            .unwrap_or_else(|| helm::classify(&finished, matches!(intercepted, Intercepted::Returned))),
        (Err(failure), _) => failure,
    };
    if failure.reason == Reason::ReleaseBusy {
        // Helm found another writer, so an unfinished record is not ours.
        lease::set_announced(writer, None);
    } else if admitted.get().is_some()
        && !run.history().await.is_ok_and(|after| after.revision() == history.revision())
    {
        writer.has_changed.set(true);
    }
    match admitted.get() {
        Some(judged) => transient_retry::outwait(writer, judged, failure.clone(), deadline)
            .await
            .map(|()| Pass::FailedInPassing { failure, rendered }),
        None => Err(failure),
    }
}
