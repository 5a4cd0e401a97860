//! The helm run that writes a revision, and our own writes between its render and its apply.

use std::{cell::RefCell, collections::HashSet};

use helm_job_api::{
    Reason,
    names::{INPUTS_LABEL, SECRET_VALUES_LABEL},
};
use serde_json::json;
use tokio::process::Command;

use super::{Operation, Review, Reviewer, Run, hooks::HookLogs, record::LabelChanges};
use crate::{
    Failure, Result,
    cluster::{ApiError, Write, collection, namespace_path},
    formats::manifest::{self, Document, KEEP_ANNOTATION, annotation},
    helm::{self, bridge::Intercepted},
    os::ui,
    render::parse_rendered,
};

/// Each further pass follows new CRDs or a repaired record, so real charts need at most three.
const PASSES: usize = 5;

/// Why helm was not given the manifests.
enum Withheld {
    Failure(Failure),
    RunAgain,
}

/// What helm was given.
#[derive(Default)]
pub(super) struct Written {
    pub documents: Vec<Document>,
    pub effect: Option<String>,
}

impl Run<'_> {
    pub(super) async fn create_namespace(&self) -> Result<()> {
        // A lookup first: creating needs a right that the owner of an existing namespace may lack.
        if !matches!(self.cluster.get_metadata(&namespace_path(self.namespace())).await, Ok(None)) {
            return Ok(());
        }
        ui::note(format!("creating namespace `{}`", self.namespace()));
        match self
            .cluster
            .create(&collection("v1", "namespaces", None), &json!({"metadata": {"name": self.namespace()}}))
            .await
        {
            Ok(_) | Err(ApiError { code: 409, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The flags that an install, an upgrade and a rollback share.
    pub(super) async fn writing_command(&self, verb: &[&str], server_side: bool) -> Result<Command> {
        let (helm, spec) = (&self.context.helm, &self.chart().spec);
        let mut command = helm.release_command(verb, self.chart());
        command
            .args(spec.waits().then_some("--wait"))
            .args((!spec.runs_chart_hooks()).then_some("--no-hooks"));
        if helm.is_v4().await? {
            // Forcing is what lets an upgrade pass a field that someone edited by hand.
            command.args(if server_side {
                &["--server-side=true", "--force-conflicts"][..]
            } else {
                &["--server-side=false"]
            });
        }
        Ok(command)
    }
}

impl Reviewer<'_> {
    /// A release keeps the way it was first applied, as it does under plain helm.
    pub(super) async fn is_server_side(&self) -> Result<bool> {
        Ok(self.inputs.helm.is_v4().await?
            && (self.history.live().is_none() || self.history.body.uses_server_side_apply()))
    }

    async fn command(&self, labels: &LabelChanges) -> Result<Command> {
        let spec = &self.run.chart().spec;
        let max_history = format!("--history-max={}", spec.max_history());
        let verb: &[&str] = match self.operation {
            Operation::Install => &["install", "--replace"],
            Operation::Upgrade => &["upgrade", "--reset-values", &max_history],
        };
        let mut command = self.run.writing_command(verb, self.is_server_side().await?).await?;
        self.inputs.add_chart(&mut command);
        // The API server validates every object anyway; helm's check only downloads the whole OpenAPI schema.
        command.args(["--skip-crds", "--hide-notes", "--disable-openapi-validation"]);
        command.args(spec.adopt.then_some("--take-ownership")).args(&self.run.declared.flags.install_args);
        let inherited = |key| {
            self.operation == Operation::Upgrade
                && self.history.last().is_some_and(|record| record.label(key).is_some())
        };
        let has_secrets = self.inputs.values.has_secrets().then(|| "true".into());
        for (key, value) in
            labels.iter().chain([(&INPUTS_LABEL, &None), (&SECRET_VALUES_LABEL, &has_secrets)])
        {
            command.args(
                value
                    .as_deref()
                    .or(inherited(key).then_some("null"))
                    .map(|value| format!("--labels={key}={value}")),
            );
        }
        Ok(command)
    }

    /// Installs or upgrades. Helm runs again only when its first render could not be right.
    pub(super) async fn write(&self, labels: &LabelChanges, hook_logs: &HookLogs) -> Result<Written> {
        let run = self.run;
        let applied = RefCell::new(HashSet::new());
        if self.may_render_more(&[]).await? {
            self.apply_definitions(&self.review(self.render_ahead(Vec::new()).await?).await?, &applied)
                .await?;
        }
        for _ in 0..PASSES {
            let written = RefCell::new(Written::default());
            let post_render = async |stream: String| {
                let review = self
                    .admit(&stream, &applied)
                    .await
                    .map_err(Withheld::Failure)?
                    .ok_or(Withheld::RunAgain)?;
                let answer = manifest::join(&review.processed.documents);
                run.report.borrow_mut().images_pinned = review.processed.images_pinned;
                written.replace(Written {
                    documents: review.processed.documents,
                    effect: review.processed.effect,
                });
                Ok(answer)
            };
            let limit = helm::backstop(run.chart().spec.step_timeout());
            let running = self.inputs.helm.run_intercepted(self.command(labels).await?, limit, post_render);
            let (finished, intercepted) = tokio::select! {
                result = running => result?,
                never = run.show_progress(|| written.borrow().documents.clone()) => never,
                never = hook_logs.collect(run) => never,
            };
            ui::stop_waiting();
            match intercepted {
                Intercepted::Withheld(Withheld::RunAgain) => {}
                Intercepted::Withheld(Withheld::Failure(failure)) => return Err(failure),
                Intercepted::Returned if finished.succeeded() => {
                    finished
                        .stderr
                        .lines()
                        .filter(|line| !line.trim().is_empty())
                        .take(20)
                        .for_each(|line| ui::note(format!("helm: {line}")));
                    return Ok(written.take());
                }
                Intercepted::Returned => return Err(helm::classify(&finished, true)),
                Intercepted::Never => return Err(helm::classify(&finished, false)),
            }
        }
        Err(Failure::new(
            Reason::RenderFailed,
            "the chart renders further CRDs each time",
            "give its CRDs fixed names",
        ))
    }

    /// Reviews what helm rendered and prepares the cluster for it. `None` if helm must start again.
    async fn admit(&self, stream: &str, applied: &RefCell<HashSet<String>>) -> Result<Option<Review>> {
        let run = self.run;
        let processed = self.inputs.chain.run(parse_rendered(stream)?).await?;
        let is_incomplete = self.may_render_more(&processed.documents).await?;
        let processed = if is_incomplete { self.render_ahead(processed.documents).await? } else { processed };
        let review = self.review(processed).await?;
        self.apply_definitions(&review, applied).await?;
        if is_incomplete || self.forget_unreachable(&review.processed.documents).await? {
            return Ok(None);
        }
        self.protect_dropped(&review.processed.documents).await?;
        run.clear_spent_hooks(self.history).await?;
        if !self.is_server_side().await? {
            self.undo_stale_fields(&review.processed.documents).await?;
        }
        run.announce(self.history.revision() + 1, false).await?;
        Ok(Some(review))
    }

    /// The release's namespace, its Lease, and the CRDs. `applied` holds what earlier passes wrote.
    async fn apply_definitions(&self, review: &Review, applied: &RefCell<HashSet<String>>) -> Result<()> {
        self.prepare_namespace(review).await?;
        let is_new = |change: &&super::crds::Change| {
            applied.borrow_mut().insert(format!("{} {}", change.path, change.object["spec"]))
        };
        self.run.apply_ahead(&review.ahead.iter().filter(is_new).collect::<Vec<_>>()).await?;
        let crds =
            review.ahead.iter().filter(|change| change.object["kind"] == "CustomResourceDefinition").count();
        let mut report = self.run.report.borrow_mut();
        report.crds_applied = report.crds_applied.max(crds);
        Ok(())
    }

    async fn prepare_namespace(&self, review: &Review) -> Result<()> {
        let run = self.run;
        let path = namespace_path(run.namespace());
        let is_own = |document: &&Document| {
            document.is_namespace() && !document.is_hook() && document.name() == run.namespace()
        };
        if let Some(document) = review.processed.documents.iter().find(is_own) {
            // Helm stores the record before it applies anything, and refuses a namespace that is not marked.
            let mut object = document.object();
            run.mark_as_own(&mut object);
            run.changed.set(true);
            run.cluster.apply(&path, &object, Write::Real).await?;
        } else if self.history.last().is_none() && !run.is_locked() {
            if run.chart().spec.release.create_namespace
                || review.ahead.iter().any(|change| change.path == path)
            {
                run.create_namespace().await?;
            } else if let Ok(None) = run.cluster.get_metadata(&path).await {
                let hint = "create it, or set release.createNamespace: true (--create-namespace)";
                return Err(Failure::invalid(
                    format!("namespace `{}` does not exist", run.namespace()),
                    hint,
                )
                .retryable(true));
            }
        }
        if run.is_locked() || self.history.last().is_some() {
            return Ok(());
        }
        // There was no namespace to hold a Lease in, so another run may have come first.
        run.acquire().await?;
        if run.history().await?.last() == self.history.last() {
            return Ok(());
        }
        Err(Failure::new(
            Reason::ReleaseBusy,
            format!("{run} was written by another run at the same time"),
            "try again",
        ))
    }

    /// Helm deletes what a revision drops, unless the live object says `keep`.
    async fn protect_dropped(&self, documents: &[Document]) -> Result<()> {
        let staying: HashSet<_> = documents.iter().map(|document| document.id("")).collect();
        for dropped in
            self.base.iter().filter(|old| old.holds_other_objects() && !staying.contains(&old.id("")))
        {
            if !self.is_beyond_us(dropped).await?
                && let Some((path, live)) = self.run.find(dropped).await?
                && annotation(&live, KEEP_ANNOTATION) != Some("keep")
            {
                self.run.changed.set(true);
                self.run
                    .cluster
                    .merge_patch(&path, &json!({"metadata": {"annotations": {KEEP_ANNOTATION: "keep"}}}))
                    .await?;
            }
        }
        Ok(())
    }

    /// Whether a dropped object is now another release's, or one that this account cannot mark as kept.
    async fn is_beyond_us(&self, dropped: &Document) -> Result<bool> {
        let run = self.run;
        match run.find(dropped).await {
            Ok(None) => Ok(false),
            Ok(Some((_, live))) if run.belongs_to_other(&live) => Ok(true),
            Ok(Some(_)) => Ok(dropped.is_crd() && !run.may_write_crd(dropped.name()).await?),
            Err(failure) if failure.reason == Reason::Forbidden => Ok(dropped.holds_other_objects()),
            Err(failure) => Err(failure),
        }
    }

    /// Takes out of the stored manifest what helm must not or cannot touch: kinds that are no longer
    /// served, and dropped objects that are beyond us. Gives whether it did.
    async fn forget_unreachable(&self, documents: &[Document]) -> Result<bool> {
        let run = self.run;
        let staying: HashSet<_> = documents.iter().map(|document| document.id(run.namespace())).collect();
        let mut forgotten = HashSet::new();
        for old in &self.base {
            let id = old.id(run.namespace());
            let is_served = run.cluster.resource(old.api_version(), old.kind()).await?.is_some();
            if !is_served || !staying.contains(&id) && self.is_beyond_us(old).await? {
                forgotten.insert(id);
            }
        }
        let Some(record) = self.history.base().filter(|_| !forgotten.is_empty()) else { return Ok(false) };
        let mut stored = record.body(run.cluster).await?.documents()?;
        let removed: Vec<_> =
            stored.extract_if(.., |document| forgotten.contains(&document.id(run.namespace()))).collect();
        if removed.is_empty() {
            return Ok(false);
        }
        for old in removed {
            ui::note(format!(
                "taking {old} ({}) out of revision {}'s manifest",
                old.api_version(),
                record.revision
            ));
        }
        run.changed.set(true);
        record.set_manifest(run.cluster, &stored).await?;
        Ok(true)
    }
}
