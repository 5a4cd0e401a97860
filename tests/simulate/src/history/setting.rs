//! The parts that specs are made of.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::VariantArray;

use super::choices;
use crate::{
    names::{AWAY, DEPLOYER, FAILING_SCRIPT, MISSING_IMAGE, OLD_IMAGE, PASSWORD, SITES, TENANT, TRUSTED},
    store::{Key, Kind, Time, timestamp},
};

choices! {
    pub enum Home { Trusted, Tenant }

    /// Where a release is, seen from its HelmChart.
    pub enum Target { Home, Away, TenantNamespace, RemoteCluster }

    pub enum Window { None, EveryOtherMinute, Freeze, Never }

    pub enum Outcome { Ready, Unready, Invalid }

    pub enum DriftMode { Report, Correct, Ignore }

    pub enum Image { Default, Old, Missing }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place(pub Home, pub char);

/// A change to a spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Values(u8),
    /// How long the release takes to become ready.
    Seconds(u8),
    Outcome(Outcome),
    Version(u8),
    FollowNewest,
    OtherChart(bool),
    NoValuesFrom,
    ValuesFromSecret,
    ValuesFromConfigMap,
    ValuesFromTenant,
    /// From what the release of this name exports.
    ValuesFromExport(char),
    Export,
    Variable(bool),
    NoDependency,
    DependsOn {
        name: char,
        healthy: bool,
    },
    DependsOnElsewhere(Place),
    /// Depends on it with `healthyFor`, or `promote`, or both.
    After {
        name: char,
        soaks: bool,
        promotes: bool,
    },
    Window(Window),
    /// It is never ready in this site.
    FailsIn(Option<usize>),
    Approval(bool),
    Suspend(bool),
    Interval(bool),
    Drift(DriftMode),
    Orphan(bool),
    Adopt(bool),
    Retries(u8),
    RollBackOnFailure(bool),
    FailingUninstall(bool),
    Dedicated(bool),
    RunAsGroup(bool),
    Image(Image),
    GivenAccount(bool),
    ClusterScope(bool),
    Rules(bool),
    Bootstrap(bool),
    InvalidField(bool),
}

impl Home {
    pub fn namespace(self) -> &'static str {
        match self {
            Self::Trusted => TRUSTED,
            Self::Tenant => TENANT,
        }
    }
}

impl Window {
    const FREEZE: Range<Time> = Time::from_secs(20)..Time::from_secs(200);

    fn json(self) -> Value {
        let deny = |until| json!([{"kind": "Deny", "from": timestamp(Self::FREEZE.start), "until": until}]);
        match self {
            Self::None => Value::Null,
            Self::EveryOtherMinute => json!([{"kind": "Allow", "schedule": "*/2 * * * *", "duration": "1m"}]),
            Self::Freeze => deny(timestamp(Self::FREEZE.end)),
            Self::Never => deny(json!("2100-01-01T00:00:00Z")),
        }
    }

    pub fn of(spec: &Value) -> Self {
        Self::VARIANTS.iter().copied().find(|it| it.json() == spec["windows"]).unwrap_or(Self::None)
    }

    /// A history begins on an even minute.
    pub fn is_open(self, now: Time) -> bool {
        match self {
            Self::None => true,
            Self::EveryOtherMinute => now.as_secs() % 120 < 60,
            Self::Freeze => !Self::FREEZE.contains(&now),
            Self::Never => now < Self::FREEZE.start,
        }
    }
}

impl Place {
    pub fn key(self, kind: Kind) -> Key {
        kind.key(self.0.namespace(), &self.1.to_string())
    }
}

impl Target {
    /// A sound spec for a release there.
    pub fn spec(self, release: Option<char>) -> Value {
        let mut spec = json!({
            "chart": {"url": "oci://example.com/charts", "name": "web", "version": "1.0.0"},
            "helmValues": {"password": PASSWORD},
            "timeout": "30s",
        });
        let place = match self {
            Self::Home => json!({}),
            Self::Away => json!({"release": {"namespace": AWAY, "createNamespace": true}}),
            Self::TenantNamespace => json!({"release": {"namespace": TENANT, "createNamespace": true}}),
            Self::RemoteCluster => {
                json!({"release": {"namespace": AWAY}, "kubeConfig": {"secretRef": {"name": "kubeconfig"}}})
            }
        };
        json_patch::merge(&mut spec, &place);
        if let Some(name) = release {
            spec["release"]["name"] = json!(name);
        }
        spec
    }
}

