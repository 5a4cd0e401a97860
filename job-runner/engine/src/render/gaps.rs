//! Refusing a chart that lacks a dependency which the values leave switched on.

use job_runner_core::{
    Result,
    formats::{chart, yaml},
};

use super::{Assumptions, Inputs};
use crate::{
    os::scratch,
    source::outline::{self, Gap, Outline},
};

impl Inputs<'_> {
    pub(super) async fn refuse_enabled_gaps(&self) -> Result<()> {
        let outline = Outline::of(self.chart.files());
        let mut gaps = outline.gaps(&Default::default());
        gaps.retain(Gap::leaves_objects_out);
        if gaps.is_empty() {
            return Ok(());
        }
        let markers = self.enabled_gap_markers(&gaps).await?;
        let is_enabled = |(index, _): &(usize, Gap)| markers.contains(&format!("#gap {index};"));
        let enabled: Vec<_> = gaps.into_iter().enumerate().filter(is_enabled).map(|(_, gap)| gap).collect();
        if enabled.is_empty() {
            return Ok(());
        }
        Err(outline::incomplete(&enabled, self.chart.fetch_failure.clone()))
    }

    /// Has helm print `#gap N;` for each that is on. It takes those that are off out of `.Chart.Dependencies`.
    async fn enabled_gap_markers(&self, gaps: &[Gap<'_>]) -> Result<String> {
        let folder = scratch::folder()?;
        self.chart.write_outline(folder.path())?;
        for holder in gaps.iter().map(|gap| gap.holder.folder.as_str()).chain([""]) {
            let path = format!("{holder}Chart.yaml");
            let mut metadata = outline::document(self.chart.files(), &path);
            // A library renders no template, and helm is not told the cluster's version.
            let Some(fields) = metadata.as_object_mut() else { continue };
            fields.retain(|name, _| !["type", "kubeVersion"].iter().any(|it| name.eq_ignore_ascii_case(it)));
            chart::write(folder.path(), &path, yaml::to_string(&metadata).as_bytes())?;
        }
        for (index, gap) in gaps.iter().enumerate() {
            let name = serde_json::Value::from(gap.dependency.rendered_name());
            let template = format!(
                "{{{{ range .Chart.Dependencies }}}}{{{{ if eq .Name {name} }}}}#gap {index};{{{{ end }}}}{{{{ end }}}}"
            );
            let path = format!("{}templates/gap-{index}.yaml", gap.holder.folder);
            chart::write(folder.path(), &path, template.as_bytes())?;
        }
        self.render_outline(folder.path(), &Assumptions::default()).await
    }
}
