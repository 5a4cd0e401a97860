//! The machine: processes, signals, the terminal, and keeping secrets out of what is printed.

pub mod init;
pub mod name_service;
pub mod output_file;
pub mod process;
pub mod redact;
pub mod stop;
pub mod ui;
