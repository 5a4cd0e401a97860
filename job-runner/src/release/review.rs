//! Every guard that needs the rendered release. Nothing here writes, so `plan` runs it too.

use std::collections::HashSet;

use helm_job_api::{Reason, chart::CrdPolicy};

use super::{
    History, Operation, Run,
    crds::{Change, Verdict},
    state,
};
use crate::{
    Failure, Result,
    cluster::{ApiError, for_all},
    formats::manifest::{Document, apis_of},
    os::ui,
    render::{Assumptions, Inputs, Processed},
};

pub struct Reviewer<'a> {
    pub run: &'a Run<'a>,
    pub inputs: Inputs<'a>,
    pub history: &'a History,
    pub operation: Operation,
    /// The objects of the revision that helm compares with.
    pub base: Vec<Document>,
    /// The objects of the failed revisions since, oldest first.
    pub(super) failed: Vec<Vec<Document>>,
    crd_folder: Vec<Document>,
    hook_images_pinned: usize,
}

/// A release that has passed the guards.
pub struct Review {
    /// What helm gets.
    pub processed: Processed,
    /// What is applied before helm goes on.
    pub ahead: Vec<Change>,
}

impl<'a> Reviewer<'a> {
    pub async fn new(run: &'a Run<'a>, inputs: Inputs<'a>, history: &'a History) -> Result<Self> {
        let operation = state::operation(history);
        let (mut base, mut failed) = (Vec::new(), Vec::new());
        for record in history.in_effect() {
            let documents = history.documents_of(record, run.cluster).await?;
            if Some(record) == history.base() && operation == Operation::Upgrade {
                base = documents;
            } else {
                failed.push(documents);
            }
        }
        let kube_version =
            if inputs.chart.has_conditional_crds() { Some(run.cluster.version().await?) } else { None };
        let crd_folder = inputs.crd_folder_objects(kube_version).await?;
        let mut reviewer =
            Self { run, inputs, history, operation, base, failed, crd_folder, hook_images_pinned: 0 };
        if reviewer.inputs.needs_hook_pins().await? {
            let assumptions = reviewer.assumptions().await?;
            reviewer.hook_images_pinned = reviewer.inputs.pin_hooks(&assumptions).await?;
        }
        reviewer.refuse_namespace_hooks().await?;
        Ok(reviewer)
    }

    /// The cluster as it will be once crds/ is applied.
    pub async fn assumptions(&self) -> Result<Assumptions> {
        let mut assumptions = Assumptions::of(self.run.cluster, self.operation == Operation::Upgrade).await?;
        assumptions.apis.extend(self.apis(&[]));
        Ok(assumptions)
    }

    fn runs_now(&self, hook: &Document) -> bool {
        let event = if self.operation == Operation::Upgrade { "upgrade" } else { "install" };
        self.run.chart().spec.runs_chart_hooks() && hook.is_hook_for(event)
    }

    /// Helm deletes a hook before it makes it again, and Helm 3 gives us no way to take it out.
    async fn refuse_namespace_hooks(&self) -> Result<()> {
        if self.inputs.helm.is_v4().await? || !self.inputs.chart.may_declare_kind("Namespace") {
            return Ok(());
        }
        for hook in self.inputs.template(&self.assumptions().await?).await? {
            if hook.is_namespace() && self.runs_now(&hook) && self.run.find(&hook).await?.is_some() {
                let message = format!("{hook} exists and is a hook of the chart, so Helm 3 would delete it");
                return Err(Failure::invalid(message, "use Helm 4, or set chartHooks: false"));
            }
        }
        Ok(())
    }

    /// Whether these CRDs bring an API that templates could be waiting for.
    pub async fn may_render_more(&self, documents: &[Document]) -> Result<bool> {
        if !self.inputs.chart.has_action_with("APIVersions") {
            return Ok(false);
        }
        let wanted = self.apis(documents);
        let served = if wanted.is_empty() { Vec::new() } else { self.run.cluster.served_apis().await? };
        Ok(wanted.iter().any(|api| !served.contains(api)))
    }

    fn apis(&self, documents: &[Document]) -> Vec<String> {
        self.crd_folder
            .iter()
            .chain(documents)
            .filter(|document| document.is_crd())
            .flat_map(|crd| apis_of(crd.value()))
            .collect()
    }

