//! Names, and the forms in which objects are stored and cached.

pub mod kloudlite;
pub mod names;
pub mod release_record;
pub mod stored;
pub mod views;
