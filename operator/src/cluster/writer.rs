//! Writes to our resources. Each names the resourceVersion that it was decided on, so a stale
//! decision, or a second operator's, is refused by the API server.

use std::{fmt::Debug, sync::Arc};

use helm_job_api::{HelmChart, status::HelmChartStatus};
use kube::{
    Api, Resource,
    api::{Patch, PatchParams, ValidationDirective},
    core::NamespaceResourceScope,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::events::Event;
use crate::{
    cluster::objects::Objects,
    context::{Context, metrics::EndedRun},
    decide::record::kept_shared_jobs,
    model::{
        names::{Item, Key, OPERATOR},
        stored::{Stored, StoredPipeline},
    },
};

pub struct Writer<'a> {
    context: &'a Context,
    /// As last read or written.
    pub stored: Arc<Stored>,
    /// The status that [`Self::commit`] writes.
    pub status: HelmChartStatus,
    /// Published once that status is written, so a pass that loses a race announces nothing.
    pub events: Vec<Event>,
    /// Counted once that status is written, or the HelmChart is let go.
    pub ended_runs: Vec<EndedRun>,
    /// The next write fails if the CRD would drop a field of it. See [`lacking_field`].
    pub is_strict: bool,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context, stored: Arc<Stored>) -> Self {
        Self {
            context,
            status: stored.chart.status.clone().unwrap_or_default(),
            stored,
            events: Vec::new(),
            ended_runs: Vec::new(),
            is_strict: false,
        }
    }

    pub fn chart(&self) -> &HelmChart {
        &self.stored.chart
    }

    /// Writes the status if it has changed.
    pub async fn commit(&mut self) -> kube::Result<()> {
        let Some(patch) = status_patch(&self.chart().status, &self.status) else { return Ok(()) };
        let before = self.stored.clone();
        self.patch(patch).await?;
        self.count_runs();
        let is_dropped = |job: &&str| kept_shared_jobs(&self.status).all(|kept| kept != *job);
        for job in before.chart.status.iter().flat_map(kept_shared_jobs).filter(is_dropped) {
            self.context.wake(Item::SharedJob(Key::new(before.chart.own_namespace(), job)));
        }
        Ok(())
    }

    pub fn count_runs(&mut self) {
        self.ended_runs.drain(..).for_each(|run| self.context.metrics.count_run(&run));
    }

    /// Call it after the write that they tell of.
    pub async fn announce(&mut self) {
        for event in std::mem::take(&mut self.events) {
            event.publish(self.context, self.chart()).await;
        }
    }

    pub async fn patch_metadata(&mut self, changes: Value) -> kube::Result<()> {
        self.patch(json!({"metadata": changes})).await
    }

    pub async fn edit(&mut self, operations: Vec<Value>) -> kube::Result<()> {
        self.stored = Arc::new(edit(self.context, &*self.stored, operations).await?);
        remember(self.context, &self.stored);
        Ok(())
    }

    async fn patch(&mut self, changes: Value) -> kube::Result<()> {
        let context = self.context;
        let validation = std::mem::take(&mut self.is_strict).then_some(ValidationDirective::Strict);
        self.stored = Arc::new(send(context, &*self.stored, changes, validation).await?);
        remember(context, &self.stored);
        Ok(())
    }
}

/// Caches the answer to a write, and wakes the others that it concerns: the watch will find nothing new in it.
pub fn remember(context: &Context, written: &Arc<Stored>) {
    let displaced = context.cache.charts.update(&Key::of(written.meta()), written.clone());
    for stored in displaced.iter().chain([written]) {
        context.cache.concerned_by(stored).into_iter().for_each(|item| context.wake(item));
    }
}

/// One of our two resources.
pub trait Own:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}
impl Own for Stored {}
impl Own for StoredPipeline {}

/// Whether the API server still holds the version that decisions are being made on.
pub async fn is_current<K: Own>(context: &Context, object: &K) -> kube::Result<bool> {
    let Key { namespace, name } = Key::of(object.meta());
    let live = Objects::of::<K>(&context.client, Some(&namespace)).metadata_of(&name).await?;
    Ok(live.is_some_and(|live| live.resource_version == object.meta().resource_version))
}

/// Applies a merge patch, of either the status or the metadata, to exactly this version of an object.
pub async fn patch<K: Own>(context: &Context, object: &K, patch: Value) -> kube::Result<K> {
    send(context, object, patch, None).await
}

/// The same with the operations of a JSON patch, which can change one item of a list.
pub async fn edit<K: Own>(context: &Context, object: &K, mut operations: Vec<Value>) -> kube::Result<K> {
    // A failed test would be a 422, and not the conflict that has a pass tried again quietly.
    operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object.meta().resource_version}));
    let patch =
        Patch::<()>::Json(serde_json::from_value(operations.into()).map_err(kube::Error::SerdeError)?);
    let params = PatchParams { field_manager: Some(OPERATOR.into()), ..PatchParams::default() };
    let Key { namespace, name } = Key::of(object.meta());
    Api::<K>::namespaced(context.client.clone(), &namespace).patch(&name, &params, &patch).await
}

/// The first field that a strict write was refused for. The rest of that message quotes the whole object.
pub fn lacking_field(error: &kube::Error) -> Option<String> {
    let kube::Error::Api(status) = error else { return None };
    let (_, fields) = status.message.rsplit_once("strict decoding error: unknown field \"")?;
    let field = fields.split('"').next()?;
    field.starts_with("status.").then(|| field.into())
}

async fn send<K: Own>(
    context: &Context,
    object: &K,
    mut patch: Value,
    field_validation: Option<ValidationDirective>,
) -> kube::Result<K> {
    patch["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
    let params =
        PatchParams { field_manager: Some(OPERATOR.into()), field_validation, ..PatchParams::default() };
    let Key { namespace, name } = Key::of(object.meta());
    let api = Api::<K>::namespaced(context.client.clone(), &namespace);
    match patch.get("status") {
        Some(_) => api.patch_status(&name, &params, &Patch::Merge(&patch)).await,
        None => api.patch(&name, &params, &Patch::Merge(&patch)).await,
    }
}

/// `None` if the status is the same as stored, where times have whole seconds.
pub fn status_patch<S: Serialize + PartialEq>(old: &Option<S>, new: &S) -> Option<Value> {
    if old.as_ref() == Some(new) {
        return None;
    }
    let (old, new) = (json!(old), json!(new));
    (old != new).then(|| json!({"status": merge_patch(&old, new)}))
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
    fn only_the_name_of_a_lacking_field_is_taken_from_a_refusal() {
        let refusal = |message: &str| {
            let status = serde_json::from_value(json!({"code": 422, "message": message})).unwrap();
            lacking_field(&kube::Error::Api(status))
        };
        let strict = r#"patch: Invalid value: "{}": strict decoding error: unknown field "status.a", unknown field "status.b""#;
        assert_eq!([refusal(strict), refusal("is invalid")], [Some("status.a".into()), None]);
    }

    #[test]
    fn a_patch_removes_fields_at_any_depth() {
        let old = json!({"gone": 1, "run": {"number": 1, "result": {"reason": "x"}}, "list": [1, 2]});
        let patch = merge_patch(&old, json!({"run": {"number": 2}, "list": [1]}));
        assert_eq!(patch, json!({"gone": null, "run": {"number": 2, "result": null}, "list": [1]}));
    }
}
