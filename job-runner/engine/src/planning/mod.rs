//! Working out what a verb will do. Nothing here writes.

pub(crate) mod correction;
pub(crate) mod drift;
mod generated;
mod listing;
mod preview;
mod proposal;
pub(crate) mod propose;
pub(crate) mod removal;
pub(crate) mod retention;
pub(crate) mod revision;
pub(crate) mod rollback;
mod secret_parts;
mod standing;
pub(crate) mod unchanged;

pub use listing::Position;
pub use preview::{dry_run_rollback, plan, plan_correction, plan_uninstall};
pub(crate) use proposal::{Proposal, Work};
pub use standing::{Standing, resolved_chart, standing};
