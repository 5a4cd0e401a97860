//! Whether one field is left alone.

use base64::prelude::*;
use serde_json::Value;

use super::{
    Evidence,
    node::{Node, is_blank, is_scalar},
};
use crate::repair::{field_owners::Manager, field_path::Step, merge::Lists};

/// Of webhook configurations and APIServices.
const GROUPS_WITH_CA_BUNDLES: [&str; 2] = ["admissionregistration.k8s.io", "apiregistration.k8s.io"];

/// A null is as good as no value.
fn is_same(one: Option<&Value>, other: Option<&Value>) -> bool {
    one.unwrap_or(&Value::Null) == other.unwrap_or(&Value::Null)
}

fn is_unchanged(evidence: &Evidence, node: &Node) -> bool {
    evidence.settled.is_some() && is_same(node.wanted, node.settled)
}

fn is_written_by_others(node: &Node) -> bool {
    node.owners.include(Manager::Program) || node.owners.include(Manager::Kubectl)
}

/// Whether the live value is what helm wrote for another revision, such as one that failed.
fn is_from_other_revision(node: &Node) -> bool {
    let is_in_one = node.live.is_some_and(|live| node.previous.contains(&live));
    is_in_one && node.live != node.wanted && !is_written_by_others(node)
}

/// What names an object or an item, and what helm itself reads or sets there.
fn is_reserved(path: &[Step]) -> bool {
    if let [.., Step::Item(key), Step::Key(name)] = path {
        return key.contains_key(name);
    }
    match path.iter().map(|step| step.as_key().unwrap_or_default()).collect::<Vec<_>>()[..] {
        [] | ["apiVersion" | "kind" | "metadata"] => true,
        ["metadata", "name" | "generateName" | "labels" | "annotations"] => true,
        ["metadata", "labels", key] => key == "app.kubernetes.io/managed-by",
        ["metadata", "annotations", key] => key.contains("helm.sh/"),
        _ => false,
    }
}

/// Also while the count is still the chart's, as it may move at any moment.
fn is_autoscaled(evidence: &Evidence, node: &Node) -> bool {
    match node.wanted {
        _ if node.live.is_none() => false,
        // A chart drops its count to leave it to the autoscaler.
        None => !node.previous.is_empty(),
        Some(Value::Null) => true,
        Some(_) => {
            (evidence.settled.is_none() || is_unchanged(evidence, node)) && !is_from_other_revision(node)
        }
    }
}

fn is_ignored(evidence: &Evidence, node: &Node) -> bool {
    // A single value that is named may be about to change.
    let is_named = node.pointers.iter().any(|rest| rest.is_empty())
        && node.live.is_some_and(is_scalar)
        && node.wanted.is_some()
        && node.atomic_parent.is_none();
    node.is_ignored
        && !node.is_granular()
        && (is_named || !is_same(node.wanted, node.live))
        && is_unchanged(evidence, node)
        && !is_from_other_revision(node)
}

fn is_ca_bundle(node: &Node) -> bool {
    node.path.last().and_then(Step::as_key) == Some("caBundle")
}

fn is_injected_ca(evidence: &Evidence, node: &Node) -> bool {
    if !is_ca_bundle(node) || node.live.is_none_or(is_blank) || node.live == node.wanted {
        return false;
    }
    let encoded = node.wanted.and_then(Value::as_str).unwrap_or_default();
    let own = BASE64_STANDARD.decode(encoded).unwrap_or_else(|_| encoded.into());
    let own = String::from_utf8_lossy(&own);
    let is_placeholder = if evidence.document.is_crd() {
        // No record tells what a CRD in crds/ had, and the server takes nothing but a certificate in place of one.
        let annotations = evidence.wanted["metadata"]["annotations"].as_object();
        let asks_for_injection =
            annotations.is_some_and(|all| all.keys().any(|key| key.contains("inject-ca")));
        let is_dropped = node.wanted.is_none() && !is_written_by_others(node);
        !is_dropped && (asks_for_injection || !own.contains("BEGIN CERTIFICATE"))
    } else {
        // Some charts inject theirs with kubectl, from a hook.
        GROUPS_WITH_CA_BUNDLES.contains(&evidence.document.group())
            && own.trim().is_empty()
            && is_written_by_others(node)
    };
    is_placeholder || is_unchanged(evidence, node) && node.owners.include(Manager::Program)
}

fn is_filled_blank(evidence: &Evidence, node: &Node) -> bool {
    let was_blank = node.previous.iter().copied().any(is_blank);
    let is_blank_in_chart = match node.wanted {
        // No write removes what others add to such a map.
        Some(Value::Object(_)) if node.is_granular() => false,
        Some(wanted) => is_blank(wanted) && (was_blank || node.settled.is_none()),
        None => was_blank,
    };
    if !is_blank_in_chart || node.live.is_none_or(is_blank) || is_from_other_revision(node) {
        return false;
    }
    // Helm comes to own a program's value by writing the list that it is in, or by making the object again. In other
    // places, what nobody else wrote is the server's default.
    let may_have_passed_to_helm = node.atomic_parent.is_some()
        || evidence.document.is_secret_or_config_map()
        || Lists::of(evidence.document) == Lists::Whole;
    node.owners.include(Manager::Program)
        || may_have_passed_to_helm && node.settled.is_some_and(is_blank) && !is_written_by_others(node)
}

/// A blank of the kind that hooks fill in, which helm would empty again right after them.
fn awaits_hook(evidence: &Evidence, node: &Node) -> bool {
    let is_data = evidence.document.is_secret_or_config_map() && node.path[0].as_key() == Some("data");
    evidence.follows_hooks
        && (is_data || is_ca_bundle(node))
        && node.wanted.is_some_and(|wanted| is_blank(wanted) && is_scalar(wanted))
        && node.live.is_none_or(|live| Some(live) == node.wanted)
        && is_unchanged(evidence, node)
}

fn is_preserved(evidence: &Evidence, node: &Node) -> bool {
    !is_reserved(&node.path)
        && (evidence.autoscaled.as_ref() == Some(&node.path) && is_autoscaled(evidence, node)
            || is_ignored(evidence, node)
            || is_injected_ca(evidence, node)
            || is_filled_blank(evidence, node)
            || awaits_hook(evidence, node))
}

/// The outermost nodes that are left alone, at or below `node`.
pub fn preserved<'a>(evidence: &Evidence, node: Node<'a>) -> Vec<Node<'a>> {
    let leads_to_replicas = evidence.autoscaled.as_ref().is_some_and(|path| path.starts_with(&node.path));
    let may_be_filled = evidence.follows_hooks && evidence.document.is_secret_or_config_map();
    if node.wanted == node.live && node.pointers.is_empty() && !leads_to_replicas && !may_be_filled {
        return Vec::new();
    }
    if is_preserved(evidence, &node) {
        return vec![node];
    }
    node.children().into_iter().flat_map(|child| preserved(evidence, child)).collect()
}
