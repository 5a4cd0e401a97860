//! Names, and the forms in which objects are stored and cached.

pub mod kloudlite;
pub mod labels;
pub mod names;
pub mod receiver;
pub mod release_record;
pub mod reserved_key;
pub mod slim;
pub mod stored;
#[cfg(test)]
mod tests;
mod user_manifest;
pub mod views;
pub mod workload;
