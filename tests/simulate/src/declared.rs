//! What a HelmChart or a step declares, read from its JSON.

use serde_json::{Value, json};

use crate::{
    names::TRUSTED,
    store::{Key, Kind, Object, Store, items, text},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub is_remote: bool,
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for Release {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let place = if self.is_remote { "remote " } else { "" };
        write!(out, "{place}release {}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub spec: &'a Value,
}

impl<'a> Declared<'a> {
    pub fn of(chart: &'a Value) -> Self {
        let metadata = &chart["metadata"];
        Self { namespace: text(&metadata["namespace"]), name: text(&metadata["name"]), spec: &chart["spec"] }
    }

    /// The steps of a pipeline, without its defaults.
    pub fn steps(pipeline: &'a Object) -> impl Iterator<Item = Self> {
        items(&pipeline.spec()["pipeline"]).iter().map(|spec| Self {
            namespace: &pipeline.key.namespace,
            name: text(&spec["release"]["name"]),
            spec,
        })
    }

    /// As a release's records name their owner.
    pub fn identity(self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn release(self) -> Release {
        Release {
            is_remote: !self.spec["kubeConfig"].is_null(),
            namespace: self.spec["release"]["namespace"].as_str().unwrap_or(self.namespace).into(),
            name: self.spec["release"]["name"].as_str().unwrap_or(self.name).into(),
        }
    }

    pub fn is_trusted(self) -> bool {
        self.namespace == TRUSTED
    }

    pub fn chart_name(self) -> &'a str {
        text(&self.spec["chart"]["name"])
    }

    pub fn follows_newest(self) -> bool {
        self.spec["chart"]["upgradePolicy"] == "Newest"
    }

    pub fn drift_mode(self) -> &'a str {
        self.spec["drift"]["mode"].as_str().unwrap_or("Report")
    }

    pub fn has_given_account(self) -> bool {
        !self.spec["serviceAccountName"].is_null()
    }

    fn key(self, kind: Kind, reference: &Value) -> Key {
        kind.key(reference["namespace"].as_str().unwrap_or(self.namespace), text(&reference["name"]))
    }

    /// Those that it may name.
    pub fn dependencies(self) -> impl Iterator<Item = Key> {
        let named = items(&self.spec["dependsOn"]).iter().map(move |other| self.key(Kind::HelmChart, other));
        named.filter(move |key| key.namespace == self.namespace || self.is_trusted())
    }

    pub fn values_from(self) -> impl Iterator<Item = Key> {
        items(&self.spec["valuesFrom"]).iter().map(move |source| match source.get("secretRef") {
            Some(secret) => self.key(Kind::Secret, secret),
            None => self.key(Kind::ConfigMap, &source["configMapRef"]),
        })
    }

    /// The Secrets and ConfigMaps that it refers to.
    pub fn referenced(self) -> impl Iterator<Item = Key> {
        let variables = items(&self.spec["jobVars"]["env"]).iter().map(|it| &it["valueFrom"]["secretKeyRef"]);
        let secrets = variables.chain([&self.spec["kubeConfig"]["secretRef"]]).filter(|it| !it.is_null());
        secrets.map(move |secret| self.key(Kind::Secret, secret)).chain(self.values_from())
    }

    /// Those of them whose changes are promised to start a run.
    pub fn followed(self) -> Vec<Key> {
        let may_look_away = self.is_trusted() && !self.has_given_account();
        self.referenced().filter(|key| key.namespace == self.namespace || may_look_away).collect()
    }

    /// The part of a revision that the spec alone decides.
    pub fn own_content(self) -> Value {
        json!([self.spec["chart"]["name"], self.spec["chart"]["version"], self.spec["helmValues"]])
    }

    /// All that a revision is made of, but for the version that a range gives. `None` if values are missing.
    pub fn content(self, store: &Store) -> Option<String> {
        let values = self.values_from().map(|key| Some(&store.get(&key)?.json["data"]));
        Some(json!([self.own_content(), values.collect::<Option<Vec<_>>>()?]).to_string())
    }
}
