//! The machine: processes, signals, files and the terminal.

mod cancellation;
pub mod init;
mod input_file;
pub mod name_service;
pub mod output_file;
mod output_queue;
pub mod process;
mod program_log;
mod progress;
pub mod relay;
pub mod sandbox;
pub mod scratch;
pub mod signals;
pub mod supervisor;
mod supervisor_link;
pub mod terminal;
pub mod usage;

pub use cancellation::Cancellation;
pub use input_file::read_file;
pub use progress::Progress;
