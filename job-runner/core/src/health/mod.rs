//! Whether one live object is healthy: by the spec's `healthChecks`, or else by what its kind's status means.

mod builtin;
mod expressions;

pub use builtin::{condition, is_passive, is_workload};
pub use expressions::Checks;
use serde_json::Value;

/// The texts follow the object's name, as in "has failed".
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Health {
    Healthy,
    /// It may yet become healthy.
    Pending(String),
    /// It will not, unless it is changed.
    Failed(String),
    /// It could not be read.
    Unknown(String),
}

impl Health {
    /// With `awaits_jobs`, a Job that is still running is not healthy yet.
    pub async fn of(object: &Value, checks: &Checks, awaits_jobs: bool) -> Self {
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Self::Pending("is being deleted".into());
        }
        match checks.judge(object).await {
            Some(health) => health,
            None => builtin::judge(object, awaits_jobs),
        }
    }

    pub fn shortfall(&self) -> Option<&str> {
        match self {
            Self::Healthy => None,
            Self::Pending(text) | Self::Failed(text) | Self::Unknown(text) => Some(text),
        }
    }
}