    /// The release as it will render once the CRDs in crds/ and among `seen` are served.
    pub async fn render_ahead(&self, seen: Vec<Document>) -> Result<Processed> {
        let mut assumptions = self.assumptions().await?;
        assumptions.apis.extend(self.apis(&seen));
        let mut processed = match self.inputs.template(&assumptions).await {
            Ok(documents) => self.inputs.post_render_template(documents).await?,
            // Without `lookup` this proves nothing; the real render follows, and is reviewed too.
            Err(failure)
                if failure.reason == Reason::RenderFailed && self.inputs.chart.has_action_with("lookup") =>
            {
                Processed { documents: Vec::new(), images_pinned: 0, effect: None }
            }
            Err(failure) => return Err(failure),
        };
        // A CRD that is rendered only while its API is missing.
        let rendered: HashSet<_> = processed.documents.iter().map(|document| document.id("")).collect();
        processed.documents.extend(
            seen.into_iter().filter(|document| document.is_crd() && !rendered.contains(&document.id(""))),
        );
        Ok(processed)
    }

    pub async fn review(&self, mut processed: Processed) -> Result<Review> {
        let run = self.run;
        processed.images_pinned += self.hook_images_pinned;
        // As hooks, helm would delete a Namespace and skip our checks of a CRD.
        let is_v4 = self.inputs.helm.is_v4().await?;
        let taken_out = processed
            .documents
            .extract_if(.., |document| is_v4 && document.holds_other_objects() && self.runs_now(document));
        let outside: Vec<_> = taken_out.chain(self.crd_folder.iter().cloned()).collect();
        let is_templated_crd = |document: &Document| document.is_crd() && !document.is_hook();
        let has_crds =
            outside.iter().any(Document::is_crd) || processed.documents.iter().any(is_templated_crd);
        let may_write_all = has_crds && run.may_write_crd("").await?;

        // Where subcharts bring the same CRD, the first counts, and a template wins over crds/.
        let mut seen: HashSet<_> = processed
            .documents
            .iter()
            .filter(|document| is_templated_crd(document))
            .map(|crd| crd.id(""))
            .collect();
        let outside = outside
            .into_iter()
            .filter(|document| seen.insert(document.id("")))
            .map(|document| (document, false));
        let judge = async |(mut document, templated): (Document, bool)| {
            let verdict = if document.is_crd() && (!templated || is_templated_crd(&document)) {
                run.review_crd(&mut document, templated, may_write_all).await?
            } else if templated {
                Verdict::Leave
            } else {
                self.review_companion(&document).await?
            };
            Result::<_>::Ok((document, templated, verdict))
        };
        let templated = std::mem::take(&mut processed.documents).into_iter().map(|document| (document, true));
        let mut ahead = Vec::new();
        for (mut document, templated, verdict) in for_all(outside.chain(templated), judge).await? {
            if templated && !matches!(verdict, Verdict::NoRights) {
                if document.is_namespace() && !document.is_hook() {
                    document.keep();
                }
                processed.documents.push(document);
            }
            if let Verdict::Apply(change) = verdict {
                ahead.push(*change);
            }
        }
        let known = self.base.iter().map(|document| document.id(run.namespace())).collect();
        run.check_objects(&processed.documents, &known, self.history).await?;
        Ok(Review { processed, ahead })
    }

    /// Something other than a CRD that helm would create ahead of the release, and that is not part of it.
    async fn review_companion(&self, document: &Document) -> Result<Verdict> {
        let Some(path) = self.run.cluster.path_of(document, self.run.namespace()).await? else {
            ui::warn(format!(
                "{document} in crds/ is of a kind that the cluster does not serve, and is skipped"
            ));
            return Ok(Verdict::Leave);
        };
        match self.run.cluster.get(&path).await {
            Ok(Some(_)) if self.run.chart().spec.crds.policy == CrdPolicy::Create => Ok(Verdict::Leave),
            Ok(live) => Ok(Verdict::Apply(Box::new(Change { path, object: document.object(), live }))),
            Err(ApiError { code: 403, .. }) if !document.is_hook() => {
                ui::warn(format!("this account may not apply {document} from crds/, so it is skipped"));
                Ok(Verdict::Leave)
            }
            Err(error) => Err(error.into()),
        }
    }
}
