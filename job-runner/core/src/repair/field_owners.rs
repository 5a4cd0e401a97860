//! Who wrote a field of a live object, by its `managedFields`.

use serde_json::{Map, Value, json};

use super::{field_path::Step, merge};
use crate::formats::manifest::{FIELD_MANAGER, each, text_at};

/// Shares helm's fields before helm stops sending them, as server-side apply removes a field that loses its last owner.
const CO_OWNER: &str = "helm-job-runner";

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    /// Either helm, or job-runner.
    Helm,
    Kubectl,
    Program,
}

impl Manager {
    fn of(entry: &Value) -> Self {
        match text_at(entry, "/manager") {
            name if name.starts_with(FIELD_MANAGER) => Self::Helm,
            name if name.starts_with("kubectl") => Self::Kubectl,
            _ => Self::Program,
        }
    }
}

/// The entries of `managedFields` that have one node, each with its set of what is below the node.
#[derive(Clone)]
pub struct Owners<'a> {
    sets: Vec<(&'a Value, &'a Value)>,
    is_secret_root: bool,
}

fn members(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.as_object().into_iter().flatten().filter(|(member, _)| *member != ".")
}

fn item_key(member: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(member.strip_prefix("k:")?).ok()
}

impl<'a> Owners<'a> {
    pub fn of(live: &'a Value) -> Self {
        let entries = each(&live["metadata"]["managedFields"]);
        Self {
            sets: entries.map(|entry| (entry, &entry["fieldsV1"])).collect(),
            is_secret_root: live["kind"] == "Secret",
        }
    }

    pub fn include(&self, manager: Manager) -> bool {
        self.sets.iter().any(|(entry, _)| Manager::of(entry) == manager)
    }

    /// Whether the server merges it as one value.
    pub fn own_it_whole(&self) -> bool {
        !self.sets.is_empty() && self.sets.iter().all(|(_, set)| members(set).next().is_none())
    }

    /// The fields by which the server tells the items of this list apart, if it does.
    pub fn item_keys(&self) -> Option<Vec<String>> {
        let mut all = self.sets.iter().flat_map(|(_, set)| members(set));
        all.find_map(|(member, _)| item_key(member)).map(|key| key.keys().cloned().collect())
    }

    /// Whoever owns a node whole owns all that is in it.
    pub fn below(&self, step: &Step) -> Self {
        if self.own_it_whole() {
            return self.clone();
        }
        let mut sets = Vec::new();
        for (entry, set) in &self.sets {
            let found = match step {
                Step::Key(key) => set.get(format!("f:{key}")),
                Step::Item(key) => members(set)
                    .find(|(member, _)| item_key(member).as_ref() == Some(key))
                    .map(|(_, set)| set),
                Step::Index(_) => None,
            };
            sets.extend(found.map(|set| (*entry, set)));
            // Server-side apply notes these under the name that they were sent by.
            if self.is_secret_root && step.as_key() == Some("data") {
                sets.extend(set.get("f:stringData").map(|set| (*entry, set)));
            }
        }
        Self { sets, is_secret_root: false }
    }
}

/// The field that was last written through the `scale` subresource, and who did that.
pub fn scaled(live: &Value) -> Option<(Vec<Step>, Manager)> {
    let entry = each(&live["metadata"]["managedFields"]).rfind(|entry| entry["subresource"] == "scale")?;
    let mut path = Vec::new();
    let mut set = &entry["fieldsV1"];
    while let Some((member, below)) = members(set).next() {
        path.push(Step::key(member.strip_prefix("f:")?));
        set = below;
    }
    Some((path, Manager::of(entry)))
}

/// The `managedFields` under which helm can leave these paths out and remove nothing. `None` if that is so already.
pub fn shared(live: &Value, paths: &[Vec<Step>]) -> Option<Vec<Value>> {
    let is_co_owner =
        |entry: &Value| entry["manager"] == CO_OWNER && entry["apiVersion"] == live["apiVersion"];
    let mut entries: Vec<_> = each(&live["metadata"]["managedFields"]).cloned().collect();
    let position = entries.iter().position(is_co_owner);
    let before = position.map_or(json!({}), |index| entries.remove(index)["fieldsV1"].take());
    let mut fields = before.clone();
    for path in paths {
        let owners = path.iter().fold(Owners::of(live), |owners, step| owners.below(step));
        for (_, set) in owners.sets.iter().filter(|(entry, _)| Manager::of(entry) == Manager::Helm) {
            let wrap = |inner: Value, step: &Step| match step {
                Step::Key(key) => json!({format!("f:{key}"): inner}),
                Step::Item(key) => json!({format!("k:{}", json!(key)): inner}),
                Step::Index(index) => json!({format!("i:{index}"): inner}),
            };
            merge::apply_patch(&mut fields, &path.iter().rev().fold((*set).clone(), wrap));
        }
    }
    if fields == before {
        return None;
    }
    entries.push(json!({
        "manager": CO_OWNER,
        "operation": "Update",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }));
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_helm_owns_is_shared_and_only_once() {
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let of_helm = json!({"f:replicas": {}, "f:paused": {}, "f:ports": {port: {".": {}, "f:name": {}}}});
        let mut live = json!({"apiVersion": "v1", "metadata": {"managedFields": [
            {"manager": "helm", "fieldsV1": {"f:spec": of_helm}},
            {"manager": "rotator", "fieldsV1": {"f:spec": {"f:token": {}}}},
        ]}});
        let item = Step::item(&json!({"port": 80}), &["port".into(), "protocol".into()]);
        let paths = [
            vec![Step::key("spec"), Step::key("token")],
            vec![Step::key("spec"), Step::key("replicas")],
            vec![Step::key("spec"), Step::key("ports"), item, Step::key("name")],
        ];
        assert_eq!(shared(&live, &paths[..1]), None);
        let entries = shared(&live, &paths).unwrap();
        assert_eq!(
            entries[2]["fieldsV1"],
            json!({"f:spec": {"f:replicas": {}, "f:ports": {port: {"f:name": {}}}}})
        );
        live["metadata"]["managedFields"] = entries.into();
        assert_eq!(shared(&live, &paths), None);
    }
}
