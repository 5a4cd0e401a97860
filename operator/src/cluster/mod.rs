//! Reading from and writing to the API server. Nothing here decides when a Job runs.

pub mod belongings;
pub mod cache;
pub mod events;
pub mod followers;
pub mod grants;
pub mod launch;
pub mod objects;
pub mod observe;
pub mod peers;
pub mod rivals;
pub mod table;
mod watch_state;
pub mod writer;
