//! What it takes for an object to be as its chart says, where helm would leave it otherwise. All pure.

pub mod drift;
pub mod merge;
pub mod reset;
pub mod stale_fields;
