//! Acting on one Helm release. Every verb takes the same path, so none can forget a guard:
//!
//! ```text
//! history ─▶ state ─▶ render ─▶ observe ─▶ effects ─▶ judge ─▶ writer ─▶ verify
//!            (pure)                         (pure)     (pure)
//!                                                         └─ plan
//! ```

mod apply;
mod check;
mod diagnose;
mod effects;
mod export;
mod guards;
mod observe;
mod plan;
mod record;
mod repair;
mod revision;
mod rollback;
mod run;
mod secrets;
mod trust;
mod uninstall;
mod writer;

pub use effects::claims::{STATEFUL_SET, has_deleting_policy};
pub use guards::owner::pipeline_label;
pub use plan::{Deed, Plan, Planned, Position, plan, plan_uninstall};
pub use record::History;
pub use run::{Done, Manager, ReleaseRun, blank_report};
pub use trust::Shelf;
use writer::Writer;
pub use writer::revise;

use crate::Result;

/// What can change a release.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Apply {
        force: bool,
    },
    Check,
    Uninstall,
    /// Leaves the release of a removed step as it is, and no longer its pipeline's.
    Disown,
}

pub struct Performed {
    pub result: Result<Done>,
    /// Whether an object or a record may have changed.
    pub has_changed: bool,
}

pub async fn perform(run: &ReleaseRun<'_>, verb: Verb) -> Performed {
    let writer = Writer::new(run);
    let result = match (writer::seal_what_is_there(&writer).await, verb) {
        (Err(failure), _) => Err(failure),
        (_, Verb::Apply { force }) => apply::apply(&writer, force).await,
        (_, Verb::Check) => check::check(&writer).await,
        (_, Verb::Uninstall) => uninstall::uninstall(&writer).await,
        (_, Verb::Disown) => uninstall::disown(&writer).await,
    };
    Performed { has_changed: writer.close(result.is_ok()).await, result }
}
