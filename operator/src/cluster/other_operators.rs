//! Reporting namespaces that a release with `watchNamespace` serves as well as this operator.

use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::core::ObjectMeta;

use super::{events::Event, objects::Objects};
use crate::{context::Context, model::names::OPERATOR};

/// Only an operator that serves everything knows that the other's HelmCharts are its own too.
pub async fn report(context: &Context) -> kube::Result<()> {
    if context.settings.watched_namespace().is_some() || context.settings.selector.is_some() {
        return Ok(());
    }
    let watched =
        |binding: ObjectMeta| binding.namespace.filter(|_| binding.name.as_deref() == Some(OPERATOR));
    let bindings = Objects::of::<RoleBinding>(&context.client, None);
    let contested = bindings.gather(&format!("app.kubernetes.io/name={OPERATOR}"), watched).await?;
    context.metrics.set_contested_namespaces(contested.len());
    for namespace in contested {
        let message = format!(
            "two operators serve namespace `{namespace}`: the one in `{}`, and the one that the RoleBinding \
             `{namespace}/{OPERATOR}` names\nhint: uninstall one, or give them selectors that do not overlap",
            context.client.default_namespace()
        );
        Event::warning("TwoOperators", message).publish_about_namespace(context, &namespace).await;
    }
    Ok(())
}
