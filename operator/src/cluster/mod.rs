//! Reading from and writing to the API server. Nothing here decides when a Job runs.

pub mod cache;
pub mod events;
pub mod followers;
pub mod grants;
pub mod launch;
pub mod objects;
pub mod observe;
pub mod peers;
pub mod table;
pub mod writer;
