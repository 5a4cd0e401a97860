//! The rules for a set of releases: a pipeline's steps, in the operator and on the command line, and an inventory's
//! members. All are pure, and take time in proportion to the members and their needs.

mod order;
mod removal;
mod schedule;
#[cfg(test)]
mod tests;

pub use order::by_needs;
pub use removal::{Declared, Fate, Hold, Origin, Progress, Removed, Standing, fates};
pub use schedule::{Blocker, Limits, Schedule, Wave};
