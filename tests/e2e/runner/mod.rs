//! job-runner on its own.
