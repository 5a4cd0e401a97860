//! The parts that roll-outs are made of.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Setting, choices};
use crate::names::{RING, VALUES_PATH};

choices! {
    pub enum SiteKind { Namespace, Cluster }

    pub enum Ring { Canary, Early, Rest }

    pub enum Limit { Default, One, Two, Half, All }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wave {
    pub settings: Vec<WaveSetting>,
}

/// A change to a step that a HelmChart has no field for, or else any other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WaveSetting {
    MaxParallel(Limit),
    MaxFailed(Limit),
    HealthyFor(bool),
    /// From the step before it.
    Promote(bool),
    Prune(bool),
    ValuesPath(bool),
    ValuesKey(bool),
    KubeConfigKey(bool),
    Ring(Ring),
    /// A new name for the step.
    Name(char),
    Spec(Setting),
}

impl Ring {
    pub fn label(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl SiteKind {
    pub fn selecting(self, ring: Ring) -> Value {
        let field = if self == Self::Cluster { "clusters" } else { "namespaces" };
        json!({"forEach": {field: {"matchLabels": {RING: ring.label()}}}})
    }
}

impl Limit {
    fn json(self) -> Value {
        match self {
            Self::Default => Value::Null,
            Self::One => json!(1),
            Self::Two => json!(2),
            Self::Half => json!("50%"),
            Self::All => json!("100%"),
        }
    }
}

impl WaveSetting {
    /// As a merge patch of `step`. `None` if it does not fit that, or needs a `previous` step.
    pub fn patch(self, step: &Value, previous: Option<&str>) -> Option<Value> {
        let has_clusters = !step["forEach"]["clusters"].is_null();
        let previous = previous.filter(|_| step["needs"].is_null());
        let of_for_each = |fields: Value| step.get("forEach").map(|_| json!({"forEach": fields}));
        match self {
            Self::MaxParallel(limit) => of_for_each(json!({"maxParallel": limit.json()})),
            Self::MaxFailed(limit) => of_for_each(json!({"maxFailed": limit.json()})),
            Self::HealthyFor(on) => previous.map(|_| json!({"healthyFor": on.then_some("45s")})),
            Self::Promote(on) => previous.map(|name| json!({"promoteFrom": on.then_some(name)})),
            Self::Prune(on) => of_for_each(json!({"prune": on.then_some(true)})),
            Self::ValuesPath(on) => of_for_each(json!({"valuesPath": on.then_some(VALUES_PATH)})),
            Self::ValuesKey(on) => {
                of_for_each(json!({"valuesKey": on.then_some("values.yaml")})).filter(|_| has_clusters)
            }
            Self::KubeConfigKey(on) => {
                of_for_each(json!({"kubeConfigKey": on.then_some("config")})).filter(|_| has_clusters)
            }
            Self::Ring(ring) => {
                let kind = if has_clusters { SiteKind::Cluster } else { SiteKind::Namespace };
                step.get("forEach").map(|_| kind.selecting(ring))
            }
            Self::Name(name) => Some(json!({"name": format!("step-{name}")})),
            Self::Spec(setting) => Some(setting.patch("r")),
        }
    }
}
