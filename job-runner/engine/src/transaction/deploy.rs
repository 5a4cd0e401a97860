//! The helm that installs or upgrades, and our own writes between its render and its apply.

use std::{cell::OnceCell, rc::Rc, time::Instant};

use helm_job_api::{
    Reason,
    approval::ApprovalInfo,
    names::{INPUTS_LABEL, READS_NO_SECRET_LABEL, UNFINISHED_LABEL},
    status::Approval,
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::manifest::Document,
    plan::{
        Plan,
        effects::{Action, Intent, Operation, Role},
    },
    record::{History, LabelChanges, label_changes, secret_places},
};
use tokio::{process::Command, sync::Notify};
use tokio_util::sync::CancellationToken;

use super::{
    admission::{self, Admitted},
    amendments::{self, Amendments},
    definitions,
    helm_runs::{self, Route},
    new_seal,
    own_wait::{self, OwnWait},
    pauses, preparation,
    preserving::{self, Use},
    record_watch::{self, Reads, RecordWatch},
    records,
    reservations::Rival,
    retain, transient_retry, verification, waiting,
    writer::Writer,
};
use crate::{
    cluster::Change,
    helm::{self, bridge::Intercepted, tuning::DiscoveryCache},
    planning::revision::NextRevision,
    render::parse_rendered,
};

/// What one run of helm starts from.
pub(super) struct Attempt<'a, 'run> {
    pub writer: &'a Writer<'a>,
    pub plan: &'a Plan,
    pub next: &'a NextRevision<'run>,
    pub history: &'a History,
    pub labels: &'a LabelChanges,
    /// For a passing failure to pass.
    pub deadline: Instant,
    /// Taken in place of what helm renders now. A chart may generate its webhook's certificate, so a second try must
    /// apply what the first did.
    pub repeated: Option<&'a str>,
    pub has_pauses: bool,
}

/// Why helm was stopped before it wrote, and must render again.
pub(super) enum RenderAgain {
    /// Its CRDs are served now, or a record was amended that it had read.
    AsItIs,
    WithoutHooks(Vec<Document>),
    WithPauses,
    After(Rival),
}

enum Interception {
    RenderAgain(RenderAgain),
    Refused(Failure),
}

impl From<Failure> for Interception {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

/// How one run of helm ended.
pub(super) enum Pass {
    Written,
    RenderAgain(RenderAgain),
    /// Its revision failed for a cause that has passed.
    FailedInPassing {
        failure: Failure,
        rendered: String,
    },
}

/// The render that helm was given.
pub(super) struct Given {
    pub admitted: Rc<Admitted>,
    /// What the post-renderers changed, for the inputs label.
    pub effect: Option<String>,
}

/// Takes the Lease in a namespace that has just been made. Another run may have come first.
pub(super) async fn lock_new_namespace(writer: &Writer<'_>, history: &History) -> Result<()> {
    let run = writer.run;
    writer.lease.acquire(run).await?;
    if run.history().await?.last() == history.last() {
        return Ok(());
    }
    Err(Failure::new(
        Reason::ReleaseBusy,
        format!("{run} was written by another run at the same time"),
        "try again",
    ))
}

impl Attempt<'_, '_> {
    async fn command(&self, route: &Route<'_>) -> Result<Command> {
        let Self { writer, next, history, .. } = *self;
        let spec = writer.run.spec();
        let is_upgrade = next.terms.operation == Operation::Upgrade;
        let verb: &[_] = match (is_upgrade, history.last()) {
            (true, _) => &["upgrade", "--reset-values"],
            (false, Some(_)) => &["install", "--replace"],
            (false, None) => &["install"],
        };
        let mut command =
            helm_runs::revision_command(writer, verb, next.terms.is_server_side, route.own_wait.is_some())
                .await?;
        command.args(helm_runs::history_flag(writer, history, is_upgrade).await);
        next.render.inputs.add_chart(&mut command);
        // The API server validates every object anyway; helm's check only downloads the whole OpenAPI schema.
        command.args(["--skip-crds", "--hide-notes", "--disable-openapi-validation"]);
        command.args(spec.adopt.then_some("--take-ownership"));
        if !spec.release.description.is_empty() {
            command.arg(format!("--description={}", spec.release.description));
        }
        let inputs = &next.render.inputs;
        let revision = (history.revision() + 1).to_string();
        let has_subcharts = inputs.chart.files().keys().any(|path| path.starts_with("charts/"));
        let of_run = [
            (INPUTS_LABEL, None),
            (READS_NO_SECRET_LABEL, (has_subcharts && !inputs.may_read_secret()).then(|| revision.clone())),
            (UNFINISHED_LABEL, Some(revision)),
        ];
        let of_revision =
            label_changes(of_run.into_iter().chain(secret_places::labels(inputs.values.secret.node())));
        let approval = writer.run.request().and_then(|request| request.approval.as_ref()).map(Approval::info);
        let of_approval = ApprovalInfo::labels(approval.as_ref(), history.revision() + 1);
        for (key, value) in self.labels.iter().chain(&of_revision).chain(&of_approval) {
            let is_inherited = is_upgrade && history.last().is_some_and(|record| record.label(key).is_some());
            if let Some(value) = value.as_deref().or(is_inherited.then_some("null")) {
                command.arg(format!("--labels={key}={value}"));
            }
        }
        Ok(command)
    }

