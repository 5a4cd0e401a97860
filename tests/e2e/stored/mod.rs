//! What earlier releases stored must open, and start no run. `tests/stored/` has a folder for each format
//! version, written by that release's own programs; its files never change.

mod v1;
mod v2;
