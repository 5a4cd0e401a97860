//! job-runner, on its own and inside a Job.

mod bundles;
mod command_line;
mod crds;
mod diagnosis;
mod drift;
mod exports;
mod fixtures;
mod image_locks;
mod input_files;
mod ownership;
mod plan;
mod post_renderers;
mod private_sources;
mod rbac;
mod recovery;
mod releases;
mod secrets;
mod sources;
mod stage;
