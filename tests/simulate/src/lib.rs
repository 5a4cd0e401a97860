//! The operator's real watches, queue and passes, over a fake clock, API server, kubelet and runner.
//! See its README.
//!
//! ```text
//! history ─▶ user ─▶ store ◀─ server ◀─▶ operator
//!                     ▲ └─▶ checks
//!              cluster, runner
//! ```

mod checks;
mod cluster;
pub mod declared;
pub mod history;
mod names;
pub mod play;
pub mod runner;
pub mod search;
mod server;
mod steps;
pub mod store;
#[cfg(test)]
mod tests;
mod user;
mod watchdog;
mod world;
