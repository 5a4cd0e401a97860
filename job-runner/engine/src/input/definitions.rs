//! The documents of files that are another tool's, for `import`.

use std::path::PathBuf;

use job_runner_core::{Result, formats::yaml};
use serde_json::Value;

use super::{
    Request,
    entry::{Entry, Stream},
    files, kustomize,
    substitution::Treatment,
};
use crate::os::{Cancellation, Progress, read_file};

/// `helmfile build` names each helmfile only in such a comment.
const HELMFILE_COMMENT: &str = "#  Source: ";

pub struct Foreign {
    pub value: Value,
    /// Its file, or the helmfile that it is from.
    pub file: PathBuf,
    pub place: String,
}

#[derive(Default)]
pub struct Found {
    pub documents: Vec<Foreign>,
    /// Why each file that seems to define a release could not be read.
    pub unread: Vec<String>,
}

fn treatment_of(entry: &Entry) -> Treatment {
    let metadata = entry.object.get("metadata").map(|it| it.to_value()).unwrap_or_default();
    if has_no_variables(&metadata) { Treatment::Keep } else { Treatment::AsInFlux }
}

/// Whether Flux leaves the `${...}` in an object with this metadata as they are.
pub fn has_no_variables(metadata: &Value) -> bool {
    ["labels", "annotations"]
        .iter()
        .any(|it| metadata[it]["kustomize.toolkit.fluxcd.io/substitute"] == "disabled")
}

fn names_a_release(stream: &Stream) -> bool {
    let text = String::from_utf8_lossy(stream.bytes());
    let mut kinds = text.lines().filter_map(|line| line.strip_prefix("kind:"));
    kinds.any(|kind| ["HelmRelease", "HelmChart", "Application"].contains(&kind.trim()))
}

fn read_stream(stream: &Stream, request: &Request) -> Result<Vec<Foreign>> {
    let load = if request.variables.is_some() { yaml::load_with_placeholders } else { yaml::load };
    let (text, mut found) = (yaml::decode(&stream.name(), stream.bytes())?, Vec::new());
    let comments: Vec<_> = (1..)
        .zip(text.lines())
        .filter_map(|(at, line)| Some((at, line.strip_prefix(HELMFILE_COMMENT)?)))
        .collect();
    for document in &load(&stream.name(), stream.bytes())? {
        let helmfile =
            comments.iter().rfind(|(line, _)| *line < document.line("")).map(|(_, path)| path.into());
        for entry in Entry::whole(stream, document).flattened() {
            let is_definition = entry.api_version().contains('.') || helmfile.is_some();
            let variables = request.variables.filter(|_| is_definition);
            let substitute = |variables| {
                let treatment = treatment_of(&entry);
                entry.substituted(variables, &|_| treatment)
            };
            let substituted = variables.map(substitute).transpose()?;
            let value = substituted.as_ref().map_or(entry.object, |object| object.node()).to_value();
            let file = helmfile.clone().or_else(|| entry.file()).unwrap_or_default();
            found.push(Foreign { value, file, place: entry.place("") });
        }
    }
    Ok(found)
}

/// A file in a folder that is not YAML ends nothing, as a repository holds templates too.
pub async fn read(request: &Request<'_>, cancellation: &Cancellation, progress: &Progress) -> Result<Found> {
    let mut found = Found::default();
    if let Some(folder) = request.kustomization {
        found.documents.extend(read_stream(
            &Stream::Built(kustomize::build(folder, cancellation, progress).await?),
            request,
        )?);
    }
    for path in request.paths {
        let (files, advice) = files::expand(path, request.is_recursive)?;
        advice.iter().for_each(|line| progress.warn(line));
        for file in files {
            let is_in_folder = file.named_folder.is_some();
            let stream = read_file(&file.path).map(|bytes| Stream::File(file, bytes.into()));
            match stream.as_ref().map_err(Clone::clone).and_then(|stream| read_stream(stream, request)) {
                Err(failure) if !is_in_folder || request.variables.is_some() => return Err(failure),
                Err(failure) if stream.as_ref().is_ok_and(names_a_release) => {
                    found.unread.push(failure.message)
                }
                Err(failure) => progress.warn(format!("{}; the file is skipped", failure.message)),
                Ok(documents) => found.documents.extend(documents),
            }
        }
    }
    Ok(found)
}
