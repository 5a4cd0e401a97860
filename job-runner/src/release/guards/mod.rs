//! What may be written: one pure judge of effects, and who a release as a whole belongs to.

mod judge;
pub mod owner;
mod ruling;
#[cfg(test)]
mod tests;

pub use judge::{Keep, Verdict};
pub use ruling::{Judged, Ruled, Ruling};
