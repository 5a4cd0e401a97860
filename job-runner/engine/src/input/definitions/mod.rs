//! The documents of files that are another tool's, for `import`, as that tool would apply them.

mod flux_variables;
mod kustomizations;
mod post_build;
mod roots;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use job_runner_core::{
    Result,
    formats::{manifest::text_at, yaml},
};
use serde_json::Value;

use super::{
    Request,
    entry::{Entry, Stream},
    files::{self, ManifestFile},
    kustomize,
    substitution::Treatment,
};
use crate::os::{Cancellation, Progress, read_file};

/// `helmfile build` names each helmfile only in such a comment.
const HELMFILE_COMMENT: &str = "#  Source: ";
const RELEASES: [&str; 3] = ["HelmRelease", "HelmChart", "Application"];
/// The kinds that change a release from another file.
const OVERRIDES: [&str; 2] = ["Kustomization", "HelmChartConfig"];

#[derive(Clone, Default)]
pub struct Foreign {
    pub value: Value,
    /// Its file, or the helmfile that it is from.
    pub file: PathBuf,
    pub place: String,
    /// Why the other tool may have applied something else.
    pub doubts: Vec<String>,
    /// The Flux Kustomization that applies it.
    applied_by: Option<std::rc::Rc<Value>>,
    /// Documents that one kustomization leads to have the same number, which is not 0.
    root: usize,
    /// The cluster that it is for, if its folder or that of its root tells.
    cluster: Option<OsString>,
}

/// Flux's layouts have a folder for each cluster in `clusters`.
fn cluster_of(file: &Path) -> Option<OsString> {
    let is_clusters = |folder: &Path| folder.parent().is_some_and(|it| it.ends_with("clusters"));
    Some(file.ancestors().skip(1).find(|it| is_clusters(it))?.file_name()?.into())
}

#[derive(Default)]
pub struct Found {
    pub documents: Vec<Foreign>,
    /// Why each file that seems to define a release could not be read.
    pub unread: Vec<String>,
}

impl Foreign {
    fn is_of_flux(&self) -> bool {
        text_at(&self.value, "/apiVersion").contains(".toolkit.fluxcd.io/")
    }

    /// It is what `kubectl get` prints.
    fn is_from_cluster(&self) -> bool {
        !self.value["metadata"]["uid"].is_null()
    }
}

/// Whether Flux leaves the `${...}` in an object with this metadata as they are.
fn has_no_variables(metadata: &Value) -> bool {
    ["labels", "annotations"]
        .iter()
        .any(|it| metadata[it]["kustomize.toolkit.fluxcd.io/substitute"] == "disabled")
}

/// For a file that does not parse.
fn names_any(file: &Path, wanted: &[&str]) -> bool {
    let bytes = read_file(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut kinds = text.lines().filter_map(|line| line.strip_prefix("kind:"));
    kinds.any(|kind| wanted.contains(&kind.trim()))
}

/// With `is_by_flux`, its variables are left for [`post_build`], as are those of Flux's own kinds.
fn read_stream(stream: &Stream, request: &Request, is_by_flux: bool) -> Result<Vec<Foreign>> {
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
            let is_left = is_by_flux || !is_definition || entry.api_version().contains(".toolkit.fluxcd.io/");
            let treatment = if is_left { Treatment::Keep } else { Treatment::Free };
            let substituted =
                request.variables.map(|it| entry.substituted(it, &|_| treatment)).transpose()?;
            let value = substituted.as_ref().map_or(entry.object, |object| object.node()).to_value();
            let file = helmfile.clone().or_else(|| entry.file()).unwrap_or_default();
            found.push(Foreign {
                value,
                cluster: cluster_of(&file),
                file,
                place: entry.place(""),
                ..Foreign::default()
            });
        }
    }
    Ok(found)
}

fn read_manifest(file: ManifestFile, request: &Request) -> Result<Vec<Foreign>> {
    let bytes = read_file(&file.path)?;
    read_stream(&Stream::File(file, bytes.into()), request, false)
}

/// A file in a folder that is not YAML ends nothing, as a repository holds templates too.
pub async fn read(request: &Request<'_>, cancellation: &Cancellation, progress: &Progress) -> Result<Found> {
    let (mut input, mut unread, mut doubts) = (roots::Input::default(), Vec::new(), Vec::new());
    if let Some(folder) = request.kustomization {
        let built = kustomize::build(folder, cancellation, progress).await?;
        input.built = read_stream(&Stream::Built(built.into()), request, false)?;
    }
    for path in request.paths {
        files::advice_on_subfolders(path, request.is_recursive)?
            .into_iter()
            .for_each(|line| progress.warn(line));
        for file in files::manifests_in(path, request.is_recursive)? {
            if files::is_kustomization(&file) {
                input.kustomizations.push(file);
                continue;
            }
            let named_folder = path.is_dir().then(|| path.clone());
            match read_manifest(ManifestFile { path: file.clone(), named_folder }, request) {
                Err(failure) if !path.is_dir() => return Err(failure),
                Err(failure) if names_any(&file, &RELEASES) => unread.push(failure.message),
                Err(failure) if names_any(&file, &OVERRIDES) => {
                    doubts.push(format!("a file that may change it does not parse: {}", failure.message))
                }
                Err(failure) => progress.warn(format!("{}; the file is skipped", failure.message)),
                Ok(documents) => input.documents.extend(documents),
            }
        }
    }
    let mut documents = roots::follow(input, request, cancellation).await?;
    documents
        .iter_mut()
        .filter(|it| it.applied_by.is_none())
        .for_each(|it| it.doubts.extend_from_slice(&doubts));
    post_build::substitute_all(&mut documents, request.variables);
    Ok(Found { documents, unread })
}
