//! What the operator and job-runner share.
//!
//! ```text
//! operator ── HelmChart ──▶ job-runner
//!          ◀──  Report  ──
//! ```

pub mod chart;
pub mod conditions;
pub mod crd;
pub mod duration;
pub mod job_vars;
pub mod lease;
pub mod names;
pub mod order;
pub mod pipeline;
pub mod post_render;
pub mod reason;
pub mod references;
pub mod release_record;
pub mod report;
pub mod resource;
pub mod source;
pub mod status;
pub mod validate;

pub use chart::{HelmChart, HelmChartSpec};
pub use pipeline::HelmPipeline;
pub use reason::Reason;
pub use report::{Outcome, Report};
