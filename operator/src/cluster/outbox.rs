//! Bringing the notices in an object's status up to date.

use helm_job_api::notice::Notifications;
use kube::core::ObjectMeta;

use crate::{
    context::{Context, deliveries::Message},
    decide::notices::Outbox,
    model::names::{self, Key},
};

/// A step has the labels of its pipeline too.
fn receivers(context: &Context, metadata: &ObjectMeta) -> Vec<String> {
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let pipeline = names::pipeline_of(metadata)
        .and_then(|it| context.cache.pipelines.get(&Key::new(namespace, &it.name)));
    let mut labels = pipeline.and_then(|it| it.pipeline.metadata.labels.clone()).unwrap_or_default();
    labels.extend(metadata.labels.clone().unwrap_or_default());
    context.settings.notifications.of(namespace, &labels)
}

/// Takes out what has been delivered. `note` is called only if the object concerns a receiver.
pub fn update(
    context: &Context,
    metadata: &ObjectMeta,
    before: &Notifications,
    note: impl FnOnce(&mut Outbox),
) -> Notifications {
    let configured = &context.settings.notifications.0;
    if configured.is_empty() {
        return Notifications::default();
    }
    let uid = metadata.uid.as_deref().unwrap_or_default();
    let mut all = if before.owner == uid { before.clone() } else { Notifications::default() };
    let exists = |name: &str| configured.iter().any(|it| it.name == name);
    context.deliveries.remove_settled(uid, &mut all, exists);
    let mut outbox = Outbox {
        all,
        receivers: receivers(context, metadata),
        now: context.clock.now(),
        dropped: Vec::new(),
    };
    match outbox.receivers.is_empty() {
        true => outbox.all.announced.clear(),
        false => note(&mut outbox),
    }
    let (mut all, dropped) = outbox.close();
    if all.count > 0 {
        all.owner = uid.into();
    }
    dropped.iter().for_each(|receiver| context.metrics.count_notices(receiver, "dropped", 1));
    all
}

/// Call it once status is written.
pub fn announce(context: &Context, written: &Notifications) {
    if !written.pending.is_empty() {
        context.deliveries.news.send_replace(());
    }
}

/// For a HelmChart that has been let go, and whose status can keep nothing any more.
pub fn hand_over(context: &Context, metadata: &ObjectMeta, all: Notifications) {
    let message =
        |notice| Message { is_of_pipeline: false, key: Key::of(metadata), uid: all.owner.clone(), notice };
    let dropped = context.deliveries.keep(all.pending.into_iter().map(message));
    dropped.iter().for_each(|receiver| context.metrics.count_notices(receiver, "dropped", 1));
}
