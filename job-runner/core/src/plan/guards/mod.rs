//! What may be written: one pure judge of effects.

mod judge;
mod ruling;
#[cfg(test)]
mod tests;

pub use judge::{Keep, Verdict};
pub use ruling::{Ruled, Ruling};
