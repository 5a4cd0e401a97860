//! Every claim, hook-made Secret and foreign object that has been seen, and that must stay as it was.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    api::{list, path_of},
    charts::HOOK_MADE,
    workload::Workload,
};

/// The label of the ConfigMaps that another release has taken over.
pub const FOREIGN_LABEL: &str = "taken-over";
const AUDITED: [(&str, &str); 3] =
    [("persistentvolumeclaims", ""), ("secrets", HOOK_MADE), ("configmaps", FOREIGN_LABEL)];

#[derive(Default)]
pub struct Ledger {
    /// By path.
    first_seen: BTreeMap<String, Value>,
}

/// What shows that an object is still the same, with its data and its owner.
fn essence(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let owner = &metadata["annotations"]["meta.helm.sh/release-name"];
    json!([metadata["uid"], metadata["deletionTimestamp"], object["data"], owner])
}

impl Ledger {
    /// Notes the objects that are new, and names those that are lost.
    pub fn audit(&mut self, workload: &Workload) -> Vec<String> {
        let mut now = BTreeMap::new();
        for (resource, labels) in AUDITED {
            let objects = list(resource, Some(&workload.ns.name), labels);
            now.extend(objects.iter().map(|object| (path_of(resource, object), essence(object))));
        }
        for (path, essence) in &now {
            self.first_seen.entry(path.clone()).or_insert_with(|| essence.clone());
        }
        let living = workload.subjects.iter().filter(|subject| subject.edit.is_some());
        let lives: Vec<_> = living.map(|subject| format!("-life-{}-", subject.life)).collect();
        // No deletion of the campaign's asks for data to go, so a claim outlasts its release.
        let must_last =
            |path: &str| !path.contains("/secrets/") || lives.iter().any(|life| path.contains(life));
        let lost =
            self.first_seen.iter().filter(|(path, first)| must_last(path) && now.get(*path) != Some(first));
        lost.map(|(path, first)| format!("{path} was {first}, and is {}", json!(now.get(path)))).collect()
    }

    /// How many of each resource were seen.
    pub fn counts(&self) -> [(&'static str, usize); 3] {
        let count =
            |resource| self.first_seen.keys().filter(|path| path.contains(&format!("/{resource}/"))).count();
        AUDITED.map(|(resource, _)| (resource, count(resource)))
    }
}
