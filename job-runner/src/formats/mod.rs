//! Reading and writing YAML, manifests and charts. Nothing here reaches a network or starts a program.

pub mod chart;
pub mod diff;
pub mod digest;
pub mod manifest;
pub mod yaml;
