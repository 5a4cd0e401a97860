//! `-k`, through kustomize itself.

use std::{
    path::{Component, Path, PathBuf},
    time::Duration,
};

use helm_job_api::{Reason, json::Node};
use job_runner_core::{
    Failure, Result,
    formats::{manifest::text_at, yaml},
};
use serde_json::json;
use tokio::process::Command;

use super::files::is_kustomization;
use crate::os::{
    Cancellation, Progress,
    process::{Process, is_on_path},
    scratch,
};

/// Lets the names of generated ConfigMaps and Secrets reach our references.
const CONFIGURATION: &str = include_str!("../../../../deploy/kustomize/references.yaml");
pub(super) const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";
/// It may fetch remote bases.
const TIME: Duration = Duration::from_secs(300);

pub struct Built {
    pub manifests: Vec<u8>,
    pub(super) folder: PathBuf,
    /// The folder as the origins name it.
    reference: PathBuf,
}

impl Built {
    /// The local file that an object is from, or that generates it.
    pub(super) fn origin_of(&self, object: Node) -> Option<PathBuf> {
        let text = object.get("metadata")?.get("annotations")?.get(ORIGIN_ANNOTATION)?.to_text()?;
        let origin = yaml::documents_of_text(&text).ok()?.pop().filter(|origin| origin["repo"].is_null())?;
        let path = Path::new(
            ["/path", "/configuredIn"]
                .map(|it| text_at(&origin, it))
                .into_iter()
                .find(|it| !it.is_empty())?,
        );
        let shared = self.reference.components().zip(path.components()).take_while(|(a, b)| a == b).count();
        let ups = self.reference.components().skip(shared).map(|_| Component::ParentDir);
        Some(self.folder.join(PathBuf::from_iter(ups.chain(path.components().skip(shared)))))
    }
}

/// Builds a kustomization of our own around the user's, which adds our configuration and asks for each object's file.
pub async fn build(folder: &Path, cancellation: &Cancellation, progress: &Progress) -> Result<Built> {
    let folder = if is_kustomization(folder) { folder.parent().unwrap_or(folder) } else { folder };
    let target = Path::new(".").join(folder).canonicalize().ok().filter(|target| target.is_dir());
    let target = target.ok_or_else(|| {
        Failure::invalid(format!("-k: {} is not a folder", folder.display()), "check the path")
    })?;
    let wrapper = scratch::folder()?;
    // Kustomize takes no absolute path.
    let ups =
        wrapper.path().canonicalize()?.components().skip(1).map(|_| Component::ParentDir).collect::<Vec<_>>();
    let reference = PathBuf::from_iter(ups.into_iter().chain(target.components().skip(1)));
    let kustomization = json!({
        "resources": [reference.to_string_lossy()],
        "configurations": ["references.yaml"],
        "buildMetadata": ["originAnnotations"],
        "sortOptions": {"order": "fifo"},
    });
    scratch::write(&wrapper.path().join("kustomization.yaml"), yaml::to_string(&kustomization))?;
    scratch::write(&wrapper.path().join("references.yaml"), CONFIGURATION)?;
    let (program, verb) =
        if is_on_path("kustomize") { ("kustomize", "build") } else { ("kubectl", "kustomize") };
    let mut command = Command::new(program);
    command.arg(verb).arg(wrapper.path());
    let hint = "-k needs kustomize or kubectl on PATH";
    let finished = Process::new(command, TIME).run(cancellation, Reason::InvalidSpec, hint).await?;
    if !finished.succeeded() {
        let message = format!("kustomize {} on {}", finished.end, folder.display());
        // What comes before is about our own kustomization.
        let cause =
            finished.stderr.split_once("recursed accumulation of path").map_or(&*finished.stderr, |it| it.1);
        let hint = format!("correct it; `{program} {verb} {}` shows the same", folder.display());
        return Err(Failure::invalid(message, hint).with_detail(cause.trim_start()));
    }
    finished.stderr.lines().for_each(|line| progress.note(format!("kustomize: {line}")));
    Ok(Built { manifests: finished.stdout, folder: folder.into(), reference })
}
