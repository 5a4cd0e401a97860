//! Reading and writing YAML, manifests and charts. Nothing here reaches a network or starts a program.

pub mod chart;
pub mod diff;
pub mod digest;
pub mod manifest;
pub mod packed;
pub mod pointer;
pub mod sops;
pub mod value_path;
pub mod yaml;

use serde::{Deserialize, Deserializer};

/// For `deserialize_with`: Go writes an empty list or map as `null`.
pub fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
