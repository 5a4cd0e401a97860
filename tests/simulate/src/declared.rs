//! What a HelmChart or a step declares, read from its JSON.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    names::{TRUSTED, VALUES_PATH},
    store::{Key, Kind, Object, Store, items, text},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    /// The name of the kubeconfig's Secret. Those of one name lead to one cluster.
    pub cluster: Option<String>,
    pub namespace: String,
    pub name: String,
}

impl Release {
    pub fn is_remote(&self) -> bool {
        self.cluster.is_some()
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "release {}/{}", self.namespace, self.name)?;
        self.cluster.iter().try_for_each(|cluster| write!(out, " in {cluster}"))
    }
}

#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub spec: &'a Value,
    /// With the spec of a step with `forEach`: the Secret or Namespace that this is for.
    pub member: Option<&'a Object>,
}

impl<'a> Declared<'a> {
    pub fn of(chart: &'a Value) -> Self {
        let metadata = &chart["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        Self { namespace, name, spec: &chart["spec"], member: None }
    }

    /// As a release's records name their owner.
    pub fn identity(self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn release(self) -> Release {
        let member = |kind| self.member.filter(|it| it.key.kind == kind).map(|it| it.key.name.as_str());
        let namespace = member(Kind::Namespace).or(self.spec["release"]["namespace"].as_str());
        Release {
            cluster: member(Kind::Secret)
                .or(self.spec["kubeConfig"]["secretRef"]["name"].as_str())
                .map(Into::into),
            namespace: namespace.unwrap_or(self.namespace).into(),
            name: self.spec["release"]["name"].as_str().unwrap_or(self.name).into(),
        }
    }

    /// Whether a pipeline that declares this one has the other as its HelmChart. Another key gives another HelmChart.
    pub fn is_run_by(self, chart: &Object) -> bool {
        let key = &chart.spec()["kubeConfig"]["secretRef"]["key"];
        self.release() == Declared::of(&chart.json).release() && self.spec["forEach"]["kubeConfigKey"] == *key
    }

    pub fn is_trusted(self) -> bool {
        self.namespace == TRUSTED
    }

    pub fn chart_name(self) -> &'a str {
        text(&self.spec["chart"]["name"])
    }

    pub fn follows_newest(self) -> bool {
        self.spec["chart"]["upgradePolicy"] == "Newest" && self.promoted_dependency().is_none()
    }

    pub fn promoted_dependency(self) -> Option<Key> {
        let found = items(&self.spec["dependsOn"]).iter().find(|other| other["promote"] == true);
        found.map(|other| self.key(Kind::HelmChart, other))
    }

    /// Those that have to soak, each with the time that it must have been Healthy for.
    pub fn soaks(self) -> impl Iterator<Item = (Key, Duration)> {
        let all = items(&self.spec["dependsOn"]).iter();
        all.filter_map(move |other| Some((self.key(Kind::HelmChart, other), healthy_for(other)?)))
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

    /// The part of that which the members of a step share. With `is_promoted`, another step decides the version.
    pub fn shared_content(self, is_promoted: bool) -> Value {
        let mut values = self.spec["helmValues"].clone();
        json_patch::merge(&mut values, &json!({VALUES_PATH: null}));
        json!([self.spec["chart"]["name"], (!is_promoted).then_some(&self.spec["chart"]["version"]), values])
    }

    /// All that a revision is made of, but for the version that a range gives. `None` if values are missing.
    pub fn content(self, store: &Store) -> Option<String> {
        let values = self.values_from().map(|key| Some(&store.get(&key)?.json["data"]));
        Some(json!([self.own_content(), values.collect::<Option<Vec<_>>>()?]).to_string())
    }
}

/// Of a step, or of an entry in `dependsOn`.
pub fn healthy_for(holder: &Value) -> Option<Duration> {
    helm_job_api::duration::parse(holder["healthyFor"].as_str()?)
}