    /// Makes sure of the release's namespace, and of its Lease if there was no namespace to hold one.
    async fn provide_namespace(&self, admitted: &Admitted) -> Result<()> {
        let Self { writer, history, .. } = *self;
        let run = writer.run;
        let address = Address::namespace(run.namespace());
        let own = admitted.rows().iter().find(|row| {
            row.subject.address.as_ref() == Some(&address)
                && matches!(row.subject.role, Role::Object | Role::Definition | Role::Hook)
        });
        let is_first = history.last().is_none() && writer.lease.held().is_none();
        if let Some(row) =
            own.filter(|row| row.subject.role == Role::Object && row.action != Action::Unchanged)
        {
            // Helm stores the record before it applies anything, and refuses a namespace that is not marked.
            writer.write(&address, Change::Apply(&row.subject.wanted)).await?;
        } else if is_first && (self.plan.creates_namespace() || own.is_some()) {
            writer.create_namespace().await?;
        } else if is_first && let Ok(None) = run.target.get_metadata(&address).await {
            let hint = "create it, or set release.createNamespace: true (--create-namespace)";
            return Err(Failure::invalid(format!("namespace `{}` does not exist", run.namespace()), hint)
                .retryable(true));
        }
        if is_first { lock_new_namespace(writer, history).await } else { Ok(()) }
    }

    /// The namespace and the CRDs of a render ahead, without which helm's own could fail or lack templates.
    pub async fn deploy_definitions(&self, intent: &Intent<'_>) -> Result<()> {
        let admitted = admission::admit_definitions(self.writer, intent).await?;
        self.provide_namespace(&admitted).await?;
        definitions::apply(self.writer, &admitted).await
    }

    /// What `lookup` finds may change while another run is awaited, so helm then renders again.
    async fn reserve(&self, intent: &Intent<'_>) -> Result<(), Interception> {
        match admission::reserve(self.writer, intent).await? {
            Some(rival) => Err(Interception::RenderAgain(RenderAgain::After(rival))),
            None => Ok(()),
        }
    }

