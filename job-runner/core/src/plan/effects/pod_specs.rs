//! The claims and the Secrets that a workload's pods use.

use serde_json::Value;

use crate::formats::manifest::{each, text_at};

/// By name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct References {
    pub namespace: String,
    claims: Vec<String>,
    /// Of a StatefulSet: what the names of its pods' claims start with.
    claim_prefixes: Vec<String>,
    pub secrets: Vec<String>,
}

/// Custom workloads have theirs where a Deployment does.
pub fn pod_spec(object: &Value) -> Option<&Value> {
    let places = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/spec"];
    places.into_iter().filter_map(|place| object.pointer(place)).find(|spec| spec["containers"].is_array())
}

pub fn claim_prefixes(set: &Value) -> impl Iterator<Item = String> {
    let prefix =
        |template| format!("{}-{}-", text_at(template, "/metadata/name"), text_at(set, "/metadata/name"));
    each(&set["spec"]["volumeClaimTemplates"]).map(prefix)
}

fn secrets(spec: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for volume in each(&spec["volumes"]) {
        names.push(&volume["secret"]["secretName"]);
        names.push(&volume["csi"]["nodePublishSecretRef"]["name"]);
        names.extend(each(&volume["projected"]["sources"]).map(|source| &source["secret"]["name"]));
    }
    for container in each(&spec["containers"]).chain(each(&spec["initContainers"])) {
        names.extend(each(&container["env"]).map(|variable| &variable["valueFrom"]["secretKeyRef"]["name"]));
        names.extend(each(&container["envFrom"]).map(|source| &source["secretRef"]["name"]));
    }
    names.into_iter().filter_map(Value::as_str).map(String::from).collect()
}

impl References {
    /// `None` unless the object is a workload that mounts a claim.
    pub fn of(object: &Value, namespace: &str) -> Option<Self> {
        let spec = pod_spec(object)?;
        let claims =
            each(&spec["volumes"]).filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
        let found = Self {
            namespace: namespace.into(),
            claims: claims.map(String::from).collect(),
            claim_prefixes: claim_prefixes(object).collect(),
            secrets: secrets(spec),
        };
        (!found.claims.is_empty() || !found.claim_prefixes.is_empty()).then_some(found)
    }

    /// Whether the claim is from one of its templates.
    pub fn has_made(&self, namespace: &str, claim: &str) -> bool {
        let has_prefix =
            |prefix: &String| claim.strip_prefix(prefix).is_some_and(|it| it.parse::<u64>().is_ok());
        self.namespace == namespace && self.claim_prefixes.iter().any(has_prefix)
    }

    pub fn mounts(&self, namespace: &str, claim: &str) -> bool {
        self.namespace == namespace && self.claims.iter().any(|name| name == claim)
            || self.has_made(namespace, claim)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn every_way_to_read_a_secret_is_found_in_every_kind_of_workload() {
        let spec = parse(
            "{volumes: [{persistentVolumeClaim: {claimName: data}}, {secret: {secretName: a}}, \
               {csi: {nodePublishSecretRef: {name: b}}}, {projected: {sources: [{secret: {name: c}}, {configMap: {name: x}}]}}], \
              containers: [{env: [{valueFrom: {secretKeyRef: {name: d}}}, {value: x}]}], \
              initContainers: [{envFrom: [{secretRef: {name: e}}]}], imagePullSecrets: [{name: x}]}",
        );
        let template = json!({"template": {"spec": spec}});
        for spec in [spec, json!({"jobTemplate": {"spec": template}}), template] {
            let found = References::of(&json!({"spec": spec}), "ns").unwrap();
            assert_eq!(found.secrets.concat(), "abcde");
            assert!(found.mounts("ns", "data") && !found.mounts("ns", "x") && !found.mounts("other", "data"));
        }
    }
}
