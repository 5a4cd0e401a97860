//! Reading from and writing to the API server. Nothing here decides when a Job runs.

pub mod cleanup;
pub mod deletion;
pub mod events;
pub mod grants;
pub mod kept_jobs;
pub mod kloudlite_job;
pub mod launch;
pub mod members;
pub mod objects;
pub mod observe;
pub mod other_operators;
pub mod outbox;
pub mod peers;
pub mod policies;
pub mod quota;
mod site;
pub mod workloads;
pub mod writer;
