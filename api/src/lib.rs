//! What the operator and job-runner share.
//!
//! ```text
//! operator ── HelmChart, RunRequest ──▶ job-runner
//!          ◀──────── Report ──────────
//! ```

pub mod answer;
#[cfg(feature = "client")]
pub mod api_servers;
pub mod approval;
pub mod chart;
pub mod cluster_info;
pub mod conditions;
pub mod crd;
pub mod duration;
pub mod handover;
pub mod health;
pub mod inbox;
pub mod job_vars;
pub mod json;
#[cfg(feature = "client")]
pub mod lease;
pub mod names;
pub mod notice;
pub mod outline;
pub mod pipeline;
pub mod post_render;
pub mod promotion;
pub mod reason;
mod recreate;
pub mod references;
pub mod release_id;
pub mod release_record;
pub mod report;
pub mod request;
pub mod resource;
pub mod rollback;
mod rollback_request;
pub mod run_token;
pub mod selector;
pub mod set;
pub mod source;
pub mod status;
pub mod suspension;
pub mod text;
pub mod validate;
pub mod window;

pub use chart::{HelmChart, HelmChartSpec};
pub use pipeline::HelmPipeline;
pub use reason::{Outcome, Reason};
pub use release_id::ReleaseId;
pub use report::Report;
pub use request::RunRequest;

/// Settings that make a property test quick and the same on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