impl Setting {
    /// As a merge patch of a step, which has `export` among the fields of a spec.
    pub fn patch(self, release: &str) -> Value {
        let from_secret = |reference| json!({"valuesFrom": [{"secretRef": reference}]});
        match self {
            Self::Values(edit) => json!({"helmValues": {"edit": edit}}),
            Self::Seconds(seconds) => json!({"helmValues": {"seconds": seconds}}),
            Self::Outcome(outcome) => {
                json!({"helmValues": {"outcome": format!("{outcome:?}").to_lowercase()}})
            }
            Self::Version(patch) => {
                json!({"chart": {"version": format!("1.0.{patch}"), "upgradePolicy": null}})
            }
            Self::FollowNewest => {
                json!({"chart": {"version": "1.x", "upgradePolicy": "Newest"}, "interval": "2m"})
            }
            Self::OtherChart(on) => json!({"chart": {"name": if on { "other" } else { "web" }}}),
            Self::NoValuesFrom => json!({"valuesFrom": null}),
            Self::ValuesFromSecret => from_secret(json!({"name": "values"})),
            Self::ValuesFromConfigMap => json!({"valuesFrom": [{"configMapRef": {"name": "values"}}]}),
            Self::ValuesFromTenant => from_secret(json!({"name": "values", "namespace": TENANT})),
            Self::ValuesFromExport(name) => from_secret(json!({"name": format!("{name}-exports")})),
            Self::Export => {
                json!({"export": {"viaSecret": format!("{release}-exports"), "template": "a: b"}})
            }
            Self::Variable(on) => {
                let from = json!({"secretKeyRef": {"name": "variable", "key": "values.yaml"}});
                json!({"jobVars": {"env": on.then(|| json!([{"name": "TOKEN", "valueFrom": from}]))}})
            }
            Self::NoDependency => json!({"dependsOn": null}),
            Self::DependsOn { name, healthy } => json!({"dependsOn": [{"name": name, "healthy": healthy}]}),
            Self::DependsOnElsewhere(Place(home, name)) => {
                json!({"dependsOn": [{"name": name, "namespace": home.namespace()}]})
            }
            Self::After { name, soaks, promotes } => {
                let mut entry = json!({"name": name, "promote": promotes});
                json_patch::merge(&mut entry, &json!({"healthyFor": soaks.then_some("45s")}));
                json!({"dependsOn": [entry]})
            }
            Self::Window(window) => json!({"windows": window.json()}),
            Self::FailsIn(nth) => json!({"helmValues": {"failsIn": nth.map(|nth| SITES[nth % SITES.len()])}}),
            Self::Approval(on) => json!({"approval": on.then_some("Manual")}),
            Self::Suspend(on) => json!({"suspend": on.then_some(true)}),
            Self::Interval(on) => json!({"interval": on.then_some("2m")}),
            Self::Drift(mode) => json!({"drift": {"mode": mode}}),
            Self::Orphan(on) => json!({"deletionPolicy": on.then_some("Orphan")}),
            Self::Adopt(on) => json!({"adopt": on.then_some(true)}),
            Self::Retries(count) => json!({"retries": count}),
            Self::RollBackOnFailure(on) => json!({"onFailure": on.then_some("Rollback")}),
            Self::FailingUninstall(on) => json!({"preUninstall": on.then_some(FAILING_SCRIPT)}),
            Self::Dedicated(on) => json!({"jobVars": {"dedicated": on}}),
            Self::RunAsGroup(on) => {
                json!({"jobVars": {"securityContext": on.then(|| json!({"runAsGroup": 1000}))}})
            }
            Self::Image(Image::Default) => json!({"jobVars": {"image": null}}),
            Self::Image(Image::Old) => json!({"jobVars": {"image": OLD_IMAGE}}),
            Self::Image(Image::Missing) => json!({"jobVars": {"image": MISSING_IMAGE}}),
            Self::GivenAccount(on) => json!({"serviceAccountName": on.then_some(DEPLOYER)}),
            Self::ClusterScope(on) => json!({"rbac": {"scope": on.then_some("Cluster")}}),
            Self::Rules(on) => {
                let rules = json!([{"apiGroups": ["example.com"], "resources": ["things"], "verbs": ["*"]}]);
                json!({"rbac": {"rules": on.then_some(rules)}})
            }
            Self::Bootstrap(on) => json!({"bootstrap": on.then_some(true)}),
            Self::InvalidField(on) => {
                json!({"drift": {"ignore": on.then(|| json!([{"paths": ["no-pointer"]}]))}})
            }
        }
    }
}
