//! A release's final manifests, rendered without asking a cluster.

use job_runner_core::{
    Result,
    formats::manifest::{Document, apis_of},
};

use super::{Assumptions, Inputs};

impl Inputs<'_> {
    /// The crds/ folders, then the post-rendered templates and hooks. The chart's own CRDs count as served.
    pub async fn render_offline(&mut self, mut assumptions: Assumptions) -> Result<Vec<Document>> {
        let apis = |documents: &[Document]| -> Vec<_> {
            documents
                .iter()
                .filter(|document| document.is_crd())
                .flat_map(|crd| apis_of(&crd.read()))
                .collect()
        };
        let mut documents = self.crd_folder_objects(assumptions.kube_version.clone()).await?;
        assumptions.apis.extend(apis(&documents));
        if self.needs_hook_pins().await? {
            self.pin_hooks(&assumptions).await?;
        }
        let mut rendered = self.template(&assumptions).await?;
        if !apis(&rendered).is_empty() && self.chart.has_action_with("APIVersions") {
            assumptions.apis.extend(apis(&rendered));
            let mut again = self.template(&assumptions).await?;
            // A CRD that is rendered only while its API is missing.
            rendered.retain(|crd| crd.is_crd() && again.iter().all(|other| other.id("") != crd.id("")));
            rendered.append(&mut again);
        }
        rendered.retain(|document| !document.is_hook() || self.declared.chart.spec.runs_chart_hooks());
        documents.extend(self.post_render_template(rendered).await?.documents);
        documents
            .iter_mut()
            .filter(|document| document.holds_other_objects() && !document.is_hook())
            .for_each(|document| _ = document.keep());
        Ok(documents)
    }
}
