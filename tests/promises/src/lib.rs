//! The seven promises of docs/promises.md, as checks.

mod finding;
mod known;

pub use finding::{Finding, Promise};
pub use known::{Cause, Known};
