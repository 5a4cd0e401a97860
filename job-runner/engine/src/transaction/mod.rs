//! The only code that changes a release.
//!
//! ```text
//! begin ─▶ plan ─▶ owner ─▶ approval ─▶ Lease, recovery ─▶ reserve, observe, judge, compare ─▶ write ─▶ verify, trim
//!           ▲                                 │                             │
//!           └──── the release has changed ────┴──── not as it was shown ────┘
//! ```
//!
//! Every module below is private, and writing takes an [`access::WriteAccess`] that only they can make. So all that a
//! verb can do is hand [`Transaction::execute`] a plan.

pub(crate) mod access;
mod admission;
mod amendments;
mod apply;
mod approval;
mod cluster_identity;
mod correction;
mod definitions;
mod delete_hooks;
mod deletion;
mod deploy;
mod execute;
mod helm_runs;
mod hiding;
mod kept_data;
mod lease;
mod new_seal;
mod own_wait;
mod pauses;
mod preparation;
mod preserving;
mod readiness;
mod record_watch;
mod records;
mod recovery;
mod recreate;
mod reservations;
mod retain;
mod rollback;
mod scripts;
mod seals;
mod server_side;
mod stored_versions;
#[cfg(test)]
mod tests;
mod transient_retry;
mod uninstall;
mod uninstall_status;
mod verification;
mod waiting;
mod writer;

pub use execute::Transaction;