    /// Judges helm's render, and readies the cluster for it.
    async fn admit(&self, rendered: &str, route: &Route<'_>) -> Result<Given, Interception> {
        let Self { writer, next, history, .. } = *self;
        let run = writer.run;
        let mut rendered = next.render.finish(parse_rendered(rendered)?).await?;
        run.report().images_pinned = rendered.images_pinned;
        let effect = rendered.effect.take();
        let is_ahead = rendered.is_ahead;
        let intent = next.intent(run, rendered).await?;
        self.reserve(&intent).await?;
        if is_ahead {
            self.deploy_definitions(&intent).await?;
            return Err(Interception::RenderAgain(RenderAgain::AsItIs));
        }
        let (admitted, is_newest) =
            tokio::join!(admission::admit(writer, &intent), records::check_still_newest(run, history));
        let admitted = is_newest.and(admitted)?;
        if pauses::are_needed(&admitted) && !route.has_pauses() {
            return Err(Interception::RenderAgain(RenderAgain::WithPauses));
        }
        writer.warn_of(&admitted);
        self.provide_namespace(&admitted).await?;
        // There may be a Lease to reserve on only now.
        self.reserve(&intent).await?;
        definitions::apply(writer, &admitted).await?;
        self.amend(&admitted).await?;
        preparation::mark_objects(writer, &admitted).await?;
        if !route.has_pauses() {
            preparation::without_pauses(writer, &admitted).await?;
        }
        preserving::prepare(writer, &admitted).await?;
        writer.lease.announce(run, history.revision() + 1, false).await?;
        let admitted = Rc::new(admitted);
        route.expect(admitted.clone()).await?;
        Ok(Given { admitted, effect })
    }

    /// Keeps helm off what is kept. It must start again if it has read a record or a chart that had to change for that.
    async fn amend(&self, admitted: &Admitted) -> Result<(), Interception> {
        let Self { writer, next, .. } = *self;
        let amendments =
            Amendments { unlisted: retain::retain(writer, admitted).await?, ..Amendments::default() };
        let is_amended = match &next.past.base {
            Some(base) => amendments::amend(writer, base, admitted, amendments).await?,
            None => false,
        };
        // Helm 4 takes its hooks from us.
        let is_v4 = writer.run.workspace.helm.is_v4().await?;
        let skipped = admitted
            .rows()
            .iter()
            .filter(|row| row.is_skipped_hook() && !is_v4)
            .map(|row| &row.subject.document);
        let skipping: Vec<_> = skipped.filter(|hook| !next.render.has_skipped(hook)).cloned().collect();
        match (is_amended, skipping.is_empty()) {
            (_, false) => Err(Interception::RenderAgain(RenderAgain::WithoutHooks(skipping))),
            (true, true) => Err(Interception::RenderAgain(RenderAgain::AsItIs)),
            (false, true) => Ok(()),
        }
    }

    /// Runs helm once. `given` is set if its render is admitted.
    pub async fn run(&self, given: &OnceCell<Given>) -> Result<Pass> {
        let Self { writer, next, history, .. } = *self;
        let run = writer.run;
        let revision = history.revision() + 1;
        let route = match !self.has_pauses && own_wait::is_possible(run, &next.past).await? {
            true => Route::with_own_wait(writer, OwnWait::new(writer, &next.past, revision))?,
            false => Route::new(writer, self.has_pauses)?,
        };
        let stop = CancellationToken::new();
        let helm = route.helm.until(stop.clone());
        let is_v4 = helm.is_v4().await?;
        let mut command = self.command(&route).await?;
        let discovery = DiscoveryCache::for_command(&mut command)?;
        let admitted = || given.get().map(|given| &*given.admitted);

        let mut rendered = String::new();
        let hooks_are_due = Notify::new();
        let post_render = async |stream: String| {
            rendered = self.repeated.map_or(stream, String::from);
            let accepted = Box::pin(self.admit(&rendered, &route)).await?;
            let admitted = &given.get_or_init(|| accepted).admitted;
            if admitted.rows().iter().any(|row| row.subject.document.is_crd()) {
                discovery.clear().map_err(Failure::from)?;
            }
            if admitted.rows().iter().any(|row| row.subject.role == Role::Hook) {
                hooks_are_due.notify_one();
            }
            Ok(preserving::manifest(writer, admitted, admitted.documents(is_v4), Use::Apply))
        };
        let record_watch = match &next.past.base {
            Some(base) => {
                record_watch::clear(writer, base);
                RecordWatch::begin(writer, Reads::DeployedOrNewest).await?
            }
            None => None,
        };
        // Helm has read the records by the time that it has rendered, and from then on writes them itself.
        let until_admitted = async {
            let failure = RecordWatch::keep(record_watch).await;
            match admitted() {
                Some(_) => std::future::pending().await,
                None => failure,
            }
        };
        let (mut given_up, mut unready) = (None, None);
        let oversee = async {
            tokio::select! {
                failure = waiting::oversee(run, admitted, revision) => given_up = Some(failure),
                objects = OwnWait::keep(route.own_wait.as_ref()) => unready = Some(objects),
            }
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
            never = route.serve() => never,
        };
        run.progress().stop_waiting();

        // The next helm has to find the record as it was amended.
        if let Ok((_, Intercepted::Withheld(Interception::RenderAgain(cause)))) = ended {
            return Ok(Pass::RenderAgain(cause));
        }
        if let Some((own_wait, unready)) = route.own_wait.as_ref().zip(unready) {
            given_up = Some(Box::pin(own_wait.fail(unready, revision)).await);
        }
        self.tidy_records(&route, admitted()).await;
        if let Ok((finished, _)) = &ended {
            self.pass_on_server_warnings(&finished.stderr);
        }
        let mut helms_error = String::new();
        let failure = match (ended, admitted()) {
            (Ok((finished, Intercepted::Returned)), Some(admitted)) if finished.succeeded() => {
                return self.verify(&route, admitted, &finished.stderr).await.map(|()| Pass::Written);
            }
            (Ok((_, Intercepted::Withheld(Interception::Refused(failure)))), _) => return Err(failure),
            (Ok((finished, intercepted)), _) => route.pauses.failure().or(given_up).unwrap_or_else(|| {
                helms_error = helm::error_text(&finished);
                helm::classify(&finished, matches!(intercepted, Intercepted::Returned))
            }),
            (Err(failure), _) => failure,
        };
        self.after_failure(failure, &helms_error, admitted(), rendered).await
    }

