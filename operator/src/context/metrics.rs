//! What the operator counts as it works.

use std::time::Duration;

use helm_job_api::{Outcome, Reason, status::Action};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};

/// The encoder escapes nothing, so a value that is no name and no enum goes through [`escaped`].
pub type Labels = Vec<(&'static str, String)>;

pub fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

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
    pub notices: Family<Labels, Counter>,
    pub failed_posts: Family<Labels, Counter>,
    pub pending_notices: Family<Labels, Gauge>,
    pub receiver_up: Family<Labels, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            runs: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            errors: Counter::default(),
            contested: Gauge::default(),
            notices: Family::default(),
            failed_posts: Family::default(),
            pending_notices: Family::default(),
            receiver_up: Family::default(),
        }
    }
}

fn of_receiver(name: &str) -> Labels {
    vec![("receiver", name.into())]
}

impl Metrics {
    /// So that its first failure shows as an increase.
    pub fn add_receiver(&self, name: &str) {
        ["delivered", "dropped"].into_iter().for_each(|result| self.count_notices(name, result, 0));
        self.failed_posts.get_or_create(&of_receiver(name)).inc_by(0);
        self.set_receiver_up(name, true);
    }

    pub fn count_notices(&self, receiver: &str, result: &'static str, count: usize) {
        let labels = vec![("receiver", receiver.into()), ("result", result.into())];
        self.notices.get_or_create(&labels).inc_by(count as u64);
    }

    pub fn count_failed_post(&self, receiver: &str) {
        self.failed_posts.get_or_create(&of_receiver(receiver)).inc();
    }

    pub fn set_pending_notices(&self, receiver: &str, count: usize) {
        self.pending_notices.get_or_create(&of_receiver(receiver)).set(count as i64);
    }

    pub fn set_receiver_up(&self, receiver: &str, is_up: bool) {
        self.receiver_up.get_or_create(&of_receiver(receiver)).set(is_up.into());
    }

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
