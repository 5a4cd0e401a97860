//! Kubernetes Events. They are a courtesy: one that cannot be written is only logged.

use helm_job_api::{answer, approval::ApprovalInfo, report::cut_middle, text};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, Resource, api::ListParams, core::ObjectMeta};
use tracing::{debug, info, warn};

use crate::{
    context::{Context, warned::Uids},
    model::{names::OPERATOR, slim::Slim},
};

/// In one answer. Past this, each object is asked about by itself.
const MOST_WARNINGS: u32 = 200;

pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl ToString, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.to_string(), message: message.into() }
    }

    pub fn skip_requested(what: &str) -> Self {
        Self::warning("WaitsSkipped", format!("someone has asked that {what} wait for no soak and no window"))
    }

    pub fn approved(approval: &ApprovalInfo) -> Self {
        Self::normal("Approved", format!("plan {} was approved by {}", approval.plan, approval.approver()))
    }

    pub fn resumed(message: String) -> Self {
        Self::normal("Resumed", message)
    }

    pub fn warning(reason: impl ToString, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }

    pub async fn publish(self, context: &Context, object: &impl Resource<DynamicType = ()>) {
        self.publish_about(context, object.object_ref(&())).await;
    }

    /// Such an Event lives in `default`, so it suits a terminating namespace too, which accepts none.
    pub async fn publish_about_namespace(self, context: &Context, name: &str) {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        self.publish_about(context, core::Namespace { metadata, ..Default::default() }.object_ref(&())).await;
    }

    async fn publish_about(self, context: &Context, object: ObjectReference) {
        // As a field, which both formats escape, a tenant's text stays on one line of the log.
        match self.is_warning {
            true => warn!(reason = self.reason, detail = self.message),
            false => info!(reason = self.reason, detail = self.message),
        }
        let api = Api::namespaced(context.client.clone(), object.namespace.as_deref().unwrap_or("default"));
        let now = context.clock.now();
        let event = core::Event {
            metadata: ObjectMeta { name: Some(event_name(&object, now)), ..ObjectMeta::default() },
            involved_object: object,
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(self.reason),
            message: Some(cut_middle(&text::plain(&self.message), 1024)),
            source: Some(EventSource { component: Some(OPERATOR.into()), host: None }),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            ..core::Event::default()
        };
        if let Err(error) = api.create(&Default::default(), &event).await {
            debug!(error = answer::cause(&error), "cannot write an Event");
        }
    }
}

/// Sorts by time, as the names that Kubernetes gives do.
fn event_name(object: &ObjectReference, now: Timestamp) -> String {
    let stem = helm_job_api::names::shorten(object.name.as_deref().unwrap_or_default(), 200);
    format!("{stem}.{:x}", now.as_nanosecond())
}

async fn warned_objects(events: &Api<Slim<core::Event>>) -> kube::Result<Uids> {
    let page = events.list(&ListParams::default().fields("type=Warning").limit(MOST_WARNINGS)).await?;
    let is_whole = page.metadata.continue_.as_deref().is_none_or(str::is_empty);
    Ok(is_whole.then(|| page.into_iter().filter_map(|Slim(event)| event.involved_object.uid).collect()))
}

/// The newest warning about an object. Only Events say why a Job has no pod, or a volume no data.
pub async fn last_warning(context: &Context, namespace: &str, uid: &str) -> kube::Result<Option<String>> {
    let events = Api::namespaced(context.client.clone(), namespace);
    if !context.warned.may_have(namespace, uid, warned_objects(&events)).await? {
        return Ok(None);
    }
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning"));
    let events = events.list(&params).await?;
    Ok(events
        .into_iter()
        .map(|Slim(event)| event)
        .max_by_key(|event| event.last_timestamp.clone())
        .and_then(|event| event.message))
}
