//! What the operator counts as it works.

use std::time::Duration;

use helm_job_api::{Outcome, Reason, status::Action};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};

/// Values are names and enums, which need no escaping.
pub type Labels = Vec<(&'static str, String)>;

const SECONDS: [f64; 11] = [1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];

pub struct EndedRun {
    pub action: Action,
    pub outcome: Outcome,
    pub reason: Reason,
    pub took: Duration,
}

pub struct Metrics {
    pub runs: Family<Labels, Histogram, fn() -> Histogram>,
    pub errors: Counter,
    pub contested: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            runs: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            errors: Counter::default(),
            contested: Gauge::default(),
        }
    }
}

impl Metrics {
    pub fn count_run(&self, EndedRun { action, outcome, reason, took }: &EndedRun) {
        let labels = vec![
            ("action", action.to_string()),
            ("outcome", outcome.to_string()),
            ("reason", reason.to_string()),
        ];
        self.runs.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn count_error(&self) {
        self.errors.inc();
    }

    pub fn set_contested_namespaces(&self, count: usize) {
        self.contested.set(count as i64);
    }
}
