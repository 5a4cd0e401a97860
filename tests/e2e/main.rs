//! Every end-to-end test, in one binary so that it links once.

mod install;
mod operator;
mod runner;
mod simulator;
mod stored;
