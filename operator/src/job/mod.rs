//! The Job: what goes into it, and what the operator keeps of it.

pub mod manifest;
mod vars;
