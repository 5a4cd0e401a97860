//! Programs that a field needs, and that the default runner image leaves out for their size.

use std::path::{Path, PathBuf};

use job_runner_core::{Failure, Result};

use crate::os::process::find_on_path;

const IN_CLOUD_IMAGE: [&str; 4] =
    ["cosign", "docker-credential-ecr-login", "docker-credential-gcr", "docker-credential-acr"];

/// On PATH, or among a Job's `jobVars.files`.
pub fn find_tool(program: &str, needed_by: &str) -> Result<PathBuf> {
    let given = || Some(Path::new("/files").join(program)).filter(|file| file.is_file());
    find_on_path(program).or_else(given).ok_or_else(|| {
        let in_job = match IN_CLOUD_IMAGE.contains(&program) {
            true => "set jobVars.image to the runner image with `-cloud` after its tag",
            false => "give it through jobVars.files or jobVars.image",
        };
        let message = format!("{needed_by} needs the program `{program}`, which is not installed");
        Failure::invalid(message, format!("in a Job, {in_job}; elsewhere, put it on PATH"))
    })
}
