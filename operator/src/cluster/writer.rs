//! Writes to one HelmChart. Each names the resourceVersion that it was decided on, so a stale
//! decision, or a second operator's, is refused by the API server.

use std::sync::Arc;

use helm_job_api::{HelmChart, status::HelmChartStatus};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::events::Event;
use crate::{
    controller::Context,
    names::{Key, OPERATOR},
    stored::Stored,
};

pub struct Writer<'a> {
    context: &'a Context,
    /// As last read or written.
    pub stored: Arc<Stored>,
    /// The status that [`Self::commit`] writes.
    pub status: HelmChartStatus,
    /// Published once that status is written, so a pass that loses a race announces nothing.
    pub events: Vec<Event>,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context, stored: Arc<Stored>) -> Self {
        Self { context, status: stored.chart.status.clone().unwrap_or_default(), stored, events: Vec::new() }
    }

    pub fn chart(&self) -> &HelmChart {
        &self.stored.chart
    }

    fn api(&self) -> Api<Stored> {
        Api::namespaced(self.context.client.clone(), self.chart().own_namespace())
    }

    /// Whether the API server still holds the version that decisions are being made on.
    pub async fn is_current(&self) -> kube::Result<bool> {
        let live = self.api().get_metadata_opt(self.chart().name()).await?;
        Ok(live.is_some_and(|live| live.metadata.resource_version == self.chart().metadata.resource_version))
    }

    /// Writes the status if it has changed.
    pub async fn commit(&mut self) -> kube::Result<()> {
        if self.chart().status.as_ref() != Some(&self.status) {
            let changes = merge_patch(&json!(self.chart().status), json!(self.status));
            self.patch(json!({"status": changes})).await?;
        }
        self.publish_events().await;
        Ok(())
    }

    pub async fn publish_events(&mut self) {
        for event in std::mem::take(&mut self.events) {
            event.publish(&self.context.client, self.chart()).await;
        }
    }

    pub async fn patch_metadata(&mut self, changes: Value) -> kube::Result<()> {
        self.patch(json!({"metadata": changes})).await
    }

    async fn patch(&mut self, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = json!(self.chart().metadata.resource_version);
        let params = PatchParams { field_manager: Some(OPERATOR.into()), ..PatchParams::default() };
        let (api, name) = (self.api(), self.chart().name());
        self.stored = Arc::new(match patch.get("status") {
            Some(_) => api.patch_status(name, &params, &Patch::Merge(&patch)).await?,
            None => api.patch(name, &params, &Patch::Merge(&patch)).await?,
        });
        self.context.cache.charts.update(&Key::of(&self.chart().metadata), self.stored.clone());
        Ok(())
    }
}

/// `new`, with a null for each field that only `old` has.
fn merge_patch(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (key, old) in old {
            let field = new.entry(key).or_insert(Value::Null);
            *field = merge_patch(old, field.take());
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_removes_fields_at_any_depth() {
        let old = json!({"gone": 1, "run": {"number": 1, "result": {"reason": "x"}}, "list": [1, 2]});
        let patch = merge_patch(&old, json!({"run": {"number": 2}, "list": [1]}));
        assert_eq!(patch, json!({"gone": null, "run": {"number": 2, "result": null}, "list": [1]}));
    }
}
