//! All of job-runner's input and output: processes, the network, helm and the cluster.
//!
//! Imports go down only; ARCHITECTURE.md has the map, and `tests/layout.rs` holds it. It is no public API.

pub mod cluster;
pub mod contents;
mod diagnose;
mod export;
pub mod helm;
pub mod history;
pub mod images;
pub mod input;
pub mod net;
mod observe;
pub mod os;
pub mod owner;
pub mod planning;
pub mod registry;
pub mod render;
pub mod run;
mod secrets;
pub mod signature;
pub mod source;
pub mod store;
pub mod supersession;
mod transaction;
mod trust;
pub mod verbs;