    /// Those that no dry run has brought, as of the objects of an install.
    fn pass_on_server_warnings(&self, helms_remarks: &str) {
        let progress = self.writer.run.progress();
        let known = progress.warnings();
        for warning in helms_remarks.lines().filter_map(helm::server_warning) {
            if !known.iter().any(|line| line.ends_with(&warning)) {
                progress.warn(warning);
            }
        }
    }

    async fn tidy_records(&self, route: &Route<'_>, admitted: Option<&Admitted>) {
        let Self { writer, next, history, .. } = *self;
        preserving::restore_records(writer, &Vec::from_iter(next.past.revisions()), admitted).await;
        helm_runs::forget_withheld_hooks(writer, route, history.revision() + 1).await;
        if let Some(admitted) = admitted
            && let Err(failure) = new_seal::seal_new(writer, history.revision() + 1, admitted).await
        {
            writer
                .run
                .progress()
                .warn(format!("later runs may not act on the new revision: {}", failure.message));
        }
    }

    async fn verify(&self, route: &Route<'_>, admitted: &Admitted, helms_remarks: &str) -> Result<()> {
        let writer = self.writer;
        writer.has_changed.set(true);
        writer.run.report_revision(self.history.revision() + 1);
        for line in helms_remarks
            .lines()
            .filter(|line| !line.trim().is_empty() && helm::server_warning(line).is_none())
            .take(20)
        {
            writer.run.progress().note(format!("helm: {line}"));
        }
        verification::verify(writer, admitted).await?;
        waiting::await_health_checks(writer, admitted, route.own_wait.is_none()).await
    }

    async fn after_failure(
        &self,
        failure: Failure,
        helms_error: &str,
        admitted: Option<&Admitted>,
        rendered: String,
    ) -> Result<Pass> {
        let Self { writer, history, .. } = *self;
        if failure.reason == Reason::ReleaseBusy {
            // Helm found another writer, so an unfinished record is not ours.
            writer.lease.set_announced(None);
            return Err(failure);
        }
        let Some(admitted) = admitted else { return Err(failure) };
        if !writer.run.history().await.is_ok_and(|after| after.revision() == history.revision()) {
            writer.has_changed.set(true);
        }
        transient_retry::outwait(writer, admitted, failure.clone(), helms_error, self.deadline).await?;
        Ok(Pass::FailedInPassing { failure, rendered })
    }
}
