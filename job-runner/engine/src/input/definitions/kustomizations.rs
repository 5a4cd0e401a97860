//! What a Flux Kustomization builds.

use std::path::{Path, PathBuf};

use job_runner_core::formats::manifest::text_at;
use serde_json::{Value, json};

use super::Foreign;
use crate::{
    input::{files, kustomize::Tree},
    os::read_file,
};

/// The source that `flux bootstrap` makes for the repository that it runs in.
const OWN_SOURCE: &str = "flux-system";

pub(super) fn is_one(document: &Foreign) -> bool {
    document.value["kind"] == "Kustomization" && document.is_of_flux()
}

pub(super) fn source_of(document: &Foreign) -> &str {
    text_at(&document.value, "/spec/sourceRef/name")
}

/// The real folder of its `path`, if that is in the repository of its file. Any repository has a root, so that
/// counts only for the repository's own source, or with `has_one_source`.
pub(super) fn folder_of(document: &Foreign, has_one_source: bool) -> Option<PathBuf> {
    let path = Path::new(text_at(&document.value, "/spec/path").trim_start_matches('/'));
    let file =
        document.file.canonicalize().ok().filter(|file| file.is_file() && !document.is_from_cluster())?;
    let mut above = file.ancestors().skip(1);
    let checkout = above.clone().find(|folder| folder.join(".git").exists());
    if path.file_name().is_none() {
        let is_own = has_one_source || source_of(document) == OWN_SOURCE;
        return checkout.or(file.parent()).filter(|_| is_own).map(Into::into);
    }
    let within = |root: &Path| root.join(path).canonicalize().ok().filter(|folder| folder.is_dir());
    let is_in_checkout =
        |folder: &&Path| folder.parent().is_some() && checkout.is_none_or(|it| folder.starts_with(it));
    checkout.and_then(within).or_else(|| above.by_ref().take_while(is_in_checkout).find_map(within))
}

/// With no kustomization in a folder, Flux takes every manifest below it.
fn resources_in(folder: &Path) -> Vec<PathBuf> {
    if files::kustomization_in(folder).is_some() {
        return vec![folder.into()];
    }
    let (mut found, folders) = files::list(folder).unwrap_or_default();
    found.retain(|file| {
        file.extension().is_some_and(|end| end != "json")
            && !files::is_hidden(file)
            && read_file(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("kind"))
    });
    found
        .extend(folders.iter().filter(|folder| !folder.is_symlink()).flat_map(|folder| resources_in(folder)));
    found
}

/// Flux writes its fields into the folder's own kustomization, and here they are in one around that.
pub(super) fn tree_of(document: &Foreign, folder: &Path) -> Tree {
    let spec = &document.value["spec"];
    let resources =
        Vec::from_iter(resources_in(folder).iter().map(|path| path.to_string_lossy().into_owned()));
    let mut kustomization = json!({"resources": resources});
    for field in [
        "components",
        "patches",
        "patchesStrategicMerge",
        "patchesJson6902",
        "images",
        "namePrefix",
        "nameSuffix",
    ] {
        kustomization
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.extend(spec.get(field).map(|it| (field.into(), it.clone()))));
    }
    if let Some(components) = kustomization.get_mut("components").and_then(Value::as_array_mut) {
        components.retain(|it| {
            spec["ignoreMissingComponents"] != true || folder.join(it.as_str().unwrap_or_default()).exists()
        });
    }
    if let Some(labels) = spec["commonMetadata"].get("labels") {
        kustomization["labels"] = json!([{"pairs": labels}]);
    }
    // The folder's own namespace reaches the components too.
    let own = Tree::of_folder(folder).own_kustomization()["namespace"].clone();
    if let Some(namespace) =
        [&spec["targetNamespace"], &own].into_iter().find(|it| it.as_str().is_some_and(|it| !it.is_empty()))
    {
        kustomization["namespace"] = namespace.clone();
    }
    Tree::of(folder, kustomization)
}

/// Where building around the folder's own kustomization differs from what Flux does.
pub(super) fn doubt_of(tree: &Tree) -> Option<String> {
    let is_twice =
        |field: &&str| !tree.outermost()[field].is_null() && !tree.own_kustomization()[field].is_null();
    let field = ["namePrefix", "nameSuffix"].into_iter().find(is_twice)?;
    Some(format!(
        "its Flux Kustomization's {field} replaces that of its folder, and here it has both; correct its name"
    ))
}
