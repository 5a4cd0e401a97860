//! Whether an autoscaler targets an object, once an operation has added and removed the release's own.

use serde_json::Value;

use super::{
    field_owners::{self, Manager},
    merge::Lists,
};
use crate::formats::manifest::{Document, KEEP_ANNOTATION, annotation, each, text_at};

const HPA: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");
/// KEDA makes an HPA for each, and owns it.
const SCALED_OBJECT: (&str, &str) = ("keda.sh", "ScaledObject");

pub fn is_autoscaler(document: &Document) -> bool {
    document.is(HPA) || document.is(SCALED_OBJECT)
}

/// Whether its kind can have a `scale` subresource.
pub fn may_be_scaled(document: &Document) -> bool {
    ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"].contains(&document.kind())
        || Lists::of(document) == Lists::Whole
}

fn aims_at(autoscaler: &Value, object: &Document) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let group = text_at(target, "/apiVersion").split_once('/').map(|(group, _)| group);
    // KEDA's default. An HPA always names a kind.
    let kind = target["kind"].as_str().unwrap_or("Deployment");
    target["name"] == object.name() && kind == object.kind() && group.is_none_or(|it| it == object.group())
}

/// A release's autoscalers in one namespace.
#[derive(Default)]
pub struct Autoscalers {
    pub wanted: Vec<Document>,
    pub removed: Vec<Document>,
}

impl Autoscalers {
    /// Whether the operation rewrites or deletes a live HPA, or what that was made for.
    fn supersede(&self, hpa: &Value) -> bool {
        let stands_for = |own: &Document| {
            let is_owner = |owner: &Value| owner["kind"] == own.kind() && owner["name"] == own.name();
            own.is(HPA) && hpa["metadata"]["name"] == own.name()
                || each(&hpa["metadata"]["ownerReferences"]).any(is_owner)
        };
        let is_kept = annotation(hpa, KEEP_ANNOTATION) == Some("keep");
        self.wanted.iter().any(stands_for) || !is_kept && self.removed.iter().any(stands_for)
    }

    /// `listed` are the namespace's HPAs. If the account may not list them, whoever last scaled `live` has to tell.
    pub fn target(&self, object: &Document, live: &Value, listed: Option<&[Value]>) -> bool {
        let is_among = |all: &[Document]| all.iter().any(|own| aims_at(own.value(), object));
        if is_among(&self.wanted) {
            return true;
        }
        match listed {
            Some(listed) => listed.iter().any(|hpa| aims_at(hpa, object) && !self.supersede(hpa)),
            None => {
                let is_by_program = matches!(field_owners::scaled(live), Some((_, Manager::Program)));
                is_by_program && !is_among(&self.removed)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn an_object_is_autoscaled_if_an_autoscaler_targets_it_afterwards() {
        let hpa = |metadata: &str, target: &str| {
            parse(&format!(
                "{{apiVersion: autoscaling/v2, kind: {}, metadata: {metadata}, spec: {{scaleTargetRef: {target}}}}}",
                HPA.1
            ))
        };
        let at_web = "{apiVersion: apps/v1, kind: Deployment, name: web}";
        let own = hpa("{name: h}", at_web);
        let kept = hpa("{name: h, annotations: {helm.sh/resource-policy: keep}}", at_web);
        let of_keda = hpa("{name: keda-hpa-s, ownerReferences: [{kind: ScaledObject, name: s}]}", at_web);
        let other_name = hpa("{name: h}", "{apiVersion: apps/v1, kind: Deployment, name: api}");
        let other_kind = hpa("{name: h}", "{apiVersion: apps/v1, kind: StatefulSet, name: web}");
        let other_group = hpa("{name: h}", "{apiVersion: a.io/v1, kind: Deployment, name: web}");
        let keda = parse(
            "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: s}, spec: {scaleTargetRef: {name: web}}}",
        );
        let web = Document::new(parse("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}"));
        for (case, wanted, removed, listed, scaled_by, expected) in [
            ("none", None, None, Some(vec![]), "kube-controller-manager", false),
            ("outside the release", None, None, Some(vec![&own]), "kubectl", true),
            ("of others", None, None, Some(vec![&other_name, &other_kind, &other_group]), "keda", false),
            ("added", Some(&own), None, Some(vec![]), "kubectl", true),
            ("removed", None, Some(&own), Some(vec![&own]), "kube-controller-manager", false),
            ("dropped but kept", None, Some(&own), Some(vec![&kept]), "kube-controller-manager", true),
            ("aimed elsewhere", Some(&other_name), None, Some(vec![&own]), "kube-controller-manager", false),
            ("KEDA's", None, None, Some(vec![&of_keda]), "keda", true),
            ("KEDA's, added", Some(&keda), None, Some(vec![]), "kubectl", true),
            ("KEDA's, removed", None, Some(&keda), Some(vec![&of_keda]), "keda", false),
            ("hidden", None, None, None, "kube-controller-manager", true),
            ("hidden, and scaled by hand", None, None, None, "kubectl", false),
            ("hidden, and the release's", Some(&own), None, None, "kubectl", true),
            ("hidden, and removed", None, Some(&own), None, "kube-controller-manager", false),
        ] {
            let documents = |one: Option<&Value>| one.cloned().map(Document::new).into_iter().collect();
            let autoscalers = Autoscalers { wanted: documents(wanted), removed: documents(removed) };
            let listed: Option<Vec<Value>> = listed.map(|all| all.into_iter().cloned().collect());
            let entry = json!({"manager": scaled_by, "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
            let live = json!({"metadata": {"managedFields": [entry]}});
            assert_eq!(autoscalers.target(&web, &live, listed.as_deref()), expected, "{case}");
        }
    }
}
