//! The machine: processes, signals, the terminal, and keeping secrets out of what is printed.

mod cancellation;
pub mod init;
pub mod name_service;
pub mod output_file;
pub mod process;
mod progress;
pub mod redact;
pub mod relay;
pub mod scratch;
pub mod signals;
pub mod supervisor;
mod supervisor_link;
pub mod terminal;
pub mod usage;

pub use cancellation::Cancellation;
pub use progress::Progress;
