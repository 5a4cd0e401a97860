//! `-k`, through kustomize itself.

mod errors;
mod paths;
mod references;
mod tree;

use std::{
    cell::OnceCell,
    path::{Component, Path, PathBuf},
    time::Duration,
};

pub use errors::without_quotations;
use helm_job_api::{Reason, json::Node};
use job_runner_core::{
    Failure, Result,
    formats::{manifest::text_at, yaml},
};
use serde_json::{Value, json};
use tokio::process::Command;
pub(super) use tree::Tree;
pub use tree::without_dots;
use tree::{Identity, Source};

use super::files::is_kustomization;
use crate::os::{
    Cancellation, Progress,
    process::{Process, is_on_path},
    scratch,
};

/// Lets the names of generated ConfigMaps and Secrets reach our references.
const CONFIGURATION: &str = include_str!("../../../../../deploy/kustomize/references.yaml");
pub(super) const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";
/// It may fetch remote bases.
const TIME: Duration = Duration::from_secs(300);

pub struct Built {
    pub manifests: Vec<u8>,
    /// As it was named.
    pub(super) folder: PathBuf,
    tree: Tree,
    identities: OnceCell<Vec<Identity>>,
}

/// From one absolute path to another.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let ups = from.components().skip(shared).map(|_| Component::ParentDir);
    ups.chain(to.components().skip(shared)).collect()
}

/// Kustomize takes no absolute path, and this one reads as the same from the root.
fn by_way_of_root(from: &Path, to: &Path) -> PathBuf {
    relative(from, Path::new("/")).join(relative(Path::new("/"), to))
}

impl Built {
    /// A real path, from the folder as that was named.
    fn shown(&self, path: &Path) -> PathBuf {
        self.folder.join(relative(self.tree.root(), path))
    }

    /// The real path of the file that kustomize names. `Err` if it names one of another repository.
    fn named_origin(&self, object: Node) -> Result<Option<PathBuf>, ()> {
        let annotation = || object.get("metadata")?.get("annotations")?.get(ORIGIN_ANNOTATION)?.to_text();
        let origin =
            annotation().and_then(|text| yaml::documents_of_text(&text).ok()?.pop()).unwrap_or_default();
        if !origin["repo"].is_null() {
            return Err(());
        }
        // A patch that replaces the annotations is named in the place of the object's file.
        let is_generated = text_at(&origin, "/configuredBy/kind").ends_with("Generator");
        let path = text_at(&origin, if is_generated { "/configuredIn" } else { "/path" });
        Ok((!path.is_empty()).then(|| self.tree.real_path_of(&Path::new("/").join(path))))
    }

    /// What an object may have been made from. A patch can drop kustomize's own word on that.
    fn sources_of(&self, object: Node) -> Vec<&Source> {
        let (Ok(file), built) = (self.named_origin(object), Identity::of(object)) else { return Vec::new() };
        let in_file =
            |source: &&Source| source.kind == built.kind && file.as_ref().is_none_or(|it| *it == source.file);
        let near: Vec<_> = self.tree.sources().iter().filter(in_file).collect();
        let named: Vec<_> = near.iter().copied().filter(|source| source.gives(&built)).collect();
        if named.is_empty() && file.is_some() { near } else { named }
    }

    /// The local file that an object is from, or that generates it.
    pub(super) fn origin_of(&self, object: Node) -> Option<PathBuf> {
        let file =
            self.named_origin(object).ok()?.or_else(|| Some(self.sources_of(object).first()?.file.clone()));
        file.map(|file| self.shown(&file))
    }
}

/// Kustomize takes a kustomization that lies within one of its own bases for a cycle.
fn folder_outside(tree: &Tree) -> Result<scratch::TempDir> {
    let is_outside = |parent: &PathBuf| {
        parent.canonicalize().is_ok_and(|it| !tree.folders().any(|base| it.starts_with(base)))
    };
    let usual = [scratch::root(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    usual.into_iter().filter(is_outside).find_map(|parent| scratch::folder_in(&parent).ok()).ok_or_else(
        || {
            Failure::invalid(
                "kustomize needs a temporary folder outside the kustomization",
                "set TMPDIR to one",
            )
        },
    )
}

pub async fn build(folder: &Path, cancellation: &Cancellation, progress: &Progress) -> Result<Built> {
    let folder = if is_kustomization(folder) { folder.parent().unwrap_or(folder) } else { folder };
    let target = Path::new(".").join(folder).canonicalize().ok().filter(|target| target.is_dir());
    let target = target.ok_or_else(|| {
        Failure::invalid(format!("-k: {} is not a folder", folder.display()), "check the path")
    })?;
    build_tree(folder, Tree::of_folder(&target), &[], cancellation, progress).await
}

/// Builds the tree's outermost kustomization, which is our own, with our configuration and each object's file.
pub(super) async fn build_tree(
    folder: &Path,
    tree: Tree,
    options: &[&str],
    cancellation: &Cancellation,
    progress: &Progress,
) -> Result<Built> {
    let wrapper = folder_outside(&tree)?;
    let (mut kustomization, start) = (tree.outermost().clone(), wrapper.path().canonicalize()?);
    for list in ["resources", "components"] {
        for path in kustomization.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let whole = without_dots(&tree.root().join(path.as_str().unwrap_or_default()));
            *path = by_way_of_root(&start, &whole).to_string_lossy().into();
        }
    }
    kustomization["configurations"] = json!(["references.yaml"]);
    kustomization["buildMetadata"] = json!(["originAnnotations"]);
    kustomization["sortOptions"] = json!({"order": "fifo"});
    scratch::write(&wrapper.path().join("kustomization.yaml"), yaml::to_string(&kustomization))?;
    scratch::write(&wrapper.path().join("references.yaml"), CONFIGURATION)?;
    let (program, verb) =
        if is_on_path("kustomize") { ("kustomize", "build") } else { ("kubectl", "kustomize") };
    let mut command = Command::new(program);
    command.arg(verb).args(options).arg(wrapper.path());
    let hint = "a kustomization needs kustomize or kubectl on PATH";
    let finished = Process::new(command, TIME).run(cancellation, Reason::InvalidSpec, hint).await?;
    if !finished.succeeded() {
        let message = format!("kustomize {} on {}", finished.end, folder.display());
        // What comes before is about our own kustomization.
        let cause =
            finished.stderr.split_once("recursed accumulation of path").map_or(&*finished.stderr, |it| it.1);
        let hint = format!("correct it; `{program} {verb} {}` shows the whole error", folder.display());
        return Err(
            Failure::invalid(message, hint).with_detail(&errors::without_secrets(cause.trim_start(), &tree))
        );
    }
    if !finished.stderr.is_empty() {
        let said = errors::without_secrets(&finished.stderr, &tree);
        said.lines().for_each(|line| progress.note(format!("kustomize: {line}")));
    }
    Ok(Built { manifests: finished.stdout, folder: folder.into(), tree, identities: OnceCell::new() })
}
