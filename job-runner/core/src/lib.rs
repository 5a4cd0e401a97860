//! job-runner's formats and decisions. This crate links no client, starts no process and has no terminal.
//!
//! It is no public API.

pub mod address;
pub mod api_error;
pub mod failure;
pub mod formats;
pub mod health;
pub mod limits;
pub mod plan;
pub mod record;
pub mod redact;
pub mod repair;
#[cfg(any(test, feature = "testing"))]
pub mod testing;

pub use failure::{Failure, Result};
