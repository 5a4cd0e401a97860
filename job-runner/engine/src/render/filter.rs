//! Running one program of a post-renderer.

use std::time::Duration;

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::{self, Document},
    redact::last_lines,
};
use tokio::process::Command;

use super::Workspace;
use crate::os::process::{End, Process};

/// Runs a program that prints manifests. Printing none is a failure: helm would delete the whole release.
pub(super) async fn filter(
    name: &str,
    command: Command,
    input: &str,
    limit: Duration,
    hint: &str,
    workspace: &Workspace<'_>,
) -> Result<Vec<Document>> {
    let finished = Process { input: input.as_bytes(), ..Process::new(command, limit) }
        .run(&workspace.cancellation, Reason::PostRenderFailed, hint)
        .await?;
    let failure = |problem: String| {
        Failure::new(Reason::PostRenderFailed, format!("{name} {problem}"), hint)
            .with_detail(&last_lines(&finished.stderr, 20))
    };
    if matches!(finished.end, End::OutputLeftOpen(_)) {
        let hint = "send the output of what it starts in the background elsewhere, as with `>/dev/null`";
        return Err(Failure { hint: hint.into(), ..failure(finished.end.to_string()) });
    }
    if !finished.succeeded() {
        return Err(failure(finished.end.to_string()));
    }
    let output = std::str::from_utf8(&finished.stdout)
        .map_err(|_| failure("printed text that is not UTF-8".into()))?;
    let documents = manifest::parse(output)
        .map_err(|error| failure(format!("printed invalid YAML at line {}: {}", error.line, error.cause)))?;
    if documents.is_empty() {
        return Err(failure("printed no manifests, which would delete every object of the release".into()));
    }
    if documents.iter().any(|document| document.kind().is_empty() || document.api_version().is_empty()) {
        return Err(failure("printed a document with no apiVersion or no kind".into()));
    }
    documents.iter().for_each(Document::register_if_secret);
    last_lines(&finished.stderr, 20)
        .lines()
        .for_each(|line| workspace.progress.note(format!("{name}: {line}")));
    Ok(documents)
}
