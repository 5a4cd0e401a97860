//! What an operation will do.

pub mod effects;
pub mod finalizers;
pub mod guards;
