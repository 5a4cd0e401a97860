//! What it takes for an object to be as its chart says, where helm would leave it otherwise. All pure.

pub mod autoscalers;
pub mod drift;
pub mod field_owners;
pub mod field_path;
pub mod merge;
pub mod preserved;
pub mod reset;
pub mod stale_fields;
