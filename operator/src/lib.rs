//! Turns HelmChart resources into hardened Jobs. It never runs helm and never reads a chart.
//!
//! ```text
//! cache ─▶ controller ─▶ chart, pipeline ─▶ decide (pure) ─▶ Decision
//!   ▲                          │
//!   └──── API server ◀─ cluster ┘ status, Jobs, grants, Events
//! ```
//!
//! This is a library for the sake of `main.rs` and the simulator, and no public API.

mod cache;
mod chart;
mod clock;
mod cluster;
mod context;
mod controller;
mod decide;
pub mod deliberate;
#[cfg(test)]
mod fixtures;
mod job;
mod model;
mod notify;
mod pipeline;
mod pool;
mod program;
mod serve;
mod settings;
mod shared_job;
mod slots;

pub use clock::Clock;
pub use context::{Context, webhook};
pub use controller::run;
pub use program::main;
pub use settings::Settings;
